//! `mode = "upsert"`, in SQL that every database takes.

use feedmill_plugin_api::database::{ROW_NUMBER, Statement};
use feedmill_plugin_api::prelude::*;

use super::target::{NEW, OLD, Target, alias, field};

pub fn merge(target: &Target, staging: &str, may_repeat: bool) -> Result<()> {
    if may_repeat {
        let superseded = (Statement::new("DELETE FROM ").table(staging))
            .text(format!(" WHERE {ROW_NUMBER} IN (SELECT {NEW}.{ROW_NUMBER}"))
            .then(target.repeated(staging))
            .text(format!(" AND {NEW}.{ROW_NUMBER} < {OLD}.{ROW_NUMBER})"));
        target.execute(superseded)?;
    }

    let others: Vec<&Column> = target.others().collect();
    if !others.is_empty() {
        // SQL Server's `=` takes no `image`, and overlooks zeros at the end of other bytes.
        let differs = match others.iter().any(|column| column.ty == Type::Bytes) {
            true => Statement::default(),
            false => target.differs(&others, &target.itself()),
        };
        let set = |column: &Column| {
            let value = field(&alias(NEW), &column.name);
            Statement::default()
                .name(&column.name)
                .text(" = ")
                .then(value)
        };
        let update = (Statement::new("UPDATE ").table(&target.table))
            .text(" SET ")
            .list(", ", target.others().map(set))
            .text(" FROM ")
            .table(staging)
            .text(format!(" {NEW} WHERE "))
            .then(target.same_key(&target.itself()))
            .then(differs);
        target.execute(update)?;
    }

    let staged = Statement::default().table(staging);
    let new_rows = (Statement::new("SELECT ").then(target.fields()))
        .then(target.unmatched(staged, Statement::default()))
        .text(format!(" ORDER BY {NEW}.{ROW_NUMBER}"));
    let Target {
        session,
        table,
        columns,
        ..
    } = target;
    session
        .insert_from(table, columns.clone(), new_rows, Table::unit())
        .map(drop)
}
