//! The SQLite database.

mod aggregates;
mod cells;
mod connection;
mod cursor;
mod decode;
mod dialect;
mod encode;
mod load;
mod program;
mod raw;
mod readings;
mod schema;
mod session;
mod waiting;
mod writeback;

use std::path::PathBuf;

use feedmill_plugin_api::database::{Access, Database, Dialect, NewTable, Session};
use feedmill_plugin_api::names::path_from_text;
use feedmill_plugin_api::prelude::*;

use crate::connection::Connection;
use crate::dialect::Sqlite;
use crate::session::SqliteSession;

pub fn plugins() -> Plugins {
    Plugins::new(env!("CARGO_PKG_VERSION")).database("sqlite", Sqlite)
}

/// The path in `sqlite:PATH` or `sqlite://PATH`.
fn path_of(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once(':')?;
    let path = rest.strip_prefix("//").unwrap_or(rest);
    let has_drive = matches!(path.as_bytes(), [b'/', _, b':', ..]);
    let path = &path[usize::from(cfg!(windows) && has_drive)..];
    scheme.eq_ignore_ascii_case("sqlite").then_some(path)
}

impl Database for Sqlite {
    fn accepts(&self, url: &str) -> bool {
        path_of(url).is_some()
    }

    fn identity(&self, url: &str, folder: PathBuf) -> String {
        let file = folder.join(path_from_text(path_of(url).unwrap_or_default()));
        // A file that is yet to be made has no canonical path, but its folder has.
        let in_folder = || Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
        let real = file.canonicalize().ok().or_else(in_folder);
        format!("sqlite:{}", real.as_ref().unwrap_or(&file).display())
    }

    fn connect(&self, url: &str, folder: PathBuf, access: Access) -> Result<Arc<dyn Session>> {
        let connection = match path_of(url).unwrap_or_default() {
            "" => {
                let error = Error::new("the connection names no SQLite file");
                return Err(error.help("write \"sqlite:warehouse.db\", for example"));
            }
            ":memory:" => Connection::scratch(access)?,
            path => Connection::open(&folder.join(path_from_text(path)), access)
                .during(|| format!("opening the SQLite database `{path}`"))?,
        };
        Ok(Arc::new(SqliteSession::new(connection)))
    }

    fn create_statement(&self, table: NewTable) -> Result<String> {
        self.create_table(&table)
    }
}
