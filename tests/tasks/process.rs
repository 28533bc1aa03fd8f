use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::{file, task};
use crate::job::{Job, signal};

fn shell(script: &str, keys: &str) -> String {
    task(
        "process",
        &format!("command = ['sh', '-c', '''{script}''']\n{keys}"),
    )
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    for _ in 0..2_000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("it never happened");
}

/// Starts a program of its own, which leaves `ended` behind when it is told to end.
const FAMILY: &str =
    "(trap 'sleep 0.2; touch ended; exit' TERM; touch started; sleep 30 & wait) & wait";

#[test]
fn a_line_of_arguments_is_taken_apart_and_any_exit_code_may_do() {
    let keys = "arguments = 'sh \"a b\" c'\nexit_codes = 'any'\ninto = 'said'";
    let variables = Job::new().variables(&shell(r#"printf '%s|' "$@"; exit 3"#, keys));
    assert_eq!(variables["said"], "a b|c|");
}

#[test]
fn arguments_reach_a_program_beside_the_pipeline_untouched() {
    let job = Job::new();
    let keys = "command = ['./show', 'a b; $(c) *', '${n}']\ninto = 'said'";
    job.write(
        "sub/p.toml",
        format!("[params]\nn = 7{}", task("process", keys)),
    );
    job.write("show.txt", "#!/bin/sh\nprintf '%s|' \"$@\"; ls p.*\n");
    // Copied by another process: a file that this one has open for writing cannot be run.
    job.finish(Command::new("cp").args([job.path("show.txt"), job.path("sub/show")]))
        .exits(0);
    std::fs::set_permissions(job.path("sub/show"), PermissionsExt::from_mode(0o755)).unwrap();
    let json = job.call(&["run", "sub/p.toml", "--json"]).exits(0).stdout;
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["variables"]["said"], "a b; $(c) *|7|p.toml");
}

#[test]
fn a_program_gets_its_folder_environment_and_input_and_sees_committed_files() {
    let job = Job::new();
    let keys = "folder = 'work'\nenv = { WHO = 'Ada' }\nstdin = 'hello '\ninto = 'said'";
    let pipeline = file("move", "a.txt", "to = 'work/'") + &shell("cat - a.txt; echo $WHO", keys);
    let variables = job.write("a.txt", "there ").variables(&pipeline);
    assert_eq!(variables["said"], "hello there Ada");
}

#[test]
fn what_a_program_prints_is_logged_and_stays_out_of_standard_output() {
    let run = Job::new().run(&shell("echo one; echo two >&2", ""));
    assert_eq!(run.says(&["sh: one", "sh: two"]).stdout, "");
}

#[test]
fn a_failure_keeps_the_exit_code_and_the_last_lines() {
    let job = Job::new();
    let failing = shell("seq 100 120 >&2; exit 3", "");
    let keep = task("set", "on = 'failure'\nvalues = { why = 'error.message' }");
    let json = job
        .with(&(failing + &keep), &["run", "--json"])
        .exits(1)
        .stdout;
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let why = json["variables"]["why"].as_str().unwrap();
    assert!(
        why.contains("exit code 3") && why.contains("120") && !why.contains("110"),
        "{why}"
    );
    job.run(&shell("exit 3", "exit_codes = [0, 3]"));
    job.fails(&shell("kill -9 $$", ""), &["signal"]);
}

#[test]
fn a_command_line_in_one_piece_is_explained() {
    let job = Job::new();
    job.fails(
        &task("process", "command = ['gzip a.csv']"),
        &["cannot start", "no shell"],
    );
    job.refuses(&task("process", "command = []"), &["no program"]);
}

#[test]
fn output_too_large_for_a_variable_is_refused() {
    Job::new().fails(
        &task("process", "command = ['yes']\ninto = 'all'"),
        &["16 MiB"],
    );
}

#[test]
fn a_timeout_ends_a_program() {
    Job::new().fails(
        &shell("echo waiting; sleep 30", "timeout = '200ms'"),
        &["`timeout`"],
    );
}

#[test]
fn stopping_the_run_ends_a_program_and_what_it_started() {
    let job = Job::new();
    let mut run = job
        .write("p.toml", shell(FAMILY, ""))
        .command(&["run", "p.toml"]);
    let mut run = run
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until(|| job.path("started").exists());
    signal(&run, "INT");
    assert!(!run.wait().unwrap().success());
    wait_until(|| job.path("ended").exists());
}
