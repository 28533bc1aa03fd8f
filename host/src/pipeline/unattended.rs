//! Refuses pipelines that `--watch` or `--shard` would get wrong.

use feedmill_plugin_api::Error;

use super::mistake::{Mistake, Mistakes};
use super::{On, Pipeline, Step, Task};

pub fn allow_watching(pipeline: &Pipeline) -> Result<(), Mistakes> {
    needs_once(pipeline, "--watch", "each pass would load every file again")
}

pub fn allow_sharding(pipeline: &Pipeline) -> Result<(), Mistakes> {
    needs_once(
        pipeline,
        "--shard",
        "a shard that is tried again would repeat its rows",
    )?;
    let mut mistakes = Vec::new();
    for top in pipeline.tasks.iter().filter(|task| task.on != On::Failure) {
        let outside = |task: &Task| task.on != On::Failure && task.once().is_none();
        let unshared = top.walk(&outside).into_iter().filter(|_| outside(top));
        let acts = |step: &&std::sync::Arc<Step>| {
            step.waits_for_commit() || step.effects.outside_transaction
        };
        let repeated = unshared.flat_map(Task::own_steps).filter(acts).map(
            |_| "every shard would do this task, which changes something outside the `once` loop",
        );
        let conflicts = top.usual_steps().into_iter().filter_map(|step| {
            match step.effects.database.as_ref()? {
                database if database.replaces => {
                    Some("each shard would empty the table of the others' rows")
                }
                database if database.order_matters => Some(
                    "shards keep no order among them, and the order decides what this table holds",
                ),
                _ => None,
            }
        });
        let unknown = top
            .walk(&|_| true)
            .into_iter()
            .filter(|task| task.is_opaque())
            .map(|_| "it is not known before the run what the other pipeline does");
        if let Some(cause) = conflicts.chain(repeated).chain(unknown).next() {
            let error = Error::new(format!("--shard cannot run this: {cause}"));
            mistakes.push((
                Some(pipeline.source.clone()),
                Mistake::new(top.node.span.clone(), error),
            ));
        }
    }
    if mistakes.is_empty() {
        Ok(())
    } else {
        Err(Mistakes(mistakes))
    }
}

fn needs_once(pipeline: &Pipeline, option: &str, otherwise: &str) -> Result<(), Mistakes> {
    match pipeline.walk().any(|task| task.once().is_some()) {
        true => Ok(()),
        false => {
            Err(Error::new(format!("{option} needs a loop with `once`, or {otherwise}")).into())
        }
    }
}
