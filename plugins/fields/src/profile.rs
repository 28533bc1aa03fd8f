//! Finds the narrowest type that loses nothing of a column's values.

use feedmill_plugin_api::text::{self, TICKS_PER_DAY};
use feedmill_plugin_api::{Column, Type};

use crate::format::Format;
use crate::number::{CURRENCIES, Style};
use crate::reading::Ways;
use crate::{ColumnSpec, Evidence, Fields, Span, Spelling, calendar, digits, header};

/// These stand for NULL in a column whose other values all have one type that is not text.
const MARKERS: [&str; 7] = ["NULL", "null", "NA", "N/A", "n/a", "#N/A", "\\N"];

const NUMBER: u8 = 1;
const MOMENT: u8 = 2;
const TIME: u8 = 4;
const BOOL: u8 = 8;
const UUID: u8 = 16;
const TEXT: u8 = 32;

/// How large the numbers are under one reading.
#[derive(Clone, Copy, Default)]
struct Size {
    whole: usize,
    scale: usize,
    significant: usize,
}

impl Size {
    fn widen(&mut self, other: Size) {
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.significant = self.significant.max(other.significant);
    }

    fn of(plain: &[u8]) -> Self {
        let digits = plain.strip_prefix(b"-").unwrap_or(plain);
        let digits = digits
            .split(|byte| byte | 32 == b'e')
            .next()
            .unwrap_or_default();
        let whole = digits
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let significant = digits
            .iter()
            .filter(|byte| byte.is_ascii_digit())
            .skip_while(|digit| **digit == b'0');
        Self {
            whole,
            scale: digits.len().saturating_sub(whole + 1),
            significant: significant.count(),
        }
    }
}

/// One value that all values share, or the news that they do not.
#[derive(Clone, Copy, Default, PartialEq)]
enum Shared<T> {
    #[default]
    Unseen,
    One(T),
    Mixed,
}

impl<T: PartialEq + Copy> Shared<T> {
    fn add(&mut self, other: Self) {
        *self = match (*self, other) {
            (Shared::Unseen, only) | (only, Shared::Unseen) => only,
            (one, other) if one == other => one,
            _ => Shared::Mixed,
        };
    }
}

/// What is known of a column. Parts are observed apart and in any order, and then merged.
#[derive(Clone, Default)]
pub struct Profile {
    families: u8,
    markers: u8,
    evidence: Evidence,
    /// With a decimal point and with a decimal comma.
    sizes: [Size; 2],
    exponents: bool,
    /// Spaces or a plus sign, as in telephone numbers.
    dialled: bool,
    currency: Shared<char>,
    /// What is between day and month. It is zero where they cannot be confused.
    separator: Shared<u8>,
    offsets: Shared<bool>,
    clocks: bool,
    /// The first value that needs evidence, after its origin.
    doubt: Option<(u64, String)>,
    /// The origin of the last row, and whether its value is the label of a total.
    last: (u64, bool),
}

/// A column's type, as its values show it.
pub struct Verdict {
    pub spec: ColumnSpec,
    /// Set if the column is text only because its values can be read two ways.
    pub doubt: Option<Doubt>,
    /// The origin of the last row, if its value here says that it is a total.
    pub total: Option<u64>,
}

impl Verdict {
    /// For a stage that has these keys of its own.
    pub fn beside(mut self, spelling: &Spelling) -> Self {
        if spelling.decimal.is_some() || spelling.thousands.is_some() {
            self.spec.decimal = None;
        }
        if let Some(markers) = &mut self.spec.null {
            markers.extend_from_slice(&spelling.null);
        }
        self
    }
}

pub struct Doubt {
    /// The type that the column has once it is settled.
    pub ty: Type,
    pub origin: u64,
    pub value: String,
}

/// The keys that were given, which settle what the values leave open.
pub struct Profiler {
    numbers: Style,
    format: Option<Format>,
    null: Vec<String>,
}

