//! What separates fields, and which values need quotes to read back as they were.

use feedmill_fields::cells::{self, Cells};
use feedmill_plugin_api::arrow::StringArray;
use feedmill_plugin_api::prelude::*;

use super::csv::{Choice, WriteCsv};
use super::layout::Lines;

/// Every character in the spelling of a value that is not text, besides letters and digits.
const PUNCTUATION: &[u8] = b"+-.: ";

pub struct Dialect {
    delimiter: Vec<u8>,
    row_end: Vec<u8>,
    quote: Option<u8>,
    /// For each column.
    always_quote: Vec<bool>,
    verbatim: bool,
    null: Vec<u8>,
    defuse_formulas: bool,
    /// A value that holds none of these bytes cannot be taken for more than one field.
    telltales: Vec<u8>,
    is_telltale: [bool; 256],
    /// Numbers and dates hold no telltale.
    spares_numbers: bool,
}

impl Dialect {
    pub fn new(keys: &WriteCsv, columns: &[Column]) -> Result<Self> {
        let quote = match keys.quote.as_deref().unwrap_or("\"").as_bytes() {
            [] => None,
            [quote] if !b"\r\n".contains(quote) => Some(*quote),
            _ => return Err(Error::new("a quote is one ASCII character").key("quote")),
        };
        let separator = |key: &str, given: &Option<String>, default: &str| {
            let text = given.as_deref().unwrap_or(default);
            let error = match text {
                "" => Error::new(format!("`{key}` cannot be empty")),
                r"\t" | r"\n" | r"\r\n" => Error::new("single quotes keep a backslash as it is")
                    .help(format!("write {key} = \"{text}\"")),
                _ if quote.is_some_and(|quote| text.as_bytes().contains(&quote)) => {
                    Error::new(format!("`{key}` holds the quote")).help("set another `quote`")
                }
                _ => return Ok(text.as_bytes().to_vec()),
            };
            Err(error.key(key))
        };
        let delimiter = separator("delimiter", &keys.delimiter, ",")?;
        let row_end = separator("row_end", &keys.row_end, "\n")?;
        if delimiter.starts_with(&row_end) {
            return Err(Error::new("the delimiter would end the row").key("delimiter"));
        }
        let mut always_quote = vec![matches!(keys.always_quote, Choice::All(true)); columns.len()];
        if let Choice::Some(names) = &keys.always_quote {
            for name in names {
                always_quote[find_column(columns, name).key("always_quote")?] = true;
            }
        }
        match quote {
            None if always_quote.contains(&true) => {
                return Err(Error::new("there is no `quote` to write").key("always_quote"));
            }
            Some(_) if keys.verbatim => {
                return Err(Error::new("this key is for `quote = \"\"`").key("verbatim"));
            }
            _ => {}
        }
        let mut telltales = vec![b'\n', b'\r', delimiter[0], row_end[0]];
        telltales.extend(quote);
        telltales.sort_unstable();
        telltales.dedup();
        let in_numbers = |byte: &u8| byte.is_ascii_alphanumeric() || PUNCTUATION.contains(byte);
        let dialect = Self {
            delimiter,
            row_end,
            quote,
            always_quote,
            verbatim: keys.verbatim,
            null: keys.null.clone().into_bytes(),
            defuse_formulas: keys.defuse_formulas,
            is_telltale: std::array::from_fn(|byte| telltales.contains(&(byte as u8))),
            spares_numbers: !telltales.iter().any(in_numbers),
            telltales,
        };
        if dialect.splits(&dialect.null) {
            let error = Error::new("`null` holds the delimiter, the quote or a row end");
            return Err(error.key("null"));
        }
        Ok(dialect)
    }
}

impl Lines for Dialect {
    fn header(&self, columns: &[Column], host: &Host) -> Result<Vec<u8>> {
        let names = || columns.iter().map(|column| column.name.as_str());
        let texts: Vec<Column> = names().map(|name| Column::new(name, Type::TEXT)).collect();
        let row = names().map(|name| Arc::new(StringArray::from(vec![name])) as ArrayRef);
        self.rows(&texts, &Batch::new(1, row.collect()), host)
    }

