//! One pipeline in a run: its variables, and its way to connections and files.

use feedmill_expression::Expression;
use feedmill_plugin_api::database::Access;
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;
use parking_lot::{Mutex, RwLock};

use super::{Failure, Mode, Shared, record};
use crate::files::InputFile;
use crate::pipeline::{Keyed, Node, Pipeline, Task};
use crate::variables::{Knowledge, Variables, needs_data};

pub struct Engine {
    pub pipeline: Arc<Pipeline>,
    pub variables: RwLock<Variables>,
    pub run: Arc<Shared>,
    /// The expressions that tasks have evaluated, since a loop repeats them.
    parsed: Mutex<foldhash::HashMap<String, Arc<Expression>>>,
    /// The session for each URL that it has used.
    sessions: Mutex<foldhash::HashMap<String, usize>>,
}

impl Engine {
    pub fn new(pipeline: Arc<Pipeline>, run: Arc<Shared>) -> Arc<Self> {
        let (mut variables, parsed, sessions): (RwLock<Variables>, _, _) = Default::default();
        let steps = pipeline.all_tasks().into_iter().flat_map(Task::own_steps);
        let sets = steps.flat_map(|step| &step.effects.sets);
        variables.get_mut().settable = sets.map(|set| set.name().to_owned()).collect();
        Arc::new(Self {
            pipeline,
            variables,
            run,
            parsed,
            sessions,
        })
    }

    /// With its variables declared, for a command that runs no task.
    pub fn declared(pipeline: &Arc<Pipeline>, mode: Mode) -> Result<Arc<Self>, Failure> {
        let engine = Self::new(pipeline.clone(), Shared::new(mode));
        engine.declare(&[]).map(|()| engine)
    }

    pub(super) fn parsed(&self, expression: &str) -> Result<Arc<Expression>> {
        let mut parsed = self.parsed.lock();
        if let Some(known) = parsed.get(expression) {
            return Ok(known.clone());
        }
        let new = Arc::new(Expression::parse(expression)?);
        parsed.insert(expression.to_owned(), new.clone());
        Ok(new)
    }

    /// Gives the params and variables their first values. `given` overrides some params.
    pub fn declare(&self, given: &[(&str, Variable)]) -> Result<(), Failure> {
        let mut fresh = Variables::default();
        fresh.zone = self.pipeline.known.zone.clone();
        fresh.offline = self.run.mode == Mode::Check;
        let mut variables = self.variables.write();
        fresh.settable = variables.settable.clone();
        variables.restore(fresh);
        let columns = vec![
            Column::new("id", Type::TEXT),
            Column::new("started", Type::TimestampTz),
        ];
        let values = [
            self.run.id.as_str().into(),
            // SQL Server's `datetime` holds hundredths of a second.
            Value::TimestampTz(self.run.started / 100_000 * 100_000),
        ];
        let run = record(
            columns,
            (self.run.mode != Mode::Check).then_some(&values[..]),
        )?;
        variables.push_record("run".into(), Some(run), 0);
        for declaration in &self.pipeline.declarations {
            let (name, Keyed { setting, node }) = (&declaration.name, &declaration.value);
            let scope = variables.scope();
            let value = match (
                given.iter().find(|(given, _)| given == name),
                setting.variable(&scope),
            ) {
                (Some((_, given)), Ok(Variable::Single(ty, _))) => match given.value() {
                    Some(value) => Variable::typed(ty, value).during(|| format!("param `{name}`")),
                    None => Err(Error::new(format!("param `{name}` takes a single {ty}"))),
                },
                (Some((_, given)), _) => Ok(given.clone()),
                (None, default) => default,
            };
            let knowledge = match value {
                Ok(value) if scope.guessed.get() => Knowledge::Shape(value),
                Ok(value) => Knowledge::Value(value),
                Err(error) if error.kind == ErrorKind::NeedsData => Knowledge::Nothing,
                Err(error) => return Err(self.failure(node, error)),
            };
            match declaration.param {
                true if variables.offline => {
                    variables.set_param(name, self.pipeline.known.get(name)?.unwrap_or(knowledge))
                }
                true => variables.set_param(name, knowledge),
                false => variables.set(name, knowledge)?,
            }
        }
        for (name, computed) in &self.pipeline.computed {
            let declared = variables.compute(name, &computed.expression);
            declared.map_err(|error| self.failure(&computed.node, error))?;
        }
        Ok(())
    }

