//! The order of keys that compare as bytes, none of which is the start of another.

use std::ops::Range;

use feedmill_plugin_api::text::sixteen_bytes;

/// How many bytes of a key are compared at a time. With a row's number they make 128 bits.
const WINDOW: usize = 12;
/// So few entries are quicker compared than dealt out.
const FEW: usize = 24;
const MOST_BITS: u32 = 14;

/// The numbers below `count` in the order of their keys, and those of equal keys in their own.
///
/// It sorts integers that hold the start of a key above its number, and then sorts those that tie
/// by the next bytes, and so on. That spares comparisons which would follow pointers.
pub fn order<'a>(
    count: usize,
    key: impl Fn(usize) -> (&'a [u8], Range<usize>),
) -> impl Iterator<Item = u32> {
    let mut entries: Vec<u128> = (0..count).map(|number| number as u128).collect();
    let (mut unsorted, mut spare) = (vec![(0..count, 0)], vec![0; count]);
    while let Some((tied, skipped)) = unsorted.pop() {
        let (mut start, entries) = (tied.start, &mut entries[tied]);
        let mut longest = 0;
        for entry in entries.iter_mut() {
            let (buffer, bytes) = key(*entry as u32 as usize);
            let window = sixteen_bytes(buffer, bytes.start + skipped..bytes.end).swap_bytes();
            *entry = window >> 32 << 32 | u128::from(*entry as u32);
            longest = longest.max(bytes.len());
        }
        radix_sort(entries, &mut spare);
        if longest <= skipped + WINDOW {
            continue;
        }
        for tie in entries.chunk_by(|a, b| a >> 32 == b >> 32) {
            // If one key of a tie has ended, all are equal, since none is the start of another.
            if tie.len() > 1 && key(tie[0] as u32 as usize).1.len() > skipped + WINDOW {
                unsorted.push((start..start + tie.len(), skipped + WINDOW));
            }
            start += tie.len();
        }
    }
    entries.into_iter().map(|entry| entry as u32)
}

/// Deals entries out by the highest bits in which they differ, and then sorts each heap. They
/// come in the order of their numbers, and dealing keeps that.
fn radix_sort(entries: &mut [u128], spare: &mut [u128]) {
    if entries.len() <= FEW {
        return entries.sort_unstable();
    }
    let differing = entries.iter().fold(0, |all, one| all | (one ^ entries[0]));
    if differing >> 32 == 0 {
        return;
    }
    let bits = entries.len().ilog2().min(MOST_BITS);
    let shift = (differing.ilog2() + 1 - bits).max(32);
    let heap = |entry: u128| (entry >> shift) as usize & ((1 << bits) - 1);
    let mut places = vec![0u32; 1 << bits];
    entries.iter().for_each(|&entry| places[heap(entry)] += 1);
    let mut total = 0;
    for place in &mut places {
        total += std::mem::replace(place, total);
    }
    for &entry in entries.iter() {
        let place = &mut places[heap(entry)];
        spare[*place as usize] = entry;
        *place += 1;
    }
    entries.copy_from_slice(&spare[..entries.len()]);
    let mut start = 0;
    for end in places.into_iter().map(|end| end as usize) {
        if end > start + 1 {
            radix_sort(&mut entries[start..end], spare);
        }
        start = end;
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, ..crate::model::seeded() })]

        #[test]
        fn the_order_is_that_of_a_stable_sort(
            mut keys in vec(vec(prop_oneof![6 => Just(7u8), 1 => 1..4u8, 1 => 1..=255u8], 0..30), 0..1500),
        ) {
            keys.iter_mut().for_each(|key| key.push(0));
            let mut plain = Vec::from_iter(0..keys.len() as u32);
            plain.sort_by_key(|&at| &keys[at as usize]);
            let found = order(keys.len(), |at| (&keys[at][..], 0..keys[at].len()));
            prop_assert_eq!(Vec::from_iter(found), plain);
        }
    }
}
