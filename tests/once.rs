//! `once`, and its ledger.

use crate::job::{DB, Job};
use crate::transactions::{
    ARCHIVE, LOAD, QUARANTINE, each_file, names, pipeline, sql, with_a_bad_file,
};

fn once(keys: &str, body: &[&str]) -> String {
    pipeline(&[&each_file(&format!("once = true, {keys}"), body)])
}

#[test]
fn whole_items_before_a_failure_are_kept() {
    let job = with_a_bad_file();
    job.fails(&once("", &[LOAD, ARCHIVE]), &["in/2"]);
    assert_eq!(
        (job.sql("select n from t"), names(&job, "done")),
        (vec!["1".into()], vec!["1".into()])
    );
    job.fails(
        &once("on_error = 'continue'", &[LOAD, ARCHIVE, QUARANTINE]),
        &["in/2"],
    );
    assert_eq!(
        (job.sql("select n from t"), names(&job, "in")),
        (vec!["1".into(), "3".into()], vec![])
    );
}

#[test]
fn with_a_writer_outside_the_loop_the_run_stands_or_falls_whole() {
    let job = with_a_bad_file();
    let files = each_file("once = true", &[LOAD]);
    job.fails(&pipeline(&[&files, &sql("delete from log", "")]), &["in/2"]);
    assert_eq!(job.count("t"), 0);
}

#[test]
fn a_touched_file_is_skipped_and_a_changed_one_follows_changed() {
    let job = Job::new();
    job.write("in/a", "n\n1\n").run(&once("", &[LOAD]));
    job.touch("in/a", 1_000)
        .run(&once("", &[LOAD]))
        .says(&["1 already loaded"]);
    job.write("in/a", "n\n2\n")
        .fails(&once("", &[LOAD]), &["in/a", "has changed"]);
    job.run(&once("changed = 'skip'", &[LOAD]))
        .says(&["skipped"]);
    job.run(&once("changed = 'load'", &[LOAD]));
    job.run(&once("", &[LOAD]));
    assert_eq!(job.sql("select n from t"), ["1", "2"]);
}

#[test]
fn a_limit_counts_new_items_unless_it_picks_the_newest() {
    for (order, wanted) in [
        ("name", &["1", "2", "3", "4"][..]),
        ("name desc", &["5", "4"]),
    ] {
        let job = Job::new();
        for n in 1..=5 {
            job.write(&format!("in/{n}"), format!("n\n{n}\n"));
        }
        let loading =
            once("", &[LOAD]).replace("'in'", &format!("'in', order = '{order}', limit = 2"));
        job.run(&loading);
        job.run(&loading);
        assert_eq!(job.sql("select n from t"), wanted);
    }
}

#[test]
fn a_move_that_fails_among_many_small_files_fails_its_item_alone() {
    let job = Job::new();
    for n in 0..200 {
        job.write(&format!("in/{n}"), format!("n\n{n}\n"));
    }
    job.write("done/150", "another").fails(
        &once("on_error = 'continue'", &[LOAD, ARCHIVE]),
        &["done/150 already exists", "199 files moved"],
    );
    assert_eq!(
        job.sql("select count(distinct n), count(*), sum(n = 150) from t"),
        ["199|199|0"]
    );
    assert_eq!(names(&job, "in"), ["150"]);
}

#[test]
fn a_large_file_is_known_by_its_content_too() {
    let (job, rows) = (Job::new(), "1\n".repeat(200_000));
    job.write("in/a", format!("n\n{rows}1\n"))
        .run(&once("", &[LOAD]));
    job.touch("in/a", 1_000).run(&once("", &[LOAD]));
    job.write("in/a", format!("n\n{rows}2\n"))
        .fails(&once("", &[LOAD]), &["has changed"]);
}