impl Profiler {
    pub fn new(spelling: &Spelling) -> feedmill_plugin_api::Result<Self> {
        let format = spelling.date_format.as_deref();
        Ok(Self {
            numbers: Style::new(&Column::new("", Type::Float).into(), spelling)?,
            format: format.map(|text| Format::new(text, true)).transpose()?,
            null: spelling.null.clone(),
        })
    }

    /// `origins` has one for each field.
    pub fn observe(&self, profile: &mut Profile, fields: Fields, origins: &[u64]) {
        if let Some((span, origin)) = fields.spans.last().zip(origins.last()) {
            let is_total = str::from_utf8(span.of(fields.bytes)).is_ok_and(header::is_total);
            profile.last = profile.last.max((*origin, is_total));
        }
        if profile.is_text() {
            return;
        }
        for (span, origin) in fields.spans.iter().zip(origins) {
            if span.is_empty() || self.observe_plain(profile, fields.bytes, *span) {
                continue;
            }
            let text = str::from_utf8(span.of(fields.bytes)).unwrap_or("?").trim();
            if text.is_empty() || self.null.iter().any(|marker| marker == text) {
                continue;
            }
            match MARKERS.iter().position(|marker| *marker == text) {
                Some(at) => profile.markers |= 1 << at,
                None => profile.families |= self.family(profile, text, *origin),
            }
            if profile.is_text() {
                return;
            }
        }
    }

    #[inline]
    fn observe_plain(&self, profile: &mut Profile, bytes: &[u8], span: Span) -> bool {
        let field = span.of(bytes);
        if !self.null.is_empty() && self.null.iter().any(|marker| marker.as_bytes() == field) {
            return true;
        }
        if profile.families == MOMENT && self.format.is_none() && field.len() >= 10 {
            let Some(ticks) = digits::timestamp(field) else {
                return false;
            };
            profile.clocks |= ticks % TICKS_PER_DAY != 0 || field.len() > 10;
            profile.offsets.add(Shared::One(false));
            profile.separator.add(Shared::One(0));
            return true;
        }
        let commas = self
            .numbers
            .mark
            .map_or(profile.evidence.second > 0, |mark| mark == b',');
        let plain = digits::decimal(bytes, span, if commas { b',' } else { b'.' });
        let Some(n) = plain.filter(|_| profile.families == NUMBER) else {
            return false;
        };
        let padded = n.whole > 1 && field[usize::from(n.negative)] == b'0';
        let marked = n.whole + usize::from(n.negative) < field.len();
        let settled = self.numbers.mark.is_some() || profile.doubt.is_some() && !commas;
        if padded || (n.may_be_grouped() && !settled) || n.whole + n.scale > 17 {
            return false;
        }
        let size = Size {
            whole: n.whole,
            scale: n.scale,
            significant: 0,
        };
        let mut with_comma = size;
        if n.may_be_grouped() && self.numbers.mark.is_none() {
            (with_comma.whole, with_comma.scale) = (n.whole + 3, 0);
        } else if marked && commas {
            profile.evidence.second += 1;
        } else if marked {
            profile.evidence.first += 1;
        }
        profile.sizes[0].widen(size);
        profile.sizes[1].widen(with_comma);
        true
    }

