//! Values, and the operators between them.

use std::sync::LazyLock;

use regex::Regex;
use sqlparser::tokenizer::Token;

use super::{Translator, refuse};
use crate::Done;
use crate::sql::names;
use crate::sql::tree::{self, Node, among, position, word};
use crate::types::Family::{self, *};

/// Words that are neither a value nor a function.
const KEYWORDS: &str = "ALL AND ANY AS ASC BETWEEN BY DESC DISTINCT ELSE ESCAPE EXCEPT EXISTS GROUP \
    HAVING IN INTERSECT IS LIKE NOT ON OR PARTITION THEN UNION WHEN WHERE WITH";
const REFUSED: &str = "APPLY COLLATE CURRENT_USER FETCH FOR INTO OFFSET OPTION OUTPUT PERCENT PIVOT \
    SESSION_USER SYSTEM_USER TIES TOP UNPIVOT USER";
const ARITHMETIC: &str = "+ - * / %";
const COMPARISONS: &str = "= <> != < <= > >=";

/// Text in quotes that SQL Server would read as a date. The group is the form that SQLite reads.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"^'(?:(\d{4}-\d\d-\d\d)|(?:19|20)\d{6}|\d{1,4}[-/.]\d\d?[-/.]\d{1,4})(?:[ T][\d:.]+)?'$";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Clone)]
pub struct Value {
    pub text: String,
    /// `Other` if it is not known.
    pub family: Family,
}

impl Value {
    pub fn new(text: impl Into<String>, family: Family) -> Self {
        let text = text.into();
        Self { text, family }
    }

    pub fn is_dated(&self) -> bool {
        matches!(self.family, Date | Timestamp)
    }

    pub fn is_number(&self) -> bool {
        matches!(self.family, Integer | Fraction)
    }

    pub fn is_iso_date(&self) -> bool {
        DATE.captures(&self.text)
            .is_some_and(|it| it.get(1).is_some())
    }
}

/// The family of what may be any of `values`.
pub fn common<'v>(values: impl IntoIterator<Item = &'v Value>) -> Family {
    let families = values
        .into_iter()
        .filter(|it| !it.text.eq_ignore_ascii_case("null"));
    let wider = |a, b| match (a, b) {
        _ if a == b => a,
        (Integer | Fraction, Integer | Fraction) => Fraction,
        (Date | Timestamp, Date | Timestamp) => Timestamp,
        _ => Other,
    };
    families.map(|it| it.family).reduce(wider).unwrap_or(Other)
}

struct Item<'n> {
    space: &'n str,
    value: Value,
    /// Or else a keyword or a sign.
    is_value: bool,
}

impl Item<'_> {
    fn is(&self, words: &str) -> bool {
        !self.is_value && among(&self.value.text.to_uppercase(), words)
    }
}

fn joined(items: &[Item]) -> String {
    let rest = items
        .iter()
        .skip(1)
        .map(|it| format!("{}{}", it.space, it.value.text));
    items
        .first()
        .map(|it| it.value.text.clone())
        .into_iter()
        .chain(rest)
        .collect()
}

