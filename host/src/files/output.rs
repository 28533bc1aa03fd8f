//! Files that destinations write: aside until the commit, or straight to a stream.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use feedmill_plugin_api::host::{Closer, OutputFile};
use feedmill_plugin_api::{Error, ErrorKind, Result, abi};
use parking_lot::Mutex;

use super::append::Opening;
use super::windows::patiently;

pub enum Target {
    /// Stands in for its file until the commit.
    Aside(PathBuf),
    /// A device or a named pipe, which cannot be written aside.
    Stream(PathBuf),
    StandardOutput,
}

pub struct Output {
    id: u64,
    /// As the pipeline spells it.
    path: String,
    target: Target,
    /// Open only while it is written, since a loop may make more files than may be open.
    file: Mutex<Option<File>>,
    written: AtomicU64,
    /// How often it has been emptied, after which it is no longer what it was with more at its end.
    cleared: AtomicU64,
    closer: Mutex<Option<Arc<dyn Closer>>>,
    opening: Mutex<Opening>,
    /// What its aside file has been renamed to for the commit.
    due: OnceLock<PathBuf>,
    /// What its closer panicked with, in a call that cannot fail. The file is then never published.
    crash: OnceLock<Error>,
}

/// A state of an [`Output`] to go back to.
pub struct OutputMark {
    written: u64,
    cleared: u64,
    closer: Option<u64>,
}

pub fn next_id() -> u64 {
    static IDS: AtomicU64 = AtomicU64::new(1);
    IDS.fetch_add(1, Relaxed)
}

impl Output {
    /// `written` is what an aside file already holds.
    pub fn new(path: &str, target: Target, written: u64) -> Arc<Self> {
        let (id, path, written) = (next_id(), path.to_owned(), written.into());
        Arc::new(Self {
            id,
            path,
            target,
            file: Mutex::default(),
            written,
            cleared: AtomicU64::new(0),
            closer: Mutex::default(),
            opening: Mutex::default(),
            due: OnceLock::new(),
            crash: OnceLock::new(),
        })
    }

    pub fn aside(&self) -> Option<&PathBuf> {
        match &self.target {
            Target::Aside(aside) => Some(aside),
            _ => None,
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        match (&self.target, error.kind()) {
            (Target::StandardOutput, io::ErrorKind::BrokenPipe) => {
                Error::of_kind(ErrorKind::Enough, "standard output was closed")
            }
            (_, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                Error::of_kind(ErrorKind::Unavailable, error)
                    .during("cannot write it")
                    .file(&self.path)
            }
            _ => super::explain(error)
                .during("cannot write it")
                .file(&self.path),
        }
    }

    fn with_file(
        &self,
        path: &PathBuf,
        action: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<()> {
        let mut open = self.file.lock();
        let file = match &mut *open {
            Some(file) => file,
            None => open.insert(
                File::options()
                    .append(true)
                    .open(path)
                    .map_err(|error| self.failed(error))?,
            ),
        };
        action(file).map_err(|error| self.failed(error))
    }

    /// Closes the file until it is next written.
    pub fn rest(&self) {
        if self.aside().is_some() {
            self.file.lock().take();
        }
    }

    fn guarded<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        let note = |error: Error| self.crash.set(error.file(&self.path));
        abi::guarded(call).map_err(note).ok()
    }

    pub fn mark(&self) -> OutputMark {
        let closer = self.closer.lock().clone();
        let closer = closer.and_then(|closer| self.guarded(|| closer.mark()));
        OutputMark {
            written: self.written(),
            cleared: self.cleared.load(Relaxed),
            closer,
        }
    }

    pub fn release(&self, mark: OutputMark) {
        if let Some((closer, mark)) = self.closer.lock().clone().zip(mark.closer) {
            self.guarded(|| closer.release(mark));
        }
    }

    pub fn was_cleared(&self) -> bool {
        self.cleared.load(Relaxed) > 0
    }

    fn cut(&self, aside: &Path, length: u64) -> Result<()> {
        self.rest();
        let cut = File::options()
            .write(true)
            .open(aside)
            .and_then(|file| file.set_len(length));
        cut.map_err(|error| self.failed(error))?;
        self.written.store(length, Relaxed);
        Ok(())
    }

    pub fn rewind(&self, mark: OutputMark) -> Result<()> {
        let Some(aside) = self.aside() else {
            return Ok(());
        };
        let closer = self.closer.lock().clone();
        if mark.cleared != self.cleared.load(Relaxed) || (closer.is_none() && mark.closer.is_some())
        {
            let cause = "an item that was undone had already read this file, so it cannot be kept";
            return Err(Error::new(cause).file(&self.path));
        }
        self.cut(aside, mark.written)?;
        match closer.zip(mark.closer) {
            Some((closer, mark)) => closer.rewind(mark),
            None => {
                self.abandon();
                Ok(())
            }
        }
    }

    /// Has its format write all that it held back.
    pub fn seal(&self) -> Result<()> {
        let closer = self.closer.lock().take();
        self.crash.get().cloned().map_or(Ok(()), Err)?;
        closer.map_or(Ok(()), |closer| closer.close())?;
        self.rest();
        Ok(())
    }

    /// Lets go of its format's state, which in turn holds this file.
    pub fn abandon(&self) {
        let closer = self.closer.lock().take();
        drop(closer);
        self.rest();
    }

    pub fn sync(&self) -> Result<()> {
        self.rest();
        // Windows asks for the right to write, which a file opened to append does not have.
        let sync = |aside| File::options().write(true).open(aside)?.sync_all();
        let synced = self.aside().map_or(Ok(()), sync);
        synced.map_err(|error| self.failed(error))
    }

    pub fn opening(&self) -> Opening {
        self.opening.lock().clone()
    }

    /// Deletes its aside file.
    pub fn discard(&self) {
        self.abandon();
        for name in [self.aside(), self.due.get()].into_iter().flatten() {
            drop(std::fs::remove_file(name));
        }
    }

    pub fn make_due(&self, to: &Path) -> Result<()> {
        let to = self.due.get_or_init(|| to.to_owned());
        let renamed = self
            .aside()
            .map_or(Ok(()), |aside| patiently(|| std::fs::rename(aside, to)));
        renamed.map_err(|error| self.failed(error))
    }
}

impl OutputFile for Output {
    fn id(&self) -> u64 {
        self.id
    }

    fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        match &self.target {
            Target::Aside(path) | Target::Stream(path) => {
                self.with_file(path, |file| file.write_all(bytes))?
            }
            Target::StandardOutput => {
                let mut out = io::stdout().lock();
                out.write_all(bytes)
                    .and_then(|()| out.flush())
                    .map_err(|error| self.failed(error))?;
            }
        }
        self.written.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }

    fn attach(&self, closer: Arc<dyn Closer>) {
        *self.closer.lock() = Some(closer);
    }

    fn starts_with(&self, title: &[u8], header: &[u8]) {
        let (title, header) = (title.to_vec(), header.to_vec());
        let mut opening = self.opening.lock();
        if self.written() == 0 || opening.is_empty() {
            *opening = Opening { title, header };
        }
    }

    fn clear(&self) -> Result<()> {
        match self.aside() {
            Some(aside) => self.cut(aside, 0)?,
            None if self.written() == 0 => {}
            None => return Err(Error::new("a stream cannot be written anew").file(&self.path)),
        }
        self.cleared.fetch_add(1, Relaxed);
        Ok(())
    }
}
