//! The manual's command lines run in a shell, as they are written.

use std::path::Path;
use std::process::Command;

use super::{blocks, shown};
use crate::job::{Job, Outcome, repository};
use crate::native_plugins::{built, other_rust};

/// Runs a script with the binary on its path. All that it prints is its standard output.
fn shell(job: &Job, script: &str) -> Outcome {
    let folder = Path::new(env!("CARGO_BIN_EXE_feedmill")).parent().unwrap();
    let script = format!("exec 2>&1; PATH='{}':$PATH; {script}", folder.display());
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).current_dir(job.path(""));
    job.finish(job.isolated(&mut shell))
}

#[track_caller]
fn succeeds(job: &Job, script: &str) -> String {
    let Outcome { code, stdout, .. } = shell(job, &format!("set -ex\n{script}"));
    assert_eq!(code, Some(0), "{stdout}");
    stdout
}

fn timeless(text: &str) -> String {
    let time = regex::Regex::new(r"[\d.]+ s\b").unwrap();
    time.replace_all(text.trim_end(), "").into_owned()
}

/// A copy of the folder in which the commands of `page` are given.
fn place(page: &str, script: &str) -> Job {
    match page.strip_suffix("/README.md") {
        _ if page == "docs/getting-started.md" => Job::example("first-load"),
        _ if script.contains("examples") => Job::copy_of(repository()),
        Some(folder) if folder.starts_with("examples") => Job::copy_of(&repository().join(folder)),
        _ => Job::copy_of(&repository().join("tests/manual")),
    }
}

#[test]
fn each_console_shows_what_its_commands_print() {
    let consoles: Vec<_> = blocks()
        .into_iter()
        .filter(|it| it.language == "console")
        .collect();
    for page in consoles.chunk_by(|a, b| a.page == b.page) {
        let job = place(&page[0].page, "");
        let session: String = page.iter().map(|block| &*block.text).collect();
        for step in format!("\n{session}").split("\n$ ").skip(1) {
            let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
            let printed = shell(&job, line).stdout;
            assert_eq!(timeless(&printed), timeless(shown), "{line}");
        }
    }
}

/// Pages whose commands build or test feedmill itself, each with the script of CI that does so.
const LEFT_TO_CI: [(&str, &str, &[&str]); 5] = [
    (
        "README.md",
        ".ci/run",
        &[
            "cargo run -- run examples/visits/pipeline.toml",
            "cargo test",
        ],
    ),
    (
        "docs/installing.md",
        ".ci/install",
        &["--path", "--git", "maturin"],
    ),
    ("docs/postgresql.md", ".ci/run", &["FEEDMILL_TEST_POSTGRES"]),
    ("docs/sql-server.md", ".ci/run", &["FEEDMILL_TEST_MSSQL"]),
    (
        "docs/production.md",
        "tests/test_shards.py",
        &["on_ray.py", "dags"],
    ),
];

/// The `sh` blocks that need Cargo, or those that do not, each with its page.
fn scripts(with_cargo: bool) -> Vec<(String, String)> {
    let all = blocks().into_iter().filter(|block| {
        block.language == "sh"
            && block.text.contains("cargo ") == with_cargo
            && LEFT_TO_CI.iter().all(|(page, ..)| *page != block.page)
            && block.page != "docs/writing-a-plugin.md"
    });
    all.map(|block| (block.page, block.text)).collect()
}

