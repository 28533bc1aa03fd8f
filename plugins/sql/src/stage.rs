//! The `sql` stage.

use feedmill_plugin_api::config::{Connection, Expression, Sql};
use feedmill_plugin_api::database::{RowScript, Script, Session};
use feedmill_plugin_api::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::refusals::{self, Sieve};

/// Runs SQL once for each row, in order, and passes the rows on. A row for which it fails fails
/// the run, unless a stage reads `rejects` or `refused`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlStage {
    /// The connection to run it on.
    connection: Connection,
    /// One or more statements. `${expression}` is a bound parameter, which may read the row's
    /// columns, and `${IDENTIFIER(expression)}` a quoted name, which may not.
    sql: Option<Sql>,
    /// In place of `sql`: an expression over variables that gives the SQL text.
    sql_from: Option<Expression>,
}

impl StagePlugin for SqlStage {
    const NAME: &str = "sql";
    const KIND: Kind = Kind::Transform;

    fn effects(&self) -> Effects {
        Effects {
            database: Some(DatabaseUse {
                connection: self.connection.0.clone(),
                writes: true,
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let script = Script::new(self.sql.as_ref(), self.sql_from.as_ref(), host)?;
        let script = Arc::new(script.for_rows(host, &inputs[0])?);
        let shape = Shape {
            merges_items: true,
            observes: true,
            ..Shape::rows(inputs[0].clone())
        };
        let (host, needing) = (host.clone(), script.clone());
        let (shape, input) = (refusals::outputs(shape, &inputs[0]), inputs[0].clone());
        let start = move |wanted| {
            let (script, session) = (script.clone(), host.session(&self.connection)?);
            if refusals::are_read(&wanted) {
                let (host, input) = (host.clone(), input.clone());
                return Ok(sifted(
                    script,
                    Sieve {
                        session,
                        host,
                        input,
                        wanted,
                    },
                ));
            }
            Ok(stage::each_batch(move |batch, out| {
                let parameters = script.parameters(&batch)?;
                let (script, session) = (script.clone(), session.clone());
                out.in_order(stage::work(move |out| {
                    execute(&*session, &script, parameters)?;
                    out.send(0, batch)
                }))
            }))
        };
        let needs = move |wanted: &Wanted| {
            let mut needed = wanted.columns[0].clone();
            needed
                .iter_mut()
                .zip(&wanted.columns[1])
                .for_each(|(needed, refused)| *needed |= refused);
            needing.add_needs(&mut needed);
            vec![needed]
        };
        Ok(stage::Plan::new(shape, start).needs(needs).stage())
    }
}

fn sifted(script: Arc<RowScript>, sieve: Sieve) -> Arc<dyn Run> {
    let sieve = Arc::new(sieve);
    stage::each_batch(move |batch, out| {
        let (script, sieve) = (script.clone(), sieve.clone());
        out.in_order(stage::work(move |out| {
            let write = |rows: &Batch| execute(&*sieve.session, &script, script.parameters(rows)?);
            let done = sieve.pass(&batch, &write, out)?;
            out.send(0, done)
        }))
    })
}

pub fn execute(session: &dyn Session, script: &RowScript, parameters: Table) -> Result<()> {
    if let [statement] = script.statements.as_slice() {
        return session.execute(statement.clone(), parameters).map(drop);
    }
    for row in 0..parameters.rows.rows() {
        let (columns, rows) = (parameters.columns.clone(), parameters.rows.slice(row, 1));
        let one = Table { columns, rows };
        for statement in &script.statements {
            session.execute(statement.clone(), one.clone())?;
        }
    }
    Ok(())
}
