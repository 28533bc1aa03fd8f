//! Cuts a file into pieces at row boundaries, which can then be read in any order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use feedmill_fields::{Decoded, Encoding, MAX_ROW_BYTES, refuse_other_formats};
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::{Error, Origin, Result};

use crate::buffer::Buffer;
use crate::layout::{Format, Layout};
use crate::scan::{Dialect, Table};

/// How much of a file its format sees at first. It does not depend on the size of a part.
pub const HEAD_BYTES: usize = 128 << 10;
/// What some DOS programs put after the last line.
const END_MARK: u8 = 0x1A;

/// How a reader takes text from its files.
#[derive(Clone)]
pub struct Framing {
    pub encoding: Encoding,
    pub skip: u64,
    pub skip_last: usize,
    /// Finds the lines that those count.
    pub lines: Dialect,
}

/// Whole rows of one file, in a [`Buffer`].
pub struct Piece {
    pub range: Range<usize>,
    /// Of its first row.
    pub origin: Origin,
    pub layout: Arc<Layout>,
    /// For each kind, its latest line before this piece, if some kind carries fields.
    pub latest: Vec<Vec<u8>>,
    /// The lines before and after the file's rows, counted by its first and last piece.
    pub leading: u64,
    pub trailing: u64,
}

/// A file's text, from the start of the next piece.
pub struct Source {
    decoded: Decoded,
    /// What was read and given back.
    ahead: VecDeque<u8>,
    exhausted: bool,
    /// Where in the buffer the next piece starts, while its first bytes are there.
    start: Option<usize>,
    origin: Origin,
    leading: u64,
}

impl Source {
    pub fn new(input: Arc<dyn Input>, framing: &Framing) -> Self {
        Self {
            origin: Origin(input.origin().0 + 1),
            decoded: Decoded::new(input, framing.encoding),
            ahead: VecDeque::new(),
            exhausted: false,
            start: None,
            leading: 0,
        }
    }

    /// Reads until the buffer has `wanted` bytes of this file. Gives where they start, where they
    /// end short of the trailer, and whether the file ends there.
    fn fill(&mut self, buffer: &mut Buffer, wanted: usize, framing: &Framing) -> Result<View> {
        let start = *self.start.get_or_insert(buffer.len());
        let missing = (start + wanted).saturating_sub(buffer.len());
        if missing > 0 && !(self.exhausted && self.ahead.is_empty()) {
            let read = buffer.fill(missing, |room| {
                let kept = self.ahead.len().min(missing);
                std::io::Read::read_exact(&mut self.ahead, &mut room[..kept])?;
                Ok(kept + self.decoded.read(&mut room[kept..])?)
            })?;
            self.exhausted |= read < missing;
        }
        let last = self.exhausted && self.ahead.is_empty();
        let mut end = buffer.len();
        if let [rows @ .., END_MARK] = buffer[start..].trim_ascii_end() {
            end = start + rows.len();
        }
        let (length, trailing) = trailer(&buffer[start..end], framing);
        Ok(View {
            range: start..start + length,
            last,
            trailing,
        })
    }

    /// Calls `take` with ever more text, until it makes something of it.
    fn grow<T>(
        &mut self,
        buffer: &mut Buffer,
        mut wanted: usize,
        framing: &Framing,
        mut take: impl FnMut(&[u8], &View) -> Result<Option<T>>,
    ) -> Result<(T, View)> {
        const MOST: usize = MAX_ROW_BYTES + HEAD_BYTES;
        loop {
            let view = self.fill(buffer, wanted, framing)?;
            let taken = take(&buffer[..view.range.end], &view).map_err(|mut error| {
                let line = error
                    .line
                    .take()
                    .map_or(0, |line| self.origin.line() + line - 1);
                error.at(self.origin.at_line(line))
            });
            match taken? {
                Some(taken) => return Ok((taken, view)),
                None if wanted < MOST && !view.last => wanted = MOST.min(wanted * 4),
                None => {
                    let limit = MAX_ROW_BYTES >> 20;
                    return Err(Error::new(format!(
                        "the row is longer than the limit of {limit} MiB"
                    ))
                    .help("if rows end in some other way, set `row_end`")
                    .at(self.origin));
                }
            }
        }
    }

    /// Ends the buffer at `end`, and keeps what follows for later.
    fn give_back(&mut self, buffer: &mut Buffer, end: usize) {
        self.ahead.extend(&buffer[end..]);
        self.ahead.rotate_right(buffer.len() - end);
        buffer.remove(end..buffer.len());
        self.start = None;
    }

