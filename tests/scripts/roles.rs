//! JavaScript in each of its roles, and what becomes of its errors.

use serde_json::json;

use super::{main, range, read, stage, task, transform, write};
use crate::job::{DB, Job, PRINT};

const N: &str = r#"["n int"]"#;
const X: &str = r#"adds = ["x int"]"#;

#[test]
fn a_task_reads_and_sets_variables_of_every_form() {
    let script = main(
        r#"reads = ["codes"]
           writes = ["count", "doubled", "rows", "unset", "due date"]"#,
        r#"vars.count += vars.codes.length;
           vars.doubled = vars.codes.map((code) => code * 2);
           vars.rows = [{ id: 1, name: "a" }, { id: 2.5 }];
           vars.due = new Date("2024-02-29");"#,
    );
    let set = Job::new().variables(&format!("[variables]\ncodes = [1, 2]\ncount = 5\n{script}"));
    let rows = json!([{"id": 1.0, "name": "a"}, {"id": 2.5, "name": null}]);
    let wanted = json!({
        "codes": [1, 2], "count": 7, "doubled": [2, 4], "rows": rows, "unset": null,
        "due": "2024-02-29",
    });
    assert_eq!(set, wanted);
}

#[test]
fn a_variable_keeps_its_type_where_javascript_has_none_like_it() {
    let script = main(
        r#"writes = ["day"]"#,
        r#"vars.day = vars.day.replace("2024", "2025");"#,
    );
    let year = "[[task]]\nuse = \"set\"\nvalues = { year = 'YEAR(day)' }";
    let set = Job::new().variables(&format!("[variables]\nday = 2024-03-01\n{script}{year}"));
    assert_eq!(set["year"], 2025);
}

#[test]
fn an_enumerator_feeds_a_loop_whose_scripts_start_anew_for_each_item() {
    let each = transform(
        "reads = [\"item.word\"]\nadds = [\"seen text\"]",
        "globalThis.calls = (globalThis.calls ?? 0) + 1; row.seen = vars.item.word + calls;",
    );
    let pipeline = format!(
        r#"[[task]]
        foreach = {{ use = "script", columns = ["word text"], code = "export const rows = () => [{{ word: 'a' }}, {{ word: 'b' }}]" }}
        [[task.flow]]
        use = "range"
        start = 0
        end = 2
        {each}{PRINT}"#
    );
    let printed = Job::new().run(&pipeline).stdout;
    assert_eq!(printed, "value,seen\n0,a1\n1,a2\n0,b1\n1,b2\n");
}