#[test]
fn renaming_moving_and_adding_tasks_reload_nothing() {
    let job = Job::new();
    job.write("old/in/a", "n\n1\n")
        .write("old/p.toml", once("name = 'first'", &[LOAD]));
    job.call(&["run", "old/p.toml"]).exits(0);
    std::fs::rename(job.path("old"), job.path("new")).unwrap();
    let changed = once(
        "name = 'second'",
        &["{ use = 'set', values = { a = '1' } }", LOAD],
    )
    .replace("'in'", "'./in/'");
    job.write("new/q.toml", changed)
        .call(&["run", "new/q.toml"])
        .exits(0);
    assert_eq!(job.sql_on("new/w.db", "select n from t"), ["1"]);
}

#[test]
fn history_shows_what_was_loaded_and_forget_lets_it_load_again() {
    let (job, loading) = (Job::new(), once("", &[LOAD]));
    job.write("in/a", "n\n1\n1\n")
        .write("in/b", "n\n2\n")
        .run(&loading);
    job.call(&["forget", "p.toml", "in/b", "a"])
        .exits(1)
        .says(&["nothing was forgotten", "in/a"]);
    job.call(&["forget", "p.toml", "in/b"]).exits(0);
    job.run(&loading);
    assert_eq!(job.sql("select n from t"), ["1", "1", "2", "2"]);
    let history: serde_json::Value =
        serde_json::from_str(&job.call(&["history", "p.toml", "--json"]).exits(0).stdout).unwrap();
    let line = |entry: &serde_json::Value| {
        format!(
            "{} {} {}",
            entry["item"], entry["event"], entry["row_count"]
        )
        .replace('"', "")
    };
    let lines: Vec<_> = history.as_array().unwrap().iter().map(line).collect();
    assert_eq!(
        lines,
        [
            "in/a loaded 2",
            "in/b loaded 1",
            "in/b forgotten null",
            "in/b loaded 1"
        ]
    );
}

#[test]
fn a_table_that_is_gone_is_noticed() {
    let (job, loading) = (Job::new(), once("", &[LOAD]));
    job.write("in/a", "n\n1\n").run(&loading);
    job.sql("drop table t");
    job.fails(&loading, &["t is gone", "feedmill forget"]);
    job.call(&["forget", "p.toml", "--all"]).exits(0);
    job.run(&loading);
    assert_eq!(job.count("t"), 1);
}

#[test]
fn a_ledger_of_a_later_format_is_refused() {
    let (job, loading) = (Job::new(), once("", &[LOAD]));
    job.write("in/a", "n\n1\n").run(&loading);
    job.sql("update feedmill_ledger_version set version = 2");
    job.write("in/b", "n\n2\n").fails(&loading, &["format 2"]);
    assert_eq!(job.count("t"), 1);
}

#[test]
fn a_ledger_of_format_1_opens_whole() {
    let job = Job::new();
    let database = rusqlite::Connection::open(job.path("w.db")).unwrap();
    database
        .execute_batch(include_str!("stored/ledger-format-1.sql"))
        .unwrap();
    for name in ["loaded", "forgotten", "unarchived", "new"] {
        job.write(&format!("in/{name}"), "n\n1\n")
            .touch(&format!("in/{name}"), 1_000);
    }
    job.touch("in/loaded", 2_000)
        .run(&once("", &[LOAD, ARCHIVE]))
        .says(&["2 files", "1 already loaded"]);
    assert_eq!(names(&job, "done"), ["forgotten", "new", "unarchived"]);
}

#[test]
fn items_that_are_not_files_go_by_their_fields_and_their_outer_items() {
    let job = with_a_bad_file();
    let inner = sql(
        "insert into log values (${day.value} || ${item.value})",
        "foreach = { use = 'variable', in = [1, 2, 1] }, once = 'log'",
    );
    let days = |days: &str| {
        pipeline(&[&format!(
            "{{ foreach = {{ use = 'variable', in = {days}, as = 'day' }}, task = [{inner}] }}"
        )])
    };
    job.run(&days("['a']"));
    job.run(&days("['a', 'b']"));
    assert_eq!(job.sql("select what from log"), ["a1", "a2", "b1", "b2"]);
}

