//! `delimited` and `ragged`, which differ in whether a row may be short or span lines.

use feedmill_fields::ColumnSpec;
use feedmill_fields::header::Names;
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;

use crate::buffer::Buffer;
use crate::cut::Source;
use crate::header::Headed;
use crate::keys::{self, Keys, reader_config};
use crate::scan::{Dialect, Syntax};
use crate::sniff::{self, Sniffed};

/// Those that a file may have when none is given. Commas are the likeliest to be data, so they
/// come last and lose a tie.
const DELIMITERS: [&str; 4] = ["\t", "|", ";", ","];

macro_rules! delimited_reader {
    ($(#[$doc:meta])* $name:ident, $use:literal, { $($own:tt)* }, $required:expr) => {
        reader_config! {
            $(#[$doc])*
            pub struct $name {
                /// The columns to read, each `"name type [not null]"` or `{ name, type, format }`.
                /// With a header they match by name. With none given, all are read as text.
                pub columns: Option<Vec<ColumnSpec>>,
                /// Whether a line names the columns. The default is true.
                pub header: Option<bool>,
                /// What separates fields. The default is whichever of comma, semicolon, tab and
                /// pipe the file has.
                pub delimiter: Option<String>,
                /// What encloses a field that holds the delimiter, or `""` for nothing. The
                /// default is `"`.
                pub quote: Option<String>,
                /// What makes data of a quote, delimiter or row end that follows it: `'\'`.
                pub escape: Option<String>,
                $($own)*
            } with values
        }

        impl $name {
            pub fn options(&self) -> Options<'_> {
                Options {
                    keys: self.keys(),
                    header: self.header.unwrap_or(true),
                    delimiter: self.delimiter.as_deref(),
                    quote: self.quote.as_deref().unwrap_or("\""),
                    escape: self.escape.as_deref().unwrap_or(""),
                    required: $required(self),
                }
            }
        }

        impl StagePlugin for $name {
            const NAME: &str = $use;
            const KIND: Kind = Kind::Reader;

            fn plan(self, _: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
                let spelling = self.spelling(host.settings().timezone);
                self.options().plan(self.columns.as_deref(), &spelling, host)
            }
        }
    };
}

delimited_reader!(
    /// Reads CSV and other delimited text. Every row has all of the fields, and a quoted field may
    /// span lines.
    Delimited, "delimited", {}, |_| None
);

delimited_reader!(
    /// Reads delimited text whose rows may end early. A line is always one row.
    Ragged, "ragged",
    {
        /// How many columns each row must have. Later ones may be missing, and are then NULL.
        /// The default is 1.
        pub required: Option<usize>,
    },
    |keys: &Ragged| Some(keys.required.unwrap_or(1))
);

/// The keys that say where fields are.
pub struct Options<'a> {
    pub keys: Keys<'a>,
    pub header: bool,
    pub delimiter: Option<&'a str>,
    pub quote: &'a str,
    pub escape: &'a str,
    /// Only for ragged rows.
    pub required: Option<usize>,
}

pub fn refuse_widths(columns: &[ColumnSpec]) -> Result<()> {
    match columns.iter().position(|spec| spec.width.is_some()) {
        None => Ok(()),
        Some(at) => Err(Error::new("a delimited column has no `width`")
            .help("`fixed` reads by widths, and the type text(n) limits a length")
            .key(format!("columns.{at}"))),
    }
}

impl Options<'_> {
    /// Those that a file may be in.
    pub fn dialects(&self) -> Result<Vec<Dialect>> {
        let quote = keys::character(self.quote, "quote")?;
        let syntax = Syntax {
            quote,
            // A quote that escapes itself is the usual doubling.
            escape: keys::character(self.escape, "escape")?.filter(|escape| Some(*escape) != quote),
            multiline: self.required.is_none(),
            ..self.keys.syntax()?
        };
        let dialect = |delimiter| keys::with_delimiter(&syntax, delimiter);
        match self.delimiter {
            Some(delimiter) => Ok(vec![dialect(delimiter)?]),
            None => Ok(DELIMITERS.into_iter().flat_map(dialect).collect()),
        }
    }

    /// Finds the table in a file whose columns are not given. `None` if it has no rows.
    pub fn sniff(&self, input: Arc<dyn Input>) -> Result<Option<Sniffed>> {
        let (dialects, framing) = (self.dialects()?, self.keys.framing()?);
        let sniff = |head: &[u8], last| sniff::table(&dialects, self.header, head, last);
        Source::new(input, &framing).head(&mut Buffer::new(), &framing, sniff)
    }

    fn plan(
        &self,
        columns: Option<&[ColumnSpec]>,
        spelling: &feedmill_fields::Spelling,
        host: &Host,
    ) -> Result<Arc<dyn Stage>> {
        let mut dialects = self.dialects()?;
        let found: Vec<ColumnSpec>;
        let (columns, declared) = match columns {
            Some([]) => return Err(Error::new("`columns` is empty").key("columns")),
            Some(columns) => (columns, true),
            None => {
                keys::parsers(&[], spelling)?;
                let first = host.next_input()?.map(|input| self.sniff(input));
                let mut names = Vec::new();
                if let Some(table) = first.transpose()?.flatten() {
                    // A header of one name shows no delimiter, and then the last is taken.
                    dialects.sort_by_key(|dialect| dialect.delimiter == table.dialect.delimiter);
                    names = table.names;
                }
                found = names
                    .into_iter()
                    .map(|name| Column::new(name, Type::TEXT).into())
                    .collect();
                (&found[..], false)
            }
        };
        refuse_widths(columns)?;
        let parsers = keys::parsers(columns, spelling)?;
        if let Some(required) = self.required.filter(|_| !columns.is_empty()) {
            keys::required(required, columns.len())?;
        }
        if columns.len() == 1 && spelling.decimal.as_deref() == Some(",") && dialects.len() > 1 {
            dialects.sort_by_key(|dialect| dialect.delimiter == b";");
        }
        let names = Names::new(columns.iter().map(|spec| &spec.column), declared);
        let format = Headed::new(dialects, names, self.header, self.required);
        self.keys
            .stage(format, vec![(String::new(), parsers)], host)
    }
}
