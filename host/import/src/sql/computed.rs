//! SQL that an expression pastes together, as SQL whose values are parameters.

use super::text;
use crate::Done;
use crate::convert::Converter;
use crate::expression::{addends, literal, lone_variable, operand, template, text_of};
use crate::sql::tree::among;
use crate::types::Family;

const UNCLEAR: &str = "write this computed SQL as plain `sql` with ${…} parameters";
const MAX_DEPTH: usize = 16;
/// Stands in the text for each value. It is for private use, so no SQL has it.
const HOLE: char = '\u{E000}';
/// Statements that take no parameters.
const LITERAL_ONLY: &str = "ALTER BACKUP BULK CREATE DBCC OPENQUERY OPENROWSET RESTORE";

/// A value that is pasted into SQL.
pub struct Pasted {
    /// What stands for it in the SQL, less the `@`.
    pub name: String,
    pub template: String,
    pub family: Family,
}

#[derive(Default)]
struct Pieces {
    sql: String,
    /// The expression for each hole.
    values: Vec<(String, Family)>,
}

impl Pieces {
    fn is_in_quotes(&self) -> bool {
        text::pieces(&self.sql).any(|it| it == "'")
    }

    fn hole(&mut self, expression: String, family: Family) {
        self.sql.push(HOLE);
        self.values.push((expression, family));
    }
}

impl Converter<'_> {
    /// Roughly the SQL that an expression gives: its literals, and its variables' saved values.
    pub fn sketch(&self, expression: &str) -> String {
        let saved = |it: &str| {
            let id = self.variables.find(lone_variable(it)?).ok()?;
            Some(self.variables.all[id].value.clone())
        };
        let parts = addends(expression).unwrap_or_default();
        let part = |it: &String| text_of(it).or_else(|| saved(it)).unwrap_or("0".into());
        parts.iter().map(part).collect()
    }

    pub(super) fn with_parameters(&mut self, expression: &str) -> Done<(String, Vec<Pasted>)> {
        let mut pieces = Pieces::default();
        self.gather(expression, &mut pieces, 0)?;
        let all = text::joined_pieces(&pieces.sql);
        let words = text::words(&pieces.sql);
        let is_refused = |it: &String| among(it, LITERAL_ONLY) || it.starts_with('#');
        if !pieces.values.is_empty() && words.iter().any(is_refused) {
            return Err(UNCLEAR.into());
        }
        let (mut sql, mut pasted, mut values) =
            (String::new(), Vec::new(), pieces.values.into_iter());
        for (at, piece) in all.iter().enumerate() {
            if !piece.contains(HOLE) {
                sql += piece;
                continue;
            }
            let touches_word = |at: usize| {
                all.get(at).is_some_and(|it| {
                    it.starts_with(|it: char| {
                        it.is_alphanumeric() || "_.@".contains(it) || it == HOLE
                    })
                })
            };
            let (expression, family) = match piece.trim_start_matches(['N', 'n']).strip_prefix('\'')
            {
                Some(quoted) => {
                    let mut parts = Vec::new();
                    for text in quoted.strip_suffix('\'').ok_or(UNCLEAR)?.split(HOLE) {
                        parts.extend(
                            (!parts.is_empty())
                                .then(|| values.next())
                                .flatten()
                                .map(|it| it.0),
                        );
                        parts.push(literal(&text.replace("''", "'")));
                    }
                    parts.retain(|it| it != "\"\"");
                    (parts.join(" + "), Family::Text)
                }
                None if piece.chars().eq([HOLE])
                    && !touches_word(at.wrapping_sub(1))
                    && !touches_word(at + 1) =>
                {
                    values.next().ok_or(UNCLEAR)?
                }
                None => return Err(UNCLEAR.into()),
            };
            // Here a value may be a name, a column's number, or a list with quotes of its own.
            match &text::words(&sql)[..] {
                [.., word] if among(word, "AS BY TOP") => return Err(UNCLEAR.into()),
                [.., word, bracket] if word == "IN" && bracket == "(" && family == Family::Text => {
                    return Err(UNCLEAR.into());
                }
                _ => {}
            }
            let name = format!("pasted_value_{}", pasted.len());
            sql += &format!("@{name}");
            sql.extend(touches_word(at + 1).then_some(' '));
            pasted.push(Pasted {
                name,
                template: template(&expression),
                family,
            });
        }
        Ok((sql, pasted))
    }

    fn gather(&mut self, expression: &str, pieces: &mut Pieces, depth: usize) -> Done<()> {
        let parts = addends(expression).filter(|_| depth < MAX_DEPTH && pieces.sql.len() < 1 << 20);
        for part in parts.ok_or(UNCLEAR)? {
            let id = lone_variable(&part).and_then(|it| self.variables.find(it).ok());
            if let Some(text) = text_of(&part) {
                pieces.sql += &text;
            } else if pieces.is_in_quotes() {
                let value = self.expression(&part)?;
                match text_of(&value) {
                    Some(text) => pieces.sql += &text,
                    // Such a value doubles its quotes itself, or is more than one value.
                    None if value.contains('\'')
                        || id.is_some_and(|id| self.variables.all[id].may_hold_quotes()) =>
                    {
                        return Err(UNCLEAR.into());
                    }
                    None => pieces.hole(operand(&value), Family::Text),
                }
            } else if let Some((id, inner)) =
                id.and_then(|id| Some((id, self.variables.all[id].expression.clone()?)))
            {
                self.in_scope_of(id, |this| this.gather(&inner, pieces, depth + 1))?;
            } else if let Some(text) = lone_variable(&part).and_then(|it| self.constant(it)) {
                self.note(format!(
                    "`{part}` gives a part of some SQL, and its saved value is written in."
                ));
                pieces.sql += &text;
            } else {
                let number = part
                    .strip_prefix("(DT_")
                    .and_then(|it| lone_variable(it.split_once(')')?.1));
                let number = number.ok_or(UNCLEAR)?;
                let ty = self.variables.all[self.variables.find(number)?].ty();
                if !ty.is_number() {
                    return Err(UNCLEAR.into());
                }
                pieces.hole(self.read(number)?, ty.family);
            }
        }
        Ok(())
    }
}
