//! Reads and writes delimited and fixed-width text.

mod buffer;
mod cut;
mod delimited;
mod fixed;
mod guess;
mod header;
mod keys;
mod layout;
mod lines;
mod read;
mod records;
mod sample;
mod scan;
mod sheet;
mod sniff;
mod write;

use feedmill_plugin_api::Plugins;

pub use guess::{Guess, guess};

pub fn plugins() -> Plugins {
    Plugins::new(env!("CARGO_PKG_VERSION"))
        .stage::<delimited::Delimited>()
        .stage::<delimited::Ragged>()
        .stage::<fixed::Fixed>()
        .stage::<records::Records>()
        .stage::<lines::Lines>()
        .stage::<write::WriteCsv>()
        .stage::<write::WriteFixed>()
}
