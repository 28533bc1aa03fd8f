//! Sorts the rows of a part: by kind if they are sound, else as skipped or damaged.

mod column;
mod split;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use feedmill_fields::Span;
use feedmill_plugin_api::{Error, Origin};

use self::split::{check_count, split, stray_quote};
use crate::buffer::Buffer;
use crate::cut::Piece;
use crate::layout::{Bounds, Kind, Layout, Source, Split};
use crate::scan::{Dialect, Mark, Table, Totals};

/// A row, and where its fields are in the list of ends.
#[derive(Clone, Copy, Default)]
struct Record {
    start: u32,
    end: u32,
    first: u32,
    count: u16,
    escaped: bool,
}

/// The rows that one piece gives one output.
pub struct Stretch {
    pub rows: Range<usize>,
    layout: Arc<Layout>,
    quoted: bool,
    /// Those of them that have escapes.
    escaped: Vec<u32>,
}

/// The sound rows of one kind.
#[derive(Default)]
pub struct Rows {
    records: Vec<Record>,
    /// For each kind that it carries from, the latest record before each row.
    carried: Vec<(usize, Vec<Record>)>,
    pub origins: Vec<u64>,
    /// One for each piece.
    pub stretches: Vec<Stretch>,
}

impl Rows {
    pub fn fewest_fields(&self) -> usize {
        let counts = self.records.iter().map(|record| usize::from(record.count));
        counts.min().unwrap_or(usize::MAX)
    }
}

#[derive(Default)]
pub struct Skipped {
    pub blank: u64,
    pub comments: u64,
    pub headers: u64,
}

pub struct Sheet {
    buffer: Buffer,
    table: Table,
    keep_blank: bool,
    utf8: bool,
    /// For each kind, its latest record, or why that is of no use.
    latest: Vec<Result<Record, &'static str>>,
    spans: Vec<Span>,
    pub outputs: Vec<Rows>,
    pub damaged: Vec<Error>,
    pub skipped: Skipped,
}

thread_local! {
    static SPARE: Cell<Table> = Cell::default();
}

impl Drop for Sheet {
    fn drop(&mut self) {
        if self.buffer.len() <= 4 << 20 {
            SPARE.set(std::mem::take(&mut self.table));
        }
    }
}