    /// Passes over `skip` lines, and gives the start of the rest to `read`.
    pub fn head<T>(
        &mut self,
        buffer: &mut Buffer,
        framing: &Framing,
        mut read: impl FnMut(&[u8], bool) -> Result<Option<T>>,
    ) -> Result<T> {
        let first = buffer.len();
        while self.leading < framing.skip {
            let left = framing.skip - self.leading;
            let ((next, rows, lines), _) =
                self.grow(buffer, HEAD_BYTES, framing, |bytes, view| {
                    let (mut next, mut rows, mut lines) = (view.range.start, 0, 0);
                    while rows < left
                        && let Some(row) = framing.lines.row(bytes, next, view.last, &mut |_| {})
                    {
                        (next, rows, lines) = (row.next, rows + 1, lines + u64::from(row.lines));
                    }
                    Ok((rows > 0 || view.last && view.range.is_empty())
                        .then_some((next, rows, lines)))
                })?;
            buffer.remove(first..next);
            self.leading += rows;
            self.origin.0 += lines;
            if rows == 0 {
                break;
            }
        }
        let head = self.grow(buffer, HEAD_BYTES, framing, |bytes, view| {
            let head = &bytes[view.range.clone()];
            refuse_other_formats(head)?;
            let first = framing.lines.row(head, 0, view.last, &mut |_| {});
            if first.is_some_and(|row| row.end == head.len())
                && memchr::memchr2(b'\r', b'\n', head.trim_ascii_start()).is_some()
            {
                return Err(Error::new(
                    "the file has line breaks, but no `row_end` that ends a row",
                )
                .help("with no `row_end`, LF, CRLF and CR all end a row"));
            }
            read(head, view.last)
        });
        Ok(head?.0)
    }
}

struct View {
    range: Range<usize>,
    last: bool,
    /// How many lines follow the range.
    trailing: u64,
}

/// Where the last `skip_last` lines that are not blank start, and how many lines follow. More
/// text can only move that place on.
fn trailer(text: &[u8], framing: &Framing) -> (usize, u64) {
    let (mut end, mut lines, mut left) = (text.len(), 0, framing.skip_last);
    while left > 0 && end > 0 {
        let after_row_end = |at| Some(at + framing.lines.row_end_at(&text[at..])?);
        let start = (0..end)
            .rev()
            .filter_map(after_row_end)
            .find(|next| *next < end);
        let start = start.unwrap_or(0);
        let line = framing.lines.row(&text[..end], start, true, &mut |_| {});
        let line = &text[start..line.map_or(end, |row| row.end)];
        left -= usize::from(!line.trim_ascii().is_empty());
        (end, lines) = (start, lines + 1);
    }
    (end, lines)
}

pub struct Cutter {
    source: Source,
    layout: Arc<Layout>,
    latest: Vec<Vec<u8>>,
    pub done: bool,
}

impl Cutter {
    /// Reads the start of a file into `buffer`, which the first [`cut`](Self::cut) must get too.
    pub fn open(
        input: Arc<dyn Input>,
        buffer: &mut Buffer,
        framing: &Framing,
        format: &dyn Format,
    ) -> Result<Self> {
        let mut source = Source::new(input, framing);
        let opening = source.head(buffer, framing, |head, last| format.open(head, last))?;
        source.start = source.start.map(|start| start + opening.passed.bytes);
        source.origin.0 += opening.passed.lines;
        source.leading += opening.passed.skipped;
        Ok(Self {
            source,
            layout: opening.layout,
            latest: Vec::new(),
            done: false,
        })
    }

    /// Adds about `bytes` of whole rows to `buffer`.
    pub fn cut(&mut self, buffer: &mut Buffer, bytes: usize, framing: &Framing) -> Result<Piece> {
        let dialect = &self.layout.dialect;
        let ((end, lines), view) = self.source.grow(buffer, bytes, framing, |text, view| {
            let Range { start, end } = view.range;
            if view.last && end - start <= bytes {
                return Ok(Some((end, 0)));
            }
            let passed = dialect.pass(text, start, start + bytes, view.last);
            Ok((passed.next as usize > start).then_some((passed.next as usize, passed.lines)))
        })?;
        self.done = view.last && end == view.range.end;
        let piece = Piece {
            range: view.range.start..end,
            origin: self.source.origin,
            layout: self.layout.clone(),
            latest: self.latest.clone(),
            leading: std::mem::take(&mut self.source.leading),
            trailing: if self.done { view.trailing } else { 0 },
        };
        if !self.done {
            self.source.origin.0 += u64::from(lines);
            self.source.give_back(buffer, end);
            if self.layout.carries() {
                self.remember(buffer, piece.range.start);
            }
        }
        Ok(piece)
    }

    /// Keeps the latest line of each kind.
    fn remember(&mut self, text: &[u8], mut start: usize) {
        let mut table = Table::default();
        self.layout.dialect.scan(text, start, &mut table);
        let mut latest = vec![None; self.layout.kinds.len()];
        let mut marked = table.marks.iter().map(|(row, _)| *row).peekable();
        for (number, (row, end)) in table.rows().iter().zip(&*table.ends).enumerate() {
            let line = &text[start..*end as usize];
            let is_row = marked.next_if_eq(&number).is_none() && !line.trim_ascii().is_empty();
            if let Some(kind) = self.layout.kind_of(line).filter(|_| is_row) {
                latest[kind] = Some(line);
            }
            start = row.next as usize;
        }
        self.latest.resize(latest.len(), Vec::new());
        for (kept, line) in self.latest.iter_mut().zip(latest) {
            if let Some(line) = line {
                line.clone_into(kept);
            }
        }
    }
}
