//! `parquet` and `write-parquet`.

use std::sync::Arc;

use parquet::data_type::{Int32Type, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::job::{Job, PRINT};

/// A column of each type, and rows with the ends of their ranges.
pub const COLUMNS: &str = "['b bool', 't tinyint', 's smallint', 'i int not null', 'g bigint', \
    'r real', 'f float', 'd decimal(9,2)', 'm money', 'x text', 'day date', 'at time', \
    'ts timestamp', 'tz timestamptz', 'u uuid', 'y bytes']";
pub const ROWS: &str = "b,t,s,i,g,r,f,d,m,x,day,at,ts,tz,u,y\n\
    true,255,-32768,-2147483648,9223372036854775807,1.5,1e300,-9999999.99,922337203685477.5807,Zoë 😀,\
    0001-01-01,23:59:59.999999,9999-12-31 23:59:59.999999,1969-12-31 23:59:59.5+00:00,\
    00112233-4455-6677-8899-aabbccddeeff,0x00FF\n\
    ,,,0,,,,,,,,,,,,\n\
    false,0,1,2147483647,-9223372036854775808,-0.25,0.1,0.01,-0.0001,\"\",\
    9999-12-31,00:00:00,0001-01-01 00:00:00,2024-01-02 03:04:05+00:00,\
    ffffffff-ffff-ffff-ffff-ffffffffffff,0x\n";

fn writing(columns: &str, keys: &str) -> String {
    format!(
        "[[task]]\n[[task.flow]]\nuse = 'delimited'\npath = 'in.csv'\ncolumns = {columns}\n\
         [[task.flow]]\nuse = 'write-parquet'\npath = 'x.parquet'\n{keys}\n"
    )
}

fn reading(keys: &str) -> String {
    format!("[[task]]\n[[task.flow]]\nuse = 'parquet'\npath = 'x.parquet'\n{keys}\n{PRINT}")
}

#[test]
fn every_type_reads_back_under_each_compression() {
    for codec in ["snappy", "zstd", "gzip", "none"] {
        let pipeline = writing(COLUMNS, &format!("compression = '{codec}'")) + &reading("");
        assert_eq!(Job::new().write("in.csv", ROWS).run(&pipeline).stdout, ROWS);
    }
}

#[test]
fn a_seventh_digit_is_never_dropped_unasked() {
    let job = Job::new();
    job.write("in.csv", "at\n2024-01-02 03:04:05.1234567\n");
    let pipeline = |keys| writing("['at timestamp']", keys) + &reading("");
    job.fails(&pipeline(""), &["line 2", "`at`", "time_unit"]);
    assert!(
        job.run(&pipeline("time_unit = 'ns'"))
            .stdout
            .ends_with(".1234567\n")
    );
    assert!(
        job.run(&pipeline("truncate_times = true"))
            .stdout
            .ends_with(".123456\n")
    );
}

#[test]
fn columns_match_by_name_and_a_value_that_does_not_fit_is_a_reject() {
    let job = Job::new();
    job.write("in.csv", "a,b,c\n1,x,7\n300,y,8\n")
        .run(&writing("['a int', 'b text', 'c int']", ""));
    let pipeline = reading("columns = ['B text', 'a tinyint']");
    job.fails(&pipeline, &["x.parquet", "line 2", "`a`", "300"]);
    let rejects = "[[task.flow]]\nuse = 'write-csv'\nname = 'bad'\nfrom = 'parquet.rejects'\npath = 'bad.csv'";
    assert_eq!(
        job.run(&(pipeline + rejects)).says(&["not read: c"]).stdout,
        "B,a\nx,1\n"
    );
    assert!(job.read("bad.csv").ends_with(",\"y,300\"\n"));
}

fn looping(task_keys: &str, after: &str) -> String {
    format!(
        "[[task]]\nforeach = {{ use = 'files', folder = 'in' }}\n{task_keys}\n[[task.task]]\n\
         [[task.task.flow]]\nuse = 'delimited'\npath = '${{item.path}}'\ncolumns = ['n int']\n\
         [[task.task.flow]]\nuse = 'write-parquet'\npath = 'x.parquet'\n{after}"
    )
}

fn three_files() -> Job {
    let job = Job::new();
    job.write("in/1.csv", "n\n1\n")
        .write("in/2.csv", "n\n2\n")
        .write("in/3.csv", "n\n3\n");
    job
}

#[test]
fn an_undone_item_leaves_no_rows() {
    let check = "[[task.task]]\nuse = 'assert'\nthat = 'item.stem != \"2\"'\nmessage = 'no'";
    let job = three_files();
    job.fails(&looping("on_error = 'continue'", check), &["no"]);
    assert_eq!(job.run(&reading("")).stdout, "n\n1\n3\n");
}

#[test]
fn a_file_grows_across_commits() {
    let commit = "[[task.task]]\nuse = 'set'\nvalues = { x = '1' }\ncommit = true";
    let job = three_files();
    job.run(&looping("", commit));
    assert_eq!(job.run(&reading("")).stdout, "n\n1\n2\n3\n");
}

#[test]
fn a_cut_off_file_is_named_as_such() {
    let job = Job::new();
    job.write("in.csv", "a\n1\n").run(&writing("['a int']", ""));
    let bytes = std::fs::read(job.path("x.parquet")).unwrap();
    job.write("x.parquet", &bytes[..bytes.len() - 9])
        .fails(&reading(""), &["x.parquet", "cut off"]);
}

#[test]
fn a_list_is_refused_unless_it_is_left_out_and_int96_keeps_its_range() {
    let schema = parse_message_type("message m { required int96 until; repeated int32 tags; }");
    let (schema, mut bytes) = (Arc::new(schema.unwrap()), Vec::new());
    let mut file = SerializedFileWriter::new(&mut bytes, schema, Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let last_day = Int96::from(vec![100, 0, 5_373_484]);
    column
        .typed::<Int96Type>()
        .write_batch(&[last_day], None, None)
        .unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column
        .typed::<Int32Type>()
        .write_batch(&[1], Some(&[1]), Some(&[0]))
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.close().unwrap();

    let job = Job::new();
    job.write("x.parquet", bytes);
    job.fails(&reading(""), &["`tags`", "a list", "`columns`"]);
    let read = job.run(&reading("columns = ['until timestamp']")).stdout;
    assert_eq!(read, "until\n9999-12-31 00:00:00.0000001\n");
}

#[test]
fn repeated_text_reads_back_from_its_dictionary() {
    let rows = "n,t\n".to_owned()
        + &"1,Zoë\n2,\n3,\"\"\n4,longer than thirty-two bytes as it is\n".repeat(50);
    let pipeline = writing("['n int', 't text']", "") + &reading("");
    assert_eq!(
        Job::new().write("in.csv", &rows).run(&pipeline).stdout,
        rows
    );
}

#[test]
fn stages_that_take_a_dictionary_see_only_the_entries_that_rows_have() {
    let rows = "n,t\n".to_owned() + &"1,a\n2,\n3,m\n4,k\n5,z\n".repeat(50);
    let job = Job::new();
    job.write("in.csv", rows)
        .run(&writing("['n int', 't text']", ""));
    let aggregate = |keys: &str| job.run(&reading(&format!("[[task.flow]]\n{keys}"))).stdout;
    let totals =
        "use = 'aggregate'\ncolumns = { least = 'MIN(t)', most = 'MAX(t)', n = 'COUNT(u)' }";
    let copy = "use = 'derive'\ncolumns = { u = 't' }\n[[task.flow]]\n";
    assert_eq!(
        aggregate(&format!("{copy}{totals}")),
        "least,most,n\na,z,200\n"
    );
    let some = "use = 'distinct'\nby = ['t']\n[[task.flow]]\nuse = 'filter'\nwhere = 'n > 1 && n < 5'\n[[task.flow]]\n";
    assert_eq!(
        aggregate(&format!("{some}{copy}{totals}")),
        "least,most,n\nk,m,2\n"
    );
    assert_eq!(
        aggregate("use = 'aggregate'\nby = 't'\ncolumns = { most = 'MAX(t)' }"),
        "t,most\na,a\n,\nm,m\nk,k\nz,z\n"
    );
}

#[test]
fn a_column_that_only_a_later_file_has_is_not_dropped_unasked() {
    let job = Job::new();
    job.write("in.csv", "n,t\n1,a\n");
    job.run(&writing("['n int']", "").replace("x.parquet", "w.parquet"));
    job.run(&writing("['n int', 't text']", ""));
    let both = |keys| reading(keys).replace("'x.parquet'", "['w.parquet', 'x.parquet']");
    job.fails(&both(""), &["x.parquet", "the first file lacks: t"]);
    assert_eq!(job.run(&both("columns = ['n int']")).stdout, "n\n1\n1\n");
}
