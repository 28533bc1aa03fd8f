//! The items of a `foreach`.

use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::arrow::types::Int64Type;
use feedmill_plugin_api::arrow::{BooleanArray, Int64Array, StringArray};
use feedmill_plugin_api::prelude::*;

use crate::files::Stamp;
use crate::pipeline::passwords::without_secret_fields;
use crate::pipeline::{Foreach, Task};
use crate::run::flow::{Planned, Tap};
use crate::run::{Engine, Failure, Goal, Runner};

#[derive(Clone)]
pub struct Items {
    pub table: Arc<Table>,
    /// If they are files.
    paths: Option<StringArray>,
    stamps: Option<(Int64Array, Int64Array)>,
}

impl Items {
    pub fn new(table: Table, are_files: bool) -> Self {
        let column = |name| {
            Some(
                table.rows.column(
                    find_column(&table.columns, name)
                        .ok()
                        .filter(|_| are_files)?,
                ),
            )
        };
        let numbers = |name| column(name)?.as_primitive_opt::<Int64Type>().cloned();
        let paths = column("path").and_then(|paths| paths.as_string_opt().cloned());
        let stamps = numbers("size").zip(numbers("modified"));
        Self {
            table: Arc::new(table),
            paths,
            stamps,
        }
    }

    /// The items whose numbers pass.
    pub fn keep<E: From<Error>>(
        &self,
        mut passes: impl FnMut(usize) -> Result<bool, E>,
    ) -> Result<Self, E> {
        let mask = (0..self.len())
            .map(|row| passes(row).map(Some))
            .collect::<Result<BooleanArray, E>>()?;
        let (columns, rows) = (self.table.columns.clone(), self.table.rows.filter(&mask)?);
        Ok(Self::new(Table { columns, rows }, self.paths.is_some()))
    }

    pub fn len(&self) -> usize {
        self.table.rows.rows()
    }

    pub fn path(&self, row: usize) -> Option<&str> {
        self.paths.as_ref().map(|paths| paths.value(row))
    }

    pub fn stamp(&self, row: usize) -> Option<Stamp> {
        let (sizes, times) = self.stamps.as_ref()?;
        Some(Stamp {
            size: sizes.value(row),
            modified: times.value(row),
        })
    }

    /// Keeps later tasks from moving or deleting the files of these items.
    pub fn hold_back(&self, engine: &Engine, rows: std::ops::Range<usize>) {
        let paths = rows.filter_map(|row| self.path(row));
        let places = paths.map(|path| engine.pipeline.paths.resolve(path));
        engine.run.transaction.lock().custody.hold_back(places);
    }

    /// What a message calls an item: its path, or its fields.
    pub fn describe(&self, row: usize) -> String {
        let fields = || without_secret_fields(&self.fields(row)).into_owned();
        self.path(row).map_or_else(fields, str::to_owned)
    }

    /// As JSON.
    pub fn fields(&self, row: usize) -> String {
        self.table.row_json(row).to_string()
    }
}

impl Runner {
    pub(in crate::run) fn items(
        &mut self,
        task: &Task,
        foreach: &Foreach,
    ) -> Result<Items, Failure> {
        let (flow, are_files) = (&foreach.flow, foreach.effects().lists_files);
        let planned = self.planned(flow, |this| {
            let tap = Tap {
                stage: flow.stages.len() - 1,
                output: String::new(),
                wants: this.wanted_fields(task, foreach),
                most_rows: usize::MAX,
            };
            let section = this.section(task);
            Planned::new(&this.engine, flow, "", Some(section), Some(tap))
        });
        let mut planned = planned.lock();
        let batches = planned.run(None).map_err(|mut failure| {
            failure.stage = None;
            failure
        })?;
        let columns = planned.tapped_columns().unwrap_or_default();
        let rows = Batch::concat(&columns, &batches.tapped)?.with_origins(None);
        Ok(Items::new(Table { columns, rows }, are_files))
    }

    /// A file's size and times cost a call to the system, so only fields that are named are fetched.
    fn wanted_fields(
        &self,
        task: &Task,
        foreach: &Foreach,
    ) -> Arc<dyn Fn(&str) -> bool + Send + Sync> {
        let (alias, once) = (foreach.alias.to_lowercase(), foreach.once.is_some());
        let are_files = foreach.effects().lists_files;
        let for_ledger = move |field: &str| {
            once && (!are_files || ["path", "size", "modified"].contains(&field))
        };
        match &self.goal {
            Some(Goal::Items { task: goal, wanted }) if *goal == task.id => {
                let wanted = wanted.clone();
                let target = foreach
                    .once
                    .iter()
                    .flat_map(|once| once.target.setting.names());
                let target: Vec<String> = target
                    .filter_map(|name| Some(name.split_once('.')?.1.to_owned()))
                    .collect();
                Arc::new(move |field| match &wanted {
                    Some(wanted) => {
                        wanted.eq_ignore_ascii_case(field)
                            || for_ledger(field)
                            || target.iter().any(|it| it == field)
                    }
                    // Some file systems have no such time, which should not stop a listing.
                    None => !are_files || field != "created",
                })
            }
            _ if !are_files => Arc::new(|_| true),
            _ => {
                let text = self
                    .engine
                    .pipeline
                    .source
                    .text
                    .to_lowercase()
                    .replace('[', "");
                Arc::new(move |field| {
                    field == "path"
                        || for_ledger(field)
                        || text.contains(&format!("{alias}.{}", field.to_lowercase()))
                })
            }
        }
    }
}
