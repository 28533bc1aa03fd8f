//! Loops: each item is kept whole or undone whole, and small ones share their work.

mod checkpoint;
mod defer;
mod items;
mod merge;
mod merge_task;
mod replace;

use std::time::Duration;

use feedmill_plugin_api::prelude::*;

use self::checkpoint::Checkpoint;
pub use self::items::Items;
use super::blame::UnderWay;
use super::once::{Remembering, Verdict};
use super::{Failure, Goal, Mode, PROGRESS, Runner, interrupt};
use crate::files::Settling;
use crate::pipeline::{Condition, Foreach, Loop, Over, Task};

/// A round that fails may never come to the task that would end its `while`.
const MAX_FAILED_ROUNDS: usize = 1000;

/// How an item ended, if the loop is to deal with it.
pub(super) enum Ended {
    Done,
    /// Undone, and what its failure tasks did is pending.
    Failed(Failure),
    /// Undone, since a file is still being written.
    Deferred(Failure),
}

#[derive(Clone, Copy, Default)]
struct Counts {
    known: usize,
    changed: usize,
    failed: usize,
}

/// A `foreach` under way.
struct Pass<'a> {
    task: &'a Task,
    foreach: &'a Foreach,
    continues: bool,
    items: Items,
    once: Option<Remembering<'a>>,
    section: usize,
    next: usize,
    counts: Counts,
    /// Set if it commits between items.
    checkpoint: Option<Checkpoint>,
    /// The items before this one each get a transaction, since a shared one has failed.
    careful_until: usize,
    /// How many items to try in the next run of its flow or task; 0 if they cannot share one.
    together: usize,
    /// Its one task has said that it takes no items together.
    declined: bool,
    /// Whether an item may turn out not to be ready.
    reads_files: bool,
}

impl Runner {
    pub(super) fn repeat(&mut self, task: &Task, repeat: &Loop) -> Result<(), Failure> {
        self.resume_at = None;
        let section = self.section(task);
        self.loops += 1;
        let repeated = match &repeat.over {
            Over::Items(foreach) => self.foreach(task, foreach, repeat.continues, section),
            Over::While(condition) => self.rounds(task, condition, repeat.continues, section),
        };
        self.loops -= 1;
        repeated
    }

    fn rounds(
        &mut self,
        task: &Task,
        condition: &Condition,
        continues: bool,
        section: usize,
    ) -> Result<(), Failure> {
        let mut failed_in_a_row = 0;
        while self.holds(condition)? {
            interrupt::check()?;
            match self.attempt(continues, false, |this| this.body(task, None))? {
                Ended::Done => {
                    self.engine.run.report.lock().add(section, "rounds", 1);
                    failed_in_a_row = 0;
                }
                Ended::Failed(mut failure) if self.engine.run.spares_item(&failure) => {
                    failure.undone = false;
                    return Err(failure);
                }
                Ended::Failed(failure) | Ended::Deferred(failure) => {
                    self.go_on_from(task, failure);
                    failed_in_a_row += 1;
                }
            }
            if failed_in_a_row == MAX_FAILED_ROUNDS {
                let error = Error::new(format!("{MAX_FAILED_ROUNDS} rounds in a row have failed"));
                return Err(self.engine.failure(&condition.node, error));
            }
        }
        Ok(())
    }

    pub(super) fn go_on_from(&mut self, task: &Task, mut failure: Failure) {
        failure.task.get_or_insert_with(|| self.name(task));
        self.engine.run.report.lock().go_on_from(failure);
    }

    pub(super) fn under_way(&self, task: &Task, items: &Items) -> UnderWay {
        UnderWay {
            pipeline: self.engine.pipeline.clone(),
            task: task.id,
            items: items.clone(),
        }
    }

