//! The database interface over one connection, on which all calls take turns.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use feedmill_plugin_api::database::*;
use feedmill_plugin_api::prelude::*;
use parking_lot::Mutex;

use crate::connection::Connection;
use crate::cursor::Rows;
use crate::dialect::{Declared, Sqlite};
use crate::load::Insert;
use crate::schema::Definition;
use crate::waiting::Waiter;

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Connection>>);

impl Shared {
    pub fn with<T>(&self, body: impl FnOnce(&mut Connection) -> T) -> T {
        let mut connection = self.0.lock();
        let result = body(&mut connection);
        let holds_lock = connection.in_transaction() || connection.readings.any_under_way();
        connection.waiter.holds_lock.store(holds_lock, Relaxed);
        result
    }
}

pub struct SqliteSession {
    shared: Shared,
    waiter: Arc<Waiter>,
    staging_tables: AtomicU64,
}

impl SqliteSession {
    pub fn new(connection: Connection) -> Self {
        Self {
            waiter: connection.waiter.clone(),
            shared: Shared(Arc::new(Mutex::new(connection))),
            staging_tables: AtomicU64::new(0),
        }
    }

    fn existing(&self, table: &str) -> Result<Arc<Definition>> {
        let definition = self
            .shared
            .with(|connection| connection.definition(table))?;
        definition.ok_or_else(|| Error::new(format!("no such table: {table}")))
    }

    fn define(&self, sql: String) -> Result<()> {
        self.execute(Statement::new(sql), Table::unit()).map(drop)
    }
}

impl Session for SqliteSession {
    fn control(&self, step: Control) -> Result<()> {
        self.shared.with(|connection| connection.control(step))
    }

    /// A transaction that may write has the whole file from its start.
    fn lock(&self, _: &str) -> Result<()> {
        self.shared
            .with(|connection| connection.check_transaction())
    }

    fn interrupt(&self) {
        self.waiter.stopped.store(true, Relaxed);
    }

    fn execute(&self, sql: Statement, parameters: Table) -> Result<u64> {
        self.shared
            .with(|connection| connection.execute(sql, &parameters))
    }

    fn query(&self, sql: Statement, parameters: Table) -> Result<Box<dyn Cursor>> {
        Ok(Box::new(Rows::open(&self.shared, sql, &parameters)?))
    }

    fn first_rows(&self, sql: Statement, parameters: Table) -> Result<Option<FirstRows>> {
        Rows::first_rows(&self.shared, sql, &parameters).map(Some)
    }

    fn describe(&self, table: &str) -> Result<Option<Vec<TableColumn>>> {
        let definition = self
            .shared
            .with(|connection| connection.definition(table))?;
        Ok(definition.map(|table| table.columns.iter().map(|(c, _)| c.clone()).collect()))
    }

    fn create(&self, table: NewTable) -> Result<()> {
        self.define(Sqlite.create_table(&table)?)
    }

    fn add_column(&self, table: &str, column: Column) -> Result<()> {
        self.define(Sqlite.add_column(table, &column)?)
    }

    fn load(&self, table: &str, columns: Vec<Column>) -> Result<Arc<dyn Load>> {
        let (shared, definition) = (self.shared.clone(), self.existing(table)?);
        Ok(Arc::new(Insert::new(
            shared,
            table,
            &definition,
            columns,
            &[],
        )?))
    }

    fn upsert(
        &self,
        table: &str,
        columns: Vec<Column>,
        key: Vec<String>,
    ) -> Result<Option<Arc<dyn Load>>> {
        let (shared, definition) = (self.shared.clone(), self.existing(table)?);
        let is_key =
            |names: &Vec<String>| names.len() == key.len() && key.iter().all(|k| names.contains(k));
        // SQLite checks the row that it would insert, even where it then updates.
        let is_filled = |(known, _): &(TableColumn, Declared)| {
            known.column.nullable
                || known.has_default
                || columns.iter().any(|c| c.name == known.column.name)
        };
        if !(definition.is_plain
            && definition.keys.iter().any(is_key)
            && definition.columns.iter().all(is_filled))
        {
            return Ok(None);
        }
        Ok(Some(Arc::new(Insert::new(
            shared,
            table,
            &definition,
            columns,
            &key,
        )?)))
    }

    fn staging(&self, table: &str, columns: Vec<Column>) -> Result<String> {
        let name = format!(
            "temp.feedmill_staging_{}",
            self.staging_tables.fetch_add(1, Relaxed)
        );
        let mut definitions = String::new();
        for column in &columns {
            let (ty, collation) = self
                .shared
                .with(|connection| connection.type_of(table, &column.name))?;
            let (column, collation) = (Sqlite.quote(&column.name)?, Sqlite.quote(&collation)?);
            definitions += &format!("{column} {ty} COLLATE {collation}, ");
        }
        self.define(format!(
            "CREATE TABLE {name} ({definitions}{ROW_NUMBER} INTEGER PRIMARY KEY)"
        ))?;
        Ok(name)
    }

    fn exact_text(&self) -> (String, String) {
        (String::new(), " COLLATE BINARY".into())
    }
}
