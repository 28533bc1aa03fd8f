//! Files that are not text, known by their first bytes.

use feedmill_plugin_api::{Error, Result};

const RENAME: &str = "a packed file is known by its ending: `.gz`, `.zst` or `.zip`";
const UNPACK: &str = "unpack it first, with a `process` task";

/// Names the kind of a file that starts with `head` and is not text, where `encoding` or the
/// delimiter would get the blame.
pub fn refuse_other_formats(head: &[u8]) -> Result<()> {
    let (what, help) = match head {
        [b'P', b'K', 3, 4, ..] => (
            "this is a workbook or a ZIP archive",
            "`excel` reads a workbook; an archive is known by its ending, `.zip`",
        ),
        [0xD0, 0xCF, 0x11, 0xE0, ..] => ("this is an Office file", "`excel` reads a workbook"),
        [b'P', b'A', b'R', b'1', 0x15, ..] => ("this is a Parquet file", "read it with `parquet`"),
        [b'%', b'P', b'D', b'F', b'-', ..] => ("this is a PDF file", "ask for the table as CSV"),
        [0x1F, 0x8B, 8, ..] => ("this file is packed with gzip", RENAME),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => ("this file is packed with Zstandard", RENAME),
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', b'&', ..] => {
            ("this file is packed with bzip2", UNPACK)
        }
        [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => ("this file is packed with xz", UNPACK),
        [b'7', b'z', 0xBC, 0xAF, ..] => ("this is a 7-Zip archive", UNPACK),
        [b'R', b'a', b'r', b'!', 0x1A, 7, ..] => ("this is a RAR archive", UNPACK),
        _ if is_tar(head) => ("this is a tar archive", UNPACK),
        _ if is_wide(head) => (
            "every other byte is zero, as in UTF-16 with no byte order mark",
            r#"set `encoding` to "utf-16le" or "utf-16be"; UTF-32 cannot be read"#,
        ),
        _ => return Ok(()),
    };
    Err(Error::new(what).help(help))
}

fn is_tar(head: &[u8]) -> bool {
    matches!(head.get(257..265), Some(b"ustar\x0000" | b"ustar  \0"))
}

/// bcp writes an empty string as one NUL, so zeros between delimiters alone prove nothing.
fn is_wide(head: &[u8]) -> bool {
    let is_letter = |three: &[u8]| matches!(three, [0, byte, 0] if byte.is_ascii_alphanumeric());
    matches!(
        head,
        [0, 1..=255, 0, 1..=255, ..] | [1..=255, 0, 1..=255, 0, ..]
    ) && head.windows(3).take(256).any(is_letter)
}
