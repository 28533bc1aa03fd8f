//! Conversions that lose nothing: a value fits its new type exactly, or it is an error.
//! Only `real` and `float` take the nearest value.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, NullArray};

use crate::text::{self, POWERS_OF_TEN, TICKS_PER_DAY};
use crate::{Batch, Column, Error, Result, Type, Value};

impl<'a> Value<'a> {
    /// The same value as a `ty`. Text is read, and written, in its plain spelling.
    pub fn convert(self, ty: Type) -> Result<Value<'a>> {
        let converted = match (&self, ty) {
            (Value::Null, _) | (Value::Bytes(_), Type::Bytes) => return Ok(self),
            (Value::Text(text), Type::Text(most)) => match most {
                Some(most) if !text_fits(text, most) => None,
                _ => return Ok(self),
            },
            (_, Type::Text(_)) => return Value::from(self.to_string()).convert(ty),
            (Value::Text(text), _) => {
                refuse_rounded(text.trim(), ty).map_err(|error| error.value(&self))?;
                parse(text.trim().as_bytes(), ty)
            }
            (Value::Bool(value), _) => exact((*value).into(), 0, ty),
            (Value::Int(n), _) => exact((*n).into(), 0, ty),
            (Value::Decimal(units, scale), _) => exact(*units, *scale, ty),
            (Value::Real(_), Type::Real) | (Value::Float(_), Type::Float) => return Ok(self),
            // A float stands for the shortest decimal that reads back as it.
            (Value::Real(_) | Value::Float(_), _) if ty.is_number() => {
                parse(self.to_string().as_bytes(), ty)
            }
            (Value::Date(days), Type::Timestamp) => {
                Some(Value::Timestamp(i64::from(*days) * TICKS_PER_DAY))
            }
            (Value::Timestamp(ticks), Type::Date) => whole_day(*ticks),
            (Value::Uuid(bytes), Type::Bytes) => Some(Value::Bytes(bytes.to_vec().into())),
            (Value::Bytes(bytes), Type::Uuid) => bytes[..].try_into().ok().map(Value::Uuid),
            _ if self.ty() == ty => return Ok(self),
            _ => None,
        };
        converted.ok_or_else(|| Error::new(format!("the value does not fit {ty}")).value(&self))
    }
}

/// Fails if `ty` is exact, and the exponent of the number `text` stands for digits that were lost.
///
/// From 12 digits on, a spreadsheet saves a number as `1.23457E+15`. Programs that write `1e+15`
/// or `1.5E15` mean just that.
#[inline]
pub fn refuse_rounded(text: &str, ty: Type) -> Result<()> {
    let is_exact = ty.is_integer() || matches!(ty, Type::Decimal(..));
    // An exponent of two digits has its sign here, which spares all other values a search.
    let sign = text.len().checked_sub(3).map(|at| text.as_bytes()[at]);
    if !(is_exact && sign == Some(b'+') && is_rounded(text) == Some(true)) {
        return Ok(());
    }
    let cause = "the number has lost its last digits, as when a spreadsheet saves a long id";
    Err(Error::new(cause).help(
        "ask for the file with all digits, or for the workbook; if it is only a measure, read it as a float",
    ))
}

#[cold]
fn is_rounded(text: &str) -> Option<bool> {
    text::parse_decimal(text.as_bytes())?;
    let (digits, power) = text
        .trim_start_matches(['-', '+', '0'])
        .split_once(['e', 'E'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let power: usize = power.parse().ok()?;
    let is_long = !whole.is_empty() && whole.len() + power >= 12;
    Some(is_long && power > fraction.len() && (text.contains('E') || fraction.len() >= 4))
}

/// Whether `text` has at most `most` characters.
#[inline]
pub fn text_fits(text: &str, most: u32) -> bool {
    text.len() <= most as usize || text.chars().count() <= most as usize
}

fn whole_day(ticks: i64) -> Option<Value<'static>> {
    let (days, time) = text::split_timestamp(ticks);
    (time == 0).then_some(Value::Date(days))
}

fn exact(units: i128, scale: u8, ty: Type) -> Option<Value<'static>> {
    match ty {
        Type::Decimal(precision, to) => {
            let units = text::rescale(units, scale, to)?;
            let fits = units.unsigned_abs() < POWERS_OF_TEN[usize::from(precision)] as u128;
            fits.then_some(Value::Decimal(units, to))
        }
        Type::Real | Type::Float => parse(Value::Decimal(units, scale).to_string().as_bytes(), ty),
        _ => match (i64::try_from(text::rescale(units, scale, 0)?).ok()?, ty) {
            (n @ (0 | 1), Type::Bool) => Some(Value::Bool(n == 1)),
            (n, _) => ty.integer_range()?.contains(&n).then_some(Value::Int(n)),
        },
    }
}

