//! `delimited`, `ragged` and `lines`.

use std::fmt::Write;

use crate::excel::archive;
use crate::job::{DB, Job, Outcome, PRINT, utf16};

const COLUMNS: &str = r#"columns = ["id int", "name text", "born date", "paid decimal(10,2)"]"#;
const CLEAN: &str = "id,name,born,paid\n1,Zoë,1990-12-25,1234.50\n2,Li,2001-02-03,-7.00\n";
/// Prints the line of each reject, and keeps the sound rows in `good.csv`.
const REJECTS: &str = r#"
[[task.flow]]
use = "write-csv"
name = "good"
path = "good.csv"
[[task.flow]]
use = "select"
from = "in.rejects"
columns = ["line", "text"]
"#;

pub fn flow(reader: &str, keys: &str) -> String {
    format!("[[task]]\n[[task.flow]]\nuse = '{reader}'\nname = 'in'\npath = 'in.txt'\n{keys}\n")
}

#[track_caller]
pub fn read(reader: &str, content: impl AsRef<[u8]>, keys: &str) -> Outcome {
    Job::new()
        .write("in.txt", content)
        .run(&(flow(reader, keys) + PRINT))
}

#[track_caller]
pub fn fails(reader: &str, content: impl AsRef<[u8]>, keys: &str, words: &[&str]) {
    let job = Job::new();
    job.write("in.txt", content)
        .fails(&(flow(reader, keys) + PRINT), words)
        .says(&["in.txt"]);
}

/// The sound rows and the rejects, each without its header.
#[track_caller]
pub fn sifted(reader: &str, content: impl AsRef<[u8]>, keys: &str) -> (String, String) {
    let job = Job::new();
    let rejects = job
        .write("in.txt", content)
        .run(&(flow(reader, keys) + REJECTS + PRINT))
        .stdout;
    let rows = |text: &str| text.split_once('\n').unwrap().1.to_owned();
    (rows(&job.read("good.csv")), rows(&rejects))
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let forms = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', ", "),
        CLEAN.replace("0\n", "0,\n"),
        format!("\u{feff}{}\u{1a}", CLEAN.trim_end()),
        format!("sep=^\n{}", CLEAN.replace(',', "^")),
        format!("\"Payments; March\n\n{};;;\n", CLEAN.replace(',', ";")),
        CLEAN
            .replace("id,name", " ID ,\"Name\"")
            .replace(",Li,", ", \"Li\" ,"),
        CLEAN.replace("id,name", "id\u{200b},\u{200e} name"),
        CLEAN.replace("\n2", "\nid,name,born,paid\n2"),
        "paid|id|born|name\n1.234,50|1|25/12/1990|Zoë\n(7)|2|3/2/2001|Li\n".into(),
    ];
    for form in forms {
        assert_eq!(read("delimited", &form, COLUMNS).stdout, CLEAN, "{form:?}");
    }
    let accent_apart = read("delimited", "Cafe\u{301}\n1\n", "columns = ['Café int']");
    assert_eq!(accent_apart.stdout, "Café\n1\n");
}

#[test]
fn the_help_fits_the_cause() {
    for (row, word) in [
        ("Total:,,,1227.50", "`skip_last`"),
        ("3,Bo,2001-02-03,2.50 EUR", "`derive`"),
        ("3,Bo,2001-02-03,n/a", "`null`"),
        ("3,Bo,2001-02-03,1,,", "spare delimiters"),
    ] {
        fails("delimited", format!("{CLEAN}{row}"), COLUMNS, &[word]);
    }
    fails("ragged", "a,b\n1,\"x\ny\"\n", "", &["only `delimited`"]);
    fails("delimited", "<html>\n<body>", COLUMNS, &["\"<html>\""]);
}

