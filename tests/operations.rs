//! Running unattended, and on several machines.

use std::process::Stdio;

use crate::job::Job;
use crate::server::Scratch;
use crate::transactions::{LOAD, QUARANTINE, each_file, pipeline, sql, with_a_bad_file};

fn numbered(job: &Job, count: usize) {
    for n in 0..count {
        job.write(&format!("in/{n}"), format!("n\n{n}\n"));
    }
}

#[test]
fn shards_divide_the_items_in_a_way_that_never_changes() {
    let (job, loading) = (Job::new(), pipeline(&[&each_file("once = true", &[LOAD])]));
    numbered(&job, 12);
    job.with(&loading, &["run", "--shard", "2/3"]).exits(0);
    assert_eq!(job.sql("select n from t"), ["4", "9"]);
    for shard in ["1/3", "2/3", "3/3", "1/2"] {
        job.with(&loading, &["run", "--shard", shard]).exits(0);
    }
    assert_eq!(
        job.sql("select count(*), count(distinct n) from t"),
        ["12|12"]
    );
}

#[test]
#[ignore = "needs a server"]
fn postgres_shards_run_side_by_side_even_when_they_overlap() {
    let (job, database) = (Job::new(), Scratch::postgres());
    database.session.run("create table t (n int)");
    numbered(&job, 300);
    job.write(
        "p.toml",
        pipeline(&[&each_file("once = true", &[LOAD])]).replace("sqlite:w.db", &database.url),
    );
    let start = |shard| {
        job.command(&["run", "p.toml", "--shard", shard])
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    ["1/3", "2/3", "3/3", "3/3", "1/2", "1/1"]
        .map(start)
        .iter_mut()
        .for_each(|run| drop(run.wait()));
    job.call(&["run", "p.toml"]).exits(0);
    assert_eq!(
        database
            .session
            .rows("select count(*) a, count(distinct n) b from t"),
        ["300|300"]
    );
}

#[test]
fn what_shards_or_a_watch_would_get_wrong_is_refused() {
    let job = Job::new();
    let mode = |keys: &str| {
        each_file("once = true", &[&LOAD.replace("'t'", keys)])
            .replace("'in'", "'in', order = 'name'")
    };
    for (tasks, cause) in [
        (vec![each_file("", &[LOAD])], "`once`"),
        (vec![mode("'t', mode = 'replace'")], "empty the table"),
        (vec![mode("'t', mode = 'upsert', key = ['n']")], "order"),
        (vec![sql("delete from t", ""), mode("'t'")], "outside"),
    ] {
        let tasks: Vec<&str> = tasks.iter().map(String::as_str).collect();
        job.with(&pipeline(&tasks), &["run", "--shard", "1/2"])
            .exits(2)
            .says(&[cause]);
    }
    job.call(&["run", "p.toml", "--shard", "0/2"])
        .exits(2)
        .says(&["from 1 to n"]);
    job.with(&pipeline(&[&each_file("", &[LOAD])]), &["run", "--watch"])
        .exits(2)
        .says(&["`once`"]);
}

#[test]
fn a_quiet_log_speaks_only_of_failure_and_a_json_log_is_all_json() {
    let job = with_a_bad_file();
    let loading = pipeline(&[&each_file(
        "once = true, on_error = 'continue'",
        &[LOAD, QUARANTINE],
    )]);
    let log = job
        .with(&loading, &["run", "--log", "json"])
        .exits(1)
        .stderr;
    let lines: Vec<serde_json::Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        (&lines[0]["level"], &lines[0]["file"], &lines[0]["line"]),
        (&"error".into(), &"in/2".into(), &3.into())
    );
    assert_eq!(lines[1]["tasks"][0]["counts"]["files"], 2);
    assert_eq!(
        job.with(&loading, &["run", "--log", "quiet"])
            .exits(0)
            .stderr,
        ""
    );
    job.write("in/4", "n\nx\n")
        .with(&loading, &["run", "--log", "quiet"])
        .exits(1)
        .says(&["in/4"]);
}

#[cfg(unix)]
#[test]
fn a_watch_loads_what_arrives_outlives_failures_and_stops_cleanly() {
    use std::io::BufRead;

    use crate::transactions::{ARCHIVE, names};
    let job = Job::new();
    job.write(
        "p.toml",
        pipeline(&[&each_file("once = true", &[LOAD, ARCHIVE, QUARANTINE])]),
    );
    let mut run = job
        .command(&["run", "p.toml", "--watch", "--rescan", "1h"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = std::io::BufReader::new(run.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut awaits = |words: &str| assert!(log.any(|line| line.contains(words)), "no {words:?}");
    awaits("failed after");
    awaits("rolled back (began 2");
    std::fs::create_dir(job.path("in")).unwrap();
    for (name, content, outcome) in [
        ("a", "n\n1\n", "done in"),
        ("b", "n\nx\n", "failed after"),
        ("c", "n\n3\n", "done in"),
    ] {
        std::fs::rename(
            job.write(name, content).path(name),
            job.path("in").join(name),
        )
        .unwrap();
        awaits(outcome);
    }
    crate::job::signal(&run, "TERM");
    awaits("stopped watching");
    assert!(run.wait().unwrap().success());
    job.call(&["report", "p.toml", "--out", "r.html"]).exits(0);
    // The missing folder failed two passes or more, and the bad file one.
    assert_eq!(job.read("r.html").matches("<details open>").count(), 2);
    assert_eq!(
        (job.sql("select n from t"), names(&job, "bad")),
        (vec!["1".into(), "3".into()], vec!["b".into()])
    );
}

#[test]
fn the_summary_tells_two_tables_apart_and_preview_takes_the_name_of_their_loop() {
    let job = with_a_bad_file();
    let rejects =
        "'t' }, { use = 'table', from = 'delimited.rejects', connection = 'db', table = 'bad' }";
    let loading = pipeline(&[&each_file(
        "name = 'feed'",
        &[&LOAD.replace("'t' }", rejects)],
    )]);
    job.run(&loading)
        .says(&["  table t    3 rows written\n  table bad  1 row written"]);
    let shown = job.call(&["preview", "p.toml", "--task", "feed", "--rows", "1"]);
    assert_eq!(shown.exits(0).stdout, "  n\nint\n---\n  1\n");
}