    /// A failure at the part of `node` that `error` is about.
    pub fn failure(&self, node: &Node, error: Error) -> Failure {
        let source = &self.pipeline.source;
        let span = source.place(node, &error);
        let blame = self.blame(node, &error);
        let mut failure = Failure::from(error).placed(source.clone(), span);
        failure.blame = blame;
        failure
    }

    pub fn text(&self, keyed: &Keyed) -> Result<String, Failure> {
        let text = keyed.setting.to_text(&self.variables.read().scope());
        text.map_err(|error| self.failure(&keyed.node, error))
    }

    pub fn count(&self, keyed: &Keyed) -> Result<u64, Failure> {
        let count = self.text(keyed)?.parse();
        count.map_err(|_| self.failure(&keyed.node, Error::new("expected a whole number here")))
    }

    /// The number of a connection's session in the transaction. It connects on first use.
    pub(super) fn connect(&self, connection: &str) -> Result<usize> {
        let pipeline = &self.pipeline;
        let url = pipeline.connections.get(connection);
        let url = url.ok_or_else(|| pipeline.unknown_connection(connection).key("connection"))?;
        if self.run.mode == Mode::Check {
            return Err(needs_data());
        }
        let action = || format!("connection `{connection}`");
        let setting = &url.setting;
        let url = setting
            .to_text(&self.variables.read().scope())
            .during(action)?;
        if let Some(at) = self.sessions.lock().get(&url) {
            return Ok(*at);
        }
        let database = pipeline.registry.database(&url).during(action)?;
        let folder = || pipeline.paths.folder().to_owned();
        let access = match pipeline.may_write(connection) || pipeline.ancestry.len() > 1 {
            false => Access::Read,
            true if self.run.mode == Mode::Run => Access::Write,
            true => Access::Rehearse,
        };
        let (identity, sessions) = (
            feedmill_plugin_api::abi::guarded(|| database.identity(&url, folder()))
                .during(action)?,
            &mut self.run.transaction.lock().sessions,
        );
        let found = sessions.find(identity, || database.connect(&url, folder(), access));
        // An item is to blame only for a database of its own.
        let is_of_item = |name| self.variables.read().is_of_item(name);
        let blame = |mut error: Error| {
            if error.kind != ErrorKind::Cancelled {
                error.kind = match setting.names().into_iter().any(is_of_item) {
                    true => ErrorKind::Failed,
                    false => ErrorKind::Unavailable,
                };
            }
            error.of_setup()
        };
        let at = found.map_err(blame).during(action)?;
        self.sessions.lock().insert(url, at);
        Ok(at)
    }

    /// Opens a file as the run sees it.
    pub(super) fn open(
        &self,
        path: &str,
        origin: Origin,
    ) -> Result<(Arc<InputFile>, Arc<dyn Input>)> {
        let place = self.pipeline.paths.resolve(path);
        let located = self.run.transaction.lock().staging.locate(place);
        let (place, ours) = located.map_err(|error| error.file(path))?;
        let settling = (!ours).then_some(&self.run.settling);
        let (file, input) = InputFile::open(path, place, settling, origin)?;
        self.run.transaction.lock().custody.note_read(&file);
        Ok((file, input))
    }

    /// Runs `body` with the fields of one row of `table` in scope as `name`.
    pub(super) fn with_record<T>(
        &self,
        name: &Arc<str>,
        table: &Arc<Table>,
        row: usize,
        body: impl FnOnce() -> T,
    ) -> T {
        self.variables
            .write()
            .push_record(name.clone(), Some(table.clone()), row);
        let result = body();
        self.variables.write().pop_record();
        result
    }
}
