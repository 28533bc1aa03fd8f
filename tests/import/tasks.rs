//! Imported tasks that reach beyond the database.

use super::package::*;
use super::{TRUSTED, control_flow, import, run};
use crate::job::Job;
use crate::tasks::{ftp, mail};

fn with_connections(connections: &[String], variables: &[String], task: String) -> String {
    package(&[
        list("DTS:ConnectionManagers", connections),
        list("DTS:Variables", variables),
        list("DTS:Executables", &[task]),
    ])
}

fn computed(task: String, property: &str, expression: &str) -> String {
    let expression = escaped(expression);
    let element = format!(
        r#"<DTS:PropertyExpression DTS:Name="{property}">{expression}</DTS:PropertyExpression>"#
    );
    task.replacen("<DTS:ObjectData>", &format!("{element}<DTS:ObjectData>"), 1)
}

#[test]
fn a_mail_with_a_windows_login_takes_one_from_the_environment() {
    let (job, (address, heard)) = (Job::new(), mail::server());
    job.write("in/report.txt", "fine");
    let smtp = format!(
        r#"<SmtpConnectionManager ConnectionString="SmtpServer={address};UseWindowsAuthentication=True;EnableSsl=False;"/>"#
    );
    let data = r#"<SendMailTaskData SMTPServer="post" From="etl@example.com" To="a@example.com;b@example.com" Priority="High" MessageSourceType="Variable" MessageSource="User::text"><Attachments FileName="C:\In\report.txt"/></SendMailTaskData>"#;
    let send = computed(
        task("tell", "SendMailTask", data),
        "Subject",
        r#"@[System::PackageName] + " ran""#,
    );
    let text = with_connections(
        &[connection("post", "SMTP", "", &smtp)],
        &[variable("text", 8, "All is in.", "")],
        send,
    );
    let report = import(&job, &text, &["--path", r"C:\In=in"])
        .exits(0)
        .stdout;
    assert!(
        report.contains("POST_USER") && report.contains("POST_PASSWORD"),
        "{report}"
    );
    let mut command = job.command(&["run", "p.toml"]);
    job.finish(
        command
            .env("POST_USER", "ada")
            .env("POST_PASSWORD", "p@ss/word"),
    )
    .exits(0);
    let heard = heard.join().unwrap();
    for part in [
        mail::LOGIN,
        "TO:<b@example.com>",
        "Subject: Package ran",
        "X-Priority: 1",
        "All is in.",
        "report.txt",
    ] {
        assert!(heard.contains(part), "{part} in {heard}");
    }
}

#[test]
fn files_are_received_by_ftp_into_a_folder() {
    let job = Job::new();
    job.write("remote/out/a.csv", "1");
    let server = ftp::server(&job);
    let manager = format!(
        r#"<DTS:ConnectionManager DTS:ConnectionString="{server}"><DTS:FtpConnection DTS:ServerUserName="feeds"/></DTS:ConnectionManager>"#
    );
    let data = r#"<FtpData ConnectionName="site" TaskOperationType="Receive" TaskRemotePath="/out/*.csv" TaskIsLocalPathVar="True" TaskLocalPath="User::inbox"/>"#;
    let variables = [variable("inbox", 8, r"C:\In", "")];
    let text = with_connections(
        &[connection("site", "FTP", "", &manager)],
        &variables,
        task("get", "FtpTask", data),
    );
    import(&job, &text, &["--path", r"C:\In=in"]).exits(0);
    job.finish(
        job.command(&["run", "p.toml"])
            .env("SITE_PASSWORD", "secret"),
    )
    .exits(0);
    assert_eq!(job.read("in/a.csv"), "1");
}

fn bulk_insert() -> String {
    let data = r#"<BulkInsertTaskData SourceConnectionName="file" DestinationConnectionName="db" DestinationTableName="[Sales].[dbo].[paid]" FieldTerminator="Semicolon {;}" FirstRow="2" TableLock="True"/>"#;
    with_connections(
        &[
            database(TRUSTED),
            flat_file("@[User::path]", 1033, &["one", "two"]),
        ],
        &[variable("path", 8, r"C:\In\a.csv", "")],
        task("load", "BulkInsertTask", data),
    )
}

#[test]
fn a_bulk_insert_stays_a_statement_for_sql_server() {
    let job = Job::new();
    import(&job, &bulk_insert(), &[]).exits(0);
    let pipeline: toml::Table = job.read("p.toml").parse().unwrap();
    let sql = pipeline["task"][0]["sql_from"].as_str().unwrap();
    assert_eq!(
        job.call(&["eval", sql, "--set", r"path=C:\it's.csv"])
            .exits(0)
            .stdout
            .trim(),
        "BULK INSERT [Sales].[dbo].[paid] FROM 'C:\\it''s.csv' WITH (CHECK_CONSTRAINTS, \
         CODEPAGE = 'RAW', MAXERRORS = 0, FIELDTERMINATOR = ';', FIRSTROW = 2, TABLOCK)"
    );
}

