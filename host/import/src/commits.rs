//! Where a pipeline must commit early, as SSIS does after each task, to do what its package did.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::document::Table;
use crate::sql::names;

/// A verb, and the table after it. It also finds them in the expression of `sql_from`.
static CHANGE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i)(?:\b|\\n)(update|insert)(?:\s|\\n)+(?:into(?:\s|\\n)+)?((?:\[[^\]]*\]|"[^"]*"|[\w.])+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

fn changed_by(task: &Table, verb: &str) -> Vec<String> {
    let sql = task.text("sql").or(task.text("sql_from")).unwrap_or("");
    let changes = CHANGE
        .captures_iter(sql)
        .filter(|it| it[1].eq_ignore_ascii_case(verb));
    changes
        .flat_map(|it| names::parts(&it[2].to_lowercase()).pop())
        .collect()
}

/// Each task that is not inside one that answers a failure, or else each that is.
fn visit(tasks: &mut [Table], answering: bool, visit_one: &mut dyn FnMut(&mut Table, bool)) {
    for task in tasks {
        let answering = answering || task.keys.contains_key("on");
        visit_one(task, answering);
        visit(&mut task.tasks, answering, visit_one);
    }
}

fn commit(task: &mut Table) {
    task.keys.insert("commit".into(), true.into());
}

/// Whether it, or a pipeline that it runs, may work on a database.
pub fn uses_database(task: &Table) -> bool {
    task.keys.contains_key("connection")
        || task.text("use") == Some("pipeline")
        || task.stages.iter().chain(&task.tasks).any(uses_database)
}

/// A task that does nothing else.
pub fn point() -> Table {
    let mut task = Table::using("assert").with("that", "TRUE");
    commit(&mut task);
    task.led_by("name", "keep the work so far")
}

pub fn after_each_task(tasks: &mut [Table]) {
    visit(tasks, false, &mut |task, _| {
        if task.tasks.is_empty() && uses_database(task) {
            commit(task);
        }
    });
}

/// A handler that marks a run as failed needs the row that the run added at its start. Gives
/// whether there is such a row.
pub fn keep_audit_rows(tasks: &mut [Table]) -> bool {
    let (mut updated, mut found) = (HashSet::new(), false);
    visit(tasks, false, &mut |task, answering| {
        updated.extend(changed_by(task, "update").into_iter().filter(|_| answering));
    });
    visit(tasks, false, &mut |task, answering| {
        if !answering
            && changed_by(task, "insert")
                .iter()
                .any(|it| updated.contains(it))
        {
            commit(task);
            found = true;
        }
    });
    found
}
