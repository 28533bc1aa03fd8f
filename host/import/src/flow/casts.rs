//! Casts that do what SSIS's do, where those go by a locale or by what a column ignores.

use std::sync::LazyLock;

use regex::Regex;

use super::Flow;
use super::component::{Component, Disposition};
use crate::Done;
use crate::expression::{Token, tokens};
use crate::locale::Locale;
use crate::types::{Family, Type};
use crate::xml::Element;

/// The end of an expression so far, if that is a cast to a date or to a number with a fraction.
static OPEN_CAST: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\(\s*DT_(?:(DBDATE|DATE|DBTIMESTAMP2?)|R4|R8|CY|NUMERIC|DECIMAL)[\d\s,]*\)\s*$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Text as what a cast to a date, or else to a number, reads as SSIS does in `locale`.
fn localized(text: &str, is_date: bool, locale: Locale) -> String {
    match locale.date_format {
        Some(format) if is_date => {
            format!(r#"COALESCE(TRY(TO_TIMESTAMP({text}, "{format}")), (DT_DBTIMESTAMP){text})"#)
        }
        None if is_date => text.into(),
        _ if locale.thousands_point => format!(r#"REPLACE(REPLACE({text}, ".", ""), ",", ".")"#),
        _ if locale.decimal_comma => format!(r#"REPLACE({text}, ",", ".")"#),
        _ => format!(r#"REPLACE({text}, ",", "")"#),
    }
}

/// A cast to text of some length, at the start of what is left of an expression.
static TEXT_CAST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\(\s*DT_W?STR\s*,\s*(\d+)[\d\s,]*\)").expect("the pattern is valid")
});

fn spelling(token: Token<'_>) -> &str {
    let (Token::Text(text) | Token::Variable(text, _) | Token::Column(text) | Token::Other(text)) =
        token;
    text
}

/// How long the operand is that `text` starts with.
fn operand_length(text: &str) -> usize {
    let (mut length, mut depth, mut is_due) = (0, 0, true);
    for piece in tokens(text).into_iter().map(spelling) {
        match piece {
            "(" => {
                // After a cast, the operand has yet to come.
                if depth == 0 {
                    is_due = text
                        .get(length + 1..)
                        .unwrap_or("")
                        .trim_start()
                        .starts_with("DT_");
                }
                depth += 1;
            }
            ")" if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            " " | "-" | "!" | "~" if is_due => {}
            _ if piece.starts_with(|it: char| it.is_alphanumeric() || "_.@[\"".contains(it)) => {
                is_due = false
            }
            _ => break,
        }
        length += piece.len();
    }
    length
}

/// `expression`, with each cast to text cutting what is too long for it.
pub fn cutting(expression: &str) -> String {
    let (mut out, mut at, mut ends) = (String::new(), 0, Vec::<(usize, &str)>::new());
    for piece in tokens(expression).into_iter().map(spelling) {
        out += piece;
        if let Some(cast) = TEXT_CAST
            .captures(expression.get(at..).unwrap_or(""))
            .filter(|_| piece == "(")
        {
            let start = at + cast[0].len();
            let end = start + operand_length(&expression[start..]);
            ends.extend([(end, cast.get(1).map_or("", |it| it.as_str())), (start, "")]);
        }
        at += piece.len();
        while let Some((_, length)) = ends.pop_if(|it| it.0 <= at) {
            out += &if length.is_empty() {
                "LEFT((DT_NTEXT)".into()
            } else {
                format!(", {length})")
            };
        }
    }
    out
}

impl Flow<'_, '_> {
    /// `text`, with its casts of a text column made to read that by the package's locale.
    pub fn with_locale(&self, it: Component, text: &str) -> Done<String> {
        let mut out = String::new();
        for token in tokens(text) {
            let lineage = match token {
                Token::Column(lineage) => lineage,
                Token::Text(text) | Token::Variable(text, _) | Token::Other(text) => {
                    out += text;
                    continue;
                }
            };
            let column = format!("#{{{lineage}}}");
            let last = &out[out.rfind('(').unwrap_or(0)..];
            let cast = OPEN_CAST.captures(last);
            let read = match cast.map(|cast| cast.get(1).is_some()) {
                Some(is_date) if self.ty(lineage).family == Family::Text => {
                    localized(&column, is_date, self.package.locale(it.0)?)
                }
                _ => column,
            };
            out += &read;
        }
        Ok(out)
    }

    /// `value`, of the type `from`, as that of `column`. SSIS reads text by the locale.
    pub fn conversion(
        &mut self,
        it: Component,
        value: &str,
        from: &Type,
        column: &Element,
    ) -> Done<String> {
        let to = Type::of(column);
        let (cuts, locale) = (
            Disposition::on_truncation(column) == Disposition::Ignore,
            self.package.locale(it.0),
        );
        let value = match (from.family, to.family) {
            (Family::Text, Family::Fraction | Family::Date | Family::Timestamp) => {
                localized(value, to.is_dated(), locale?)
            }
            // `1,234` must not pass for a bad value.
            (Family::Text, Family::Integer)
                if Disposition::on_error(column) != Disposition::Fail =>
            {
                localized(value, false, locale?)
            }
            (Family::Fraction, Family::Text) if locale?.decimal_comma => {
                format!(r#"REPLACE((DT_NTEXT){value}, ".", ",")"#)
            }
            (family, Family::Text) if cuts && family != Family::Text => {
                format!("(DT_NTEXT){value}")
            }
            _ if from.cast == "DT_DATE" && to.is_number() => format!("(DT_DATE){value}"),
            _ => value.to_owned(),
        };
        Ok(match cuts && to.length > 0 {
            true => format!("LEFT({value}, {})", to.length),
            false => format!("({}){value}", to.cast),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cast_cuts_just_its_own_operand() {
        assert_eq!(
            cutting(
                r#"(DT_WSTR,2)[a b] + "(DT_WSTR,1)" + (DT_STR,3,1252)(DT_I4)-LEN((DT_WSTR,4)(n + 1))"#
            ),
            r#"(DT_WSTR,2)LEFT((DT_NTEXT)[a b], 2) + "(DT_WSTR,1)" + (DT_STR,3,1252)LEFT((DT_NTEXT)(DT_I4)-LEN((DT_WSTR,4)LEFT((DT_NTEXT)(n + 1), 4)), 3)"#
        );
    }
}
