//! Stages: what moves rows in a flow. Enumerators are stages with no input.
//!
//! Most plugins need one function: [`source`] to make rows, [`transform`] to work on each batch by
//! itself, or [`stateful`] to see all rows in order. The traits under them are for the rest.
//!
//! A plugin plans a [`Stage`] once, before any row moves. Each time that its flow runs (once for
//! each item of a loop, or for several at a time), the host starts a [`Run`] and drives it:
//!
//! 1. [`Run::process`] for each batch that reaches it: on several threads, in no order.
//! 2. [`Run::end_input`], as each input ends.
//! 3. [`Run::next`] until it has no more parts. A source does all of its work here.
//! 4. [`Run::finish`].
//!
//! A step starts only when all the work of the step before is done. The host keeps the rows that
//! a stage sends in the order of the batches or parts that they came from. After an error nothing
//! more is called, the run is dropped, and the host undoes what it wrote.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::arrow::DataType;
use crate::database::NewTable;
use crate::{Batch, Column, Error, Result};

/// One stream of rows out of a stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Empty for the main output, which `from = "stage"` and the next stage read.
    pub name: String,
    pub columns: Vec<Column>,
}

/// What the host must know of a planned stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    pub outputs: Vec<Output>,
    /// It may [reject](Outputs::reject) rows. The host adds the output `rejects`.
    pub rejects: bool,
    /// It takes dictionary arrays. For other stages the host spells them out.
    pub dictionaries: bool,
    /// One run over the rows of several loop items does what a run for each would. Variables that
    /// it sets need not: the host runs the last item alone.
    pub merges_items: bool,
    /// It only looks at the rows that it passes on, so none are lost if nothing reads them.
    pub observes: bool,
    /// The input that should end before the others begin, where the flow allows it.
    pub first_input: Option<usize>,
    /// The table that it would make if that were missing, for `feedmill ddl`.
    pub creates: Option<NewTable>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _later: crate::Later,
}

impl Shape {
    /// With one main output.
    pub fn rows(columns: Vec<Column>) -> Self {
        Self::default().output("", columns)
    }

    /// With a further output, which `from = "stage.name"` reads.
    pub fn output(mut self, name: impl Into<String>, columns: Vec<Column>) -> Self {
        let name = name.into();
        self.outputs.push(Output { name, columns });
        self
    }

    /// For a stage that may [reject](Outputs::reject) rows.
    pub fn with_rejects(mut self) -> Self {
        self.rejects = true;
        self
    }

    /// Fails unless `batch` is what was planned for `output`. The host asks this of every batch.
    pub fn check(&self, output: usize, batch: &Batch, wanted: &Wanted) -> Result<()> {
        let unlike = |how: String| {
            let message = format!("the plugin sent rows unlike its plan: {how}");
            Err(Error::defect(message))
        };
        let planned = self.outputs.get(output).zip(wanted.columns.get(output));
        let Some((Output { columns, .. }, wanted)) = planned else {
            return unlike(format!("it has no output number {output}"));
        };
        let arrays = batch.columns();
        if columns.len() != arrays.len() {
            return unlike(format!("{} columns, not {}", arrays.len(), columns.len()));
        }
        for ((Column { name, ty, nullable }, array), wanted) in
            columns.iter().zip(arrays).zip(wanted)
        {
            let sent = array.data_type();
            let fits = match sent {
                DataType::Null => !wanted || array.is_empty(),
                DataType::Dictionary(keys, values) => {
                    **keys == DataType::UInt32 && **values == ty.arrow()
                }
                plain => *plain == ty.arrow(),
            };
            if !fits {
                return unlike(format!(
                    "column `{name}` is {ty}, but came as Arrow's {sent}"
                ));
            }
            if !nullable && *wanted && array.null_count() > 0 {
                return unlike(format!("column `{name}` is not null, but came with a NULL"));
            }
        }
        Ok(())
    }
}

