//! The transforms, and the stages that move rows from and into variables.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::job::{DB, Job, PRINT};

/// A flow from stages, each of which is its `use` and then its keys, with ` | ` between them.
fn flow(stages: &[&str]) -> String {
    let stage = |stage: &&str| {
        let (plugin, keys) = stage.split_once(" | ").unwrap_or((stage, ""));
        let keys = keys.replace(" | ", "\n");
        format!("[[task.flow]]\nuse = '{plugin}'\n{keys}\n")
    };
    format!("[[task]]\n{}", stages.iter().map(stage).collect::<String>())
}

#[track_caller]
fn printed(job: &Job, stages: &[&str]) -> String {
    job.run(&(flow(stages) + PRINT)).stdout
}

const SALES: &str = "delimited | name = 'sales' | path = 'sales.csv' \
                     | columns = ['shop text', 'n int', 'price decimal(6,2)']";

fn sales() -> Job {
    let job = Job::new();
    let rows = "shop,n,price\nb,2,0.10\na,0,0.20\n,5,1.00\nb,,0.25\nc,1,\n";
    job.write("sales.csv", rows);
    job
}

#[test]
fn a_range_counts_up_or_down_and_refuses_to_stand_still() {
    let job = Job::new();
    let down = "range | start = 5 | end = -1 | step = -2";
    assert_eq!(printed(&job, &[down]), "value\n5\n3\n1\n");
    job.refuses(&flow(&["range | end = 3 | step = 0"]), &["step of 0"]);
}

#[test]
fn collected_rows_come_back_in_order_with_their_types() {
    let first = flow(&[
        "range | end = 70_000",
        "filter | where = 'value % 30000 == 1'",
        "derive | columns = { half = '(DT_NUMERIC,8,1)(value * 0.5)' }",
        "collect | into = 'kept'",
    ]);
    let second = flow(&["variable | in = '${kept}'"]) + PRINT;
    let rows = Job::new().run(&(first + &second)).stdout;
    assert_eq!(rows, "value,half\n1,0.5\n30001,15000.5\n60001,30000.5\n");
}

#[test]
fn a_count_is_set_anew_for_each_item_even_to_zero() {
    let pipeline = r#"
        [[task]]
        foreach = { use = "variable", in = [3, 0] }
        flow = [{ use = "range", end = "${item.value}" }, { use = "count", into = "n" }]
    "#;
    assert_eq!(Job::new().variables(pipeline)["n"], 0);
}

#[test]
fn derived_columns_see_those_before_them() {
    let derive = "derive | columns = { n = 'n + 1', twice = 'n * 2' }";
    let select = "select | columns = ['twice', 'N as Order Count']";
    let rows = printed(
        &sales(),
        &[SALES, derive, "filter | where = 'n > 1'", select],
    );
    assert_eq!(rows, "twice,Order Count\n6,3\n12,6\n4,2\n");
}

#[test]
fn a_row_that_cannot_be_computed_fails_the_run_even_if_nothing_reads_the_column() {
    let derive = "derive | columns = { share = '10 / n' }";
    let pipeline = flow(&[SALES, derive, "count | into = 'rows'"]);
    sales().fails(&pipeline, &["sales.csv", "line 3", "share", "10 / n"]);
}

#[test]
fn each_stage_with_expressions_rejects_a_failed_row_once() {
    for (stage, kept) in [
        ("derive | columns = { a = '1 / n', b = '2 / n' }", 4),
        ("filter | where = '10 / n > 0'", 3),
        ("sort | by = ['10 / n', '20 / n']", 4),
        ("distinct | by = '10 / n'", 4),
        (
            "aggregate | by = 'shop' | columns = { a = 'SUM(1 / n)' }",
            3,
        ),
    ] {
        let pipeline = flow(&[
            SALES,
            &format!("{stage} | name = 'it'"),
            "count | into = 'kept'",
            "select | from = 'it.rejects' | columns = ['line', 'text']",
            "collect | into = 'bad'",
        ]);
        let variables = sales().variables(&pipeline);
        assert_eq!(variables["kept"], kept, "{stage}");
        let bad = serde_json::json!([{ "line": 3, "text": "a,0,0.20" }]);
        assert_eq!(variables["bad"], bad, "{stage}");
    }
}

