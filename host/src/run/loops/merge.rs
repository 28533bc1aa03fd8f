//! Takes many small files through a loop's flow in one run, to the same effect as one by one.

use feedmill_plugin_api::prelude::*;
use foldhash::HashSet;

use super::{Counts, Pass};
use crate::pipeline::{Body, Flow, On, Task};
use crate::run::once::Verdict;
use crate::run::{Failure, Runner};

/// The most files, and bytes where they are known, that go through a flow in one run.
const MERGED_ITEMS: usize = 4096;
const MERGED_BYTES: i64 = 64 << 20;
/// If none of this many items shows that they can be merged, a loop stops asking.
const TRIALS: usize = 16;

/// A loop's body that, while nothing fails, is one flow and then tasks that only move files.
struct Plain<'a> {
    task: &'a Task,
    flow: &'a Flow,
    then: Vec<&'a Task>,
}

impl<'a> Plain<'a> {
    fn of(task: &'a Task) -> Option<Self> {
        let tasks = match &task.body {
            Body::Flow(flow) => {
                return Some(Self {
                    task,
                    flow,
                    then: Vec::new(),
                });
            }
            Body::Tasks(tasks) => tasks,
            _ => return None,
        };
        let (first, rest) = usual_course(tasks)?;
        let mut plain = Self::of(first)?;
        let moves = Effects {
            changes_files: true,
            ..Effects::default()
        };
        // They must not be able to tell that the flow has taken other items too.
        let mut effects = plain.flow.stages.iter().map(|stage| &stage.step.effects);
        let unseen = effects.all(|it| it.sets.is_empty() && it.writes_file.is_none());
        for task in rest {
            let only_moves = matches!(&task.body, Body::Plugin(step) if step.effects == moves);
            plain
                .then
                .push(Some(task).filter(|_| unseen && only_moves && runs_once(task))?);
        }
        Some(plain)
    }
}

/// Whether a task in a loop's body has no loop, no commit and no failure to wait for.
fn runs_once(task: &Task) -> bool {
    task.on == On::Success && task.repeat.is_none() && !task.commit
}

/// What a body of `tasks` runs while nothing fails: its first, if each item runs that once, and the rest.
pub(super) fn usual_course(tasks: &[Task]) -> Option<(&Task, impl Iterator<Item = &Task>)> {
    let (first, rest) = tasks.split_first()?;
    let rest = rest.iter().filter(|task| task.on != On::Failure);
    (runs_once(first) && first.when.is_none()).then_some((first, rest))
}

/// Items that are due, with the skipped ones among them.
struct Group {
    /// Each with the loop's counts before it.
    rows: Vec<(usize, Counts)>,
    paths: Vec<String>,
    /// The item and the counts after them.
    end: (usize, Counts),
}

impl Runner {
    /// How many items to try together, now that one has gone through alone.
    pub(super) fn together(&self, pass: &Pass) -> usize {
        let merges = || {
            let planned = Plain::of(pass.task).and_then(|plain| self.flows.get(&plain.flow.id));
            planned.is_some_and(|planned| planned.lock().merges_items(&pass.foreach.alias))
                || self.lone_task(pass).is_some()
        };
        let tried = pass.next - pass.counts.known - pass.counts.changed - pass.counts.failed;
        match pass.together {
            0 if tried > TRIALS || !merges() => 0,
            0 => 64,
            together => together.max(2),
        }
    }

    /// Takes several items through the loop's body at once. False if the next is to go alone.
    pub(super) fn merged(&mut self, pass: &mut Pass, noun: &str) -> Result<bool, Failure> {
        let Some(plain) = Plain::of(pass.task) else {
            return self.merged_task(pass, noun);
        };
        let mut group = self.gather(pass, plain.flow)?;
        // Variables are to show the last item, which therefore goes alone.
        let ends_alone = self.flows[&plain.flow.id].lock().sets_variables();
        if let Some(last) = group.rows.pop_if(|_| ends_alone) {
            group.end = last;
            group.paths.pop();
        }
        let (count, end) = (group.rows.len(), group.end);
        if count < 2 {
            (pass.next, pass.counts) = group.rows.first().copied().unwrap_or(end);
            return Ok(pass.next == pass.items.len());
        }
        let body = |this: &mut Self, pass: &mut Pass| this.run_group(pass, &plain, group);
        let kept = self.try_together(pass, noun, count, end, body)?;
        Ok(!(kept && ends_alone))
    }

