//! `excel`.

use std::io::{Cursor, Write};

use crate::job::{Job, PRINT};

pub fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, content) in files {
        zip.start_file(*name, stored).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Rows of cells between `|`: a number, `'` and text, `@` and a date's serial number, an error,
/// or a formula with no result. Other cells are text.
fn sheet(rows: &str) -> String {
    let cell = |text: &str| match text.split_at_checked(1) {
        None => "<c/>".to_owned(),
        Some(("@", serial)) => format!("<c s='1'><v>{serial}</v></c>"),
        Some(("#", _)) => format!("<c t='e'><v>{text}</v></c>"),
        Some(("=", formula)) => format!("<c><f>{formula}</f></c>"),
        _ if text.parse::<f64>().is_ok() => format!("<c><v>{text}</v></c>"),
        _ => format!(
            "<c t='inlineStr'><is><t>{}</t></is></c>",
            text.trim_start_matches('\'')
        ),
    };
    let row = |row: &str| {
        format!(
            "<row>{}</row>",
            row.split('|').map(cell).collect::<String>()
        )
    };
    format!(
        "<worksheet><sheetData>{}</sheetData></worksheet>",
        rows.lines().map(row).collect::<String>()
    )
}

/// With a workbook whose first sheet has `rows`.
pub fn job(rows: &str) -> Job {
    let link = |id: &str, kind: &str, target: &str| {
        format!(
            "<Relationship Id='{id}' Type='http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}' Target='{target}'/>"
        )
    };
    let links = |links: String| format!("<Relationships>{links}</Relationships>");
    let job = Job::new();
    job.write("in.xlsx", archive(&[
        ("_rels/.rels", &links(link("r", "officeDocument", "xl/workbook.xml"))),
        ("xl/workbook.xml", "<workbook xmlns:r='r'><sheets><sheet name='Data' sheetId='1' r:id='a'/><sheet name='Notes' sheetId='2' r:id='b'/></sheets></workbook>"),
        ("xl/_rels/workbook.xml.rels", &links(link("a", "worksheet", "worksheets/a.xml") + &link("b", "worksheet", "worksheets/b.xml"))),
        ("xl/styles.xml", "<styleSheet><cellXfs><xf numFmtId='0'/><xf numFmtId='22'/></cellXfs></styleSheet>"),
        ("xl/worksheets/a.xml", &sheet(rows)),
        ("xl/worksheets/b.xml", &sheet("note\nhello")),
    ]));
    job
}

fn reading(keys: &str) -> String {
    format!("[[task]]\n[[task.flow]]\nuse = 'excel'\npath = 'in.xlsx'\n{keys}\n{PRINT}")
}

const REPORT: &str =
    "Payments|March\n\n| ID |Paid|Born|Extra\n|1|1.125|@33232|x\n\n|'2|(7,50)|25.12.1990|y\n";

#[test]
fn columns_find_their_header_and_text_is_read_beside_real_values() {
    let keys = "columns = ['born date', 'id int not null', 'paid decimal(6,3)']\ndecimal = ','";
    let outcome = job(REPORT)
        .run(&reading(keys))
        .says(&["Extra", "Notes", "blank"]);
    assert_eq!(
        outcome.stdout,
        "born,id,paid\n1990-12-25,1,1.125\n1990-12-25,2,-7.500\n"
    );
}

#[test]
fn with_no_columns_all_are_text() {
    let rows = "ID,Paid,Born,Extra\n1,1.125,1990-12-25,x\n2,\"(7,50)\",25.12.1990,y\n";
    assert_eq!(job(REPORT).run(&reading("")).stdout, rows);
}

#[test]
fn a_sheet_is_chosen_by_name_or_number() {
    let job = job(REPORT);
    for keys in ["sheet = 'notes'", "sheet = 2"] {
        assert_eq!(job.run(&reading(keys)).stdout, "note\nhello\n");
    }
    job.fails(
        &reading("sheet = 'Nots'\ncolumns = ['a int']"),
        &["in.xlsx", "`Notes`"],
    );
}

#[test]
fn errors_and_missing_results_are_rejects_with_their_row_numbers() {
    let job = job("n|t\n1|a\n#N/A|b\n=A2+1|c\n2.5|d\nTotal|4");
    let pipeline = reading("columns = ['n int', 't text']\nskip_last = 1");
    job.fails(&pipeline, &["in.xlsx", "line 3", "`n`", "#N/A", "null"]);
    let rejects = "[[task.flow]]\nuse = 'select'\nfrom = 'excel.rejects'\ncolumns = ['line']\n\
        [[task.flow]]\nuse = 'write-csv'\nname = 'bad'\npath = 'bad.csv'";
    let pipeline = pipeline.replace("skip_last", "null = '#N/A'\nskip_last") + rejects;
    assert_eq!(job.run(&pipeline).stdout, "n,t\n1,a\n,b\n");
    assert_eq!(job.read("bad.csv"), "line\n4\n5\n");
}

#[test]
fn a_missing_column_and_a_file_of_text_are_named() {
    let job = job(REPORT);
    job.fails(
        &reading("columns = ['id int', 'bron date']"),
        &["line 3", "`bron`", "`Born`"],
    );
    job.write("in.xlsx", "id\n1\n").fails(
        &reading("columns = ['id int']"),
        &["in.xlsx", "`delimited`"],
    );
}

#[test]
fn an_open_document_is_known_by_its_content() {
    let row = |cells: [&str; 2]| {
        let cells = cells
            .map(|cell| format!("<table:table-cell office:{cell}/>"))
            .concat();
        format!("<table:table-row>{cells}</table:table-row>")
    };
    let content = format!(
        "<office:document-content><table:table table:name='S'>{}{}</table:table></office:document-content>",
        row(["string-value='day'", "string-value='at'"]),
        row(["date-value='2024-01-02'", "time-value='PT13H30M00S'"]),
    );
    let job = Job::new();
    job.write(
        "in.xlsx",
        archive(&[
            ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
            ("META-INF/manifest.xml", "<manifest/>"),
            ("content.xml", &content),
        ]),
    );
    let read = job
        .run(&reading("columns = ['day date', 'at time']"))
        .stdout;
    assert_eq!(read, "day,at\n2024-01-02,13:30:00\n");
}

#[test]
fn a_guess_takes_its_types_from_the_cells() {
    let job = job("id|zip|paid|born\n1|'00501|1.125|@33232\n2|12345|#N/A|@33233\nTotal||1.125|");
    let pipeline = job
        .call(&["guess", "in.xlsx", "--skip-last", "1"])
        .exits(0)
        .stdout;
    for column in [
        "\"id int\"",
        "\"zip text\"",
        "decimal(18,3)",
        "\"born date\"",
    ] {
        assert!(pipeline.contains(column), "{pipeline}");
    }
    let rows = "id,zip,paid,born\n1,00501,1.125,1990-12-25\n2,12345,,1990-12-26\n";
    assert_eq!(job.run(&pipeline).stdout, rows);
}

#[test]
fn a_header_that_is_not_found_points_to_the_other_sheets() {
    job(REPORT).fails(&reading("columns = ['note text']"), &["`sheet`", "(Notes)"]);
}

#[test]
fn a_range_leaves_out_what_is_around_the_table() {
    let job = job("\n|a|b|note\n|1|2|x\n|3|4\n|total");
    assert_eq!(
        job.run(&reading("range = 'B2:C4'")).stdout,
        "a,b\n1,2\n3,4\n"
    );
    let by_position = "range = 'used'\nheader = false\nskip = 1\ncolumns = ['first text']";
    assert_eq!(
        job.run(&reading(by_position)).stdout,
        "first\n1\n3\ntotal\n"
    );
    job.refuses(&reading("range = 'C1:A2'"), &["no range"]);
}

#[test]
fn a_date_that_has_lost_its_format_is_explained() {
    job("day\n45362").fails(
        &reading("columns = ['day date']"),
        &["line 2", "serial number"],
    );
}
