//! The item of a `once` loop that is under way, and the entries that it adds to the ledger.

use feedmill_plugin_api::prelude::*;

use super::Remembering;
use super::saved::{Resumption, Saved, Secrets};
use crate::files::Fingerprint;
use crate::files::windows::folded;
use crate::run::ledger::{Entry, Event, Owner};
use crate::run::loops::Items;
use crate::run::{Engine, Failure, PROGRESS, Runner};

/// The item that is under way.
pub struct OpenItem {
    engine: Arc<Engine>,
    ledger: usize,
    session: usize,
    key: String,
    owner: Owner,
    are_files: bool,
    path: Option<String>,
    fingerprint: Option<Fingerprint>,
    /// How many changes, files and rows the run had before it.
    changes: usize,
    read: usize,
    rows: u64,
    wrote: bool,
    pub(super) committed: bool,
    /// How many loops are under way, with its own.
    loops: usize,
    /// The id of its loop, and of the task to take it up at.
    task: usize,
    next_task: usize,
    item: (Arc<Table>, usize),
}

impl OpenItem {
    /// Refuses a write that would not be committed together with the item's entry.
    pub fn note_write(&mut self, session: usize) -> Result<()> {
        if self.committed || session != self.session {
            return Err(Error::new(
                "under `once`, an item writes only to the database of its ledger, and only before its first commit",
            ));
        }
        self.wrote = true;
        Ok(())
    }

    /// Of its file as it was read, or else as it was before anything outside the run could change it.
    fn fingerprint(&mut self) -> Result<Option<Fingerprint>> {
        let Some(path) = &self.path else {
            return Ok(None);
        };
        let place = self.engine.pipeline.paths.resolve(path);
        let read = self.engine.run.read.lock();
        let read_last = read
            .iter()
            .skip(self.read)
            .rfind(|file| folded(&file.place) == folded(&place))
            .cloned();
        drop(read);
        self.fingerprint = Some(match (read_last, self.fingerprint) {
            (Some(file), _) => file.fingerprint()?,
            (None, Some(earlier)) => earlier,
            (None, None) => self.engine.fingerprint(path)?,
        });
        Ok(self.fingerprint)
    }

    fn add_entry(&mut self, resumption: Option<Resumption>) -> Result<()> {
        let mut entry = Entry::new(
            &self.key,
            if self.committed {
                Event::Continued
            } else {
                Event::Loaded
            },
        );
        if !self.committed {
            entry.fingerprint = self.fingerprint()?;
            entry.rows = Some(PROGRESS.rows() - self.rows);
        }
        entry.steps.owner = Some(self.owner);
        entry.steps.tasks = resumption
            .map(serde_json::to_value)
            .transpose()
            .map_err(Error::new)?;
        let mut transaction = self.engine.run.transaction.lock();
        entry.changes = self.changes..transaction.staging.changes().len();
        transaction.ledgers.add(self.ledger, entry);
        Ok(())
    }

    fn resumption(&self) -> Result<Resumption> {
        let tasks = self.engine.pipeline.all_tasks();
        let task = tasks
            .iter()
            .find(|task| task.id == self.task)
            .ok_or_else(crate::variables::needs_data)?;
        let secrets = Secrets::new(&self.engine);
        let (mut variables, mut secret_variables) = (Vec::new(), Vec::new());
        let present = self.engine.variables.read();
        for (name, value) in present.values().filter(|(name, _)| task.sets(name)) {
            match Saved::of_variable(name, value, &secrets)? {
                Some((form, saved)) => variables.push((name.to_owned(), form, saved)),
                None => secret_variables.push(name.to_owned()),
            }
        }
        let (table, row) = &self.item;
        let mut item = Saved::new(table, *row..row + 1);
        // A file's fields say no more than its path, which is its key.
        let secret_fields = match self.are_files {
            true => Vec::new(),
            false => item.withhold(&secrets),
        };
        Ok(Resumption {
            of: task.end - task.id,
            next: self.next_task - self.task,
            item,
            variables,
            secret_fields,
            secret_variables,
        })
    }
}

impl Remembering<'_> {
    pub fn begin(&mut self, items: &Items, row: usize, loops: usize) -> Result<(), Failure> {
        let ledger = self.ledger(items, row)?;
        let open = self.open(ledger, self.key(items, row).into_owned(), items, row, loops);
        *self.engine.run.open_item.lock() = Some(open);
        Ok(())
    }

    pub(super) fn open(
        &self,
        ledger: usize,
        key: String,
        items: &Items,
        row: usize,
        loops: usize,
    ) -> OpenItem {
        let run = &self.engine.run;
        let (changes, read) = (
            run.transaction.lock().staging.changes().len(),
            run.read.lock().len(),
        );
        OpenItem {
            engine: self.engine.clone(),
            ledger,
            session: self.session,
            key,
            owner: self.owner,
            are_files: self.foreach.effects().lists_files,
            path: items.path(row).map(str::to_owned),
            fingerprint: None,
            changes,
            read,
            rows: PROGRESS.rows(),
            wrote: false,
            committed: false,
            loops,
            task: self.task.id,
            next_task: self.task.id,
            item: (items.table.clone(), row),
        }
    }
}

impl Engine {
    /// Notes the open item as done.
    pub(in crate::run) fn end_item(&self) -> Result<(), Failure> {
        let item = self.run.open_item.lock().take();
        Ok(item.map_or(Ok(()), |mut item| item.add_entry(None))?)
    }

    /// Before a commit inside an item: notes how far it has come, if it has done what must not be
    /// done again.
    pub(in crate::run) fn record_progress(&self) -> Result<()> {
        let mut open = self.run.open_item.lock();
        let Some(item) = open.as_mut() else {
            return Ok(());
        };
        let has_changes = self.run.transaction.lock().staging.changes().len() > item.changes;
        if item.wrote || item.committed || has_changes {
            let resumption = item.resumption()?;
            item.add_entry(Some(resumption))?;
            item.committed = true;
        } else {
            item.fingerprint()?;
        }
        item.changes = 0;
        Ok(())
    }
}

impl Runner {
    /// Notes that the open item would be taken up at `task`. A loop or a pipeline inside the item
    /// is taken up from its start.
    pub(in crate::run) fn reach(&self, task: usize) {
        if let Some(item) = &mut *self.engine.run.open_item.lock()
            && Arc::ptr_eq(&item.engine, &self.engine)
            && item.loops == self.loops
        {
            item.next_task = task;
        }
    }
}
