//! `write-csv`.

use crate::job::Job;

/// Reads `in.csv` as text, and writes it with `keys`.
fn copying(keys: &str) -> String {
    format!(
        "[[task]]\n[[task.flow]]\nuse = 'delimited'\npath = 'in.csv'\ndelimiter = ','\n\
         [[task.flow]]\nuse = 'write-csv'\n{keys}\n"
    )
}

fn printed(content: &str, keys: &str) -> String {
    let pipeline = copying(&format!("path = '-'\n{keys}"));
    Job::new().write("in.csv", content).run(&pipeline).stdout
}

const LOOP: &str = "[[task]]\nforeach = { use = 'files', folder = 'in' }\n\
    [[task.flow]]\nuse = 'delimited'\npath = '${item.path}'\n\
    [[task.flow]]\nuse = 'write-csv'\npath = 'all.csv'\n";

#[test]
fn only_what_needs_quotes_gets_them() {
    let rows = "a,\"b,c\"\n\"\",\n\"x\"\"y\",\"two\nlines\"\nplain,a;b\n";
    assert_eq!(printed(rows, ""), rows);
}

#[test]
fn a_value_that_looks_like_null_or_starts_a_delimiter_is_quoted() {
    let keys = "delimiter = '||'\nnull = 'NULL'\nrow_end = \"\\r\\n\"\nheader = false";
    assert_eq!(
        printed("a,b\nNULL,\nx|,y|z\n", keys),
        "\"NULL\"||NULL\r\n\"x|\"||y|z\r\n"
    );
}

#[test]
fn with_no_quote_a_value_that_would_split_is_an_error() {
    let pipeline = copying("path = 'out.csv'\nquote = ''");
    let job = Job::new();
    job.write("in.csv", "a,b\n1,2\n3,\"x,y\"\n")
        .fails(&pipeline, &["line 3", "`b`", "x,y"]);
    assert!(!job.path("out.csv").exists());
}

#[test]
fn formulas_are_defused_only_on_request() {
    let rows = "a,b\n=1+1,@x\n";
    assert_eq!(printed(rows, ""), rows);
    assert_eq!(printed(rows, "defuse_formulas = true"), "a,b\n'=1+1,'@x\n");
}

#[test]
fn a_file_with_no_rows_has_its_header() {
    assert_eq!(printed("a,b\n", ""), "a,b\n");
}

#[test]
fn each_encoding_has_its_usual_mark() {
    for (keys, bytes) in [
        ("encoding = 'utf-16'", &b"\xFF\xFEa\0\n\0\xEB\0\n\0"[..]),
        ("encoding = 'windows-1252'", b"a\n\xEB\n"),
        ("bom = true", b"\xEF\xBB\xBFa\n\xC3\xAB\n"),
    ] {
        let job = Job::new();
        job.write("in.csv", "a\në\n")
            .run(&copying(&format!("path = 'out.csv'\n{keys}")));
        assert_eq!(std::fs::read(job.path("out.csv")).unwrap(), bytes);
    }
}

#[test]
fn a_character_that_the_encoding_lacks_is_an_error() {
    let pipeline = copying("path = 'out.csv'\nencoding = 'latin1'");
    Job::new()
        .write("in.csv", "a\nok\n5 €\n")
        .fails(&pipeline, &["line 3", "`a`", "€"]);
}

#[test]
fn a_packed_file_reads_back() {
    for name in ["out.csv.gz", "out.csv.zst"] {
        let back = copying("path = '-'").replace("in.csv", name);
        let pipeline = copying(&format!("path = '{name}'")) + &back;
        let rows = "a,b\n1,2\n";
        assert_eq!(Job::new().write("in.csv", rows).run(&pipeline).stdout, rows);
    }
}

#[test]
fn the_items_of_a_loop_share_one_header() {
    let job = Job::new();
    job.write("in/1.csv", "")
        .write("in/2.csv", "a,b\n1,2\n")
        .write("in/3.csv", "A,B\n3,4\n");
    job.run(LOOP);
    assert_eq!(job.read("all.csv"), "a,b\n1,2\n3,4\n");
}

#[test]
fn an_item_with_other_columns_is_refused() {
    let job = Job::new();
    job.write("in/1.csv", "a,b\n1,2\n")
        .write("in/2.csv", "b,a\n4,3\n");
    job.fails(LOOP, &["all.csv", "b, a"]);
}

const APPEND: &str = "path = 'all.csv'\nappend = true\n";

