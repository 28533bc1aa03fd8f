//! Opens a file only if nothing is still writing it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use feedmill_plugin_api::text::ticks_from_system;
use feedmill_plugin_api::{Error, ErrorKind, Result};

use super::Stamp;

/// How long a file must be unchanged where the system cannot tell whether it has a writer.
const DEFAULT_SETTLE: Duration = Duration::from_secs(10);

/// How patient a loop is with the files that it reads.
#[derive(Default)]
pub struct Settling {
    settle: Option<Duration>,
    /// The modified time of the file that was waited for. A run waits once.
    waited_for: Option<i64>,
}

pub fn not_ready(cause: &str) -> Error {
    Error::of_kind(
        ErrorKind::NotReady,
        format!("it is still being written ({cause})"),
    )
}

/// A file that no writer had open.
pub struct Quiet {
    pub file: File,
    /// The system keeps writers out until [`Quiet::admit_writers`], or until the file is closed.
    pub guarded: bool,
}

impl Settling {
    pub fn new(settle: Option<Duration>) -> Self {
        Self {
            settle,
            waited_for: None,
        }
    }

    /// How long to wait before `stamp` may be trusted, if it has not changed by then.
    pub fn delay(&mut self, quiet: &Quiet, stamp: Stamp) -> Result<Option<Duration>> {
        let age = ticks_from_system(SystemTime::now()) - stamp.modified;
        let age = Duration::from_micros(age.max(0) as u64 / 10);
        let settle = self.settle.unwrap_or(DEFAULT_SETTLE);
        // Going by the file waited for, and not by this machine's clock, allows for a server's.
        let settled = age >= settle
            || self
                .waited_for
                .is_some_and(|newest| stamp.modified <= newest);
        if settled
            || (self.settle.is_none() && quiet.guarded && system::sees_all_writers(&quiet.file))
        {
            return Ok(None);
        }
        if self.waited_for.is_some() {
            return Err(not_ready(&format!("it changed in the last {settle:?}")));
        }
        self.waited_for = Some(stamp.modified);
        Ok(Some(settle - age))
    }

    /// The file that was waited for changed meanwhile.
    pub fn waited_in_vain(&mut self) {
        self.waited_for = Some(i64::MIN);
    }
}

impl Quiet {
    pub fn open(path: &Path) -> Result<Self> {
        match system::open(path).map_err(super::explain)? {
            Some(quiet) => Ok(quiet),
            None => Err(not_ready("another program has it open")),
        }
    }

    /// For a file that takes long to read, during which a writer should not be kept waiting.
    pub fn admit_writers(&mut self) {
        if std::mem::take(&mut self.guarded) {
            system::admit_writers(&self.file);
        }
    }
}

/// The kernel grants a read lease only while no one has the file open for writing.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod system {
    use std::os::fd::AsRawFd;

    use super::*;

    /// NFS, SMB (three numbers), FUSE, 9P, Ceph, Lustre, GPFS and AFS.
    const NETWORK_FILE_SYSTEMS: [u32; 10] = [
        0x6969,
        0x517B,
        0xFF53_4D42,
        0xFE53_4D42,
        0x6573_5546,
        0x0102_1997,
        0x00C3_6400,
        0x0BD0_0BD0,
        0x4750_4653,
        0x5346_414F,
    ];

    fn lease(file: &File, kind: libc::c_int) -> io::Result<()> {
        // SAFETY: the descriptor is open, and this request takes a plain number.
        match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn open(path: &Path) -> io::Result<Option<Quiet>> {
        static IGNORE_SIGNAL: std::sync::Once = std::sync::Once::new();
        // SAFETY: this only ignores the signal that tells a lease's holder of a waiting writer,
        // which would otherwise end the process.
        IGNORE_SIGNAL.call_once(|| unsafe {
            libc::signal(libc::SIGIO, libc::SIG_IGN);
        });
        let file = File::open(path)?;
        let guarded = match lease(&file, libc::F_RDLCK) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && sees_all_writers(&file) => {
                return Ok(None);
            }
            // Only a file's owner gets a lease.
            granted => granted.is_ok(),
        };
        Ok(Some(Quiet { file, guarded }))
    }

    pub fn admit_writers(file: &File) {
        drop(lease(file, libc::F_UNLCK));
    }

    pub fn sees_all_writers(file: &File) -> bool {
        rustix::fs::fstatfs(file)
            .is_ok_and(|system| !NETWORK_FILE_SYSTEMS.contains(&(system.f_type as u32)))
    }
}

/// A file that is open for writing cannot be opened without sharing that right, on a share too.
#[cfg(windows)]
mod system {
    use std::os::windows::fs::OpenOptionsExt;

    use super::*;
    use crate::files::windows::SHARING_VIOLATION;

    const SHARE_READ_AND_DELETE: u32 = 1 | 4;
    /// Lets a folder be opened, so that it is told from a file that may not be read.
    const BACKUP_SEMANTICS: u32 = 0x0200_0000;

    pub fn open(path: &Path) -> io::Result<Option<Quiet>> {
        match File::options()
            .read(true)
            .share_mode(SHARE_READ_AND_DELETE)
            .custom_flags(BACKUP_SEMANTICS)
            .open(path)
        {
            Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => Ok(None),
            file => Ok(Some(Quiet {
                file: file?,
                guarded: true,
            })),
        }
    }

    pub fn admit_writers(_: &File) {}

    pub fn sees_all_writers(_: &File) -> bool {
        true
    }
}

#[cfg(not(any(target_os = "linux", windows)))]
mod system {
    use super::*;

    pub fn open(path: &Path) -> io::Result<Option<Quiet>> {
        Ok(Some(Quiet {
            file: File::open(path)?,
            guarded: false,
        }))
    }

    pub fn admit_writers(_: &File) {}

    pub fn sees_all_writers(_: &File) -> bool {
        false
    }
}