#[test]
fn a_mark_or_a_key_gives_the_encoding() {
    let latin: Vec<u8> = CLEAN.chars().map(|character| character as u8).collect();
    assert_eq!(
        read(
            "delimited",
            utf16(&format!("\u{feff}{CLEAN}")),
            "encoding = 'latin1'"
        )
        .stdout,
        CLEAN
    );
    assert_eq!(
        read("delimited", &latin, "encoding = 'windows-1252'").stdout,
        CLEAN
    );
    fails(
        "delimited",
        &latin,
        COLUMNS,
        &["line 2", "`name`", "`encoding`"],
    );
    fails("delimited", utf16(CLEAN), "", &["UTF-16", "`encoding`"]);
}

#[test]
fn what_is_not_a_row_is_counted_and_what_is_not_read_is_named() {
    let text = "junk\nTitle\n# about\nid,extra\n1,x\n\n,\n# \"note\n2,y\nEND\n\n";
    let done = read(
        "delimited",
        text,
        "columns = ['id int']\nskip = 1\nskip_last = 1\ncomment = '#'",
    );
    assert_eq!(done.stdout, "id\n1\n2\n");
    done.says(&[
        "3 leading",
        "2 blank",
        "1 comment",
        "2 trailing",
        "not read: extra",
    ]);
    assert_eq!(
        read("delimited", "a,b\n\n1,2\n", "keep_blank = true").stdout,
        "a,b\n,\n1,2\n"
    );
}

#[test]
fn with_no_columns_the_shape_shows_the_header_or_the_file_is_refused() {
    for title in [
        "Report\n\n",
        "Report;;\n",
        "Payments, March\n\n",
        "Report\n",
    ] {
        assert_eq!(
            read("delimited", format!("{title}a;b;c\n1;x;2,5\n2;y;3\n"), "").stdout,
            "a,b,c\n1,x,\"2,5\"\n2,y,3\n"
        );
    }
    assert_eq!(
        read("delimited", ",a,a\n1,2,3\n", "").stdout,
        "column1,a,a_2\n1,2,3\n"
    );
    fails(
        "delimited",
        "Report\nname;city\nAnn;Rome\n",
        "",
        &["line 2", "`skip`"],
    );
    fails(
        "delimited",
        "a;b\n1;2\n",
        "delimiter = ','",
        &["`delimiter`", "';'"],
    );
    fails(
        "ragged",
        "a;b\n",
        "delimiter = '|'\nheader = false\ncolumns = ['a text', 'b text']",
        &["';'"],
    );
}

#[test]
fn a_header_that_does_not_fit_is_explained() {
    fails(
        "delimited",
        CLEAN.replace("born", "bron"),
        COLUMNS,
        &["`born`", "`bron`"],
    );
    fails(
        "delimited",
        "1,Li,2001-02-03,1\n",
        COLUMNS,
        &["header = false"],
    );
    fails(
        "delimited",
        format!("7,Bo,2001-02-03,1\n{CLEAN}"),
        COLUMNS,
        &["line 1", "above the header"],
    );
    fails(
        "delimited",
        "id,ID\n1,2\n",
        "columns = ['id int']",
        &["more than once"],
    );
}

#[test]
fn a_stray_quote_loses_only_its_own_row() {
    let keys = "columns = ['a int', 'b text', 'c text']";
    for later in ["3,x,y", "3,\"x\",y", "3,x,5 ft 2\""] {
        let (good, bad) = sifted(
            "delimited",
            format!("a,b,c\n1,\"Bud,7\n2,Ann,8\n{later}\n"),
            keys,
        );
        assert!(good.starts_with("2,Ann,8\n3,x,"), "{good}");
        assert_eq!(bad, "2,\"1,\"\"Bud,7\"\n");
    }
    let (good, bad) = sifted("delimited", "a,b\n1,\"two\nlines\",extra\n2,x\n", "");
    assert_eq!((&*good, &bad[..2]), ("2,x\n", "2,"));
}

#[test]
fn an_unquoted_delimiter_is_not_taken_for_a_closing_one() {
    assert_eq!(
        sifted("delimited", "a,b,c\n1,x,p\n2,Li,Wei,\n3,y,q\n", "").1,
        "3,\"2,Li,Wei,\"\n"
    );
}

