//! The `table` destination.

mod blame;
mod defaults;
mod dimension;
mod fit;
mod keys;
mod marks;
mod scd2;
mod staging;
mod target;
mod upsert;
mod writing;

use feedmill_plugin_api::config::{Connection, Expression, OneOrMany};
use feedmill_plugin_api::database::{NewTable, Session, Statement, TableColumn, table_parts};
use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::defaults::Filled;
use self::dimension::History;
use self::fit::Fit;
use self::target::Target;
use self::writing::{Way, Writing};
use crate::refusals::{self, Sieve};

/// Writes rows to a table, which is made if it is missing. Columns match by name, in any case.
/// A row that the table refuses fails the run, unless a stage reads `rejects` or `refused`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableStage {
    /// The connection to write to.
    connection: Connection,
    /// Its name, perhaps after a schema: `sales.orders`. A name with a dot takes [brackets].
    table: String,
    /// The columns to write, each with an expression over the row: `{ id = "id", name = "TRIM(name)" }`.
    /// Default: all that the rows have.
    columns: Option<IndexMap<String, Expression>>,
    /// What becomes of the rows that the table has.
    #[serde(default)]
    mode: Mode,
    /// The columns that tell rows apart, for `upsert` and `scd2`. A new table gets them as its
    /// primary key, in any mode.
    #[serde(default)]
    key: OneOrMany<String>,
    /// Adds the columns that the table lacks, where that would be an error.
    #[serde(default)]
    add_columns: bool,
    /// Fills the columns of a table that exists in their order, whatever their names. It must have
    /// as many as the rows. For `append` and `replace`.
    #[serde(default)]
    by_position: bool,
    /// With `false`, NULL gets the column's default where that has one. Default: true.
    keep_nulls: Option<bool>,
    /// With `false`, the database numbers an identity column, whatever the rows have in it.
    /// Default: true.
    keep_identity: Option<bool>,
    /// For `scd2`: the column for when a version began; `valid_from` by default. If the rows have
    /// this column, their values are used. Otherwise it is the time of the load.
    valid_from: Option<String>,
    /// For `scd2`: the column for when a version ended; `valid_to` by default.
    valid_to: Option<String>,
    /// For `scd2`: the column that marks the latest version; `is_current` by default.
    is_current: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    /// Adds the rows.
    #[default]
    Append,
    /// Empties the table once in a run, and adds the rows.
    Replace,
    /// Updates the row with the same `key`, or adds one. The last row of a key wins.
    Upsert,
    /// Keeps every version of each `key`, as a type 2 slowly changing dimension.
    Scd2,
}

impl StagePlugin for TableStage {
    const NAME: &str = "table";
    const KIND: Kind = Kind::Destination;

