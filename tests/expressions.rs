//! Expressions in pipelines. The language itself is tested in its own crate.

use crate::job::{Job, PRINT};

/// A flow that reads `in.csv` and derives `result`.
fn deriving(columns: &str, expression: &str) -> String {
    format!(
        "[[task]]\n[[task.flow]]\nuse = 'delimited'\npath = 'in.csv'\ncolumns = [{columns}]\n\
         [[task.flow]]\nuse = 'derive'\ncolumns.result = '{expression}'\n"
    )
}

#[test]
fn the_pipeline_of_the_reference_runs() {
    let page = include_str!("../docs/expressions.md");
    let pipeline = page
        .split("```")
        .find_map(|block| block.strip_prefix("toml"));
    let printed = Job::new().run(pipeline.unwrap()).stdout;
    assert!(printed.contains("60,2024-02-29,Thu 29 Feb (leap day)\n61,2024-03-01,Fri 01 Mar\n"));
}

#[test]
fn eval_prints_a_value_or_says_why_there_is_none() {
    let job = Job::new();
    let eval = |arguments: &[&str]| job.call(&[&["eval"], arguments].concat());
    assert_eq!(
        eval(&["@[User::n] / 2.0", "--set", "n=5"]).exits(0).stdout,
        "2.500000\n"
    );
    assert_eq!(eval(&["UPPER(NULL(DT_WSTR,5))"]).exits(0).stdout, "NULL\n");
    eval(&["UPER('a')"]).exits(2).says(&["UPER", "`UPPER`"]);
}

#[test]
fn a_row_that_fails_is_named_with_its_value_and_the_expression() {
    let job = Job::new();
    job.write("in.csv", "n\n1\n2000000000\n");
    let words = ["in.csv", "line 3", "overflows", "2000000000", "n * 2"];
    job.fails(&(deriving("'n int'", "n * 2") + PRINT), &words);
}

#[test]
fn rows_that_fail_can_be_rejected_while_the_others_go_on() {
    let job = Job::new();
    job.write("in.csv", "code\n5\nfive\n0\nskip\n");
    let pipeline = deriving("'code text'", r#"code == "skip" ? -1 : 10 / (DT_I4)code"#)
        + PRINT
        + "[[task.flow]]\nname = 'bad'\nuse = 'write-csv'\nfrom = 'derive.rejects'\npath = 'bad.csv'\n";
    assert_eq!(job.run(&pipeline).stdout, "code,result\n5,2\nskip,-1\n");
    let rejects = job.read("bad.csv");
    assert!(
        rejects.contains("not a number") && rejects.contains("division by zero"),
        "{rejects}"
    );
}

#[test]
fn check_finds_wrong_types_and_names_with_no_data() {
    let job = Job::new();
    job.refuses(
        &(deriving("'n int'", "LEN(n)") + PRINT),
        &["needs text", "DT_WSTR"],
    );
    job.refuses(
        &(deriving("'amount int'", "amuont") + PRINT),
        &["amuont", "`amount`"],
    );
    let both = format!(
        "[variables]\nn = 1\n{}{PRINT}",
        deriving("'n int'", "n + 1")
    );
    job.refuses(&both, &["both a column and a variable", "`[n]`"]);
}

#[test]
fn an_expression_nested_too_deeply_is_refused() {
    let deep = format!("{}n{}", "(".repeat(50_000), ")".repeat(50_000));
    Job::new().refuses(
        &(deriving("'n int'", &deep) + PRINT),
        &["nested more than 200"],
    );
}

#[test]
fn the_date_of_a_file_is_that_of_the_time_zone() {
    let job = Job::new();
    // 2024-03-04 23:30 in UTC.
    job.write("in/a.txt", "").touch("in/a.txt", 1_709_595_000);
    let listed = |zone: &str| {
        let pipeline = format!(
            "timezone = '{zone}'\n[[task]]\n[[task.flow]]\nuse = 'files'\nfolder = 'in'\n\
             where = 'modified >= (DT_DBDATE)\"2024-03-05\" && DAY(modified) == 5'\n\
             [[task.flow]]\nuse = 'select'\ncolumns = ['name']\n{PRINT}"
        );
        job.run(&pipeline).stdout.contains("a.txt")
    };
    assert!(listed("Europe/Berlin"));
    assert!(!listed("America/Chicago"));
}

#[test]
fn the_clock_moves_on_between_the_items_of_a_loop() {
    let job = Job::new();
    let pipeline = "[variables]\nn = 0\n\
        [[task]]\nuse = 'set'\nvalues = { start = 'GETUTCDATE()' }\n\
        [[task]]\nwhile = 'DATEDIFF(\"ms\", start, GETUTCDATE()) < 20 && n < 1000000'\n\
        use = 'set'\nvalues = { n = 'n + 1' }\n";
    assert!(job.variables(pipeline)["n"].as_i64().unwrap() < 1_000_000);
}
