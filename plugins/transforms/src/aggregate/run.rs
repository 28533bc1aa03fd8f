//! Each batch is summed up alone, on any thread. Those results are then merged in order.

use std::sync::{Mutex, PoisonError, RwLock};

use feedmill_plugin_api::arrow::BooleanArray;
use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::arrow::select::nullif::nullif;
use feedmill_plugin_api::arrow::types::UInt32Type;
use feedmill_plugin_api::prelude::*;

use super::Planned;
use super::accumulate::{Accumulator, Groups};
use crate::keys::{Grouped, KeyTable, comparable};
use crate::mask;

pub(super) fn start(planned: &Arc<Planned>, wanted: Wanted) -> Arc<dyn Run> {
    let accumulators = planned.folds.iter().map(|(fold, _)| fold.start());
    let mut totals = Totals {
        planned: planned.clone(),
        wanted: wanted.columns[0].clone(),
        table: KeyTable::default(),
        keys: Vec::new(),
        key_bytes: 0,
        accumulators: accumulators.collect(),
    };
    if planned.keys == 0 {
        // With no groups there is one row, even for no input.
        totals.keys.push(Batch::new(1, Vec::new()));
        totals.accumulators.iter_mut().for_each(|a| a.resize(1));
    }
    Arc::new(Aggregating {
        planned: planned.clone(),
        totals: Arc::new(RwLock::new(totals)),
        sent: Mutex::default(),
    })
}

struct Aggregating {
    planned: Arc<Planned>,
    totals: Arc<RwLock<Totals>>,
    /// How many batches, and how many groups, have gone out.
    sent: Mutex<(usize, usize)>,
}

struct Totals {
    planned: Arc<Planned>,
    wanted: Vec<bool>,
    table: KeyTable,
    /// The key columns of each group, from its first row.
    keys: Vec<Batch>,
    key_bytes: usize,
    accumulators: Vec<Box<dyn Accumulator>>,
}

/// What one batch adds to one fold.
enum Share {
    Rows(ArrayRef),
    /// One value for each group of the batch.
    Folded(ArrayRef),
}

