//! Publishes a file that a run has added to.
//!
//! The run added to a copy, which takes the file's place in one step. If the file has changed
//! since the copy was made, the run's own bytes go after what it holds now, so that nobody's are lost.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use feedmill_plugin_api::names::ASIDE_SUFFIX;

use super::Stamp;

/// `from` starts with the `kept` bytes that `to` had under `stamp`. Tells whether it had changed.
pub fn publish(from: &Path, to: &Path, kept: u64, stamp: Option<Stamp>) -> io::Result<bool> {
    let merged = from.with_extension(format!("merged{ASIDE_SUFFIX}"));
    if !from.try_exists()? {
        // An earlier try has done all, or all but the last step.
        return match merged.try_exists()? {
            true => fs::rename(merged, to).map(|()| true),
            false => Ok(false),
        };
    }
    let mut present = locked(to)?;
    let now = Stamp::new(&present.metadata()?);
    let changed = stamp != Some(now) && (now.size > 0 || kept > 0);
    if changed {
        let (mut both, mut own) = (File::create(&merged)?, File::open(from)?);
        drop(both.set_permissions(present.metadata()?.permissions()));
        own.seek(SeekFrom::Start(kept))?;
        io::copy(&mut present, &mut both)?;
        io::copy(&mut own, &mut both)?;
        both.sync_all()?;
        drop(own);
        fs::remove_file(from)?;
    }
    let whole = if changed { &merged } else { from };
    fs::rename(whole, to).or_else(|_| {
        // Some file systems of Windows replace no file that is open.
        drop(present);
        fs::rename(whole, to)
    })?;
    Ok(changed)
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

    #[test]
    fn what_others_added_meanwhile_is_kept_and_a_second_try_adds_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (from, to) = (folder.path().join("copy"), folder.path().join("log"));
        fs::write(&to, "old\n").unwrap();
        let stamp = Stamp::of(&to);
        fs::write(&from, "old\nours\n").unwrap();
        fs::write(&to, "old\ntheirs\n").unwrap();
        assert!(publish(&from, &to, 4, stamp).unwrap());
        assert!(!publish(&from, &to, 4, stamp).unwrap());
        assert_eq!(fs::read_to_string(&to).unwrap(), "old\ntheirs\nours\n");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