/// What the rest of the flow reads of a stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wanted {
    /// For each output and each of its columns, whether anything reads it.
    pub columns: Vec<Vec<bool>>,
    /// For each output, whether a stage reads it. Send the rows regardless: they are counted.
    pub outputs: Vec<bool>,
    /// Whether a stage reads `rejects`. If so, this stage gets all of its input's columns.
    pub rejects: bool,
    /// Whether all that read its rows take [dictionaries](Shape::dictionaries). If not, any that it
    /// sends are spelled out by the host.
    pub dictionaries: bool,
    #[doc(hidden)]
    #[serde(skip)]
    pub _later: crate::Later,
}

/// A stage whose config and input columns are known.
pub trait Stage: Send + Sync {
    fn shape(&self) -> Shape;

    /// For each input and each of its columns, whether the stage needs it to give what is
    /// `wanted`. The others may arrive left out. `None` asks for all.
    fn needs(&self, _wanted: Wanted) -> Option<Vec<Vec<bool>>> {
        None
    }

    fn start(&self, wanted: Wanted) -> Result<Arc<dyn Run>>;
}

/// One pass of a stage over its rows. The [module](self) gives the order of calls.
pub trait Run: Send + Sync {
    /// Takes a batch, which is never empty, from input number `input`.
    fn process(&self, _input: usize, _batch: Batch, _out: &mut dyn Outputs) -> Result<()> {
        Ok(())
    }

    fn end_input(&self, _input: usize) -> Result<()> {
        Ok(())
    }

