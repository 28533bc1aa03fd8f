//! The tasks set, assert, file, process, mail and ftp.

pub mod ftp;
pub mod mail;
#[cfg(unix)]
mod process;

use serde_json::json;

use crate::job::{DB, Job};

fn task(name: &str, keys: &str) -> String {
    format!("\n[[task]]\nuse = '{name}'\n{keys}\n")
}

fn file(action: &str, path: &str, keys: &str) -> String {
    task(
        "file",
        &format!("action = '{action}'\npath = '{path}'\n{keys}"),
    )
}

#[test]
fn values_are_set_in_the_order_written() {
    let set = task(
        "set",
        r#"values = { z = 'n * 2', n = 'z + 1', a = '"n" + (DT_WSTR,3)n', b = 5, c = true }"#,
    );
    let variables = Job::new().variables(&format!("[variables]\nn = 4{set}"));
    assert_eq!(
        variables,
        json!({ "n": 9, "z": 8, "a": "n9", "b": 5, "c": true })
    );
}

#[test]
fn check_types_a_value_and_does_not_compute_it() {
    let job = Job::new();
    job.refuses(&task("set", "values = { a = 'b + 1', b = '1' }"), &["`b`"]);
    let pipeline = format!(
        "[variables]\nn = 0{}",
        task("set", "values = { a = '1 / n' }")
    );
    job.with(&pipeline, &["check"]).exits(0);
    job.fails(&pipeline, &["zero", "1 / n"]);
}

#[test]
fn a_failed_assertion_undoes_the_run() {
    let job = Job::new();
    job.write("a.txt", "").sql("create table t (n int)");
    let work = task("sql", "connection = 'db'\nsql = 'insert into t values (1)'")
        + &file("delete", "a.txt", "");
    let pipeline = |that| {
        let keys = format!("that = '{that}'\nmessage = 'only ${{n}} rows came'");
        format!("{DB}[variables]\nn = 3{work}{}", task("assert", &keys))
    };
    job.fails(
        &pipeline("n > 3"),
        &["only 3 rows came", "`n > 3` is false"],
    );
    job.fails(&pipeline("n > NULL(DT_I4)"), &["is NULL"]);
    job.refuses(&pipeline("n + 1"), &["true or false"]);
    assert!(job.count("t") == 0 && job.path("a.txt").exists());
    job.run(&pipeline("n == 3"));
    assert!(job.count("t") == 1 && !job.path("a.txt").exists());
}

#[test]
fn file_tasks_build_on_each_other() {
    let job = Job::new();
    job.write("a.txt", "A");
    job.run(
        &[
            file("copy", "a.txt", "to = 'x/y/'"),
            file("move", "x/y/a.txt", "to = 'z/b.txt'"),
            file("delete", "a.txt", ""),
            file("mkdir", "empty/folder", ""),
        ]
        .concat(),
    );
    assert_eq!(job.read("z/b.txt"), "A");
    assert!(!job.path("a.txt").exists() && !job.path("x/y/a.txt").exists());
    assert!(job.path("empty/folder").is_dir());
}

#[test]
fn a_file_is_replaced_only_on_request() {
    let job = Job::new();
    job.write("a.txt", "new").write("done/a.txt", "old");
    job.fails(
        &file("move", "a.txt", "to = 'done/'"),
        &["done/a.txt", "overwrite"],
    );
    assert_eq!(job.read("done/a.txt"), "old");
    job.run(&file("move", "a.txt", "to = 'done/'\noverwrite = true"));
    assert_eq!(job.read("done/a.txt"), "new");
}

#[test]
fn keys_that_do_not_suit_the_action_are_refused() {
    let job = Job::new();
    job.refuses(&file("move", "a.txt", ""), &["`to`"]);
    job.refuses(
        &file("delete", "a.txt", "to = 'bin/'"),
        &["only `move` and `copy`"],
    );
    job.refuses(&file("delete", "", ""), &["`path` is empty"]);
}

#[test]
fn the_archive_example_audits_archives_and_quarantines() {
    let job = Job::example("archive");
    let rows = |sql| job.sql_on("sales.db", sql);
    job.call(&["run", "archive.toml"])
        .exits(1)
        .says(&["1002.csv", "twelve"]);
    assert_eq!(rows("select id from sales"), ["2", "3", "6"]);
    assert_eq!(
        rows("select file, rows_loaded, problem like '%twelve%' from audit"),
        [
            "inbox/north/1001.csv|2|NULL",
            "inbox/south/1002.csv|NULL|1",
            "inbox/south/1003.csv|1|NULL"
        ]
    );
    for path in [
        "inbox/north/998.csv",
        "archive/inbox/north/1001.csv",
        "archive/inbox/south/1003.csv",
    ] {
        assert!(job.path(path).exists(), "{path}");
    }
    assert_eq!(job.path("inbox/south").read_dir().unwrap().count(), 0);

    let mended = job
        .read("quarantine/inbox/south/1002.csv")
        .replace("twelve", "12");
    job.write("inbox/south/1002.csv", mended);
    job.call(&["run", "archive.toml"]).exits(0);
    assert_eq!(rows("select id from sales"), ["2", "3", "6", "4", "5"]);
}