#[test]
fn a_case_cannot_fail_a_row_that_an_earlier_case_took() {
    let split = "split | cases = { none = 'n == 0', few = '10 / n > 2' }";
    let rest = "select | from = 'split.default' | columns = ['price']";
    let rows = printed(&sales(), &[SALES, split, rest]);
    assert_eq!(rows, "price\n1.00\n0.25\n");
}

#[test]
fn a_late_case_rejects_the_right_row_when_few_are_left() {
    let pipeline = flow(&[
        "range | end = 100",
        "split | cases = { most = 'value < 95', odd = '6 / (value - 97) > 0' }",
        "count | from = 'split.default' | into = 'rest'",
        "select | from = 'split.rejects' | columns = ['text']",
        "collect | into = 'bad'",
    ]);
    let variables = Job::new().variables(&pipeline);
    assert_eq!(variables["rest"], 2);
    assert_eq!(variables["bad"], serde_json::json!([{ "text": "97" }]));
}

#[test]
fn check_finds_mistakes_in_transforms() {
    let reference = "lookup | in = [{ k = 1, price = 2 }]";
    for (stage, words) in [
        ("filter | where = 'n + 1'", &["true or false"][..]),
        ("select | columns = ['prise']", &["prise", "`price`"]),
        ("select | columns = ['n', 'shop as N']", &["two columns"]),
        ("split | cases = { default = 'TRUE' }", &["two outputs"]),
        ("sort | by = ['prise desc']", &["prise", "price"]),
        ("aggregate | columns = { a = 'SUM(prise)' }", &["`price`"]),
        ("aggregate | columns = { a = 'SUM(shop)' }", &["numbers"]),
        ("aggregate | columns = { a = 'SUM(n) / 2' }", &["derive"]),
        ("aggregate | by = 'n % 2'", &["as name"]),
        ("lookup | on = 'n'", &["`in`", "`sql`"]),
        (&format!("{reference} | on.shop = 'k'"), &["never equal"]),
        (
            &format!("{reference} | on.n = 'k' | add = 'price'"),
            &["price as"],
        ),
        (
            "join | from = ['sales', 'sales'] | on = 'n'",
            &["right_shop"],
        ),
        (
            "unpivot | label = 'l' | columns.v = ['shop', 'n']",
            &["both"],
        ),
    ] {
        Job::new().refuses(&(flow(&[SALES, stage]) + PRINT), words);
    }
}

const CITIES: &str = "lookup | on = { shop = 'id' } | add = ['city'] \
                      | in = [{ id = 'a', city = 'Oslo' }, { id = 'b', city = 'Rome' }]";

#[test]
fn a_lookup_miss_names_its_file_line_and_key() {
    let stages = [SALES, "filter | where = '!ISNULL(shop)'", CITIES];
    let words = ["sales.csv", "line 6", "`shop`", "\"c\"", "no_match"];
    sales().fails(&(flow(&stages) + PRINT), &words);
}

#[test]
fn lookup_misses_go_to_no_match_or_on_with_nulls() {
    let misses = "select | from = 'lookup.no_match' | columns = ['n']";
    assert_eq!(printed(&sales(), &[SALES, CITIES, misses]), "n\n5\n1\n");
    let (kept, city) = (
        format!("{CITIES} | missing = 'null'"),
        "aggregate | by = ['city'] | columns = { n = 'COUNT(*)', named = 'COUNT(city)' }",
    );
    let rows = printed(&sales(), &[SALES, &kept, city]);
    assert_eq!(rows, "city,n,named\nRome,2,2\nOslo,1,1\n,2,0\n");
}

#[test]
fn an_empty_list_matches_no_key_of_any_type() {
    let lookup = "lookup | in = [] | on = 'value'";
    let misses = "select | from = 'lookup.no_match' | columns = ['value']";
    let rows = printed(&Job::new(), &["range | end = 2", lookup, misses]);
    assert_eq!(rows, "value\n0\n1\n");
}

