//! Reads `SUM(amount)` and its like, and works out their results from what was accumulated.

use std::ops::Range;

use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::arrow::types::{Decimal128Type, Float64Type, Int64Type};
use feedmill_plugin_api::arrow::{ArrowPrimitiveType, PrimitiveArray};
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::quotes;
use feedmill_plugin_api::text::POWERS_OF_TEN;

use super::accumulate::Fold;
use crate::keys::comparable;

/// The average of decimals has at least this many digits after the point, as in SQL Server.
const AVERAGE_SCALE: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Count,
    CountDistinct,
    Sum,
    Min,
    Max,
    Avg,
}

const NAMES: [(&str, Function); 5] = [
    ("COUNT", Function::Count),
    ("SUM", Function::Sum),
    ("MIN", Function::Min),
    ("MAX", Function::Max),
    ("AVG", Function::Avg),
];

/// The function, and where in `text` its argument is. `COUNT(*)` has none.
pub fn parse(text: &str) -> Result<(Function, Option<Range<usize>>)> {
    let wrong = |message: &str| Error::new(message).pointing(text, 0..text.len());
    let call = text.find('(').and_then(|open| {
        let close = open + closing(&text[open..])?;
        text[close + 1..].trim().is_empty().then_some((open, close))
    });
    let Some((open, close)) = call else {
        return Err(wrong("expected one call of SUM, COUNT, MIN, MAX or AVG")
            .help("list columns to group by in `by`, and combine results in a later `derive`"));
    };
    let name = text[..open].trim();
    let known = NAMES
        .iter()
        .find(|known| known.0.eq_ignore_ascii_case(name));
    let Some(&(_, function)) = known else {
        let error = Error::unknown("aggregate function", name, NAMES.map(|known| known.0));
        return Err(error.pointing(text, 0..open));
    };
    let inside = text[open + 1..close].trim_start();
    let distinct = inside.split_at_checked("distinct".len());
    let distinct = distinct.filter(|(word, rest)| {
        let ends_word = rest.starts_with(|c: char| c.is_whitespace() || c == '(' || c == '[');
        word.eq_ignore_ascii_case("distinct") && ends_word
    });
    let (function, argument) = match (function, distinct) {
        (Function::Count, Some((_, rest))) => (Function::CountDistinct, rest.trim_start()),
        (_, Some(_)) => {
            let help = "put a `distinct` stage before this one";
            return Err(wrong("only COUNT takes DISTINCT").help(help));
        }
        (_, None) => (function, inside),
    };
    let start = close - argument.len();
    match argument.trim_end() {
        "*" if function == Function::Count => Ok((function, None)),
        "" | "*" => Err(wrong(
            "expected a column or an expression in the parentheses",
        )),
        argument => Ok((function, Some(start..start + argument.len()))),
    }
}

/// Where the parenthesis that starts `text` closes, outside quotes and brackets.
fn closing(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, byte) in quotes::outside(text) {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 1 => return Some(at),
            b')' => depth -= 1,
            _ => {}
        }
    }
    None
}

impl Function {
    /// The result's type for an argument of type `of`, and what to accumulate for it.
    pub fn plan(self, of: Type) -> Result<(Type, Vec<Fold>)> {
        let sum = || match of.digits() {
            Some((precision, _)) => Ok(Fold::Sum { precision }),
            None if of.is_number() => Ok(Fold::FloatSum),
            None => Err(Error::new(format!("only numbers add up, and this is {of}"))
                .help("give the column a number type where it is read, or cast it")),
        };
        let most = Type::MAX_PRECISION;
        Ok(match (self, of) {
            (Self::Count, _) => (Type::BigInt, vec![Fold::Count]),
            (Self::CountDistinct, _) => (Type::BigInt, vec![Fold::CountDistinct]),
            (Self::Min | Self::Max, _) => (of, vec![Fold::Least(of, self == Self::Max)]),
            (Self::Sum, Type::Decimal(_, scale)) => (Type::Decimal(most, scale), vec![sum()?]),
            (Self::Sum, _) if of.is_integer() => (Type::BigInt, vec![sum()?]),
            (Self::Sum, _) => (Type::Float, vec![sum()?]),
            (Self::Avg, Type::Decimal(precision, scale)) => {
                let scale = AVERAGE_SCALE.clamp(scale, scale + most - precision);
                (Type::Decimal(most, scale), vec![sum()?, Fold::Count])
            }
            (Self::Avg, _) => (Type::Float, vec![sum()?, Fold::Count]),
        })
    }

