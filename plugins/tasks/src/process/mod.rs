mod child;
mod line;
mod output;

use std::io;
use std::path::{Component, Path, PathBuf, Prefix};
use std::process::Command;

use feedmill_plugin_api::config::{Duration, OneOrMany};
use feedmill_plugin_api::names::path_from_text;
use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use child::Child;
use output::Transcript;

/// Runs a program, with no shell, after committing what the run has done so far.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Process {
    /// The program, then each of its arguments. A bare name is looked for on `PATH`.
    command: Vec<String>,
    /// More arguments, as one line that is taken apart as on Windows. Spaces and quotes in a
    /// `${…}` count, so `command` is safer for the names of files.
    arguments: Option<String>,
    /// The folder to run it in. The default is the pipeline's.
    folder: Option<String>,
    /// Environment variables to add.
    #[serde(default)]
    env: IndexMap<String, String>,
    /// Text for its standard input, which is otherwise empty.
    stdin: Option<String>,
    /// How long it may run before it is ended and the task fails: `"10m"`.
    timeout: Option<Duration>,
    /// The exit codes that mean success, or `"any"`. The default is 0.
    exit_codes: Option<ExitCodes>,
    /// A variable for its standard output, as text without the last line end.
    into: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected a number, a list of them, or "any""#)]
enum ExitCodes {
    Any(Any),
    These(OneOrMany<i32>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Any {
    Any,
}

impl Process {
    fn means_success(&self, code: i32) -> bool {
        match &self.exit_codes {
            None => code == 0,
            Some(ExitCodes::Any(Any::Any)) => true,
            Some(ExitCodes::These(codes)) => codes.contains(&code),
        }
    }

    fn program(&self) -> Result<&str> {
        match self.command.first() {
            Some(program) if !program.is_empty() => Ok(program),
            _ => Err(Error::new("`command` names no program").key("command")),
        }
    }

    fn command(&self, program: &str, host: &Host) -> Result<Command> {
        // Whole paths, since systems differ on where a relative one starts in another folder.
        let whole = |path: &str| std::path::absolute(host.resolve(path));
        let spelling = self.folder.as_deref().unwrap_or(".");
        let folder = whole(spelling).key("folder")?;
        if !folder.is_dir() {
            let message = format!("the folder `{spelling}` does not exist");
            return Err(Error::new(message).key("folder"));
        }
        if cfg!(windows) && is_batch_file(program) && is_on_share(&folder) {
            let error = Error::new(format!(
                "cmd.exe cannot start in {}, and would run `{program}` in the Windows folder",
                folder.display()
            ));
            return Err(error
                .key("folder")
                .help("give a `folder` that has a drive letter"));
        }
        let mut command = Command::new(match program.contains(['/', '\\']) {
            true => whole(program)?,
            false => PathBuf::from(program),
        });
        command
            .args(self.command[1..].iter().map(|text| path_from_text(text)))
            .envs(self.env.iter().map(|(k, text)| (k, path_from_text(text))))
            .current_dir(folder);
        if let Some(arguments) = &self.arguments {
            line::add(&mut command, arguments);
        }
        Ok(command)
    }
}

fn is_batch_file(program: &str) -> bool {
    let ending = Path::new(program).extension().unwrap_or_default();
    ending.eq_ignore_ascii_case("bat") || ending.eq_ignore_ascii_case("cmd")
}

fn is_on_share(folder: &Path) -> bool {
    matches!(folder.components().next(), Some(Component::Prefix(start))
        if matches!(start.kind(), Prefix::UNC(..) | Prefix::VerbatimUNC(..)))
}

fn cannot_start(program: &str, error: io::Error) -> Error {
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let is_shut = error.kind() == io::ErrorKind::PermissionDenied;
    let mut error = Error::from(error).during(format_args!("cannot start `{program}`"));
    error.setup = is_missing || is_shut;
    match program {
        _ if !is_missing => error,
        _ if program.contains(' ') => {
            error.help(r#"there is no shell, so give each argument apart: ["gzip", "a.csv"]"#)
        }
        _ if program.contains(['/', '\\']) => error,
        _ if cfg!(windows) && !program.contains('.') => error.help(format!(
            "there is no {program}.exe on PATH; a batch file needs its ending, and a command of \
             the shell needs [\"cmd\", \"/c\", …]"
        )),
        _ => error.help(format!(
            "it is not on PATH; a program beside the pipeline is \"./{program}\""
        )),
    }
}

impl TaskPlugin for Process {
    const NAME: &str = "process";

    fn effects(&self) -> Effects {
        let text = |name: &String| Assignment::Single(name.clone(), Type::TEXT);
        Effects {
            outside_transaction: true,
            sets: self.into.iter().map(text).collect(),
            ..Effects::default()
        }
    }

    fn check(&self, _: &Host) -> Result<()> {
        if matches!(&self.exit_codes, Some(ExitCodes::These(codes)) if codes.is_empty()) {
            return Err(Error::new("no exit code would mean success").key("exit_codes"));
        }
        self.program().map(drop)
    }

    // Messages name the program alone: its arguments may hold a password.
    fn run(self, host: &Host) -> Result<()> {
        let program = self.program()?;
        let command = self.command(program, host)?;
        let timeout = self.timeout.map(|time| time.0);
        let child = Child::start(command, self.stdin.clone(), timeout, self.into.is_some());
        let child = child.map_err(|error| cannot_start(program, error).key("command"))?;

        let mut transcript = Transcript::new(program, host);
        let failure = match child.wait(&mut transcript, host)? {
            None => Error::new("took longer than its `timeout`, and was ended").key("timeout"),
            Some(status) => match status.code() {
                Some(code) if self.means_success(code) => {
                    let Some(name) = &self.into else {
                        return Ok(());
                    };
                    return host.set_variable(name, Variable::single(transcript.captured()?)?);
                }
                Some(code) => Error::new(format!("failed with exit code {code}")),
                None => Error::new(format!("was ended by {status}")),
            },
        };
        Err(transcript.explain(failure))
    }
}
