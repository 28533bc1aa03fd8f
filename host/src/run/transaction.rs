//! All that a run has done since its last commit: in databases, to files and in ledgers.

use feedmill_plugin_api::{Error, ErrorKind, Result};

use super::answers::Answers;
use super::ledger::Ledgers;
use super::sessions::{Sessions, unavailable};
use super::{Engine, Failure, Mode, Shared};
use crate::files::{self, Change, Custody, Staging};

/// A state to go back to. Marks nest, and a mark's depth is the number of marks before it.
#[derive(Default)]
struct Mark {
    staging: usize,
    entries: usize,
    answers: usize,
    firsts: usize,
    counts: Vec<u64>,
}

#[derive(Default)]
pub struct Transaction {
    pub sessions: Sessions,
    pub staging: Staging,
    pub ledgers: Ledgers,
    marks: Vec<Mark>,
    /// The depths that a failure goes back to, innermost last. With none it undoes everything.
    pub recoveries: Vec<usize>,
    /// What `first_time` has been asked, of which the first `committed_firsts` stand for good.
    firsts: indexmap::IndexSet<String>,
    committed_firsts: usize,
    pub custody: Custody,
    pub answers: Answers,
    /// The mark of the outermost loop whose items replace a table together.
    pub replacing: Option<usize>,
    /// How many items have failed or been left for later.
    pub setbacks: u64,
    /// A `once` loop is under way.
    pub under_once: bool,
    pub commits: u64,
    /// A commit that went unanswered may have left files to change, which must come before any more.
    pub in_doubt: bool,
}

impl Transaction {
    pub fn new(mode: Mode) -> Self {
        let mut transaction = Self::default();
        transaction.staging.rehearsal = mode != Mode::Run;
        transaction.ledgers.rehearsal = mode != Mode::Run;
        transaction
    }

    pub fn first_time(&mut self, key: &str) -> bool {
        !self.firsts.contains(key) && self.firsts.insert(key.to_owned())
    }

    /// Whether a commit now would make anything last.
    pub fn has_changes(&self) -> bool {
        self.sessions.any_written() || !self.staging.changes().is_empty()
    }
}

impl Shared {
    /// Gives the new mark's depth.
    pub(super) fn mark(&self) -> usize {
        let counts = self.report.lock().snapshot();
        let mut it = self.transaction.lock();
        it.sessions.mark();
        let mark = Mark {
            staging: it.staging.mark(),
            entries: it.ledgers.pending(),
            answers: it.answers.mark(),
            firsts: it.firsts.len(),
            counts,
        };
        it.marks.push(mark);
        it.marks.len() - 1
    }

    /// Keeps what was done since the mark at `depth`, if that is still there.
    pub(super) fn release(&self, depth: usize) -> Result<(), Failure> {
        self.leave(depth, false)
    }

    /// Goes back to the mark at `depth`. If that fails, everything is rolled back.
    pub(super) fn undo(&self, depth: usize) -> Result<(), Failure> {
        self.leave(depth, true)
    }

    /// Goes back to the mark at `depth`, and keeps it and those after it, which now stand there.
    pub(super) fn rewind(&self, depth: usize) -> Result<(), Failure> {
        let marks = self.transaction.lock().marks.len();
        self.undo(depth)?;
        for _ in depth..marks {
            self.mark();
        }
        Ok(())
    }

    fn leave(&self, depth: usize, undoes: bool) -> Result<(), Failure> {
        let mut it = self.transaction.lock();
        let Some(mark) = (depth < it.marks.len())
            .then(|| it.marks.drain(depth..).next())
            .flatten()
        else {
            return Ok(());
        };
        let mut left = it.sessions.leave(depth, undoes);
        if undoes {
            it.ledgers.truncate(mark.entries);
            it.answers.undo(mark.answers);
            it.firsts.truncate(mark.firsts);
            left = left.and(it.staging.undo(mark.staging));
            self.report.lock().restore(mark.counts);
        }
        if depth == 0 {
            it.staging.unmark();
        }
        drop(it);
        left.map_err(|error| self.lose(error))
    }

