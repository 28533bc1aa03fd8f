//! Reads one value in any spelling, or says why it cannot be read.

use feedmill_plugin_api::text::{self, TICKS_PER_DAY, TICKS_PER_SECOND};
use feedmill_plugin_api::{Error, Result, Type, Value, convert};

use super::Parser;
use crate::calendar::{self, Clock};
use crate::reading::Ways;
use crate::{Evidence, Fields, SecondLook};

const SET_DECIMAL: &str = r#"set `decimal` to "." or ",", or set `thousands`"#;
const SET_FORMAT: &str = r#"give the column a `format`, or the stage a `date_format`: "%d/%m/%Y" or "%m/%d/%Y", for example"#;
const LIST_IN_NULL: &str = "if it stands for no value, list it in `null`";

/// The error for bytes that are not text.
pub fn not_text() -> Error {
    Error::new("the text is not valid in the file's encoding")
        .help(r#"set `encoding` to the one it was saved in: "windows-1252", for example"#)
}

fn help_with_number(text: &str) -> &'static str {
    let is_plain = |it: char| it.is_ascii_digit() || it.is_whitespace() || ".,'+-".contains(it);
    if !text.contains(char::is_numeric) {
        LIST_IN_NULL
    } else if text.chars().all(is_plain) {
        "`decimal` and `thousands` say how numbers are written"
    } else {
        "to take a unit or a mark off it, read the column as text and cast it in a `derive`"
    }
}

/// Reads the values that one file gives a column.
pub struct Values<'a> {
    parser: &'a Parser,
    fields: Fields<'a>,
    look: Option<&'a SecondLook>,
    evidence: Option<Evidence>,
    /// What the fast path may assume, which grows with the evidence.
    pub known: Known,
    /// The second look failed, which is no fault of a row.
    pub failure: Option<Error>,
}

#[derive(Clone, Copy)]
pub struct Known {
    pub mark: u8,
    /// The mark is never a thousands separator.
    pub settled: bool,
}

impl<'a> Values<'a> {
    pub fn new(parser: &'a Parser, fields: Fields<'a>, look: Option<&'a SecondLook>) -> Self {
        let mark = parser.numbers.mark;
        Self {
            parser,
            fields,
            look,
            evidence: None,
            known: Known {
                mark: mark.unwrap_or(b'.'),
                settled: mark.is_some(),
            },
            failure: None,
        }
    }

    fn gather(&mut self, enough: fn(Evidence) -> bool) -> Evidence {
        let Some(look) = self.look else {
            return self.parser.evidence_until(self.fields, enough);
        };
        let evidence = look.evidence(self.parser.place, enough);
        evidence.unwrap_or_else(|error| {
            self.failure = Some(error);
            Evidence::default()
        })
    }

    fn evidence(&mut self) -> Evidence {
        let evidence = self.evidence.unwrap_or_else(|| self.gather(|_| false));
        *self.evidence.insert(evidence)
    }

    /// Whether `1.234` has a decimal point: unless the column has decimal commas, and only those.
    fn point_is_decimal(&mut self) -> bool {
        if !self.known.settled {
            let enough: fn(Evidence) -> bool = |evidence| evidence.first > 0;
            let mut evidence = self.parser.evidence_until(self.fields, enough);
            if !enough(evidence) && self.look.is_some() {
                evidence = self.gather(enough);
            }
            self.known.settled = true;
            if evidence.first == 0 && evidence.second > 0 {
                self.known.mark = b',';
            }
        }
        self.known.mark == b'.'
    }

