//! What a database refuses, fills in and looks up.

use super::*;

const ROWS: &str = "select 1 as id, 'a' as note union all select 1, 'b' union all select 2, 'c'";

fn read() -> [String; 2] {
    [plain("id", INT), plain("note", TEXT)]
}

#[test]
fn rows_that_a_table_refuses_take_its_error_output_with_all_their_columns() {
    for (disposition, redirected) in [("RedirectRow", &["1|b"][..]), ("IgnoreFailure", &[])] {
        let job = prepared("create table t (id int primary key)");
        let input = port(
            "input",
            "t",
            &format!(r#"errorRowDisposition="{disposition}""#),
            &[plain("id", INT)],
        );
        let errors = port(
            "output",
            "errors",
            r#"isErrorOut="true" synchronousInputId="t""#,
            &[],
        );
        let components = [
            query("source", ROWS, &read()),
            component(
                "t",
                "OLEDBDestination",
                "db",
                &[("OpenRowset", "t")],
                &[input],
                &[errors],
            ),
            destination("bad", &read()),
        ];
        runs(&job, &components, &[("source", "t"), ("errors", "bad")]);
        assert_eq!(job.sql("select id from t"), ["1", "2"]);
        assert_eq!(job.sql("select * from bad"), redirected);
    }
}

#[test]
fn a_command_that_fails_redirects_its_row_or_passes_it_on() {
    for (disposition, passed, redirected) in [("RedirectRow", "ac", 1), ("IgnoreFailure", "abc", 0)]
    {
        let job = prepared("create table t (id int primary key)");
        let input = port(
            "input",
            "add",
            &format!(r#"errorRowDisposition="{disposition}""#),
            &[plain("id", INT)],
        );
        let outputs = [
            port("output", "done", "", &[]),
            port(
                "output",
                "errors",
                r#"isErrorOut="true" synchronousInputId="add""#,
                &[],
            ),
        ];
        let components = [
            query("source", ROWS, &read()),
            component(
                "add",
                "OLEDBCommand",
                "db",
                &[("SqlCommand", "insert into t values (?)")],
                &[input],
                &outputs,
            ),
            destination("passed", &read()),
            destination("bad", &read()),
        ];
        runs(
            &job,
            &components,
            &[("source", "add"), ("done", "passed"), ("errors", "bad")],
        );
        assert_eq!(
            job.sql("select note from passed order by 1").concat(),
            passed
        );
        assert_eq!((job.count("t"), job.count("bad")), (2, redirected));
    }
}

#[test]
fn a_fast_load_puts_defaults_for_nulls() {
    let job = prepared("create table t (id int, note text default 'none')");
    let components = [
        query("source", "select 1 as id, null as note", &read()),
        destination("t", &read()),
    ];
    runs(&job, &components, &[("source", "t")]);
    assert_eq!(job.sql("select * from t"), ["1|none"]);
}

#[test]
fn a_lookup_with_no_full_cache_runs_its_own_query() {
    let job =
        prepared("create table bands (low int, name text); insert into bands values (2, 'high')");
    let settings = [
        ("CacheType", "1"),
        ("SqlCommand", "select * from bands"),
        (
            "SqlCommandParam",
            "select * from (select * from bands) [refTable]\nwhere [refTable].[low] <= ?",
        ),
        ("ParameterMap", "#{n};"),
        ("NoMatchBehavior", "1"),
    ];
    let key = [port(
        "input",
        "look",
        "",
        &[column("n", "n", INT, &[("JoinToReferenceColumn", "low")])],
    )];
    let added = [column(
        "band",
        "band",
        TEXT,
        &[("CopyFromReferenceColumn", "name")],
    )];
    let outputs = [
        port("output", "hit", "", &added),
        port("output", "miss", "", &[]),
    ];
    let components = [
        query(
            "source",
            "select 1 as n union all select 3",
            &[plain("n", INT)],
        ),
        component("look", "Lookup", "db", &settings, &key, &outputs),
        destination("hits", &[plain("n", INT), added[0].clone()]),
        destination("misses", &[plain("n", INT)]),
    ];
    runs(
        &job,
        &components,
        &[("source", "look"), ("hit", "hits"), ("miss", "misses")],
    );
    assert_eq!(
        [
            job.sql("select * from hits"),
            job.sql("select * from misses")
        ],
        [["3|high"], ["1"]]
    );
}

#[test]
fn a_cache_serves_a_later_flow_and_through_its_file_another_package() {
    let job = Job::new();
    let cached = |name, to| column(name, name, "", &[("CacheColumnName", to)]);
    let components = [
        query("source", ROWS, &read()),
        step(
            "keep",
            "Cache",
            "cache",
            &[],
            &[cached("id", "k"), cached("note", "v")],
            &[],
        ),
    ];
    let fill = flow(&components, &[("source", "keep")]);
    let key = [column("n", "n", INT, &[("JoinToReferenceColumn", "k")])];
    let added = [column("v", "v", TEXT, &[("CopyFromReferenceColumn", "v")])];
    let components = [
        query("source", "select 2 as n union all select 1", &key),
        step(
            "look",
            "Lookup",
            "cache",
            &[("ConnectionType", "1")],
            &key,
            &added,
        ),
        destination("t", &added),
    ];
    let look = flow(&components, &[("source", "look"), ("look out", "t")]);
    let cache = manager(
        "cache",
        "CACHE",
        r#"DTS:UseFile="True" DTS:ConnectionString="kept.caw""#,
    );
    run(&job, &flows(&cache, &[fill, look.clone()])).exits(0);
    assert_eq!(job.sql("select v from t"), ["c", "a"]);

    job.write("later.dtsx", flows(&cache, &[look]));
    let import = |packages| {
        job.call(&[
            "import",
            packages,
            "--out",
            ".",
            "--to",
            "sqlite:w.db",
            "--force",
        ])
    };
    assert!(import("later.dtsx").exits(1).stdout.contains("as Parquet"));
    import(".").exits(0);
    job.call(&["run", "later.toml"]).exits(0);
    assert_eq!(job.count("t"), 4);
}
