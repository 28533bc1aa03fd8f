//! Changes to the file system, made after a commit. Making one again does no harm, so that the
//! next run can take over from one that was cut short.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use feedmill_plugin_api::Result;
use feedmill_plugin_api::names::{path_from_text, path_to_text};
use serde::{Deserialize, Serialize};

use super::append::Published;
use super::aside::draft_for;
use super::windows::patiently;
use super::{Paths, Stamp, append};

/// `stamp` is that of the file that the run saw. Another file that has taken its name since has
/// not been loaded, and is left alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Change<P = PathBuf> {
    Move {
        from: P,
        to: P,
        overwrite: bool,
        stamp: Option<Stamp>,
    },
    Copy {
        from: P,
        to: P,
        overwrite: bool,
        stamp: Option<Stamp>,
    },
    /// Puts `from` in place, which is a copy of `to` with more at its end.
    Append {
        from: P,
        to: P,
        #[serde(flatten)]
        base: append::Base,
    },
    Delete {
        path: P,
        stamp: Option<Stamp>,
    },
    Mkdir {
        path: P,
    },
}

impl<P> Change<P> {
    /// The file that it gives another name.
    pub fn renames(&self) -> Option<&P> {
        match self {
            Change::Move { from, .. } | Change::Append { from, .. } => Some(from),
            _ => None,
        }
    }

    fn map<Q>(&self, path: impl Fn(&P) -> Q) -> Change<Q> {
        match self {
            &Change::Move {
                ref from,
                ref to,
                overwrite,
                stamp,
            } => Change::Move {
                from: path(from),
                to: path(to),
                overwrite,
                stamp,
            },
            &Change::Copy {
                ref from,
                ref to,
                overwrite,
                stamp,
            } => Change::Copy {
                from: path(from),
                to: path(to),
                overwrite,
                stamp,
            },
            Change::Append { from, to, base } => Change::Append {
                from: path(from),
                to: path(to),
                base: base.clone(),
            },
            Change::Delete { path: at, stamp } => Change::Delete {
                path: path(at),
                stamp: *stamp,
            },
            Change::Mkdir { path: at } => Change::Mkdir { path: path(at) },
        }
    }
}

impl Change<String> {
    pub fn restore(&self, paths: &Paths) -> Change {
        self.map(|path| paths.folder().join(path_from_text(path)))
    }
}

impl Change {
    /// Puts a file that was written aside in its place.
    pub fn replace(from: PathBuf, to: PathBuf) -> Self {
        Change::Move {
            from,
            to,
            overwrite: true,
            stamp: None,
        }
    }

    /// For the ledger: with paths from the pipeline's folder, which may be moved.
    pub fn record(&self, paths: &Paths) -> Change<String> {
        self.map(|path| path_to_text(paths.shown(path).as_os_str()).into_owned())
    }

    /// The file that it puts in place.
    pub fn target(&self) -> Option<&PathBuf> {
        match self {
            Change::Move { to, .. } | Change::Copy { to, .. } | Change::Append { to, .. } => {
                Some(to)
            }
            _ => None,
        }
    }

    /// The file that it takes away.
    pub fn removes(&self) -> Option<&PathBuf> {
        match self {
            Change::Move { from: path, .. } | Change::Delete { path, .. } => Some(path),
            _ => None,
        }
    }

