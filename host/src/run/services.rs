//! The host, as it is lent to one stage or task.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use feedmill_expression::Expression;
use feedmill_plugin_api::database::Session;
use feedmill_plugin_api::host::{FileChange, Input, OutputFile, PendingFile, Services, Settings};
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::{Compiled, Evaluated};
use parking_lot::Mutex;

use super::flow::Inputs;
use super::{Engine, Mode, interrupt};
use crate::files::Existing;
use crate::pipeline::Step;
use crate::variables::{Knowledge, Scope, needs_data};

/// The most folders that `--watch` is told of. A rescan finds what arrives in others.
const MAX_WATCHED: usize = 256;

pub struct Lent {
    engine: Arc<Engine>,
    step: Arc<Step>,
    /// Unique in the process.
    id: usize,
    pub section: usize,
    inputs: Arc<Inputs>,
    /// The session that it was last given.
    session: Mutex<Option<usize>>,
    pub asked: Mutex<Asked>,
}

/// What a plugin has asked of the host, which tells how long its plan holds.
#[derive(Default)]
pub struct Asked {
    /// Variables, each with the version that was read.
    pub variables: Vec<(String, u64)>,
    /// It planned from a file or a database.
    pub data: bool,
    /// It read a variable whose value `check` does not know.
    pub guessed: bool,
    pub planning: bool,
    /// The files that a reader has yet to be given.
    pub paths: VecDeque<String>,
    /// Which of them it sees while it plans: the first that is not empty.
    pub peek_at: usize,
    peeked: bool,
    /// Under `check`, when the input's columns are unknown: the expressions that do not parse.
    pub blind: Option<Vec<Error>>,
    /// Under `check`: it may open files other than its input, as `ddl` allows.
    pub opens_files: bool,
}

impl Lent {
    pub fn new(
        engine: &Arc<Engine>,
        step: &Arc<Step>,
        section: usize,
        inputs: Arc<Inputs>,
    ) -> Arc<Self> {
        static IDS: AtomicUsize = AtomicUsize::new(0);
        let (engine, step, id) = (engine.clone(), step.clone(), IDS.fetch_add(1, Relaxed));
        Arc::new(Self {
            engine,
            step,
            id,
            section,
            inputs,
            session: Mutex::default(),
            asked: Mutex::default(),
        })
    }

    /// Forgets what the last plan asked for.
    pub fn start_planning(&self) {
        let mut asked = self.asked.lock();
        asked.variables.clear();
        (asked.data, asked.guessed, asked.peeked, asked.planning) = (false, false, false, true);
    }

    /// Lets go of the files that a task has read and written.
    pub fn end_task(&self) {
        self.inputs.clear();
        self.engine.run.transaction.lock().staging.rest();
    }

    /// Runs `body` on the variables, and notes those that it reads.
    fn reading<T>(&self, body: impl FnOnce(&Scope) -> Result<T>) -> Result<T> {
        let (variables, read) = (self.engine.variables.read(), RefCell::default());
        let scope = variables.watched(&read);
        let result = body(&scope);
        let mut asked = self.asked.lock();
        asked.guessed |= scope.guessed.get();
        for name in read.take() {
            if asked.variables.iter().all(|(known, _)| *known != name) {
                let version = variables.version(&name);
                asked.variables.push((name, version));
            }
        }
        result
    }

    /// Whether `error` refuses the NULL that stands in for a value which only a run will know.
    pub fn blames_a_stand_in(&self, error: &Error) -> bool {
        self.asked.lock().guessed && error.message.ends_with("not NULL")
    }

    fn want_data(&self) -> Result<()> {
        let mut asked = self.asked.lock();
        asked.data |= asked.planning;
        if self.engine.run.mode == Mode::Check {
            Err(needs_data())
        } else {
            Ok(())
        }
    }

    fn open_file(&self, path: &str) -> Result<Arc<dyn Input>> {
        self.inputs
            .open(false, |origin| self.engine.open(path, origin))
    }
}

/// Stands in for an expression over columns that `check` does not know.
struct Untyped;

impl Compiled for Untyped {
    fn ty(&self) -> Type {
        Type::Bool
    }

    fn reads(&self) -> Vec<bool> {
        Vec::new()
    }

    fn evaluate(&self, _: Batch) -> Result<Evaluated> {
        Err(needs_data())
    }
}

impl Services for Lent {
    fn settings(&self) -> Settings {
        let run = &self.engine.run;
        let timezone = self.engine.pipeline.timezone.clone();
        Settings {
            timezone,
            threads: run.threads,
            started: run.started,
            rehearsal: run.mode != Mode::Run,
            ..Settings::default()
        }
    }

    fn compile(&self, expression: &str, columns: Vec<Column>) -> Result<Arc<dyn Compiled>> {
        let parsed = Expression::parse(expression);
        if let Some(errors) = &mut self.asked.lock().blind {
            errors.extend(parsed.err());
            return Ok(Arc::new(Untyped));
        }
        Ok(Arc::new(
            self.reading(|scope| parsed?.compile(scope, &columns))?,
        ))
    }

