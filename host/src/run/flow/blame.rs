//! Which failures of a flow would have come whatever rows an item had.

use feedmill_plugin_api::prelude::*;

use super::Planned;
use crate::run::blame::Blame;

impl Planned {
    /// For an error of a stage, which has `begun` to take rows or not.
    pub(super) fn blame(&self, at: usize, error: &Error, begun: bool) -> Blame {
        let (engine, stage) = (&self.engine, &self.flow.stages[at]);
        if let Some(path) = &stage.path {
            let names = [path.setting.names(), stage.step.keys.names()].concat();
            let named = engine.blame_names(names.into_iter().map(From::from).collect());
            return named.max(engine.blame_makers(&stage.step));
        }
        let Some(table) = self.creates(at) else {
            return Blame::ANY_ITEM;
        };
        let by_name = stage.step.node.get("by_position").is_none();
        let is_lacking = |name: &String| by_name && find_column(&table.columns, name).is_err();
        if begun && !error.column.as_ref().is_some_and(is_lacking) {
            return Blame::ANY_ITEM;
        }
        // The table does not fit the flow's columns.
        let earlier = (0..at).map(|earlier| self.blame_columns(earlier));
        earlier.fold(engine.blame_target(&stage.step.node), Blame::max)
    }

    /// For the columns that a stage gives.
    fn blame_columns(&self, at: usize) -> Blame {
        let step = &self.flow.stages[at].step;
        let is_stated = ["columns", "format"].map(|key| step.node.get(key).is_some());
        match step.kind() {
            Kind::Destination => Blame::NO_ITEM,
            Kind::Reader if !is_stated.contains(&true) && self.hosts[at].asked.lock().data => {
                Blame::ANY_ITEM
            }
            _ => {
                let names = step.keys.names().into_iter().map(From::from).collect();
                let named = self.engine.blame_names(names);
                named.max(self.engine.blame_target(&step.node))
            }
        }
    }
}
