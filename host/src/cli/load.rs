//! `feedmill load`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use feedmill_plugin_api::names::path_to_text;
use feedmill_plugin_api::{Error, Origin};
use indexmap::IndexMap;

use super::guess::{Files, literal, settling, stage};
use super::{Stop, checked, run, wrong};
use crate::files::windows::ordinary;
use crate::pipeline::mistake::Source;
use crate::pipeline::{Given, Loader};
use crate::registry::Registry;
use crate::run::log;

#[derive(clap::Args)]
pub struct Load {
    /// The database: sqlite:FILE, postgres://… or mssql://…
    #[arg(long, value_name = "URL")]
    to: String,
    /// The table, which is created if it is missing
    #[arg(long, value_name = "NAME")]
    table: String,
    /// What to do with a file that was loaded before, and has changed since
    #[arg(long, value_parser = ["fail", "skip", "load"], default_value = "fail")]
    changed: String,
    #[command(flatten)]
    options: run::Options,
    #[command(flatten)]
    files: Files,
}

impl Load {
    /// The files' names by their folders. Those are spelled in full, so that the ledger knows a
    /// file from any working folder.
    fn folders(&self) -> Result<IndexMap<PathBuf, Vec<String>>, Stop> {
        let mut folders = IndexMap::<PathBuf, Vec<String>>::new();
        for file in &self.files.files {
            let name = file
                .file_name()
                .filter(|_| file.is_file() || !file.exists() && file != Path::new("-"));
            let name = name.ok_or_else(|| {
                wrong(
                    Error::new("`load` takes plain files, so that it can remember them")
                        .file(file.display()),
                )
            })?;
            let folder = Path::new(".").join(file.parent().unwrap_or(Path::new("")));
            let folder = folder
                .canonicalize()
                .map_err(|error| Error::from(error).file(file.display()))?;
            folders
                .entry(folder)
                .or_default()
                .push(literal(&path_to_text(name)));
        }
        Ok(folders)
    }

    pub fn execute(mut self, registry: Registry) -> Result<(), Stop> {
        self.files.expand()?;
        let folders = self.folders()?;
        let guess = self.files.guess()?;
        // As text, such a column would not match the same column of a file that settles it.
        for column in &guess.columns {
            if let Some(doubt) = &column.doubt {
                let (why, key, [one, other]) = settling(doubt);
                let option = key.replace('_', "-");
                let error = Error::new(why)
                    .at(Origin(doubt.origin))
                    .column(&column.spec.column.name)
                    .value(&doubt.value);
                return Err(self
                    .files
                    .locate(error)
                    .help(format!("add --{option} '{one}' or --{option} '{other}'"))
                    .into());
            }
        }
        if let Some(origin) = guess.total() {
            let note =
                Error::new("this looks like a total, and is a row unless you add --skip-last 1");
            log::info(&format!("note: {}", self.files.locate(note.at(origin))));
        }
        // The URL is a param, so that no excerpt of this text shows a password.
        let mut text =
            String::from("[params]\nto = \"\"\n[connections]\ndb = \"${to}\"\n[variables]\n");
        for (at, names) in folders.values().enumerate() {
            let _ = writeln!(text, "names{at} = [{}]", names.join(", "));
        }
        let (reader, table) = (stage(&guess, "\"${item.path}\""), literal(&self.table));
        for (at, folder) in folders.keys().enumerate() {
            let folder = literal(&ordinary(&path_to_text(folder.as_os_str())));
            let _ = writeln!(
                text,
                "[[task]]\nname = {}\nonce = true\nchanged = \"{}\"\n\
                 foreach = {{ use = \"files\", folder = {folder}, hidden = true, where = 'name IN names{at}', if_empty = \"fail\" }}\n\
                 {reader}[[task.flow]]\nuse = \"table\"\nconnection = \"db\"\ntable = {table}",
                if at == 0 {
                    "\"load\"".into()
                } else {
                    format!("\"load {}\"", at + 1)
                },
                self.changed,
            );
        }
        let loader = Loader {
            registry,
            given: [("to".to_owned(), Given::Text(self.to))]
                .into_iter()
                .collect(),
            ancestry: Vec::new(),
        };
        let source = Source {
            name: "load".into(),
            folder: std::env::current_dir().map_err(Error::from)?,
            text,
        };
        self.options.run(checked(loader.text(source)?)?)
    }
}
