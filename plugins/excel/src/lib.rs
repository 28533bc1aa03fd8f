//! Workbooks: `excel` reads a sheet, and `write-excel` writes one.

#![forbid(unsafe_code)]

mod cell;
mod read;
mod workbook;
mod write;

use feedmill_plugin_api::Plugins;

pub use read::guess;

pub fn plugins() -> Plugins {
    Plugins::new(env!("CARGO_PKG_VERSION"))
        .stage::<read::Excel>()
        .stage::<write::WriteExcel>()
}
