mod server;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time;

use feedmill_plugin_api::config::Duration;
use feedmill_plugin_api::names::{ASIDE_SUFFIX, is_hidden, natural_order};
use feedmill_plugin_api::prelude::*;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use suppaftp::types::{FileType, FormatControl};
use suppaftp::{FtpError, RustlsFtpStream, Status};

use self::server::{Server, explain};

/// Gets, puts or deletes files on an FTP server, after committing what the run has done so far.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ftp {
    /// What to do.
    action: Action,
    /// `"host"` or `"host:port"`.
    server: String,
    /// The name to log in with. The default is `anonymous`.
    user: Option<String>,
    /// The password of `user`: `"${env.FTP_PASSWORD}"`.
    password: Option<String>,
    /// Whether to insist on TLS and a valid certificate. The default is true, except to this
    /// machine.
    tls: Option<bool>,
    /// How long to wait for the server each time. The default is `"60s"`.
    timeout: Option<Duration>,
    /// The file, which for `put` is local, or for `mkdir` the folder. A name with `*` or `?` is a
    /// mask.
    path: String,
    /// For `get` and `put`: a new path, or a folder if it ends in `/`.
    to: Option<String>,
    /// Whether a file that is there may be replaced.
    #[serde(default)]
    overwrite: bool,
    /// Whether files are text whose line ends the server may change.
    #[serde(default)]
    ascii: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Get,
    Put,
    Delete,
    Mkdir,
}

const SEPARATORS: [char; 2] = ['/', '\\'];

/// Whether the server said that a path is not there, or is of the wrong sort.
fn is_unavailable(error: &FtpError) -> bool {
    matches!(error, FtpError::UnexpectedResponse(it)
        if matches!(it.status, Status::FileUnavailable | Status::RequestFileActionIgnored))
}

fn exists_already(path: &str) -> Error {
    Error::new(format!("{path} already exists")).help("say `overwrite = true`")
}

impl Ftp {
    fn server(&self) -> Result<Server> {
        Server::new(&self.server, self.tls)
    }

    /// The folder of `path`, with its separator, and its last name.
    fn split(&self) -> (&str, &str) {
        self.path
            .split_at(self.path.rfind(SEPARATORS).map_or(0, |at| at + 1))
    }

    fn mask(&self) -> Result<Option<Regex>> {
        let mask = match self.split().1 {
            "*.*" => "*",
            mask if mask.contains(['*', '?']) => mask,
            _ => return Ok(None),
        };
        let pattern = regex::escape(mask).replace(r"\*", ".*").replace(r"\?", ".");
        Regex::new(&format!("(?i)^{pattern}$"))
            .map(Some)
            .map_err(Error::new)
    }

    fn destination(&self, name: &str) -> String {
        match self.to.as_deref().unwrap_or_default() {
            folder if folder.ends_with(SEPARATORS) => format!("{folder}{name}"),
            path => path.to_owned(),
        }
    }

