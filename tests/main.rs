//! The real binary, end to end. One test program, so that it is linked once.

mod job;
mod server;
mod setbacks;

mod appending;
mod bcp;
mod blame;
mod databases;
mod delimited;
mod docs;
mod enumerators;
mod excel;
mod expressions;
mod faults;
mod fixed;
mod guess;
mod import;
mod main_job;
mod mssql;
mod native_plugins;
mod once;
mod operations;
mod parquet;
mod pipelines;
mod postgres;
mod report;
mod resuming;
mod scripts;
mod tasks;
mod transactions;
mod transforms;
#[cfg(windows)]
mod windows;
mod write_csv;
mod write_excel;
