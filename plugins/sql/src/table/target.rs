//! The table that rows are merged into, and the pieces of SQL that merges share.

use feedmill_plugin_api::database::{ROW_NUMBER, Session, Statement, read_all};
use feedmill_plugin_api::prelude::*;

/// The alias of the staged rows in a statement.
pub const NEW: &str = "feedmill_new";
/// The alias of what they are joined to.
pub const OLD: &str = "feedmill_old";

pub struct Target {
    pub session: Arc<dyn Session>,
    pub table: String,
    pub columns: Vec<Column>,
    pub key: Vec<String>,
}

pub fn alias(name: &str) -> Statement {
    Statement::new(name)
}

/// `owner."name"`.
pub fn field(owner: &Statement, name: &str) -> Statement {
    owner.clone().text(".").name(name)
}

impl Target {
    pub fn execute(&self, sql: Statement) -> Result<u64> {
        self.session.execute(sql, Table::unit())
    }

    /// Does `body` with a new staging table for `columns`. A rollback drops it after a failure.
    pub fn with_staging<T>(
        &self,
        columns: &[Column],
        body: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let staging = self.session.staging(&self.table, columns.to_vec())?;
        let done = body(&staging)?;
        self.drop_staging(&staging).map(|()| done)
    }

    pub fn drop_staging(&self, staging: &str) -> Result<()> {
        self.execute(Statement::new("DROP TABLE ").table(staging))
            .map(drop)
    }

    /// The table's own name, where it can have no alias.
    pub fn itself(&self) -> Statement {
        Statement::default().table(&self.table)
    }

    pub fn others(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|c| !self.key.contains(&c.name))
    }

    pub fn key_names(&self) -> Statement {
        let names = self.key.iter().map(|name| Statement::default().name(name));
        Statement::default().list(", ", names)
    }

    /// Each column of the staged rows.
    pub fn fields(&self) -> Statement {
        let fields = self.columns.iter().map(|c| field(&alias(NEW), &c.name));
        Statement::default().list(", ", fields)
    }

    /// `INSERT INTO staging SELECT` each column of the staged rows.
    pub fn copy(&self, staging: &str) -> Statement {
        (Statement::new("INSERT INTO ").table(staging))
            .text(" (")
            .names(&numbered(&self.columns))
            .text(") SELECT ")
            .then(self.fields())
            .text(format!(", {NEW}.{ROW_NUMBER}"))
    }

    /// The staged row has the key of `other`.
    pub fn same_key(&self, other: &Statement) -> Statement {
        let same = |name: &String| {
            field(other, name)
                .text(" = ")
                .then(field(&alias(NEW), name))
        };
        Statement::default().list(" AND ", self.key.iter().map(same))
    }

    /// ` AND`, for each of `columns`: the staged row's value and `other`'s are equal in every
    /// respect, or both NULL.
    pub fn same_values(
        &self,
        columns: &[&Column],
        other: &dyn Fn(usize) -> Statement,
    ) -> Statement {
        let (before, after) = self.session.exact_text();
        let same = |(at, column): (usize, &&Column)| {
            let (a, b) = (field(&alias(NEW), &column.name), other(at));
            let equal = |before: &str, after: &str| {
                let spelt =
                    |value: &Statement| Statement::new(before).then(value.clone()).text(after);
                spelt(&a).text(" = ").then(spelt(&b))
            };
            let equal = match column.ty {
                Type::Text(_) => equal(&before, &after),
                // Only its spelling tells -0 from 0.
                Type::Real | Type::Float => (equal("", "").text(" AND (").then(a.clone()))
                    .text(" <> 0 OR ")
                    .then(equal(&before, &after))
                    .text(")"),
                _ => equal("", ""),
            };
            (Statement::new("(").then(equal).text(" OR ").then(a))
                .text(" IS NULL AND ")
                .then(b)
                .text(" IS NULL)")
        };
        let each: Vec<Statement> = columns.iter().enumerate().map(same).collect();
        // In groups, since SQLite counts each `AND` of a row of them as a level of nesting.
        let group = |some: &[Statement]| {
            (Statement::new(" AND (").list(" AND ", some.iter().cloned())).text(")")
        };
        Statement::default().list("", each.chunks(100).map(group))
    }

    /// ` AND` the staged row differs from `other` in one of `columns`.
    pub fn differs(&self, columns: &[&Column], other: &Statement) -> Statement {
        Statement::new(" AND CASE WHEN 1 = 1")
            .then(self.same_values(columns, &|at| field(other, &columns[at].name)))
            .text(" THEN 1 ELSE 0 END = 0")
    }

    /// The one number that `sql` selects. A statement's own count is no guide to what it did:
    /// `SET NOCOUNT ON` hides it.
    pub fn number(&self, sql: Statement) -> Result<i64> {
        let found = read_all(self.session.query(sql, Table::unit())?)?;
        Ok(found.value(0, 0).as_i64().unwrap_or(0))
    }

    /// ` FROM` the staged rows whose key others share, with the number of the last as `OLD`'s.
    pub fn repeated(&self, staging: &str) -> Statement {
        (Statement::new(" FROM ").table(staging))
            .text(format!(" {NEW} JOIN (SELECT "))
            .then(self.key_names())
            .text(format!(", MAX({ROW_NUMBER}) AS {ROW_NUMBER} FROM "))
            .table(staging)
            .text(" GROUP BY ")
            .then(self.key_names())
            .text(format!(" HAVING COUNT(*) > 1) {OLD} ON "))
            .then(self.same_key(&alias(OLD)))
    }

    /// ` FROM` the staged rows for which the table has no row of that key that meets `also`.
    pub fn unmatched(&self, rows: Statement, also: Statement) -> Statement {
        (Statement::new(" FROM ").then(rows))
            .text(format!(" {NEW} LEFT JOIN "))
            .table(&self.table)
            .text(format!(" {OLD} ON "))
            .then(self.same_key(&alias(OLD)))
            .then(also)
            .text(" WHERE ")
            .then(field(&alias(OLD), &self.key[0]))
            .text(" IS NULL")
    }
}

/// The columns of a staging table for `columns`.
pub fn numbered(columns: &[Column]) -> Vec<Column> {
    [columns, &[Column::new(ROW_NUMBER, Type::BigInt)]].concat()
}
