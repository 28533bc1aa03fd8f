//! `excel`: reads a sheet of a workbook.
//!
//! One thread takes the [rows](area) out of the file and finds the [table] in them. Any thread
//! then turns some of those rows into [columns].

mod area;
mod columns;
mod guess;
mod header;
mod table;

use feedmill_fields::{ColumnSpec, Evidence, Parser, SecondLook, Spelling};
use feedmill_plugin_api::config::OneOrMany;
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

pub use guess::guess;

use self::area::Bounds;
use crate::workbook::Choice;

/// Smaller workbooks are read side by side, since all of their rows fit in memory.
const SMALL_FILE: u64 = 1 << 20;

/// Reads one sheet of xlsx, xlsm, xlsb, xls or ods workbooks.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Excel {
    /// The sheet's name, or its number from 1. Default: the first that is not hidden.
    sheet: Option<Choice>,
    /// The cells to read: `"B2:F100"`, `"B2:F"`, or all from a first one, `"B2"`. `"used"` starts
    /// at the first row and column that hold anything. Default: the whole sheet.
    range: Option<String>,
    /// The columns to read, which match the header's by name and so find it under a title.
    /// Default: all of the header's, as text.
    columns: Option<Vec<ColumnSpec>>,
    /// Whether a row names the columns. If not, they go by position. Default: true.
    header: Option<bool>,
    /// How many rows to pass over at the top of the sheet or `range`. Default: 0.
    #[serde(default)]
    skip: u64,
    /// How many rows that are not blank to leave out at its end, such as totals. Default: 0.
    #[serde(default)]
    skip_last: usize,
    /// Text or errors, such as `#N/A`, that stand for NULL.
    #[serde(default)]
    null: OneOrMany<String>,
    /// The decimal mark of numbers that are stored as text.
    decimal: Option<String>,
    /// The thousands separator of numbers that are stored as text.
    thousands: Option<String>,
    /// How dates that are stored as text are written, in strftime's terms.
    date_format: Option<String>,
}

impl Excel {
    fn spelling(&self, timezone: Option<String>) -> Spelling {
        Spelling {
            fill_null: false,
            null: self.null.to_vec(),
            decimal: self.decimal.clone(),
            thousands: self.thousands.clone(),
            date_format: self.date_format.clone(),
            timezone,
        }
    }
}

/// What a planned stage asks of each file.
struct Request {
    keys: Excel,
    columns: Vec<Column>,
    /// They read the cells that hold text, to which all others are NULL.
    parsers: Vec<Parser>,
    host: Host,
}

impl StagePlugin for Excel {
    const NAME: &str = "excel";
    const KIND: Kind = Kind::Reader;

    fn plan(self, _: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        Bounds::parse(self.range.as_deref())?;
        let mut specs = match &self.columns {
            Some(specs) if specs.is_empty() => {
                return Err(Error::new("`columns` is empty").key("columns"));
            }
            Some(specs) => specs.clone(),
            None if self.header == Some(false) => {
                return Err(Error::new("with no header, `columns` must name them").key("header"));
            }
            None => match host.next_input()? {
                Some(input) => {
                    let found = header::columns(&input, &self);
                    let found = found.map_err(|error| placed(error, &*input))?;
                    found.into_iter().map(ColumnSpec::from).collect()
                }
                None => Vec::new(),
            },
        };
        let columns: Vec<Column> = specs.iter().map(|spec| spec.column.clone()).collect();
        specs
            .iter_mut()
            .for_each(|spec| spec.column.nullable = true);
        let spelling = self.spelling(host.settings().timezone);
        let shape = Shape {
            rejects: true,
            merges_items: self.columns.is_some(),
            ..Shape::rows(columns.clone())
        };
        let request = Arc::new(Request {
            parsers: Parser::all(&specs, &spelling)?,
            keys: self,
            columns,
            host: host.clone(),
        });
        let start = move |_| {
            let request = request.clone();
            Ok(stage::parts(std::iter::from_fn(move || {
                let input = request.host.next_input().transpose()?;
                Some(input.map(|input| part(input, request.clone())))
            })))
        };
        Ok(stage::Plan::new(shape, start).stage())
    }
}

fn part(input: Arc<dyn Input>, request: Arc<Request>) -> Box<dyn Work> {
    let is_small = input.size().is_some_and(|size| size < SMALL_FILE);
    let read = stage::work(move |out| {
        let (origin, look) = (input.origin(), second_look(input.clone(), request.clone()));
        let summary = table::read(&input, &request.keys, &request.columns, &mut |rows| {
            request.host.check_cancelled()?;
            columns::send(&rows, &request, origin, &look, out)
        });
        summary
            .map_err(|error| placed(error, &*input))?
            .report(&request.host);
        Ok(())
    });
    match is_small {
        true => read,
        // In order, so that each batch goes all the way through before the next is made.
        false => stage::work(move |out| out.in_order(read)),
    }
}

fn second_look(input: Arc<dyn Input>, request: Arc<Request>) -> SecondLook {
    let count = request.columns.len();
    let look = move |evidence: &mut [Evidence]| {
        table::read(&input, &request.keys, &request.columns, &mut |rows| {
            columns::add_evidence(&rows, &request, evidence);
            request.host.check_cancelled()
        })?;
        Ok(false)
    };
    SecondLook::new(count, Box::new(look))
}

/// Names the file, unless the error has its place already.
fn placed(mut error: Error, input: &dyn Input) -> Error {
    if error.origin.is_none() && error.file.is_none() {
        error.origin = Some(input.origin().at_line(error.line.take().unwrap_or(0)));
    }
    error
}
