//! Imported SQL gives on each database what it gave on SQL Server.

use super::package::*;
use super::{TRUSTED, control_flow, import, log, run, with_log};
use crate::databases::Db;
use crate::job::Job;
use crate::server::Scratch;

const PREPARE: &str = "USE Sales
GO
SET NOCOUNT ON
IF OBJECT_ID(N'dbo.Totals', N'U') IS NOT NULL DROP TABLE dbo.Totals
IF NOT EXISTS (SELECT * FROM sys.tables WHERE name = 'Totals') BEGIN
  CREATE TABLE [dbo].[Totals] ([Id] int IDENTITY(1,1) NOT NULL, Name nvarchar(9), Paid decimal(9,2), [Day] date,
    Seen bit DEFAULT ((0)), Note varchar(max), CONSTRAINT pk PRIMARY KEY CLUSTERED ([Id] ASC)) ON [PRIMARY]
END
TRUNCATE TABLE Paid";

const SUM_UP: &str = "INSERT Totals SELECT Name, NULL, NULL, NULL, NULL FROM Paid WITH (NOLOCK) ORDER BY [Day]
UPDATE t SET t.Paid = p.Amount / 2, [Day] = DATEADD(month, 1, p.[Day]), Seen = 1
FROM Totals t INNER JOIN Sales.dbo.Paid p ON p.Name = t.Name WHERE p.Name LIKE 'a%' AND p.[Day] >= '2024-01-31 00:00:00'
UPDATE Totals SET Note = LEFT(Name, 2) + RIGHT('00' + CAST(Id AS varchar), 2) + CONVERT(char(8), [Day], 112)
  + ' ' + CAST(DATEDIFF(day, '2024-02-01', [Day]) + YEAR([Day]) + LEN('a ') + CAST(Paid * 10.3 AS int) AS varchar(9))
WHERE Seen = 1";

