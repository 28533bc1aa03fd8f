//! What stays true when a failure meets another feature: failure tasks, `replace`, a lost connection.

use crate::job::Job;
use crate::server::Scratch;
use crate::transactions::{
    ARCHIVE, LOAD, QUARANTINE, each_file, names, pipeline, sql, with_a_bad_file,
};

const CONTINUE: &str = "on_error = 'continue'";
const FAIL: &str = "{ use = 'assert', that = '1 == 2', message = 'totals differ' }";

fn blame() -> String {
    sql("insert into log values (${item.name})", "on = 'failure'")
}

fn replacing(table: &str) -> String {
    LOAD.replace("'t'", &format!("'{table}', mode = 'replace'"))
}

/// A `process` that does nothing but commit.
fn process(keys: &str) -> String {
    let program = env!("CARGO_BIN_EXE_feedmill");
    format!("{{ use = 'process', command = ['{program}', '--version'], {keys} }}")
}

#[test]
fn what_answers_a_failed_item_is_kept_when_the_run_fails_later() {
    let job = with_a_bad_file();
    let list = "{ on = 'failure', flow = [{ use = 'variable', in = ['${item.name}'] }, \
                { use = 'write-csv', path = 'failed.csv' }] }";
    let files = each_file(CONTINUE, &[LOAD, ARCHIVE, QUARANTINE, &blame(), list]);
    let total = sql(
        "insert into log select count(*) || ' bad' from log",
        "on = 'failure'",
    );
    for (last, log) in [(FAIL, &["2", "4"][..]), (&total, &["2", "4", "2 bad"])] {
        job.sql("delete from log");
        job.write("in/2", "n\nx\n").write("in/4", "n\nx\n");
        drop(std::fs::remove_dir_all(job.path("bad")));
        job.fails(&pipeline(&[&files, FAIL, last]), &["2 files moved"]);
        assert_eq!(job.sql("select what from log"), log);
        assert_eq!(
            [names(&job, "in"), names(&job, "bad")],
            [["1", "3"], ["2", "4"]]
        );
        assert_eq!(
            (job.count("t"), job.read("failed.csv")),
            (0, "value\n2\n4\n".into())
        );
    }
}

#[test]
fn what_answers_an_inner_item_is_kept_when_the_outer_item_fails() {
    let job = with_a_bad_file();
    let files = each_file(CONTINUE, &[LOAD, &blame()]);
    let first_fails = "{ use = 'assert', that = 'round.value > 0', message = 'no' }";
    let rounds = format!(
        "{{ foreach = {{ use = 'range', start = 0, end = 2, as = 'round' }}, {CONTINUE}, task = [{files}, {first_fails}] }}"
    );
    job.fails(&pipeline(&[&rounds]), &["3 failures"]);
    assert_eq!(job.sql("select what from log"), ["2", "2"]);
    assert_eq!(job.sql("select n from t"), ["1", "3"]);
}

#[test]
fn a_failure_task_that_fails_is_not_done_again() {
    let job = with_a_bad_file();
    let half = format!(
        "{{ on = 'failure', task = [{}, {FAIL}] }}",
        sql("insert into log values ('half')", "")
    );
    job.fails(
        &pipeline(&[&each_file(CONTINUE, &[LOAD, &half, &blame()]), FAIL]),
        &["in/2"],
    );
    assert_eq!(job.sql("select what from log"), ["2"]);
}

#[test]
fn a_cancelled_replace_keeps_the_table_and_what_answered_the_item() {
    for alert in [None, Some(process("on = 'failure'"))] {
        let job = with_a_bad_file();
        job.sql("insert into t values (0)");
        let (load, blame) = (replacing("t"), blame());
        let body = [&*load, ARCHIVE, QUARANTINE, &blame]
            .into_iter()
            .chain(alert.as_deref());
        let files = each_file(CONTINUE, &body.collect::<Vec<_>>());
        job.fails(&pipeline(&[&files]), &["nothing was replaced"]);
        assert_eq!(job.sql("select n, what from t, log"), ["0|2"]);
        assert_eq!(
            [names(&job, "in"), names(&job, "bad")],
            [vec!["1", "3"], vec!["2"]]
        );
    }
}

#[test]
fn a_failed_item_of_an_inner_loop_cancels_a_replace() {
    let job = Job::new();
    job.write("in/a/1", "n\n1\n").write("in/b/2", "n\nx\n");
    job.sql("create table t as select 0 as n");
    let files = each_file(CONTINUE, &[&replacing("t")]).replace("'in'", "'in/${feed.value}'");
    let feeds = format!(
        "{{ foreach = {{ use = 'variable', in = ['a', 'b'], as = 'feed' }}, task = [{files}] }}"
    );
    job.fails(&pipeline(&[&feeds]), &["nothing was replaced"]);
    assert_eq!(job.sql("select n from t"), ["0"]);
}