#[test]
fn what_is_left_to_ci_is_in_its_scripts() {
    for (page, script, words) in LEFT_TO_CI {
        let script = std::fs::read_to_string(repository().join(script)).unwrap();
        assert!(words.iter().all(|word| script.contains(word)), "{page}");
        for block in shown(page, "sh") {
            assert!(words.iter().any(|word| block.contains(word)), "{block}");
        }
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn each_script_that_needs_no_cargo_succeeds() {
    for (page, script) in scripts(false) {
        let job = place(&page, &script);
        std::fs::copy(built("mask"), job.path("libmask.so")).unwrap();
        if page == "examples/archive/README.md" {
            // One of its files is bad on purpose.
            let printed = shell(&job, &script).exits(0).stdout;
            assert!(
                printed.contains("with 1 failure") && printed.contains("1003.csv|"),
                "{printed}"
            );
            continue;
        }
        succeeds(&job, &script);
    }
}

/// Has Cargo take feedmill's crates from this checkout, build in the folder that the tests share,
/// and optimise only WebAssembly. `.ci/plugins` gives it the target that rustup would add.
fn with_cargo(script: &str) -> String {
    let (bin, target) = other_rust();
    let [bin, target, root] = [&bin, &target, repository()].map(Path::display);
    let patch =
        |name, folder| format!("--config \"patch.crates-io.{name}.path='{root}/{folder}'\"");
    let patches = match script.contains("plugin new") {
        true if script.contains("--lang wasm") => patch("feedmill-guest", "plugin-api/guest"),
        true => patch("feedmill-plugin-api", "plugin-api"),
        false => String::new(),
    };
    let script = match script.contains("wasm32") {
        true => script.to_owned(),
        false => script
            .replace(" --release", "")
            .replace("/release/", "/debug/"),
    };
    format!(
        "PATH='{bin}':$PATH\nrustup() {{ :; }}\n\
         cargo() {{ ln -sfn '{target}' target; CARGO_TARGET_DIR='{target}' command cargo {patches} \"$@\"; }}\n{}",
        script.replace("PATH/TO/feedmill", &format!("'{root}'"))
    )
}

#[test]
#[ignore = "needs another Rust"]
fn each_script_with_cargo_succeeds() {
    for (page, script) in scripts(true) {
        succeeds(&place(&page, &script), &with_cargo(&script));
    }
}

#[test]
#[ignore = "needs another Rust"]
fn the_tutorial_with_cargo_works_as_written() {
    let block = |language, at: usize| shown("docs/writing-a-plugin.md", language).remove(at);
    let job = Job::new();
    succeeds(&job, &with_cargo(&block("sh", 0)));
    job.write("fill-down/src/lib.rs", block("rust", 0))
        .write("fill-down/src/tests.rs", block("rust", 1))
        .write("fill-down/example.toml", block("toml,ignore", 0))
        .write("fill-down/report.csv", block("csv", 0));
    succeeds(
        &job,
        &with_cargo(&format!("cd fill-down\n{}", block("sh", 1))),
    );
    let with_plugin = |command| {
        let line = format!("feedmill {command} example.toml --plugin target/debug/libfill_down.so");
        shell(&job, &format!("cd fill-down; {line}")).stdout
    };
    assert_eq!(with_plugin("run --log quiet"), block("csv", 1));
    let wrong = block("toml,ignore", 0).replace("column = \"region\"", "column = \"sales\"");
    job.write("fill-down/example.toml", wrong);
    assert_eq!(with_plugin("check"), block("text", 0));
}

#[test]
fn the_summary_is_as_shown() {
    let job = Job::example("visits");
    let printed = shell(&job, "feedmill run pipeline.toml >/dev/null").stdout;
    assert_eq!(
        timeless(&printed),
        timeless(&shown("docs/commands.md", "text")[0])
    );
}

#[test]
fn the_line_for_cron_is_quiet() {
    let (job, line) = (
        Job::example("first-load"),
        shown("docs/production.md", "crontab").remove(0),
    );
    let command = &line[line.find("feedmill").unwrap()..];
    let printed = shell(&job, &command.replace("/srv/feeds/", ""))
        .exits(0)
        .stdout;
    assert_eq!(printed, "");
    assert_eq!(job.sql_on("shop.db", "select count(*) from orders"), ["2"]);
}

#[test]
fn the_command_of_the_kubernetes_job_loads_each_file_once() {
    let (job, manifest) = (
        Job::example("shards"),
        shown("docs/production.md", "yaml").remove(0),
    );
    let mut lines = manifest.lines();
    let command = lines
        .find_map(|line| line.trim().strip_prefix("- exec "))
        .unwrap();
    for n in 0..20 {
        job.write(&format!("inbox/{n}.csv"), format!("id,reading\n{n},1\n"));
    }
    for index in 0..8 {
        let setting = format!("export JOB_COMPLETION_INDEX={index} WAREHOUSE_URL=sqlite:w.db");
        succeeds(&job, &format!("{setting}; {command}"));
    }
    assert_eq!(job.count("readings"), 20);
}
