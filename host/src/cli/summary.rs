//! The end of a run, for people and for programs.

use std::sync::Arc;
use std::time::Duration;

use feedmill_plugin_api::ErrorKind;
use indicatif::HumanCount;
use serde_json::{Value as Json, json};

use crate::pipeline::passwords::without_passwords;
use crate::run::report::{Report, Section};
use crate::run::{Engine, Failure, Mode};

pub struct Summary {
    pub engine: Arc<Engine>,
    /// What ended the run, if it did not reach its end.
    pub failure: Option<Failure>,
    pub took: Duration,
}

/// Each task with its own section and then those of its stages, in the order that they began.
fn by_task(report: &Report) -> Vec<(&Section, Vec<&Section>)> {
    let mut tasks: Vec<(&Section, Vec<&Section>)> = Vec::new();
    for section in &report.sections {
        let task = tasks
            .iter_mut()
            .rfind(|(task, _)| task.task == section.task);
        match task.filter(|_| section.stage.is_some()) {
            Some((_, stages)) => stages.push(section),
            None => tasks.push((section, Vec::new())),
        }
    }
    tasks
}

/// A stage's name and, if another of the `stages` has that too, what it reads or writes.
fn label(stage: &Section, stages: &[&Section]) -> String {
    let name = stage.stage.as_deref().unwrap_or_default();
    let is_shared = stages.iter().filter(|it| it.stage == stage.stage).count() > 1;
    match stage.target.as_ref().filter(|_| is_shared) {
        Some(target) => format!("{name} {target}"),
        None => name.to_owned(),
    }
}

/// "1 row read", "2,000 rows read".
fn figure(count: u64, label: &str) -> String {
    let mut words: Vec<&str> = label.split(' ').collect();
    let noun = words
        .iter_mut()
        .take(2)
        .find(|word| word.len() > 3 && word.ends_with('s') && !word.ends_with("ss"));
    if let Some(noun) = noun.filter(|_| count == 1) {
        *noun = &noun[..noun.len() - 1];
    }
    format!("{} {}", HumanCount(count), words.join(" "))
}

fn notes(section: &Section) -> Vec<String> {
    let more = (section.more_notes > 0).then(|| format!("and {} more notes", section.more_notes));
    section
        .notes
        .iter()
        .map(|note| without_passwords(note))
        .chain(more)
        .collect()
}

fn hiding_passwords(value: Json) -> Json {
    match value {
        Json::String(text) => without_passwords(&text).into(),
        Json::Array(values) => values.into_iter().map(hiding_passwords).collect(),
        Json::Object(fields) => {
            let field = |(name, value)| (name, hiding_passwords(value));
            Json::Object(fields.into_iter().map(field).collect())
        }
        other => other,
    }
}

impl Summary {
    pub fn failed(&self) -> bool {
        self.failure.is_some() || !self.engine.run.report.lock().failures.is_empty()
    }

    /// What ended the run, and what it went on from.
    pub fn errors(&self) -> Vec<String> {
        let report = self.engine.run.report.lock();
        let failures = self.failure.iter().chain(&report.failures);
        failures.map(Failure::message).collect()
    }

    pub fn text(&self) -> String {
        let report = self.engine.run.report.lock();
        let figures = |section| {
            report
                .figures(section)
                .map(|(label, count)| figure(count, label))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let mut lines = Vec::new();
        for (task, stages) in by_task(&report) {
            let counted = stages
                .iter()
                .filter(|it| report.figures(it).next().is_some());
            let counted: Vec<_> = counted
                .map(|it| (label(it, &stages), figures(it)))
                .collect();
            let width = counted.iter().map(|it| it.0.chars().count()).max();
            let width = width.unwrap_or(0);
            let line = |(label, figures)| format!("  {label:width$}  {figures}");
            let mut details: Vec<String> = counted.into_iter().map(line).collect();
            let sections = std::iter::once(task).chain(stages);
            details.extend(
                sections
                    .flat_map(notes)
                    .map(|note| format!("  note: {note}")),
            );
            match figures(task) {
                own if !own.is_empty() => lines.push(format!("{}: {own}", task.task)),
                _ if !details.is_empty() => lines.push(format!("{}:", task.task)),
                _ => {}
            }
            lines.extend(details);
        }
        let took = format!("{:.2} s", self.took.as_secs_f64());
        lines.push(match (&self.failure, report.failures.len() as u64) {
            (Some(failure), _) if failure.error.kind == ErrorKind::Cancelled => {
                format!("stopped after {took}; all that was not committed was rolled back")
            }
            (Some(_), _) => {
                format!("failed after {took}; all that was not committed was rolled back")
            }
            (None, failures) => {
                let with =
                    (failures > 0).then(|| format!(", with {}", figure(failures, "failures")));
                let done = format!("done in {took}{}", with.unwrap_or_default());
                match self.engine.run.mode {
                    Mode::Run => done,
                    _ => format!("dry run {done}; nothing was kept"),
                }
            }
        });
        lines.join("\n")
    }

    pub fn json(&self) -> Json {
        let failed = self.failed();
        let report = self.engine.run.report.lock();
        let section = |name: Option<&String>, section: &Section| {
            let counts: serde_json::Map<_, _> = report
                .figures(section)
                .map(|(label, count)| (label.to_owned(), count.into()))
                .collect();
            json!({ "name": name, "counts": counts, "notes": notes(section) })
        };
        let task = |(task, stages): (&Section, Vec<&Section>)| {
            let mut task = section(Some(&task.task), task);
            task["stages"] = stages
                .iter()
                .map(|stage| section(stage.stage.as_ref(), stage))
                .collect();
            task
        };
        let secret = self.engine.pipeline.secret_variables();
        let variables = self.engine.variables.read();
        let variables = variables
            .values()
            .filter(|(name, _)| secret.iter().all(|it| it != name));
        let variables: serde_json::Map<_, _> = variables
            .map(|(name, value)| (name.to_owned(), hiding_passwords(value.to_json())))
            .collect();
        json!({
            "status": if failed { "failed" } else { "ok" },
            "run": self.engine.run.id,
            "seconds": self.took.as_secs_f64(),
            "variables": variables,
            "tasks": by_task(&report).into_iter().map(task).collect::<Json>(),
            "errors": report.failures.iter().chain(&self.failure).map(Failure::json).collect::<Json>(),
        })
    }
}