    /// The result column, of type `ty`, from the values of the folds that `plan` gave.
    pub fn result(self, of: Type, ty: Type, folded: &[ArrayRef]) -> Result<ArrayRef> {
        let units = folded[0].as_primitive_opt::<Decimal128Type>();
        match (self, units) {
            (Self::Count | Self::CountDistinct, _) | (Self::Sum, None) => Ok(folded[0].clone()),
            (Self::Min | Self::Max, _) => comparable::restore(&folded[0], ty),
            (Self::Sum, Some(sums)) => {
                let fits = |sum: i128| match ty {
                    Type::BigInt => i64::try_from(sum).is_ok(),
                    _ => sum.unsigned_abs() < POWERS_OF_TEN[38].unsigned_abs(),
                };
                match sums.iter().flatten().all(fits) {
                    true => comparable::restore(&folded[0], ty),
                    false => Err(overflow(ty)),
                }
            }
            (Self::Avg, None) => {
                let sums = folded[0].as_primitive::<Float64Type>();
                let mean = |sum, count| sum / count as f64;
                Ok(divide::<_, Float64Type>(sums, &folded[1], mean))
            }
            (Self::Avg, Some(sums)) => match (of, ty) {
                (Type::Decimal(_, from), Type::Decimal(_, to)) => {
                    let factor = POWERS_OF_TEN[usize::from(to - from)];
                    let mean = |sum, count: i64| mean(sum, count.into(), factor);
                    comparable::restore(&divide::<_, Decimal128Type>(sums, &folded[1], mean), ty)
                }
                _ => {
                    let mean = |sum, count| sum as f64 / count as f64;
                    Ok(divide::<_, Float64Type>(sums, &folded[1], mean))
                }
            },
        }
    }
}

pub fn overflow(ty: impl std::fmt::Display) -> Error {
    let error = Error::new(format!("the sum is too large for {ty}"));
    error.help("cast what is added to a wider decimal, or to a float")
}

/// A group whose count is 0 has a NULL sum.
fn divide<A: ArrowPrimitiveType, B: ArrowPrimitiveType>(
    sums: &PrimitiveArray<A>,
    counts: &ArrayRef,
    mean: impl Fn(A::Native, i64) -> B::Native,
) -> ArrayRef {
    let counts = counts.as_primitive::<Int64Type>().values();
    let pairs = sums.values().iter().zip(counts);
    let means = pairs.map(|(&sum, &count)| mean(sum, count.max(1)));
    let nulls = sums.nulls().cloned();
    Arc::new(PrimitiveArray::<B>::new(means.collect(), nulls))
}

/// `sum * factor / count`, with halves rounded away from zero.
fn mean(sum: i128, count: i128, factor: i128) -> i128 {
    let rest = sum % count * factor;
    sum / count * factor + (2 * rest + rest.signum() * count) / (2 * count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_one_function_around_any_expression() {
        let read = |text: &'static str| {
            let (function, argument) = parse(text).ok()?;
            Some((function, argument.map_or("", |part| &text[part])))
        };
        assert_eq!(read(" count( * ) "), Some((Function::Count, "")));
        assert_eq!(read("COUNT(distinctive)").unwrap().1, "distinctive");
        assert_eq!(
            read("Count(DISTINCT [a)] )"),
            Some((Function::CountDistinct, "[a)]"))
        );
        assert_eq!(read(r#"MAX((a) + "\")")"#).unwrap().1, r#"(a) + "\")""#);
        for wrong in ["a", "SUM(a) / SUM(b)", "SUM(*)", "SUM(a", "MEDIAN(a)", "()"] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_mean_rounds_halves_away_from_zero() {
        assert_eq!([mean(2, 3, 100), mean(-2, 3, 100)], [67, -67]);
        assert_eq!([mean(5, 2, 1), mean(-5, 2, 1), mean(4, 3, 1)], [3, -3, 1]);
    }
}
