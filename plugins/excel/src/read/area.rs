//! The part of a sheet that is read.

use std::ops::RangeInclusive;

use feedmill_fields::header::MAX_TITLE_LINES;
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;

use super::Excel;
use crate::workbook::{Row, Workbook};

const USED: &str = "used";

/// Rows from 1, and columns from 0.
#[derive(Debug, PartialEq)]
pub struct Bounds(RangeInclusive<u64>, RangeInclusive<usize>);

impl Bounds {
    /// Those of `B2:F100`, `B2:F`, `B:F` or `B2`. For none, or `used`, the whole sheet.
    pub fn parse(range: Option<&str>) -> Result<Self> {
        let Some(range) = range.filter(|it| *it != USED) else {
            return Ok(Self(1..=u64::MAX, 0..=usize::MAX));
        };
        let corner = |text: &str| {
            let text = text.trim().replace('$', "").to_ascii_uppercase();
            let digits = text.trim_start_matches(|it: char| it.is_ascii_uppercase());
            let letters = text
                .strip_suffix(digits)
                .filter(|it| (1..=3).contains(&it.len()))?;
            let column = letters
                .bytes()
                .fold(0, |sum, it| sum * 26 + usize::from(it - b'A') + 1);
            let row = (!digits.is_empty()).then(|| digits.parse().ok().filter(|row| *row > 0));
            Some((row.map_or(Some(None), |row| row.map(Some))?, column - 1))
        };
        let corners = match range.split_once(':') {
            Some((first, last)) => corner(first).zip(corner(last)),
            None => corner(range)
                .filter(|it| it.0.is_some())
                .zip(Some((None, usize::MAX))),
        };
        let bounds = corners.map(|((top, left), (bottom, right))| {
            Self(top.unwrap_or(1)..=bottom.unwrap_or(u64::MAX), left..=right)
        });
        bounds
            .filter(|it| !it.0.is_empty() && !it.1.is_empty())
            .ok_or_else(|| {
                Error::new(format!("`{range}` is no range of cells"))
                    .help(r#"write "B2:F100", "B2:F", a first cell such as "B2", or "used""#)
                    .key("range")
            })
    }
}

pub struct Area {
    book: Workbook,
    sheet: String,
    /// The sheets that were passed over, if none was chosen.
    pub others: Vec<String>,
    bounds: Bounds,
}

impl Area {
    pub fn open(input: &Arc<dyn Input>, keys: &Excel) -> Result<Self> {
        let (book, bounds) = (
            Workbook::open(input)?,
            Bounds::parse(keys.range.as_deref())?,
        );
        let (sheet, others) = book.sheet(keys.sheet.as_ref())?;
        let mut area = Self {
            book,
            sheet,
            others,
            bounds,
        };
        let (mut top, mut left) = (*area.bounds.0.start(), *area.bounds.1.start());
        if keys.range.as_deref() == Some(USED) {
            let rows = area.top()?;
            top = rows.first().map_or(top, |row| row.number);
            left = Row::left(&rows);
        }
        let (bottom, right) = (*area.bounds.0.end(), *area.bounds.1.end());
        area.bounds = Bounds(top.saturating_add(keys.skip)..=bottom, left..=right);
        Ok(area)
    }

    /// How many rows of the sheet are above it.
    pub fn above(&self) -> u64 {
        self.bounds.0.start() - 1
    }

    /// Its first rows, among which the header must be.
    pub fn top(&mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.rows(&mut |row| {
            rows.push(row);
            Ok((rows.len() as u64) < MAX_TITLE_LINES)
        })?;
        Ok(rows)
    }

    /// As [`Workbook::rows`], with columns counted from its own first.
    pub fn rows(&mut self, take: &mut dyn FnMut(Row) -> Result<bool>) -> Result<()> {
        let Bounds(rows, columns) = &self.bounds;
        self.book.rows(&self.sheet, &mut |mut row| {
            row.cells.retain(|(at, _)| columns.contains(at));
            row.cells
                .iter_mut()
                .for_each(|(at, _)| *at -= columns.start());
            match rows.contains(&row.number) && !row.is_blank() {
                true => take(row),
                false => Ok(row.number <= *rows.end()),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_may_be_open_at_its_end() {
        let read = |text| Bounds::parse(Some(text)).ok();
        assert_eq!(read("$b$2:AA10"), Some(Bounds(2..=10, 1..=26)));
        assert_eq!(read("B:C"), Some(Bounds(1..=u64::MAX, 1..=2)));
        assert_eq!(read("C3"), Some(Bounds(3..=u64::MAX, 2..=usize::MAX)));
        for wrong in ["", "3", "A0", "all", "C1:A2", "A2:B1", "AAAA1", "A1:", "é1"] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
