//! Values as cells. One that no number or date of a spreadsheet holds exactly becomes text.

use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::{POWERS_OF_TEN, TICKS_PER_DAY, TICKS_PER_SECOND};
use rust_xlsxwriter::{Format, Worksheet};

use super::failure;
use crate::cell::{EPOCH_1900, MISSING_LEAP_DAY};

/// In UTF-16 code units.
const LONGEST_TEXT: usize = 32_767;
const DIGITS: usize = 15;
/// The most decimals that a format may show.
const MOST_DECIMALS: u8 = 30;
const MILLISECOND: i64 = TICKS_PER_SECOND / 1000;

/// Numbers of a decimal have the format at their scale, and the others follow those.
const DATE: usize = MOST_DECIMALS as usize + 1;
const TIME: usize = DATE + 1;
const TIMESTAMP: usize = TIME + 2;

pub struct Formats(Vec<Format>);

impl Formats {
    pub fn new() -> Self {
        let decimals = (0..DATE).map(|scale| format!("{:.scale$}", 0.0));
        let times = [
            "yyyy-mm-dd",
            "hh:mm:ss",
            "hh:mm:ss.000",
            "yyyy-mm-dd hh:mm:ss",
            "yyyy-mm-dd hh:mm:ss.000",
        ];
        let all = decimals.chain(times.map(String::from));
        Self(all.map(|it| Format::new().set_num_format(it)).collect())
    }

    pub fn write(
        &self,
        sheet: &mut Worksheet,
        row: u32,
        column: usize,
        value: Value,
    ) -> Result<()> {
        let column = column as u16;
        let written = match (number(&value), value) {
            (Some((n, None)), _) => sheet.write_number(row, column, n),
            (Some((n, Some(format))), _) => {
                sheet.write_number_with_format(row, column, n, &self.0[format])
            }
            (None, Value::Null) => return Ok(()),
            (None, Value::Bool(flag)) => sheet.write_boolean(row, column, flag),
            (None, Value::Text(text)) => sheet.write_string(row, column, text),
            (None, value) => sheet.write_string(row, column, value.to_string()),
        };
        written.map(drop).map_err(failure)
    }
}

/// The number that stands for `value` exactly, and its format.
fn number(value: &Value) -> Option<(f64, Option<usize>)> {
    let time = |ticks: i64, days: i64, format: usize| {
        let serial = days as f64 + ticks as f64 / TICKS_PER_DAY as f64;
        let format = format + usize::from(ticks % TICKS_PER_SECOND != 0);
        (ticks % MILLISECOND == 0).then_some((serial, Some(format)))
    };
    // Programs disagree about the serial numbers before March 1900.
    let serial = |days: i64| Some(days - EPOCH_1900).filter(|it| *it > MISSING_LEAP_DAY);
    match *value {
        Value::Int(n) if n.unsigned_abs() < 10u64.pow(11) => Some((n as f64, None)),
        // With no format, such a number would be shown with an exponent.
        Value::Int(n) => number(&Value::Decimal(n.into(), 0)),
        Value::Decimal(mut units, scale @ ..=MOST_DECIMALS) => {
            let mut places = usize::from(scale);
            while places > 0 && units % 10 == 0 {
                (units, places) = (units / 10, places - 1);
            }
            // A float holds both of these exactly, so their quotient is the nearest to the decimal.
            let is_exact = units.unsigned_abs() < POWERS_OF_TEN[DIGITS] as u128 && places <= 22;
            is_exact.then(|| {
                (
                    units as f64 / POWERS_OF_TEN[places] as f64,
                    Some(scale.into()),
                )
            })
        }
        Value::Real(n) => number(&Value::Float(n.to_string().parse().ok()?)),
        Value::Float(n) => (n.is_normal() || n == 0.0).then_some((n, None)),
        Value::Date(days) => Some((serial(days.into())? as f64, Some(DATE))),
        Value::Time(ticks) => time(ticks, 0, TIME),
        Value::Timestamp(ticks) => {
            let days = serial(ticks.div_euclid(TICKS_PER_DAY))?;
            time(ticks.rem_euclid(TICKS_PER_DAY), days, TIMESTAMP)
        }
        _ => None,
    }
}

/// Refuses text that no cell holds, and counts the numbers and times that will become text.
pub fn check(batch: &Batch, columns: &[Column]) -> Result<u64> {
    let mut as_text = 0;
    for (array, column) in batch.columns().iter().zip(columns) {
        for row in 0..batch.rows() {
            let value = Value::at(array, column.ty, row);
            let length = match &value {
                Value::Text(text) if text.len() > LONGEST_TEXT => text.encode_utf16().count(),
                Value::Bytes(bytes) => "0x".len() + 2 * bytes.len(),
                Value::Null
                | Value::Bool(_)
                | Value::Text(_)
                | Value::Uuid(_)
                | Value::TimestampTz(_) => 0,
                value => {
                    as_text += u64::from(number(value).is_none());
                    0
                }
            };
            if length > LONGEST_TEXT {
                return Err(Error::new(format!(
                    "a cell holds {LONGEST_TEXT} characters at most, and this has {length}"
                ))
                .column(&column.name)
                .value(value)
                .at(batch.origin(row))
                .help("cut it with LEFT in a `derive`"));
            }
        }
    }
    Ok(as_text)
}

/// In characters. A number or a date that is wider than its column is shown as `###`.
pub fn width(ty: Type) -> usize {
    match ty {
        Type::Timestamp | Type::TimestampTz => 23,
        Type::BigInt | Type::Decimal(..) => 18,
        _ => 12,
    }
}