#[test]
fn one_reading_holds_across_the_parts_of_a_file() {
    let rows = format!("1.234;03/02/2001;{}\n", "x".repeat(200)).repeat(2500);
    let keys = "columns = ['n decimal(9,3)', 'day date']";
    let output = read(
        "delimited",
        format!("n;day;pad\n{rows}2,5;25/12/1990;x\n"),
        keys,
    )
    .stdout;
    assert_eq!(
        output,
        format!(
            "n,day\n{}2.500,1990-12-25\n",
            "1234.000,2001-02-03\n".repeat(2500)
        )
    );
    fails(
        "delimited",
        format!("n;day;pad\n{rows}"),
        keys,
        &["line 2", "03/02/2001", "`format`"],
    );
}

#[test]
fn lines_are_exact_across_parts_and_quoted_line_breaks() {
    let mut text = String::from("title\r\nn,note\r\n");
    (0..4000).for_each(|n| write!(text, "{n},\"{}\r\n\"\"\"\r\n", "x".repeat(150)).unwrap());
    let keys = "columns = ['n int', 'note text']\nskip_last = 1";
    let (good, bad) = sifted("delimited", text + "bad,x\r\nEND", keys);
    assert_eq!((good.lines().count(), &*bad), (8000, "8003,\"bad,x\"\n"));
}

#[test]
fn small_files_share_a_run_but_not_a_reading_or_a_header() {
    let job = Job::new();
    job.write("in/1.csv", "day,n\n03/02/2001,1\n25/12/1990,2\n")
        .write("in/2.csv", "");
    job.write("in/3.csv", "n;day\n3;03/02/2001\n4;12/25/1990")
        .write("in/4.csv", "day,n\n");
    let pipeline = r#"
        [[task]]
        foreach = { use = "files", folder = "in" }
        [[task.flow]]
        use = "delimited"
        path = "${item.path}"
        columns = ["day date", "n int"]
        file_column = "file"
        line_column = "line""#;
    assert_eq!(
        job.run(&format!("{pipeline}{PRINT}"))
            .stdout
            .replace('\\', "/"),
        "day,n,file,line\n2001-02-03,1,in/1.csv,2\n1990-12-25,2,in/1.csv,3\n\
         2001-03-02,3,in/3.csv,2\n1990-12-25,4,in/3.csv,3\n"
    );
}

#[test]
fn marks_may_be_long_and_escaped() {
    let keys = "delimiter = '|~|'\nrow_end = \"&|\\n\"\nescape = '\\'\nnull = ['\\N']";
    let text = "a|~|b&|\r\nx\ny|~|C:\\dir\\|~|&|\n\\N|~|\"\\\"\"&|\n";
    assert_eq!(
        read("delimited", text, keys).stdout,
        "a,b\n\"x\ny\",C:\\dir|~|\n,\"\"\"\"\n"
    );
    assert_eq!(
        read("delimited", "a,b,c\n-,\"-\",\"\"\n", "null = '-'").stdout,
        "a,b,c\n,-,\"\"\n"
    );
}

#[test]
fn a_row_end_that_the_file_lacks_does_not_make_it_one_row() {
    fails(
        "delimited",
        "a,b\n1,2\n",
        r#"row_end = "\r\n""#,
        &["`row_end`"],
    );
}

#[test]
fn a_column_that_nothing_reads_is_still_checked() {
    let count = "[[task.flow]]\nuse = 'count'\ninto = 'n'\n";
    let job = Job::new();
    job.write("in.txt", CLEAN.replace("02-03", "02-30"));
    job.fails(
        &(flow("delimited", COLUMNS) + count),
        &["line 3", "`born`", "2001-02-30"],
    );
}