#[test]
fn a_null_in_the_reference_is_null_to_later_stages() {
    let job = Job::new();
    job.write("r.csv", "value,side\n0,a\n1,\n2,a\n");
    let cache = flow(&[
        "delimited | path = 'r.csv' | columns = ['value int', 'side text']",
        "collect | into = 'sides'",
    ]);
    let stages = [
        "range | end = 3",
        "lookup | in = '${sides}' | on = 'value' | add = 'side'",
        "derive | columns = { unset = 'ISNULL(side)', a = 'side == \"a\"' }",
    ];
    let rows = job.run(&(cache + &flow(&stages) + PRINT)).stdout;
    assert_eq!(
        rows,
        "value,side,unset,a\n0,a,false,true\n1,,true,\n2,a,false,true\n"
    );
}

#[test]
fn a_lookup_never_picks_among_reference_rows_that_differ_unless_told() {
    let stages = |last: &str, more: &str| {
        let rows = format!("[{{ k = 0, v = 'x' }}, {{ k = 0, v = '{last}' }}]");
        let lookup = format!("lookup | in = {rows} | on.value = 'k' | add = 'v' | {more}");
        flow(&["range | end = 1", &lookup]) + PRINT
    };
    let job = Job::new();
    job.refuses(&stages("y", ""), &["`x` and `y`", "duplicates"]);
    for (last, more, found) in [
        ("x", "", "x"),
        ("y", "duplicates = 'first'", "x"),
        ("y", "duplicates = 'last'", "y"),
    ] {
        let rows = job.run(&stages(last, more)).stdout;
        assert_eq!(rows, format!("value,v\n0,{found}\n"));
    }
}

#[test]
fn a_lookup_by_query_binds_values_and_sees_what_earlier_items_wrote() {
    let job = Job::new();
    job.sql("create table known (value integer)");
    let stages = flow(&[
        "range | end = '${item.value}'",
        "lookup | connection = 'db' | on = 'value' \
         | sql = 'select value from known where value < ${item.value}'",
        "table | from = 'lookup.no_match' | connection = 'db' | table = 'known'",
    ]);
    let looped = "[[task]]\nforeach = { use = 'variable', in = [2, 4, 3] }\n";
    job.run(&(DB.to_owned() + &stages.replace("[[task]]\n", looped)));
    assert_eq!(job.sql("select value from known"), ["0", "1", "2", "3"]);
}

#[test]
fn a_join_keeps_left_order_and_matches_numbers_by_value() {
    let job = sales();
    job.write("r.csv", "n,tag\n2.0,x\n7.0,y\n,z\n2.0,w\n1.0,v\n");
    let right =
        "delimited | name = 'r' | path = 'r.csv' | columns = ['n decimal(3,1)', 'tag text']";
    for (how, rows) in [
        ("inner", "2,x 2,w 1,v"),
        ("left", "2,x 2,w 0, 5, , 1,v"),
        ("right", "2.0,x 2.0,w 1.0,v 7.0,y ,z"),
        ("full", "2.0,x 2.0,w 0.0, 5.0, , 1.0,v 7.0,y ,z"),
    ] {
        let join = format!("join | from = ['sales', 'r'] | on = 'n' | how = '{how}'");
        let stages = [SALES, right, &join, "select | columns = ['n', 'tag']"];
        let wanted = format!("n,tag\n{}\n", rows.replace(' ', "\n"));
        assert_eq!(printed(&job, &stages), wanted, "{how}");
    }
}

#[test]
fn rows_join_their_own_totals_in_order_even_through_a_file() {
    let stages = [
        "range | end = 100_000",
        "derive | columns = { k = 'value % 3' }",
        "aggregate | by = 'k' | columns = { n = 'COUNT(*)' }",
        "join | from = ['derive', 'aggregate'] | on = 'k' | memory = '64KiB'",
        "filter | where = 'value % 40000 == 0'",
    ];
    let rows = "value,k,n\n0,0,33334\n40000,1,33333\n80000,2,33333\n";
    assert_eq!(printed(&Job::new(), &stages), rows);
}

