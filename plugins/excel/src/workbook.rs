//! The rows of one sheet, whatever the workbook's format.

use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};

use calamine::{
    Data, DataRef, Ods, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsb, Xlsx, XlsxError,
};
use feedmill_fields::MAX_COLUMNS;
use feedmill_plugin_api::host::{self, Input};
use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::cell::Cell;

const LARGEST_FILE: u64 = 1 << 30;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Choice {
    Number(usize),
    Name(String),
}

/// A row that is not blank.
#[derive(Default)]
pub struct Row {
    /// From 1, as the sheet shows it.
    pub number: u64,
    /// Those that hold something, each with its column from 0.
    pub cells: Vec<(usize, Cell)>,
}

trait Bytes: Read + Seek {}
impl<T: Read + Seek> Bytes for T {}

pub struct Workbook(Sheets<Box<dyn Bytes>>);

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::new(format!("this workbook cannot be read: {error}"))
}

impl Workbook {
    /// Goes by the file's content, since its ending is often wrong.
    pub fn open(input: &Arc<dyn Input>) -> Result<Self> {
        let mut unpacked = Vec::new();
        if input.size().is_none() {
            (host::Reader(input.reopen()?).take(LARGEST_FILE + 1)).read_to_end(&mut unpacked)?;
        }
        if input.size().unwrap_or(unpacked.len() as u64) > LARGEST_FILE {
            return Err(Error::new("a workbook may have 1 GiB at most"));
        }
        let unpacked: Arc<[u8]> = unpacked.into();
        let bytes = || -> Box<dyn Bytes> {
            match input.size() {
                Some(size) => Box::new(BufReader::new(Ranges {
                    input: input.clone(),
                    size,
                    at: 0,
                })),
                None => Box::new(Cursor::new(unpacked.clone())),
            }
        };
        let mut magic = Vec::new();
        bytes().take(4).read_to_end(&mut magic)?;
        if magic.is_empty() {
            return Err(Error::new("an empty file is no workbook"));
        }
        if !matches!(&magic[..], b"PK\x03\x04" | b"\xD0\xCF\x11\xE0") {
            let help = "if it is text with the ending of a workbook, read it with `delimited`";
            return Err(Error::new("this is no xlsx, xlsb, xls or ods workbook").help(help));
        }
        Ok(Self(match Xlsx::new(bytes()) {
            Ok(book) => Sheets::Xlsx(book),
            Err(XlsxError::Password) => return Err(Error::new("this workbook has a password")),
            Err(_) if magic[0] != b'P' => Sheets::Xls(Xls::new(bytes()).map_err(damaged)?),
            Err(error) => (Xlsb::new(bytes()).map(Sheets::Xlsb).ok())
                .or_else(|| Ods::new(bytes()).map(Sheets::Ods).ok())
                .ok_or_else(|| damaged(error))?,
        }))
    }

    /// The name of the sheet to read and, if it was not chosen, those of the others.
    pub fn sheet(&self, choice: Option<&Choice>) -> Result<(String, Vec<String>)> {
        let sheets = self.0.sheets_metadata();
        let names = || sheets.iter().map(|sheet| sheet.name.as_str());
        let found = match choice {
            Some(Choice::Name(name)) => {
                let same = |known: &&str| known.trim().to_lowercase() == name.trim().to_lowercase();
                let found = names()
                    .find(|known| known == name)
                    .or_else(|| names().find(same));
                found.ok_or_else(|| Error::unknown("sheet", name, names()))?
            }
            Some(Choice::Number(number)) => {
                names().nth(number.wrapping_sub(1)).ok_or_else(|| {
                    Error::new(format!(
                        "there is no sheet {number}, only 1 to {}",
                        sheets.len()
                    ))
                })?
            }
            None => {
                let mut shown = (sheets.iter())
                    .filter(|s| s.typ == SheetType::WorkSheet && s.visible == SheetVisible::Visible)
                    .map(|sheet| sheet.name.clone());
                let first = shown
                    .next()
                    .ok_or_else(|| Error::new("this workbook shows no sheet"))?;
                return Ok((first, shown.collect()));
            }
        };
        Ok((found.to_owned(), Vec::new()))
    }

