//! `write-csv` and `write-fixed`: batches become bytes on every thread, and reach the file in order.

mod csv;
mod dialect;
mod file;
mod fixed;
mod layout;
mod packing;

pub use csv::WriteCsv;
pub use fixed::WriteFixed;
