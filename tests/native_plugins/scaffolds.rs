//! What `plugin new` writes. Those in Rust need `.ci/plugins`.

use std::process::Command;

use super::{file_name, other_rust};
use crate::job::{Job, repository};

/// Each kind, with what its example prints or writes.
const KINDS: [(&str, &str); 6] = [
    (
        "enumerator",
        "value,region\n1,south\n2,south\n1,east\n2,east\n",
    ),
    ("source", "n,square\n1,1\n2,4\n3,9\n"),
    ("transform", "id,name\n1,ADA\n2,ZOË\n"),
    ("destination", "1. Ada\n2. Zoë\n"),
    ("task", "value,said\n1,\"Hello, Ada!\"\n"),
    ("reader", "name,value\ncolour,green\nsize,12\n"),
];

fn start(job: &Job, name: &str, kind: &str, language: &str) {
    let api = repository().to_str().unwrap();
    job.call(&[
        "plugin", "new", name, "--kind", kind, "--lang", language, "--api", api,
    ])
    .exits(0);
}

fn example(job: &Job, name: &str, more: &[&str]) -> String {
    let pipeline = format!("{name}/example.toml");
    let printed = job
        .call(&[&["run", &pipeline], more].concat())
        .exits(0)
        .stdout;
    if printed.is_empty() {
        job.read(&format!("{name}/list.txt"))
    } else {
        printed
    }
}

fn cargo(job: &Job, folder: &str, arguments: &str) {
    let (path, (bin, target)) = (std::env::var_os("PATH").unwrap(), other_rust());
    let path = std::env::join_paths([bin].into_iter().chain(std::env::split_paths(&path)));
    let mut cargo = Command::new("cargo");
    cargo
        .args(arguments.split(' '))
        .current_dir(job.path(folder));
    cargo
        .env("PATH", path.unwrap())
        .env("CARGO_TARGET_DIR", target);
    let outcome = job.finish(&mut cargo);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    assert_eq!(
        outcome.code,
        Some(0),
        "{}{}",
        outcome.stdout,
        outcome.stderr
    );
}

/// Tests and builds a native plugin, and gives its file.
fn build(job: &Job, name: &str) -> String {
    cargo(job, name, "test");
    cargo(job, name, "build");
    other_rust()
        .1
        .join("debug")
        .join(file_name(name))
        .display()
        .to_string()
}

#[test]
fn each_kind_in_javascript_passes_its_test_and_runs() {
    let job = Job::new();
    for (kind, gives) in &KINDS[..5] {
        start(&job, kind, kind, "js");
        job.call(&["run", &format!("{kind}/test.toml")]).exits(0);
        assert_eq!(example(&job, kind, &[]), *gives);
    }
}

#[test]
#[ignore = "needs another Rust"]
fn each_kind_built_by_another_rust_passes_its_tests_and_runs() {
    let job = Job::new();
    for (kind, gives) in KINDS {
        let name = &format!("native_{kind}");
        start(&job, name, kind, "rust");
        let file = &build(&job, name);
        job.call(&["plugin", "test", file]).exits(0);
        assert_eq!(example(&job, name, &["--plugin", file]), gives);
    }
}

#[test]
#[ignore = "needs a WebAssembly toolchain"]
fn each_kind_for_the_sandbox_passes_its_tests_and_runs() {
    let job = Job::new();
    for (kind, gives) in &KINDS[..5] {
        let name = &format!("guest_{kind}");
        start(&job, name, kind, "wasm");
        cargo(&job, name, "test");
        cargo(
            &job,
            name,
            "build --release --target wasm32-unknown-unknown",
        );
        let file = other_rust()
            .1
            .join(format!("wasm32-unknown-unknown/release/{name}.wasm"));
        let file = file.to_str().unwrap();
        job.call(&["plugin", "test", file]).exits(0);
        assert_eq!(example(&job, name, &["--plugin", file]), *gives);
    }
}

#[test]
fn a_native_transform_is_at_most_forty_lines_and_depends_on_the_api_by_version() {
    let job = Job::new();
    let said = job
        .call(&["plugin", "new", "shout", "--kind", "transform"])
        .exits(0)
        .stdout;
    assert!(said.contains("--api"), "{said}");
    assert!(job.read("shout/src/lib.rs").lines().count() <= 40);
    assert!(
        job.read("shout/Cargo.toml")
            .contains("\nfeedmill-plugin-api = \"1\"\n")
    );
    let url = "file:///feedmill.git";
    job.call(&["plugin", "new", "other", "--kind", "task", "--api", url])
        .exits(0);
    assert!(
        job.read("other/Cargo.toml")
            .contains(&format!("{{ version = \"~1.0\", git = \"{url}\" }}"))
    );
    let api = include_str!("../../plugin-api/Cargo.toml");
    assert!(api.contains("\nversion = \"1.0."), "scaffolds ask for 1.0");
}

#[test]
fn a_wrong_request_writes_nothing() {
    let job = Job::new();
    job.write("mine/notes.txt", "kept");
    for (arguments, cause) in [
        ("mine --kind task", "cannot make the folder mine"),
        ("../up --kind task", "cannot be the name"),
        ("sort --kind transform", "already"),
        ("new --kind reader --lang js", "only in native Rust"),
        ("new --kind task --api mine", "does not hold the crate"),
    ] {
        let arguments: Vec<&str> = ["plugin", "new"]
            .into_iter()
            .chain(arguments.split(' '))
            .collect();
        job.call(&arguments).exits(2).says(&[cause]);
    }
    let entries = |folder| job.path(folder).read_dir().unwrap().count();
    assert_eq!((entries(""), entries("mine")), (1, 1));
}
