//! Takes up what earlier runs left undone after they had committed an item.

use feedmill_plugin_api::prelude::*;

use super::Remembering;
use super::saved::Resumption;
use crate::pipeline::Task;
use crate::run::ledger::{Entry, Event};
use crate::run::loops::{Ended, Items};
use crate::run::{Failure, Mode, Runner};
use crate::variables::Knowledge;

/// An item whose remaining tasks can run.
struct Unfinished<'a> {
    ledger: usize,
    key: &'a str,
    /// Of one row.
    item: Items,
    /// The id of the first task to run.
    next: usize,
}

impl Runner {
    /// Does what earlier runs left undone after committing their items.
    pub(in crate::run) fn resume(
        &mut self,
        once: &mut Remembering,
        continues: bool,
        section: usize,
    ) -> Result<(), Failure> {
        let engine = self.engine.clone();
        let (run, paths) = (&engine.run, &engine.pipeline.paths);
        if run.mode != Mode::Run {
            return Ok(());
        }
        let mut listed = None;
        for ledger in once.ledgers()? {
            let unfinished = run.transaction.lock().ledgers[ledger].unfinished.clone();
            for (key, steps) in unfinished.into_iter().filter(|(key, _)| once.covers(key)) {
                // Changes to files are the same whoever makes them.
                if steps.tasks.is_some() && !once.began(&steps) {
                    let note = format!("{key} has steps left, for the loop that began it");
                    run.report.lock().note(section, &note);
                    continue;
                }
                for change in &steps.files {
                    let made = change.restore(paths).make(paths);
                    let made = made.during(|| format!("finishing {key}"));
                    made?.inspect(|note| run.report.lock().note(section, note));
                }
                let ended = match steps.tasks {
                    Some(tasks) => {
                        let saved = serde_json::from_value(tasks).map_err(Error::new);
                        let saved = saved.during(|| format!("the ledger's entry for {key}"))?;
                        self.resume_tasks(once, (ledger, &key), saved, &mut listed, continues)?
                    }
                    None => {
                        let entry = Entry::new(&key, Event::Continued);
                        run.transaction.lock().ledgers.add(ledger, entry);
                        Ended::Done
                    }
                };
                match ended {
                    Ended::Done => {
                        let label = "finished from an earlier run";
                        run.report.lock().add_kept(section, label, 1);
                    }
                    Ended::Failed(failure) | Ended::Deferred(failure) => {
                        self.go_on_from(once.task, failure)
                    }
                }
            }
        }
        Ok(())
    }

    /// `listed` keeps the loop's present items, which alone know the fields that are secret.
    fn resume_tasks(
        &mut self,
        once: &Remembering,
        (ledger, key): (usize, &str),
        saved: Resumption,
        listed: &mut Option<Items>,
        continues: bool,
    ) -> Result<Ended, Failure> {
        let (engine, task) = (self.engine.clone(), once.task);
        let next = first_to_run(task, &saved);
        let (mut item, mut lacking) = (Items::new(saved.item.table()?, false), Vec::new());
        if !saved.secret_fields.is_empty() {
            let listed = match listed {
                Some(listed) => listed,
                None => listed.insert(self.items(task, once.foreach)?),
            };
            let alias = &once.foreach.alias;
            match (0..listed.len()).find(|&row| once.key(listed, row) == key) {
                Some(row) => item = listed.keep(|it| Ok::<_, Error>(it == row))?,
                None => {
                    lacking.extend(saved.secret_fields.iter().map(|it| format!("{alias}.{it}")))
                }
            }
        }
        for (name, form, value) in saved.variables {
            let value = Knowledge::Value(value.variable(form)?);
            engine.variables.write().set(&name, value)?;
        }
        // A first value from [variables] must not pass for the one that the item had set.
        let secret = saved.secret_variables.into_iter();
        let firsts: Vec<_> = secret
            .map(|name| (engine.variables.write().take(&name), name))
            .collect();
        let ended = engine.with_record(&once.foreach.alias, &item.table.clone(), 0, || {
            let names = firsts.iter().map(|(_, name)| name.as_str());
            lacking.extend(self.compute_again(task, next, names.collect()));
            let unfinished = Unfinished {
                ledger,
                key,
                item,
                next,
            };
            self.finish(once, unfinished, continues)
        });
        for (first, name) in firsts {
            first.map_or(Ok(()), |it| engine.variables.write().set(&name, it))?;
        }
        let explain = |mut failure: Failure| {
            failure.item.get_or_insert_with(|| key.to_owned());
            let error = &mut failure.error;
            let help = "an earlier run committed this item, and each run tries its remaining tasks until they succeed";
            match (lacking.iter()).find(|name| error.message.contains(&format!("`{name}`"))) {
                Some(name) => {
                    error.help = Some(format!(
                        "{help}. The ledger keeps no secret, such as `{name}`: fetch it after the item's commit, or take it from `env`"
                    ))
                }
                None => drop(error.help.get_or_insert_with(|| help.into())),
            }
            failure
        };
        match ended {
            Ok(Ended::Failed(failure)) => Ok(Ended::Failed(explain(failure))),
            ended => ended.map_err(explain),
        }
    }

    /// Sets those of `names` that a single `set` task before `next` gave. Gives the others.
    fn compute_again(&self, task: &Task, next: usize, mut names: Vec<&str>) -> Vec<String> {
        let all = self.engine.pipeline.all_tasks().into_iter();
        let done = all.filter(|it| (task.id..next).contains(&it.id));
        let sets: Vec<_> = (done.flat_map(Task::own_steps))
            .flat_map(|step| &step.effects.sets)
            .collect();
        for set in &sets {
            if let Assignment::Computed(name, expression) = set
                && names.contains(&name.as_str())
                && sets.iter().filter(|it| it.name() == name).count() == 1
            {
                let mut variables = self.engine.variables.write();
                let parsed = self.engine.parsed(expression);
                let value = parsed.and_then(|it| it.value(&variables.scope()));
                if (value.and_then(|it| variables.set(name, Knowledge::Value(it)))).is_ok() {
                    names.retain(|it| it != name);
                }
            }
        }
        names.into_iter().map(str::to_owned).collect()
    }

    fn finish(
        &mut self,
        once: &Remembering,
        unfinished: Unfinished,
        continues: bool,
    ) -> Result<Ended, Failure> {
        let (engine, task) = (self.engine.clone(), once.task);
        let Unfinished {
            ledger,
            key,
            item,
            next,
        } = unfinished;
        engine.run.during_loop(self.under_way(task, &item), || {
            self.attempt(continues, false, |this| {
                let mut open = once.open(ledger, key.to_owned(), &item, 0, this.loops);
                open.committed = true;
                *engine.run.open_item.lock() = Some(open);
                this.resume_at = Some(next);
                let ran = match next < task.end {
                    true => this.body(task, None),
                    false => Ok(()),
                };
                this.resume_at = None;
                ran.and_then(|()| engine.end_item())
                    .and_then(|()| engine.commit())
            })
        })
    }
}

/// If the loop's tasks have changed since, it goes on from the first that commits.
fn first_to_run(task: &Task, saved: &Resumption) -> usize {
    if saved.of == task.end - task.id {
        return task.id + saved.next;
    }
    let first = task.walk(&|_| true).into_iter().find(|it| it.commits());
    first.map_or(task.end, |it| if it.commit { it.end } else { it.id })
}
