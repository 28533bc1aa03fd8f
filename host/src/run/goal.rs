//! Rehearsals that are after something: the items of a loop, or the first rows of an output.

use feedmill_plugin_api::prelude::*;

use super::flow::Tap;
use super::{Engine, Failure, Mode, Runner, Shared};
use crate::pipeline::{Pipeline, Step, Task};

/// What a rehearsal is after. It runs only the tasks that lead there.
pub enum Goal {
    /// The items of a task's loop, with the fields that are `wanted`, or all.
    Items { task: usize, wanted: Option<String> },
    /// The first rows of an output in a task's flow.
    Rows {
        task: usize,
        stage: usize,
        output: String,
        most: usize,
    },
}

impl Goal {
    fn task(&self) -> usize {
        let (Goal::Items { task, .. } | Goal::Rows { task, .. }) = self;
        *task
    }
}

impl Runner {
    /// What a rehearsal of `pipeline` finds for `goal`.
    pub fn rehearse(pipeline: Arc<Pipeline>, goal: Goal) -> Result<Vec<Table>, Failure> {
        let mut runner = Self::new(Engine::new(pipeline, Shared::new(Mode::Rehearse)));
        runner.goal = Some(goal);
        runner.run().map(|()| runner.found)
    }

    /// Whether the goal, if there is one, needs `task`. Past the goal the run has had enough.
    pub(super) fn leads_to_goal(&self, task: &Task) -> Result<bool> {
        let Some(goal) = self.goal.as_ref().map(Goal::task) else {
            return Ok(true);
        };
        if task.id > goal && self.loops == 0 {
            return Err(Error::of_kind(ErrorKind::Enough, "the goal is reached"));
        }
        let earlier = self
            .engine
            .pipeline
            .all_tasks()
            .into_iter()
            .filter(|it| it.id <= goal);
        let sources = |task: &Task| {
            let enumerator = task.foreach().map(|it| &it.flow.stages[0].step);
            task.own_steps().into_iter().chain(enumerator).any(|step| {
                step.effects.database.is_some()
                    && (step.writes().is_none() || !step.effects.sets.is_empty())
            })
        };
        let is_read_later = earlier.filter(|it| it.id >= task.end).any(sources);
        let informs = |step: &&Arc<Step>| {
            !step.effects.sets.is_empty()
                || step.effects.changes_files
                || step.effects.writes_file.is_some()
                || (step.writes().is_some() && is_read_later)
        };
        let prints = |step: &&Arc<Step>| step.effects.writes_file.as_deref() == Some("-");
        let steps = task.steps();
        Ok((task.id..task.end).contains(&goal)
            || (task.id < goal && steps.iter().any(informs) && !steps.iter().any(prints)))
    }

    /// The output that the goal is after, if it is in the flow of `task`.
    pub(super) fn tap(&self, task: &Task) -> Option<Tap> {
        match &self.goal {
            Some(Goal::Rows {
                task: goal,
                stage,
                output,
                most,
            }) if *goal == task.id => Some(Tap {
                stage: *stage,
                output: output.clone(),
                wants: Arc::new(|_| true),
                most_rows: *most,
            }),
            _ => None,
        }
    }

    /// Keeps tapped rows, and ends the rehearsal once it has the `most` that are wanted.
    pub(super) fn find_rows(&mut self, rows: Table, most: usize) -> Result<()> {
        self.found.push(rows);
        let found: usize = self.found.iter().map(|table| table.rows.rows()).sum();
        match found < most {
            true => Ok(()),
            false => Err(Error::of_kind(ErrorKind::Enough, "the preview is full")),
        }
    }
}
