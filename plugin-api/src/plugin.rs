//! Declaring plugins: their names, kinds, keys and effects.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::{Column, Database, Error, Host, Result, Stage, Table, Type};

/// Where in a pipeline a plugin can stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Lists items for `foreach`, or rows for a flow. The host adds `where`, `order` and `limit`.
    Enumerator,
    /// A source that reads files. The host adds `path`, and opens them:
    /// see [`next_input`](crate::host::Services::next_input).
    Reader,
    /// Any other stage with no input.
    Source,
    /// Takes rows, and sends rows on.
    Transform,
    /// Takes rows, and writes them somewhere.
    Destination,
    /// Does one thing, outside any flow.
    Task,
    /// Serves the connections whose URLs it accepts.
    Database,
    /// A kind from a later release. The other plugins of its library still serve.
    #[doc(hidden)]
    #[serde(other)]
    Unknown,
}

/// What `feedmill plugin list` shows of a plugin.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    pub name: String,
    pub kind: Kind,
    pub version: String,
}

impl Manifest {
    pub fn new(name: impl Into<String>, kind: Kind, version: impl Into<String>) -> Self {
        let (name, version) = (name.into(), version.into());
        Self {
            name,
            kind,
            version,
        }
    }
}

/// What a stage or task does besides moving rows, as far as its keys tell.
///
/// The host asks before anything runs, to plan transactions and to check names. A value that is
/// not known yet then stands as it was written: `"FF_${item.stem}"`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Effects {
    /// How many separate inputs it takes, where its [`Kind`] does not tell.
    pub inputs: Option<usize>,
    pub sets: Vec<Assignment>,
    pub database: Option<DatabaseUse>,
    /// The path that it [creates](crate::host::Services::create).
    pub writes_file: Option<String>,
    /// That file begins with what the path already holds, and other stages may add to it too.
    pub appends: bool,
    /// It [changes files](crate::host::Services::change_file).
    pub changes_files: bool,
    /// It acts where no rollback reaches, so the run commits first. Its sessions, if it has any,
    /// are outside a transaction.
    pub outside_transaction: bool,
    /// Its items are files, with the columns `path`, `size` and `modified`, in name order.
    pub lists_files: bool,
    /// How long each of those files must have been unchanged before it is read.
    pub settle: Option<Duration>,
    /// How long one of those files may be left for later before that is a failure.
    pub max_wait: Option<Duration>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _later: crate::Later,
}

/// A variable that a stage or task sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Assignment {
    Single(String, Type),
    /// To the value of this expression.
    Computed(String, String),
    /// To a table with the columns of the stage's input.
    Input(String),
    /// To something whose type only the run will show.
    Unknown(String),
}

impl Assignment {
    pub fn name(&self) -> &str {
        let (Self::Single(name, _)
        | Self::Computed(name, _)
        | Self::Input(name)
        | Self::Unknown(name)) = self;
        name
    }
}

/// What a stage or task does on a connection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatabaseUse {
    pub connection: String,
    /// False only if it certainly changes nothing.
    pub writes: bool,
    /// The table that it loads.
    pub table: Option<String>,
    /// It empties that table first.
    pub replaces: bool,
    /// The order of the rows decides what the table ends up holding.
    pub order_matters: bool,
    #[doc(hidden)]
    #[serde(skip)]
    pub _later: crate::Later,
}

/// An enumerator, source, transform or destination. The type is its config: its doc comments and
/// fields are the plugin's reference.
pub trait StagePlugin: DeserializeOwned + JsonSchema + 'static {
    /// What a pipeline says after `use`.
    const NAME: &str;
    const KIND: Kind;

    /// Declare here each variable that it sets, and each file or database that it writes.
    fn effects(&self) -> Effects {
        Effects::default()
    }

    /// Checks the config against the columns of each input, and changes nothing. `check` calls
    /// it too, so find every mistake that needs no data before asking for some.
    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>>;
}

/// A task. The type is its config, read anew each time that the task runs.
pub trait TaskPlugin: DeserializeOwned + JsonSchema + 'static {
    /// What a pipeline says after `use`.
    const NAME: &str;

    /// Declare here each variable that it sets, and each file or database that it writes.
    fn effects(&self) -> Effects {
        Effects::default()
    }

    /// Finds mistakes before anything runs, and changes nothing.
    fn check(&self, _host: &Host) -> Result<()> {
        Ok(())
    }

    /// Does the work. After an error the host undoes all that was done through it.
    fn run(self, host: &Host) -> Result<()>;

    /// Does what [`run`](Self::run) would for each of a loop's `items` in turn, or else does nothing
    /// and gives false. Their fields are no variables here, but columns for a
    /// [`Formula`](crate::Formula), with names such as `item.path`. After an error, which should
    /// have its item's origin, the host undoes the work and tries fewer. So do only what a rollback undoes.
    fn run_for_items(self, _items: &Table, _host: &Host) -> Result<bool> {
        Ok(false)
    }
}

