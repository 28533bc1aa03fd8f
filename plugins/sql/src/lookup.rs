//! `sql-lookup`: a query for each row.

use feedmill_plugin_api::arrow::new_null_array;
use feedmill_plugin_api::arrow::select::interleave::interleave;
use feedmill_plugin_api::config::{Connection, OneOrMany, Sql};
use feedmill_plugin_api::database::{Cursor, RowScript, Script, Session};
use feedmill_plugin_api::prelude::*;
use foldhash::HashMap;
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
                memory: Memory::default(),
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
    memory: Memory,
}

/// The questions that have been asked, and their answers.
#[derive(Default)]
struct Memory {
    /// The number of each, by the text of its parameters.
    questions: HashMap<String, usize>,
    /// For each, the batch and the row of its match.
    answers: Vec<Option<(usize, usize)>>,
    matches: Vec<Batch>,
    bytes: usize,
}

impl Memory {
    /// The number of each row's question, and the rows whose questions are to be asked now.
    fn number(&mut self, Table { columns, rows }: &Table) -> (Vec<usize>, Vec<u32>) {
        let mut new = Vec::new();
        let number = |row| {
            let (key, next) = (rows.row_text(columns, row), self.answers.len() + new.len());
            let size = key.len() + 96;
            let number = self.questions.entry(key).or_insert(next);
            if self.answers.get(*number).is_some_and(Option::is_none) {
                *number = next;
            }
            if *number == next {
                new.push(row as u32);
                self.bytes += size;
            }
            *number
        };
        ((0..rows.rows()).map(number).collect(), new)
    }

    fn add(&mut self, found: &[bool], matches: Batch) {
        let mut places = (0..).map(|row| (self.matches.len(), row));
        let answers = found
            .iter()
            .map(|&found| found.then(|| places.next()).flatten());
        self.answers.extend(answers);
        self.bytes += matches.bytes() + 1024;
        self.matches.push(matches);
    }

    /// One of the columns to add, for the questions with these `numbers`.
    fn column(&self, at: usize, ty: Type, numbers: &[usize]) -> Result<ArrayRef> {
        let null = new_null_array(&ty.arrow(), 1);
        let arrays = self.matches.iter().map(|matches| matches.column(at));
        let arrays: Vec<&dyn Array> = arrays.chain([&null]).map(AsRef::as_ref).collect();
        let place = |&number: &usize| self.answers[number].unwrap_or((self.matches.len(), 0));
        Ok(interleave(
            &arrays,
            &Vec::from_iter(numbers.iter().map(place)),
        )?)
    }
}

impl Asking {
    fn look_up(&mut self, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
        let Planned {
            keys,
            script,
            taken,
            ..
        } = &*self.planned;
        let (parameters, caches) = (script.parameters(&batch)?, keys.cache != Some(false));
        if self.memory.bytes > CACHE_BYTES || !caches {
            self.memory = Memory::default();
        }
        let (numbers, new) = match caches {
            true => self.memory.number(&parameters),
            false => (0..batch.rows()).map(|row| (row, row as u32)).unzip(),
        };
        if !new.is_empty() {
            let (columns, rows) = (
                parameters.columns.clone(),
                parameters.rows.take(&new.into())?,
            );
            let (found, matches) = self.ask(Table { columns, rows })?;
            self.memory.add(&found, matches);
        }
        let has_match = |&number: &usize| self.memory.answers[number].is_some();
        let which =
            |matched| Vec::from_iter(numbers.iter().map(|it| has_match(it) == matched)).into();
        if self.misses_are_read {
            out.send(1, batch.filter(&which(false))?)?;
        } else if keys.missing == Missing::Fail
            && let Some(row) = numbers.iter().position(|number| !has_match(number))
        {
            return Err(
                Error::new("the query finds no row, and no stage reads `no_match`")
                    .at(batch.origin(row))
                    .value(parameters.rows.row_text(&parameters.columns, row))
                    .help(
                        r#"read the output `no_match`, or keep such rows with `missing = "null"`"#,
                    ),
            );
        }
        let mut found = batch;
        for (at, column) in taken.iter().enumerate() {
            found = found.with_added(self.memory.column(at, column.ty, &numbers)?);
        }
        match keys.missing {
            Missing::Fail => out.send(0, found.filter(&which(true))?),
            Missing::Null => out.send(0, found),
        }
    }

    /// Whether each row of `parameters` has a match, and the columns to add from those that do.
    fn ask(&self, parameters: Table) -> Result<(Vec<bool>, Batch)> {
        let (
            Planned {
                keys,
                script,
                taken,
                host,
            },
            session,
        ) = (&*self.planned, &self.session);
        let statement = || script.statements[0].clone();
        if Script::only_reads(&keys.sql)
            && let Some((found, cursor)) = session.first_rows(statement(), parameters.clone())?
        {
            // The row of a value that does not fit is found below.
            if let Ok(matches) = self.read(cursor, usize::MAX) {
                return Ok((found, matches));
            }
        }
        let ask = |row| {
            host.check_cancelled()?;
            let (columns, rows) = (parameters.columns.clone(), parameters.rows.slice(row, 1));
            let cursor = session.query(statement(), Table { columns, rows });
            let first = cursor.and_then(|cursor| self.read(cursor, 1));
            first.map_err(|error| error.at(parameters.rows.origin(row)))
        };
        let matches = (0..parameters.rows.rows())
            .map(ask)
            .collect::<Result<Vec<_>>>()?;
        let found = matches.iter().map(|it| it.rows() > 0).collect();
        Ok((found, Batch::concat(taken, &matches)?))
    }

    /// The columns to add, from up to `most` rows of a result.
    fn read(&self, mut cursor: Box<dyn Cursor>, mut most: usize) -> Result<Batch> {
        let taken = &self.planned.taken;
        cursor.prefer(Vec::new());
        let names = cursor.columns();
        let stated = |found: &Column| find_column(taken, &found.name).ok().map(|at| taken[at].ty);
        cursor.prefer(names.iter().map(stated).collect());
        let (found, mut batches) = (cursor.columns(), Vec::new());
        let places = (taken.iter().enumerate())
            .map(|(number, column)| find_column(&found, &column.name).key(format!("add.{number}")));
        let places = places.collect::<Result<Vec<_>>>()?;
        while most > 0
            && let Some(rows) = cursor.next()?
        {
            // A copy, so that the rest of the result is let go.
            let rows = rows.take(&(0..most.min(rows.rows()) as u32).collect())?;
            let values = places.iter().zip(taken);
            let values = values.map(|(&at, column)| fit(&rows, at, found[at].ty, column));
            batches.push(Batch::new(rows.rows(), values.collect::<Result<_>>()?));
            most -= rows.rows();
        }
        Batch::concat(taken, &batches)
    }
}
