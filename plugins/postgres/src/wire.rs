//! One connection: whose turn it is, and what has become of its transaction.

use std::cell::Cell;
use std::time::Duration;

use feedmill_plugin_api::database::{Control, lost_transaction};
use feedmill_plugin_api::prelude::*;
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tokio_postgres::Client;

use crate::connect::Servers;
use crate::cursor::Reading;
use crate::error::{disconnected, explain};
use crate::load::Copying;

/// How long rows may gather in the socket. The server sends 8 KiB at a time, and waking this
/// process for each of those costs both sides more than the rows do.
const GATHERING: Duration = Duration::from_micros(500);

thread_local! {
    static GATHERS: Cell<bool> = const { Cell::new(false) };
}

pub struct Wire {
    pub link: Link,
    pub stream: Stream,
}

/// What is under way between calls.
#[derive(Default)]
pub enum Stream {
    #[default]
    Idle,
    Copy(Copying),
    Query(Reading),
}

pub struct Link {
    servers: Servers,
    live: Option<Live>,
    interrupt: Arc<Notify>,
    transaction: Option<Transaction>,
}

/// Dropping the runtime closes the socket, whatever is under way.
struct Live {
    client: Client,
    runtime: Runtime,
}

#[derive(Default)]
struct Transaction {
    /// The error that aborted it. The server would answer `COMMIT` with a quiet rollback.
    failure: Option<Error>,
    has_savepoints: bool,
    has_session_locks: bool,
}

impl Wire {
    pub fn open(servers: Servers, interrupt: Arc<Notify>) -> Result<Self> {
        let link = Link {
            live: Some(Live::open(&servers)?),
            servers,
            interrupt,
            transaction: None,
        };
        let stream = Stream::Idle;
        Ok(Self { link, stream })
    }

    /// Frees the connection: a `COPY` ends, to start again later, and a query is set aside.
    pub fn turn(&mut self) -> Result<&mut Link> {
        match std::mem::take(&mut self.stream) {
            Stream::Idle => {}
            Stream::Copy(copying) => copying.finish(&mut self.link)?,
            Stream::Query(reading) => reading.set_aside(&mut self.link)?,
        }
        Ok(&mut self.link)
    }

    pub fn control(&mut self, step: Control) -> Result<()> {
        let name = |number| format!("SAVEPOINT feedmill_{number}");
        match step {
            Control::Begin => self.turn()?.begin(),
            Control::Commit => self.turn()?.commit(),
            Control::Rollback => {
                match std::mem::take(&mut self.stream) {
                    Stream::Idle => {}
                    Stream::Copy(copying) => copying.abandon(&mut self.link),
                    // Hanging up is quicker than reading rows that nobody wants.
                    Stream::Query(_) => self.link.hang_up(),
                }
                self.link.roll_back();
                Ok(())
            }
            Control::Savepoint(number) => {
                let link = self.turn()?;
                link.transaction
                    .iter_mut()
                    .for_each(|t| t.has_savepoints = true);
                link.command(&name(number))
            }
            Control::Release(number) => self.turn()?.command(&format!("RELEASE {}", name(number))),
            Control::RollbackTo(number) => {
                match std::mem::take(&mut self.stream) {
                    Stream::Idle => {}
                    Stream::Copy(copying) => copying.abandon(&mut self.link),
                    // The cursor hears of a failure, and the savepoint undoes it.
                    Stream::Query(reading) => _ = reading.set_aside(&mut self.link),
                }
                let name = name(number);
                self.link
                    .recover(&format!("ROLLBACK TO {name}; RELEASE {name}"))
            }
        }
    }
}

