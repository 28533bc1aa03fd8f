//! Exactly once, whatever goes wrong: kills, rivals, lost connections, restarts and full disks.

use std::ops::Range;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::job::Job;
use crate::server::{Cluster, Scratch};
use crate::transactions::{ARCHIVE, LOAD, each_file, names};

const SQLITE: &str = "sqlite:w.db";
const ROWS: usize = 40;
/// Also writes a file for each item, which must end up whole.
const COPY: &str = "{ flow = [{ use = 'delimited', path = '${item.path}' }, { use = 'write-csv', path = 'copies/${item.name}' }] }";

/// A feed of numbered files, each with `ROWS` numbers that no other has.
struct Feed {
    job: Job,
    connections: String,
    files: usize,
    archives: bool,
}

fn content(file: usize) -> String {
    let numbers = (file * ROWS..(file + 1) * ROWS).map(|n| format!("{n}\n"));
    format!("n\n{}", numbers.collect::<String>())
}

impl Feed {
    /// One that `archives` also copies its files, one by one. Otherwise many share a run of the flow.
    fn new(url: &str, archives: bool) -> Self {
        let (job, connections) = (Job::new(), format!("[connections]\ndb = '{url}'\n"));
        let body: &[&str] = if archives {
            &[LOAD, COPY, ARCHIVE]
        } else {
            &[LOAD]
        };
        job.write(
            "p.toml",
            format!("task = [{}]\n{connections}", each_file("once = true", body)),
        );
        Self {
            job,
            connections,
            files: 0,
            archives,
        }
    }

    fn deliver(&mut self, count: usize) {
        for file in self.files..self.files + count {
            self.job.write(&format!("in/{file}"), content(file));
        }
        self.files += count;
    }

