//! The database interface, on one connection.

use std::sync::atomic::{AtomicU64, Ordering};

use feedmill_plugin_api::database::{
    Control, Cursor, Dialect, Load, NewTable, ROW_NUMBER, Session, Statement, TableColumn,
};
use feedmill_plugin_api::prelude::*;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::catalog::{self, Target};
use crate::connect::Server;
use crate::dialect::Sql;
use crate::link::{Link, blame_values, last_number};
use crate::{load, result, statement};

/// The server cuts a name to 255 characters, which at worst makes two locks one.
const LOCK: &str = "DECLARE @outcome int; \
    EXEC @outcome = sp_getapplock @P1, 'Exclusive', 'Transaction', -1; SELECT @outcome";

pub struct Connection {
    link: Arc<Mutex<Link>>,
    interrupt: Arc<Notify>,
    is_nearby: bool,
    staging_tables: AtomicU64,
}

impl Connection {
    pub fn open(server: Server) -> Result<Self> {
        let interrupt = Arc::new(Notify::new());
        Ok(Self {
            is_nearby: server.is_nearby,
            link: Arc::new(Mutex::new(Link::open(server, interrupt.clone())?)),
            interrupt,
            staging_tables: AtomicU64::new(0),
        })
    }

    fn targets(&self, table: &str) -> Result<Option<Vec<Target>>> {
        let mut link = self.link.lock();
        let is_babelfish = link.is_babelfish;
        link.run(async |client| catalog::columns(client, table, is_babelfish).await)
    }

    fn existing(&self, table: &str) -> Result<Vec<Target>> {
        (self.targets(table)?).ok_or_else(|| Error::new(format!("there is no table `{table}`")))
    }
}

impl Session for Connection {
    fn control(&self, step: Control) -> Result<()> {
        self.link.lock().control(step)
    }

    fn lock(&self, name: &str) -> Result<()> {
        let name: String = name.chars().take(127).collect();
        self.link.lock().run(async |client| {
            let results = client.query(LOCK, &[&name]).await?.into_results().await?;
            let cause = match last_number(&results)? {
                Some(0..) => return Ok(()),
                Some(-3) => "it would deadlock with another run",
                _ => "the server refused",
            };
            Err(Error::new(format!("cannot take the lock `{name}`: {cause}")).into())
        })
    }

    fn is_served_nearby(&self) -> bool {
        self.is_nearby
    }

    fn interrupt(&self) {
        self.interrupt.notify_waiters();
    }

    fn execute(&self, sql: Statement, parameters: Table) -> Result<u64> {
        let mut link = self.link.lock();
        link.run_checked(async |client| statement::execute(client, &sql, &parameters).await)
            .map_err(|error| blame_values(error, &sql))
    }

    fn query(&self, sql: Statement, parameters: Table) -> Result<Box<dyn Cursor>> {
        let text = statement::render(&sql, &parameters, 0)?;
        let mut link = self.link.lock();
        let asks_sizes = !link.is_babelfish;
        let query =
            async |client: &mut _| result::query(client, &text, &parameters, asks_sizes).await;
        let rows = link.run_checked(query);
        Ok(Box::new(rows.map_err(|error| blame_values(error, &sql))?))
    }

    fn describe(&self, table: &str) -> Result<Option<Vec<TableColumn>>> {
        let targets = self.targets(table)?;
        let described = |target: Target| TableColumn {
            is_identity: target.is_identity,
            ..target.described
        };
        Ok(targets.map(|all| all.into_iter().map(described).collect()))
    }

    fn create(&self, table: NewTable) -> Result<()> {
        self.link.lock().command(&Sql.create_table(&table)?)
    }

    fn add_column(&self, table: &str, column: Column) -> Result<()> {
        self.link.lock().command(&Sql.add_column(table, &column)?)
    }

    fn load(&self, table: &str, columns: Vec<Column>) -> Result<Arc<dyn Load>> {
        load::start(self.link.clone(), table, &self.existing(table)?, columns)
    }

    fn staging(&self, table: &str, columns: Vec<Column>) -> Result<String> {
        let number = self.staging_tables.fetch_add(1, Ordering::Relaxed);
        let name = format!("#feedmill_staging_{number}");
        // An outer join sheds identity and NOT NULL.
        let create = Statement::new("SELECT TOP 0 ")
            .names(&columns)
            .text(format!(
                ", CAST(NULL AS bigint) AS {ROW_NUMBER} INTO {name} "
            ))
            .text("FROM (SELECT 1 AS feedmill_one) AS feedmill_one LEFT JOIN ")
            .table(table);
        self.link
            .lock()
            .command(&Sql.render(&create.text(" ON 1 = 0"), &[])?.text)?;
        Ok(name)
    }

    fn insert_from(
        &self,
        table: &str,
        columns: Vec<Column>,
        select: Statement,
        parameters: Table,
    ) -> Result<u64> {
        let is_given =
            |target: &Target| find_column(&columns, &target.described.column.name).is_ok();
        let has_identity = self
            .existing(table)?
            .iter()
            .any(|t| t.is_identity && is_given(t));
        let head = Statement::new("INSERT INTO ").table(table).text(" (");
        let insert = head.names(&columns).text(") ").then(select);
        match has_identity {
            true => self.execute(load::keeping_identity(table, insert), parameters),
            false => self.execute(insert, parameters),
        }
    }

    fn exact_text(&self) -> (String, String) {
        let after = " AS nvarchar(max)) AS varbinary(max))";
        ("CAST(CAST(".into(), after.into())
    }
}
