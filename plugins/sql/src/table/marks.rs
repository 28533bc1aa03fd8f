//! How a dimension marks its current versions. One that has rows keeps the way that they show.

use feedmill_plugin_api::database::{Statement, read_all};
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::{DAYS, TICKS_PER_DAY};

use super::target::Target;

/// The words for a current version and for an ended one.
const WORDS: [[&str; 2]; 12] = [
    ["true", "false"],
    ["Y", "N"],
    ["1", "0"],
    ["True", "False"],
    ["TRUE", "FALSE"],
    ["T", "F"],
    ["t", "f"],
    ["y", "n"],
    ["Yes", "No"],
    ["YES", "NO"],
    ["yes", "no"],
    ["Current", "Expired"],
];
/// 2099-01-01. An end on this day or later stands for none.
const FAR_OFF: i32 = 47_117;

pub struct Marks {
    /// For `is_current`: true, and then false.
    pub flags: [Value<'static>; 2],
    /// The `valid_to` of a current version.
    pub no_end: Value<'static>,
    /// Any `valid_to` from this one on is no end. It is a day early, to allow for time zones.
    pub open_from: Value<'static>,
}

impl Marks {
    pub fn of(target: &Target, to: Option<&Column>, current: Option<&Column>) -> Result<Self> {
        let flags = match current {
            Some(column) if matches!(column.ty, Type::Text(_)) => words(target, column)?,
            _ => [true, false].map(Value::Bool),
        };
        let ty = to.map_or(Type::TimestampTz, |to| to.ty);
        let last = *DAYS.end();
        let (no_end, day) = match (to.map_or(Ok(None), |to| far_end(target, to))?, to) {
            (Some(found), _) => found,
            (None, Some(to)) if !to.nullable => (midnight(last, ty), last),
            _ => (Value::Null, last),
        };
        Ok(Self {
            flags,
            no_end,
            open_from: midnight(day - 1, ty),
        })
    }
}

fn midnight(day: i32, ty: Type) -> Value<'static> {
    match ty {
        Type::TimestampTz => Value::TimestampTz(i64::from(day) * TICKS_PER_DAY),
        // The days of December 9999 as numbers, as warehouses write them.
        _ if ty.is_number() => Value::Int(99_991_231 - i64::from(DAYS.end() - day)),
        _ => Value::Date(day),
    }
}

fn words(target: &Target, column: &Column) -> Result<[Value<'static>; 2]> {
    let sql = (Statement::new("SELECT DISTINCT ").name(&column.name))
        .text(" FROM ")
        .table(&target.table);
    let found = read_all(target.session.query(sql, Table::unit())?)?;
    let found = (0..found.rows.rows()).map(|row| found.value(0, row));
    let found = found.filter(|value| *value != Value::Null);
    let found: Vec<String> = found.map(|v| v.to_string().trim_end().into()).collect();
    let suits = |pair: &[&str; 2]| {
        let fits = |word: &&str| Value::from(*word).convert(column.ty).is_ok();
        pair.iter().all(fits) && found.iter().all(|word| pair.contains(&word.as_str()))
    };
    let pair = WORDS.into_iter().find(suits).ok_or_else(|| {
        Error::new("the values do not tell which versions are current")
            .column(&column.name)
            .value(found[..found.len().min(5)].join(", "))
            .help(
                "make them one pair, such as `Y` and `N`, `1` and `0`, or `Current` and `Expired`",
            )
    })?;
    Ok(pair.map(Value::from))
}

/// The time that the table has in place of NULL, if it has one, and its day.
fn far_end(target: &Target, to: &Column) -> Result<Option<(Value<'static>, i32)>> {
    let last_moment = i64::from(DAYS.end() + 1) * TICKS_PER_DAY - 10;
    let last = match to.ty {
        Type::Date => Value::Date(*DAYS.end()),
        Type::Timestamp => Value::Timestamp(last_moment),
        Type::TimestampTz => Value::TimestampTz(last_moment),
        _ => return Ok(None),
    };
    let those = (Statement::new(" FROM ").table(&target.table))
        .text(" WHERE ")
        .name(&to.name);
    let has_null = (Statement::new("SELECT CASE WHEN EXISTS (SELECT 1").then(those.clone()))
        .text(" IS NULL) THEN 1 ELSE 0 END");
    if to.nullable && target.number(has_null)? == 1 {
        return Ok(None);
    }
    // The bound leaves out `infinity`, which cannot be read.
    let latest = (Statement::new("SELECT MAX(").name(&to.name).text(")"))
        .then(those)
        .text(" <= ")
        .parameter(0);
    let (columns, rows) = (
        vec![to.clone()],
        Batch::new(1, vec![Value::array(to.ty, [last])?]),
    );
    let latest = read_all(target.session.query(latest, Table { columns, rows })?)?;
    let day = |ticks: i64| ticks.div_euclid(TICKS_PER_DAY) as i32;
    let found = match latest.value(0, 0).convert(to.ty) {
        Ok(Value::Date(day)) => (Value::Date(day), day),
        Ok(Value::Timestamp(ticks)) => (Value::Timestamp(ticks), day(ticks)),
        Ok(Value::TimestampTz(ticks)) => (Value::TimestampTz(ticks), day(ticks)),
        _ => return Ok(None),
    };
    Ok(Some(found).filter(|(_, day)| *day >= FAR_OFF - 1))
}
