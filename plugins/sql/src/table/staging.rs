//! Loads rows into a staging table, numbered in order, to merge them into the table as a set.

use feedmill_plugin_api::arrow::Int64Array;
use feedmill_plugin_api::database::{Load, insert};
use feedmill_plugin_api::prelude::*;
use parking_lot::Mutex;

use super::blame::{self, Origins};
use super::fit::Fit;
use super::keys::{self, Keys};
use super::target::{Target, numbered};
use super::writing;

/// Moves the rows of the named staging table into the table, given whether a key may repeat.
pub type Merge = dyn Fn(&Target, &str, bool) -> Result<()> + Send + Sync;

pub struct Staged {
    fit: Fit,
    merge: Arc<Merge>,
    shared: Arc<Shared>,
}

struct Shared {
    target: Target,
    /// Made when the first rows come.
    filling: Mutex<Option<Filling>>,
}

struct Filling {
    name: String,
    load: Arc<dyn Load>,
    origins: Origins,
    keys: Keys,
}

impl Staged {
    /// Merges some rows that have been fitted, and is done with them on return.
    pub fn at_once(target: &Target, rows: Batch, merge: &Merge) -> Result<()> {
        let (count, columns) = (rows.rows() as i64, numbered(&target.columns));
        let rows = rows.with_added(Arc::new(Int64Array::from_iter_values(1..=count)));
        target.with_staging(&target.columns, |staging| {
            insert(&*target.session, staging, Table { columns, rows })?;
            merge(target, staging, count > 1)
        })
    }

    pub fn start(target: Target, fit: Fit, merge: Arc<Merge>) -> Arc<dyn Run> {
        let filling = Mutex::new(None);
        let shared = Arc::new(Shared { target, filling });
        Arc::new(Self { fit, merge, shared })
    }
}

impl Shared {
    /// Takes the numbers for the next rows.
    fn count(
        &self,
        rows: &Batch,
        keys: Option<&[i64]>,
    ) -> Result<(Arc<dyn Load>, std::ops::Range<i64>)> {
        let Target {
            session,
            table,
            columns,
            ..
        } = &self.target;
        let mut filling = self.filling.lock();
        let filling = match &mut *filling {
            Some(filling) => filling,
            none => {
                let name = session.staging(table, columns.clone())?;
                none.insert(Filling {
                    load: session.load(&name, numbered(columns))?,
                    name,
                    origins: Origins::default(),
                    keys: Keys::default(),
                })
            }
        };
        filling.keys.add(keys);
        Ok((filling.load.clone(), filling.origins.add(rows)))
    }
}

impl Run for Staged {
    fn process(&self, _: usize, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
        let (rows, shared) = (self.fit.apply(&batch)?, self.shared.clone());
        let keys = keys::numbers(&rows, &shared.target.columns, &shared.target.key);
        out.in_order(stage::work(move |out| {
            let (load, numbers) = shared.count(&rows, keys.as_deref())?;
            out.in_parallel(stage::work(move |out| {
                let (at, numbers) = (rows.columns().len(), Int64Array::from_iter_values(numbers));
                writing::send(&*load, rows.with_column(at, Arc::new(numbers)), out)
            }))
        }))
    }

    fn finish(&self) -> Result<()> {
        let Some(Filling {
            name,
            load,
            origins,
            keys,
        }) = self.shared.filling.lock().take()
        else {
            return Ok(());
        };
        load.finish()?;
        let target = &self.shared.target;
        let may_repeat = keys.may_repeat();
        let merge = |staging: &str| (self.merge)(target, staging, may_repeat);
        blame::merge(&merge, target, &name, &origins)
            .during(|| format!("merging rows into `{}`", target.table))?;
        target.drop_staging(&name)
    }
}