    fn effects(&self) -> Effects {
        Effects {
            database: Some(DatabaseUse {
                connection: self.connection.0.clone(),
                writes: true,
                table: Some(self.table.clone()),
                replaces: self.mode == Mode::Replace,
                order_matters: self.mode.needs_key(),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let (mut columns, mut formulas) = (inputs[0].clone(), Vec::new());
        if let Some(given) = &self.columns {
            columns.clear();
            for (name, expression) in given {
                let formula =
                    Formula::new(host, expression, &inputs[0]).key(format!("columns.{name}"))?;
                columns.push(Column::new(name, formula.ty));
                formulas.push(formula);
            }
            if given.is_empty() {
                return Err(Error::new("`columns` is empty").key("columns"));
            }
        }
        let name = table_parts(&self.table)
            .key("table")?
            .join(".")
            .to_lowercase();
        if columns.is_empty() {
            return Ok(self.without_columns(name, host.clone()));
        }
        if self.mode.needs_key() && self.key.is_empty() {
            let error = Error::new("this mode needs a `key`").key("mode");
            return Err(error.help(format!("for example, key = [\"{}\"]", columns[0].name)));
        }
        for (name, keeps) in [
            ("by_position", Some(!self.by_position)),
            ("keep_nulls", self.keep_nulls),
            ("keep_identity", self.keep_identity),
        ] {
            if keeps == Some(false) && self.mode.needs_key() {
                return Err(Error::new("this key is for `append` and `replace`").key(name));
            }
        }
        let mut key = Vec::new();
        for name in self.key.iter() {
            let at = find_column(&columns, name).key("key")?;
            if key.contains(&at) {
                return Err(Error::new(format!("`{name}` is in the key twice")).key("key"));
            }
            key.push(at);
        }
        Ok(Arc::new(Planned {
            history: History::new(&self, &columns, &key)?,
            name,
            config: self,
            host: host.clone(),
            input: inputs[0].clone(),
            formulas,
            columns,
            key,
        }))
    }
}

impl TableStage {
    /// An empty input file has no columns to make a table of, but it still replaces one's rows.
    fn without_columns(self, name: String, host: Host) -> Arc<dyn Stage> {
        let start = move |_| {
            let session = host.session(&self.connection)?;
            if self.mode == Mode::Replace && session.describe(&self.table)?.is_some() {
                lock(&*session, &name)?;
                self.empty_once(&*session, &name, &host)?;
            }
            Ok(stage::each_batch(|_, _| {
                Err(Error::new("the rows have no columns to write"))
            }))
        };
        stage::Plan::new(refusals::outputs(Shape::default(), &[]), start).stage()
    }

    /// When the database fills in each column. Those that it may fill can come as NULL.
    fn filled(&self, known: &[TableColumn], fit: &mut Fit) -> Vec<Filled> {
        let filled = |column: &mut Column| {
            let filled = match fit::find(known, &column.name) {
                Some(it) if it.is_identity && self.keep_identity == Some(false) => Filled::Always,
                Some(it) if it.has_default && self.keep_nulls == Some(false) => Filled::WhereNull,
                _ => Filled::Never,
            };
            column.nullable |= filled != Filled::Never;
            filled
        };
        fit.columns.iter_mut().map(filled).collect()
    }

    fn empty_once(&self, session: &dyn Session, name: &str, host: &Host) -> Result<()> {
        if host.first_time(&format!("replace {name}")) {
            let delete = Statement::new("DELETE FROM ").table(&self.table);
            let emptied = session.execute(delete, Table::unit());
            emptied.during(|| format!("emptying `{}`", self.table))?;
        }
        Ok(())
    }
}

fn lock(session: &dyn Session, name: &str) -> Result<()> {
    session.lock(&format!("table {name}"))
}

impl Mode {
    fn needs_key(self) -> bool {
        matches!(self, Mode::Upsert | Mode::Scd2)
    }
}

struct Planned {
    config: TableStage,
    host: Host,
    /// The table's name, however it is quoted or capitalised.
    name: String,
    input: Vec<Column>,
    /// For each of `columns`, unless those are the input's.
    formulas: Vec<Formula>,
    columns: Vec<Column>,
    key: Vec<usize>,
    history: Option<History>,
}

impl Planned {
    fn new_table(&self) -> NewTable {
        let mut table = NewTable {
            name: self.config.table.clone(),
            columns: self.columns.clone(),
            key: self
                .key
                .iter()
                .map(|&at| self.columns[at].name.clone())
                .collect(),
            ..Default::default()
        };
        if let Some(history) = &self.history {
            history.add_to(&mut table);
        }
        table
    }

    /// The rows' columns, each with the name of the one that it is to fill.
    fn named_as(&self, known: &[TableColumn]) -> Result<Vec<Column>> {
        let mut columns = self.columns.clone();
        if self.config.by_position {
            if columns.len() != known.len() {
                let (table, own, its) = (&self.config.table, columns.len(), known.len());
                let message = format!("the rows have {own} columns, and `{table}` has {its}");
                return Err(Error::new(message).key("by_position"));
            }
            for (column, known) in columns.iter_mut().zip(known) {
                column.name.clone_from(&known.column.name);
            }
        }
        Ok(columns)
    }

    /// The columns of the table, once it exists and has all that the rows have.
    fn provide(&self, session: &dyn Session) -> Result<Vec<TableColumn>> {
        let table = &self.config.table;
        let lacking = |known: &[TableColumn]| {
            let lacks = |column: &&Column| fit::find(known, &column.name).is_none();
            self.columns.iter().filter(lacks).collect::<Vec<_>>()
        };
        match session.describe(table)? {
            Some(known) if self.config.by_position || lacking(&known).is_empty() => {
                return Ok(known);
            }
            Some(known) if !self.config.add_columns => {
                return Err(fit::lacks(table, &known, &lacking(&known)));
            }
            _ => {}
        }
        // Another run may be doing the same.
        lock(session, &self.name)?;
        match session.describe(table)? {
            None => session
                .create(self.new_table())
                .during(|| format!("making the table `{table}`"))?,
            Some(known) if self.config.add_columns => {
                for column in lacking(&known) {
                    session.add_column(table, column.clone())?;
                    self.host
                        .note(&format!("added the column `{}` to `{table}`", column.name));
                }
            }
            Some(_) => {}
        }
        let known = session.describe(table)?;
        known.ok_or_else(|| {
            Error::new(format!(
                "the table `{table}` was made, but is not to be seen"
            ))
        })
    }
}

impl Stage for Planned {
    fn shape(&self) -> Shape {
        let shape = Shape {
            merges_items: true,
            creates: Some(self.new_table()),
            ..Shape::default()
        };
        refusals::outputs(shape, &self.input)
    }

    fn start(&self, wanted: Wanted) -> Result<Arc<dyn Run>> {
        let TableStage {
            connection,
            table,
            mode,
            ..
        } = &self.config;
        let session = self.host.session(connection)?;
        let known = self.provide(&*session)?;
        let mut fit = Fit::new(table, &self.named_as(&known)?, &known, &self.host)?;
        fit.formulas.clone_from(&self.formulas);
        let key = fit.require(&self.key);
        // Two runs that each saw no row of a key, or an empty table, would both add theirs.
        if *mode != Mode::Append {
            lock(&*session, &self.name)?;
        }
        if *mode == Mode::Replace {
            self.config.empty_once(&*session, &self.name, &self.host)?;
        }
        let way = match &self.history {
            Some(history) => Way::Merge(history.fit(table, &known, &mut fit, &self.host)?),
            None if *mode == Mode::Upsert => Way::Upsert,
            None => Way::Insert(self.config.filled(&known, &mut fit)),
        };
        let target = Target {
            session: session.clone(),
            table: table.clone(),
            columns: fit.columns.clone(),
            key,
        };
        let writing = Writing { target, fit, way };
        match refusals::are_read(&wanted) {
            true => writing.sifted(Sieve {
                session,
                host: self.host.clone(),
                input: self.input.clone(),
                wanted,
            }),
            false => writing.streamed(),
        }
    }
}
