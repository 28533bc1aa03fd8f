//! Imported data flows give the rows that the package would.

mod databases;
mod files;
mod reshaping;

use super::package::*;
use super::{TRUSTED, run};
use crate::job::Job;

const TEXT: &str = r#"dataType="wstr" length="5""#;
const INT: &str = r#"dataType="i4""#;

fn plain(name: &str, ty: &str) -> String {
    column(name, name, ty, &[])
}

fn query(name: &str, sql: &str, columns: &[String]) -> String {
    component(
        name,
        "OLEDBSource",
        "db",
        &[("AccessMode", "2"), ("SqlCommand", sql)],
        &[],
        &[port("output", name, "", columns)],
    )
}

fn runs(job: &Job, components: &[String], paths: &[(&str, &str)]) {
    let connections = list("DTS:ConnectionManagers", &[database(TRUSTED)]);
    run(
        job,
        &package(&[
            connections,
            list("DTS:Executables", &[flow(components, paths)]),
        ]),
    )
    .exits(0);
}

/// A connection of any kind. `data` holds its attributes.
fn manager(name: &str, kind: &str, data: &str) -> String {
    format!(
        r#"<DTS:ConnectionManager DTS:ObjectName="{name}" DTS:CreationName="{kind}"><DTS:ObjectData><DTS:ConnectionManager {data}/></DTS:ObjectData></DTS:ConnectionManager>"#
    )
}

