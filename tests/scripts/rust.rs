//! Guests in Rust. `.ci/wasm` builds them, and runs these tests.

use super::{EVERY_TYPE, EXTREMES, read, write};
use crate::job::{Job, PRINT, repository};

const BUILT: &str = "wasm32-unknown-unknown/release";
const ROLES: &str = "[[task.flow]]\nuse = \"script\"\nfile = \"roles.wasm\"\n";

fn built(name: &str) -> Vec<u8> {
    let path = repository()
        .join("target/wasm/guests")
        .join(BUILT)
        .join(name);
    std::fs::read(path).expect("`.ci/wasm build` makes it")
}

fn with(example: &str) -> Job {
    let job = Job::new();
    job.write(example, built(&format!("examples/{example}")));
    job
}

#[test]
#[ignore = "needs a WebAssembly toolchain"]
fn the_example_adds_its_column() {
    let job = Job::example("scripts-rust");
    job.write(
        &format!("target/{BUILT}/regions.wasm"),
        built("regions.wasm"),
    );
    let printed = job.call(&["run", "pipeline.toml"]).exits(0).stdout;
    assert_eq!(printed, "code,region\n7,unknown\n8,west\n9,northeast\n");
}

#[test]
#[ignore = "needs a WebAssembly toolchain"]
fn every_type_and_null_cross_both_ways() {
    let job = with("roles.wasm");
    job.write("in.csv", EXTREMES);
    let pipeline = read(EVERY_TYPE) + ROLES + "outputs.copy = " + EVERY_TYPE;
    assert_eq!(
        job.run(&(pipeline + &write("script.copy", "-"))).stdout,
        EXTREMES
    );
}

#[test]
#[ignore = "needs a WebAssembly toolchain"]
fn a_guest_is_a_task_or_a_source() {
    let job = with("roles.wasm");
    job.write("in/a", "").write("in/b", "");
    let task = "[[task]]\nuse = \"script\"\nfile = \"roles.wasm\"\nallow = { read = \"in\", write = \"out\" }\n";
    assert_eq!(
        job.variables(&format!("{task}writes = [\"files\"]"))["files"],
        2
    );
    assert_eq!(job.read("out/count.txt"), "2");
    job.fails(task, &["roles.rs:", "`files` is not in `writes`"]);
    let days = job
        .run(&format!("[[task]]\n{ROLES}columns = [\"day date\"]{PRINT}"))
        .stdout;
    assert_eq!(days, "day\n1970-01-01\n1970-01-02\n1970-01-03\n");
}

#[test]
#[ignore = "needs a WebAssembly toolchain"]
fn a_reject_and_a_panic_name_their_lines() {
    let job = with("roles.wasm");
    let pipeline = read(r#"["parts int", "name text"]"#) + ROLES + "adds = [\"share int\"]" + PRINT;
    job.write("in.csv", "parts,name\n4,a\n,b\n");
    job.fails(
        &pipeline,
        &["in.csv", "line 3", "roles.rs:", "it has no parts"],
    );
    let printed = job
        .run(&(pipeline.clone() + &write("script.rejects", "r.csv")))
        .stdout;
    assert_eq!(printed, "parts,name,share\n4,a,25\n");
    job.write("in.csv", "parts,name\n4,a\n0,b\n");
    job.fails(
        &pipeline,
        &["in.csv", "lines 2 to 3", "roles.rs:", "divide by zero"],
    );
}

#[test]
#[ignore = "needs a WebAssembly toolchain"]
fn a_guest_with_a_manifest_is_used_by_name() {
    let job = with("shout.wasm");
    job.write("in.csv", "id,name\n1,Zoë\n2,\n");
    let source = read(r#"["id int", "name text"]"#);
    let shout = |keys| {
        format!("plugins = [\"shout.wasm\"]\n{source}[[task.flow]]\nuse = \"shout\"\n{keys}{PRINT}")
    };
    assert_eq!(
        job.run(&shout("column = \"name\"")).stdout,
        "id,name\n1,ZOË\n2,\n"
    );
    job.refuses(
        &shout("column = \"nom\""),
        &["unknown column `nom`", "column = \"nom\""],
    );
    job.refuses(&shout("colum = \"name\""), &["`column`"]);
    job.refuses(
        &shout("column = \"name\"\nmemory = \"1MiB\""),
        &["`memory`"],
    );
    let described = job
        .call(&["plugin", "describe", "shout", "--plugin", "shout.wasm"])
        .exits(0);
    assert!(
        described.stdout.contains("The column to change") && described.stdout.contains("timeout")
    );
}

#[test]
#[ignore = "needs a WebAssembly toolchain"]
fn a_task_with_a_manifest_has_only_the_folders_that_the_pipeline_allows() {
    let job = with("line_count.wasm");
    job.write("in/a.txt", "1\n2\n3\n");
    let task = "plugins = [\"line_count.wasm\"]\n\
        [[task]]\nuse = \"line-count\"\npath = \"in/a.txt\"\ninto = \"lines\"\n";
    job.fails(task, &["line-count", "`allow.read`"]);
    assert_eq!(
        job.variables(&format!("{task}allow.read = [\"in\"]"))["lines"],
        3
    );
}

#[test]
#[ignore = "needs a WebAssembly toolchain"]
fn the_examples_of_the_manual_are_sound() {
    let shown = |language| crate::docs::shown("docs/scripts-in-rust.md", language).remove(0);
    let job = with("shout.wasm");
    job.write("names.csv", "name\nZoë\n");
    assert_eq!(job.run(&shown("toml,ignore")).stdout, "name\nZOË\n");
    // `.ci/wasm` compiles the crate's first example.
    let front = include_str!("../../plugin-api/guest/src/lib.rs");
    let front = front.replace("//! ", "").replace("//!", "");
    assert!(front.contains(&shown("rust")));
}
