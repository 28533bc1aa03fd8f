//! Turns statements and tables into the SQL text of one database.

use super::tokens::{Token, tokens};
use super::{NewTable, Piece, Statement, Syntax};
use crate::{Column, Error, Result, Type, quotes};

/// Stands for a name or a parameter while a statement is cut into tokens.
const HOLE: char = '\0';

/// SQL text, and the column of the parameters for each of its placeholders, from the first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rendered {
    pub text: String,
    pub parameters: Vec<usize>,
}

/// How one database spells SQL. It implements the first three methods and gets the rest.
pub trait Dialect {
    fn syntax(&self) -> Syntax;

    /// Placeholder `number`, from 1, for a value of type `ty`.
    fn placeholder(&self, number: usize, ty: Type) -> String;

    /// The type that holds every value of `ty`, in a column that may be part of the key.
    fn type_name(&self, ty: Type, in_key: bool) -> String;

    /// Refuses a name that the database would cut short.
    fn check_name(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    fn quote(&self, name: &str) -> Result<String> {
        if name.is_empty() || name.contains('\0') {
            return Err(Error::new("a name cannot be empty or hold a NUL byte").value(name));
        }
        self.check_name(name)?;
        Ok(format!("\"{}\"", name.replace('"', "\"\"")))
    }

    /// A table as a pipeline spells it, with each of its [parts](table_parts) quoted.
    fn table(&self, spelling: &str) -> Result<String> {
        let quote = |part: &String| match part.is_empty() {
            true => Ok(String::new()),
            false => self.quote(part),
        };
        let parts: Result<Vec<_>> = table_parts(spelling)?.iter().map(quote).collect();
        Ok(parts?.join("."))
    }

    /// The text of `statement`, whose parameters are `columns`.
    fn render(&self, statement: &Statement, columns: &[Column]) -> Result<Rendered> {
        let outline = outline(statement)?;
        let swallows = |(token, text): (Token, &str)| token != Token::Symbol && text.contains(HOLE);
        if tokens(&outline, Some(self.syntax())).any(swallows) {
            return Err(inside_quotes());
        }
        let mut rendered = Rendered::default();
        for piece in &statement.0 {
            match piece {
                Piece::Text(text) => rendered.text += text,
                Piece::Name(name) => rendered.text += &self.quote(name)?,
                Piece::Table(table) => rendered.text += &self.table(table)?,
                Piece::Parameter(at) => {
                    let column = columns.get(*at);
                    let column = column.ok_or_else(|| Error::new("a parameter has no value"))?;
                    rendered.parameters.push(*at);
                    rendered.text += &self.placeholder(rendered.parameters.len(), column.ty);
                }
            }
        }
        Ok(rendered)
    }

    /// Cuts at each `;` that is outside parentheses and the body of a trigger or function, for a
    /// database that takes one statement at a time. Empty statements are left out.
    fn split(&self, statement: &Statement) -> Result<Vec<Statement>> {
        let outline = outline(statement)?;
        let mut holes = statement.0.iter().filter(|p| !matches!(p, Piece::Text(_)));
        let (mut all, mut pieces) = (Vec::new(), Vec::new());
        let mut nesting = Nesting::default();
        for (token, text) in tokens(&outline, Some(self.syntax())) {
            if text == ";" && nesting.depth == 0 {
                all.extend((!pieces.is_empty()).then(|| Statement(std::mem::take(&mut pieces))));
                nesting = Nesting::default();
            } else if text.contains(HOLE) {
                if token != Token::Symbol {
                    return Err(inside_quotes());
                }
                pieces.extend(holes.next().cloned());
            } else if !pieces.is_empty() || !matches!(token, Token::Space | Token::Comment) {
                nesting.follow(token, text);
                match pieces.last_mut() {
                    Some(Piece::Text(before)) => before.push_str(text),
                    _ => pieces.push(Piece::Text(text.into())),
                }
            }
        }
        all.extend((!pieces.is_empty()).then_some(Statement(pieces)));
        Ok(all)
    }

    /// Whether the text of one statement begins or ends a transaction, in standard SQL.
    fn controls_transaction(&self, sql: &str) -> bool {
        let code = tokens(sql, Some(self.syntax()));
        let code = code.filter(|(token, _)| !matches!(token, Token::Space | Token::Comment));
        let words: Vec<_> = code.take(3).map(|(_, w)| w.to_ascii_lowercase()).collect();
        match words.first().map(String::as_str) {
            Some("begin" | "commit" | "end" | "abort") => true,
            Some("rollback") => !words.iter().any(|word| word == "to"),
            Some("start" | "prepare") => words.get(1).is_some_and(|word| word == "transaction"),
            _ => false,
        }
    }

    /// `"name" type`, with `NULL` or `NOT NULL` where it matters.
    fn column_definition(&self, column: &Column, in_key: bool) -> Result<String> {
        let name = self.quote(&column.name);
        let name = name.map_err(|error| error.column(&column.name))?;
        let required = in_key || !column.nullable;
        let rule = if required { " NOT NULL" } else { "" };
        Ok(format!(
            "{name} {}{rule}",
            self.type_name(column.ty, in_key)
        ))
    }

    fn create_table(&self, table: &NewTable) -> Result<String> {
        let define = |column| self.column_definition(column, table.key.contains(&column.name));
        let mut lines: Vec<String> = table.columns.iter().map(define).collect::<Result<_>>()?;
        if !table.key.is_empty() {
            let key: Result<Vec<_>> = table.key.iter().map(|name| self.quote(name)).collect();
            lines.push(format!("PRIMARY KEY ({})", key?.join(", ")));
        }
        let (name, lines) = (self.table(&table.name)?, lines.join(",\n    "));
        Ok(format!("CREATE TABLE {name} (\n    {lines}\n)"))
    }

    fn add_column(&self, table: &str, column: &Column) -> Result<String> {
        let definition = self.column_definition(&Column::new(&column.name, column.ty), false)?;
        Ok(format!(
            "ALTER TABLE {} ADD {definition}",
            self.table(table)?
        ))
    }
}

/// Follows what keeps a `;` from ending a statement.
#[derive(Default)]
struct Nesting {
    depth: usize,
    words: usize,
    creates: bool,
    has_body: bool,
}

impl Nesting {
    fn follow(&mut self, token: Token, text: &str) {
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        if token == Token::Word {
            self.creates |= self.words == 0 && is("create");
            let routine = is("trigger") || is("function") || is("procedure");
            self.has_body |= self.creates && self.words < 4 && routine;
            self.words += 1;
        }
        if is("(") || self.has_body && (is("begin") || is("case")) {
            self.depth += 1;
        } else if is(")") || self.has_body && is("end") {
            self.depth = self.depth.saturating_sub(1);
        }
    }
}

fn outline(statement: &Statement) -> Result<String> {
    let mut outline = String::new();
    for piece in &statement.0 {
        match piece {
            Piece::Text(text) if text.contains(HOLE) => {
                return Err(Error::new("SQL cannot hold a NUL byte"));
            }
            Piece::Text(text) => outline += text,
            _ => outline.push(HOLE),
        }
    }
    Ok(outline)
}

pub(super) fn inside_quotes() -> Error {
    Error::new("`${…}` is a bound parameter, and cannot stand inside quotes or brackets").help(
        "leave them out: `name = ${name}`, `LIKE ${prefix + \"%\"}`, `FROM ${IDENTIFIER(table)}`; \
         `$${` is a literal `${`",
    )
}

/// The error for SQL that begins or ends a transaction inside the run's own.
pub fn own_transaction() -> Error {
    Error::new("this SQL begins or ends a transaction, and the run has its own").help(
        "leave out BEGIN, COMMIT and ROLLBACK, since a run stands or falls whole; \
         or give a `sql` task `transaction = false` to commit first and run it bare",
    )
}

/// The names in `sales.orders`, `[a.b].[c]` or `"a"."b"`, the table's last. Only a part between
/// two others may be empty, as in `warehouse..orders`.
pub fn table_parts(spelling: &str) -> Result<Vec<String>> {
    let wrong = || {
        Error::new(format!("`{spelling}` is no table name"))
            .help("write `table` or `schema.table`, with [brackets] around a name that has a dot")
    };
    let (mut parts, mut rest) = (Vec::new(), spelling);
    loop {
        rest = rest.trim_start();
        let (part, after) = match rest.split_at_checked(1) {
            Some(("[", inside)) => quotes::undouble(inside, ']').ok_or_else(wrong)?,
            Some(("\"", inside)) => quotes::undouble(inside, '"').ok_or_else(wrong)?,
            _ => {
                let (part, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
                (part.trim_end().to_owned(), after)
            }
        };
        parts.push(part);
        match after.trim_start() {
            "" if parts[0].is_empty() || parts[parts.len() - 1].is_empty() => return Err(wrong()),
            "" => return Ok(parts),
            after => rest = after.strip_prefix('.').ok_or_else(wrong)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Standard;

    impl Dialect for Standard {
        fn syntax(&self) -> Syntax {
            Syntax {
                brackets: false,
                escaped_strings: true,
                nested_comments: true,
            }
        }

        fn placeholder(&self, number: usize, _: Type) -> String {
            format!("${number}")
        }

        fn type_name(&self, ty: Type, _: bool) -> String {
            ty.to_string()
        }
    }

    #[test]
    fn statements_end_at_semicolons_outside_quotes_and_bodies() {
        let body =
            "create function f() returns int begin atomic select case when a then 1 end; end";
        let sql = format!("-- a;\nselect ';', $x$;$x$, E'\\';' /* /* ; */ ; */;; {body}; select ");
        let all = Standard.split(&Statement::new(sql).parameter(1).text(" from ").name("a\"b"));
        let columns = [Column::new("a", Type::Int), Column::new("b", Type::Int)];
        let all: Vec<_> = all
            .unwrap()
            .iter()
            .map(|one| Standard.render(one, &columns).unwrap())
            .collect();
        assert_eq!(all.len(), 3);
        assert_eq!(all[1].text, body);
        assert_eq!(all[2].text, "select $1 from \"a\"\"b\"");
        assert_eq!(all[2].parameters, [1]);
    }

    #[test]
    fn a_table_name_has_parts() {
        assert_eq!(table_parts("Order Lines").unwrap(), ["Order Lines"]);
        assert_eq!(table_parts("[a.]]b]..\"c\"").unwrap(), ["a.]b", "", "c"]);
        for wrong in ["", "a.", ".a", "[a", "[a]b", "\""] {
            assert!(table_parts(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn returning_to_a_savepoint_keeps_the_transaction() {
        assert!(Standard.controls_transaction("/* done */ COMMIT"));
        assert!(!Standard.controls_transaction("rollback transaction to mine"));
    }
}