/// A package of data flows that run one after the other, with `db` and one more connection.
fn flows(connection: &str, flows: &[String]) -> String {
    let named =
        |(at, flow): (usize, &String)| flow.replace(r#""flow""#, &format!(r#""flow {at}""#));
    let order = (1..flows.len())
        .map(|at| constraint(&format!("flow {}", at - 1), &format!("flow {at}"), ""));
    package(&[
        list(
            "DTS:ConnectionManagers",
            &[database(TRUSTED), connection.into()],
        ),
        list(
            "DTS:Executables",
            &flows.iter().enumerate().map(named).collect::<Vec<_>>(),
        ),
        list("DTS:PrecedenceConstraints", &order.collect::<Vec<_>>()),
    ])
}

/// A component whose input has its name. Its one output is `<name> out`.
fn step(
    name: &str,
    class: &str,
    connection: &str,
    settings: &[(&str, &str)],
    input: &[String],
    output: &[String],
) -> String {
    let output = port("output", &format!("{name} out"), "", output);
    component(
        name,
        class,
        connection,
        settings,
        &[port("input", name, "", input)],
        &[output],
    )
}

/// With a `w.db` on which `sql` has run.
fn prepared(sql: &str) -> Job {
    let job = Job::new();
    let database = rusqlite::Connection::open(job.path("w.db")).unwrap();
    database.execute_batch(sql).unwrap();
    job
}

#[test]
fn files_are_read_by_position_locale_and_code_page_and_then_moved() {
    let job = Job::new();
    job.write(
        "in/a.csv",
        b"other;names;here\r\nZo\xeb;1.234;03.04.2024\r\n;;\r\n;\x32,5\r\nx\r\n",
    );
    let columns = [
        plain("name", TEXT),
        plain("paid", r#"dataType="numeric" precision="9" scale="2""#),
        plain("day", r#"dataType="dbDate""#),
    ];
    let source = component(
        "read",
        "FlatFileSource",
        "file",
        &[("RetainNulls", "false")],
        &[],
        &[port("output", "rows", "", &columns)],
    );
    let archive = r#"<FileSystemData TaskOperationType="RenameFile" TaskSourcePath="User::file" TaskIsSourceVariable="True" TaskDestinationPath="User::done" TaskIsDestinationVariable="True"/>"#;
    let inside = [
        r#"<DTS:ForEachEnumerator><DTS:ObjectData><ForEachFileEnumeratorProperties><P Folder="C:\In\"/><P FileSpec="*.csv"/></ForEachFileEnumeratorProperties></DTS:ObjectData></DTS:ForEachEnumerator>"#.into(),
        list("DTS:ForEachVariableMappings", &[r#"<Mapping ValueIndex="0" VariableName="User::file"/>"#.into()]),
        list("DTS:Executables", &[task("move", "FileSystemTask", archive), flow(&[destination("paid", &columns), source], &[("rows", "paid")])]),
        list("DTS:PrecedenceConstraints", &[constraint("flow", "move", "")]),
    ];
    let text = package(&[
        list(
            "DTS:ConnectionManagers",
            &[
                database(TRUSTED),
                flat_file("@[User::file]", 1031, &["name", "paid", "day"]),
            ],
        ),
        list(
            "DTS:Variables",
            &[
                variable("file", 8, "", ""),
                variable("done", 8, "", r#"REPLACE(@file, "In\\", "In\\done\\")"#),
            ],
        ),
        list(
            "DTS:Executables",
            &[executable(
                "loop",
                "STOCK:FOREACHLOOP",
                "",
                &inside.concat(),
            )],
        ),
    ]);
    run(&job, &text).exits(0);
    let rows = job.sql("select quote(name) || ' ' || quote(paid) || ' ' || quote(day) from paid");
    assert_eq!(
        rows,
        [
            "'Zoë' 1234 '2024-04-03'",
            "'' 0 NULL",
            "'' 2.5 NULL",
            "'x' 0 NULL"
        ]
    );
    assert!(job.path("in/done/a.csv").exists());
    assert!(job.read("p.sql").contains(r#""paid" decimal(9,2)"#));
}

#[test]
fn a_conversion_redirects_whole_rows_or_ignores_its_failures() {
    let job = Job::new();
    let converted =
        |name, source, ty: &str| column(name, name, ty, &[("SourceInputColumnLineageID", source)]);
    let outputs = [
        port(
            "output",
            "good",
            "",
            &[
                converted(
                    "n",
                    "#{a}",
                    r#"dataType="i4" errorRowDisposition="RedirectRow""#,
                ),
                converted(
                    "m",
                    "#{b}",
                    r#"dataType="i4" errorRowDisposition="IgnoreFailure""#,
                ),
                converted(
                    "cut",
                    "#{b}",
                    r#"dataType="wstr" length="1" truncationRowDisposition="IgnoreFailure""#,
                ),
            ],
        ),
        port(
            "output",
            "errors",
            r#"isErrorOut="true""#,
            &[plain("ErrorCode", r#"dataType="i4" specialFlags="1""#)],
        ),
    ];
    let components = [
        query(
            "source",
            "select '1' as a, 'xy' as b union all select 'no', '2'",
            &[plain("a", TEXT), plain("b", TEXT)],
        ),
        component(
            "convert",
            "DataConvert",
            "",
            &[],
            &[port("input", "convert", "", &[])],
            &outputs,
        ),
        destination(
            "kept",
            &[plain("n", INT), plain("m", INT), plain("cut", TEXT)],
        ),
        destination(
            "bad",
            &[plain("a", TEXT), plain("b", TEXT), plain("ErrorCode", INT)],
        ),
    ];
    runs(
        &job,
        &components,
        &[("source", "convert"), ("good", "kept"), ("errors", "bad")],
    );
    assert_eq!(job.sql("select n || quote(m) || cut from kept"), ["1NULLx"]);
    assert_eq!(job.sql("select a || b || ErrorCode from bad"), ["no2-1"]);
}

#[test]
fn derived_columns_all_see_the_row_as_it_came() {
    let job = Job::new();
    let both = [plain("a", INT), plain("b", INT)];
    let swapped = [
        column("a", "a", INT, &[("Expression", "#{b}")]),
        column("b", "b", INT, &[("Expression", "[ABS](#{a})")]),
    ];
    let components = [
        query("source", "select 1 as a, 2 as b", &both),
        component(
            "swap",
            "DerivedColumn",
            "",
            &[],
            &[port("input", "swap", "", &swapped)],
            &[port("output", "out", "", &[])],
        ),
        destination("t", &both),
    ];
    runs(&job, &components, &[("source", "swap"), ("out", "t")]);
    assert_eq!(job.sql("select a || b from t"), ["21"]);
}

#[test]
fn a_left_join_matches_nulls_and_keeps_both_keys() {
    let job = Job::new();
    let key = |lineage| {
        column(
            lineage,
            "id",
            r#"dataType="i4" cachedSortKeyPosition="1""#,
            &[],
        )
    };
    let taken = |name, input| column(name, name, INT, &[("InputColumnID", input)]);
    let settings = [
        ("JoinType", "1"),
        ("NumKeyColumns", "1"),
        ("TreatNullsAsEqual", "true"),
    ];
    let inputs = [
        port("input", "l", "", &[key("left id")]),
        port("input", "r", "", &[key("right id"), plain("v", INT)]),
    ];
    let joined = [
        taken("a", "#{id:left id}"),
        taken("b", "#{id:right id}"),
        taken("c", "#{v:v}"),
    ];
    let components = [
        query(
            "left",
            "select null as id union all select 1 union all select 2",
            &[key("left id")],
        ),
        query(
            "right",
            "select null as id, 7 as v union all select 2, 8",
            &[key("right id"), plain("v", INT)],
        ),
        component(
            "join",
            "MergeJoin",
            "",
            &settings,
            &inputs,
            &[port("output", "out", "", &joined)],
        ),
        destination("t", &joined),
    ];
    runs(
        &job,
        &components,
        &[("left", "l"), ("right", "r"), ("out", "t")],
    );
    assert_eq!(
        job.sql("select quote(a) || ' ' || quote(b) || ' ' || quote(c) from t"),
        ["NULL NULL 7", "1 NULL NULL", "2 2 8"]
    );
}

#[test]
fn a_lookup_takes_the_first_match_and_drops_misses_that_go_nowhere() {
    let job = Job::new();
    let settings = [
        (
            "SqlCommand",
            "select 1 as k, 'a' as v union all select 1, 'b'",
        ),
        ("NoMatchBehavior", "1"),
    ];
    let input = port(
        "input",
        "look",
        "",
        &[column("id", "id", INT, &[("JoinToReferenceColumn", "k")])],
    );
    let added = [column("v", "v", TEXT, &[("CopyFromReferenceColumn", "v")])];
    let components = [
        query(
            "source",
            "select 1 as id union all select 2",
            &[plain("id", INT)],
        ),
        component(
            "look",
            "Lookup",
            "db",
            &settings,
            &[input],
            &[
                port("output", "hit", "", &added),
                port("output", "miss", "", &[]),
            ],
        ),
        destination("t", &added),
    ];
    runs(&job, &components, &[("source", "look"), ("hit", "t")]);
    assert_eq!(job.sql("select v from t"), ["a"]);
}

#[test]
fn split_rows_are_united_summed_and_sorted() {
    let job = Job::new();
    let case = |name, settings| {
        port("output", name, "", &[]).replace("</output>", &(properties(settings) + "</output>"))
    };
    let cases = [
        case("rest", &[("IsDefaultOut", "true")]),
        case(
            "large",
            &[("Expression", "#{n} > 1"), ("EvaluationOrder", "0")],
        ),
    ];
    let into = |from, to| column(from, from, "", &[("OutputColumnLineageID", to)]);
    let united = [
        port("input", "u1", "", &[into("k", "#{key}"), into("n", "#{m}")]),
        port("input", "u2", "", &[into("n", "#{m}")]),
    ];
    let call = |name, kind, of| {
        column(
            name,
            name,
            INT,
            &[("AggregationType", kind), ("AggregationColumnId", of)],
        )
    };
    let sorted = [
        column("g2", "g", INT, &[("SortColumnId", "#{g}")]),
        column("sum2", "total", INT, &[("SortColumnId", "#{sum}")]),
    ];
    let components = [
        query(
            "source",
            "select 7 as k, 1 as n union all select 7, 2 union all select 7, 3",
            &[plain("k", INT), plain("n", INT)],
        ),
        component(
            "split",
            "ConditionalSplit",
            "",
            &[],
            &[port("input", "split", "", &[])],
            &cases,
        ),
        component(
            "union",
            "UnionAll",
            "",
            &[],
            &united,
            &[port(
                "output",
                "all",
                "",
                &[plain("key", INT), plain("m", INT)],
            )],
        ),
        component(
            "sum",
            "Aggregate",
            "",
            &[],
            &[port("input", "sum", "", &[])],
            &[port(
                "output",
                "sums",
                "",
                &[call("sum", "4", "#{m}"), call("g", "0", "#{key}")],
            )],
        ),
        component(
            "sort",
            "Sort",
            "",
            &[],
            &[port(
                "input",
                "sort",
                "",
                &[column("sum", "sum", INT, &[("NewSortKeyPosition", "-1")])],
            )],
            &[port("output", "sorted", "", &sorted)],
        ),
        destination("t", &sorted),
    ];
    runs(
        &job,
        &components,
        &[
            ("source", "split"),
            ("large", "u1"),
            ("rest", "u2"),
            ("all", "sum"),
            ("sums", "sort"),
            ("sorted", "t"),
        ],
    );
    assert_eq!(
        job.sql("select quote(g) || ' ' || total from t"),
        ["7 5", "NULL 1"]
    );
}

#[test]
fn a_dimension_tells_new_changed_and_unchanged_rows_apart() {
    let job = Job::new();
    let role = |name, kind| column(name, name, INT, &[("ColumnType", kind)]);
    let input = port(
        "input",
        "scd",
        "",
        &[role("id", "1"), role("a", "2"), role("b", "3")],
    );
    let ways = ["unchanged", "new", "fixed", "changing", "historical"];
    let stored = "select * from (select 1 as id, 0 as a, 0 as b union all select 2, 0, 0 union all select 3, null, 0) d";
    let rows = "select 1 as id, 0 as a, 0 as b union all select 2, 1, 1 union all select 3, 1, 0 union all select 4, 0, 0";
    let mut components = vec![
        query(
            "source",
            rows,
            &[plain("id", INT), plain("a", INT), plain("b", INT)],
        ),
        component(
            "scd",
            "SCD",
            "db",
            &[("SqlCommand", stored)],
            &[input],
            &ways.map(|way| port("output", way, "", &[])),
        ),
    ];
    components.extend(ways.map(|way| destination(way, &[plain("id", INT)])));
    runs(
        &job,
        &components,
        &[&[("source", "scd")], &ways.map(|way| (way, way))[..]].concat(),
    );
    assert_eq!(
        ways.map(|way| job.sql(&format!("select id from {way}")).concat()),
        ["1", "4", "", "3", "2"]
    );
}

#[test]
fn only_columns_that_redirect_excuse_a_bad_row() {
    let columns = [
        plain("a", r#"dataType="i4" errorRowDisposition="RedirectRow""#),
        plain("b", INT),
    ];
    let line = [plain("line", r#"dataType="text""#)];
    let outputs = [
        port("output", "rows", "", &columns),
        port("output", "errors", r#"isErrorOut="true""#, &line),
    ];
    let components = [
        component("read", "FlatFileSource", "file", &[], &[], &outputs),
        destination("t", &columns),
        destination("bad", &line),
    ];
    let text = package(&[
        list(
            "DTS:ConnectionManagers",
            &[
                database(TRUSTED),
                flat_file(r#""a.csv""#, 1033, &["a", "b"]),
            ],
        ),
        list(
            "DTS:Executables",
            &[flow(&components, &[("rows", "t"), ("errors", "bad")])],
        ),
    ]);
    let job = Job::new();
    run(job.write("a.csv", "a;b\n1;2\nx;3\n"), &text).exits(0);
    run(job.write("a.csv", "a;b\n1;2\n3;x\n"), &text)
        .exits(1)
        .says(&["not redirected"]);
    assert_eq!(
        (job.count("t"), job.sql("select line from bad")),
        (1, vec!["x;3".to_owned()])
    );
}

#[test]
fn a_written_file_has_the_connections_columns_and_locale() {
    let job = Job::new();
    let columns = [plain("paid", r#"dataType="r8""#), plain("name", TEXT)];
    let write = component(
        "write",
        "FlatFileDestination",
        "file",
        &[("Overwrite", "true")],
        &[port("input", "write", "", &columns)],
        &[],
    );
    let text = package(&[
        list(
            "DTS:ConnectionManagers",
            &[
                database(TRUSTED),
                flat_file(r#""out.csv""#, 1031, &["name", "unmapped", "paid"]),
            ],
        ),
        list(
            "DTS:Executables",
            &[flow(
                &[
                    query("source", "select 1.5 as paid, 'x' as name", &columns),
                    write,
                ],
                &[("source", "write")],
            )],
        ),
    ]);
    run(job.write("w.db", ""), &text).exits(0);
    assert_eq!(job.read("out.csv"), "name;unmapped;paid\r\nx;;1,5\r\n");
}

#[test]
fn tables_of_two_databases_do_not_become_one_in_silence() {
    let columns = [plain("id", INT)];
    let settings = [("AccessMode", "0"), ("OpenRowset", "[dbo].[T]")];
    let source = component(
        "read",
        "OLEDBSource",
        "old",
        &settings,
        &[],
        &[port("output", "rows", "", &columns)],
    );
    let old = database(TRUSTED)
        .replace(r#""db""#, r#""old""#)
        .replace("Sales", "Old");
    let text = package(&[
        list("DTS:ConnectionManagers", &[database(TRUSTED), old]),
        list(
            "DTS:Executables",
            &[flow(
                &[source, destination("t", &columns)],
                &[("rows", "t")],
            )],
        ),
    ]);
    super::import(&Job::new(), &text, &[]).exits(0);
    let job = Job::new();
    job.sql("create table t (id int)");
    job.sql("insert into t values (7)");
    run(&job, &text).exits(0);
    assert_eq!(job.sql("select id from sales_t"), ["7"]);
}
