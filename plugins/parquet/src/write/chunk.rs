//! One column of one row group: the choice of its encoding, and its statistics.

use std::hash::Hash;

use feedmill_plugin_api::arrow::buffer::ToByteSlice;
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::sixteen_bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::bits::{self, Word};
use super::dictionary::{Dictionary, worthwhile};
use super::pages::{Chunk, Pages};
use super::piece::{Piece, Strings, Values};
use super::schema::Layout;

/// A least or greatest value longer than this is left out of the footer.
const LONGEST_BOUND: usize = 128;

pub struct Gathered {
    pub layout: Arc<Layout>,
    pub column: usize,
    pub pieces: Vec<Piece>,
}

impl Gathered {
    pub fn encode(self) -> Result<Chunk> {
        let descriptor = self.layout.schema.column(self.column);
        let physical = descriptor.physical_type();
        let mut pages = Pages::new(descriptor, self.layout.codec, &self.pieces);
        let (mut narrow, mut wide, mut strings) = (Vec::new(), Vec::new(), Vec::new());
        for piece in &self.pieces {
            match &piece.values {
                Values::Narrow(values) => narrow.push(&values[..]),
                Values::Wide(values) => wide.push(&values[..]),
                Values::Strings(values) => strings.push(values),
            }
        }
        let (narrow, wide) = (narrow.concat(), wide.concat());
        let statistics = match physical {
            Physical::BOOLEAN => {
                pages.data(Encoding::PLAIN, |values, _, out| {
                    let size = out.len() + values.len().div_ceil(8);
                    bits::pack(&narrow[values], 1, out);
                    out.truncate(size);
                })?;
                let bounds = bits::bounds(&narrow).map(|(a, b)| (a == 1, b == 1));
                Statistics::Boolean(self.statistics(bounds))
            }
            Physical::INT32 => {
                Statistics::Int32(self.statistics(words(&narrow, self.layout.delta, &mut pages)?))
            }
            Physical::INT64 => {
                Statistics::Int64(self.statistics(words(&wide, self.layout.delta, &mut pages)?))
            }
            Physical::FLOAT => {
                words(&narrow, false, &mut pages)?;
                let floats = narrow
                    .iter()
                    .map(|&bits| f32::from_bits(bits as u32).into());
                let (bounds, nans) = float_bounds(floats);
                let bounds = bounds.map(|(least, most)| (least as f32, most as f32));
                Statistics::Float(self.statistics(bounds).with_nan_count(Some(nans)))
            }
            Physical::DOUBLE => {
                words(&wide, false, &mut pages)?;
                let (bounds, nans) = float_bounds(wide.iter().map(|&b| f64::from_bits(b as u64)));
                Statistics::Double(self.statistics(bounds).with_nan_count(Some(nans)))
            }
            Physical::BYTE_ARRAY => {
                Statistics::ByteArray(self.statistics(self.strings(&strings, true, &mut pages)?))
            }
            _ => {
                let bounds = self.strings(&strings, false, &mut pages)?;
                let bounds = bounds.map(|(least, most)| (least.into(), most.into()));
                Statistics::FixedLenByteArray(self.statistics(bounds))
            }
        };
        pages.finish(statistics)
    }

    fn statistics<T>(&self, bounds: Option<(T, T)>) -> ValueStatistics<T> {
        let nulls: usize = self.pieces.iter().map(|p| p.rows - p.count()).sum();
        let (least, most) = bounds.unzip();
        ValueStatistics::new(least, most, None, Some(nulls as u64), false)
    }

    /// Writes the pages of byte arrays, and gives their bounds.
    fn strings(
        &self,
        pieces: &[&Strings],
        with_lengths: bool,
        pages: &mut Pages,
    ) -> Result<Option<(ByteArray, ByteArray)>> {
        let count: usize = pieces.iter().map(|piece| piece.len()).sum();
        let size: usize = self.pieces.iter().map(Piece::plain_size).sum();
        let most = worthwhile(count, size / count.max(1), size * 3 / 4);
        let signed = matches!(self.layout.columns[self.column].ty, Type::Decimal(..));
        let mut bounds = StringBounds::new(signed);
        if let Some(dictionary) = Dictionary::of_strings(pieces, most) {
            let entries = || dictionary.entries.iter().map(|entry| (*entry, entry.len()));
            let mut page = Vec::new();
            plain(entries(), with_lengths, &mut page);
            bounds.widen(entries());
            pages.dictionary(&dictionary, &page)?;
        } else {
            pages.data(Encoding::PLAIN, |_, range, out| {
                for piece in &pieces[range] {
                    plain(piece.tails(), with_lengths, out);
                    bounds.widen(piece.tails());
                }
            })?;
        }
        Ok(bounds.finish())
    }
}