#[test]
fn added_columns_replace_or_follow_and_only_used_ones_cross() {
    let job = Job::new();
    job.write("in.csv", "a,b,c\n1,x,kept\n2,y,too\n");
    let script = transform(
        "uses = [\"b\", \"a\"]\nadds = [\"a text\", \"keys text\", \"unset int\"]",
        "row.a += row.b; row.keys = Object.keys(row).join(' ');",
    );
    let printed = job
        .run(&(read(r#"["a int", "b text", "c text"]"#) + &script + PRINT))
        .stdout;
    let wanted = "a,b,c,keys,unset\n1x,x,kept,b a keys unset,\n2y,y,too,b a keys unset,\n";
    assert_eq!(printed, wanted);
}

#[test]
fn rows_keep_their_order_through_state_and_in_parallel() {
    let code = "let previous; export function transform(row) {
        if (row.twice !== 2 * (previous ? previous.value + 1 : 0)) throw new Error('out of order');
        previous = row;
    }
    export function finish() { vars.last = previous.value; }";
    let twice = transform(
        "name = \"twice\"\nadds = [\"twice int\"]\nparallel = true",
        "row.twice = row.value * 2;",
    );
    let pipeline = range(150_000) + &twice + &stage("writes = [\"last\"]", code);
    assert_eq!(Job::new().variables(&pipeline)["last"], 149_999);
}

#[test]
fn finish_is_called_with_no_rows_too() {
    let code =
        "export function transform() {}\nexport function finish() { emit('total', { n: 0 }); }";
    let script = stage(r#"outputs = { total = ["n int"] }"#, code);
    let pipeline = range(0) + &script + &write("script.total", "-");
    assert_eq!(Job::new().run(&pipeline).stdout, "n\n0\n");
}

#[test]
fn a_script_may_send_far_more_than_its_memory() {
    let script = transform(
        "memory = \"16MiB\"\noutputs = { wide = [\"text text\"] }",
        "emit('wide', { text: globalThis.text ??= 'x'.repeat(20000) });",
    );
    let count = "[[task.flow]]\nuse = \"count\"\nfrom = \"script.wide\"\ninto = \"n\"";
    assert_eq!(
        Job::new().variables(&(range(2500) + &script + count))["n"],
        2500
    );
}

#[test]
fn an_error_names_the_scripts_line_and_the_rows() {
    let job = Job::new();
    job.write("in.csv", "n\n1\n2\n");
    job.write(
        "s.js",
        "\u{feff}export function transform(row) {\r\n  if (row.n == 2) row.n.y.z;\r\n}",
    );
    let script = format!("[[task.flow]]\nuse = \"script\"\nfile = \"s.js\"\n{X}");
    job.fails(
        &(read(N) + &script + PRINT),
        &["in.csv", "line 3", "s.js:2", "TypeError"],
    );
}

#[test]
fn a_row_that_throws_or_does_not_fit_is_rejected_with_all_that_it_emitted() {
    let job = Job::new();
    job.write("in.csv", "n\n1\n2\n3\n4\n");
    let script = transform(
        r#"outputs = { a = ["n int"], b = ["n int not null"] }"#,
        "emit('a', row); if (row.n == 2) throw new Error('two'); emit('b', row.n == 3 ? {} : row);",
    );
    let writes = [("a", "a.csv"), ("b", "b.csv"), ("rejects", "r.csv")];
    let writes = writes.map(|(from, path)| write(&format!("script.{from}"), path));
    job.run(&(read(N) + &script + &writes.concat()));
    assert_eq!([job.read("a.csv"), job.read("b.csv")], ["n\n1\n4\n"; 2]);
    let wanted = "file,line,column,reason,text\n\
        in.csv,3,,line 1 of the script: two,2\n\
        in.csv,4,n,the script: it gave NULL for a column that is `not null`,3\n";
    assert_eq!(job.read("r.csv"), wanted);
}

#[test]
fn a_rejected_row_leaves_the_added_values_of_others_in_place() {
    let script = transform(
        X,
        "if (row.value == 1) throw 'no'; row.x = row.value == 2 ? 0.5 : row.value;",
    );
    let job = Job::new();
    let printed = job
        .run(&(range(4) + &script + PRINT + &write("script.rejects", "r.csv")))
        .stdout;
    assert_eq!(printed, "value,x\n0,0\n3,3\n");
    let rejects = job.read("r.csv");
    assert!(rejects.contains("line 1 of the script: no") && rejects.contains("0.5"));
}

#[test]
fn an_emitted_row_keeps_the_line_that_it_came_from() {
    let job = Job::new();
    job.write("in.csv", "n\n1\n0\n");
    let script = transform(
        r#"outputs = { a = ["n int"] }"#,
        "emit('a', { n: 5 }); emit('a', row);",
    );
    let divide = "[[task.flow]]\nuse = \"derive\"\nfrom = \"script.a\"\ncolumns = { x = '1 / n' }";
    job.fails(&(read(N) + &script + divide + PRINT), &["in.csv", "line 3"]);
}

#[test]
fn work_that_would_be_lost_unnoticed_is_an_error() {
    let outputs = r#"outputs = { a = ["order_id int"] }"#;
    for (keys, body, words) in [
        (X, "row.value = 1;", &["read-only", "`adds`"][..]),
        (X, "row.y = 1;", &["`adds`"]),
        (X, "return { ...row, x: 1 };", &["returns is not used"]),
        (X, "emit('a', {});", &["needs `outputs`"]),
        (X, "Promise.reject(new Error('late'));", &["late"]),
        (outputs, "emit('a', [1]);", &["has none of the columns"]),
        (outputs, "emit('b', {});", &["`b` is not in `outputs`"]),
        (
            outputs,
            "emit('a', { orderId: 1 });",
            &["`orderId`", "`order_id`"],
        ),
    ] {
        Job::new().fails(&(range(1) + &transform(keys, body)), words);
    }
}

#[test]
fn async_functions_run_to_their_end() {
    let code = "const two = await 2; export async function main() { vars.n = two * await 3; }";
    assert_eq!(
        Job::new().variables(&task("writes = [\"n\"]", code))["n"],
        6
    );
    let code = "export const main = () => new Promise(() => {});";
    Job::new().fails(&task("", code), &["waits for a promise"]);
}

#[test]
fn check_finds_mistakes_and_runs_nothing() {
    let job = Job::new();
    job.write("s.js", "export function main() {\n  let = ;\n}");
    let file = |name| format!("[[task]]\nuse = \"script\"\nfile = \"{name}\"");
    for (pipeline, words) in [
        (file("s.js"), &["s.js:2", "SyntaxError"][..]),
        (file("none.js"), &["none.js"]),
        (file("s.cs"), &["`.js` or `.wasm`"]),
        (task("", "function main() {}"), &["does not export `main`"]),
        (task("", "import fs from 'fs';"), &["no modules"]),
        (
            main("reads = [\"nothing\"]", ""),
            &["unknown variable `nothing`"],
        ),
        (
            range(1) + &transform("uses = [\"valeu\"]", ""),
            &["`value`"],
        ),
        (
            range(1) + &stage(X, "export function main() {}"),
            &["`transform`"],
        ),
    ] {
        job.refuses(&pipeline, words);
    }
    job.with(&task("", "for (;;); export function main() {}"), &["check"])
        .exits(0);
}

#[test]
fn an_enumerator_takes_the_keys_of_every_enumerator() {
    let pipeline = r#"[[task]]
        use = "set"
        values = { last = 'item.n' }
        [task.foreach]
        use = "script"
        columns = ["n int"]
        code = "export function* rows() { for (let n = 0; n < 9; n++) yield { n }; }"
        where = "n % 2 == 1"
        order = "n desc"
        limit = 2"#;
    let listed = Job::new().with(pipeline, &["list", "--field", "n"]);
    assert_eq!(listed.exits(0).stdout, "7\n5\n");
}

#[test]
fn small_files_that_share_a_parallel_script_keep_their_own_lines() {
    let job = Job::new();
    for n in 1..=30 {
        job.write(&format!("in/{n}.csv"), format!("n\n0\n{n}\n"));
    }
    let script = transform(
        "reads = [\"bad\"]\nadds = [\"x int\"]\nparallel = true",
        "if (row.n == vars.bad) throw new Error('bad'); row.x = 2 * row.n;",
    );
    let pipeline = format!(
        r#"{DB}[variables]
        bad = 17
        [[task]]
        foreach = {{ use = "files", folder = "in" }}
        once = true
        on_error = "continue"
        [[task.flow]]
        use = "delimited"
        path = "${{item.path}}"
        columns = {N}
        {script}
        [[task.flow]]
        use = "table"
        connection = "db"
        table = "t""#
    );
    job.fails(&pipeline, &["17.csv, line 3", "bad"]);
    assert_eq!(job.sql("select count(*), sum(x) from t"), ["58|896"]);
}

#[test]
fn a_field_with_a_dot_in_its_name_is_apart_from_the_others() {
    let variables = Job::new().variables(
        r#"[variables]
        rows = [{ unit = "kg", "unit.price" = 3 }]
        both = ""
        [[task]]
        foreach = { use = "variable", in = "${rows}" }
        use = "script"
        reads = ["item.unit", "item.unit.price"]
        writes = ["both"]
        code = "export function main() { vars.both = vars.item.unit + vars.item['unit.price']; }""#,
    );
    assert_eq!(variables["both"], "kg3");
}
