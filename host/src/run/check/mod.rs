//! Goes through a pipeline with no data, and finds the mistakes that a run would meet.

mod destinations;

use feedmill_plugin_api::Compiled;
use feedmill_plugin_api::prelude::*;

pub use self::destinations::{Destination, destinations};
use super::flow::{Planned, Tap};
use super::services::Lent;
use super::{Engine, Failure, Mode, Runner, Shared};
use crate::pipeline::mistake::{Mistake, Mistakes};
use crate::pipeline::{Body, Flow, Foreach, Keyed, On, Over, Pipeline, Step, Task, blames_a_guess};
use crate::variables::{Knowledge, shape_of};

pub fn check(pipeline: &Arc<Pipeline>) -> Result<(), Mistakes> {
    Checker::walk(pipeline, false).map(drop)
}

struct Checker {
    runner: Runner,
    engine: Arc<Engine>,
    failures: Vec<Failure>,
    describes: bool,
    destinations: Vec<Destination>,
}

impl Checker {
    fn walk(pipeline: &Arc<Pipeline>, describes: bool) -> Result<Vec<Destination>, Mistakes> {
        let engine = Engine::new(pipeline.clone(), Shared::new(Mode::Check));
        let (runner, failures, destinations) =
            (Runner::new(engine.clone()), Vec::new(), Vec::new());
        let mut checker = Checker {
            runner,
            engine,
            failures,
            describes,
            destinations,
        };
        match checker.engine.declare(&[]) {
            Ok(()) => {
                checker.doubt_what_tasks_set();
                checker.tasks(&pipeline.tasks);
            }
            Err(failure) => checker.failures.push(failure),
        }
        let mistake = |failure: Failure| {
            let (source, span) = failure.place.clone().unzip();
            (
                source,
                Mistake::new(span.unwrap_or(0..0), failure.error.clone()),
            )
        };
        let mistakes: Vec<_> = checker.failures.into_iter().map(mistake).collect();
        if mistakes.is_empty() {
            Ok(checker.destinations)
        } else {
            Err(Mistakes(mistakes))
        }
    }

    /// A variable that a task sets may have another value by the time it is read, in a loop.
    fn doubt_what_tasks_set(&mut self) {
        let mut variables = self.engine.variables.write();
        for set in self
            .engine
            .pipeline
            .all_tasks()
            .iter()
            .flat_map(|task| task.own_steps())
            .flat_map(|step| &step.effects.sets)
        {
            let doubted = match variables.get(set.name()) {
                Ok(Some(Knowledge::Value(Variable::Single(ty, _)))) => {
                    shape_of(ty).unwrap_or(Knowledge::Nothing)
                }
                Ok(Some(Knowledge::Value(_))) => Knowledge::Nothing,
                _ => continue,
            };
            // A param is refused where its task stands.
            drop(variables.set(set.name(), doubted));
        }
    }

    fn note<T>(&mut self, result: Result<T, Failure>) {
        self.failures.extend(
            result
                .err()
                .filter(|failure| failure.error.kind != ErrorKind::NeedsData),
        );
    }

    fn tasks(&mut self, tasks: &[Task]) {
        for task in tasks {
            let error = Failure::record(None)
                .ok()
                .filter(|_| task.on != On::Success);
            let shape = error.map(|error| Table {
                rows: Batch::empty(&error.columns),
                columns: error.columns.clone(),
            });
            match shape {
                Some(shape) => self.with("error".into(), Some(Arc::new(shape)), 0, |this| {
                    this.task(task)
                }),
                None => self.task(task),
            }
        }
    }

    fn with(
        &mut self,
        name: Arc<str>,
        table: Option<Arc<Table>>,
        row: usize,
        body: impl FnOnce(&mut Self),
    ) {
        self.engine.variables.write().push_record(name, table, row);
        body(self);
        self.engine.variables.write().pop_record();
    }

    fn task(&mut self, task: &Task) {
        if let Some(when) = &task.when {
            self.note(self.runner.holds(when));
        }
        match task.repeat.as_ref().map(|repeat| &repeat.over) {
            None => self.body(task),
            Some(Over::While(condition)) => {
                self.note(self.runner.holds(condition));
                self.body(task);
            }
            Some(Over::Items(foreach)) => self.foreach(task, foreach),
        }
    }