/// Writes the pages of numbers in their smallest encoding, and gives their bounds.
fn words<T: Word + Hash>(values: &[T], delta: bool, pages: &mut Pages) -> Result<Option<(T, T)>> {
    let plain_size = size_of_val(values);
    let delta_size = delta.then(|| delta_size(values));
    let delta_size = delta_size.filter(|&size| size < plain_size * 7 / 8);
    // Plain values gain the most from compression.
    let budget = delta_size.unwrap_or(plain_size * 3 / 4);
    let most = worthwhile(values.len(), size_of::<T>(), budget);
    let bounds = bits::bounds(values);
    match bounds.and_then(|bounds| Dictionary::of_words(values, bounds, most)) {
        Some(dictionary) => pages.dictionary(&dictionary, dictionary.entries.to_byte_slice()),
        None if delta_size.is_some() => {
            pages.data(Encoding::DELTA_BINARY_PACKED, |some, _, out| {
                bits::deltas(&values[some], out);
            })
        }
        None => pages.data(Encoding::PLAIN, |some, _, out| {
            out.extend_from_slice(values[some].to_byte_slice());
        }),
    }?;
    Ok(bounds)
}

/// About how many bytes `values` take as differences, judged by a few stretches of them.
fn delta_size<T: Word>(values: &[T]) -> usize {
    let (mut encoded, mut count) = (Vec::new(), 0);
    for stretch in values.chunks((values.len() / 8).max(1024)) {
        let sample = &stretch[..stretch.len().min(513)];
        bits::deltas(sample, &mut encoded);
        count += sample.len();
    }
    (encoded.len() as u64 * values.len() as u64 / count.max(1) as u64) as usize
}

/// Appends byte arrays, given as by [`Strings::tails`], in the plain encoding.
fn plain<'a>(
    values: impl Iterator<Item = (&'a [u8], usize)>,
    with_lengths: bool,
    out: &mut Vec<u8>,
) {
    for (tail, length) in values {
        if with_lengths {
            out.extend_from_slice(&(length as u32).to_le_bytes());
        }
        feedmill_fields::cells::copy(tail, 0..length, out);
    }
}

/// The bounds, and the count of NaNs. Readers differ on how NaN sorts, so one voids the bounds.
fn float_bounds(values: impl ExactSizeIterator<Item = f64>) -> (Option<(f64, f64)>, u64) {
    let any = values.len() > 0;
    let (mut least, mut most, mut nans) = (f64::INFINITY, f64::NEG_INFINITY, 0);
    for value in values {
        nans += u64::from(value.is_nan());
        if value <= least && value.total_cmp(&least).is_lt() {
            least = value;
        }
        if value >= most && value.total_cmp(&most).is_gt() {
            most = value;
        }
    }
    ((any && nans == 0).then_some((least, most)), nans)
}

/// Byte arrays compare by their first sixteen bytes as one number, and then in full.
struct StringBounds<'a> {
    /// Turns the order of two's complement numbers into that of their bytes.
    sign: u128,
    found: Option<[(u128, &'a [u8]); 2]>,
}

impl<'a> StringBounds<'a> {
    fn new(signed: bool) -> Self {
        let sign = u128::from(signed) << 127;
        Self { sign, found: None }
    }

    fn widen(&mut self, values: impl Iterator<Item = (&'a [u8], usize)>) {
        let mut keys = values.map(|(tail, length)| {
            let head = sixteen_bytes(tail, 0..length).swap_bytes();
            (head ^ self.sign, &tail[..length])
        });
        let first = || keys.next().map(|first| [first; 2]);
        let Some([mut least, mut most]) = self.found.or_else(first) else {
            return;
        };
        for key in keys {
            if key.0 <= least.0 && key < least {
                least = key;
            }
            if key.0 >= most.0 && key > most {
                most = key;
            }
        }
        self.found = Some([least, most]);
    }

    fn finish(self) -> Option<(ByteArray, ByteArray)> {
        let [(_, least), (_, most)] = self.found?;
        (least.len().max(most.len()) <= LONGEST_BOUND)
            .then(|| (least.to_vec().into(), most.to_vec().into()))
    }
}
