//! Params, variables and the fields of items, as expressions see them.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

use feedmill_expression::Expression;
use feedmill_plugin_api::Compiled;
use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;
use jiff::tz::TimeZone;

/// What is known of a name. Only `check` has less than its value.
#[derive(Clone)]
pub enum Knowledge {
    Value(Variable),
    /// Its type, shown by a NULL or by no rows.
    Shape(Variable),
    Nothing,
}

#[derive(Clone)]
struct Slot {
    knowledge: Knowledge,
    version: u64,
    param: bool,
    untyped: bool,
}

/// One row whose fields have a name in front: `item`, `error`, `run`.
#[derive(Clone)]
struct Record {
    name: Arc<str>,
    /// `None` if its fields are unknown, and no rows if only their types are known.
    table: Option<Arc<Table>>,
    row: usize,
    version: u64,
}

#[derive(Clone, Default)]
pub struct Variables {
    slots: IndexMap<String, Slot, foldhash::fast::RandomState>,
    computed: Arc<IndexMap<String, Expression>>,
    /// The innermost last.
    records: Vec<Record>,
    versions: u64,
    /// The names that tasks set, which have no value until one has.
    pub settable: Arc<[String]>,
    /// The environment is not to be read.
    pub offline: bool,
    /// The pipeline's `timezone`.
    pub zone: Option<TimeZone>,
}

impl Variables {
    fn put(&mut self, name: &str, knowledge: Knowledge, param: bool) {
        self.versions += 1;
        let version = self.versions;
        let slot = Slot {
            knowledge,
            version,
            param,
            untyped: false,
        };
        match self.slots.get_mut(name) {
            Some(old) => *old = slot,
            None => drop(self.slots.insert(name.to_owned(), slot)),
        }
    }

    pub fn set_param(&mut self, name: &str, knowledge: Knowledge) {
        self.put(name, knowledge, true);
    }

    /// Makes `name` stand for the value that `expression` has whenever it is read. That may use
    /// only names that exist now, so there are no circles, and no loop's item hides in one.
    pub fn compute(&mut self, name: &str, expression: &Expression) -> Result<()> {
        match expression.compile(&self.scope(), &[]) {
            Err(error) if error.kind != ErrorKind::NeedsData => return Err(error),
            _ => Arc::make_mut(&mut self.computed).insert(name.to_owned(), expression.clone()),
        };
        Ok(())
    }

    fn evaluate(&self, expression: &Expression) -> Result<Knowledge> {
        let scope = self.scope();
        let unknown = |error: &Error| error.kind == ErrorKind::NeedsData;
        match expression.value(&scope) {
            Err(error) if unknown(&error) => Ok(Knowledge::Nothing),
            _ if scope.guessed.get() => shape_of(expression.compile(&scope, &[])?.ty()),
            value => value.map(Knowledge::Value),
        }
    }

    pub fn set(&mut self, name: &str, knowledge: Knowledge) -> Result<()> {
        if self.computed.contains_key(name) {
            let error = Error::new(format!("`{name}` is computed, so no task may set it"));
            return Err(error.help("move it to [variables]"));
        }
        if self.slots.get(name).is_some_and(|slot| slot.param) {
            let error = Error::new(format!("`{name}` is a param, which no task may change"));
            return Err(error.help("move it to [variables]"));
        }
        self.put(name, knowledge, false);
        Ok(())
    }

    /// Leaves `name` with no value, and gives what it had.
    pub fn take(&mut self, name: &str) -> Option<Knowledge> {
        self.versions += 1;
        self.slots.shift_remove(name).map(|slot| slot.knowledge)
    }

    /// For a variable that a query has set: a database calls a NULL text if it cannot tell its type.
    pub fn doubt_type(&mut self, name: &str) {
        if let Some(slot) = self.slots.get_mut(name)
            && let Knowledge::Value(Variable::Single(Type::Text(None), array)) = &slot.knowledge
        {
            slot.untyped = array.null_count() > 0;
        }
    }

    /// Goes back to an earlier copy, whose versions later changes must not use again.
    pub fn restore(&mut self, earlier: Variables) {
        let versions = self.versions.max(earlier.versions);
        *self = Variables {
            versions,
            ..earlier
        };
    }

    /// The variables that have values, without the params.
    pub fn values(&self) -> impl Iterator<Item = (&str, &Variable)> {
        self.slots
            .iter()
            .filter_map(|(name, slot)| match &slot.knowledge {
                Knowledge::Value(value) if !slot.param => Some((name.as_str(), value)),
                _ => None,
            })
    }

    pub fn push_record(&mut self, name: Arc<str>, table: Option<Arc<Table>>, row: usize) {
        self.versions += 1;
        let version = self.versions;
        self.records.push(Record {
            name,
            table,
            row,
            version,
        });
    }

    pub fn pop_record(&mut self) {
        self.records.pop();
    }

    /// The items of the loops that are under way, each by its path or else its fields.
    pub fn outer_items(&self) -> String {
        let items = self.records.iter().filter(|record| record.is_item());
        let describe = |Record { table, row, .. }: &Record| {
            let table = table.as_ref()?;
            let path =
                find_column(&table.columns, "path").map(|at| table.value(at, *row).to_string());
            Some(path.unwrap_or_else(|_| table.row_json(*row).to_string()) + " ")
        };
        items.filter_map(describe).collect()
    }

