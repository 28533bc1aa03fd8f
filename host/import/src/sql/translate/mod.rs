//! Plain T-SQL, for SQLite or PostgreSQL.
//!
//! Tokens are rewritten one by one, so that layout and comments stay. Whatever is not known to
//! mean the same there is refused. That often turns on a value's type, which is known for
//! literals, parameters, functions, and the columns of tables that the package loads or makes.

mod clauses;
mod functions;
mod operators;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use sqlparser::dialect::{Dialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::tree::{self, Node, among, position, word};
use super::{Target, names, text};
use crate::Done;
use crate::types::Family;

/// What the package tells of its tables, by the [`names::key`] of their new names.
pub type Columns = HashMap<String, Known>;

#[derive(Default)]
pub struct Known {
    /// With names in lower case.
    pub columns: Vec<(String, Family)>,
    pub identity: Option<String>,
    /// The package makes it.
    pub is_made: bool,
    /// The package drops it without asking whether it is there.
    pub is_dropped: bool,
}

/// Gives the parts of a table's new name, for those of its old one.
type Rename<'a> = &'a mut dyn FnMut(&[String]) -> Vec<String>;

pub struct Translator<'a> {
    target: Target,
    /// It gains the tables that the SQL makes.
    known: &'a mut Columns,
    parameters: &'a [Family],
    /// The one that a `USE` has chosen.
    database: Option<String>,
    rename: Rename<'a>,
    /// Whether it inserts with no list of columns into a table that may have an identity.
    pub inserts_by_position: bool,
    /// Of the present statement: the columns of its tables,
    columns: HashMap<String, Family>,
    /// the names that stand before a dot,
    qualifiers: HashSet<String>,
    /// and those that its `WITH` defines.
    own_tables: HashSet<String>,
}

/// A table under its new name.
struct Named {
    sql: String,
    key: String,
    /// How many nodes its old name takes.
    length: usize,
}

fn refuse<T>(what: impl std::fmt::Display) -> Done<T> {
    Err(format!("it has {what}"))
}

impl<'a> Translator<'a> {
    pub fn new(
        target: Target,
        known: &'a mut Columns,
        parameters: &'a [Family],
        rename: Rename<'a>,
    ) -> Self {
        Self {
            target,
            known,
            parameters,
            database: None,
            rename,
            inserts_by_position: false,
            columns: HashMap::new(),
            qualifiers: HashSet::new(),
            own_tables: HashSet::new(),
        }
    }

    /// The SQL, and for each `?` in it the number of the one in `sql` that it stands for.
    pub fn translate(&mut self, sql: &str) -> Done<(String, Vec<usize>)> {
        let nodes = tree::parse(sql)?;
        let statements = tree::statements(&nodes);
        let (mut rest, mut done) = (&statements[..], Vec::new());
        while let Some((statement, after)) = rest.split_first() {
            rest = after;
            match word(statement, 0) {
                "IF" => done.extend(self.conditional(statement, &mut rest)?),
                _ => done.extend(self.statement(statement)?),
            }
        }
        let (sql, order) = text::unnumbered(&done.join(";\n"));
        let dialect: &dyn Dialect = match self.target {
            Target::Sqlite => &SQLiteDialect {},
            _ => &PostgreSqlDialect {},
        };
        let sample = text::filled(&sql, &vec!["1".into(); order.len()]);
        let parsed = Parser::parse_sql(dialect, &sample).map_err(|error| error.to_string())?;
        match parsed.is_empty() {
            true => Err("it does nothing there".into()),
            false => Ok((sql, order)),
        }
    }

    fn is_sqlite(&self) -> bool {
        self.target == Target::Sqlite
    }

