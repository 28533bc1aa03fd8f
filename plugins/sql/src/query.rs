//! The `query` enumerator.

use std::collections::HashSet;

use feedmill_plugin_api::config::{Connection, Expression, Sql};
use feedmill_plugin_api::database::{Bound, Cursor, Script};
use feedmill_plugin_api::prelude::*;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::column::fit;

/// The rows of a query, as the items of a loop or the source of a flow.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// The connection to ask.
    connection: Connection,
    /// The query, perhaps after other statements. `${expression}` is a bound parameter, and
    /// `${IDENTIFIER(expression)}` a quoted name.
    sql: Option<Sql>,
    /// In place of `sql`: an expression that gives the SQL text.
    sql_from: Option<Expression>,
    /// Types for some or all of the result's columns, by name. The others keep the database's.
    #[serde(default)]
    columns: Vec<Column>,
}

impl StagePlugin for Query {
    const NAME: &str = "query";
    const KIND: Kind = Kind::Enumerator;

    fn effects(&self) -> Effects {
        Effects {
            database: Some(DatabaseUse {
                connection: self.connection.0.clone(),
                writes: !self.sql.as_ref().is_some_and(Script::only_reads),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    fn plan(self, _: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let batches = Script::new(self.sql.as_ref(), self.sql_from.as_ref(), host)?.bind(host)?;
        let mut cursor = Bound::query(batches.clone(), host, &self.connection)?;
        if !self.columns.is_empty() {
            // Only the names are wanted for now, so no rows need be read to find types.
            cursor.prefer(Vec::new());
        }
        let found = cursor.columns();
        if found.is_empty() {
            // A cursor that failed tells why.
            cursor.next()?;
        }
        let mut columns = name_columns(found).key("sql")?;
        let mut stated = vec![None; columns.len()];
        for (number, column) in self.columns.iter().enumerate() {
            let at = find_column(&columns, &column.name).key(format!("columns.{number}"))?;
            stated[at] = Some(column);
        }
        cursor.prefer(stated.iter().map(|column| column.map(|c| c.ty)).collect());
        for ((column, found), stated) in columns.iter_mut().zip(cursor.columns()).zip(stated) {
            match stated {
                Some(stated) => *column = stated.clone(),
                None => column.ty = found.ty,
            }
        }
        Ok(Arc::new(Planned {
            host: host.clone(),
            connection: self.connection,
            batches,
            columns: columns.into(),
            unread: Mutex::new(Some(cursor)),
        }))
    }
}

/// Gives a column with no name one by its position, and refuses two of one name.
pub fn name_columns(mut columns: Vec<Column>) -> Result<Vec<Column>> {
    if columns.is_empty() {
        let error = Error::new("the last statement of the SQL gives no rows");
        return Err(error.help("end it with a SELECT"));
    }
    let mut names = HashSet::new();
    for (at, column) in columns.iter_mut().enumerate() {
        if column.name.is_empty() || column.name == "?column?" {
            column.name = format!("column{}", at + 1);
        }
        if !names.insert(column.name.clone()) {
            let error = Error::new(format!(
                "the result has two columns called `{}`",
                column.name
            ));
            return Err(error.help("give one of them another name with AS"));
        }
    }
    Ok(columns)
}

struct Planned {
    host: Host,
    connection: Connection,
    batches: Vec<Bound>,
    columns: Arc<[Column]>,
    /// Planning ran the query, and the first run takes those rows.
    unread: Mutex<Option<Box<dyn Cursor>>>,
}

impl Planned {
    fn again(&self) -> Result<Box<dyn Cursor>> {
        let mut cursor = Bound::query(self.batches.clone(), &self.host, &self.connection)?;
        cursor.prefer(self.columns.iter().map(|column| Some(column.ty)).collect());
        Ok(cursor)
    }
}

impl Stage for Planned {
    fn shape(&self) -> Shape {
        Shape::rows(self.columns.to_vec())
    }

    fn start(&self, _: Wanted) -> Result<Arc<dyn Run>> {
        let unread = self.unread.lock().take();
        let mut cursor = unread.map_or_else(|| self.again(), Ok)?;
        let found: Arc<[Column]> = name_columns(cursor.columns())?.into();
        let same = |(a, b): (&Column, &Column)| a.name.to_lowercase() == b.name.to_lowercase();
        if found.len() != self.columns.len() || !found.iter().zip(&*self.columns).all(same) {
            return Err(Error::new(
                "the query gives other columns than it did earlier in this run",
            ));
        }
        let columns = self.columns.clone();
        let batches = std::iter::from_fn(move || cursor.next().transpose());
        Ok(stage::parts(batches.map(move |batch| {
            let (batch, found, columns) = (batch?, found.clone(), columns.clone());
            Ok(stage::work(move |out| {
                let fit = |at: usize| fit(&batch, at, found[at].ty, &columns[at]);
                let arrays = (0..columns.len()).map(fit).collect::<Result<_>>()?;
                out.send(0, batch.with_columns(arrays))
            }))
        })))
    }
}
