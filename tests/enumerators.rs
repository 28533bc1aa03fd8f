//! Choosing and ordering items.

use std::fs;
use std::time::Duration;

use crate::job::{DB, Job, PRINT};

fn each(keys: &str) -> String {
    format!("[[task]]\nforeach = {{ {keys} }}\nuse = 'set'\nvalues = {{ seen = '1' }}\n")
}

fn files(keys: &str) -> String {
    each(&format!("use = 'files', folder = 'in', {keys}"))
}

fn numbered(keys: &str) -> String {
    each(&format!("use = 'integer-files', folder = 'in', {keys}"))
}

/// A job with these files in its folder `in`.
fn inbox(names: &[&str]) -> Job {
    let job = Job::new();
    fs::create_dir(job.path("in")).unwrap();
    for name in names {
        job.write(&format!("in/{name}"), name);
    }
    job
}

#[track_caller]
fn listed(job: &Job, pipeline: &str, field: &str) -> Vec<String> {
    let list = job.with(pipeline, &["list", "--field", field]).exits(0);
    list.stdout.lines().map(String::from).collect()
}

/// A flow that prints some fields of an enumerator's items.
fn printing(keys: &str, fields: &str) -> String {
    format!(
        "[[task]]\n[[task.flow]]\n{keys}\n[[task.flow]]\nuse = 'select'\ncolumns = {fields}{PRINT}"
    )
}

#[test]
fn files_come_in_the_natural_order_of_their_paths() {
    let sorted = [
        "2.txt",
        "10.txt",
        "a/b/9.txt",
        "a/z.txt",
        "a9",
        "A10",
        "b/1",
    ];
    let job = inbox(&sorted);
    let paths = listed(&job, &files("recursive = true"), "path");
    assert_eq!(paths, sorted.map(|name| format!("in/{name}")));
    assert_eq!(
        listed(&job, &files(""), "name"),
        ["2.txt", "10.txt", "a9", "A10"]
    );
}

#[test]
fn each_field_tells_of_its_file() {
    let job = inbox(&["north/Sales.csv.gz", "README"]);
    job.touch("in/README", 86_400)
        .touch("in/north/Sales.csv.gz", 60);
    let fields = "['path', 'folder', 'name', 'stem', 'extension', 'size', 'modified']";
    let printed = job.run(&printing(
        "use = 'files'\nfolder = 'in/'\nrecursive = true",
        fields,
    ));
    let rows: Vec<&str> = printed.stdout.lines().skip(1).collect();
    assert!(rows[0].starts_with(
        "in/north/Sales.csv.gz,in/north,Sales.csv.gz,Sales.csv,gz,18,1970-01-01 00:01:00"
    ));
    assert!(rows[1].starts_with("in/README,in,README,README,\"\",6,1970-01-02 00:00:00"));
}

#[test]
fn masks_ignore_case_and_take_brackets_as_they_are() {
    let job = inbox(&["[a] 1.CSV", "a 1.csv", "b.txt", "c.txt.part", "README"]);
    let names = |keys| listed(&job, &files(keys), "name");
    assert_eq!(names("mask = '[a]*.csv'"), ["[a] 1.CSV"]);
    assert_eq!(names("mask = ['*.txt', 'a*', 'b*']"), ["a 1.csv", "b.txt"]);
    assert_eq!(names("mask = '*.*'").len(), 5);
    assert_eq!(names("mask = '*.csv', regex = '^a'"), ["a 1.csv"]);
}

#[test]
fn working_files_of_other_programs_are_counted_and_not_listed() {
    let job = inbox(&[
        "._a.csv",
        "~$a.csv",
        "Thumbs.db",
        ".snapshot/a.csv",
        "a.csv",
        "b.feedmill-tmp",
    ]);
    let names = |keys| listed(&job, &files(keys), "name");
    assert_eq!(names("recursive = true"), ["a.csv"]);
    assert_eq!(names("recursive = true, hidden = true").len(), 5);
    assert_eq!(names("mask = '._*'"), ["._a.csv"]);
    job.run(&files("mask = '*.csv'")).says(&["2 hidden names"]);
}

