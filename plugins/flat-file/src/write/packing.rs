//! From UTF-8 to the bytes of the file: its encoding and its compression.

use std::fmt;
use std::io::Write;

use feedmill_fields::Encoding;
use feedmill_plugin_api::{Error, Result};

pub struct Charset {
    label: String,
    pub encoding: Encoding,
    /// ASCII and Latin-1 are read as Windows-1252, but must not be written with its additions.
    last: Option<char>,
}

impl Charset {
    pub fn named(label: Option<&str>) -> Result<Self> {
        let label = label.unwrap_or("utf-8").to_ascii_lowercase();
        let encoding = label.parse::<Encoding>()?;
        let last = match label.as_str() {
            "ascii" | "us-ascii" => Some('\x7f'),
            "latin1" | "latin-1" | "iso-8859-1" | "28591" => Some('\u{ff}'),
            _ => None,
        };
        Ok(Self {
            label,
            encoding,
            last,
        })
    }

    /// The byte order mark, if one is `wanted` or usual.
    pub fn mark(&self, wanted: Option<bool>) -> Result<&'static [u8]> {
        Ok(match wanted {
            Some(false) => b"",
            _ if self.encoding == Encoding::UTF_16LE => b"\xff\xfe",
            _ if self.encoding == Encoding::UTF_16BE => b"\xfe\xff",
            None if self.label != "utf-8-sig" => b"",
            _ if self.encoding == Encoding::UTF_8 => b"\xef\xbb\xbf",
            _ => return Err(Error::new(format!("{self} has no byte order mark"))),
        })
    }

    /// Fails with the first character that the encoding lacks.
    pub fn encode(&self, utf8: Vec<u8>) -> Result<Vec<u8>, char> {
        if self.encoding == Encoding::UTF_8
            || (self.encoding.is_ascii_compatible() && utf8.is_ascii())
        {
            return Ok(utf8);
        }
        let text = simdutf8::basic::from_utf8(&utf8).map_err(|_| char::REPLACEMENT_CHARACTER)?;
        if let Some(beyond) = self.last.and_then(|last| text.chars().find(|&c| c > last)) {
            return Err(beyond);
        }
        self.encoding.encode(text)
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// Each batch is packed alone, as a gzip member or a Zstandard frame. Both formats allow any
/// number of those in a file, so all threads can pack, and an item can be cut off again.
#[derive(Clone, Copy)]
pub enum Packing {
    None,
    Gzip,
    Zstd,
}

impl Packing {
    pub fn of(path: &str) -> Result<Self> {
        let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
        match ending.to_ascii_lowercase().as_str() {
            "gz" => Ok(Self::Gzip),
            "zst" => Ok(Self::Zstd),
            "zip" => Err(Error::new("this stage makes no ZIP archives")
                .help("end the path in `.gz` or `.zst`")
                .key("path")),
            _ => Ok(Self::None),
        }
    }

    pub fn pack(self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        Ok(match self {
            Self::None => bytes,
            Self::Gzip => {
                let mut gzip =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
                gzip.write_all(&bytes)?;
                gzip.finish()?
            }
            Self::Zstd => zstd::bulk::compress(&bytes, 3)?,
        })
    }
}
