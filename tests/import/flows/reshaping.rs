//! Components that turn, order, pick and convert rows.

use super::*;

#[test]
fn an_unpivot_gives_typed_labels_and_drops_nulls() {
    let job = Job::new();
    let from = |name, to, label| {
        column(
            name,
            name,
            INT,
            &[("DestinationColumn", to), ("PivotKeyValue", label)],
        )
    };
    let input = [
        from("id", "#{shop}", ""),
        from("jan", "#{sold}", "1"),
        from("feb", "#{sold}", "2"),
    ];
    let output = [
        plain("shop", INT),
        plain("sold", INT),
        column("month", "month", INT, &[("PivotKey", "true")]),
    ];
    let components = [
        query(
            "source",
            "select 1 as id, 5 as jan, 7 as feb union all select 2, null, 9",
            &input,
        ),
        step("turn", "UnPivot", "", &[], &input, &output),
        destination("t", &output),
    ];
    runs(&job, &components, &[("source", "turn"), ("turn out", "t")]);
    assert_eq!(
        job.sql("select shop, quote(month), sold from t"),
        ["1|1|5", "1|2|7", "2|2|9"]
    );
}

#[test]
fn a_pivot_fails_on_a_repeated_or_unknown_label() {
    let used = |name, usage| column(name, name, INT, &[("PivotUsage", usage)]);
    let input = [used("id", "1"), used("m", "2"), used("n", "3")];
    let to = |name, source, label| {
        column(
            name,
            name,
            INT,
            &[("SourceColumn", source), ("PivotKeyValue", label)],
        )
    };
    let output = [
        to("shop", "#{id}", ""),
        to("jan", "#{n}", "1"),
        to("feb", "#{n}", "2"),
    ];
    let components = [
        query("source", "select * from sales", &input),
        step("turn", "Pivot", "", &[], &input, &output),
        destination("t", &output),
    ];
    let text = flows(
        "",
        &[flow(&components, &[("source", "turn"), ("turn out", "t")])],
    );
    let with = |rows| {
        prepared(&format!(
            "create table sales (id int, m int, n int); insert into sales values {rows}"
        ))
    };
    let job = with("(1, 1, 5), (1, 2, 7), (2, 2, 9)");
    run(&job, &text).exits(0);
    assert_eq!(job.sql("select * from t"), ["1|5|7", "2|NULL|9"]);
    run(&with("(1, 1, 5), (1, 1, 6)"), &text)
        .exits(1)
        .says(&["same place"]);
    run(&with("(1, 3, 5)"), &text).exits(1).says(&["no column"]);
}

#[test]
fn text_is_sorted_as_in_a_dictionary() {
    let job = Job::new();
    let input = [column("w", "w", TEXT, &[("NewSortKeyPosition", "1")])];
    let output = [column("sorted", "w", TEXT, &[("SortColumnId", "#{w}")])];
    let rows = "select 'Z' as w union all select 'é' union all select 'A' union all select 'a' union all select 'A'";
    let components = [
        query("source", rows, &input),
        step(
            "sort",
            "Sort",
            "",
            &[("EliminateDuplicates", "true")],
            &input,
            &output,
        ),
        destination("t", &output),
    ];
    runs(&job, &components, &[("source", "sort"), ("sort out", "t")]);
    assert_eq!(job.sql("select w from t"), ["a", "A", "é", "Z"]);
}

#[test]
fn a_sample_has_its_size_and_the_rest_go_the_other_way() {
    let job = Job::new();
    let way = |name, selected| {
        let columns = [column(name, "n", INT, &[("InputColumnLineageID", "#{n}")])];
        let end = properties(&[("Selected", selected)]) + "</output>";
        (
            port("output", name, "", &columns).replace("</output>", &end),
            destination(name, &columns),
        )
    };
    let ((picked, to_picked), (rest, to_rest)) = (way("picked", "true"), way("rest", "false"));
    let input = [port("input", "pick", "", &[])];
    let components = [
        query(
            "source",
            "select 1 as n union all select 2 union all select 3",
            &[plain("n", INT)],
        ),
        component(
            "pick",
            "RowSampling",
            "",
            &[("SamplingValue", "2")],
            &input,
            &[picked, rest],
        ),
        to_picked,
        to_rest,
    ];
    runs(
        &job,
        &components,
        &[("source", "pick"), ("picked", "picked"), ("rest", "rest")],
    );
    assert_eq!((job.count("picked"), job.count("rest")), (2, 1));
}

