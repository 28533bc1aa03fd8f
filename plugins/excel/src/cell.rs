//! What a cell holds, as a value.

use calamine::{Data, ExcelDateTime, ExcelDateTimeType};
use feedmill_plugin_api::text::{self, DAYS, TICKS_PER_DAY};
use feedmill_plugin_api::{Result, Type, Value};

/// The days that serial number 0 stands for. Before March 1900 the first is a day off, since
/// Excel counts a 29 February in that year.
pub const EPOCH_1900: i64 = -25_569;
const EPOCH_1904: i64 = -24_107;
pub const MISSING_LEAP_DAY: i64 = 60;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Text(String),
    Number(f64),
    /// A boolean, date or time.
    Other(Value<'static>),
    /// Such as `#N/A`.
    Error(String),
    /// A formula that was saved without its result.
    Uncalculated,
}

impl Cell {
    /// `None` for an empty cell.
    pub fn new(data: Data) -> Option<Self> {
        Some(match data {
            Data::Empty => return None,
            Data::String(text) if text.is_empty() => return None,
            Data::String(text) => Self::Text(text),
            Data::Int(n) => Self::Number(n as f64),
            Data::Float(n) => Self::Number(n),
            Data::Bool(flag) => Self::Other(Value::Bool(flag)),
            Data::Error(error) => Self::Error(error.to_string()),
            Data::DateTime(serial) => Self::from_serial(serial),
            Data::DateTimeIso(iso) => match text::parse_timestamp(iso.as_bytes()) {
                Some(ticks) => Self::moment(ticks),
                None => Self::Text(iso),
            },
            Data::DurationIso(iso) => match iso.parse::<jiff::SignedDuration>() {
                Ok(span) => Self::elapsed((span.as_secs_f64() * 1e3).round() as i64),
                Err(_) => Self::Text(iso),
            },
        })
    }

    fn from_serial(serial: ExcelDateTime) -> Self {
        let days = serial.as_f64();
        // A spreadsheet keeps times to the millisecond. Finer digits are the float's own.
        let millis = (days * 86_400e3).round() as i64;
        if serial.is_duration() || (0.0..1.0).contains(&days) {
            return Self::elapsed(millis);
        }
        let epoch = match millis.div_euclid(86_400_000) {
            _ if serial == ExcelDateTime::new(days, ExcelDateTimeType::DateTime, true) => {
                EPOCH_1904
            }
            ..0 | MISSING_LEAP_DAY => return Self::Error(format!("date number {days}")),
            0..MISSING_LEAP_DAY => EPOCH_1900 + 1,
            _ => EPOCH_1900,
        };
        let ticks = millis
            .saturating_mul(10_000)
            .saturating_add(epoch * TICKS_PER_DAY);
        match DAYS.contains(&text::split_timestamp(ticks).0) {
            true => Self::moment(ticks),
            false => Self::Error(format!("date number {days}")),
        }
    }

    fn moment(ticks: i64) -> Self {
        Self::Other(match text::split_timestamp(ticks) {
            (days, 0) => Value::Date(days),
            _ => Value::Timestamp(ticks),
        })
    }

    /// A time of day, or else text such as `36:00:00`.
    fn elapsed(millis: i64) -> Self {
        if (0..86_400_000).contains(&millis) {
            return Self::Other(Value::Time(millis * 10_000));
        }
        let (sign, millis) = (if millis < 0 { "-" } else { "" }, millis.unsigned_abs());
        let rest = Value::Time((millis % 3_600_000) as i64 * 10_000).to_string();
        Self::Text(format!("{sign}{}{}", millis / 3_600_000, &rest[2..]))
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim().is_empty())
    }

    pub fn spelled(&self) -> String {
        match self {
            Self::Text(text) | Self::Error(text) => text.clone(),
            Self::Number(n) => shown(*n).to_string(),
            Self::Other(value) => value.to_string(),
            Self::Uncalculated => String::new(),
        }
    }
}

/// A number to the fifteen digits that a spreadsheet works with. Any after those are left over
/// from binary arithmetic: 0.1 + 0.2 is 0.3. Whole numbers that a float holds exactly keep all.
fn shown(n: f64) -> f64 {
    let shortest = n.fract() == 0.0 && n.abs() <= (1u64 << 53) as f64;
    match shortest || (n.abs() < 1e9 && (n * 1e6).round() / 1e6 == n) {
        // Adding zero turns -0 into 0.
        true => n + 0.0,
        false => format!("{n:.14e}").parse().unwrap_or(n),
    }
}

/// A number as a value of `ty`, which is a number type.
pub fn number(n: f64, ty: Type) -> Result<Value<'static>> {
    if let Some((_, scale @ ..=15)) = ty.digits() {
        let power = 10f64.powi(scale.into());
        let units = (n * power).round();
        if units.abs() < 1e15 && units / power == n {
            return Value::Decimal((units as i64).into(), scale).convert(ty);
        }
    }
    Value::Float(if ty == Type::Float { n } else { shown(n) }).convert(ty)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serial_numbers_are_dates_in_either_calendar() {
        for (days, is_1904, meant) in [
            (45_293.0, false, "2024-01-02"),
            (43_831.0, true, "2024-01-02"),
            (45_293.127_835_648_15, false, "2024-01-02 03:04:05"),
            (45_293.999_999_999_99, false, "2024-01-03"),
            (59.0, false, "1900-02-28"),
            (60.0, false, "date number 60"),
            (61.0, false, "1900-03-01"),
            (0.75, false, "18:00:00"),
            (3e6, false, "date number 3000000"),
        ] {
            let serial = ExcelDateTime::new(days, ExcelDateTimeType::DateTime, is_1904);
            assert_eq!(Cell::from_serial(serial).spelled(), meant);
        }
        assert_eq!(Cell::elapsed(130_500_000).spelled(), "36:15:00");
    }

    #[test]
    fn numbers_have_the_digits_that_a_spreadsheet_shows() {
        let cents = |n| number(n, Type::Decimal(8, 2)).ok().map(|v| v.to_string());
        assert_eq!(cents(0.1 + 0.2).unwrap(), "0.30");
        assert_eq!(cents(0.305), None);
        assert_eq!(Cell::Number(1.1 * 3.0).spelled(), "3.3");
        assert_eq!(
            Cell::Number(4_111_111_111_111_111.0).spelled(),
            "4111111111111111"
        );
    }
}