    fn start(&self) -> Child {
        self.job
            .command(&["run", "p.toml"])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// The values of a query's first row.
    fn query(&self, sql: &str) -> String {
        let flow = format!(
            "{{ use = 'query', connection = 'db', sql = '{sql}' }}, {{ use = 'write-csv', path = '-', header = false }}"
        );
        self.job.write(
            "q.toml",
            format!("task = [{{ flow = [{flow}] }}]\n{}", self.connections),
        );
        self.job
            .call(&["run", "q.toml"])
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Runs to the end, and asserts that each row and each file is there once.
    #[track_caller]
    fn completes(&self) {
        // A child of another test may hold a delivered file open for a moment.
        while self
            .job
            .call(&["run", "p.toml"])
            .exits(0)
            .stderr
            .contains("later run")
        {}
        let rows = self.files * ROWS;
        assert_eq!(
            self.query("select count(*) a, count(distinct n) b, max(n) + 1 c from t"),
            format!("{rows},{rows},{rows}")
        );
        if self.archives {
            assert_eq!(
                (names(&self.job, "in").len(), names(&self.job, "done").len()),
                (0, self.files)
            );
            (0..self.files).for_each(|file| {
                assert_eq!(self.job.read(&format!("copies/{file}")), content(file))
            });
        }
    }
}

/// A seeded source of moments.
struct Dice(u64);

impl Dice {
    fn within(&mut self, range: Range<Duration>) -> Duration {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        range.start + (range.end - range.start).mul_f64((self.0 >> 40) as f64 / (1 << 24) as f64)
    }
}

/// Delivers files and `strikes` a run at a random moment, until that has cut `times` runs short.
fn survives(url: &str, archives: bool, times: usize, mut strike: impl FnMut(&mut Child)) {
    let (mut feed, mut dice) = (
        Feed::new(url, archives),
        Dice(times as u64 + u64::from(archives)),
    );
    let (mut struck, mut rounds, mut patience) = (0, 0, Duration::from_millis(30));
    while struck < times {
        rounds += 1;
        assert!(
            rounds < times * 50,
            "only {struck} of {rounds} runs were cut short"
        );
        feed.deliver(4);
        let mut run = feed.start();
        std::thread::sleep(dice.within(Duration::ZERO..patience));
        strike(&mut run);
        let ended = run.wait_with_output().unwrap();
        // This keeps the moments spread over a whole run, however fast the machine is.
        patience = patience.mul_f64(if ended.status.success() { 0.8 } else { 1.05 });
        struck += usize::from(!ended.status.success());
        if let Some(newest) = names(&feed.job, "done")
            .iter()
            .filter_map(|name| name.parse::<usize>().ok())
            .max()
            && rounds % 5 == 0
        {
            let loaded: usize = feed.query("select count(*) a from t").parse().unwrap();
            assert!(
                loaded >= (newest + 1) * ROWS && loaded.is_multiple_of(ROWS),
                "{loaded} rows, with file {newest} archived"
            );
        }
    }
    feed.completes();
    println!(
        "{struck} of {rounds} runs were cut short; {} files are there once",
        feed.files
    );
}

/// `server` makes a database, or else it is SQLite.
fn survives_kills(server: Option<fn() -> Scratch>, times: usize) {
    for archives in [false, true] {
        let database = server.map(|make| make());
        let url = database.as_ref().map_or(SQLITE, |database| &database.url);
        survives(url, archives, times / 2, |run| run.kill().unwrap());
    }
}

fn rivals_load_each_row_once(url: &str, archives: bool) {
    let mut feed = Feed::new(url, archives);
    for _ in 0..3 {
        feed.deliver(30);
        for run in [feed.start(), feed.start(), feed.start()] {
            let ended = run.wait_with_output().unwrap();
            assert!(
                ended.status.success(),
                "{}",
                String::from_utf8_lossy(&ended.stderr)
            );
        }
    }
    feed.completes();
}

/// A folder on the file system of a few megabytes that `FEEDMILL_TEST_SMALL_DISK` names.
/// One test has it at a time, until all that the test has put there is gone.
fn small_disk() -> (impl Sized, tempfile::TempDir) {
    static DISK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let disk = std::env::var_os("FEEDMILL_TEST_SMALL_DISK");
    let disk = disk.expect("FEEDMILL_TEST_SMALL_DISK must name a folder");
    (DISK.lock(), tempfile::tempdir_in(disk).unwrap())
}

/// Runs with more room each time, until there is enough. The steps double, since the rows that a
/// server has rolled back take up room too.
fn survives_a_full_disk(url: &str, disk: &Path) {
    let mut feed = Feed::new(url, true);
    feed.deliver(10);
    feed.completes();
    feed.deliver(600);
    let mut ballast = tempfile::tempfile_in(disk).unwrap();
    let filled = std::io::copy(
        &mut std::io::Read::take(std::io::repeat(0), 256 << 20),
        &mut ballast,
    );
    assert!(filled.is_err(), "the disk is not small");
    let (mut size, mut failures) = (ballast.metadata().unwrap().len(), 0);
    while let Some(outcome) =
        Some(feed.job.call(&["run", "p.toml"])).filter(|outcome| outcome.code != Some(0))
    {
        assert!(
            outcome.stderr.contains("full") || outcome.stderr.contains("No space"),
            "{}",
            outcome.stderr
        );
        (size, failures) = (size - ((32 << 10) << failures), failures + 1);
        ballast.set_len(size).unwrap();
    }
    drop(ballast);
    assert!(failures > 1);
    feed.completes();
}

mod sqlite {
    use super::*;

    #[test]
    fn some_kills() {
        survives_kills(None, 20);
    }

    #[test]
    #[ignore = "slow"]
    fn three_hundred_kills() {
        survives_kills(None, 300);
    }

    #[test]
    fn runs_at_the_same_time() {
        [false, true]
            .into_iter()
            .for_each(|archives| rivals_load_each_row_once(SQLITE, archives));
    }

    #[test]
    #[ignore = "needs a small disk"]
    fn a_full_disk() {
        let (_alone, disk) = small_disk();
        survives_a_full_disk(
            &format!("sqlite:{}", disk.path().join("w.db").display()),
            disk.path(),
        );
    }
}

mod postgres {
    use super::*;

    #[test]
    #[ignore = "needs a server"]
    fn three_hundred_kills() {
        survives_kills(Some(Scratch::postgres), 300);
    }

    #[test]
    #[ignore = "needs a server"]
    fn runs_at_the_same_time() {
        [false, true]
            .into_iter()
            .for_each(|archives| rivals_load_each_row_once(&Scratch::postgres().url, archives));
    }

    #[test]
    #[ignore = "needs a server"]
    fn lost_connections() {
        let database = Scratch::postgres();
        let others = "datname = current_database() and pid <> pg_backend_pid()";
        survives(&database.url, true, 20, |run| {
            // Again and again, since a run that has lost its connection makes another.
            while run.try_wait().unwrap().is_none() {
                database.session.rows(&format!(
                    "select pg_terminate_backend(pid) from pg_stat_activity where {others}"
                ));
            }
        });
    }

    #[test]
    #[ignore = "needs a server"]
    fn crashes_and_restarts_of_the_server() {
        let cluster = Cluster::start();
        let mut feed = Feed::new(&cluster.url, true);
        let mut cut_short = 0;
        for action in ["crash", "stop"].repeat(3) {
            feed.deliver(400);
            let (mut run, started) = (feed.start(), Instant::now());
            let is_writing = || {
                names(&feed.job, ".")
                    .iter()
                    .chain(&names(&feed.job, "copies"))
                    .any(|name| name.ends_with("-tmp"))
            };
            while !is_writing()
                && run.try_wait().unwrap().is_none()
                && started.elapsed().as_secs() < 60
            {}
            cluster.script(action);
            cut_short += usize::from(!run.wait_with_output().unwrap().status.success());
            cluster.script("start");
        }
        feed.completes();
        assert!(cut_short > 0);
        println!("{cut_short} of 6 runs were cut short");
    }

    #[cfg(unix)]
    #[test]
    #[ignore = "needs a server and a small disk"]
    fn a_full_disk() {
        let ((_alone, disk), database) = (small_disk(), Scratch::postgres());
        let (session, name) = (&database.session, format!("small_{}", std::process::id()));
        // The server makes the folder, since it must own it.
        std::fs::set_permissions(
            disk.path(),
            std::os::unix::fs::PermissionsExt::from_mode(0o777),
        )
        .unwrap();
        let folder = disk.path().join("tables").display().to_string();
        session.run(&format!("copy (select) to program 'mkdir {folder}'"));
        session.run(&format!("create tablespace {name} location '{folder}'"));
        session.run(&format!("create table t (n int) tablespace {name}"));
        survives_a_full_disk(&database.url, disk.path());
        session.run("drop table t");
        session.run(&format!("drop tablespace {name}"));
    }
}

mod mssql {
    use super::*;

    #[test]
    #[ignore = "needs a server"]
    fn some_kills() {
        survives_kills(Some(Scratch::mssql), 100);
    }

    #[test]
    #[ignore = "needs a server"]
    fn runs_at_the_same_time() {
        rivals_load_each_row_once(&Scratch::mssql().url, true);
    }
}
