//! A fault that any item would meet stops a loop, and sets no file aside.

use feedmill_plugin_api::database::Control;

use crate::job::Job;
use crate::server::Scratch;
use crate::transactions::{ARCHIVE, LOAD, QUARANTINE, each_file, names, pipeline, sql};

const LOOPS: [&str; 3] = [
    "once = true",
    "on_error = 'continue'",
    "once = true, on_error = 'continue'",
];

fn with_sound_files() -> Job {
    let job = Job::new();
    for name in ["1", "2", "3"] {
        job.write(&format!("in/{name}"), format!("n\n{name}\n"));
    }
    job
}

/// Each kind of loop over `body` stops at its first file, and what follows it hears of that.
#[track_caller]
fn stops(job: &Job, url: &str, body: &[&str], cause: &str) {
    let alert = "{ on = 'failure', flow = [{ use = 'range', end = 1 }, { use = 'write-csv', path = '-' }] }";
    for keys in LOOPS {
        let files = each_file(keys, &[body, &[QUARANTINE]].concat());
        let loading = pipeline(&[&files, alert]).replace("sqlite:w.db", url);
        let outcome = job.fails(&loading, &[cause, "none was set aside"]);
        assert_eq!(outcome.stderr.matches("error: ").count(), 1, "{keys}");
        assert_eq!(outcome.stdout, "value\n0\n");
        assert_eq!(names(job, "in"), ["1", "2", "3"], "{keys}");
    }
}

#[test]
fn a_table_that_does_not_fit_stops_the_loop() {
    for (made, cause) in [
        ("table t (other int)", "has no column `n`"),
        ("table t (n int, needed int not null)", "needed"),
        ("view t as select 1 as n", "view"),
    ] {
        let job = with_sound_files();
        job.sql(&format!("create {made}"));
        stops(&job, "sqlite:w.db", &[LOAD, ARCHIVE], cause);
    }
}

#[test]
fn what_a_task_lacks_stops_the_loop() {
    let reference = "{ flow = [{ use = 'delimited', path = 'codes.csv' }, { use = 'collect', into = 'codes' }] }";
    for (task, cause) in [
        (
            &*sql("insert into audit values (${item.name})", ""),
            "no such table",
        ),
        (reference, "codes.csv"),
        (
            &ARCHIVE.replace("done/", "p.toml/"),
            "where a folder should be",
        ),
        (
            &ARCHIVE.replace("done/", "${env.UNSET_FOLDER}/${item.name}"),
            "is not set",
        ),
    ] {
        stops(&with_sound_files(), "sqlite:w.db", &[LOAD, task], cause);
    }
    let program = "{ use = 'process', command = ['no-such-program', '${item.path}'] }";
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mail = format!(
        "{{ use = 'mail', server = '{}', timeout = '50ms', from = 'a@example.com', to = 'b@example.com', subject = '${{item.name}}' }}",
        silent.local_addr().unwrap()
    );
    for (task, cause) in [(program, "cannot start"), (&mail, "cannot send mail")] {
        let job = with_sound_files();
        let files = each_file("on_error = 'continue'", &[task, QUARANTINE]);
        job.fails(&pipeline(&[&files]), &[cause]);
        assert_eq!(names(&job, "in"), ["1", "2", "3"]);
    }
}

#[test]
fn an_item_is_to_blame_for_the_columns_and_the_tables_that_it_names() {
    let by_header = LOAD.replace(", columns = ['n int']", "");
    let own_table = LOAD.replace("'t'", "'t${item.name}'");
    let own_name = sql("select n from ${IDENTIFIER('t' + item.name)}", "");
    let by_variable = [
        "{ use = 'set', values = { name = '\"t\" + item.name' } }",
        &LOAD.replace("'t'", "'${name}'"),
    ];
    for body in [
        &[&*by_header][..],
        &[&own_table],
        &[&own_name],
        &by_variable,
    ] {
        let job = with_sound_files();
        job.write("in/2", "n,extra\n2,2\n");
        for table in ["t (n int)", "t1 (n int)", "t2 (other int)", "t3 (n int)"] {
            job.sql(&format!("create table {table}"));
        }
        let files = each_file("on_error = 'continue'", &[body, &[QUARANTINE]].concat());
        job.fails(&pipeline(&[&files]), &["2 files, 1 failed"]);
        assert_eq!(names(&job, "bad"), ["2"], "{body:?}");
    }
}

#[test]
fn a_value_that_a_renamed_column_refuses_is_the_fault_of_its_file() {
    let job = with_sound_files();
    job.sql("create table t (m int not null)");
    let load = LOAD.replace("'t'", "'t', columns = { m = 'n == 2 ? NULL(DT_I4) : n' }");
    let files = each_file("on_error = 'continue'", &[&load, QUARANTINE]);
    job.fails(&pipeline(&[&files]), &["2 files, 1 failed"]);
    assert_eq!(names(&job, "bad"), ["2"]);
}

#[test]
fn the_table_of_an_outer_item_fails_that_item_and_none_of_its_files() {
    let job = with_sound_files();
    job.sql("create table a (other int)");
    let load = LOAD.replace("'t'", "'${feed.value}'");
    let feeds = format!(
        "{{ foreach = {{ use = 'variable', in = ['a', 'b'], as = 'feed' }}, on_error = 'continue', task = [{}] }}",
        each_file("on_error = 'continue'", &[&load, QUARANTINE])
    );
    job.fails(&pipeline(&[&feeds]), &["1 item, 1 failed"]);
    assert_eq!((job.count("b"), names(&job, "in").len()), (3, 3));
}

