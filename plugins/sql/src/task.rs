//! The `sql` task.

use std::num::NonZeroUsize;

use feedmill_plugin_api::arrow::NullArray;
use feedmill_plugin_api::config::{Connection, Expression, Sql};
use feedmill_plugin_api::database::{Cursor, Script, read_all};
use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::query::name_columns;

/// The most memory that the rows of `into` may take.
const MOST_BYTES: usize = 1 << 30;

/// Runs SQL on a connection, and may keep its result in a variable.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlTask {
    /// The connection to run it on.
    connection: Connection,
    /// One or more statements, perhaps with `GO` lines. `${expression}` is a bound parameter, and
    /// `${IDENTIFIER(expression)}` a quoted name.
    sql: Option<Sql>,
    /// In place of `sql`: an expression that gives the SQL text.
    sql_from: Option<Expression>,
    /// A variable for the rows of the last statement, as a table.
    into: Option<String>,
    /// A variable for the one value that the last statement gives. No row gives NULL.
    into_value: Option<String>,
    /// Variables for values of the first row: `{ variable = "column" }`, or the column's number
    /// from 1. Each must exist, and keeps its type. No row is an error.
    #[serde(default)]
    into_row: IndexMap<String, Place>,
    /// False commits the run so far and runs the SQL outside any transaction, for `VACUUM` or a
    /// procedure that commits. True by default.
    transaction: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a column's name, or its number from 1")]
enum Place {
    Number(NonZeroUsize),
    Name(String),
}

impl Place {
    fn first_value(&self, table: &Table, ty: Type) -> Result<Variable> {
        let at = match self {
            Place::Name(name) => find_column(&table.columns, name)?,
            Place::Number(number) if number.get() <= table.columns.len() => number.get() - 1,
            Place::Number(number) => {
                return Err(Error::new(format!("the result has no column {number}")));
            }
        };
        if table.rows.rows() == 0 {
            return Err(Error::new("the SQL gave no row"));
        }
        Variable::typed(ty, table.value(at, 0).convert(ty)?)
    }
}

/// The expression that reads a variable.
fn reading(name: &str) -> String {
    format!("@[{}]", name.replace(']', "]]"))
}

impl SqlTask {
    fn script(&self, host: &Host) -> Result<Script> {
        Script::new(self.sql.as_ref(), self.sql_from.as_ref(), host)
    }

    fn variables(&self) -> impl Iterator<Item = &String> {
        self.into
            .iter()
            .chain(&self.into_value)
            .chain(self.into_row.keys())
    }
}

impl TaskPlugin for SqlTask {
    const NAME: &str = "sql";

    fn effects(&self) -> Effects {
        // A query whose result is not kept is there for what its functions do.
        let only_reads =
            self.variables().count() > 0 && self.sql.as_ref().is_some_and(Script::only_reads);
        let assignment = |name: &String| match self.into_row.contains_key(name) {
            true => Assignment::Computed(name.clone(), reading(name)),
            false => Assignment::Unknown(name.clone()),
        };
        Effects {
            sets: self.variables().map(assignment).collect(),
            database: Some(DatabaseUse {
                connection: self.connection.0.clone(),
                writes: !only_reads,
                ..Default::default()
            }),
            outside_transaction: self.transaction == Some(false),
            ..Default::default()
        }
    }

    fn check(&self, host: &Host) -> Result<()> {
        self.script(host)?.bind(host).map(drop)
    }

    fn run(self, host: &Host) -> Result<()> {
        let script = self.script(host)?;
        if self.variables().count() == 0 {
            let (batches, session) = (script.bind(host)?, host.session(&self.connection)?);
            return batches.into_iter().try_for_each(|batch| {
                session.execute(batch.statement, batch.parameters).map(drop)
            });
        }
        let key = if self.into.is_some() {
            "into"
        } else if self.into_value.is_some() {
            "into_value"
        } else {
            "into_row"
        };
        let cursor = script.query(host, &self.connection)?;
        let mut table = read_all(Box::new(Limited(cursor, MOST_BYTES)))?;
        table.columns = name_columns(table.columns).key(key)?;
        if let Some(name) = &self.into_value {
            host.set_variable(name, single(&table).key("into_value")?)?;
        }
        for (name, place) in &self.into_row {
            let key = format!("into_row.{name}");
            let Variable::Single(ty, _) = host.evaluate(&reading(name)).key(&key)? else {
                return Err(Error::new(format!("`{name}` is a list or a table")).key(key));
            };
            host.set_variable(name, place.first_value(&table, ty).key(key)?)?;
        }
        match &self.into {
            Some(name) => host.set_variable(name, Variable::Table(table)),
            None => Ok(()),
        }
    }

    fn run_for_items(self, items: &Table, host: &Host) -> Result<bool> {
        if self.variables().count() > 0 || !self.sql.as_ref().is_some_and(Script::only_changes_rows)
        {
            return Ok(false);
        }
        // A list, or a name that an item gives, makes the statement itself depend on more.
        let Ok(script) = self.script(host)?.for_rows(host, &items.columns) else {
            return Ok(false);
        };
        let parameters = script.parameters(&items.rows)?;
        crate::stage::execute(&*host.session(&self.connection)?, &script, parameters).map(|()| true)
    }
}

fn single(table: &Table) -> Result<Variable> {
    match (table.columns.as_slice(), table.rows.rows()) {
        // SQLite calls a column text for want of any value to tell by, so this NULL has no type.
        ([column], rows @ (0 | 1))
            if column.ty == Type::TEXT && (rows == 0 || table.value(0, 0) == Value::Null) =>
        {
            Ok(Variable::Single(column.ty, Arc::new(NullArray::new(1))))
        }
        ([column], 0) => Variable::typed(column.ty, Value::Null),
        ([column], 1) => Ok(Variable::Single(column.ty, table.rows.column(0).clone())),
        (columns, rows) => {
            let (count, what) = if columns.len() > 1 {
                (columns.len(), "columns")
            } else {
                (rows, "rows")
            };
            let error = Error::new(format!(
                "`into_value` takes one value, and the SQL gave {count} {what}"
            ));
            Err(error.help("`into` keeps a whole result"))
        }
    }
}

/// A cursor, and how many more bytes it may give.
struct Limited(Box<dyn Cursor>, usize);

impl Cursor for Limited {
    fn columns(&mut self) -> Vec<Column> {
        self.0.columns()
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let batch = self.0.next()?;
        let left = self.1.checked_sub(batch.as_ref().map_or(0, Batch::bytes));
        self.1 = left.ok_or_else(|| {
            Error::new(format!(
                "the result takes more than the {} GiB that a variable may",
                MOST_BYTES >> 30
            ))
            .help("`query` streams any number of rows")
        })?;
        Ok(batch)
    }
}
