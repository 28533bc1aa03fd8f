//! `fixed`: columns of fixed widths.

use feedmill_fields::{ColumnSpec, MAX_ROW_BYTES};
use feedmill_plugin_api::prelude::{Arc, Column, Error, Host, Result, Stage, StagePlugin};

use crate::keys::{self, reader_config};
use crate::layout::{Bounds, Kind, Layout, Split, Uniform};
use crate::scan::Dialect;

reader_config! {
    /// Reads lines whose columns have fixed widths. Widths count characters, and values are trimmed.
    pub struct Fixed {
        /// The columns, each `{ name, type, width }`. The last may be short, or have no width and
        /// take the rest of the line.
        pub columns: Vec<ColumnSpec>,
        /// The first line is a header, and is passed over.
        #[serde(default)]
        pub header: bool,
        /// How many columns each line must hold whole. The default is all but the last.
        pub required: Option<usize>,
        /// With `false`, text keeps the spaces around it. Default: true.
        pub trim: Option<bool>,
    } with values
}

/// A kind of line whose fields are the `columns`' widths.
pub fn by_widths(columns: &[ColumnSpec], required: Option<usize>) -> Result<Kind> {
    let width = |(at, spec): (usize, &ColumnSpec)| match spec.width {
        Some(width @ 1..=MAX_ROW_BYTES) => Ok(width),
        None if at + 1 == columns.len() => Ok(usize::MAX),
        _ => Err(Error::new(format!(
            "column `{}` needs a `width` from 1 to {MAX_ROW_BYTES}",
            spec.column.name
        ))
        .help(r#"write { name = "id", type = "int", width = 6 }, for example"#)
        .key(format!("columns.{at}"))),
    };
    let widths: Vec<usize> = columns
        .iter()
        .enumerate()
        .map(width)
        .collect::<Result<_>>()?;
    let sized = widths.iter().filter(|width| **width != usize::MAX).count();
    let whole = keys::required(
        required.unwrap_or(widths.len().saturating_sub(1)),
        widths.len(),
    )?;
    let bounds = Bounds::new(whole.min(sized), widths.len());
    Ok(Kind::new(Split::Widths(widths), bounds))
}

impl StagePlugin for Fixed {
    const NAME: &str = "fixed";
    const KIND: feedmill_plugin_api::Kind = feedmill_plugin_api::Kind::Reader;

    fn plan(self, _: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        if self.columns.is_empty() {
            return Err(Error::new("`columns` is empty").key("columns"));
        }
        let keys = self.keys();
        let parsers = keys::parsers(&self.columns, &self.spelling(host.settings().timezone))?;
        let kind = by_widths(&self.columns, self.required)?;
        let is_padded =
            |at: &usize| self.trim == Some(false) && self.columns[*at].column.ty.is_text();
        let layout = Arc::new(Layout {
            padded: (0..self.columns.len()).filter(is_padded).collect(),
            ..Layout::new(Dialect::new(keys.syntax()?), vec![kind])
        });
        let format = Uniform {
            layout,
            header: self.header,
        };
        keys.stage(format, vec![(String::new(), parsers)], host)
    }
}