impl Live {
    fn open(servers: &Servers) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let rest = || {
            if GATHERS.get() {
                std::thread::sleep(GATHERING);
            }
        };
        let runtime = builder.enable_all().on_thread_park(rest).build()?;
        match runtime.block_on(servers.connect()) {
            Ok(client) => Ok(Self { client, runtime }),
            Err(error) => {
                // A name lookup that timed out may still be running.
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    fn command(&self, sql: &str) -> Result<(), tokio_postgres::Error> {
        self.runtime.block_on(self.client.batch_execute(sql))
    }
}

impl Link {
    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Talks to the server, unless the transaction has failed. Any error fails it.
    pub fn run<T>(&mut self, talk: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        if let Some(failure) = self.transaction.as_ref().and_then(|t| t.failure.clone()) {
            return Err(failure);
        }
        let live = match self.live.take() {
            Some(live) if self.in_transaction() || !live.client.is_closed() => live,
            _ if self.in_transaction() => return Err(disconnected()),
            _ => Live::open(&self.servers)?,
        };
        let outcome = live.runtime.block_on(async {
            tokio::select! {
                outcome = talk(&live.client) => Some(outcome),
                () = self.interrupt.notified() => None,
            }
        });
        self.live = Some(live);
        let outcome = outcome.unwrap_or_else(|| {
            self.hang_up();
            Err(Error::of_kind(ErrorKind::Cancelled, "stopped by the user"))
        });
        if let (Err(error), Some(transaction)) = (&outcome, &mut self.transaction) {
            transaction.failure = Some(error.clone());
        }
        outcome
    }

    /// As [`Link::run`], in the middle of a long result.
    pub fn stream<T>(&mut self, talk: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        GATHERS.set(true);
        let outcome = self.run(talk);
        GATHERS.set(false);
        outcome
    }

    pub fn command(&mut self, sql: &str) -> Result<()> {
        self.run(async |client| client.batch_execute(sql).await.map_err(explain))
    }

    pub fn lock(&mut self, name: &str) -> Result<()> {
        // Returning to a savepoint would release a lock of the transaction's own.
        let function = match &mut self.transaction {
            Some(transaction) if transaction.has_savepoints => {
                transaction.has_session_locks = true;
                "pg_advisory_lock"
            }
            _ => "pg_advisory_xact_lock",
        };
        let sql = format!("SELECT {function}(hashtextextended($1, 0))");
        let name = [(&name as _, tokio_postgres::types::Type::TEXT)];
        self.run(async |client| client.execute_typed(&sql, &name).await.map_err(explain))?;
        Ok(())
    }

    /// After a `COPY` that the server refused at its very start, the client library is one answer
    /// out of step. Only hanging up mends that.
    pub fn check_in_step(&mut self) {
        let in_step = |live: &Live| {
            let answer = live.runtime.block_on(live.client.simple_query(""));
            answer.is_ok_and(|messages| messages.len() == 1)
        };
        self.live = self.live.take().filter(in_step);
    }

    fn hang_up(&mut self) {
        if let Some(live) = self.live.take() {
            live.runtime.block_on(self.servers.cancel(&live.client));
        }
    }

    fn begin(&mut self) -> Result<()> {
        // Under a stricter default, a query after `lock` would miss what its holder committed.
        const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
        if self.in_transaction() {
            return Err(Error::new("a transaction is already open"));
        }
        // The server may have closed a connection that stood idle.
        self.live = self.live.take().filter(|live| live.command(BEGIN).is_ok());
        if self.live.is_none() {
            self.command(BEGIN)?;
        }
        self.transaction = Some(Transaction::default());
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let Some(transaction) = &mut self.transaction else {
            return Err(lost_transaction("it was rolled back"));
        };
        let live = match (&transaction.failure, &self.live) {
            (None, Some(live)) => live,
            (Some(failure), _) => return Err(lost_transaction(failure.reason())),
            (None, None) => return Err(disconnected()),
        };
        if let Err(error) = live.command("COMMIT") {
            let error = explain(error).during("committing");
            transaction.failure = Some(error.clone());
            return Err(error);
        }
        self.end_transaction();
        Ok(())
    }

    fn roll_back(&mut self) {
        self.command_or_hang_up("ROLLBACK");
        self.end_transaction();
    }

    fn recover(&mut self, sql: &str) -> Result<()> {
        let Some(transaction) = &mut self.transaction else {
            return Err(lost_transaction("it was rolled back"));
        };
        transaction.failure = None;
        self.command(sql)
    }

    fn end_transaction(&mut self) {
        if self.transaction.take().is_some_and(|t| t.has_session_locks) {
            self.command_or_hang_up("SELECT pg_advisory_unlock_all()");
        }
    }

    /// For what the end of a connection does as well.
    fn command_or_hang_up(&mut self, sql: &str) {
        self.live = self.live.take().filter(|live| live.command(sql).is_ok());
    }
}

impl Drop for Link {
    /// Lets the client say goodbye, so that the server logs no broken connection.
    fn drop(&mut self) {
        if let Some(Live { client, runtime }) = self.live.take() {
            drop(client);
            runtime.block_on(tokio::task::yield_now());
        }
    }
}