#[test]
fn a_bulk_insert_fills_columns_by_position_on_another_database() {
    let job = Job::new();
    job.write("in/a.csv", b"two;one\r\n\"Zo\xeb\";7\r\n;8\r\n");
    job.sql("create table paid (name text, n int)");
    run(&job, &bulk_insert()).exits(0);
    assert_eq!(
        job.sql("select coalesce(name, '-') || (n + 1) from paid"),
        ["\"Zoë\"8", "-9"]
    );
}

#[test]
fn a_copy_goes_into_a_folder_only_if_that_is_one() {
    let job = Job::new();
    job.write("in/a.csv", "1").write("in/v1.2/old", "");
    let copy = |name: &str| {
        let data = format!(
            r#"<FileSystemData TaskSourcePath="User::from" TaskIsSourceVariable="True" TaskDestinationPath="User::{name}" TaskIsDestinationVariable="True"/>"#
        );
        task(name, "FileSystemTask", &data)
    };
    let variables = [("from", "a.csv"), ("folder", "v1.2"), ("file", "latest")];
    let variables = variables.map(|(name, path)| variable(name, 8, &format!(r"C:\In\{path}"), ""));
    run(
        &job,
        &control_flow(&variables, &[copy("folder"), copy("file")], &[]),
    )
    .exits(0);
    assert_eq!(
        [job.read("in/v1.2/a.csv"), job.read("in/latest")],
        ["1", "1"]
    );
}

#[test]
fn a_folder_is_copied_with_all_in_it_and_then_emptied() {
    for folder in [r"C:\In\a", r"C:\In\a\"] {
        let job = Job::new();
        job.write("in/a/x.csv", "1").write("in/a/deep/.y", "2");
        let operation = |name: &str| {
            let data = format!(
                r#"<FileSystemData TaskOperationType="{name}" TaskSourcePath="User::from" TaskIsSourceVariable="True" TaskDestinationPath="User::to" TaskIsDestinationVariable="True"/>"#
            );
            task(name, "FileSystemTask", &data)
        };
        let variables = [
            variable("from", 8, folder, ""),
            variable("to", 8, r"C:\In\b", ""),
        ];
        let tasks = ["CopyDirectory", "DeleteDirectoryContent"].map(operation);
        run(&job, &control_flow(&variables, &tasks, &[])).exits(0);
        assert_eq!(
            [job.read("in/b/x.csv"), job.read("in/b/deep/.y")],
            ["1", "2"]
        );
        assert!(!job.path("in/a/deep/.y").exists());
    }
}

#[test]
fn a_line_of_arguments_becomes_a_list_only_where_that_is_sure() {
    for (line, keys) in [
        (
            r#""e \"" + @file + "\" -o \"a b\"""#,
            r#"command = ["unzip", "e", "${@file}", "-o", "a b"]"#,
        ),
        (r#""e " + @file"#, r#"arguments = '${"e " + @file}'"#),
    ] {
        let job = Job::new();
        let unpack = task(
            "unpack",
            "ExecuteProcess",
            r#"<ExecuteProcessData Executable="unzip"/>"#,
        );
        let tasks = [computed(unpack, "Arguments", line)];
        import(
            &job,
            &control_flow(&[variable("file", 8, "a.zip", "")], &tasks, &[]),
            &[],
        )
        .exits(0);
        assert!(job.read("p.toml").contains(keys), "{}", job.read("p.toml"));
    }
}

#[test]
fn computed_sql_gets_parameters_for_its_values() {
    let job = super::with_log();
    let line = r#""insert " + @table + " select '" + @[System::TaskName] + ": ''" + @file + "''' union all select " + (DT_WSTR,9)@n + " * ?""#;
    let note = computed(
        sql("note", "", &parameter("User::n")),
        "SqlStatementSource",
        line,
    );
    let variables = [
        variable("table", 8, "log", ""),
        variable("file", 8, "a", ""),
        variable("n", 3, "7", ""),
    ];
    import(
        &job,
        &control_flow(&variables, &[note], &[]),
        &["--to", "sqlite:w.db"],
    )
    .exits(0);
    job.call(&["run", "p.toml", "--set", "file=o'x"]).exits(0);
    assert_eq!(job.sql("select entry from log"), ["note: 'o'x'", "49"]);
}

#[test]
fn computed_sql_whose_values_may_be_more_than_values_is_a_todo() {
    for line in [
        r#""delete from log where entry in ('" + @list + "')""#,
        r#""delete from log_" + (DT_WSTR,9)@n"#,
        r#""insert log values ('" + REPLACE(@list, "'", "''") + "')""#,
        r#""delete from log where " + UPPER(@list)"#,
    ] {
        let tasks = [computed(sql("note", "", ""), "SqlStatementSource", line)];
        let variables = [variable("list", 8, "", ""), variable("n", 3, "7", "")];
        let report = import(
            &Job::new(),
            &control_flow(&variables, &tasks, &[]),
            &["--to", "sqlite:w.db"],
        );
        assert!(report.exits(1).stdout.contains("computed SQL"), "{line}");
    }
}
