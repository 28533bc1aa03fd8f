//! Turns the text of fields into typed columns, for every reader.
//!
//! A reader only finds fields. It plans a [`Parser`] for each column, from a [`ColumnSpec`] and
//! the stage's [`Spelling`]. Then, for each part and column, it hands over the [`Fields`]: either
//! [`Span`]s of its own buffer, or a [`Builder`] that it pushed them to.
//!
//! ```
//! use feedmill_fields::{Builder, ColumnSpec, Parser, Section, Spelling};
//!
//! let spec: ColumnSpec = "paid decimal(8,2)".parse().unwrap();
//! let parser = Parser::new(&spec, &Spelling::default()).unwrap();
//! let mut builder = Builder::default();
//! for field in ["1.234,50", "(7,00)", "", "seven"] {
//!     builder.push(field.as_bytes());
//! }
//! let mut faults = Vec::new();
//! let file = [Section::whole(builder.rows())];
//! let array = parser.read(builder.fields(), &file, true, &mut faults).unwrap();
//! assert_eq!((array.len(), faults[0].row), (4, 3));
//! ```
//!
//! Values that cannot be read come back as [`Fault`]s, and [`send`] rejects their rows and sends
//! the others. One reading of dates and numbers holds for a whole column of a file, so a file of
//! several parts brings a [`SecondLook`]. [`Decoded`] gives any file as UTF-8, and [`Terminator`]
//! finds the end of a field or row.

pub mod calendar;
pub mod cells;
mod decode;
pub mod digits;
mod encoding;
mod fault;
mod format;
pub mod header;
mod number;
mod parser;
mod profile;
mod reading;
mod short;
mod signature;
mod span;
mod spec;
pub mod strings;
mod terminator;

pub use decode::Decoded;
pub use encoding::Encoding;
pub use fault::{Fault, send};
pub use parser::{Parser, not_text};
pub use profile::{Doubt, Profile, Profiler, Verdict};
pub use reading::{Evidence, Look, SecondLook, Section};
pub use signature::refuse_other_formats;
pub use span::{Builder, Fields, Span};
pub use spec::{ColumnSpec, Spelling};
pub use terminator::{Terminator, count_lines};

/// The most bytes that a row, and so a field, may have.
pub const MAX_ROW_BYTES: usize = 16 << 20;
/// The most columns that a file may have.
pub const MAX_COLUMNS: usize = 16_384;