impl Sheet {
    pub fn new<'a>(
        buffer: Buffer,
        pieces: impl Iterator<Item = &'a Piece>,
        keep_blank: bool,
    ) -> Self {
        let mut sheet = Self {
            utf8: simdutf8::basic::from_utf8(&buffer).is_ok(),
            buffer,
            table: SPARE.take(),
            keep_blank,
            latest: Vec::new(),
            spans: Vec::new(),
            outputs: Vec::new(),
            damaged: Vec::new(),
            skipped: Skipped::default(),
        };
        sheet.table.ends.truncate(0);
        pieces.for_each(|piece| sheet.add(piece));
        sheet
    }

    fn add(&mut self, piece: &Piece) {
        let layout = &piece.layout;
        self.outputs.resize_with(layout.kinds.len(), Rows::default);
        self.latest.clear();
        if layout.carries() {
            self.latest.resize(
                layout.kinds.len(),
                Err("no line of the kind that it carries from comes before it"),
            );
            for (kind, line) in piece
                .latest
                .iter()
                .enumerate()
                .filter(|(_, line)| !line.is_empty())
            {
                let line = self.buffer.append(line);
                let record = split(
                    &layout.kinds[kind],
                    &self.buffer,
                    line,
                    &mut self.table.ends,
                );
                self.latest[kind] = record.map_err(|_| DAMAGED_CARRIER);
            }
        }
        let quoted = self.sort(layout, &layout.dialect, piece.range.clone(), piece.origin);
        for rows in &mut self.outputs {
            let from = rows.stretches.last().map_or(0, |stretch| stretch.rows.end);
            rows.stretches.push(Stretch {
                rows: from..rows.records.len(),
                layout: layout.clone(),
                quoted,
                escaped: column::escaped_rows(&rows.records[from..]),
            });
        }
    }

    /// Tells whether any field may be quoted.
    fn sort(
        &mut self,
        layout: &Layout,
        dialect: &Dialect,
        range: Range<usize>,
        origin: Origin,
    ) -> bool {
        let mut before = Totals {
            next: range.start as u32,
            fields: self.table.ends.len() as u32,
            ..Totals::default()
        };
        dialect.scan(&self.buffer[..range.end], range.start, &mut self.table);
        let (quoted, count) = (self.table.quoted, self.table.rows().len());
        let mut marks = std::mem::take(&mut self.table.marks).into_iter().peekable();
        let mut number = 0;
        while number < count {
            if let [kind] = &layout.kinds[..]
                && matches!(kind.split, Split::Scanned)
            {
                let unmarked = marks.peek().map_or(count, |(row, _)| *row);
                number += self.take_plain(layout, number..unmarked, &mut before, origin);
            }
            let Some(&row) = self.table.rows().get(number) else {
                break;
            };
            let (record, fields) = record(before, row, &self.table.ends);
            let origin = Origin(origin.0 + u64::from(before.lines));
            let sorted = match marks.next_if(|(row, _)| *row == number) {
                None => self.take(layout, record, fields, origin),
                Some((_, Mark::StrayQuote)) => Err(stray_quote(layout.dialect.multiline)),
                Some((_, Mark::Comment)) => {
                    self.skipped.comments += 1;
                    Ok(())
                }
            };
            let joins_lines = dialect.multiline && row.lines - before.lines > 1;
            match sorted {
                Err(_) if joins_lines && self.take_lines(layout, record, origin) => {}
                Err(error) => self
                    .damaged
                    .push(error.at(origin).text(self.text_of(record))),
                Ok(()) => {}
            }
            (before, number) = (row, number + 1);
        }
        quoted
    }

    /// Takes rows for as long as there is nothing to say about them, and counts those.
    fn take_plain(
        &mut self,
        layout: &Layout,
        rows: Range<usize>,
        before: &mut Totals,
        origin: Origin,
    ) -> usize {
        let Bounds {
            least,
            filled,
            most,
        } = layout.kinds[0].bounds;
        let (ends, bytes): (&[u32], &[u8]) = (&self.table.ends, self.buffer.padded());
        let gap = layout.dialect.delimiter.len();
        let Rows {
            records, origins, ..
        } = &mut self.outputs[0];
        let may_head = [*layout.header.first().unwrap_or(&MARK[0]), MARK[0]];
        let (had, mut last) = (records.len(), *before);
        records.reserve(rows.len());
        origins.reserve(rows.len());
        for &row in &self.table.rows()[rows] {
            let (record, fields) = record(last, row, ends);
            let (start, end) = (record.start as usize, record.end as usize);
            let first_end = ends[record.first as usize] as usize;
            let has_text = (first_end > start) & (bytes[start] > b' ');
            let overfull = fields > filled
                && ends[record.first as usize + filled - 1] as usize + (fields - filled) * gap
                    != end;
            if !(least..=most).contains(&fields)
                || overfull
                || (!has_text && is_blank(record, fields, gap, ends, bytes))
                || ((bytes[start] == MARK[0]) | (end - start == layout.header.len())
                    && may_head.contains(&bytes[start])
                    && is_header(&bytes[start..end], layout))
            {
                break;
            }
            records.push(record);
            origins.push(origin.0 + u64::from(last.lines));
            last = row;
        }
        *before = last;
        records.len() - had
    }

    /// Takes or skips a row, or says what is wrong with it.
    fn take(
        &mut self,
        layout: &Layout,
        mut record: Record,
        fields: usize,
        origin: Origin,
    ) -> Result<(), Error> {
        let (line, gap) = (
            record.start as usize..record.end as usize,
            layout.dialect.delimiter.len(),
        );
        let (bytes, ends) = (&*self.buffer, &mut self.table.ends);
        let blank = is_blank(record, fields, gap, ends, bytes);
        if blank && !self.keep_blank {
            self.skipped.blank += 1;
            return Ok(());
        }
        if !blank && is_header(&bytes[line.clone()], layout) {
            self.skipped.headers += 1;
            return Ok(());
        }
        let Some(at) = layout.kind_of(&bytes[line.clone()]) else {
            return self.take_unknown(layout, record);
        };
        let kind = &layout.kinds[at];
        if !matches!(kind.split, Split::Scanned) && !blank {
            let split = split(kind, bytes, line, ends);
            if let Some(latest) = self.latest.get_mut(at) {
                *latest = split.as_ref().copied().map_err(|_| DAMAGED_CARRIER);
            }
            record = split?;
        } else if blank && layout.kinds[0].bounds.most > 1 {
            record.count = 0;
        } else if !blank {
            check_count(kind.bounds, record, fields, gap, ends, bytes)?;
        }
        let rows = &mut self.outputs[at];
        if !self.latest.is_empty() {
            for source in &kind.sources {
                if let Source::Carried { kind, .. } = *source {
                    self.latest[kind].map_err(Error::new)?;
                    if rows.carried.iter().all(|(known, _)| *known != kind) {
                        rows.carried.push((kind, Vec::new()));
                    }
                }
            }
            for (kind, records) in &mut rows.carried {
                records.push(self.latest[*kind].unwrap_or_default());
            }
        }
        rows.records.push(record);
        rows.origins.push(origin.0);
        Ok(())
    }

    /// A line of no kind is blank if it has nothing but the delimiters of some kind.
    #[cold]
    fn take_unknown(&mut self, layout: &Layout, record: Record) -> Result<(), Error> {
        let line = self.text_of(record);
        let splits_to_blanks = |kind: &Kind| match &kind.split {
            Split::Delimited(dialect) => line
                .split(&*String::from_utf8_lossy(&dialect.delimiter))
                .all(|field| field.trim().is_empty()),
            _ => false,
        };
        if !self.keep_blank && layout.kinds.iter().any(splits_to_blanks) {
            self.skipped.blank += 1;
            return Ok(());
        }
        Err(Error::new("the line starts with no kind's `prefix`")
            .value(line.chars().take(20).collect::<String>())
            .help("add its kind to `kinds`; one with no `columns` is only counted"))
    }

    /// A stray quote that a later one happens to close joins good rows into one bad one. If the
    /// lines after its first are rows in their own right, this sorts them one by one.
    #[cold]
    fn take_lines(&mut self, layout: &Layout, record: Record, origin: Origin) -> bool {
        let dialect = layout.dialect.with(|syntax| syntax.multiline = false);
        let (range, bounds) = (
            record.start as usize..record.end as usize,
            layout.kinds[0].bounds,
        );
        let mut table = Table::default();
        dialect.scan(&self.buffer[..range.end], range.start, &mut table);
        let counts = table
            .rows()
            .windows(2)
            .map(|pair| (pair[1].fields - pair[0].fields) as usize);
        let later = counts.len();
        let fitting = counts
            .filter(|count| (bounds.least..=bounds.most).contains(count))
            .count();
        if 2 * fitting <= later || fitting * (bounds.least.max(1) - 1) < 2 {
            return false;
        }
        // The rows of the outer scan are still in use, but its ends must grow.
        std::mem::swap(&mut table.ends, &mut self.table.ends);
        let mut outer = std::mem::replace(&mut self.table, table);
        self.sort(layout, &dialect, range, origin);
        outer.ends = std::mem::take(&mut self.table.ends);
        self.table = outer;
        true
    }

    fn text_of(&self, record: Record) -> String {
        String::from_utf8_lossy(&self.buffer[record.start as usize..record.end as usize]).into()
    }

    pub fn is_utf8(&self) -> bool {
        self.utf8
    }

    /// A row as it is in its file.
    pub fn text(&self, output: usize, row: usize) -> String {
        self.text_of(self.outputs[output].records[row])
    }
}

/// Files that were joined end to end keep the byte order mark before each one's header.
const MARK: &[u8] = "\u{feff}".as_bytes();

#[inline]
fn is_header(line: &[u8], layout: &Layout) -> bool {
    !layout.header.is_empty() && line.strip_prefix(MARK).unwrap_or(line) == layout.header
}

const DAMAGED_CARRIER: &str = "the line that it carries from is damaged";

#[inline(always)]
fn record(before: Totals, row: Totals, ends: &[u32]) -> (Record, usize) {
    let fields = (row.fields - before.fields) as usize;
    let record = Record {
        start: before.next,
        end: ends[row.fields as usize - 1],
        first: before.fields,
        count: fields as u16,
        escaped: row.escapes != before.escapes,
    };
    (record, fields)
}

fn is_blank(record: Record, fields: usize, gap: usize, ends: &[u32], bytes: &[u8]) -> bool {
    let mut start = record.start as usize;
    ends[record.first as usize..][..fields].iter().all(|end| {
        let field = &bytes[std::mem::replace(&mut start, *end as usize + gap)..*end as usize];
        field.iter().all(u8::is_ascii_whitespace)
    })
}
