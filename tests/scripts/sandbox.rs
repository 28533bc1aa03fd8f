//! What a script may reach, and where it is stopped.

use super::{main, range, transform};
use crate::job::Job;

const ALLOW: &str = r#"allow = { read = ["in", "out"], write = ["out"] }"#;

#[test]
fn a_runaway_script_is_stopped_even_if_it_catches() {
    for (keys, body, words) in [
        (
            "timeout = \"200ms\"",
            "for (;;);",
            ["timeout of 200ms", "raise `timeout`"],
        ),
        (
            "timeout = \"200ms\"",
            "/(a+)+$/.test('a'.repeat(64) + '!');",
            ["timeout"; 2],
        ),
        (
            "memory = \"16MiB\"",
            "for (const all = [];;) all.push([all]);",
            ["16MiB", "`memory`"],
        ),
    ] {
        Job::new().fails(&main(keys, &format!("try {{ {body} }} catch {{}}")), &words);
    }
}

#[test]
fn deep_recursion_is_an_error_wherever_it_happens() {
    for body in [
        "const deeper = () => 1 + deeper(); deeper();",
        "JSON.parse('['.repeat(1e6));",
        "eval('('.repeat(1e6));",
    ] {
        Job::new().fails(&main("", body), &["stack"]);
    }
}

#[test]
fn garbage_with_cycles_does_not_count_against_memory() {
    let body = "const knot = { data: new Uint8Array(100000) }; knot.self = knot;";
    Job::new().run(&(range(2000) + &transform("memory = \"16MiB\"", body)));
}

#[test]
fn the_timeout_is_not_for_a_whole_batch() {
    let body = "for (const end = Date.now() + 30; Date.now() < end; );";
    Job::new().run(&(range(40) + &transform("timeout = \"1s\"", body)));
}

#[test]
fn only_declared_variables_are_there() {
    for (body, word) in [
        ("console.log(vars.secret);", "`secret` is not in `reads`"),
        ("vars.secret = 1;", "`secret` is not in `writes`"),
        ("vars.open = 1;", "read-only"),
    ] {
        let script = main("reads = [\"open\"]", body);
        let pipeline = format!("[variables]\nsecret = \"s3\"\nopen = 1\n{script}");
        Job::new().fails(&pipeline, &[word]);
    }
}

#[test]
fn the_log_is_limited_and_cannot_steer_a_terminal() {
    let body = "console.log('\\x1b[2J', { a: 1n }); for (let n = 0; n < 300; n++) console.log('x'.repeat(1e5));";
    let said = Job::new().run(&main("", body));
    let said = said.says(&["\\u{1b}[2J {\"a\":\"1\"}", "log is cut off"]);
    assert!(said.stderr.len() < 5 << 20);
}

#[test]
fn files_are_read_in_their_encoding() {
    let job = Job::new();
    job.write("in/wide.txt", b"\xff\xfe\xe9\0")
        .write("in/old.txt", b"caf\xe9");
    let body = "console.log(files.readText('in/wide.txt') + files.readText('./in/old.txt', 'windows-1252'));";
    job.run(&main(ALLOW, body)).says(&["écafé"]);
    job.fails(
        &main(ALLOW, "files.readText('in/old.txt');"),
        &["in/old.txt", "not UTF-8"],
    );
    job.fails(
        &main(ALLOW, "files.readText('in/none');"),
        &["no such file"],
    );
}

#[test]
fn a_listing_has_the_items_of_the_files_enumerator() {
    let job = Job::new();
    for name in ["10.tar.gz", "2.txt", "bare", ".hidden", "below/3.txt"] {
        job.write(&format!("in/{name}"), name);
    }
    let columns = r#"["path text", "name text", "stem text", "extension text", "folder text", "size bigint", "modified timestamptz"]"#;
    let select = "[[task.flow]]\nuse = \"select\"\ncolumns = [\"path\", \"name\", \"stem\", \"extension\", \"folder\", \"size\", \"modified\"]";
    let listed = |source: &str| {
        job.run(&format!("[[task]]\n{source}{select}{}", crate::job::PRINT))
            .stdout
    };
    let script = super::stage(
        &format!("{ALLOW}\ncolumns = {columns}"),
        "export const rows = () => files.list('in');",
    );
    assert_eq!(
        listed(&script),
        listed("[[task.flow]]\nuse = \"files\"\nfolder = \"in\"\n")
    );
}

