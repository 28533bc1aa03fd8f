//! The functions that measure, cut and respell text. Positions count characters, from 1.

use std::ops::Range;
use std::sync::Arc;

use feedmill_fields::cells::copy;
use feedmill_plugin_api::arrow::buffer::OffsetBuffer;
use feedmill_plugin_api::arrow::{ArrayRef, StringArray};
use feedmill_plugin_api::{Error, Result};

use super::{Arguments, at_least};
use crate::bind::Site;
use crate::cast::{convert, to_text};
use crate::kernel::{Call, simd};
use crate::node::Node;
use crate::types::Ty;

/// The most bytes in a text that `REPLICATE` or `REPLACE` makes.
const MAX_BYTES: usize = 16 << 20;

#[inline(always)]
pub fn within_limit(bytes: usize) -> Result<()> {
    match bytes <= MAX_BYTES {
        true => Ok(()),
        false => Err(Error::new("the text would be longer than 16 MiB")),
    }
}

#[inline(always)]
fn starts_character(byte: u8) -> bool {
    byte as i8 >= -0x40
}

/// How many characters start in `bytes`.
#[inline]
pub fn characters(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| starts_character(**byte)).count()
}

/// Finds characters in a column's data. In ASCII they are its bytes.
#[derive(Clone, Copy)]
struct Characters<'a> {
    data: &'a [u8],
    ascii: bool,
}

impl Characters<'_> {
    /// Where the first `count` characters of `text` end.
    #[inline(always)]
    fn after(self, mut text: Range<usize>, count: usize) -> usize {
        if self.ascii {
            return text.start + count.min(text.end - text.start);
        }
        let end = text.end;
        text.by_ref()
            .filter(|at| starts_character(self.data[*at]))
            .nth(count)
            .unwrap_or(end)
    }

    /// Where the last `count` characters of `text` start.
    #[inline(always)]
    fn before(self, text: Range<usize>, count: usize) -> usize {
        if self.ascii || count == 0 {
            return text.end - count.min(text.end - text.start);
        }
        let start = text.start;
        text.rev()
            .filter(|at| starts_character(self.data[*at]))
            .nth(count - 1)
            .unwrap_or(start)
    }
}

/// The part of each row's text that `part` picks.
#[inline(always)]
fn cut(
    call: &mut Call,
    part: impl Fn(Characters, usize, Range<usize>) -> Result<Range<usize>>,
) -> Result<ArrayRef> {
    let texts = call.texts(0);
    let (data, ascii) = (texts.data, texts.all().is_ascii());
    call.each_text(texts.size(call.rows), |row, out| {
        texts.copy(
            part(Characters { data, ascii }, row, texts.range(row))?,
            out,
        );
        Ok(())
    })
}

pub fn left(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text, length] = arguments.take()?;
    Ok(site.call(
        site.text(text)?,
        [site.count(length)?],
        Ty::TEXT,
        4,
        |call| {
            let lengths = call.numbers(1);
            cut(call, |characters, row, text| {
                Ok(text.start..characters.after(text, at_least(lengths.get(row), 0, "length")?))
            })
        },
    ))
}

pub fn right(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text, length] = arguments.take()?;
    Ok(site.call(
        site.text(text)?,
        [site.count(length)?],
        Ty::TEXT,
        4,
        |call| {
            let lengths = call.numbers(1);
            cut(call, |characters, row, text| {
                Ok(
                    characters.before(text.clone(), at_least(lengths.get(row), 0, "length")?)
                        ..text.end,
                )
            })
        },
    ))
}

pub fn substring(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text, start, length] = arguments.take()?;
    let (text, others) = (site.text(text)?, [site.count(start)?, site.count(length)?]);
    Ok(site.call(text, others, Ty::TEXT, 4, |call| {
        let (starts, lengths) = (call.numbers(1), call.numbers(2));
        cut(call, |characters, row, text| {
            let start = characters.after(text.clone(), at_least(starts.get(row), 1, "start")? - 1);
            Ok(start..characters.after(start..text.end, at_least(lengths.get(row), 0, "length")?))
        })
    }))
}

/// Spaces only: tabs and line ends stay.
pub fn trim<const START: bool, const END: bool>(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text] = arguments.take()?;
    Ok(site.call(site.text(text)?, [], Ty::TEXT, 4, |call| {
        cut(call, |Characters { data, .. }, _, mut text| {
            while START && !text.is_empty() && data[text.start] == b' ' {
                text.start += 1;
            }
            while END && !text.is_empty() && data[text.end - 1] == b' ' {
                text.end -= 1;
            }
            Ok(text)
        })
    }))
}

pub fn length(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text] = arguments.take()?;
    Ok(site.call(site.text(text)?, [], Ty::I4, 1, |call| {
        let texts = call.texts(0);
        let (starts, ends) = (&texts.offsets[..call.rows], &texts.offsets[1..]);
        let (mut lengths, _) = simd::zip(starts, ends, |start, end| (end - start, true));
        if !texts.all().is_ascii() {
            // Each byte that continues a character takes one off its row.
            let (continuing, mut row) =
                (simd::test(texts.all(), |byte| !starts_character(byte)), 0);
            for at in continuing.set_indices() {
                while ends[row] <= starts[0] + at as i32 {
                    row += 1;
                }
                lengths[row] -= 1;
            }
        }
        call.finish(lengths)
    }))
}