#[cfg(unix)]
#[test]
fn links_to_files_are_followed_and_linked_folders_are_not() {
    let job = inbox(&["day/a.csv"]);
    for (link, target) in [("b.csv", "day/a.csv"), ("day/up", ".."), ("c.csv", "gone")] {
        std::os::unix::fs::symlink(target, job.path("in").join(link)).unwrap();
    }
    let pipeline = files("recursive = true");
    assert_eq!(
        listed(&job, &pipeline, "path"),
        ["in/b.csv", "in/day/a.csv"]
    );
    assert_eq!(listed(&job, &pipeline, "size"), ["9", "9"]);
    job.run(&pipeline)
        .says(&["1 linked folder", "1 broken link"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_is_listed_and_can_be_read() {
    use std::os::unix::ffi::OsStrExt;
    let job = inbox(&[]);
    let name = std::ffi::OsStr::from_bytes(b"caf\xe9.csv");
    fs::write(job.path("in").join(name), "n\n7\n").unwrap();
    let foreach =
        "foreach = { use = 'files', folder = 'in', mask = 'caf?.csv', where = 'size > 0' }";
    let read = "[[task.flow]]\nuse = 'delimited'\npath = '${item.path}'";
    assert_eq!(
        job.run(&format!("[[task]]\n{foreach}\n{read}{PRINT}"))
            .stdout,
        "n\n7\n"
    );
    job.run(&numbered("")).says(&["1 name", "no integer"]);
}

#[test]
fn a_folder_of_several_parts_gives_each_file_once_in_order() {
    let job = inbox(&[]);
    let names: Vec<String> = (0..4_500).map(|n| format!("{:x<200}{n}", "")).collect();
    for name in &names {
        fs::File::create(job.path("in").join(name)).unwrap();
    }
    assert!(listed(&job, &files("where = 'size == 0'"), "name") == names);
}

#[test]
fn a_wide_tree_gives_each_file_once_in_order() {
    let path = |n: usize| format!("{}/{}/{n}.txt", n / 40, n / 2);
    let paths: Vec<String> = (0..600).map(path).collect();
    let job = inbox(&paths.iter().map(String::as_str).collect::<Vec<_>>());
    let expected: Vec<String> = paths.iter().map(|path| format!("in/{path}")).collect();
    assert!(listed(&job, &files("recursive = true"), "path") == expected);
}

#[test]
fn a_missing_folder_is_an_error_and_an_empty_one_only_on_request() {
    Job::new().fails(&files(""), &["`in` does not exist"]);
    Job::new()
        .write("in", "")
        .fails(&files(""), &["is a file", "`mask`"]);
    inbox(&[]).run(&files(""));
    inbox(&["a.txt"]).fails(
        &files("mask = '*.csv', if_empty = 'fail'"),
        &["no file in `in`"],
    );
}

#[test]
fn a_listing_shows_what_the_run_has_not_committed_yet() {
    let job = inbox(&["a.txt", "b.txt", "c.txt"]);
    let pipeline = "
        [[task]]
        use = 'file'
        action = 'move'
        path = 'in/a.txt'
        to = 'in/new/deep/'
        [[task]]
        use = 'file'
        action = 'delete'
        path = 'in/b.txt'
    ";
    let list = |folder| {
        let keys = format!("use = 'files'\nfolder = '{folder}'\nrecursive = true");
        printing(&keys, "['path', 'size']")
    };
    let printed = job.run(&format!("{pipeline}\n{}{}", list("in"), list("in/new")));
    let rows: Vec<&str> = printed
        .stdout
        .lines()
        .filter(|row| row.starts_with("in/"))
        .collect();
    assert_eq!(
        rows,
        ["in/c.txt,5", "in/new/deep/a.txt,5", "in/new/deep/a.txt,5"]
    );
}

#[test]
fn wrong_keys_are_found_without_the_folder() {
    let job = Job::new();
    job.refuses(&files("mask = 'sub/*.csv'"), &["names, not paths"]);
    job.refuses(
        &files("regex = '*.csv'"),
        &["no regular expression", "`mask`"],
    );
    job.refuses(&numbered("settle = 'soon'"), &["length of time"]);
    job.refuses(&numbered("value = 5"), &["needs a `compare`"]);
    job.refuses(&numbered("compare = '>'"), &["needs a `value`"]);
    job.refuses(
        &numbered("compare = '>', value = 'ten'"),
        &["no integer", "ten"],
    );
    job.refuses(&numbered("exclude = ['7.txt']"), &["7.txt"]);
    job.refuses(&numbered(r"pattern = '(a|b)(\d+)'"), &["(?<number>"]);
}

#[test]
fn numbers_compare_as_numbers() {
    let job = inbox(&["100.txt", "9.txt", "010.txt", "2.csv.gz"]);
    for (compare, numbers) in [
        (">", "100"),
        (">=", "10 100"),
        ("==", "10"),
        ("!=", "2 9 100"),
        ("<=", "2 9 10"),
        ("<", "2 9"),
    ] {
        let pipeline = numbered(&format!("compare = '{compare}', value = 10"));
        assert_eq!(listed(&job, &pipeline, "number").join(" "), numbers);
    }
    assert_eq!(
        listed(&job, &numbered("exclude = [9, 10]"), "number"),
        ["2", "100"]
    );
    assert_eq!(listed(&job, &numbered("exclude = []"), "number").len(), 4);
}

#[test]
fn files_with_one_number_come_in_natural_order() {
    let sorted = ["x_3", "part2_7", "part10_7", "a_8"];
    let pipeline = numbered(r"pattern = '_(\d+)'");
    assert_eq!(listed(&inbox(&sorted), &pipeline, "name"), sorted);
}

#[test]
fn names_without_a_usable_number_are_counted() {
    let job = inbox(&[
        "7.txt",
        "7 - Copy.txt",
        "notes.txt",
        "99999999999999999999.txt",
    ]);
    assert_eq!(listed(&job, &numbered(""), "name"), ["7.txt"]);
    job.run(&numbered(""))
        .says(&["2 names with no integer", "too long"]);
}

#[test]
fn a_pattern_finds_numbers_that_order_files_across_folders() {
    let job = inbox(&["b/x_7", "a/y_12", "a/z_7", "v2_30", "x_-1"]);
    let pipeline = numbered(r"recursive = true, pattern = '(_)(?<number>-?\d+)'");
    let paths = ["in/x_-1", "in/a/z_7", "in/b/x_7", "in/a/y_12", "in/v2_30"];
    assert_eq!(listed(&job, &pipeline, "path"), paths);
}

#[test]
fn a_null_threshold_asks_where_to_start() {
    let job = inbox(&["1.txt", "2.txt", "3.txt"]);
    job.sql("create table done (n int)");
    let pipeline = |highest: &str| {
        format!(
            "{DB}
            [[task]]
            use = 'sql'
            connection = 'db'
            sql = 'select {highest} from done'
            into_value = 'top'
            [[task]]
            use = 'sql'
            connection = 'db'
            sql = 'select 2 union select null'
            into = 'skip'
            [[task]]
            foreach = {{ use = 'integer-files', folder = 'in', compare = '>', value = '${{top}}', exclude = '${{skip}}' }}
            use = 'sql'
            connection = 'db'
            sql = 'insert into done values (${{item.number}})'"
        )
    };
    job.fails(&pipeline("max(n)"), &["NULL", "COALESCE"]);
    job.run(&pipeline("coalesce(max(n), 0)"));
    job.write("in/4.txt", "").run(&pipeline("max(n)"));
    assert_eq!(job.sql("select n from done"), ["1", "3", "4"]);
}

#[test]
fn where_order_and_limit_apply_in_that_order_and_ties_stay_natural() {
    let job = inbox(&["1.a", "2.a", "10.a", "11.a", "12.b"]);
    for (name, seconds) in [
        ("1.a", 1),
        ("2.a", 5),
        ("10.a", 5),
        ("11.a", 9),
        ("12.b", 99),
    ] {
        job.touch(&format!("in/{name}"), seconds);
    }
    let keys = r#"where = 'extension == "a"', order = 'modified desc', limit = 3"#;
    assert_eq!(listed(&job, &files(keys), "name"), ["11.a", "2.a", "10.a"]);
    let keys = "order = ['size desc', 'modified']";
    assert_eq!(
        listed(&job, &files(keys), "stem"),
        ["10", "11", "12", "1", "2"]
    );
}

#[test]
fn lists_tables_queries_and_ranges_give_items() {
    let job = Job::new();
    let items = |top: &str, keys, field| listed(&job, &format!("{top}\n{}", each(keys)), field);
    assert_eq!(
        items("", "use = 'range', start = 9, end = 0, step = -4", "value"),
        ["9", "5", "1"]
    );
    assert_eq!(
        items("", "use = 'variable', in = ['b', 'a']", "value"),
        ["b", "a"]
    );
    let table = "[variables]\nfeeds = [{ name = 'n', rank = 2 }, { name = 's', rank = 1 }]";
    assert_eq!(
        items(
            table,
            "use = 'variable', in = '${feeds}', order = 'rank'",
            "name"
        ),
        ["s", "n"]
    );
    job.sql("create table t as select 1 n union select 2 union select 3");
    let query =
        "use = 'query', connection = 'db', sql = 'select n from t order by n desc', limit = 2";
    assert_eq!(items(DB, query, "n"), ["3", "2"]);
}

const AFTERNOON: &str = "player,status\nAda,injured\nBo,fit\nCy,fit\n";

#[test]
fn the_status_files_example_loads_oldest_first_in_every_way() {
    let job = Job::example("status-files");
    for time in ["7AM", "2PM"] {
        let name = format!("inbox/Status_20170630_{time}.txt");
        job.write("new", job.read(&name));
        fs::rename(job.path("new"), job.path(&name)).unwrap();
        // File times move in steps of some milliseconds.
        std::thread::sleep(Duration::from_millis(30));
    }
    let untouched = || fs::metadata(job.path("inbox")).unwrap().modified().unwrap();
    let before = untouched();
    for way in ["name", "modified", "created", "table", "name", "table"] {
        let run = job.call(&["run", &format!("by-{way}.toml")]).exits(0);
        assert_eq!(run.stdout, AFTERNOON, "by {way}");
    }
    assert_eq!(
        job.sql_on("by-table.db", "select count(*) from staging"),
        ["6"]
    );
    assert_eq!(untouched(), before);
}

#[test]
fn the_status_files_example_keeps_a_history() {
    let job = Job::example("status-files");
    for _ in 0..2 {
        job.call(&["run", "history.toml"]).exits(0);
        let rows = "select player, status, is_current from status order by player, is_current";
        let history = [
            "Ada|fit|0",
            "Ada|injured|1",
            "Bo|injured|0",
            "Bo|fit|1",
            "Cy|fit|1",
        ];
        assert_eq!(job.sql_on("history.db", rows), history);
    }
}
