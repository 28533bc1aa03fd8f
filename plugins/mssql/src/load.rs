//! Bulk loads. Rows gather, and go in requests that each run to their end, so that the connection
//! is free between calls. Every value is checked first: a request cannot be given up halfway.

use feedmill_plugin_api::convert;
use feedmill_plugin_api::database::{Dialect, Load, Prepared, Statement};
use feedmill_plugin_api::prelude::*;
use parking_lot::Mutex;
use tiberius::{ColumnData, SqlBulkCopyOption, TokenRow};

use crate::catalog::{self, Bulk, Storage, Target};
use crate::connect::Client;
use crate::dialect::Sql;
use crate::link::{Link, Stop, check_transaction};
use crate::{cell, statement};

/// Rows are sent once they take this much memory.
const GATHERED_BYTES: usize = 4 << 20;
/// The library takes a `(max)` column for one of this many bytes.
const LONGEST_IN_BULK: usize = 0xffff;
/// So few rows go sooner in one `INSERT` than in the three steps of a bulk request.
const FEW_ROWS: usize = 16;
/// Rows that cannot go in bulk go in `INSERT`s of up to this many rows …
const INSERT_ROWS: usize = 100;
/// … and this many parameters.
const INSERT_PARAMETERS: usize = 2000;

struct Plan {
    link: Arc<Mutex<Link>>,
    table: String,
    names: Vec<String>,
    /// The columns of the rows that come.
    columns: Vec<Column>,
    targets: Vec<Target>,
    is_babelfish: bool,
    gathered: Mutex<Vec<Part>>,
}

/// Rows that go the same way.
struct Part {
    rows: Batch,
    in_bulk: bool,
}

struct Loader(Arc<Plan>);

struct Checked(Arc<Plan>, Vec<Part>);

pub fn start(
    link: Arc<Mutex<Link>>,
    table: &str,
    all: &[Target],
    columns: Vec<Column>,
) -> Result<Arc<dyn Load>> {
    let known: Vec<Column> = all.iter().map(|t| t.described.column.clone()).collect();
    let target = |column: &Column| match &all[find_column(&known, &column.name)?] {
        target if target.is_computed => Err(Error::new("the server computes this column")
            .column(&column.name)
            .help("leave it out with a `select` stage")),
        target => Ok(target.clone()),
    };
    let mut targets: Vec<Target> = columns.iter().map(target).collect::<Result<_>>()?;
    let is_babelfish = link.lock().is_babelfish;
    // In bulk, Babelfish fills in no default, fires no trigger and checks no foreign key.
    let defaults = |of: &[Target]| of.iter().filter(|t| t.described.has_default).count();
    let has_triggers = async |client: &mut Client| catalog::has_triggers(client, table).await;
    if is_babelfish && (defaults(all) > defaults(&targets) || link.lock().run(has_triggers)?) {
        targets
            .iter_mut()
            .for_each(|target| target.bulk = Bulk::None);
    }
    let names = targets.iter().map(|t| Sql.quote(&t.described.column.name));
    Ok(Arc::new(Loader(Arc::new(Plan {
        link,
        table: table.to_owned(),
        names: names.collect::<Result<_>>()?,
        columns,
        targets,
        is_babelfish,
        gathered: Mutex::default(),
    }))))
}

/// An `INSERT` that may give values to an identity column.
pub fn keeping_identity(table: &str, insert: Statement) -> Statement {
    let switch = |to| Statement::new("SET IDENTITY_INSERT ").table(table).text(to);
    switch(" ON; ")
        .then(insert)
        .text("\n; ")
        .then(switch(" OFF"))
}

