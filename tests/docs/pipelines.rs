//! The manual's pipelines run. A fragment is completed first.

use std::fs;

use super::{Block, blocks};
use crate::job::{Job, repository};
use crate::tasks::ftp;

/// What a fragment may take for granted.
const SETTING: &str = r#"
[variables]
day_wanted = 2024-03-01
[connections]
db = "sqlite:warehouse.db"
warehouse = "sqlite:warehouse.db"
[[task]]
"#;
const SOURCES: &str = r#"
[[task.flow]]
use = "delimited"
path = "in.csv"
[[task.flow]]
use = "delimited"
name = "customers"
path = "customers.csv"
columns = ["id int", "name text", "city text"]
[[task.flow]]
use = "delimited"
name = "orders"
path = "wide.csv"
columns = ["id int", "customer_id int", "[Order Date] date", "day date", "name text", "email text", "shop text",
           "region text", "buyer text", "price money", "quantity int", "amount money", "jan int", "feb int"]
"#;

/// The pipelines that a block stands for: itself, or its loops or its stage in a setting.
fn pipelines(block: &str) -> Vec<String> {
    let stage = block.trim_start_matches("[[task.flow]]\n");
    let reader = ["fixed", "records"]
        .into_iter()
        .find(|name| stage.starts_with(&format!("use = \"{name}\"")));
    let loops = block.lines().filter(|line| line.starts_with("foreach"));
    match reader {
        _ if block.contains("[[task]]") => vec![block.to_owned()],
        Some(name) => vec![format!(
            "{SETTING}[[task.flow]]\npath = '{name}.txt'\n{stage}"
        )],
        None if stage.starts_with("use") => {
            vec![format!("{SETTING}{SOURCES}[[task.flow]]\n{stage}")]
        }
        None => loops
            .map(|foreach| format!("{SETTING}{foreach}\nuse = 'set'\nvalues = {{}}"))
            .collect(),
    }
}

/// With the manual's made-up servers replaced by what is on this machine.
fn local(pipeline: &str, job: &Job) -> String {
    let is_remote = |line: &str| {
        line.contains("postgres://") || line.contains("mssql://") || line.contains("Data Source=")
    };
    let line = |line: &str| match line.split_once(" = ") {
        Some((name, _)) if is_remote(line) => format!("{name} = 'sqlite:server.db'"),
        Some(("server", r#""ftp.example.com""#)) => format!("server = '{}'", ftp::server(job)),
        Some(("password", _)) => "password = 'secret'".to_owned(),
        Some(("server", _)) => "server = '127.0.0.1:1'".to_owned(),
        Some(("command", _)) => format!(
            "command = ['{}', '--version']",
            env!("CARGO_BIN_EXE_feedmill")
        ),
        _ => line.replace("staging.orders", "orders").replace("dbo.", ""),
    };
    pipeline.lines().map(line).collect::<Vec<_>>().join("\n")
}

#[test]
fn every_pipeline_and_fragment_runs() {
    let workbook =
        fs::read(crate::excel::job("id|Paid On|amount\n1|@45352|9.5").path("in.xlsx")).unwrap();
    let mut failures = Vec::new();
    let is_pipeline = |it: &Block| it.language.starts_with("toml") && !it.is_tested_apart();
    for Block {
        page, text: block, ..
    } in blocks().into_iter().filter(is_pipeline)
    {
        if block.contains("\ntodo = ") {
            Job::new().refuses(&block, &["left to do"]);
            continue;
        }
        assert!(
            !pipelines(&block).is_empty(),
            "{page} has a block that is no pipeline:\n{block}"
        );
        for pipeline in pipelines(&block) {
            let job = match page.ends_with("bcp.md") {
                true => Job::example("format-files"),
                false => Job::copy_of(&repository().join("tests/manual")),
            };
            job.write("inbox/book.xlsx", &workbook);
            let database = rusqlite::Connection::open(job.path("warehouse.db")).unwrap();
            database
                .execute_batch(include_str!("../manual/setup.sql"))
                .unwrap();
            for outcome in [
                job.with(&pipeline, &["check"]),
                job.with(&local(&pipeline, &job), &["run"]),
            ] {
                failures.extend(
                    (outcome.code != Some(0)).then(|| format!("{page}:\n{}", outcome.stderr)),
                );
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
