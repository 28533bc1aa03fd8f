//! What tells one state of a file from another.

use std::fs::Metadata;
use std::path::Path;

use feedmill_plugin_api::text::ticks_from_system;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: i64,
    /// In ticks, to the microsecond, as a listing gives it.
    pub modified: i64,
}

/// What `once` remembers of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub stamp: Stamp,
    /// The low half of its bytes' XXH3-128.
    pub hash: i64,
}

impl Stamp {
    pub fn new(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map_or(0, ticks_from_system);
        Self {
            size: metadata.len() as i64,
            modified: modified - modified.rem_euclid(10),
        }
    }

    pub fn of(path: &Path) -> Option<Self> {
        std::fs::metadata(path).ok().as_ref().map(Self::new)
    }
}
