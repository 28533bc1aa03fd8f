//! Lifts one use of a plugin, and asks it for its effects.

use feedmill_plugin_api::prelude::*;

use super::Lifter;
use crate::pipeline::schema::Expected;
use crate::pipeline::setting::Setting;
use crate::pipeline::{Node, Step};
use crate::registry::{Registered, Role};

impl Lifter {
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
