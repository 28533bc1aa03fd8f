//! `once`: which of a loop's items are due.

mod item;
mod owner;
mod resume;
mod saved;

use std::borrow::Cow;

use feedmill_plugin_api::prelude::*;

pub use self::item::OpenItem;
use super::ledger::{self, Entry, Event, Loaded, Owner};
use super::loops::Items;
use super::{Engine, Failure};
use crate::files::windows::ordinary;
use crate::files::{Fingerprint, InputFile};
use crate::pipeline::passwords::without_passwords;
use crate::pipeline::{Changed, Foreach, Once, Task};

pub enum Verdict {
    Due,
    Known,
    /// Known with other content, and to be skipped.
    Changed,
    Trouble(Error),
}

/// The ledger's side of one loop.
pub struct Remembering<'a> {
    engine: Arc<Engine>,
    task: &'a Task,
    foreach: &'a Foreach,
    once: &'a Once,
    session: usize,
    /// Unless the target depends on the item.
    ledger: Option<usize>,
    /// The ledgers whose table has been looked for.
    checked: Vec<usize>,
    /// The items of the loops around this one, which tell apart items that are not files.
    context: String,
    owner: Owner,
}

impl<'a> Remembering<'a> {
    pub fn new(
        engine: &Arc<Engine>,
        task: &'a Task,
        foreach: &'a Foreach,
        once: &'a Once,
    ) -> Result<Self, Failure> {
        if engine.run.open_item.lock().is_some() {
            return Err(engine.failure(
                &task.node,
                Error::new("a `once` loop cannot run inside another").key("once"),
            ));
        }
        let connection = engine.text(&once.connection)?;
        let session = engine
            .connect(&connection)
            .map_err(|error| engine.failure(&once.connection.node, error))?;
        let variables = engine.variables.read();
        let context = discreet(variables.outer_items());
        let of_item = |name: &&str| name.split('.').next() == Some(&foreach.alias);
        drop(variables);
        let mut this = Self {
            engine: engine.clone(),
            task,
            foreach,
            once,
            session,
            ledger: None,
            checked: Vec::new(),
            context,
            owner: owner::of(engine, task),
        };
        if !once.target.setting.names().iter().any(of_item) {
            this.ledger = Some(this.find(&engine.text(&once.target)?));
        }
        Ok(this)
    }

    fn find(&self, target: &str) -> usize {
        self.engine.run.transaction.lock().ledgers.find(
            self.session,
            target,
            &self.engine.pipeline.paths,
        )
    }

    /// The item's ledger, locked and up to date.
    fn ledger(&mut self, items: &Items, row: usize) -> Result<usize, Failure> {
        let ledger = match self.ledger {
            Some(ledger) => ledger,
            None => self.find(&self.engine.with_record(
                &self.foreach.alias,
                &items.table,
                row,
                || self.engine.text(&self.once.target),
            )?),
        };
        self.refresh(ledger)?;
        Ok(ledger)
    }

    fn refresh(&mut self, ledger: usize) -> Result<(), Failure> {
        let it = &mut *self.engine.run.transaction.lock();
        it.ledgers.refresh(ledger, &mut it.sessions)?;
        if self.once.target_is_table && !self.checked.contains(&ledger) {
            self.checked.push(ledger);
            let (table, items) = (
                &it.ledgers[ledger].target,
                it.ledgers[ledger].items_with_rows(),
            );
            // An earlier task of this run may have dropped it on purpose.
            if items > 0
                && !it.sessions.is_written(self.session)
                && it.sessions.enter(self.session)?.describe(table)?.is_none()
            {
                let error = Error::new(format!(
                    "the table {table} is gone, but the ledger remembers {items} items as loaded into it"
                ));
                let name = &self.engine.pipeline.source.name;
                let error = error.help(format!("bring the table back, or let them load again with `feedmill forget {name} --all`"));
                return Err(self.engine.failure(&self.task.node, error.key("once")));
            }
        }
        Ok(())
    }