    /// The name of each sheet, and whether it is hidden, if they hold nothing but values.
    pub fn plain_sheets(&mut self) -> Result<Vec<(String, bool)>> {
        let sheets = self.0.sheets_metadata().to_vec();
        let Sheets::Xlsx(book) = &mut self.0 else {
            return Err(Error::new("only an xlsx workbook can be added to"));
        };
        for sheet in &sheets {
            let lost = |what| {
                Error::new(format!(
                    "the sheet `{}` {what}, which would be lost",
                    sheet.name
                ))
                .help("write the rows to a workbook of their own")
            };
            if sheet.typ != SheetType::WorkSheet {
                return Err(lost("is a chart or a macro"));
            }
            let mut cells = book.worksheet_cells_reader(&sheet.name).map_err(damaged)?;
            while let Some(found) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
                if found.formula.is_some() {
                    return Err(lost("has a formula").line(u64::from(found.pos.0) + 1));
                }
            }
        }
        Ok(sheets
            .into_iter()
            .map(|it| (it.name, it.visible != SheetVisible::Visible))
            .collect())
    }

    /// Gives each row to `take`, until that returns false. xlsx and xlsb are read as streams.
    pub fn rows(&mut self, sheet: &str, take: &mut dyn FnMut(Row) -> Result<bool>) -> Result<()> {
        let mut row = Row::default();
        let mut add = |(number, column): (u32, u32), cell: Option<Cell>| {
            let (number, column) = (u64::from(number) + 1, column as usize);
            let Some(cell) = cell else { return Ok(true) };
            if number < row.number || column >= MAX_COLUMNS {
                return Err(damaged("a cell is out of place").line(number));
            }
            if number > row.number {
                let cells = Vec::with_capacity(row.cells.len());
                let whole = std::mem::replace(&mut row, Row { number, cells });
                if !whole.is_blank() && !take(whole)? {
                    return Ok(false);
                }
            }
            row.cells.push((column, cell));
            Ok(true)
        };
        match &mut self.0 {
            Sheets::Xlsx(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
                while let Some(found) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
                    let cell = match found.value {
                        DataRef::Empty if found.formula.is_some() => Some(Cell::Uncalculated),
                        value => Cell::new(value.into()),
                    };
                    if !add(found.pos, cell)? {
                        return Ok(());
                    }
                }
            }
            Sheets::Xlsb(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
                while let Some(found) = cells.next_cell().map_err(damaged)? {
                    if !add(
                        found.get_position(),
                        Cell::new(found.get_value().clone().into()),
                    )? {
                        return Ok(());
                    }
                }
            }
            book => {
                let range: calamine::Range<Data> = book.worksheet_range(sheet).map_err(damaged)?;
                let (top, left) = range.start().unwrap_or_default();
                for (down, across, data) in range.used_cells() {
                    if !add(
                        (top + down as u32, left + across as u32),
                        Cell::new(data.clone()),
                    )? {
                        return Ok(());
                    }
                }
            }
        }
        if !row.is_blank() {
            take(row)?;
        }
        Ok(())
    }
}

impl Row {
    /// The first column in which any of `rows` has a cell.
    pub fn left(rows: &[Row]) -> usize {
        let firsts = rows.iter().filter_map(|row| Some(row.cells.first()?.0));
        firsts.min().unwrap_or(0)
    }

    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|(_, cell)| cell.is_blank())
    }

    /// How many columns there are up to its last cell.
    pub fn reach(&self) -> usize {
        self.cells.iter().map(|(at, _)| at + 1).max().unwrap_or(0)
    }

    /// The text of each column from A on.
    pub fn spelled(&self) -> Vec<String> {
        let mut texts = vec![String::new(); self.reach()];
        for (at, cell) in &self.cells {
            texts[*at] = cell.spelled();
        }
        texts
    }
}

struct Ranges {
    input: Arc<dyn Input>,
    size: u64,
    at: u64,
}

impl Read for Ranges {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read_at(self.at, buffer)?;
        self.at += count as u64;
        Ok(count)
    }
}

impl Seek for Ranges {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.size.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
