//! One run of a flow: starts its stages, drains them in order, and counts their rows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use feedmill_plugin_api::abi;
use feedmill_plugin_api::prelude::*;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::plan::{Node, REJECTS};
use super::{Planned, pump};
use crate::run::rejects::Rejects;

/// An error, with the stage that it began in.
pub type Blamed = (usize, Error);
/// A stage's work.
pub type Job = (usize, Box<dyn Work>);

/// What a part leaves to be done in order.
pub enum Turn {
    Run(Job),
    /// Start a further part.
    Part(Job),
    CountRejects(usize, Vec<Error>),
    Tap(Batch),
}

pub struct Running<'a> {
    pub node: &'a Node,
    pub run: Arc<dyn Run>,
    pub received: AtomicU64,
    /// For each output.
    pub sent: Vec<AtomicU64>,
}

pub struct Execution<'a> {
    pub planned: &'a Planned,
    stages: Vec<Option<Running<'a>>>,
    /// For each stage and input file: how many rows it rejected, and the first of them.
    rejected: Mutex<HashMap<(usize, usize), (u64, Error)>>,
    rejects: Mutex<Rejects>,
    tapped: Mutex<Vec<Batch>>,
}

impl<'a> Execution<'a> {
    pub fn start(planned: &'a Planned) -> Result<Self, Blamed> {
        let mut stages = Vec::with_capacity(planned.nodes.len());
        for (at, node) in planned.nodes.iter().enumerate() {
            let start = |node: &'a Node| {
                let run = node
                    .stage
                    .start(node.wanted.clone())
                    .map_err(|error| (at, error))?;
                let sent = node.outputs.iter().map(|_| AtomicU64::new(0)).collect();
                Ok::<_, Blamed>(Running {
                    node,
                    run,
                    received: AtomicU64::new(0),
                    sent,
                })
            };
            stages.push(node.as_ref().map(start).transpose()?);
        }
        Ok(Self {
            planned,
            stages,
            rejected: Mutex::default(),
            rejects: Mutex::default(),
            tapped: Mutex::default(),
        })
    }

    pub fn running(&self, stage: usize) -> Result<&Running<'a>, Blamed> {
        self.stages[stage]
            .as_ref()
            .ok_or_else(|| (stage, Error::new("this stage was not planned")))
    }

    /// The stages in the order written, except that one's `first_input` comes before its others.
    fn order(&self) -> Vec<usize> {
        fn place(this: &Execution, stage: usize, order: &mut Vec<usize>) {
            let Some(running) = this.stages[stage]
                .as_ref()
                .filter(|_| !order.contains(&stage))
            else {
                return;
            };
            let inputs = &this.planned.flow.stages[stage].inputs;
            let first = running
                .node
                .shape
                .first_input
                .and_then(|first| inputs.get(first));
            first
                .into_iter()
                .chain(inputs)
                .flatten()
                .for_each(|link| place(this, link.stage, order));
            order.push(stage);
        }
        let mut order = Vec::with_capacity(self.stages.len());
        let hurries = |stage: &usize| {
            self.stages[*stage]
                .as_ref()
                .is_some_and(|it| it.node.shape.first_input.is_some())
        };
        // A stage that asks for no particular order pulls its inputs in as they are listed.
        let stages = 0..self.stages.len();
        stages
            .clone()
            .rev()
            .filter(hurries)
            .chain(stages)
            .for_each(|stage| place(self, stage, &mut order));
        order
    }

    pub fn drain_all(&self) -> Result<(), Blamed> {
        let specs = &self.planned.flow.stages;
        let mut ended = vec![false; specs.len()];
        for stage in self.order() {
            let running = self.running(stage)?;
            match pump::drain(self, stage, self.planned.engine.run.threads) {
                // An enumerator's `limit` is reached.
                Err((by, error)) if error.kind == ErrorKind::Enough && specs[by].chooses => {}
                Err((_, error)) if error.kind == ErrorKind::Enough && self.tap_is_full() => {
                    return Ok(());
                }
                drained => {
                    drained?;
                    running
                        .run
                        .finish()
                        .and_then(|()| self.check_files(stage))
                        .map_err(|error| (stage, error))?;
                }
            }
            ended[stage] = true;
            let mut ending: Vec<(usize, usize)> = running
                .node
                .readers
                .iter()
                .flatten()
                .map(|edge| (edge.stage, edge.input))
                .collect();
            ending.sort_unstable();
            ending.dedup();
            for (reader, input) in ending {
                if specs[reader].inputs[input]
                    .iter()
                    .all(|link| ended[link.stage])
                {
                    self.running(reader)?
                        .run
                        .end_input(input)
                        .map_err(|error| (reader, error))?;
                }
            }
        }
        Ok(())
    }

    /// Fails if a source passed a file over, or rejected every row of one.
    fn check_files(&self, stage: usize) -> Result<()> {
        if !self.planned.flow.stages[stage].inputs.is_empty() {
            return Ok(());
        }
        if let Some(path) = self.planned.hosts[stage].asked.lock().paths.front() {
            return Err(Error::new("the plugin did not read this file").file(path));
        }
        let all_bad = |&(&(by, input), _): &(&(usize, usize), _)| {
            by == stage
                && self
                    .planned
                    .inputs
                    .get(input)
                    .is_some_and(|opened| opened.rows == 0)
        };
        match self
            .rejected
            .lock()
            .iter()
            .filter(all_bad)
            .min_by_key(|(key, _)| **key)
        {
            Some((_, (_, first))) => Err(first
                .clone()
                .during("every row of the file was rejected, the first so")),
            None => Ok(()),
        }
    }

    fn tap_is_full(&self) -> bool {
        let rows = || self.tapped.lock().iter().map(Batch::rows).sum::<usize>();
        self.planned
            .tap
            .as_ref()
            .is_some_and(|tap| tap.most_rows < usize::MAX && rows() >= tap.most_rows)
    }

    /// Lets go of each stage's run, which is the last moment for a plugin to fail it.
    pub fn release(&mut self) -> Result<(), Blamed> {
        struct Ended;
        impl Run for Ended {}
        let ended: Arc<dyn Run> = Arc::new(Ended);
        let stages = self.stages.iter_mut().enumerate();
        for (at, running) in stages.filter_map(|(at, it)| Some((at, it.as_mut()?))) {
            abi::dispose(std::mem::replace(&mut running.run, ended.clone()))
                .map_err(|error| (at, error))?;
        }
        Ok(())
    }

    /// Adds its figures to the report, and gives the tapped rows.
    pub fn finish(self) -> Vec<Batch> {
        let mut report = self.planned.engine.run.report.lock();
        let counted = self
            .stages
            .iter()
            .enumerate()
            .filter(|_| self.planned.tap.is_none());
        for (
            at,
            Running {
                node,
                received,
                sent,
                ..
            },
        ) in counted.filter_map(|(at, it)| Some((at, it.as_ref()?)))
        {
            let (spec, section) = (
                &self.planned.flow.stages[at],
                self.planned.hosts[at].section,
            );
            let mut add =
                |label: &str, count: &AtomicU64| report.add(section, label, count.load(Relaxed));
            let effects = &spec.step.effects;
            if effects.writes_file.is_some() || spec.step.kind() == Kind::Destination {
                // What it rejects or has refused may go to both of those outputs.
                let outputs = node.outputs.iter().zip(sent);
                let failed = outputs.filter(|it| [REJECTS, "refused"].contains(&&*it.0.name));
                let failed = failed.map(|it| it.1.load(Relaxed)).max().unwrap_or(0);
                add(
                    "rows written",
                    &received.load(Relaxed).saturating_sub(failed).into(),
                );
            }
            for ((output, count), readers) in node.outputs.iter().zip(sent).zip(&node.readers) {
                match (output.name.as_str(), readers.is_empty()) {
                    ("", _) if spec.inputs.is_empty() => add("rows read", count),
                    ("", _) if spec.chooses => add("rows chosen", count),
                    ("", _) if node.shape.observes || spec.step.kind() == Kind::Destination => {
                        add("rows", count)
                    }
                    ("", false) => add("rows passed on", count),
                    (REJECTS, true) => {}
                    (REJECTS, false) => add("rows rejected", count),
                    (name, false) => add(&format!("rows to {name}"), count),
                    (_, true) if count.load(Relaxed) == 0 => {}
                    ("", true) => add("rows that nothing reads", count),
                    (name, true) => add(&format!("rows to {name}, which nothing reads"), count),
                }
            }
            for (output, count) in node.outputs.iter().zip(sent) {
                report.add_sent(section, at, &output.name, count.load(Relaxed));
            }
        }
        report.add_rejects(self.rejects.into_inner());
        self.tapped.into_inner()
    }

    pub fn next(&self, stage: usize) -> Result<Option<Box<dyn Work>>, Blamed> {
        self.running(stage)?
            .run
            .next()
            .map_err(|error| (stage, error))
    }

    /// Runs a part through every stage that takes it at once, and gives what must wait its turn.
    pub fn run_part(&self, (stage, mut work): Job) -> Result<Vec<Turn>, Blamed> {
        let mut turns = Vec::new();
        self.call(stage, &mut turns, false, |out| work.run(out))?;
        Ok(turns)
    }

    /// Gives the further parts that the turns have asked for.
    pub fn take_turns(&self, turns: Vec<Turn>) -> Result<Vec<Job>, Blamed> {
        let mut further = Vec::new();
        self.take(turns, &mut further)?;
        let job = |turn| {
            if let Turn::Part(job) = turn {
                Some(job)
            } else {
                None
            }
        };
        Ok(further.into_iter().filter_map(job).collect())
    }

    pub fn take(&self, turns: Vec<Turn>, further: &mut Vec<Turn>) -> Result<(), Blamed> {
        for turn in turns {
            match turn {
                Turn::Run((stage, mut work)) => {
                    self.call(stage, further, true, |out| work.run(out))?
                }
                Turn::Part(_) => further.push(turn),
                Turn::CountRejects(stage, rejects) => self.count_rejects(stage, rejects)?,
                Turn::Tap(batch) => {
                    self.tapped.lock().push(batch);
                    if self.tap_is_full() {
                        return Err((0, Error::of_kind(ErrorKind::Enough, "the preview is full")));
                    }
                }
            }
        }
        Ok(())
    }

    fn count_rejects(&self, stage: usize, rejects: Vec<Error>) -> Result<(), Blamed> {
        let (most, mut rejected) = (self.running(stage)?.node.max_rejects, self.rejected.lock());
        for error in rejects {
            let input = error.origin.map_or(0, Origin::input);
            let (count, _) = rejected
                .entry((stage, input))
                .or_insert_with(|| (0, error.clone()));
            *count += 1;
            self.rejects
                .lock()
                .add(self.planned.hosts[stage].section, &error);
            if let Some(most) = most.filter(|most| *count > *most) {
                return Err((
                    stage,
                    error.during(format!(
                        "more rows were rejected than `max_rejects` ({most}), the last so"
                    )),
                ));
            }
        }
        Ok(())
    }
}
