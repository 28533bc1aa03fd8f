//! Functions and casts.

use super::operators::{Value, common};
use super::{Translator, refuse};
use crate::Done;
use crate::sql::tree::{Node, among, at_commas, word};
use crate::types::Family::*;

/// Each part of a date: its name, T-SQL's abbreviations, and its letter for `strftime`.
const PARTS: [(&str, &str, char); 6] = [
    ("year", "YEAR YY YYYY", 'Y'),
    ("month", "MONTH MM M", 'm'),
    ("day", "DAY DD D", 'd'),
    ("hour", "HOUR HH", 'H'),
    ("minute", "MINUTE MI N", 'M'),
    ("second", "SECOND SS S", 'S'),
];

/// The styles of `CONVERT` for dates, as formats of `strftime`.
const STYLES: [(&str, &str); 9] = [
    ("23", "%Y-%m-%d"),
    ("101", "%m/%d/%Y"),
    ("103", "%d/%m/%Y"),
    ("104", "%d.%m.%Y"),
    ("105", "%d-%m-%Y"),
    ("8 24 108", "%H:%M:%S"),
    ("111", "%Y/%m/%d"),
    ("112", "%Y%m%d"),
    ("20 120", "%Y-%m-%d %H:%M:%S"),
];

fn part(name: &str) -> Done<(&'static str, char)> {
    let found = PARTS.iter().find(|it| among(name, it.1));
    found.map_or_else(
        || refuse(format!("the date part {name}")),
        |it| Ok((it.0, it.2)),
    )
}

