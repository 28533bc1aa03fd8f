//! A Data Flow task: its components, each after those that feed it, as stages.

mod cache;
mod casts;
mod component;
mod computed;
mod destinations;
mod dimension;
mod errors;
mod excel;
mod files;
mod flat_file;
mod join;
mod lookup;
mod pivot;
mod reshape;
mod routing;
mod script;
mod sources;
mod stream;

use std::collections::{HashMap, HashSet};

use self::component::{Component, columns, lineage};
use self::stream::{Stream, picked};
use crate::Done;
use crate::convert::Converter;
use crate::document::{Table, Value, unique};
use crate::expression::only_expressions_on;
use crate::sql::Source;
use crate::types::{Type, bracketed, spelled};
use crate::xml::Element;

struct Flow<'a, 'c> {
    package: &'c mut Converter<'a>,
    task: &'a Element,
    stages: Vec<Table>,
    /// Tasks to run before and after it.
    before: Vec<Table>,
    after: Vec<Table>,
    /// What is left to do about the present component, though its stages are written.
    doubts: Vec<String>,
    /// For each input that has a path, the output at its start.
    paths: HashMap<&'a str, &'a str>,
    streams: HashMap<&'a str, Stream>,
    /// Each output column, by its lineage.
    columns: HashMap<&'a str, &'a Element>,
    /// The columns that hold the time of day, to the millisecond or finer.
    clocks: HashSet<String>,
    /// A file gives NULL for an empty date, where SSIS gives a default one.
    has_empty_dates: bool,
    /// The expressions on components' properties that are carried over.
    computed: HashSet<String>,
}

impl<'a> Converter<'a> {
    pub fn flow(&mut self, task: &'a Element) -> Done<Table> {
        let mut waiting: Vec<Component> = task
            .data()
            .list("components")
            .iter()
            .map(Component)
            .collect();
        let outputs = waiting.iter().flat_map(|it| it.0.list("outputs"));
        let mut flow = Flow {
            package: self,
            task,
            stages: Vec::new(),
            before: Vec::new(),
            after: Vec::new(),
            doubts: Vec::new(),
            paths: task
                .data()
                .list("paths")
                .iter()
                .map(|it| (it.get("endId"), it.get("startId")))
                .collect(),
            streams: HashMap::new(),
            columns: outputs
                .flat_map(columns)
                .map(|it| (lineage(it), it))
                .collect(),
            clocks: HashSet::new(),
            has_empty_dates: false,
            computed: HashSet::new(),
        };
        let mut latest = None::<Component>;
        while !waiting.is_empty() {
            let starts = |it: Component<'a>| {
                it.inputs()
                    .iter()
                    .filter_map(|input| flow.paths.get(input.get("refId")).copied())
            };
            let is_ready =
                |it: &Component<'a>| starts(*it).all(|start| flow.streams.contains_key(start));
            let follows = |it: &Component<'a>| {
                starts(*it).any(|start| {
                    latest.is_some_and(|latest| latest.outputs().any(|it| it.get("refId") == start))
                })
            };
            let next = (waiting.iter().position(|it| is_ready(it) && follows(it)))
                .or_else(|| {
                    waiting
                        .iter()
                        .position(|it| is_ready(it) && !it.inputs().is_empty())
                })
                .or_else(|| waiting.iter().position(is_ready));
            let component = waiting.remove(
                next.ok_or("connect this data flow, whose paths form a circle or start nowhere")?,
            );
            flow.component(component);
            latest = Some(component);
        }
        let mut table = Table::default();
        table.todos.extend(
            only_expressions_on(task, &|name| {
                flow.computed.contains(name) || name.starts_with("DefaultBuffer")
            })
            .err(),
        );
        table.stages = flow.stages;
        if flow.before.is_empty() && flow.after.is_empty() {
            return Ok(table);
        }
        Ok(Table::holding(
            [flow.before, vec![table], flow.after].concat(),
        ))
    }
}

