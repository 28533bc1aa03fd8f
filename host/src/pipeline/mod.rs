//! A pipeline, lifted once from TOML. Nothing after this module looks at a key of the host's.

mod document;
pub mod keys;
mod lift;
mod loader;
pub mod mistake;
pub mod names;
pub mod passwords;
mod rules;
pub mod schema;
pub mod setting;
mod todo;
pub mod unattended;

use std::sync::Arc;

use feedmill_expression::Expression;
use feedmill_plugin_api::config::Config;
use feedmill_plugin_api::text::TICKS_PER_SECOND;
use feedmill_plugin_api::{Effects, Error, Kind, Result};
use indexmap::IndexMap;

pub use self::document::{Node, Span};
pub use self::lift::flow::find_output;
pub use self::lift::step::blames_a_guess;
pub use self::loader::{Given, Loader};
use self::mistake::Source;
use self::setting::Setting;
use crate::files::Paths;
use crate::registry::{Registered, Registry};
use crate::variables::{Scope, Variables};

pub struct Pipeline {
    pub source: Arc<Source>,
    pub registry: Registry,
    pub paths: Paths,
    pub timezone: Option<String>,
    /// In the order written, in which each may use those before it.
    pub declarations: Vec<Declaration>,
    /// Variables that are worked out each time that they are read, from those before them.
    pub computed: IndexMap<String, Condition>,
    pub connections: IndexMap<String, Keyed>,
    pub tasks: Vec<Task>,
    /// The pipelines that this one is run from, outermost first, and then itself.
    pub ancestry: Vec<std::path::PathBuf>,
    /// Its params as far as they are known before a run.
    pub known: Variables,
}

/// A param or a variable.
pub struct Declaration {
    pub name: String,
    pub value: Keyed,
    pub param: bool,
}

/// A setting with its place in the file.
#[derive(Clone)]
pub struct Keyed {
    pub setting: Setting,
    pub node: Node,
}

pub struct Condition {
    pub expression: Expression,
    pub node: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum On {
    Success,
    Failure,
    Always,
}

pub struct Task {
    /// Tasks are numbered in the order written; those inside this one follow it.
    pub id: usize,
    /// The number after those of all the tasks inside it.
    pub end: usize,
    pub name: String,
    pub node: Node,
    pub on: On,
    pub when: Option<Condition>,
    pub repeat: Option<Loop>,
    pub commit: bool,
    pub body: Body,
}

pub enum Body {
    Flow(Flow),
    Tasks(Vec<Task>),
    Plugin(Arc<Step>),
    Pipeline(Box<Child>),
}

/// A `pipeline` task.
pub struct Child {
    pub path: Keyed,
    pub params: Vec<(String, Keyed)>,
    /// If its path is known before the run.
    pub pipeline: Option<Arc<Pipeline>>,
}

pub struct Loop {
    pub over: Over,
    pub continues: bool,
}

pub enum Over {
    While(Condition),
    Items(Box<Foreach>),
}

pub struct Foreach {
    /// What comes before a field's name: `item`.
    pub alias: Arc<str>,
    /// The flow whose last stage gives the items.
    pub flow: Flow,
    pub once: Option<Once>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Changed {
    Fail,
    Skip,
    Load,
}

pub struct Once {
    pub changed: Changed,
    /// What the ledger files items under: a label, or the first table that the loop loads.
    pub target: Keyed,
    pub target_is_table: bool,
    pub connection: Keyed,
    /// Whether whole items may be committed before the run ends.
    pub commits_early: bool,
    /// The most new items that one run takes.
    pub limit: Option<Keyed>,
}

#[derive(Clone)]
pub struct Flow {
    /// Unique in its pipeline.
    pub id: usize,
    pub stages: Vec<FlowStage>,
}

#[derive(Clone)]
pub struct FlowStage {
    pub step: Arc<Step>,
    /// For each input, the outputs whose rows it gets.
    pub inputs: Vec<Vec<Link>>,
    /// A reader's files.
    pub path: Option<Keyed>,
    pub max_rejects: Option<Keyed>,
    /// It is the host's `where`, `order` and `limit` for the stage before it.
    pub chooses: bool,
}

#[derive(Clone)]
pub struct Link {
    pub stage: usize,
    /// Empty for the main output.
    pub output: String,
    pub span: Span,
}

/// One use of a plugin.
pub struct Step {
    pub name: String,
    pub plugin: Arc<Registered>,
    pub keys: Setting,
    /// What they resolve to, if that is always the same.
    pub fixed: Option<Config>,
    pub node: Node,
    /// As far as they are known before the run.
    pub effects: Effects,
}

impl Step {
    pub fn kind(&self) -> Kind {
        self.plugin.manifest.kind
    }