#[test]
fn right_rows_are_unpaired_only_after_every_left_row_has_passed() {
    let stages = [
        "range | end = 100_000",
        "filter | name = 'left' | where = 'value != 40000'",
        "filter | name = 'right' | from = 'range' | where = 'value % 20000 == 0'",
        "join | from = ['left', 'right'] | on = 'value' | how = 'right'",
    ];
    let rows = "value\n0\n20000\n60000\n80000\n40000\n";
    assert_eq!(printed(&Job::new(), &stages), rows);
}

#[test]
fn a_join_that_multiplies_rows_keeps_their_order() {
    let stages = [
        "range | end = 600",
        "derive | columns = { k = '1' }",
        "join | from = ['derive', 'derive'] | on = 'k' | add = 'value as other'",
        "filter | where = 'value % 290 == 0 && other % 599 == 0'",
        "select | columns = ['value', 'other']",
    ];
    let rows = "value,other\n0,0\n0,599\n290,0\n290,599\n580,0\n580,599\n";
    assert_eq!(printed(&Job::new(), &stages), rows);
}

const TOTALS: &str = "columns = { all = 'COUNT(*)', n = 'COUNT(n)', sum = 'SUM(price)', \
                      mean = 'AVG(price)', each = 'AVG(n)', last = 'MAX(shop)' }";

#[test]
fn an_aggregate_passes_over_nulls_and_gives_one_row_for_no_input() {
    let (aggregate, header) = (format!("aggregate | {TOTALS}"), "all,n,sum,mean,each,last");
    let rows = printed(&sales(), &[SALES, &aggregate]);
    assert_eq!(rows, format!("{header}\n5,4,1.55,0.387500,2,c\n"));
    let rows = printed(&sales(), &[SALES, "filter | where = 'n > 9'", &aggregate]);
    assert_eq!(rows, format!("{header}\n0,0,,,,\n"));
}

#[test]
fn a_sum_widens_and_fails_only_if_the_total_does_not_fit() {
    let sum = |ty: &str, values: &[&str]| {
        let job = Job::new();
        job.write("n.csv", format!("n\n{}\n", values.join("\n")));
        let source = format!("delimited | path = 'n.csv' | columns = ['n {ty}']");
        let stages = [&source, "aggregate | columns = { total = 'SUM(n)' }"];
        job.with(&(flow(&stages) + PRINT), &["run"])
    };
    let (most, nines) = (i64::MAX.to_string(), "9".repeat(38));
    let ints = sum("int", &["2147483647", "1"]).exits(0);
    assert_eq!(ints.stdout, "total\n2147483648\n");
    let bigints = sum("bigint", &[&most, "5", "-5"]).exits(0);
    assert_eq!(bigints.stdout, format!("total\n{most}\n"));
    let floats = sum("float", &["1e16", "1", "1", "-1e16"]).exits(0);
    assert_eq!(floats.stdout, "total\n2\n");
    for (ty, values) in [
        ("bigint", [&most, "1"]),
        ("decimal(38,0)", [&nines, "1"]),
        ("decimal(38,0)", [&nines, &nines]),
        ("float", ["1e308", "1e308"]),
    ] {
        sum(ty, &values).exits(1).says(&["total", "too large"]);
    }
}

/// Enough rows for several batches, as `(key, number)`, written to `in.csv`.
fn seeded_rows(job: &Job, keys: u64) -> Vec<(String, Option<i64>)> {
    let mut state = keys;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 33) % limit
    };
    let mut row = |_| {
        let key = below(keys);
        let key = format!("{}{key}", "key ".repeat(key as usize % 7));
        (key, (below(9) > 0).then(|| below(2000) as i64 - 1000))
    };
    let rows: Vec<_> = (0..40_000).map(&mut row).collect();
    let mut text = String::from("id,k,n\n");
    for (id, (key, n)) in rows.iter().enumerate() {
        writeln!(text, "{id},{key},{}", spelled(*n)).unwrap();
    }
    job.write("in.csv", text);
    rows
}

fn spelled(n: Option<i64>) -> String {
    n.map(|n| n.to_string()).unwrap_or_default()
}