impl<'a> Flow<'a, '_> {
    fn component(&mut self, component: Component<'a>) {
        let stages = self.stages.len();
        let (converted, doubts) = (self.convert(component), std::mem::take(&mut self.doubts));
        let Err(what) = converted else {
            let own = self.stages[stages..]
                .iter()
                .rposition(|it| it.text("name") == Some(component.name()));
            let at = own.map_or(self.stages.len().saturating_sub(1), |at| stages + at);
            self.stages
                .get_mut(at)
                .into_iter()
                .for_each(|stage| stage.todos.extend_from_slice(&doubts));
            return self.unused_outputs(component);
        };
        self.stages.truncate(stages);
        let todo = self.package.left(component.name(), component.0, &what);
        self.placeholder(component, todo);
    }

    fn convert(&mut self, it: Component<'a>) -> Done<()> {
        match &*it.kind() {
            "flatfilesource" => self.flat_file_source(it),
            "excelsource" => self.excel_source(it),
            "oledbsource" | "datareadersourceadapter" | "ssisodbcsrc" | "odbcsource" => {
                self.query(it)
            }
            "oledbdestination"
            | "adonetdestination"
            | "ssisodbcdst"
            | "odbcdestination"
            | "sqlserverdestination" => self.table(it),
            "flatfiledestination" => self.flat_file_destination(it),
            "exceldestination" => self.excel_destination(it),
            "rawsource" | "rawfilesource" => self.raw_source(it),
            "rawdestination" | "rawfiledestination" => self.raw_destination(it),
            "inserter" | "importcolumn" => self.import_column(it),
            "recordsetdestination" => self.recordset(it),
            "oledbcommand" => self.command(it),
            "derivedcolumn" => self.derived_column(it),
            "dataconvert" | "dataconversion" => self.data_conversion(it),
            "copymap" | "copycolumn" => self.copy_column(it),
            "charactermap" => self.character_map(it),
            "lineage" | "audit" => self.audit(it),
            "conditionalsplit" => self.conditional_split(it),
            "multicast" => self.multicast(it),
            "bdd" | "balanceddatadistributor" => self.distributor(it),
            "pctsampling" | "percentagesampling" => self.sample(it, "percent"),
            "rowsampling" => self.sample(it, "rows"),
            "rowcount" => self.row_count(it),
            "unionall" | "merge" => self.union(it),
            "sort" => self.sort(it),
            "aggregate" => self.aggregate(it),
            "pivot" => self.pivot(it),
            "unpivot" => self.unpivot(it),
            "lookup" => self.lookup(it),
            "cache" | "cachetransform" => self.cache(it),
            "mergejoin" => self.merge_join(it),
            "scd" | "slowlychangingdimension" => self.dimension(it),
            "scriptcomponenthost" => {
                let script = self.script(it);
                self.placeholder(it, script);
                Ok(())
            }
            other => Err(format!(
                "replace this component ({other}), which feedmill has no stage for"
            )),
        }
    }

    /// A stage that is left to do, with outputs from which the rest of the flow can go on.
    fn placeholder(&mut self, component: Component<'a>, stage: Table) {
        let inputs: Vec<Stream> = component
            .inputs()
            .iter()
            .flat_map(|it| self.input(it))
            .collect();
        let from = inputs.iter().flat_map(|it| it.from.clone()).collect();
        let has_names = stage.keys.contains_key("outputs");
        let name = self.stage(
            component.name(),
            stage,
            &Stream {
                from,
                ..Stream::default()
            },
        );
        for (at, output) in component.0.list("outputs").iter().enumerate() {
            let kept = inputs
                .first()
                .filter(|_| !output.get("synchronousInputId").is_empty());
            let from = if at == 0 && !has_names {
                name.clone()
            } else {
                format!("{name}.{}", output.get("name"))
            };
            let mut stream = kept.cloned().unwrap_or_default().at(from);
            columns(output)
                .iter()
                .for_each(|it| drop(stream.add(lineage(it), it.get("name"))));
            self.give(output, stream);
        }
    }

    /// The rows that come to an input.
    fn input(&self, input: &Element) -> Done<Stream> {
        let stream = self
            .paths
            .get(input.get("refId"))
            .and_then(|start| self.streams.get(start));
        stream
            .cloned()
            .ok_or_else(|| "connect or delete this component, which nothing feeds".into())
    }

    fn is_read(&self, output: &Element) -> bool {
        self.paths
            .values()
            .any(|start| *start == output.get("refId"))
    }

    fn give(&mut self, output: &'a Element, stream: Stream) {
        self.streams.insert(output.get("refId"), stream);
    }

    /// Adds a stage that reads `input`, and gives its name.
    fn stage(&mut self, wanted: &str, mut stage: Table, input: &Stream) -> String {
        let name = unique(&wanted.replace('.', " "), |name| {
            self.stages.iter().any(|it| it.text("name") == Some(name))
        });
        let previous = self.stages.last().and_then(|it| it.text("name"));
        let plugin = stage.keys.shift_remove("use");
        stage = match &input.from[..] {
            [] => stage,
            [only] if Some(&**only) == previous => stage,
            [only] => stage.led_by("from", only),
            several => stage.led_by("from", Value::list(several)),
        };
        if let Some(plugin) = plugin {
            stage = stage.led_by("use", plugin);
        }
        self.stages.push(stage.led_by("name", &name));
        name
    }

    /// Adds a stage whose rows have the columns of `input`.
    fn pass(&mut self, name: &str, stage: Table, input: &Stream) -> Stream {
        input.at(self.stage(name, stage, input))
    }

    /// Just these columns, each under its second name.
    fn select(&mut self, name: &str, input: &Stream, pairs: &[(String, String)]) -> Stream {
        let names: Vec<String> = pairs.iter().map(|it| it.1.clone()).collect();
        let unchanged = names == input.names && pairs.iter().all(|(old, new)| old == new);
        let select = Table::using("select").with(
            "columns",
            Value::list(pairs.iter().map(|(old, new)| picked(old, new))),
        );
        let from = match unchanged {
            true => input.from.clone(),
            false => vec![self.stage(&format!("{name} columns"), select, input)],
        };
        Stream {
            from,
            names,
            by_lineage: HashMap::new(),
        }
    }

    fn derive(&mut self, name: &str, input: &Stream, columns: Vec<(String, String)>) -> Stream {
        match columns.is_empty() {
            true => input.clone(),
            false => self.pass(
                name,
                Table::using("derive").with("columns", Value::pairs(columns)),
                input,
            ),
        }
    }

    /// A column as an expression names it.
    fn term(&self, name: &str) -> String {
        let lower = name.to_lowercase();
        let reserved =
            ["true", "false", "null", "in"].contains(&&*lower) || lower.starts_with("dt_");
        match reserved
            || self
                .package
                .variables
                .all
                .iter()
                .any(|it| it.name.to_lowercase() == lower)
        {
            true => bracketed(name),
            false => spelled(name),
        }
    }

    /// The type of the column with this lineage.
    fn ty(&self, lineage: &str) -> Type {
        Type::of(
            self.columns
                .get(lineage)
                .copied()
                .unwrap_or(&crate::xml::MISSING),
        )
    }

    /// The text of a component's property, or the expression that the task has for it.
    fn source(&mut self, component: Component, property: &str) -> Source {
        let key = format!("[{}].[{property}]", component.name());
        match self.task.expression(&key) {
            Some(expression) => {
                self.computed.insert(key);
                Source::Expression(expression.into())
            }
            None => Source::Text(component.property(property).into()),
        }
    }

    fn table_name(&mut self, component: Component, name: &str) -> Done<Vec<String>> {
        let manager = self.package.manager(component.connection())?;
        self.package.table_name(manager, name)
    }

    fn database(&mut self, component: Component) -> Done<String> {
        let manager = self.package.manager(component.connection())?;
        self.package.database(manager)
    }
}
