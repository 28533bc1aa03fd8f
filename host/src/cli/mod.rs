//! The command line.

mod ddl;
mod eval;
mod guess;
mod history;
mod import;
mod journal;
mod list;
mod load;
mod plugin;
mod preview;
mod report;
mod run;
mod schema;
mod summary;
mod table;
mod watch;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, CommandFactory, Parser, Subcommand};
use feedmill_plugin_api::Error;

use crate::pipeline::mistake::Mistakes;
use crate::pipeline::{Given, Loader, Pipeline, Task};
use crate::registry::Registry;
use crate::run::{Failure, check, interrupt, log};

/// Loads files into databases, each row exactly once.
#[derive(Parser)]
#[command(
    name = "feedmill",
    version,
    after_help = "\
Examples:
  feedmill load orders.csv --to sqlite:shop.db --table orders
  feedmill guess orders.csv > orders.toml
  feedmill preview orders.toml
  feedmill run orders.toml

Exit 0 is success, 1 a failed run, and 2 a wrong pipeline or command line."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Load the plugins of this shared library or .wasm file
    #[arg(long = "plugin", value_name = "PATH", global = true)]
    plugins: Vec<PathBuf>,
    /// How to write progress, notes and errors
    #[arg(long, value_name = "STYLE", global = true, value_enum, default_value_t)]
    log: log::Style,
}

#[derive(Subcommand)]
enum Command {
    /// Run a pipeline
    #[command(after_help = "\
Examples:
  feedmill run visits.toml --set threshold=12000
  feedmill run visits.toml --watch --log json
  feedmill run visits.toml --shard 2/8")]
    Run(run::Run),
    /// Find the mistakes in a pipeline, with no data
    #[command(after_help = "Example:\n  feedmill check visits.toml")]
    Check(PipelineArgs),
    /// Show the items that a loop would take, in order
    #[command(after_help = "Example:\n  feedmill list visits.toml --field path")]
    List(list::List),
    /// Show the first rows of a flow, and write nothing
    #[command(after_help = "Example:\n  feedmill preview visits.toml --stage ragged.rejects")]
    Preview(preview::Preview),
    /// Print a pipeline that reads some files
    #[command(after_help = "Example:\n  feedmill guess inbox/*.csv > feed.toml")]
    Guess(guess::Files),
    /// Load files into a table with no pipeline, each once
    #[command(
        after_help = "Example:\n  feedmill load inbox/*.csv --to postgres://host/shop --table orders"
    )]
    Load(load::Load),
    /// Turn SSIS packages into pipelines
    Import(import::Import),
    /// Print the value of an expression
    #[command(
        after_help = "Example:\n  feedmill eval 'TOKEN(name, \"_\", 2)' --set name=Status_7AM"
    )]
    Eval(eval::Eval),
    /// Show what `once` has loaded, and when
    #[command(after_help = "Example:\n  feedmill history visits.toml --json")]
    History(history::History),
    /// Let items load again
    #[command(after_help = "Example:\n  feedmill forget visits.toml inbox/10002.txt")]
    Forget(history::Forget),
    /// Write one page on the recent runs
    #[command(after_help = "Example:\n  feedmill report visits.toml --out visits.html")]
    Report(report::Report),
    /// Print the CREATE TABLE statements of a pipeline's destinations
    #[command(after_help = "Example:\n  feedmill ddl visits.toml > tables.sql")]
    Ddl(PipelineArgs),
    /// Print the JSON Schema of a pipeline, for editors
    #[command(after_help = "Example:\n  feedmill schema > feedmill.schema.json")]
    Schema,
    /// List, describe, start and test plugins
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    /// Print the completions for a shell
    #[command(
        after_help = "Example:\n  feedmill completions bash > ~/.local/share/bash-completion/completions/feedmill"
    )]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct PipelineArgs {
    /// The pipeline's TOML file
    pipeline: PathBuf,
    /// Give a param another value
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    sets: Vec<(String, String)>,
}

/// Why a command did not succeed.
enum Stop {
    /// The pipeline or the command line is wrong, and nothing was run.
    Wrong(Mistakes),
    Failed(Failure),
    /// It failed, and has said why.
    Reported,
    /// Whoever read standard output has stopped.
    Unread,
}

