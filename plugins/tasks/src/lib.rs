//! The tasks set, assert, file, process, mail and ftp.

#![forbid(unsafe_code)]

mod address;
mod assert;
mod file;
mod ftp;
mod mail;
mod process;
mod set;

use feedmill_plugin_api::Plugins;

pub fn plugins() -> Plugins {
    Plugins::new(env!("CARGO_PKG_VERSION"))
        .task::<set::Set>()
        .task::<assert::Assert>()
        .task::<file::File>()
        .task::<process::Process>()
        .task::<mail::Mail>()
        .task::<ftp::Ftp>()
}
