//! Telling rows apart by some of their columns.
//!
//! Columns are first made [`comparable`]. Those are turned into [`Keys`], and a
//! [`KeyTable`] numbers the distinct ones. On that stand the [`Grouper`] of `distinct` and
//! `aggregate`, and the [`Index`] of `lookup` and `join`.

pub mod comparable;
mod encode;
mod group;
mod index;
mod lanes;
mod pack;
mod table;

pub use encode::Keys;
pub use group::{Grouped, Grouper};
pub use index::{Entered, Index, KeyColumn};
pub use table::{KeyTable, NONE};
