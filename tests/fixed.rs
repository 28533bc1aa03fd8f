//! `fixed` and `records`.

use crate::delimited::{fails, flow, read, sifted};
use crate::job::{Job, PRINT};

const COLUMNS: &str = r#"columns = [
    { name = "id", type = "int", width = 3 },
    { name = "name", type = "text", width = 5 },
    { name = "paid", type = "decimal(5,2)", width = 5, implied_point = true, overpunch = true },
]"#;

const KINDS: &str = r#"
delimiter = "|"
kinds.batch = { prefix = "B", columns = ["kind text", "number int"] }
kinds.entry = { prefix = "E", carry = ["batch.number"], columns = ["kind text", "note text"] }
kinds.end = { prefix = "END" }
"#;

#[test]
fn widths_count_characters_and_the_last_field_may_be_short() {
    let rows = read(
        "fixed",
        "001Zoë  0012L\r\n  2 Li  45{\r\n003Bo   \r\n",
        COLUMNS,
    )
    .stdout;
    assert_eq!(rows, "id,name,paid\n1,Zoë,-1.23\n2,Li,4.50\n3,Bo,\n");
}

#[test]
fn a_line_that_is_cut_short_or_too_long_is_rejected() {
    let (good, bad) = sifted("fixed", "001Ann  00100  \n002Li\n003Bo   00100x\n", COLUMNS);
    assert_eq!(
        (&*good, &*bad),
        ("1,Ann,1.00\n", "2,002Li\n3,003Bo   00100x\n")
    );
    let lenient = format!("{COLUMNS}\nrequired = 1\nheader = true");
    assert_eq!(
        read("fixed", "ID NAME PAID\n002Li\n", &lenient).stdout,
        "id,name,paid\n2,Li,\n"
    );
    fails(
        "fixed",
        b"001Zo\xEB  00100\n",
        COLUMNS,
        &["line 1", "`encoding`"],
    );
}

#[test]
fn a_column_before_the_last_needs_a_width() {
    Job::new().refuses(
        &(flow("fixed", "columns = ['a int', 'b int']") + PRINT),
        &["`a`", "`width`"],
    );
}

#[test]
fn a_field_is_carried_across_parts() {
    let entries = format!("E|\"{}|\"\n", "x".repeat(200)).repeat(1500);
    let job = Job::new();
    job.write(
        "in.txt",
        format!("B|1\n{entries}B|2\n{entries}E|last\nEND\n"),
    );
    let count = "[[task.flow]]\nuse = 'aggregate'\nfrom = 'in.entry'\nby = ['number']\ncolumns = { n = 'COUNT(note)' }";
    assert_eq!(
        job.run(&(flow("records", KINDS) + count + PRINT)).stdout,
        "number,n\n1,1500\n2,1501\n"
    );
}

#[test]
fn nothing_is_carried_from_a_missing_or_damaged_line() {
    let job = Job::new();
    job.write(
        "in.txt",
        "E|early\nB|1\nE|a\nB|2|3\nE|b\nX\nB|x\nE|c\nB|4\nE|d\n",
    );
    let rest = "[[task.flow]]\nuse = 'write-csv'\nname = 'good'\nfrom = 'in.entry'\npath = 'good.csv'\n\
                [[task.flow]]\nuse = 'select'\nfrom = 'in.rejects'\ncolumns = ['line']";
    assert_eq!(
        job.run(&(flow("records", KINDS) + rest + PRINT)).stdout,
        "line\n1\n4\n5\n6\n7\n8\n"
    );
    assert_eq!(job.read("good.csv"), "kind,note,number\nE,a,1\nE,d,4\n");
}

#[test]
fn the_trailer_example_loads_nothing_unless_the_file_adds_up() {
    let job = Job::example("trailer-check");
    let whole = job.read("payments.txt");
    let without = |start| {
        whole
            .split_inclusive('\n')
            .filter(|line| !line.starts_with(start))
            .collect::<String>()
    };
    for damaged in [
        without("D000102"),
        without("T"),
        whole.replace("420E", "421E"),
    ] {
        job.write("payments.txt", damaged)
            .call(&["run", "pipeline.toml"])
            .exits(1)
            .says(&["do not match"]);
        assert!(
            job.sql_on(
                "books.db",
                "select 1 from sqlite_master where name = 'payments'"
            )
            .is_empty()
        );
    }
    job.write("payments.txt", whole)
        .call(&["run", "pipeline.toml"])
        .exits(0);
    let last = job.sql_on(
        "books.db",
        "select day, branch, amount + 0.0 from payments where id = 103",
    );
    assert_eq!(last, ["2024-03-05|NORTH BRANCH|-15"]);
}

#[test]
fn a_line_of_delimiters_is_blank_among_records() {
    let keys = "delimiter = ';'\nkinds.e = { prefix = 'E', columns = ['k text', 'n int'] }";
    let pipeline = format!("{}{PRINT}from = 'in.e'", flow("records", keys));
    let done = Job::new().write("in.txt", "E;1\n; ;\nE;2\n").run(&pipeline);
    assert_eq!(done.says(&["1 blank"]).stdout, "k,n\nE,1\nE,2\n");
}
