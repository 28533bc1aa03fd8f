//! Runs the binary in a scratch folder, as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::types::ValueRef;

/// Names the SQLite file that [`Job::sql`] opens as the connection `db`.
pub const DB: &str = "[connections]\ndb = \"sqlite:w.db\"\n";
/// A last stage that prints the flow's rows.
pub const PRINT: &str = "\n[[task.flow]]\nuse = \"write-csv\"\npath = \"-\"\n";

pub struct Job {
    folder: tempfile::TempDir,
    state: tempfile::TempDir,
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "standard error:\n{}", self.stderr);
        self
    }

    /// Asserts that standard error holds each of `words`.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        for word in words {
            assert!(
                self.stderr.contains(word),
                "no {word:?} in:\n{}",
                self.stderr
            );
        }
        self
    }
}

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Sends a signal, such as `INT`, to a run that the test started.
#[cfg(unix)]
pub fn signal(run: &std::process::Child, name: &str) {
    let kill = format!("kill -{name} {}", run.id());
    let sent = Command::new("sh").args(["-c", &kill]).status();
    assert!(sent.unwrap().success());
}

pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

impl Job {
    pub fn new() -> Self {
        let [folder, state] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        Self { folder, state }
    }

    /// With a copy of the folder `examples/<name>`.
    pub fn example(name: &str) -> Self {
        Self::copy_of(&repository().join("examples").join(name))
    }

    pub fn copy_of(folder: &Path) -> Self {
        fn copy(from: &Path, to: &Path) {
            fs::create_dir_all(to).unwrap();
            for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
                let (from, to) = (entry.path(), to.join(entry.file_name()));
                if from.is_dir() && entry.file_name() != "target" && entry.file_name() != ".git" {
                    copy(&from, &to);
                } else if from.is_file() && from.extension().is_none_or(|ending| ending != "db") {
                    fs::write(to, fs::read(from).unwrap()).unwrap();
                }
            }
        }
        let job = Self::new();
        copy(folder, job.folder.path());
        job
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Where its runs are noted.
    pub fn state(&self) -> &Path {
        self.state.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Sets a file's modified time, in seconds since 1970.
    pub fn touch(&self, name: &str, seconds: u64) -> &Self {
        let file = fs::File::options()
            .write(true)
            .open(self.path(name))
            .unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds))
            .unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_feedmill"));
        self.isolated(command.args(arguments).current_dir(self.folder.path()));
        command
    }

    /// Keeps the binary out of the user's own folders.
    pub fn isolated<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("FEEDMILL_CACHE", env!("CARGO_TARGET_TMPDIR"))
            .env("FEEDMILL_STATE", self.state.path())
            .env("NO_COLOR", "1")
    }

    /// Runs a command to its end, whatever its exit code.
    #[track_caller]
    pub fn finish(&self, command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Outcome {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn call(&self, arguments: &[&str]) -> Outcome {
        self.finish(&mut self.command(arguments))
    }

    /// Saves `pipeline` as `p.toml` and gives it to a subcommand, which `arguments` start with.
    #[track_caller]
    pub fn with(&self, pipeline: &str, arguments: &[&str]) -> Outcome {
        self.write("p.toml", pipeline)
            .call(&[arguments, &["p.toml"]].concat())
    }

    /// Runs a pipeline that must succeed.
    #[track_caller]
    pub fn run(&self, pipeline: &str) -> Outcome {
        self.with(pipeline, &["run"]).exits(0)
    }

    /// Runs a pipeline that must fail, with a message that holds `words`.
    #[track_caller]
    pub fn fails(&self, pipeline: &str, words: &[&str]) -> Outcome {
        self.with(pipeline, &["run"]).exits(1).says(words)
    }

    /// Checks a pipeline that must be refused, with a message that holds `words`.
    #[track_caller]
    pub fn refuses(&self, pipeline: &str, words: &[&str]) -> Outcome {
        self.with(pipeline, &["check"]).exits(2).says(words)
    }

    /// The variables that a successful run ends with.
    #[track_caller]
    pub fn variables(&self, pipeline: &str) -> serde_json::Value {
        let json = self.with(pipeline, &["run", "--json"]).exits(0).stdout;
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["variables"].take()
    }

    /// Runs a statement on `w.db`. Each row comes back with `|` between its values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        self.sql_on("w.db", sql)
    }

    #[track_caller]
    pub fn sql_on(&self, file: &str, sql: &str) -> Vec<String> {
        let database = rusqlite::Connection::open(self.path(file)).unwrap();
        let mut statement = database.prepare(sql).unwrap();
        let width = statement.column_count();
        let rows = statement.query_map([], |row| {
            let values = (0..width).map(|at| match row.get_ref_unwrap(at) {
                ValueRef::Null => "NULL".to_owned(),
                ValueRef::Integer(n) => n.to_string(),
                ValueRef::Real(n) => n.to_string(),
                ValueRef::Text(text) | ValueRef::Blob(text) => String::from_utf8_lossy(text).into(),
            });
            Ok(values.collect::<Vec<_>>().join("|"))
        });
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// Rows in a table of `w.db`; 0 if it was never made.
    pub fn count(&self, table: &str) -> usize {
        match self
            .sql(&format!(
                "select 1 from sqlite_master where name = '{table}'"
            ))
            .len()
        {
            0 => 0,
            _ => self.sql(&format!("select count(*) from \"{table}\""))[0]
                .parse()
                .unwrap(),
        }
    }
}
