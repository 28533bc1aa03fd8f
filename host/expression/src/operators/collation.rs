//! The order of text, as in a dictionary: `apple` < `Banana`, `a` < `A`, `e` < `é` < `f`.
//!
//! Letters decide first, then accents, then case. As in Windows' word sort, which SSIS uses,
//! hyphens and apostrophes count only when all else is equal. Only equal texts tie.

use std::cmp::Ordering;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The place of each ASCII character, or 0 for one that is passed over.
const WEIGHTS: [u8; 128] = {
    let order =
        b" \t\n\x0b\x0c\r!\"#$%&()*,./:;?@[\\]^_`{|}~+<=>0123456789abcdefghijklmnopqrstuvwxyz";
    let mut weights = [0; 128];
    let mut at = 0;
    while at < order.len() {
        weights[order[at] as usize] = at as u8 + 1;
        weights[order[at].to_ascii_uppercase() as usize] = at as u8 + 1;
        at += 1;
    }
    weights
};

#[inline]
pub fn order(a: &str, b: &str) -> Ordering {
    // Most comparisons end at the first ASCII letter that differs.
    for (x, y) in a.bytes().zip(b.bytes()) {
        match (WEIGHTS.get(usize::from(x)), WEIGHTS.get(usize::from(y))) {
            (Some(x), Some(y)) if x == y => {}
            (Some(x @ 1..), Some(y @ 1..)) => return x.cmp(y),
            _ => break,
        }
    }
    if a == b {
        Ordering::Equal
    } else {
        in_full(a, b)
    }
}

fn in_full(a: &str, b: &str) -> Ordering {
    let first = match a.is_ascii() && b.is_ascii() {
        true => a
            .chars()
            .filter_map(weight)
            .cmp(b.chars().filter_map(weight)),
        false => letters(a)
            .cmp(letters(b))
            .then_with(|| accents(a).cmp(accents(b))),
    };
    let capitals = |text| counted(text).map(char::is_uppercase);
    first
        .then_with(|| capitals(a).cmp(capitals(b)))
        .then_with(|| (a.len(), a).cmp(&(b.len(), b)))
}

/// Characters whose order by code point is the [`order`] of the texts.
pub fn key(text: &str) -> impl Iterator<Item = char> {
    let letters = letters(text).flat_map(|it| [(it >> 21).min(126) + 1, it & 0x1F_FFFF]);
    let accents = accents(text).map(|mark| mark.max(2));
    let capitals = counted(text).map(|c| 2 + u32::from(c.is_uppercase()));
    let length = (0..5)
        .rev()
        .map(|digit| 2 + (text.len() as u32 >> (6 * digit) & 63));
    // 1 ends each part, and is below all that is in one.
    let parts = letters
        .filter(|it| *it != 0)
        .chain([1])
        .chain(accents)
        .chain([1])
        .chain(capitals);
    parts
        .chain(length)
        .filter_map(char::from_u32)
        .chain(text.chars())
}

fn weight(c: char) -> Option<u32> {
    match WEIGHTS.get(c as usize) {
        Some(0) => None,
        Some(weight) => Some(u32::from(*weight) << 21),
        None if c.is_alphabetic() => Some(128 << 21 | u32::from(c)),
        // Other signs come after ASCII's, and before the digits.
        None => Some(u32::from(WEIGHTS[usize::from(b'>')]) << 21 | u32::from(c)),
    }
}

/// With accents as marks of their own, and without what is passed over.
fn counted(text: &str) -> impl Iterator<Item = char> {
    text.nfd().filter(|c| weight(*c).is_some())
}

fn accents(text: &str) -> impl Iterator<Item = u32> {
    counted(text).map(|c| if is_combining_mark(c) { c.into() } else { 0 })
}

fn letters(text: &str) -> impl Iterator<Item = u32> {
    // These are filed under Latin letters, though Unicode does not take them apart.
    let filed = |c| match c {
        'ß' => ['s', 's'],
        'æ' => ['a', 'e'],
        'œ' => ['o', 'e'],
        'þ' => ['t', 'h'],
        'ø' => ['o', '\0'],
        'ł' => ['l', '\0'],
        'đ' | 'ð' => ['d', '\0'],
        'ı' => ['i', '\0'],
        _ => [c, '\0'],
    };
    let bare = counted(text).filter(|c| !is_combining_mark(*c));
    bare.flat_map(char::to_lowercase)
        .flat_map(filed)
        .filter_map(weight)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_in_the_order_of_their_texts() {
        let some = [
            "", "a", "A", "á", "b", "-", " ", ">", "€", "ß", "s", "1", "я",
        ];
        let texts: Vec<String> = some
            .iter()
            .flat_map(|a| some.map(|b| [a, b].concat()))
            .collect();
        for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
            assert_eq!(key(a).cmp(key(b)), order(a, b), "{a:?} {b:?}");
        }
    }
}
