//! A database of a test's own on a server, through the plugins' interface.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use feedmill_plugin_api::Database;
use feedmill_plugin_api::arrow::UInt64Array;
use feedmill_plugin_api::database::{Access, Control, Session, Statement, insert, read_all};
use feedmill_plugin_api::prelude::*;

use crate::job::{Job, repository};

/// Babelfish cannot make or drop two databases at once.
static CATALOG: Mutex<()> = Mutex::new(());

pub struct Scratch {
    pub url: String,
    pub session: Client,
    /// Declared after `session`, which must close first.
    _database: Owned,
}

struct Owned {
    server: Client,
    drop: String,
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _alone = CATALOG.lock();
        let _ = self.server.try_run(&self.drop);
    }
}

/// `url` with more options, which take the place of those that it has.
pub fn with(url: &str, options: &str) -> String {
    format!(
        "{url}{}{options}",
        if url.contains('?') { '&' } else { '?' }
    )
}

impl Scratch {
    pub fn postgres() -> Self {
        let database = &feedmill_postgres::Postgres;
        Self::new(database, "FEEDMILL_TEST_POSTGRES", "dbname", "WITH (FORCE)")
    }

    pub fn mssql() -> Self {
        let database = &feedmill_mssql::SqlServer;
        Self::new(database, "FEEDMILL_TEST_MSSQL", "database", "")
    }

    fn new(database: &dyn Database, variable: &str, key: &str, force: &str) -> Self {
        let url = std::env::var(variable).unwrap_or_else(|_| panic!("{variable} must be a URL"));
        let server = Client::connect(database, &url).unwrap();
        let name = format!("t{}", uuid::Uuid::now_v7().simple());
        let alone = CATALOG.lock();
        server.run(&format!("CREATE DATABASE {name}"));
        drop(alone);
        let drop = format!("DROP DATABASE {name} {force}");
        let url = with(&url, &format!("{key}={name}"));
        Self {
            session: Client::connect(database, &url).unwrap(),
            url,
            _database: Owned { server, drop },
        }
    }
}

/// A PostgreSQL server of the test's own, which it may stop.
pub struct Cluster {
    pub job: Job,
    pub url: String,
}

impl Cluster {
    pub fn start() -> Self {
        let (job, url) = (Job::new(), String::new());
        // The server's user must be able to reach its folder.
        #[cfg(unix)]
        std::fs::set_permissions(
            job.path(""),
            std::os::unix::fs::PermissionsExt::from_mode(0o755),
        )
        .unwrap();
        let mut cluster = Self { job, url };
        cluster.url = cluster.script("start").trim().to_owned();
        cluster
    }

    pub fn script(&self, action: &str) -> String {
        let mut command = Command::new(repository().join(".ci/postgres"));
        command.arg(action).arg(self.job.path("cluster"));
        self.job.finish(&mut command).exits(0).stdout
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.script("remove");
    }
}

#[derive(Clone)]
pub struct Client(pub Arc<dyn Session>);

impl Client {
    pub fn connect(database: &dyn Database, url: &str) -> Result<Self> {
        database
            .connect(url, PathBuf::new(), Access::Write)
            .map(Self)
    }

    #[track_caller]
    pub fn step(&self, step: Control) {
        self.0.control(step).unwrap();
    }

    pub fn try_run(&self, sql: &str) -> Result<u64> {
        self.0.execute(Statement::new(sql), Table::unit())
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> u64 {
        self.try_run(sql).unwrap()
    }

    /// Each `?` of `sql` stands for the next column of `parameters`.
    pub fn query(&self, sql: &str, parameters: Table) -> Result<Table> {
        let mut texts = sql.split('?');
        let mut statement = Statement::new(texts.next().unwrap());
        for (at, text) in texts.enumerate() {
            statement = statement.parameter(at).text(text);
        }
        read_all(self.0.query(statement, parameters)?)
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        lines(&self.query(sql, Table::unit()).unwrap())
    }

    /// Loads lines of values with `|` between them into the first columns of a table.
    pub fn load(&self, name: &str, rows: &[impl AsRef<str>]) -> Result<()> {
        let described = self.0.describe(name)?.unwrap().into_iter();
        let width = rows[0].as_ref().split('|').count();
        let columns = described.take(width).map(|found| found.column);
        insert(&*self.0, name, table(columns.collect(), rows))
    }

    /// Asserts that a load is refused, and gives the line, the column and the cause.
    #[track_caller]
    pub fn refusal(&self, name: &str, rows: &[impl AsRef<str>]) -> (u64, String, String) {
        self.step(Control::Begin);
        let error = self.load(name, rows).unwrap_err();
        self.step(Control::Rollback);
        let line = error
            .origin
            .unwrap_or_else(|| panic!("no origin: {error}"))
            .line();
        (
            line,
            error.column.clone().unwrap_or_default(),
            error.message.clone(),
        )
    }
}

/// Rows that come from the lines of a file, from the first.
pub fn table(columns: Vec<Column>, rows: &[impl AsRef<str>]) -> Table {
    let array = |(at, column): (usize, &Column)| {
        let fields = rows
            .iter()
            .map(|row| row.as_ref().split('|').nth(at).unwrap());
        let values = fields.map(|field| Some(field).filter(|field| *field != "NULL").into());
        Value::array(column.ty, values).unwrap()
    };
    let origins = (1..=rows.len() as u64).map(|line| Origin::new(1, line).0);
    let batch = Batch::new(rows.len(), columns.iter().enumerate().map(array).collect());
    let rows = batch.with_origins(UInt64Array::from_iter_values(origins));
    Table { columns, rows }
}

/// One row of parameters, of types that have `|` between them.
pub fn parameters(types: &str, row: &str) -> Table {
    let columns = types.split('|').map(|ty| Column::typed("p", ty).unwrap());
    table(columns.collect(), &[row])
}

pub fn lines(table: &Table) -> Vec<String> {
    let line = |row| {
        let values = (0..table.columns.len()).map(|at| table.value(at, row).to_string());
        values.collect::<Vec<_>>().join("|")
    };
    (0..table.rows.rows()).map(line).collect()
}

/// Interrupts `slow`, which would run for a minute, and asserts that the session goes on.
pub fn interrupts(client: &Client, slow: &'static str) {
    client.step(Control::Begin);
    let worker = client.clone();
    let work = std::thread::spawn(move || worker.try_run(slow));
    while !work.is_finished() {
        client.0.interrupt();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!(work.join().unwrap().unwrap_err().kind, ErrorKind::Cancelled);
    client.step(Control::Rollback);
    assert_eq!(client.rows("select 1"), ["1"]);
}