const SEEDED: &str = "delimited | path = 'in.csv' | columns = ['id int', 'k text', 'n int']";

#[test]
fn groups_equal_a_plain_loop_with_few_keys_and_with_many() {
    for keys in [5, 20_000] {
        let job = Job::new();
        let (mut order, mut groups) = (Vec::new(), std::collections::HashMap::new());
        for (id, (key, n)) in seeded_rows(&job, keys).into_iter().enumerate() {
            let numbers = groups.entry(key.clone()).or_insert_with(|| {
                order.push((id, key));
                Vec::new()
            });
            numbers.extend(n);
        }
        let (mut totals, mut firsts) =
            (String::from("k,n,sum,f,min,kinds\n"), String::from("id\n"));
        for (id, key) in order {
            let numbers = &groups[&key];
            let sum = spelled(numbers.iter().copied().reduce(|a, b| a + b));
            let min = spelled(numbers.iter().copied().min());
            let (n, kinds) = (numbers.len(), BTreeSet::from_iter(numbers).len());
            writeln!(totals, "{key},{n},{sum},{sum},{min},{kinds}").unwrap();
            writeln!(firsts, "{id}").unwrap();
        }
        let aggregate = "aggregate | by = 'k' | columns = { n = 'COUNT(n)', sum = 'SUM(n)', \
                         f = 'SUM((DT_R8)n)', min = 'MIN(n)', kinds = 'COUNT(DISTINCT n)' }";
        assert!(printed(&job, &[SEEDED, aggregate]) == totals, "{keys} keys");
        let distinct = [SEEDED, "distinct | by = 'k'", "select | columns = ['id']"];
        assert!(printed(&job, &distinct) == firsts, "{keys} keys");
    }
}

#[test]
fn a_sort_is_stable_in_memory_and_through_files() {
    let job = Job::new();
    let rows = seeded_rows(&job, 50);
    let mut ids = Vec::from_iter(0..rows.len());
    ids.sort_by_key(|&id| (std::cmp::Reverse(rows[id].1.map(|n| n / 100)), &rows[id].0));
    let wanted: String = ids.iter().map(|id| format!("{id}\n")).collect();
    for memory in ["1GiB", "100KiB"] {
        let sort = format!("sort | by = ['n / 100 desc', 'k'] | memory = '{memory}'");
        let sorted = printed(&job, &[SEEDED, &sort, "select | columns = ['id']"]);
        assert!(sorted == format!("id\n{wanted}"), "{memory}");
    }
}

#[test]
fn a_sort_merges_more_files_than_it_keeps_open() {
    let stages = [
        "range | end = 5_000_000",
        "filter | where = 'value % 25000 == 0'",
        "sort | by = 'value % 50000 desc' | memory = '1B'",
    ];
    let numbers = (25_000..5_000_000).step_by(50_000);
    let numbers = numbers.chain((0..5_000_000).step_by(50_000));
    let wanted: String = numbers.map(|n| format!("{n}\n")).collect();
    assert_eq!(printed(&Job::new(), &stages), format!("value\n{wanted}"));
}

#[test]
fn an_error_after_a_sort_still_names_the_line() {
    for memory in ["1GiB", "1B"] {
        let sort = format!("sort | by = 'price desc' | memory = '{memory}'");
        let stages = [SALES, &sort, "derive | columns = { a = '1 / n' }"];
        sales().fails(&(flow(&stages) + PRINT), &["sales.csv", "line 3"]);
    }
}

#[test]
fn stages_that_cannot_spill_refuse_past_their_memory() {
    for stage in [
        "distinct",
        "aggregate | by = 'value'",
        "collect | into = 'all'",
        "join | from = ['range', 'range'] | on = 'value'",
    ] {
        let stages = [
            "range | end = 200_000",
            &format!("{stage} | memory = '1MiB'"),
        ];
        Job::new().fails(&(flow(&stages) + PRINT), &["more than `memory`"]);
    }
}

