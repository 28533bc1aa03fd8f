//! One connection, and what has become of its transaction.
//!
//! T-SQL can end a transaction from anywhere: in a procedure, in a trigger, by many an error.
//! Three things keep that from committing a part of a run:
//! - the transaction is begun twice, so that a stray `COMMIT` only lowers the count;
//! - implicit transactions are on, so that whatever follows a `ROLLBACK` is not committed either;
//! - it holds a lock as its mark, by which it is told from any that took its place.

use feedmill_plugin_api::database::{Control, Piece, Statement, lost_transaction, own_transaction};
use feedmill_plugin_api::prelude::*;
use tiberius::Row;
use tiberius::error::Error as Fault;
use tokio::runtime::Runtime;
use tokio::sync::Notify;

use crate::connect::{Client, Server};

const GREETING: &str = "SET ARITHABORT ON; SET ANSI_WARNINGS ON; SET ANSI_NULL_DFLT_ON ON; \
    SELECT CASE WHEN @@VERSION LIKE 'Babelfish%' THEN 1 ELSE 0 END";
const BEGIN: &str = "BEGIN TRANSACTION; BEGIN TRANSACTION; SET IMPLICIT_TRANSACTIONS ON; \
    EXEC sp_getapplock 'feedmill transaction', 'Shared', 'Transaction'";
const DEPTH: &str = "IF @@TRANCOUNT = 0 SELECT 0 ELSE SELECT CASE \
    APPLOCK_MODE('public', 'feedmill transaction', 'Transaction') \
    WHEN 'NoLock' THEN 0 ELSE @@TRANCOUNT END";
const COMMIT: &str = "SET IMPLICIT_TRANSACTIONS OFF; COMMIT TRANSACTION; COMMIT TRANSACTION";
const ROLLBACK: &str = "SET IMPLICIT_TRANSACTIONS OFF; IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION";

/// Errors of this severity end the connection.
const FATAL: u8 = 20;

pub struct Link {
    server: Server,
    runtime: Runtime,
    client: Option<Client>,
    interrupt: Arc<Notify>,
    transaction: Transaction,
    /// The server is Babelfish for PostgreSQL, which speaks the same protocol.
    pub is_babelfish: bool,
    /// A plugin has a savepoint, to go on from if rows are refused.
    pub is_trying: bool,
}

enum Transaction {
    None,
    Open,
    /// Only a rollback helps: a batch that failed may have done half of its work.
    Failed(Error),
}

/// Why a talk with the server ended early.
pub enum Stop {
    /// The whole answer has been read, so the connection can go on.
    Answered(Error),
    Broken(Error),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        match &fault {
            Fault::Server(refusal) if refusal.class() < FATAL => Self::Answered(explain(fault)),
            _ => {
                let mut error = explain(fault).during("the connection to SQL Server was lost");
                error.kind = ErrorKind::Unavailable;
                Self::Broken(error)
            }
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Answered(error)
    }
}

impl Stop {
    pub fn at(self, origin: Option<Origin>) -> Self {
        match self {
            Self::Answered(error) => Self::Answered(error.at(origin)),
            broken => broken,
        }
    }
}

const NULL_REFUSED: u32 = 515;
const NO_PROCEDURE: u32 = 2812;
/// Wrong syntax; a missing function, parameter, column, table or procedure; a right that is
/// lacking; and a database that is read-only or full.
const OF_SETUP: [u32; 18] = [
    102, 105, 156, 195, 201, 207, 208, 1088, 2812, 4104, 4121, 229, 230, 262, 916, 3906, 1105, 9002,
];

pub fn explain(fault: Fault) -> Error {
    let refusal = match fault {
        Fault::Server(refusal) => refusal,
        Fault::Io { message, .. } => return Error::new(message),
        other => return Error::new(other),
    };
    let place = match refusal.procedure() {
        "" => String::new(),
        name => format!(", in {name} at line {}", refusal.line()),
    };
    let (message, number) = (refusal.message().trim_end_matches('.'), refusal.code());
    let mut error = Error::new(format!("{message} (error {number}{place})"));
    error.setup = OF_SETUP.contains(&number);
    if number == NULL_REFUSED {
        error.column = message.split(['\'', '"']).nth(1).map(str::to_owned);
    }
    error
}

/// `EXEC` may run SQL that is made from an item's values, so what that lacks may be the item's fault.
pub fn blame_values(mut error: Error, sql: &Statement) -> Error {
    let is_exec = |word: &str| {
        ["exec", "execute"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(word))
    };
    let executes = |piece: &Piece| matches!(piece, Piece::Text(text) if text.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_exec));
    let lacks_procedure = error.message.contains(&format!("(error {NO_PROCEDURE})"));
    error.setup &= lacks_procedure || !sql.0.iter().any(executes);
    error
}

/// Runs a batch to its end, and gives the number that its last row starts with.
pub async fn batch(client: &mut Client, sql: &str) -> Result<Option<i32>, Fault> {
    let results = client.simple_query(sql).await?.into_results().await?;
    last_number(&results)
}