#[test]
fn appended_rows_follow_the_last_line_under_one_header() {
    let job = Job::new();
    job.write("in.csv", "a,b\n1,2\n").run(&copying(APPEND));
    job.run(&copying(APPEND).repeat(2));
    assert_eq!(job.read("all.csv"), "a,b\n1,2\n1,2\n1,2\n");
    job.write("all.csv", "\u{feff}a,b\n8,9")
        .run(&copying(APPEND));
    assert_eq!(job.read("all.csv"), "\u{feff}a,b\n8,9\n1,2\n");
    job.write("all.csv", "b,a\n")
        .fails(&copying(APPEND), &["all.csv", "columns"]);
}

#[test]
fn rows_are_not_appended_under_a_longer_header_or_in_another_encoding() {
    let job = Job::new();
    let titled = copying(&format!("{APPEND}title = 'June'"));
    job.write("in.csv", "a,b\n1,2\n")
        .write("all.csv", "May\nid,a,b\n");
    job.fails(&titled, &["all.csv", "columns"]);
    job.write("all.csv", "May\na,b\n").run(&titled);
    assert_eq!(job.read("all.csv"), "May\na,b\n1,2\n");
    job.write("all.csv", b"\xff\xfe1\0\n\0");
    job.fails(
        &copying(&format!("{APPEND}header = false")),
        &["all.csv", "`encoding`"],
    );
}

#[test]
fn a_run_that_fails_appends_nothing() {
    let job = Job::new();
    job.write("in.csv", "a\n1\n").write("all.csv", "a\n0\n");
    job.fails(
        &(copying(APPEND) + "[[task]]\nuse = 'assert'\nthat = 'FALSE'"),
        &[],
    );
    assert_eq!(job.read("all.csv"), "a\n0\n");
}

#[test]
fn under_once_each_item_is_appended_once() {
    let job = Job::new();
    let each = LOOP.replace(
        "'in' }",
        "'in' }\nonce = 'all'\nledger = 'db'\non_error = 'continue'",
    );
    let pipeline = format!("{}{each}append = true", crate::job::DB);
    job.write("in/1.csv", "a\n1\n").run(&pipeline);
    job.write("in/2.csv", "b\n2\n")
        .write("in/3.csv", "a\n3\n")
        .fails(&pipeline, &["columns"]);
    job.write("in/2.csv", "a\n2\n").run(&pipeline);
    assert_eq!(job.read("all.csv"), "a\n1\n3\n2\n");
}

#[test]
fn a_file_that_each_item_moves_away_is_begun_anew() {
    let job = Job::new();
    job.write("in/1.csv", "a\n1\n").write("in/2.csv", "a\n2\n");
    let each = LOOP
        .replacen("[[task.flow]]", "[[task.task]]\n[[task.flow]]", 1)
        .replace("task.flow", "task.task.flow");
    job.run(&(each + "[[task.task]]\nuse = 'file'\naction = 'move'\npath = 'all.csv'\nto = 'out/${item.name}'"));
    assert_eq!(
        [job.read("out/1.csv"), job.read("out/2.csv")],
        ["a\n1\n", "a\n2\n"]
    );
}

#[test]
fn a_title_comes_first_and_chosen_columns_always_have_quotes() {
    let keys = "title = 'Sales, May'\nalways_quote = ['b']";
    assert_eq!(
        printed("a,b\n1,x\n2,\n", keys),
        "Sales, May\na,\"b\"\n1,\"x\"\n2,\n"
    );
    assert_eq!(
        printed("a\n\"1,2\"\n", "quote = ''\nverbatim = true"),
        "a\n1,2\n"
    );
}

#[test]
fn fixed_widths_are_padded_and_never_cut() {
    let job = Job::new();
    let pipeline = "[[task]]\n[[task.flow]]\nuse = 'delimited'\npath = 'in.csv'\ncolumns = ['n int', 'name text', 'm int']\n\
        [[task.flow]]\nuse = 'write-fixed'\npath = '-'\nheader = true\ncolumns = [\
        { name = 'name', width = 3 }, { name = 'n', width = 3 }, { name = 'm', width = 4, align = 'zeros' }]";
    job.write("in.csv", "n,name,m\n1,Zoë,-42\n,a,\n");
    assert_eq!(
        job.run(pipeline).stdout,
        "nam  n   m\nZoë  1-042\na         \n"
    );
    job.write("in.csv", "n,name,m\n1000,a,1\n")
        .fails(pipeline, &["line 2", "`n`", "width"]);
    job.write("in.csv", "n,name,m\n1,\"\n\",1\n")
        .fails(pipeline, &["row end"]);
    job.refuses(
        &pipeline.replace("name = 'm'", "name = 'n'"),
        &["`m` has no place"],
    );
}
