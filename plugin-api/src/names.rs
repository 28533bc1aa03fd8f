//! File names: as text, their parts, which ones a listing passes over, and their natural order.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::PathBuf;

/// Files that a run has written aside end in this until it commits. Listings pass them over.
pub const ASIDE_SUFFIX: &str = ".feedmill-tmp";

/// A byte that is not UTF-8 becomes this private-use code point plus its value.
const STRAY_BYTE: u32 = 0x10_FF00;

/// Whether a name is that of a program's working file: a half-copied file of rsync, a `._` file of
/// macOS, a lock file of Office, or what Windows Explorer keeps in a folder.
#[inline]
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || name.eq_ignore_ascii_case("Thumbs.db")
        || name.eq_ignore_ascii_case("desktop.ini")
}

/// The stem and the extension, without the dot between them. A leading dot is part of the stem.
#[inline]
pub fn stem_and_extension(name: &str) -> (&str, &str) {
    match name.bytes().rposition(|byte| byte == b'.') {
        Some(dot @ 1..) => (&name[..dot], &name[dot + 1..]),
        _ => (name, ""),
    }
}

/// Any name as text. [`path_from_text`] gives back a Unix name that was not UTF-8.
pub fn path_to_text(name: &OsStr) -> Cow<'_, str> {
    if let Some(text) = name.to_str() {
        return text.into();
    }
    let mut text = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        let stray = chunk.invalid().iter();
        text.extend(stray.filter_map(|&byte| char::from_u32(STRAY_BYTE + u32::from(byte))));
    }
    text.into()
}

pub fn path_from_text(text: &str) -> PathBuf {
    #[cfg(unix)]
    if !text.is_ascii() {
        let mut bytes = Vec::with_capacity(text.len());
        for character in text.chars() {
            match u32::from(character).checked_sub(STRAY_BYTE) {
                Some(byte @ 0x80..) => bytes.push(byte as u8),
                _ => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        return <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into();
    }
    text.into()
}

/// Appends bytes that compare as `name` does in natural order: runs of digits by their number,
/// and ASCII letters in either case alike. Names with equal keys go by their own bytes.
pub fn natural_key(name: &[u8], key: &mut Vec<u8>) {
    let mut rest = name;
    while let [first, after @ ..] = rest {
        let run = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if run == 0 {
            key.push(if *first == b'/' {
                1
            } else {
                first.to_ascii_lowercase()
            });
            rest = after;
            continue;
        }
        let zeros = rest[..run]
            .iter()
            .take_while(|&&digit| digit == b'0')
            .count();
        key.extend([b'0', (run - zeros).min(255) as u8]);
        key.extend_from_slice(&rest[zeros..run]);
        rest = &rest[run..];
    }
}

/// `2.txt` comes before `10.txt`. To sort many names, make each [`natural_key`] once instead.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    let key = |name: &str| {
        let mut key = Vec::new();
        natural_key(name.as_bytes(), &mut key);
        key
    };
    key(a).cmp(&key(b)).then_with(|| a.cmp(b))
}

/// Whether a server's name or address is that of this machine's loopback.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_compare_as_numbers() {
        let sorted = ["02.txt", "2.txt", "10.txt", "a/z", "a9", "A10", "b"];
        let mut names = sorted;
        names.reverse();
        names.sort_by(|a, b| natural_order(a, b));
        assert_eq!(names, sorted);
    }

    #[cfg(unix)]
    #[test]
    fn a_name_that_is_not_utf8_comes_back() {
        let name: &OsStr = std::os::unix::ffi::OsStrExt::from_bytes(b"caf\xe9 \xc3\xa9.txt");
        assert_eq!(path_from_text(&path_to_text(name)), name);
    }
}
