//! The rows that wait for one workbook, from all the stages and items that write it.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::sync::Mutex;

use feedmill_plugin_api::database::Spool;
use feedmill_plugin_api::host::{Closer, OutputFile};
use feedmill_plugin_api::prelude::*;

use super::failure;
use super::sheet::{self, MAX_ROWS, Sheet};
use super::value::{self, Formats};
use crate::workbook::Workbook;

/// A loop may have many workbooks under way.
const HELD_BYTES: usize = 1 << 20;

pub struct Book {
    file: Arc<dyn OutputFile>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It has the sheets that the file came with, whose rows are in temporary files.
    workbook: rust_xlsxwriter::Workbook,
    has_taken_over: bool,
    sheets: Vec<Sheet>,
    targets: Vec<Target>,
    /// For each batch: its target, and whether it is still wanted.
    batches: Vec<(usize, bool)>,
    marks: HashMap<u64, (Vec<Sheet>, usize)>,
    latest_mark: u64,
}

/// Rows that have the same columns, and go to the same places.
struct Target {
    sheet: usize,
    columns: Arc<[Column]>,
    places: Vec<usize>,
    rows: Spool,
}

impl Book {
    pub fn new(file: Arc<dyn OutputFile>) -> Self {
        let state = Mutex::default();
        Self { file, state }
    }

    /// Takes in what the file holds, if it was there or has been finished for a commit.
    pub fn take_over(self: &Arc<Self>, path: &str, host: &Host) -> Result<()> {
        let was_done = std::mem::replace(&mut stage::lock(&self.state).has_taken_over, true);
        if was_done || self.file.written() == 0 {
            return Ok(());
        }
        // Opening the file has the host close it, with no sheets yet, and let go of this.
        let mut earlier = Workbook::open(&host.open(path)?)?;
        self.file.attach(self.clone());
        let (state, formats) = (&mut *stage::lock(&self.state), Formats::new());
        for (name, is_hidden) in earlier.plain_sheets()? {
            let to = state.workbook.add_worksheet_with_constant_memory();
            to.set_name(&name).map_err(failure)?.set_hidden(is_hidden);
            state
                .sheets
                .push(Sheet::copy(&name, &mut earlier, to, &formats, host)?);
        }
        host.note("a workbook that is added to keeps its values, and not its formatting");
        Ok(())
    }

    /// Gives the number of the target for such rows.
    pub fn admit(&self, name: &str, columns: &Arc<[Column]>, has_header: bool) -> Result<usize> {
        let State {
            sheets, targets, ..
        } = &mut *stage::lock(&self.state);
        let known = sheets
            .iter()
            .position(|it| it.name.to_lowercase() == name.to_lowercase());
        let sheet = known.unwrap_or(sheets.len());
        sheets.extend(known.is_none().then(|| Sheet::new(name)));
        let places = sheets[sheet].places(columns, has_header)?;
        let is_alike =
            |it: &Target| (it.sheet, &it.columns, &it.places) == (sheet, columns, &places);
        Ok(targets.iter().position(is_alike).unwrap_or_else(|| {
            let (columns, rows) = (columns.clone(), Spool::with_memory(HELD_BYTES));
            targets.push(Target {
                sheet,
                columns,
                places,
                rows,
            });
            targets.len() - 1
        }))
    }

    pub fn add(&self, target: usize, batch: Batch) -> Result<()> {
        let state = &mut *stage::lock(&self.state);
        let sheet = &mut state.sheets[state.targets[target].sheet];
        let room = MAX_ROWS.saturating_sub(sheet.rows) as usize;
        if batch.rows() > room {
            return Err(Error::new(format!(
                "the sheet `{}` is full, with {MAX_ROWS} rows",
                sheet.name
            ))
            .at(batch.origin(room))
            .help("`split` the rows among sheets, or use `write-csv` or `write-parquet`"));
        }
        sheet.rows += batch.rows() as u32;
        state.targets[target].rows.push(batch.with_origins(None))?;
        state.batches.push((target, true));
        Ok(())
    }
}

impl Closer for Book {
    fn mark(&self) -> u64 {
        let state = &mut *stage::lock(&self.state);
        state.latest_mark += 1;
        let mark = (state.sheets.clone(), state.batches.len());
        state.marks.insert(state.latest_mark, mark);
        state.latest_mark
    }

    fn rewind(&self, mark: u64) -> Result<()> {
        let state = &mut *stage::lock(&self.state);
        if let Some((sheets, batches)) = state.marks.remove(&mark) {
            state.sheets = sheets;
            state.batches[batches..]
                .iter_mut()
                .for_each(|it| it.1 = false);
        }
        Ok(())
    }

    fn release(&self, mark: u64) {
        stage::lock(&self.state).marks.remove(&mark);
    }

    fn close(&self) -> Result<()> {
        if stage::lock(&self.state).sheets.is_empty() {
            return Ok(());
        }
        let State {
            mut workbook,
            mut sheets,
            mut targets,
            batches,
            ..
        } = std::mem::take(&mut *stage::lock(&self.state));
        let formats = Formats::new();
        for (at, sheet) in sheets.iter_mut().enumerate() {
            if at == workbook.worksheets().len() {
                let to = workbook.add_worksheet_with_constant_memory();
                to.set_name(&sheet.name).map_err(failure)?;
                let first = targets.iter().find(|it| it.sheet == at).into_iter();
                sheet::set_widths(
                    to,
                    first
                        .flat_map(|it| it.columns.iter())
                        .map(|it| value::width(it.ty))
                        .collect(),
                )?;
            }
            sheet.write_header(workbook.worksheet_from_index(at).map_err(failure)?)?;
        }
        for (target, is_wanted) in batches {
            let Target {
                sheet,
                columns,
                places,
                rows,
            } = &mut targets[target];
            let Some(batch) = rows.pop()?.filter(|_| is_wanted) else {
                continue;
            };
            let (to, sheet) = (
                workbook.worksheet_from_index(*sheet).map_err(failure)?,
                &mut sheets[*sheet],
            );
            for row in 0..batch.rows() {
                for ((array, column), place) in batch.columns().iter().zip(&**columns).zip(&*places)
                {
                    formats.write(to, sheet.written, *place, Value::at(array, column.ty, row))?;
                }
                sheet.written += 1;
            }
        }
        self.file.clear()?;
        let mut writer = BufWriter::with_capacity(1 << 16, Writer(&*self.file));
        workbook.save_to_writer(&mut writer).map_err(failure)?;
        Ok(writer.flush()?)
    }
}

struct Writer<'a>(&'a dyn OutputFile);

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(self.0.write(bytes).map(|()| bytes.len())?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
