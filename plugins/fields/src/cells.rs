//! The way back, for writers: columns as text, and their joining into rows.
//!
//! Each column is spelled in a loop of its own type. Text that needs no quotes is not copied
//! until the rows are joined.

use std::borrow::Cow;
use std::ops::Range;

use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::arrow::types::*;
use feedmill_plugin_api::arrow::{Array, ArrowPrimitiveType};
use feedmill_plugin_api::{Error, Result, Type, Value, text};

/// A cell up to this long is copied as one block of this size, which takes no call and no loop.
pub const BLOCK: usize = 32;

/// Appends a range of `data`.
#[inline(always)]
pub fn copy(data: &[u8], range: Range<usize>, out: &mut Vec<u8>) {
    let length = range.end - range.start;
    match data[range.start..].first_chunk::<BLOCK>() {
        Some(block) if length <= BLOCK => {
            let end = out.len() + length;
            out.extend_from_slice(block);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&data[range]),
    }
}

/// The text of each row of one column.
pub struct Cells<'a> {
    data: Cow<'a, [u8]>,
    offsets: Cow<'a, [i32]>,
}

impl<'a> Cells<'a> {
    /// The plain spelling of each value. That of a NULL is arbitrary.
    pub fn of(array: &'a dyn Array, ty: Type) -> Result<Self> {
        if let Some(texts) = array.as_string_opt::<i32>() {
            return Ok(Self {
                data: texts.value_data().into(),
                offsets: texts.value_offsets().into(),
            });
        }
        match ty {
            _ if array.logical_null_count() == array.len() => Self::build(array.len(), |_, _| {}),
            Type::TinyInt => Self::each::<UInt8Type>(array, text::write_integer),
            Type::SmallInt => Self::each::<Int16Type>(array, text::write_integer),
            Type::Int => Self::each::<Int32Type>(array, text::write_integer),
            Type::BigInt => Self::each::<Int64Type>(array, text::write_integer),
            Type::Real => Self::each::<Float32Type>(array, text::write_float),
            Type::Float => Self::each::<Float64Type>(array, text::write_float),
            Type::Decimal(_, scale) => Self::each::<Decimal128Type>(array, |out, units| {
                text::write_decimal(out, units, scale);
            }),
            Type::Date => Self::each::<Date32Type>(array, text::write_date),
            Type::Time => Self::each::<Int64Type>(array, text::write_time),
            Type::Timestamp => Self::each::<Int64Type>(array, text::write_timestamp),
            Type::TimestampTz => Self::each::<Int64Type>(array, text::write_timestamptz),
            _ => Self::build(array.len(), |row, out| Value::at(array, ty, row).write(out)),
        }
    }

    fn each<T: ArrowPrimitiveType>(
        array: &dyn Array,
        write: impl Fn(&mut Vec<u8>, T::Native),
    ) -> Result<Self> {
        let array = array.as_primitive::<T>();
        let (values, nulls) = (array.values(), array.nulls());
        Self::build(values.len(), |row, out| {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                write(out, values[row]);
            }
        })
    }

    /// `write` appends the text of a row.
    pub fn build(rows: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Result<Self> {
        let mut data = Vec::with_capacity(rows * 12 + BLOCK);
        let mut offsets = vec![0; rows + 1];
        for (row, end) in offsets[1..].iter_mut().enumerate() {
            write(row, &mut data);
            *end = data.len() as i32;
        }
        if i32::try_from(data.len()).is_err() {
            return Err(Error::new("one column of a batch exceeds 2 GiB as text"));
        }
        Ok(Self {
            data: data.into(),
            offsets: offsets.into(),
        })
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.data[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    /// Appends the text of a row.
    #[inline]
    pub fn copy(&self, row: usize, out: &mut Vec<u8>) {
        copy(
            &self.data,
            self.offsets[row] as usize..self.offsets[row + 1] as usize,
            out,
        );
    }

    /// For each row, whether it holds any of `bytes`; `None` if no row does.
    pub fn holding(&self, bytes: &[u8]) -> Option<Vec<bool>> {
        let (mut rows, base) = (None, self.offsets[0] as usize);
        for some in bytes.chunks(3) {
            let (middle, last, mut row) = (some[some.len() / 2], some[some.len() - 1], 0);
            for at in memchr::memchr3_iter(some[0], middle, last, self.all()) {
                while self.offsets[row + 1] as usize <= base + at {
                    row += 1;
                }
                rows.get_or_insert_with(|| vec![false; self.offsets.len() - 1])[row] = true;
            }
        }
        rows
    }

    /// The text of all rows, end to end.
    pub fn all(&self) -> &[u8] {
        &self.data[self.offsets[0] as usize..self.offsets[self.offsets.len() - 1] as usize]
    }

    /// Whether the empty cells are just the NULLs of `array`.
    pub fn empty_only_where_null(&self, array: &dyn Array) -> bool {
        let pairs = self.offsets.iter().zip(&self.offsets[1..]);
        let empty = pairs.filter(|(start, end)| start == end).count();
        empty == array.null_count()
            && array.nulls().is_none_or(|nulls| {
                let mut rows = 0..nulls.len();
                rows.all(|row| nulls.is_valid(row) | (self.offsets[row] == self.offsets[row + 1]))
            })
    }
}

/// Row after row, with `delimiter` between its cells and `row_end` after the last.
pub fn join(columns: &[Cells], rows: usize, delimiter: &[u8], row_end: &[u8]) -> Vec<u8> {
    let mut fields: Vec<(&[u8], &[i32], &[u8])> = (columns.iter())
        .map(|cells| (&cells.data[..], &cells.offsets[..], delimiter))
        .collect();
    if let Some(last) = fields.last_mut() {
        last.2 = row_end;
    }
    let ends: usize = fields.iter().map(|(_, _, end)| end.len() * rows).sum();
    let size = ends + columns.iter().map(|c| c.all().len()).sum::<usize>();
    let (mut out, mut at) = (vec![0; size + BLOCK], 0);
    for row in 0..rows {
        for &(data, offsets, after) in &fields {
            let (start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
            match data.get(start..start + BLOCK) {
                Some(block) if end - start <= BLOCK => out[at..at + BLOCK].copy_from_slice(block),
                _ => copy_exactly(&data[start..end], &mut out[at..]),
            }
            at += end - start;
            match after {
                [byte] => out[at] = *byte,
                _ => copy_exactly(after, &mut out[at..]),
            }
            at += after.len();
        }
    }
    out.truncate(size);
    out
}

/// Out of line, or the compiler merges it with the block copy into one call for both.
#[inline(never)]
fn copy_exactly(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}