pub fn main() -> ExitCode {
    // A panic reaches the user as an error, with the name of the stage that it was in.
    if std::env::var_os("FEEDMILL_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let cli = Cli::parse();
    log::set_style(cli.log);
    let done = Registry::new(&cli.plugins)
        .map_err(wrong)
        .and_then(|registry| match cli.command {
            Command::Run(run) => run.execute(registry),
            Command::Check(args) => args
                .load(registry)
                .map(|it| log::info(&format!("{} has no mistakes", it.source.name))),
            Command::List(list) => list.execute(registry),
            Command::Preview(preview) => preview.execute(registry),
            Command::Guess(files) => files.execute(),
            Command::Load(load) => load.execute(registry),
            Command::Import(import) => import.execute(&registry),
            Command::Eval(eval) => eval.execute(),
            Command::History(history) => history.execute(registry),
            Command::Forget(forget) => forget.execute(registry),
            Command::Report(report) => report.execute(registry),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "feedmill", &mut script);
                print(script)
            }
            Command::Ddl(args) => ddl::execute(&args.load(registry)?),
            Command::Schema => schema::execute(&registry),
            Command::Plugin(plugin) => plugin.execute(&registry),
        });
    match done {
        Ok(()) | Err(Stop::Unread) => ExitCode::SUCCESS,
        Err(Stop::Reported) => ExitCode::FAILURE,
        Err(Stop::Failed(failure)) => {
            log::failure(&failure);
            ExitCode::FAILURE
        }
        Err(Stop::Wrong(mistakes)) => {
            let fields = || serde_json::json!({ "message": mistakes.render(false) });
            log::event(true, || mistakes.render(log::colour()), fields);
            2.into()
        }
    }
}

impl PipelineArgs {
    /// The pipeline, checked. From here on a signal has the run stop cleanly.
    fn load(&self, registry: Registry) -> Result<Arc<Pipeline>, Stop> {
        let given = self
            .sets
            .iter()
            .map(|(name, text)| (name.clone(), Given::Text(text.clone())));
        let loader = Loader {
            registry,
            given: given.collect(),
            ancestry: Vec::new(),
        };
        checked(loader.file(&self.pipeline)?)
    }
}

fn checked(pipeline: Pipeline) -> Result<Arc<Pipeline>, Stop> {
    let pipeline = Arc::new(pipeline);
    check::check(&pipeline)?;
    interrupt::listen();
    Ok(pipeline)
}

/// The tasks that `fit`, or those of them that are called `name` or lie inside a task that is.
/// There is at least one.
fn tasks<'a>(
    pipeline: &'a Pipeline,
    name: Option<&str>,
    what: &str,
    fit: impl Fn(&Task) -> bool,
) -> Result<Vec<&'a Task>, Stop> {
    let fitting: Vec<&Task> = pipeline
        .all_tasks()
        .into_iter()
        .filter(|task| fit(task))
        .collect();
    let is_called = |task: &&Task| name.is_none_or(|name| task.name == name);
    let mut named: Vec<&Task> = fitting.iter().copied().filter(is_called).collect();
    if named.is_empty() {
        let outer: Vec<&Task> = pipeline.all_tasks().into_iter().filter(is_called).collect();
        let is_inside = |task: &&Task| outer.iter().any(|it| (it.id..it.end).contains(&task.id));
        named.extend(fitting.iter().copied().filter(is_inside));
    }
    match name {
        _ if !named.is_empty() => Ok(named),
        Some(name) => Err(wrong(Error::unknown(
            what,
            name,
            fitting.iter().map(|task| &*task.name),
        ))),
        None => Err(wrong(Error::new(format!(
            "{} has no {what}",
            pipeline.source.name
        )))),
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

/// Writes to standard output.
fn print(text: impl AsRef<[u8]>) -> Result<(), Stop> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_ref())
        .and_then(|()| out.flush())
        .map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Stop::Unread,
            _ => Error::from(error)
                .during("cannot write to standard output")
                .into(),
        })
}

fn wrong(error: Error) -> Stop {
    Stop::Wrong(error.into())
}

impl From<Mistakes> for Stop {
    fn from(mistakes: Mistakes) -> Self {
        Stop::Wrong(mistakes)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Stop::Failed(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Failed(error.into())
    }
}