impl Load for Loader {
    fn prepare(&self, mut rows: Batch) -> Result<Box<dyn Prepared>> {
        let plan = &self.0;
        let mut in_bulk = vec![true; rows.rows()];
        for (at, (from, target)) in plan.columns.iter().zip(&plan.targets).enumerate() {
            let to = &target.described.column;
            let array = convert::column(&rows, at, from.ty, to)?;
            for (row, in_bulk) in in_bulk.iter_mut().enumerate() {
                let goes = plan.goes_in_bulk(Value::at(&array, to.ty, row), target);
                *in_bulk &= goes.map_err(|error| error.column(&to.name).at(rows.origin(row)))?;
            }
            rows = rows.with_column(at, array);
        }
        // Rows keep their order, and a few are not worth a bulk request of their own.
        let ways = in_bulk.chunks(INSERT_ROWS).map(|all| !all.contains(&false));
        let (mut parts, mut start) = (Vec::new(), 0);
        for run in ways.collect::<Vec<_>>().chunk_by(|a, b| a == b) {
            let count = (run.len() * INSERT_ROWS).min(rows.rows() - start);
            parts.push(Part {
                rows: rows.slice(start, count),
                in_bulk: run[0],
            });
            start += count;
        }
        Ok(Box::new(Checked(plan.clone(), parts)))
    }

    fn finish(&self) -> Result<()> {
        self.0.send(&mut self.0.gathered.lock())
    }
}

impl Prepared for Checked {
    fn write(&mut self) -> Result<()> {
        let mut gathered = self.0.gathered.lock();
        gathered.append(&mut self.1);
        let bytes: usize = gathered.iter().map(|part| part.rows.bytes()).sum();
        if bytes < GATHERED_BYTES && gathered.len() < 1000 {
            return Ok(());
        }
        self.0.send(&mut gathered)
    }
}

impl Plan {
    fn goes_in_bulk(&self, value: Value, target: &Target) -> Result<bool> {
        let column = &target.described.column;
        if value == Value::Null && !column.nullable {
            return Err(Error::new("the column cannot be NULL"));
        }
        let can_encode = match (
            cell::write(value, column.ty, target.storage)?,
            target.storage,
        ) {
            (ColumnData::String(Some(text)), Storage::Sized(_, code_page)) => {
                let is_short = text.len() <= LONGEST_IN_BULK / 2
                    || cell::stored_bytes(&text, code_page) <= Some(LONGEST_IN_BULK);
                is_short && (target.bulk == Bulk::All || text.is_ascii())
            }
            (ColumnData::Binary(Some(bytes)), _) => bytes.len() <= LONGEST_IN_BULK,
            // Babelfish reads 16 bytes of a decimal, however many were sent.
            (ColumnData::Numeric(Some(n)), Storage::Plain) => {
                !self.is_babelfish || n.precision() > 28
            }
            _ => true,
        };
        Ok(can_encode && target.bulk != Bulk::None)
    }

