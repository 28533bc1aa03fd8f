//! A load that leaves some values to the database: identities, and defaults in place of NULL.
//!
//! A database fills in only the columns that an insert leaves out. So the rows of a batch go in
//! groups, by the columns that they bring.

use feedmill_plugin_api::database::{Load, Prepared, Session, Statement};
use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;
use parking_lot::Mutex;

/// When the database fills in a column that the rows have.
#[derive(Clone, Copy, PartialEq)]
pub enum Filled {
    Never,
    WhereNull,
    Always,
}

/// For each column, whether rows bring it.
type Brought = Vec<bool>;

struct Loads {
    session: Arc<dyn Session>,
    table: String,
    columns: Vec<Column>,
    filled: Vec<Filled>,
    open: Mutex<IndexMap<Brought, Arc<dyn Load>>>,
}

struct Defaulting(Arc<Loads>);

struct Groups(Arc<Loads>, Vec<Group>);

enum Group {
    Ready(Box<dyn Prepared>),
    /// Its load has yet to be started, which talks to the database and so waits its turn.
    First(Brought, Batch),
}

pub fn load(
    session: &Arc<dyn Session>,
    table: &str,
    columns: &[Column],
    filled: &[Filled],
) -> Result<Arc<dyn Load>> {
    if filled.iter().all(|it| *it == Filled::Never) {
        return session.load(table, columns.to_vec());
    }
    Ok(Arc::new(Defaulting(Arc::new(Loads {
        session: session.clone(),
        table: table.into(),
        columns: columns.to_vec(),
        filled: filled.to_vec(),
        open: Mutex::default(),
    }))))
}

fn only<T: Clone>(all: &[T], brought: &[bool]) -> Vec<T> {
    let pairs = all.iter().zip(brought);
    pairs.filter(|it| *it.1).map(|it| it.0.clone()).collect()
}

impl Load for Defaulting {
    fn prepare(&self, rows: Batch) -> Result<Box<dyn Prepared>> {
        let filled = &self.0.filled;
        let mut brought: Brought = filled.iter().map(|it| *it != Filled::Always).collect();
        let varies =
            |&at: &usize| filled[at] == Filled::WhereNull && rows.column(at).null_count() > 0;
        let varying: Vec<usize> = (0..filled.len()).filter(varies).collect();
        let mut members = IndexMap::<Brought, Vec<u32>>::new();
        for row in (0..rows.rows()).filter(|_| !varying.is_empty()) {
            varying
                .iter()
                .for_each(|&at| brought[at] = rows.column(at).is_valid(row));
            match members.get_mut(&brought) {
                Some(group) => group.push(row as u32),
                None => drop(members.insert(brought.clone(), vec![row as u32])),
            }
        }
        let group = |brought: Brought, rows: &Batch| {
            let rows = rows.with_columns(only(rows.columns(), &brought));
            let load = self.0.open.lock().get(&brought).cloned();
            match load {
                Some(load) => load.prepare(rows).map(Group::Ready),
                None => Ok(Group::First(brought, rows)),
            }
        };
        let groups = match members.is_empty() {
            true => vec![group(brought, &rows)?],
            false => (members.into_iter())
                .map(|(brought, numbers)| group(brought, &rows.take(&numbers.into())?))
                .collect::<Result<_>>()?,
        };
        Ok(Box::new(Groups(self.0.clone(), groups)))
    }

    fn finish(&self) -> Result<()> {
        self.0
            .open
            .lock()
            .values()
            .try_for_each(|load| load.finish())
    }
}

impl Prepared for Groups {
    fn write(&mut self) -> Result<()> {
        let Loads {
            session,
            table,
            columns,
            open,
            ..
        } = &*self.0;
        for group in self.1.drain(..) {
            match group {
                Group::Ready(mut prepared) => prepared.write()?,
                Group::First(brought, rows) if !brought.contains(&true) => {
                    let insert = Statement::new("INSERT INTO ")
                        .table(table)
                        .text(" DEFAULT VALUES");
                    session.execute(
                        insert,
                        Table {
                            columns: Vec::new(),
                            rows,
                        },
                    )?;
                }
                Group::First(brought, rows) => {
                    let known = open.lock().get(&brought).cloned();
                    let load =
                        known.map_or_else(|| session.load(table, only(columns, &brought)), Ok)?;
                    load.prepare(rows)?.write()?;
                    open.lock().insert(brought, load);
                }
            }
        }
        Ok(())
    }
}
