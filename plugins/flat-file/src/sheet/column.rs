//! Picks one column's fields out of the rows.

use feedmill_fields::{Fields, Span};

use super::{Record, Sheet};
use crate::buffer::Buffer;
use crate::layout::{Source, Split};
use crate::scan::Dialect;

impl Sheet {
    /// The fields of one column, with their quotes, escapes and padding undone.
    pub fn column(&mut self, output: usize, column: usize) -> Fields<'_> {
        let (rows, ends, spans) = (&self.outputs[output], &*self.table.ends, &mut self.spans);
        let mut copies = Vec::new();
        spans.resize(rows.records.len(), Span::NULL);
        for stretch in rows
            .stretches
            .iter()
            .filter(|stretch| !stretch.rows.is_empty())
        {
            let kinds = &stretch.layout.kinds;
            let (kind, field, records) = match kinds[output].sources[column] {
                Source::Field(field) => (output, field, &rows.records[..]),
                Source::Carried { kind, field } => {
                    let carried = rows.carried.iter().find(|(known, _)| *known == kind);
                    (kind, field, carried.map_or(&[][..], |(_, records)| records))
                }
            };
            let records = &records[stretch.rows.clone()];
            let (dialect, quoted) = match &kinds[kind].split {
                Split::Scanned => (Some(&stretch.layout.dialect), stretch.quoted),
                Split::Delimited(dialect) => (Some(&**dialect), true),
                Split::Widths(_) => (None, false),
            };
            let gap = dialect.map_or(0, |dialect| dialect.delimiter.len());
            let (spans, bytes) = (&mut spans[stretch.rows.clone()], self.buffer.padded());
            pick(records, field, gap, ends, spans);
            if stretch.layout.spaced && field > 0 {
                for span in spans
                    .iter_mut()
                    .filter(|span| span.of(bytes).starts_with(b" "))
                {
                    // A quote after a space may be data, so that space stays for `unquote`.
                    if span.of(bytes).get(1).copied() != stretch.layout.dialect.quote
                        || span.len() == 1
                    {
                        *span = Span::new(span.start() + 1, span.end());
                    }
                }
            }
            match dialect {
                None if stretch.layout.padded.contains(&field) => {}
                None => spans
                    .iter_mut()
                    .for_each(|span| *span = trimmed(*span, bytes)),
                Some(dialect) if quoted || dialect.escape.is_some() => {
                    let own;
                    let escaped = match kind == output {
                        true => &stretch.escaped,
                        false => {
                            own = escaped_rows(records);
                            &own
                        }
                    };
                    unquote(dialect, escaped, spans, &self.buffer, &mut copies);
                }
                Some(_) => {}
            }
        }
        self.buffer.append(&copies);
        Fields {
            bytes: self.buffer.padded(),
            spans,
            utf8: self.utf8,
        }
    }
}

/// On its own, so that all it needs stays in registers.
#[inline(never)]
fn pick(records: &[Record], field: usize, gap: usize, ends: &[u32], spans: &mut [Span]) {
    for (slot, record) in spans.iter_mut().zip(records) {
        *slot = span(*record, field, gap, ends);
    }
}

/// With no branch, since which rows are short is hard to predict.
#[inline(always)]
pub(super) fn span(record: Record, field: usize, gap: usize, ends: &[u32]) -> Span {
    let present = field < usize::from(record.count);
    let found = match field.checked_sub(1) {
        None => ends
            .get(record.first as usize)
            .map(|end| Span::new(record.start as usize, *end as usize)),
        Some(before) => {
            let at = record.first as usize + before;
            let pair = ends.get(at..at + 2);
            pair.map(|pair| Span::between(pair[0].wrapping_add(gap as u32), pair[1]))
        }
    };
    std::hint::select_unpredictable(present, found.unwrap_or(Span::NULL), Span::NULL)
}

/// The rows that have more to undo than a pair of quotes around a field.
pub(super) fn escaped_rows(records: &[Record]) -> Vec<u32> {
    let (mut rows, mut count) = (vec![0; records.len()], 0);
    // With no branch, since which rows they are is hard to predict.
    for (record, row) in records.iter().zip(0..) {
        rows[count] = row;
        count += usize::from(record.escaped);
    }
    rows.truncate(count);
    rows
}

#[inline]
fn trimmed(span: Span, bytes: &[u8]) -> Span {
    const SPACES: u64 = u64::from_le_bytes([b' '; 8]);
    let (start, mut end) = (span.start(), span.end());
    // Padding goes eight bytes at a time, which saves a guess at where it ends.
    while let Some(last) = bytes[..end].last_chunk() {
        let spaces = (u64::from_le_bytes(*last) ^ SPACES).leading_zeros() as usize / 8;
        end = start.max(end - spaces);
        if spaces < 8 || end == start {
            break;
        }
    }
    let kept = bytes[start..end].trim_ascii_start();
    Span::new(
        end - kept.len(),
        end - kept.len() + kept.trim_ascii_end().len(),
    )
}

/// Values that must be copied go to `copies`, which will follow the `buffer`.
fn unquote(
    dialect: &Dialect,
    escaped: &[u32],
    spans: &mut [Span],
    buffer: &Buffer,
    copies: &mut Vec<u8>,
) {
    let bytes = buffer.padded();
    let undo = |&row: &u32| {
        let span = spans[row as usize];
        dialect.may_change(span.of(bytes)).then(|| {
            let (value, copied) = dialect.unquote(bytes, span, copies);
            (row, value.moved(if copied { buffer.len() } else { 0 }))
        })
    };
    let undone: Vec<(u32, Span)> = escaped.iter().filter_map(undo).collect();
    if let Some(quote) = dialect.quote {
        strip_quotes(quote, bytes, spans);
    }
    for (row, value) in undone {
        spans[row as usize] = value;
    }
}

#[inline(never)]
fn strip_quotes(quote: u8, bytes: &[u8], spans: &mut [Span]) {
    let opens = |span: &Span| bytes.get(span.start()) == Some(&quote);
    // Most columns of a file with quotes have none.
    let first = spans.iter().position(opens).unwrap_or(spans.len());
    for span in &mut spans[first..] {
        *span = span.inside_quotes(opens(span) & (span.len() > 1));
    }
}