    fn family(&self, profile: &mut Profile, text: &str, origin: u64) -> u8 {
        let bytes = text.as_bytes();
        let formatted = self.format.as_ref().and_then(|format| format.moment(bytes));
        let number = formatted.is_none().then(|| self.numbers.read(text));
        if let Some(ways) = number.flatten() {
            let (Ways::Same(point)
            | Ways::First(point)
            | Ways::Second(point)
            | Ways::Either(point, _)) = ways;
            let comma = if let Ways::Either(_, comma) = ways {
                comma
            } else {
                point
            };
            if let [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..] = point.bytes() {
                return TEXT;
            }
            if text.parse::<std::net::Ipv4Addr>().is_ok() {
                return TEXT;
            }
            profile.sizes[0].widen(Size::of(point.bytes()));
            profile.sizes[1].widen(Size::of(comma.bytes()));
            profile.evidence.count_number(&ways, text);
            profile.exponents |= text.contains(['e', 'E']);
            profile.dialled |= text.starts_with('+') || text.contains(' ');
            let currency = text
                .chars()
                .find(|character| CURRENCIES.contains(character));
            profile
                .currency
                .add(currency.map_or(Shared::Unseen, Shared::One));
            if matches!(ways, Ways::Either(..)) {
                profile.doubt(origin, text);
            }
            return NUMBER;
        }
        let iso = bytes.get(..10).and_then(text::parse_date).is_some();
        let unformatted = || calendar::moment(bytes).filter(|_| self.format.is_none() || iso);
        if let Some((ways, clock)) =
            (formatted.map(|(days, clock)| (Ways::Same(days), clock))).or_else(unformatted)
        {
            profile.evidence.count(&ways);
            profile.offsets.add(Shared::One(clock.offset.is_some()));
            profile.clocks |= clock.time != 0 || text.contains(':');
            let separator = match bytes {
                [_, mark @ (b'/' | b'.' | b'-'), b'0'..=b'9', ..]
                | [_, _, mark @ (b'/' | b'.' | b'-'), b'0'..=b'9', ..] => *mark,
                _ => 0,
            };
            profile.separator.add(Shared::One(separator));
            if matches!(ways, Ways::Either(..)) {
                profile.doubt(origin, text);
            }
            return MOMENT;
        }
        match text {
            _ if text.contains(':')
                && calendar::clock(bytes).is_some_and(|clock| clock.offset.is_none()) =>
            {
                TIME
            }
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => BOOL,
            _ if text.contains('-') && text::parse_uuid(bytes).is_some() => UUID,
            _ => TEXT,
        }
    }
}

impl Profile {
    /// Whether more values could change nothing.
    pub fn is_text(&self) -> bool {
        self.families >= TEXT || self.families.count_ones() > 1
    }

    /// A value with a comma is a better example than one with a point, which is read as such.
    fn doubt(&mut self, origin: u64, value: &str) {
        let rank = |origin: u64, value: &str| (!value.contains(','), origin);
        if (self.doubt.as_ref()).is_none_or(|known| rank(origin, value) < rank(known.0, &known.1)) {
            self.doubt = Some((origin, value.to_owned()));
        }
    }

    pub fn merge(&mut self, other: Profile) {
        self.families |= other.families;
        self.markers |= other.markers;
        self.evidence += other.evidence;
        self.sizes[0].widen(other.sizes[0]);
        self.sizes[1].widen(other.sizes[1]);
        self.exponents |= other.exponents;
        self.dialled |= other.dialled;
        self.currency.add(other.currency);
        self.separator.add(other.separator);
        self.offsets.add(other.offsets);
        self.clocks |= other.clocks;
        self.last = self.last.max(other.last);
        if let Some((origin, value)) = other.doubt {
            self.doubt(origin, &value);
        }
    }

    fn number_type(&self, size: Size) -> Type {
        let digits = size.whole + size.scale;
        match size.scale {
            _ if self.currency == Shared::Mixed => Type::TEXT,
            // `12E3` alone is more likely a code.
            0 if self.exponents || (self.dialled && self.currency == Shared::Unseen) => Type::TEXT,
            // Each leaves room for larger values in tomorrow's file.
            0 if digits <= 8 => Type::Int,
            0 if digits <= 18 => Type::BigInt,
            0 => Type::TEXT,
            scale if size.significant <= 17 && (self.exponents || scale > 12) => Type::Float,
            _ if self.exponents || digits > 38 => Type::TEXT,
            scale => Type::Decimal(if digits <= 16 { 18 } else { 38 }, scale as u8),
        }
    }

