//! Runs tasks in order, and those that answer a failure after its rollback.

use std::sync::atomic::Ordering::Relaxed;

use feedmill_plugin_api::prelude::*;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::flow::{Flowed, Planned};
use super::services::Lent;
use super::{Engine, Failure, Goal, Mode, interrupt};
use crate::pipeline::{Body, Child, Condition, Flow, On, Step, Task};
use crate::variables::Knowledge;

pub struct Runner {
    pub engine: Arc<Engine>,
    pub(super) goal: Option<Goal>,
    /// What the goal has found.
    pub(super) found: Vec<Table>,
    /// What the names of its tasks start with: the task that runs this pipeline, if one does.
    prefix: String,
    pub(super) flows: HashMap<usize, Arc<Mutex<Planned>>>,
    hosts: HashMap<usize, Arc<Lent>>,
    sections: HashMap<usize, usize>,
    children: HashMap<(usize, String), Runner>,
    /// How many loops are under way.
    pub(super) loops: usize,
    /// While an item is resumed: the first task that it has yet to do.
    pub(super) resume_at: Option<usize>,
}

impl Runner {
    pub fn new(engine: Arc<Engine>) -> Self {
        let (flows, hosts, sections, children) = Default::default();
        let (found, prefix) = Default::default();
        Self {
            engine,
            goal: None,
            found,
            prefix,
            flows,
            hosts,
            sections,
            children,
            loops: 0,
            resume_at: None,
        }
    }

    /// Runs the pipeline to its commit or its rollback.
    pub fn run(&mut self) -> Result<(), Failure> {
        let (engine, pipeline) = (self.engine.clone(), self.engine.pipeline.clone());
        let run = &engine.run;
        let tasks = pipeline.tasks.iter().flat_map(|task| task.walk(&|_| true));
        let any = |holds: fn(&Task) -> bool| tasks.clone().any(|it| holds(it) || it.is_opaque());
        crate::files::HASHING.fetch_or(any(|task| task.once().is_some()), Relaxed);
        run.transaction.lock().custody.matters = any(|task| {
            task.own_steps()
                .iter()
                .any(|step| step.effects.changes_files)
        });
        engine.declare(&[])?;
        let ran = self.tasks(&pipeline.tasks, None).and_then(|()| {
            let committed = interrupt::check()
                .map_err(Failure::from)
                .and_then(|()| engine.commit());
            committed.or_else(|failure| self.answer(&pipeline.tasks, failure))
        });
        let ended = ran.or_else(|mut failure| {
            let was_pending = run.transaction.lock().has_changes();
            run.unwind(&mut failure);
            match failure.error.kind {
                // Standard output was closed, which matters only if other work is lost by it.
                ErrorKind::Enough if self.goal.is_some() || !was_pending => return Ok(()),
                ErrorKind::Cancelled => run.roll_back(),
                _ => run
                    .answer_again()
                    .and_then(|()| engine.commit())
                    .unwrap_or_else(|also| run.report.lock().go_on_from(also)),
            }
            Err(failure)
        });
        let closed = run
            .transaction
            .lock()
            .staging
            .close_streams_if(ended.is_ok());
        run.roll_back();
        run.transaction.lock().answers.forget();
        ended.and(closed.map_err(Failure::from))
    }

    /// Runs the tasks that wait for a failure, when the last commit has failed after them all.
    fn answer(&mut self, tasks: &[Task], failure: Failure) -> Result<(), Failure> {
        let mut failure = Some(failure);
        for task in tasks.iter().filter(|task| task.on == On::Failure) {
            failure = self.tasks(std::slice::from_ref(task), failure).err();
        }
        failure.map_or(Ok(()), Err)
    }

    pub(super) fn name(&self, task: &Task) -> String {
        format!("{}{}", self.prefix, task.name)
    }

    pub(super) fn section(&mut self, task: &Task) -> usize {
        if let Some(section) = self.sections.get(&task.id) {
            return *section;
        }
        let section = self
            .engine
            .run
            .report
            .lock()
            .section(&self.name(task), None);
        *self.sections.entry(task.id).or_insert(section)
    }

