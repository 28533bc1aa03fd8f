//! The encodings that a file may have.

use std::borrow::Cow;

use encoding_rs::EncoderResult;
use feedmill_plugin_api::config::invalid;
use feedmill_plugin_api::{Error, Result};
use oem_cp::code_table as tables;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

/// The `encoding` key: a label such as `utf-8`, `utf-16le` or `windows-1252`, or a Windows code
/// page number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Web(&'static encoding_rs::Encoding),
    /// What bcp and other console programs write by default.
    Dos(&'static DosPage),
}

#[derive(Debug, PartialEq, Eq)]
pub struct DosPage {
    name: &'static str,
    /// The characters after ASCII.
    upper: &'static [char; 128],
}

static DOS_PAGES: [DosPage; 4] = [
    DosPage::new("cp437", &tables::DECODING_TABLE_CP437),
    DosPage::new("cp850", &tables::DECODING_TABLE_CP850),
    DosPage::new("cp852", &tables::DECODING_TABLE_CP852),
    DosPage::new("cp858", &tables::DECODING_TABLE_CP858),
];

impl DosPage {
    const fn new(name: &'static str, upper: &'static [char; 128]) -> Self {
        Self { name, upper }
    }

    pub fn decode(&self, bytes: &[u8]) -> String {
        oem_cp::decode_string_complete_table(bytes, self.upper)
    }

    fn byte(&self, character: char) -> Result<u8, char> {
        let upper = || Some(128 + self.upper.iter().position(|known| *known == character)? as u8);
        match character.is_ascii() {
            true => Ok(character as u8),
            false => upper().ok_or(character),
        }
    }
}

impl Default for Encoding {
    fn default() -> Self {
        Self::UTF_8
    }
}

impl Encoding {
    pub const UTF_8: Self = Self::Web(&encoding_rs::UTF_8_INIT);
    pub const UTF_16LE: Self = Self::Web(&encoding_rs::UTF_16LE_INIT);
    pub const UTF_16BE: Self = Self::Web(&encoding_rs::UTF_16BE_INIT);

    /// The one whose byte order mark `bytes` start with, and the length of that.
    pub fn marked(bytes: &[u8]) -> Option<(Self, usize)> {
        encoding_rs::Encoding::for_bom(bytes).map(|(web, length)| (Self::Web(web), length))
    }

    /// That of a Windows code page number.
    pub fn of_code_page(number: u32) -> Option<Self> {
        let dos = format!("cp{number}");
        if let Some(page) = DOS_PAGES.iter().find(|page| page.name == dos) {
            return Some(Self::Dos(page));
        }
        Self::labelled(match number {
            866 => "ibm866",
            932 => "shift_jis",
            936 => "gbk",
            949 => "euc-kr",
            950 => "big5",
            1200 => "utf-16le",
            1201 => "utf-16be",
            28591..=28606 => return Self::labelled(&format!("iso-8859-{}", number - 28590)),
            65001 => "utf-8",
            _ => return Self::labelled(&format!("windows-{number}")),
        })
    }

    fn labelled(label: &str) -> Option<Self> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Web)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Web(web) => web.name(),
            Self::Dos(page) => page.name,
        }
    }

    pub fn is_utf16(self) -> bool {
        self == Self::UTF_16LE || self == Self::UTF_16BE
    }

    pub fn is_single_byte(self) -> bool {
        !matches!(self, Self::Web(web) if !web.is_single_byte())
    }

    pub fn is_ascii_compatible(self) -> bool {
        !matches!(self, Self::Web(web) if !web.is_ascii_compatible())
    }

    /// `None` if `bytes` are malformed.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            Self::Web(web) => web.decode_without_bom_handling_and_without_replacement(bytes),
            Self::Dos(page) => Some(page.decode(bytes).into()),
        }
    }

    /// For messages: what is malformed becomes U+FFFD.
    pub fn decode_lossily(self, bytes: &[u8]) -> String {
        match self {
            Self::Web(web) => web.decode_without_bom_handling(bytes).0.into_owned(),
            Self::Dos(page) => page.decode(bytes),
        }
    }

    /// Fails with the first character that it lacks.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        let web = match self {
            Self::Web(web) => web,
            Self::Dos(page) => return text.chars().map(|it| page.byte(it)).collect(),
        };
        if self.is_utf16() {
            let mut units = vec![0; text.len()];
            let count = encoding_rs::mem::convert_str_to_utf16(text, &mut units);
            let units = units[..count].iter();
            return Ok(match self == Self::UTF_16LE {
                true => units.flat_map(|unit| unit.to_le_bytes()).collect(),
                false => units.flat_map(|unit| unit.to_be_bytes()).collect(),
            });
        }
        let (mut encoder, mut rest, mut out) = (web.new_encoder(), text, Vec::new());
        loop {
            out.reserve(rest.len() + 16);
            match encoder.encode_from_utf8_to_vec_without_replacement(rest, &mut out, true) {
                (EncoderResult::InputEmpty, _) => return Ok(out),
                (EncoderResult::OutputFull, read) => rest = &rest[read..],
                (EncoderResult::Unmappable(character), _) => return Err(character),
            }
        }
    }
}

impl std::str::FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        let lower = label.to_ascii_lowercase().replace('_', "-");
        let number = lower.trim_start_matches("cp").trim_start_matches("ibm");
        let encoding = match (number.trim_start_matches('-').parse(), lower.as_str()) {
            (Ok(number), _) => Self::of_code_page(number),
            (_, "utf-8-sig") => Some(Self::UTF_8),
            (_, "utf16" | "utf-16-le") => Some(Self::UTF_16LE),
            (_, "utf-16-be") => Some(Self::UTF_16BE),
            (_, "latin-1") => Self::labelled("latin1"),
            _ => None,
        };
        encoding.or_else(|| Self::labelled(label)).ok_or_else(|| {
            Error::new(format!("unknown encoding `{label}`"))
                .help(r#"write "utf-8", "utf-16le", "windows-1252" or "shift_jis", for example"#)
        })
    }
}

impl<'de> Deserialize<'de> for Encoding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(invalid)
    }
}

impl JsonSchema for Encoding {
    fn schema_name() -> Cow<'static, str> {
        "Encoding".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}
