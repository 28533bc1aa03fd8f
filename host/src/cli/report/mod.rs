//! `feedmill report`: one page on a pipeline's recent runs.

mod diagram;
mod page;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use feedmill_plugin_api::{Explain, Result, Table, find_column};
use indexmap::IndexMap;

use super::journal::{self, Record};
use super::{PipelineArgs, Stop};
use crate::pipeline::Pipeline;
use crate::registry::Registry;
use crate::run::{Engine, Failure, Mode, log};

/// The most items of one run that the page names.
const SHOWN_ITEMS: usize = 200;

#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    pipeline: PipelineArgs,
    /// The page to write
    #[arg(long, value_name = "FILE.html")]
    out: PathBuf,
    /// How many runs to show
    #[arg(long, default_value_t = 30)]
    runs: usize,
}

/// What is known of one run: from this machine's journal, from the ledger, or from both.
#[derive(Default)]
struct Run {
    record: Option<Record>,
    /// In ticks.
    time: i64,
    items: u64,
    item_rows: u64,
    /// The first of its items, each with its table or label and its rows.
    shown: Vec<(String, String, u64)>,
}

impl Report {
    pub fn execute(self, registry: Registry) -> Result<(), Stop> {
        let pipeline = self.pipeline.load(registry)?;
        let mut runs: IndexMap<String, Run> = IndexMap::new();
        for record in journal::read(&pipeline) {
            let (id, time) = (record.run.clone(), record.started);
            runs.insert(
                id,
                Run {
                    record: Some(record),
                    time,
                    ..Run::default()
                },
            );
        }
        // The page matters most when the database is down, so that does not stop it.
        let ledger = ledger(&pipeline).and_then(|tables| {
            Ok(tables
                .iter()
                .try_for_each(|table| add_items(&mut runs, table))?)
        });
        ledger.as_ref().err().into_iter().for_each(log::failure);
        runs.sort_by_key(|_, run| std::cmp::Reverse(run.time));
        runs.truncate(self.runs);
        let page = page::Page {
            pipeline: &pipeline,
            runs: &runs,
            trouble: ledger.as_ref().err(),
        };
        std::fs::write(&self.out, page.to_string())
            .during(|| format!("cannot write {}", self.out.display()))?;
        log::info(&format!("wrote {}", self.out.display()));
        ledger.map_err(|_| Stop::Reported)
    }
}

fn ledger(pipeline: &Arc<Pipeline>) -> Result<Vec<Table>, Failure> {
    Engine::declared(pipeline, Mode::Rehearse)?.history(&pipeline.all_tasks())
}

fn add_items(runs: &mut IndexMap<String, Run>, history: &Table) -> Result<()> {
    let at = |name| find_column(&history.columns, name);
    let (event, id, recorded) = (at("event")?, at("run")?, at("recorded")?);
    let (item, target, row_count) = (at("item")?, at("target")?, at("row_count")?);
    for row in 0..history.rows.rows() {
        let value = |column| history.value(column, row);
        if value(event).as_text() != Some("loaded") {
            continue;
        }
        let time = value(recorded).as_i64().unwrap_or_default();
        let run = runs.entry(value(id).to_string()).or_insert(Run {
            time,
            ..Run::default()
        });
        let rows = value(row_count).as_i64().unwrap_or_default() as u64;
        (run.items, run.item_rows) = (run.items + 1, run.item_rows + rows);
        if run.shown.len() < SHOWN_ITEMS {
            run.shown
                .push((value(item).to_string(), value(target).to_string(), rows));
        }
    }
    Ok(())
}

/// Text that stays text inside HTML or SVG.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            _ => fmt::Write::write_char(f, character),
        })
    }
}
