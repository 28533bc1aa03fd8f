//! Which loop an unfinished item belongs to. Loops may share a table and a folder, and each has
//! its own steps after the commit.

use feedmill_plugin_api::prelude::*;

use super::{Remembering, plain_path};
use crate::pipeline::{Node, Task, names};
use crate::run::Engine;
use crate::run::ledger::{Owner, Steps};
use crate::variables::Knowledge;

/// Keys of a `foreach` that do not tell its items from those of another.
const UNTELLING: [&str; 8] = [
    "folder", "order", "limit", "settle", "max_wait", "if_empty", "as", "name",
];

fn hash(text: &str) -> u32 {
    twox_hash::XxHash3_128::oneshot(text.as_bytes()) as u32
}

/// The loops that file the items of one folder under one target, as `task` does.
fn siblings<'a>(engine: &'a Engine, task: &Task) -> Vec<&'a Task> {
    let shared = |task: &Task| {
        let folder = task.node.get("foreach")?.get("folder").map(Node::spelling);
        Some((task.once()?.target.node.spelling(), folder))
    };
    let all = engine.pipeline.all_tasks().into_iter();
    all.filter(|it| shared(it) == shared(task)).collect()
}

/// Of each loop's `foreach` as it is written. Those that are written alike are told apart by order.
fn choices(loops: &[&Task]) -> Vec<u32> {
    let written = |task: &&Task| {
        let foreach = task.node.get("foreach");
        foreach.map(|it| it.only(|key| !UNTELLING.contains(&key)).spelling())
    };
    let all: Vec<String> = loops.iter().filter_map(written).collect();
    let choice = |(at, keys): (usize, &String)| {
        let alike = all[..at].iter().filter(|it| *it == keys).count();
        hash(&format!("{alike} {keys}"))
    };
    all.iter().enumerate().map(choice).collect()
}

/// Of the text that its `foreach` is given from outside, such as the mask of each feed. Numbers
/// and times are left out, as a threshold moves from run to run.
fn values(engine: &Engine, task: &Task) -> u32 {
    let Some(foreach) = task.node.get("foreach") else {
        return 0;
    };
    let mut named = names::under(foreach, "where", names::in_expression);
    for key in foreach.entries().iter().map(|entry| &*entry.key) {
        if !UNTELLING.contains(&key) {
            named.extend(names::under(foreach, key, names::in_template));
        }
    }
    let mut named = engine.pipeline.with_sources(named);
    named.sort();
    named.dedup();
    let variables = engine.variables.read();
    let is_given = |name: &&String| {
        engine.pipeline.is_param(name) || variables.is_of_item(name) || name.starts_with("env.")
    };
    let text = |name: &String| match variables.get(name) {
        Ok(Some(Knowledge::Value(value @ (Variable::Single(ty, _) | Variable::List(ty, _))))) => {
            ty.is_text().then(|| value.to_json().to_string())
        }
        _ => None,
    };
    let texts: String = named.iter().filter(is_given).filter_map(text).collect();
    hash(&texts)
}

/// How the ledger knows the loop `task`.
pub fn of(engine: &Engine, task: &Task) -> Owner {
    let loops = siblings(engine, task);
    let at = loops.iter().position(|it| it.id == task.id).unwrap_or(0);
    let file = engine.pipeline.ancestry.last();
    let file = file.map(|it| it.to_string_lossy()).unwrap_or_default();
    Owner {
        choice: choices(&loops).get(at).copied().unwrap_or(0),
        values: values(engine, task),
        place: hash(&format!("{file} {at} {}", loops.len())),
    }
}

impl Remembering<'_> {
    /// Whether the loop could have had this item, going by its folder, its outer items and its shard.
    pub fn covers(&self, key: &str) -> bool {
        let shard = self.engine.run.transaction.lock().ledgers.shard;
        let enumerator = self.foreach.enumerator();
        let folder = enumerator
            .key("folder")
            .and_then(|it| self.engine.text(&it).ok());
        let is_its = match (enumerator.effects.lists_files, folder) {
            (true, Some(folder)) => {
                let start = format!("{}/*", folder.trim_end_matches(['/', '\\']));
                let start = plain_path(&start);
                let name = key.strip_prefix(start.trim_end_matches('*'));
                name.is_some_and(|name| self.foreach.is_recursive() || !name.contains('/'))
            }
            (true, None) => true,
            (false, _) => key
                .strip_prefix(&self.context)
                .is_some_and(|it| it.starts_with('{')),
        };
        is_its && shard.is_none_or(|shard| shard.takes(key))
    }

    /// Whether this loop began `steps`, perhaps before its `foreach` was edited. Those that name no
    /// owner go to any loop that covers their item.
    pub fn began(&self, steps: &Steps) -> bool {
        let Some(owner) = steps.owner else {
            return true;
        };
        let is_edited = || {
            owner.place == self.owner.place
                && !choices(&siblings(&self.engine, self.task)).contains(&owner.choice)
        };
        (owner.choice, owner.values) == (self.owner.choice, self.owner.values)
            || (owner.values == self.owner.values && is_edited())
    }
}
