//! `feedmill history` and `feedmill forget`.

use std::sync::Arc;

use feedmill_plugin_api::Error;

use super::{PipelineArgs, Stop, print, table, tasks};
use crate::pipeline::{Pipeline, Task};
use crate::registry::Registry;
use crate::run::{Engine, Mode, log};

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    pipeline: PipelineArgs,
    /// Only this loop
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// Print the entries as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Forget {
    #[command(flatten)]
    pipeline: PipelineArgs,
    /// Each as `history` shows it. Rows that it has loaded stay in their table
    #[arg(value_name = "ITEM", required_unless_present = "all")]
    items: Vec<String>,
    /// Forget every item
    #[arg(long, conflicts_with = "items")]
    all: bool,
    /// Only for this loop
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
}

fn open<'a>(
    pipeline: &'a Arc<Pipeline>,
    task: Option<&str>,
    mode: Mode,
) -> Result<(Arc<Engine>, Vec<&'a Task>), Stop> {
    let loops = tasks(pipeline, task, "loop with `once`", |task| {
        task.once().is_some()
    })?;
    Ok((Engine::declared(pipeline, mode)?, loops))
}

impl History {
    pub fn execute(self, registry: Registry) -> Result<(), Stop> {
        let pipeline = self.pipeline.load(registry)?;
        let (engine, loops) = open(&pipeline, self.task.as_deref(), Mode::Rehearse)?;
        let entries = engine.history(&loops)?;
        if entries.is_empty() {
            log::info("nothing has been loaded yet");
        }
        print(if self.json {
            table::render_json(&entries)
        } else {
            table::render(&entries, false)
        })
    }
}

impl Forget {
    pub fn execute(self, registry: Registry) -> Result<(), Stop> {
        let pipeline = self.pipeline.load(registry)?;
        let (engine, loops) = open(&pipeline, self.task.as_deref(), Mode::Run)?;
        let forgotten = engine.forget(&loops, (!self.all).then_some(&self.items))?;
        if forgotten == 0 {
            return Err(Error::new("the ledger remembers no item of this pipeline").into());
        }
        log::info(&format!(
            "forgot {forgotten}; rows that were loaded are still in their tables"
        ));
        Ok(())
    }
}