    /// Gives a note if it left a file alone.
    pub fn make(&self, paths: &Paths) -> Result<Option<String>> {
        let shown = |path| paths.shown(path).display();
        if let Change::Move {
            from: path,
            stamp: Some(stamp),
            ..
        }
        | Change::Copy {
            from: path,
            stamp: Some(stamp),
            ..
        }
        | Change::Delete {
            path,
            stamp: Some(stamp),
        } = self
            && Stamp::of(path).is_some_and(|now| now != *stamp)
        {
            return Ok(Some(format!(
                "{} was left where it is, since it has changed",
                shown(path)
            )));
        }
        let published = std::cell::Cell::new(Published::AsPlanned);
        let made = patiently(|| match self {
            Change::Append { from, to, base } => {
                append::publish(from, to, base).map(|it| published.set(it))
            }
            Change::Move {
                from,
                to,
                overwrite,
                ..
            } => transfer(from, to, *overwrite, true),
            Change::Copy {
                from,
                to,
                overwrite,
                ..
            } => transfer(from, to, *overwrite, false),
            Change::Delete { path, .. } if path.is_dir() && !path.is_symlink() => {
                fs::remove_dir(path)
            }
            Change::Delete { path, .. } => fs::remove_file(path),
            Change::Mkdir { path } => fs::create_dir_all(path),
        });
        let action = match (&made, self) {
            (Ok(()), Change::Append { to, .. }) => {
                let note = match published.into_inner() {
                    Published::AsPlanned => return Ok(None),
                    Published::Merged => "whose rows follow what it held by then".into(),
                    Published::Beside(other) => {
                        format!(
                            "whose copy with the new rows is {}",
                            paths.shown(&other).display()
                        )
                    }
                };
                return Ok(Some(format!(
                    "{} changed during the run, {note}",
                    shown(to)
                )));
            }
            (Ok(()), _) => return Ok(None),
            (_, Change::Append { to, .. }) => format!("cannot add to {}", shown(to)),
            (Err(error), Change::Delete { .. }) if error.kind() == ErrorKind::NotFound => {
                return Ok(None);
            }
            (Err(_), Change::Move { from, to, .. } | Change::Copy { from, to, .. })
                if !from.exists() =>
            {
                return Ok((!to.exists()).then(|| {
                    format!(
                        "{} was gone before it could be put at {}",
                        shown(from),
                        shown(to)
                    )
                }));
            }
            (_, Change::Move { from, to, .. }) => {
                format!("cannot move {} to {}", shown(from), shown(to))
            }
            (_, Change::Copy { from, to, .. }) => {
                format!("cannot copy {} to {}", shown(from), shown(to))
            }
            (_, Change::Delete { path, .. }) => format!("cannot delete {}", shown(path)),
            (_, Change::Mkdir { path }) => format!("cannot make the folder {}", shown(path)),
        };
        made.map(|()| None)
            .map_err(|error| super::explain(error).during(action))
    }
}

fn transfer(from: &Path, to: &Path, overwrite: bool, moves: bool) -> io::Result<()> {
    if !overwrite && to.exists() {
        // An earlier try may have got as far as the copy.
        if !same_bytes(from, to)? {
            return Err(io::Error::other("another file is there"));
        }
    } else {
        let rename = |from: &Path| {
            fs::rename(from, to).or_else(|_| {
                to.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::rename(from, to)
            })
        };
        match moves.then(|| rename(from)) {
            Some(Err(error)) if error.kind() == ErrorKind::CrossesDevices => {}
            Some(renamed) => return renamed,
            None => {}
        }
        let aside = draft_for(to);
        copy(from, &aside)
            .and_then(|()| rename(&aside))
            .inspect_err(|_| drop(fs::remove_file(&aside)))?;
    }
    if moves { fs::remove_file(from) } else { Ok(()) }
}

/// Keeps the modified time and the permissions, and returns once the copy is on disk.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let (mut source, mut copy) = (File::open(from)?, File::create_new(to)?);
    let metadata = source.metadata()?;
    // A share may refuse these, and the content is what matters.
    drop(copy.set_permissions(metadata.permissions()));
    io::copy(&mut source, &mut copy)?;
    drop(
        metadata
            .modified()
            .and_then(|modified| copy.set_modified(modified)),
    );
    copy.sync_all()
}

fn same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    use io::Read;
    let (mut a, mut b) = (File::open(a)?, File::open(b)?);
    loop {
        let [mut left, mut right] = [Vec::new(), Vec::new()];
        a.by_ref().take(1 << 20).read_to_end(&mut left)?;
        b.by_ref().take(1 << 20).read_to_end(&mut right)?;
        if left != right || left.is_empty() {
            return Ok(left == right);
        }
    }
}
