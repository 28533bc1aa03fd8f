//! `bcp`: [`parts`] cuts a file into whole rows, [`framing`] finds their fields, and [`values`]
//! reads those.

mod framing;
mod parts;
mod text;
mod values;

use std::io::Read;

use feedmill_fields::{ColumnSpec, Decoded, Encoding, Parser, Spelling};
use feedmill_plugin_api::config::OneOrMany;
use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::{Content, Format};
use parts::Files;

const LARGEST_FORMAT_FILE: usize = 8 << 20;

/// Reads files whose fields and columns a bcp format file describes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bcp {
    /// The format file, XML or not.
    format: String,
    /// The encoding of character fields, where the file has no byte order mark. Default: the
    /// code page of each field's collation, else UTF-8; for wide fields, UTF-16.
    encoding: Option<Encoding>,
    /// Which of the format file's columns to read, and as what. Default: all, in its types.
    columns: Option<Vec<ColumnSpec>>,
    /// How many rows to pass over at the start of each file, such as a header. Default: 0.
    #[serde(default)]
    skip: u64,
    /// Lets a value hold the row's terminator, and the last one the terminator before it, as bcp
    /// does. A row that lacks a field then runs on into the next unnoticed. Default: false.
    #[serde(default)]
    terminators_in_values: bool,
    /// Values of character fields that stand for NULL, besides the empty field.
    #[serde(default)]
    null: OneOrMany<String>,
    /// The decimal mark, where the values leave it open.
    decimal: Option<String>,
    /// The thousands separator, where the values leave it open.
    thousands: Option<String>,
    /// How dates are written, in strftime's terms, where the values leave it open.
    date_format: Option<String>,
}

/// What a planned stage asks of each file.
struct Request {
    keys: Bcp,
    format: Format,
    /// For each column, its field and how its text is read.
    columns: Vec<(usize, Parser)>,
    host: Host,
}

impl StagePlugin for Bcp {
    const NAME: &str = "bcp";
    const KIND: Kind = Kind::Reader;

    fn plan(self, _: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        if self.columns.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::new("`columns` is empty").key("columns"));
        }
        let format = read_format(&self.format, host)?;
        let known: Vec<Column> = format.columns.iter().map(|m| m.column.clone()).collect();
        let specs = match &self.columns {
            Some(specs) => specs.clone(),
            None => known.iter().cloned().map(ColumnSpec::from).collect(),
        };
        let spelling = Spelling {
            null: self.null.to_vec(),
            fill_null: false,
            decimal: self.decimal.clone(),
            thousands: self.thousands.clone(),
            date_format: self.date_format.clone(),
            timezone: host.settings().timezone,
        };
        let (mut columns, mut asked) = (Vec::new(), vec![false; known.len()]);
        for (at, parser) in Parser::all(&specs, &spelling)?.into_iter().enumerate() {
            let found = match self.columns {
                Some(_) => {
                    find_column(&known, &parser.column().name).key(format!("columns.{at}"))?
                }
                None => at,
            };
            asked[found] = true;
            columns.push((format.columns[found].field, parser));
        }
        let others = known.iter().zip(asked).filter(|(_, asked)| !asked);
        let others: Vec<&str> = others.map(|(column, _)| &column.name[..]).collect();
        if !others.is_empty() {
            host.note(&format!("columns not read: {}", others.join(", ")));
        }
        let shape = Shape {
            rejects: true,
            merges_items: true,
            ..Shape::rows(specs.into_iter().map(|spec| spec.column).collect())
        };
        let request = Arc::new(Request {
            keys: self,
            format,
            columns,
            host: host.clone(),
        });
        let start = move |wanted| Ok(stage::parts(Files::new(request.clone(), wanted)));
        Ok(stage::Plan::new(shape, start).stage())
    }
}

impl Request {
    /// Whether the file is text throughout.
    fn is_text(&self) -> bool {
        use crate::format::Extent::Prefixed;
        let mut fields = self.format.fields.iter();
        fields.all(|f| !matches!(f.content, Content::Native(_)) && !matches!(f.extent, Prefixed(_)))
    }
}

fn read_format(path: &str, host: &Host) -> Result<Format> {
    let mut bytes = Vec::new();
    Decoded::new(host.open(path).key("format")?, Encoding::default())
        .take(LARGEST_FORMAT_FILE as u64 + 1)
        .read_to_end(&mut bytes)?;
    let format = match str::from_utf8(&bytes) {
        _ if bytes.len() > LARGEST_FORMAT_FILE => {
            Err(Error::new("a format file may have 8 MiB at most"))
        }
        Ok(text) if !text.contains('\0') => Format::parse(text),
        _ => Err(
            Error::new("this format file is not UTF-8, and has no byte order mark")
                .help("save it as UTF-8, or as UTF-16 with a byte order mark"),
        ),
    };
    format.map_err(|error| error.file(path).key("format"))
}