    pub fn config(&self, scope: &Scope) -> Result<Config> {
        let resolve = || Ok(self.keys.resolve(scope, false)?.config);
        self.fixed.clone().map_or_else(resolve, Ok)
    }

    /// The connection that it may change.
    pub fn writes(&self) -> Option<&str> {
        let database = self.effects.database.as_ref()?;
        database.writes.then_some(&database.connection)
    }

    /// The table, path or variable that it reads or writes, as that is written.
    pub fn target(&self) -> Option<&str> {
        let keys = ["table", "path", "into"].into_iter();
        keys.filter_map(|key| self.node.get(key)?.as_text()).next()
    }

    /// Whether it writes to standard output.
    pub fn prints(&self) -> bool {
        self.effects.writes_file.as_deref() == Some("-")
    }

    pub fn writes_file(&self) -> bool {
        self.effects.writes_file.is_some() && !self.prints()
    }

    /// Whether it changes a database or a file.
    pub fn waits_for_commit(&self) -> bool {
        self.writes().is_some() || self.writes_file() || self.effects.changes_files
    }

    /// Whether it empties a table before it loads it.
    pub fn replaces(&self) -> bool {
        self.effects.database.as_ref().is_some_and(|it| it.replaces)
    }

    /// One of its keys, with its place.
    pub fn key(&self, key: &str) -> Option<Keyed> {
        let Setting::Table(keys) = &self.keys else {
            return None;
        };
        let setting = keys.iter().find(|(name, _)| name == key)?.1.clone();
        let node = self.node.get(key)?.clone();
        Some(Keyed { setting, node })
    }
}

impl Foreach {
    /// The effects of its enumerator.
    pub fn effects(&self) -> &Effects {
        &self.enumerator().effects
    }

    pub fn enumerator(&self) -> &Arc<Step> {
        &self.flow.stages[0].step
    }

    /// Whether it may list the files of sub-folders.
    pub fn is_recursive(&self) -> bool {
        let recursive = self.enumerator().node.get("recursive");
        recursive.is_some_and(|it| !it.is_false())
    }
}

impl Task {
    pub fn foreach(&self) -> Option<&Foreach> {
        match &self.repeat.as_ref()?.over {
            Over::Items(foreach) => Some(foreach),
            Over::While(_) => None,
        }
    }

    pub fn once(&self) -> Option<&Once> {
        self.foreach()?.once.as_ref()
    }

    /// The tasks directly inside it, in this pipeline or the one that it runs.
    pub fn inner(&self) -> &[Task] {
        match &self.body {
            Body::Tasks(tasks) => tasks,
            Body::Pipeline(child) => child.pipeline.as_ref().map_or(&[], |child| &child.tasks),
            _ => &[],
        }
    }

    /// The steps of its own body, without those of tasks inside it.
    pub fn own_steps(&self) -> Vec<&Arc<Step>> {
        match &self.body {
            Body::Flow(flow) => flow.stages.iter().map(|stage| &stage.step).collect(),
            Body::Plugin(step) => vec![step],
            _ => Vec::new(),
        }
    }

