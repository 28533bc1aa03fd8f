use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use super::{file, task};
use crate::job::Job;

/// An SMTP server with no TLS, for one visit. It gives its address, and then all that it heard.
pub fn server() -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(stream.try_clone().unwrap()).lines();
        let (mut heard, mut in_data) = (String::new(), false);
        stream.write_all(b"220 ready\r\n").unwrap();
        for line in lines.map_while(Result::ok) {
            heard += &format!("{line}\n");
            let answer = match line.split(' ').next().unwrap() {
                _ if in_data && line != "." => continue,
                "EHLO" => "250-hello\r\n250 AUTH PLAIN",
                "AUTH" if line.ends_with(LOGIN) => "235 welcome",
                "AUTH" => "535 wrong password",
                "RCPT" if line.contains("nobody@") => "550 no such user",
                "DATA" => "354 go on",
                "QUIT" => "221 bye",
                _ => "250 ok",
            };
            in_data = answer.starts_with("354");
            _ = stream.write_all(format!("{answer}\r\n").as_bytes());
        }
        heard
    };
    (address, thread::spawn(serve))
}

/// The user `ada` and the password `p@ss/word`, as PLAIN sends them.
pub const LOGIN: &str = "AGFkYQBwQHNzL3dvcmQ=";

fn mail(server: &str, keys: &str) -> String {
    task(
        "mail",
        &format!("server = '{server}'\nfrom = 'Feeds <feeds@example.com>'\n{keys}"),
    )
}

#[test]
fn a_mail_reaches_all_its_recipients_with_a_file_of_this_run() {
    let (address, heard) = server();
    let keys = "to = 'a@example.com; b@example.com'\ncc = ['\"Doe, C\" <c@example.com>']
        bcc = 'd@example.com'\nsubject = 'Loaded'\nbody = 'All is well.'\nattach = 'out/rows.csv.gz'";
    let pipeline = file("move", "rows.csv.gz", "to = 'out/'") + &mail(&address, keys);
    Job::new()
        .write("rows.csv.gz", b"\x1f\x8b\n\r")
        .run(&pipeline);
    let heard = heard.join().unwrap();
    let (envelope, message) = heard.split_once("DATA\n").unwrap();
    for name in ["a", "b", "c", "d"] {
        assert!(
            envelope.contains(&format!("RCPT TO:<{name}@example.com>")),
            "{heard}"
        );
    }
    for part in [
        "Subject: Loaded\n",
        "All is well.",
        "filename=\"rows.csv.gz\"",
        "\nH4sKDQ==\n",
    ] {
        assert!(message.contains(part), "{part} in {heard}");
    }
    assert!(!message.contains("d@example.com"), "{heard}");
}

#[test]
fn text_with_line_breaks_adds_no_header_and_no_command() {
    let (address, heard) = server();
    let job = Job::new();
    job.run(&mail(
        &address,
        r#"to = 'a@example.com'
        subject = "one\r\nBcc: x@example.com"
        body = "two\r\n.\r\nthree""#,
    ));
    let heard = heard.join().unwrap();
    assert!(
        heard.contains("Subject: one  Bcc: x@example.com\n"),
        "{heard}"
    );
    assert!(heard.contains("two\n..\nthree"), "{heard}");
    assert_eq!(heard.matches("RCPT").count(), 1);
    job.refuses(
        &mail(&address, r#"to = "a@example.com\nBcc: x@example.com""#),
        &["no mail address"],
    );
}

#[test]
fn a_login_comes_from_the_url_or_from_keys_and_is_never_shown() {
    let (job, to) = (Job::new(), "to = 'a@example.com'");
    let (address, heard) = server();
    job.run(&mail(&format!("smtp://ada:p%40ss%2Fword@{address}"), to));
    assert!(heard.join().unwrap().contains(LOGIN));
    let (address, heard) = server();
    job.run(&mail(
        &address,
        &format!("{to}\nuser = 'ada'\npassword = 'p@ss/word'"),
    ));
    assert!(heard.join().unwrap().contains(LOGIN));

    let (address, _) = server();
    let wrong = mail(&format!("smtp://ada:hunter2@{address}"), to);
    let failed = job.fails(&wrong, &[&address, "wrong password"]);
    assert!(!failed.stderr.contains("hunter2"), "{}", failed.stderr);
    let cut = job.refuses(&mail("smtp://ada:1/hunter2@localhost", to), &["`server`"]);
    assert!(!cut.stderr.contains("hunter2"), "{}", cut.stderr);
}

#[test]
fn nothing_is_sent_to_a_server_that_lacks_the_tls_asked_for() {
    let (address, heard) = server();
    let keys = "to = 'a@example.com'\ntls = true\nuser = 'ada'\npassword = 'p@ss/word'";
    Job::new().fails(&mail(&address, keys), &["STARTTLS"]);
    let heard = heard.join().unwrap();
    assert!(
        !heard.contains("AUTH") && !heard.contains("MAIL"),
        "{heard}"
    );
}

#[test]
fn a_refusal_a_silence_and_a_missing_file_fail_the_task() {
    let job = Job::new();
    let (address, _) = server();
    job.fails(
        &mail(&address, "to = 'nobody@example.com'"),
        &["550", "no such user"],
    );
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    job.fails(
        &mail(&address, "to = 'a@example.com'\ntimeout = '100ms'"),
        &["did not answer"],
    );
    job.fails(
        &mail(&address, "to = 'a@example.com'\nattach = 'gone.csv'"),
        &["gone.csv"],
    );
}