    /// What the ledger calls an item.
    pub fn key<'b>(&self, items: &'b Items, row: usize) -> Cow<'b, str> {
        ledger::veiled(self.identity(items, row))
    }

    /// What tells an item from all others, and settles its shard.
    fn identity<'b>(&self, items: &'b Items, row: usize) -> Cow<'b, str> {
        match items.path(row) {
            Some(path) => plain_path(path),
            None => format!("{}{}", self.context, discreet(items.fields(row))).into(),
        }
    }

    /// Without the items of other shards, and those past its `limit` of new ones.
    pub fn own_share(&mut self, mut items: Items) -> Result<Items, Failure> {
        let shard = self.engine.run.transaction.lock().ledgers.shard;
        if let Some(shard) = shard {
            items = items.keep(|row| Ok::<_, Error>(shard.takes(&self.identity(&items, row))))?;
        }
        let Some(limit) = &self.once.limit else {
            return Ok(items);
        };
        let (mut left, mut end) = (self.engine.count(limit)?, 0);
        while left > 0 && end < items.len() {
            left -= u64::from(!self.knows(&items, end)?);
            end += 1;
        }
        items.hold_back(&self.engine, end..items.len());
        items.keep(|row| Ok(row < end))
    }

    /// What the ledger knows of an item. One that this transaction has seen has no fingerprint.
    fn lookup(&mut self, items: &Items, row: usize) -> Result<(usize, Option<Loaded>), Failure> {
        let (ledger, key) = (self.ledger(items, row)?, self.key(items, row));
        let ledgers = &self.engine.run.transaction.lock().ledgers;
        let pending = ledgers.is_pending(ledger, &key).then_some(Loaded {
            fingerprint: None,
            has_rows: false,
        });
        Ok((ledger, pending.or_else(|| ledgers[ledger].loaded(&key))))
    }

    pub fn knows(&mut self, items: &Items, row: usize) -> Result<bool, Failure> {
        Ok(self.lookup(items, row)?.1.is_some())
    }

    pub fn verdict(&mut self, items: &Items, row: usize) -> Result<Verdict, Failure> {
        let (ledger, Some(loaded)) = self.lookup(items, row)? else {
            return Ok(Verdict::Due);
        };
        let Some(((then, now), path)) = loaded
            .fingerprint
            .zip(items.stamp(row))
            .zip(items.path(row))
        else {
            return Ok(Verdict::Known);
        };
        if then.stamp == now {
            return Ok(Verdict::Known);
        }
        if then.stamp.size == now.size || self.once.changed == Changed::Fail {
            match self.engine.fingerprint(path) {
                Ok(now) if now.hash == then.hash && now.stamp.size == then.stamp.size => {
                    let entry = Entry {
                        fingerprint: Some(now),
                        ..Entry::new(&self.key(items, row), Event::Touched)
                    };
                    self.engine
                        .run
                        .transaction
                        .lock()
                        .ledgers
                        .add(ledger, entry);
                    return Ok(Verdict::Known);
                }
                Err(error) if self.once.changed != Changed::Skip => {
                    return Ok(Verdict::Trouble(error));
                }
                _ => {}
            }
        }
        Ok(match self.once.changed {
            Changed::Load => Verdict::Due,
            Changed::Skip => Verdict::Changed,
            Changed::Fail => Verdict::Trouble(Error::new("it has changed since it was loaded").file(path).help(
                r#"say changed = "load" to add its rows again or changed = "skip" to leave it, or run `feedmill forget` for it"#,
            )),
        })
    }

    /// Emptying a table for a new item would lose the rows of those that are skipped.
    pub fn refuse_several_replacements(&mut self, items: &Items) -> Result<(), Failure> {
        let mut ledgers = Vec::new();
        for row in 0..items.len() {
            let ledger = self.ledger(items, row)?;
            if ledgers.contains(&ledger) {
                let error = Error::new(format!(
                    "under `once`, `replace` takes a single item for a table, and this loop has {}",
                    items.len()
                ));
                let error =
                    error.help("leave out `once`, or pick one item with `order` and `limit = 1`");
                return Err(self.engine.failure(&self.task.node, error.key("once")));
            }
            ledgers.push(ledger);
        }
        Ok(())
    }

    /// Since when an item has been left for later, which is now if this is the first time.
    pub fn wait_for(&mut self, items: &Items, row: usize) -> Result<i64, Failure> {
        let (ledger, key) = (self.ledger(items, row)?, self.key(items, row));
        let ledgers = &mut self.engine.run.transaction.lock().ledgers;
        Ok(ledgers[ledger].waiting_since(&key).unwrap_or_else(|| {
            ledgers.add(ledger, Entry::new(&key, Event::Waiting));
            super::now()
        }))
    }

    /// Notes an item whose `rows` came from `file`, in one run of a flow with other items' rows.
    pub fn record(
        &mut self,
        items: &Items,
        row: usize,
        file: &Arc<InputFile>,
        rows: u64,
        changes: std::ops::Range<usize>,
    ) -> Result<(), Failure> {
        let fingerprint = items.path(row).map(|path| {
            if path == file.path {
                file.fingerprint()
            } else {
                self.engine.fingerprint(path)
            }
        });
        let ledger = self.ledger(items, row)?;
        let it = &mut *self.engine.run.transaction.lock();
        let mut entry = Entry::new(&self.key(items, row), Event::Loaded);
        entry.steps.owner = Some(self.owner);
        it.ledgers.add(
            ledger,
            Entry {
                fingerprint: fingerprint.transpose()?,
                rows: Some(rows),
                changes,
                ..entry
            },
        );
        Ok(())
    }

    /// The ledgers that this loop may have entries in.
    pub fn ledgers(&mut self) -> Result<Vec<usize>, Failure> {
        let ledgers = match self.ledger {
            Some(ledger) => vec![ledger],
            None => {
                let session = self
                    .engine
                    .run
                    .transaction
                    .lock()
                    .sessions
                    .enter(self.session)?;
                let targets = ledger::targets(&*session)?;
                let targets = targets
                    .iter()
                    .filter(|target| self.once.target.setting.may_give(target));
                targets.map(|target| self.find(target)).collect()
            }
        };
        let it = &mut *self.engine.run.transaction.lock();
        ledgers
            .iter()
            .try_for_each(|ledger| it.ledgers.refresh(*ledger, &mut it.sessions))?;
        Ok(ledgers)
    }
}

