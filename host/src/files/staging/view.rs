//! The file system as it will be after the commit, against which each move or delete is checked.

use std::fs;
use std::path::{Path, PathBuf};

use feedmill_plugin_api::host::{FileChange, Pending, PendingFile};
use feedmill_plugin_api::{Error, Result};

use super::{Staging, Undo};
use crate::files::windows::{check_name, folded};
use crate::files::{Change, Paths, Stamp};

impl Staging {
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

    pub(super) fn state(&self, place: &Path) -> Pending {
        self.pending(place)
            .cloned()
            .unwrap_or_else(|| match fs::metadata(place) {
                Ok(metadata) if metadata.is_dir() => Pending::Folder,
                Ok(_) => Pending::File(place.to_owned()),
                Err(_) => Pending::Gone,
            })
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

    pub(super) fn show_file(
        &mut self,
        place: &Path,
        content: PathBuf,
        paths: &Paths,
    ) -> Result<()> {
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
}
