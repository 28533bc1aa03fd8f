//! Publishes a file that a run has added to.
//!
//! The run added to a copy, which takes the file's place in one step. If the file has changed
//! since the copy was made, the run's own bytes go after what it holds now, so that nobody's are lost.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use feedmill_plugin_api::names::ASIDE_SUFFIX;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Stamp;

/// How far into a file its header is looked for, past a title that may have been another.
const LONGEST_TITLE: usize = 64 << 10;

/// What the run's copy was made of, and what goes before the rows of a new file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Base {
    /// The copy starts with this many bytes, which the file had under `stamp`.
    pub kept: u64,
    pub stamp: Option<Stamp>,
    #[serde(default)]
    pub opening: Opening,
    /// Its format was written anew, as a workbook is, so the run's rows cannot be cut from it.
    #[serde(default)]
    pub is_rewritten: bool,
}

/// Where the run's rows went.
#[derive(Debug, PartialEq)]
pub enum Published {
    AsPlanned,
    /// After what the file had come to hold.
    Merged,
    /// Into this file, since the other had changed and could not be added to.
    Beside(PathBuf),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Opening {
    pub title: Vec<u8>,
    pub header: Vec<u8>,
}

impl Opening {
    pub fn is_empty(&self) -> bool {
        self.title.is_empty() && self.header.is_empty()
    }

    /// Whether `file` has this header. Under another, rows need their own to be understood.
    fn fits(&self, file: &mut File) -> io::Result<bool> {
        let header = &self.header;
        let head = head(file, self.title.len() + header.len() + LONGEST_TITLE)?;
        let follows_title = |it: &[u8]| it.first() == self.title.last() && it[1..] == **header;
        Ok(head.starts_with(header) || head.windows(header.len() + 1).any(follows_title))
    }
}

fn head(file: &mut File, most: usize) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    Read::take(&mut *file, most as u64).read_to_end(&mut head)?;
    file.rewind().map(|()| head)
}

/// Puts the copy `from` in the place of `to`.
pub fn publish(from: &Path, to: &Path, base: &Base) -> io::Result<Published> {
    // While `merged` is there, `spent` is the copy, whose rows have yet to be published.
    let [merged, spent] =
        ["merged", "spent"].map(|word| from.with_extension(format!("{word}{ASIDE_SUFFIX}")));
    let is_due = || Ok::<_, io::Error>(from.try_exists()? || merged.try_exists()?);
    if !is_due()? {
        return Ok(Published::AsPlanned);
    }
    let mut present = locked(to)?;
    // Another run may have been finishing the same item.
    if !is_due()? {
        return Ok(Published::AsPlanned);
    }
    if !from.try_exists()? {
        fs::rename(&spent, from)?;
    }
    let now = Stamp::new(&present.metadata()?);
    let changed = base.stamp != Some(now) && (now.size > 0 || base.kept > 0);
    if changed && base.is_rewritten && now.size > 0 {
        let ending = to.extension().unwrap_or_default().display();
        let beside = to.with_extension(format!("{}.{ending}", Uuid::now_v7().simple()));
        return fs::rename(from, &beside).map(|()| Published::Beside(beside));
    }
    let changed = changed && !base.is_rewritten;
    if changed {
        merge(&mut present, from, base, &merged)?;
        fs::rename(from, &spent)?;
    } else if merged.try_exists()? {
        fs::remove_file(&merged)?;
    }
    let whole = if changed { &merged } else { from };
    fs::rename(whole, to).or_else(|_| {
        // Some file systems of Windows replace no file that is open.
        drop(present);
        fs::rename(whole, to)
    })?;
    drop(fs::remove_file(spent));
    Ok(match changed {
        true => Published::Merged,
        false => Published::AsPlanned,
    })
}

