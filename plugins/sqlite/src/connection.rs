//! One open database: its transaction, and running SQL in it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_plugin_api::database::{
    Access, Control, Statement, lost_transaction, own_transaction,
};
use feedmill_plugin_api::prelude::*;
use rusqlite::config::DbConfig;
use rusqlite::{OpenFlags, ffi};

use crate::cells::Cells;
use crate::dialect::Declared;
use crate::encode::encode;
use crate::program::{Effect, Program};
use crate::raw::{self, Failure, Handle};
use crate::readings::Readings;
use crate::schema::Schema;
use crate::waiting::{LONGEST_WAIT, Waiter};
use crate::writeback::Writeback;

/// Pages of 16 KiB load a sixth faster than those of 4; larger ones slow small commits. The size
/// only applies to a new file. Nothing here touches durability.
const SETTINGS: &str = "PRAGMA page_size = 16384; PRAGMA cache_size = -4096; \
                        PRAGMA temp.page_size = 16384; PRAGMA foreign_keys = ON";
/// Only a large load into an indexed table returns to its pages, so only that gets a large cache.
const LARGE_CACHE: &str = "PRAGMA cache_size = -24576";
const LARGE_LOAD: usize = 100_000;
const MOST_PROGRAMS: usize = 200;

pub struct Connection {
    pub handle: Handle,
    pub waiter: Arc<Waiter>,
    pub readings: Readings,
    pub schema: Schema,
    pub writeback: Option<Arc<Writeback>>,
    access: Access,
    /// The host has begun a transaction, and not yet ended it.
    began: bool,
    indexed_rows: usize,
    programs: HashMap<Statement, Program>,
}