pub fn last_number(results: &[Vec<Row>]) -> Result<Option<i32>, Fault> {
    let last = results.iter().flatten().last();
    last.map_or(Ok(None), |row| row.try_get(0))
}

/// Fails unless the transaction is the one that was begun, at its own depth.
pub async fn check_transaction(client: &mut Client) -> Result<(), Stop> {
    match batch(client, DEPTH).await? {
        Some(2) => Ok(()),
        Some(0) | None => {
            let cause = "SQL rolled it back, or changed to another database";
            let help = "a `sql` task with `transaction = false` commits first and runs bare";
            Err(lost_transaction(cause).help(help).into())
        }
        Some(_) => Err(own_transaction().into()),
    }
}

impl Link {
    pub fn open(server: Server, interrupt: Arc<Notify>) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let mut link = Self {
            server,
            runtime: builder.enable_all().build()?,
            client: None,
            interrupt,
            transaction: Transaction::None,
            is_babelfish: false,
            is_trying: false,
        };
        link.client = Some(link.connect()?);
        Ok(link)
    }

    fn connect(&mut self) -> Result<Client> {
        self.runtime.block_on(async {
            let mut client = self.server.connect().await?;
            self.is_babelfish = batch(&mut client, GREETING).await.map_err(explain)? == Some(1);
            Ok(client)
        })
    }

    pub fn in_transaction(&self) -> bool {
        !matches!(self.transaction, Transaction::None)
    }

    /// Talks to the server, unless the transaction has failed. Any error fails it.
    pub fn run<T>(&mut self, talk: impl AsyncFnOnce(&mut Client) -> Result<T, Stop>) -> Result<T> {
        let interrupt = self.interrupt.clone();
        self.run_to_end(async |client| {
            tokio::select! {
                outcome = talk(client) => outcome,
                // The server gives up a batch when its client hangs up.
                () = interrupt.notified() => {
                    Err(Stop::Broken(Error::of_kind(ErrorKind::Cancelled, "stopped by the user")))
                }
            }
        })
    }

    /// As `run`, for a talk in which users' SQL or triggers may end the transaction.
    pub fn run_checked<T>(
        &mut self,
        talk: impl AsyncFnOnce(&mut Client) -> Result<T, Stop>,
    ) -> Result<T> {
        let outcome = self.run(talk)?;
        if self.in_transaction() {
            self.run(check_transaction)?;
        }
        Ok(outcome)
    }

    fn run_to_end<T>(
        &mut self,
        talk: impl AsyncFnOnce(&mut Client) -> Result<T, Stop>,
    ) -> Result<T> {
        let mut client = match (&self.transaction, self.client.take()) {
            (Transaction::Failed(failure), client) => {
                self.client = client;
                return Err(failure.clone());
            }
            (_, Some(client)) => client,
            (Transaction::Open, None) => return Err(lost_transaction("the connection broke")),
            (Transaction::None, None) => self.connect()?,
        };
        let outcome = self.runtime.block_on(talk(&mut client));
        self.client = (!matches!(outcome, Err(Stop::Broken(_)))).then_some(client);
        outcome.map_err(|(Stop::Answered(error) | Stop::Broken(error))| {
            if self.in_transaction() {
                self.transaction = Transaction::Failed(error.clone());
            }
            error
        })
    }

    pub fn command(&mut self, sql: &str) -> Result<()> {
        self.run_to_end(async |client| Ok(batch(client, sql).await.map(drop)?))
    }

    pub fn control(&mut self, step: Control) -> Result<()> {
        self.is_trying = matches!(step, Control::Savepoint(number) if number > u32::MAX / 2);
        match (step, &self.transaction) {
            (Control::Rollback, _) => self.roll_back(),
            (Control::Begin, Transaction::None) => {
                // The server may have closed a connection that stood idle.
                self.command(BEGIN).or_else(|_| {
                    self.client = None;
                    self.command(BEGIN)
                })?;
                self.transaction = Transaction::Open;
            }
            (Control::Begin, _) => return Err(Error::new("a transaction is already open")),
            (_, Transaction::None) => return Err(lost_transaction("it was rolled back")),
            (Control::RollbackTo(number), _) => {
                self.transaction = Transaction::Open;
                self.run_to_end(check_transaction)?;
                self.command(&format!("ROLLBACK TRANSACTION feedmill_{number}"))?;
            }
            (_, Transaction::Failed(failure)) => return Err(lost_transaction(failure.reason())),
            (Control::Commit, _) => {
                self.run_to_end(check_transaction)?;
                self.command(COMMIT).during(|| "committing")?;
                self.transaction = Transaction::None;
            }
            (Control::Savepoint(number), _) => {
                self.command(&format!("SAVE TRANSACTION feedmill_{number}"))?;
            }
            // A savepoint lasts until a later one takes its name.
            (Control::Release(_), _) => {}
        }
        Ok(())
    }

    fn roll_back(&mut self) {
        self.transaction = Transaction::None;
        if self.client.is_some() && self.command(ROLLBACK).is_err() {
            self.client = None;
        }
    }
}
