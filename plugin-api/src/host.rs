//! What the host lends to a plugin.

use std::any::Any;
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use serde::{Deserialize, Serialize};

use crate::database::Session;
use crate::{Column, Compiled, Error, Origin, Result, Variable};

/// The host, as one stage or task sees it. A stage may keep it, and call it from any thread.
pub type Host = Arc<dyn Services>;

/// Under `check` there is no data: whatever needs some fails with
/// [`NeedsData`](crate::ErrorKind::NeedsData), which the plugin passes on.
///
/// The host notes what a stage asks for while it is planned. It keeps the plan until a variable
/// that it read changes, and for one run only if it opened a file or a session.
pub trait Services: Send + Sync {
    fn settings(&self) -> Settings;

    /// Use [`Formula`](crate::Formula).
    fn compile(&self, expression: &str, columns: Vec<Column>) -> Result<Arc<dyn Compiled>>;

    /// The value of an expression over variables alone.
    fn evaluate(&self, expression: &str) -> Result<Variable>;

    /// The variable or param called `name`, which may be a field: `item.path`.
    fn variable(&self, name: &str) -> Result<Variable>;

    /// Sets a variable that [`Effects::sets`](crate::Effects::sets) declares.
    fn set_variable(&self, name: &str, value: Variable) -> Result<()>;

    /// Sets such a variable to the value of an expression, which then need not leave the host.
    fn assign(&self, name: &str, expression: &str) -> Result<()> {
        self.set_variable(name, self.evaluate(expression)?)
    }

    /// Where a path of the pipeline is: `[paths]` applied, and from the pipeline's folder.
    fn resolve(&self, path: &str) -> PathBuf;

    /// For a [`Reader`](crate::Kind::Reader): the next file of this run, which may have many.
    /// While the stage is planned it gives the first file, and does not use it up.
    fn next_input(&self) -> Result<Option<Arc<dyn Input>>>;

    /// Any other file, as the run sees it.
    fn open(&self, path: &str) -> Result<Arc<dyn Input>>;

    /// A file that appears, whole, when the run commits; `-` is standard output. A stage that
    /// asks for one path again, for a later item of a loop, gets the same file to add to.
    fn create(&self, path: &str) -> Result<Arc<dyn OutputFile>>;

    /// Checks a change to the file system, and queues it until the run commits.
    fn change_file(&self, change: FileChange) -> Result<()>;

    /// How the files at any depth under `folder`, a resolved path, will differ once the run
    /// commits. A listing applies these, so that it shows files as if that had happened.
    fn pending_files(&self, folder: PathBuf) -> Vec<PendingFile>;

    /// The session of a connection, inside the run's transaction. Ask anew in each run of a
    /// stage, since the host sets its savepoints here.
    fn session(&self, connection: &str) -> Result<Arc<dyn Session>>;

    /// True the first time that a run asks about `key`, and again if that work was undone.
    /// Once the caller has a session, its keys are about that database, whatever its name.
    fn first_time(&self, key: &str) -> bool;

    /// Adds to a figure in the summary. `what` follows the number: "blank rows skipped".
    fn tally(&self, what: &str, count: u64);

    /// Says something in the summary, once however often it is called.
    fn note(&self, text: &str);

    /// Writes a line to the run's log now.
    fn log(&self, text: &str);

    /// Fails once the user has stopped the run. The host asks between parts; ask inside long work.
    fn check_cancelled(&self) -> Result<()>;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The pipeline's `timezone`, if it sets one.
    pub timezone: Option<String>,
    /// How many threads run parts.
    pub threads: usize,
    /// When the run started, in ticks.
    pub started: i64,
    /// Nothing of this run will be kept. The host runs no task that acts outside it.
    pub rehearsal: bool,
    #[doc(hidden)]
    #[serde(skip)]
    pub _later: crate::Later,
}

/// A file to read. The host unpacks `.gz`, `.zst` and `.zip`, and hashes what `once` remembers.
pub trait Input: Send + Sync {
    /// The path as the pipeline spells it.
    fn path(&self) -> String;

    /// Line 0 of this file. An error at this origin names the file alone.
    fn origin(&self) -> Origin;

