//! Rows of cells as typed columns.
//!
//! A cell that holds a number or a date is converted as it is. One that holds text goes to the
//! parsers that every reader uses. So `decimal` and `date_format` never touch a real number or date.

use feedmill_fields::{Builder, Evidence, Fault, SecondLook, Section};
use feedmill_plugin_api::arrow::select::zip::zip;
use feedmill_plugin_api::arrow::{BooleanArray, StringArray, UInt64Array};
use feedmill_plugin_api::prelude::*;

use super::Request;
use super::table::Rows;
use crate::cell::{self, Cell};

/// For each row of a column, either its text or its value.
#[derive(Default)]
struct Sorted {
    texts: Builder,
    values: Vec<Value<'static>>,
}

impl Sorted {
    fn push(&mut self, cell: Option<&Cell>, at: usize, request: &Request) -> Result<()> {
        let ty = request.columns[at].ty;
        let (mut text, mut value) = (None, Ok(Value::Null));
        match cell {
            None => {}
            Some(Cell::Text(spelled)) => text = Some(std::borrow::Cow::from(spelled)),
            Some(Cell::Number(n)) if ty.is_number() => value = cell::number(*n, ty),
            Some(Cell::Other(other)) if !ty.is_text() && ty != Type::TimestampTz => {
                value = other.clone().convert(ty);
            }
            Some(Cell::Error(error)) if !request.nulls(at).contains(error) => {
                let help = format!("to read it as NULL, set `null = [\"{error}\"]`");
                value = Err(Error::new("this cell holds an error")
                    .value(error)
                    .help(help));
            }
            Some(Cell::Uncalculated) => {
                value = Err(Error::new("this formula was saved without its result")
                    .help("open the workbook in a spreadsheet program, and save it"));
            }
            Some(cell) => text = Some(cell.spelled().into()),
        }
        self.texts.push(text.unwrap_or_default().as_bytes());
        self.values.push(value.clone().unwrap_or(Value::Null));
        value.map(drop)
    }
}

impl Request {
    fn nulls(&self, at: usize) -> &[String] {
        let own = self
            .keys
            .columns
            .as_ref()
            .and_then(|specs| specs[at].null.as_deref());
        own.unwrap_or(&self.keys.null)
    }
}

fn sort(rows: &Rows, request: &Request, faults: &mut Vec<Fault>) -> Vec<Sorted> {
    let mut columns: Vec<Sorted> = request.columns.iter().map(|_| Sorted::default()).collect();
    let mut cells = vec![None; columns.len()];
    for (row, found) in rows.rows.iter().enumerate() {
        // Where all columns are to be read, a cell outside them must not be lost.
        if let Some(cell) = rows
            .place(found, &mut cells)
            .filter(|_| request.keys.columns.is_none())
        {
            let error = Error::new("this cell is to the right of the table").value(cell.spelled());
            let error = error.help("name the columns to read in `columns`");
            faults.push(Fault { row, error });
        }
        for (at, (column, cell)) in columns.iter_mut().zip(&mut cells).enumerate() {
            if let Err(error) = column.push(cell.take(), at, request) {
                let error = error.column(&request.columns[at].name);
                faults.push(Fault { row, error });
            }
        }
    }
    columns
}

/// A date whose cell has lost its format shows as five digits.
fn explain_serial(fault: &mut Fault) {
    let number = fault.error.value.as_ref().and_then(|it| it.parse().ok());
    if number.is_some_and(|it: f64| (1e4..1e5).contains(&it)) {
        let help = "if that is a date's serial number, format the cells as dates, \
                    or read them as `float` and cast with (DT_DATE) in a `derive`";
        fault.error.help = Some(help.into());
    }
}

pub fn send(
    rows: &Rows,
    request: &Request,
    origin: Origin,
    look: &SecondLook,
    out: &mut dyn Outputs,
) -> Result<()> {
    let (count, mut faults, mut arrays) = (rows.rows.len(), Vec::new(), Vec::new());
    if count == 0 {
        return Ok(());
    }
    let sections = [match rows.are_all {
        true => Section::whole(count),
        false => Section::part(count, look),
    }];
    let planned = request.columns.iter().zip(&request.parsers);
    for (sorted, (column, parser)) in sort(rows, request, &mut faults).into_iter().zip(planned) {
        let known = faults.len();
        let mut array = parser.read(sorted.texts.fields(), &sections, true, &mut faults)?;
        if matches!(column.ty, Type::Date | Type::Timestamp) {
            faults[known..].iter_mut().for_each(explain_serial);
        }
        if sorted.values.iter().any(|value| *value != Value::Null) {
            let values = Value::array(column.ty, sorted.values)?;
            array = match values.nulls().filter(|_| array.null_count() < count) {
                Some(typed) => zip(
                    &BooleanArray::new(typed.inner().clone(), None),
                    &values,
                    &array,
                )?,
                None => values,
            };
        }
        for row in (0..count).filter(|&row| !column.nullable && array.is_null(row)) {
            let error = Error::new("NULL in a `not null` column").column(&column.name);
            faults.push(Fault { row, error });
        }
        arrays.push(array);
    }
    let origins = rows.rows.iter().map(|row| origin.at_line(row.number).0);
    let batch = Batch::new(count, arrays).with_origins(UInt64Array::from_iter_values(origins));
    let text = |row: usize| {
        let texts = rows.rows[row].spelled().into_iter();
        let cell = |text: String| {
            Arc::new(StringArray::from(vec![
                Some(text).filter(|t| !t.is_empty()),
            ])) as ArrayRef
        };
        let cells: Vec<ArrayRef> = texts.map(cell).collect();
        let columns = vec![Column::new("", Type::TEXT); cells.len()];
        Batch::new(1, cells).row_text(&columns, 0)
    };
    feedmill_fields::send(out, batch, faults, &text)
}

/// Adds what some rows tell of how the text of each column spells dates and numbers.
pub fn add_evidence(rows: &Rows, request: &Request, evidence: &mut [Evidence]) {
    let columns = sort(rows, request, &mut Vec::new());
    for ((sorted, parser), evidence) in columns.iter().zip(&request.parsers).zip(evidence) {
        *evidence += parser.evidence(sorted.texts.fields());
    }
}
