//! `feedmill run --watch`: a new run whenever files arrive.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use feedmill_plugin_api::Result;
use feedmill_plugin_api::names::ASIDE_SUFFIX;
use notify::event::{ModifyKind, RenameMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use super::run::Options;
use super::{Stop, journal};
use crate::pipeline::{Foreach, Pipeline, Task};
use crate::run::{interrupt, log};

/// Files tend to come in bursts, which one run should take together.
const GATHERING: Duration = Duration::from_millis(200);
/// A writer's closing of a file goes unreported on some systems.
const WHILE_DEFERRED: Duration = Duration::from_secs(2);
/// While one failure lasts the wait starts at a second and doubles up to this, so that a database is found
/// soon after its restart, and a bad file does not raise an alarm every few seconds.
const LONGEST_RETRY: Duration = Duration::from_secs(15 * 60);

/// Runs until a signal, which is a success.
pub fn watch(pipeline: &Arc<Pipeline>, options: &Options, rescan: Duration) -> Result<(), Stop> {
    let (mut arrivals, mut last) = (Arrivals::new(pipeline), (None, Duration::ZERO));
    let mut noted = Vec::new();
    log::info("watching; Ctrl-C stops");
    loop {
        arrivals.seen.store(false, Relaxed);
        let summary = options.pass(pipeline);
        let run = &summary.engine.run;
        let (found_work, advanced, deferred) = {
            let report = run.report.lock();
            (report.found_work, report.advanced, report.deferred)
        };
        let errors = summary.errors();
        if found_work || summary.failed() {
            // One night's outage must not push all other runs out of the report.
            if advanced || errors.is_empty() || errors != noted {
                drop(journal::add(&summary));
            }
            let began = format!(" (began {})", pipeline.local_time(run.started));
            options.report(&summary, &began)?;
        }
        noted = errors;
        let cause = summary
            .failure
            .as_ref()
            .map(|failure| failure.error.to_string());
        let wait = match &cause {
            Some(_) if cause == last.0 => LONGEST_RETRY.min(last.1 * 2),
            Some(_) => Duration::from_secs(1),
            None if deferred => rescan.min(WHILE_DEFERRED),
            None => rescan,
        };
        last = (cause, wait);
        arrivals.follow(&run.listed.lock());
        drop(summary);
        if arrivals.wait(wait).is_err() {
            log::info("stopped watching");
            return Ok(());
        }
    }
}

struct Arrivals {
    /// Where the system cannot tell of changes, the rescans remain.
    watcher: Option<RecommendedWatcher>,
    folders: Vec<PathBuf>,
    mode: RecursiveMode,
    seen: Arc<AtomicBool>,
}

impl Arrivals {
    fn new(pipeline: &Pipeline) -> Self {
        let seen = Arc::new(AtomicBool::new(false));
        let noting = seen.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            noting.fetch_or(event.as_ref().map_or(true, is_arrival), Relaxed);
        });
        let mut loops = pipeline.walk().filter_map(Task::foreach);
        let mode = if loops.any(Foreach::is_recursive) {
            RecursiveMode::Recursive
        } else {
            RecursiveMode::NonRecursive
        };
        Self {
            watcher: watcher.ok(),
            folders: Vec::new(),
            mode,
            seen,
        }
    }

    fn follow(&mut self, folders: &[PathBuf]) {
        let Some(watcher) = &mut self.watcher else {
            return;
        };
        for folder in folders {
            if !self.folders.contains(folder) && watcher.watch(folder, self.mode).is_ok() {
                self.folders.push(folder.clone());
                // A file may have come since the folder was listed.
                self.seen.store(true, Relaxed);
            }
        }
    }

    /// Returns once something has arrived or `most` has passed. Fails on a signal.
    fn wait(&self, most: Duration) -> Result<()> {
        let start = Instant::now();
        while !self.seen.load(Relaxed) && start.elapsed() < most {
            interrupt::sleep(Duration::from_millis(50))?;
        }
        interrupt::sleep(GATHERING)
    }
}

/// What a run does itself, reading and moving away, is no arrival.
fn is_arrival(event: &Event) -> bool {
    let adds = match event.kind {
        EventKind::Access(_) | EventKind::Remove(_) => false,
        EventKind::Modify(ModifyKind::Name(mode)) => {
            !matches!(mode, RenameMode::From | RenameMode::Both)
        }
        _ => true,
    };
    let is_own = |path: &PathBuf| {
        [ASIDE_SUFFIX, "-journal"]
            .iter()
            .any(|ending| path.to_string_lossy().ends_with(ending))
    };
    event.need_rescan() || (adds && !event.paths.iter().any(is_own))
}
