//! Which ledger will publish a file that is due, should its run not get that far.
//!
//! The file's name tells, so that a later run knows when the ledger in its hands is the one to ask.

use feedmill_plugin_api::prelude::*;

use super::{Event, Ledger, Ledgers, format};
use crate::files::{Change, Claimant, Claims};
use crate::pipeline::passwords::without_passwords;
use crate::run::sessions::Sessions;

impl Ledger {
    /// An address such as `localhost` is another database on each machine. So a ledger also goes
    /// by the run that made its first entry, or until there is one by the machine.
    fn names(&mut self, sessions: &mut Sessions) -> Result<[Claimant; 2]> {
        if self.first_run.is_none() && self.last_entry > 0 {
            let session = sessions.enter(self.session)?;
            self.first_run = format::first_run(&*session, &self.target).during(|| "the ledger")?;
        }
        let database = without_passwords(sessions.identity(self.session));
        let name = |birth: &String| {
            let (folder, target) = (self.paths.folder().display(), &self.target);
            let all = format!("{birth}\0{folder}\0{database}\0{target}");
            Claimant::Ledger(super::key(&all)[0])
        };
        let machine = whoami::hostname().ok();
        let first = machine.as_ref().map_or(Claimant::Unknown, name);
        Ok([self.first_run.as_ref().map_or(first, name), first])
    }
}

impl Ledgers {
    /// The claimant of each of `changes`. A file that was appended to before the pending items
    /// added their rows to it is given to the first of them.
    pub fn claim(&mut self, sessions: &mut Sessions, changes: &[Change]) -> Result<Vec<Claimant>> {
        let mut claimants = vec![Claimant::Run; changes.len()];
        let mut known: Option<(usize, Claimant)> = None;
        for at in 0..self.pending.len() {
            let (ledger, own) = (self.pending[at].0, self.pending[at].1.changes.clone());
            for claimant in claimants.get_mut(own).unwrap_or_default() {
                let name = match known {
                    Some((known, name)) if known == ledger => name,
                    _ => known.insert((ledger, self.name(ledger, sessions)?)).1,
                };
                let is_alone = [Claimant::Run, name].contains(claimant);
                *claimant = if is_alone { name } else { Claimant::Unknown };
            }
        }
        let Some(first) = (self.pending.iter()).position(|it| it.1.event == Event::Loaded) else {
            return Ok(claimants);
        };
        for (at, change) in changes.iter().enumerate() {
            if claimants[at] == Claimant::Run && matches!(change, Change::Append { .. }) {
                claimants[at] = self.name(self.pending[first].0, sessions)?;
                self.pending[first].1.adopted.push(at);
            }
        }
        Ok(claimants)
    }

    fn name(&mut self, at: usize, sessions: &mut Sessions) -> Result<Claimant> {
        self.refresh(at, sessions)?;
        Ok(self.open[at].names(sessions)?[0])
    }

    /// Of each ledger that has just been given files to publish, and so is locked and up to date.
    pub fn claims(&mut self, sessions: &mut Sessions) -> Result<Vec<Claims>> {
        let with_files = self
            .pending
            .iter()
            .filter(|it| !it.1.steps.files.is_empty());
        let ledgers: indexmap::IndexSet<usize> = with_files.map(|it| it.0).collect();
        let mut all = Vec::new();
        for at in ledgers {
            let ledger = &mut self.open[at];
            let changes = ledger.unfinished.values().flat_map(|steps| &steps.files);
            let paths = changes.filter_map(Change::renames).cloned().collect();
            let names = ledger.names(sessions)?;
            if !names.contains(&Claimant::Unknown) {
                all.push(Claims { names, paths });
            }
        }
        Ok(all)
    }
}
