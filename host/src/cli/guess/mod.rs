//! `feedmill guess`.

mod text;

use std::path::PathBuf;

use feedmill_flat_file::Guess;
use feedmill_plugin_api::config::Config;
use feedmill_plugin_api::names::path_to_text;
use feedmill_plugin_api::{Error, Origin, Result};
use serde::Serialize;
use serde_json::Value;

use self::text::spelled;
pub use self::text::{literal, settling, stage};
use super::{Stop, print, wrong};
use crate::files::InputFile;
use crate::files::windows::ordinary;

#[derive(clap::Args)]
pub struct Files {
    /// Delimited text (also .gz, .zst or .zip), Excel or Parquet files, all of one layout
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    keys: Keys,
}

/// The reader's keys that need not be guessed.
#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "How the files are written")]
struct Keys {
    /// The encoding, if it is not UTF-8 and there is no byte order mark: windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// What separates fields
    #[arg(long)]
    delimiter: Option<String>,
    /// What encloses fields, or "" for nothing
    #[arg(long)]
    quote: Option<String>,
    /// What escapes a quote or a delimiter
    #[arg(long)]
    escape: Option<String>,
    /// Whether a line names the columns
    #[arg(long, value_name = "true|false")]
    header: Option<bool>,
    /// Rows are ragged, and have at least this many fields
    #[arg(long, value_name = "FIELDS")]
    required: Option<usize>,
    /// Pass over this many lines at the start
    #[arg(long, value_name = "LINES")]
    skip: Option<u32>,
    /// Pass over this many lines at the end
    #[arg(long, value_name = "LINES")]
    skip_last: Option<u32>,
    /// Pass over lines that start with this
    #[arg(long, allow_hyphen_values = true)]
    comment: Option<String>,
    /// A value that stands for NULL
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT")]
    null: Option<Vec<String>>,
    /// The decimal mark
    #[arg(long, value_name = ".|,")]
    decimal: Option<String>,
    /// The thousands separator
    #[arg(long)]
    thousands: Option<String>,
    /// How dates are written: %d/%m/%Y
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// The sheet of a workbook
    #[arg(long)]
    sheet: Option<String>,
}

/// A reader's help, with its keys spelled as the options that stand for them here.
fn with_options(help: &str) -> String {
    let command = <Keys as clap::Args>::augment_args(clap::Command::new(""));
    let options = command.get_arguments().filter_map(clap::Arg::get_long);
    options.fold(help.replace("`ragged` with ", ""), |help, option| {
        let key = option.replace('-', "_");
        (help.replace(&format!("`{key}`"), &format!("`--{option}`")))
            .replace(&format!("`{key} = "), &format!("`--{option} "))
    })
}

impl Files {
    /// Does for `*` and `?` what the shells of Windows leave to each program.
    pub fn expand(&mut self) -> Result<(), Stop> {
        let options = glob::MatchOptions {
            case_sensitive: !cfg!(windows),
            require_literal_leading_dot: true,
            ..Default::default()
        };
        for file in std::mem::take(&mut self.files) {
            let text = path_to_text(file.as_os_str());
            let text = ordinary(&text);
            if !text.contains(['*', '?']) || file.exists() {
                self.files.push(file);
                continue;
            }
            let refused = |error: Error| wrong(error.file(&text));
            // Brackets are common in names.
            let matches = glob::glob_with(&text.replace('[', "[[]"), options);
            let matches: Result<Vec<_>, _> = matches
                .map_err(|error| refused(Error::new(error.msg)))?
                .collect();
            let mut matches = matches.map_err(|error| refused(Error::new(error)))?;
            matches.retain(|path| !path.is_dir());
            if matches.is_empty() {
                return Err(refused(Error::new("no file matches")));
            }
            self.files.append(&mut matches);
        }
        Ok(())
    }

    pub fn names(&self) -> Vec<String> {
        (self.files.iter())
            .map(|file| path_to_text(file.as_os_str()).into_owned())
            .collect()
    }

    /// Gives an error the file and line of its origin.
    pub fn locate(&self, mut error: Error) -> Error {
        if let Some(origin) = error.origin {
            error.file = self.names().into_iter().nth(origin.input().wrapping_sub(1));
            error.line = Some(origin.line()).filter(|line| *line > 0);
        }
        error
    }

    pub fn guess(&self) -> Result<Guess, Stop> {
        let names = self.names();
        let reader = |name: &str| match name
            .rsplit('.')
            .next()
            .unwrap_or(name)
            .to_ascii_lowercase()
            .as_str()
        {
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => "excel",
            "parquet" => "parquet",
            _ => "delimited",
        };
        let first = reader(&names[0]);
        if let Some(other) = names.iter().find(|name| reader(name) != first) {
            return Err(wrong(Error::new(format!(
                "{} and {other} are different kinds of file",
                names[0]
            ))));
        }
        let mut keys = match serde_json::to_value(&self.keys) {
            Ok(Value::Object(keys)) => keys,
            _ => serde_json::Map::new(),
        };
        keys.retain(|_, value| !value.is_null());
        let applies = |key: &str| match key {
            "sheet" => first == "excel",
            "encoding" | "delimiter" | "quote" | "escape" | "required" | "comment" => {
                first == "delimited"
            }
            _ => first != "parquet",
        };
        if let Some(key) = keys.keys().find(|key| !applies(key)) {
            let option = key.replace('_', "-");
            return Err(wrong(Error::new(format!(
                "--{option} does not apply to {}",
                names[0]
            ))));
        }
        for (file, name) in self
            .files
            .iter()
            .zip(&names)
            .filter(|(_, name)| *name != "-")
        {
            if std::fs::metadata(file)
                .map_err(|error| Error::from(error).file(name))?
                .is_dir()
            {
                return Err(Error::new("it is a folder, not a file").file(name).into());
            }
        }
        if first == "parquet" {
            return Ok(Guess {
                reader: first,
                keys,
                columns: Vec::new(),
            });
        }
        let open = |at: usize| {
            Ok(InputFile::open(
                &names[at],
                self.files[at].clone(),
                None,
                Origin::new(at + 1, 0),
            )?
            .1)
        };
        let guessed = if first == "excel" {
            let (json, tables) = (Value::from(keys.clone()).to_string(), Vec::new());
            let columns = feedmill_excel::guess(names.len(), &open, Config { json, tables });
            columns.map(|columns| Guess {
                reader: first,
                keys,
                columns,
            })
        } else {
            feedmill_flat_file::guess(names.len(), &open, keys, crate::run::threads())
        };
        guessed.map_err(|error| {
            if error.key.is_some() {
                return wrong(error);
            }
            let mut error = self.locate(error);
            error.help = error.help.as_deref().map(with_options);
            error.into()
        })
    }

    pub fn execute(mut self) -> Result<(), Stop> {
        self.expand()?;
        let path = match &self.names()[..] {
            [one] => literal(one),
            all => spelled(&all.into()),
        };
        let reader = stage(&self.guess()?, &path);
        print(format!(
            "[[task]]\n\n{reader}\n[[task.flow]]\nuse = \"write-csv\"\npath = \"-\"\n"
        ))
    }
}
