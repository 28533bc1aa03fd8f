//! Plans a flow: columns go forward through its stages, and what is needed of them goes back.

use feedmill_plugin_api::abi;
use feedmill_plugin_api::prelude::*;

use super::Planned;
use crate::pipeline::setting::Resolved;
use crate::pipeline::{Link, blames_a_guess};
use crate::run::Failure;
use crate::variables::needs_data;

pub const REJECTS: &str = "rejects";

pub fn reject_columns() -> Vec<Column> {
    let text = |name| Column::new(name, Type::TEXT);
    vec![
        text("file"),
        Column::new("line", Type::BigInt),
        text("column"),
        text("reason"),
        text("text"),
    ]
}

/// A planned stage.
pub struct Node {
    pub stage: Arc<dyn Stage>,
    pub shape: Shape,
    pub inputs: Vec<Vec<Column>>,
    /// The stage's own, and then `rejects` if it has them.
    pub outputs: Vec<Output>,
    /// The JSON that it was planned from, unless tables went with that.
    config: Option<String>,
    /// The variables in its keys, each with the version that was read.
    versions: Vec<(String, u64)>,
    pub wanted: Wanted,
    /// For each input and each of its columns, whether the stage needs it.
    pub needs: Vec<Vec<bool>>,
    /// For each output, where its rows go.
    pub readers: Vec<Vec<Edge>>,
    pub max_rejects: Option<u64>,
}

pub struct Edge {
    pub stage: usize,
    pub input: usize,
    /// In a union: which column of the output each column of the input is.
    pub picks: Option<Vec<usize>>,
}

impl Node {
    pub fn output(&self, name: &str) -> Result<usize> {
        let names = || self.outputs.iter().map(|output| output.name.as_str());
        names().position(|known| known == name).ok_or_else(|| {
            let named: Vec<&str> = names().filter(|name| !name.is_empty()).collect();
            match (name, named.first()) {
                ("", None | Some(&"refused")) => {
                    Error::new("the stage that this one reads gives no rows")
                        .help("say with `from` which stage to read")
                }
                ("", Some(first)) => Error::new(
                    "the stage that this one reads has only named outputs",
                )
                .help(format!(
                    r#"pick one of {}, as in from = "stage.{first}""#,
                    named.join(", ")
                )),
                _ => Error::unknown("output", name, named),
            }
        })
    }
}

impl Planned {
    /// Which stages run: all, or those that lead to the tap.
    pub(super) fn active(&self) -> Vec<bool> {
        let mut active = vec![self.tap.is_none(); self.nodes.len()];
        self.tap.iter().for_each(|tap| active[tap.stage] = true);
        for (at, stage) in self.flow.stages.iter().enumerate().rev() {
            if active[at] {
                stage
                    .inputs
                    .iter()
                    .flatten()
                    .for_each(|link| active[link.stage] = true);
            }
        }
        active
    }

    /// Plans anew the stages whose config, variables or input have changed.
    pub(super) fn plan(&mut self, mut paths: Option<Vec<String>>) -> Result<(), Failure> {
        for (at, _) in self
            .active()
            .into_iter()
            .enumerate()
            .filter(|(_, active)| *active)
        {
            let stage = &self.flow.stages[at];
            if stage.path.is_some() {
                let paths = paths.take().map_or_else(|| self.paths(at), Ok)?;
                self.hosts[at].asked.lock().paths = paths.into();
            }
            self.hosts[at].asked.lock().peek_at = 0;
            self.plan_stage(at)?;
            while self.peek_further(at) {
                self.plan_stage(at)?;
            }
            let max_rejects = self.max_rejects(at)?;
            self.nodes[at]
                .iter_mut()
                .for_each(|node| node.max_rejects = max_rejects);
        }
        if !self.wired {
            self.wire()?;
        }
        Ok(())
    }

    /// Plans with no data, as far as that goes, and gives the mistakes.
    pub fn check(&mut self, opens_files: bool) -> Vec<Failure> {
        let mut failures = Vec::new();
        for at in 0..self.nodes.len() {
            self.hosts[at].asked.lock().opens_files = opens_files;
            let checks = [
                self.paths(at).map(drop),
                self.plan_stage(at),
                self.max_rejects(at).map(drop),
            ];
            failures.extend(checks.into_iter().filter_map(Result::err));
            let unparsed = self.hosts[at].asked.lock().blind.take().unwrap_or_default();
            failures.extend(unparsed.into_iter().map(|error| self.failure(at, error)));
        }
        failures.retain(|failure| failure.error.kind != ErrorKind::NeedsData);
        failures
    }

