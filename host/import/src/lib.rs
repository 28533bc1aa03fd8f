//! Turns packages of SQL Server Integration Services into pipelines.
//!
//! A `project` yields packages as `xml`. A `Converter` walks one, and makes a `document` of its
//! `tasks` and their `flow`s. What it cannot carry over becomes a to-do in its place, and what
//! differs on purpose a note. The host's check has the last word: each mistake is a to-do too.

#![forbid(unsafe_code)]

mod commits;
mod configurations;
mod connections;
mod convert;
mod document;
mod expression;
mod flow;
mod locale;
mod precedence;
mod project;
#[cfg(test)]
mod properties;
mod script;
mod secrets;
mod sql;
mod tasks;
mod types;
mod variables;
mod xml;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use convert::{Child, Converter, Siblings};
use project::Project;

/// Something converted, or what is left to do about it. Names in the text are in backticks.
type Done<T> = Result<T, String>;

/// How deep packages may run other packages.
const MAX_ANCESTRY: usize = 32;

pub struct Options<'a> {
    /// The folder to write to, which exists.
    pub out: &'a Path,
    /// A URL for every database connection.
    pub to: Option<&'a str>,
    /// The pipeline's `[paths]`.
    pub paths: &'a [(String, String)],
    /// The Windows locale to take where a package's own is not known.
    pub locale: Option<u32>,
    /// Whether a file in `out` may be replaced by one that differs.
    pub force: bool,
    /// The mistakes in the text of a pipeline in `out`, each with its line.
    pub check: &'a dyn Fn(&str) -> Vec<(usize, String)>,
}

pub struct Outcome {
    pub package: PathBuf,
    /// Or why nothing was written for it.
    pub result: Result<Imported, String>,
}

pub struct Imported {
    pub pipeline: PathBuf,
    pub todos: Vec<Todo>,
    /// What differs on purpose.
    pub notes: Vec<String>,
}

pub struct Todo {
    /// The tasks and the stage that it is in.
    pub place: String,
    pub what: String,
}

impl Todo {
    /// What it says, less its names and details, to count like ones together.
    pub fn kind(&self) -> String {
        let words: Vec<&str> = self.what.split('`').step_by(2).collect();
        let words = words.join("…");
        words
            .split([':', '\n'])
            .next()
            .unwrap_or_default()
            .split(". ")
            .take(1)
            .collect()
    }
}

/// Imports packages, projects and folders of them, and the packages that those run.
pub fn import(paths: &[PathBuf], options: &Options) -> Vec<Outcome> {
    let mut importer = Importer {
        options,
        outcomes: Vec::new(),
        stems: HashSet::new(),
        done: HashMap::new(),
        projects: HashMap::new(),
    };
    for path in paths {
        match Project::find(path) {
            Ok(projects) => {
                for project in &projects {
                    project
                        .wanted
                        .iter()
                        .for_each(|name| drop(importer.package(project, name, 0)));
                }
            }
            Err(cause) => importer.outcomes.push(Outcome {
                package: path.clone(),
                result: Err(cause),
            }),
        }
    }
    importer.outcomes
}

struct Importer<'a> {
    options: &'a Options<'a>,
    outcomes: Vec<Outcome>,
    /// In lower case, as some file systems compare them.
    stems: HashSet<String>,
    /// `None` for a package that is under way, or could not be imported.
    done: HashMap<PathBuf, Option<Child>>,
    projects: HashMap<PathBuf, Siblings>,
}

impl Importer<'_> {
    fn package(&mut self, project: &Project, name: &str, depth: usize) -> Option<Child> {
        let package = project.place.join(name);
        let package = package.strip_prefix(".").unwrap_or(&package).to_owned();
        if let Some(done) = self.done.get(&package) {
            return done.clone();
        }
        self.done.insert(package.clone(), None);
        let (result, child) = match self.convert(project, name, depth) {
            Ok((imported, child)) => (Ok(imported), Some(child)),
            Err(cause) => (Err(cause), None),
        };
        self.done.insert(package.clone(), child.clone());
        self.outcomes.push(Outcome { package, result });
        child
    }

    fn convert(
        &mut self,
        project: &Project,
        name: &str,
        depth: usize,
    ) -> Result<(Imported, Child), String> {
        let mut package = project.package(name)?;
        let mut configured = configurations::apply(&mut package, project);
        let supplied =
            connections::missing::supply(&mut package, project, self.options.to.is_some());
        configured.notes.extend(supplied);
        let stem = Path::new(name)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let stem = document::unique(&stem, |it| self.stems.contains(&it.to_lowercase()));
        self.stems.insert(stem.to_lowercase());
        let mut children = Vec::new();
        for file in tasks::child::files(&package, project)
            .into_iter()
            .filter(|_| depth < MAX_ANCESTRY)
        {
            let child = project
                .spelling(&file)
                .and_then(|name| self.package(project, name, depth + 1));
            children.extend(child.map(|child| (file, child)));
        }
        let siblings = self.projects.entry(project.place.clone()).or_default();
        siblings.children.extend(children);
        let mut draft = Converter::draft(
            project,
            (&package, &configured),
            (name, &stem),
            self.options,
            siblings,
        );
        for (table, origin) in draft.origins {
            siblings.origins.entry(table).or_insert(origin);
        }
        // A mistake can hide others, and each round takes at least one task out of the check.
        loop {
            let before = draft.top.all_todos().len();
            for (line, mistake) in (self.options.check)(&draft.top.render(true)) {
                draft.top.blame(
                    line,
                    format!("correct what `check` found: {}", secrets::hide(&mistake)),
                );
            }
            if draft.top.all_todos().len() == before {
                break;
            }
        }
        let file = format!("{stem}.toml");
        draft.files.push((file.clone(), draft.top.render(false)));
        self.write(&draft.files)?;
        let todo = |(place, what): (Vec<&str>, &str)| Todo {
            place: place.join(" / "),
            what: what.to_owned(),
        };
        let todos: Vec<Todo> = draft.top.all_todos().into_iter().map(todo).collect();
        let pipeline = self.options.out.join(&file);
        let child = Child {
            file,
            params: draft.params,
            reach: draft.reach,
            whole: todos.is_empty(),
        };
        Ok((
            Imported {
                pipeline,
                todos,
                notes: draft.notes,
            },
            child,
        ))
    }

    /// Writes all of a package's files, or none if one would lose somebody's edits.
    fn write(&self, files: &[(String, String)]) -> Result<(), String> {
        let files = files
            .iter()
            .map(|(name, text)| (self.options.out.join(name), text));
        for (path, text) in files.clone().filter(|_| !self.options.force) {
            if std::fs::read(&path).is_ok_and(|old| old != text.as_bytes()) {
                return Err(format!(
                    "{} exists and differs, and only --force replaces it",
                    path.display()
                ));
            }
        }
        files.into_iter().try_for_each(|(path, text)| {
            std::fs::write(&path, text)
                .map_err(|error| format!("cannot write {}: {error}", path.display()))
        })
    }
}
