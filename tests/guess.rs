//! `feedmill guess` and `feedmill load`.

use crate::job::Job;

const LOAD: [&str; 5] = ["load", "--to", "sqlite:w.db", "--table", "t"];

/// The pipeline that is guessed, and what it prints.
#[track_caller]
fn guessed(content: &str, options: &[&str]) -> (String, String) {
    let job = Job::new();
    let pipeline = job
        .write("in.csv", content)
        .call(&[&["guess", "in.csv"], options].concat())
        .exits(0)
        .stdout;
    let rows = job.run(&pipeline).stdout;
    (pipeline, rows)
}

#[test]
fn a_guess_is_a_short_pipeline() {
    let (pipeline, rows) = guessed(
        "Report\n\nid;Paid on;${amount};n\n1;25.12.1990;1.234,5;NA\n2;03.02.2001;7;4\n",
        &[],
    );
    let wanted = r#"[[task]]

[[task.flow]]
use = "delimited"
path = "in.csv"
delimiter = ";"
columns = [
    "id int",
    { name = "Paid on", type = "date", format = "%d.%m.%Y" },
    { name = "$${amount}", type = "decimal(18,1)", decimal = "," },
    { name = "n", type = "int", null = ["NA"] },
]

[[task.flow]]
use = "write-csv"
path = "-"
"#;
    assert_eq!(pipeline, wanted);
    assert_eq!(
        rows,
        "id,Paid on,${amount},n\n1,1990-12-25,1234.5,\n2,2001-02-03,7.0,4\n"
    );
}

#[test]
fn types_come_from_all_of_the_data() {
    let rows = format!("12345,1,{}\n", "x".repeat(200)).repeat(3000);
    let (pipeline, _) = guessed(&format!("zip,n,pad\n{rows}00501,0.5,x\n"), &[]);
    assert!(
        pipeline.contains("\"zip text\",\n    \"n decimal(18,1)\""),
        "{pipeline}"
    );
}

#[test]
fn a_file_with_no_header_keeps_its_first_row() {
    let (pipeline, rows) = guessed("1|a|x|7\n2|b\n3|c\n4|d|y|8\n", &[]);
    assert!(
        pipeline.contains("\"ragged\"") && pipeline.contains("required = 2"),
        "{pipeline}"
    );
    assert_eq!(
        rows,
        "column1,column2,column3,column4\n1,a,x,7\n2,b,,\n3,c,,\n4,d,y,8\n"
    );
    assert_eq!(
        guessed("land,2020,2021\nx,1,2\n", &[]).1,
        "land,2020,2021\nx,1,2\n"
    );
}

#[test]
fn a_date_that_reads_two_ways_is_never_guessed() {
    let text = "id,day\n1,01/02/2024\n";
    let (pipeline, rows) = guessed(text, &[]);
    assert!(pipeline.contains("# Left as text"), "{pipeline}");
    assert_eq!(rows, text);
    let job = Job::new();
    job.write("in.csv", text)
        .call(&[&LOAD[..], &["in.csv"]].concat())
        .exits(1)
        .says(&["line 2", "`day`", "--date-format"]);
    job.call(&[&LOAD[..], &["in.csv", "--date-format", "%m/%d/%Y"]].concat())
        .exits(0);
    assert_eq!(job.sql("select day from t"), ["2024-01-02"]);
}

#[test]
fn a_trailer_is_not_guessed_away() {
    let text = "a,b\n1,2\n3,4\nEND\n";
    Job::new()
        .write("in.csv", text)
        .call(&["guess", "in.csv"])
        .exits(1)
        .says(&["in.csv", "line 4", "--skip-last"]);
    assert_eq!(guessed(text, &["--skip-last", "1"]).1, "a,b\n1,2\n3,4\n");
}

#[test]
fn load_takes_each_named_file_once() {
    let job = Job::new();
    job.write("a/[1].csv", "id,name\n1,Zoë\n")
        .write("a/other.csv", "id,name\n9,x\n")
        .write("b/2.csv", "name,id\nLi,2\n");
    job.call(&[&LOAD[..], &["a/[1].csv"]].concat()).exits(0);
    job.call(&[&LOAD[..], &["b/../a/[1].csv", "b/2.csv"]].concat())
        .exits(0);
    assert_eq!(job.sql("select id, name from t"), ["1|Zoë", "2|Li"]);
    job.write("b/2.csv", "name,id\nLi,30\n")
        .call(&[&LOAD[..], &["b/2.csv"]].concat())
        .exits(1)
        .says(&["changed"]);
    job.call(&[&LOAD[..], &["b/3.csv"]].concat())
        .exits(1)
        .says(&["3.csv"]);
}

#[test]
fn wildcards_work_without_a_shell() {
    let job = Job::new();
    job.write("[a]/1.csv", "id\n1\n")
        .write("[a]/2.csv", "id\n2\n")
        .write("[a]/.3.csv", "id\n3\n")
        .write("a/4.csv", "id\n4\n");
    job.call(&[&LOAD[..], &["[a]/*.csv"]].concat()).exits(0);
    assert_eq!(job.sql("select id from t"), ["1", "2"]);
    job.call(&["guess", "a/?.txt"])
        .exits(2)
        .says(&["a/?.txt", "no file matches"]);
}

#[test]
fn a_parquet_file_is_loaded_by_its_own_reader() {
    let job = Job::new();
    job.run("[[task]]\n[[task.flow]]\nuse = 'range'\nstart = 1\nend = 3\n[[task.flow]]\nuse = 'write-parquet'\npath = 'n.parquet'");
    job.call(&[&LOAD[..], &["n.parquet"]].concat()).exits(0);
    assert_eq!(job.sql("select value from t"), ["1", "2"]);
}

#[test]
fn a_total_at_the_end_is_pointed_out() {
    let rows = "name,paid\nTotal,1\nAnn,2\n";
    assert!(!guessed(rows, &[]).0.contains("total"));
    let rows = format!("{rows}Grand total,3\n\n");
    assert!(
        guessed(&rows, &[])
            .0
            .contains("# Line 4 looks like a total")
    );
    let job = Job::new();
    let loaded = job
        .write("in.csv", rows)
        .call(&[&LOAD[..], &["in.csv"]].concat());
    loaded.exits(0).says(&["in.csv, line 4", "--skip-last 1"]);
}

#[test]
fn a_hidden_file_that_is_named_is_loaded() {
    let job = Job::new();
    job.write("a.csv", "n\n1\n").write(".b.csv", "n\n2\n");
    job.call(&[&LOAD[..], &["a.csv", ".b.csv"]].concat())
        .exits(0);
    assert_eq!(job.count("t"), 2);
}
