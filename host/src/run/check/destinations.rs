//! The tables that a pipeline loads, as far as planning shows them.

use feedmill_plugin_api::database::NewTable;
use feedmill_plugin_api::prelude::*;

use super::Checker;
use crate::pipeline::mistake::Mistakes;
use crate::pipeline::{Foreach, Pipeline, Step, Task};
use crate::run::{Engine, Goal, Mode, Runner, Shared};

/// A table that a pipeline loads.
pub struct Destination {
    pub pipeline: Arc<Pipeline>,
    pub connection: String,
    /// With no columns, if they show only in the data.
    pub table: NewTable,
}

/// The tables that a pipeline loads. It reads format files and lists folders, but reads no data.
pub fn destinations(pipeline: &Arc<Pipeline>) -> Result<Vec<Destination>, Mistakes> {
    Checker::walk(pipeline, true)
}

impl Checker {
    /// Looks again, with the items of a loop, at the tables after the first `known`, if any is vague.
    pub(super) fn describe_each_item(&mut self, task: &Task, foreach: &Foreach, known: usize) {
        let vague = |it: &Destination| it.table.columns.is_empty() || it.table.name.contains("${");
        if self.destinations[known..].iter().any(vague)
            && let Some(items) = self.list(task)
        {
            self.destinations.truncate(known);
            for row in 0..items.rows.rows() {
                self.with(foreach.alias.clone(), Some(items.clone()), row, |this| {
                    this.body(task)
                });
            }
        }
    }

    /// All the items of a loop, loaded or not.
    fn list(&mut self, task: &Task) -> Option<Arc<Table>> {
        let mut runner = Runner::new(Engine::new(
            self.engine.pipeline.clone(),
            Shared::new(Mode::Rehearse),
        ));
        *runner.engine.variables.write() = self.engine.variables.read().clone();
        runner.engine.variables.write().offline = false;
        runner.goal = Some(Goal::Items {
            task: task.id,
            wanted: None,
        });
        let items = runner.items(task, task.foreach()?).map(|items| items.table);
        runner.engine.run.roll_back();
        let listed = items.as_ref().ok().cloned();
        self.note(items);
        listed
    }

    pub(super) fn describe(&mut self, step: &Step, creates: Option<NewTable>) {
        let resolved = step
            .keys
            .resolve(&self.engine.variables.read().scope(), true);
        let Ok(resolved) = resolved else {
            return;
        };
        let Ok(Effects {
            database:
                Some(DatabaseUse {
                    connection,
                    table: Some(name),
                    ..
                }),
            ..
        }) = step.plugin.plugin.effects(resolved.config)
        else {
            return;
        };
        let table = creates.unwrap_or(NewTable {
            name,
            ..NewTable::default()
        });
        if self
            .destinations
            .iter()
            .all(|it| (&it.connection, &it.table.name) != (&connection, &table.name))
        {
            self.destinations.push(Destination {
                pipeline: self.engine.pipeline.clone(),
                connection,
                table,
            });
        }
    }
}
