//! Finds the header and the delimiter of a delimited file whose columns are known.

use std::sync::{Arc, Mutex};

use feedmill_fields::header::{MAX_TITLE_LINES, Names, differs};
use feedmill_fields::{MAX_COLUMNS, not_text};
use feedmill_plugin_api::stage::lock;
use feedmill_plugin_api::{Error, Result};

use crate::keys::too_many_columns;
use crate::layout::{Bounds, Format, Kind, Layout, Opening, Passed, Source, Split};
use crate::sample::{self, Lines};
use crate::scan::Dialect;
use crate::sniff;

/// A header that has all of the columns.
struct Header {
    text: Vec<u8>,
    dialect: Dialect,
    cells: Vec<String>,
    names: Vec<String>,
    places: Vec<usize>,
    /// As the last file with this header had it.
    layout: Option<Arc<Layout>>,
}

/// The line that was most like the header.
#[derive(Default)]
struct Nearest {
    /// How many of the columns it has.
    named: usize,
    line: u64,
    names: Vec<String>,
    text: Vec<u8>,
}

pub struct Headed {
    dialects: Vec<Dialect>,
    lines: Dialect,
    names: Names,
    header: bool,
    required: Option<usize>,
    /// Files of one feed mostly start alike, and then need no more than a comparison.
    latest: Mutex<Option<Header>>,
}

impl Headed {
    /// Of `dialects` that fit equally, the first is taken; if none shows its delimiter, the last.
    pub fn new(
        dialects: Vec<Dialect>,
        names: Names,
        header: bool,
        required: Option<usize>,
    ) -> Self {
        Self {
            lines: dialects[0].with(|syntax| {
                (syntax.delimiter, syntax.quote, syntax.escape) = (Vec::new(), None, None)
            }),
            dialects,
            names,
            header,
            required,
            latest: Mutex::new(None),
        }
    }

    /// The line at `start` as the header, if it is one.
    fn header_at(
        &self,
        dialects: &[Dialect],
        head: &[u8],
        start: usize,
        last: bool,
        line: u64,
        nearest: &mut Option<Nearest>,
    ) -> Result<Option<Header>> {
        let mut best: Option<Header> = None;
        for dialect in dialects {
            let Some((row, cells)) = dialect.cells(head, start, last) else {
                continue;
            };
            if cells.len() > MAX_COLUMNS {
                return Err(too_many_columns().line(line));
            }
            let names = sniff::names(&cells);
            let places = self.names.places(&names);
            let named = Names::named(&cells, &places);
            let text = &head[start..row.end];
            if nearest.as_ref().is_none_or(|known| named > known.named) {
                *nearest = Some(Nearest {
                    named,
                    line,
                    names: names.clone(),
                    text: text.to_vec(),
                });
            }
            let better = best
                .as_ref()
                .is_none_or(|best| cells.len() > best.cells.len() || best.cells.len() == 1);
            if let Some(places) = places
                .into_iter()
                .collect::<Option<_>>()
                .filter(|_| better && named > 0)
            {
                best = Some(Header {
                    text: text.to_vec(),
                    dialect: dialect.clone(),
                    cells,
                    names,
                    places,
                    layout: None,
                });
            }
        }
        Ok(best)
    }

    fn not_found(&self, nearest: Option<Nearest>) -> Error {
        let Nearest {
            named,
            line,
            names,
            text,
        } = nearest.unwrap_or_default();
        let Ok(text) = String::from_utf8(text) else {
            return not_text().line(line);
        };
        let start = format!("{text:.40}");
        let help = format!(
            "it starts with {start:?}; if it has no header, set `header = false`; \
             otherwise check the names and `delimiter`"
        );
        let error = self.names.not_found(&names, named, help);
        error.line(line)
    }

    /// Refuses to pass over a line that is a row like those under the header.
    fn check_title(&self, header: &Header, title: &[u8], mut lines: Lines) -> Result<()> {
        while let Some(Some(line)) = lines.next_filled(&self.lines, title, true) {
            let cells = header
                .dialect
                .cells(title, line.start, true)
                .unwrap_or_default()
                .1;
            let typed = self
                .names
                .columns
                .iter()
                .zip(&header.places)
                .filter(|(column, _)| !column.ty.is_text());
            let mut typed = typed
                .map(|(_, at)| cells.get(*at).is_some_and(|cell| sniff::is_value(cell)))
                .peekable();
            if cells.len() == header.cells.len()
                && cells.len() > 2
                && typed.peek().is_some()
                && typed.all(|is| is)
            {
                return Err(
                    Error::new("this line is above the header, but is like a row")
                        .help("to pass over it, set `skip`")
                        .line(line.number),
                );
            }
        }
        Ok(())
    }

    fn layout(&self, header: &Header, bounds: Bounds) -> Result<Arc<Layout>> {
        let mut asked = vec![false; header.names.len().max(bounds.filled)];
        header.places.iter().for_each(|at| asked[*at] = true);
        let unasked = (0..header.names.len().min(bounds.filled)).filter(|at| !asked[*at]);
        let unasked = self.names.unread(&header.cells, &header.names, unasked)?;
        let mut kind = Kind::new(Split::Scanned, bounds);
        kind.sources = header.places.iter().copied().map(Source::Field).collect();
        let mut layout = Layout::new(header.dialect.clone(), vec![kind]);
        if self.names.columns.iter().any(|column| !column.ty.is_text()) {
            layout.header.clone_from(&header.text);
        }
        let spaces = header
            .text
            .split(|byte| header.dialect.delimiter == [*byte])
            .skip(1);
        let spaces = spaces
            .filter(|cell| matches!(cell, [b' ', next, ..] if *next != b' '))
            .count();
        layout.spaced = spaces > 0 && spaces + 1 >= sniff::named_width(&header.cells);
        layout.note = (!unasked.is_empty())
            .then(|| format!("columns that were not read: {}", unasked.join(", ")));
        Ok(Arc::new(layout))
    }

