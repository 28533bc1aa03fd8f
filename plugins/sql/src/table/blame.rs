//! Traces a failed merge to the row that caused it.

use std::ops::Range;

use feedmill_plugin_api::database::ROW_NUMBER;
use feedmill_plugin_api::prelude::*;

use super::target::{NEW, Target};
use crate::refusals::attempt;

/// Rows past this many gaps in their lines are not traced.
const MOST_STRETCHES: usize = 1 << 20;

/// Where each staged row came from.
#[derive(Default)]
pub struct Origins {
    /// The number and origin of the first row of each stretch of consecutive lines.
    stretches: Vec<(i64, u64)>,
    rows: i64,
}

impl Origins {
    /// Gives the numbers of the next rows.
    pub fn add(&mut self, rows: &Batch) -> Range<i64> {
        let numbers = self.rows + 1..self.rows + 1 + rows.rows() as i64;
        for (row, number) in numbers.clone().enumerate() {
            let origin = rows.origin(row);
            let expected = self.stretches.last().and_then(|last| follow(last, number));
            match self.stretches.len() {
                _ if origin == expected => {}
                MOST_STRETCHES => self.stretches.push((number, 0)),
                ..MOST_STRETCHES => self.stretches.push((number, origin.map_or(0, |o| o.0))),
                _ => break,
            }
        }
        self.rows = numbers.end - 1;
        numbers
    }

    fn of(&self, number: i64) -> Option<Origin> {
        let after = self
            .stretches
            .partition_point(|(first, _)| *first <= number);
        follow(self.stretches[..after].last()?, number)
    }

    /// The file that all rows are from, if there is one.
    fn file(&self) -> Option<Origin> {
        let file = self.of(1)?.at_line(0);
        let is_there = |&(_, origin): &(i64, u64)| Origin(origin).at_line(0) == file;
        self.stretches.iter().all(is_there).then_some(file)
    }
}

fn follow(&(first, origin): &(i64, u64), number: i64) -> Option<Origin> {
    (origin != 0).then(|| Origin(origin + (number - first) as u64))
}

/// Runs `merge`. The host undoes what the search for a culprit leaves, as it does any failure.
pub fn merge(
    merge: &dyn Fn(&str) -> Result<()>,
    target: &Target,
    staging: &str,
    origins: &Origins,
) -> Result<()> {
    let Some(error) = attempt(&*target.session, || merge(staging))? else {
        return Ok(());
    };
    let mut suspects = 1..origins.rows + 1;
    // Merges the first half, and keeps it if it goes in, until one row is left.
    while error.kind == ErrorKind::Failed && !suspects.is_empty() && origins.of(1).is_some() {
        let half = suspects.start..suspects.start + (suspects.end - suspects.start + 1) / 2;
        let merge_half = || {
            target.with_staging(&target.columns, |some| {
                let (first, last) = (half.start, half.end - 1);
                let range = format!(" {NEW} WHERE {NEW}.{ROW_NUMBER} BETWEEN {first} AND {last}");
                target.execute(target.copy(some).text(" FROM ").table(staging).text(range))?;
                merge(some)
            })
        };
        match attempt(&*target.session, merge_half) {
            Ok(None) => suspects.start = half.end,
            Ok(Some(_)) if half.end - half.start > 1 => suspects = half,
            Ok(Some(again)) if again.message == error.message => {
                return Err(again.at(origins.of(half.start)));
            }
            _ => break,
        }
    }
    Err(error.at(origins.file()))
}