impl Connection {
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let has_folder = path.parent().is_some_and(Path::is_dir);
        match (path.try_exists()?, access) {
            _ if path.is_dir() => return Err(Error::new("it is a folder")),
            (false, Access::Read) => return Err(Error::new("there is no such file")),
            (false, _) if !has_folder => return Err(Error::new("its folder does not exist")),
            (false, Access::Rehearse) => return Self::scratch(access),
            _ => {}
        }
        Self::at(&path, access)
    }

    /// A database that is gone when it is closed.
    pub fn scratch(access: Access) -> Result<Self> {
        Self::at(Path::new(""), access)
    }

    fn at(path: &Path, access: Access) -> Result<Self> {
        raw::configure();
        // Even a reader may have to undo what a killed writer left.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let opened = rusqlite::Connection::open_with_flags(path, flags).map_err(Error::new)?;
        // Otherwise a quoted name that matches no column is silently a string.
        let strings = DbConfig::SQLITE_DBCONFIG_DQS_DML;
        opened.set_db_config(strings, false).map_err(Error::new)?;
        let file = path.canonicalize().ok();
        let waiter = Waiter::new(file.clone());
        let mut connection = Self {
            handle: Handle::new(opened, waiter.clone()),
            waiter,
            readings: Readings::default(),
            schema: Schema::default(),
            writeback: file.map(|file| Arc::new(Writeback::new(file))),
            access,
            began: false,
            indexed_rows: 0,
            programs: HashMap::new(),
        };
        connection.batch(SETTINGS)?;
        Ok(connection)
    }

    /// Runs SQL of this crate's own.
    pub fn batch(&mut self, sql: &str) -> Result<()> {
        let done = self.handle.connection().execute_batch(sql);
        done.map_err(|error| self.explain(error.into()))
    }

    pub fn explain(
        &self,
        Failure {
            code,
            message,
            compiling,
        }: Failure,
    ) -> Error {
        let mut error = Error::new(&message);
        error.setup = compiling;
        let unavailable = || Error::of_kind(ErrorKind::Unavailable, &message);
        match code & 0xFF {
            ffi::SQLITE_BUSY | ffi::SQLITE_INTERRUPT if self.waiter.stopped.load(Relaxed) => {
                Error::of_kind(ErrorKind::Cancelled, "the run was stopped")
            }
            ffi::SQLITE_BUSY if self.waiter.waits_for_itself() => {
                error.help("two connections of this run name one file: use one of them for both")
            }
            ffi::SQLITE_BUSY => unavailable().help(format!(
                "another program is using it; feedmill waits for up to {} minutes",
                LONGEST_WAIT.as_secs() / 60
            )),
            ffi::SQLITE_FULL | ffi::SQLITE_IOERR => unavailable(),
            ffi::SQLITE_READONLY | ffi::SQLITE_PERM | ffi::SQLITE_CANTOPEN => error.of_setup(),
            _ if code == ffi::SQLITE_CONSTRAINT_NOTNULL => {
                error.column(message.rsplit('.').next().unwrap_or_default())
            }
            _ if message.contains("within a transaction") || message.contains("inside a trans") => {
                error.help("give the `sql` task `transaction = false`")
            }
            _ => error,
        }
    }

    pub fn in_transaction(&self) -> bool {
        !self.handle.connection().is_autocommit()
    }

    /// A connection that only reads takes no lock between its queries, so it holds up no writer.
    fn keeps_transaction(&self) -> bool {
        self.began && self.access != Access::Read
    }

    pub fn check_transaction(&self) -> Result<()> {
        if self.keeps_transaction() && !self.in_transaction() {
            return Err(lost_transaction("SQLite rolled it back after an error"));
        }
        Ok(())
    }

    /// Comes before anything is written. Queries under way must not see it.
    pub fn before_writing(&mut self) -> Result<()> {
        if self.access == Access::Read {
            return Err(Error::new("this connection was opened only for reading"));
        }
        self.check_transaction()?;
        self.finish_readings();
        Ok(())
    }

    /// Comes before `rows` are loaded into a table that has an index.
    pub fn before_indexing(&mut self, rows: usize) -> Result<()> {
        let was_small = self.indexed_rows < LARGE_LOAD;
        self.indexed_rows += rows;
        if was_small && self.indexed_rows >= LARGE_LOAD {
            self.batch(LARGE_CACHE)?;
        }
        Ok(())
    }

    pub fn control(&mut self, step: Control) -> Result<()> {
        if self.access == Access::Read {
            return Ok(());
        }
        if let Control::Begin | Control::Rollback | Control::RollbackTo(_) = step {
            self.forget_schema();
        }
        if step != Control::Rollback {
            self.check_transaction()?;
        }
        let sql = match step {
            Control::Savepoint(n) => return self.batch(&format!("SAVEPOINT feedmill_{n}")),
            Control::Release(n) => return self.batch(&format!("RELEASE feedmill_{n}")),
            Control::Begin => "BEGIN IMMEDIATE",
            Control::Commit => "COMMIT",
            Control::Rollback if self.in_transaction() => "ROLLBACK",
            Control::Rollback => "",
            Control::RollbackTo(n) => &format!("ROLLBACK TO feedmill_{n}; RELEASE feedmill_{n}"),
        };
        self.finish_readings();
        if step == Control::Rollback {
            self.waiter.stopped.store(false, Relaxed);
        }
        self.batch(sql)?;
        self.began = self.in_transaction();
        Ok(())
    }

    /// Gives the rows changed.
    pub fn execute(&mut self, sql: Statement, parameters: &Table) -> Result<u64> {
        let mut program = self.program(&sql, parameters)?;
        let (values, mut changed) = (encode_all(parameters), 0);
        let done = (0..parameters.rows.rows()).try_for_each(|row| {
            let done = self.run(&mut program, &values, row, false);
            changed += done.map_err(|error| error.at(parameters.rows.origin(row)))?;
            Ok(())
        });
        self.put_back(sql, program);
        done.and(self.leave_no_transaction()).map(|()| changed)
    }

    /// Takes the compiled form of `sql` out of the cache, for as long as it is in use.
    pub fn program(&mut self, sql: &Statement, parameters: &Table) -> Result<Program> {
        self.check_transaction()?;
        match self.programs.remove(sql) {
            Some(program) => Ok(program),
            None => Program::new(sql, &parameters.columns),
        }
    }

    pub fn put_back(&mut self, sql: Statement, program: Program) {
        if self.programs.len() >= MOST_PROGRAMS {
            for (_, program) in self.programs.drain() {
                program.finalize(&mut self.handle);
            }
        }
        let spare = match program.is_reusable() {
            true => self.programs.insert(sql, program),
            false => Some(program),
        };
        if let Some(spare) = spare {
            spare.finalize(&mut self.handle);
        }
    }

    /// Runs the steps of `program` for one row. With `but_last`, the last is only made ready.
    pub fn run(
        &mut self,
        program: &mut Program,
        values: &[Cells],
        row: usize,
        but_last: bool,
    ) -> Result<u64> {
        let (mut at, mut changed) = (0, 0);
        while program
            .reach(at, &mut self.handle)
            .map_err(|f| self.explain(f))?
        {
            let step = &program.steps[at];
            at += 1;
            step.check_placeholders()?;
            match step.effect {
                Effect::Reads => {}
                Effect::ChangesRows => self.before_writing()?,
                Effect::ControlsTransaction if self.began => return Err(own_transaction()),
                Effect::ControlsTransaction | Effect::Other { writes: false } => {
                    self.finish_readings();
                    self.forget_schema();
                }
                Effect::Other { writes: true } => {
                    self.before_writing()?;
                    self.forget_schema();
                }
            }
            if but_last && step.is_last {
                break;
            }
            let mut statement = self.handle.statement(&step.key);
            let done = statement.run(|binder| step.bind(binder, values, row));
            done.map_err(|failure| self.explain(failure))?;
            if step.effect == Effect::ChangesRows {
                changed += self.handle.connection().changes();
            }
        }
        Ok(changed)
    }

    /// Bare SQL that begins a transaction must end it, or its work would silently be lost.
    pub fn leave_no_transaction(&mut self) -> Result<()> {
        if self.began || !self.in_transaction() {
            return Ok(());
        }
        self.batch("ROLLBACK")?;
        let error = Error::new("the SQL left a transaction open, which has been rolled back");
        Err(error.help("end it with COMMIT, before any `GO` line"))
    }
}

pub fn encode_all(parameters: &Table) -> Vec<Cells> {
    let columns = parameters.rows.columns().iter().zip(&parameters.columns);
    let cells = columns.map(|(array, column)| encode(array, column.ty, Declared::Any));
    cells.collect()
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        let code = error.sqlite_error().map(|error| error.extended_code.get());
        Self {
            code: code.unwrap_or(ffi::SQLITE_ERROR),
            message: error.to_string(),
            compiling: false,
        }
    }
}
