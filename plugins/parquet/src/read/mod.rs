//! `parquet`: each row group, or each slice of a large one, is a part.

mod dictionaries;
mod file;
pub mod source;
pub mod types;

use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use file::OpenFile;
use source::Source;

/// Reads Parquet files. In messages and `rejects`, a row's number stands for its line.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parquet {
    /// The columns to read, matched by name. Values are converted exactly, or rejected.
    /// Default: all columns of the first file, in their own types.
    columns: Option<Vec<Column>>,
    /// Drops the digits of a time that are finer than 100 nanoseconds, instead of rejecting its
    /// row. Default: false.
    #[serde(default)]
    truncate_times: bool,
}

/// What a planned stage asks of each file.
struct Request {
    columns: Vec<Column>,
    /// The pipeline names them. If not, they are those of the first file.
    declared: bool,
    truncate_times: bool,
    host: Host,
}

impl StagePlugin for Parquet {
    const NAME: &str = "parquet";
    const KIND: Kind = Kind::Reader;

    fn plan(self, _: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let declared = self.columns.is_some();
        let columns = match self.columns {
            Some(columns) if columns.is_empty() => {
                return Err(Error::new("`columns` is empty").key("columns"));
            }
            Some(columns) => columns,
            None => match host.next_input()? {
                Some(input) => {
                    let footer = Source::new(input.reopen()?).and_then(|source| source.footer());
                    let columns = footer.and_then(|footer| file::all_columns(&footer));
                    columns.map_err(|error| error.at(input.origin()))?
                }
                None => Vec::new(),
            },
        };
        let shape = Shape {
            rejects: true,
            merges_items: declared,
            ..Shape::rows(columns.clone())
        };
        let request = Arc::new(Request {
            columns,
            declared,
            truncate_times: self.truncate_times,
            host: host.clone(),
        });
        let start = move |wanted: Wanted| {
            let (request, mut parts) = (request.clone(), Vec::new().into_iter());
            let mut next = move || loop {
                if let Some(part) = parts.next() {
                    return Ok(Some(part));
                }
                let Some(input) = request.host.next_input()? else {
                    return Ok(None);
                };
                let origin = input.origin();
                let file = OpenFile::new(input, request.clone(), &wanted);
                parts = file.map_err(|error| error.at(origin))?.parts().into_iter();
            };
            Ok(stage::parts(std::iter::from_fn(move || next().transpose())))
        };
        Ok(stage::Plan::new(shape, start).stage())
    }
}