    fn foreach(&mut self, task: &Task, foreach: &Foreach) {
        let stage = foreach.flow.stages.len() - 1;
        let tap = Tap {
            stage,
            output: String::new(),
            wants: Arc::new(|_| true),
            most_rows: usize::MAX,
        };
        let mut planned = Planned::new(&self.engine, &foreach.flow, "", None, Some(tap));
        self.failures.extend(planned.check(false));
        let shape = planned.tapped_columns().map(|columns| {
            Arc::new(Table {
                rows: Batch::empty(&columns),
                columns,
            })
        });
        if let Some(once) = &foreach.once {
            self.note(self.engine.text(&once.connection));
            self.note(
                once.limit
                    .as_ref()
                    .map(|limit| self.engine.count(limit))
                    .transpose(),
            );
        }
        let known = self.destinations.len();
        self.with(foreach.alias.clone(), shape, 0, |this| {
            foreach
                .once
                .iter()
                .for_each(|once| this.note(this.engine.text(&once.target)));
            this.body(task);
        });
        if self.describes {
            self.describe_each_item(task, foreach, known);
        }
    }

    fn body(&mut self, task: &Task) {
        match &task.body {
            Body::Tasks(tasks) => self.tasks(tasks),
            Body::Flow(flow) => self.flow(flow),
            Body::Plugin(step) => self.plugin(step),
            Body::Pipeline(child) => {
                self.note(self.engine.text(&child.path));
                for (_, Keyed { setting, node }) in &child.params {
                    let value = setting.variable(&self.engine.variables.read().scope());
                    self.note(value.map_err(|error| self.engine.failure(node, error)));
                }
                match child
                    .pipeline
                    .as_ref()
                    .map(|pipeline| Checker::walk(pipeline, self.describes))
                {
                    Some(Ok(destinations)) => self.destinations.extend(destinations),
                    Some(Err(mistakes)) => self.failures.extend(
                        mistakes
                            .0
                            .into_iter()
                            .map(|it| Failure::first_of(Mistakes(vec![it]))),
                    ),
                    None => {}
                }
            }
        }
    }

    fn flow(&mut self, flow: &Flow) {
        let mut planned = Planned::new(&self.engine, flow, "", None, None);
        self.failures.extend(planned.check(self.describes));
        for (at, stage) in flow.stages.iter().enumerate() {
            let columns = planned.input_columns(at);
            self.assign(&stage.step, columns);
            if self.describes && stage.step.effects.database.is_some() {
                self.describe(&stage.step, planned.creates(at));
            }
        }
    }

    fn plugin(&mut self, step: &Arc<Step>) {
        let engine = self.engine.clone();
        let section = engine.run.report.lock().section("", None);
        let host = Lent::new(&engine, step, section, Arc::default());
        let resolved = step.keys.resolve(&engine.variables.read().scope(), false);
        let checked = resolved.and_then(|resolved| {
            match step.plugin.plugin.check(resolved.config, host.clone()) {
                Err(error) if host.blames_a_stand_in(&error) => Ok(()),
                Err(error) if resolved.shapeless || blames_a_guess(&error, &resolved.guessed) => {
                    Ok(())
                }
                checked => checked,
            }
        });
        self.note(checked.map_err(|error| engine.failure(&step.node, error)));
        self.assign(step, None);
    }

    /// Gives each variable that `step` sets the type that it will have.
    fn assign(&mut self, step: &Step, input: Option<&Vec<Column>>) {
        for set in &step.effects.sets {
            let knowledge = match set {
                Assignment::Single(_, ty) => shape_of(*ty),
                Assignment::Computed(_, expression) => {
                    self.engine.parsed(expression).and_then(|expression| {
                        let variables = self.engine.variables.read();
                        match expression.value(&variables.scope()) {
                            Ok(Variable::Single(ty, _)) => shape_of(ty),
                            Ok(other) => Ok(Knowledge::Shape(other)),
                            // The run may reach it with other values, or never: only its type counts.
                            Err(_) => shape_of(expression.compile(&variables.scope(), &[])?.ty()),
                        }
                    })
                }
                Assignment::Input(_) => Ok(input.map_or(Knowledge::Nothing, |columns| {
                    Knowledge::Shape(Variable::Table(Table {
                        columns: columns.clone(),
                        rows: Batch::empty(columns),
                    }))
                })),
                Assignment::Unknown(_) => Ok(Knowledge::Nothing),
            };
            let set = self.engine.variables.write().set(
                set.name(),
                knowledge.as_ref().map_or(Knowledge::Nothing, Clone::clone),
            );
            let failure = knowledge
                .map(drop)
                .and(set)
                .map_err(|error| self.engine.failure(&step.node, error));
            let seen = |new: &Failure| {
                self.failures.iter().any(|old| {
                    old.place.as_ref().map(|it| &it.1) == new.place.as_ref().map(|it| &it.1)
                })
            };
            if !failure.as_ref().is_err_and(seen) {
                self.note(failure);
            }
        }
    }
}