/// A plugin of any kind, as the host calls it. Most are made by [`Plugins`] from a config type.
pub trait Plugin: Send + Sync {
    fn manifest(&self) -> Manifest;

    /// The JSON Schema of its keys, with no `$ref`.
    fn schema(&self) -> String {
        "{}".into()
    }

    fn effects(&self, _config: Config) -> Result<Effects> {
        Ok(Effects::default())
    }

    fn plan(
        &self,
        _config: Config,
        _inputs: Vec<Vec<Column>>,
        _host: Host,
    ) -> Result<Arc<dyn Stage>> {
        Err(Error::new("this plugin is no stage"))
    }

    fn check(&self, _config: Config, _host: Host) -> Result<()> {
        Ok(())
    }

    fn run(&self, _config: Config, _host: Host) -> Result<()> {
        Err(Error::new("this plugin is no task"))
    }

    fn run_for_items(&self, _config: Config, _items: Table, _host: Host) -> Result<bool> {
        Ok(false)
    }

    fn database(&self) -> Option<Arc<dyn Database>> {
        None
    }
}

/// The plugins of one library, for [`export!`](crate::export).
pub struct Plugins {
    version: &'static str,
    pub(crate) all: Vec<Arc<dyn Plugin>>,
}

impl Plugins {
    /// `version` is the library's own: `env!("CARGO_PKG_VERSION")`.
    pub fn new(version: &'static str) -> Self {
        let all = Vec::new();
        Self { version, all }
    }

    pub fn stage<T: StagePlugin>(self) -> Self {
        let manifest = self.manifest(T::NAME, T::KIND);
        self.with(Arc::new(AsStage::<T>(manifest, PhantomData)))
    }

    pub fn task<T: TaskPlugin>(self) -> Self {
        let manifest = self.manifest(T::NAME, Kind::Task);
        self.with(Arc::new(AsTask::<T>(manifest, PhantomData)))
    }

    pub fn database(self, name: &str, database: impl Database + 'static) -> Self {
        let manifest = self.manifest(name, Kind::Database);
        self.with(Arc::new(AsDatabase(manifest, Arc::new(database))))
    }

    pub fn with(mut self, plugin: Arc<dyn Plugin>) -> Self {
        self.all.push(plugin);
        self
    }

    fn manifest(&self, name: &str, kind: Kind) -> Manifest {
        Manifest::new(name, kind, self.version)
    }
}

fn schema_of<T: JsonSchema>() -> String {
    let settings =
        schemars::generate::SchemaSettings::draft07().with(|s| s.inline_subschemas = true);
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
        .to_string()
}

struct AsStage<T>(Manifest, PhantomData<fn() -> T>);

impl<T: StagePlugin> Plugin for AsStage<T> {
    fn manifest(&self) -> Manifest {
        self.0.clone()
    }

    fn schema(&self) -> String {
        schema_of::<T>()
    }

    fn effects(&self, config: Config) -> Result<Effects> {
        Ok(config.read::<T>()?.effects())
    }

    fn plan(&self, config: Config, inputs: Vec<Vec<Column>>, host: Host) -> Result<Arc<dyn Stage>> {
        config.read::<T>()?.plan(&inputs, &host)
    }
}

struct AsTask<T>(Manifest, PhantomData<fn() -> T>);

impl<T: TaskPlugin> Plugin for AsTask<T> {
    fn manifest(&self) -> Manifest {
        self.0.clone()
    }

    fn schema(&self) -> String {
        schema_of::<T>()
    }

    fn effects(&self, config: Config) -> Result<Effects> {
        Ok(config.read::<T>()?.effects())
    }

    fn check(&self, config: Config, host: Host) -> Result<()> {
        config.read::<T>()?.check(&host)
    }

    fn run(&self, config: Config, host: Host) -> Result<()> {
        config.read::<T>()?.run(&host)
    }

    fn run_for_items(&self, config: Config, items: Table, host: Host) -> Result<bool> {
        config.read::<T>()?.run_for_items(&items, &host)
    }
}

struct AsDatabase(Manifest, Arc<dyn Database>);

impl Plugin for AsDatabase {
    fn manifest(&self) -> Manifest {
        self.0.clone()
    }

    fn database(&self) -> Option<Arc<dyn Database>> {
        Some(self.1.clone())
    }
}
