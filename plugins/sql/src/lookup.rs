//! `sql-lookup`: a query for each row.

use std::collections::HashMap;

use feedmill_plugin_api::config::{Connection, OneOrMany, Sql};
use feedmill_plugin_api::database::{RowScript, Script, Session};
use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::column::fit;

/// The answers that are remembered are all forgotten once they take about this much memory.
const CACHE_BYTES: usize = 32 << 20;

/// Runs a query for each row, and adds columns from the first row of its result. Rows that find
/// none go to the output `no_match`. Where equal keys are all that is asked, `lookup` is much faster.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlLookup {
    /// The connection to ask.
    connection: Connection,
    /// The query. `${expression}` is a bound parameter, which may read the row's columns.
    sql: Sql,
    /// The result's columns to add, each as `"name type"` or `"name type as other"`.
    #[serde(default)]
    add: OneOrMany<String>,
    /// What becomes of a row that finds no match.
    #[serde(default)]
    missing: Missing,
    /// Whether a match is remembered for later rows with the same parameters. Default: true.
    cache: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Missing {
    /// It fails the run, unless a stage reads `no_match`.
    #[default]
    Fail,
    /// It goes on, with NULL in the added columns.
    Null,
}

/// A column of the result, and its name among the rows' columns.
fn added(spelling: &str) -> Result<(Column, String)> {
    let (name, rest) = Column::split_name(spelling)?;
    let (ty, other) = match rest.to_ascii_lowercase().find(" as ") {
        Some(at) => (&rest[..at], Some(rest[at + " as ".len()..].trim())),
        None => (rest, None),
    };
    let other = match other.map(Column::split_name).transpose()? {
        Some((other, "")) => other,
        Some(_) => return Err(Error::new("a name with spaces takes [brackets]")),
        None => name.clone(),
    };
    Ok((Column::typed(name, ty)?, other))
}

impl StagePlugin for SqlLookup {
    const NAME: &str = "sql-lookup";
    const KIND: Kind = Kind::Transform;

