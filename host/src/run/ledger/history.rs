//! Reads and edits the ledgers of a pipeline's loops, outside a run.

use feedmill_plugin_api::prelude::*;

use super::format::{self, Entry, Event};
use crate::pipeline::Task;
use crate::run::once::plain_path;
use crate::run::{Engine, Failure};

impl Engine {
    /// The sessions and targets that `loops` have entries under.
    fn targets(&self, loops: &[&Task]) -> Result<Vec<(usize, String)>, Failure> {
        let mut found = Vec::new();
        for once in loops.iter().filter_map(|task| task.once()) {
            let at = self.connect(&self.text(&once.connection)?)?;
            let session = self.run.transaction.lock().sessions.enter(at)?;
            let exact = self.text(&once.target).ok();
            let is_its = |target: &String| {
                exact.as_ref().map_or_else(
                    || once.target.setting.may_give(target),
                    |exact| exact == target,
                )
            };
            for target in format::targets(&*session)?.into_iter().filter(is_its) {
                if !found.contains(&(at, target.clone())) {
                    found.push((at, target));
                }
            }
        }
        Ok(found)
    }

    pub fn history(&self, loops: &[&Task]) -> Result<Vec<Table>, Failure> {
        let history = |(at, target): (usize, String)| {
            format::history(&*self.run.transaction.lock().sessions.enter(at)?, &target)
        };
        let entries = self
            .targets(loops)?
            .into_iter()
            .map(history)
            .collect::<Result<_>>();
        self.run.roll_back();
        Ok(entries?)
    }

    /// Forgets `items`, or all, and gives how many. If one of them is not known, none is forgotten.
    pub fn forget(&self, loops: &[&Task], items: Option<&Vec<String>>) -> Result<usize, Failure> {
        let wanted: Option<Vec<_>> = items.map(|items| {
            items
                .iter()
                .map(|item| format::veiled(plain_path(item)))
                .collect()
        });
        let mut remembered = indexmap::IndexSet::new();
        for (at, target) in self.targets(loops)? {
            let it = &mut *self.run.transaction.lock();
            let ledger = it.ledgers.find(at, &target, &self.pipeline.paths);
            it.ledgers.refresh(ledger, &mut it.sessions)?;
            let history = format::history(&*it.sessions.enter(at)?, &target)?;
            let column = find_column(&history.columns, "item")?;
            for item in (0..history.rows.rows()).map(|row| history.value(column, row).to_string()) {
                if it.ledgers[ledger].loaded(&item).is_none()
                    || it.ledgers.is_pending(ledger, &item)
                {
                    continue;
                }
                if wanted
                    .as_ref()
                    .is_none_or(|wanted| wanted.iter().any(|it| *it == item))
                {
                    it.ledgers.add(ledger, Entry::new(&item, Event::Forgotten));
                }
                remembered.insert(item);
            }
        }
        if let Some(unknown) = wanted
            .iter()
            .flatten()
            .find(|item| !remembered.contains(&***item))
        {
            let error = Error::new(format!(
                "the ledger does not remember {unknown}, so nothing was forgotten"
            ));
            return Err(match remembered
                .iter()
                .find(|item| item.ends_with(&**unknown) || unknown.ends_with(&**item))
            {
                Some(near) => error.help(format!("did you mean {near}?")),
                None => error.help("`feedmill history` shows the items"),
            }
            .into());
        }
        let forgotten = self.run.transaction.lock().ledgers.pending();
        self.commit().map(|()| forgotten)
    }
}
