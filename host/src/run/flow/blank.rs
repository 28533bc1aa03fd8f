//! An empty file that is read with no `columns` has none. The stages after it cannot be planned
//! from that, and need not be, since they get no rows.

use feedmill_plugin_api::config::Config;
use feedmill_plugin_api::prelude::*;

use super::Planned;
use super::plan::REJECTS;
use crate::pipeline::Link;

impl Planned {
    /// Whether that output has no columns because its files are empty.
    pub(super) fn is_blank(&self, link: &Link) -> bool {
        let stage = &self.flow.stages[link.stage];
        let all_blank = |links: &Vec<Link>| links.iter().all(|link| self.is_blank(link));
        self.columns_of(link).is_ok_and(<[_]>::is_empty)
            && (stage.path.is_some() || stage.inputs.iter().any(all_blank))
    }

    pub(super) fn gets_only_blanks(&self, at: usize) -> bool {
        let mut links = self.flow.stages[at].inputs.iter().flatten().peekable();
        links.peek().is_some() && links.all(|link| self.is_blank(link))
    }

    /// Has a reader that found no columns look at its next file, if it has one.
    pub(super) fn peek_further(&self, at: usize) -> bool {
        let first = self.nodes[at]
            .as_ref()
            .and_then(|node| node.shape.outputs.first());
        let mut asked = self.hosts[at].asked.lock();
        let further = first.is_some_and(|output| output.columns.is_empty())
            && asked.data
            && asked.peek_at + 1 < asked.paths.len();
        asked.peek_at += usize::from(further);
        further
    }

    /// A stage that can do without columns is planned as ever: it counts 0, or empties a table.
    /// One that names a column, or adds to those that it gets, gives no columns in its turn.
    pub(super) fn plan_blank(&self, at: usize, config: Config) -> Arc<dyn Stage> {
        let (stage, host) = (&self.flow.stages[at], &self.hosts[at]);
        let plan = |columns: &[Column]| {
            let inputs = vec![columns.to_vec(); stage.inputs.len()];
            stage
                .step
                .plugin
                .plugin
                .plan(config.clone(), inputs, host.clone())
        };
        let gives = |planned: &dyn Stage, is: &dyn Fn(&Column) -> bool| {
            let outputs = planned.shape().outputs;
            outputs.iter().flat_map(|output| &output.columns).any(is)
        };
        let probe = [Column::new("any column of the file", Type::TEXT)];
        let is_probe = |column: &Column| column.name == probe[0].name;
        let passes_on = || plan(&probe).is_ok_and(|planned| gives(&*planned, &is_probe));
        match plan(&[]) {
            Ok(planned) if !(gives(&*planned, &|_| true) && passes_on()) => planned,
            _ => self.idle(at),
        }
    }

    /// A stage that does nothing, with each output that is read.
    fn idle(&self, at: usize) -> Arc<dyn Stage> {
        let links = self
            .flow
            .stages
            .iter()
            .flat_map(|it| it.inputs.iter().flatten());
        let read = links.map(|link| (link.stage, link.output.as_str()));
        let tapped = self.tap.iter().map(|tap| (tap.stage, tap.output.as_str()));
        let mut shape = Shape {
            rejects: self.is_read(at, REJECTS),
            ..Shape::default()
        };
        for (stage, name) in read.chain(tapped) {
            if stage == at && name != REJECTS && shape.outputs.iter().all(|it| it.name != name) {
                shape = shape.output(name, Vec::new());
            }
        }
        let run = stage::each_batch(|_, _| Err(Error::new("the rows have no columns")));
        stage::Plan::new(shape, move |_| Ok(run.clone())).stage()
    }
}
