//! The rows that a run rejected, counted by kind.

use feedmill_plugin_api::Error;
use indexmap::{IndexMap, IndexSet};

/// How many kinds of reject a run tells apart by their file, and how many lines it keeps of each.
const MAX_REJECT_KINDS: usize = 200;
const MAX_REJECT_LINES: usize = 10;

/// Rejects that differ only in their line. Their values are not kept.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RejectKind {
    pub section: usize,
    pub reason: String,
    pub column: Option<String>,
    pub file: Option<String>,
}

/// For each kind: how many there were, and their first lines.
#[derive(Default)]
pub struct Rejects(pub(super) IndexMap<RejectKind, (u64, IndexSet<u64>)>);

impl Rejects {
    pub fn add(&mut self, section: usize, error: &Error) {
        let (reason, column, file) = (
            error.message.clone(),
            error.column.clone(),
            error.file.clone(),
        );
        self.add_all(
            RejectKind {
                section,
                reason,
                column,
                file,
            },
            1,
            error.line,
        );
    }

    /// Gives the number of the kind that they were counted under.
    pub(super) fn add_all(
        &mut self,
        mut kind: RejectKind,
        count: u64,
        lines: impl IntoIterator<Item = u64>,
    ) -> usize {
        // Past the limit a new kind loses its file, and past twice that its reason.
        if self.0.len() >= MAX_REJECT_KINDS && !self.0.contains_key(&kind) {
            kind.file = None;
            if self.0.len() >= 2 * MAX_REJECT_KINDS && !self.0.contains_key(&kind) {
                (kind.reason, kind.column) = ("other reasons".into(), None);
            }
        }
        let has_lines = kind.file.is_some();
        let entry = self.0.entry(kind);
        let at = entry.index();
        let (total, kept) = entry.or_default();
        *total += count;
        kept.extend(
            lines
                .into_iter()
                .filter(|_| has_lines)
                .take(MAX_REJECT_LINES.saturating_sub(kept.len())),
        );
        at
    }
}