    fn max_rejects(&self, at: usize) -> Result<Option<u64>, Failure> {
        let Some(most) = &self.flow.stages[at].max_rejects else {
            return Ok(None);
        };
        let wrong = |error: Error| self.engine.failure(&most.node, error);
        if !self.is_read(at, REJECTS) {
            let name = &self.flow.stages[at].step.name;
            return Err(wrong(
                Error::new("nothing reads this stage's rejects, so they would be lost")
                    .help(format!(r#"add a stage with from = "{name}.rejects""#)),
            ));
        }
        self.engine.count(most).map(Some)
    }

    /// Whether a stage of the whole flow reads that output.
    pub(super) fn is_read(&self, stage: usize, output: &str) -> bool {
        let mut links = self
            .flow
            .stages
            .iter()
            .flat_map(|stage| stage.inputs.iter().flatten());
        links.any(|link| link.stage == stage && link.output == output)
            || self
                .tap
                .as_ref()
                .is_some_and(|tap| tap.stage == stage && tap.output == output)
    }

    fn plan_stage(&mut self, at: usize) -> Result<(), Failure> {
        let (step, host) = (self.flow.stages[at].step.clone(), self.hosts[at].clone());
        let old = self.nodes[at].take();
        let variables = self.engine.variables.read();
        let current = |versions: &[(String, u64)]| {
            versions
                .iter()
                .all(|(name, version)| variables.version(name) == *version)
        };
        let asked = host.asked.lock();
        let mut old = old.filter(|_| !asked.data && current(&asked.variables));
        drop(asked);
        // While the flow is wired, no stage before this one has changed.
        let inputs = match &old {
            Some(_) if self.wired => None,
            _ => Some(self.inputs_of(at)),
        };
        if let Some(inputs) = &inputs {
            old = old.filter(|node| inputs.as_ref().is_ok_and(|inputs| *inputs == node.inputs));
        }
        if old.as_ref().is_some_and(|node| current(&node.versions)) {
            self.nodes[at] = old;
            return Ok(());
        }
        let wired = std::mem::replace(&mut self.wired, false);
        let versions = step
            .keys
            .names()
            .into_iter()
            .map(|name| (name.to_owned(), variables.version(name)))
            .collect();
        let resolved = step.keys.resolve(&variables.scope(), false);
        drop(variables);
        let Resolved {
            config,
            guessed,
            shapeless,
        } = resolved.map_err(|error| self.failure(at, error))?;
        let json = config.tables.is_empty().then(|| config.json.clone());
        if let Some(node) = old.filter(|node| json.is_some() && node.config == json) {
            (self.nodes[at], self.wired) = (Some(Node { versions, ..node }), wired);
            return Ok(());
        }
        let inputs = match inputs.unwrap_or_else(|| self.inputs_of(at)) {
            Err(failure) if failure.error.kind == ErrorKind::NeedsData => {
                host.asked.lock().blind = Some(Vec::new());
                drop(step.plugin.plugin.plan(
                    config,
                    vec![Vec::new(); self.flow.stages[at].inputs.len()],
                    host,
                ));
                return Err(failure);
            }
            inputs => inputs?,
        };
        host.start_planning();
        let planned = match self.gets_only_blanks(at) {
            true => Ok(self.plan_blank(at, config)),
            false => (step.plugin.plugin).plan(config, inputs.clone(), host.clone()),
        };
        host.asked.lock().planning = false;
        let stage = match planned {
            Err(error)
                if shapeless
                    || blames_a_guess(&error, &guessed)
                    || host.blames_a_stand_in(&error) =>
            {
                return Err(needs_data().into());
            }
            planned => planned.map_err(|error| self.failure(at, error))?,
        };
        let shape = abi::guarded(|| stage.shape()).map_err(|error| self.failure(at, error))?;
        let mut outputs = shape.outputs.clone();
        outputs.extend(shape.rejects.then(|| Output {
            name: REJECTS.into(),
            columns: reject_columns(),
        }));
        let from_a_guess = |column: &Column| !guessed.is_empty() && column.name.contains("${");
        if shapeless
            || outputs
                .iter()
                .flat_map(|output| &output.columns)
                .any(from_a_guess)
        {
            return Err(needs_data().into());
        }
        let (wanted, needs, readers) = Default::default();
        self.nodes[at] = Some(Node {
            stage,
            shape,
            inputs,
            outputs,
            config: json,
            versions,
            wanted,
            needs,
            readers,
            max_rejects: None,
        });
        Ok(())
    }

    pub(super) fn columns_of(&self, link: &Link) -> Result<&[Column], Failure> {
        let node = self.nodes[link.stage].as_ref().ok_or_else(needs_data)?;
        let output = node
            .output(&link.output)
            .map_err(|error| self.at_link(link, error))?;
        Ok(&node.outputs[output].columns)
    }

    fn at_link(&self, link: &Link, error: Error) -> Failure {
        Failure::from(error).placed(self.engine.pipeline.source.clone(), link.span.clone())
    }

    fn inputs_of(&self, at: usize) -> Result<Vec<Vec<Column>>, Failure> {
        let input = |links: &Vec<Link>| {
            let mut filled = links.iter().filter(|link| !self.is_blank(link));
            let mut columns = self
                .columns_of(filled.next().unwrap_or(&links[0]))?
                .to_vec();
            for link in filled {
                unite(&mut columns, self.columns_of(link)?)
                    .map_err(|error| self.at_link(link, error))?;
            }
            Ok(columns)
        };
        self.flow.stages[at].inputs.iter().map(input).collect()
    }

    /// Tells each stage, from the last to the first, who reads it and which of its columns.
    fn wire(&mut self) -> Result<(), Failure> {
        for node in self.nodes.iter_mut().flatten() {
            node.readers = node.outputs.iter().map(|_| Vec::new()).collect();
            node.wanted.dictionaries = true;
            node.wanted.columns = node
                .outputs
                .iter()
                .map(|output| vec![false; output.columns.len()])
                .collect();
        }
        if let Some(tap) = &self.tap
            && let Some(node) = &mut self.nodes[tap.stage]
        {
            let output = node.output(&tap.output)?;
            node.wanted.columns[output] = node.outputs[output]
                .columns
                .iter()
                .map(|it| (tap.wants)(&it.name))
                .collect();
        }
        for at in (0..self.nodes.len()).rev() {
            let Some(mut node) = self.nodes[at].take() else {
                continue;
            };
            node.wanted.columns.truncate(node.shape.outputs.len());
            node.wanted.outputs = node
                .shape
                .outputs
                .iter()
                .map(|output| self.is_read(at, &output.name))
                .collect();
            node.wanted.rejects = node.shape.rejects && self.is_read(at, REJECTS);
            let fits = |needs: &Vec<Vec<bool>>| {
                needs
                    .iter()
                    .map(Vec::len)
                    .eq(node.inputs.iter().map(Vec::len))
            };
            let needs = abi::guarded(|| node.stage.needs(node.wanted.clone()))
                .map_err(|error| self.failure(at, error))?
                .filter(|needs| fits(needs) && !node.wanted.rejects);
            node.needs = needs.unwrap_or_else(|| {
                node.inputs
                    .iter()
                    .map(|columns| vec![true; columns.len()])
                    .collect()
            });
            for (input, links) in self.flow.stages[at].inputs.iter().enumerate().rev() {
                for link in links.iter().rev() {
                    let blank = self.is_blank(link);
                    let from = self.nodes[link.stage].as_mut().ok_or_else(needs_data)?;
                    let (output, columns) = (from.output(&link.output)?, &node.inputs[input]);
                    from.wanted.dictionaries &= node.shape.dictionaries || link.output == REJECTS;
                    let given = &from.outputs[output].columns;
                    let picks = (given != columns && !blank).then(|| {
                        columns
                            .iter()
                            .map(|it| find_column(given, &it.name))
                            .collect()
                    });
                    let picks: Option<Vec<usize>> = picks.transpose()?;
                    for (column, needed) in node.needs[input].iter().enumerate().filter(|_| !blank)
                    {
                        from.wanted.columns[output]
                            [picks.as_ref().map_or(column, |picks| picks[column])] |= needed;
                    }
                    from.readers[output].insert(
                        0,
                        Edge {
                            stage: at,
                            input,
                            picks,
                        },
                    );
                }
            }
            self.nodes[at] = Some(node);
        }
        self.wired = true;
        Ok(())
    }
}

/// Widens `columns` to take the rows of `others` too, which have the same names in any order.
fn unite(columns: &mut [Column], others: &[Column]) -> Result<()> {
    let lone = |of: &[Column], to: &[Column]| {
        of.iter()
            .find(|it| find_column(to, &it.name).is_err())
            .cloned()
    };
    if let Some(Column { name, .. }) = lone(columns, others).or_else(|| lone(others, columns)) {
        let error = Error::new(format!(
            "only some of the outputs under `from` have the column `{name}`"
        ));
        return Err(error.help("add it with `derive`, or drop it with `select`"));
    }
    for column in columns {
        let other = &others[find_column(others, &column.name)?];
        column.nullable |= other.nullable;
        column.ty = column.ty.common(other.ty).ok_or_else(|| {
            let Column { name, ty, .. } = column;
            Error::new(format!(
                "column `{name}` is {} here, and {ty} in an earlier output",
                other.ty
            ))
        })?;
    }
    Ok(())
}