/// Makes a table, loads a file, and joins the two.
fn a_package_runs(server: Option<Scratch>) {
    let url = server
        .as_ref()
        .map_or("sqlite:w.db", |it| &it.url)
        .to_owned();
    let db = Db::on(server);
    let columns = [
        ("Name", r#"dataType="wstr" length="9""#),
        ("Amount", r#"dataType="numeric" precision="9" scale="2""#),
        ("Day", r#"dataType="dbDate""#),
    ];
    let columns = columns.map(|(name, ty)| column(name, name, ty, &[]));
    let source = component(
        "read",
        "FlatFileSource",
        "file",
        &[("RetainNulls", "true")],
        &[],
        &[port("output", "rows", "", &columns)],
    );
    let tasks = [
        sql("prepare", PREPARE, ""),
        flow(
            &[source, destination("Paid", &columns)],
            &[("rows", "Paid")],
        ),
        sql("sum up", SUM_UP, ""),
    ];
    let text = package(&[
        list(
            "DTS:ConnectionManagers",
            &[
                database(TRUSTED),
                flat_file("\"a.csv\"", 1033, &["Name", "Amount", "Day"]),
            ],
        ),
        list("DTS:Executables", &tasks),
        list(
            "DTS:PrecedenceConstraints",
            &[
                constraint("prepare", "flow", ""),
                constraint("flow", "sum up", ""),
            ],
        ),
    ]);
    db.job
        .write("a.csv", "x;y;z\r\nAda;5;1/31/2024\r\nBo;1;\r\n");
    let report = import(&db.job, &text, &["--to", &url]);
    assert_eq!(report.code, Some(0), "{}", report.stdout);
    std::fs::rename(db.job.path("p.toml"), db.job.path("load.toml")).unwrap();
    db.run(&format!(
        "[[task]]\nuse = 'sql'\nconnection = 'db'\nsql = '''{}'''",
        db.job.read("p.sql")
    ));
    // The password that the importer left out.
    let password = url.split([':', '@']).nth(2).unwrap_or("");
    for _ in 0..2 {
        db.job
            .finish(
                db.job
                    .command(&["run", "load.toml"])
                    .env("DATABASE_PASSWORD", password),
            )
            .exits(0);
    }
    assert_eq!(
        db.rows("select id, name, note from totals order by id"),
        ["1,Bo,", "2,Ada,Ad0220240229 2078"]
    );
}

#[test]
fn a_package_runs_on_sqlite() {
    a_package_runs(None);
}

#[test]
#[ignore = "needs a server"]
fn a_package_runs_on_postgres() {
    a_package_runs(Some(Scratch::postgres()));
}

/// `sql` runs on a second connection, with these settings.
fn with_two_connections(settings: &str, text: &str) -> String {
    let data = format!(r#"<DTS:ConnectionManager DTS:ConnectionString="{settings}"/>"#);
    let second = sql("second", text, "").replace(r#"Connection="db""#, r#"Connection="other""#);
    package(&[
        list(
            "DTS:ConnectionManagers",
            &[database(TRUSTED), connection("other", "OLEDB", "", &data)],
        ),
        list("DTS:Executables", &[log("first"), second]),
    ])
}

const ARCHIVE: &str =
    "Data Source=db.invalid;Initial Catalog=Archive;Provider=SQLOLEDB;Integrated Security=SSPI";

#[test]
fn tables_of_two_databases_do_not_become_one() {
    let to = ["--to", "sqlite:w.db"];
    for (text, translated) in [
        ("delete from Log", "delete from archive_Log"),
        (
            "use Old select log.a from log",
            r#"select log.a from old_log AS "log""#,
        ),
        ("delete Sales.dbo.log", "DELETE FROM log"),
    ] {
        let job = Job::new();
        import(&job, &with_two_connections(ARCHIVE, text), &to).exits(0);
        assert!(
            job.read("p.toml").contains(translated),
            "{}",
            job.read("p.toml")
        );
    }
    for doubtful in [
        "Data Source=db.invalid",
        "Data Source=other.invalid;Initial Catalog=Sales",
    ] {
        let report = import(
            &Job::new(),
            &with_two_connections(doubtful, "delete log"),
            &to,
        );
        assert!(report.exits(1).stdout.contains("two tables that `log`"));
    }
    let job = Job::new();
    let text = control_flow(&[], &[log("x")], &[]);
    job.write("later.dtsx", text.replace("Sales", "Archive"));
    import(&job, &text, &[&["later.dtsx"], &to[..]].concat()).exits(0);
    assert!(job.read("later.toml").contains("archive_log"));
}

#[test]
fn connections_that_could_wait_for_each_other_commit_each_task() {
    for (text, commits) in [("insert t select * from Sales.dbo.log", 2), ("delete t", 0)] {
        let job = Job::new();
        import(&job, &with_two_connections(ARCHIVE, text), &[]).exits(0);
        assert_eq!(
            job.read("p.toml").matches("\ncommit = true").count(),
            commits
        );
    }
}

#[test]
fn sql_that_changes_its_database_gets_a_connection_of_its_own() {
    let job = Job::new();
    import(
        &job,
        &with_two_connections(ARCHIVE, "USE [Old]\nGO\ndelete t"),
        &[],
    )
    .exits(0);
    let text = job.read("p.toml");
    assert!(
        text.contains(r#"connection = "other Old""#) && text.contains("Catalog=Old;"),
        "{text}"
    );
    let report = import(
        &Job::new(),
        &with_two_connections(ARCHIVE, "delete t use Old delete t"),
        &[],
    );
    assert!(report.exits(1).stdout.contains("split this SQL"));
}

#[test]
fn sql_for_sqlite_stays_as_it_is() {
    let job = with_log();
    let text = control_flow(
        &[],
        &[sql(
            "note",
            "insert into log values (printf('%03d', 7))",
            "",
        )],
        &[],
    );
    let text = text.replace(
        "Data Source=db.invalid;Initial Catalog=Sales;Provider=SQLNCLI11.1",
        "Driver={SQLite3 ODBC Driver};Database=w.db",
    );
    import(&job, &text, &[]).exits(0);
    job.call(&["run", "p.toml"]).exits(0);
    assert_eq!(job.sql("select entry from log"), ["007"]);
}

#[test]
fn null_in_a_text_variable_is_empty() {
    let job = with_log();
    let result = r#"<ResultBinding ResultName="0" DtsVariableName="User::last"/>"#;
    let tasks = [
        sql("ask", "select max(entry) from log", result),
        log("none"),
    ];
    let constraints = [constraint("ask", "none", &super::when(r#"@last == """#))];
    run(
        &job,
        &control_flow(&[variable("last", 8, "x", "")], &tasks, &constraints),
    )
    .exits(0);
    assert_eq!(job.sql("select entry from log"), ["none"]);
}

#[test]
fn a_handler_finds_the_row_that_it_marks_as_failed() {
    let job = with_log();
    let mark = list(
        "DTS:Executables",
        &[sql("mark", "UPDATE dbo.Log SET entry = 'failed'", "")],
    );
    let text = package(&[
        list("DTS:ConnectionManagers", &[database(TRUSTED)]),
        list(
            "DTS:Executables",
            &[log("running"), sql("fail", "DELETE FROM missing", "")],
        ),
        format!(
            r#"<DTS:EventHandlers><DTS:EventHandler DTS:EventName="OnError">{mark}</DTS:EventHandler></DTS:EventHandlers>"#
        ),
    ]);
    run(&job, &text).exits(1);
    assert_eq!(job.sql("select entry from log"), ["failed"]);
}

#[test]
fn a_missing_connection_to_sql_server_comes_from_the_environment() {
    let columns = [column("n", "n", r#"dataType="i4""#, &[])];
    let text = |table: &str| {
        let settings = [("OpenRowset", table), ("AccessMode", "0")];
        let source = component(
            "read",
            "OLEDBSource",
            "db",
            &settings,
            &[],
            &[port("output", "rows", "", &columns)],
        );
        let reference =
            r#""{1}:external" connectionManagerRefId="Project.ConnectionManagers[Sales]""#;
        package(&[list("DTS:Executables", &[flow(&[source], &[])])]).replace(r#""db""#, reference)
    };
    assert!(
        import(&Job::new(), &text("[dbo].[t]"), &[])
            .exits(0)
            .stdout
            .contains("SALES_URL")
    );
    import(&Job::new(), &text(r#""HR"."T""#), &[]).exits(1);
}

#[test]
fn a_parent_commits_between_children_that_could_wait_for_each_other() {
    let job = Job::new();
    let second = control_flow(
        &[],
        &[sql("copy", "insert t select * from Sales..log", "")],
        &[],
    );
    job.write("a.dtsx", control_flow(&[], &[log("x")], &[]))
        .write("b.dtsx", second.replace("=Sales", "=Archive"));
    let calls = ["a", "b"].map(|name| {
        let data = format!("<ExecutePackageTask><UseProjectReference>True</UseProjectReference><PackageName>{name}.dtsx</PackageName></ExecutePackageTask>");
        task(name, "ExecutePackageTask", &data)
    });
    import(&job, &control_flow(&[], &calls, &[]), &[]).exits(0);
    assert_eq!(job.read("p.toml").matches("\ncommit = true").count(), 2);
}

#[test]
fn sql_in_a_file_is_taken_from_beside_the_package() {
    let job = with_log();
    let file = connection(
        "script",
        "FILE",
        "",
        r#"<DTS:ConnectionManager DTS:ConnectionString="C:\Etl\Note.sql"/>"#,
    );
    let unused = r#"<ParameterBinding ParameterName="0" DtsVariableName="User::n" ParameterDirection="Output"/>"#;
    let task = sql("note", "script", unused).replace(
        "Connection=",
        r#"SqlStmtSourceType="FileConnection" Connection="#,
    );
    let text = package(&[
        list("DTS:ConnectionManagers", &[database(TRUSTED), file]),
        list("DTS:Executables", &[task]),
    ]);
    assert!(
        import(&Job::new(), &text, &[])
            .exits(1)
            .stdout
            .contains("`Note.sql` beside")
    );
    job.write("note.sql", "\u{feff}insert log values ('é')\r\nGO\r\n");
    run(&job, &text).exits(0);
    assert_eq!(job.sql("select entry from log"), ["é"]);
}
