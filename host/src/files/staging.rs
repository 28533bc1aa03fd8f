//! Changes to files that wait for the commit, and the view of the file system with them made.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedmill_plugin_api::host::{FileChange, OutputFile, Pending, PendingFile};
use feedmill_plugin_api::{Error, Result};
use foldhash::{HashMap, HashSet};

use super::aside::{draft_for, due, sweep};
use super::changes::Change;
use super::output::{Output, OutputMark, Target};
use super::windows::{check_name, folded};
use super::{Paths, Stamp};

/// How many output files may hold rows back at once. The oldest is then finished.
const UNSEALED_FILES: usize = 64;

/// A stage, and the [`folded`] path that it writes.
type Writer = (usize, PathBuf);

/// What becomes of a file that is where a stage writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Replace,
    Refuse,
    Append,
}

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
    /// By [`folded`] path, as `tree` is.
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
    /// The folders that have been cleared of what killed runs left.
    swept: HashSet<PathBuf>,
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

    /// Where the content of `place` is for now, and whether this run wrote it.
    pub fn locate(&self, place: PathBuf) -> Result<(PathBuf, bool)> {
        match self.pending(&place) {
            Some(Pending::Gone) => Err(Error::new(
                "an earlier task of this run moved or deleted it",
            )),
            Some(Pending::File(content)) => {
                let written = self
                    .unsealed
                    .iter()
                    .find(|output| output.aside() == Some(content));
                written.map_or(Ok(()), |output| output.seal())?;
                let ours = content
                    .to_string_lossy()
                    .ends_with(feedmill_plugin_api::names::ASIDE_SUFFIX);
                Ok((content.clone(), ours))
            }
            _ => Ok((place, false)),
        }
    }

    pub fn pending_under(&self, folder: &Path) -> Vec<PendingFile> {
        let folder = folded(folder);
        let (mut found, mut paths) = (Vec::new(), vec![(&*folder, PathBuf::new())]);
        while let Some((key, path)) = paths.pop() {
            let inside = self.tree.get(key).into_iter().flatten();
            paths.extend(inside.map(|(key, name)| (key.as_path(), path.join(name))));
            if let Some(state) = self.view.get(key).cloned() {
                found.push(PendingFile { path, state });
            }
        }
        found
    }

    fn pending(&self, place: &Path) -> Option<&Pending> {
        self.view.get(&*folded(place))
    }

    fn state(&self, place: &Path) -> Pending {
        self.pending(place)
            .cloned()
            .unwrap_or_else(|| match fs::metadata(place) {
                Ok(metadata) if metadata.is_dir() => Pending::Folder,
                Ok(_) => Pending::File(place.to_owned()),
                Err(_) => Pending::Gone,
            })
    }

    fn logged(&mut self, undo: Undo) {
        if self.marked {
            self.log.push(undo);
        }
    }

    fn show(&mut self, place: PathBuf, state: Pending) {
        let key = folded(&place).into_owned();
        let steps = key.ancestors().zip(key.ancestors().skip(1));
        for ((path, folder), name) in steps.zip(place.iter().rev()) {
            let inside = self.tree.entry(folder.to_owned()).or_default();
            if inside.contains_key(path) {
                break;
            }
            inside.insert(path.to_owned(), name.to_owned());
        }
        let before = self.view.insert(key.clone(), state);
        self.logged(Undo::View(key, before));
    }

    fn queue(&mut self, change: Change) {
        self.changes.push(change);
        self.logged(Undo::Queued);
    }

    /// Shows `folder` and the folders above it, unless a file is in their way.
    fn show_folder(&mut self, folder: &Path, paths: &Paths) -> Result<()> {
        match self.state(folder) {
            Pending::Folder => Ok(()),
            Pending::File(_) => Err(Error::new(format!(
                "{} is a file, where a folder should be",
                paths.shown(folder).display()
            ))
            .of_setup()),
            Pending::Gone => {
                check_name(folder)?;
                folder
                    .parent()
                    .map_or(Ok(()), |parent| self.show_folder(parent, paths))?;
                self.show(folder.to_owned(), Pending::Folder);
                Ok(())
            }
        }
    }

    fn show_file(&mut self, place: &Path, content: PathBuf, paths: &Paths) -> Result<()> {
        check_name(place)?;
        place
            .parent()
            .map_or(Ok(()), |folder| self.show_folder(folder, paths))?;
        self.show(place.to_owned(), Pending::File(content));
        Ok(())
    }

    /// `seen` gives the stamp that a file had when the run read it, if it did.
    pub fn change(
        &mut self,
        change: &FileChange,
        paths: &Paths,
        seen: impl Fn(&Path) -> Option<Stamp>,
    ) -> Result<()> {
        let stamp = |this: &Self, place: &Path| match this.pending(place).is_some() {
            true => None,
            false => seen(place).or_else(|| Stamp::of(place)),
        };
        match change {
            FileChange::MakeFolder { path } => {
                let path = paths.resolve(path);
                self.show_folder(&path, paths)?;
                self.queue(Change::Mkdir { path });
            }
            FileChange::Delete { path: spelled } => {
                let path = paths.resolve(spelled);
                let stamp = match self.state(&path) {
                    Pending::Gone => return Ok(()),
                    Pending::Folder if !self.is_empty_folder(&path) => {
                        let error =
                            Error::new("it is a folder, and only an empty one can be deleted")
                                .file(spelled);
                        return Err(error.help("loop over its files, and delete each"));
                    }
                    Pending::Folder => None,
                    Pending::File(_) => stamp(self, &path),
                };
                self.show(path.clone(), Pending::Gone);
                self.queue(Change::Delete { path, stamp });
            }
            FileChange::Move {
                from: spelled,
                to,
                overwrite,
            }
            | FileChange::Copy {
                from: spelled,
                to,
                overwrite,
            } => {
                let (from, overwrite) = (paths.resolve(spelled), *overwrite);
                let content = match self.state(&from) {
                    Pending::File(content) => content,
                    Pending::Gone => return Err(Error::new("there is no such file").file(spelled)),
                    Pending::Folder => {
                        return Err(Error::new("it is a folder")
                            .file(spelled)
                            .help("loop over its files instead"));
                    }
                };
                let mut target = paths.resolve(to);
                if to.ends_with(['/', '\\']) || self.state(&target) == Pending::Folder {
                    target.extend(from.file_name());
                }
                let shown = paths.shown(&target).display();
                match self.state(&target) {
                    Pending::Gone => {}
                    _ if folded(&target) == folded(&from) => {
                        return Err(Error::new("it is already there").file(spelled));
                    }
                    Pending::File(_) if overwrite => {}
                    _ => {
                        let error = Error::new(format!("{shown} already exists")).file(spelled);
                        return Err(error.help("say `overwrite = true`, or put ${run.id} in `to`"));
                    }
                }
                let (stamp, to) = (stamp(self, &from), target);
                if matches!(change, FileChange::Copy { .. }) {
                    self.copied.insert(content.clone());
                }
                self.show_file(&to, content, paths)?;
                if matches!(change, FileChange::Move { .. }) {
                    self.show(from.clone(), Pending::Gone);
                    self.queue(Change::Move {
                        from,
                        to,
                        overwrite,
                        stamp,
                    });
                } else {
                    self.queue(Change::Copy {
                        from,
                        to,
                        overwrite,
                        stamp,
                    });
                }
            }
        }
        Ok(())
    }

    fn is_empty_folder(&self, folder: &Path) -> bool {
        let mut on_disk = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut pending = self.pending_under(folder).into_iter();
        on_disk.all(|entry| self.pending(&entry.path()) == Some(&Pending::Gone))
            && pending.all(|file| file.state == Pending::Gone || file.path.as_os_str().is_empty())
    }

    /// The file that `stage` writes at `path`.
    pub fn create(
        &mut self,
        stage: usize,
        path: &str,
        paths: &Paths,
        treatment: Existing,
    ) -> Result<Arc<dyn OutputFile>> {
        let place = match path {
            "-" => PathBuf::new(),
            _ => paths.resolve(path),
        };
        let writer = (stage, folded(&place).into_owned());
        let output = match self.under_way(&writer, treatment) {
            Some(output) => {
                if self.marked {
                    self.log.push(Undo::Added(output.clone(), output.mark()));
                }
                output
            }
            None => self
                .start(writer, place, path, paths, treatment)
                .map_err(|error| error.file(path))?,
        };
        self.busy.push(output.clone());
        Ok(output)
    }

    /// The output that `writer` adds to, if one has been begun and is still at its path.
    fn under_way(&mut self, writer: &Writer, treatment: Existing) -> Option<Arc<Output>> {
        let (own, now) = (self.outputs.get(writer).cloned(), self.view.get(&writer.1));
        let goes_on = match now {
            Some(Pending::File(content)) if treatment == Existing::Append => {
                let holds = |output: &&Arc<Output>| output.aside() == Some(content);
                let here = self.outputs.iter().filter(|(key, _)| key.1 == writer.1);
                let found = own.iter().chain(here.map(|it| it.1)).find(holds).cloned();
                found.filter(|_| !self.copied.contains(content))
            }
            Some(Pending::Gone) => None,
            _ => own,
        };
        if goes_on.is_none()
            && let Some(earlier) = self.outputs.remove(writer)
        {
            // No stage has this number, so the file only waits for the commit.
            let retired = (usize::MAX - earlier.id() as usize, PathBuf::new());
            self.outputs.insert(retired.clone(), earlier);
            self.logged(Undo::Retired(writer.clone(), retired));
        }
        goes_on
    }

    fn start(
        &mut self,
        writer: Writer,
        place: PathBuf,
        path: &str,
        paths: &Paths,
        treatment: Existing,
    ) -> Result<Arc<Output>> {
        let existing = fs::metadata(&place).ok();
        let stream = match &existing {
            _ if path == "-" => Some(Target::StandardOutput),
            Some(metadata) if metadata.is_dir() => {
                return Err(Error::new("it is a folder, not a file"));
            }
            Some(metadata) if !metadata.is_file() => Some(Target::Stream(place.clone())),
            _ => None,
        };
        if let Some(stream) = stream {
            return Ok(self
                .outputs
                .entry(writer)
                .or_insert(Output::new(path, stream, 0))
                .clone());
        }
        if self.busy.iter().any(|other| {
            other
                .aside()
                .is_some_and(|it| self.state(&place) == Pending::File(it.clone()))
        }) {
            return Err(Error::new("two stages of one flow write this file")
                .help("let one of them read both, with a list under `from`"));
        }
        let is_there = self.state(&place) != Pending::Gone;
        let continued =
            is_there && (treatment == Existing::Append || self.published.contains(&writer));
        if treatment == Existing::Refuse && !continued && is_there {
            let error = Error::new(
                "it already exists, and under `once` an earlier run's rows are never overwritten",
            );
            return Err(error.help("move it away, or put ${run.id} in the path"));
        }
        let aside = draft_for(&if self.rehearsal {
            std::env::temp_dir().join("file")
        } else {
            place.clone()
        });
        if let Some(folder) = aside.parent().filter(|_| !self.rehearsal)
            && self.swept.insert(folder.to_owned())
        {
            sweep(folder);
        }
        let earlier = continued.then(|| self.locate(place.clone())).transpose()?;
        let stamp = earlier.as_ref().and_then(|(content, _)| Stamp::of(content));
        self.show_file(&place, aside.clone(), paths)?;
        let made = match earlier {
            // On Windows the count that `copy` gives comes from a progress callback, which Wine skips.
            Some((content, _)) => {
                fs::copy(content, &aside).and_then(|_| fs::metadata(&aside).map(|it| it.len()))
            }
            None => fs::File::create_new(&aside).map(|file| {
                // The new file is no more open to others than the one that it replaces.
                drop(existing.map(|old| file.set_permissions(old.permissions())));
                0
            }),
        };
        let written = made.map_err(|error| super::explain(error).during("cannot write it"))?;
        let output = Output::new(path, Target::Aside(aside.clone()), written);
        self.queue(match treatment {
            Existing::Append => Change::Append {
                from: aside,
                to: place,
                kept: written,
                stamp,
            },
            _ => Change::replace(aside, place),
        });
        self.outputs.insert(writer.clone(), output.clone());
        self.logged(Undo::Created(writer));
        self.unsealed.push_back(output.clone());
        if self.unsealed.len() > UNSEALED_FILES {
            self.unsealed
                .pop_front()
                .map_or(Ok(()), |oldest| oldest.seal())?;
        }
        Ok(output)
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
                    .for_each(|output| discard(output)),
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
    pub fn seal(&mut self, durable: bool) -> Result<()> {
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
        for change in &mut self.changes {
            // A file that was written anew has no end that could follow another's changes.
            if let Change::Append {
                from, to, stamp, ..
            } = change
                && drafts.get(from).is_some_and(|output| output.was_cleared())
            {
                if !changed.contains(to) && Stamp::of(to) != *stamp {
                    let error = Error::new("another program changed it while this run added to it");
                    return Err(error.file(to.display()).help("run again"));
                }
                *change = Change::replace(from.clone(), to.clone());
            }
            if rewrites {
                changed.extend(
                    [change.target(), change.removes()]
                        .into_iter()
                        .flatten()
                        .cloned(),
                );
            }
            if let Change::Move { from, .. } | Change::Append { from, .. } = change
                && let Some(output) = drafts.get(from)
            {
                *from = due(from);
                output.rename(from)?;
            }
        }
        let folders: HashSet<_> = drafts.keys().filter_map(|it| it.parent()).collect();
        for folder in folders.into_iter().filter(|_| durable) {
            // Not every system can sync a folder, or needs to.
            drop(fs::File::open(folder).and_then(|folder| folder.sync_all()));
        }
        Ok(())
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
            .for_each(|(_, output)| discard(&output));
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

fn discard(output: &Output) {
    output.abandon();
    if let Some(draft) = output.aside() {
        drop(fs::remove_file(draft).or_else(|_| fs::remove_file(due(draft))));
    }
}