/// Writes what is `present`, and then the run's own rows, under one opening.
fn merge(present: &mut File, from: &Path, base: &Base, merged: &Path) -> io::Result<()> {
    let (mut own, mut both) = (File::open(from)?, File::create(merged)?);
    let metadata = present.metadata()?;
    drop(both.set_permissions(metadata.permissions()));
    let opening = [&*base.opening.title, &base.opening.header].concat();
    let start = match base.kept {
        0 if head(&mut own, opening.len())? == opening && base.opening.fits(present)? => {
            opening.len() as u64
        }
        kept => kept,
    };
    if metadata.len() == 0 {
        both.write_all(&opening)?;
    }
    own.seek(SeekFrom::Start(start))?;
    io::copy(present, &mut both)?;
    io::copy(&mut own, &mut both)?;
    both.sync_all()
}

/// The file that is at `path` once no other run is replacing it. A missing one is made.
fn locked(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    loop {
        let mut options = File::options();
        let file = options.read(true).append(true).create(true).open(path)?;
        // A share may have no locks.
        if file.lock().is_err() || Stamp::of(path) == Some(Stamp::new(&file.metadata()?)) {
            return Ok(file);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run's copy of a log that held `old`, with the row `ours` added.
    fn added_to(folder: &Path, old: &str) -> (PathBuf, PathBuf, Base) {
        let (from, to) = (folder.join("copy"), folder.join("log"));
        fs::write(&to, old).unwrap();
        let start = if old.is_empty() { "May\nname\n" } else { old };
        fs::write(&from, format!("{start}ours\n")).unwrap();
        let (title, header) = (b"May\n".into(), b"name\n".into());
        let base = Base {
            kept: old.len() as u64,
            stamp: Stamp::of(&to),
            opening: Opening { title, header },
            is_rewritten: false,
        };
        (from, to, base)
    }

    #[test]
    fn what_others_did_meanwhile_is_kept_and_a_second_try_adds_nothing() {
        for (old, meanwhile, in_the_end) in [
            ("old\n", "old\ntheirs\n", "old\ntheirs\nours\n"),
            ("", "April\nname\ntheirs\n", "April\nname\ntheirs\nours\n"),
            ("", "id\n7\n", "id\n7\nMay\nname\nours\n"),
            ("old\n", "", "May\nname\nours\n"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let (from, to, base) = added_to(folder.path(), old);
            fs::write(&to, meanwhile).unwrap();
            assert_eq!(publish(&from, &to, &base).unwrap(), Published::Merged);
            assert_eq!(publish(&from, &to, &base).unwrap(), Published::AsPlanned);
            assert_eq!(fs::read_to_string(&to).unwrap(), in_the_end);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }

    #[test]
    fn a_merge_that_was_cut_short_is_made_again_from_what_is_there_now() {
        let folder = tempfile::tempdir().unwrap();
        let (from, to, base) = added_to(folder.path(), "old\n");
        let named = |word| from.with_extension(format!("{word}{ASIDE_SUFFIX}"));
        fs::write(named("merged"), "old\n1\nours\n").unwrap();
        fs::rename(&from, named("spent")).unwrap();
        fs::write(&to, "old\n1\n2\n").unwrap();
        assert_eq!(publish(&from, &to, &base).unwrap(), Published::Merged);
        assert_eq!(fs::read_to_string(&to).unwrap(), "old\n1\n2\nours\n");
    }

    #[test]
    fn runs_that_finish_one_item_at_once_add_its_rows_once() {
        for _ in 0..20 {
            let folder = tempfile::tempdir().unwrap();
            let (from, to, base) = added_to(folder.path(), "old\n");
            std::thread::scope(|scope| {
                let held = locked(&to).unwrap();
                for _ in 0..3 {
                    scope.spawn(|| publish(&from, &to, &base).unwrap());
                }
                std::thread::sleep(std::time::Duration::from_millis(2));
                drop(held);
            });
            assert_eq!(fs::read_to_string(&to).unwrap(), "old\nours\n");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
