//! The key of each row of a batch as 128 bits and a hash.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::LazyLock;

use feedmill_plugin_api::arrow::buffer::{Buffer, NullBuffer};
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::sixteen_bytes;
use foldhash::quality::RandomState;

use super::comparable::with_numbers;
use super::pack::pack;
use crate::mask;

/// Seeded anew in each process, so that no file can be made to collide. No result depends on it.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A number, or up to 15 bytes under their length. A longer key is kept in a buffer; from the top,
/// its print has [`Print::LONG`], 48 bits of hash, 32 of length, and 40 that say where it starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Print(u128);

impl Print {
    /// No decimal is this low, and no short key this long.
    pub const NULL: Print = Print(i128::MIN as u128);
    const LONG: u128 = 0xFF << 120;
    const START_BITS: u32 = 40;

    /// Right only for a key of less than 16 bytes.
    #[inline]
    fn short(buffer: &[u8], key: Range<usize>) -> Self {
        Self(sixteen_bytes(buffer, key.clone()) | (key.len() as u128) << 120)
    }

    #[inline]
    fn long(hash: u64, key: Range<usize>) -> Self {
        let (hash, length) = (u128::from(hash >> 16), key.len() as u128);
        Self(Self::LONG | hash << 72 | length << Self::START_BITS).moved_to(key.start)
    }

    /// Only for the print of bytes: a negative number looks the same.
    #[inline]
    pub fn is_long(self) -> bool {
        self.0 >= Self::LONG
    }

    /// What equal keys have in common: all but where a long one starts. It takes no branch.
    #[inline]
    pub fn content(self, of_bytes: bool) -> u128 {
        let long = u64::from(of_bytes & self.is_long());
        self.0 & !u128::from(long.wrapping_neg() >> (64 - Self::START_BITS))
    }

    #[inline]
    pub fn moved_to(self, start: usize) -> Self {
        Self(self.0 >> Self::START_BITS << Self::START_BITS | start as u128)
    }

    #[inline]
    pub fn bytes(self, buffer: &[u8]) -> &[u8] {
        let start = (self.0 & ((1 << Self::START_BITS) - 1)) as usize;
        &buffer[start..start + (self.0 >> Self::START_BITS) as u32 as usize]
    }
}

pub struct Keys {
    pub(super) prints: Vec<Print>,
    /// None is zero.
    pub(super) hashes: Vec<u32>,
    /// Where the long keys are, if the keys are bytes.
    pub(super) buffer: Option<Buffer>,
}

impl Keys {
    /// The keys of [comparable](super::comparable) columns, with NULL a value like any other.
    pub fn new(columns: &[ArrayRef]) -> Self {
        Self::of(columns, columns[0].nulls().filter(|_| columns.len() == 1))
    }

    /// Keys that are NULL as a whole if any part is.
    pub fn whole(columns: &[ArrayRef]) -> Self {
        Self::of(columns, present(columns).as_ref())
    }

    fn of(columns: &[ArrayRef], nulls: Option<&NullBuffer>) -> Self {
        let hasher = &*HASHER;
        let (mut prints, buffer) = match columns {
            [column] => with_numbers!(column, all => (number_prints(all), None), {
                let bytes = column.as_binary::<i32>();
                let ends = bytes.value_offsets();
                let key = |row: usize| ends[row] as usize..ends[row + 1] as usize;
                byte_prints(bytes.values().clone(), bytes.len(), key)
            }),
            _ => {
                let (packed, keys) = pack(columns);
                byte_prints(packed.into(), keys.len(), |row| keys[row].clone())
            }
        };
        mask::fill_nulls(&mut prints, nulls, Print::NULL);
        let of_bytes = buffer.is_some();
        let hash = |print: &Print| (hasher.hash_one(print.content(of_bytes)) as u32).max(1);
        let hashes = prints.iter().map(hash).collect();
        Self {
            prints,
            hashes,
            buffer,
        }
    }

    pub fn pick(&self, rows: &[u32]) -> Self {
        Self {
            prints: rows.iter().map(|&row| self.prints[row as usize]).collect(),
            hashes: rows.iter().map(|&row| self.hashes[row as usize]).collect(),
            buffer: self.buffer.clone(),
        }
    }
}

/// Long keys have a pass of their own, since a branch on each key's length is hard to predict.
fn byte_prints(
    buffer: Buffer,
    rows: usize,
    key: impl Fn(usize) -> Range<usize>,
) -> (Vec<Print>, Option<Buffer>) {
    let (hasher, bytes) = (&*HASHER, buffer.as_slice());
    let (mut long_rows, mut long) = (vec![0u32; rows], 0);
    let short = |row: usize| {
        long_rows[long] = row as u32;
        long += usize::from(key(row).len() >= 16);
        Print::short(bytes, key(row))
    };
    let mut prints: Vec<Print> = (0..rows).map(short).collect();
    for row in long_rows[..long].iter().map(|&row| row as usize) {
        prints[row] = Print::long(hasher.hash_one(&bytes[key(row)]), key(row));
    }
    (prints, Some(buffer))
}

fn number_prints<T: Copy + Into<i128>>(numbers: &[T]) -> Vec<Print> {
    numbers.iter().map(|&n| Print(n.into() as u128)).collect()
}

/// The rows in which no column is NULL.
fn present(columns: &[ArrayRef]) -> Option<NullBuffer> {
    NullBuffer::union_many(columns.iter().map(|column| column.nulls()))
}
