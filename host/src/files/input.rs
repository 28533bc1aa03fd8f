//! The files that a run reads: opened once, hashed as they are read, and checked afterwards.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::{Error, Origin, Result};
use parking_lot::Mutex;
use twox_hash::XxHash3_128;

use super::settle::{Quiet, Settling, not_ready};
use super::{Fingerprint, Stamp, unpack};
use crate::run::interrupt;

/// A file up to this size is read in one call, while writers are kept out.
const SMALL_BYTES: u64 = 256 << 10;

/// What stays known of a file after its reader has closed it.
pub struct InputFile {
    /// As the pipeline spells it.
    pub path: String,
    pub place: PathBuf,
    pub stamp: Stamp,
    hash: OnceLock<i64>,
    /// What was read cannot have changed meanwhile.
    certain: bool,
}

enum Content {
    Memory(Vec<u8>),
    Disk(File),
}

impl InputFile {
    /// `settling` is `None` for a file that this run wrote.
    pub fn open(
        path: &str,
        place: PathBuf,
        settling: Option<&Mutex<Settling>>,
        origin: Origin,
    ) -> Result<(Arc<Self>, Arc<dyn Input>)> {
        let open = || -> Result<_> {
            let (content, stamp, certain) = match settling {
                _ if path == "-" => standard_input()?,
                Some(settling) => open_settled(&place, settling)?,
                None => whole(File::open(&place)?)?,
            };
            let hash = match &content {
                Content::Memory(bytes) => OnceLock::from(XxHash3_128::oneshot(bytes) as i64),
                Content::Disk(_) => OnceLock::new(),
            };
            let file = Arc::new(Self {
                path: path.to_owned(),
                place,
                stamp,
                hash,
                certain,
            });
            Ok((
                file.clone(),
                Opened::start(file, Arc::new(content), origin)?,
            ))
        };
        open().map_err(|error| error.file(path))
    }

    /// Fails if the file is no longer what was opened.
    pub fn verify(&self) -> Result<()> {
        if !self.certain && Stamp::of(&self.place) != Some(self.stamp) {
            return Err(not_ready("it changed while it was read").file(&self.path));
        }
        Ok(())
    }

    /// Reads the file once more if its reader did not go through it in order.
    pub fn fingerprint(self: &Arc<Self>) -> Result<Fingerprint> {
        if self.hash.get().is_none() {
            let content = Arc::new(Content::Disk(File::open(&self.place)?));
            io::copy(
                &mut io::BufReader::with_capacity(1 << 20, Raw::new(self.clone(), content)),
                &mut io::sink(),
            )?;
            self.verify()?;
        }
        let hash = *self
            .hash
            .get()
            .ok_or_else(|| not_ready("it shrank").file(&self.path))?;
        Ok(Fingerprint {
            stamp: self.stamp,
            hash,
        })
    }
}

fn whole(file: File) -> Result<(Content, Stamp, bool)> {
    let stamp = Stamp::new(&file.metadata()?);
    Ok((Content::Disk(file), stamp, true))
}

/// A pipe can be read only once, and readers may look twice.
fn spool(mut pipe: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut file)?;
    Ok(file)
}

fn standard_input() -> Result<(Content, Stamp, bool)> {
    static SPOOLED: OnceLock<io::Result<File>> = OnceLock::new();
    let spooled = SPOOLED.get_or_init(|| spool(io::stdin().lock()));
    whole(spooled.as_ref().map_err(Error::new)?.try_clone()?)
}

