//! The ways that rows take into a table.

use feedmill_plugin_api::database::Load;
use feedmill_plugin_api::prelude::*;

use super::defaults::{self, Filled};
use super::fit::Fit;
use super::staging::{Merge, Staged};
use super::target::Target;
use crate::refusals::Sieve;

pub enum Way {
    Insert(Vec<Filled>),
    Upsert,
    Merge(Arc<Merge>),
}

enum Opened {
    Load(Arc<dyn Load>),
    Merge(Arc<Merge>),
}

pub struct Writing {
    pub target: Target,
    pub fit: Fit,
    pub way: Way,
}

impl Writing {
    fn open(&self) -> Result<Opened> {
        let Target {
            session,
            table,
            columns,
            key,
        } = &self.target;
        Ok(match &self.way {
            Way::Insert(filled) => Opened::Load(defaults::load(session, table, columns, filled)?),
            Way::Upsert => match session.upsert(table, columns.clone(), key.clone())? {
                Some(load) => Opened::Load(load),
                None => Opened::Merge(Arc::new(super::upsert::merge)),
            },
            Way::Merge(merge) => Opened::Merge(merge.clone()),
        })
    }

    /// All rows in one stream, which the first that is refused fails.
    pub fn streamed(self) -> Result<Arc<dyn Run>> {
        Ok(match self.open()? {
            Opened::Load(load) => Arc::new(Direct {
                fit: self.fit,
                load,
            }),
            Opened::Merge(merge) => Staged::start(self.target, self.fit, merge),
        })
    }

    /// Each batch by itself, less the rows that are refused.
    pub fn sifted(self, sieve: Sieve) -> Result<Arc<dyn Run>> {
        // What is wrong with the table as a whole must not be laid to its rows.
        if let Opened::Load(load) = self.open()? {
            load.finish()?;
        }
        let both = Arc::new((self, sieve));
        Ok(stage::each_batch(move |batch, out| {
            let both = both.clone();
            out.in_order(stage::work(move |out| {
                let (writing, sieve) = &*both;
                sieve
                    .pass(&batch, &|rows| writing.write(rows), out)
                    .map(drop)
            }))
        }))
    }

    fn write(&self, rows: &Batch) -> Result<()> {
        let rows = self.fit.apply(rows)?;
        match self.open()? {
            Opened::Load(load) => {
                load.prepare(rows)?.write()?;
                load.finish()
            }
            Opened::Merge(merge) => Staged::at_once(&self.target, rows, &*merge),
        }
    }
}

/// Rows go straight into the table.
struct Direct {
    fit: Fit,
    load: Arc<dyn Load>,
}

impl Run for Direct {
    fn process(&self, _: usize, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
        send(&*self.load, self.fit.apply(&batch)?, out)
    }

    fn finish(&self) -> Result<()> {
        self.load.finish()
    }
}

pub fn send(load: &dyn Load, rows: Batch, out: &mut dyn Outputs) -> Result<()> {
    let mut prepared = load.prepare(rows)?;
    out.in_order(stage::work(move |_| prepared.write()))
}
