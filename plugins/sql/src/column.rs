//! Values as those of a declared column.

use feedmill_plugin_api::convert;
use feedmill_plugin_api::prelude::*;

/// Column `at` of `batch` as the column `to`, with its type and its `not null`.
pub fn fit(batch: &Batch, at: usize, from: Type, to: &Column) -> Result<ArrayRef> {
    let nulls = batch.column(at).logical_nulls().filter(|_| !to.nullable);
    let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
    match nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
        Some(row) => Err(
            Error::new("the value is NULL, and the column must have one")
                .column(&to.name)
                .at(batch.origin(row)),
        ),
        None => convert::column(batch, at, from, to),
    }
}
