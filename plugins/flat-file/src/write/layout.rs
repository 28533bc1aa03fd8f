//! How rows become the bytes of a file, whatever separates their fields.

use feedmill_plugin_api::prelude::*;

use super::packing::{Charset, Packing};

/// Spells rows, each with its end, in UTF-8.
pub trait Lines: Send + Sync {
    fn rows(&self, columns: &[Column], batch: &Batch, host: &Host) -> Result<Vec<u8>>;

    fn header(&self, columns: &[Column], host: &Host) -> Result<Vec<u8>>;

    fn row_end(&self) -> &[u8];
}

/// The keys that both writers have.
pub struct Keys {
    pub path: String,
    pub title: Option<String>,
    pub header: bool,
    pub encoding: Option<String>,
    pub bom: Option<bool>,
}

pub fn effects(path: &str, append: bool) -> Effects {
    Effects {
        writes_file: Some(path.into()),
        appends: append,
        ..Effects::default()
    }
}

pub struct Layout {
    pub path: String,
    pub columns: Vec<Column>,
    pub packing: Packing,
    pub host: Host,
    /// The byte order mark with the title, and the header, as they stand in a new file.
    pub opening: [Vec<u8>; 2],
    /// Like the row end, it is encoded but not compressed.
    pub header: Vec<u8>,
    pub row_end: Vec<u8>,
    pub has_title: bool,
    lines: Box<dyn Lines>,
    pub charset: Charset,
}

impl Layout {
    pub fn new(
        keys: Keys,
        columns: &[Column],
        lines: impl Lines + 'static,
        host: &Host,
    ) -> Result<Self> {
        let mut layout = Self {
            columns: columns.to_vec(),
            packing: Packing::of(&keys.path)?,
            path: keys.path,
            host: host.clone(),
            opening: Default::default(),
            header: Vec::new(),
            row_end: Vec::new(),
            has_title: keys.title.is_some(),
            lines: Box::new(lines),
            charset: Charset::named(keys.encoding.as_deref()).key("encoding")?,
        };
        let row_end = layout.lines.row_end().to_vec();
        let mut title = keys.title.unwrap_or_default().into_bytes();
        if !(title.is_empty() || title.ends_with(b"\n") || title.ends_with(&row_end)) {
            title.extend(&row_end);
        }
        let encoded = |text| layout.charset.encode(text).map_err(|it| layout.lacks(it));
        let (title, row_end) = (
            encoded(title).key("title")?,
            encoded(row_end).key("row_end")?,
        );
        if keys.header && !columns.is_empty() {
            layout.header = encoded(layout.lines.header(columns, host)?)?;
        }
        let mark = layout.charset.mark(keys.bom).key("bom")?;
        let title = match [mark, &title].concat() {
            none if none.is_empty() => none,
            title => layout.packing.pack(title)?,
        };
        layout.opening = [title, layout.packing.pack(layout.header.clone())?];
        layout.row_end = row_end;
        Ok(layout)
    }

    /// Rows as they stand in the file.
    pub fn bytes(&self, batch: &Batch) -> Result<Vec<u8>> {
        self.packing.pack(self.encoded(batch)?)
    }

    fn lacks(&self, character: char) -> Error {
        Error::new(format!("{} has no `{character}`", self.charset))
            .help("set `encoding` to \"utf-8\" or \"utf-16\", which hold all text")
    }

    fn encoded(&self, batch: &Batch) -> Result<Vec<u8>> {
        let columns = &self.columns;
        let text = self.lines.rows(columns, batch, &self.host)?;
        self.charset.encode(text).map_err(|character| {
            let error = self.lacks(character);
            for row in 0..batch.rows() {
                for (array, column) in batch.columns().iter().zip(columns) {
                    let value = Value::at(array, column.ty, row);
                    if value.as_text().is_some_and(|text| text.contains(character)) {
                        return error
                            .column(&column.name)
                            .value(value)
                            .at(batch.origin(row));
                    }
                }
            }
            error
        })
    }
}
