//! The SQL of a pipeline: `${expression}` is a bound parameter, `${IDENTIFIER(expression)}` is a
//! quoted name, and a line that says `GO` ends a batch.

use super::dialect::inside_quotes;
use super::tokens::{Token, tokens};
use super::{Cursor, Statement};
use crate::config::{Expression, Sql};
use crate::template::{self, Piece};
use crate::{
    Batch, Column, Error, ErrorKind, Explain, Formula, Host, Result, Table, Value, Variable,
};

/// Words that a query which changes nothing has no use for.
const WRITING_WORDS: &str = "insert update delete merge into create alter drop truncate exec \
                             execute call grant revoke deny dbcc backup restore nextval setval";

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Value(String),
    Name(String),
}

/// The value of a `sql` or `sql_from` key. Its errors name that key.
#[derive(Clone, Debug)]
pub struct Script {
    key: &'static str,
    batches: Vec<Vec<Part>>,
}

/// One batch of a [`Script`], with the values of its parameters.
#[derive(Clone, Debug)]
pub struct Bound {
    pub statement: Statement,
    pub parameters: Table,
}

impl Script {
    /// The SQL of a plugin that takes one of the two keys. Text that `sql_from` computes may come
    /// from data, so a `${` in it is not expanded.
    pub fn new(sql: Option<&Sql>, sql_from: Option<&Expression>, host: &Host) -> Result<Self> {
        match (sql, sql_from) {
            (Some(sql), None) => Self::parse(sql, "sql"),
            (None, Some(expression)) => {
                let sql = text(expression, host).key("sql_from")?;
                Self::parse(&sql.replace("${", "$${"), "sql_from")
            }
            (None, None) => Err(Error::new("missing key `sql`")),
            _ => Err(Error::new("give `sql` or `sql_from`, not both").key("sql_from")),
        }
    }

    /// Whether `sql` is nothing but plain queries, for [`Effects`](crate::Effects).
    pub fn only_reads(sql: &Sql) -> bool {
        let mut starts = true;
        tokens(sql, None).all(|(token, text)| {
            let among = |words: &str| words.split(' ').any(|w| text.eq_ignore_ascii_case(w));
            match token {
                Token::Space | Token::Comment => true,
                _ if among("; go") => {
                    starts = true;
                    true
                }
                _ if starts => {
                    starts = text == "(";
                    among("select with values (")
                }
                _ => !among(WRITING_WORDS),
            }
        })
    }

    /// Whether `sql` is one `INSERT`, `UPDATE`, `DELETE` or `MERGE`, all of which a rollback undoes.
    pub fn only_changes_rows(sql: &Sql) -> bool {
        let code = tokens(sql, None).filter(|it| !matches!(it.0, Token::Space | Token::Comment));
        let mut words: Vec<String> = code.map(|(_, text)| text.to_ascii_lowercase()).collect();
        words.pop_if(|last| last == ";");
        let among = |word: &String, words: &str| words.split(' ').any(|it| it == word);
        // SQL Server needs no `;` between two statements.
        let is_more = |word| among(word, "; go exec execute commit rollback waitfor");
        words
            .first()
            .is_some_and(|first| among(first, "insert update delete merge"))
            && !words.iter().any(is_more)
    }

    fn parse(sql: &str, key: &'static str) -> Result<Self> {
        let (mut batches, mut parts) = (Vec::new(), Vec::new());
        let (mut at, mut has_code, mut after_go) = (0, false, false);
        for (token, text) in tokens(sql, None) {
            let bytes = at..at + text.len();
            at = bytes.end;
            if std::mem::take(&mut after_go) && text == ";" {
                continue;
            }
            if text.eq_ignore_ascii_case("go") && has_own_line(&sql[..bytes.start], &sql[at..]) {
                let batch = std::mem::take(&mut parts);
                batches.extend(std::mem::take(&mut has_code).then_some(batch));
                after_go = true;
                continue;
            }
            has_code |= !matches!(token, Token::Space | Token::Comment);
            if token == Token::Comment || !text.contains("${") {
                add_text(&mut parts, text);
                continue;
            }
            let blame = |error: Error| error.pointing(sql, bytes.clone()).key(key);
            for piece in template::pieces(text).map_err(blame)? {
                match piece {
                    Piece::Text(text) => add_text(&mut parts, text),
                    _ if token == Token::Quoted => return Err(blame(inside_quotes())),
                    Piece::Expression(expression) => parts.push(match identifier(expression) {
                        Some(name) => Part::Name(name.into()),
                        None => Part::Value(expression.into()),
                    }),
                }
            }
        }
        batches.extend(has_code.then_some(parts));
        if batches.is_empty() {
            return Err(Error::new("there is no SQL here").key(key));
        }
        Ok(Self { key, batches })
    }