impl Run for Aggregating {
    fn process(&self, _: usize, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
        let planned = &self.planned;
        let (rows, mut values) = planned.operands.evaluate(&batch, &[], out)?;
        let arguments = values.split_off(planned.keys);
        let arguments = arguments.iter().zip(&planned.arguments).enumerate();
        let arguments = arguments.map(|(at, (array, (_, ty)))| {
            let entries = planned.only_extremes(at).then(|| used_entries(array));
            comparable::of(
                entries.flatten().transpose()?.as_ref().unwrap_or(array),
                *ty,
            )
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let grouped = (planned.keys > 0).then(|| planned.grouper.group(&values));
        let grouped = grouped.transpose()?;
        let local = match &grouped {
            Some(grouped) => grouped.local().map(|(ids, count)| (Some(ids), count)),
            None => Some((None, 1)),
        };
        let mut shares = Vec::with_capacity(planned.folds.len());
        for (fold, argument) in &planned.folds {
            // A column that is left out has no mask of NULLs, so every row of it counts.
            let every_row = || Batch::left_out(rows.rows());
            let values = argument.map_or_else(every_row, |at| arguments[at].clone());
            shares.push(match local.filter(|_| fold.splits()) {
                Some((groups, count)) => {
                    let mut accumulator = fold.start();
                    accumulator.resize(count);
                    accumulator.add(&values, groups)?;
                    Share::Folded(accumulator.values(0..count)?)
                }
                None => Share::Rows(values),
            });
        }
        let (totals, keys) = (self.totals.clone(), rows.with_columns(values));
        out.in_order(stage::work(move |_| {
            let mut totals = totals.write().unwrap_or_else(PoisonError::into_inner);
            match &grouped {
                Some(grouped) => totals.add_groups(keys, grouped, &shares),
                None => totals.add(&shares, None, None),
            }
        }))
    }

    fn next(&self) -> Result<Option<Box<dyn Work>>> {
        let (mut sent, totals) = (stage::lock(&self.sent), self.totals.clone());
        let (batch, first) = *sent;
        let Some(keys) = read(&totals).keys.get(batch).cloned() else {
            return Ok(None);
        };
        *sent = (batch + 1, first + keys.rows());
        Ok(Some(stage::work(move |out| {
            let results = read(&totals).results(keys, first)?;
            out.send(0, results)
        })))
    }
}

/// The entries of a dictionary, with NULL for each that no row has, unless they are too many.
fn used_entries(array: &ArrayRef) -> Option<Result<ArrayRef>> {
    let dictionary = array.as_dictionary_opt::<UInt32Type>()?;
    let (keys, entries) = (dictionary.keys(), dictionary.values());
    (entries.len() <= 2 * keys.len()).then(|| {
        let (codes, mut unused) = (&keys.values()[..], vec![true; entries.len()]);
        mask::each_present(codes.len(), keys.nulls(), |row| {
            unused[codes[row] as usize] = false
        });
        let unused = BooleanArray::new(mask::of(&unused, |unused| unused), None);
        Ok(nullif(entries, &unused)?)
    })
}

fn read(totals: &RwLock<Totals>) -> impl std::ops::Deref<Target = Totals> {
    totals.read().unwrap_or_else(PoisonError::into_inner)
}

impl Totals {
    fn add_groups(&mut self, keys: Batch, grouped: &Grouped, shares: &[Share]) -> Result<()> {
        let (ids, firsts) = grouped.enter(&mut self.table)?;
        if !firsts.is_empty() {
            let keys = keys.keep(&self.wanted).take(&firsts)?.flat()?;
            self.key_bytes += keys.bytes();
            self.keys.push(keys);
            let groups = self.table.len();
            self.accumulators.iter_mut().for_each(|a| a.resize(groups));
        }
        let by_row = shares.iter().any(|share| matches!(share, Share::Rows(_)));
        let of_rows = grouped.local().filter(|_| by_row).map(|(local, _)| {
            let id = |&local: &u32| ids[local as usize];
            local.iter().map(id).collect::<Vec<u32>>()
        });
        self.add(shares, Some(&ids), Some(of_rows.as_ref().unwrap_or(&ids)))
    }

    fn add(&mut self, shares: &[Share], of_folded: Groups, of_rows: Groups) -> Result<()> {
        let mut bytes = self.table.bytes() + self.key_bytes;
        for (fold, (accumulator, share)) in self.accumulators.iter_mut().zip(shares).enumerate() {
            let added = match share {
                Share::Rows(values) => accumulator.add(values, of_rows),
                Share::Folded(values) => accumulator.merge(values, of_folded),
            };
            added.map_err(|error| self.planned.blame(fold, error))?;
            bytes += accumulator.bytes();
        }
        self.planned.limit.check(bytes, "the groups")
    }

    /// The rows of the groups from `first` on, which have these keys.
    fn results(&self, keys: Batch, first: usize) -> Result<Batch> {
        let (mut columns, groups) = (keys.columns().to_vec(), first..first + keys.rows());
        for total in &self.planned.totals {
            let values = |&fold: &usize| self.accumulators[fold].values(groups.clone());
            let folded = total.folds.iter().map(values).collect::<Result<Vec<_>>>();
            let result = folded.and_then(|all| total.function.result(total.of, total.ty, &all));
            columns.push(result.map_err(|error| error.column(&total.name))?);
        }
        Ok(keys.with_columns(columns))
    }
}

#[cfg(test)]
mod tests {
    use feedmill_plugin_api::arrow::{DictionaryArray, StringArray, UInt32Array};

    use super::*;

    #[test]
    fn an_entry_that_only_a_null_or_another_slice_has_is_not_used() {
        let present = vec![true, true, false, true].into();
        let keys = UInt32Array::new(vec![0, 1, 2, 3].into(), Some(present));
        let entries = Arc::new(StringArray::from(vec!["a", "b", "c", "d"]));
        let rows: ArrayRef = Arc::new(DictionaryArray::new(keys, entries).slice(1, 3));
        let used = StringArray::from(vec![None, Some("b"), None, Some("d")]);
        assert_eq!(&*used_entries(&rows).unwrap().unwrap(), &used as &dyn Array);
    }
}