    /// Runs one item. The loop deals with its failure if it `recovers`, and with a file that is
    /// not ready if it `defers`. Anything else goes on up.
    pub(super) fn attempt(
        &mut self,
        recovers: bool,
        defers: bool,
        body: impl FnOnce(&mut Self) -> Result<(), Failure>,
    ) -> Result<Ended, Failure> {
        let run = self.engine.run.clone();
        let depth = (recovers || defers).then(|| run.mark());
        let read = run.read.lock().len();
        if recovers {
            run.transaction.lock().recoveries.extend(depth);
        }
        let ended = match body(self) {
            Ok(()) => Ok(Ended::Done),
            Err(mut failure) if recovers && failure.is_fault() => {
                run.unwind(&mut failure);
                if failure.lost {
                    Err(failure)
                } else {
                    Ok(Ended::Failed(failure))
                }
            }
            Err(failure) if defers && failure.error.kind == ErrorKind::NotReady => {
                *run.open_item.lock() = None;
                depth
                    .map_or(Ok(()), |depth| run.undo(depth))
                    .map(|()| Ended::Deferred(failure))
            }
            Err(failure) => Err(failure),
        };
        if recovers {
            run.transaction.lock().recoveries.pop();
        }
        run.forget_reads(read);
        let ended = ended?;
        depth.map_or(Ok(()), |depth| run.release(depth))?;
        if !matches!(ended, Ended::Done) {
            run.transaction.lock().setbacks += 1;
            run.answer_again()?;
        }
        Ok(ended)
    }

    fn foreach(
        &mut self,
        task: &Task,
        foreach: &Foreach,
        continues: bool,
        section: usize,
    ) -> Result<(), Failure> {
        let run = self.engine.run.clone();
        let settle = foreach.effects().settle;
        let outer_settling =
            settle.map(|_| std::mem::replace(&mut *run.settling.lock(), Settling::new(settle)));
        let was_under_once = run.transaction.lock().under_once;
        run.transaction.lock().under_once |= foreach.once.is_some();
        let passed = self.pass(task, foreach, continues, section, was_under_once);
        run.transaction.lock().under_once = was_under_once;
        outer_settling
            .into_iter()
            .for_each(|outer| *run.settling.lock() = outer);
        if self.loops == 1 {
            PROGRESS.items(0, 0, false);
        }
        passed
    }

    fn pass(
        &mut self,
        task: &Task,
        foreach: &Foreach,
        continues: bool,
        section: usize,
        inside_once: bool,
    ) -> Result<(), Failure> {
        let run = self.engine.run.clone();
        let steps = task.usual_steps();
        let noun = if foreach.effects().lists_files {
            "files"
        } else {
            "items"
        };
        run.report.lock().add(section, noun, 0);
        let had_changes = run.transaction.lock().has_changes();
        let mut once = foreach
            .once
            .as_ref()
            .map(|once| Remembering::new(&self.engine, task, foreach, once))
            .transpose()?;
        if let Some(once) = &mut once {
            self.resume(once, continues, section)?;
        }
        let mut items = self.items(task, foreach)?;
        if let Some(once) = &mut once {
            items = once.own_share(items)?;
        }
        let replaces = self.share_a_table(task, foreach, &items);
        if let Some(once) = once.as_mut().filter(|_| replaces) {
            once.refuse_several_replacements(&items)?;
        }
        // A loop inside a `once` item leaves a late file to that item, which must not count as done.
        let reads_files = !inside_once
            && (once.is_some()
                || task.is_opaque()
                || steps.iter().any(|step| step.kind() == Kind::Reader));
        let (next, counts) = Default::default();
        let mut pass = Pass {
            task,
            foreach,
            continues,
            items,
            once,
            section,
            next,
            counts,
            checkpoint: None,
            careful_until: 0,
            together: 0,
            declined: false,
            reads_files,
        };
        if matches!(self.goal, Some(Goal::Items { task: goal, .. }) if goal == task.id) {
            return self.list(&mut pass);
        }
        // An earlier commit would also make other tasks' work last, before the run has earned that.
        let early = foreach.once.as_ref().is_some_and(|once| once.commits_early)
            && run.mode == Mode::Run
            && !replaces
            && !had_changes;
        pass.checkpoint = early.then(|| self.checkpoint(&pass, Duration::ZERO));
        let replacing = replaces.then(|| self.start_replacing());
        let passed = run.during_loop(self.under_way(task, &pass.items), || {
            loop {
                match self.advance(&mut pass, noun) {
                    Err(failure) if failure.lost && self.replay(&mut pass) => {}
                    passed => break passed,
                }
            }
        });
        let mut report = run.report.lock();
        report.found_work |=
            pass.once.is_some() && pass.next > pass.counts.known + pass.counts.changed;
        report.add_kept(section, "already loaded", pass.counts.known);
        report.add_kept(
            section,
            "changed since loaded, and skipped",
            pass.counts.changed,
        );
        report.add_kept(section, "failed", pass.counts.failed);
        drop(report);
        match replacing {
            Some(start) => self.end_replacing(&pass, start, passed),
            None => passed,
        }
    }

