//! Lifts tasks and their loops.

use feedmill_plugin_api::config::sort_direction;
use feedmill_plugin_api::prelude::*;

use super::document::{Data, Node};
use super::lift::{Given, Lifter, Loader};
use super::schema::Expected;
use super::setting::Setting;
use super::{Body, Changed, Child, Foreach, Keyed, Loop, On, Once, Over, Step, Task};
use crate::registry::{Registered, Role};

pub(super) const TASK_KEYS: [&str; 14] = [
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

    /// The plugin that the table's `use` names.
    pub fn plugin(&mut self, table: &Node, role: Role) -> Option<Arc<Registered>> {
        let Some(node) = table.get("use") else {
            self.wrong_at(
                &table.span,
                Error::new("`use` is missing, which names the plugin"),
            );
            return None;
        };
        let name = self.text(node)?;
        self.or_wrong(node, self.pipeline.registry.find(role, name))
    }

    /// A use of `plugin` with the keys of `node`, less the `host_keys`.
    pub fn step(
        &mut self,
        node: &Node,
        plugin: Arc<Registered>,
        host_keys: &[&str],
    ) -> Option<Arc<Step>> {
        let mistakes = self.mistakes.0.len();
        let own = node.only(|key| !host_keys.contains(&key));
        let keys = self.setting(&own, &Expected::new([plugin.schema()]), host_keys);
        if self.mistakes.0.len() > mistakes {
            return None;
        }
        let resolved = keys.resolve(&self.pipeline.known.scope(), true);
        let resolved = self.or_wrong(node, resolved)?;
        let fixed = keys.is_fixed().then(|| resolved.config.clone());
        let effects = match plugin.plugin.effects(resolved.config) {
            Err(error) if blames_a_guess(&error, &resolved.guessed) => {
                self.effects_without(&keys, &plugin, &resolved.guessed)
            }
            effects => self.or_wrong(node, effects)?,
        };
        if let Some(DatabaseUse { connection, .. }) = &effects.database
            && !connection.contains("${")
            && !self.pipeline.connections.contains_key(connection)
        {
            self.wrong(
                node,
                self.pipeline
                    .unknown_connection(connection)
                    .key("connection"),
            );
        }
        let name = node
            .get("name")
            .and_then(Node::as_text)
            .unwrap_or(&plugin.manifest.name);
        let (name, node) = (name.to_owned(), node.clone());
        Some(Arc::new(Step {
            name,
            plugin,
            keys,
            fixed,
            node,
            effects,
        }))
    }

    /// The effects with the `guessed` keys left at their defaults, as a stand-in was refused.
    fn effects_without(&self, keys: &Setting, plugin: &Registered, guessed: &[String]) -> Effects {
        let Setting::Table(keys) = keys else {
            return Effects::default();
        };
        let kept = keys.iter().filter(|(key, _)| {
            !guessed.contains(key)
                || ["connection", "table", "path", "folder"].contains(&key.as_str())
        });
        let resolved =
            Setting::Table(kept.cloned().collect()).resolve(&self.pipeline.known.scope(), true);
        resolved
            .and_then(|it| plugin.plugin.effects(it.config))
            .unwrap_or_default()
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

    fn repeat(&mut self, node: &Node) -> Option<Loop> {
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

    fn once(&mut self, task: &Task) -> Option<Once> {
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

impl super::Pipeline {
    /// The pipeline that a `pipeline` task runs.
    pub fn load_child(
        &self,
        child: &Child,
        path: &str,
    ) -> Result<Arc<Self>, super::mistake::Mistakes> {
        let given = child
            .params
            .iter()
            .map(|(name, _)| (name.clone(), Given::Later))
            .collect();
        let loader = Loader {
            registry: self.registry.clone(),
            given,
            ancestry: self.ancestry.clone(),
        };
        let file = self.paths.resolve(path);
        let here = std::env::current_dir().unwrap_or_default();
        loader
            .file(file.strip_prefix(here).unwrap_or(&file))
            .map(Arc::new)
    }
}

/// The `limit` of a `once` loop, which counts only new items so that later runs take the rest.
/// After a descending `order` it stays with the enumerator: "the newest" never means an older one.
fn limit_of_new_items(task: &Node) -> Option<&Node> {
    let once = task
        .get("once")
        .filter(|once| !matches!(once.data, Data::Value(Value::Bool(false))));
    let foreach = once.and(task.get("foreach"))?;
    let first_key = foreach
        .get("order")
        .and_then(|order| order.one_or_many().first()?.as_text());
    foreach
        .get("limit")
        .filter(|_| !first_key.is_some_and(|key| sort_direction(key).1))
}

/// Whether an error may be about a stand-in, and not about what the user wrote.
pub fn blames_a_guess(error: &Error, guessed: &[String]) -> bool {
    match error
        .key
        .as_deref()
        .and_then(|key| key.split('.').next())
        .filter(|key| !key.is_empty())
    {
        Some(key) => guessed.iter().any(|guess| guess == key),
        None => {
            !guessed.is_empty()
                && error.pointer.is_none()
                && !error.message.starts_with("missing key")
        }
    }
}
