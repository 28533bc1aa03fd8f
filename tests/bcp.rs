//! `bcp` and `write-bcp`.

use crate::job::{Job, PRINT, utf16};
use crate::parquet::{COLUMNS, ROWS};

fn reading(format: &str, keys: &str) -> String {
    format!(
        "[[task]]\n[[task.flow]]\nuse = 'bcp'\npath = 'x.dat'\nformat = '{format}'\n{keys}\n{PRINT}"
    )
}

/// With a non-XML format file of `fields`: each its type, prefix, length and terminator.
fn job(fields: &[&str], collation: &str, data: impl AsRef<[u8]>) -> Job {
    let line = |(field, at): (&&str, u8)| {
        format!("{at} {field} {at} {} {collation}\r\n", char::from(96 + at))
    };
    let lines: String = fields.iter().zip(1..).map(line).collect();
    let job = Job::new();
    job.write("f.fmt", format!("14.0\r\n{}\r\n{lines}", fields.len()))
        .write("x.dat", data);
    job
}

const CSV: [&str; 2] = [r#"SQLCHAR 0 0 ",""#, r#"SQLCHAR 0 0 "\r\n""#];
const REJECTS: &str = "[[task.flow]]\nuse = 'select'\nfrom = 'bcp.rejects'\ncolumns = ['line', 'text']\n\
    [[task.flow]]\nuse = 'write-csv'\nname = 'bad'\npath = 'bad.csv'";

fn read(fields: &[&str], data: impl AsRef<[u8]>, keys: &str) -> String {
    job(fields, "", data).run(&reading("f.fmt", keys)).stdout
}

#[test]
fn the_example_makes_a_table_for_each_format_file() {
    let job = Job::example("format-files");
    for _ in 0..2 {
        job.call(&["run", "pipeline.toml"]).exits(0);
    }
    let counts = ["FF_Customer", "FF_OrderHeader", "FF_OrderLine"].map(|table| job.count(table));
    assert_eq!(counts, [3, 3, 5]);
    assert_eq!(
        job.sql("select Name, Phone from FF_Customer where CustomerID = 2"),
        ["Café Norte|NULL"]
    );
}

#[test]
fn every_type_reads_back_in_each_style_and_form() {
    for (style, format) in [
        ("char", "x.xml"),
        ("wide", "x.xml"),
        ("native", "x.xml"),
        ("native", "x.fmt"),
        ("wide", "x.fmt"),
    ] {
        let writing = format!(
            "[[task]]\n[[task.flow]]\nuse = 'delimited'\npath = 'in.csv'\ncolumns = {COLUMNS}\n\
             [[task.flow]]\nuse = 'write-bcp'\npath = 'x.dat'\nformat = '{format}'\nstyle = '{style}'\n"
        );
        // The non-XML form does not hold all types.
        let keys = if format == "x.fmt" {
            format!("columns = {COLUMNS}")
        } else {
            String::new()
        };
        let read = Job::new()
            .write("in.csv", ROWS)
            .run(&(writing + &reading(format, &keys)));
        assert_eq!(read.stdout, ROWS, "{style} with {format}");
    }
}

#[test]
fn a_value_that_holds_a_terminator_is_not_written_as_text() {
    let pipeline = "[[task]]\n[[task.flow]]\nuse = 'delimited'\npath = 'in.csv'\ndelimiter = ','\n\
        [[task.flow]]\nuse = 'write-bcp'\npath = 'x.dat'";
    Job::new()
        .write("in.csv", "a,b\n1,x\ty\n")
        .fails(pipeline, &["line 2", "`b`", "native"]);
}

#[test]
fn the_usual_ways_to_save_a_file_give_the_same_rows() {
    let clean = "1,Zoë\r\n,\r\n2,Li\r\n";
    for data in [
        clean.into(),
        clean.replace('\r', "").into_bytes(),
        clean.replace('\n', "").into_bytes(),
        clean.trim_end().into(),
        format!("\u{feff}{clean}\r\n\r\n\x1a").into_bytes(),
        utf16(&format!("\u{feff}{clean}")),
    ] {
        assert_eq!(read(&CSV, data, ""), "a,b\n1,Zoë\n,\n2,Li\n");
    }
    assert_eq!(read(&CSV, "a,b\r\n1,\0\r\n", "skip = 1"), "a,b\n1,\"\"\n");
}

#[test]
fn a_row_with_a_field_too_few_or_too_many_harms_no_other() {
    let job = job(&CSV, "", "1,a\nb\r\n2\r\n3,c\r\n4,d,e\r\n5,f\r\n");
    job.fails(
        &reading("f.fmt", ""),
        &["x.dat", "line 3", "terminators_in_values"],
    );
    assert_eq!(
        job.run(&(reading("f.fmt", "") + REJECTS)).stdout,
        "a,b\n1,\"a\nb\"\n3,c\n5,f\n"
    );
    assert_eq!(job.read("bad.csv"), "line,text\n3,2\n5,\"4,d,e\"\n");
}

#[test]
fn values_may_hold_terminators_on_request() {
    let read = read(&CSV, "x\r\ny,1,2\r\n", "terminators_in_values = true");
    assert_eq!(read, "a,b\n\"x\r\ny\",\"1,2\"\n");
}

#[test]
fn a_collation_gives_the_code_page_unless_the_text_belies_it() {
    let pipeline = reading("f.fmt", "");
    let cyrillic = job(&CSV, "Cyrillic_General_CI_AS", b"1,\xC4\xE0\r\n");
    assert_eq!(cyrillic.run(&pipeline).stdout, "a,b\n1,Да\n");
    // The second byte of this character is `|`.
    let japanese = job(
        &[r#"SQLCHAR 0 0 "|""#, CSV[1]],
        "Japanese_CI_AS",
        b"\x83\x7C|1\r\n",
    );
    assert_eq!(japanese.run(&pipeline).stdout, "a,b\nポ,1\n");
    let utf8 = job(&CSV, "SQL_Latin1_General_CP1_CI_AS", "1,Zoë\r\n");
    utf8.fails(&pipeline, &["line 1", "`encoding`"]);
    assert_eq!(
        utf8.run(&reading("f.fmt", "encoding = 'utf-8'")).stdout,
        "a,b\n1,Zoë\n"
    );
}

#[test]
fn fixed_fields_lose_their_padding() {
    let fields = [r#"SQLCHAR 0 3 """#, r#"SQLNCHAR 0 6 """#];
    let data = [&b"7  "[..], &utf16("ë  "), b"   ", &utf16("abc")].concat();
    assert_eq!(read(&fields, data, ""), "a,b\n7,ë\n,abc\n");
}

#[test]
fn native_data_that_is_cut_off_is_an_error() {
    let job = job(
        &[r#"SQLINT 0 4 """#, r#"SQLCHAR 2 9 """#],
        "",
        b"\x01\0\0\0\x01\0a\x02\0\0\0\x05\0ab",
    );
    job.fails(
        &reading("f.fmt", ""),
        &["x.dat", "line 2", "`b`", "cut off"],
    );
}

#[test]
fn rows_and_lines_hold_across_parts_and_a_late_date_settles_the_early_ones() {
    let filler = "x".repeat(500);
    let data = format!("01/02/2024,{filler}\r\n").repeat(1500) + "25/02/2024,y\r\nnever,z\r\n";
    let job = job(&CSV, "", data);
    for keys in ["", "terminators_in_values = true"] {
        let pipeline = reading("f.fmt", &format!("columns = ['a date']\n{keys}")) + REJECTS;
        let dates = "a\n".to_owned() + &"2024-02-01\n".repeat(1500) + "2024-02-25\n";
        assert_eq!(job.run(&pipeline).stdout, dates);
        assert_eq!(job.read("bad.csv"), "line,text\n1502,\"never,z\"\n");
    }
}

#[test]
fn a_mistake_in_a_format_file_names_its_line() {
    let job = job(&[r#"SQLCHAR 0 0 ",""#, r#"SQLWHAT 0 0 "\n""#], "", "1,2\n");
    job.fails(&reading("f.fmt", ""), &["f.fmt", "line 4", "SQLWHAT"]);
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    let pipeline = reading("f.fmt", "");
    job(&CSV, "", utf16("1,x\r\n2,y\r\n")).fails(&pipeline, &["UTF-16"]);
    job(&CSV, "", b"\x1f\x8b\x08\0,\xd4\r\n").fails(&pipeline, &["gzip"]);
}

#[test]
fn dos_code_pages_come_from_the_collation_or_the_key() {
    let job = job(&CSV, "SQL_Latin1_General_CP850_BIN", b"Zo\x89,\x9b\r\n");
    assert_eq!(job.run(&reading("f.fmt", "")).stdout, "a,b\nZoë,ø\n");
    let stated = job.run(&reading("f.fmt", "encoding = 'cp437'"));
    assert_eq!(stated.stdout, "a,b\nZoë,¢\n");
}

#[test]
fn columns_are_at_least_one_and_each_once() {
    let job = job(&CSV, "", "");
    job.refuses(&reading("f.fmt", "columns = []"), &["is empty"]);
    job.fails(
        &reading("f.fmt", "columns = ['a int', 'A text']"),
        &["two columns"],
    );
}
