//! Plugins built as shared libraries, in the unchanged binary.

mod examples;
mod faults;
mod loading;
mod scaffolds;
mod stability;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;

use crate::job::{DB, Job, PRINT, repository};

fn file_name(name: &str) -> String {
    format!("{DLL_PREFIX}{}{DLL_SUFFIX}", name.replace('-', "_"))
}

/// A library that Cargo has built beside this test program.
pub fn built(name: &str) -> String {
    let program = std::env::current_exe().unwrap();
    program
        .with_file_name(file_name(name))
        .display()
        .to_string()
}

/// The programs of a Rust other than the host's, and the folder where all these tests build with it.
pub fn other_rust() -> (PathBuf, PathBuf) {
    let other = std::env::var_os("FEEDMILL_TEST_OTHER_RUST").expect("`.ci/plugins` sets it");
    (
        PathBuf::from(other).join("bin"),
        repository().join("target/plugins"),
    )
}

/// One of `tests/plugins`.
pub fn library(name: &str) -> String {
    built(&format!("feedmill_test_{name}"))
}

fn reversing(rest: &str) -> String {
    format!(
        "plugins = ['{}']\n{DB}[[task]]\n[[task.flow]]\nuse = 'delimited'\npath = 'in.csv'\n\
         [[task.flow]]\nuse = 'reverse'\ncolumn = 'word'\n{rest}",
        library("reverse")
    )
}

#[test]
fn an_enumerator_gets_where_order_and_limit_from_the_host() {
    let pipeline = "[[task]]\nuse = 'set'\nvalues = { last = 'item.letter' }\n\
        foreach = { use = 'letters', word = 'feedmill', where = 'letter != \"m\"', order = 'letter desc', limit = 3 }";
    let job = Job::new();
    job.refuses(pipeline, &["unknown plugin `letters`", "--plugin"]);
    let listed = job.with(
        pipeline,
        &["list", "--field", "letter", "--plugin", &library("letters")],
    );
    assert_eq!(listed.exits(0).stdout, "l\nl\ni\n");
}

#[test]
fn a_transform_runs_and_its_rows_keep_their_file_and_line() {
    let job = Job::new();
    job.write("in.csv", "word\n21\nZoë\n");
    assert_eq!(job.run(&reversing(PRINT)).stdout, "word\n12\nëoZ\n");
    let failing =
        reversing("[[task.flow]]\nuse = 'derive'\ncolumns = { n = '(DT_I4)word' }") + PRINT;
    job.fails(&failing, &["in.csv, line 3", "ëoZ"]);
}

#[test]
fn its_mistakes_are_shown_in_place() {
    Job::new().refuses(
        &reversing("").replace("column =", "colum ="),
        &["p.toml:10", "`column`"],
    );
}

#[test]
fn one_that_panics_or_breaks_its_plan_fails_by_name_and_commits_nothing() {
    for (word, cause) in [("panic", "asked to"), ("lie", "unlike its plan")] {
        let job = Job::new();
        job.write(
            "in.csv",
            format!("word\n{}{word}\n", "sound\n".repeat(100_000)),
        );
        job.fails(
            &reversing("[[task.flow]]\nuse = 'table'\nconnection = 'db'\ntable = 't'"),
            &["`reverse`", cause],
        );
        assert_eq!(job.count("t"), 0);
    }
}
