//! Refuses loops that could not keep the promises of `once`, and works out when one may commit.

use feedmill_plugin_api::Error;

use super::lift::Lifter;
use super::{Body, Foreach, On, Once, Over, Pipeline, Span, Step, Task};

pub fn apply(lifter: &mut Lifter) {
    let pipeline = &lifter.pipeline;
    let (mut mistakes, mut early) = (Vec::new(), Vec::new());
    for task in pipeline.all_tasks() {
        let Some(foreach) = task.foreach() else {
            continue;
        };
        let mut rule = Rule {
            pipeline,
            task,
            foreach,
            mistakes: &mut mistakes,
        };
        rule.order_is_stated();
        if let Some(once) = &foreach.once {
            rule.one_connection(once);
            rule.no_write_after_a_commit(task, &mut false);
            rule.each_run_has_its_own_files();
            rule.items_are_whole();
            early.extend(rule.commits_early(once).then_some(task.id));
        }
    }
    allow_early_commits(&mut lifter.pipeline.tasks, &early);
    for (span, error) in mistakes {
        lifter.wrong_at(&span, error);
    }
}

fn allow_early_commits(tasks: &mut [Task], early: &[usize]) {
    for task in tasks {
        if let Some(Over::Items(foreach)) = task.repeat.as_mut().map(|repeat| &mut repeat.over)
            && let Some(once) = &mut foreach.once
        {
            once.commits_early = early.contains(&task.id);
        }
        if let Body::Tasks(inner) = &mut task.body {
            allow_early_commits(inner, early);
        }
    }
}

/// The rules for one loop.
struct Rule<'a> {
    pipeline: &'a Pipeline,
    task: &'a Task,
    foreach: &'a Foreach,
    mistakes: &'a mut Vec<(Span, Error)>,
}

