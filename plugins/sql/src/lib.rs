//! The plugins that work on any database: sql, sql-lookup, query and table.

#![forbid(unsafe_code)]

mod column;
mod lookup;
mod query;
mod refusals;
mod stage;
mod table;
mod task;

use feedmill_plugin_api::Plugins;

pub fn plugins() -> Plugins {
    Plugins::new(env!("CARGO_PKG_VERSION"))
        .task::<task::SqlTask>()
        .stage::<stage::SqlStage>()
        .stage::<lookup::SqlLookup>()
        .stage::<query::Query>()
        .stage::<table::TableStage>()
}
