//! Splits a line into the fields of its kind, and words what is wrong with a row.

use std::ops::Range;

use feedmill_fields::not_text;
use feedmill_plugin_api::Error;

use super::Record;
use super::column::span;
use crate::layout::{Bounds, Kind, Split};
use crate::scan::Ends;

/// `multiline` says that the quote may be closed on a later line.
pub(super) fn stray_quote(multiline: bool) -> Error {
    Error::new("a field opens with a quote, and no quote closes it").help(match multiline {
        true => r#"if quotes are data, set `quote = ""`; if a backslash escapes them, set `escape = '\'`"#,
        false => r#"if quotes are data, set `quote = ""`; only `delimited` reads a value that spans lines"#,
    })
}

pub(super) fn check_count(
    bounds: Bounds,
    record: Record,
    fields: usize,
    gap: usize,
    ends: &[u32],
    bytes: &[u8],
) -> Result<(), Error> {
    let Bounds {
        least,
        filled,
        most,
    } = bounds;
    let is_empty = |field| {
        span(record, field, gap, ends)
            .of(bytes)
            .trim_ascii()
            .is_empty()
    };
    if (least..=most).contains(&fields) && (filled..fields).all(is_empty) {
        return Ok(());
    }
    let help = match fields {
        _ if str::from_utf8(&bytes[record.start as usize..record.end as usize]).is_err() => {
            return Err(not_text());
        }
        1 => {
            "check `delimiter`; `skip`, `skip_last` and `comment` pass over lines that are not rows"
        }
        _ if fields < least => {
            "`ragged` with `required` reads short rows; `skip_last` passes over a trailer"
        }
        _ if filled == 1 => "if the first line is a title, set `skip`; otherwise set `delimiter`",
        _ if (filled..fields).all(is_empty) => {
            "the row ends in spare delimiters, or a value that holds one lacks its quotes"
        }
        _ => "a value that holds the delimiter needs quotes",
    };
    let wanted = match fields < least {
        true if least < filled => format!("at least {least}"),
        true => least.to_string(),
        false if least < filled => format!("at most {filled}"),
        false if fields <= most => format!("values in only {filled}"),
        false => most.to_string(),
    };
    let plural = if fields == 1 { "" } else { "s" };
    Err(Error::new(format!(
        "the row has {fields} field{plural}, and should have {wanted}"
    ))
    .help(help))
}

/// Finds the fields of one line.
pub(super) fn split(
    kind: &Kind,
    bytes: &[u8],
    line: Range<usize>,
    ends: &mut Ends,
) -> Result<Record, Error> {
    let first = ends.len();
    let mut record = Record {
        start: line.start as u32,
        end: line.end as u32,
        first: first as u32,
        ..Record::default()
    };
    match &kind.split {
        Split::Scanned => ends.push(line.end),
        Split::Widths(widths) => split_widths(widths, kind.bounds.least, bytes, line, ends)?,
        Split::Delimited(dialect) => {
            let row = dialect.row(&bytes[..line.end], line.start, true, &mut |end| {
                ends.push(end)
            });
            record.escaped = row
                .filter(|row| row.mark.is_none())
                .ok_or_else(|| stray_quote(false))?
                .escaped;
            let (fields, gap) = (ends.len() - first, dialect.delimiter.len());
            record.count = fields as u16;
            check_count(kind.bounds, record, fields, gap, ends, bytes)?;
        }
    }
    record.count = (ends.len() - first) as u16;
    Ok(record)
}

/// The first `required` fields must be whole.
fn split_widths(
    widths: &[usize],
    required: usize,
    bytes: &[u8],
    line: Range<usize>,
    ends: &mut Ends,
) -> Result<(), Error> {
    let wide = match bytes[line.clone()].is_ascii() {
        true => None,
        false => Some(simdutf8::basic::from_utf8(&bytes[line.clone()]).map_err(|_| not_text())?),
    };
    let length = || wide.map_or(line.len(), |text| text.chars().count());
    let mut at = line.start;
    for (field, &width) in widths.iter().enumerate() {
        let taken = match wide.map(|text| &text[at - line.start..]) {
            None => Some(width).filter(|width| *width <= line.end - at),
            Some(rest) => (rest.char_indices().map(|(at, _)| at))
                .chain([rest.len()])
                .nth(width),
        };
        if taken.is_none() && field < required {
            let least: usize = widths[..required].iter().sum();
            return Err(Error::new(format!(
                "the line has {} characters, and should have at least {least}",
                length()
            ))
            .help(
                "`required` says how many columns must be whole; `skip_last` passes over a trailer",
            ));
        }
        at = taken.map_or(line.end, |taken| at + taken);
        ends.push(at);
    }
    if widths.is_empty() || bytes[at..line.end].trim_ascii().is_empty() {
        return Ok(());
    }
    let most: usize = widths.iter().sum();
    Err(Error::new(format!(
        "the line has {} characters, and its columns take {most}",
        length()
    ))
    .help("a last column with no `width` takes the rest of the line"))
}
