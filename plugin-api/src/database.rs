//! Databases: one interface under `sql`, `query`, `table` and the ledger.
//!
//! A plugin that runs a user's SQL needs [`Script`]. A plugin that adds a database implements
//! [`Database`] and [`Session`], with the help of [`Dialect`], [`Spool`] and [`hide_passwords`].

mod dialect;
mod password;
mod refusal;
mod script;
mod spool;
mod tokens;
mod url;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use dialect::{Dialect, Rendered, own_transaction, table_parts};
pub use password::hide_passwords;
pub use refusal::{lost_transaction, too_fine};
pub use script::{Bound, RowScript, Script};
pub use spool::Spool;
pub use tokens::Syntax;
pub use url::Url;

use crate::{Batch, Column, Result, Table, Type};

/// The `bigint` column that a [staging table](Session::staging) has after the others.
pub const ROW_NUMBER: &str = "feedmill_row";

/// A kind of database. No error may show a password.
pub trait Database: Send + Sync {
    /// Whether a connection's URL or connection string is for this database.
    fn accepts(&self, url: &str) -> bool;

    /// The same text for URLs that must share one session, as two spellings of one file must.
    fn identity(&self, url: &str, _folder: PathBuf) -> String {
        url.to_owned()
    }

    /// Relative paths in `url` start at `folder`.
    fn connect(&self, url: &str, folder: PathBuf, access: Access) -> Result<Arc<dyn Session>>;

    /// The `CREATE TABLE` statement that [`Session::create`] would run.
    fn create_statement(&self, table: NewTable) -> Result<String>;
}

/// What a run will do on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Only read. A missing database is an error.
    Read,
    /// Write. A missing database file is made.
    Write,
    /// Perhaps write, but roll back. A missing database file reads as empty, and is not made.
    Rehearse,
}

/// A step in a transaction. Only the host begins and ends one. A plugin may take a savepoint that
/// it releases within one call, numbered down from `u32::MAX`, since the host counts up from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Control {
    Begin,
    /// Fails, and commits nothing, if the transaction that `Begin` started has been lost.
    Commit,
    /// Succeeds even if the transaction or the connection is already gone.
    Rollback,
    Savepoint(u32),
    /// Undoes all since the savepoint and releases it. Fails if the transaction has been lost.
    RollbackTo(u32),
    Release(u32),
}

/// SQL in which users' values and names are never text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Statement(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    /// One name, which the database quotes.
    Name(String),
    /// A table as a pipeline spells it, perhaps after its schema.
    Table(String),
    /// The value of this column of the parameters.
    Parameter(usize),
}