    /// How many bytes it has, unless it is packed or a pipe.
    fn size(&self) -> Option<u64>;

    /// Reads on, filling `buffer` unless the file ends first.
    fn read(&self, buffer: &mut [u8]) -> Result<usize>;

    /// As `read`, from any place and any thread. Only for a file that has a `size`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize>;

    /// The same file from its start, for a second look.
    fn reopen(&self) -> Result<Arc<dyn Input>>;
}

/// An [`Input`] as [`io::Read`].
pub struct Reader(pub Arc<dyn Input>);

impl io::Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.read(buffer)?)
    }
}

/// A file being written aside. When an item is undone, the host cuts off what it added.
pub trait OutputFile: Send + Sync {
    /// The same for each item that adds to this file, and unique in the process.
    fn id(&self) -> u64;

    /// How many bytes it holds so far.
    fn written(&self) -> u64;

    fn write(&self, bytes: &[u8]) -> Result<()>;

    /// For a format that holds rows back or ends in a footer. Call it once for a file.
    fn attach(&self, closer: Arc<dyn Closer>);

    /// Empties it, for a [`Closer`] whose format cannot be added to and is written anew.
    fn clear(&self) -> Result<()> {
        match self.written() {
            0 => Ok(()),
            _ => Err(Error::new("this file cannot be written anew")),
        }
    }

    /// Tells what a new file starts with, as it stands in the file. A file that is appended to then
    /// has that once, though another run makes or removes it before the commit.
    fn starts_with(&self, _title: &[u8], _header: &[u8]) {}
}

/// The state that a format keeps for one [`OutputFile`], from item to item. The host calls it
/// between runs of the stage, never during one.
pub trait Closer: Send + Sync {
    /// Remembers the present state under a number. Marks nest.
    fn mark(&self) -> u64;

    /// Returns to a mark, as the host has cut the file back to its length then.
    fn rewind(&self, mark: u64) -> Result<()>;

    /// No later call will return to this mark.
    fn release(&self, _mark: u64) {}

    /// Writes all that is left. The file is about to be published.
    fn close(&self) -> Result<()>;
}

/// The [`Closer`] of `file`, which `make` makes for the first item that writes there. Later items
/// get the same one, even if the stage has been planned anew.
pub fn attached<T: Closer + 'static>(file: &dyn OutputFile, make: impl FnOnce() -> T) -> Arc<T> {
    type Closers = HashMap<u64, Weak<dyn Any + Send + Sync>>;
    static CLOSERS: LazyLock<Mutex<Closers>> = LazyLock::new(Mutex::default);

    let mut closers = crate::stage::lock(&CLOSERS);
    let known = closers.get(&file.id()).and_then(Weak::upgrade);
    if let Some(closer) = known.and_then(|any| any.downcast().ok()) {
        return closer;
    }
    if closers.len() == closers.capacity() {
        closers.retain(|_, closer| closer.strong_count() > 0);
        let alive = closers.len();
        closers.reserve(alive);
    }
    let closer = Arc::new(make());
    closers.insert(file.id(), Arc::<T>::downgrade(&closer));
    drop(closers);
    file.attach(closer.clone());
    closer
}

/// Paths are as the pipeline spells them. A `to` that ends in `/` is a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileChange {
    Move {
        from: String,
        to: String,
        overwrite: bool,
    },
    Copy {
        from: String,
        to: String,
        overwrite: bool,
    },
    Delete {
        path: String,
    },
    MakeFolder {
        path: String,
    },
}

#[derive(Clone, Debug)]
pub struct PendingFile {
    /// Its path from the folder that was asked about; empty for that folder itself.
    pub path: PathBuf,
    pub state: Pending,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pending {
    Gone,
    Folder,
    /// A file will be there, whose content is at this path for now.
    File(PathBuf),
}

/// The pipeline's time zone, or else the machine's.
pub fn time_zone(settings: &Settings) -> Result<jiff::tz::TimeZone> {
    match &settings.timezone {
        Some(name) => jiff::tz::TimeZone::get(name).map_err(Error::new),
        None => Ok(jiff::tz::TimeZone::system()),
    }
}
