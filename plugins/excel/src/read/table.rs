//! The rows under a sheet's header, a batch at a time.

use std::collections::VecDeque;

use feedmill_fields::header::Names;
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;

use super::Excel;
use super::area::Area;
use super::header::Header;
use crate::cell::Cell;
use crate::workbook::Row;

/// About how many cells, or words of text, make a batch.
const BATCH_SIZE: usize = 32 * 1024;

/// Some rows of the table.
pub struct Rows<'a> {
    pub rows: Vec<Row>,
    /// For each column of the sheet, the planned column that it feeds.
    pub targets: &'a [Option<usize>],
    pub are_all: bool,
}

impl Rows<'_> {
    /// Puts each cell of `row` at its planned column, and gives the first that is right of them all.
    pub fn place<'r>(&self, row: &'r Row, cells: &mut [Option<&'r Cell>]) -> Option<&'r Cell> {
        for (place, cell) in &row.cells {
            match self.targets.get(*place) {
                Some(&Some(at)) => cells[at] = Some(cell),
                None if !cell.is_blank() => return Some(cell),
                _ => {}
            }
        }
        None
    }
}

/// What was not read.
#[derive(Default)]
pub struct Summary {
    leading: u64,
    blank: u64,
    trailing: u64,
    columns: Vec<String>,
    sheets: Vec<String>,
}

impl Summary {
    pub fn report(self, host: &Host) {
        let counts = [
            ("leading lines skipped", self.leading),
            ("blank rows skipped", self.blank),
            ("trailing lines skipped", self.trailing),
        ];
        for (what, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            host.tally(what, count);
        }
        for (what, names) in [("columns", self.columns), ("sheets", self.sheets)] {
            if !names.is_empty() {
                host.note(&format!("{what} that were not read: {}", names.join(", ")));
            }
        }
    }
}

/// Gives the rows of the table to `take`, a batch at a time.
pub fn read(
    input: &Arc<dyn Input>,
    keys: &Excel,
    columns: &[Column],
    take: &mut dyn FnMut(Rows) -> Result<()>,
) -> Result<Summary> {
    let mut area = Area::open(input, keys)?;
    let mut summary = Summary {
        sheets: area.others.clone(),
        ..Summary::default()
    };
    let (targets, mut latest) = if keys.header == Some(false) {
        summary.leading = area.above();
        ((0..columns.len()).map(Some).collect(), area.above())
    } else {
        let top = area.top()?;
        let wanted = Names::new(columns, keys.columns.is_some());
        let header = match wanted.declared {
            true => Header::by_names(&top, &wanted),
            false => Header::by_shape(&top),
        };
        let Some(header) = header else {
            return Ok(summary);
        };
        summary.leading = header.number - 1;
        let targets = header.targets(&wanted, &summary.sheets);
        let (targets, unread) = targets.map_err(|error| error.line(header.number))?;
        summary.columns = unread;
        (targets, header.number)
    };

    let (mut held, mut rows, mut size, mut are_all) = (VecDeque::new(), Vec::new(), 0, true);
    let (targets, mut beyond) = (&targets[..], false);
    area.rows(&mut |row| {
        if row.number <= latest {
            return Ok(true);
        }
        summary.blank += row.number - latest - 1;
        latest = row.number;
        held.push_back(row);
        if held.len() > keys.skip_last
            && let Some(row) = held.pop_front()
        {
            let text = |(_, cell): &(usize, Cell)| {
                if let Cell::Text(text) = cell {
                    text.len()
                } else {
                    0
                }
            };
            size +=
                columns.len().max(row.cells.len()) + row.cells.iter().map(text).sum::<usize>() / 64;
            beyond |= row.reach() > targets.len();
            rows.push(row);
        }
        if size >= BATCH_SIZE {
            (size, are_all) = (0, false);
            take(Rows {
                rows: std::mem::take(&mut rows),
                targets,
                are_all,
            })?;
        }
        Ok(true)
    })?;
    take(Rows {
        rows,
        targets,
        are_all,
    })?;
    summary.trailing = held.len() as u64;
    if beyond && keys.columns.is_some() {
        summary
            .columns
            .push(format!("those after column {}", targets.len()));
    }
    Ok(summary)
}