    /// `None` for one that has nothing to do there.
    fn statement(&mut self, nodes: &[Node]) -> Done<Option<String>> {
        self.survey(nodes);
        let sql = match (word(nodes, 0), word(nodes, 1), word(nodes, 2)) {
            ("USE", ..) => {
                self.database = tree::name(&nodes[1..]).0.pop();
                return Ok(None);
            }
            // The whole run is one transaction.
            ("BEGIN" | "END", "", _)
            | ("BEGIN", "TRAN" | "TRANSACTION", _)
            | ("COMMIT" | "PRINT", ..)
            | ("SET", "NOCOUNT" | "XACT_ABORT", _)
            | ("SET", "ANSI_NULLS" | "ANSI_PADDING" | "QUOTED_IDENTIFIER", "ON") => {
                return Ok(None);
            }
            ("TRUNCATE", "TABLE", _) => {
                let table = self.whole_table(&nodes[2..])?.sql;
                match self.is_sqlite() {
                    true => format!("DELETE FROM {table}"),
                    false => format!("TRUNCATE TABLE {table} RESTART IDENTITY"),
                }
            }
            ("CREATE", "TABLE", _) => self.create(nodes, "")?,
            ("DROP", "TABLE", "IF") => self.drop(&nodes[nodes.len().min(4)..], "IF EXISTS ")?,
            ("DROP", "TABLE", _) => self.drop(&nodes[2..], "")?,
            ("SELECT" | "WITH" | "INSERT" | "UPDATE" | "DELETE", ..) => self.clauses(nodes)?,
            (_, second, _) if among(word(nodes, 0), "CREATE DROP ALTER BEGIN") => {
                return refuse(format!("{} {second}", word(nodes, 0)));
            }
            _ => return refuse(nodes[0].token.to_string().to_uppercase()),
        };
        Ok(Some(format!("{}{sql}", nodes[0].space.trim_start())))
    }

    /// Notes what its parts need to know of a whole statement.
    fn survey(&mut self, statement: &[Node]) {
        let lower = |node: &Node| match &node.token {
            Token::Word(word) => word.value.to_lowercase(),
            _ => String::new(),
        };
        let all = tree::descendants(statement);
        let dotted = all.windows(2).filter(|it| it[1].token == Token::Period);
        self.qualifiers = dotted.map(|it| lower(it[0])).collect();
        let head = &statement[..position(statement, "SELECT INSERT UPDATE DELETE").unwrap_or(0)];
        self.own_tables = head.iter().map(lower).collect();
        self.columns.clear();
        let mut tables = Vec::new();
        for nodes in all.iter().map(|it| &it.inner[..]).chain([statement]) {
            let starts = (1..nodes.len()).filter(|at| {
                among(word(nodes, at - 1), "FROM JOIN INTO UPDATE")
                    && !nodes[*at].is_group()
                    // `UPDATE` may name an alias.
                    && (word(nodes, at - 1) != "UPDATE" || position(nodes, "FROM").is_none())
            });
            tables.extend(
                starts
                    .flat_map(|at| self.table(&nodes[at..]))
                    .map(|it| it.key),
            );
        }
        for (name, family) in tables
            .iter()
            .flat_map(|it| self.known.get(it))
            .flat_map(|it| &it.columns)
        {
            let known = self.columns.entry(name.clone()).or_insert(*family);
            if known != family {
                *known = Family::Other;
            }
        }
    }

    /// The table whose name is at the start.
    fn table(&mut self, nodes: &[Node]) -> Done<Named> {
        let (mut parts, length) = tree::name(nodes);
        let is_special = |part: &String| {
            part.starts_with(['#', '@'])
                || among(&part.to_uppercase(), "SYS SYSOBJECTS INFORMATION_SCHEMA")
        };
        if length == 0 || parts.len() > 3 || parts.iter().any(is_special) {
            return refuse(format!("the table {}", parts.join(".")));
        }
        if !matches!(&parts[..], [only] if self.own_tables.contains(&only.to_lowercase())) {
            if let (Some(database), 1 | 2) = (&self.database, parts.len()) {
                parts.splice(..0, (parts.len() == 1).then(String::new));
                parts.insert(0, database.clone());
            }
            parts = (self.rename)(&parts);
        }
        let (sql, key) = (self.spelled(&parts, &nodes[..length]), names::key(&parts));
        Ok(Named { sql, key, length })
    }

    fn whole_table(&mut self, nodes: &[Node]) -> Done<Named> {
        let table = self.table(nodes)?;
        nodes
            .get(table.length)
            .map_or(Ok(table), |it| refuse(&it.token))
    }

    /// A name in quotes, unless the `original` had none.
    fn spelled(&self, parts: &[String], original: &[Node]) -> String {
        let is_bare = |it: &Node| !it.word.is_empty() || it.token == Token::Period;
        match original.iter().all(is_bare) {
            true => parts.join("."),
            false => names::for_sql(parts, self.target),
        }
    }
}