    /// Runs tasks that stand side by side. They may begin with a `failure`.
    fn tasks(&mut self, tasks: &[Task], mut failure: Option<Failure>) -> Result<(), Failure> {
        let run = self.engine.run.clone();
        let failures_before = run.report.lock().failures.len();
        for task in tasks {
            if task.on == On::Success {
                failure = failure.or_else(|| self.task(task).err());
                continue;
            }
            match &mut failure {
                // Only a loop can leave a file for later.
                Some(late) if late.error.kind == ErrorKind::NotReady && self.loops == 0 => {
                    late.error.kind = ErrorKind::Failed
                }
                _ => {}
            }
            match &mut failure {
                Some(failure) if !failure.is_fault() || self.goal.is_some() => break,
                Some(failure) => {
                    run.unwind(failure);
                    // The item is not to blame, so it is not to be set aside.
                    if (failure.lost && self.loops > 0) || run.spares_item(failure) {
                        break;
                    }
                    if let Err(also) = self.handle(task, failure) {
                        failure.lost |= also.lost;
                        run.report.lock().go_on_from(also);
                    }
                }
                None => {
                    let gone_on_from = run.report.lock().failures.get(failures_before).cloned();
                    match (gone_on_from, task.on) {
                        (Some(earlier), On::Failure) => failure = self.handle(task, &earlier).err(),
                        (None, On::Failure) => {}
                        (earlier, _) => failure = self.with_error(task, earlier.as_ref()).err(),
                    }
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn with_error(&mut self, task: &Task, failure: Option<&Failure>) -> Result<(), Failure> {
        let (engine, error) = (self.engine.clone(), Failure::record(failure)?);
        engine.with_record(&"error".into(), &error, 0, || self.task(task))
    }

    /// Runs a task that answers `failure`. An error means that the transaction is lost, or the run stopped.
    fn handle(&mut self, task: &Task, failure: &Failure) -> Result<(), Failure> {
        let run = self.engine.run.clone();
        // Its commit must not make a part of the rows replace a table.
        let replacing = run
            .transaction
            .lock()
            .replacing
            .filter(|_| task.may_commit());
        let ready = replacing.map_or(Ok(()), |depth| run.rewind(depth));
        let ready = ready.and_then(|()| run.answer_again());
        let resume_at = self.resume_at.take();
        let handled = run.answer(|| self.with_error(task, Some(failure)));
        self.resume_at = resume_at;
        ready.and(handled)
    }

    pub(super) fn task(&mut self, task: &Task) -> Result<(), Failure> {
        self.try_task(task).map_err(|mut failure| {
            failure.task.get_or_insert_with(|| self.name(task));
            failure
        })
    }

    fn try_task(&mut self, task: &Task) -> Result<(), Failure> {
        interrupt::check()?;
        if self.resume_at.is_some_and(|first| task.end <= first) || !self.leads_to_goal(task)? {
            return Ok(());
        }
        let resumed_inside =
            self.resume_at.take_if(|first| *first <= task.id).is_none() && self.resume_at.is_some();
        if !resumed_inside
            && !task
                .when
                .as_ref()
                .map_or(Ok(true), |when| self.holds(when))?
        {
            return Ok(());
        }
        self.reach(task.id);
        match &task.repeat {
            Some(repeat) => self.repeat(task, repeat)?,
            None => self.body(task, None)?,
        }
        if task.commit {
            self.reach(task.end);
            self.engine.commit()?;
        }
        Ok(())
    }

    pub(super) fn holds(&self, condition: &Condition) -> Result<bool, Failure> {
        let value = condition
            .expression
            .value(&self.engine.variables.read().scope());
        let holds = value.and_then(|value| match &value {
            Variable::Single(Type::Bool, _) => Ok(value.value() == Some(Value::Bool(true))),
            Variable::Single(ty, _) => Err(Error::new(format!(
                "a condition is true or false, and this is {ty}"
            ))),
            _ => Err(Error::new(
                "a condition is true or false, and this is a list or a table",
            )),
        });
        holds.map_err(|error| self.engine.failure(&condition.node, error))
    }

    /// Runs a task's body once. With a `failure`, only what answers that runs.
    pub(super) fn body(&mut self, task: &Task, failure: Option<Failure>) -> Result<(), Failure> {
        match (&task.body, failure) {
            (Body::Tasks(tasks), failure) => self.tasks(tasks, failure),
            (_, Some(failure)) => Err(failure),
            (Body::Flow(flow), None) => self.flow(task, flow, None).map(drop),
            (Body::Plugin(step), None) => self.plugin(task, step),
            (Body::Pipeline(child), None) => self.child(task, child),
        }
    }

    /// What is kept of `flow` from one item to the next. `new` makes that the first time.
    pub(super) fn planned(
        &mut self,
        flow: &Flow,
        new: impl FnOnce(&mut Self) -> Planned,
    ) -> Arc<Mutex<Planned>> {
        if let Some(planned) = self.flows.get(&flow.id) {
            return planned.clone();
        }
        let planned = Arc::new(Mutex::new(new(self)));
        self.flows.insert(flow.id, planned.clone());
        planned
    }

    pub(super) fn flow(
        &mut self,
        task: &Task,
        flow: &Flow,
        paths: Option<Vec<String>>,
    ) -> Result<Flowed, Failure> {
        let tap = self.tap(task);
        let most = tap.as_ref().map(|tap| tap.most_rows);
        let planned = self.planned(flow, |this| {
            this.section(task);
            Planned::new(&this.engine, flow, &this.name(task), None, tap)
        });
        let (steps, running) = (flow.stages.iter().map(|stage| &stage.step), planned.clone());
        let flowed = self
            .engine
            .perform(steps, move || running.lock().run(paths.clone()))?;
        let columns = planned.lock().tapped_columns();
        if let Some((most, columns)) = most.zip(columns) {
            let rows = Batch::concat(&columns, &flowed.tapped)?;
            self.find_rows(Table { columns, rows }, most)?;
        }
        Ok(flowed)
    }

    /// The host as it is lent to the plugin of `task`, from one item to the next.
    pub(super) fn host(&mut self, task: &Task, step: &Arc<Step>) -> Arc<Lent> {
        if let Some(host) = self.hosts.get(&task.id) {
            return host.clone();
        }
        let section = self.section(task);
        let host = Lent::new(&self.engine, step, section, Arc::default());
        self.hosts.entry(task.id).or_insert(host).clone()
    }

    fn plugin(&mut self, task: &Task, step: &Arc<Step>) -> Result<(), Failure> {
        let (engine, host) = (self.engine.clone(), self.host(task, step));
        if step.effects.outside_transaction {
            if engine.run.mode != Mode::Run {
                engine
                    .run
                    .report
                    .lock()
                    .note(host.section, "not run, since it could not be undone");
                let unset = |name| {
                    engine
                        .variables
                        .write()
                        .set(name, Knowledge::Value(Variable::single(Value::Null)?))
                };
                return Ok(step
                    .effects
                    .sets
                    .iter()
                    .try_for_each(|set| unset(set.name()))?);
            }
            engine.commit()?;
        }
        let (running, own) = (engine.clone(), step.clone());
        engine.perform([step].into_iter(), move || {
            let config = own.config(&running.variables.read().scope());
            let ran = config.and_then(|config| own.plugin.plugin.run(config, host.clone()));
            host.end_task();
            ran.map_err(|error| running.failure(&own.node, error))
        })
    }

    fn child(&mut self, task: &Task, child: &Child) -> Result<(), Failure> {
        let key = (task.id, self.engine.text(&child.path)?);
        let mut runner = match self.children.remove(&key) {
            Some(runner) => runner,
            None => {
                let load = || {
                    let pipeline = self.engine.pipeline.load_child(child, &key.1)?;
                    super::check::check(&pipeline).map(|()| pipeline)
                };
                let pipeline = child
                    .pipeline
                    .clone()
                    .map_or_else(load, Ok)
                    .map_err(Failure::first_of)?;
                let prefix = format!("{} / ", self.name(task));
                Runner {
                    prefix,
                    ..Runner::new(Engine::new(pipeline, self.engine.run.clone()))
                }
            }
        };
        let variables = self.engine.variables.read();
        let value = |keyed: &crate::pipeline::Keyed| {
            keyed
                .setting
                .variable(&variables.scope())
                .map_err(|error| self.engine.failure(&keyed.node, error))
        };
        let params = child
            .params
            .iter()
            .map(|(name, keyed)| Ok((name.as_str(), value(keyed)?)));
        let params = params.collect::<Result<Vec<_>, Failure>>()?;
        drop(variables);
        runner.loops = self.loops;
        let pipeline = runner.engine.pipeline.clone();
        let ran = runner
            .engine
            .declare(&params)
            .and_then(|()| runner.tasks(&pipeline.tasks, None));
        self.children.insert(key, runner);
        ran
    }
}
