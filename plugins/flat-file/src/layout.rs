//! What a reader knows of one file once it has seen its start.

use std::sync::Arc;

use feedmill_plugin_api::Result;

use crate::scan::Dialect;

/// Tells one reader's files from another's.
pub trait Format: Send + Sync {
    /// Reads the start of a file, up to its first row. `last` says that `head` is all of it.
    /// `None` asks for a longer head. An error's line counts from the start of `head`.
    fn open(&self, head: &[u8], last: bool) -> Result<Option<Opening>>;
}

pub struct Opening {
    pub layout: Arc<Layout>,
    pub passed: Passed,
}

/// The lines up to and with a header.
#[derive(Clone, Copy, Debug, Default)]
pub struct Passed {
    pub bytes: usize,
    pub lines: u64,
    /// How many of them are not the header.
    pub skipped: u64,
}

#[derive(Clone)]
pub struct Layout {
    pub dialect: Dialect,
    /// One for each output.
    pub kinds: Vec<Kind>,
    /// A row that repeats this header cannot be data. Empty if it could.
    pub header: Vec<u8>,
    /// A space follows each delimiter, as the header shows, and is no part of a value.
    pub spaced: bool,
    /// The fields of fixed width that keep their spaces.
    pub padded: Vec<usize>,
    /// What the summary should say of the file.
    pub note: Option<String>,
}

/// One kind of row.
#[derive(Clone)]
pub struct Kind {
    pub prefix: Vec<u8>,
    pub split: Split,
    pub bounds: Bounds,
    /// Where each column comes from.
    pub sources: Vec<Source>,
}

#[derive(Clone)]
pub enum Split {
    /// As the layout's dialect found them.
    Scanned,
    /// The layout's dialect finds lines, and this one their fields.
    Delimited(Box<Dialect>),
    /// By counts of characters. A last of `usize::MAX` takes the rest.
    Widths(Vec<usize>),
}

/// How many fields a row may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub least: usize,
    /// Any after these must be empty.
    pub filled: usize,
    pub most: usize,
}

#[derive(Clone, Copy)]
pub enum Source {
    Field(usize),
    /// A field of the latest row of another kind.
    Carried {
        kind: usize,
        field: usize,
    },
}

impl Bounds {
    pub fn new(least: usize, most: usize) -> Self {
        let filled = most;
        Self {
            least,
            filled,
            most,
        }
    }
}

impl Kind {
    /// With its fields as its columns, in order.
    pub fn new(split: Split, bounds: Bounds) -> Self {
        Self {
            prefix: Vec::new(),
            split,
            bounds,
            sources: (0..bounds.filled).map(Source::Field).collect(),
        }
    }
}

impl Layout {
    pub fn new(dialect: Dialect, kinds: Vec<Kind>) -> Self {
        Self {
            dialect,
            kinds,
            header: Vec::new(),
            spaced: false,
            padded: Vec::new(),
            note: None,
        }
    }

    /// The kind with the longest prefix that `line` starts with.
    #[inline]
    pub fn kind_of(&self, line: &[u8]) -> Option<usize> {
        let starts = |prefix: &[u8]| {
            line.len() >= prefix.len() && prefix.iter().zip(line).all(|(a, b)| a == b)
        };
        let fitting = (0..self.kinds.len()).filter(|at| starts(&self.kinds[*at].prefix));
        fitting.max_by_key(|at| self.kinds[*at].prefix.len())
    }

    /// Whether some kind takes fields from another.
    pub fn carries(&self) -> bool {
        let carried = |source: &Source| matches!(source, Source::Carried { .. });
        self.kinds.len() > 1
            && self
                .kinds
                .iter()
                .any(|kind| kind.sources.iter().any(carried))
    }
}

/// A format whose files are all laid out alike.
pub struct Uniform {
    pub layout: Arc<Layout>,
    /// The first line that is not blank or a comment is passed over.
    pub header: bool,
}

impl Format for Uniform {
    fn open(&self, head: &[u8], last: bool) -> Result<Option<Opening>> {
        let mut passed = Passed::default();
        while self.header && !(last && passed.bytes == head.len()) {
            let start = passed.bytes;
            let Some(row) = self.layout.dialect.row(head, start, last, &mut |_| {}) else {
                return Ok(None);
            };
            (passed.bytes, passed.lines) = (row.next, passed.lines + u64::from(row.lines));
            if row.mark.is_none() && !head[start..row.end].trim_ascii().is_empty() {
                break;
            }
            passed.skipped += 1;
        }
        let layout = self.layout.clone();
        Ok(Some(Opening { layout, passed }))
    }
}
