//! `feedmill run`.

use std::io::{IsTerminal, stderr, stdout};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::summary::Summary;
use super::{PipelineArgs, Stop, journal, print, watch};
use crate::pipeline::{Pipeline, unattended};
use crate::registry::Registry;
use crate::run::{Engine, Mode, PROGRESS, Runner, Shard, Shared, log};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    pipeline: PipelineArgs,
    #[command(flatten)]
    options: Options,
    /// Keep running, and load files as they arrive. Needs `once`
    #[arg(long, conflicts_with = "dry_run")]
    watch: bool,
    /// How often a watch looks again unprompted, as a network share needs
    #[arg(long, requires = "watch", default_value = "30s", value_parser = duration)]
    rescan: Duration,
}

#[derive(clap::Args, Default)]
pub struct Options {
    /// Print the outcome, the variables and each task's figures as JSON
    #[arg(long)]
    json: bool,
    /// Read and compute everything, and keep nothing
    #[arg(long)]
    dry_run: bool,
    /// Take only the i-th of n shares of the items. Needs `once`
    #[arg(long, value_name = "i/n")]
    shard: Option<Shard>,
}

fn duration(text: &str) -> Result<Duration, serde_json::Error> {
    serde_json::from_value(text.into()).map(|it: feedmill_plugin_api::config::Duration| it.0)
}

impl Run {
    pub fn execute(self, registry: Registry) -> Result<(), Stop> {
        let pipeline = self.pipeline.load(registry)?;
        if !self.watch {
            return self.options.run(pipeline);
        }
        unattended::allow_watching(&pipeline)?;
        self.options.check(&pipeline)?;
        watch::watch(&pipeline, &self.options, self.rescan)
    }
}

impl Options {
    /// Runs a checked pipeline, and reports on it.
    pub fn run(&self, pipeline: Arc<Pipeline>) -> Result<(), Stop> {
        self.check(&pipeline)?;
        let mut steps = pipeline.tasks.iter().flat_map(|task| task.steps());
        let prints = steps.any(|step| step.prints());
        if log::style() == log::Style::Text
            && stderr().is_terminal()
            && !(prints && stdout().is_terminal())
        {
            PROGRESS.show();
        }
        let summary = self.pass(&pipeline);
        PROGRESS.hide();
        if !self.dry_run {
            drop(journal::add(&summary));
        }
        let printed = self.report(&summary, "");
        if summary.failed() {
            Err(Stop::Reported)
        } else {
            printed
        }
    }

    fn check(&self, pipeline: &Pipeline) -> Result<(), Stop> {
        Ok(self
            .shard
            .map_or(Ok(()), |_| unattended::allow_sharding(pipeline))?)
    }

    pub fn pass(&self, pipeline: &Arc<Pipeline>) -> Summary {
        let started = Instant::now();
        let run = Shared::new(if self.dry_run {
            Mode::Rehearse
        } else {
            Mode::Run
        });
        run.take_only(self.shard);
        let engine = Engine::new(pipeline.clone(), run);
        let failure = Runner::new(engine.clone()).run().err();
        Summary {
            engine,
            failure,
            took: started.elapsed(),
        }
    }

    /// `ending` goes after the text of the summary.
    pub fn report(&self, summary: &Summary, ending: &str) -> Result<(), Stop> {
        summary.failure.iter().for_each(log::failure);
        let fields = || {
            let mut fields = summary.json();
            fields["message"] = summary.text().lines().last().into();
            // They may be large, and may hold what a log should not.
            fields
                .as_object_mut()
                .map(|fields| fields.shift_remove("variables"));
            fields
        };
        log::event(summary.failed(), || summary.text() + ending, fields);
        if self.json {
            print(format!("{:#}\n", summary.json()))
        } else {
            Ok(())
        }
    }
}