    pub fn read(&mut self, field: &[u8]) -> Result<Value<'static>> {
        let text = str::from_utf8(field).map_err(|_| not_text())?.trim();
        let (ty, bytes) = (self.parser.column.ty, text.as_bytes());
        let expected = |what: &str| Error::new(format!("expected {what}"));
        match ty {
            _ if text.is_empty() => Ok(Value::Null),
            Type::Bool => (text::parse_bool(bytes).map(Value::Bool))
                .ok_or_else(|| expected("true, false, yes, no, 1 or 0")),
            Type::Uuid => {
                (text::parse_uuid(bytes).map(Value::Uuid)).ok_or_else(|| expected("a uuid"))
            }
            Type::Bytes => (text::parse_bytes(bytes).map(|bytes| Value::Bytes(bytes.into())))
                .ok_or_else(|| expected("bytes in hexadecimal")),
            Type::Time => {
                let clock = match &self.parser.format {
                    Some(format) => format.clock(bytes),
                    None => calendar::clock(bytes),
                };
                let clock = clock.filter(|clock| clock.offset.is_none());
                (clock.map(|clock| Value::Time(clock.time))).ok_or_else(|| self.no_moment("time"))
            }
            Type::Date | Type::Timestamp | Type::TimestampTz => self.moment(bytes),
            _ => self.number(text),
        }
    }

    fn number(&mut self, text: &str) -> Result<Value<'static>> {
        let ty = self.parser.column.ty;
        let mixed = || {
            Error::new("this column has both decimal points and decimal commas").help(SET_DECIMAL)
        };
        let digits = match self.parser.numbers.read(text) {
            Some(Ways::Same(digits) | Ways::First(digits)) => digits,
            Some(Ways::Second(digits)) if !self.point_is_decimal() => digits,
            Some(Ways::Second(_)) => return Err(mixed()),
            Some(Ways::Either(point, comma)) => match (self.point_is_decimal(), text.contains('.'))
            {
                (false, _) => comma,
                (true, true) => point,
                (true, false) => match self.evidence() {
                    Evidence {
                        grouped: 0,
                        second: 0,
                        ..
                    } => {
                        let message = "the comma may be a decimal mark or a thousands separator";
                        return Err(Error::new(message).help(SET_DECIMAL));
                    }
                    Evidence { second: 0, .. } => point,
                    _ => return Err(mixed()),
                },
            },
            None => {
                // `NaN`, `inf`, and more digits than any decimal has.
                let pointless = self.known.mark == b'.' || !text.contains('.');
                let is_float = matches!(ty, Type::Real | Type::Float) && pointless;
                let float = is_float.then(|| Value::from(text.to_owned()).convert(ty).ok());
                return float.flatten().ok_or_else(|| {
                    let what = if ty.is_integer() {
                        "a whole number"
                    } else {
                        "a number"
                    };
                    Error::new(format!("expected {what}")).help(help_with_number(text))
                });
            }
        };
        let plain = str::from_utf8(digits.bytes()).unwrap_or_default();
        match Value::from(plain).convert(ty) {
            Ok(Value::Int(n)) => Ok(Value::Int(n)),
            Ok(Value::Decimal(units, scale)) => Ok(Value::Decimal(units, scale)),
            Ok(Value::Real(n)) => Ok(Value::Real(n)),
            Ok(Value::Float(n)) => Ok(Value::Float(n)),
            _ => {
                convert::refuse_rounded(plain, ty)?;
                Err(Error::new(format!("the number does not fit {ty}"))
                    .help("numbers are never rounded or cut: give the column a type that holds it"))
            }
        }
    }

    fn no_moment(&self, what: &str) -> Error {
        match &self.parser.format {
            Some(format) => {
                Error::new(format!("expected a {what} in the format `{}`", format.text))
                    .help(LIST_IN_NULL)
            }
            None => Error::new(format!("expected a {what}")).help(
                "for another spelling or a year of two digits, give the column a `format`; \
                 if it stands for no value, list it in `null`",
            ),
        }
    }

    fn day(&mut self, ways: Ways<i32>) -> Result<i32> {
        if let Ways::Same(days) = ways {
            return Ok(days);
        }
        let Evidence { first, second, .. } = self.evidence();
        let message = match ways {
            Ways::First(days) if first > second => return Ok(days),
            Ways::Second(days) if second > first => return Ok(days),
            Ways::Either(..) if first + second == 0 => {
                "the date needs a `format`, since its day or its month may come first"
            }
            Ways::Either(days, _) if second == 0 => return Ok(days),
            Ways::Either(_, days) if first == 0 => return Ok(days),
            _ => "this column has dates with the day first and dates with the month first",
        };
        Err(Error::new(message).help(SET_FORMAT))
    }

    fn moment(&mut self, text: &[u8]) -> Result<Value<'static>> {
        let parser = self.parser;
        let read = |text: &[u8]| match &parser.format {
            Some(format) => match format.moment(text) {
                Some((days, clock)) => Some((Ways::Same(days), clock)),
                None => (text.get(..10).and_then(text::parse_date))
                    .filter(|_| parser.shares_format)
                    .and_then(|_| calendar::moment(text)),
            },
            None => calendar::moment(text),
        };
        let ty = parser.column.ty;
        let what = if ty == Type::Date {
            "date"
        } else {
            "date and time"
        };
        let refusal = || match calendar::lacks_day(text, |text| read(text).is_some()) {
            true => Error::new(calendar::NO_SUCH_DAY),
            false => self.no_moment(what),
        };
        let (ways, Clock { time, offset }) = read(text).ok_or_else(refusal)?;
        let days = self.day(ways)?;
        let wall = i64::from(days) * TICKS_PER_DAY + time;
        // Seconds since 1970 have no wall clock but UTC's.
        let counted = parser
            .format
            .as_ref()
            .is_some_and(|f| f.text.contains("%s"));
        let offset = match (ty, offset.filter(|_| ty == Type::TimestampTz || !counted)) {
            (Type::Date, None) if time == 0 => return Ok(Value::Date(days)),
            (Type::Timestamp, None) => return Ok(Value::Timestamp(wall)),
            (Type::TimestampTz, Some(offset)) => offset,
            (Type::TimestampTz, None) => self.offset_at(days, time)?,
            (_, None) => {
                return Err(Error::new("a date would lose the time of day")
                    .help("make the column a timestamp"));
            }
            (_, Some(_)) => {
                return Err(Error::new(format!("a {ty} would lose the offset from UTC"))
                    .help("make the column a timestamptz"));
            }
        };
        match text::DAYS.contains(&text::split_timestamp(wall - offset).0) {
            true => Ok(Value::TimestampTz(wall - offset)),
            false => Err(Error::new("in UTC it is outside the years 1 to 9999")),
        }
    }

    fn offset_at(&self, days: i32, time: i64) -> Result<i64> {
        let zone = self.parser.zone.as_ref().ok_or_else(|| {
            Error::new("the time has no offset from UTC")
                .help("set `timezone` at the top of the pipeline, or make the column a timestamp")
        })?;
        let (year, month, day) = text::civil_from_days(days);
        let date =
            jiff::civil::Date::new(year as i16, month as i8, day as i8).map_err(Error::new)?;
        let time = jiff::civil::Time::MIN + jiff::SignedDuration::from_nanos(time * 100);
        let message = match zone.to_ambiguous_timestamp(date.to_datetime(time)).offset() {
            jiff::tz::AmbiguousOffset::Unambiguous { offset } => {
                return Ok(i64::from(offset.seconds()) * TICKS_PER_SECOND);
            }
            jiff::tz::AmbiguousOffset::Gap { .. } => "clocks skipped this time in the `timezone`",
            jiff::tz::AmbiguousOffset::Fold { .. } => {
                "clocks showed this time twice in the `timezone`"
            }
        };
        Err(Error::new(message).help("make the column a timestamp to keep it as it is written"))
    }
}
