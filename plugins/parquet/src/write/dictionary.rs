//! Numbers the distinct values of a column chunk, where that makes it smaller.

use std::hash::Hash;

use feedmill_plugin_api::text::sixteen_bytes;
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashSet};

use super::bits::{self, Word};
use super::piece::Strings;

/// A chunk is judged by about this many of its values, before all of them are hashed.
const SAMPLE: usize = 2048;
/// Integers that lie this close together are looked up by position instead.
const DENSE_RANGE: u64 = 1 << 16;
/// A string up to this long fits one number, with its length.
const SHORT: usize = 15;

pub struct Dictionary<T> {
    pub entries: Vec<T>,
    /// For each value, its place in `entries`.
    pub indices: Vec<i32>,
}

/// The most entries of `entry_size` bytes with which `count` values take under `budget` bytes.
pub fn worthwhile(count: usize, entry_size: usize, budget: usize) -> usize {
    let with_width = |width: usize| {
        let spare = budget.saturating_sub(count * width / 8);
        (spare / entry_size.max(1)).min(1 << width)
    };
    (1..=20).map(with_width).max().unwrap_or(0)
}

impl<T: Word + Hash> Dictionary<T> {
    /// `None` if there are more than `most` distinct values.
    pub fn of_words(values: &[T], (least, greatest): (T, T), most: usize) -> Option<Self> {
        let range = greatest.minus(least).unsigned();
        if range >= DENSE_RANGE.min(values.len() as u64) {
            let sample = sampled(values.len()).map(|nth| values[nth]);
            let keys = std::iter::once(values.iter().copied());
            return looks_repetitive(sample, values.len(), most)
                .then(|| hashed(keys, values.len(), most))?;
        }
        let (mut places, mut entries) = (vec![-1; range as usize + 1], Vec::new());
        let mut indices = vec![0; values.len()];
        for (index, &value) in indices.iter_mut().zip(values) {
            let place = &mut places[value.minus(least).unsigned() as usize];
            if *place < 0 {
                if entries.len() == most {
                    return None;
                }
                *place = entries.len() as i32;
                entries.push(value);
            }
            *index = *place;
        }
        Some(Self { entries, indices })
    }
}

impl<'a> Dictionary<&'a [u8]> {
    /// `None` if there are more than `most` distinct values.
    pub fn of_strings(pieces: &[&'a Strings], most: usize) -> Option<Self> {
        let count = pieces.iter().map(|piece| piece.len()).sum();
        if !looks_repetitive(pick(pieces, sampled(count)), count, most) {
            return None;
        }
        if pieces.iter().any(|piece| piece.longest > SHORT) {
            let whole = |piece: &&'a Strings| piece.tails().map(|(tail, length)| &tail[..length]);
            return hashed(pieces.iter().map(whole), count, most);
        }
        let keys = pieces.iter().map(|piece| piece.tails().map(short_key));
        let Dictionary { entries, indices } = hashed(keys, count, most)?;
        // Entries are numbered as they first appear.
        let mut rest = indices.iter().enumerate();
        let firsts = (0..entries.len() as i32)
            .filter_map(|entry| Some(rest.find(|(_, index)| **index == entry)?.0));
        let entries = pick(pieces, firsts).collect();
        Some(Self { entries, indices })
    }
}

impl<T> Dictionary<T> {
    pub fn index_width(&self) -> u32 {
        bits::width_of(self.entries.len().saturating_sub(1) as u64).max(1)
    }
}

#[inline(always)]
fn short_key((tail, length): (&[u8], usize)) -> u128 {
    sixteen_bytes(tail, 0..length) | (length as u128) << 120
}

/// The values at some rising positions among all of `pieces`.
fn pick<'a>(
    pieces: &[&'a Strings],
    positions: impl Iterator<Item = usize>,
) -> impl Iterator<Item = &'a [u8]> {
    let (mut piece, mut start) = (0, 0);
    positions.map(move |position| {
        while position - start >= pieces[piece].len() {
            start += pieces[piece].len();
            piece += 1;
        }
        pieces[piece].get(position - start)
    })
}

/// One position in each stretch, scattered so that no cycle in the data lines up with them.
fn sampled(count: usize) -> impl Iterator<Item = usize> {
    let stretch = (count / SAMPLE).max(1);
    let mut state = 1u64;
    (0..count / stretch).map(move |nth| {
        state = state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
        nth * stretch + (state >> 33) as usize % stretch
    })
}

/// Whether a sample of `count` values repeats about as often as one of `most` kinds would.
fn looks_repetitive<K: Hash + Eq>(
    sample: impl Iterator<Item = K>,
    count: usize,
    most: usize,
) -> bool {
    if most == 0 || count < 4 * SAMPLE {
        return most > 0;
    }
    let mut seen = HashSet::with_capacity_and_hasher(2 * SAMPLE, RandomState::default());
    let size = sample.map(|key| seen.insert(key)).count() as f64;
    let kinds_expected = most as f64 * -(-size / most as f64).exp_m1();
    size - seen.len() as f64 >= (size - kinds_expected) / 2.0
}

fn hashed<K: Hash + Eq + Copy>(
    pieces: impl Iterator<Item = impl ExactSizeIterator<Item = K>>,
    count: usize,
    most: usize,
) -> Option<Dictionary<K>> {
    let mut places = HashMap::with_capacity_and_hasher(most.min(1024), RandomState::default());
    let (mut entries, mut indices, mut done) = (Vec::new(), vec![0; count], 0);
    for keys in pieces {
        let slots = &mut indices[done..done + keys.len()];
        done += keys.len();
        for (index, key) in slots.iter_mut().zip(keys) {
            *index = match places.get(&key) {
                Some(&place) => place,
                None if entries.len() == most => return None,
                None => enter(key, &mut places, &mut entries),
            };
        }
    }
    Some(Dictionary { entries, indices })
}

#[cold]
fn enter<K: Hash + Eq + Copy>(
    key: K,
    places: &mut HashMap<K, i32, RandomState>,
    entries: &mut Vec<K>,
) -> i32 {
    let place = entries.len() as i32;
    places.insert(key, place);
    entries.push(key);
    place
}