impl Statement {
    pub fn new(text: impl Into<String>) -> Self {
        Self::default().text(text)
    }

    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.0.push(Piece::Text(text.into()));
        self
    }

    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.push(Piece::Name(name.into()));
        self
    }

    pub fn table(mut self, table: impl Into<String>) -> Self {
        self.0.push(Piece::Table(table.into()));
        self
    }

    pub fn parameter(mut self, column: usize) -> Self {
        self.0.push(Piece::Parameter(column));
        self
    }

    pub fn then(mut self, more: Statement) -> Self {
        self.0.extend(more.0);
        self
    }

    /// Adds `parts` with `separator` between them.
    pub fn list(mut self, separator: &str, parts: impl IntoIterator<Item = Statement>) -> Self {
        for (at, part) in parts.into_iter().enumerate() {
            self = if at == 0 { self } else { self.text(separator) }.then(part);
        }
        self
    }

    /// Adds the names of `columns`, with commas between them.
    pub fn names(self, columns: &[Column]) -> Self {
        self.list(", ", columns.iter().map(|c| Self::default().name(&c.name)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewTable {
    pub name: String,
    pub columns: Vec<Column>,
    /// The columns of its primary key, if it has one.
    pub key: Vec<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _later: crate::Later,
}

/// A column of a table that exists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableColumn {
    /// A type that feedmill lacks is text, which the database reads.
    pub column: Column,
    /// The database fills it when an insert leaves it out: a default, an identity or a formula.
    pub has_default: bool,
    /// The database numbers the rows in it.
    #[serde(default)]
    pub is_identity: bool,
    /// For a time or timestamp: the least number of ticks whose multiples it holds exactly.
    pub resolution: i64,
    /// It has no fixed type, so a load gives it the type that the rows have.
    pub any_type: bool,
    #[doc(hidden)]
    #[serde(skip)]
    pub _later: crate::Later,
}

impl TableColumn {
    /// With no default, a fixed type, and every tick. Set the rest as `..TableColumn::new(column)`.
    pub fn new(column: Column) -> Self {
        Self {
            column,
            has_default: false,
            is_identity: false,
            resolution: 1,
            any_type: false,
            _later: crate::Later::default(),
        }
    }
}

/// One connection. Calls may come from any thread, and cursors and loads may be open side by
/// side: the session makes them take turns.
///
/// No value is rounded or cut on its way in or out. An error that one row causes has that row's
/// origin, and its column and value, as far as the database tells them.
pub trait Session: Send + Sync {
    fn control(&self, step: Control) -> Result<()>;

    /// Waits until no other transaction holds the lock `name`, and holds it until this one ends.
    /// Later queries see all that the earlier holders committed.
    fn lock(&self, name: &str) -> Result<()>;

    /// The user stopped the run: a call that waits or works on another thread should fail soon,
    /// as [`Cancelled`](crate::ErrorKind::Cancelled). Returns at once. A rollback follows.
    fn interrupt(&self) {}

    /// Runs one or more statements for each row of `parameters`. Gives the rows changed.
    ///
    /// Here and in [`Session::query`], SQL that would end the host's transaction is refused with
    /// [`own_transaction`]; where that cannot be foreseen, the call fails once it has happened.
    fn execute(&self, sql: Statement, parameters: Table) -> Result<u64>;

    /// Runs one or more statements with one row of `parameters`. Gives the last one's rows, as
    /// they are now: the cursor sees nothing that this session writes later. If that statement
    /// has no result, the cursor has no columns.
    fn query(&self, sql: Statement, parameters: Table) -> Result<Box<dyn Cursor>>;

    /// The columns of a table, or `None` if there is no such table.
    fn describe(&self, table: &str) -> Result<Option<Vec<TableColumn>>>;

    fn create(&self, table: NewTable) -> Result<()>;

    /// Adds a column, which is NULL in the rows that are there.
    fn add_column(&self, table: &str, column: Column) -> Result<()>;

    /// Starts a bulk insert into some `columns` of a table, as [`Session::describe`] gives them.
    /// Values for an identity column are kept.
    fn load(&self, table: &str, columns: Vec<Column>) -> Result<Arc<dyn Load>>;

    /// As [`Session::load`], but each row updates the one with its `key`, if there is one. `None`
    /// unless the database has a way that is faster than a staging table and has the same result.
    fn upsert(
        &self,
        _table: &str,
        _columns: Vec<Column>,
        _key: Vec<String>,
    ) -> Result<Option<Arc<dyn Load>>> {
        Ok(None)
    }

    /// Runs a query that changes nothing for each row of `parameters`. Gives for each whether it
    /// found a row, and the first row of each that did. `None` unless the database has a way that is
    /// faster than a [`Session::query`] for each.
    fn first_rows(&self, _sql: Statement, _parameters: Table) -> Result<Option<FirstRows>> {
        Ok(None)
    }

    /// Whether it talks to a server on this machine. A flow that waits for one leaves it a core.
    fn is_served_nearby(&self) -> bool {
        false
    }

    /// Makes an empty temporary table, and gives its name, which no other has.
    ///
    /// It has these `columns` of `table`, with the types and collations that they have there but
    /// with no constraints, defaults or identity, and then [`ROW_NUMBER`]. The caller fills it
    /// with [`Session::load`] or `INSERT`, joins it to `table`, and ends with `DROP TABLE`.
    fn staging(&self, table: &str, columns: Vec<Column>) -> Result<String>;

    /// Inserts the rows of a `SELECT` into `columns`, and keeps values for an identity column.
    fn insert_from(
        &self,
        table: &str,
        columns: Vec<Column>,
        select: Statement,
        parameters: Table,
    ) -> Result<u64> {
        let insert = Statement::new("INSERT INTO ").table(table).text(" (");
        self.execute(insert.names(&columns).text(") ").then(select), parameters)
    }

    /// The SQL to put before and after a text column, so that `=` tells apart any two values that
    /// differ, if only in case or in trailing spaces.
    fn exact_text(&self) -> (String, String);
}

/// What [`Session::first_rows`] gives.
pub type FirstRows = (Vec<bool>, Box<dyn Cursor>);

pub trait Cursor: Send {
    fn columns(&mut self) -> Vec<Column>;

    /// Before any row is read: the type that the caller will convert each column to, if it knows.
    /// A database whose values have types of their own then reads them so, and gives new `columns`.
    fn prefer(&mut self, _types: Vec<Option<Type>>) {}

    fn next(&mut self) -> Result<Option<Batch>>;
}

/// A bulk insert. One that is dropped unfinished is followed by a rollback.
pub trait Load: Send + Sync {
    /// Readies rows, on any thread. Write what it gives in row order. The rows have the types of
    /// the load's columns, in plain arrays.
    fn prepare(&self, rows: Batch) -> Result<Box<dyn Prepared>>;

    /// Returns once the database has taken every row.
    fn finish(&self) -> Result<()>;
}

/// Rows that are ready for a [`Load`] to send.
pub trait Prepared: Send {
    fn write(&mut self) -> Result<()>;
}

/// All the rows of a cursor.
pub fn read_all(mut cursor: Box<dyn Cursor>) -> Result<Table> {
    let columns = cursor.columns();
    let batches = std::iter::from_fn(|| cursor.next().transpose());
    let rows = Batch::concat(&columns, &batches.collect::<Result<Vec<_>>>()?)?;
    Ok(Table { columns, rows })
}

/// Inserts `rows` into the columns of their names.
pub fn insert(session: &dyn Session, table: &str, rows: Table) -> Result<()> {
    let load = session.load(table, rows.columns)?;
    load.prepare(rows.rows)?.write()?;
    load.finish()
}
