//! Workbooks, raw files, and flat files of every form.

use super::*;

const NUMBER: &str = r#"dataType="r8""#;

fn workbook(path: &str) -> String {
    let text = format!(
        "Provider=Microsoft.ACE.OLEDB.12.0;Data Source={path};Extended Properties=\"Excel 12.0 XML;HDR=YES\";"
    );
    manager(
        "book",
        "EXCEL",
        &format!(r#"DTS:ConnectionString="{}""#, escaped(&text)),
    )
}

fn source(class: &str, connection: &str, settings: &[(&str, &str)], columns: &[String]) -> String {
    component(
        "read",
        class,
        connection,
        settings,
        &[],
        &[port("output", "rows", "", columns)],
    )
}

fn load(source: String, columns: &[String]) -> String {
    flow(&[source, destination("t", columns)], &[("rows", "t")])
}

#[test]
fn a_sheet_is_read_by_its_names_its_range_or_by_position() {
    let (by_name, by_position) = (
        [plain("name", TEXT), plain("id", NUMBER)],
        [plain("id", NUMBER), plain("name", TEXT), plain("F3", TEXT)],
    );
    for (mode, key, table, columns, rows) in [
        (
            "0",
            "OpenRowset",
            "'Data$'",
            &by_name[..],
            &["a|1", "b|2"][..],
        ),
        (
            "2",
            "SqlCommand",
            "SELECT * FROM [Data$B2:C3]",
            &by_name,
            &["a|1"],
        ),
        (
            "0",
            "OpenRowset",
            "Data$",
            &by_position,
            &["1|a|x", "2|b|NULL"],
        ),
    ] {
        let job = crate::excel::job("\n|id|name\n|1|a|x\n|2|b");
        let read = source(
            "ExcelSource",
            "book",
            &[("AccessMode", mode), (key, table)],
            columns,
        );
        run(&job, &flows(&workbook("in.xlsx"), &[load(read, columns)])).exits(0);
        assert_eq!(job.sql("select * from t"), rows);
    }
}

#[test]
fn a_cell_that_is_too_long_takes_the_error_output() {
    let job = crate::excel::job("name\nshort\ntoo long");
    let columns = [plain(
        "name",
        &format!(r#"{TEXT} truncationRowDisposition="RedirectRow""#),
    )];
    let copies = [column("copy", "name", r#"dataType="nText""#, &[])];
    let outputs = [
        port("output", "rows", "", &columns),
        port("output", "errors", r#"isErrorOut="true""#, &copies),
    ];
    let components = [
        component(
            "read",
            "ExcelSource",
            "book",
            &[("OpenRowset", "Data$")],
            &[],
            &outputs,
        ),
        destination("t", &columns),
        destination("bad", &copies),
    ];
    let both = flow(&components, &[("rows", "t"), ("errors", "bad")]);
    run(&job, &flows(&workbook("in.xlsx"), &[both])).exits(0);
    assert_eq!(
        [job.sql("select * from t"), job.sql("select * from bad")],
        [["short"], ["too long"]]
    );
}

fn write(class: &str, connection: &str, settings: &[(&str, &str)]) -> String {
    let columns = [plain("id", INT), plain("name", TEXT)];
    let components = [
        query("source", "select 7 as id, 'a;b' as name", &columns),
        step("write", class, connection, settings, &columns, &[]),
    ];
    flow(&components, &[("source", "write")])
}

#[test]
fn rows_go_under_those_of_a_sheet() {
    let (job, columns) = (
        crate::excel::job("name|id\nold|1"),
        [plain("id", NUMBER), plain("name", TEXT)],
    );
    let sheet = [("OpenRowset", "Data$")];
    let both = [
        write("ExcelDestination", "book", &sheet),
        load(source("ExcelSource", "book", &sheet, &columns), &columns),
    ];
    run(&job, &flows(&workbook("in.xlsx"), &both)).exits(0);
    assert_eq!(job.sql("select * from t"), ["1|old", "7|a;b"]);
    let old = super::super::import(&Job::new(), &flows(&workbook("in.xls"), &both), &[]);
    assert!(old.exits(1).stdout.contains(".xlsx"));
}

#[test]
fn a_raw_file_carries_rows_from_one_flow_to_the_next() {
    let (job, columns, file) = (
        Job::new(),
        [plain("name", TEXT)],
        [("FileName", "rows.raw")],
    );
    let both = [
        write("RawDestination", "", &file),
        load(source("RawSource", "", &file, &columns), &columns),
    ];
    run(&job, &flows("", &both)).exits(0);
    assert_eq!(job.sql("select * from t"), ["a;b"]);
}

#[test]
fn import_column_reads_the_file_that_each_row_names() {
    let job = Job::new();
    let path = [column(
        "path",
        "path",
        TEXT,
        &[("FileDataColumnID", "#{picture}")],
    )];
    let picture = [plain("picture", r#"dataType="image""#)];
    let components = [
        query("source", "select 'a.png' as path", &path),
        step("get", "Inserter", "", &[], &path, &picture),
        destination("t", &picture),
    ];
    runs(
        job.write("a.png", "PNG"),
        &components,
        &[("source", "get"), ("get out", "t")],
    );
    assert_eq!(job.sql("select quote(picture) from t"), ["X'504E47'"]);
}

fn file() -> String {
    flat_file(r#""f.txt""#, 1033, &["id", "name"])
}

fn fixed() -> String {
    file().replace(r#"DTS:ColumnDelimiter="_x003B_""#, r#"DTS:ColumnWidth="3""#)
}

fn quoted() -> String {
    let file = file().replace("_x003C_none_x003E_", "_x0022_");
    file.replace(r#""name""#, r#""name" DTS:TextQualified="True""#)
}

#[test]
fn a_flat_file_is_appended_to_and_has_its_title_widths_and_quotes() {
    for (connection, settings, twice) in [
        (
            file(),
            [("Overwrite", "false"), ("Header", "")],
            "id;name\r\n7;a;b\r\n7;a;b\r\n",
        ),
        (
            fixed(),
            [("Overwrite", "true"), ("Header", "Sales")],
            "Sales\r\nid name\r\n7  a;b\r\n",
        ),
        (
            quoted(),
            [("Overwrite", "true"), ("Header", "")],
            "id;\"name\"\r\n7;\"a;b\"\r\n",
        ),
    ] {
        let (job, text) = (
            prepared("create table t (n)"),
            flows(
                &connection,
                &[write("FlatFileDestination", "file", &settings)],
            ),
        );
        run(&job, &text).exits(0);
        run(&job, &text).exits(0);
        assert_eq!(job.read("f.txt"), twice);
    }
}

#[test]
fn each_round_of_a_loop_overwrites_the_file() {
    let job = prepared("create table t (n)");
    let body = list(
        "DTS:Executables",
        &[write(
            "FlatFileDestination",
            "file",
            &[("Overwrite", "true")],
        )],
    );
    let rounds = r#"DTS:EvalExpression="@i &lt; 3" DTS:AssignExpression="@i = @i + 1""#;
    let text = package(&[
        list("DTS:ConnectionManagers", &[database(TRUSTED), file()]),
        list("DTS:Variables", &[variable("i", 3, "0", "")]),
        list(
            "DTS:Executables",
            &[executable("loop", "STOCK:FORLOOP", rounds, &body)],
        ),
    ]);
    run(&job, &text).exits(0);
    assert_eq!(job.read("f.txt"), "id;name\r\n7;a;b\r\n");
}

#[test]
fn fixed_widths_keep_their_padding_and_empty_quotes_are_null() {
    let columns = [plain("id", TEXT), plain("name", TEXT)];
    for (connection, content, row) in [
        (fixed(), "title\n 7 a \n", "' 7 '|'a '"),
        (quoted(), "title\n7;\"\"\n", "'7'|NULL"),
    ] {
        let (job, read) = (
            Job::new(),
            source(
                "FlatFileSource",
                "file",
                &[("RetainNulls", "true")],
                &columns,
            ),
        );
        run(
            job.write("f.txt", content),
            &flows(&connection, &[load(read, &columns)]),
        )
        .exits(0);
        assert_eq!(job.sql("select quote(id), quote(name) from t"), [row]);
    }
}