impl Translator<'_> {
    /// Any run of values, operators and keywords, without the space before it.
    pub(super) fn phrase(&mut self, nodes: &[Node]) -> Done<String> {
        Ok(joined(&self.items(nodes)?))
    }

    pub(super) fn value(&mut self, nodes: &[Node]) -> Done<Value> {
        let items = self.items(nodes)?;
        let family = match &items[..] {
            [only] => only.value.family,
            [distinct, only] if distinct.is("DISTINCT") => only.value.family,
            _ => Other,
        };
        Ok(Value::new(joined(&items), family))
    }

    /// In quotes, PostgreSQL takes 0 and 1 both as numbers and as the booleans that `bit` becomes.
    pub(super) fn flag(&self, value: Value) -> String {
        match value.text.trim_matches(['(', ')']) {
            digit @ ("0" | "1") if !self.is_sqlite() => format!("'{digit}'"),
            _ => value.text,
        }
    }

    fn items<'n>(&mut self, mut nodes: &'n [Node]) -> Done<Vec<Item<'n>>> {
        let mut items = Vec::<Item>::new();
        while let Some(node) = nodes.first() {
            let is_sign = matches!(node.token, Token::Plus | Token::Minus)
                && nodes.len() > 1
                && !items.last().is_some_and(|it| it.is_value);
            let (value, length) = match self.operand(&nodes[usize::from(is_sign)..])? {
                Some((value, length)) if is_sign => (
                    Some(Value::new(
                        format!("{}{}", node.token, value.text),
                        value.family,
                    )),
                    length + 1,
                ),
                found => found.map_or((None, 1), |(value, length)| (Some(value), length)),
            };
            let is_value = value.is_some();
            let value = value.unwrap_or_else(|| Value::new(node.token.to_string(), Other));
            items.push(Item {
                space: &node.space,
                value,
                is_value,
            });
            self.reckon(&mut items, nodes.get(length))?;
            nodes = &nodes[length..];
        }
        for at in 1..items.len().saturating_sub(1) {
            self.compare(&mut items, at)?;
        }
        Ok(items)
    }

    /// The value at the start, and how many nodes it takes.
    fn operand(&mut self, nodes: &[Node]) -> Done<Option<(Value, usize)>> {
        let node = &nodes[0];
        let value = match &node.token {
            _ if let Some(text) = node.text() => {
                Value::new(format!("'{}'", text.replace('\'', "''")), Text)
            }
            Token::Number(digits, _) if digits.contains(['.', 'e', 'E']) => {
                Value::new(digits, Fraction)
            }
            Token::Number(digits, _) => Value::new(digits, Integer),
            Token::Placeholder(mark) => {
                let number = mark
                    .strip_prefix('?')
                    .and_then(|it| it.parse::<usize>().ok());
                let family = number.and_then(|at| self.parameters.get(at));
                Value::new(mark, *family.ok_or_else(|| format!("it has {mark}"))?)
            }
            Token::LParen if position(&node.inner, "SELECT ORDER").is_some() => {
                Value::new(format!("({})", self.clauses(&node.inner)?), Other)
            }
            Token::LParen => {
                let inner = self.value(&node.inner)?;
                Value::new(format!("({})", inner.text), inner.family)
            }
            _ if node.word == "CASE" => {
                let items = self.items(&node.inner)?;
                let results = items.windows(2).filter(|it| it[0].is("THEN ELSE"));
                Value::new(
                    format!("CASE {} END", joined(&items)),
                    common(results.map(|it| &it[1].value)),
                )
            }
            _ if among(&node.word, KEYWORDS) => return Ok(None),
            Token::Word(_) => return self.named(nodes).map(Some),
            other if among(&other.to_string(), "+ - * / % = <> != < <= > >= , .") => {
                return Ok(None);
            }
            other => return refuse(other),
        };
        Ok(Some((value, 1)))
    }

    /// A column or a call.
    fn named(&mut self, nodes: &[Node]) -> Done<(Value, usize)> {
        let ((parts, length), first) = (tree::name(nodes), word(nodes, 0));
        if among(first, "CURRENT_TIMESTAMP @@IDENTITY") {
            return Ok((self.call(first, &[])?, 1));
        }
        if among(first, REFUSED) || first.starts_with(['@', '#']) {
            return refuse(if first.starts_with('@') {
                "a variable"
            } else {
                first
            });
        }
        let is_own = matches!(&parts[..], [only] if self.own_tables.contains(&only.to_lowercase()));
        if let Some(arguments) = nodes.get(length).filter(|it| it.is_group() && !is_own) {
            let mut value = self.call(&parts.join(".").to_uppercase(), &arguments.inner)?;
            return Ok(match (word(nodes, length + 1), nodes.get(length + 2)) {
                ("OVER", Some(window)) => {
                    value.text += &format!(" OVER ({})", self.clauses(&window.inner)?);
                    (value, length + 3)
                }
                _ => (value, length + 1),
            });
        }
        // A column goes by the last name of its table, which that keeps as an alias.
        let all_of_a_table = nodes
            .get(length)
            .is_some_and(|it| it.token == Token::Period);
        let kept = if all_of_a_table { 1 } else { 2 };
        let own = &parts[parts.len().saturating_sub(kept)..];
        let family = own
            .last()
            .and_then(|it| self.columns.get(&it.to_lowercase()));
        let text = match nodes[..length]
            .iter()
            .all(|it| it.token == Token::Period || !it.word.is_empty())
        {
            true => own.join("."),
            false => names::for_sql(own, self.target),
        };
        Ok((Value::new(text, family.copied().unwrap_or(Other)), length))
    }

    /// Folds the arithmetic at the end of `items`, as far as what comes `next` allows.
    fn reckon(&mut self, items: &mut Vec<Item>, next: Option<&Node>) -> Done<()> {
        let binds_tighter =
            next.is_some_and(|it| matches!(it.token, Token::Mul | Token::Div | Token::Mod));
        while let [.., left, sign, right] = &items[..]
            && left.is_value
            && right.is_value
            && sign.is(ARITHMETIC)
            && !(binds_tighter && sign.is("+ -"))
        {
            let value = self.arithmetic(&left.value, &sign.value.text, &right.value)?;
            items.truncate(items.len() - 2);
            items
                .last_mut()
                .into_iter()
                .for_each(|it| it.value = value.clone());
        }
        Ok(())
    }

    fn arithmetic(&self, left: &Value, sign: &str, right: &Value) -> Done<Value> {
        let with = |sign: &str, family| {
            Ok(Value::new(
                format!("{} {sign} {}", left.text, right.text),
                family,
            ))
        };
        let either = |family| left.family == family || right.family == family;
        let family = if either(Fraction) {
            Fraction
        } else {
            common([left, right])
        };
        // Beside a number, SQL Server reads digits in quotes as a number too.
        let are_digits =
            |it: &Value| it.family == Text && it.text.trim_matches('\'').parse::<f64>().is_ok();
        let joins = common([left, right]) == Text
            || (either(Other) && either(Text) && !are_digits(left) && !are_digits(right));
        match sign {
            "+" if joins => with("||", Text),
            "+" | "-" if left.is_dated() && right.family == Integer => {
                let days = if sign == "-" {
                    format!("-({})", right.text)
                } else {
                    right.text.clone()
                };
                self.add_to_date("day", &days, left)
            }
            _ if either(Text) || left.is_dated() || right.is_dated() => {
                refuse(format!("a {sign} between values that are not numbers"))
            }
            "+" | "-" if left.is_number() && right.is_number() => with(sign, family),
            // PostgreSQL tells a date from a number by itself, and SQLite does not.
            "+" | "-"
                if !self.is_sqlite()
                    && (sign == "-" || left.is_number() || right.is_number())
                    && !(left.family == Other && right.family == Other) =>
            {
                with(sign, Other)
            }
            "+" | "-" => refuse(format!("a {sign} between values of unknown types")),
            // SQLite keeps the decimal 5.00 as an integer, and would divide it as one.
            "/" if self.is_sqlite() && family == Fraction => with("* 1.0 /", family),
            "/" | "%" if self.is_sqlite() && family != Integer => {
                refuse(format!("a {sign} between values that may not be integers"))
            }
            _ => with(sign, family),
        }
    }

    /// Adapts the comparison whose operator is at `at`, if one is.
    fn compare(&self, items: &mut [Item], at: usize) -> Done<()> {
        if items[at].is("LIKE") {
            if items[at + 1].value.text.contains(['[', '\\']) {
                return refuse("a LIKE pattern with brackets or a backslash");
            }
            if !self.is_sqlite() {
                items[at].value.text = "ILIKE".into();
            }
            return Ok(());
        }
        let sides = match items[at].is("BETWEEN") {
            true => vec![
                at.saturating_sub(1 + usize::from(items[at - 1].is("NOT"))),
                at + 1,
                at + 3,
            ],
            false if items[at].is(COMPARISONS) => vec![at - 1, at + 1],
            false => return Ok(()),
        };
        if !sides
            .iter()
            .all(|at| items.get(*at).is_some_and(|it| it.is_value))
        {
            return Ok(());
        }
        let first = items[sides[0]].value.family;
        if !self.is_sqlite() {
            if first == Other {
                items[sides[1]].value.text = self.flag(items[sides[1]].value.clone());
            }
            return Ok(());
        }
        // SQLite keeps dates as text, in which a day is less than its own midnight.
        let is_date = |it: &Value| it.is_dated() || (first != Text && DATE.is_match(&it.text));
        if sides.iter().any(|at| is_date(&items[*at].value)) {
            for at in sides {
                let value = &mut items[at].value;
                if !(value.is_dated() || value.is_iso_date() || value.family == Other) {
                    return refuse("a date in a form that SQLite does not read");
                }
                value.text = format!("julianday({})", value.text);
            }
        }
        Ok(())
    }
}
