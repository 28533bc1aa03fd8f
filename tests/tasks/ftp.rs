use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::thread;

use super::task;
use crate::job::Job;

/// An FTP server with no TLS for the folder `remote` of a job, and the password `secret`. A file
/// called `cut.csv` breaks off. Gives its address.
pub fn server(job: &Job) -> String {
    let (listener, root) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        job.path("remote"),
    );
    fs::create_dir_all(&root).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|it| visit(it, &root))
    });
    address
}

fn visit(mut stream: TcpStream, root: &Path) {
    let lines = BufReader::new(stream.try_clone().unwrap()).lines();
    let (data, mut folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), PathBuf::new());
    let mut say = |answer: &str| drop(stream.write_all(format!("{answer}\r\n").as_bytes()));
    say("220 ready");
    for line in lines.map_while(Result::ok) {
        let (verb, argument) = line.split_once(' ').unwrap_or((&line, ""));
        let inner = folder.join(argument);
        let inner = inner.strip_prefix("/").unwrap_or(&inner).to_owned();
        let (path, port) = (root.join(&inner), data.local_addr().unwrap().port());
        let mut open = || {
            say("150 here it is");
            data.accept().unwrap().0
        };
        let answer = match verb {
            "USER" => "331 and the password".into(),
            "PASS" if argument == "secret" => "230 welcome".into(),
            "PASS" => "530 wrong login".into(),
            "TYPE" => "200 so be it".into(),
            "PWD" => "257 \"/\"".into(),
            "CWD" if path.is_dir() => {
                folder = inner;
                "250 there".into()
            }
            "PASV" => format!("227 passive (127,0,0,1,{},{})", port >> 8, port & 255),
            "SIZE" if path.is_file() => "213 1".into(),
            "NLST" => {
                let mut data = open();
                for entry in fs::read_dir(path).unwrap().flatten() {
                    write!(data, "{}\r\n", entry.file_name().display()).unwrap();
                }
                "226 done".into()
            }
            "RETR" if path.is_file() => {
                open().write_all(&fs::read(&path).unwrap()).unwrap();
                if path.ends_with("cut.csv") {
                    "426 cut off"
                } else {
                    "226 done"
                }
                .into()
            }
            "STOR" => {
                std::io::copy(&mut open(), &mut fs::File::create(path).unwrap()).unwrap();
                "226 done".into()
            }
            "DELE" if fs::remove_file(&path).is_ok() => "250 gone".into(),
            "MKD" if fs::create_dir(&path).is_ok() => "257 made".into(),
            "AUTH" => "502 no TLS here".into(),
            "QUIT" => "221 bye".into(),
            _ => "550 not there".into(),
        };
        say(&answer);
    }
}

fn ftp(server: &str, action: &str, path: &str, keys: &str) -> String {
    let login = format!("server = '{server}'\nuser = 'feeds'\npassword = 'secret'");
    task(
        "ftp",
        &format!("{login}\naction = '{action}'\npath = '{path}'\n{keys}"),
    )
}

#[test]
fn files_that_match_a_mask_are_fetched_and_then_deleted() {
    let job = Job::new();
    job.write("remote/out/A.CSV", b"1\n\xff\r\n")
        .write("remote/out/b.txt", "")
        .write("remote/out/old.csv/c", "");
    let server = server(&job);
    let get = ftp(&server, "get", "/out/*.csv", "to = 'inbox/'");
    job.run(&get);
    assert_eq!(fs::read(job.path("inbox/A.CSV")).unwrap(), b"1\n\xff\r\n");
    assert_eq!(fs::read_dir(job.path("inbox")).unwrap().count(), 1);
    job.fails(&get, &["inbox/A.CSV already exists", "overwrite"]);
    job.run(&ftp(&server, "delete", "out/*.csv", ""));
    assert!(!job.path("remote/out/A.CSV").exists() && job.path("remote/out/b.txt").exists());
    job.run(&get).says(&["no file matches"]);
    job.fails(
        &ftp(&server, "get", "none/*", "to = 'inbox/'"),
        &["none/*", "550"],
    );
}

#[test]
fn a_file_of_this_run_is_sent_and_replaces_another_only_if_asked() {
    let job = Job::new();
    let server = server(&job);
    let write =
        "[[task]]\nflow = [{ use = 'range', end = 1 }, { use = 'write-csv', path = 'n.csv' }]";
    let put = |keys| ftp(&server, "put", "*.csv", &format!("to = 'in/'\n{keys}"));
    let mkdir = ftp(&server, "mkdir", "in", "");
    job.write(".half.csv", "");
    job.run(&format!("{write}{mkdir}{}", put("")));
    assert_eq!(job.read("remote/in/n.csv"), "value\n0\n");
    assert!(!job.path("remote/in/.half.csv").exists());
    job.fails(&put(""), &["in/n.csv already exists"]);
    job.run(&(mkdir + &put("overwrite = true\nascii = true")));
    assert_eq!(job.read("remote/in/n.csv"), "value\r\n0\r\n");
}

#[test]
fn a_transfer_that_breaks_off_leaves_no_file() {
    let job = Job::new();
    job.write("remote/cut.csv", "half");
    job.fails(
        &ftp(&server(&job), "get", "cut.csv", "to = 'inbox/'"),
        &["cut.csv", "426"],
    );
    assert_eq!(fs::read_dir(job.path("inbox")).unwrap().count(), 0);
}

#[test]
fn a_refusal_names_its_cause_and_never_the_password() {
    let job = Job::new();
    let delete = ftp(&server(&job), "delete", "a", "");
    let refused = job.fails(&delete.replace("secret", "hunter2"), &["530 wrong login"]);
    assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
    job.fails(&format!("{delete}tls = true"), &["502", "tls = false"]);
    job.refuses(&format!("{delete}to = 'b'"), &["only `get` and `put`"]);
}