#[test]
fn items_that_replace_tables_of_their_own_fail_alone() {
    for keys in [CONTINUE, "on_error = 'continue', once = true"] {
        let job = with_a_bad_file();
        job.sql("create table t2 as select 0 as n");
        job.fails(
            &pipeline(&[&each_file(keys, &[&replacing("t${item.name}")])]),
            &["in/2"],
        );
        assert_eq!(job.sql("select * from t1, t2, t3"), ["1|0|3"]);
    }
}

#[test]
fn replace_goes_by_the_database_and_not_by_the_name_of_its_connection() {
    let job = Job::new();
    job.write("in/1", "n\n1\n");
    let files = each_file("", &[&replacing("t")]);
    job.write(
        "other.toml",
        pipeline(&[&files]).replace("w.db", "other.db"),
    );
    let child = "{ use = 'pipeline', path = 'other.toml' }";
    let all = pipeline(&[&files, &files.replace("'db'", "'same'"), child]) + "same = 'sqlite:w.db'";
    job.run(&all);
    job.run(&all);
    assert_eq!(job.sql("select n from t"), ["1", "1"]);
    assert_eq!(job.sql_on("other.db", "select n from t"), ["1"]);
}

#[test]
fn an_assert_after_a_once_loop_undoes_it() {
    let job = Job::new();
    job.write("in/1", "n\n1\n");
    let files = each_file("once = true", &[LOAD, ARCHIVE]);
    job.fails(&pipeline(&[&files, FAIL]), &["totals differ"]);
    assert_eq!((job.count("t"), names(&job, "in").len()), (0, 1));
    job.run(&pipeline(&[&files]));
    assert_eq!(job.count("t"), 1);
}

#[test]
fn no_file_is_set_aside_for_a_database_that_is_out_of_reach() {
    let look = "{ flow = [{ use = 'query', connection = 'gone', sql = 'select 1 as n' }, { use = 'count', into = 'rows' }] }";
    for keys in [
        "",
        CONTINUE,
        "once = true",
        "once = true, on_error = 'continue'",
    ] {
        let job = with_a_bad_file();
        let loading = pipeline(&[&each_file(keys, &[look, LOAD, QUARANTINE])]);
        job.fails(&(loading + "gone = 'sqlite:gone.db'"), &["gone"]);
        assert_eq!(names(&job, "in"), ["1", "2", "3"], "{keys}");
    }
}

#[test]
fn no_file_is_set_aside_for_a_ledger_that_cannot_be_written() {
    let job = Job::new();
    let files = each_file("once = true, on_error = 'continue'", &[LOAD, QUARANTINE]);
    job.write("in/1", "n\n1\n").run(&pipeline(&[&files]));
    job.sql("create trigger shut before insert on feedmill_ledger begin select raise(abort, 'shut'); end");
    job.write("in/2", "n\n2\n")
        .fails(&pipeline(&[&files]), &["shut"]);
    assert_eq!((job.count("t"), names(&job, "in").len()), (1, 2));
}

