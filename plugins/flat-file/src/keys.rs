//! The keys that all readers of flat files have.

use feedmill_fields::{ColumnSpec, Encoding, MAX_COLUMNS, Parser, Spelling, Terminator};
use feedmill_plugin_api::prelude::*;

use crate::cut::Framing;
use crate::layout::Format;
use crate::read::{Provenance, Reader};
use crate::scan::{Dialect, MAX_MARK_BYTES, RowEnd, Syntax};

/// Declares a reader's config: its own keys, and after them those that [`Keys`] gathers. Serde's
/// `flatten` would lose the place of a mistake.
macro_rules! reader_config {
    ($(#[$doc:meta])* pub struct $name:ident { $($own:tt)* } with values) => {
        $crate::keys::reader_config! {
            $(#[$doc])*
            pub struct $name {
                $($own)*
                /// Values that stand for NULL, besides an empty field. In quotes they are text.
                #[serde(default)]
                pub null: feedmill_plugin_api::config::OneOrMany<String>,
                /// Gives `""` for text, 0 for a number and false for a bool that would be NULL.
                #[serde(default)]
                pub fill_null: bool,
                /// The decimal mark: `"."` or `","`. Without it, each column's values must tell.
                pub decimal: Option<String>,
                /// The thousands separator, or `""` for none.
                pub thousands: Option<String>,
                /// How dates are written, in strftime's terms: `"%d/%m/%Y"`.
                pub date_format: Option<String>,
            }
        }

        impl $name {
            pub fn spelling(&self, timezone: Option<String>) -> feedmill_fields::Spelling {
                feedmill_fields::Spelling {
                    null: self.null.0.clone(),
                    fill_null: self.fill_null,
                    decimal: self.decimal.clone(),
                    thousands: self.thousands.clone(),
                    date_format: self.date_format.clone(),
                    timezone,
                }
            }
        }
    };
    ($(#[$doc:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($own)*
            /// The encoding of a file with no byte order mark: `"windows-1252"`, `"utf-16le"`.
            /// The default is UTF-8.
            pub encoding: Option<feedmill_fields::Encoding>,
            /// What ends a row, if not any of LF, CRLF and CR.
            pub row_end: Option<String>,
            /// How many lines to pass over at the start of each file.
            #[serde(default)]
            pub skip: u64,
            /// How many lines to pass over at the end of each file, besides blank ones.
            #[serde(default)]
            pub skip_last: usize,
            /// Lines that start with this are passed over.
            pub comment: Option<String>,
            /// Reads a blank line as a row of NULLs, and does not skip it.
            #[serde(default)]
            pub keep_blank: bool,
            /// Adds a column of this name, with the path of each row's file.
            pub file_column: Option<String>,
            /// Adds a column of this name, with the number of each row's first line.
            pub line_column: Option<String>,
        }

        impl $name {
            pub fn keys(&self) -> $crate::keys::Keys<'_> {
                $crate::keys::Keys {
                    encoding: self.encoding.unwrap_or_default(),
                    row_end: self.row_end.as_deref(),
                    skip: self.skip,
                    skip_last: self.skip_last,
                    comment: self.comment.as_deref(),
                    keep_blank: self.keep_blank,
                    file_column: self.file_column.as_deref(),
                    line_column: self.line_column.as_deref(),
                }
            }
        }
    };
}
pub(crate) use reader_config;

pub struct Keys<'a> {
    pub encoding: Encoding,
    pub row_end: Option<&'a str>,
    pub skip: u64,
    pub skip_last: usize,
    pub comment: Option<&'a str>,
    pub keep_blank: bool,
    pub file_column: Option<&'a str>,
    pub line_column: Option<&'a str>,
}

/// The bytes of a delimiter or the like. `'\t'` means a tab in single quotes too.
pub fn mark(text: &str, key: &str) -> Result<Vec<u8>> {
    let text = text
        .replace(r"\t", "\t")
        .replace(r"\r", "\r")
        .replace(r"\n", "\n");
    match text.len() {
        1..=MAX_MARK_BYTES => Ok(text.into()),
        _ => Err(Error::new(format!("`{key}` takes 1 to {MAX_MARK_BYTES} bytes")).key(key)),
    }
}

/// A `quote` or an `escape`, where `""` is none.
pub fn character(text: &str, key: &str) -> Result<Option<u8>> {
    match text.as_bytes() {
        [] => Ok(None),
        [byte] if byte.is_ascii_punctuation() => Ok(Some(*byte)),
        _ => Err(Error::new(format!(
            r#"`{key}` is one ASCII punctuation mark, or "" for none"#
        ))
        .key(key)),
    }
}