    /// The names of the files that `path` stands for.
    fn names(&self, session: &mut RustlsFtpStream, host: &Host) -> Result<Vec<String>> {
        let (folder, name) = self.split();
        let Some(mask) = self.mask()? else {
            return Ok(vec![name.to_owned()]);
        };
        let mut names = Vec::new();
        if self.action == Action::Put {
            for entry in fs::read_dir(host.resolve(folder))? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                // As for `files`: another run's unfinished output is no file to send.
                let is_shown = !is_hidden(&name) || self.split().1.starts_with('.');
                let is_wanted = is_shown && !name.ends_with(ASIDE_SUFFIX) && mask.is_match(&name);
                names.extend((is_wanted && entry.path().is_file()).then_some(name));
            }
        } else {
            // Servers refuse to list an empty folder as they do a missing one.
            let home = session.pwd().map_err(explain)?;
            session
                .cwd(if folder.is_empty() { "." } else { folder })
                .map_err(explain)?;
            let listed = match session.nlst(None) {
                Err(error) if is_unavailable(&error) => Vec::new(),
                listed => listed.map_err(explain)?,
            };
            session.transfer_type(FileType::Binary).map_err(explain)?;
            // No name that a server gives may lead out of the folder of `to`.
            for name in listed.iter().flat_map(|it| it.rsplit(SEPARATORS).next()) {
                let is_plain = Path::new(name).file_name().is_some_and(|it| it == name);
                if is_plain
                    && mask.is_match(name)
                    && !session.size(name).is_err_and(|it| is_unavailable(&it))
                {
                    names.push(name.to_owned());
                }
            }
            session.cwd(home).map_err(explain)?;
        }
        names.sort_by(|a, b| natural_order(a, b));
        Ok(names)
    }

    fn choose_type(&self, session: &mut RustlsFtpStream) -> Result<()> {
        let ty = if self.ascii {
            FileType::Ascii(FormatControl::Default)
        } else {
            FileType::Binary
        };
        session.transfer_type(ty).map_err(explain)
    }

    /// The file takes its name only when it is whole.
    fn get(&self, session: &mut RustlsFtpStream, path: &str, to: &str, host: &Host) -> Result<()> {
        let place = host.resolve(to);
        if !self.overwrite && place.exists() {
            return Err(exists_already(to));
        }
        // A process id would not do: containers that share the folder have the same.
        let id = uuid::Uuid::now_v7().simple();
        let aside = place.with_file_name(format!(".{id}{ASIDE_SUFFIX}"));
        self.choose_type(session)?;
        let mut stream = session.retr_as_stream(path).map_err(explain)?;
        let receive = || {
            place.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut file = File::create(&aside)?;
            copy(&mut stream, &mut file, host)?;
            stream.finish().map_err(explain)?;
            file.sync_all()?;
            drop(file);
            Ok(fs::rename(&aside, &place)?)
        };
        receive().inspect_err(|_| drop(fs::remove_file(&aside)))
    }

    fn put(&self, session: &mut RustlsFtpStream, path: &str, to: &str, host: &Host) -> Result<()> {
        let mut file = File::open(host.resolve(path))?;
        // Servers tell a size only in binary.
        session.transfer_type(FileType::Binary).map_err(explain)?;
        match self.overwrite {
            true => {}
            false => match session.size(to) {
                Ok(_) => return Err(exists_already(to)),
                Err(error) if is_unavailable(&error) => {}
                Err(error) => {
                    return Err(
                        explain(error).help("`overwrite = true` does not ask whether it is there")
                    );
                }
            },
        }
        self.choose_type(session)?;
        session
            .put_file(to, &mut Watched(&mut file, host))
            .map(drop)
            .map_err(explain)
    }
}

/// A reader that fails once the user has stopped the run.
struct Watched<'a, R>(R, &'a Host);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.1.check_cancelled()?;
        self.0.read(buffer)
    }
}

fn copy(from: impl Read, to: &mut impl Write, host: &Host) -> Result<()> {
    Ok(std::io::copy(&mut Watched(from, host), to).map(drop)?)
}

impl TaskPlugin for Ftp {
    const NAME: &str = "ftp";

    fn effects(&self) -> Effects {
        Effects {
            outside_transaction: true,
            ..Effects::default()
        }
    }

    fn check(&self, _: &Host) -> Result<()> {
        if self.user.is_some() != self.password.is_some() {
            return Err(Error::new("`user` and `password` go together"));
        }
        if self.path.is_empty() {
            return Err(Error::new("`path` is empty").key("path"));
        }
        let to = self.to.as_deref().unwrap_or_default();
        match matches!(self.action, Action::Get | Action::Put) {
            true if to.is_empty() => Err(Error::new("missing key `to`").key("action")),
            true if self.mask()?.is_some() && !to.ends_with(SEPARATORS) => {
                Err(Error::new("with a mask, `to` is a folder and ends in `/`").key("to"))
            }
            false if self.to.is_some() => {
                Err(Error::new("only `get` and `put` take `to`").key("to"))
            }
            _ => self.server().map(drop),
        }
    }

    fn run(self, host: &Host) -> Result<()> {
        self.check(host)?;
        let (server, timeout) = (
            self.server()?,
            self.timeout
                .map_or(time::Duration::from_secs(60), |it| it.0),
        );
        let login = self.user.as_deref().zip(self.password.as_deref());
        let mut session = server.connect(login, timeout)?;
        if self.action == Action::Mkdir {
            let made = session
                .mkdir(&self.path)
                .or_else(|error| session.cwd(&self.path).map_err(|_| error));
            return made
                .map_err(explain)
                .during(|| format!("cannot make {} on {server}", self.path));
        }
        let names = self.names(&mut session, host);
        let names = names.during(|| format!("cannot list {}", self.path))?;
        let (verb, done) = match self.action {
            Action::Get => ("get", "files received"),
            Action::Put => ("put", "files sent"),
            _ => ("delete", "remote files deleted"),
        };
        if names.is_empty() {
            host.note(&format!("no file matches {}", self.path));
        }
        for name in names {
            let (path, to) = (format!("{}{name}", self.split().0), self.destination(&name));
            match self.action {
                Action::Get => self.get(&mut session, &path, &to, host),
                Action::Put => self.put(&mut session, &path, &to, host),
                _ => session.rm(&path).map_err(explain),
            }
            .during(|| format!("cannot {verb} {path} by FTP at {server}"))?;
            host.tally(done, 1);
        }
        // All is done, however the server takes its leave.
        drop(session.quit());
        Ok(())
    }
}
