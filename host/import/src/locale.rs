//! What a Windows locale or code page means for the values of a file.

use crate::Done;
use crate::convert::Converter;
use crate::xml::Element;

#[derive(Clone, Copy)]
pub struct Locale {
    pub decimal_comma: bool,
    /// A point stands between thousands, and not a space or a comma.
    pub thousands_point: bool,
    /// For a date that does not start with its year. `None` where they all do.
    pub date_format: Option<&'static str>,
}

impl Locale {
    fn of(id: u32) -> Option<Locale> {
        let (slashes, dots, dashes) = (Some("%d/%m/%Y"), Some("%d.%m.%Y"), Some("%d-%m-%Y"));
        // The low ten bits are the language, and the others its region.
        let (decimal_comma, date_format) = match (id, id & 0x3FF) {
            (0 | 127 | 1033 | 13321 | 21514, _) => (false, Some("%m/%d/%Y")),
            (4105, _) => (false, None),
            (7177 | 3084, _) => (true, None),
            (16393 | 1081, _) => (false, dashes),
            (2055 | 4108 | 2064, _) => (false, dots),
            (2067 | 1057 | 1032 | 1066 | 1027, _) => (true, slashes),
            (2058 | 4106 | 6154 | 7178 | 10250 | 17418 | 18442 | 19466 | 20490, _) => {
                (false, slashes)
            }
            (13322 | 1030, _) | (_, 0x13) => (true, dashes),
            (1037, _) | (_, 0x01 | 0x09 | 0x1E | 0x3E) => (false, slashes),
            (_, 0x0A | 0x0C | 0x10 | 0x16) => (true, slashes),
            (_, 0x02 | 0x05 | 0x07 | 0x0B | 0x14 | 0x15 | 0x18..=0x1B | 0x1F | 0x22..=0x26) => {
                (true, dots)
            }
            (_, 0x0E | 0x1D | 0x27) => (true, None),
            (_, 0x04 | 0x11 | 0x12) => (false, None),
            _ => return None,
        };
        Some(Locale {
            decimal_comma,
            thousands_point: decimal_comma
                && matches!(
                    id & 0x3FF,
                    0x03 | 0x06
                        ..=0x08
                            | 0x0A
                            | 0x10
                            | 0x13
                            | 0x16
                            | 0x18
                            | 0x1A
                            | 0x1F
                            | 0x21
                            | 0x24
                            | 0x2A
                ),
            date_format,
        })
    }
}

impl Converter<'_> {
    /// That of a connection or a component, or else of the nearest container that has one.
    pub fn locale(&self, own: &Element) -> Done<Locale> {
        let stated = |it: &Element| {
            [it.number("LocaleID"), it.number("localeId")]
                .into_iter()
                .find(|id| *id > 0)
        };
        let inherited = || self.ancestry.iter().rev().find_map(|it| stated(it));
        let id = stated(own).or_else(inherited).unwrap_or(0);
        let known = Locale::of(id).or_else(|| Locale::of(self.options.locale?));
        known.ok_or_else(|| {
            format!("say by --locale how numbers and dates are written in the locale `{id}`")
        })
    }
}

/// The value for `encoding`, or `None` for UTF-8.
pub fn encoding(code_page: u32) -> Done<Option<String>> {
    let label = match code_page {
        65001 | 20127 => return Ok(None),
        0 => "windows-1252".into(),
        874 | 1250..=1258 => format!("windows-{code_page}"),
        28591..=28598 | 28603 | 28605 => format!("iso-8859-{}", code_page - 28590),
        437 | 850 | 852 | 858 => format!("cp{code_page}"),
        866 => "ibm866".into(),
        932 => "shift_jis".into(),
        936 => "gbk".into(),
        949 => "euc-kr".into(),
        950 => "big5".into(),
        1200 => "utf-16le".into(),
        1201 => "utf-16be".into(),
        20866 => "koi8-r".into(),
        _ => {
            return Err(format!(
                "convert the file from the code page `{code_page}`, which feedmill lacks"
            ));
        }
    };
    Ok(Some(label))
}
