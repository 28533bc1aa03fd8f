//! One error type for plugins and the host: facts as data, worded in one place.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};

use serde::{Deserialize, Serialize};

use crate::Origin;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The most characters of a value that a message shows.
const SHOWN_CHARACTERS: usize = 120;

/// What the host does about an error. A plugin passes on the kinds that it did not make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Planning needs a file, a database or a value, and `check` has none. Not a mistake.
    NeedsData,
    /// A file is still being written, and waits for a later run.
    NotReady,
    /// The user stopped the run.
    Cancelled,
    /// No more rows are wanted: a preview is full, or standard output was closed.
    Enough,
    /// A database is out of reach or a disk is full, for which the present item is not to blame.
    Unavailable,
    /// Anything else, and any kind from a later release.
    #[default]
    #[serde(other)]
    Failed,
}

/// A place inside an expression.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    pub expression: String,
    pub bytes: Range<usize>,
}

/// All that is known of an [`Error`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Facts {
    pub kind: ErrorKind,
    /// The cause, in lower case and with no full stop.
    pub message: String,
    /// What to do next.
    pub help: Option<String>,
    /// The config key at fault, with dots between levels: `columns.2`.
    pub key: Option<String>,
    pub pointer: Option<Pointer>,
    /// The row at fault. The host turns it into `file` and `line`.
    pub origin: Option<Origin>,
    pub file: Option<String>,
    pub line: Option<u64>,
    pub column: Option<String>,
    pub value: Option<String>,
    /// The whole row, for the `text` column of `rejects`.
    pub text: Option<String>,
    /// The plugin is at fault, and not the pipeline or the data: it panicked, or broke its plan.
    pub defect: bool,
    /// Any rows would have met it. See [`Error::of_setup`].
    pub setup: bool,
}

/// What failed, where, and what to do next. Its [`Facts`] read as fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Facts>);

impl Error {
    /// `message` is the cause, in lower case and with no full stop.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of_kind(ErrorKind::Failed, message)
    }

    pub fn of_kind(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Facts {
            kind,
            message: message.to_string(),
            ..Facts::default()
        }))
    }

    pub(crate) fn defect(message: impl fmt::Display) -> Self {
        let mut error = Self::new(message);
        error.defect = true;
        error
    }

    /// "There is no `what` called `name`", with the nearest of `known` as help.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let error = Self::new(format!("unknown {what} `{name}`"));
        match suggestion(name, known.iter().copied()) {
            Some(near) => error.help(format!("did you mean `{near}`?")),
            None if known.is_empty() || known.len() > 40 => error,
            None => error.help(format!("known here: {}", known.join(", "))),
        }
    }

    /// Says what to do next.
    pub fn help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Blames a key of the config, which the host then shows in its place in the file.
    pub fn key(mut self, key: impl fmt::Display) -> Self {
        self.key = Some(key.to_string());
        self
    }

    /// Blames a part of an expression.
    pub fn pointing(mut self, expression: &str, bytes: Range<usize>) -> Self {
        let expression = expression.to_owned();
        self.pointer = Some(Pointer { expression, bytes });
        self
    }

    /// Blames a row: `error.at(batch.origin(row))`. The host names its file and line.
    pub fn at(mut self, origin: impl Into<Option<Origin>>) -> Self {
        self.origin = origin.into();
        self
    }

    /// Blames a file that no [`Origin`] stands for.
    pub fn file(mut self, file: impl fmt::Display) -> Self {
        self.file = Some(file.to_string());
        self
    }

    pub fn line(mut self, line: u64) -> Self {
        self.line = Some(line);
        self
    }

    /// Names the column at fault.
    pub fn column(mut self, column: impl fmt::Display) -> Self {
        self.column = Some(column.to_string());
        self
    }

    /// Shows the value at fault.
    pub fn value(mut self, value: impl fmt::Display) -> Self {
        self.value = Some(value.to_string());
        self
    }

    /// Gives the whole row, for `rejects`: see [`Batch::row_text`](crate::Batch::row_text).
    pub fn text(mut self, text: impl fmt::Display) -> Self {
        self.text = Some(text.to_string());
        self
    }

    /// Blames what surrounds the data: a table or program that is missing, or a right that is not
    /// granted. A loop then stops, and does not set its item aside.
    pub fn of_setup(mut self) -> Self {
        self.setup = true;
        self
    }

    /// Puts what was being done before the cause.
    pub fn during(mut self, action: impl fmt::Display) -> Self {
        self.message = format!("{action}: {}", self.message);
        self
    }

    /// The cause with its value and expression, but not its place.
    pub fn reason(&self) -> String {
        let mut reason = self.message.clone();
        if let Some(value) = &self.value {
            let mut shown: String = value.chars().take(SHOWN_CHARACTERS).collect();
            if shown.len() < value.len() {
                shown.push('…');
            }
            reason = format!("{reason}: {shown:?}");
        }
        if let Some(Pointer { expression, bytes }) = &self.pointer {
            let whole = expression.trim();
            match expression.get(bytes.clone()) {
                Some(part) if !part.is_empty() && part != whole => {
                    reason = format!("{reason}, at `{part}` in `{whole}`");
                }
                _ => reason = format!("{reason}, in `{whole}`"),
            }
        }
        reason
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!("line {line}"));
        let column = self.column.as_ref().map(|name| format!("column `{name}`"));
        let place = [self.file.clone(), line, column];
        let place: Vec<String> = place.into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(&self.reason())
    }
}

impl std::error::Error for Error {}

impl Deref for Error {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Facts {
        &mut self.0
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast::<Error>().unwrap_or_else(Error::new)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::new(error)
    }
}

/// Adds facts to the error of a `Result`.
pub trait Explain<T> {
    /// Blames a key of the plugin's config.
    fn key(self, key: impl fmt::Display) -> Result<T>;
    /// Says what was being done. The text is made only on failure.
    fn during<D: fmt::Display>(self, action: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Explain<T> for Result<T, E> {
    fn key(self, key: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().key(key))
    }

    fn during<D: fmt::Display>(self, action: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| error.into().during(action()))
    }
}

/// The one of `known` that `name` is most likely a misspelling of.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distance = |known: &str| {
        let known = known.to_lowercase();
        let extends = name.len().min(known.len()) > 2
            && (known.starts_with(&name) || name.starts_with(&known));
        let edits = strsim::osa_distance(&name, &known);
        (edits <= name.len().max(3) / 3 || extends).then_some(edits)
    };
    let near = known.into_iter().filter_map(|k| Some((distance(k)?, k)));
    near.min_by_key(|(edits, _)| *edits).map(|(_, known)| known)
}