    fn effects(&self) -> Effects {
        Effects {
            database: Some(DatabaseUse {
                connection: self.connection.0.clone(),
                writes: !Script::only_reads(&self.sql),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let script = Script::new(Some(&self.sql), None, host)?.for_rows(host, &inputs[0])?;
        if script.statements.len() != 1 {
            return Err(Error::new("a lookup's query cannot hold `GO`").key("sql"));
        }
        let (mut columns, mut taken) = (inputs[0].clone(), Vec::new());
        for (number, spelling) in self.add.iter().enumerate() {
            let (column, name) = added(spelling).key(format!("add.{number}"))?;
            if find_column(&columns, &name).is_ok() {
                let error = Error::new(format!("there would be two columns called `{name}`"));
                return Err(error
                    .key(format!("add.{number}"))
                    .help(format!("rename one: \"{spelling} as other\"")));
            }
            columns.push(Column::new(name, column.ty));
            taken.push(column);
        }
        let shape = Shape::rows(columns).output("no_match", inputs[0].clone());
        let planned = Arc::new(Planned {
            keys: self,
            script,
            taken,
            host: host.clone(),
        });
        let start = move |wanted: Wanted| {
            let asking = Arc::new(parking_lot::Mutex::new(Asking {
                session: planned.host.session(&planned.keys.connection)?,
                planned: planned.clone(),
                misses_are_read: wanted.outputs[1],
                known: HashMap::new(),
                bytes: 0,
            }));
            Ok(stage::each_batch(move |batch, out| {
                let asking = asking.clone();
                out.in_order(stage::work(move |out| asking.lock().look_up(batch, out)))
            }))
        };
        Ok(stage::Plan::new(shape, start).stage())
    }
}

struct Planned {
    keys: SqlLookup,
    script: RowScript,
    taken: Vec<Column>,
    host: Host,
}

struct Asking {
    planned: Arc<Planned>,
    session: Arc<dyn Session>,
    misses_are_read: bool,
    /// By the text of their parameters.
    known: HashMap<String, Batch>,
    bytes: usize,
}

impl Asking {
    fn look_up(&mut self, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
        let planned = self.planned.clone();
        let (Table { columns, rows }, missing) =
            (planned.script.parameters(&batch)?, planned.keys.missing);
        let mut answers = Vec::with_capacity(batch.rows());
        for row in 0..batch.rows() {
            let key = rows.row_text(&columns, row);
            let answer = match self.known.get(&key) {
                Some(answer) => Some(answer.clone()),
                None => {
                    let (columns, rows) = (columns.clone(), rows.slice(row, 1));
                    let answer = self.ask(Table { columns, rows });
                    let answer = answer.map_err(|error| error.at(batch.origin(row)))?;
                    answer.inspect(|answer| self.remember(&key, answer))
                }
            };
            if answer.is_none() && missing == Missing::Fail && !self.misses_are_read {
                return Err(Error::new("the query finds no row, and no stage reads `no_match`")
                    .at(batch.origin(row))
                    .value(key)
                    .help(r#"read the output `no_match`, or keep such rows with `missing = "null"`"#));
            }
            answers.push(answer);
        }
        let mut found = batch.clone();
        for (at, column) in planned.taken.iter().enumerate() {
            let values = answers.iter().map(|answer| match answer {
                Some(answer) => Value::at(answer.column(at), column.ty, 0),
                None => Value::Null,
            });
            found = found.with_added(Value::array(column.ty, values)?);
        }
        let which = |matched| {
            answers
                .iter()
                .map(|it| it.is_some() == matched)
                .collect::<Vec<_>>()
                .into()
        };
        if self.misses_are_read {
            out.send(1, batch.filter(&which(false))?)?;
        }
        match missing {
            Missing::Fail => out.send(0, found.filter(&which(true))?),
            Missing::Null => out.send(0, found),
        }
    }

    /// The columns to add, from the first row of the result.
    fn ask(&self, parameters: Table) -> Result<Option<Batch>> {
        let Planned {
            script,
            taken,
            host,
            ..
        } = &*self.planned;
        host.check_cancelled()?;
        let mut cursor = self
            .session
            .query(script.statements[0].clone(), parameters)?;
        cursor.prefer(Vec::new());
        let names = cursor.columns();
        let stated = |found: &Column| find_column(taken, &found.name).ok().map(|at| taken[at].ty);
        cursor.prefer(names.iter().map(stated).collect());
        let found = cursor.columns();
        let mut batches = std::iter::from_fn(|| cursor.next().transpose());
        let first = batches
            .find(|rows| !rows.as_ref().is_ok_and(|rows| rows.rows() == 0))
            .transpose()?;
        let places = taken
            .iter()
            .enumerate()
            .map(|(number, column)| find_column(&found, &column.name).key(format!("add.{number}")));
        let (places, Some(first)) = (places.collect::<Result<Vec<_>>>()?, first) else {
            return Ok(None);
        };
        // A copy, so that the rest of the result is let go.
        let first = first.take(&vec![0].into())?;
        let value = |(at, column)| fit(&first, at, found[at].ty, column);
        let arrays = places
            .into_iter()
            .zip(taken)
            .map(value)
            .collect::<Result<_>>()?;
        Ok(Some(Batch::new(1, arrays)))
    }

    fn remember(&mut self, key: &str, answer: &Batch) {
        if self.planned.keys.cache == Some(false) {
            return;
        }
        if self.bytes > CACHE_BYTES {
            (self.known, self.bytes) = Default::default();
        }
        let sizes = answer.columns().iter().map(|it| it.get_array_memory_size());
        self.bytes += key.len() + 256 + sizes.sum::<usize>();
        self.known.insert(key.to_owned(), answer.clone());
    }
}