fn parse(text: &[u8], ty: Type) -> Option<Value<'static>> {
    // Digits that are too large for a float must not become infinity.
    let in_range = |finite: bool| finite || !text.iter().any(u8::is_ascii_digit);
    match ty {
        Type::Bool => text::parse_bool(text).map(Value::Bool),
        Type::Real => {
            let n: f32 = fast_float2::parse(text).ok()?;
            in_range(n.is_finite()).then_some(Value::Real(n))
        }
        Type::Float => {
            let n: f64 = fast_float2::parse(text).ok()?;
            in_range(n.is_finite()).then_some(Value::Float(n))
        }
        Type::Date => whole_day(text::parse_timestamp(text)?),
        Type::Time => text::parse_time(text).map(Value::Time),
        Type::Timestamp => text::parse_timestamp(text).map(Value::Timestamp),
        Type::TimestampTz => text::parse_timestamptz(text).map(Value::TimestampTz),
        Type::Uuid => text::parse_uuid(text).map(Value::Uuid),
        Type::Bytes => text::parse_bytes(text).map(|bytes| Value::Bytes(bytes.into())),
        _ => text::parse_decimal(text).and_then(|(units, scale)| exact(units, scale, ty)),
    }
}

/// Column `at` of `batch`, whose type is `from`, as the type of `to`.
/// An error names the row, the column and the value. NULLs pass.
pub fn column(batch: &Batch, at: usize, from: Type, to: &Column) -> Result<ArrayRef> {
    let array = batch.column(at);
    if array.data_type().is_null() {
        return Ok(Arc::new(NullArray::new(array.len())));
    }
    if let Some(converted) = without_reading(array, from, to.ty) {
        return Ok(converted);
    }
    let value = |row| Value::at(array, from, row);
    Value::array(to.ty, (0..array.len()).map(value)).map_err(|error| {
        let row = (0..array.len()).find(|&row| value(row).convert(to.ty).is_err());
        error
            .column(&to.name)
            .at(row.and_then(|row| batch.origin(row)))
    })
}

/// The common conversions that need no look at each value.
fn without_reading(array: &ArrayRef, from: Type, to: Type) -> Option<ArrayRef> {
    match (from, to) {
        _ if from == to => Some(array.clone()),
        (Type::Text(_), Type::Text(None)) => Some(array.clone()),
        (Type::Text(_), Type::Text(Some(most))) => {
            let mut lengths = array.as_string_opt::<i32>()?.offsets().lengths();
            lengths
                .all(|bytes| bytes <= most as usize)
                .then(|| array.clone())
        }
        (Type::Int, Type::BigInt) => {
            let ints = array.as_primitive_opt::<Int32Type>()?;
            Some(Arc::new(ints.unary::<_, Int64Type>(i64::from)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_fits_exactly_or_not_at_all() {
        let convert = |text: &str, ty: &str| {
            let converted = Value::from(text).convert(ty.parse().unwrap());
            converted.ok().map(|value| value.to_string())
        };
        assert_eq!(convert(" 12.0 ", "int").unwrap(), "12");
        assert_eq!(convert("1.5", "decimal(4,2)").unwrap(), "1.50");
        assert_eq!(convert("Zoë", "text(3)").unwrap(), "Zoë");
        assert_eq!(
            convert("2024-01-02 00:00:00", "date").unwrap(),
            "2024-01-02"
        );
        for (text, ty) in [
            ("12.5", "int"),
            ("256", "tinyint"),
            ("1.23457E+15", "bigint"),
            ("100", "decimal(4,2)"),
            ("1e39", "real"),
            ("Zoë", "text(2)"),
            ("2024-01-02 00:00:01", "date"),
            ("2024-01-02 00:00:01", "timestamptz"),
        ] {
            assert_eq!(convert(text, ty), None, "{text} as {ty}");
        }
    }
}