    /// It and all the tasks inside it for which `enter` holds, in the order written.
    pub fn walk(&self, enter: &impl Fn(&Task) -> bool) -> Vec<&Task> {
        let inner = self.inner().iter().filter(|task| enter(task));
        std::iter::once(self)
            .chain(inner.flat_map(|task| task.walk(enter)))
            .collect()
    }

    /// The steps of its body at any depth.
    pub fn steps(&self) -> Vec<&Arc<Step>> {
        self.walk(&|_| true)
            .into_iter()
            .flat_map(Task::own_steps)
            .collect()
    }

    /// The steps that run when nothing fails.
    pub fn usual_steps(&self) -> Vec<&Arc<Step>> {
        let usual = self.walk(&|task| task.on != On::Failure);
        usual.into_iter().flat_map(Task::own_steps).collect()
    }

    /// Whether a step of its body sets the variable `name`.
    pub fn sets(&self, name: &str) -> bool {
        let mut sets = self.steps().into_iter().flat_map(|it| &it.effects.sets);
        sets.any(|set| set.name() == name)
    }

    /// Whether it commits, before its own step or after its body.
    pub fn commits(&self) -> bool {
        self.commit
            || self
                .own_steps()
                .iter()
                .any(|step| step.effects.outside_transaction)
    }

    /// Whether it or any task inside it may commit.
    pub fn may_commit(&self) -> bool {
        self.walk(&|_| true)
            .iter()
            .any(|task| task.commits() || task.is_opaque())
    }

    /// Whether it runs a pipeline that is not known before the run.
    pub fn is_opaque(&self) -> bool {
        matches!(&self.body, Body::Pipeline(child) if child.pipeline.is_none())
    }
}

impl Pipeline {
    /// Every task of this file, in the order written.
    pub fn all_tasks(&self) -> Vec<&Task> {
        fn add<'a>(tasks: &'a [Task], all: &mut Vec<&'a Task>) {
            for task in tasks {
                all.push(task);
                if let Body::Tasks(inner) = &task.body {
                    add(inner, all);
                }
            }
        }
        let mut all = Vec::new();
        add(&self.tasks, &mut all);
        all
    }

    /// Every task, with those of the pipelines that it is known to run.
    pub fn walk(&self) -> impl Iterator<Item = &Task> + Clone {
        self.tasks.iter().flat_map(|task| task.walk(&|_| true))
    }

    /// Whether a run may change what is behind `connection`, under this name or another.
    pub fn may_write(&self, connection: &str) -> bool {
        self.all_tasks().into_iter().any(|task| {
            let ledger = task
                .once()
                .map(|once| once.connection.node.as_text().unwrap_or_default());
            let steps = task
                .own_steps()
                .into_iter()
                .filter_map(|step| step.writes());
            let mut written = steps.chain(ledger);
            matches!(task.body, Body::Pipeline(_))
                || written.any(|it| self.may_be_one(it, connection))
        })
    }

    /// Whether two names of connections may stand for one database.
    pub fn may_be_one(&self, a: &str, b: &str) -> bool {
        let url = |name: &str| self.connections.get(name).map(|url| url.node.as_text());
        match (url(a), url(b)) {
            (Some(a), Some(b)) => a == b,
            _ => true,
        }
    }

    /// An instant as a person reads it, in its time zone.
    pub fn local_time(&self, ticks: i64) -> String {
        let zone = self.known.zone.clone();
        let instant = jiff::Timestamp::from_second(ticks / TICKS_PER_SECOND).unwrap_or_default();
        let local = instant.to_zoned(zone.unwrap_or_else(jiff::tz::TimeZone::system));
        local.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
    }

    pub fn is_param(&self, name: &str) -> bool {
        (self.declarations.iter()).any(|it| it.param && it.name == name)
    }

    pub fn unknown_connection(&self, name: &str) -> Error {
        let error = Error::unknown(
            "connection",
            name,
            self.connections.keys().map(String::as_str),
        );
        match self.connections.is_empty() {
            true => error.help("name it under [connections]"),
            false => error,
        }
    }
}
