//! A sheet of the workbook that is being written: where its columns are, and how full it is.

use feedmill_fields::header::{self, MAX_TITLE_LINES, Names};
use feedmill_plugin_api::prelude::*;
use rust_xlsxwriter::{Format, Worksheet};

use super::failure;
use super::value::{self, Formats};
use crate::cell::Cell;
use crate::workbook::Workbook;

pub const MAX_ROWS: u32 = 1 << 20;
pub const MAX_COLUMNS: usize = 1 << 14;
/// In characters.
const WIDEST: usize = 60;

#[derive(Clone, Default)]
pub struct Sheet {
    pub name: String,
    /// The names in each of its first rows, one of which is its header.
    top: Arc<Vec<Vec<String>>>,
    /// The columns whose header has yet to be written.
    unwritten: Option<Arc<[Column]>>,
    /// The rows that it had, and those with the ones that wait.
    pub written: u32,
    pub rows: u32,
}

impl Sheet {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Copies the values of the sheet `name` of `from`.
    pub fn copy(
        name: &str,
        from: &mut Workbook,
        to: &mut Worksheet,
        formats: &Formats,
        host: &Host,
    ) -> Result<Self> {
        let (mut top, mut rows, mut widths) = (Vec::new(), 0, Vec::new());
        from.rows(name, &mut |row| {
            host.check_cancelled()?;
            if (top.len() as u64) < MAX_TITLE_LINES {
                let cells = row.spelled();
                widths.resize(widths.len().max(cells.len()), value::width(Type::TEXT));
                for (width, cell) in widths.iter_mut().zip(&cells) {
                    *width = (cell.chars().count() + 2).max(*width);
                }
                top.push(header::names(&cells));
            }
            rows = row.number as u32;
            for (column, cell) in row.cells {
                let value = match cell {
                    Cell::Number(n) => Value::Float(n),
                    Cell::Other(value) => value,
                    text => text.spelled().into(),
                };
                formats.write(to, rows - 1, column, value)?;
            }
            Ok(true)
        })?;
        set_widths(to, widths)?;
        Ok(Self {
            top: top.into(),
            written: rows,
            rows,
            ..Self::new(name)
        })
    }

    /// The sheet's column for each of `columns`. An empty sheet gets their header.
    pub fn places(&mut self, columns: &Arc<[Column]>, has_header: bool) -> Result<Vec<usize>> {
        if !has_header || columns.is_empty() {
            return Ok((0..columns.len()).collect());
        }
        if self.rows == 0 {
            let names: Vec<String> = columns.iter().map(|it| it.name.clone()).collect();
            (self.top, self.unwritten, self.rows) = (vec![names].into(), Some(columns.clone()), 1);
        }
        let wanted = Names::new(columns.iter(), true);
        let places = |names: &Vec<String>| wanted.places(names).into_iter().collect();
        self.top.iter().find_map(places).ok_or_else(|| {
            let names: Vec<&str> = columns.iter().map(|it| &*it.name).collect();
            Error::new(format!(
                "the sheet `{}` has no header with the columns {}",
                self.name,
                names.join(", ")
            ))
            .help("name them as the sheet does with `select`, or write another `sheet`")
        })
    }

    pub fn write_header(&mut self, to: &mut Worksheet) -> Result<()> {
        let Some(columns) = self.unwritten.take() else {
            return Ok(());
        };
        let bold = Format::new().set_bold();
        for (at, column) in columns.iter().enumerate() {
            to.write_string_with_format(0, at as u16, &column.name, &bold)
                .map_err(failure)?;
        }
        to.set_freeze_panes(1, 0).map_err(failure)?;
        self.written = 1;
        let width = |it: &Column| value::width(it.ty).max(it.name.chars().count() + 2);
        set_widths(to, columns.iter().map(width).collect())
    }
}

pub fn set_widths(sheet: &mut Worksheet, widths: Vec<usize>) -> Result<()> {
    for (at, width) in widths.into_iter().enumerate() {
        sheet
            .set_column_width(at as u16, width.min(WIDEST) as f64)
            .map_err(failure)?;
    }
    Ok(())
}
