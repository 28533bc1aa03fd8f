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

    /// The first row that names the most columns.
    pub fn by_names(rows: &[Row], wanted: &Names) -> Option<Self> {
        let named = |at: &usize| {
            let cells = rows[*at].spelled();
            Names::named(&cells, &wanted.places(&header::names(&cells)))
        };
        let best = (0..rows.len()).rev().max_by_key(named)?;
        Some(Self::new(&rows[best..]))
    }

    /// For each column of the sheet the one that it feeds, and the names of those that feed none.
    /// `others` are the sheets that were passed over.
    pub fn targets(
        &self,
        wanted: &Names,
        others: &[String],
    ) -> Result<(Vec<Option<usize>>, Vec<String>)> {
        let places = wanted.places(&self.names);
        let named = Names::named(&self.cells, &places);
        if places.contains(&None) || (named == 0 && wanted.declared) {
            let help = "check the names; if there is no header, set `header = false`";
            let help = match others {
                [] => help.to_owned(),
                _ => format!(
                    "set `sheet` if it is in another ({}), or {help}",
                    others.join(", ")
                ),
            };
            return Err(wanted.not_found(&self.names, named, help));
        }
        let mut targets = vec![None; self.names.len()];
        for (at, place) in places.into_iter().flatten().enumerate() {
            targets[place] = Some(at);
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
