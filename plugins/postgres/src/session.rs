//! The database interface, on one connection.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use feedmill_plugin_api::database::{
    Control, Cursor, Dialect, FirstRows, Load, NewTable, Piece, ROW_NUMBER, Rendered, Session,
    Statement, TableColumn, own_transaction,
};
use feedmill_plugin_api::prelude::*;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::catalog::{self, Target};
use crate::connect::Servers;
use crate::dialect::Sql;
use crate::options::Options;
use crate::wire::{Link, Wire};
use crate::{cursor, load, statement};

pub struct Connection {
    wire: Arc<Mutex<Wire>>,
    interrupt: Arc<Notify>,
    is_nearby: bool,
    /// Tables that were found only in lower case, which is how the server reads a bare name.
    folded: Mutex<HashSet<String>>,
    staging_tables: AtomicU64,
}

impl Connection {
    pub fn open(options: Options) -> Result<Self> {
        let interrupt = Arc::new(Notify::new());
        let servers = Servers::new(&options)?;
        let is_nearby = servers.are_on_this_machine();
        let wire = Wire::open(servers, interrupt.clone())?;
        Ok(Self {
            is_nearby,
            wire: Arc::new(Mutex::new(wire)),
            interrupt,
            folded: Mutex::default(),
            staging_tables: AtomicU64::new(0),
        })
    }

    fn spelling(&self, table: &str) -> String {
        match self.folded.lock().contains(table) {
            true => table.to_ascii_lowercase(),
            false => table.to_owned(),
        }
    }

    fn targets(&self, table: &str) -> Result<Option<Vec<Target>>> {
        let mut wire = self.wire.lock();
        let link = wire.turn()?;
        let (mut found, lower) = (catalog::columns(link, table)?, table.to_ascii_lowercase());
        self.folded.lock().remove(table);
        if found.is_none() && lower != table && !table.contains('"') {
            found = catalog::columns(link, &lower)?;
            self.folded
                .lock()
                .extend(found.is_some().then(|| table.to_owned()));
        }
        Ok(found)
    }

    /// The server takes one statement at a time where there are parameters.
    fn render(&self, mut sql: Statement, columns: &[Column], link: &Link) -> Result<Vec<Rendered>> {
        for piece in &mut sql.0 {
            if let Piece::Table(table) = piece {
                *table = self.spelling(table);
            }
        }
        let render = |one| match Sql.render(one, columns)? {
            one if link.in_transaction() && Sql.controls_transaction(&one.text) => {
                Err(own_transaction())
            }
            one => Ok(one),
        };
        Sql.split(&sql)?.iter().map(render).collect()
    }

    fn command(&self, sql: &str) -> Result<()> {
        self.wire.lock().turn()?.command(sql)
    }
}

impl Session for Connection {
    fn control(&self, step: Control) -> Result<()> {
        self.wire.lock().control(step)
    }

    fn lock(&self, name: &str) -> Result<()> {
        self.wire.lock().turn()?.lock(name)
    }

    fn is_served_nearby(&self) -> bool {
        self.is_nearby
    }

    fn interrupt(&self) {
        self.interrupt.notify_waiters();
    }

    fn execute(&self, sql: Statement, parameters: Table) -> Result<u64> {
        let mut wire = self.wire.lock();
        let link = wire.turn()?;
        let statements = self.render(sql, &parameters.columns, link)?;
        statement::execute(link, &statements, &parameters)
    }

    fn query(&self, sql: Statement, parameters: Table) -> Result<Box<dyn Cursor>> {
        let mut wire = self.wire.lock();
        let link = wire.turn()?;
        let mut statements = self.render(sql, &parameters.columns, link)?;
        let last = statements.pop().unwrap_or_default();
        statement::execute(link, &statements, &parameters)?;
        cursor::open(&mut wire, self.wire.clone(), last, &parameters, None)
    }

    fn first_rows(&self, sql: Statement, parameters: Table) -> Result<Option<FirstRows>> {
        let (mut wire, mut found) = (self.wire.lock(), Vec::new());
        let Ok([sql]) = <[_; 1]>::try_from(self.render(sql, &parameters.columns, wire.turn()?)?)
        else {
            return Ok(None);
        };
        let rows = cursor::open(
            &mut wire,
            self.wire.clone(),
            sql,
            &parameters,
            Some(&mut found),
        )?;
        Ok(Some((found, rows)))
    }

    fn describe(&self, table: &str) -> Result<Option<Vec<TableColumn>>> {
        let described = |targets: Vec<Target>| targets.into_iter().map(|t| t.described).collect();
        Ok(self.targets(table)?.map(described))
    }

    fn create(&self, table: NewTable) -> Result<()> {
        self.folded.lock().remove(&table.name);
        self.command(&Sql.create_table(&table)?)
    }

    fn add_column(&self, table: &str, column: Column) -> Result<()> {
        self.command(&Sql.add_column(&self.spelling(table), &column)?)
    }

    fn load(&self, table: &str, columns: Vec<Column>) -> Result<Arc<dyn Load>> {
        let targets = self.targets(table)?;
        let targets = targets.ok_or_else(|| Error::new(format!("there is no table `{table}`")))?;
        load::start(self.wire.clone(), &self.spelling(table), &targets, columns)
    }

    fn staging(&self, table: &str, columns: Vec<Column>) -> Result<String> {
        let number = self.staging_tables.fetch_add(1, Ordering::Relaxed);
        let name = format!("pg_temp.feedmill_staging_{number}");
        let create = Statement::new(format!("CREATE TEMPORARY TABLE {name} AS SELECT "))
            .names(&columns)
            .text(format!(", NULL::bigint AS {ROW_NUMBER} FROM "))
            .table(table);
        self.execute(create.text(" WITH NO DATA"), Table::unit())?;
        Ok(name)
    }

    fn insert_from(
        &self,
        table: &str,
        columns: Vec<Column>,
        select: Statement,
        parameters: Table,
    ) -> Result<u64> {
        let into = Statement::new("INSERT INTO ").table(table).text(" (");
        let insert = into.names(&columns).text(") OVERRIDING SYSTEM VALUE ");
        self.execute(insert.then(select), parameters)
    }

    fn exact_text(&self) -> (String, String) {
        ("(CAST(".into(), " AS text) COLLATE \"C\")".into())
    }
}