#[test]
fn each_table_of_a_loop_has_its_own_ledger() {
    let (job, loading) = (
        Job::new(),
        once(
            "changed = 'load'",
            &[&LOAD.replace("'t'", "'t_${item.name}', mode = 'replace'")],
        ),
    );
    job.write("in/a", "n\n1\n")
        .write("in/b", "n\n2\n")
        .run(&loading);
    job.write("in/b", "n\n33\n").run(&loading);
    assert_eq!(job.sql("select * from t_a, t_b"), ["1|33"]);
    assert!(
        job.call(&["history", "p.toml"])
            .exits(0)
            .stdout
            .contains("t_b")
    );
    job.fails(&loading.replace("t_${item.name}", "t"), &["single item"]);
}

#[test]
fn a_commit_that_fails_is_traced_to_its_item() {
    let job = Job::new();
    job.sql("create table known (n integer primary key)");
    job.sql("insert into known values (1)");
    job.sql("create table t (n int references known deferrable initially deferred)");
    for n in 0..30 {
        job.write(
            &format!("in/{n}"),
            if n == 20 { "n\n2\n" } else { "n\n1\n" },
        );
    }
    job.fails(
        &once("on_error = 'continue'", &[LOAD, QUARANTINE]),
        &["in/20", "29 files"],
    );
    assert_eq!(
        (job.count("t"), names(&job, "bad")),
        (29, vec!["20".into()])
    );
}

#[test]
fn a_transaction_that_the_database_rolls_back_costs_only_its_item() {
    let job = Job::new();
    job.sql("create table t (n int)");
    job.sql("create trigger no_2 before insert on t when new.n = 2 begin select raise(rollback, 'not two'); end");
    job.write("in/1", "n\n1\n")
        .write("in/2", "n\n2\n")
        .write("in/3", "n\n3\n");
    job.fails(
        &pipeline(&[&each_file("on_error = 'continue'", &[LOAD, ARCHIVE])]),
        &["not two"],
    );
    assert_eq!((job.count("t"), names(&job, "in").len()), (0, 3));
    job.fails(
        &once("on_error = 'continue'", &[LOAD, ARCHIVE, QUARANTINE]),
        &["not two"],
    );
    assert_eq!(
        (job.sql("select n from t"), names(&job, "bad")),
        (vec!["1".into(), "3".into()], vec!["2".into()])
    );
}

#[test]
fn no_run_overwrites_the_rows_that_another_wrote_to_a_file() {
    let job = Job::new();
    let writing = |path: &str| {
        let write = LOAD.replace(
            "use = 'table', connection = 'db', table = 't'",
            &format!("use = 'write-csv', path = '{path}'"),
        );
        pipeline(&[&each_file("once = 'export', changed = 'load'", &[&write])])
    };
    job.refuses(&writing("out/all.csv"), &["overwrite", "run.id"]);
    job.write("in/a", "n\n1\n")
        .run(&writing("out/${item.name}"));
    job.write("in/a", "n\n22\n")
        .fails(&writing("out/${item.name}"), &["out/a", "already exists"]);
    job.write("in/b", "n\n3\n").run(&writing("runs/${run.id}"));
    assert_eq!(
        [
            job.read("out/a"),
            job.read(&format!("runs/{}", names(&job, "runs")[0]))
        ],
        ["n\n1\n", "n\n22\n3\n"]
    );
}