fn open_settled(place: &Path, settling: &Mutex<Settling>) -> Result<(Content, Stamp, bool)> {
    let mut quiet = Quiet::open(place)?;
    let metadata = quiet.file.metadata()?;
    if metadata.is_dir() {
        return Err(Error::new("it is a folder, not a file")
            .help(r#"loop over its files with foreach = { use = "files", … }"#));
    }
    if !metadata.is_file() {
        return whole(spool(quiet.file)?);
    }
    let stamp = Stamp::new(&metadata);
    let delay = settling.lock().delay(&quiet, stamp)?;
    if let Some(delay) = delay {
        drop(quiet);
        interrupt::sleep(delay)?;
        quiet = Quiet::open(place)?;
        if Stamp::new(&quiet.file.metadata()?) != stamp {
            settling.lock().waited_in_vain();
            return Err(not_ready("it is still changing"));
        }
    }
    if metadata.len() > SMALL_BYTES {
        quiet.admit_writers();
        return Ok((Content::Disk(quiet.file), stamp, false));
    }
    let mut bytes = vec![0; metadata.len() as usize];
    match quiet.file.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(not_ready("it shrank")),
        read => Ok(read.map(|()| (Content::Memory(bytes), stamp, quiet.guarded))?),
    }
}

impl Content {
    /// Fills `buffer` unless the file ends first.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let file = match self {
            Content::Memory(bytes) => {
                return bytes
                    .get(offset as usize..)
                    .unwrap_or_default()
                    .read(buffer);
            }
            Content::Disk(file) => file,
        };
        let mut at = offset;
        fill(buffer, |rest| {
            #[cfg(unix)]
            let read = std::os::unix::fs::FileExt::read_at(file, rest, at)?;
            #[cfg(windows)]
            let read = std::os::windows::fs::FileExt::seek_read(file, rest, at)?;
            at += read as u64;
            Ok(read)
        })
    }
}

fn fill(
    buffer: &mut [u8],
    mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(more) => filled += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// The bytes of a file as they are on disk, up to the size that it had when it was opened.
struct Raw {
    file: Arc<InputFile>,
    content: Arc<Content>,
    at: u64,
    hasher: Option<Box<XxHash3_128>>,
}

/// Whether any run of this process remembers files, which is all that hashes are for.
pub static HASHING: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);

impl Raw {
    fn new(file: Arc<InputFile>, content: Arc<Content>) -> Self {
        let wanted =
            file.hash.get().is_none() && HASHING.load(std::sync::atomic::Ordering::Relaxed);
        Self {
            file,
            content,
            at: 0,
            hasher: wanted.then(Box::default),
        }
    }
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.file.stamp.size as u64;
        let wanted = (buffer.len() as u64).min(size.saturating_sub(self.at)) as usize;
        let read = self.content.read_at(self.at, &mut buffer[..wanted])?;
        self.at += read as u64;
        if let Some(hasher) = &mut self.hasher {
            hasher.write(&buffer[..read]);
            if self.at == size {
                self.file.hash.get_or_init(|| hasher.finish_128() as i64);
            }
        }
        Ok(read)
    }
}

impl Seek for Raw {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.hasher = None;
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => (self.file.stamp.size as u64).checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

struct Opened {
    file: Arc<InputFile>,
    content: Arc<Content>,
    origin: Origin,
    packed: bool,
    stream: Mutex<Box<dyn Read + Send>>,
}

impl Opened {
    fn start(
        file: Arc<InputFile>,
        content: Arc<Content>,
        origin: Origin,
    ) -> Result<Arc<dyn Input>> {
        let (stream, packed) =
            unpack::by_name(&file.path, Raw::new(file.clone(), content.clone()))?;
        let stream = Mutex::new(stream);
        Ok(Arc::new(Self {
            file,
            content,
            origin,
            packed,
            stream,
        }))
    }

    fn unreadable(&self, error: io::Error) -> Error {
        let action = if self.packed {
            "the archive is cut off or damaged"
        } else {
            "cannot read it"
        };
        Error::from(error).during(action).file(&self.file.path)
    }
}

impl Input for Opened {
    fn path(&self) -> String {
        self.file.path.clone()
    }

    fn origin(&self) -> Origin {
        self.origin
    }

    fn size(&self) -> Option<u64> {
        (!self.packed).then_some(self.file.stamp.size as u64)
    }

    fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        let mut stream = self.stream.lock();
        let read =
            fill(buffer, |rest| stream.read(rest)).map_err(|error| self.unreadable(error))?;
        if !self.packed {
            crate::run::PROGRESS.read(read as u64, self.file.stamp.size as u64);
        }
        Ok(read)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        if self.packed {
            return Err(
                Error::new("this format cannot be read from inside an archive")
                    .file(&self.file.path),
            );
        }
        self.content
            .read_at(offset, buffer)
            .map_err(|error| self.unreadable(error))
    }

    fn reopen(&self) -> Result<Arc<dyn Input>> {
        Self::start(self.file.clone(), self.content.clone(), self.origin)
    }
}
