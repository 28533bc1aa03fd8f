//! What is particular to PostgreSQL. `.ci/postgres` prints a URL for FEEDMILL_TEST_POSTGRES.

use feedmill_plugin_api::database::{Control, NewTable, Statement, read_all};
use feedmill_plugin_api::prelude::*;
use feedmill_postgres::Postgres;

use crate::server::{Client, Cluster, Scratch, interrupts, lines, parameters, table, with};

#[test]
#[ignore = "needs PostgreSQL"]
fn types_that_only_the_server_knows_go_through_text() {
    let db = Scratch::postgres();
    db.session.run(
        "create type mood as enum ('sad', 'glad'); create domain code as varchar(3);
         create table t (j json, b jsonb, m mood, c code, n numeric, i inet, a int[], v interval,
                         p money, y bytea, s text, d timestamptz)",
    );
    let rows = [
        "{\"a\":\t1}|{\"a\": \"\\\\\"}|glad|abc|1.50|10.0.0.1|{1,2}|1 day|-12.34|0x00FF|\\N\r\n.|\
         0001-01-01 00:00:00+00:00",
        "NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL||NULL",
    ];
    db.session.load("t", &rows).unwrap();
    assert_eq!(db.session.rows("select * from t -- all"), rows);
    let (line, column, _) = db.session.refusal("t", &["1|1|sad", "1|1|mad"]);
    assert_eq!((line, column.as_str()), (2, "m"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_that_the_server_would_round_or_cut_is_refused() {
    let db = Scratch::postgres();
    for (ty, kept, changed) in [
        ("numeric(50,2)", "1.2", "1.239"),
        ("numeric(3,1)[]", "{1.2}", "{1.25}"),
        ("interval(0)", "1 second", "1.5 seconds"),
        ("timetz(0)", "01:02:03+02", "01:02:03.5+02"),
        ("\"char\"", "a", "abc"),
    ] {
        db.session
            .run(&format!("drop table if exists t; create table t (v {ty})"));
        let (line, column, _) = db.session.refusal("t", &[kept, "NULL", changed]);
        assert_eq!((line, column.as_str()), (3, "v"), "{ty}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_in_a_transaction_gives_its_rows_or_its_late_failure() {
    let db = Scratch::postgres();
    db.session.step(Control::Begin);
    assert!(db.session.rows("select 1 where false").is_empty());
    let rows = db
        .session
        .rows("select '', null::int, '1 day'::interval -- all");
    assert_eq!(rows, ["|NULL|1 day"]);
    let late = "select 1 / (50000 - n) from generate_series(1, 50000) n";
    let error = db.session.query(late, Table::unit()).unwrap_err();
    assert!(error.message.contains("division by zero"), "{error}");
    assert!(db.session.0.control(Control::Commit).is_err());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_numeric_of_no_size_is_a_decimal_if_all_its_values_fit_one() {
    let db = Scratch::postgres();
    let sql = "select n, 10::numeric ^ 40, \
               trim_scale(case n when 20000 then 0.125 else 1 end) from generate_series(1, 20000) n";
    let result = db.session.query(sql, Table::unit()).unwrap();
    assert_eq!(result.columns[1].ty, Type::TEXT);
    assert_eq!(result.columns[2].ty, Type::Decimal(38, 3));
    assert_eq!(result.value(2, 19_999).to_string(), "0.125");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_beyond_its_type_is_not_read() {
    let db = Scratch::postgres();
    for value in [
        "'infinity'::date",
        "'-infinity'::timestamp",
        "'24:00'::time",
        "'NaN'::numeric(4)",
    ] {
        let error = db
            .session
            .query(&format!("select {value} as x"), Table::unit());
        assert_eq!(error.unwrap_err().column.as_deref(), Some("x"), "{value}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_parameter_acts_as_its_literal_would() {
    let db = Scratch::postgres();
    db.session.step(Control::Begin);
    let sql = "create table t (d date); insert into t values (?);
               select d + ?, left('abc', ?), ? * 2, ? is null, concat(?, '!'), ? from t";
    let values = parameters(
        "text|int|bigint|decimal(3,1)|text|text|bytes",
        "2024-02-28|2|2|1.5|NULL|it's; --|0x5C00",
    );
    let result = db.session.query(sql, values).unwrap();
    assert_eq!(lines(&result), ["2024-03-01|ab|3.0|true|it's; --!|0x5C00"]);
    db.session.step(Control::Commit);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn statements_sent_ahead_keep_their_order_and_their_origin() {
    let db = Scratch::postgres();
    db.session.run("create table t (at serial, n int unique)");
    let insert = Statement::new("insert into t (n) values (")
        .parameter(0)
        .text(")");
    let mut numbers: Vec<_> = (1..=2000).map(|n| n.to_string()).collect();
    let rows = |numbers: &[String]| table(vec![Column::new("n", Type::Int)], numbers);
    db.session.step(Control::Begin);
    assert_eq!(
        db.session
            .0
            .execute(insert.clone(), rows(&numbers))
            .unwrap(),
        2000
    );
    assert_eq!(
        db.session.rows("select count(*) from t where at = n"),
        ["2000"]
    );
    db.session.run("delete from t");
    numbers[700] = "5".into();
    let error = db.session.0.execute(insert, rows(&numbers)).unwrap_err();
    assert_eq!(error.origin, Some(Origin::new(1, 701)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_the_server_would_round_or_refuse_is_traced() {
    let db = Scratch::postgres();
    db.session.run(
        "create table p (n int primary key);
         create table t (s text unique, a timestamp, b time(3), n int references p)",
    );
    for (row, line, column, cause) in [
        ("a\0b|NULL|NULL|NULL", 2, "s", "NUL"),
        (
            "b|2024-01-02 03:04:05.1234567|NULL|NULL",
            2,
            "a",
            "6 digits",
        ),
        ("b|NULL|03:04:05.1234|NULL", 2, "b", "3 digits"),
        ("a|NULL|NULL|NULL", 2, "", "duplicate key"),
        ("b|NULL|NULL|1", 0, "", "foreign key"),
    ] {
        let refusal = db.session.refusal("t", &["a|NULL|NULL|NULL", row]);
        assert_eq!((refusal.0, refusal.1.as_str()), (line, column));
        assert!(refusal.2.contains(cause), "{refusal:?}");
    }
    let columns = vec![Column::new("é".repeat(32), Type::Int)];
    let (name, key) = ("u".into(), Vec::new());
    let error = db.session.0.create(NewTable {
        name,
        columns,
        key,
        ..Default::default()
    });
    assert!(error.unwrap_err().message.contains("63 bytes"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copy_that_is_refused_at_its_start_leaves_the_session_usable() {
    let db = Scratch::postgres();
    db.session
        .run("create table t (n int generated always as (1) stored)");
    db.session.run("create view v as select 1 as n");
    for name in ["t", "v"] {
        db.session.step(Control::Begin);
        assert!(db.session.load(name, &["1"]).is_err());
        db.session.step(Control::Rollback);
        assert_eq!(db.session.rows("select 7"), ["7"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_name_in_capitals_finds_the_table_that_was_made_without_quotes() {
    let db = Scratch::postgres();
    db.session
        .run("create schema Sales; create table Sales.Orders (n int)");
    db.session.load("Sales.Orders", &["1"]).unwrap();
    let delete = Statement::new("delete from ").table("Sales.Orders");
    assert_eq!(db.session.0.execute(delete, Table::unit()).unwrap(), 1);
    assert!(db.session.0.describe("sales.\"Orders\"").unwrap().is_none());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_long_query_and_two_loads_take_turns() {
    let db = Scratch::postgres();
    db.session
        .run("create table a as select generate_series(1, 50000) n; create table b (n int)");
    db.session.step(Control::Begin);
    let session = &db.session.0;
    let mut cursor = session
        .query(Statement::new("select n from a"), Table::unit())
        .unwrap();
    let loads = ["a", "b"].map(|name| session.load(name, cursor.columns()).unwrap());
    while let Some(batch) = cursor.next().unwrap() {
        for load in &loads {
            load.prepare(batch.clone()).unwrap().write().unwrap();
        }
    }
    loads.iter().for_each(|load| load.finish().unwrap());
    let counts = "select (select count(*) from a), count(distinct n) from b";
    assert_eq!(db.session.rows(counts), ["100000|50000"]);
    let unread = session.query(Statement::new("select 1 from a, b"), Table::unit());
    db.session.step(Control::Rollback);
    assert!(read_all(unread.unwrap()).is_err());
    assert_eq!(db.session.rows(counts), ["50000|0"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lock_outlasts_the_savepoint_that_it_was_taken_in() {
    let db = Scratch::postgres();
    let locks =
        "select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()";
    db.session.step(Control::Begin);
    db.session.step(Control::Savepoint(1));
    db.session.0.lock("ledger").unwrap();
    db.session.step(Control::RollbackTo(1));
    assert_eq!(db.session.rows(locks), ["1"]);
    db.session.step(Control::Commit);
    assert_eq!(db.session.rows(locks), ["0"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_that_another_run_has_just_made_is_seen() {
    let db = Scratch::postgres();
    db.session.step(Control::Begin);
    for _ in 0..2 {
        assert!(db.session.0.describe("t").unwrap().is_none());
    }
    Client::connect(&Postgres, &db.url)
        .unwrap()
        .run("create table t (n int)");
    assert!(db.session.0.describe("t").unwrap().is_some());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_statement_is_interrupted() {
    interrupts(&Scratch::postgres().session, "select pg_sleep(60)");
}

#[test]
#[ignore = "starts PostgreSQL"]
fn after_a_restart_nothing_commits_until_a_rollback_reconnects() {
    let cluster = Cluster::start();
    let client = Client::connect(&Postgres, &cluster.url).unwrap();
    let idle = Client::connect(&Postgres, &cluster.url).unwrap();
    client.run("create table t (n int)");
    client.step(Control::Begin);
    client.load("t", &["1"]).unwrap();
    cluster.script("crash");
    cluster.script("start");
    for _ in 0..2 {
        assert!(client.try_run("insert into t values (2)").is_err());
    }
    assert!(client.0.control(Control::Commit).is_err());
    client.step(Control::Rollback);
    client.load("t", &["3"]).unwrap();
    idle.step(Control::Begin);
    assert_eq!(idle.rows("select n from t"), ["3"]);
}

#[test]
#[ignore = "starts PostgreSQL"]
fn sslmode_means_what_it_does_to_libpq() {
    let (cluster, other) = (Cluster::start(), Cluster::start());
    let [root, wrong] = [&cluster, &other].map(|c| c.job.path("cluster/root.crt"));
    let (root, wrong) = (root.display(), wrong.display());
    let socket = cluster.job.path("cluster");
    let encrypted = |options: &str| {
        let client = Client::connect(&Postgres, &with(&cluster.url, options)).ok()?;
        Some(client.rows("select ssl from pg_stat_ssl where pid = pg_backend_pid()") == ["true"])
    };
    for (options, outcome) in [
        ("sslmode=disable".into(), Some(false)),
        ("sslmode=allow".into(), Some(false)),
        ("sslmode=prefer".into(), Some(true)),
        ("sslmode=require&channel_binding=require".into(), Some(true)),
        (format!("sslmode=prefer&sslrootcert={wrong}"), Some(false)),
        (format!("sslmode=require&sslrootcert={wrong}"), None),
        (format!("sslmode=verify-ca&sslrootcert={wrong}"), None),
        (format!("sslmode=verify-ca&sslrootcert={root}"), Some(true)),
        (format!("sslmode=verify-full&sslrootcert={root}"), None),
        (
            format!("sslmode=verify-full&sslrootcert={root}&host=localhost"),
            Some(true),
        ),
        ("sslrootcert=system&host=localhost".into(), None),
        (
            format!("sslmode=require&host={}", socket.display()),
            Some(false),
        ),
    ] {
        assert_eq!(encrypted(&options), outcome, "{options}");
    }
}

#[test]
fn a_server_that_never_answers_is_given_up() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "postgres://me:sesame@{}/x?connect_timeout=1",
        silent.local_addr().unwrap()
    );
    let error = format!("{:?}", Client::connect(&Postgres, &url).err().unwrap());
    assert!(
        error.contains("connect_timeout") && !error.contains("sesame"),
        "{error}"
    );
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL"]
fn the_environment_and_a_private_password_file_complete_a_connection() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use feedmill_plugin_api::database::Url;

    let (db, job) = (Scratch::postgres(), crate::job::Job::new());
    let url = Url::parse(&db.url).unwrap();
    let (host, port) = Url::host_and_port(&url.hosts).unwrap();
    let pipeline = "[connections]\ndb = 'postgres://'\n\
                    [[task]]\nuse = 'sql'\nconnection = 'db'\nsql = 'create table t (n int)'";
    job.write("p.toml", pipeline);
    job.write(
        ".pgpass",
        format!("{host}:*:*:{}:{}", url.user, url.password),
    );
    let run = |mode| {
        fs::set_permissions(job.path(".pgpass"), fs::Permissions::from_mode(mode)).unwrap();
        let mut command = job.command(&["run", "p.toml"]);
        command
            .env_clear()
            .env("HOME", job.path(""))
            .env("PGHOST", &host);
        command.env("PGPORT", port.unwrap_or(5432).to_string());
        command
            .env("PGUSER", &url.user)
            .env("PGDATABASE", &url.query.last().unwrap().1);
        job.finish(&mut command)
    };
    run(0o644).exits(1).says(&["chmod 600"]);
    run(0o600).exits(0);
    assert_eq!(db.session.rows("select count(*) from t"), ["0"]);
}