    /// Rolls back everything, for a transaction that cannot go on.
    fn lose(&self, error: Error) -> Failure {
        self.roll_back();
        let mut failure = Failure::from(error);
        (failure.undone, failure.lost) = (true, true);
        failure
    }

    pub(super) fn roll_back(&self) {
        *self.open_item.lock() = None;
        let it = &mut *self.transaction.lock();
        it.sessions.roll_back();
        it.staging.roll_back();
        it.staging.unmark();
        it.ledgers.roll_back();
        it.answers.roll_back();
        it.marks.clear();
        it.firsts.truncate(it.committed_firsts);
        self.report.lock().roll_back();
    }

    /// Undoes the work that `failure` cut short, if that has not been done.
    pub(super) fn unwind(&self, failure: &mut Failure) {
        if std::mem::replace(&mut failure.undone, true) {
            return;
        }
        *self.open_item.lock() = None;
        let it = self.transaction.lock();
        let blameless = failure.is_unavailable() && !it.answers.are_under_way();
        // A mark is missing if the transaction was lost since, so all that is pending came after it.
        let recovery = it
            .recoveries
            .last()
            .copied()
            .filter(|depth| *depth < it.marks.len());
        drop(it);
        match recovery {
            Some(depth) if !blameless => failure.lost = self.undo(depth).is_err(),
            _ => {
                self.roll_back();
                failure.lost = blameless;
            }
        }
    }
}

impl Engine {
    /// Makes all that is pending last: rows and ledger entries together, and then files.
    /// The marks stay, and from now on go back no further than this.
    pub(super) fn commit(&self) -> Result<(), Failure> {
        let run = &self.run;
        if run.mode != Mode::Run {
            run.report.lock().commit();
            return Ok(());
        }
        self.record_progress()?;
        let mut guard = run.transaction.lock();
        let it = &mut *guard;
        let durable = it.sessions.any_written() || it.ledgers.pending() > 0;
        let claimants = it.ledgers.claim(&mut it.sessions, it.staging.changes());
        let committed = claimants.map_err(unavailable).and_then(|claimants| {
            it.staging.seal(durable, &claimants)?;
            let holders = it
                .ledgers
                .write(&mut it.sessions, it.staging.changes(), &run.id)
                .map_err(unavailable)?;
            for claims in it.ledgers.claims(&mut it.sessions).map_err(unavailable)? {
                it.staging.sweep(&claims);
            }
            it.sessions.commit(&holders).map_err(|error| {
                // Only the answer may have been lost. The ledger then has a later run publish the files.
                if error.kind == ErrorKind::Unavailable && !holders.is_empty() {
                    it.in_doubt |= !it.staging.take().is_empty();
                }
                error.during("cannot commit")
            })
        });
        if let Err(error) = committed {
            drop(guard);
            return Err(run.lose(error));
        }
        let advanced = it.ledgers.pending() > 0;
        let (changes, unfinished) = (it.staging.take(), it.ledgers.commit());
        it.answers.commit();
        it.custody.let_go(&changes);
        it.commits += 1;
        it.committed_firsts = it.firsts.len();
        let mut report = run.report.lock();
        report.commit();
        report.advanced |= advanced;
        for mark in &mut it.marks {
            *mark = Mark {
                firsts: it.firsts.len(),
                counts: report.snapshot(),
                ..Mark::default()
            };
        }
        drop((guard, report));
        for (at, change) in changes.iter().enumerate() {
            let made = change.make(&self.pipeline.paths).map_err(|error| {
                // These may be all that is left of rows that the commit has deleted.
                let left = changes[at..].iter().filter_map(Change::renames);
                left.filter(|_| durable).for_each(|file| files::keep(file));
                error.during("after the commit")
            });
            made?.inspect(|note| super::log::info(&format!("note: {note}")));
        }
        if unfinished.is_empty() {
            return Ok(());
        }
        let mut guard = run.transaction.lock();
        let it = &mut *guard;
        it.ledgers.finish(unfinished, &mut it.sessions)?;
        drop(guard);
        self.commit()
    }
}