    fn evaluate(&self, expression: &str) -> Result<Variable> {
        self.reading(|scope| self.engine.parsed(expression)?.value(scope))
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        self.reading(|scope| scope.named(name))
    }

    fn set_variable(&self, name: &str, mut value: Variable) -> Result<()> {
        if let Variable::Table(table) = &mut value {
            // Origins mean nothing outside the flow that read the files.
            table.rows = table.rows.clone().flat()?.with_origins(None);
        }
        let mut variables = self.engine.variables.write();
        variables.set(name, Knowledge::Value(value))?;
        if self.step.effects.database.is_some() {
            variables.doubt_type(name);
        }
        Ok(())
    }

    fn assign(&self, name: &str, expression: &str) -> Result<()> {
        let parsed = self.engine.parsed(expression)?;
        let value = parsed.value(&self.engine.variables.read().scope())?;
        self.set_variable(name, value)
    }

    fn resolve(&self, path: &str) -> PathBuf {
        self.engine.pipeline.paths.resolve(path)
    }

    fn next_input(&self) -> Result<Option<Arc<dyn Input>>> {
        self.want_data()?;
        let mut asked = self.asked.lock();
        let listed = !asked.planning;
        let path = match listed {
            true => asked.paths.pop_front(),
            false => asked
                .paths
                .get(asked.peek_at)
                .cloned()
                .filter(|_| !std::mem::replace(&mut asked.peeked, true)),
        };
        drop(asked);
        path.map(|path| {
            self.inputs
                .open(listed, |origin| self.engine.open(&path, origin))
        })
        .transpose()
    }

    fn open(&self, path: &str) -> Result<Arc<dyn Input>> {
        let allowed = self.asked.lock().opens_files && !path.contains("${");
        if !allowed {
            self.want_data()?;
        }
        self.open_file(path)
    }

    fn create(&self, path: &str) -> Result<Arc<dyn OutputFile>> {
        self.want_data()?;
        let run = &self.engine.run;
        let existing = match run.transaction.lock().under_once {
            _ if self.step.effects.appends => Existing::Append,
            true => Existing::Refuse,
            false => Existing::Replace,
        };
        run.transaction
            .lock()
            .staging
            .create(self.id, path, &self.engine.pipeline.paths, existing)
    }

    fn change_file(&self, change: FileChange) -> Result<()> {
        self.want_data()?;
        let (run, paths) = (&self.engine.run, &self.engine.pipeline.paths);
        let mut guard = run.transaction.lock();
        let it = &mut *guard;
        if let FileChange::Move { from: path, .. } | FileChange::Delete { path } = &change
            && !it.answers.are_under_way()
            && it.custody.is_held_back(&paths.resolve(path))
        {
            drop(guard);
            self.note(&format!(
                "{path} stays where it is, since it was not loaded"
            ));
            return Ok(());
        }
        it.staging
            .change(&change, paths, |place| it.custody.as_read(place))?;
        drop(guard);
        let done = match change {
            FileChange::Move { .. } => "files moved",
            FileChange::Copy { .. } => "files copied",
            FileChange::Delete { .. } => "files deleted",
            FileChange::MakeFolder { .. } => return Ok(()),
        };
        self.tally(done, 1);
        Ok(())
    }

    fn pending_files(&self, folder: PathBuf) -> Vec<PendingFile> {
        let mut listed = self.engine.run.listed.lock();
        if listed.len() < MAX_WATCHED && !listed.contains(&folder) {
            listed.push(folder.clone());
        }
        self.engine
            .run
            .transaction
            .lock()
            .staging
            .pending_under(&folder)
    }

    fn session(&self, connection: &str) -> Result<Arc<dyn Session>> {
        let at = self.engine.connect(connection)?;
        self.want_data()?;
        *self.session.lock() = Some(at);
        let (run, writes) = (&self.engine.run, self.step.writes().is_some());
        if writes && let Some(item) = &mut *run.open_item.lock() {
            item.note_write(at)?;
        }
        let sessions = &mut run.transaction.lock().sessions;
        if self.step.effects.outside_transaction {
            return Ok(sessions.bare(at));
        }
        let session = sessions
            .enter(at)
            .during(|| format!("connection `{connection}`"))?;
        if writes {
            sessions.note_write(at);
        }
        Ok(session)
    }

    fn first_time(&self, key: &str) -> bool {
        let key = format!("{:?} {key}", *self.session.lock());
        self.engine.run.transaction.lock().first_time(&key)
    }

    fn tally(&self, what: &str, count: u64) {
        if count > 0 {
            self.engine.run.report.lock().add(self.section, what, count);
        }
    }

    fn note(&self, text: &str) {
        self.engine.run.report.lock().note(self.section, text);
    }

    fn log(&self, text: &str) {
        if self.engine.run.mode != Mode::Check {
            super::log::info(text);
        }
    }

    fn check_cancelled(&self) -> Result<()> {
        interrupt::check()
    }
}
