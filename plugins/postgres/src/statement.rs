//! Statements with parameters. A parameter acts as its literal would: a number, date or the like
//! has its own type, and text takes whichever type the server infers.

use std::pin::pin;

use bytes::BytesMut;
use feedmill_plugin_api::database::Rendered;
use feedmill_plugin_api::prelude::*;
use futures_util::future::join3;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Format, IsNull, ToSql, Type as ServerType, to_sql_checked};
use tokio_postgres::{Client, Row, Statement};

use crate::catalog::TICKS_PER_MICROSECOND;
use crate::encode;
use crate::error::explain;
use crate::wire::Link;

/// How many statements are sent ahead of their answers.
const IN_FLIGHT: usize = 256;

#[derive(Debug)]
pub struct Parameter<'a>(Value<'a>);

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        _: &ServerType,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let mut text = Vec::new();
        encode::spell(&mut text, &self.0);
        out.extend_from_slice(&text);
        Ok(if self.0 == Value::Null {
            IsNull::Yes
        } else {
            IsNull::No
        })
    }

    fn accepts(_: &ServerType) -> bool {
        true
    }

    fn encode_format(&self, _: &ServerType) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

pub fn values<'a>(sql: &Rendered, parameters: &'a Table, row: usize) -> Vec<Parameter<'a>> {
    let value = |at: &usize| Parameter(parameters.value(*at, row));
    sql.parameters.iter().map(value).collect()
}

pub fn check(sql: &Rendered, parameters: &Table) -> Result<()> {
    sql.parameters.iter().try_for_each(|&at| {
        let column = &parameters.columns[at];
        encode::check(&parameters.rows, at, column, TICKS_PER_MICROSECOND)
    })
}

fn server_type(parameters: &Table, at: usize) -> ServerType {
    // Functions that take an `integer` refuse a `bigint`, however small.
    let is_small = |row| i32::try_from(parameters.value(at, row).as_i64().unwrap_or(0)).is_ok();
    match parameters.columns[at].ty {
        Type::Bool => ServerType::BOOL,
        Type::TinyInt | Type::SmallInt => ServerType::INT2,
        Type::BigInt if !(0..parameters.rows.rows()).all(is_small) => ServerType::INT8,
        Type::Int | Type::BigInt => ServerType::INT4,
        Type::Real => ServerType::FLOAT4,
        Type::Float => ServerType::FLOAT8,
        Type::Decimal(..) => ServerType::NUMERIC,
        Type::Text(_) => ServerType::UNKNOWN,
        Type::Date => ServerType::DATE,
        Type::Time => ServerType::TIME,
        Type::Timestamp => ServerType::TIMESTAMP,
        Type::TimestampTz => ServerType::TIMESTAMPTZ,
        Type::Uuid => ServerType::UUID,
        Type::Bytes => ServerType::BYTEA,
    }
}

/// Where the server can infer nothing, as in `$1 IS NULL`, text is text.
pub async fn prepare(
    client: &Client,
    sql: &Rendered,
    parameters: &Table,
    in_transaction: bool,
) -> Result<Statement> {
    let types = sql.parameters.iter().map(|&at| server_type(parameters, at));
    let mut types: Vec<ServerType> = types.collect();
    loop {
        let prepared = match in_transaction && types.contains(&ServerType::UNKNOWN) {
            true => prepare_harmlessly(client, &sql.text, &types).await,
            false => client.prepare_typed(&sql.text, &types).await,
        };
        let error = match prepared {
            Ok(statement) => return Ok(statement),
            Err(error) => error,
        };
        match undetermined(&error).and_then(|at| types.get_mut(at)) {
            Some(ty) if *ty == ServerType::UNKNOWN => *ty = ServerType::TEXT,
            _ => return Err(explain(error)),
        }
    }
}

/// Leaves the transaction sound if it fails.
async fn prepare_harmlessly(
    client: &Client,
    sql: &str,
    types: &[ServerType],
) -> Result<Statement, tokio_postgres::Error> {
    let (saved, prepared, released) = join3(
        client.batch_execute("SAVEPOINT feedmill_prepare"),
        client.prepare_typed(sql, types),
        client.batch_execute("RELEASE feedmill_prepare"),
    )
    .await;
    saved?;
    if released.is_err() {
        let undo = "ROLLBACK TO feedmill_prepare; RELEASE feedmill_prepare";
        client.batch_execute(undo).await?;
    }
    prepared
}

/// The position of the parameter whose type the server could not tell.
fn undetermined(error: &tokio_postgres::Error) -> Option<usize> {
    let refusal = error.as_db_error()?;
    let (_, rest) = refusal.message().split_once('$')?;
    let number: usize = rest
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()?;
    let is_about_types = *refusal.code() == SqlState::INDETERMINATE_DATATYPE;
    number.checked_sub(1).filter(|_| is_about_types)
}

/// The first row that a query gives for each row of `parameters`, if it gives any.
pub async fn first_rows(
    client: &Client,
    (sql, statement): (&Rendered, &Statement),
    parameters: &Table,
) -> Result<Vec<Option<Row>>> {
    let first = async |row| {
        let mut rows = pin!(
            client
                .query_raw(statement, values(sql, parameters, row))
                .await?
        );
        let mut first = None;
        // A later row may fail, and the transaction with it.
        while let Some(row) = rows.try_next().await? {
            first.get_or_insert(row);
        }
        Ok(first)
    };
    let located = async |row| {
        let first = first(row).await;
        first.map_err(|error| explain(error).at(parameters.rows.origin(row)))
    };
    let rows = stream::iter(0..parameters.rows.rows());
    rows.map(located).buffered(IN_FLIGHT).try_collect().await
}

/// The server counts a query's rows as it does changed ones.
fn counts_changes(sql: &Rendered, statement: &Statement) -> bool {
    let word = sql.text.get(..5).unwrap_or_default().to_ascii_lowercase();
    statement.columns().is_empty() || ["inser", "updat", "delet", "merge"].contains(&word.as_str())
}

/// Runs all `statements` for each row of `parameters`, and gives the rows changed.
pub fn execute(link: &mut Link, statements: &[Rendered], parameters: &Table) -> Result<u64> {
    if parameters.rows.rows() == 0 || statements.is_empty() {
        return Ok(0);
    }
    statements
        .iter()
        .try_for_each(|sql| check(sql, parameters))?;
    let in_transaction = link.in_transaction();
    link.run(async |client| {
        let run = async |sql: &Rendered, statement: &Statement, row: usize| {
            let count = client.execute_raw(statement, values(sql, parameters, row));
            match count.await {
                Ok(count) if counts_changes(sql, statement) => Ok(count),
                Ok(_) => Ok(0),
                Err(error) => Err(explain(error).at(parameters.rows.origin(row))),
            }
        };
        // A statement may use what the one before it made, so the first row goes step by step.
        let (mut prepared, mut changed) = (Vec::new(), 0);
        for sql in statements {
            let statement = prepare(client, sql, parameters, in_transaction).await?;
            changed += run(sql, &statement, 0).await?;
            prepared.push((sql, statement));
        }
        // With no transaction, what was sent ahead of a failure would still be committed.
        let in_flight = if in_transaction { IN_FLIGHT } else { 1 };
        let rows = 1..parameters.rows.rows();
        let rest = rows.flat_map(|row| prepared.iter().map(move |step| (step, row)));
        stream::iter(rest)
            .map(|((sql, statement), row)| run(sql, statement, row))
            .buffered(in_flight)
            .try_fold(changed, async |sum, count| Ok(sum + count))
            .await
    })
}
