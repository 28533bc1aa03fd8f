//! The built-in transforms.

mod aggregate;
mod derive;
mod distinct;
mod failures;
mod filter;
mod join;
mod keys;
mod lookup;
mod mask;
mod matching;
mod memory;
#[cfg(test)]
mod model;
mod names;
mod operand;
mod read_file;
mod reduce;
mod sample;
mod select;
mod sort;
mod spill;
mod split;
mod unpivot;

use feedmill_plugin_api::Plugins;

pub fn plugins() -> Plugins {
    Plugins::new(env!("CARGO_PKG_VERSION"))
        .stage::<aggregate::Aggregate>()
        .stage::<derive::Derive>()
        .stage::<distinct::Distinct>()
        .stage::<filter::Filter>()
        .stage::<join::Join>()
        .stage::<lookup::Lookup>()
        .stage::<read_file::ReadFile>()
        .stage::<sample::Sample>()
        .stage::<select::Select>()
        .stage::<sort::Sort>()
        .stage::<split::Split>()
        .stage::<unpivot::Unpivot>()
}
