//! Which loop's item a failure is the fault of. One that any item would have met, such as a
//! missing table, must stop the loop: going on would fail every file, and set every file aside.

use feedmill_plugin_api::prelude::*;

use super::loops::Items;
use super::{Engine, Failure, Shared};
use crate::pipeline::{Node, Pipeline, Step, Task, names};

/// A `foreach` that has come to its items.
pub struct UnderWay {
    pub pipeline: Arc<Pipeline>,
    pub task: usize,
    pub items: Items,
}

/// The number of loops around a failure whose items may be to blame, outermost first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blame(usize);

impl Blame {
    pub const ANY_ITEM: Self = Self(usize::MAX);
    pub const NO_ITEM: Self = Self(0);
}

impl Shared {
    /// Whether the present item of the innermost loop has no part in `failure`.
    pub(super) fn spares_item(&self, failure: &Failure) -> bool {
        failure.blame < Blame(self.loops.lock().len())
    }

    /// Runs the part of a loop that takes its items.
    pub(super) fn during_loop<T>(&self, under_way: UnderWay, body: impl FnOnce() -> T) -> T {
        self.loops.lock().push(under_way);
        let result = body();
        self.loops.lock().pop();
        result
    }
}

impl Engine {
    /// For an error of the step, or the key, at `node`.
    pub(super) fn blame(&self, node: &Node, error: &Error) -> Blame {
        let pointed = error.pointer.as_ref();
        let pointed = pointed.map_or(Vec::new(), |it| names::in_expression(&it.expression));
        if !pointed.is_empty() && pointed.iter().all(|name| name.starts_with("env.")) {
            return Blame::NO_ITEM;
        }
        if !error.setup {
            return Blame::ANY_ITEM;
        }
        let is_alone = |it: &UnderWay, _: Option<&Task>| {
            (error.file.as_ref()).is_some_and(|file| it.is_alone_unreadable(file))
        };
        self.blame_target(node).max(self.innermost(is_alone))
    }

    /// For a fault of the database, table or server that `node` names.
    pub(super) fn blame_target(&self, node: &Node) -> Blame {
        let mut names = [
            names::under(node, "connection", names::in_template),
            names::under(node, "table", names::in_template),
            names::under(node, "server", names::in_template),
            names::under(node, "sql", names::in_identifiers),
            names::under(node, "sql_from", names::in_expression),
            node.as_text().map_or(Vec::new(), names::in_template),
        ]
        .concat();
        let connection = node.get("connection").unwrap_or(node).as_text();
        let url = connection.and_then(|name| self.pipeline.connections.get(name));
        names.extend(url.iter().flat_map(|it| it.setting.names()).map(From::from));
        self.blame_names(names)
    }

    /// For a fault that rests on nothing but the values of `names`.
    pub(super) fn blame_names(&self, names: Vec<String>) -> Blame {
        let names = self.pipeline.with_sources(names);
        self.innermost(|_, task| match task {
            Some(task) => names.iter().any(|name| varies_in(task, name)),
            // A loop of another pipeline reaches this one through its params.
            None => names.iter().any(|name| self.pipeline.is_param(name)),
        })
    }

    /// For a fault of a file that `step` reads, which an earlier step of an item may have made.
    pub(super) fn blame_makers(&self, step: &Step) -> Blame {
        let makes_files = |it: &&Arc<Step>| {
            let effects = &it.effects;
            effects.changes_files || effects.writes_file.is_some() || effects.outside_transaction
        };
        self.innermost(|_, task| {
            task.is_none_or(|task| {
                let steps = task.steps().into_iter();
                let mut earlier = steps.take_while(|it| !std::ptr::eq(&***it, step));
                earlier.any(|it| makes_files(&it))
            })
        })
    }

    /// The innermost loop that `has_a_part`, given its task if it is in this pipeline.
    fn innermost(&self, has_a_part: impl Fn(&UnderWay, Option<&Task>) -> bool) -> Blame {
        let (loops, tasks) = (self.run.loops.lock(), self.pipeline.all_tasks());
        let found = loops.iter().rposition(|it| {
            let is_here = Arc::ptr_eq(&it.pipeline, &self.pipeline);
            let task = tasks.iter().find(|task| is_here && task.id == it.task);
            has_a_part(it, task.copied())
        });
        Blame(found.map_or(0, |at| at + 1))
    }
}

/// Whether `name` may have another value for each item of the loop `task`.
fn varies_in(task: &Task, name: &str) -> bool {
    let alias = task.foreach().map(|foreach| &*foreach.alias);
    name.split_once('.').map(|(record, _)| record) == alias || task.sets(name)
}

impl UnderWay {
    /// Whether `file` is an item that may not be read, while another may.
    fn is_alone_unreadable(&self, file: &str) -> bool {
        let opens = |path: &str| std::fs::File::open(self.pipeline.paths.resolve(path)).is_ok();
        let mut paths = (0..self.items.len()).filter_map(|row| self.items.path(row));
        paths.clone().any(|path| path == file) && !opens(file) && paths.any(opens)
    }
}