#[test]
fn a_script_sees_files_as_if_the_run_had_committed() {
    let job = Job::new();
    job.write("in/a.txt", "moved");
    let write = main(
        ALLOW,
        "files.writeText('out/b.txt', 'first'); files.writeText('out/b.txt', 'last');",
    );
    let moved = "[[task]]\nuse = \"file\"\naction = \"move\"\npath = \"in/a.txt\"\nto = \"out/\"";
    let look = main(
        ALLOW,
        "console.log(files.exists('in/a.txt'), files.list('out').map((f) => files.readText(f.path)));",
    );
    job.run(&(write + moved + &look))
        .says(&[r#"false ["moved","last"]"#]);
    assert_eq!(job.read("out/b.txt"), "last");
}

#[test]
fn nothing_of_a_failed_item_is_kept() {
    let job = Job::new();
    let pipeline = format!(
        r#"[[task]]
        foreach = {{ use = "range", start = 0, end = 3 }}
        on_error = "continue"
        [[task.task]]
        use = "script"
        reads = ["item.value"]
        {ALLOW}
        code = "export function main() {{ files.writeText(`out/${{vars.item.value}}`, 'x'); }}"
        [[task.task]]
        [[task.task.flow]]
        use = "script"
        reads = ["item.value"]
        columns = ["n int"]
        memory = "16MiB"
        code = """export function* rows() {{
            for (let n = 0; n < 200; n++) yield {{ n }};
            if (vars.item.value == 1) new Uint8Array(1e8);
        }}"""
        [[task.task.flow]]
        use = "write-csv"
        path = "all.csv""#
    );
    job.fails(&pipeline, &["memory"]);
    assert_eq!(job.read("all.csv").lines().count(), 1 + 400);
    let kept = ["out/0", "out/1", "out/2"].map(|name| job.path(name).exists());
    assert_eq!(kept, [true, false, true]);
}

#[test]
fn a_path_outside_the_allowed_folders_is_refused() {
    let job = Job::new();
    job.write("private.txt", "kept")
        .write("in/a", "")
        .write("inside/b", "");
    let whole = job.path("private.txt").display().to_string();
    for call in [
        "readText('private.txt')".to_owned(),
        "readText('in/../private.txt')".to_owned(),
        "readText('inside/b')".to_owned(),
        format!("readText({whole:?})"),
        "exists('private.txt')".to_owned(),
        "list('in/..')".to_owned(),
        "writeText('in/a', 'x')".to_owned(),
        "writeText('out/../private.txt', 'x')".to_owned(),
        "writeText('-', 'x')".to_owned(),
    ] {
        job.fails(
            &main(ALLOW, &format!("files.{call};")),
            &["not in a folder of `allow."],
        );
    }
    job.fails(&main("", "files.list('in');"), &["allow.read"]);
}

#[cfg(unix)]
#[test]
fn no_link_leads_out() {
    let job = Job::new();
    job.write("private/a.txt", "kept").write("out/own.txt", "");
    for (link, target) in [
        ("file", "../private/a.txt"),
        ("folder", "../private"),
        ("new", "../made"),
    ] {
        std::os::unix::fs::symlink(target, job.path(&format!("out/{link}"))).unwrap();
    }
    for call in [
        "readText('out/file')",
        "readText('out/folder/a.txt')",
        "list('out/folder')",
        "writeText('out/file', 'x')",
        "writeText('out/new', 'x')",
        "writeText('out/folder/deep/b.txt', 'x')",
    ] {
        job.fails(
            &main(ALLOW, &format!("files.{call};")),
            &["link", "`allow."],
        );
    }
    let names = "console.log(files.list('out').map((file) => file.name));";
    job.run(&main(ALLOW, names)).says(&[r#"["own.txt"]"#]);
    assert_eq!(job.read("private/a.txt"), "kept");
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_a_running_script() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let job = Job::new();
    let code = "export function main() { console.log('looping'); for (;;); }";
    job.write("p.toml", super::task("", code));
    let mut run = job
        .command(&["run", "p.toml"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(run.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line.contains("looping")));
    crate::job::signal(&run, "INT");
    let said: String = lines.collect();
    assert!(
        said.contains("stopped") && !said.contains("timeout"),
        "{said}"
    );
    assert!(run.wait().unwrap().code().is_some_and(|code| code != 0));
}
