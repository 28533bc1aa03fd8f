//! What an item has left to do after its commit, and the later run that does it.

#![cfg(unix)]

use crate::job::Job;
use crate::transactions::{ARCHIVE, LOAD, each_file, names, pipeline, sql};

fn shell(script: &str) -> String {
    format!("{{ use = 'process', command = ['sh', '-c', '{script}'] }}")
}

/// Adds `words` to the file `calls`, and fails until there is a file `ready`.
fn tell(words: &str) -> String {
    shell(&format!("test -e ready && echo {words} >> calls"))
}

/// A loop over the files of `in` that match `mask`, which tells of each with `words`.
fn telling(mask: &str, words: &str) -> String {
    each_file(
        "once = true",
        &[LOAD, &tell(&format!("{words} ${{item.name}}"))],
    )
    .replace("'in'", &format!("'in', mask = '{mask}'"))
}

/// With the file `in/b.txt` loaded by `first`, and its last step not done.
fn with_an_unfinished_item(first: &str) -> Job {
    let job = Job::new();
    job.write("in/b.txt", "n\n1\n").fails(first, &["in/b.txt"]);
    job.write("ready", "");
    job
}

fn ledger(job: &Job) -> String {
    job.sql("select * from feedmill_ledger").concat()
}

#[test]
fn steps_after_the_commit_are_taken_up_by_the_next_run() {
    let job = Job::new();
    let counting = LOAD.replace("}, {", "}, { use = 'count', into = 'rows' }, {");
    let steps = [
        shell("echo first >> calls"),
        shell("test -e ready && echo ${item.name} ${rows} >> calls"),
    ];
    let loading = pipeline(&[&each_file(
        "once = true",
        &[&counting, ARCHIVE, &steps[0], &steps[1]],
    )]);
    job.write("in/a", "n\n1\n2\n").fails(&loading, &["in/a"]);
    job.write("ready", "")
        .run(&loading)
        .says(&["1 finished from an earlier run"]);
    job.run(&loading);
    assert_eq!(
        (job.count("t"), job.read("calls"), names(&job, "done")),
        (2, "first\na 2\n".into(), vec!["a".into()])
    );
}

#[test]
fn an_item_is_finished_by_the_loop_that_began_it() {
    let job = Job::new();
    job.write("in/a/1", "n\n1\n").write("in/b/2", "n\n2\n");
    let tell = "{ use = 'process', command = ['sh', '-c', 'test -e ready-${feed.value} && echo ${feed.value} ${item.name} >> calls'] }";
    let files = each_file("once = true", &[LOAD, tell]).replace("'in'", "'./in/${feed.value}/'");
    let feeds = format!(
        "{{ foreach = {{ use = 'variable', in = ['a', 'b'], as = 'feed' }}, task = [{files}] }}"
    );
    job.write("ready-a", "")
        .fails(&pipeline(&[&feeds]), &["in/b/2"]);
    let continuing = feeds.replace("once = true", "once = true, on_error = 'continue'");
    job.fails(
        &pipeline(&[&continuing]),
        &["for in/b/2", "an earlier run committed"],
    );
    job.write("ready-b", "").run(&pipeline(&[&feeds]));
    assert_eq!(job.read("calls"), "a 1\nb 2\n");
}

#[test]
fn loops_that_share_a_folder_and_a_table_finish_only_their_own_items() {
    let (csv, txt) = (telling("*.csv", "csv"), telling("*.txt", "txt"));
    for later in [
        pipeline(&[&csv, &txt]),
        pipeline(&[&txt, &csv]),
        pipeline(&[&csv, &txt.replace("*.txt", "*.t?t")]),
        pipeline(&["{ use = 'set', values = {} }", &csv, &txt]),
    ] {
        let job = with_an_unfinished_item(&pipeline(&[&csv, &txt]));
        job.run(&later);
        assert_eq!(job.read("calls"), "txt b.txt\n", "{later}");
    }
}

#[test]
fn another_pipeline_leaves_an_item_alone_and_a_renamed_one_finishes_it() {
    let txt = pipeline(&[&telling("*.txt", "txt")]);
    let job = with_an_unfinished_item(&txt);
    job.write("csv.toml", pipeline(&[&telling("*.csv", "csv")]))
        .call(&["run", "csv.toml"])
        .exits(0)
        .says(&["in/b.txt has steps left"]);
    job.write("renamed.toml", txt.replace("echo txt", "echo mended"))
        .call(&["run", "renamed.toml"])
        .exits(0);
    assert_eq!(job.read("calls"), "mended b.txt\n");
}