    /// For a file with no header: the columns in their order.
    fn positional(&self, dialect: &Dialect) -> Header {
        Header {
            text: Vec::new(),
            dialect: dialect.clone(),
            cells: Vec::new(),
            names: Vec::new(),
            places: (0..self.names.columns.len()).collect(),
            layout: None,
        }
    }

    /// The dialect that gives the most of the first rows a fitting number of fields.
    fn fitting<'a>(&self, dialects: &'a [Dialect], rows: &[u8], last: bool) -> Result<&'a Dialect> {
        let width = self.names.columns.len();
        let fitting = self.required.unwrap_or(width).max(2)..=width + 1;
        let score = |dialect: &&Dialect| {
            let counts = sample::rows(dialect, rows, last)
                .take(8)
                .map(|row| row.fields);
            counts.fold((0, 0), |(fit, split), count| {
                (
                    fit + usize::from(fitting.contains(&count)),
                    split + usize::from(count > 1),
                )
            })
        };
        let fallback = &dialects[dialects.len() - 1];
        if let [given] = dialects
            && self.required.is_some_and(|least| least < 2)
            && width > 1
        {
            sniff::check_delimiter(given, rows, last)?;
        }
        let splitting = dialects
            .iter()
            .rev()
            .filter(|_| dialects.len() > 1 && width > 1);
        let best = splitting
            .map(|dialect| (score(&dialect), dialect))
            .max_by_key(|(score, _)| *score);
        Ok(best
            .filter(|(score, _)| score.1 > 0)
            .map_or(fallback, |(_, dialect)| dialect))
    }
}

impl Format for Headed {
    fn open(&self, head: &[u8], last: bool) -> Result<Option<Opening>> {
        let (mut lines, announced) = Lines::after_announcement(&self.dialects, head, last);
        let dialects = announced
            .as_ref()
            .map_or(&self.dialects[..], std::slice::from_ref);
        let (top, mut nearest) = (lines, None);
        let mut latest = lock(&self.latest);
        if announced
            .as_ref()
            .zip(latest.as_ref())
            .is_some_and(|(new, old)| new.delimiter != old.dialect.delimiter)
        {
            *latest = None;
        }
        let (header, line) = loop {
            let line = match lines.next_filled(&self.lines, head, last) {
                None => return Ok(None),
                Some(Some(_)) if self.names.columns.is_empty() => return Err(differs()),
                Some(Some(line)) if line.number <= MAX_TITLE_LINES || nearest.is_none() => line,
                Some(_) if nearest.is_some() => return Err(self.not_found(nearest)),
                Some(_) => {
                    let header = self.positional(&dialects[0]);
                    let layout =
                        self.layout(&header, Bounds::new(1, header.places.len().max(1)))?;
                    let passed = if self.header {
                        lines.passed()
                    } else {
                        top.passed()
                    };
                    return Ok(Some(Opening { layout, passed }));
                }
            };
            if !self.header {
                let dialect = self.fitting(dialects, &head[line.start..], last)?;
                latest.take_if(|known| known.dialect.delimiter != dialect.delimiter);
                break (latest.get_or_insert_with(|| self.positional(dialect)), line);
            }
            let text = &head[line.start..line.end];
            if latest.as_ref().is_none_or(|known| known.text != text) {
                let Some(found) =
                    self.header_at(dialects, head, line.start, last, line.number, &mut nearest)?
                else {
                    continue;
                };
                *latest = Some(found);
            }
            if let Some(header) = &mut *latest {
                break (header, line);
            }
        };
        let mut passed = top.passed();
        if self.header {
            let Some(row) = header.dialect.row(head, line.start, last, &mut |_| {}) else {
                return Ok(None);
            };
            self.check_title(header, &head[..line.start], top)?;
            passed = Passed {
                bytes: row.next,
                lines: line.number - 1 + u64::from(row.lines),
                skipped: line.number - 1,
            };
            if let Some(next) = sample::after_underline(&header.dialect, head, row.next, last) {
                (passed.bytes, passed.lines) = (next, passed.lines + 1);
                passed.skipped += 1;
            }
        }
        let reach = |columns: usize| {
            header
                .places
                .iter()
                .take(columns)
                .max()
                .map_or(1, |at| at + 1)
        };
        let least = self.required.map(reach);
        let width = reach(usize::MAX).max(sniff::named_width(&header.cells));
        let bounds = sample::bounds(
            &header.dialect,
            &head[passed.bytes..],
            last,
            width,
            header.cells.len(),
            least,
        );
        let known = header
            .layout
            .take()
            .filter(|layout| layout.kinds[0].bounds == bounds);
        let layout = known
            .map_or_else(|| self.layout(header, bounds), Ok)
            .map_err(|error| error.line(line.number))?;
        header.layout = Some(layout.clone());
        Ok(Some(Opening { layout, passed }))
    }
}
