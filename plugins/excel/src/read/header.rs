//! Finds the header among the first rows of a sheet.

use feedmill_fields::header::{self, Names};
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;

use super::Excel;
use super::area::Area;
use crate::workbook::Row;

/// A header's name for each column of the sheet, and the first column that holds anything.
pub struct Header {
    pub number: u64,
    cells: Vec<String>,
    names: Vec<String>,
    left: usize,
}

impl Header {
    /// `rows` start with the header. A column that only later rows fill gets a name too.
    fn new(rows: &[Row]) -> Self {
        let mut cells = rows[0].spelled();
        cells.resize(
            rows.iter().map(Row::reach).max().unwrap_or(0),
            String::new(),
        );
        Self {
            number: rows[0].number,
            names: header::names(&cells),
            left: Row::left(rows),
            cells,
        }
    }

    /// With no names to look for, it is the first row that is as wide as most, unless that is a
    /// narrower one that stands apart.
    pub fn by_shape(rows: &[Row]) -> Option<Self> {
        let median = |size: fn(&Row) -> usize| {
            let mut sizes: Vec<usize> = rows.iter().map(size).collect();
            sizes.sort_unstable();
            sizes.get(sizes.len() / 2).copied()
        };
        let (reach, filled) = (median(Row::reach)?, median(|row| row.cells.len())?);
        let widest = rows.iter().map(|row| row.cells.len()).max()?;
        let at = (0..rows.len()).find(|&at| {
            let row = &rows[at];
            let apart = rows
                .get(at + 1)
                .is_some_and(|next| next.number > row.number + 1);
            let is_wide = row.reach() >= reach && row.cells.len() * 2 > filled;
            is_wide && (row.cells.len() == widest || !apart)
        });
        Some(Self::new(&rows[at.unwrap_or(0)..]))
    }

    /// The first row that has all of `columns`. An error blames the row that has the most.
    pub fn by_names(rows: &[Row], columns: &[Column], others: &[String]) -> Result<Self> {
        let wanted = Names::new(columns, true);
        let found = |at: &usize| {
            let names = header::names(&rows[*at].spelled());
            wanted.places(&names).into_iter().flatten().count()
        };
        let best = (0..rows.len()).rev().max_by_key(found).unwrap_or(0);
        if found(&best) == 0 {
            let error = Error::new(format!(
                "no row is a header with the column `{}`",
                columns[0].name
            ));
            let sheets = match others {
                [] => "check `sheet` and".to_owned(),
                _ => format!(
                    "set `sheet` if it is in another ({}), or check",
                    others.join(", ")
                ),
            };
            let help = "the names; if there is no header, set `header = false`";
            return Err(error.help(format!("{sheets} {help}")));
        }
        Ok(Self::new(&rows[best..]))
    }

    /// For each column of the sheet the one that it feeds, and the names of those that feed none.
    pub fn targets(
        &self,
        keys: &Excel,
        columns: &[Column],
    ) -> Result<(Vec<Option<usize>>, Vec<String>)> {
        let (mut targets, wanted) = (
            vec![None; self.names.len()],
            Names::new(columns, keys.columns.is_some()),
        );
        let names = &self.names[self.left..];
        for (at, (column, place)) in columns.iter().zip(wanted.places(&self.names)).enumerate() {
            let unknown =
                || Error::unknown("column", &column.name, names.iter().map(String::as_str));
            targets[place.ok_or_else(unknown)?] = Some(at);
        }
        let unasked = (self.left..targets.len()).filter(|&at| targets[at].is_none());
        let unread = wanted.unread(&self.cells, &self.names, unasked)?;
        Ok((targets, unread))
    }
}

/// All of a sheet's columns, as text.
pub fn columns(input: &Arc<dyn Input>, keys: &Excel) -> Result<Vec<Column>> {
    let top = Area::open(input, keys)?.top()?;
    let names = match Header::by_shape(&top) {
        Some(header) if keys.header != Some(false) => header.names[header.left..].to_vec(),
        _ => header::names(&vec![
            String::new();
            top.iter().map(Row::reach).max().unwrap_or(0)
        ]),
    };
    Ok(names
        .into_iter()
        .map(|name| Column::new(name, Type::TEXT))
        .collect())
}
