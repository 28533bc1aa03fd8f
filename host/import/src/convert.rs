//! The state of one package's conversion, and the top of its pipeline.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::configurations::Configured;
use crate::connections::{Place, Reach};
use crate::document::{Table, Value, plain, unique};
use crate::project::Project;
use crate::sql::translate::Columns;
use crate::sql::{Target, ddl, names};
use crate::types::Column;
use crate::variables::{Usage, Variables};
use crate::xml::Element;
use crate::{Options, commits, secrets};

/// A package that was imported, as one that runs it needs to know it.
#[derive(Clone)]
pub struct Child {
    pub file: String,
    /// For `$Package::name`, `$Project::name` or `$Parent::variable number`, its param.
    pub params: IndexMap<String, String>,
    pub reach: Reach,
    pub whole: bool,
}

/// The database and the name that a table had, in lower case.
type Origin = [String; 2];

/// What is known of the packages of a project that were imported so far.
#[derive(Default)]
pub struct Siblings {
    pub children: HashMap<String, Child>,
    /// For each table under `--to`.
    pub origins: HashMap<String, Origin>,
}

pub struct Draft {
    pub reach: Reach,
    pub origins: Vec<(String, Origin)>,
    pub top: Table,
    /// The names and texts of the files beside the pipeline.
    pub files: Vec<(String, String)>,
    pub notes: Vec<String>,
    pub params: IndexMap<String, String>,
}

pub struct Converter<'a> {
    pub project: &'a Project,
    pub package: &'a Element,
    pub options: &'a Options<'a>,
    pub siblings: &'a Siblings,
    /// These two are of the connection that was last asked for.
    pub target: Target,
    pub place: Place,
    pub reach: Reach,
    stem: &'a str,
    pub variables: Variables,
    /// How the whole package uses its variables, as the first pass found.
    pub usage: Usage,
    /// The package, the containers and the task that are being converted.
    pub ancestry: Vec<&'a Element>,
    /// Whether this is inside a handler of errors.
    pub handling: bool,
    /// Inside a handler that runs before or after one task, that task.
    pub source: Option<&'a Element>,
    pub connections: IndexMap<String, String>,
    pub tables: IndexMap<String, Vec<Column>>,
    /// The database that each of those is in.
    pub targets: HashMap<String, Target>,
    /// The columns that SQL may name, as far as the package tells.
    pub columns: Columns,
    /// For each table under `--to`, with its server.
    pub origins: HashMap<String, (Origin, String)>,
    /// The environment variable for each thing that needs one.
    pub environment: HashMap<String, String>,
    pub todos: IndexSet<String>,
    pub notes: IndexSet<String>,
    files: IndexMap<String, String>,
}