impl Translator<'_> {
    pub(super) fn call(&mut self, name: &str, inner: &[Node]) -> Done<Value> {
        let mut arguments: Vec<&[Node]> = at_commas(inner).collect();
        let first = word(inner, 0);
        match (name, &arguments[..]) {
            ("CAST", [_]) if let Some(at) = inner.iter().rposition(|it| it.word == "AS") => {
                return self.cast(&inner[..at], &inner[at + 1..], None);
            }
            ("CONVERT", [ty, value]) => return self.cast(value, ty, None),
            ("CONVERT", [ty, value, [style]]) => {
                return self.cast(value, ty, Some(&style.token.to_string()));
            }
            ("DATEADD" | "DATEDIFF" | "DATEPART", [_, ..]) => drop(arguments.remove(0)),
            _ => {}
        }
        let values = arguments.into_iter().map(|it| self.value(it));
        let values = values.collect::<Done<Vec<_>>>()?;
        let texts: Vec<&str> = values.iter().map(|it| &*it.text).collect();
        let same =
            |name: &str, family| Ok(Value::new(format!("{name}({})", texts.join(", ")), family));
        let sqlite = self.is_sqlite();
        let either = |for_sqlite: String, for_postgres: String, family| {
            Ok(Value::new(
                if sqlite { for_sqlite } else { for_postgres },
                family,
            ))
        };
        // These would be written as SQL Server writes them.
        let is_written = |it: &Value| it.is_dated() || it.family == Fraction;
        match (name, &values[..], &texts[..]) {
            ("COUNT" | "ROW_NUMBER" | "RANK" | "DENSE_RANK", ..) => same(name, Integer),
            ("ABS" | "MIN" | "MAX" | "SUM" | "NULLIF" | "LAG" | "LEAD", [value, ..], _) => {
                same(name, value.family)
            }
            ("AVG", [value], _) if value.family == Fraction => same(name, Fraction),
            ("ISNULL" | "COALESCE", [value, ..], _) => {
                if value.family != Text
                    && value.family != Other
                    && values
                        .iter()
                        .any(|it| it.family == Text && !it.is_iso_date())
                {
                    return refuse(format!("{name} of a value and text"));
                }
                same("COALESCE", common(&values))
            }
            ("IIF", [_, a, b], [condition, ..]) => Ok(Value::new(
                format!("CASE WHEN {condition} THEN {} ELSE {} END", a.text, b.text),
                common([a, b]),
            )),
            ("YEAR" | "MONTH" | "DAY", [date], _) => self.date_part(name, date),
            ("DATEPART", [date], _) => self.date_part(first, date),
            ("DATEADD", [count, date], _) if count.family != Fraction => {
                self.add_to_date(part(first)?.0, &count.text, date)
            }
            ("DATEDIFF", [start, end], _) => self.date_difference(first, start, end),
            ("GETDATE" | "SYSDATETIME" | "CURRENT_TIMESTAMP", [], _) => either(
                "(datetime('now', 'localtime'))".into(),
                "clock_timestamp()::timestamp".into(),
                Timestamp,
            ),
            ("GETUTCDATE" | "SYSUTCDATETIME", [], _) => either(
                "(datetime('now'))".into(),
                "timezone('UTC', clock_timestamp())".into(),
                Timestamp,
            ),
            ("SCOPE_IDENTITY" | "@@IDENTITY", [], _) => {
                either("last_insert_rowid()".into(), "lastval()".into(), Integer)
            }
            ("ROUND", [value, _], [number, digits])
                if digits.parse::<u8>().is_ok() && value.family != Integer =>
            {
                either(
                    format!("ROUND({number}, {digits})"),
                    format!("ROUND(CAST({number} AS numeric), {digits})"),
                    value.family,
                )
            }
            _ if values.iter().any(is_written) => refuse(name),
            ("LOWER" | "UPPER" | "LTRIM" | "RTRIM" | "TRIM" | "REPLACE" | "CONCAT", ..) => {
                same(name, Text)
            }
            ("SUBSTRING", ..) => same("SUBSTR", Text),
            ("CHAR", _, [code]) if code.parse::<i8>().is_ok() => {
                same(if sqlite { "CHAR" } else { "CHR" }, Text)
            }
            ("LEN", _, [text]) => Ok(Value::new(format!("LENGTH(RTRIM({text}))"), Integer)),
            ("LEFT", _, [text, length]) => {
                Ok(Value::new(format!("SUBSTR({text}, 1, {length})"), Text))
            }
            ("RIGHT", _, [text, length]) => either(
                format!("SUBSTR({text}, -({length}), {length})"),
                format!("RIGHT({text}, {length})"),
                Text,
            ),
            ("CHARINDEX", _, [wanted, text]) => either(
                format!("INSTR(LOWER({text}), LOWER({wanted}))"),
                format!("STRPOS(LOWER({text}), LOWER({wanted}))"),
                Integer,
            ),
            _ => refuse(name),
        }
    }

    /// A value as the date functions of the new database take it.
    fn date(&self, value: &Value) -> Done<String> {
        match value.family {
            Timestamp => Ok(value.text.clone()),
            Integer | Fraction => refuse("a number as a date"),
            _ if !self.is_sqlite() => Ok(format!("CAST({} AS timestamp)", value.text)),
            Text if !value.is_iso_date() => refuse("text as a date"),
            _ => Ok(value.text.clone()),
        }
    }

    fn date_part(&self, name: &str, date: &Value) -> Done<Value> {
        let ((name, letter), date) = (part(name)?, self.date(date)?);
        let text = match self.is_sqlite() {
            true => format!("CAST(strftime('%{letter}', {date}) AS integer)"),
            false => format!("CAST(FLOOR(EXTRACT({name} FROM {date})) AS integer)"),
        };
        Ok(Value::new(text, Integer))
    }

    pub(super) fn add_to_date(&self, part: &str, count: &str, date: &Value) -> Done<Value> {
        let (is_day, start) = (date.family == Date, self.date(date)?);
        let text = match (self.is_sqlite(), is_day) {
            // `floor` ends a month early on its last day, as SQL Server does.
            (true, true) => format!("date({start}, ({count}) || ' {part}s', 'floor')"),
            (true, false) => format!("datetime({start}, ({count}) || ' {part}s', 'floor')"),
            (false, true) => format!("CAST({start} + ({count}) * INTERVAL '1 {part}' AS date)"),
            (false, false) => format!("({start} + ({count}) * INTERVAL '1 {part}')"),
        };
        Ok(Value::new(text, if is_day { Date } else { Timestamp }))
    }

    /// T-SQL counts the boundaries between two times.
    fn date_difference(&self, name: &str, start: &Value, end: &Value) -> Done<Value> {
        let boundaries = |date: &Value| -> Done<String> {
            let seconds = match part(name)?.0 {
                "year" => return Ok(self.date_part("YEAR", date)?.text),
                "month" => {
                    let (year, month) = (
                        self.date_part("YEAR", date)?,
                        self.date_part("MONTH", date)?,
                    );
                    return Ok(format!("({} * 12 + {})", year.text, month.text));
                }
                "day" => 86400,
                "hour" => 3600,
                "minute" => 60,
                _ => 1,
            };
            // Counted from the year 0, so that dividing rounds down.
            let date = self.date(date)?;
            Ok(match self.is_sqlite() {
                true => format!("(unixepoch({date}) + 62167219200) / {seconds}"),
                false => format!("CAST(FLOOR(EXTRACT(epoch FROM {date}) / {seconds}) AS bigint)"),
            })
        };
        Ok(Value::new(
            format!("({} - {})", boundaries(end)?, boundaries(start)?),
            Integer,
        ))
    }

    fn cast(&mut self, value: &[Node], ty: &[Node], style: Option<&str>) -> Done<Value> {
        let is_padded = matches!(word(ty, 0), "CHAR" | "NCHAR");
        let (value, is_sized, ty) = (self.value(value)?, ty.len() > 1, self.sql_type(ty)?);
        let (text, sqlite) = (&value.text, self.is_sqlite());
        let plain = format!("CAST({text} AS {})", ty.name);
        let cast = match (value.family, ty.family) {
            _ if text.eq_ignore_ascii_case("null") => plain,
            (_, Text) => {
                let (whole, width) = self.as_text(&value, style)?;
                let length = ty
                    .sizes
                    .first()
                    .map(|it| *it as usize)
                    .or((!is_sized).then_some(30));
                match length {
                    _ if is_padded && width < length => {
                        return refuse("a cast to char, which pads");
                    }
                    Some(length) if width.is_none_or(|width| width > length) => {
                        format!("SUBSTR({whole}, 1, {length})")
                    }
                    _ => whole,
                }
            }
            (Date | Timestamp, Integer | Fraction) => return refuse("a date as a number"),
            (Integer, Integer) => plain,
            (_, Integer) if sqlite => plain,
            // PostgreSQL would round.
            (_, Integer) => format!("CAST(TRUNC(CAST({text} AS numeric)) AS {})", ty.name),
            (_, Fraction) if sqlite => {
                match ty.name.strip_suffix(')').and_then(|it| it.split_once(',')) {
                    Some((_, scale)) => format!("ROUND({text}, {scale})"),
                    None => format!("CAST({text} AS real)"),
                }
            }
            (_, Fraction) => plain,
            (Text | Other, Date | Timestamp)
                if style.is_some() || (sqlite && !value.is_iso_date()) =>
            {
                return refuse("a cast to a date of what may be text");
            }
            (_, Date) if sqlite => format!("date({})", self.date(&value)?),
            (Timestamp, Timestamp) => format!("({text})"),
            (_, Timestamp) if sqlite => format!("datetime({})", self.date(&value)?),
            (_, Date | Timestamp) => self.date(&value).map(|_| plain)?,
            (_, Other) => return refuse(format!("a cast to {}", ty.name)),
        };
        Ok(Value::new(cast, ty.family))
    }

    /// A value as SQL Server writes it, and how long that is if it is always the same.
    fn as_text(&self, value: &Value, style: Option<&str>) -> Done<(String, Option<usize>)> {
        let style = match (value.family, style) {
            (Text, _) => return Ok((format!("({})", value.text), None)),
            (Integer, _) => return Ok((format!("CAST({} AS text)", value.text), None)),
            (Date, None) => "23",
            (Date | Timestamp | Other, Some(style)) => style,
            _ => return refuse("a cast to text of what may be a fraction or a time"),
        };
        let found = STYLES.iter().find(|it| among(style, it.0));
        let (_, format) = found.ok_or_else(|| format!("it has the style {style} of CONVERT"))?;
        let (date, width) = (
            self.date(value)?,
            format.len() + 2 * format.matches('Y').count(),
        );
        if self.is_sqlite() {
            return Ok((format!("strftime('{format}', {date})"), Some(width)));
        }
        let fields = [
            ("%Y", "YYYY"),
            ("%m", "MM"),
            ("%d", "DD"),
            ("%H", "HH24"),
            ("%M", "MI"),
            ("%S", "SS"),
        ];
        let picture = fields
            .iter()
            .fold(format.to_string(), |it, (from, to)| it.replace(from, to));
        Ok((format!("to_char({date}, '{picture}')"), Some(width)))
    }
}