/// Fields without their passwords. A short hash still tells apart items that differ in no more.
fn discreet(fields: String) -> String {
    match without_passwords(&fields) {
        hidden if hidden == fields => fields,
        hidden => format!(
            "{hidden}#{:08x}",
            twox_hash::XxHash3_128::oneshot(fields.as_bytes()) as u32
        ),
    }
}

/// A path without the spellings that make no difference: `./`, `//`, and on Windows `\` and `\\?\`.
pub fn plain_path(path: &str) -> Cow<'_, str> {
    let path: Cow<str> = if cfg!(windows) {
        ordinary(path).replace('\\', "/").into()
    } else {
        path.into()
    };
    if !path.starts_with("./")
        && !path.contains("/./")
        && !path.get(1..).is_some_and(|rest| rest.contains("//"))
    {
        return path;
    }
    let root = &path[..path.len() - path.trim_start_matches('/').len()];
    let names: Vec<&str> = path
        .split('/')
        .filter(|name| !["", "."].contains(name))
        .collect();
    format!("{root}{}", names.join("/")).into()
}

impl Engine {
    /// Of the file that is at `path` now, whatever the run has queued for it.
    fn fingerprint(&self, path: &str) -> Result<Fingerprint> {
        let place = self.pipeline.paths.resolve(path);
        let opened = match place.exists() {
            true => InputFile::open(path, place, Some(&self.run.settling), Origin(0)),
            false => self.open(path, Origin(0)),
        };
        opened?.0.fingerprint()
    }
}