    /// Runs `body` for the next `count` items, which `end` follows. If that fails it is undone, and
    /// fewer are tried next, until the one at fault is alone. True if the work is kept.
    pub(super) fn try_together(
        &mut self,
        pass: &mut Pass,
        noun: &str,
        count: usize,
        end: (usize, Counts),
        body: impl FnOnce(&mut Self, &mut Pass) -> Result<(), Failure>,
    ) -> Result<bool, Failure> {
        let engine = self.engine.clone();
        let (run, variables) = (&engine.run, engine.variables.read().clone());
        let (depth, read) = (run.mark(), run.read.lock().len());
        let ran = body(self, pass);
        run.forget_reads(read);
        match ran {
            Ok(()) => {
                run.release(depth)?;
                run.report.lock().add(pass.section, noun, count as u64);
                (pass.next, pass.counts) = end;
                pass.together = (pass.together * 2).min(MERGED_ITEMS);
                Ok(true)
            }
            Err(failure) if failure.error.kind == ErrorKind::Cancelled => Err(failure),
            Err(mut failure) if run.undo(depth).is_err() => {
                (failure.undone, failure.lost) = (true, true);
                Err(failure)
            }
            Err(_) => {
                engine.variables.write().restore(variables);
                pass.together = (count / 4).max(1);
                Ok(false)
            }
        }
    }

    /// The items from the next on, up to the first that must go alone.
    fn gather(&self, pass: &mut Pass, flow: &Flow) -> Result<Group, Failure> {
        let (mut rows, mut paths, mut keys) = (Vec::new(), Vec::new(), HashSet::default());
        let (mut row, mut counts, mut bytes) = (pass.next, pass.counts, 0);
        while row < pass.items.len() && rows.len() < pass.together && bytes < MERGED_BYTES {
            match pass.verdict(row)? {
                Verdict::Due => {
                    let key = pass
                        .once
                        .as_ref()
                        .map(|once| once.key(&pass.items, row).into_owned());
                    let is_first = key.is_none_or(|key| keys.insert(key));
                    let (alias, items) = (&pass.foreach.alias, &pass.items.table);
                    let found = self
                        .engine
                        .with_record(alias, items, row, || self.flows[&flow.id].lock().paths(0));
                    let Some(path) = found.ok().filter(|found| is_first && found.len() == 1) else {
                        break;
                    };
                    bytes += pass.items.stamp(row).map_or(0, |stamp| stamp.size);
                    paths.extend(path);
                    rows.push((row, counts));
                }
                Verdict::Trouble(_) => break,
                skipped => counts.skip(&skipped),
            }
            row += 1;
        }
        Ok(Group {
            rows,
            paths,
            end: (row, counts),
        })
    }

    fn run_group(&mut self, pass: &mut Pass, plain: &Plain, group: Group) -> Result<(), Failure> {
        let engine = self.engine.clone();
        let changes = || engine.run.transaction.lock().staging.changes().len();
        let first_change = changes();
        let files = self.flow(plain.task, plain.flow, Some(group.paths))?.files;
        // The files that the flow wrote go with the first item.
        let mut own_changes = first_change;
        for ((row, _), (file, rows)) in group.rows.iter().zip(&files) {
            if !plain.then.is_empty() {
                let then = || plain.then.iter().try_for_each(|task| self.task(task));
                engine.with_record(&pass.foreach.alias, &pass.items.table, *row, then)?;
            }
            if let Some(once) = &mut pass.once {
                once.record(&pass.items, *row, file, *rows, own_changes..changes())?;
            }
            own_changes = changes();
        }
        let transaction = engine.run.transaction.lock();
        let put: HashSet<_> = transaction.staging.changes()[first_change..]
            .iter()
            .filter_map(|it| it.target())
            .collect();
        match put.is_empty() || files.iter().all(|(file, _)| !put.contains(&file.place)) {
            true => Ok(()),
            false => Err(Error::new("one item replaces the file of another").into()),
        }
    }
}
