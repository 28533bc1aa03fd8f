//! Flows: planned once, and then run for each item.

mod blame;
mod blank;
mod cores;
mod execution;
mod inputs;
mod plan;
mod port;
mod pump;

use std::sync::Arc;

use feedmill_plugin_api::database::NewTable;
use feedmill_plugin_api::prelude::*;

use self::execution::Execution;
pub use self::inputs::Inputs;
use self::plan::Node;
use super::services::Lent;
use super::{Engine, Failure, Mode};
use crate::pipeline::Flow;

/// An output whose rows the host takes: the items of a loop, or a preview.
#[derive(Clone)]
pub struct Tap {
    pub stage: usize,
    pub output: String,
    /// Which of its columns to fetch, by name.
    pub wants: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// It ends the flow once it has this many.
    pub most_rows: usize,
}

/// A flow with what is kept of it from one item to the next.
pub struct Planned {
    engine: Arc<Engine>,
    flow: Flow,
    hosts: Vec<Arc<Lent>>,
    inputs: Arc<Inputs>,
    /// `None` for a stage that is not planned: not yet, not for this tap, or not without data.
    nodes: Vec<Option<Node>>,
    /// Whether every node knows who reads it.
    wired: bool,
    tap: Option<Tap>,
}

/// What one run of a flow gives back.
#[derive(Default)]
pub struct Flowed {
    /// For each file that readers were given, in order: the file and its rows.
    pub files: Vec<(Arc<crate::files::InputFile>, u64)>,
    pub tapped: Vec<Batch>,
}

impl Planned {
    /// Its figures go under `section`, or else each stage gets a section under `task`.
    pub fn new(
        engine: &Arc<Engine>,
        flow: &Flow,
        task: &str,
        section: Option<usize>,
        tap: Option<Tap>,
    ) -> Self {
        let inputs = Arc::new(Inputs::default());
        let mut report = engine.run.report.lock();
        let mut last = 0;
        let host = |stage: &crate::pipeline::FlowStage| {
            if !stage.chooses {
                last = section.unwrap_or_else(|| report.stage(task, &stage.step));
            }
            Lent::new(engine, &stage.step, last, inputs.clone())
        };
        let hosts = flow.stages.iter().map(host).collect();
        let nodes = flow.stages.iter().map(|_| None).collect();
        Self {
            engine: engine.clone(),
            flow: flow.clone(),
            hosts,
            inputs,
            nodes,
            wired: false,
            tap,
        }
    }

    /// Runs the flow. `paths` takes the place of its one reader's own.
    pub fn run(&mut self, paths: Option<Vec<String>>) -> Result<Flowed, Failure> {
        self.inputs.clear();
        let flowed = self.plan(paths).and_then(|()| self.execute());
        let run = &self.engine.run;
        run.transaction.lock().staging.rest();
        // A file that changed while it was read explains any other failure.
        let files = self.inputs.verified()?;
        let tapped = flowed?;
        run.read
            .lock()
            .extend(files.iter().map(|input| input.file.clone()));
        let listed = files.into_iter().filter(|input| input.listed);
        Ok(Flowed {
            files: listed.map(|input| (input.file, input.rows)).collect(),
            tapped,
        })
    }

    fn execute(&self) -> Result<Vec<Batch>, Failure> {
        let mut execution = Execution::start(self).map_err(|(stage, error)| {
            let mut failure = self.failure(stage, error);
            failure.blame = failure.blame.min(self.blame(stage, &failure.error, false));
            failure
        })?;
        execution
            .drain_all()
            .and_then(|()| execution.release())
            .map_err(|(stage, error)| self.failure(stage, error))?;
        Ok(execution.finish())
    }

    fn failure(&self, stage: usize, mut error: Error) -> Failure {
        self.inputs.locate(&mut error);
        let step = &self.flow.stages[stage].step;
        let mut failure = self.engine.failure(&step.node, error);
        failure.blame = failure.blame.min(self.blame(stage, &failure.error, true));
        failure.stage = (self.engine.run.mode != Mode::Check).then(|| step.name.clone());
        failure
    }

    /// The columns of the tap, once the flow is planned.
    pub fn tapped_columns(&self) -> Option<Vec<Column>> {
        let tap = self.tap.as_ref()?;
        let node = self.nodes[tap.stage].as_ref()?;
        Some(node.outputs[node.output(&tap.output).ok()?].columns.clone())
    }

    /// The columns that a stage gets, once it is planned.
    pub fn input_columns(&self, stage: usize) -> Option<&Vec<Column>> {
        self.nodes[stage].as_ref()?.inputs.first()
    }

    /// The table that a stage would make, once it is planned.
    pub fn creates(&self, stage: usize) -> Option<NewTable> {
        self.nodes[stage].as_ref()?.shape.creates.clone()
    }

    /// Whether its last run shows that one run over the files of several items would do what a
    /// run for each does: only its reader's path depends on the item.
    pub fn merges_items(&self, alias: &str) -> bool {
        let stages = &self.flow.stages;
        let is_set = |name: &str| {
            stages
                .iter()
                .flat_map(|it| &it.step.effects.sets)
                .any(|it| it.name() == name)
        };
        let varies = |name: &str| is_set(name) || name.split('.').next() == Some(alias);
        let merges = |at: usize| {
            let (stage, asked) = (&stages[at], self.hosts[at].asked.lock());
            let limits = stage
                .max_rejects
                .iter()
                .flat_map(|most| most.setting.names());
            let mut names = stage.step.keys.names().into_iter().chain(limits);
            let source_is_sound = match &stage.path {
                Some(path) => at == 0 && !path.setting.names().into_iter().any(is_set),
                None => !stage.inputs.is_empty() && !asked.data,
            };
            source_is_sound
                && self.nodes[at].as_ref().is_some_and(|node| node.shape.merges_items)
                && !names.any(varies)
                && !asked.variables.iter().any(|(name, _)| varies(name))
                // What has been printed cannot be taken back, for the items to be tried singly.
                && stage.step.effects.writes_file.as_deref() != Some("-")
        };
        let connections = self.engine.pipeline.connections.values();
        self.tap.is_none()
            && !connections.flat_map(|url| url.setting.names()).any(varies)
            && (0..stages.len()).all(merges)
    }

    pub fn sets_variables(&self) -> bool {
        self.flow
            .stages
            .iter()
            .any(|stage| !stage.step.effects.sets.is_empty())
    }

    /// The files that a stage reads for the present item.
    pub fn paths(&self, stage: usize) -> Result<Vec<String>, Failure> {
        let Some(path) = &self.flow.stages[stage].path else {
            return Ok(Vec::new());
        };
        let paths = path.setting.to_texts(&self.engine.variables.read().scope());
        paths.map_err(|error| self.engine.failure(&path.node, error))
    }
}