#[test]
fn casts_and_conversions_read_and_write_text_by_the_locale() {
    let job = Job::new();
    let derived = [column(
        "day",
        "day",
        r#"dataType="dbDate""#,
        &[("Expression", "(DT_DBDATE)#{d}")],
    )];
    let converted =
        |name, ty, source| column(name, name, ty, &[("SourceInputColumnLineageID", source)]);
    let converted = [
        converted("number", r#"dataType="r8""#, "#{n}"),
        converted("text", TEXT, "#{f}"),
    ];
    let read = [
        plain("d", r#"dataType="wstr" length="9""#),
        plain("n", TEXT),
        plain("f", r#"dataType="r8""#),
    ];
    let components = [
        query(
            "source",
            "select '3.4.2024' as d, '1.234' as n, 2.5 as f",
            &read,
        ),
        step("derive", "DerivedColumn", "", &[], &[], &derived),
        step("convert", "DataConvert", "", &[], &[], &converted),
        destination("t", &[&derived[..], &converted].concat()),
    ];
    let paths = [
        ("source", "derive"),
        ("derive out", "convert"),
        ("convert out", "t"),
    ];
    run(
        &job,
        &flows("", &[flow(&components, &paths)]).replace("1033", "1031"),
    )
    .exits(0);
    assert_eq!(job.sql("select * from t"), ["2024-04-03|1234|2,5"]);
}

#[test]
fn rows_that_take_two_ways_into_a_union_come_twice() {
    let job = Job::new();
    let (columns, united) = ([plain("n", INT)], [column("all", "n", INT, &[])]);
    let read = [port("output", "rows", "", &columns)];
    let table = [("AccessMode", "0"), ("OpenRowset", "s")];
    let input = |name| {
        port(
            "input",
            name,
            "",
            &[column("n", "n", "", &[("OutputColumnLineageID", "#{all}")])],
        )
    };
    let components = [
        component("read", "OLEDBSource", "db", &table, &[], &read),
        component(
            "both",
            "Multicast",
            "",
            &[],
            &[port("input", "both", "", &[])],
            &["a", "b"].map(|it| port("output", it, "", &[])),
        ),
        component(
            "union",
            "UnionAll",
            "",
            &[],
            &["u", "v"].map(input),
            &[port("output", "out", "", &united)],
        ),
        destination("t", &united),
    ];
    job.sql("create table s as select 1 as n");
    runs(
        &job,
        &components,
        &[("rows", "both"), ("a", "u"), ("b", "v"), ("out", "t")],
    );
    assert_eq!(job.count("t"), 2);
}

#[test]
fn a_column_that_ignores_truncation_cuts_inside_its_expression_too() {
    let job = Job::new();
    let ignores = format!(r#"{TEXT} truncationRowDisposition="IgnoreFailure""#);
    let derived = [
        column(
            "cut",
            "cut",
            &ignores,
            &[("Expression", r#"(DT_WSTR,2)#{w} + "12345""#)],
        ),
        column("days", "days", INT, &[("Expression", "(DT_I4)#{d}")]),
    ];
    let read = [plain("w", TEXT), plain("d", r#"dataType="date""#)];
    let components = [
        query("source", "select 'abc' as w, '1900-01-01' as d", &read),
        step("derive", "DerivedColumn", "", &[], &[], &derived),
        destination("t", &derived),
    ];
    runs(
        &job,
        &components,
        &[("source", "derive"), ("derive out", "t")],
    );
    assert_eq!(job.sql("select * from t"), ["ab123|2"]);
}

#[test]
fn a_condition_that_is_null_fails_unless_its_output_ignores_that() {
    for (disposition, code) in [("FailComponent", 1), ("IgnoreFailure", 0)] {
        let (job, columns) = (Job::new(), [plain("n", INT)]);
        let end = properties(&[("Expression", "#{n} > 1")]) + "</output>";
        let case = port(
            "output",
            "large",
            &format!(r#"errorRowDisposition="{disposition}""#),
            &[],
        );
        let input = [port("input", "split", "", &[])];
        let components = [
            query("source", "select 2 as n union all select null", &columns),
            component(
                "split",
                "ConditionalSplit",
                "",
                &[],
                &input,
                &[case.replace("</output>", &end)],
            ),
            destination("t", &columns),
        ];
        let text = flows(
            "",
            &[flow(&components, &[("source", "split"), ("large", "t")])],
        );
        let outcome = run(&job, &text).exits(code);
        assert_eq!(outcome.stderr.contains("`large` is NULL"), code == 1);
        assert_eq!(job.count("t"), usize::from(code == 0));
    }
}
