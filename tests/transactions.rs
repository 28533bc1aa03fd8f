//! Control flow, and what a failure leaves behind.

use crate::job::{DB, Job};

/// A task that runs `sql` on the connection `db`, as an inline table with further `keys`.
pub fn sql(sql: &str, keys: &str) -> String {
    format!("{{ use = 'sql', connection = 'db', sql = \"{sql}\", {keys} }}")
}

pub const LOAD: &str = "{ flow = [{ use = 'delimited', path = '${item.path}', columns = ['n int'] }, \
                        { use = 'table', connection = 'db', table = 't' }] }";
pub const ARCHIVE: &str = "{ use = 'file', action = 'move', path = '${item.path}', to = 'done/' }";
pub const QUARANTINE: &str =
    "{ on = 'failure', use = 'file', action = 'move', path = '${item.path}', to = 'bad/' }";

/// A loop over the folder `in`, as an inline table.
pub fn each_file(keys: &str, body: &[&str]) -> String {
    format!(
        "{{ foreach = {{ use = 'files', folder = 'in' }}, task = [{}], {keys} }}",
        body.join(", ")
    )
}

pub fn pipeline(tasks: &[&str]) -> String {
    format!("task = [\n{}\n]\n{DB}", tasks.join(",\n"))
}

pub fn names(job: &Job, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(job.path(folder)).into_iter().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// With the files 1, 2 and 3, of which 2 has a bad row, and the tables `t` and `log`.
pub fn with_a_bad_file() -> Job {
    let job = Job::new();
    job.write("in/1", "n\n1\n")
        .write("in/2", "n\n2\nx\n")
        .write("in/3", "n\n3\n");
    job.sql("create table t (n int)");
    job.sql("create table log (what text)");
    job
}

#[test]
fn a_failure_undoes_the_whole_run_and_moves_no_file() {
    let job = with_a_bad_file();
    job.fails(
        &pipeline(&[
            &sql("insert into log values ('start')", ""),
            &each_file("", &[LOAD, ARCHIVE]),
        ]),
        &["in/2, line 3"],
    );
    assert_eq!((job.count("t"), job.count("log")), (0, 0));
    assert_eq!(names(&job, "in"), ["1", "2", "3"]);
    assert!(!job.path("done").exists());
}

#[test]
fn continue_undoes_the_failed_item_alone_and_keeps_what_answers_it() {
    let job = with_a_bad_file();
    let before = sql("insert into log values (${item.name})", "");
    let blame = sql(
        "insert into log values (${error.file} || ':' || ${error.line})",
        "on = 'failure'",
    );
    let files = each_file(
        "on_error = 'continue'",
        &[&before, LOAD, ARCHIVE, QUARANTINE, &blame],
    );
    let after = [
        sql("insert into log values ('after')", ""),
        sql("insert into log values ('alert')", "on = 'failure'"),
    ];
    job.fails(
        &pipeline(&[&files, &after[0], &after[1]]),
        &["2 files, 1 failed", "with 1 failure"],
    );
    assert_eq!(job.sql("select n from t"), ["1", "3"]);
    assert_eq!(
        job.sql("select what from log"),
        ["1", "in/2:3", "3", "after", "alert"]
    );
    assert_eq!(
        [names(&job, "done"), names(&job, "bad")],
        [vec!["1", "3"], vec!["2"]]
    );
}

#[test]
fn what_answers_a_failure_is_kept_when_all_else_is_undone() {
    let job = with_a_bad_file();
    let answers = [
        sql("insert into nowhere values (1)", "on = 'failure'"),
        sql("insert into log values (${error.task})", "on = 'always'"),
    ];
    let files = each_file("name = 'load'", &[LOAD, ARCHIVE, QUARANTINE]);
    job.fails(
        &pipeline(&[&files, &answers[0], &answers[1]]),
        &["in/2", "nowhere"],
    );
    assert_eq!((job.count("t"), job.count("log")), (0, 1));
    assert_eq!(
        [names(&job, "in"), names(&job, "bad")],
        [vec!["1", "3"], vec!["2"]]
    );
}

#[test]
fn commit_keeps_the_tasks_up_to_it() {
    let job = with_a_bad_file();
    let [kept, undone] = [
        sql("insert into log values ('kept')", "commit = true"),
        sql("insert into log values ('undone')", ""),
    ];
    job.fails(
        &pipeline(&[
            &kept,
            &undone,
            "{ use = 'assert', that = '1 == 2', message = 'no' }",
        ]),
        &["no"],
    );
    assert_eq!(job.sql("select what from log"), ["kept"]);
}

#[test]
fn a_later_loop_leaves_a_file_that_failed() {
    let job = with_a_bad_file();
    job.fails(
        &pipeline(&[
            &each_file("on_error = 'continue'", &[LOAD]),
            &each_file("", &[ARCHIVE]),
        ]),
        &["in/2 stays"],
    );
    assert_eq!(names(&job, "in"), ["2"]);
}

#[test]
fn later_tasks_see_files_as_they_will_be() {
    let job = Job::new();
    job.write("in/1", "n\n1\n");
    let write = "{ flow = [{ use = 'range', start = 7, end = 8 }, { use = 'select', columns = ['value as n'] }, { use = 'write-csv', path = 'done/2' }] }";
    let load_done = each_file("", &[LOAD]).replace("'in'", "'done'");
    job.run(&pipeline(&[
        &each_file("", &[ARCHIVE]),
        write,
        &each_file("", &[LOAD]),
        &load_done,
    ]));
    assert_eq!(job.sql("select n from t"), ["1", "7"]);
    assert_eq!(names(&job, "done"), ["1", "2"]);
}

#[test]
fn the_items_of_a_loop_make_one_file_which_is_whole_or_absent() {
    let job = with_a_bad_file();
    job.write("out/all.csv", "old");
    let copy = LOAD.replace(
        "use = 'table', connection = 'db', table = 't'",
        "use = 'write-csv', path = 'out/all.csv'",
    );
    job.fails(&pipeline(&[&each_file("", &[&copy])]), &["in/2"]);
    assert_eq!(
        (job.read("out/all.csv"), names(&job, "out").len()),
        ("old".into(), 1)
    );
    let late = "{ use = 'assert', that = 'item.name != \"3\"', message = 'late' }";
    job.write("in/4", "n\n4\n").fails(
        &pipeline(&[&each_file("on_error = 'continue'", &[&copy, late])]),
        &["late"],
    );
    assert_eq!(job.read("out/all.csv"), "n\n1\n4\n");
}

#[test]
fn replace_is_cancelled_by_a_failed_item() {
    let job = with_a_bad_file();
    job.sql("insert into t values (0)");
    let replacing = pipeline(&[&each_file(
        "on_error = 'continue'",
        &[&LOAD.replace("'t'", "'t', mode = 'replace'"), ARCHIVE],
    )]);
    job.fails(&replacing, &["nothing was replaced"]);
    assert_eq!(
        (job.sql("select n from t"), names(&job, "in").len()),
        (vec!["0".into()], 3)
    );
    job.write("in/2", "n\n2\n").run(&replacing);
    job.run(&replacing);
    assert_eq!(job.sql("select n from t"), ["1", "2", "3"]);
}

#[test]
fn small_files_that_share_a_run_give_what_they_would_alone() {
    let job = Job::new();
    for n in 0..400 {
        job.write(
            &format!("in/{n}"),
            if n % 97 == 50 {
                format!("n\n{n}\nx\n")
            } else {
                format!("n\n{}", format!("{n}\n").repeat(n % 5))
            },
        );
    }
    let counting = LOAD.replace("}, {", "}, { use = 'count', into = 'last' }, {");
    let outcome = job
        .with(
            &pipeline(&[&each_file(
                "on_error = 'continue'",
                &[&counting, QUARANTINE],
            )]),
            &["run", "--json"],
        )
        .exits(1);
    let wanted = (0..400)
        .filter(|n| n % 97 != 50)
        .flat_map(|n| vec![n.to_string(); n % 5]);
    assert_eq!(job.sql("select n from t"), wanted.collect::<Vec<_>>());
    assert_eq!(names(&job, "bad"), ["147", "244", "341", "50"]);
    let json: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        (
            &json["variables"]["last"],
            &json["tasks"][0]["counts"]["files"]
        ),
        (&4.into(), &396.into())
    );
    outcome.says(&[&format!("{} rows written", job.count("t"))]);
}

