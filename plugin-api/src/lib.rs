//! All that a feedmill plugin needs.
//!
//! A plugin is a config struct that implements [`StagePlugin`] or [`TaskPlugin`], or a
//! [`Database`]. This is a whole transform, with its test:
//!
//! ```
//! use feedmill_plugin_api::prelude::*;
//!
//! /// Spells a text column in capitals.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct Shout {
//!     /// The column to change.
//!     column: String,
//! }
//!
//! impl StagePlugin for Shout {
//!     const NAME: &str = "shout";
//!     const KIND: Kind = Kind::Transform;
//!
//!     fn plan(self, inputs: &[Vec<Column>], _: &Host) -> Result<Arc<dyn Stage>> {
//!         let mut columns = inputs[0].clone();
//!         let at = find_column_of(&columns, &self.column, Type::TEXT).key("column")?;
//!         columns[at].ty = Type::TEXT;
//!         Ok(stage::transform(Shape::rows(columns), move |batch, out| {
//!             let loud = batch.values::<&str>(at)?.map(|text| text.map(str::to_uppercase));
//!             let loud = Type::TEXT.array(loud)?;
//!             out.send(0, batch.with_column(at, loud))
//!         }))
//!     }
//! }
//!
//! feedmill_plugin_api::export!(stage Shout);
//!
//! use feedmill_plugin_api::testing::{Trial, json};
//! let trial = Trial::stage::<Shout>(json!({ "column": "name" }));
//! let outcome = trial.input(["name text"], &[["Zoë"], ["NULL"]]).run()?;
//! assert_eq!(outcome.rows(0), [["ZOË"], ["NULL"]]);
//! # Ok::<(), Error>(())
//! ```
//!
//! Built as a `cdylib`, it loads into this feedmill and every later one. The built-in plugins use
//! this same crate and are called through the same ABI. `feedmill plugin new` writes a start.
//!
//! | to | see |
//! |---|---|
//! | list items, or make rows | [`stage::source`] |
//! | change rows | [`stage::transform`], and [`stage::stateful`] to see them in order |
//! | write rows | [`stage::stateful`], with [`create`](host::Services::create) or [`session`](host::Services::session) |
//! | read and build columns | [`Batch::values`], [`Type::array`], [`Value`], or [`arrow`] itself |
//! | take expressions, lists and durations as keys | [`config`], [`Formula`] |
//! | say what went wrong, and where | [`Error`] |
//! | use variables, files and connections | [`host::Services`] |
//! | test with no host | [`testing`] |
//!
//! [`Effects`], [`Shape`] and some other structs gain fields in later releases, so a literal of one
//! must end in `..Default::default()`.

#[doc(hidden)]
pub mod abi;
mod batch;
mod column;
pub mod config;
pub mod convert;
pub mod database;
mod error;
mod formula;
pub mod host;
pub mod names;
mod native;
mod plugin;
pub mod quotes;
pub mod stage;
pub mod template;
pub mod testing;
pub mod text;
mod types;
mod value;
mod variable;

pub use abi::HostAllocator;
pub use batch::{Batch, Origin};
pub use column::{Column, find_column, find_column_of};
pub use database::Database;
pub use error::{Error, ErrorKind, Explain, Facts, Pointer, Result, suggestion};
pub use formula::{Compiled, Evaluated, Formula};
pub use host::Host;
pub use native::Native;
pub use plugin::{
    Assignment, DatabaseUse, Effects, Kind, Manifest, Plugin, Plugins, StagePlugin, TaskPlugin,
};
pub use stage::{Output, Outputs, Run, Shape, Stage, Stateful, Wanted, Work};
pub use types::Type;
pub use value::Value;
pub use variable::{Table, Variable};

/// Stands for the fields of later releases. Only `Default` makes one, so no literal lists them all.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Later(());

/// The parts of Arrow that batches are made of. A later release may bring a later Arrow.
pub mod arrow {
    pub use arrow_array::*;
    pub use arrow_buffer as buffer;
    pub use arrow_schema::{ArrowError, DataType};
    pub use arrow_select as select;
}

/// What nearly every plugin uses.
pub mod prelude {
    pub use crate::arrow::{Array, ArrayRef};
    pub use crate::{
        Assignment, Batch, Column, DatabaseUse, Effects, Error, ErrorKind, Explain, Formula, Host,
        Kind, Origin, Output, Outputs, Plugins, Result, Run, Shape, Stage, StagePlugin, Stateful,
        Table, TaskPlugin, Type, Value, Variable, Wanted, Work, find_column, find_column_of, stage,
    };
    pub use std::sync::Arc;
}
