//! The file system as a run sees it: files that it reads, and changes that wait for its commit.

mod append;
mod aside;
mod changes;
mod custody;
mod input;
mod output;
mod paths;
mod settle;
mod staging;
mod stamp;
mod unpack;
pub mod windows;

pub use aside::{Claimant, Claims, keep};
pub use changes::Change;
pub use custody::Custody;
pub use input::{HASHING, InputFile};
pub use paths::Paths;
pub use settle::Settling;
pub use staging::{Existing, Staging};
pub use stamp::{Fingerprint, Stamp};

/// A lack of rights or of room is the fault of no item's content.
fn explain(error: std::io::Error) -> feedmill_plugin_api::Error {
    use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let kind = error.kind();
    let mut error = feedmill_plugin_api::Error::from(error);
    error.setup |= [
        PermissionDenied,
        ReadOnlyFilesystem,
        StorageFull,
        QuotaExceeded,
    ]
    .contains(&kind);
    error
}
