//! The hidden files that stand in for outputs until the commit.
//!
//! One is a draft until just before the commit, and is then renamed as due. Only a due file can be
//! published, by its own run or a later one. So a draft can always be deleted safely: if its run
//! is still alive, that fails before it commits. A due file's name says since when it has been
//! due, and who may publish it. Only one who can ask that claimant deletes it.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use feedmill_plugin_api::names::ASIDE_SUFFIX;
use uuid::Uuid;

/// A file that has been idle for this long is taken to be a killed run's.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Who may publish a due file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Claimant {
    /// The run that wrote it, and no other.
    Run,
    /// Also any run that finds it in the ledger with this hash.
    Ledger(u64),
    /// No one can tell, so it stays.
    Unknown,
}

/// What one ledger, which is up to date, has yet to publish.
pub struct Claims {
    /// What it is called now, and what it was called while it had no entry.
    pub names: [Claimant; 2],
    pub paths: Vec<String>,
}

impl Claimant {
    /// What follows the id in a file's name.
    fn ending(self) -> String {
        match self {
            Self::Run => ".run.due".into(),
            Self::Ledger(hash) => format!(".{hash:016x}.due"),
            Self::Unknown => ".due".into(),
        }
    }
}

/// An unused name for a file that will become `path`, in the nearest folder that exists.
pub fn draft_for(path: &Path) -> PathBuf {
    let mut folders = path.ancestors().skip(1);
    let folder = folders.find(|folder| folder.is_dir()).unwrap_or(path);
    folder.join(format!(".{}{ASIDE_SUFFIX}", Uuid::now_v7().simple()))
}

pub fn due(draft: &Path, claimant: Claimant) -> PathBuf {
    let (id, ending) = (Uuid::now_v7().simple(), claimant.ending());
    draft.with_file_name(format!(".{id}{ending}{ASIDE_SUFFIX}"))
}

/// Saves `file` from being swept, if it is due and no later run will publish it.
pub fn keep(file: &Path) {
    let ending = Claimant::Run.ending() + ASIDE_SUFFIX;
    if file.to_string_lossy().ends_with(&ending) {
        drop(fs::rename(file, due(file, Claimant::Unknown)));
    }
}

/// Deletes what killed runs have left in `folder` and no ledger can name, as far as it can.
pub fn sweep(folder: &Path) {
    let of_run = Claimant::Run.ending();
    delete_idle(folder, |_, ending| {
        ending.is_empty() || ending.starts_with(&of_run)
    });
}

/// Deletes the files in `folder` that were due for commits which the ledger never saw.
pub fn sweep_due(folder: &Path, claims: &Claims) {
    let endings = claims.names.map(Claimant::ending);
    delete_idle(folder, |id, ending| {
        endings.iter().any(|it| ending.starts_with(it))
            && !claims.paths.iter().any(|path| path.contains(id))
    });
}

/// `is_free` is given the id in a file's name, and what stands between that and the suffix.
fn delete_idle(folder: &Path, is_free: impl Fn(&str, &str) -> bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let inner = (name.to_str()).and_then(|it| it.strip_prefix('.')?.strip_suffix(ASIDE_SUFFIX));
        if let Some((id, ending)) = inner.map(|it| it.split_at(it.find('.').unwrap_or(it.len())))
            && is_free(id, ending)
            && idle_time(&entry, id) > Some(ABANDONED_AFTER)
        {
            drop(fs::remove_file(entry.path()));
        }
    }
}

fn idle_time(entry: &DirEntry, id: &str) -> Option<Duration> {
    // A copy has its original's modified time, so the time in its name counts too.
    let (seconds, _) = Uuid::try_parse(id).ok()?.get_timestamp()?.to_unix();
    let made = UNIX_EPOCH + Duration::from_secs(seconds);
    let modified = entry.metadata().ok()?.modified().ok()?;
    SystemTime::now().duration_since(made.max(modified)).ok()
}
