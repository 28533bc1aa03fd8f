//! The sum, least and greatest of a whole column, with SIMD where the processor has it.

use std::ops::{BitXor, Range};

use feedmill_plugin_api::arrow::BinaryArray;
use feedmill_plugin_api::arrow::buffer::NullBuffer;
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::sixteen_bytes;

/// A value of a [comparable](crate::keys::comparable) array of numbers.
pub trait Number: Copy + Ord + Into<i128> + From<i8> + BitXor<Output = Self> {
    const MAX: Self;

    fn wrapped(n: i128) -> Self;
}

macro_rules! numbers {
    ($($T:ty),*) => {$(
        impl Number for $T {
            const MAX: Self = Self::MAX;

            #[inline(always)]
            fn wrapped(n: i128) -> Self {
                n as Self
            }
        }
    )*};
}
numbers!(i32, i64, i128);

/// The least value that is not NULL or, if `reversed`, the greatest. With none, the other extreme.
pub fn least<T: Number>(values: &[T], nulls: Option<&NullBuffer>, reversed: bool) -> i128 {
    // Flipping every bit reverses the order.
    let flip = T::from(-i8::from(reversed));
    let lesser = |least: T, n: T| least.min(n ^ flip);
    (fold(values, nulls, T::MAX ^ flip, T::MAX, lesser) ^ flip).into()
}

/// For fewer than 2³¹ numbers that are no wider than 64 bits. Their halves are added apart, which
/// cannot overflow.
pub fn sum<T: Number>(values: &[T], nulls: Option<&NullBuffer>) -> i128 {
    let add = |(high, low): (i64, i64), n: T| {
        let n = n.into() as i64;
        (high + (n >> 32), low + (n & 0xFFFF_FFFF))
    };
    let (high, low) = fold(values, nulls, T::from(0), (0, 0), add);
    (i128::from(high) << 32) + i128::from(low)
}

/// Folds `values`, with `neutral` in the place of each NULL.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
fn fold<T: Copy, S, F: Fn(S, T) -> S>(
    values: &[T],
    nulls: Option<&NullBuffer>,
    neutral: T,
    mut state: S,
    step: F,
) -> S {
    let Some(nulls) = nulls else {
        for &value in values {
            state = step(state, value);
        }
        return state;
    };
    let (whole, rest) = values.as_chunks::<64>();
    let words = nulls.inner().bit_chunks();
    for (values, word) in whole.iter().zip(words.iter()) {
        for (at, &value) in values.iter().enumerate() {
            let present = word & 1 << at != 0;
            state = step(state, if present { value } else { neutral });
        }
    }
    for (at, &value) in rest.iter().enumerate() {
        if words.remainder_bits() & 1 << at != 0 {
            state = step(state, value);
        }
    }
    state
}

/// As [`least`], for bytes.
pub fn least_bytes(array: &BinaryArray, reversed: bool) -> Option<&[u8]> {
    let (ends, buffer) = (array.value_offsets(), array.value_data());
    let part = |ends: &[i32]| ends[0] as usize..ends[1] as usize;
    match array.nulls() {
        Some(nulls) => {
            let parts = nulls.valid_indices().map(|row| part(&ends[row..]));
            least_part(buffer, parts, reversed)
        }
        None => least_part(buffer, ends.windows(2).map(part), reversed),
    }
}

/// Nearly every part loses by its head, at a branch that is easy to predict. A head is seven bytes
/// and then the length up to eight, so that it tells all about a short part.
fn least_part(
    buffer: &[u8],
    parts: impl Iterator<Item = Range<usize>>,
    reversed: bool,
) -> Option<&[u8]> {
    let flip = if reversed { u64::MAX >> 1 } else { 0 };
    let (mut best, mut to_beat) = (None, u64::MAX);
    for part in parts {
        let length = (part.end - part.start).min(8) as u64;
        let start = (sixteen_bytes(buffer, part.clone()) as u64).swap_bytes();
        let head = (start >> 8 << 4 | length) ^ flip;
        if head < to_beat && best.is_none_or(|best| beats(&buffer[part.clone()], best, reversed)) {
            (best, to_beat) = (Some(&buffer[part]), head + u64::from(length == 8));
        }
    }
    best
}

#[inline]
pub fn beats(value: &[u8], best: &[u8], reversed: bool) -> bool {
    if reversed { value > best } else { value < best }
}