#[cfg(unix)]
#[test]
fn one_unreadable_file_is_set_aside_and_a_folder_of_them_is_not() {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;

    for (shut, aside) in [(&["2"][..], &["2"][..]), (&["1", "2", "3"], &[])] {
        let job = with_sound_files();
        let mode = |name: &str, mode| set_permissions(job.path(name), Permissions::from_mode(mode));
        for name in ["1", "2", "3"] {
            let bits = if shut.contains(&name) { 0 } else { 0o644 };
            job.touch(&format!("in/{name}"), 1_000);
            mode(&format!("in/{name}"), bits).unwrap();
        }
        mode("", 0o777).and(mode("in", 0o777)).unwrap();
        let files = each_file("on_error = 'continue'", &[LOAD, QUARANTINE]);
        job.write("p.toml", pipeline(&[&files]));
        // Root reads any file, and another user may not reach the binary where it was built.
        let (built, program) = (env!("CARGO_BIN_EXE_feedmill"), job.path("feedmill"));
        let linked = std::fs::hard_link(built, &program);
        (linked.or_else(|_| std::fs::copy(built, &program).map(drop))).unwrap();
        let mut run = std::process::Command::new(program);
        run.args(["run", "p.toml"]).current_dir(job.path(""));
        if job.path("in").metadata().unwrap().uid() == 0 {
            run.uid(65534);
        }
        job.finish(run.env("FEEDMILL_STATE", job.state()))
            .exits(1)
            .says(&["Permission denied"]);
        assert_eq!(names(&job, "bad"), aside);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_postgres_lacks_or_does_not_allow_stops_the_loop() {
    let (job, db) = (with_sound_files(), Scratch::postgres());
    let audit = sql("insert into audit values (${item.name})", "");
    stops(&job, &db.url, &[LOAD, &audit], "does not exist");
    db.session
        .run("create table t (n int, needed int not null)");
    stops(&job, &db.url, &[LOAD], "needed");
    let by_header = LOAD.replace(", columns = ['n int']", "");
    let as_reader = sql("set local role pg_read_all_data", "");
    stops(
        &job,
        &db.url,
        &[&as_reader, &by_header],
        "permission denied",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_that_waits_too_long_for_a_lock_is_not_set_aside() {
    let db = Scratch::postgres();
    db.session.run("create table t (value bigint primary key)");
    db.session.step(Control::Begin);
    db.session.run("insert into t values (1)");
    let pipeline = format!(
        "connections.db = '{}'\n\
         [[task]]\nuse = 'sql'\nconnection = 'db'\nsql = 'set lock_timeout = 20'\n\
         [[task]]\nflow = [{{ use = 'range', end = 3 }}, {{ use = 'table', connection = 'db', table = 't' }}, \
         {{ use = 'write-csv', from = 'table.refused', path = '-' }}]",
        db.url
    );
    Job::new().fails(&pipeline, &["lock timeout"]);
    db.session.step(Control::Rollback);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_missing_table_that_an_items_value_names_fails_that_item_alone() {
    let db = Scratch::postgres();
    db.session.run(
        "create table t (k int);
         create procedure fill(name text) language plpgsql as $$
         begin execute format('insert into %I values (1)', name); end $$;
         create procedure guard(name text) language plpgsql as $$ begin
         if name <> 't' then raise insufficient_privilege; end if; insert into t values (1); end $$",
    );
    for sql in [
        "call fill(${item.value})",
        "call guard(${item.value})",
        "insert into t select 1 where ${item.value}::regclass is not null",
    ] {
        let pipeline = format!(
            "connections.db = '{}'\n[[task]]\nforeach = {{ use = 'variable', in = ['t', 'gone', 't'] }}\n\
             on_error = 'continue'\nuse = 'sql'\nconnection = 'db'\nsql = '{sql}'",
            db.url
        );
        Job::new().fails(&pipeline, &["2 items, 1 failed"]);
    }
    assert_eq!(db.session.rows("select count(*) from t"), ["6"]);
}

#[test]
#[ignore = "needs SQL Server"]
fn on_mssql_only_sql_that_is_made_up_can_lack_a_table_by_an_items_fault() {
    let db = Scratch::mssql();
    db.session.run("create table t (k int)");
    let each = |sql: &str| {
        format!(
            "connections.db = '{}'\n[[task]]\nforeach = {{ use = 'variable', in = ['t', 'gone', 't'] }}\n\
             once = 'all'\non_error = 'continue'\nuse = 'sql'\nconnection = 'db'\nsql = \"{sql}\"",
            db.url
        )
    };
    let stopped = Job::new().fails(&each("insert into gone values (1)"), &["gone"]);
    assert!(!stopped.stderr.contains("2 failed"), "{}", stopped.stderr);
    let made_up =
        "declare @sql nvarchar(99) = 'insert into ' + ${item.value} + ' values (1)'; exec (@sql)";
    Job::new().fails(
        &each(made_up).replace("'t']", "'T']"),
        &["2 items, 1 failed"],
    );
}