#[test]
fn feeds_that_differ_only_in_their_mask_finish_only_their_own_items() {
    let feeds = pipeline(&[&format!(
        "{{ foreach = {{ use = 'variable', in = ['csv', 'txt'], as = 'feed' }}, task = [{}] }}",
        telling("*.${feed.value}", "${feed.value}")
    )]);
    let job = with_an_unfinished_item(&feeds);
    job.run(&feeds);
    assert_eq!(job.read("calls"), "txt b.txt\n");
}

#[test]
fn a_threshold_that_has_moved_is_the_same_loop() {
    let files = telling("*.txt", "txt").replace("'in'", "'in', where = 'size > least'");
    let above = |least| format!("{}[params]\nleast = {least}", pipeline(&[&files]));
    let job = with_an_unfinished_item(&above(0));
    job.run(&above(100));
    assert_eq!(job.read("calls"), "txt b.txt\n");
}

#[test]
fn the_unfinished_items_of_a_stored_ledger_are_finished() {
    let job = Job::new();
    let database = rusqlite::Connection::open(job.path("w.db")).unwrap();
    let stored = include_str!("stored/ledger-format-1-unfinished.sql");
    database.execute_batch(stored).unwrap();
    job.write("ready", "").write("in/other", "");
    // Under another name, so that only what every release must compute alike can match.
    job.write(
        "q.toml",
        pipeline(&[&telling("*.csv", "csv"), &telling("*.txt", "txt")]),
    )
    .call(&["run", "q.toml"])
    .exits(0);
    assert_eq!(job.read("calls"), "csv unowned.csv\ntxt b.txt\n");
}

/// Notes each server of the table `servers` that `condition` holds for, and then tells `words`.
fn serving(condition: &str, words: &str) -> String {
    let note = sql("insert into seen values (${item.name})", "");
    pipeline(&[&format!(
        "{{ foreach = {{ use = 'query', connection = 'db', sql = 'select * from servers where {condition}' }}, \
         once = 'servers', task = [{note}, {}] }}",
        tell(words)
    )])
}

fn with_a_server() -> Job {
    let job = Job::new();
    job.sql("create table servers as select 'north' as name, 'x://u:sekret@h' as url");
    job.sql("create table seen (name text)");
    job
}

#[test]
fn a_password_in_an_item_comes_from_its_enumerator_and_never_from_the_ledger() {
    let (job, serving) = (with_a_server(), serving("true", "${item.url}"));
    job.fails(&serving, &["exit code 1"]);
    job.write("ready", "").run(&serving);
    assert_eq!(job.read("calls"), "x://u:sekret@h\n");
    assert!(!ledger(&job).contains("sekret"), "{}", ledger(&job));
}

#[test]
fn an_item_that_is_no_longer_listed_lacks_only_its_secrets() {
    let (job, unseen) = (with_a_server(), "name not in (select name from seen)");
    job.fails(&serving(unseen, "${item.url}"), &["exit code 1"]);
    job.write("ready", "").fails(
        &serving(unseen, "${item.url}"),
        &["keeps no secret, such as `item.url`"],
    );
    job.run(&serving(unseen, "${item.name}"));
    assert_eq!(job.read("calls"), "north\n");
}

#[test]
fn a_secret_variable_is_computed_again_or_else_has_no_value() {
    let job = Job::new();
    let set = "{ use = 'set', values = { url = '\"x://u:sekret@\" + item.name' } }";
    let fetch = sql("select 'sek' || 'ret'", "into_value = 'api_token'");
    let loading = |words| {
        pipeline(&[&each_file(
            "once = true",
            &[LOAD, set, &fetch, &tell(words)],
        )]) + "[variables]\napi_token = 'none yet'"
    };
    job.write("in/a", "n\n1\n")
        .fails(&loading("${api_token}"), &["exit code 1"]);
    job.write("ready", "")
        .fails(&loading("${api_token}"), &["such as `api_token`"]);
    job.run(&loading("${url}"));
    assert_eq!(job.read("calls"), "x://u:sekret@a\n");
    assert!(!ledger(&job).contains("sekret"), "{}", ledger(&job));
}
