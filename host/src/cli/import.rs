//! `feedmill import`.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use feedmill_import::{Options, Outcome};
use feedmill_plugin_api::{Error, Explain};
use indexmap::IndexMap;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::{Stop, assignment, print, wrong};
use crate::pipeline::Loader;
use crate::pipeline::mistake::{Mistake, Mistakes, Source};
use crate::registry::Registry;
use crate::run::check::check;

#[derive(clap::Args)]
pub struct Import {
    /// .dtsx files, .ispac files, or folders of projects
    #[arg(required = true, value_name = "PACKAGE")]
    packages: Vec<PathBuf>,
    /// Where to write the pipelines
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// Point every database connection here, and translate names and SQL for it
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// Rewrite the start of paths, such as 'C:\Feeds=feeds'
    #[arg(long = "path", value_name = "FROM=TO", value_parser = assignment)]
    paths: Vec<(String, String)>,
    /// The Windows locale for packages that were saved with a custom one, such as 2057 for en-GB
    #[arg(long, value_name = "LCID")]
    locale: Option<u32>,
    /// Replace files that exist and differ
    #[arg(long)]
    force: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Import {
    pub fn execute(self, registry: &Registry) -> Result<(), Stop> {
        if let Some(url) = &self.to {
            registry.database(url).during(|| "--to").map_err(wrong)?;
        }
        let folder =
            std::fs::create_dir_all(&self.out).and_then(|()| std::path::absolute(&self.out));
        let folder = folder
            .during(|| format!("cannot make {}", self.out.display()))
            .map_err(wrong)?;
        let options = Options {
            out: &self.out,
            to: self.to.as_deref(),
            paths: &self.paths,
            locale: self.locale,
            force: self.force,
            check: &|text| mistakes(registry, folder.clone(), text),
        };
        let outcomes = feedmill_import::import(&self.packages, &options);
        match print(if self.json {
            as_json(&outcomes)
        } else {
            as_text(&outcomes)
        }) {
            Ok(()) | Err(Stop::Unread) => {}
            Err(stop) => return Err(stop),
        }
        let refusal = |outcome: &Outcome| {
            let error = Error::new(outcome.result.as_ref().err()?);
            Some((
                None,
                Mistake::new(
                    0..0,
                    error.during(format!("cannot import {}", outcome.package.display())),
                ),
            ))
        };
        let refusals = Mistakes(outcomes.iter().filter_map(refusal).collect());
        if refusals.0.len() == outcomes.len() {
            return Err(refusals.into());
        }
        if outcomes.iter().all(is_whole) {
            Ok(())
        } else {
            Err(Stop::Reported)
        }
    }
}

/// What `check` finds in a pipeline, each with its line, or 0 if it is in no line of this file.
fn mistakes(registry: &Registry, folder: PathBuf, text: &str) -> Vec<(usize, String)> {
    let loader = Loader {
        registry: registry.clone(),
        given: Vec::new(),
        ancestry: Vec::new(),
    };
    let source = Source {
        name: String::new(),
        folder,
        text: text.to_owned(),
    };
    let found = loader
        .text(source)
        .and_then(|pipeline| check(&Arc::new(pipeline)))
        .err();
    let placed = |(source, Mistake { span, mut error }): (Option<Arc<Source>>, Mistake)| {
        let line = source
            .filter(|it| it.name.is_empty())
            .map_or(0, |it| it.line_of(&span));
        error.pointer = None;
        (line, error.to_string())
    };
    found.into_iter().flat_map(|it| it.0).map(placed).collect()
}

fn is_whole(outcome: &Outcome) -> bool {
    outcome.result.as_ref().is_ok_and(|it| it.todos.is_empty())
}

/// Each kind of to-do, with how many packages have it and how many have no other. Most first.
fn blockers(outcomes: &[Outcome]) -> IndexMap<String, (usize, usize)> {
    let mut blockers = IndexMap::<String, (usize, usize)>::new();
    for imported in outcomes.iter().flat_map(|it| &it.result) {
        let kinds: indexmap::IndexSet<_> = imported.todos.iter().map(|it| it.kind()).collect();
        for kind in &kinds {
            let (all, only) = blockers.entry(kind.clone()).or_default();
            (*all, *only) = (*all + 1, *only + usize::from(kinds.len() == 1));
        }
    }
    blockers.sort_by(|_, a, _, b| b.cmp(a));
    blockers
}

fn as_text(outcomes: &[Outcome]) -> String {
    let mut text = String::new();
    if let [Outcome { result, .. }] = outcomes {
        let Ok(imported) = result else { return text };
        let state = if imported.todos.is_empty() {
            "is whole"
        } else {
            "is not finished"
        };
        let _ = writeln!(text, "{} {state}", imported.pipeline.display());
        text += if imported.todos.is_empty() {
            ""
        } else {
            "\nleft to do:\n"
        };
        for todo in &imported.todos {
            let colon = if todo.place.is_empty() { "" } else { ": " };
            let _ = writeln!(text, "  {}{colon}{}", todo.place, todo.what);
        }
        text += "\nwhat differs on purpose:\n";
        return imported
            .notes
            .iter()
            .fold(text, |text, note| text + "  " + note + "\n");
    }
    let name = |outcome: &Outcome| outcome.package.display().to_string();
    let width = outcomes
        .iter()
        .map(|it| name(it).width())
        .max()
        .unwrap_or(0);
    for outcome in outcomes {
        let state = match outcome.result.as_ref().map(|it| &it.todos[..]) {
            Err(cause) => format!("not imported: {cause}"),
            Ok([]) => "whole".into(),
            Ok(todos) => format!("{} to do, first: {}", todos.len(), todos[0].kind()),
        };
        let _ = writeln!(
            text,
            "{}{}  {state}",
            name(outcome),
            " ".repeat(width - name(outcome).width())
        );
    }
    let whole = outcomes.iter().filter(|it| is_whole(it)).count();
    let _ = writeln!(
        text,
        "\n{whole} of {} packages are whole. Each pipeline starts with what differs on purpose.",
        outcomes.len()
    );
    let blockers = blockers(outcomes);
    text += if blockers.is_empty() {
        ""
    } else {
        "\npackages  only this  left to do\n"
    };
    for (kind, (all, only)) in blockers {
        let _ = writeln!(text, "{all:>8}  {only:>9}  {kind}");
    }
    text
}

fn as_json(outcomes: &[Outcome]) -> String {
    let package = |Outcome { package, result }: &Outcome| {
        let package = package.to_string_lossy();
        match result {
            Err(cause) => json!({ "package": package, "status": "refused", "error": cause }),
            Ok(imported) => {
                let todos = imported
                    .todos
                    .iter()
                    .map(|it| json!({ "place": it.place, "what": it.what }));
                json!({
                    "package": package,
                    "status": if imported.todos.is_empty() { "whole" } else { "unfinished" },
                    "pipeline": imported.pipeline.to_string_lossy(),
                    "todos": todos.collect::<Vec<_>>(),
                    "notes": imported.notes,
                })
            }
        }
    };
    let blocker =
        |(what, (packages, only))| json!({ "what": what, "packages": packages, "only": only });
    let blockers: Vec<_> = blockers(outcomes).into_iter().map(blocker).collect();
    format!(
        "{:#}\n",
        json!({ "packages": outcomes.iter().map(package).collect::<Vec<_>>(), "blockers": blockers })
    )
}
