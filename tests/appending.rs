//! Runs that add to one file at the same time, or are killed as they commit.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::job::Job;
use crate::transactions::{names, pipeline};

/// An id from 1970.
const OLD: &str = "00000001000070008000000000000000";

fn append(from: &str, to: &str) -> String {
    format!(
        "flow = [{{ use = 'delimited', path = '{from}' }}, \
         {{ use = 'write-csv', path = 'out/{to}', append = true }}]"
    )
}

/// Appends each file of `folder` once, under `label`.
fn each(folder: &str, label: &str, to: &str) -> String {
    format!(
        "{{ foreach = {{ use = 'files', folder = '{folder}' }}, once = '{label}', ledger = 'db', {} }}",
        append("${item.path}", to)
    )
}

fn start(job: &Job, pipeline: &str) -> Child {
    let mut command = job
        .write("started.toml", pipeline)
        .command(&["run", "started.toml"]);
    command.stderr(Stdio::null()).spawn().unwrap()
}

fn wait_until(is_so: impl Fn() -> bool) {
    let begun = Instant::now();
    while !is_so() {
        assert!(begun.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn kill_when(mut run: Child, is_so: impl Fn() -> bool) {
    wait_until(is_so);
    run.kill().unwrap();
    run.wait().unwrap();
}

fn due(job: &Job) -> Vec<String> {
    let all = names(job, "out").into_iter();
    all.filter(|name| name.contains(".due.")).collect()
}

/// Makes the one due file old, and gives the id that it had.
fn age(job: &Job) -> String {
    let [name] = due(job).try_into().unwrap();
    let id = &name[1..=OLD.len()];
    let old = format!("out/{}", name.replace(id, OLD));
    fs::rename(job.path(&format!("out/{name}")), job.path(&old)).unwrap();
    job.touch(&old, 1_000);
    id.to_owned()
}

/// Keeps runs from publishing `out/name`.
fn hold(job: &Job, name: &str) -> File {
    let file = File::open(job.path(&format!("out/{name}"))).unwrap();
    file.lock().unwrap();
    file
}

/// With `in/1` appended to `out/all` by `pipeline`, and `in/2` new.
fn with_one_loaded(pipeline: &str) -> Job {
    let job = Job::new();
    job.write("in/1", "n\n1\n").run(pipeline);
    job.write("in/2", "n\n2\n");
    job
}

/// Kills a run that has committed `in/2`, and has not published it.
#[cfg(unix)]
fn kill_after_the_commit(job: &Job, pipeline: &str) {
    let _held = hold(job, "all");
    kill_when(start(job, pipeline), || {
        job.call(&["history", "started.toml"])
            .stdout
            .contains("in/2")
    });
}

#[test]
fn runs_that_both_begin_a_file_write_one_header() {
    for name in ["all", "all.gz"] {
        let job = Job::new();
        job.write("in", "n\n1\n").write(&format!("out/{name}"), "");
        let held = hold(&job, name);
        let appending = pipeline(&[&format!("{{ {} }}", append("in", name))]);
        let first = start(&job, &appending);
        wait_until(|| due(&job).len() == 1);
        let second = start(&job, &appending);
        wait_until(|| due(&job).len() == 2);
        drop(held);
        for mut run in [first, second] {
            assert!(run.wait().unwrap().success());
        }
        let print = format!(
            "{{ flow = [{{ use = 'delimited', path = 'out/{name}' }}, {{ use = 'write-csv', path = '-' }}] }}"
        );
        assert_eq!(job.run(&pipeline(&[&print])).stdout, "n\n1\n1\n");
        assert_eq!(names(&job, "out"), [name]);
    }
}

#[test]
fn what_was_due_for_a_commit_that_never_came_is_swept_by_its_own_ledger_alone() {
    let own = pipeline(&[&each("in", "own", "all")]);
    let job = with_one_loaded(&own);
    job.sql(
        "create trigger endless before insert on feedmill_ledger begin select count(*) from \
         (with recursive c(n) as (select 1 union all select n from c) select n from c); end",
    );
    kill_when(start(&job, &own), || due(&job).len() == 1);
    job.sql("drop trigger endless");
    job.run(&own);
    assert_eq!(due(&job).len(), 1, "its run might be alive");
    age(&job);
    job.run(&pipeline(&[&each("in", "other", "other")]));
    assert_eq!(due(&job).len(), 1);
    job.write("in/3", "n\n3\n").run(&own);
    assert_eq!(names(&job, "out"), ["all", "other"]);
    assert_eq!(job.read("out/all"), "n\n1\n2\n3\n");
}

#[cfg(unix)]
#[test]
fn what_a_committed_entry_will_publish_is_never_swept() {
    let own = pipeline(&[&each("in", "own", "all")]);
    let job = with_one_loaded(&own);
    kill_after_the_commit(&job, &own);
    let id = age(&job);
    job.sql(&format!(
        "update feedmill_ledger set steps = replace(steps, '{id}', '{OLD}')"
    ));
    job.write("more/1", "n\n9\n")
        .run(&pipeline(&[&each("more", "own", "all")]));
    // A loop with another mask publishes it as well.
    job.run(&own.replace("'in'", "'in', mask = '3'"));
    assert_eq!(job.read("out/all"), "n\n1\n9\n2\n");
    assert_eq!(names(&job, "out"), ["all"]);
}

#[cfg(unix)]
#[test]
fn rows_are_kept_that_follow_those_of_a_task_before_the_loop() {
    let looping = each("in", "own", "all");
    let job = with_one_loaded(&pipeline(&[&looping]));
    let first = format!("{{ {} }}", append("first", "all"));
    job.write("first", "n\n0\n");
    kill_after_the_commit(&job, &pipeline(&[&first, &looping]));
    job.run(&pipeline(&[&looping]));
    assert_eq!(job.read("out/all"), "n\n1\n0\n2\n");
}

#[test]
fn what_no_ledger_can_claim_is_swept_by_any_run() {
    let job = Job::new();
    job.write("in", "n\n1\n").write("out/all", "");
    let appending = pipeline(&[&format!("{{ {} }}", append("in", "all"))]);
    let held = hold(&job, "all");
    kill_when(start(&job, &appending), || due(&job).len() == 1);
    drop(held);
    age(&job);
    job.run(&appending);
    assert_eq!(names(&job, "out"), ["all"]);
}

#[cfg(unix)]
#[test]
fn a_file_that_cannot_be_published_after_a_database_has_committed_is_kept() {
    let job = Job::new();
    job.write("in", "n\n1\n").write("out/all", "");
    let appending = |to| format!("{{ {} }}", append("in", to));
    let held = hold(&job, "all");
    let writing = crate::transactions::sql("create table t (n int)", "");
    let mut run = start(&job, &pipeline(&[&writing, &appending("all")]));
    wait_until(|| due(&job).len() == 1);
    // In one step, so that the run never finds the name free.
    std::os::unix::fs::symlink(".", job.path("folder")).unwrap();
    fs::rename(job.path("folder"), job.path("out/all")).unwrap();
    drop(held);
    assert!(!run.wait().unwrap().success());
    age(&job);
    job.run(&pipeline(&[&appending("other")]));
    assert_eq!(due(&job).len(), 1);
}

#[cfg(unix)]
#[test]
fn a_workbook_that_changes_after_the_commit_is_not_overwritten() {
    let own = pipeline(&[&each("in", "own", "all")]).replace("write-csv", "write-excel");
    let job = with_one_loaded(&own);
    kill_after_the_commit(&job, &own);
    job.write("out/all", "theirs")
        .run(&own)
        .says(&["copy with the new rows"]);
    let [_, beside] = names(&job, "out").try_into().unwrap();
    assert_eq!(job.read("out/all"), "theirs");
    let print = format!(
        "{{ flow = [{{ use = 'excel', path = 'out/{beside}' }}, {{ use = 'write-csv', path = '-' }}] }}"
    );
    assert_eq!(job.run(&pipeline(&[&print])).stdout, "n\n1\n2\n");
}