    /// Whether `name` is a field of a loop's item.
    pub fn is_of_item(&self, name: &str) -> bool {
        self.record(name)
            .is_some_and(|(record, _)| record.is_item())
    }

    /// Whether a record's name differs from `name` in case alone.
    pub fn has_namesake(&self, name: &str) -> bool {
        let mut names = self.records.iter().map(|record| &*record.name);
        names.any(|other| other != name && other.to_lowercase() == name.to_lowercase())
    }

    fn record<'a>(&self, name: &'a str) -> Option<(&Record, &'a str)> {
        let (record, field) = name.split_once('.')?;
        Some((self.records.iter().rfind(|it| *it.name == *record)?, field))
    }

    /// Differs whenever the value of `name` may.
    pub fn version(&self, name: &str) -> u64 {
        match self.record(name) {
            Some((record, _)) => record.version,
            None if self.computed.contains_key(name) => self.versions,
            None => self.slots.get(name).map_or(0, |slot| slot.version),
        }
    }

    pub fn get(&self, name: &str) -> Result<Option<Knowledge>> {
        if let Some((record, field)) = self.record(name) {
            return record.field(field);
        }
        if let Some(expression) = self.computed.get(name) {
            let value = self.evaluate(expression);
            return value.map(Some).during(|| format!("computing `{name}`"));
        }
        let Some(name) = name.strip_prefix("env.") else {
            return Ok(self.slots.get(name).map(|slot| slot.knowledge.clone()));
        };
        if self.offline {
            return shape_of(Type::TEXT).map(Some);
        }
        let value = std::env::var(name).ok();
        Ok(Some(Knowledge::Value(Variable::single(value)?)))
    }

    fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self
            .slots
            .keys()
            .chain(self.computed.keys())
            .cloned()
            .collect();
        for Record { name, table, .. } in &self.records {
            let columns = table.iter().flat_map(|table| &table.columns);
            names.extend(columns.map(|column| format!("{name}.{}", column.name)));
        }
        names
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope {
            variables: self,
            guessed: Cell::new(false),
            read: None,
        }
    }

    /// A scope that lists the names that are read through it.
    pub fn watched<'a>(&'a self, read: &'a RefCell<Vec<String>>) -> Scope<'a> {
        Scope {
            read: Some(read),
            ..self.scope()
        }
    }
}

impl Record {
    fn is_item(&self) -> bool {
        !["run", "error"].contains(&&*self.name)
    }

    fn field(&self, field: &str) -> Result<Option<Knowledge>> {
        let Some(table) = &self.table else {
            return Ok(Some(Knowledge::Nothing));
        };
        let Ok(at) = find_column(&table.columns, field) else {
            return Ok(None);
        };
        let (ty, array) = (table.columns[at].ty, table.rows.column(at));
        if array.is_empty() {
            return shape_of(ty).map(Some);
        }
        if array.data_type().is_null() {
            let name = &self.name;
            return Err(Error::new(format!(
                "`{name}.{field}` was not fetched, since the pipeline's file never names it"
            )));
        }
        Ok(Some(Knowledge::Value(Variable::Single(
            ty,
            array.slice(self.row, 1),
        ))))
    }
}

pub fn shape_of(ty: Type) -> Result<Knowledge> {
    Variable::typed(ty, Value::Null).map(Knowledge::Shape)
}

pub fn needs_data() -> Error {
    Error::of_kind(
        ErrorKind::NeedsData,
        "this is known only once the pipeline runs",
    )
}

pub struct Scope<'a> {
    variables: &'a Variables,
    /// Whether a name was read whose value is not known.
    pub guessed: Cell<bool>,
    read: Option<&'a RefCell<Vec<String>>>,
}

impl Scope<'_> {
    /// The value of a name that must exist.
    pub fn named(&self, name: &str) -> Result<Variable> {
        use feedmill_expression::Scope;
        self.variable(name)?.ok_or_else(|| {
            Error::unknown("variable", name, self.names().iter().map(String::as_str))
        })
    }
}

impl feedmill_expression::Scope for Scope<'_> {
    fn variable(&self, name: &str) -> Result<Option<Variable>> {
        if let Some(read) = self.read {
            read.borrow_mut().push(name.to_owned());
        }
        match self.variables.get(name)? {
            None if self.variables.settable.iter().any(|it| it == name) => {
                let error = Error::new(format!(
                    "`{name}` has no value, since no task has set it yet"
                ));
                Err(error.help("give it a first value under [variables]"))
            }
            None => Ok(None),
            Some(Knowledge::Value(value)) => Ok(Some(value)),
            Some(Knowledge::Shape(shape)) => {
                self.guessed.set(true);
                Ok(Some(shape))
            }
            Some(Knowledge::Nothing) => Err(needs_data()),
        }
    }

    fn has(&self, name: &str) -> bool {
        self.variables.slots.contains_key(name) || self.variables.computed.contains_key(name)
    }

    fn is_untyped(&self, name: &str) -> bool {
        self.variables
            .slots
            .get(name)
            .is_some_and(|slot| slot.untyped)
    }

    fn names(&self) -> Vec<String> {
        self.variables.names()
    }

    fn time_zone(&self) -> TimeZone {
        static MACHINE: OnceLock<TimeZone> = OnceLock::new();
        let machine = || MACHINE.get_or_init(TimeZone::system).clone();
        self.variables.zone.clone().unwrap_or_else(machine)
    }

    fn time_zone_is_set(&self) -> bool {
        self.variables.zone.is_some()
    }
}
