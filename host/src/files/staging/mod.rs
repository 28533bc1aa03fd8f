//! Changes to files that wait for the commit, and going back on them.

mod view;
mod writers;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use feedmill_plugin_api::host::Pending;
use feedmill_plugin_api::{Error, Result};
use foldhash::{HashMap, HashSet};

pub use self::writers::Existing;
use super::Stamp;
use super::aside::{self, Claimant, Claims};
use super::changes::Change;
use super::output::{Output, OutputMark};

/// A stage, and the folded path that it writes.
type Writer = (usize, PathBuf);

enum Undo {
    View(PathBuf, Option<Pending>),
    Queued,
    Created(Writer),
    /// An output has gone from the first key to the second.
    Retired(Writer, Writer),
    Added(Arc<Output>, OutputMark),
}

#[derive(Default)]
pub struct Staging {
    changes: Vec<Change>,
    /// By folded path, as `tree` is.
    view: HashMap<PathBuf, Pending>,
    /// For each folder, the paths in it that have been in the view or lead to one that has, each
    /// with its last name as that was first spelled.
    tree: HashMap<PathBuf, HashMap<PathBuf, OsString>>,
    outputs: HashMap<Writer, Arc<Output>>,
    unsealed: VecDeque<Arc<Output>>,
    /// Those handed out since the last [`Staging::rest`].
    busy: Vec<Arc<Output>>,
    /// The content of the files that are to be copied, which must stay as it is.
    copied: HashSet<PathBuf>,
    /// What earlier commits of this run published. A later item adds to these.
    published: HashSet<Writer>,
    /// The folders that have been cleared of what killed runs left, and for whom.
    swept: HashSet<(PathBuf, Claimant)>,
    /// Kept only while there is a mark to go back to.
    log: Vec<Undo>,
    marked: bool,
    /// Nothing will be committed, so nothing is written beside the user's files.
    pub rehearsal: bool,
}

impl Staging {
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    fn logged(&mut self, undo: Undo) {
        if self.marked {
            self.log.push(undo);
        }
    }

    fn queue(&mut self, change: Change) {
        self.changes.push(change);
        self.logged(Undo::Queued);
    }

    /// Closes the files that a flow or task has just written.
    pub fn rest(&mut self) {
        self.busy.drain(..).for_each(|output| output.rest());
    }

    pub fn mark(&mut self) -> usize {
        self.marked = true;
        self.log.len()
    }

    /// No mark is left to go back to.
    pub fn unmark(&mut self) {
        self.marked = false;
        for undo in self.log.drain(..) {
            if let Undo::Added(output, mark) = undo {
                output.release(mark);
            }
        }
    }

    pub fn undo(&mut self, mark: usize) -> Result<()> {
        self.rest();
        for undo in self.log.split_off(mark).into_iter().rev() {
            match undo {
                Undo::View(place, Some(before)) => drop(self.view.insert(place, before)),
                Undo::View(place, None) => drop(self.view.remove(&place)),
                Undo::Queued => drop(self.changes.pop()),
                Undo::Created(writer) => self
                    .outputs
                    .remove(&writer)
                    .iter()
                    .for_each(|output| output.discard()),
                Undo::Retired(writer, retired) => {
                    let output = self.outputs.remove(&retired);
                    self.outputs.extend(output.map(|output| (writer, output)));
                }
                Undo::Added(output, mark) => output.rewind(mark)?,
            }
        }
        Ok(())
    }

    /// Finishes every file. They are `durable` if a commit or the loss of another file rests on them.
    /// There is one of `claimants` for each change.
    pub fn seal(&mut self, durable: bool, claimants: &[Claimant]) -> Result<()> {
        let files = self
            .outputs
            .values()
            .filter(|output| output.aside().is_some());
        let durable = durable || self.changes.len() > files.clone().count();
        let mut drafts = HashMap::default();
        for output in files {
            output.seal()?;
            if durable {
                output.sync()?;
            }
            drafts.extend(output.aside().map(|draft| (draft, output)));
        }
        let (mut changed, rewrites) = (
            HashSet::default(),
            drafts.values().any(|it| it.was_cleared()),
        );
        for (change, claimant) in self.changes.iter_mut().zip(claimants) {
            // A file that was written anew has no end that could follow another's changes.
            if let Change::Append { from, to, base } = change
                && drafts.get(from).is_some_and(|output| output.was_cleared())
            {
                base.is_rewritten = true;
                if changed.contains(to) {
                    *change = Change::replace(from.clone(), to.clone());
                } else if Stamp::of(to) != base.stamp {
                    let error = Error::new("another program changed it while this run added to it");
                    return Err(error.file(to.display()).help("run again"));
                }
            }
            if rewrites {
                changed.extend(
                    [change.target(), change.removes()]
                        .into_iter()
                        .flatten()
                        .cloned(),
                );
            }
            if let Change::Append { from, base, .. } = change
                && let Some(output) = drafts.get(from)
            {
                base.opening = output.opening();
            }
            if let Change::Move { from, .. } | Change::Append { from, .. } = change
                && let Some(output) = drafts.get(from)
            {
                *from = aside::due(from, *claimant);
                output.make_due(from)?;
            }
        }
        let folders: HashSet<_> = drafts.keys().filter_map(|it| it.parent()).collect();
        for folder in folders.into_iter().filter(|_| durable) {
            // Not every system can sync a folder, or needs to.
            drop(fs::File::open(folder).and_then(|folder| folder.sync_all()));
        }
        Ok(())
    }

    /// Clears the folders that are being written of the due files that a ledger has no use for.
    pub fn sweep(&mut self, claims: &Claims) {
        let drafts = self.outputs.values().filter_map(|output| output.aside());
        for folder in drafts.filter_map(|draft| draft.parent()) {
            if self.swept.insert((folder.to_owned(), claims.names[0])) {
                aside::sweep_due(folder, claims);
            }
        }
    }

    /// Starts afresh after a commit, and gives the changes to make.
    pub fn take(&mut self) -> Vec<Change> {
        let files = self
            .outputs
            .extract_if(|_, output| output.aside().is_some());
        self.published.extend(files.map(|(writer, _)| writer));
        self.view.clear();
        self.tree.clear();
        self.copied.clear();
        self.log.clear();
        self.unsealed.clear();
        std::mem::take(&mut self.changes)
    }

    pub fn roll_back(&mut self) {
        self.outputs
            .extract_if(|_, output| output.aside().is_some())
            .for_each(|(_, output)| output.discard());
        self.take();
    }

    /// Finishes what goes to standard output or another stream, if the run ends `well`.
    pub fn close_streams_if(&mut self, well: bool) -> Result<()> {
        let mut streams = self
            .outputs
            .values()
            .filter(|output| well && output.aside().is_none());
        streams.try_for_each(|output| output.seal())
    }
}