pub fn upper(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text] = arguments.take()?;
    Ok(site.call(site.text(text)?, [], Ty::TEXT, 2, |call| {
        recase(
            call,
            |byte| byte.to_ascii_uppercase(),
            |c| single(c, c.to_uppercase()),
        )
    }))
}

pub fn lower(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text] = arguments.take()?;
    Ok(site.call(site.text(text)?, [], Ty::TEXT, 2, |call| {
        recase(
            call,
            |byte| byte.to_ascii_lowercase(),
            |c| single(c, c.to_lowercase()),
        )
    }))
}

/// As in SSIS, one character never becomes two: `ß` has no capital.
fn single(original: char, mut recased: impl ExactSizeIterator<Item = char>) -> char {
    (recased.len() == 1)
        .then(|| recased.next())
        .flatten()
        .unwrap_or(original)
}

fn recase(call: &mut Call, ascii: impl Fn(u8) -> u8, other: fn(char) -> char) -> Result<ArrayRef> {
    let texts = call.texts(0);
    let (mut bytes, all_ascii) = simd::map(texts.all(), |byte| (ascii(byte), byte.is_ascii()));
    if !all_ascii {
        // Nearly every character keeps its length, and so is changed where it stands.
        for at in simd::test(texts.all(), |byte| byte >= 0xC0).set_indices() {
            let old = &mut bytes[at..at + texts.all()[at].leading_ones() as usize];
            let new = str::from_utf8(old)
                .ok()
                .and_then(|text| text.chars().next())
                .map(other);
            let Some(new) = new.filter(|new| new.len_utf8() == old.len()) else {
                return call.each_text(bytes.len(), |row, out| {
                    texts.get(row).chars().for_each(|c| push(out, other(c)));
                    Ok(())
                });
            };
            new.encode_utf8(old);
        }
    }
    let first = texts.offsets[0];
    let (offsets, _) = simd::map(texts.offsets, move |offset| (offset - first, true));
    Ok(Arc::new(StringArray::try_new(
        OffsetBuffer::new(offsets.into()),
        bytes.into(),
        call.nulls(),
    )?))
}

fn push(out: &mut Vec<u8>, c: char) {
    out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
}

pub fn sort_key(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text] = arguments.take()?;
    Ok(site.call(site.text(text)?, [], Ty::TEXT, 32, |call| {
        let texts = call.texts(0);
        call.each_text(4 * texts.all().len(), |row, out| {
            crate::operators::collation::key(texts.get(row)).for_each(|c| push(out, c));
            Ok(())
        })
    }))
}

pub fn reverse(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text] = arguments.take()?;
    Ok(site.call(site.text(text)?, [], Ty::TEXT, 8, |call| {
        let texts = call.texts(0);
        // Backwards, the whole column holds each of its rows backwards.
        let mut mirror = texts.all().to_vec();
        mirror.reverse();
        let (ascii, end) = (mirror.is_ascii(), texts.offsets[call.rows] as usize);
        call.each_text(mirror.len(), |row, out| {
            match (texts.get(row), texts.range(row)) {
                (text, range) if ascii || text.is_ascii() => {
                    copy(&mirror, end - range.end..end - range.start, out)
                }
                (text, _) => text.chars().rev().for_each(|c| push(out, c)),
            }
            Ok(())
        })
    }))
}

pub fn replicate(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text, times] = arguments.take()?;
    Ok(site.call(
        site.text(text)?,
        [site.count(times)?],
        Ty::TEXT,
        8,
        |call| {
            let (texts, times) = (call.texts(0), call.numbers(1));
            call.each_text(texts.size(call.rows), |row, out| {
                let text = texts.get(row).as_bytes();
                let bytes =
                    text.len()
                        .saturating_mul(at_least(times.get(row), 0, "number of times")?);
                within_limit(bytes)?;
                match text {
                    [byte] => out.resize(out.len() + bytes, *byte),
                    _ => out.extend(text.iter().cycle().take(bytes)),
                }
                Ok(())
            })
        },
    ))
}

pub fn code_point(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text] = arguments.take()?;
    Ok(site.call(site.text(text)?, [], Ty::I4, 2, |call| {
        let texts = call.texts(0);
        let points = call.collect(|row| Ok(texts.get(row).chars().next().map_or(-1, |c| c as i32)));
        call.only(simd::test(&points, |point| point >= 0));
        call.finish(points)
    }))
}

/// A negative number shows the bits of its type.
pub fn hex(site: &Site, arguments: Arguments) -> Result<Node> {
    let [integer] = arguments.take()?;
    let integer = site.integer(integer)?;
    let mask = match integer.ty {
        Ty::Int(integer) => u64::MAX >> (64 - integer.bits),
        _ => u64::MAX,
    };
    Ok(to_text::spelled(
        site,
        convert(site, integer, Ty::Decimal(20, 0))?,
        move |n: i128, out| {
            let n = n as u64 & mask;
            let digit = |nth: u32| b"0123456789ABCDEF"[(n >> (nth * 4)) as usize & 15];
            out.extend((0..=n.checked_ilog2().unwrap_or(0) / 4).rev().map(digit));
        },
    ))
}