#[test]
fn an_item_whose_own_database_is_out_of_reach_fails_alone() {
    let job = Job::new();
    for branch in ["a.db", "c.db"] {
        job.sql_on(branch, "create table sales as select 1 as n");
    }
    let gather = "{ foreach = { use = 'variable', in = ['a', 'b', 'c'] }, on_error = 'continue', flow = [\
                  { use = 'query', connection = 'branch', sql = 'select n from sales' }, \
                  { use = 'table', connection = 'db', table = 't' }] }";
    job.fails(
        &(pipeline(&[gather]) + "branch = 'sqlite:${item.value}.db'"),
        &["2 items, 1 failed"],
    );
    assert_eq!(job.count("t"), 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_postgres_connection_is_no_fault_of_a_file() {
    let cut = |keys| sql("select pg_terminate_backend(pg_backend_pid())", keys);
    let (in_item, in_answer) = (cut(""), cut("on = 'failure'"));
    let cases = [
        ("", vec![&*in_item, LOAD, QUARANTINE]),
        (CONTINUE, vec![&in_item, LOAD, QUARANTINE]),
        (
            "once = true, on_error = 'continue'",
            vec![&in_item, LOAD, QUARANTINE],
        ),
        // The first file goes with the connection, so the third must not be kept without it.
        (CONTINUE, vec![LOAD, &in_answer]),
    ];
    for (keys, body) in cases {
        let (job, db) = (with_a_bad_file(), Scratch::postgres());
        db.session.run("create table t (n int)");
        job.fails(
            &pipeline(&[&each_file(keys, &body)]).replace("sqlite:w.db", &db.url),
            &["failed after"],
        );
        assert_eq!(names(&job, "in"), ["1", "2", "3"], "{body:?}");
        assert_eq!(db.session.rows("select count(*) from t"), ["0"]);
    }
}

#[cfg(any(target_os = "linux", windows))]
#[test]
fn a_file_that_stays_open_is_answered_like_any_failure() {
    let job = with_a_bad_file();
    let _upload = std::fs::File::options()
        .append(true)
        .open(job.path("in/1"))
        .unwrap();
    let alert = sql("insert into log values (${error.file})", "on = 'failure'");
    job.fails(
        &pipeline(&[&LOAD.replace("${item.path}", "in/1"), &alert]),
        &["still being written"],
    );
    assert_eq!(job.sql("select what from log"), ["in/1"]);

    let snapshot = pipeline(&[&each_file("once = true", &[&replacing("t")])]);
    let snapshot = snapshot.replace("'in'", "'in', mask = '1', max_wait = '1ms'");
    job.with(&snapshot, &["run"]);
    job.fails(&snapshot, &["max_wait"]);
}

#[test]
fn a_later_loop_leaves_the_files_past_a_limit() {
    let job = with_a_bad_file();
    let first = each_file("once = true", &[LOAD]).replace("'in'", "'in', limit = 1");
    job.run(&pipeline(&[&first, &each_file("", &[ARCHIVE])]));
    assert_eq!(names(&job, "in"), ["2", "3"]);
}

#[cfg(unix)]
#[test]
fn a_later_loop_leaves_a_file_that_has_grown_since_it_was_read() {
    let job = Job::new();
    job.write("in/1", "n\n1\n").write("in/2", "n\n2\n");
    let upload = "{ use = 'process', command = ['sh', '-c', 'echo 3 >> in/2'] }";
    job.run(&pipeline(&[
        &each_file("", &[LOAD]),
        upload,
        &each_file("", &[ARCHIVE]),
    ]))
    .says(&["in/2 was left where it is"]);
    assert_eq!(names(&job, "in"), ["2"]);
}

#[cfg(unix)]
#[test]
fn a_process_may_take_away_the_file_of_its_item() {
    let job = Job::new();
    let send = "{ use = 'process', command = ['mv', '${item.path}', 'sent'] }";
    let sending = pipeline(&[&each_file("once = 'send'", &[send])]);
    job.write("in/1", "a").run(&sending);
    job.write("in/1", "a")
        .run(&sending)
        .says(&["1 already loaded"]);
}

#[test]
fn old_drafts_of_killed_runs_are_cleared_away() {
    let job = Job::new();
    let (old, new) = ("00000001000070008000000000000000", uuid::Uuid::now_v7());
    let due = format!(".{old}.due.feedmill-tmp");
    let copying = format!(".{}.feedmill-tmp", new.simple());
    for name in [&format!(".{old}.feedmill-tmp"), &due, &copying] {
        job.write(&format!("out/{name}"), "")
            .touch(&format!("out/{name}"), 1_000);
    }
    job.run("[[task]]\nflow = [{ use = 'range', start = 0, end = 1 }, { use = 'write-csv', path = 'out/a' }]");
    assert_eq!(names(&job, "out"), [&*due, &copying, "a"]);
}

#[test]
fn list_sees_a_table_as_earlier_tasks_will_have_left_it() {
    let job = with_a_bad_file();
    let plan = sql("insert into log values ('in/3')", "");
    let planned = "{ foreach = { use = 'query', connection = 'db', sql = 'select what from log' }, \
                   use = 'set', values = { last = 'item.what' } }";
    let listed = job.with(&pipeline(&[&plan, planned]), &["list", "--field", "what"]);
    assert_eq!((&*listed.exits(0).stdout, job.count("log")), ("in/3\n", 0));
}

#[test]
fn a_null_from_an_empty_table_takes_a_default_of_any_type() {
    let job = with_a_bad_file();
    for query in ["select max(n) from t", "select max(n) + 1 from t"] {
        let top = sql(query, "into_value = 'top'");
        let next = "{ use = 'set', values = { next = 'COALESCE(top, 0) + 1' } }";
        assert_eq!(job.variables(&pipeline(&[&top, next]))["next"], 1);
    }
}

#[test]
fn a_variable_that_a_loop_with_no_items_would_set_is_explained() {
    let job = Job::new();
    let counting = LOAD.replace("}, {", "}, { use = 'count', into = 'rows' }, {");
    let totals = FAIL.replace("1 == 2", "rows >= 0");
    let loading = pipeline(&[&each_file("once = true", &[&counting]), &totals]);
    job.write("in/1", "n\n1\n").run(&loading);
    job.fails(&loading, &["no task has set it", "[variables]"]);
    job.run(&(loading + "[variables]\nrows = 0"));
}

#[test]
fn a_password_in_an_item_is_in_no_message_and_no_ledger() {
    let job = Job::new();
    let servers = "{ foreach = { use = 'variable', in = ['x://u:sekret1@a', 'x://u:sekret2@a', 'x://u:sekret3@b'] }, \
                   once = 'servers', use = 'assert', that = 'RIGHT(item.value, 1) == \"a\"', message = 'no' }";
    let outcome = job.fails(&pipeline(&[servers]), &["2 items"]);
    let ledger = job.sql("select item from feedmill_ledger").concat();
    assert!(!(outcome.stderr + &ledger).contains("sekret"), "{ledger}");
}
