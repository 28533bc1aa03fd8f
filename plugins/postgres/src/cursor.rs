//! Queries: rows stream from the server, until another call needs its turn and they are set aside.

use std::sync::Weak;

use feedmill_plugin_api::convert;
use feedmill_plugin_api::database::{Cursor, Rendered, Spool};
use feedmill_plugin_api::prelude::*;
use futures_util::stream;
use parking_lot::Mutex;
use tokio_postgres::types::Type as ServerType;
use tokio_postgres::{Client, Statement};

use crate::decode::Decoder;
use crate::error::explain;
use crate::source::Source;
use crate::statement;
use crate::wire::{Link, Stream, Wire};

const BATCH_ROWS: usize = 16_384;
const BATCH_BYTES: usize = 2 << 20;

/// What a cursor has yet to give, besides what the connection still carries.
#[derive(Default)]
struct Waiting {
    spool: Spool,
    /// How the query ended, once it has.
    end: Option<Result<()>>,
}

/// A query under way.
pub struct Reading {
    source: Source,
    columns: Vec<Column>,
    decoders: Vec<Decoder>,
    waiting: Weak<Mutex<Waiting>>,
    /// Its first batch was not all of it.
    is_long: bool,
    ended: bool,
}

struct Rows {
    wire: Arc<Mutex<Wire>>,
    waiting: Arc<Mutex<Waiting>>,
    columns: Vec<Column>,
    /// The columns that were read as text, to become decimals.
    unsized_columns: Vec<usize>,
}

/// Starts a query on `wire`, which is free, and is what `shared` holds. With `found`, its rows are
/// the first for each row of `parameters`, and that is told which of them have one.
pub fn open(
    wire: &mut Wire,
    shared: Arc<Mutex<Wire>>,
    sql: Rendered,
    parameters: &Table,
    found: Option<&mut Vec<bool>>,
) -> Result<Box<dyn Cursor>> {
    statement::check(&sql, parameters)?;
    let (link, waiting) = (&mut wire.link, Arc::new(Mutex::new(Waiting::default())));
    let in_transaction = link.in_transaction();
    let mut reading = link.run(async |client| {
        let start = Reading::start(client, &sql, parameters, in_transaction, &waiting, found);
        start.await
    })?;
    let is_unsized = |decoder: &Decoder| matches!(decoder, Decoder::Unsized(..));
    let needs_all = reading.decoders.iter().any(is_unsized);
    // Reading ahead lets a short result free the connection at once.
    reading.spool(link)?;
    while needs_all && !reading.ended {
        reading.spool(link)?;
    }
    let (mut columns, mut unsized_columns) = (reading.columns.clone(), Vec::new());
    for (at, decoder) in reading.decoders.iter().enumerate() {
        if let Decoder::Unsized(_, places) = decoder {
            columns[at].ty = places.ty();
            unsized_columns.push(at);
        }
    }
    if !reading.ended {
        wire.stream = Stream::Query(reading);
    }
    Ok(Box::new(Rows {
        wire: shared,
        waiting,
        columns,
        unsized_columns,
    }))
}

fn decoder(column: &tokio_postgres::Column) -> Option<(Type, Decoder)> {
    Decoder::new(column.type_(), column.type_modifier())
}

/// The same statement, with each column that has no decoder cast to a type that has one.
fn with_casts(sql: &Rendered, statement: &Statement) -> Rendered {
    let cast = |(at, column): (usize, &tokio_postgres::Column)| match decoder(column) {
        Some(_) => format!("c{at}"),
        None if *column.type_() == ServerType::MONEY => format!("c{at}::numeric"),
        // Unlike a cast, `format` spells a value as `psql` shows it.
        None => format!("CASE WHEN num_nulls(c{at}) = 0 THEN format('%s', c{at}) END"),
    };
    let casts: Vec<_> = statement.columns().iter().enumerate().map(cast).collect();
    let names: Vec<_> = (0..casts.len()).map(|at| format!("c{at}")).collect();
    let (names, casts, inner) = (names.join(", "), casts.join(", "), &sql.text);
    Rendered {
        text: format!("WITH result ({names}) AS ({inner}\n) SELECT {casts} FROM result"),
        parameters: sql.parameters.clone(),
    }
}

