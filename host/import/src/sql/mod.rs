//! SQL: its parameters, its translation for another database, and the tables that a package loads.

mod computed;
pub mod ddl;
pub mod names;
pub mod text;
pub mod translate;
pub mod tree;

use self::translate::Translator;
use crate::convert::Converter;
use crate::expression::lone_variable;
use crate::types::Family;
use crate::{Done, secrets};

/// The database that names and SQL are written for.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    SqlServer,
    Sqlite,
    Postgres,
    /// PostgreSQL or SQLite, for which the package itself was written.
    Native,
}

impl Target {
    pub fn of(url: Option<&str>) -> Target {
        match url.and_then(|url| url.split(':').next()) {
            Some("sqlite") => Target::Sqlite,
            Some("postgres" | "postgresql") => Target::Postgres,
            _ => Target::SqlServer,
        }
    }

    pub fn translates(self) -> bool {
        matches!(self, Target::Sqlite | Target::Postgres)
    }
}

pub enum Source {
    Text(String),
    /// An expression of the package, which gives the text.
    Expression(String),
}

impl Source {
    pub fn variable(name: &str) -> Source {
        Source::Expression(format!("@[{name}]"))
    }
}

impl Converter<'_> {
    /// The key `sql` or `sql_from`, and its value, for the connection that was last asked for. Each
    /// parameter is a name, or `""` if it goes by position, and what takes its place.
    pub fn statement(
        &mut self,
        source: Source,
        parameters: &[(String, String)],
    ) -> Done<(&'static str, String)> {
        let sketch = self.sketch_of(&source);
        self.note_reach(&sketch)?;
        let (sql, pasted) = match source {
            Source::Text(text) => (text, Vec::new()),
            Source::Expression(it) if parameters.is_empty() && !self.target.translates() => {
                return Ok(("sql_from", self.expression(&it)?));
            }
            Source::Expression(expression) => self.with_parameters(&expression)?,
        };
        if sql.trim().is_empty() {
            return Err("write the SQL that the package left empty".into());
        }
        if text::holds_password(&sql) && secrets::holds_password(&sql) {
            return Err("take the password out of this SQL".into());
        }
        let given = parameters
            .iter()
            .map(|(name, value)| (&**name, value, self.family_of(value)));
        let all: Vec<_> = given
            .chain(pasted.iter().map(|it| (&*it.name, &it.template, it.family)))
            .collect();
        let names: Vec<&str> = all.iter().map(|it| it.0).collect();
        let (mut sql, mut order) = text::positional(sql.trim(), &names)?;
        if self.target.translates() {
            let families: Vec<Family> = order.iter().map(|at| all[*at].2).collect();
            let (translated, new_order) = self.translated(&sql, &families)?;
            (sql, order) = (translated, new_order.iter().map(|at| order[*at]).collect());
        } else if self.target == Target::SqlServer {
            sql = text::with_exec(sql)?;
        }
        let values: Vec<String> = order.iter().map(|at| all[*at].1.clone()).collect();
        Ok(("sql", text::filled(&sql, &values)))
    }

    pub fn sketch_of(&self, source: &Source) -> String {
        match source {
            Source::Text(text) => text.clone(),
            Source::Expression(expression) => self.sketch(expression),
        }
    }

    fn translated(&mut self, sql: &str, parameters: &[Family]) -> Done<(String, Vec<usize>)> {
        self.note("SQL is translated, and text in it compares as the new database has it: trailing spaces count, and on PostgreSQL so does case.");
        let (target, mut columns) = (self.target, std::mem::take(&mut self.columns));
        let mut rename = |old: &[String]| self.place_table(old);
        let mut translator = Translator::new(target, &mut columns, parameters, &mut rename);
        let translated = translator.translate(sql);
        if translator.inserts_by_position {
            self.note("An INSERT with no list of columns fills them all. Give it one if its table has an identity column.");
        }
        self.columns = columns;
        translated.map_err(|what| format!("translate this T-SQL: {what}"))
    }

    /// That of a parameter's `${…}`, if it is one variable.
    fn family_of(&self, template: &str) -> Family {
        let expression = template
            .strip_prefix("${")
            .and_then(|it| it.strip_suffix('}'));
        let name = expression.and_then(lone_variable);
        let variable = self.variables.all.iter().find(|it| Some(&*it.name) == name);
        variable.map_or(Family::Other, |it| it.ty().family)
    }
}