#[test]
fn sizes_past_the_limits_are_refused() {
    fails("delimited", "a,".repeat(17_000), "", &["16384"]);
    fails(
        "lines",
        format!("a\n{}", "x".repeat(17 << 20)),
        "",
        &["line 2", "16 MiB"],
    );
}

#[test]
fn mistakes_in_keys_are_found_with_no_data() {
    for (keys, word) in [
        ("delimiter = ''", "1 to 16 bytes"),
        ("encoding = 'klingon'", "unknown encoding"),
        ("date_format = 'dd/MM/yyyy'", "strftime"),
        ("decimal = ','\nthousands = ','", "must differ"),
        ("columns = ['a int', 'A text']", "two columns"),
        ("columns = ['a int']\nrequired = 2", "`required` is 2"),
    ] {
        Job::new().refuses(&(flow("ragged", keys) + PRINT), &[word]);
    }
}

#[test]
fn lines_gives_each_line_as_it_is() {
    assert_eq!(
        read("lines", " a,\"b\r\n\nc", "line_column = 'n'").stdout,
        "line,n\n\" a,\"\"b\",1\nc,3\n"
    );
}

#[test]
fn the_ragged_example_fills_what_is_missing_with_nulls() {
    let job = Job::example("ragged-medical");
    job.call(&["run", "pipeline.toml"]).exits(0);
    let risks = job.sql_on(
        "clinic.db",
        "select risk1, risk2, risk4 from visits where id in (1001, 1004, 1005)",
    );
    assert_eq!(
        risks,
        ["NULL|NULL|NULL", "25000|2724|3051", "NULL|3051|NULL"]
    );
}

#[test]
fn an_empty_file_has_no_rows_whatever_names_its_columns() {
    let job = Job::new();
    for (name, content) in [
        ("1", ""),
        ("2", "id,n\n1,a\n2,b\n"),
        ("3", "\n"),
        ("4", "id,n\n3,c\n"),
    ] {
        job.write(&format!("in/{name}.csv"), content);
    }
    job.write("in/5.csv", "");
    let stages = r#"
[[task]]
foreach = { use = "files", folder = "in" }
flow = [
    { use = "delimited", path = "${item.path}" },
    { use = "derive", columns = { source = "item.name" } },
    { use = "split", cases = { late = 'id != "1"' } },
    { use = "count", from = "split.late", into = "rows" },
    { use = "table", connection = "db", table = "t" },
]"#;
    assert_eq!(job.variables(&format!("{DB}{stages}"))["rows"], 0);
    assert_eq!(job.sql("select * from t"), ["2|b|2.csv", "3|c|4.csv"]);

    let after = |stages: &str| {
        format!("{DB}[[task]]\nflow = [{{ use = 'delimited', path = 'in/1.csv' }}, {stages}]")
    };
    let print = "{ use = 'write-csv', path = '-' }";
    let counted = after(&format!(
        "{{ use = 'aggregate', columns = {{ n = 'COUNT(*)' }} }}, {print}"
    ));
    assert_eq!(job.run(&counted).stdout, "n\n0\n");
    let united = after(
        "{ use = 'delimited', name = 'b', path = ['in/3.csv', 'in/4.csv'] },
        { use = 'sort', from = ['b', 'delimited'], by = 'id' }, { use = 'write-csv', path = '-' }",
    );
    assert_eq!(job.run(&united).stdout, "id,n\n3,c\n");
    job.run(&after(
        "{ use = 'table', connection = 'db', table = 't', mode = 'replace' }",
    ));
    assert_eq!(job.count("t"), 0);
}