impl Reading {
    async fn start(
        client: &Client,
        sql: &Rendered,
        parameters: &Table,
        in_transaction: bool,
        waiting: &Arc<Mutex<Waiting>>,
        found: Option<&mut Vec<bool>>,
    ) -> Result<Self> {
        let written = statement::prepare(client, sql, parameters, in_transaction).await?;
        let unreadable = |column: &tokio_postgres::Column| {
            let cause = format!("type {} cannot be read from this statement", column.type_());
            let error = Error::new(cause).column(column.name());
            error.help("cast it in the SQL, with `::text`")
        };
        let mut text = sql.text.clone();
        let statement = match written.columns().iter().find(|c| decoder(c).is_none()) {
            Some(column) => {
                let cast = with_casts(sql, &written);
                text.clone_from(&cast.text);
                let prepared = statement::prepare(client, &cast, parameters, in_transaction);
                prepared.await.map_err(|_| unreadable(column))?
            }
            None => written.clone(),
        };
        let (mut columns, mut decoders) = (Vec::new(), Vec::new());
        for (named, sent) in written.columns().iter().zip(statement.columns()) {
            let (ty, decoder) = decoder(sent).ok_or_else(|| unreadable(named))?;
            columns.push(Column::new(named.name(), ty));
            decoders.push(decoder);
        }
        // Only an open transaction tells of a failure that follows a `COPY`'s last row.
        let is_select = (sql.text.get(..6)).is_some_and(|word| word.eq_ignore_ascii_case("select"));
        let source = if let Some(found) = found {
            let rows = statement::first_rows(client, (sql, &statement), parameters).await?;
            found.extend(rows.iter().map(Option::is_some));
            Source::Rows(Box::pin(stream::iter(rows.into_iter().flatten().map(Ok))))
        } else if is_select && in_transaction && sql.parameters.is_empty() && !columns.is_empty() {
            Source::copy(client, &text).await?
        } else {
            let stream = client.query_raw(&statement, statement::values(sql, parameters, 0));
            Source::Rows(Box::pin(stream.await.map_err(explain)?))
        };
        Ok(Self {
            source,
            columns,
            decoders,
            waiting: Arc::downgrade(waiting),
            is_long: false,
            ended: false,
        })
    }

    async fn decode(&mut self, client: &Client) -> Result<Batch> {
        let (mut rows, mut bytes) = (0, 0);
        while rows < BATCH_ROWS && bytes < BATCH_BYTES {
            let take = |at: usize, field: Option<&[u8]>| {
                (self.decoders[at].push(field)).ok_or_else(|| beyond(&self.columns[at]))
            };
            let Some(size) = self.source.row(client, self.columns.len(), take).await? else {
                self.ended = true;
                break;
            };
            (rows, bytes) = (rows + 1, bytes + size);
        }
        let arrays = self.decoders.iter_mut().map(Decoder::finish);
        Ok(Batch::new(rows, arrays.collect()))
    }

    /// The next rows, if there are any. The cursor is told when the query ends.
    fn read(&mut self, link: &mut Link) -> Result<Option<Batch>> {
        let batch = match std::mem::replace(&mut self.is_long, true) {
            true => link.stream(async |client| self.decode(client).await),
            false => link.run(async |client| self.decode(client).await),
        };
        self.ended |= batch.is_err();
        if let (true, Some(waiting)) = (self.ended, self.waiting.upgrade()) {
            waiting.lock().end = Some(batch.as_ref().map(drop).map_err(Error::clone));
        }
        Ok(Some(batch?).filter(|batch| batch.rows() > 0))
    }

    fn spool(&mut self, link: &mut Link) -> Result<()> {
        if let (Some(batch), Some(waiting)) = (self.read(link)?, self.waiting.upgrade()) {
            let mut waiting = waiting.lock();
            let kept = waiting.spool.push(batch);
            kept.inspect_err(|error| waiting.end = Some(Err(error.clone())))?;
        }
        Ok(())
    }

    pub fn set_aside(mut self, link: &mut Link) -> Result<()> {
        while !self.ended {
            self.spool(link)?;
        }
        Ok(())
    }
}

#[cold]
fn beyond(column: &Column) -> Error {
    let such = match column.ty {
        Type::Decimal(..) => "NaN",
        Type::Time => "24:00:00",
        Type::Text(_) => "text that is not UTF-8",
        _ => "infinity or a year outside 1 to 9999",
    };
    Error::new(format!("a value does not fit {}: it is {such}", column.ty))
        .column(&column.name)
        .help("replace it in the SQL with `NULLIF`, or cast the column with `::text`")
}

impl Rows {
    fn take(&self) -> Result<Option<Batch>> {
        let mut wire = self.wire.lock();
        let mut waiting = self.waiting.lock();
        if let Some(Err(failure)) = &waiting.end {
            return Err(failure.clone());
        }
        if let Some(batch) = waiting.spool.pop()? {
            return Ok(Some(batch));
        }
        if waiting.end.is_some() {
            return Ok(None);
        }
        drop(waiting);
        let Wire { link, stream } = &mut *wire;
        match stream {
            Stream::Query(own) if own.waiting.as_ptr() == Arc::as_ptr(&self.waiting) => {
                let batch = own.read(link);
                if own.ended {
                    *stream = Stream::Idle;
                }
                batch
            }
            _ => Err(Error::new("the query was cut short by a rollback")),
        }
    }
}

impl Cursor for Rows {
    fn columns(&mut self) -> Vec<Column> {
        self.columns.clone()
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let Some(mut batch) = self.take()? else {
            return Ok(None);
        };
        for &at in &self.unsized_columns {
            let array = convert::column(&batch, at, Type::TEXT, &self.columns[at])?;
            batch = batch.with_column(at, array);
        }
        Ok(Some(batch))
    }
}
