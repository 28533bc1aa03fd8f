//! The server's types as feedmill's, and the columns of a table.

use feedmill_plugin_api::database::{Dialect, TableColumn, table_parts};
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::POWERS_OF_TEN;
use tokio_postgres::Row;
use tokio_postgres::types::Type as ServerType;

use crate::dialect::Sql;
use crate::error::explain;
use crate::wire::Link;

pub const TICKS_PER_MICROSECOND: i64 = 10;

/// Follows each domain down to its base type. `to_regclass` would answer from a cache, which
/// may miss a table that another run has made since this transaction began.
const COLUMNS: &str = "
WITH RECURSIVE found AS (
    SELECT r.oid FROM pg_catalog.pg_class r JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relname = $1::name AND relkind IN ('r', 'p', 'v', 'm', 'f') AND CASE $2
        WHEN '' THEN nspname = ANY (current_schemas(true))
        WHEN 'pg_temp' THEN n.oid = pg_my_temp_schema()
        ELSE nspname = $2::name END
    ORDER BY array_position(current_schemas(true), nspname) LIMIT 1
), c AS (
    SELECT attnum, attname, atttypid AS type, atttypmod AS modifier, attnotnull AS required,
           atthasdef OR attidentity <> '' AS filled, attidentity <> '' AS numbered
    FROM pg_catalog.pg_attribute
    WHERE attrelid = (SELECT oid FROM found) AND attnum > 0 AND NOT attisdropped
  UNION ALL
    SELECT attnum, attname, typbasetype, typtypmod, required OR typnotnull,
           filled OR typdefault IS NOT NULL, numbered
    FROM c JOIN pg_catalog.pg_type t ON t.oid = type AND typtype = 'd'
)
SELECT attname::text, type, modifier, required, filled, 1.5::money::text, scale(0::money::numeric),
       format_type(type, modifier), format_type(type, -1), numbered
FROM c WHERE (SELECT typtype FROM pg_catalog.pg_type WHERE oid = type) <> 'd'
ORDER BY attnum";

/// A column to load.
#[derive(Clone)]
pub struct Target {
    pub described: TableColumn,
    pub form: Form,
    /// For a type that rounds or cuts the text that it reads: a test of the text `v` for that.
    pub is_changed: Option<String>,
}

/// How its values can be sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Binary,
    /// Only the server knows the type, and reads it from text.
    Text,
    /// As text, with the decimal point of the server's locale.
    Money(u8),
}

/// The type that has the same values, if feedmill has one.
pub fn native(ty: &ServerType, modifier: i32) -> Option<Type> {
    // Sizes are stored with the four bytes of a header added.
    let size = u32::try_from(modifier - 4).ok();
    Some(match *ty {
        ServerType::BOOL => Type::Bool,
        ServerType::INT2 => Type::SmallInt,
        ServerType::INT4 => Type::Int,
        ServerType::INT8 => Type::BigInt,
        ServerType::FLOAT4 => Type::Real,
        ServerType::FLOAT8 => Type::Float,
        ServerType::NUMERIC => match size.map(|size| (size >> 16, size & 0xffff))? {
            (precision @ ..=38, scale) if scale <= precision => {
                Type::Decimal(precision as u8, scale as u8)
            }
            _ => return None,
        },
        ServerType::TEXT | ServerType::NAME => Type::TEXT,
        ServerType::VARCHAR | ServerType::BPCHAR => Type::Text(size),
        ServerType::DATE => Type::Date,
        ServerType::TIME => Type::Time,
        ServerType::TIMESTAMP => Type::Timestamp,
        ServerType::TIMESTAMPTZ => Type::TimestampTz,
        ServerType::UUID => Type::Uuid,
        ServerType::BYTEA => Type::Bytes,
        _ => return None,
    })
}

pub fn columns(link: &mut Link, table: &str) -> Result<Option<Vec<Target>>> {
    let mut parts = table_parts(table)?;
    parts
        .iter()
        .try_for_each(|part| Sql.quote(part).map(drop))?;
    let [own, schema] = [parts.pop(), parts.pop()].map(Option::unwrap_or_default);
    let name = [&own, &schema].map(|part| (part as _, ServerType::TEXT));
    link.run(async |client| {
        let rows = client.query_typed(COLUMNS, &name).await.map_err(explain)?;
        let targets: Result<Vec<_>, _> = rows.iter().map(target).collect();
        Ok(Some(targets.map_err(explain)?).filter(|targets| !targets.is_empty()))
    })
}

fn target(row: &Row) -> Result<Target, tokio_postgres::Error> {
    let (server_type, modifier) = (ServerType::from_oid(row.try_get(1)?), row.try_get(2)?);
    let (ty, form) = match server_type.as_ref().and_then(|ty| native(ty, modifier)) {
        Some(ty) => (ty, Form::Binary),
        None if server_type == Some(ServerType::MONEY) => {
            let sample = row.try_get::<_, &str>(5)?.bytes();
            let point = sample.skip_while(|&byte| byte != b'1').nth(1);
            let ty = Type::Decimal(19, row.try_get::<_, i32>(6)? as u8);
            (ty, Form::Money(point.unwrap_or(b'.')))
        }
        None => (Type::TEXT, Form::Text),
    };
    let resolution = match (ty, modifier) {
        (Type::Time | Type::Timestamp | Type::TimestampTz, digits @ 0..6) => {
            POWERS_OF_TEN[7 - digits as usize] as i64
        }
        (Type::Time | Type::Timestamp | Type::TimestampTz, _) => TICKS_PER_MICROSECOND,
        _ => 1,
    };
    let mut column = Column::new(row.try_get::<_, String>(0)?, ty);
    column.nullable = !row.try_get::<_, bool>(3)?;
    let described = TableColumn {
        has_default: row.try_get(4)?,
        is_identity: row.try_get(9)?,
        resolution,
        ..TableColumn::new(column)
    };
    let (sized, whole): (&str, &str) = (row.try_get(7)?, row.try_get(8)?);
    let is_changed = match server_type {
        Some(ServerType::CHAR) => Some(format!("v::{whole}::text <> v")),
        Some(_) if form == Form::Text && modifier >= 0 => Some(format!("v::{sized} <> v::{whole}")),
        _ => None,
    };
    Ok(Target {
        described,
        form,
        is_changed,
    })
}