impl Rule<'_> {
    /// Blames a key of `step` or, if that is in another pipeline, the loop.
    fn wrong(&mut self, step: Option<&Step>, key: &str, error: Error) {
        let tasks = self.pipeline.all_tasks();
        let here = |step: &&Step| {
            tasks
                .iter()
                .flat_map(|task| task.own_steps())
                .any(|it| std::ptr::eq(&**it, *step))
        };
        let span = match step.filter(here) {
            Some(step) => self
                .pipeline
                .source
                .place(&step.node, &error.clone().key(key)),
            None => {
                let node = &self.task.node;
                node.get(key)
                    .or(node.get("once"))
                    .unwrap_or(node)
                    .span
                    .clone()
            }
        };
        self.mistakes.push((span, error));
    }

    fn order_is_stated(&mut self) {
        let enumerator = self.foreach.enumerator();
        let matters = |step: &&std::sync::Arc<Step>| {
            step.effects
                .database
                .as_ref()
                .is_some_and(|it| it.order_matters)
        };
        if enumerator.plugin.manifest.name == "files"
            && enumerator.node.get("order").is_none()
            && self.task.usual_steps().iter().any(matters)
        {
            let error = Error::new(
                "the order of these files decides what the table holds, so the loop must state it",
            );
            self.wrong(
                None,
                "foreach",
                error.help(r#"add order = "modified" or order = "name", for example"#),
            );
        }
    }

    fn one_connection(&mut self, once: &Once) {
        let ledger = once.connection.node.as_text().unwrap_or_default();
        for step in self.task.usual_steps() {
            if let Some(other) = step
                .writes()
                .filter(|it| !self.pipeline.may_be_one(it, ledger))
            {
                let error = Error::new(format!(
                    "under `once` a loop writes only where its ledger is: a crash between the commits of `{other}` and `{ledger}` would repeat rows"
                ));
                self.wrong(
                    Some(step),
                    "connection",
                    error.help("give each connection a loop of its own"),
                );
            }
        }
    }

    /// `committed` says whether a commit point has come before `task` in the item.
    fn no_write_after_a_commit(&mut self, task: &Task, committed: &mut bool) {
        let inside = !std::ptr::eq(task, self.task);
        // A repeat puts its first steps after its last, and an interrupted pipeline is resumed whole.
        if (inside && task.repeat.is_some()) || matches!(task.body, Body::Pipeline(_)) {
            let all = task.walk(&|inner| inner.on != On::Failure);
            *committed |= all[1..].iter().any(|inner| inner.commits());
        }
        for step in task.own_steps() {
            *committed |= step.effects.outside_transaction;
            if *committed && step.writes().is_some() {
                let error = Error::new("under `once`, an item cannot write to a database after a commit point")
                    .help("`process`, `mail`, `commit = true` and `transaction = false` commit: put them after the item's writes and outside any inner loop or pipeline that writes, or in a loop of their own");
                self.wrong(Some(step), "use", error);
            }
        }
        for inner in task.inner().iter().filter(|inner| inner.on != On::Failure) {
            self.no_write_after_a_commit(inner, committed);
        }
        *committed |= task.commit;
    }

    /// Whether the path of a step's output file names `what`, directly or as one of its fields.
    fn path_uses(step: &Step, what: &str) -> bool {
        let names = step.keys.names().into_iter();
        let mut names = names.filter(|name| {
            step.effects
                .writes_file
                .as_ref()
                .is_some_and(|path| path.contains(name))
        });
        names.any(|name| name == what || name.split('.').next() == Some(what))
    }

    fn output_files(&self) -> Vec<&Step> {
        let steps = self.task.usual_steps().into_iter().map(|step| &**step);
        steps.filter(|step| step.writes_file()).collect()
    }

    fn each_run_has_its_own_files(&mut self) {
        let (alias, task) = (&self.foreach.alias, self.task);
        let in_child = task
            .walk(&|_| true)
            .iter()
            .any(|it| matches!(it.body, Body::Pipeline(_)));
        for step in task.usual_steps() {
            let shared = self
                .output_files()
                .iter()
                .any(|it| std::ptr::eq(*it, &**step))
                && !Self::path_uses(step, alias)
                && !Self::path_uses(step, "run.id");
            // Another pipeline gets the item through its params. The run refuses to overwrite.
            if shared && !in_child && !step.effects.appends {
                let error = Error::new(
                    "under `once`, a later run would overwrite this file with its own rows",
                )
                .help(format!("put ${{{alias}.…}} or ${{run.id}} in the path"));
                self.wrong(Some(step), "path", error);
            }
        }
    }

    fn items_are_whole(&mut self) {
        for inner in &self.task.walk(&|inner| inner.on != On::Failure)[1..] {
            let cause = match &inner.repeat {
                _ if inner.once().is_some() => "has `once` itself",
                Some(repeat) if repeat.continues => {
                    "goes on after a failure, which no later run would make up for"
                }
                _ => continue,
            };
            let error = Error::new(format!(
                "`once` remembers whole items, but `{}` inside this loop {cause}",
                inner.name
            ));
            self.wrong(
                None,
                "once",
                error.help("put `once` on the inner loop alone"),
            );
        }
    }

    fn commits_early(&self, once: &Once) -> bool {
        let ledger = once.connection.node.as_text().unwrap_or_default();
        let usual = self
            .pipeline
            .tasks
            .iter()
            .filter(|task| task.on != On::Failure && task.id != self.task.id);
        let outside = |task: &Task| task.on != On::Failure && !std::ptr::eq(task, self.task);
        // A later `assert` is there to undo the loop.
        let later = self.pipeline.all_tasks().into_iter();
        let is_judged = later
            .filter(|task| task.id >= self.task.end && task.on != On::Failure)
            .flat_map(Task::usual_steps)
            .any(|step| step.plugin.manifest.name == "assert");
        let writes = |task: &Task| {
            let mut written = task
                .own_steps()
                .into_iter()
                .filter_map(|step| step.writes());
            task.is_opaque() || written.any(|it| self.pipeline.may_be_one(it, ledger))
        };
        let shared_file = self
            .output_files()
            .iter()
            .any(|step| !Self::path_uses(step, &self.foreach.alias));
        // The pipeline that runs this one has tasks outside the loop too.
        self.pipeline.ancestry.len() < 2
            && !shared_file
            && !is_judged
            && !usual.flat_map(|task| task.walk(&outside)).any(writes)
    }
}
