//! Lifts what stands at the top of a pipeline: its params, variables, paths and connections.

use feedmill_plugin_api::prelude::*;

use super::Lifter;
use crate::pipeline::document::{Data, Entry, Node};
use crate::pipeline::mistake::Mistakes;
use crate::pipeline::setting::Setting;
use crate::pipeline::{Declaration, Given};
use crate::variables::Knowledge;

pub const TOP_KEYS: [&str; 8] = [
    "params",
    "variables",
    "computed",
    "connections",
    "paths",
    "plugins",
    "timezone",
    "task",
];

impl Lifter {
    pub fn top(&mut self, root: &Node, given: &[(String, Given)]) {
        self.allow_keys(root, &TOP_KEYS);
        if let Some(node) = root.get("timezone")
            && let Some(name) = self.text(node)
        {
            let zone = jiff::tz::TimeZone::get(name).map_err(|_| {
                Error::new(format!("unknown time zone `{name}`"))
                    .help(r#"write "Europe/Berlin" or "UTC", for example"#)
            });
            self.pipeline.known.zone = self.or_wrong(node, zone);
            self.pipeline.timezone = Some(name.to_owned());
        }
        for entry in self.table(root, "params") {
            self.declare(&entry.key, entry, true);
        }
        self.give(given);
        for entry in self.table(root, "variables") {
            self.declare(&entry.key, entry, false);
        }
        for entry in self.table(root, "computed") {
            self.compute(entry);
        }
        for entry in self.table(root, "paths") {
            if let Some(to) = self.fixed_text(&entry.node) {
                self.pipeline.paths.rewrite(&entry.key, &to);
            }
        }
        for node in root.get("plugins").map_or(&[][..], Node::one_or_many) {
            if let Some(path) = self.fixed_text(node) {
                let loaded = self
                    .pipeline
                    .registry
                    .load(&self.pipeline.paths.resolve(&path));
                self.or_wrong(node, loaded);
            }
        }
        for entry in self.table(root, "connections") {
            self.connection(entry);
        }
        // A plugin that did not load would make each use of it look like another mistake.
        if self.mistakes.0.is_empty() {
            match root.get("task") {
                Some(tasks) => self.pipeline.tasks = self.tasks(tasks, ""),
                None => self.wrong_at(&(0..0), Error::new("the pipeline has no [[task]]")),
            }
        }
    }

    /// Text that is needed before anything runs, so it may use only params and the environment.
    fn fixed_text(&mut self, node: &Node) -> Option<String> {
        let setting = self.keyed(node).setting;
        let mut variables = self.pipeline.known.clone();
        variables.offline = false;
        let text = setting.to_text(&variables.scope());
        self.or_wrong(node, text)
    }

    fn declare(&mut self, name: &str, entry: &Entry, param: bool) {
        if let Data::Table(fields) = &entry.node.data {
            for field in fields {
                self.declare(&format!("{name}.{}", field.key), field, param);
            }
            return;
        }
        if self
            .pipeline
            .declarations
            .iter()
            .any(|other| other.name == name)
        {
            return self.wrong_at(
                &entry.key_span,
                Error::new(format!("`{name}` is already a param")),
            );
        }
        let (name, value) = (name.to_owned(), self.keyed(&entry.node));
        self.pipeline
            .declarations
            .push(Declaration { name, value, param });
    }

    fn compute(&mut self, entry: &Entry) {
        let name = &entry.key;
        if self.pipeline.declarations.iter().any(|it| it.name == *name) {
            let error = Error::new(format!("`{name}` is already a param or a variable"));
            return self.wrong_at(&entry.key_span, error);
        }
        if let Some(computed) = self.condition(&entry.node) {
            self.pipeline.computed.insert(name.clone(), computed);
        }
    }

    /// Puts the `given` values in place of the params' defaults, and notes which are known now.
    fn give(&mut self, given: &[(String, Given)]) {
        let mut declarations = std::mem::take(&mut self.pipeline.declarations);
        for (name, _) in given
            .iter()
            .filter(|(name, _)| declarations.iter().all(|it| it.name != *name))
        {
            let known = declarations.iter().map(|it| it.name.as_str());
            let error = Error::unknown("param", name, known);
            let error = if error.help.is_some() {
                error
            } else {
                error.help("only names under [params] can be set")
            };
            self.mistakes.0.extend(Mistakes::from(error).0);
        }
        for Declaration { name, value, .. } in &mut declarations {
            let scope = self.pipeline.known.scope();
            let default = value.setting.variable(&scope);
            let knowledge = match (default, given.iter().rfind(|(given, _)| given == name)) {
                (Ok(default), Some((_, Given::Text(text)))) => match set_by_text(&default, text) {
                    Ok(setting) => {
                        value.setting = setting;
                        value
                            .setting
                            .variable(&scope)
                            .map_or(Knowledge::Nothing, Knowledge::Value)
                    }
                    Err(error) => {
                        let error = error.during(format!("--set {name}"));
                        self.mistakes.0.extend(Mistakes::from(error).0);
                        Knowledge::Nothing
                    }
                },
                (Ok(default), None) if !scope.guessed.get() => Knowledge::Value(default),
                (Ok(default), _) if default.value().is_some() => Knowledge::Shape(default),
                _ => Knowledge::Nothing,
            };
            self.pipeline.known.set_param(name, knowledge);
        }
        self.pipeline.declarations = declarations;
    }

    fn connection(&mut self, entry: &Entry) {
        let url = self.keyed(&entry.node);
        if self.text(&entry.node).is_some()
            && let Ok(text) = url.setting.to_text(&self.pipeline.known.scope())
        {
            self.or_wrong(&entry.node, self.pipeline.registry.database(&text));
        }
        self.pipeline.connections.insert(entry.key.clone(), url);
    }
}

/// What `--set` makes of `text`, for a param with this default.
fn set_by_text(default: &Variable, text: &str) -> Result<Setting> {
    let fixed = |ty, text: &str| Value::from(text.to_owned()).convert(ty).map(Setting::Fixed);
    match default {
        Variable::Single(ty, _) => fixed(*ty, text),
        Variable::List(ty, list) if !text.starts_with('[') && !list.is_empty() => {
            let values = text
                .split(',')
                .map(str::trim)
                .filter(|value| !value.is_empty());
            values
                .map(|value| fixed(*ty, value))
                .collect::<Result<_>>()
                .map(Setting::List)
        }
        _ => {
            let list = if text.starts_with('[') {
                text.to_owned()
            } else {
                format!("[{text}]")
            };
            Setting::parse(&list).ok_or_else(|| {
                Error::new(r#"expected a list, such as [1, 2] or ["a", "b"]"#).value(text)
            })
        }
    }
}
