//! `write-fixed`: columns of fixed widths.

use feedmill_fields::cells::{self, Cells};
use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::file;
use super::layout::{self, Keys, Layout, Lines};

const WIDEST: usize = 65_535;

/// Writes rows as lines whose columns have fixed widths. A value that is too long is an error,
/// and NULL is all spaces.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFixed {
    /// The file to write, or `-` for standard output. A `.gz` or `.zst` ending compresses it.
    path: String,
    /// Every column of the rows, in the order of the file, each as `{ name, width }`.
    columns: Vec<Field>,
    /// Adds to the file that is there. The title and the header go only into a new one.
    #[serde(default)]
    append: bool,
    /// Lines of text to put first.
    title: Option<String>,
    /// Whether a line names the columns, with each name cut to its width. Default: false.
    #[serde(default)]
    header: bool,
    /// What ends each row, which may be nothing. Default: LF.
    row_end: Option<String>,
    /// Such as `utf-16` or `windows-1252`. A character that it lacks is an error. Default: UTF-8.
    encoding: Option<String>,
    /// Whether the file starts with a byte order mark. Default: only for UTF-16.
    bom: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Field {
    /// The column's name.
    name: String,
    /// How many characters it takes. The last may have no width, and is then not padded.
    width: Option<usize>,
    /// Default: `right` for numbers, and `left` for the rest.
    align: Option<Align>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Align {
    Left,
    Right,
    /// Right, with zeros after any sign: `-0042`.
    Zeros,
}

impl StagePlugin for WriteFixed {
    const NAME: &str = "write-fixed";
    const KIND: Kind = Kind::Destination;

    fn effects(&self) -> Effects {
        layout::effects(&self.path, self.append)
    }

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let (input, mut slots) = (&inputs[0], Vec::new());
        for (number, field) in self.columns.iter().enumerate() {
            let key = format!("columns.{number}");
            let is_last = number + 1 == self.columns.len();
            if !field.width.map_or(is_last, |it| (1..=WIDEST).contains(&it)) {
                let message = format!("`{}` needs a `width` from 1 to {WIDEST}", field.name);
                return Err(Error::new(message).key(key));
            }
            let at = find_column(input, &field.name).key(key)?;
            let usual = if input[at].ty.is_number() {
                Align::Right
            } else {
                Align::Left
            };
            let (width, align) = (field.width, field.align.unwrap_or(usual));
            slots.push(Slot { at, width, align });
        }
        if let Some(lost) = (0..input.len()).find(|&at| slots.iter().all(|it| it.at != at)) {
            let error = Error::new(format!(
                "the column `{}` has no place in the file",
                input[lost].name
            ));
            return Err(error
                .key("columns")
                .help("give it a width, or leave it out with `select`"));
        }
        let row_end = self.row_end.unwrap_or("\n".into()).into_bytes();
        let keys = Keys {
            path: self.path,
            title: self.title,
            header: self.header,
            encoding: self.encoding,
            bom: self.bom,
        };
        Ok(file::plan(Layout::new(
            keys,
            input,
            Widths { slots, row_end },
            host,
        )?))
    }
}

#[derive(Clone, Copy)]
struct Slot {
    at: usize,
    width: Option<usize>,
    align: Align,
}

struct Widths {
    slots: Vec<Slot>,
    row_end: Vec<u8>,
}

impl Lines for Widths {
    fn rows(&self, columns: &[Column], batch: &Batch, _: &Host) -> Result<Vec<u8>> {
        let padded = self
            .slots
            .iter()
            .map(|slot| self.padded(*slot, &columns[slot.at], batch));
        let padded = padded.collect::<Result<Vec<_>>>()?;
        Ok(cells::join(&padded, batch.rows(), b"", &self.row_end))
    }

    fn header(&self, columns: &[Column], _: &Host) -> Result<Vec<u8>> {
        let name = |slot: &Slot| match (&columns[slot.at].name, slot.width, slot.align) {
            (name, None, _) => name.clone(),
            (name, Some(width), Align::Left) => format!("{name:<width$.width$}"),
            (name, Some(width), _) => format!("{name:>width$.width$}"),
        };
        let line: String = self.slots.iter().map(name).collect();
        Ok([line.as_bytes(), &self.row_end].concat())
    }

    fn row_end(&self) -> &[u8] {
        &self.row_end
    }
}

impl Widths {
    fn padded(&self, slot: Slot, column: &Column, batch: &Batch) -> Result<Cells<'static>> {
        let array = batch.column(slot.at);
        let (cells, nulls, mut fault) = (Cells::of(array, column.ty)?, array.logical_nulls(), None);
        let ends_row = |value: &[u8]| match self.row_end[..] {
            [] => false,
            [b'\n' | b'\r', ..] => memchr::memchr2(b'\n', b'\r', value).is_some(),
            _ => memchr::memmem::find(value, &self.row_end).is_some(),
        };
        let may_end_row = ends_row(cells.all());
        let padded = Cells::build(batch.rows(), |row, out| {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            let value = if is_null { b"" } else { cells.get(row) };
            let characters = value.iter().filter(|byte| **byte & 0xC0 != 0x80).count();
            let room = slot.width.unwrap_or(characters).checked_sub(characters);
            let Some(room) = room.filter(|_| !(may_end_row && ends_row(value))) else {
                fault.get_or_insert((row, room.is_none()));
                return;
            };
            let (before, filler) = match slot.align {
                Align::Zeros if !is_null => (usize::from(value.starts_with(b"-")), b'0'),
                Align::Right => (0, b' '),
                _ => (value.len(), b' '),
            };
            out.extend_from_slice(&value[..before]);
            out.resize(out.len() + room, filler);
            out.extend_from_slice(&value[before..]);
        })?;
        let error = match fault {
            None => return Ok(padded),
            Some((_, true)) => Error::new(format!(
                "the value is longer than its `width` of {}",
                slot.width.unwrap_or(0)
            ))
            .help("widen the column, or cut the value with LEFT in a `derive`"),
            Some(_) => Error::new("the value holds a row end")
                .help("take that out with REPLACE in a `derive`"),
        };
        let row = fault.map_or(0, |(row, _)| row);
        let value = String::from_utf8_lossy(cells.get(row));
        Err(error
            .column(&column.name)
            .value(value)
            .at(batch.origin(row)))
    }
}
