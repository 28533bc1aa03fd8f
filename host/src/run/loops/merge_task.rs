//! Hands many items at once to the one task that is a loop's body, where its plugin takes them so.

use feedmill_plugin_api::arrow::UInt64Array;
use feedmill_plugin_api::prelude::*;

use super::Pass;
use super::merge::usual_course;
use crate::pipeline::{Body, Step, Task};
use crate::run::{Failure, Runner};

/// The task that is all that `task` does while nothing fails.
fn lone(task: &Task) -> Option<(&Task, &Arc<Step>)> {
    match &task.body {
        Body::Plugin(step) => Some((task, step)).filter(|_| !step.effects.outside_transaction),
        Body::Tasks(tasks) => {
            let (first, mut rest) = usual_course(tasks)?;
            lone(first).filter(|_| rest.next().is_none())
        }
        _ => None,
    }
}

impl Runner {
    /// The task that may be offered several items. Each item of a `once` loop has an entry in the
    /// ledger, and each piece of a failure task's work is kept to be done again, so those go alone.
    pub(super) fn lone_task<'a>(&self, pass: &Pass<'a>) -> Option<(&'a Task, &'a Arc<Step>)> {
        let found = lone(pass.task).filter(|_| pass.once.is_none() && !pass.declined)?;
        let answering = self.engine.run.transaction.lock().answers.are_under_way();
        // Unlike a variable's, a column's name matches in any case.
        let is_unclear = (self.engine.variables.read()).has_namesake(&pass.foreach.alias);
        (!answering && !is_unclear && self.goal.is_none()).then_some(found)
    }

    /// As [`Runner::merged`].
    pub(super) fn merged_task(&mut self, pass: &mut Pass, noun: &str) -> Result<bool, Failure> {
        let count = pass.together.min(pass.items.len() - pass.next);
        let Some((task, step)) = self.lone_task(pass).filter(|_| count > 1) else {
            return Ok(false);
        };
        let (engine, host, alias) = (
            self.engine.clone(),
            self.host(task, step),
            &pass.foreach.alias,
        );
        let named = |column: &Column| Column::new(format!("{alias}.{}", column.name), column.ty);
        // If an item's failure ends the transaction, only its origin is left to tell which it was.
        let origins = (pass.next..pass.next + count).map(|row| Origin::new(1, row as u64).0);
        let rows = pass.items.table.rows.slice(pass.next, count);
        let items = Table {
            columns: pass.items.table.columns.iter().map(named).collect(),
            rows: rows.with_origins(UInt64Array::from_iter_values(origins)),
        };
        let offer = |_: &mut Self, pass: &mut Pass| {
            // With its fields unknown, a key or an expression cannot take them for one item's.
            engine.variables.write().push_record(alias.clone(), None, 0);
            let keys = step.keys.resolve(&engine.variables.read().scope(), false);
            let taken = keys.and_then(|keys| match keys.guessed.is_empty() {
                true => (step.plugin.plugin).run_for_items(keys.config, items, host.clone()),
                false => Ok(false),
            });
            engine.variables.write().pop_record();
            host.end_task();
            pass.declined = match taken {
                // Its connection depends on the item.
                Err(error) if error.kind == ErrorKind::NeedsData => true,
                Err(mut error) => {
                    let row = error.origin.take().map(|origin| origin.line() as usize);
                    let mut failure = engine.failure(&step.node, error);
                    failure.item = row
                        .filter(|&row| row < pass.items.len())
                        .map(|row| pass.items.describe(row));
                    return Err(failure);
                }
                Ok(taken) => !taken,
            };
            match pass.declined {
                true => Err(Error::new("the task takes one item at a time").into()),
                false => Ok(()),
            }
        };
        let end = (pass.next + count, pass.counts);
        self.try_together(pass, noun, count, end, offer)?;
        if pass.declined {
            pass.together = 0;
        }
        Ok(true)
    }
}
