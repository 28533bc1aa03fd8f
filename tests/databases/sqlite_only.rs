//! What only SQLite does.

use super::{Db, PAIR, PRINT, UPSERT, query, sql};
use crate::job::{DB, Job};

#[test]
fn decimals_are_numbers_where_that_is_exact() {
    let db = Db::on(None);
    db.run(&db.load("n\n9.5\n10\n922337203685477.5807\n", "n money", ""));
    let stored = db.job.sql("select typeof(n), n from t order by n");
    assert_eq!(
        stored,
        ["real|9.5", "integer|10", "blob|922337203685477.5807"]
    );
}

#[test]
fn columns_with_no_fixed_type_change_no_value() {
    let db = Db::on(None);
    db.job
        .sql("create table t (a, b string, c numeric, d real)");
    let csv = "a,b,c,d\n7,007,0.12345678901234567891,NaN\n";
    db.run(&db.load(csv, "a int; b text; c text; d text", ""));
    assert_eq!(db.run(&(query("select * from t") + PRINT)), csv);
    assert_eq!(db.job.sql("select typeof(a) from t"), ["integer"]);
}

/// 20,000 rows whose `v` is 1, and then one whose `v` is `last`.
fn ending_in(last: &str) -> String {
    let numbers = "with recursive n(k) as (select 0 union all select k + 1 from n where k < 20000)";
    format!("{numbers} select iif(k < 20000, 1, {last}) as v from n")
}

#[test]
fn a_computed_column_gets_a_type_that_holds_its_last_value() {
    let db = Db::on(None);
    db.run(&sql("create table t (v int)"));
    for (last, shown) in [("1.5", "1.5"), ("'x'", "x")] {
        assert_eq!(db.rows(&ending_in(last))[19_999..], ["1", shown]);
    }
}

#[test]
fn a_computed_column_streams_once_its_type_is_stated() {
    let db = Db::on(None);
    db.run(&sql("create table t (v int)"));
    let endless = "with recursive n(k) as (select 0 union all select k + 1 from n)";
    let tasks = query(&format!("{endless} select k + 0 as v from n")) + "columns = ['v tinyint']\n";
    db.fails(&(tasks + PRINT), &["column `v`", "256"]);
}

#[test]
fn a_null_of_no_known_type_takes_the_type_that_its_place_needs() {
    let db = Db::on(None);
    db.run(&sql("create table t (n)"));
    let next = sql("select max(n + 0) from t")
        + "into_value = 'top'\n"
        + &sql("insert into t values (${COALESCE(top, 0) + 1}), (${top})");
    assert!(db.job.variables(&db.pipeline(&next))["top"].is_null());
    db.run(&next);
    assert_eq!(db.job.sql("select n from t where n > 0"), ["1", "2", "1"]);
}

#[test]
fn a_late_value_against_its_declared_type_asks_for_columns() {
    let db = Db::on(None);
    db.run(&sql(&format!(
        "create table t (v int); insert into t {}",
        ending_in("'x'")
    )));
    let all = query("select v from t");
    db.fails(
        &(all.clone() + PRINT),
        &["column `v`", "columns = [\"v text\"]"],
    );
    assert!(
        db.run(&(all + "columns = ['v text']\n" + PRINT))
            .ends_with("1\nx\n")
    );
}

#[test]
fn a_refused_row_is_named_by_its_line() {
    for (rule, keys, words) in [
        ("k int unique, v", "", "column `k`"),
        ("k int unique on conflict fail, v", "", "column `k`"),
        ("k int primary key, v check (v = 'a')", UPSERT, "CHECK"),
        ("k int, v references parent", "", "FOREIGN KEY"),
    ] {
        let db = Db::on(None);
        let parent = "create table parent (v primary key); insert into parent values ('a')";
        db.run(&sql(&format!("{parent}; create table t ({rule})")));
        let row = |k| {
            if k == 700 {
                "5,b\n".into()
            } else {
                format!("{k},a\n")
            }
        };
        let csv = format!("k,v\n{}", (2..1000).map(row).collect::<String>());
        db.fails(&db.load(&csv, PAIR, keys), &["in.csv", "line 700", words]);
        assert_eq!(db.job.count("t"), 0);
    }
}

#[test]
fn mistakes_that_sqlite_would_let_pass_are_errors() {
    let db = Db::on(None);
    db.run(&sql("create table t (k int)"));
    db.fails(&sql("insert into t values (?)"), &["placeholder"]);
    db.fails(&sql("select \"kk\" from t"), &["no such column"]);
    let open = sql("begin; insert into t values (1)") + "transaction = false";
    db.fails(&open, &["left a transaction open"]);
    db.fails(&sql("vacuum"), &["transaction = false"]);
}

#[test]
fn a_reader_does_not_make_a_missing_file() {
    let db = Db::on(None);
    db.fails(&(query("select 1") + PRINT), &["w.db", "no such file"]);
    assert!(!db.job.path("w.db").exists());
}

#[test]
fn a_writer_waits_for_another() {
    let db = Db::on(None);
    let other = rusqlite::Connection::open(db.job.path("w.db")).unwrap();
    other
        .execute_batch("create table t (k int); begin exclusive")
        .unwrap();
    db.job
        .write("p.toml", db.pipeline(&sql("insert into t values (1)")));
    let mut command = db.job.command(&["run", "p.toml"]);
    let mut run = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(run.try_wait().unwrap().is_none());
    other.execute_batch("commit").unwrap();
    assert!(run.wait().unwrap().success());
    assert_eq!(db.job.count("t"), 1);
}

#[test]
fn the_sql_of_a_loop_sees_its_own_item_and_no_other() {
    let job = Job::new();
    job.sql("create table t (a, b)");
    for outer in ["item", "ITEM"] {
        let nested = format!(
            "{DB}[[task]]\nforeach = {{ use = 'range', start = 7, end = 8, as = '{outer}' }}\n\
             [[task.task]]\nforeach = {{ use = 'range', start = 0, end = 100 }}\nuse = 'sql'\n\
             connection = 'db'\nsql = 'insert into t values (${{{outer}.value}}, ${{@[item.value]}})'"
        );
        job.run(&nested);
        job.run(&nested.replace("@[item.value]", "item.value"));
    }
    assert_eq!(job.sql("select sum(a), sum(b) from t"), ["11300|19800"]);
}

#[test]
fn the_connection_of_a_loop_may_depend_on_its_item() {
    let job = Job::new();
    let files = ["0.db", "1.db"];
    for file in files {
        job.sql_on(file, "create table t (n)");
    }
    job.run(
        "[connections]\ndb = 'sqlite:${item.value % 2}.db'\n[[task]]\nuse = 'sql'\nconnection = 'db'\n\
         foreach = { use = 'range', start = 0, end = 100 }\nsql = 'insert into t values (${item.value})'",
    );
    let sums = files.map(|file| job.sql_on(file, "select sum(n) from t").remove(0));
    assert_eq!(sums, ["2450", "2500"]);
}

#[test]
fn the_item_whose_sql_ends_the_transaction_is_named() {
    let job = Job::new();
    job.sql("create table t (n check (n <> 40))");
    let each = "[[task]]\nforeach = { use = 'range', start = 0, end = 100 }\nuse = 'sql'\n\
        connection = 'db'\nsql = 'insert or rollback into t values (${item.value})'";
    job.fails(&format!("{DB}{each}"), &["CHECK", "\"value\":40"]);
    assert_eq!(job.count("t"), 0);
}
