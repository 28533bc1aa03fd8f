//! The ledger's tables and entries, as docs/guarantees.md lays them out. What a released format
//! has stored must open in every later one.

use std::ops::Range;

use std::borrow::Cow;

use feedmill_plugin_api::database::{NewTable, Session, Statement, insert, read_all};
use feedmill_plugin_api::prelude::*;
use serde::{Deserialize, Serialize};

use crate::files::{Change, Fingerprint};
use crate::pipeline::passwords::without_secret_fields;
use crate::run::{now, record};

pub const TABLE: &str = "feedmill_ledger";
const VERSION_TABLE: &str = "feedmill_ledger_version";
const VERSION: i64 = 1;

const COLUMNS: [(&str, Type); 11] = [
    // SQL Server's keys end at 900 bytes.
    ("target", Type::Text(Some(400))),
    ("entry", Type::BigInt),
    ("item", Type::TEXT),
    ("event", Type::Text(Some(20))),
    ("size", Type::BigInt),
    ("modified", Type::BigInt),
    ("hash", Type::BigInt),
    ("row_count", Type::BigInt),
    ("steps", Type::TEXT),
    ("recorded", Type::TimestampTz),
    ("run", Type::Text(Some(36))),
];

pub(super) fn columns() -> Vec<Column> {
    let column = |(at, (name, ty))| Column {
        nullable: at > 3,
        ..Column::new(name, ty)
    };
    COLUMNS.into_iter().enumerate().map(column).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Loaded,
    /// Its file has another time, and the same content.
    Touched,
    /// More of its steps were done after its commit.
    Continued,
    /// Its file was still being written.
    Waiting,
    Forgotten,
}

pub(super) const EVENTS: [(Event, &str); 5] = [
    (Event::Loaded, "loaded"),
    (Event::Touched, "touched"),
    (Event::Continued, "continued"),
    (Event::Waiting, "waiting"),
    (Event::Forgotten, "forgotten"),
];

impl Event {
    pub fn word(self) -> &'static str {
        EVENTS[self as usize].1
    }
}

/// What an item has left to do after its commit.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Steps {
    pub files: Vec<Change<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

/// The loop that began an item, as hashes that every release must compute alike.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Owner {
    /// How its `foreach` is written.
    pub choice: u32,
    /// The text that its `foreach` was given by params and outer loops.
    pub values: u32,
    /// Where it stood, in which file.
    pub place: u32,
}

/// An entry that waits for the commit.
pub struct Entry {
    pub item: String,
    pub event: Event,
    pub fingerprint: Option<Fingerprint>,
    pub rows: Option<u64>,
    /// Which of the transaction's queued changes are this item's.
    pub changes: Range<usize>,
    /// Other changes that it sees through, as they may hold its rows.
    pub adopted: Vec<usize>,
    pub steps: Steps,
}

impl Entry {
    pub fn new(item: &str, event: Event) -> Self {
        Self {
            item: item.to_owned(),
            event,
            fingerprint: None,
            rows: None,
            changes: 0..0,
            adopted: Vec::new(),
            steps: Steps::default(),
        }
    }

    pub(super) fn has_steps(&self) -> bool {
        !self.steps.files.is_empty() || self.steps.tasks.is_some()
    }
}

/// Whether the database has a ledger. One that this version cannot read is an error.
pub(super) fn exists(session: &dyn Session) -> Result<bool> {
    if session.describe(VERSION_TABLE)?.is_none() {
        return Ok(false);
    }
    let sql = Statement::new("SELECT ")
        .name("version")
        .text(" FROM ")
        .table(VERSION_TABLE);
    let found = read_all(session.query(sql, Table::unit())?)?;
    match (found.rows.rows() == 1)
        .then(|| found.value(0, 0).as_i64())
        .flatten()
    {
        Some(VERSION) => Ok(session.describe(TABLE)?.is_some()),
        Some(newer) => Err(Error::new(format!(
            "it has format {newer}, and this feedmill knows format {VERSION}"
        ))
        .help("use the feedmill that wrote it, or a later one")),
        None => Err(Error::new(format!(
            "the table {VERSION_TABLE} should hold one number"
        ))),
    }
}