    /// Each batch, with values from the variables. A list becomes a parameter for each of its
    /// values, as `IN (…)` takes them. Any mistake is reported before a want of data.
    pub fn bind(&self, host: &Host) -> Result<Vec<Bound>> {
        let mut want_of_data = None;
        let mut bind = |parts: &Vec<Part>| {
            let (mut statement, mut values) = (Statement::default(), Values::default());
            for part in parts {
                let more = match part {
                    Part::Text(text) => Ok(Statement::new(text)),
                    Part::Name(name) => text(name, host).map(|n| Statement::default().name(n)),
                    Part::Value(expression) => values.add(expression, host),
                };
                match more {
                    Ok(more) => statement = statement.then(more),
                    Err(error) if error.kind == ErrorKind::NeedsData => want_of_data = Some(error),
                    Err(error) => return Err(error.key(self.key)),
                }
            }
            let (columns, rows) = (values.columns, Batch::new(1, values.arrays));
            let parameters = Table { columns, rows };
            Ok(Bound {
                statement,
                parameters,
            })
        };
        let bound = self.batches.iter().map(&mut bind).collect::<Result<_>>()?;
        want_of_data.map_or(Ok(bound), Err)
    }

    /// Runs every batch, and gives the rows of the last statement.
    pub fn query(&self, host: &Host, connection: &str) -> Result<Box<dyn Cursor>> {
        Bound::query(self.bind(host)?, host, connection)
    }

    /// For running once for each row: the expressions may read `columns`.
    pub fn for_rows(&self, host: &Host, columns: &[Column]) -> Result<RowScript> {
        let mut script = RowScript::default();
        for parts in &self.batches {
            let mut statement = Statement::default();
            for part in parts {
                statement = match part {
                    Part::Text(text) => statement.text(text),
                    Part::Name(name) => statement.name(text(name, host).key(self.key)?),
                    Part::Value(expression) => {
                        let formula = Formula::new(host, expression, columns).key(self.key)?;
                        script.columns.push(Column::new(expression, formula.ty));
                        script.formulas.push(formula);
                        statement.parameter(script.formulas.len() - 1)
                    }
                };
            }
            script.statements.push(statement);
        }
        Ok(script)
    }
}

impl Bound {
    /// Runs `batches`, and gives the rows of the last statement.
    pub fn query(mut batches: Vec<Self>, host: &Host, connection: &str) -> Result<Box<dyn Cursor>> {
        let last = batches.pop();
        let last = last.ok_or_else(|| Error::new("there is no SQL here"))?;
        let session = host.session(connection)?;
        for batch in batches {
            session.execute(batch.statement, batch.parameters)?;
        }
        session.query(last.statement, last.parameters)
    }
}

/// A [`Script`] whose parameters come from rows.
#[derive(Clone, Default)]
pub struct RowScript {
    /// Its batches, which all take the same [`RowScript::parameters`].
    pub statements: Vec<Statement>,
    formulas: Vec<Formula>,
    columns: Vec<Column>,
}

impl RowScript {
    /// One row of parameters for each of `rows`, with its origin.
    pub fn parameters(&self, rows: &Batch) -> Result<Table> {
        let values = self.formulas.iter().map(|formula| formula.values(rows));
        let rows = rows.with_columns(values.collect::<Result<_>>()?);
        let columns = self.columns.clone();
        Ok(Table { columns, rows })
    }

