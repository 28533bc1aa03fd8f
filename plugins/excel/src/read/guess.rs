//! Works out the types of a sheet's columns, from all of its cells.

use feedmill_fields::{Builder, Profile, Profiler, Verdict};
use feedmill_plugin_api::config::Config;
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;

use super::table::{self, Rows};
use super::{Excel, header, placed};
use crate::cell::Cell;

/// `keys` are those of `excel` that are known already, and `open` opens file number `at`.
pub fn guess(
    files: usize,
    open: &dyn Fn(usize) -> Result<Arc<dyn Input>>,
    keys: Config,
) -> Result<Vec<Verdict>> {
    let keys: Excel = keys.read()?;
    let spelling = keys.spelling(None);
    let profiler = Profiler::new(&spelling)?;
    let (mut columns, mut profiles) = (Vec::new(), Vec::new());
    for at in 0..files {
        let input = open(at)?;
        let mut observe = || {
            if columns.is_empty() {
                columns = header::columns(&input, &keys)?;
                profiles = vec![Profile::default(); columns.len()];
            }
            table::read(&input, &keys, &columns, &mut |rows| {
                let origins = rows
                    .rows
                    .iter()
                    .map(|row| input.origin().at_line(row.number).0);
                let origins: Vec<u64> = origins.collect();
                for (profile, texts) in profiles.iter_mut().zip(texts(&rows, &keys, columns.len()))
                {
                    profiler.observe(profile, texts.fields(), &origins);
                }
                Ok(())
            })
        };
        observe().map_err(|error| placed(error, &*input))?;
    }
    let verdict =
        |(profile, column): (Profile, &Column)| profile.verdict(&column.name).beside(&spelling);
    Ok(profiles.into_iter().zip(&columns).map(verdict).collect())
}

/// Each column as a file of text would have it.
fn texts(rows: &Rows, keys: &Excel, count: usize) -> Vec<Builder> {
    let (mut columns, mut cells) = (vec![Builder::default(); count], vec![None; count]);
    for row in &rows.rows {
        rows.place(row, &mut cells);
        for (column, cell) in columns.iter_mut().zip(&mut cells) {
            let text = match (cell.take(), &keys.decimal) {
                (Some(cell @ Cell::Number(_)), Some(mark)) => cell.spelled().replace('.', mark),
                (cell, _) => cell.map(Cell::spelled).unwrap_or_default(),
            };
            column.push(text.as_bytes());
        }
    }
    columns
}
