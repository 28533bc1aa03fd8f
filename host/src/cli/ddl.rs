//! `feedmill ddl`.

use std::sync::Arc;

use feedmill_plugin_api::{Error, Explain};

use super::{Stop, print};
use crate::pipeline::Pipeline;
use crate::run::check::{Destination, destinations};
use crate::run::{Engine, Mode};

pub fn execute(pipeline: &Arc<Pipeline>) -> Result<(), Stop> {
    let (mut statements, mut unknown) = (Vec::new(), Vec::new());
    for Destination {
        pipeline,
        connection,
        table,
    } in destinations(pipeline)?
    {
        if table.columns.is_empty() || table.name.contains("${") {
            unknown.push(table.name);
            continue;
        }
        let engine = Engine::declared(&pipeline, Mode::Rehearse)?;
        let url = pipeline
            .connections
            .get(&connection)
            .ok_or_else(|| pipeline.unknown_connection(&connection))?;
        // Only the kind of database matters, which often shows with no environment.
        let written = pipeline
            .registry
            .database(url.node.as_text().unwrap_or_default());
        let database = match written {
            Ok(database) => database,
            Err(_) => pipeline
                .registry
                .database(&engine.text(url)?)
                .during(|| format!("connection `{connection}`"))?,
        };
        statements.push(format!(
            "{};\n",
            database.create_statement(table)?.trim_end_matches(';')
        ));
    }
    print(statements.join("\n"))?;
    if !unknown.is_empty() {
        let error = Error::new(format!(
            "only the data shows the columns of {}",
            unknown.join(", ")
        ));
        return Err(error.help("give the reader its `columns`. Those of a query show only in a run, which makes the table").into());
    }
    Ok(())
}
