//! `write-excel`.

use std::io::Read;

use crate::job::{Job, PRINT};

fn writing(path: &str, columns: &[&str], keys: &str) -> String {
    format!(
        "[[task.flow]]\nuse = 'delimited'\npath = '{path}'\ncolumns = {columns:?}\n\
         [[task.flow]]\nuse = 'write-excel'\npath = 'out.xlsx'\n{keys}\n"
    )
}

fn copying(columns: &[&str], keys: &str) -> String {
    format!("[[task]]\n{}", writing("in.csv", columns, keys))
}

fn read(job: &Job, keys: &str) -> String {
    let excel = format!("[[task]]\n[[task.flow]]\nuse = 'excel'\npath = 'out.xlsx'\n{keys}{PRINT}");
    job.run(&excel).stdout
}

#[test]
fn values_come_back_as_they_went_in_and_text_stays_text() {
    let job = Job::new();
    let csv = "n,d,f,b,day,at,t,text\n\
        1,12.50,0.1,true,2024-01-02,2024-01-02 03:04:05.5,23:59:59.999,=1+1\n\
        9223372036854775807,-0.01,1e300,false,1899-12-31,2024-01-02 03:04:05.0000001,00:00:00,\" <a>&\r\n_x000D_\u{1} \"\n\
        ,,,,,,,007\n";
    let columns = [
        "n bigint",
        "d decimal(9,2)",
        "f float",
        "b bool",
        "day date",
        "at timestamp",
        "t time",
        "text text",
    ];
    job.write("in.csv", csv)
        .run(&copying(&columns, ""))
        .says(&["3 values written as text"]);
    assert_eq!(read(&job, &format!("columns = {columns:?}")), csv);
    let (file, mut xml) = (
        std::fs::File::open(job.path("out.xlsx")).unwrap(),
        String::new(),
    );
    let mut archive = zip::ZipArchive::new(file).unwrap();
    archive
        .by_name("xl/worksheets/sheet1.xml")
        .unwrap()
        .read_to_string(&mut xml)
        .unwrap();
    assert!(xml.contains("<v>45293</v>") && xml.contains("<v>12.5</v>") && !xml.contains("<f>"));
}

#[test]
fn appending_keeps_other_sheets_and_matches_columns_by_name() {
    let job = Job::new();
    job.write("in.csv", "a,b\n1,2024-01-02\n");
    let both = ["a int", "b date"];
    job.run(
        &(copying(&both, "") + &writing("in.csv", &["a int"], "sheet = 'More'\nappend = true")),
    );
    job.run(&copying(&["b date", "a int"], "append = true"));
    assert_eq!(read(&job, ""), "a,b\n1,2024-01-02\n1,2024-01-02\n");
    assert_eq!(read(&job, "sheet = 'More'"), "a\n1\n");
    job.fails(
        &copying(&both, "append = true\nsheet = 'more'"),
        &["no header with the columns a, b"],
    );
}

#[test]
fn an_item_that_is_undone_leaves_no_rows_with_or_without_commits() {
    for commit in ["", "commit = true"] {
        let job = Job::new();
        job.write("in/1.csv", "a\n1\n")
            .write("in/2.csv", "a\n2\n")
            .write("in/3.csv", "a\n3\n");
        let flow = writing("${item.path}", &["a int"], "").replace("task.flow", "task.task.flow");
        let pipeline = format!(
            "[[task]]\nforeach = {{ use = 'files', folder = 'in' }}\non_error = 'continue'\n[[task.task]]\n{flow}\
             [[task.task]]\nuse = 'assert'\nthat = 'item.stem != \"2\"'\n{commit}"
        );
        job.fails(&pipeline, &["2.csv"]);
        assert_eq!(read(&job, ""), "a\n1\n3\n");
    }
}

#[test]
fn what_a_workbook_cannot_hold_is_refused() {
    let job = Job::new();
    job.write("in.csv", format!("a\n{}\n", "x".repeat(32_768)));
    job.fails(&copying(&["a text"], ""), &["line 2", "32767"]);
    job.refuses(
        &copying(&["a text"], "sheet = 'a/b'"),
        &["cannot be called"],
    );
    job.refuses(
        &copying(&["a text"], "").replace(".xlsx", ".xls"),
        &["xlsx"],
    );
    assert!(!job.path("out.xlsx").exists());
}

#[test]
fn a_workbook_with_a_formula_is_not_added_to() {
    let job = crate::excel::job("a\n=1+1");
    let pipeline = copying(&["a int"], "append = true").replace("out.xlsx", "in.xlsx");
    job.write("in.csv", "a\n1\n")
        .fails(&pipeline, &["formula", "line 2"]);
}
