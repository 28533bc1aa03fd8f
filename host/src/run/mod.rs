//! Runs a pipeline: its tasks and loops in order, inside one transaction for each connection.

mod answers;
mod blame;
pub mod check;
pub mod choose;
mod engine;
mod failure;
mod flow;
mod goal;
pub mod interrupt;
mod ledger;
pub mod log;
mod loops;
mod once;
mod progress;
mod rejects;
pub mod report;
mod services;
mod sessions;
mod shard;
mod tasks;
mod transaction;

use std::sync::Arc;

use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::ticks_from_system;
use parking_lot::Mutex;

pub use self::engine::Engine;
pub use self::failure::Failure;
pub use self::goal::Goal;
use self::once::OpenItem;
pub use self::progress::PROGRESS;
use self::report::Report;
pub use self::shard::Shard;
pub use self::tasks::Runner;
use self::transaction::Transaction;
use crate::files::{InputFile, Settling};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Run,
    /// Reads and computes, and keeps nothing.
    Rehearse,
    /// Plans with no data.
    Check,
}

/// What a run's pipeline shares with the pipelines that it runs.
pub struct Shared {
    pub mode: Mode,
    pub id: String,
    /// In ticks.
    pub started: i64,
    pub report: Mutex<Report>,
    /// The folders that enumerators have listed, for `--watch`.
    pub listed: Mutex<Vec<std::path::PathBuf>>,
    threads: usize,
    transaction: Mutex<Transaction>,
    settling: Mutex<Settling>,
    /// The files read since the present item began.
    read: Mutex<Vec<Arc<InputFile>>>,
    /// The item of a `once` loop that is under way.
    open_item: Mutex<Option<OpenItem>>,
    /// Outermost first, across pipelines.
    loops: Mutex<Vec<blame::UnderWay>>,
}

impl Shared {
    pub fn new(mode: Mode) -> Arc<Self> {
        Arc::new(Self {
            mode,
            id: uuid::Uuid::now_v7().to_string(),
            started: now(),
            report: Mutex::default(),
            listed: Mutex::default(),
            threads: threads(),
            transaction: Mutex::new(Transaction::new(mode)),
            settling: Mutex::default(),
            read: Mutex::default(),
            open_item: Mutex::default(),
            loops: Mutex::default(),
        })
    }

    /// Keeps the first `count` of the files read, or all while a `once` item needs to know them.
    fn forget_reads(&self, count: usize) {
        if self.open_item.lock().is_none() {
            self.read.lock().truncate(count);
        }
    }

    /// Has its `once` loops take only their share of the items.
    pub fn take_only(&self, shard: Option<Shard>) {
        self.transaction.lock().ledgers.shard = shard;
    }
}

/// How many threads may work at once.
pub fn threads() -> usize {
    static THREADS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {
        let asked = std::env::var("FEEDMILL_THREADS")
            .ok()
            .and_then(|it| it.parse().ok());
        asked
            .or(std::thread::available_parallelism().ok())
            .map_or(1, usize::from)
    });
    *THREADS
}

/// In ticks, to the microsecond, which every database holds.
fn now() -> i64 {
    ticks_from_system(std::time::SystemTime::now()) / 10 * 10
}

/// A table of one row, or of none if there are no `values`.
fn record(columns: Vec<Column>, values: Option<&[Value]>) -> Result<Arc<Table>> {
    let rows = match values {
        Some(values) => {
            let array =
                |(column, value): (&Column, &Value)| Value::array(column.ty, [value.clone()]);
            Batch::new(
                1,
                columns
                    .iter()
                    .zip(values)
                    .map(array)
                    .collect::<Result<_>>()?,
            )
        }
        None => Batch::empty(&columns),
    };
    Ok(Arc::new(Table { columns, rows }))
}