#[test]
fn loops_nest_and_when_is_asked_once_before_a_loop() {
    let pipeline = r#"
        [variables]
        seen = ""
        n = 0
        [[task]]
        foreach = { use = "variable", in = ["a", "b"], as = "outer" }
        when = 'seen == ""'
        [[task.task]]
        foreach = { use = "range", start = 0, end = 2 }
        use = "set"
        values = { seen = 'seen + outer.value + (DT_WSTR,1)item.value' }
        [[task]]
        while = "n < 5"
        use = "set"
        values = { n = "n + 2" }
    "#;
    assert_eq!(
        Job::new().variables(pipeline),
        serde_json::json!({ "seen": "a0a1b0b1", "n": 6 })
    );
}

#[test]
fn a_while_that_only_fails_comes_to_an_end() {
    let failing =
        "{ while = 'TRUE', on_error = 'continue', use = 'assert', that = 'FALSE', message = 'no' }";
    Job::new().fails(&pipeline(&[failing]), &["1000 rounds in a row"]);
}

#[test]
fn a_pipeline_runs_another_in_its_transaction() {
    let job = with_a_bad_file();
    let child =
        pipeline(&[&sql("insert into log values (${what})", "")]).replace("w.db", "../w.db");
    job.write("parts/child.toml", child + "[params]\nwhat = 'default'");
    let run_child =
        "{ use = 'pipeline', path = 'parts/child.toml', params = { what = '${item.name}' } }";
    job.fails(&pipeline(&[&each_file("", &[run_child, LOAD])]), &["in/2"]);
    assert_eq!(job.count("log"), 0);
    job.run(&pipeline(&[&each_file("", &[run_child])]));
    assert_eq!(job.sql("select what from log"), ["1", "2", "3"]);
    job.refuses(
        &pipeline(&[&run_child.replace("what", "waht")]),
        &["`what`"],
    );
    job.refuses(
        &pipeline(&["{ use = 'pipeline', path = 'p.toml' }"]),
        &["runs itself"],
    );
}

#[cfg(unix)]
#[test]
fn a_signal_rolls_the_run_back() {
    use std::process::Stdio;
    let job = with_a_bad_file();
    let endless = "{ flow = [{ use = 'range', start = 0, end = 9_000_000_000_000 }, { use = 'write-csv', path = '-' }] }";
    job.write(
        "p.toml",
        pipeline(&[&sql("insert into log values ('undone')", ""), endless]),
    );
    let mut run = job
        .command(&["run", "p.toml"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(run.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    crate::job::signal(&run, "INT");
    let output = run.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("rolled back"));
    assert_eq!(job.count("log"), 0);
}
