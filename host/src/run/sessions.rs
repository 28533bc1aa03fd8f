//! A run's database sessions. Transactions and savepoints begin only when a session is used.

use std::sync::Arc;

use feedmill_plugin_api::database::{Control, Session};
use feedmill_plugin_api::{Error, ErrorKind, Result};

use super::interrupt;

struct Open {
    identity: String,
    session: Arc<dyn Session>,
    begun: bool,
    /// For each savepoint that is set, the depth of its mark.
    savepoints: Vec<usize>,
    /// How many marks there were when it was last used.
    seen: usize,
    /// How many marks are older than its transaction. A rollback goes back to any of those.
    older_marks: usize,
    written: bool,
}

#[derive(Default)]
pub struct Sessions {
    open: Vec<Open>,
    marks: usize,
    /// One of them has its server on this machine.
    pub served_nearby: bool,
}

impl Sessions {
    /// The number of the session for the database with this `identity`.
    pub fn find(
        &mut self,
        identity: String,
        connect: impl FnOnce() -> Result<Arc<dyn Session>>,
    ) -> Result<usize> {
        if let Some(at) = self.open.iter().position(|open| open.identity == identity) {
            return Ok(at);
        }
        let session = connect()?;
        interrupt::include(&session);
        self.served_nearby |= session.is_served_nearby();
        self.open.push(Open {
            identity,
            session,
            begun: false,
            savepoints: Vec::new(),
            seen: 0,
            older_marks: 0,
            written: false,
        });
        Ok(self.open.len() - 1)
    }

    pub fn identity(&self, at: usize) -> &str {
        &self.open[at].identity
    }

    /// The session as it is, which after a commit is outside any transaction.
    pub fn bare(&self, at: usize) -> Arc<dyn Session> {
        self.open[at].session.clone()
    }

    /// The session inside the transaction, able to go back to every mark.
    pub fn enter(&mut self, at: usize) -> Result<Arc<dyn Session>> {
        let open = &mut self.open[at];
        if !open.begun {
            open.session.control(Control::Begin).map_err(unavailable)?;
            (open.begun, open.seen, open.older_marks) = (true, self.marks, self.marks);
        }
        while open.seen < self.marks {
            open.session
                .control(Control::Savepoint(open.seen as u32))
                .map_err(unavailable)?;
            open.savepoints.push(open.seen);
            open.seen += 1;
        }
        Ok(open.session.clone())
    }

    pub fn note_write(&mut self, at: usize) {
        self.open[at].written = true;
    }

    pub fn is_written(&self, at: usize) -> bool {
        self.open[at].written
    }

    pub fn any_written(&self) -> bool {
        self.open.iter().any(|open| open.written)
    }

    pub fn mark(&mut self) {
        self.marks += 1;
    }

    /// Drops the marks from `depth` on, and keeps what was done since or `undoes` it.
    pub fn leave(&mut self, depth: usize, undoes: bool) -> Result<()> {
        self.marks = depth;
        for open in self
            .open
            .iter_mut()
            .filter(|open| open.begun && open.seen > depth)
        {
            open.seen = depth;
            if undoes && depth < open.older_marks {
                open.end(Control::Rollback)?;
                continue;
            }
            open.older_marks = open.older_marks.min(depth);
            let kept = open
                .savepoints
                .partition_point(|savepoint| *savepoint < depth);
            if let Some(&outermost) = open.savepoints.split_off(kept).first() {
                let step = if undoes {
                    Control::RollbackTo
                } else {
                    Control::Release
                };
                open.session.control(step(outermost as u32))?;
            }
        }
        Ok(())
    }

    /// Commits each session in the order of first use, those in `last` after the others.
    pub fn commit(&mut self, last: &[usize]) -> Result<()> {
        let mut order: Vec<usize> = (0..self.open.len()).collect();
        order.sort_by_key(|at| last.contains(at));
        order
            .into_iter()
            .try_for_each(|at| self.open[at].end(Control::Commit))
    }

    pub fn roll_back(&mut self) {
        self.marks = 0;
        // A session that cannot roll back has no transaction left to commit.
        self.open
            .iter_mut()
            .for_each(|open| drop(open.end(Control::Rollback)));
    }
}

/// For a step that is no part of an item's work, and so cannot have failed by it.
pub fn unavailable(mut error: Error) -> Error {
    if error.kind == ErrorKind::Failed {
        error.kind = ErrorKind::Unavailable;
    }
    error
}

impl Open {
    fn end(&mut self, step: Control) -> Result<()> {
        if self.begun {
            self.session.control(step)?;
        }
        (self.begun, self.written) = (false, false);
        self.savepoints.clear();
        Ok(())
    }
}