#[test]
fn unpivot_makes_a_row_for_each_label_that_has_a_value() {
    let unpivot = "unpivot | label = 'what' | columns = { v = ['n as units', 'price'] }";
    let only_b = "filter | where = 'shop == \"b\"'";
    let rows = printed(&sales(), &[SALES, only_b, unpivot]);
    assert_eq!(
        rows,
        "shop,what,v\nb,units,2.00\nb,price,0.10\nb,price,0.25\n"
    );
    let paired = "unpivot | label = 'what' | keep_null = true \
                  | columns = { a = ['n as x'], b = ['price as y'] }";
    let rows = printed(&sales(), &[SALES, only_b, paired]);
    assert_eq!(rows, "shop,what,a,b\nb,x,2,\nb,y,,0.10\nb,x,,\nb,y,,0.25\n");
}

#[test]
fn the_state_split_example_counts_alike_in_all_three_ways() {
    let job = Job::example("state-split");
    for way in ["by-findstring.toml", "by-list.toml", "by-lookup.toml"] {
        let variables = job.variables(&job.read(way));
        let sides = ["union", "confederacy", "later", "unknown"];
        let counts = sides.map(|side| variables[format!("{side}_rows")].as_i64());
        assert_eq!(counts, [25_000, 11_000, 14_000, 17_000].map(Some), "{way}");
    }
}

#[test]
fn a_union_with_distinct_has_one_order_on_any_number_of_threads() {
    let stages = [
        "range | end = 1_500_000",
        "filter | where = 'value % 9000 == 0'",
        "distinct",
        "derive | name = 'negated' | from = 'filter' | columns = { value = '-value' }",
        "select | from = ['distinct', 'negated'] | columns = ['value']",
    ];
    let job = Job::new();
    job.write("union.toml", flow(&stages) + PRINT);
    let run = |threads: &str| {
        let mut command = job.command(&["run", "union.toml"]);
        let outcome = job.finish(command.env("FEEDMILL_THREADS", threads));
        outcome.exits(0).stdout
    };
    let alone = run("1");
    assert_eq!(alone.lines().count(), 1 + 2 * 167);
    for threads in ["2", "2", "3", "16"] {
        assert_eq!(run(threads), alone, "{threads} threads");
    }
}

#[test]
fn a_sample_and_its_rest_hold_each_row_once() {
    let job = Job::new();
    let numbers = |keys: &str, output: &str| -> Vec<u32> {
        let (sample, from) = (
            format!("sample | {keys}"),
            format!("select | from = 'sample{output}' | columns = ['value']"),
        );
        let csv = printed(&job, &["range | end = 1000", &sample, &from]);
        csv.lines().skip(1).map(|it| it.parse().unwrap()).collect()
    };
    for (keys, sizes) in [
        ("rows = 10 | seed = 1", 10..=10),
        ("percent = 30 | seed = 1", 250..=350),
    ] {
        let (picked, rest) = (numbers(keys, ""), numbers(keys, ".rest"));
        assert!(sizes.contains(&picked.len()) && picked.is_sorted() && picked[9] > 9);
        assert_eq!(picked.len() + rest.len(), 1000);
        assert_eq!(
            BTreeSet::from_iter(picked.into_iter().chain(rest)).len(),
            1000
        );
    }
    assert_eq!(numbers("rows = 2000", "").len(), 1000);
    assert_ne!(numbers("rows = 20", ""), numbers("rows = 20", ""));
}

#[test]
fn each_row_gets_the_content_of_the_file_that_it_names() {
    let job = Job::new();
    job.write("a.zip", b"\xff\xfeh\0i\0")
        .write("list.csv", "n,f\n1,a.zip\n2,\n");
    let read = |ty: &str| format!("read-file | file = 'f' | column = 'content {ty}'");
    let list = "delimited | path = 'list.csv'";
    assert_eq!(
        printed(&job, &[list, &read("bytes")]),
        "n,f,content\n1,a.zip,0xFFFE68006900\n2,,\n"
    );
    assert_eq!(
        printed(&job, &[list, &read("text")]),
        "n,f,content\n1,a.zip,hi\n2,,\n"
    );
    job.write("list.csv", "n,f\n1,gone.png\n");
    job.fails(&flow(&[list, &read("bytes")]), &["line 2", "gone.png"]);
}
