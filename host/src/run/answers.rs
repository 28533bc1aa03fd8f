//! Keeps what failure tasks do. Their work may share a transaction with other work that is undone
//! later, and is then done again.

use feedmill_plugin_api::prelude::*;

use super::{Engine, Failure, Shared};
use crate::pipeline::Step;
use crate::variables::Variables;

/// A flow or a `use` that has run in a failure task, and is not yet committed.
struct Answer {
    /// How many failure tasks it was inside.
    level: usize,
    engine: Arc<Engine>,
    variables: Variables,
    work: Box<dyn Fn() -> Result<(), Failure> + Send>,
}

#[derive(Default)]
pub struct Answers {
    /// How many failure tasks are under way.
    level: usize,
    pending: Vec<Answer>,
    /// Undone along with other work, oldest first.
    owed: Vec<Answer>,
}

impl Answers {
    pub fn are_under_way(&self) -> bool {
        self.level > 0
    }

    pub fn mark(&self) -> usize {
        self.pending.len()
    }

    /// The work of a failure task that is still under way goes for good, like any other.
    pub fn undo(&mut self, mark: usize) {
        let undone = self.pending.drain(mark..);
        self.owed
            .splice(..0, undone.filter(|it| it.level > self.level));
    }

    pub fn roll_back(&mut self) {
        self.owed.splice(..0, self.pending.drain(..));
    }

    pub fn commit(&mut self) {
        self.pending.clear();
    }

    pub fn forget(&mut self) {
        self.pending.clear();
        self.owed.clear();
    }
}

/// Whether a rollback would undo something of it.
fn can_be_lost(step: &Step) -> bool {
    step.waits_for_commit() && !step.effects.outside_transaction
}

impl Engine {
    /// Does the `work` of some `steps`. In a failure task it is kept, to be done again.
    pub(super) fn perform<'a, T>(
        self: &Arc<Self>,
        mut steps: impl Iterator<Item = &'a Arc<Step>>,
        work: impl Fn() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let level = self.run.transaction.lock().answers.level;
        if level == 0 || !steps.any(|step| can_be_lost(step)) {
            return work();
        }
        let variables = self.variables.read().clone();
        let done = work()?;
        let answer = Answer {
            level,
            engine: self.clone(),
            variables,
            work: Box::new(move || work().map(drop)),
        };
        self.run.transaction.lock().answers.pending.push(answer);
        Ok(done)
    }
}

impl Shared {
    /// Runs a failure task. If it fails too, that is shown and only its own work is undone. It is an
    /// error only if the whole transaction went with it.
    pub(super) fn answer(&self, task: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
        let depth = self.mark();
        let mut it = self.transaction.lock();
        it.recoveries.push(depth);
        it.answers.level += 1;
        let under_once = std::mem::take(&mut it.under_once);
        drop(it);
        let mut answered = task();
        if let Err(failure) = &mut answered {
            self.unwind(failure);
        }
        let mut it = self.transaction.lock();
        it.recoveries.pop();
        it.answers.level -= 1;
        it.under_once = under_once;
        drop(it);
        self.release(depth)?;
        match answered {
            Err(failure) if failure.is_fault() && !failure.lost => {
                self.report.lock().go_on_from(failure)
            }
            answered => answered?,
        }
        Ok(())
    }

    /// Does again what failure tasks did, where that has been undone.
    pub(super) fn answer_again(&self) -> Result<(), Failure> {
        let owed = std::mem::take(&mut self.transaction.lock().answers.owed);
        for answer in owed {
            let swap = |variables| {
                let mut present = answer.engine.variables.write();
                let before = present.clone();
                present.restore(variables);
                before
            };
            let present = swap(answer.variables.clone());
            let (mut done, mut unavailable) = (false, false);
            let answered = self.answer(|| {
                let worked = (answer.work)();
                done = worked.is_ok();
                unavailable = worked.as_ref().is_err_and(Failure::is_unavailable);
                worked
            });
            swap(present);
            answered?;
            if done {
                self.transaction.lock().answers.pending.push(answer);
            } else if unavailable {
                // Each of the rest would wait for the same error. Their items will fail anew.
                break;
            }
        }
        Ok(())
    }
}
