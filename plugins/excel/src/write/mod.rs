//! `write-excel`.
//!
//! A workbook cannot be added to or cut back. So rows wait in a [book], from which an item that is
//! undone can be taken out, and the file is written when the run commits.

mod book;
mod sheet;
mod value;

use feedmill_plugin_api::host;
use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use self::book::Book;

/// Writes rows to a sheet of an xlsx workbook, as typed cells. Text is never a formula.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteExcel {
    /// The file to write, which ends in `.xlsx`.
    path: String,
    /// The sheet's name. Default: `Sheet1`.
    sheet: Option<String>,
    /// Whether the first row names the columns. Default: true.
    header: Option<bool>,
    /// Keeps the values of all sheets of the workbook that is there, and adds the rows under
    /// those of this sheet. Its formatting and pictures are lost, and a formula in it is an error.
    #[serde(default)]
    append: bool,
}

fn failure(error: rust_xlsxwriter::XlsxError) -> Error {
    match error {
        rust_xlsxwriter::XlsxError::IoError(error) => error.into(),
        other => Error::new(other),
    }
}

impl StagePlugin for WriteExcel {
    const NAME: &str = "write-excel";
    const KIND: Kind = Kind::Destination;

    fn effects(&self) -> Effects {
        Effects {
            writes_file: Some(self.path.clone()),
            appends: self.append,
            ..Effects::default()
        }
    }

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let ending = self
            .path
            .rsplit('.')
            .next()
            .unwrap_or("")
            .to_ascii_lowercase();
        if ["xls", "xlsm", "xlsb", "ods", "csv", "gz", "zst", "zip"].contains(&&*ending) {
            let error = Error::new(format!(
                "this writes xlsx workbooks, and not `.{ending}` files"
            ));
            return Err(error.key("path").help("end the path in `.xlsx`"));
        }
        let name = self.sheet.unwrap_or("Sheet1".into());
        rust_xlsxwriter::utility::check_sheet_name(&name).map_err(|_| {
            Error::new(format!("a sheet cannot be called `{name}`"))
                .help(r"a name has 1 to 31 characters, none of []:*?/\, and no ' at either end")
                .key("sheet")
        })?;
        if inputs[0].len() > sheet::MAX_COLUMNS {
            return Err(Error::new(format!(
                "a sheet has {} columns at most",
                sheet::MAX_COLUMNS
            )));
        }
        let (columns, host): (Arc<[Column]>, _) = (inputs[0].clone().into(), host.clone());
        let start = move |_| {
            let file = host.create(&self.path)?;
            let book = host::attached(&*file, || Book::new(file.clone()));
            let target = book
                .take_over(&self.path, &host)
                .and_then(|()| book.admit(&name, &columns, self.header.unwrap_or(true)))
                .map_err(|error| error.file(&self.path))?;
            let (columns, host) = (columns.clone(), host.clone());
            Ok(stage::each_batch(move |batch, out| {
                let (as_text, book) = (value::check(&batch, &columns)?, book.clone());
                host.tally(
                    "values written as text, since no cell holds them exactly",
                    as_text,
                );
                out.in_order(stage::work(move |_| book.add(target, batch)))
            }))
        };
        let shape = Shape {
            merges_items: true,
            ..Shape::default()
        };
        Ok(stage::Plan::new(shape, start).stage())
    }
}