#[test]
fn what_once_cannot_promise_is_refused() {
    let job = Job::new();
    let other = sql("delete from log", "").replace("'db'", "'other'");
    job.refuses(
        &(once("", &[LOAD, &other]) + "other = 'sqlite:other.db'"),
        &["only where its ledger is"],
    );
    job.refuses(
        &once("", &["{ use = 'process', command = ['x'] }", LOAD]),
        &["after a commit point"],
    );
    job.refuses(&once("", &[ARCHIVE]), &["label"]);
    job.refuses(
        &once("", &[&each_file("on_error = 'continue'", &[LOAD])]),
        &["whole items"],
    );
    job.refuses(
        &once(
            "",
            &[&LOAD.replace("'t'", "'t', mode = 'upsert', key = ['n']")],
        ),
        &["order"],
    );
}

#[cfg(any(target_os = "linux", windows))]
#[test]
fn a_file_that_is_open_for_writing_waits_with_those_after_it_until_max_wait() {
    let job = with_a_bad_file();
    job.write("in/2", "n\n2");
    let mut upload = std::fs::File::options()
        .append(true)
        .open(job.path("in/2"))
        .unwrap();
    let archiving_apart = pipeline(&[
        &each_file("once = true", &[LOAD]),
        &each_file("", &[ARCHIVE]),
    ]);
    job.run(&archiving_apart)
        .says(&["2 left for a later run", "in/2: it is still being written"]);
    assert_eq!(
        (job.sql("select n from t"), names(&job, "in")),
        (vec!["1".into()], vec!["2".into(), "3".into()])
    );
    job.fails(
        &once("", &[LOAD]).replace("'in'", "'in', max_wait = '1ms'"),
        &["in/2", "max_wait"],
    );
    std::io::Write::write_all(&mut upload, b"5\n").unwrap();
    drop(upload);
    // Another test's child may have a copy of the handle for a moment, until it has started.
    while job.run(&archiving_apart).stderr.contains("later run") {}
    assert_eq!(job.sql("select n from t"), ["1", "25", "3"]);
}

#[test]
fn settle_is_waited_out_once() {
    let job = Job::new();
    job.write("in/a", "n\n1\n")
        .touch("in/a", 4_000_000_000)
        .write("in/b", "n\n2\n")
        .touch("in/b", 4_000_000_001);
    let settling = once("", &[LOAD]).replace("'in'", "'in', settle = '50ms'");
    job.run(&settling).says(&["1 left for a later run"]);
    job.run(&settling);
    assert_eq!(job.sql("select n from t"), ["1", "2"]);
}

#[test]
fn a_secret_field_stays_out_of_the_ledger_and_still_tells_items_apart() {
    let job = Job::new();
    job.sql("create table logins (password text)");
    job.sql("create table t (n check (n <> 'hunter3'))");
    let each = format!(
        "{DB}[[task]]\nuse = 'sql'\nconnection = 'db'\nsql = 'insert into t values (${{item.password}})'\n\
         once = 'logins'\nforeach = {{ use = 'query', connection = 'db', sql = 'select * from logins' }}"
    );
    job.sql("insert into logins values ('hunter1')");
    job.run(&each);
    // As the first release wrote it.
    job.sql(r#"update feedmill_ledger set item = '{"password":"hunter1"}'"#);
    job.sql("insert into logins values ('hunter2'), ('hunter3')");
    for _ in 0..2 {
        assert!(!job.fails(&each, &["CHECK"]).stderr.contains(r#""hunter"#));
    }
    assert_eq!(job.sql("select n from t"), ["hunter1", "hunter2"]);
    assert_eq!(
        job.sql("select count(*) from feedmill_ledger where item like '%hunter2%'"),
        ["0"]
    );
    let history = job.with(&each, &["history", "--json"]).exits(0).stdout;
    assert!(
        history.contains("***") && !history.contains("hunter"),
        "{history}"
    );
    job.call(&["forget", "p.toml", r#"{"password":"hunter1"}"#])
        .exits(0);
    job.fails(&each, &["CHECK"]);
    assert_eq!(
        job.sql("select n from t"),
        ["hunter1", "hunter2", "hunter1"]
    );
}