    fn send(&self, gathered: &mut Vec<Part>) -> Result<()> {
        let columns = self.targets.iter().map(|t| t.described.column.clone());
        let (columns, parts): (Vec<_>, _) = (columns.collect(), std::mem::take(gathered));
        let mut link = self.link.lock();
        let in_transaction = link.in_transaction();
        for run in parts.chunk_by(|a, b| a.in_bulk == b.in_bulk) {
            let batches: Vec<Batch> = run.iter().map(|part| part.rows.clone()).collect();
            let rows = Batch::concat(&columns, &batches)?;
            // A bulk request that is refused may take the transaction with it.
            let in_bulk = run[0].in_bulk && rows.rows() > FEW_ROWS && !link.is_trying;
            let step = match in_bulk {
                true => rows.rows(),
                false => (INSERT_PARAMETERS / columns.len()).clamp(1, INSERT_ROWS),
            };
            link.run_checked(async |client| {
                for start in (0..rows.rows()).step_by(step) {
                    let rows = rows.slice(start, step.min(rows.rows() - start));
                    match self.insert(client, &rows, in_bulk).await {
                        Err(Stop::Answered(error)) if in_transaction => {
                            return Err(self.blame(client, rows, in_bulk, error).await);
                        }
                        Err(Stop::Answered(error)) => return Err(Stop::Broken(error)),
                        outcome => outcome?,
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The server does not tell which row it refused. While the transaction stands, which is about
    /// to be undone in any case, sending halves finds it. Otherwise nothing is left worth
    /// keeping the connection for, and a refused bulk request may have put it out of step.
    async fn blame(
        &self,
        client: &mut Client,
        mut rows: Batch,
        in_bulk: bool,
        error: Error,
    ) -> Stop {
        let mut files = (0..rows.rows()).map(|row| Some(rows.origin(row)?.at_line(0)));
        let first = files.next().flatten();
        let file = first.filter(|_| files.all(|file| file == first));
        while rows.rows() > 0 {
            if check_transaction(client).await.is_err() {
                return Stop::Broken(error.at(file));
            }
            if rows.origins().is_none() {
                break;
            }
            let half = rows.slice(0, rows.rows().div_ceil(2));
            rows = match self.insert(client, &half, in_bulk).await {
                Ok(()) => rows.slice(half.rows(), rows.rows() - half.rows()),
                Err(Stop::Broken(_)) => return Stop::Broken(error.at(file)),
                Err(refusal) if half.rows() == 1 => return refusal.at(half.origin(0)),
                Err(_) => half,
            };
        }
        Stop::Answered(error.at(file))
    }

    async fn insert(&self, client: &mut Client, rows: &Batch, in_bulk: bool) -> Result<(), Stop> {
        match in_bulk {
            true => self.insert_in_bulk(client, rows).await,
            false => self.insert_as_parameters(client, rows).await,
        }
    }

    fn values<'a>(
        &'a self,
        rows: &'a Batch,
        row: usize,
    ) -> impl Iterator<Item = (Value<'a>, Type, Storage)> {
        (rows.columns().iter().zip(&self.targets)).map(move |(array, target)| {
            let ty = target.described.column.ty;
            (Value::at(array, ty, row), ty, target.storage)
        })
    }

    async fn insert_in_bulk(&self, client: &mut Client, rows: &Batch) -> Result<(), Stop> {
        // With these it does what `INSERT` would.
        let options = SqlBulkCopyOption::CheckConstraints
            | SqlBulkCopyOption::FireTriggers
            | SqlBulkCopyOption::KeepNulls
            | SqlBulkCopyOption::KeepIdentity;
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        let table = Sql.table(&self.table)?;
        let request = client.bulk_insert_with_options(&table, &names, options, &[]);
        let mut request = request.await?;
        for row in 0..rows.rows() {
            let mut cells = TokenRow::with_capacity(names.len());
            for (value, ty, storage) in self.values(rows, row) {
                cells.push(cell::write(value, ty, storage).map_err(Stop::Broken)?);
            }
            request.send(cells).await?;
        }
        Ok(request.finalize().await.map(drop)?)
    }

    async fn insert_as_parameters(&self, client: &mut Client, rows: &Batch) -> Result<(), Stop> {
        let (mut cells, mut lists) = (Vec::new(), Vec::new());
        for row in 0..rows.rows() {
            let mut list = Vec::new();
            for (value, ty, storage) in self.values(rows, row) {
                if value == Value::Null {
                    list.push("NULL".to_owned());
                    continue;
                }
                cells.push(cell::parameter(value, ty, storage)?);
                list.push(Sql.placeholder(cells.len(), ty));
            }
            lists.push(format!("({})", list.join(", ")));
        }
        let (names, lists) = (self.names.join(", "), lists.join(", "));
        let into = Statement::new("INSERT INTO ").table(&self.table);
        let mut sql = into.text(format!(" ({names}) VALUES {lists}"));
        if self.targets.iter().any(|target| target.is_identity) {
            sql = keeping_identity(&self.table, sql);
        }
        let sql = Sql.render(&sql, &[])?.text;
        Ok(client
            .execute(sql, &statement::borrowed(&cells))
            .await
            .map(drop)?)
    }
}