    pub fn verdict(self, name: &str) -> Verdict {
        let (first, second) = (self.evidence.first > 0, self.evidence.second > 0);
        let mut spec = ColumnSpec::from(Column::new(name, Type::TEXT));
        let mut open = false;
        let ty = match self.families {
            _ if first && second => Type::TEXT,
            NUMBER => {
                let has_comma = self
                    .doubt
                    .as_ref()
                    .is_some_and(|(_, value)| value.contains(','));
                open = has_comma && self.evidence.grouped == 0 && !second;
                spec.decimal =
                    (second || has_comma).then(|| if second { "," } else { "." }.to_owned());
                self.number_type(self.sizes[usize::from(second || (open && !first))])
            }
            MOMENT => {
                open = self.doubt.is_some() && !first && !second;
                if let (Shared::One(mark @ 1..), true) = (self.separator, first || second) {
                    let (mark, [a, b]) = (
                        char::from(mark),
                        if first { ['d', 'm'] } else { ['m', 'd'] },
                    );
                    spec.format = Some(format!("%{a}{mark}%{b}{mark}%Y"));
                }
                match self.offsets {
                    Shared::One(true) => Type::TimestampTz,
                    Shared::Mixed => Type::TEXT,
                    _ if self.clocks => Type::Timestamp,
                    _ => Type::Date,
                }
            }
            TIME => Type::Time,
            BOOL => Type::Bool,
            UUID => Type::Uuid,
            _ => Type::TEXT,
        };
        if open || ty.is_text() {
            let doubt = self.doubt.filter(|_| !ty.is_text());
            return Verdict {
                spec: spec.column.into(),
                doubt: doubt.map(|(origin, value)| Doubt { ty, origin, value }),
                total: self.last.1.then_some(self.last.0),
            };
        }
        let markers = (0..MARKERS.len()).filter(|at| self.markers >> at & 1 == 1);
        spec.null = (self.markers != 0).then(|| markers.map(|at| MARKERS[at].to_owned()).collect());
        spec.column.ty = ty;
        Verdict {
            spec,
            doubt: None,
            total: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Builder;

    /// The same whether the values come in one part or each in its own.
    #[track_caller]
    fn guesses(values: &str, wanted: &str) {
        let profiler = Profiler::new(&Spelling::default()).unwrap();
        let mut builder = Builder::default();
        values
            .split('|')
            .for_each(|value| builder.push(value.as_bytes()));
        let rows = builder.rows();
        builder.push(&[b' '; 32]);
        for step in [1, rows] {
            let mut all = Profile::default();
            for row in (0..rows).step_by(step) {
                let mut part = Profile::default();
                profiler.observe(
                    &mut part,
                    builder.fields().rows(row..row + step),
                    &vec![1; step],
                );
                all.merge(part);
            }
            let Verdict { spec, doubt, .. } = all.verdict("c");
            let more = spec.format.or(spec.decimal).or(doubt.map(|_| "?".into()));
            assert_eq!(
                format!("{} {}", spec.column.ty, more.unwrap_or_default()).trim(),
                wanted
            );
        }
    }

    #[test]
    fn a_type_is_one_that_loses_nothing() {
        guesses("1|-20||NULL", "int");
        guesses("1|3000000000", "bigint");
        guesses("12345|00501", "text");
        guesses("1|12345678901234567890", "text");
        guesses("+4912345|+441234", "text");
        guesses("10.100.200.123", "text");
        guesses("12E3|4E1", "text");
        guesses("$1.50|€2.00", "text");
        guesses("0.5|12.25|1.234|1.235", "decimal(18,3)");
        guesses("0.5|1e-9", "float");
        guesses("1.234|1.235|2,5|3,5", "decimal(18,1) ,");
        guesses("1,234|1,002.5", "decimal(18,1) .");
        guesses("1,234|7", "text ?");
        guesses("2024-01-02|2024-01-02 03:04:05", "timestamp");
        guesses("2024-01-02T03:04:05Z|2024-01-02 03:04:05", "text");
        guesses("01/02/2024|25/02/2024", "date %d/%m/%Y");
        guesses("01/02/2024|03/02/2024", "text ?");
        guesses("25/02/2024|02/25/2024", "text");
        guesses("TRUE|false", "bool");
        guesses("NA|N/A", "text");
    }
}
