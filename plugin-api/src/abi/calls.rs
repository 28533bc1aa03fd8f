//! Every call that crosses the boundary. Each is frozen, in `frozen/calls.txt`.
//!
//! A new call goes under `defaults`, with a body in its trait. That body is what the caller gets
//! from a plugin or a host that is older than the call. It may use only calls that have no default.

use std::path::PathBuf;
use std::sync::Arc;

use super::message::{Argument, Message, Slots, Wire};
use super::object::{Certain, Object, Serve};
use super::remote::{Lacking, Remote, remote};
use crate::config::Config;
use crate::database::*;
use crate::host::*;
use crate::*;

remote!(Arc<Plugin> {
    fn manifest() => Manifest;
} defaults {
    fn schema() => String;
    fn effects(config: Config) -> Result<Effects>;
    fn plan(config: Config, inputs: Vec<Vec<Column>>, host: Host) -> Result<Arc<dyn Stage>>;
    fn check(config: Config, host: Host) -> Result<()>;
    fn run(config: Config, host: Host) -> Result<()>;
    fn database() => Option<Arc<dyn Database>>;
    fn run_for_items(config: Config, items: Table, host: Host) -> Result<bool>;
});

remote!(Arc<Stage> {
    fn shape() => Shape;
    fn start(wanted: Wanted) -> Result<Arc<dyn Run>>;
} defaults {
    fn needs(wanted: Wanted) => Option<Vec<Vec<bool>>>;
});

remote!(Arc<Run> {} defaults {
    fn process(input: usize, batch: Batch, out: &mut dyn Outputs) -> Result<()>;
    fn end_input(input: usize) -> Result<()>;
    fn next() -> Result<Option<Box<dyn Work>>>;
    fn finish() -> Result<()>;
});

remote!(Box<Work> {
    fn run(out: &mut dyn Outputs) -> Result<()>;
} defaults {});

remote!(Box<Outputs> {
    fn send(output: usize, batch: Batch) -> Result<()>;
    fn reject(error: Error) -> Result<()>;
    fn in_order(work: Box<dyn Work>) -> Result<()>;
    fn in_parallel(work: Box<dyn Work>) -> Result<()>;
} defaults {});

remote!(Arc<Services> {
    fn settings() => Settings;
    fn compile(expression: &str, columns: Vec<Column>) -> Result<Arc<dyn Compiled>>;
    fn evaluate(expression: &str) -> Result<Variable>;
    fn variable(name: &str) -> Result<Variable>;
    fn set_variable(name: &str, value: Variable) -> Result<()>;
    fn resolve(path: &str) => PathBuf;
    fn next_input() -> Result<Option<Arc<dyn Input>>>;
    fn open(path: &str) -> Result<Arc<dyn Input>>;
    fn create(path: &str) -> Result<Arc<dyn OutputFile>>;
    fn change_file(change: FileChange) -> Result<()>;
    fn pending_files(folder: PathBuf) => Vec<PendingFile>;
    fn session(connection: &str) -> Result<Arc<dyn Session>>;
    fn first_time(key: &str) => bool;
    fn tally(what: &str, count: u64) => ();
    fn note(text: &str) => ();
    fn log(text: &str) => ();
    fn check_cancelled() -> Result<()>;
} defaults {
    fn assign(name: &str, expression: &str) -> Result<()>;
});

remote!(Arc<Compiled> {
    fn ty() => Type;
    fn reads() => Vec<bool>;
    fn evaluate(batch: Batch) -> Result<Evaluated>;
} defaults {});

remote!(Arc<Input> {
    fn path() => String;
    fn origin() => Origin;
    fn size() => Option<u64>;
    fn read(buffer: &mut [u8]) -> Result<usize>;
    fn read_at(offset: u64, buffer: &mut [u8]) -> Result<usize>;
    fn reopen() -> Result<Arc<dyn Input>>;
} defaults {});

remote!(Arc<OutputFile> {
    fn id() => u64;
    fn written() => u64;
    fn write(bytes: &[u8]) -> Result<()>;
    fn attach(closer: Arc<dyn Closer>) => ();
} defaults {
    fn clear() -> Result<()>;
    fn starts_with(title: &[u8], header: &[u8]) => ();
});

remote!(Arc<Closer> {
    fn mark() => u64;
    fn rewind(mark: u64) -> Result<()>;
    fn close() -> Result<()>;
} defaults {
    fn release(mark: u64) => ();
});

remote!(Arc<Database> {
    fn accepts(url: &str) => bool;
    fn connect(url: &str, folder: PathBuf, access: Access) -> Result<Arc<dyn Session>>;
    fn create_statement(table: NewTable) -> Result<String>;
} defaults {
    fn identity(url: &str, folder: PathBuf) => String;
});

remote!(Arc<Session> {
    fn control(step: Control) -> Result<()>;
    fn lock(name: &str) -> Result<()>;
    fn execute(sql: Statement, parameters: Table) -> Result<u64>;
    fn query(sql: Statement, parameters: Table) -> Result<Box<dyn Cursor>>;
    fn describe(table: &str) -> Result<Option<Vec<TableColumn>>>;
    fn create(table: NewTable) -> Result<()>;
    fn add_column(table: &str, column: Column) -> Result<()>;
    fn load(table: &str, columns: Vec<Column>) -> Result<Arc<dyn Load>>;
    fn staging(table: &str, columns: Vec<Column>) -> Result<String>;
    fn exact_text() => (String, String);
} defaults {
    fn interrupt() => ();
    fn is_served_nearby() => bool;
    fn upsert(table: &str, columns: Vec<Column>, key: Vec<String>) -> Result<Option<Arc<dyn Load>>>;
    fn insert_from(table: &str, columns: Vec<Column>, select: Statement, parameters: Table) -> Result<u64>;
    fn first_rows(sql: Statement, parameters: Table) -> Result<Option<(Vec<bool>, Box<dyn Cursor>)>>;
});

remote!(Box<Cursor> {
    fn columns() => Vec<Column>;
    fn next() -> Result<Option<Batch>>;
} defaults {
    fn prefer(types: Vec<Option<Type>>) => ();
});

remote!(Arc<Load> {
    fn prepare(rows: Batch) -> Result<Box<dyn Prepared>>;
    fn finish() -> Result<()>;
} defaults {});

remote!(Box<Prepared> {
    fn write() -> Result<()>;
} defaults {});
