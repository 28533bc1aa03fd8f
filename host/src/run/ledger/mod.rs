//! The ledger: which items `once` has committed, kept in the database that holds their rows.
//!
//! Entries are only ever added, and the latest one for an item tells its state. A transaction
//! locks a target before it reads or adds entries, so runs at the same time take turns.

mod claims;
mod format;
mod history;

use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::database::{Session, insert};
use feedmill_plugin_api::prelude::*;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use self::format::{EVENTS, TABLE, columns, create, exists, parameters, rows, select};
pub use self::format::{Entry, Event, Owner, Steps, targets, veiled};
use super::Shard;
use super::sessions::Sessions;
use crate::files::{Change, Fingerprint, Paths, Stamp};

#[derive(Clone, Copy)]
pub struct Loaded {
    pub fingerprint: Option<Fingerprint>,
    pub has_rows: bool,
}

/// Items go by a hash, so that a million of them take little memory.
fn key(item: &str) -> [u64; 2] {
    let hash = twox_hash::XxHash3_128::oneshot(item.as_bytes());
    [hash as u64, (hash >> 64) as u64]
}

/// The state of one target's items.
pub struct Ledger {
    session: usize,
    pub target: String,
    paths: Paths,
    /// In the order of loading, which is much the order in which a loop asks for them.
    loaded: IndexMap<[u64; 2], Loaded, foldhash::fast::RandomState>,
    /// Since when each file has been left for later.
    waiting: HashMap<String, i64>,
    pub unfinished: IndexMap<String, Steps>,
    last_entry: i64,
    /// The run that made its first entry, once that has been asked.
    first_run: Option<String>,
    /// Up to date, and locked, in the present transaction.
    current: bool,
}

impl Ledger {
    pub fn loaded(&self, item: &str) -> Option<Loaded> {
        self.loaded.get(&key(item)).copied()
    }

    pub fn items_with_rows(&self) -> usize {
        self.loaded
            .values()
            .filter(|loaded| loaded.has_rows)
            .count()
    }

    pub fn waiting_since(&self, item: &str) -> Option<i64> {
        self.waiting.get(item).copied()
    }

    fn apply(
        &mut self,
        item: &str,
        event: Event,
        loaded: Loaded,
        steps: Option<Steps>,
        recorded: i64,
    ) {
        match event {
            Event::Loaded => drop(self.loaded.insert(key(item), loaded)),
            Event::Touched => drop(
                self.loaded
                    .get_mut(&key(item))
                    .map(|it| it.fingerprint = loaded.fingerprint),
            ),
            Event::Continued => {}
            Event::Waiting => {
                self.waiting.insert(item.to_owned(), recorded);
                return;
            }
            Event::Forgotten => drop(self.loaded.swap_remove(&key(item))),
        }
        if !self.waiting.is_empty() {
            self.waiting.remove(item);
        }
        match steps {
            Some(steps) => drop(self.unfinished.insert(item.to_owned(), steps)),
            None if event == Event::Touched || self.unfinished.is_empty() => {}
            None => drop(self.unfinished.swap_remove(item)),
        }
    }

    /// Reads the entries that other runs have added.
    fn catch_up(&mut self, session: &dyn Session, is_pending: impl Fn(&str) -> bool) -> Result<()> {
        if !exists(session)? {
            return Ok(());
        }
        let read = &columns()[1..10];
        let sql = select(read)
            .text(" AND ")
            .name("entry")
            .text(" > ")
            .parameter(1)
            .text(" ORDER BY ")
            .name("entry");
        let mut cursor = session.query(
            sql,
            parameters(&[self.target.as_str().into(), self.last_entry.into()])?,
        )?;
        let types: Vec<Type> = cursor.columns().iter().map(|column| column.ty).collect();
        while let Some(batch) = cursor.next()? {
            let batch = batch.flat()?;
            let typed =
                |at: usize| feedmill_plugin_api::convert::column(&batch, at, types[at], &read[at]);
            let arrays = (0..read.len()).map(typed).collect::<Result<Vec<_>>>()?;
            let text = |at: usize, row| {
                arrays[at]
                    .as_string_opt::<i32>()
                    .filter(|it| it.is_valid(row))
                    .map(|it| it.value(row))
            };
            let numbers: Vec<_> = arrays
                .iter()
                .map(|it| it.as_primitive_opt::<feedmill_plugin_api::arrow::types::Int64Type>())
                .collect();
            let number = |at: usize, row| {
                numbers[at]
                    .filter(|it| it.is_valid(row))
                    .map(|it| it.value(row))
            };
            for row in 0..batch.rows() {
                let (entry, target) = (number(0, row).unwrap_or_default(), &self.target);
                let damaged = || Error::new(format!("entry {entry} for `{target}` is damaged"));
                let event = EVENTS
                    .iter()
                    .find(|(_, word)| Some(*word) == text(2, row))
                    .ok_or_else(damaged)?
                    .0;
                let item = veiled(text(1, row).ok_or_else(damaged)?);
                if event == Event::Loaded && is_pending(&item) {
                    return Err(Error::new("another run has just loaded the same items"));
                }
                let steps = text(7, row)
                    .map(serde_json::from_str)
                    .transpose()
                    .map_err(|_| damaged())?;
                let stamp = number(3, row)
                    .zip(number(4, row))
                    .map(|(size, modified)| Stamp { size, modified });
                let fingerprint = stamp
                    .zip(number(5, row))
                    .map(|(stamp, hash)| Fingerprint { stamp, hash });
                let loaded = Loaded {
                    fingerprint,
                    has_rows: number(6, row) > Some(0),
                };
                self.apply(
                    &item,
                    event,
                    loaded,
                    steps,
                    number(8, row).unwrap_or_default(),
                );
                self.last_entry = entry;
            }
        }
        Ok(())
    }
}