    /// Marks the columns that it reads as needed.
    pub fn add_needs(&self, needed: &mut [bool]) {
        self.formulas.iter().for_each(|f| f.add_needs(needed));
    }
}

#[derive(Default)]
struct Values {
    columns: Vec<Column>,
    arrays: Vec<arrow_array::ArrayRef>,
}

impl Values {
    fn add(&mut self, expression: &str, host: &Host) -> Result<Statement> {
        let variable = host.evaluate(expression)?;
        let (ty, array) = match &variable {
            Variable::Single(ty, array) => (*ty, array),
            other => other.as_list().ok_or_else(|| {
                Error::new("a table of several columns cannot be a parameter")
                    .pointing(expression, 0..expression.len())
            })?,
        };
        let mut parameter = |value| {
            self.columns.push(Column::new(expression, ty));
            self.arrays.push(value);
            Statement::default().parameter(self.arrays.len() - 1)
        };
        if array.is_empty() {
            // `IN ()` is not SQL, and `NOT IN (NULL)` holds for no row.
            let null = parameter(Value::array(ty, [Value::Null])?);
            return Ok(Statement::new("SELECT ").then(null).text(" WHERE 1 = 0"));
        }
        let each = (0..array.len()).map(|row| parameter(array.slice(row, 1)));
        Ok(Statement::default().list(", ", each))
    }
}

fn add_text(parts: &mut Vec<Part>, text: &str) {
    match parts.last_mut() {
        Some(Part::Text(before)) => before.push_str(text),
        _ => parts.push(Part::Text(text.into())),
    }
}

fn has_own_line(before: &str, after: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    let after = after.trim_start_matches([' ', '\t', ';']);
    (before.is_empty() || before.ends_with(['\n', '\r']))
        && (after.is_empty() || after.starts_with(['\n', '\r']) || after.starts_with("--"))
}

/// What `IDENTIFIER(…)` encloses.
fn identifier(expression: &str) -> Option<&str> {
    let (function, rest) = expression.trim().split_once('(')?;
    let is_name = function.trim_end().eq_ignore_ascii_case("identifier");
    rest.strip_suffix(')').filter(|_| is_name)
}

fn text(expression: &str, host: &Host) -> Result<String> {
    match host.evaluate(expression)?.value() {
        Some(Value::Text(text)) => Ok(text.into_owned()),
        _ => {
            Err(Error::new("this must be text, and not NULL")
                .pointing(expression, 0..expression.len()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(sql: &str) -> Vec<Vec<Part>> {
        Script::parse(sql, "sql").unwrap().batches
    }

    #[test]
    fn expressions_are_found_in_code_only() {
        let sql = "select [it's], array[${a + '}'}], '$${b}' -- ${c\nfrom ${ identifier(t) }";
        let wanted = [
            Part::Text("select [it's], array[".into()),
            Part::Value("a + '}'".into()),
            Part::Text("], '${b}' -- ${c\nfrom ".into()),
            Part::Name("t".into()),
        ];
        assert_eq!(parts(sql), [wanted]);
        for wrong in ["select '${a}'", "do $$ ${a} $$", "select ${a", "-- a\ngo"] {
            assert!(Script::parse(wrong, "sql").is_err(), "{wrong}");
        }
    }

    #[test]
    fn go_ends_a_batch_only_on_a_line_of_its_own() {
        let sql = "select 1 go\r\n  GO -- next\r\nselect '\ngo\n'\ngo;\ngo";
        assert_eq!(parts(sql).len(), 2);
    }

    #[test]
    fn only_plain_queries_count_as_reading() {
        let reads = |sql: &str| Script::only_reads(&Sql(sql.into()));
        assert!(reads(
            "-- delete\n(select 'drop', [update] from t); with a as (select 1) select 2"
        ));
        assert!(!reads("select * into u from t"));
        assert!(!reads(
            "with a as (delete from t returning n) select * from a"
        ));
        assert!(!reads("select 1\ngo\nvacuum"));
    }
}