    /// Cuts off the next part. Calls come one at a time and should be cheap, since the parts
    /// themselves run in parallel. A part of 0.1 to 2 ms whose rows stay in cache is best.
    fn next(&self) -> Result<Option<Box<dyn Work>>> {
        Ok(None)
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// Something to do later, once, on a thread of the host.
pub trait Work: Send {
    fn run(&mut self, out: &mut dyn Outputs) -> Result<()>;
}

/// Where a stage puts its rows and its further work. Pass on any error that these return.
pub trait Outputs {
    /// Sends rows to output number `output` of the [`Shape`].
    fn send(&mut self, output: usize, batch: Batch) -> Result<()>;

    /// Gives up on one row; call it in row order. `error` has the row's origin, column, value and
    /// text. It comes back as the failure unless a stage reads `rejects`.
    fn reject(&mut self, error: Error) -> Result<()>;

    /// Runs `work` when its turn comes: one at a time, in the order of the rows. This is for
    /// state and for writing. Do what can be done in parallel before.
    fn in_order(&mut self, work: Box<dyn Work>) -> Result<()>;

    /// Runs `work` as a further part, a fixed number of parts later. Call it from work that runs
    /// in order, to hand heavy steps back to all threads.
    fn in_parallel(&mut self, work: Box<dyn Work>) -> Result<()>;
}

/// A closure as [`Work`].
pub fn work(body: impl FnOnce(&mut dyn Outputs) -> Result<()> + Send + 'static) -> Box<dyn Work> {
    struct Once<F>(Option<F>);
    impl<F: FnOnce(&mut dyn Outputs) -> Result<()> + Send> Work for Once<F> {
        fn run(&mut self, out: &mut dyn Outputs) -> Result<()> {
            self.0.take().map_or(Ok(()), |body| body(out))
        }
    }
    Box::new(Once(Some(body)))
}

/// Locks a stage's state. A panic that poisoned it has already failed the run.
pub fn lock<T: ?Sized>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

type Needs = dyn Fn(&Wanted) -> Vec<Vec<bool>> + Send + Sync;
type Start = dyn Fn(Wanted) -> Result<Arc<dyn Run>> + Send + Sync;

/// A [`Stage`] made of closures.
pub struct Plan {
    shape: Shape,
    needs: Option<Box<Needs>>,
    start: Box<Start>,
}

impl Plan {
    pub fn new(
        shape: Shape,
        start: impl Fn(Wanted) -> Result<Arc<dyn Run>> + Send + Sync + 'static,
    ) -> Self {
        let (needs, start) = (None, Box::new(start));
        Self {
            shape,
            needs,
            start,
        }
    }

    /// See [`Stage::needs`].
    pub fn needs(
        mut self,
        needs: impl Fn(&Wanted) -> Vec<Vec<bool>> + Send + Sync + 'static,
    ) -> Self {
        self.needs = Some(Box::new(needs));
        self
    }

    pub fn stage(self) -> Arc<dyn Stage> {
        Arc::new(self)
    }
}

impl Stage for Plan {
    fn shape(&self) -> Shape {
        self.shape.clone()
    }

    fn needs(&self, wanted: Wanted) -> Option<Vec<Vec<bool>>> {
        self.needs.as_ref().map(|needs| needs(&wanted))
    }

    fn start(&self, wanted: Wanted) -> Result<Arc<dyn Run>> {
        (self.start)(wanted)
    }
}

/// A run with no state, which calls `body` for each batch on any thread.
pub fn each_batch(
    body: impl Fn(Batch, &mut dyn Outputs) -> Result<()> + Send + Sync + 'static,
) -> Arc<dyn Run> {
    struct Each<F>(F);
    impl<F: Fn(Batch, &mut dyn Outputs) -> Result<()> + Send + Sync> Run for Each<F> {
        fn process(&self, _: usize, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
            (self.0)(batch, out)
        }
    }
    Arc::new(Each(body))
}

/// A source's run, which takes its parts from an iterator.
pub fn parts(parts: impl Iterator<Item = Result<Box<dyn Work>>> + Send + 'static) -> Arc<dyn Run> {
    struct Parts<I>(Mutex<I>);
    impl<I: Iterator<Item = Result<Box<dyn Work>>> + Send> Run for Parts<I> {
        fn next(&self) -> Result<Option<Box<dyn Work>>> {
            lock(&self.0).next().transpose()
        }
    }
    Arc::new(Parts(Mutex::new(parts)))
}

/// A whole stage with no state, which calls `body` for each batch on any thread.
pub fn transform(
    mut shape: Shape,
    body: impl Fn(Batch, &mut dyn Outputs) -> Result<()> + Send + Sync + 'static,
) -> Arc<dyn Stage> {
    shape.merges_items = true;
    let run = each_batch(body);
    Plan::new(shape, move |_| Ok(run.clone())).stage()
}

/// A whole source or enumerator, which calls `body` once in each run to send all of its rows.
pub fn source(
    shape: Shape,
    body: impl Fn(&mut dyn Outputs) -> Result<()> + Send + Sync + 'static,
) -> Arc<dyn Stage> {
    let body = Arc::new(body);
    let start = move |_| {
        let body = body.clone();
        // In order, so that each batch goes all the way through before the next is made.
        let part = work(move |out| out.in_order(work(move |out| body(out))));
        Ok(parts(std::iter::once(Ok(part))))
    };
    Plan::new(shape, start).stage()
}

/// What a [`stateful`] stage keeps during one run. Its calls come one at a time.
pub trait Stateful: Send + 'static {
    /// Takes each batch, in the order of the rows.
    fn process(&mut self, batch: Batch, out: &mut dyn Outputs) -> Result<()>;

    /// Comes after the last batch, even if there was none.
    fn finish(&mut self, _out: &mut dyn Outputs) -> Result<()> {
        Ok(())
    }
}

/// A whole transform or destination that sees its rows in order. `start` makes its state anew for
/// each run, and so for each item of a loop.
pub fn stateful<S: Stateful>(
    shape: Shape,
    start: impl Fn() -> Result<S> + Send + Sync + 'static,
) -> Arc<dyn Stage> {
    struct InOrder {
        state: Arc<Mutex<dyn Stateful>>,
        ended: AtomicBool,
    }
    impl Run for InOrder {
        fn process(&self, _: usize, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
            let state = self.state.clone();
            out.in_order(work(move |out| lock(&state).process(batch, out)))
        }

        fn next(&self) -> Result<Option<Box<dyn Work>>> {
            let state = self.state.clone();
            let last = work(move |out| lock(&state).finish(out));
            let due = !self.ended.swap(true, Ordering::Relaxed);
            Ok(due.then(|| work(move |out| out.in_order(last))))
        }
    }
    let start = move |_| -> Result<Arc<dyn Run>> {
        let (state, ended) = (Arc::new(Mutex::new(start()?)), AtomicBool::new(false));
        Ok(Arc::new(InOrder { state, ended }))
    };
    Plan::new(shape, start).stage()
}