pub(super) fn create(session: &dyn Session) -> Result<()> {
    if exists(session)? {
        return Ok(());
    }
    session.lock(TABLE)?;
    if session.describe(VERSION_TABLE)?.is_none() {
        let columns = vec![Column::new("version", Type::BigInt).not_null()];
        session.create(NewTable {
            name: VERSION_TABLE.into(),
            columns: columns.clone(),
            ..NewTable::default()
        })?;
        insert(
            session,
            VERSION_TABLE,
            Table {
                columns,
                ..parameters(&[VERSION.into()])?
            },
        )?;
    }
    if session.describe(TABLE)?.is_none() {
        session.create(NewTable {
            name: TABLE.into(),
            columns: columns(),
            key: vec!["target".into(), "entry".into()],
            ..NewTable::default()
        })?;
    }
    Ok(())
}

pub(super) fn parameters(values: &[Value]) -> Result<Table> {
    let columns = values
        .iter()
        .map(|value| Column::new("", value.ty()))
        .collect();
    Ok(Arc::unwrap_or_clone(record(columns, Some(values))?))
}

/// Some columns of the entries for the target in parameter 0.
pub(super) fn select(columns: &[Column]) -> Statement {
    let sql = Statement::new("SELECT ")
        .names(columns)
        .text(" FROM ")
        .table(TABLE);
    sql.text(" WHERE ").name("target").text(" = ").parameter(0)
}

/// The run that made a target's first entry.
pub(super) fn first_run(session: &dyn Session, target: &str) -> Result<Option<String>> {
    let sql = select(&columns()[10..])
        .text(" AND ")
        .name("entry")
        .text(" = 1");
    let found = read_all(session.query(sql, parameters(&[target.into()])?)?)?;
    Ok((found.rows.rows() > 0).then(|| found.value(0, 0).to_string()))
}

/// Every target that has entries.
pub fn targets(session: &dyn Session) -> Result<Vec<String>> {
    if !exists(session).during(|| "the ledger")? {
        return Ok(Vec::new());
    }
    let sql = Statement::new("SELECT DISTINCT ")
        .name("target")
        .text(" FROM ")
        .table(TABLE);
    let found = read_all(session.query(sql.text(" ORDER BY 1"), Table::unit())?)?;
    Ok((0..found.rows.rows())
        .map(|row| found.value(0, row).to_string())
        .collect())
}

/// An item's name as it is written, and as one that is read is taken. Its secret fields are hidden,
/// and a hash tells apart items that differ in no more.
pub fn veiled<'a>(item: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    let item = item.into();
    let hidden = without_secret_fields(&item);
    if hidden == item {
        return item;
    }
    let hash = twox_hash::XxHash3_128::oneshot(item.as_bytes()) as u64;
    format!("{hidden}#{hash:016x}").into()
}

/// When each item of a target was loaded or forgotten, oldest first.
pub fn history(session: &dyn Session, target: &str) -> Result<Table> {
    let all = columns();
    let shown = [9, 0, 2, 3, 7, 4, 10].map(|at| all[at].clone());
    let sql = select(&shown)
        .text(" AND ")
        .name("event")
        .text(" IN ('loaded', 'forgotten') ORDER BY ")
        .name("entry");
    let mut history = read_all(session.query(sql, parameters(&[target.into()])?)?)?;
    let at = find_column(&history.columns, "item")?;
    let items =
        (0..history.rows.rows()).map(|row| Value::Text(veiled(history.value(at, row).to_string())));
    let items = Value::array(history.columns[at].ty, items)?;
    history.rows = history.rows.with_column(at, items);
    Ok(history)
}

pub(super) fn rows(target: &str, first: i64, entries: &[&mut Entry], run: &str) -> Result<Table> {
    let (columns, now) = (columns(), now());
    let value = |column: usize, at: usize| -> Value {
        let entry: &Entry = entries[at];
        match column {
            0 => target.into(),
            1 => (first + at as i64).into(),
            2 => entry.item.as_str().into(),
            3 => entry.event.word().into(),
            4 => entry.fingerprint.map(|it| it.stamp.size).into(),
            5 => entry.fingerprint.map(|it| it.stamp.modified).into(),
            6 => entry.fingerprint.map(|it| it.hash).into(),
            7 => entry.rows.map(|rows| rows as i64).into(),
            8 => entry
                .has_steps()
                .then(|| serde_json::to_string(&entry.steps).ok())
                .flatten()
                .into(),
            9 => Value::TimestampTz(now),
            _ => run.into(),
        }
    };
    let array =
        |at: usize| Value::array(columns[at].ty, (0..entries.len()).map(|row| value(at, row)));
    let rows = Batch::new(
        entries.len(),
        (0..columns.len()).map(array).collect::<Result<_>>()?,
    );
    Ok(Table { columns, rows })
}
