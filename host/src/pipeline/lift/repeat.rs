//! Lifts a task's loop, and its `once`.

use feedmill_plugin_api::config::sort_direction;
use feedmill_plugin_api::prelude::*;

use super::Lifter;
use crate::pipeline::document::{Data, Node};
use crate::pipeline::setting::Setting;
use crate::pipeline::{Body, Changed, Foreach, Keyed, Loop, On, Once, Over, Task};

impl Lifter {
    pub(super) fn repeat(&mut self, node: &Node) -> Option<Loop> {
        let continues = self.word(node, "on_error", &[("stop", false), ("continue", true)]);
        let needs = [
            ("on_error", "foreach"),
            ("as", "foreach"),
            ("once", "foreach"),
            ("changed", "once"),
            ("ledger", "once"),
        ];
        for (key, needed) in needs {
            let met =
                node.get(needed).is_some() || (key == "on_error" && node.get("while").is_some());
            if node.get(key).is_some() && !met {
                self.wrong(
                    node,
                    Error::new(format!("`{key}` goes with `{needed}`")).key(key),
                );
            }
        }
        let over = match (node.get("foreach"), node.get("while")) {
            (None, None) => return None,
            (None, Some(condition)) => Over::While(self.condition(condition)?),
            (Some(foreach), None) => {
                let alias = foreach.get("as").or(node.get("as"));
                let alias = alias.and_then(|alias| self.text(alias)).unwrap_or("item");
                if ["env", "run", "error"].contains(&alias) {
                    self.wrong_at(
                        &foreach.span,
                        Error::new(format!("`{alias}` already means something else")),
                    );
                }
                let flow = match limit_of_new_items(node) {
                    Some(_) => self.enumerator(&foreach.only(|key| key != "limit"))?,
                    None => self.enumerator(foreach)?,
                };
                Over::Items(Box::new(Foreach {
                    alias: alias.into(),
                    flow,
                    once: None,
                }))
            }
            (Some(_), Some(condition)) => {
                self.wrong(
                    condition,
                    Error::new("a task has `foreach` or `while`, not both"),
                );
                return None;
            }
        };
        Some(Loop { over, continues })
    }

    pub(super) fn once(&mut self, task: &Task) -> Option<Once> {
        let node = task.node.get("once")?;
        let labelled = node.as_text().is_some();
        if !labelled && !self.flag(node) {
            return None;
        }
        let words = [
            ("fail", Changed::Fail),
            ("skip", Changed::Skip),
            ("load", Changed::Load),
        ];
        let changed = self.word(&task.node, "changed", &words);
        // A step of another pipeline names that one's connections and variables.
        let here =
            task.walk(&|inner| inner.on != On::Failure && !matches!(inner.body, Body::Pipeline(_)));
        let here = here
            .into_iter()
            .filter(|_| !matches!(task.body, Body::Pipeline(_)));
        let steps: Vec<_> = here.flat_map(Task::own_steps).collect();
        let loads = steps.iter().find(|step| {
            step.effects
                .database
                .as_ref()
                .is_some_and(|it| it.table.is_some())
        });
        let target = match labelled {
            true => Some(self.keyed(node)),
            false => loads.and_then(|step| step.key("table")),
        };
        let connection = match (
            task.node.get("ledger"),
            steps.iter().find(|step| step.writes().is_some()),
        ) {
            (Some(ledger), _) => Some(self.keyed(ledger)),
            (None, Some(step)) => step.key("connection"),
            (None, None) if self.pipeline.connections.len() == 1 => {
                self.pipeline.connections.keys().next().map(|name| {
                    let (span, data) = (node.span.clone(), Data::Value(name.clone().into()));
                    Keyed {
                        setting: Setting::Fixed(name.clone().into()),
                        node: Node { span, data },
                    }
                })
            }
            (None, None) => None,
        };
        // A body with a mistake in it has lost steps, which would make these look wrong too.
        if !self.mistakes.0.is_empty() {
            return None;
        }
        let target = self.or_wrong(node, target.ok_or_else(|| {
            Error::new("`once` files items under the table that the loop loads, and this loop loads none")
                .help(r#"give a label instead: once = "a name for this work""#)
        }));
        let connection = self.or_wrong(
            node,
            connection.ok_or_else(|| {
                Error::new("`once` keeps its ledger in a database, and it is not plain in which")
                    .help(r#"name a connection: ledger = "…""#)
            }),
        )?;
        if let Setting::Fixed(name) = &connection.setting
            && !self.pipeline.connections.contains_key(&name.to_string())
        {
            self.wrong(
                &connection.node,
                self.pipeline.unknown_connection(&name.to_string()),
            );
        }
        Some(Once {
            changed,
            target: target?,
            target_is_table: !labelled,
            connection,
            commits_early: false,
            limit: limit_of_new_items(&task.node).map(|limit| self.keyed(limit)),
        })
    }
}

/// The `limit` of a `once` loop, which counts only new items so that later runs take the rest.
/// After a descending `order` it stays with the enumerator: "the newest" never means an older one.
fn limit_of_new_items(task: &Node) -> Option<&Node> {
    let once = task.get("once").filter(|once| !once.is_false());
    let foreach = once.and(task.get("foreach"))?;
    let first_key = foreach
        .get("order")
        .and_then(|order| order.one_or_many().first()?.as_text());
    foreach
        .get("limit")
        .filter(|_| !first_key.is_some_and(|key| sort_direction(key).1))
}
