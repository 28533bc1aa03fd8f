//! `write-csv`.

use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::dialect::Dialect;
use super::file;
use super::layout::{self, Keys, Layout};

/// Writes rows as delimited text. NULL is an empty field, and the empty string is `""`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteCsv {
    /// The file to write, or `-` for standard output. A `.gz` or `.zst` ending compresses it.
    path: String,
    /// Adds to the file that is there. The title and the header go only into a new one.
    #[serde(default)]
    append: bool,
    /// Lines of text to put first.
    title: Option<String>,
    /// What stands between fields. Default: a comma.
    pub(super) delimiter: Option<String>,
    /// Whether the first line names the columns. Default: true.
    header: Option<bool>,
    /// The character around a value that needs it. With `""`, such a value is an error.
    /// Default: a double quote.
    pub(super) quote: Option<String>,
    /// Puts quotes around every value but NULL: `true`, or the names of some columns.
    #[serde(default)]
    pub(super) always_quote: Choice,
    /// With no `quote`, writes a value that holds the delimiter or a row end as it is, though it
    /// will not read back the same. Default: false.
    #[serde(default)]
    pub(super) verbatim: bool,
    /// What ends each row. Default: LF.
    pub(super) row_end: Option<String>,
    /// Such as `utf-16` or `windows-1252`. A character that it lacks is an error. Default: UTF-8.
    encoding: Option<String>,
    /// Whether the file starts with a byte order mark, by which Excel knows UTF-8.
    /// Default: only for UTF-16.
    bom: Option<bool>,
    /// What stands for NULL. A value spelled the same is quoted. Default: nothing.
    #[serde(default)]
    pub(super) null: String,
    /// Puts `'` before text that starts with `=`, `+`, `-`, `@`, a tab or a CR, so that a
    /// spreadsheet does not run it as a formula. Default: false.
    #[serde(default)]
    pub(super) defuse_formulas: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list of columns")]
pub(super) enum Choice {
    All(bool),
    Some(Vec<String>),
}

impl Default for Choice {
    fn default() -> Self {
        Self::All(false)
    }
}

impl StagePlugin for WriteCsv {
    const NAME: &str = "write-csv";
    const KIND: Kind = Kind::Destination;

    fn effects(&self) -> Effects {
        layout::effects(&self.path, self.append)
    }

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let dialect = Dialect::new(&self, &inputs[0])?;
        let keys = Keys {
            path: self.path,
            title: self.title,
            header: self.header.unwrap_or(true),
            encoding: self.encoding,
            bom: self.bom,
        };
        Ok(file::plan(Layout::new(keys, &inputs[0], dialect, host)?))
    }
}