    fn row_end(&self) -> &[u8] {
        &self.row_end
    }

    fn rows(&self, columns: &[Column], batch: &Batch, host: &Host) -> Result<Vec<u8>> {
        let cells = (columns.iter().enumerate()).map(|(at, column)| {
            let array = batch.column(at);
            let cells = Cells::of(array, column.ty)?;
            let is_text = column.ty.is_text();
            let searched = is_text || !self.spares_numbers;
            let suspects = searched.then(|| cells.holding(&self.telltales)).flatten();
            let is_plain = suspects.is_none()
                && !self.always_quote[at]
                && self.null.is_empty()
                && (!is_text || (!self.defuse_formulas && cells.empty_only_where_null(array)));
            match is_plain {
                true => Ok(cells),
                false => self.quoted(&cells, suspects, batch, at, column, host),
            }
        });
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let (delimiter, row_end) = (&self.delimiter, &self.row_end);
        Ok(cells::join(&cells, batch.rows(), delimiter, row_end))
    }
}

impl Dialect {
    /// `suspects` are the rows that hold a telltale.
    fn quoted(
        &self,
        cells: &Cells,
        suspects: Option<Vec<bool>>,
        batch: &Batch,
        at: usize,
        column: &Column,
        host: &Host,
    ) -> Result<Cells<'static>> {
        let nulls = batch.column(at).logical_nulls();
        let defuses = self.defuse_formulas && column.ty.is_text();
        let (mut unquotable, mut emptied, mut unsafe_values) = (None, 0, 0);
        let always = self.always_quote[at];
        let quoted = Cells::build(batch.rows(), |row, out| {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                return out.extend_from_slice(&self.null);
            }
            let defused;
            let mut value = cells.get(row);
            let is_formula = defuses && value.first().is_some_and(|c| b"=+-@\t\r".contains(c));
            let is_suspect = suspects.as_ref().is_some_and(|rows| rows[row]);
            if !(always || is_suspect || is_formula || value.is_empty() || value == self.null) {
                return cells.copy(row, out);
            }
            if is_formula {
                defused = [b"'", value].concat();
                value = &defused;
            }
            if !(always || value.is_empty() || value == self.null || self.splits(value)) {
                return out.extend_from_slice(value);
            }
            match self.quote {
                Some(quote) => write_quoted(value, quote, out),
                None if value.is_empty() => emptied += 1,
                None if self.verbatim => {
                    unsafe_values += 1;
                    out.extend_from_slice(value);
                }
                None => unquotable = unquotable.or(Some(row)),
            }
        })?;
        if let Some(row) = unquotable {
            return Err(Error::new("this value needs quotes to read back the same")
                .column(&column.name)
                .value(String::from_utf8_lossy(cells.get(row)))
                .at(batch.origin(row))
                .help("set `quote`, or a `delimiter` that the data does not hold"));
        }
        if emptied > 0 && self.null.is_empty() {
            host.tally("empty strings written like NULL, with no `quote`", emptied);
        }
        if unsafe_values > 0 {
            host.tally("values that will not read back the same", unsafe_values);
        }
        Ok(quoted)
    }

    /// Whether a reader could find the end of a field inside `value`.
    #[inline]
    fn splits(&self, value: &[u8]) -> bool {
        // A value that ends in the start of a separator may be completed by what follows it.
        let opens = |rest: &[u8], separator: &[u8]| rest.iter().zip(separator).all(|(a, b)| a == b);
        value.iter().enumerate().any(|(at, &byte)| {
            self.is_telltale[usize::from(byte)]
                && (Some(byte) == self.quote
                    || matches!(byte, b'\n' | b'\r')
                    || opens(&value[at..], &self.delimiter)
                    || opens(&value[at..], &self.row_end))
        })
    }
}

fn write_quoted(value: &[u8], quote: u8, out: &mut Vec<u8>) {
    out.push(quote);
    let mut from = 0;
    for at in memchr::memchr_iter(quote, value) {
        // The next piece starts at this quote again, which doubles it.
        out.extend_from_slice(&value[from..=at]);
        from = at;
    }
    out.extend_from_slice(&value[from..]);
    out.push(quote);
}