/// The ledgers that a run has opened, and the entries that it has yet to commit.
#[derive(Default)]
pub struct Ledgers {
    open: Vec<Ledger>,
    pending: Vec<(usize, Entry)>,
    pending_items: HashSet<(usize, [u64; 2])>,
    /// A rehearsal only reads, and holds up no other run.
    pub rehearsal: bool,
    /// Shards load side by side, so each locks its own share until it comes to add its entries.
    pub shard: Option<Shard>,
}

impl std::ops::Index<usize> for Ledgers {
    type Output = Ledger;

    fn index(&self, at: usize) -> &Ledger {
        &self.open[at]
    }
}

impl Ledgers {
    /// The number of a target's ledger.
    pub fn find(&mut self, session: usize, target: &str, paths: &Paths) -> usize {
        let found = self
            .open
            .iter()
            .position(|it| it.session == session && it.target == target);
        found.unwrap_or_else(|| {
            let (target, paths) = (target.to_owned(), paths.clone());
            let (loaded, waiting, unfinished) = Default::default();
            self.open.push(Ledger {
                session,
                target,
                paths,
                loaded,
                waiting,
                unfinished,
                last_entry: 0,
                first_run: None,
                current: false,
            });
            self.open.len() - 1
        })
    }

    /// Locks a ledger for the present transaction, and brings it up to date.
    pub fn refresh(&mut self, at: usize, sessions: &mut Sessions) -> Result<()> {
        if !self.open[at].current {
            self.lock_and_read(at, sessions, self.shard)?;
            self.open[at].current = true;
        }
        Ok(())
    }

    fn lock_and_read(
        &mut self,
        at: usize,
        sessions: &mut Sessions,
        shard: Option<Shard>,
    ) -> Result<()> {
        let ledger = &mut self.open[at];
        let session = sessions.enter(ledger.session)?;
        if !self.rehearsal {
            let share = shard.map(|shard| format!(" {shard}")).unwrap_or_default();
            session.lock(&format!("{TABLE} {}{share}", ledger.target.to_lowercase()))?;
        }
        let pending = &self.pending_items;
        let is_pending = |item: &str| !pending.is_empty() && pending.contains(&(at, key(item)));
        ledger
            .catch_up(&*session, is_pending)
            .during(|| "the ledger")
    }

    pub fn add(&mut self, ledger: usize, entry: Entry) {
        self.pending_items.insert((ledger, key(&entry.item)));
        self.pending.push((ledger, entry));
    }

    pub fn is_pending(&self, ledger: usize, item: &str) -> bool {
        !self.pending.is_empty() && self.pending_items.contains(&(ledger, key(item)))
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    pub fn truncate(&mut self, length: usize) {
        for (ledger, entry) in self.pending.split_off(length.min(self.pending.len())) {
            self.pending_items.remove(&(ledger, key(&entry.item)));
        }
        // Undoing may have let go of a lock.
        self.open
            .iter_mut()
            .for_each(|ledger| ledger.current = false);
    }

    pub fn roll_back(&mut self) {
        self.truncate(0);
    }

    /// Inserts the pending entries, and gives the sessions that hold them.
    pub fn write(
        &mut self,
        sessions: &mut Sessions,
        changes: &[Change],
        run: &str,
    ) -> Result<Vec<usize>> {
        let mut holders = Vec::new();
        let mut ledgers: Vec<usize> = self.pending.iter().map(|(ledger, _)| *ledger).collect();
        ledgers.sort_unstable();
        ledgers.dedup();
        for at in ledgers {
            self.refresh(at, sessions)?;
            if self.shard.is_some() {
                self.lock_and_read(at, sessions, None)?;
            }
            let ledger = &self.open[at];
            let mut entries: Vec<&mut Entry> = self
                .pending
                .iter_mut()
                .filter(|it| it.0 == at)
                .map(|it| &mut it.1)
                .collect();
            for entry in &mut entries {
                let own = changes.get(entry.changes.clone()).unwrap_or_default();
                let queued = entry.adopted.iter().map(|&at| &changes[at]).chain(own);
                entry
                    .steps
                    .files
                    .extend(queued.map(|change| change.record(&ledger.paths)));
            }
            let session = sessions.enter(ledger.session)?;
            let written = create(&*session).and_then(|()| {
                insert(
                    &*session,
                    TABLE,
                    rows(&ledger.target, ledger.last_entry + 1, &entries, run)?,
                )
            });
            written.during(|| "the ledger")?;
            holders.push(ledger.session);
        }
        Ok(holders)
    }

    /// Takes the pending entries as committed. Gives the items that have only files left to change.
    pub fn commit(&mut self) -> Vec<(usize, String)> {
        let mut unfinished = Vec::new();
        for (at, entry) in std::mem::take(&mut self.pending) {
            if !entry.steps.files.is_empty() && entry.steps.tasks.is_none() {
                unfinished.push((at, entry.item.clone()));
            }
            let loaded = Loaded {
                fingerprint: entry.fingerprint,
                has_rows: entry.rows > Some(0),
            };
            let steps = entry.has_steps().then_some(entry.steps);
            self.open[at].last_entry += 1;
            self.open[at].apply(&entry.item, entry.event, loaded, steps, super::now());
        }
        self.pending_items.clear();
        self.truncate(0);
        unfinished
    }

    /// Notes that these items have nothing left to do, unless another run has seen to that.
    pub fn finish(&mut self, items: Vec<(usize, String)>, sessions: &mut Sessions) -> Result<()> {
        for (at, item) in items {
            self.refresh(at, sessions)?;
            if self.open[at].unfinished.contains_key(&item) {
                self.add(at, Entry::new(&item, Event::Continued));
            }
        }
        Ok(())
    }
}