/// Adds a delimiter to the rest of a syntax.
pub fn with_delimiter(syntax: &Syntax, text: &str) -> Result<Dialect> {
    let delimiter = mark(
        if text.eq_ignore_ascii_case("tab") {
            "\t"
        } else {
            text
        },
        "delimiter",
    )?;
    let taken =
        |byte: &u8| [syntax.quote, syntax.escape, Some(b'\r'), Some(b'\n')].contains(&Some(*byte));
    if delimiter.iter().any(taken) {
        let error = Error::new("a delimiter cannot hold the quote, the escape or a line end");
        return Err(error
            .key("delimiter")
            .help(r#"`quote = ""` turns quotes off"#));
    }
    Ok(Dialect::new(Syntax {
        delimiter,
        ..syntax.clone()
    }))
}

/// Checks a list of columns, and plans their parsers.
pub fn parsers(columns: &[ColumnSpec], spelling: &Spelling) -> Result<Vec<Parser>> {
    if columns.len() > MAX_COLUMNS {
        return Err(too_many_columns().key("columns"));
    }
    // With no column of their type, mistakes in these keys would go unseen.
    Parser::new(&Column::new("", Type::Date).into(), spelling)?;
    Parser::all(columns, spelling)
}

pub fn too_many_columns() -> Error {
    Error::new(format!(
        "there are more columns than the limit of {MAX_COLUMNS}"
    ))
}

/// Checks `required` against the number of columns.
pub fn required(required: usize, columns: usize) -> Result<usize> {
    match required <= columns {
        true => Ok(required),
        false => Err(Error::new(format!(
            "`required` is {required}, but there are {columns} columns"
        ))
        .key("required")),
    }
}

impl Keys<'_> {
    /// The syntax of lines with no fields.
    pub fn syntax(&self) -> Result<Syntax> {
        let row_end = self.row_end.map(|text| mark(text, "row_end")).transpose()?;
        let comment = self.comment.filter(|text| !text.is_empty());
        Ok(Syntax {
            row_end: match row_end.as_deref() {
                None | Some(b"\n" | b"\r") => RowEnd::Any,
                Some(b"\r\n") => RowEnd::Crlf,
                Some(other) => RowEnd::Other(Terminator::lenient(other).into()),
            },
            comment: comment
                .map(|text| mark(text, "comment"))
                .transpose()?
                .unwrap_or_default(),
            ..Syntax::default()
        })
    }

    pub fn framing(&self) -> Result<Framing> {
        Ok(Framing {
            encoding: self.encoding,
            skip: self.skip,
            skip_last: self.skip_last,
            lines: Dialect::new(self.syntax()?).lines(),
        })
    }

    /// A reader with the given outputs, each a name and the parsers of its columns.
    pub fn reader(
        &self,
        format: impl Format + 'static,
        outputs: Vec<(String, Vec<Parser>)>,
    ) -> Result<(Reader, Shape)> {
        let added = [
            (
                "file_column",
                self.file_column,
                Type::TEXT,
                Provenance::File,
            ),
            (
                "line_column",
                self.line_column,
                Type::BigInt,
                Provenance::Line,
            ),
        ];
        let (mut shape, mut parsers, mut places) = (Shape::default(), Vec::new(), 0..);
        for (output, own) in outputs {
            let mut columns: Vec<Column> =
                own.iter().map(|parser| parser.column().clone()).collect();
            for (key, name, ty, _) in added {
                let Some(name) = name else { continue };
                if find_column(&columns, name).is_ok() {
                    return Err(
                        Error::new(format!("there is already a column called `{name}`")).key(key),
                    );
                }
                columns.push(Column::new(name, ty).not_null());
            }
            shape = shape.output(output, columns);
            let placed = own
                .into_iter()
                .zip(&mut places)
                .map(|(parser, place)| parser.at(place));
            parsers.push(placed.collect());
        }
        let reader = Reader {
            framing: self.framing()?,
            format: Box::new(format),
            parsers,
            provenance: added
                .iter()
                .filter_map(|(_, name, _, kind)| name.map(|_| *kind))
                .collect(),
            keep_blank: self.keep_blank,
        };
        Ok((reader, shape))
    }

    pub fn stage(
        &self,
        format: impl Format + 'static,
        outputs: Vec<(String, Vec<Parser>)>,
        host: &Host,
    ) -> Result<Arc<dyn Stage>> {
        let (reader, shape) = self.reader(format, outputs)?;
        Ok(reader.stage(shape, host))
    }
}
