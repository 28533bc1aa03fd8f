//! Lifts tasks and their bodies.

use feedmill_plugin_api::prelude::*;

use super::Lifter;
use crate::pipeline::document::{Data, Node};
use crate::pipeline::{Body, Child, Loop, On, Over, Task};
use crate::registry::Role;

pub const TASK_KEYS: [&str; 14] = [
    "name", "use", "flow", "task", "foreach", "as", "while", "when", "on", "on_error", "once",
    "changed", "ledger", "commit",
];
const MAX_DEPTH: usize = 32;

impl Lifter {
    /// The tables of a `[[name]]` list.
    pub fn tables<'a>(&mut self, node: &'a Node, name: &str) -> &'a [Node] {
        match &node.data {
            Data::List(nodes)
                if !nodes.is_empty()
                    && nodes.iter().all(|it| matches!(it.data, Data::Table(_))) =>
            {
                nodes
            }
            _ => {
                let error = Error::new(format!("`{name}` is a list of tables"));
                self.wrong_at(
                    &node.span,
                    error.help(format!("start each with double brackets: [[{name}]]")),
                );
                &[]
            }
        }
    }

    /// `outer` is the number of the task that they are in, as `2.1.`.
    pub fn tasks(&mut self, node: &Node, outer: &str) -> Vec<Task> {
        if outer.matches('.').count() >= MAX_DEPTH {
            self.wrong_at(
                &node.span,
                Error::new(format!("tasks are nested over {MAX_DEPTH} deep")),
            );
            return Vec::new();
        }
        let nodes = self.tables(node, "task").iter().zip(1..);
        nodes
            .filter_map(|(node, at)| self.task(node, &format!("{outer}{at}")))
            .collect()
    }

    fn task(&mut self, node: &Node, number: &str) -> Option<Task> {
        let id = self.tasks;
        self.tasks += 1;
        let name = node.get("name").and_then(|name| self.text(name));
        let name = name.map_or_else(|| format!("task {number}"), str::to_owned);
        let on = self.word(
            node,
            "on",
            &[
                ("success", On::Success),
                ("failure", On::Failure),
                ("always", On::Always),
            ],
        );
        let when = node.get("when").and_then(|when| self.condition(when));
        let commit = node.get("commit").is_some_and(|commit| self.flag(commit));
        let repeat = self.repeat(node);
        let body = self.body(node, number)?;
        let (end, node) = (self.tasks, node.only(|key| key != "flow" && key != "task"));
        let mut task = Task {
            id,
            end,
            name,
            node,
            on,
            when,
            repeat,
            commit,
            body,
        };
        let once = self.once(&task);
        if let Some(Loop {
            over: Over::Items(foreach),
            ..
        }) = &mut task.repeat
        {
            foreach.once = once;
        }
        Some(task)
    }

    fn body(&mut self, node: &Node, number: &str) -> Option<Body> {
        if node.get("use").is_none() {
            self.allow_keys(node, &TASK_KEYS);
        }
        match (node.get("use"), node.get("flow"), node.get("task")) {
            (None, Some(flow), None) => self.flow(flow).map(Body::Flow),
            (None, None, Some(tasks)) => {
                Some(Body::Tasks(self.tasks(tasks, &format!("{number}."))))
            }
            (Some(name), None, None) if name.as_text() == Some("pipeline") => self.child(node),
            (Some(_), None, None) => {
                let plugin = self.plugin(node, Role::Task)?;
                self.step(node, plugin, &TASK_KEYS).map(Body::Plugin)
            }
            _ => {
                let error = Error::new(
                    "a task has one body: `use`, [[task.flow]] stages, or nested [[task.task]]s",
                );
                self.wrong_at(&node.span, error);
                None
            }
        }
    }

    fn child(&mut self, node: &Node) -> Option<Body> {
        self.allow_keys(node, &[&TASK_KEYS[..], &["path", "params"]].concat());
        let path = self.or_wrong(
            node,
            node.get("path")
                .ok_or_else(|| Error::new("missing key `path`")),
        )?;
        let path = self.keyed(path);
        let params = self.table(node, "params").iter();
        let params: Vec<_> = params
            .map(|entry| (entry.key.clone(), self.keyed(&entry.node)))
            .collect();
        let mut child = Child {
            path,
            params,
            pipeline: None,
        };
        if let Ok(path) = child.path.setting.to_text(&self.pipeline.known.scope()) {
            match self.pipeline.load_child(&child, &path) {
                Ok(pipeline) => child.pipeline = Some(pipeline),
                Err(mistakes) => {
                    for (source, mistake) in mistakes.0 {
                        match source {
                            Some(_) => self.mistakes.0.push((source, mistake)),
                            None => self.wrong(&child.path.node, mistake.error),
                        }
                    }
                }
            }
        }
        Some(Body::Pipeline(Box::new(child)))
    }
}