impl<'a> Converter<'a> {
    /// Converts twice, since how a variable is best written depends on all of its uses.
    pub fn draft(
        project: &'a Project,
        (package, configured): (&'a Element, &Configured),
        (file, stem): (&str, &'a str),
        options: &'a Options<'a>,
        siblings: &'a Siblings,
    ) -> Draft {
        let pass = |usage, columns| {
            let mut converter = Converter {
                project,
                package,
                options,
                siblings,
                place: Place::default(),
                reach: Reach::default(),
                targets: HashMap::new(),
                columns,
                target: Target::of(options.to),
                stem,
                variables: Variables::new(project, package),
                usage,
                ancestry: Vec::new(),
                handling: false,
                source: None,
                connections: IndexMap::new(),
                tables: IndexMap::new(),
                origins: HashMap::new(),
                environment: HashMap::new(),
                todos: configured.todos.iter().cloned().collect(),
                notes: IndexSet::new(),
                files: IndexMap::new(),
            };
            converter.note("The run is one transaction on each connection: the first failure stops it and undoes what came before. Branches run one after the other.");
            converter.notes.extend(configured.notes.iter().cloned());
            let tasks = converter.executable(package);
            (converter, tasks)
        };
        let (mut first, _) = pass(Usage::default(), Columns::new());
        for (table, loaded) in &first.tables {
            let known = first
                .columns
                .entry(names::key(&names::parts(table)))
                .or_default();
            if !known.is_made {
                known.columns = loaded
                    .iter()
                    .map(|it| (it.name.to_lowercase(), it.ty.family))
                    .collect();
            }
        }
        let (converter, tasks) = pass(first.variables.usage, first.columns);
        converter.finish(file, tasks)
    }

    fn finish(mut self, file: &str, mut tasks: Vec<Table>) -> Draft {
        let package = self.package;
        if self.reach.may_block_itself() {
            self.note("Each task commits, as in SSIS, since two connections to one server could wait for each other's locks.");
            commits::after_each_task(&mut tasks);
        }
        if commits::keep_audit_rows(&mut tasks) {
            self.note("The run commits after it adds a row that is updated on a failure.");
        }
        if !package.list("LogProviders").is_empty() {
            self.note("Log providers are left out. A run logs to standard error, and `feedmill report` shows past runs.");
        }
        if package.is("SaveCheckpoints") {
            self.note("Checkpoints are left out, since a failed run keeps nothing. `once = true` on a loop skips what is loaded.");
        }
        if tasks.is_empty() {
            tasks.push(
                Table::using("assert")
                    .led_by("name", "nothing to do")
                    .with("that", "TRUE"),
            );
        }
        let (mut top, params) = self.declarations();
        if !self.tables.is_empty() {
            // Its own statement has the keys and the identity.
            let makes = |it: &&String| {
                self.columns
                    .get(&names::key(&names::parts(it)))
                    .is_some_and(|it| it.is_made && !it.is_dropped)
            };
            let made: Vec<String> = self.tables.keys().filter(makes).cloned().collect();
            self.files.insert(
                format!("{}.sql", self.stem),
                ddl::script(&self.tables, &made, |it| {
                    *self.targets.get(it).unwrap_or(&self.target)
                }),
            );
        }
        let paths = self
            .options
            .paths
            .iter()
            .map(|(from, to)| (from, plain(to)));
        top = top
            .with("connections", Value::pairs(self.connections))
            .with("paths", Value::pairs(paths));
        top.comment = format!("Imported from {file}.\n");
        if !package.get("Description").is_empty() {
            top.comment += &format!("{}\n", secrets::hide(package.get("Description")));
        }
        top.comment += "\nWhat differs from SSIS on purpose:\n";
        self.notes
            .iter()
            .for_each(|note| top.comment += &wrapped(note));
        (top.tasks, top.todos) = (tasks, self.todos.into_iter().collect());
        let (files, notes) = (
            self.files.into_iter().collect(),
            self.notes.into_iter().collect(),
        );
        Draft {
            reach: self.reach,
            origins: self
                .origins
                .into_iter()
                .map(|(table, it)| (table, it.0))
                .collect(),
            top,
            files,
            notes,
            params,
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }

    /// Keeps a file beside the pipeline, for the part called `name`, and gives the file's name.
    pub fn save(&mut self, name: &str, extension: &str, text: String) -> String {
        let words = name
            .split(|it: char| !it.is_alphanumeric())
            .filter(|word| !word.is_empty());
        let slug: String = words
            .collect::<Vec<_>>()
            .join("-")
            .to_lowercase()
            .chars()
            .take(40)
            .collect();
        let file = |slug: &str| format!("{}.{slug}.{extension}", self.stem);
        let file = file(&unique(&slug, |slug| self.files.contains_key(&file(slug))));
        self.files.insert(file.clone(), text);
        file
    }

    /// A to-do in the place of `original`, which is saved beside the pipeline.
    pub fn left(&mut self, name: &str, original: &Element, what: &str) -> Table {
        let mut xml = String::new();
        original.show(0, &mut xml);
        let file = self.save(name, "xml", xml);
        Table::todo(format!(
            "{}. The original is in `{file}`",
            secrets::hide(what)
        ))
    }

    /// Whether the present task runs again and again.
    pub fn in_loop(&self) -> bool {
        self.ancestry
            .iter()
            .any(|it| it.get("CreationName").ends_with("LOOP"))
    }
}

/// An item of a list, in lines of a readable length.
fn wrapped(item: &str) -> String {
    let (mut text, mut width) = (String::from("-"), 0);
    for word in item.split(' ') {
        if width + word.len() > 100 {
            (text, width) = (text + "\n ", 0);
        }
        (text, width) = (text + " " + word, width + word.len() + 1);
    }
    text + "\n"
}
