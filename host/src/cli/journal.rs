//! What this machine remembers of a pipeline's latest runs, for `feedmill report`.
//!
//! It is kept apart from the ledger, since a run may have no database or fail to reach it. Nothing
//! rests on it, so a run never fails for its sake.

use std::io;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};

use super::summary::Summary;
use crate::pipeline::Pipeline;

const KEPT_RUNS: usize = 100;
const KEPT_ERRORS: usize = 100;
const FORMAT: u32 = 1;

/// One run, as one JSON file. A field that a later format adds must have a default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub format: u32,
    pub run: String,
    /// In ticks.
    pub started: i64,
    pub seconds: f64,
    pub failed: bool,
    pub summary: String,
    pub errors: Vec<String>,
    pub sent: Vec<Sent>,
    pub rejects: Vec<Rejected>,
}

/// The rows that one output of a stage sent.
#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub task: String,
    /// Its place in its flow, and its name.
    pub stage: (usize, String),
    pub output: String,
    pub rows: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Rejected {
    pub stage: String,
    pub reason: String,
    pub column: Option<String>,
    pub file: Option<String>,
    pub rows: u64,
    /// The first few.
    pub lines: Vec<u64>,
}

impl Record {
    fn new(summary: &Summary) -> Self {
        let (run, failed, text) = (&summary.engine.run, summary.failed(), summary.text());
        let mut errors = summary.errors();
        errors.truncate(KEPT_ERRORS);
        let report = run.report.lock();
        let mut sent = Vec::new();
        for section in &report.sections {
            sent.extend(report.sent(section).map(|(at, output, rows)| Sent {
                task: section.task.clone(),
                stage: (at, section.stage.clone().unwrap_or_default()),
                output: output.to_owned(),
                rows,
            }));
        }
        let rejects = report.rejects().map(|(kind, rows, lines)| Rejected {
            stage: report.sections[kind.section]
                .stage
                .clone()
                .unwrap_or_default(),
            reason: kind.reason.clone(),
            column: kind.column.clone(),
            file: kind.file.clone(),
            rows,
            lines: lines.iter().copied().collect(),
        });
        Self {
            format: FORMAT,
            run: run.id.clone(),
            started: run.started,
            seconds: summary.took.as_secs_f64(),
            failed,
            summary: text,
            errors,
            sent,
            rejects: rejects.collect(),
        }
    }
}

/// The folder for a pipeline that is a file.
fn folder(pipeline: &Pipeline) -> Option<PathBuf> {
    let file = pipeline.ancestry.first()?;
    let usual = || {
        let user = etcetera::choose_base_strategy().ok()?;
        Some(
            user.state_dir()
                .unwrap_or(user.cache_dir())
                .join("feedmill"),
        )
    };
    let given = std::env::var_os("FEEDMILL_STATE").filter(|it| !it.is_empty());
    let name = twox_hash::XxHash3_128::oneshot(file.as_os_str().as_encoded_bytes());
    Some(
        given
            .map(PathBuf::from)
            .or_else(usual)?
            .join(format!("runs/{name:032x}")),
    )
}

/// Its records, the newest first, as their names sort by time.
fn files(folder: PathBuf) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    files.sort_by(|a, b| b.as_os_str().cmp(a.as_os_str()));
    files
}

pub fn add(summary: &Summary) -> io::Result<()> {
    let Some(folder) = folder(&summary.engine.pipeline) else {
        return Ok(());
    };
    let mut builder = std::fs::DirBuilder::new();
    // An error may quote the data.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&folder)?;
    let record = Record::new(summary);
    std::fs::write(
        folder.join(format!("{}.json", record.run)),
        serde_json::to_vec(&record)?,
    )?;
    files(folder)
        .iter()
        .skip(KEPT_RUNS)
        .try_for_each(std::fs::remove_file)
}

/// The newest first. A record that was cut short is passed over.
pub fn read(pipeline: &Pipeline) -> Vec<Record> {
    let read = |file| serde_json::from_slice(&std::fs::read(file).ok()?).ok();
    folder(pipeline)
        .map(files)
        .into_iter()
        .flatten()
        .filter_map(read)
        .collect()
}