    fn list(&mut self, pass: &mut Pass) -> Result<(), Failure> {
        let Pass { items, once, .. } = pass;
        let due = match once {
            Some(once) => {
                items
                    .keep(|row| {
                        once.verdict(items, row)
                            .map(|it| matches!(it, Verdict::Due))
                    })?
                    .table
            }
            None => items.table.clone(),
        };
        self.found.push(Arc::unwrap_or_clone(due));
        Ok(())
    }

    /// Takes the items from `pass.next` on, until they end or one is left for later.
    fn advance(&mut self, pass: &mut Pass, noun: &str) -> Result<(), Failure> {
        let run = self.engine.run.clone();
        while pass.next < pass.items.len() {
            interrupt::check()?;
            if self.loops == 1 {
                PROGRESS.items(
                    pass.next,
                    pass.items.len(),
                    pass.foreach.effects().lists_files,
                );
            }
            let careful = pass.next < pass.careful_until;
            if pass.together > 1 && !careful && self.merged(pass, noun)? {
                self.commit_items(pass, false)?;
                continue;
            }
            let row = pass.next;
            let trouble = match pass.verdict(row)? {
                Verdict::Due => None,
                Verdict::Trouble(error) => Some(Failure::from(error)),
                skipped => {
                    pass.counts.skip(&skipped);
                    pass.next += 1;
                    continue;
                }
            };
            let ended = match self.single(pass, trouble, careful) {
                // Alone in its transaction, the item has lost nothing but its own work.
                Err(mut failure)
                    if careful && failure.lost && failure.error.kind == ErrorKind::Failed =>
                {
                    run.transaction.lock().answers.forget();
                    (failure.lost, failure.undone) = (false, false);
                    self.single(pass, Some(failure), false)?
                }
                ended => ended?,
            };
            match ended {
                Ended::Done => {
                    run.report.lock().add(pass.section, noun, 1);
                    pass.next += 1;
                    pass.together = self.together(pass);
                    self.commit_items(pass, careful)?;
                }
                Ended::Failed(mut failure) => {
                    let is_spared = run.spares_item(&failure);
                    pass.next = row + 1;
                    pass.counts.failed += usize::from(!is_spared);
                    self.commit_items(pass, true)?;
                    pass.items.hold_back(&self.engine, row..row + 1);
                    if is_spared {
                        let note = "stopped, since any item would fail so; none was set aside";
                        run.report.lock().note(pass.section, note);
                    }
                    if is_spared || !pass.continues {
                        failure.undone = false;
                        return Err(failure);
                    }
                    self.go_on_from(pass.task, failure);
                }
                Ended::Deferred(failure) => return self.defer(pass, failure),
            }
        }
        self.commit_items(pass, true)
    }

    fn single(
        &mut self,
        pass: &mut Pass,
        trouble: Option<Failure>,
        commits: bool,
    ) -> Result<Ended, Failure> {
        let (engine, row, table) = (self.engine.clone(), pass.next, pass.items.table.clone());
        let (recovers, defers) = (
            pass.continues || pass.checkpoint.is_some(),
            pass.reads_files,
        );
        let ended = engine.with_record(&pass.foreach.alias.clone(), &table, row, || {
            self.attempt(recovers, defers, |this| {
                let Some(once) = pass.once.as_mut().filter(|_| trouble.is_none()) else {
                    return this.body(pass.task, trouble);
                };
                once.begin(&pass.items, row, this.loops)?;
                this.body(pass.task, None)?;
                engine.end_item()?;
                if commits { engine.commit() } else { Ok(()) }
            })
        });
        let name = |mut failure: Failure| {
            failure.item.get_or_insert_with(|| pass.items.describe(row));
            failure
        };
        match ended {
            Ok(Ended::Failed(failure)) => Ok(Ended::Failed(name(failure))),
            ended => ended.map_err(name),
        }
    }
}

impl Pass<'_> {
    fn verdict(&mut self, row: usize) -> Result<Verdict, Failure> {
        self.once
            .as_mut()
            .map_or(Ok(Verdict::Due), |once| once.verdict(&self.items, row))
    }
}

impl Counts {
    fn skip(&mut self, verdict: &Verdict) {
        match verdict {
            Verdict::Changed => self.changed += 1,
            _ => self.known += 1,
        }
    }
}