#[test]
fn a_join_with_an_empty_file_keeps_what_its_kind_keeps() {
    let job = Job::new();
    job.write("empty.csv", "").write("full.csv", "id,n\n1,a\n");
    for (from, keys, wanted) in [
        ("'full', 'empty'", "how = 'inner'", ""),
        ("'full', 'empty'", "how = 'right'", ""),
        ("'empty', 'full'", "how = 'left'", ""),
        ("'full', 'empty'", "how = 'left'", "id,n\n1,a\n"),
        (
            "'full', 'empty'",
            "how = 'full', add = '[x y] as z'",
            "id,n,z\n1,a,\n",
        ),
        ("'empty', 'full'", "how = 'right'", "id,n\n1,a\n"),
    ] {
        let pipeline = format!(
            "[[task]]\nflow = [
            {{ use = 'delimited', name = 'empty', path = 'empty.csv' }},
            {{ use = 'delimited', name = 'full', path = 'full.csv', columns = ['id int', 'n text'] }},
            {{ use = 'join', from = [{from}], on = 'id', {keys} }},
            {{ use = 'sort', by = 'n' }},
            {{ use = 'write-csv', path = '-' }}]"
        );
        assert_eq!(
            job.run(&pipeline).stdout.trim(),
            wanted.trim(),
            "{pipeline}"
        );
    }
}

#[test]
fn dashes_under_the_header_and_a_joined_files_header_are_no_rows() {
    let printed = read("delimited", "id,name\n--,----\n1,-\n", "").says(&["1 leading line"]);
    assert_eq!(printed.stdout, "id,name\n1,-\n");
    assert_eq!(read("delimited", "a,b\n-,--\n", "").stdout, "a,b\n-,--\n");
    let joined = read("delimited", format!("\u{feff}{CLEAN}").repeat(2), COLUMNS);
    joined.says(&["1 repeated header", "4 rows read"]);
}

#[test]
fn a_file_that_is_not_text_is_named_for_what_it_is() {
    fails(
        "delimited",
        b"PK\x03\x04\x14\0\xdf\n",
        "",
        &["workbook", "`excel`"],
    );
    fails(
        "delimited",
        b"\x1f\x8b\x08\0\xd4\n",
        COLUMNS,
        &["gzip", "`.gz`"],
    );
    fails("lines", b"PAR1\x15\x04", "", &["`parquet`"]);
    fails("lines", b"BZh91AY&SY\x01", "", &["bzip2"]);
    let tar = [&b"a.csv"[..], &[0; 252], b"ustar\x0000"].concat();
    fails("delimited", tar, "", &["tar"]);
}

#[test]
fn an_archive_holds_one_file_besides_hidden_ones() {
    let zipped = |names: &[&str]| {
        let files: Vec<_> = names.iter().map(|name| (*name, CLEAN)).collect();
        let job = Job::new();
        job.write("in.zip", archive(&files));
        let pipeline = flow("delimited", "").replace("in.txt", "in.zip") + PRINT;
        job.with(&pipeline, &["run"])
    };
    let litter = ["day\\", "__MACOSX/._a.csv", "day/Thumbs.db", ".git/HEAD"];
    for names in [&[&litter[..], &["./day/a.csv"]].concat()[..], &[".a.csv"]] {
        assert_eq!(zipped(names).exits(0).stdout, CLEAN);
    }
    zipped(&["a.csv", "b.csv"])
        .exits(1)
        .says(&["a.csv", "b.csv"]);
}

#[test]
fn a_day_that_its_month_lacks_is_not_blamed_on_the_format() {
    for (value, keys) in [
        ("2023-02-29", ""),
        ("31-Apr-2024", ""),
        ("31/02/2024", "date_format = '%d/%m/%Y'"),
    ] {
        let keys = format!("columns = ['day date']\n{keys}");
        fails(
            "delimited",
            format!("day\n{value}\n"),
            &keys,
            &["no such day"],
        );
    }
}

#[test]
fn dos_code_pages_are_read_and_written() {
    let job = Job::new();
    let write = "[[task.flow]]\nuse = 'write-csv'\npath = 'out.csv'\nencoding = 'ibm850'";
    job.write("in.txt", b"a\nZo\x89 \x9b\n")
        .run(&(flow("delimited", "encoding = '437'") + write));
    assert_eq!(
        std::fs::read(job.path("out.csv")).unwrap(),
        b"a\nZo\x89 \xbd\n"
    );
}
