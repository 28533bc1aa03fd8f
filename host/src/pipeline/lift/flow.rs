//! Lifts the stages of a flow, and links each to the outputs that it reads.

use feedmill_plugin_api::prelude::*;

use super::Lifter;
use crate::pipeline::document::Node;
use crate::pipeline::{Flow, FlowStage, Link};
use crate::registry::Role;
use crate::run::choose;

impl Lifter {
    pub fn flow(&mut self, node: &Node) -> Option<Flow> {
        let mistakes = self.mistakes.0.len();
        let mut stages = Vec::new();
        for node in self.tables(node, "task.flow") {
            let whole = self.mistakes.0.len() == mistakes;
            self.stage(node, &["from"], &mut stages, whole);
        }
        (self.mistakes.0.len() == mistakes).then(|| self.numbered(stages))
    }

    /// The flow that lists the items of a `foreach`.
    pub fn enumerator(&mut self, node: &Node) -> Option<Flow> {
        let mut stages = Vec::new();
        self.stage(node, &["as"], &mut stages, true)?;
        Some(self.numbered(stages))
    }

    fn numbered(&mut self, stages: Vec<FlowStage>) -> Flow {
        self.flows += 1;
        Flow {
            id: self.flows - 1,
            stages,
        }
    }

    /// Adds the stage of `node`. Links are checked only while the flow so far is `whole`.
    fn stage(
        &mut self,
        node: &Node,
        extra_keys: &[&str],
        stages: &mut Vec<FlowStage>,
        whole: bool,
    ) -> Option<()> {
        let plugin = self.plugin(node, Role::Stage)?;
        let (kind, lists_items) = (plugin.manifest.kind, extra_keys.contains(&"as"));
        let chosen = kind == Kind::Enumerator || lists_items;
        let mut host_keys = [&["use", "name", "max_rejects"], extra_keys].concat();
        host_keys.extend(choose::KEYS.iter().filter(|_| chosen));
        host_keys.extend((kind == Kind::Reader).then_some("path"));
        if let Some(name) = node.get("name").and_then(|name| self.text(name))
            && stages
                .iter()
                .any(|stage| stage.step.node.get("name").and_then(Node::as_text) == Some(name))
        {
            self.wrong(
                node,
                Error::new(format!("an earlier stage is called `{name}` too")).key("name"),
            );
        }
        let step = self.step(node, plugin, &host_keys)?;
        let path = match kind {
            Kind::Reader => {
                let path = node
                    .get("path")
                    .ok_or_else(|| Error::new("missing key `path`"));
                self.or_wrong(node, path).map(|path| self.keyed(path))
            }
            _ => None,
        };
        let max_rejects = node.get("max_rejects").map(|most| self.keyed(most));
        let takes_rows = matches!(kind, Kind::Transform | Kind::Destination);
        let count = step.effects.inputs.unwrap_or(takes_rows.into());
        if lists_items && count > 0 {
            self.wrong(
                node,
                Error::new(format!(
                    "`{}` reads rows, so it cannot list the items of a loop",
                    step.name
                )),
            );
            return None;
        }
        let inputs = if whole {
            self.inputs(node, count, stages)?
        } else {
            Vec::new()
        };
        stages.push(FlowStage {
            step: step.clone(),
            inputs,
            path,
            max_rejects,
            chooses: false,
        });
        if chosen && choose::KEYS.iter().any(|key| node.get(key).is_some()) {
            let keys = node.only(|key| choose::KEYS.contains(&key) || key == "use");
            let mut choice = Arc::into_inner(self.step(&keys, choose::plugin()?, &["use"])?)?;
            choice.name = step.name.clone();
            let link = Link {
                stage: stages.len() - 1,
                output: String::new(),
                span: node.span.clone(),
            };
            let (step, inputs) = (Arc::new(choice), vec![vec![link]]);
            stages.push(FlowStage {
                step,
                inputs,
                path: None,
                max_rejects: None,
                chooses: true,
            });
        }
        Some(())
    }

    fn inputs(
        &mut self,
        node: &Node,
        count: usize,
        stages: &[FlowStage],
    ) -> Option<Vec<Vec<Link>>> {
        let name = node.get("use").and_then(Node::as_text).unwrap_or_default();
        let links = match (node.get("from"), count, stages.len().checked_sub(1)) {
            (None, 0, _) => return Some(Vec::new()),
            (Some(_), 0, _) => Err(Error::new(format!(
                "`{name}` is a source, and reads no other stage"
            ))
            .key("from")),
            (Some(from), ..) => {
                let links: Vec<_> = from
                    .one_or_many()
                    .iter()
                    .map(|from| self.link(from, stages))
                    .collect();
                Ok(links.into_iter().collect::<Option<Vec<_>>>()?)
            }
            (None, _, Some(stage)) => {
                let span = node.get("use").unwrap_or(node).span.clone();
                Ok(vec![Link {
                    stage,
                    output: String::new(),
                    span,
                }])
            }
            (None, _, None) => Err(Error::new(format!(
                "`{name}` reads rows, and no stage comes before it"
            ))
            .help("start the flow with a source, such as `delimited`, `query`, or a `script` with `columns`")),
        };
        let inputs = links.and_then(|links| match count {
            1 if !links.is_empty() => Ok(vec![links]),
            _ if links.len() == count => Ok(links.into_iter().map(|link| vec![link]).collect()),
            _ => Err(Error::new(format!(
                "`{name}` takes {count} inputs, named in a list under `from`"
            ))
            .key("from")),
        });
        self.or_wrong(node, inputs)
    }

    fn link(&mut self, node: &Node, stages: &[FlowStage]) -> Option<Link> {
        let found = find_output(self.text(node)?, stages);
        let (stage, output) = self.or_wrong(node, found)?;
        Some(Link {
            stage,
            output,
            span: node.span.clone(),
        })
    }
}

/// The stage and output that `name` or `name.output` stands for.
pub fn find_output(spelling: &str, stages: &[FlowStage]) -> Result<(usize, String)> {
    let mut found = Vec::new();
    for (at, stage) in stages.iter().enumerate() {
        let chosen_from = stages.get(at + 1).is_some_and(|next| next.chooses);
        match spelling.strip_prefix(&stage.step.name) {
            Some("") if !chosen_from => found.push((at, String::new())),
            Some(rest) if !stage.chooses => {
                found.extend(rest.strip_prefix('.').map(|it| (at, it.to_owned())))
            }
            _ => {}
        }
    }
    let name = spelling.split('.').next().unwrap_or_default();
    match found.len() {
        0 => Err(Error::unknown(
            "earlier stage",
            name,
            stages.iter().map(|stage| &*stage.step.name),
        )),
        1 => Ok(found.remove(0)),
        _ => Err(Error::new(format!("several stages are called `{name}`"))
            .help("give the one that you mean a `name`")),
    }
}
