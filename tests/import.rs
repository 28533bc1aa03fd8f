//! SSIS packages become pipelines that run, or that say what is left to do.

mod configurations;
mod databases;
mod flows;
mod package;
mod tasks;

use std::io::Write;

use self::package::*;
use crate::job::{DB, Job, Outcome};

const TRUSTED: &str = "Integrated Security=SSPI;";

fn import(job: &Job, text: &str, more: &[&str]) -> Outcome {
    job.write("p.dtsx", text)
        .call(&[&["import", "p.dtsx", "--out", "."], more].concat())
}

/// Imports it for SQLite, where it must be whole, and runs it.
fn run(job: &Job, text: &str) -> Outcome {
    let imported = import(job, text, &["--to", "sqlite:w.db", "--path", r"C:\In=in"]);
    assert_eq!(
        imported.code,
        Some(0),
        "{}{}",
        imported.stdout,
        imported.stderr
    );
    job.call(&["run", "p.toml"])
}

fn with_log() -> Job {
    let job = Job::new();
    job.write(
        "log.toml",
        format!("{DB}[[task]]\nuse = 'sql'\nconnection = 'db'\nsql = 'create table log (entry)'"),
    );
    job.call(&["run", "log.toml"]).exits(0);
    job
}

fn log(name: &str) -> String {
    sql(
        name,
        &format!("INSERT INTO [dbo].[log] VALUES (N'{name}')"),
        "",
    )
}

fn control_flow(variables: &[String], tasks: &[String], constraints: &[String]) -> String {
    package(&[
        list("DTS:ConnectionManagers", &[database(TRUSTED)]),
        list("DTS:Variables", variables),
        list("DTS:Executables", tasks),
        list("DTS:PrecedenceConstraints", constraints),
    ])
}

fn when(expression: &str) -> String {
    format!(
        r#"DTS:EvalOp="3" DTS:LogicalAnd="True" DTS:Expression="{}""#,
        escaped(expression)
    )
}

#[test]
fn a_skipped_task_skips_what_follows_it_and_branches_meet_again() {
    let job = with_log();
    let result = r#"<ResultBinding ResultName="0" DtsVariableName="User::n"/>"#;
    let tasks = [
        log("either"),
        log("both"),
        log("after small"),
        sql("count", "SELECT TOP 1 7, 8", result),
        task(
            "large",
            "ExpressionTask",
            r#"<ExpressionTask Expression="@[User::n] = 0"/>"#,
        ),
        log("small"),
    ];
    let constraints = [
        constraint("count", "large", &when("@n > 5")),
        constraint("count", "small", &when("@n <= 5")),
        constraint("small", "after small", ""),
        constraint("large", "either", ""),
        constraint("small", "either", ""),
        constraint("large", "both", r#"DTS:LogicalAnd="True""#),
        constraint("small", "both", r#"DTS:LogicalAnd="True""#),
    ];
    run(
        &job,
        &control_flow(&[variable("n", 3, "0", "")], &tasks, &constraints),
    )
    .exits(0);
    assert_eq!(job.sql("select entry from log"), ["either"]);
}

#[test]
fn a_failure_constraint_answers_only_its_own_task() {
    let job = with_log();
    let tasks = [
        log("first"),
        sql("second", "DELETE FROM missing", ""),
        log("first failed"),
        log("second failed"),
    ];
    let constraints = [
        constraint("first", "second", ""),
        constraint("first", "first failed", r#"DTS:Value="1""#),
        constraint("second", "second failed", r#"DTS:Value="1""#),
    ];
    run(&job, &control_flow(&[], &tasks, &constraints)).exits(1);
    assert_eq!(job.sql("select entry from log"), ["first", "second failed"]);
}

#[test]
fn a_task_may_wait_for_the_success_of_one_and_the_end_of_another() {
    for (first, second, entries) in [
        (log("a"), log("b"), &["a", "b", "c", "d"][..]),
        (
            log("a"),
            sql("b", "DELETE FROM missing", ""),
            &["a", "c", "d"],
        ),
        (sql("a", "DELETE FROM missing", ""), log("b"), &[]),
    ] {
        let job = with_log();
        let constraints = [
            constraint("a", "c", r#"DTS:LogicalAnd="True""#),
            constraint("b", "c", r#"DTS:LogicalAnd="True" DTS:Value="2""#),
            constraint("c", "d", ""),
        ];
        let tasks = [first, second, log("c"), log("d")];
        run(&job, &control_flow(&[], &tasks, &constraints)).exits((entries.len() < 4).into());
        assert_eq!(job.sql("select entry from log"), entries);
    }
}

#[test]
fn a_variable_that_is_an_expression_is_evaluated_at_each_use() {
    let job = with_log();
    let body = list(
        "DTS:Executables",
        &[sql(
            "note",
            "insert log values (?)",
            &parameter("User::label"),
        )],
    );
    let counting = r#"DTS:InitExpression="@i = 1" DTS:EvalExpression="@i &lt; 3" DTS:AssignExpression="@i = @i + 1""#;
    let variables = [
        variable(
            "label",
            8,
            "",
            r#"@[System::PackageName] + (DT_WSTR,5)@[User::i]"#,
        ),
        variable("i", 3, "0", ""),
    ];
    let disabled = log("off").replacen("DTS:refId", r#"DTS:Disabled="True" DTS:refId"#, 1);
    let tasks = [
        disabled,
        executable("loop", "STOCK:FORLOOP", counting, &body),
    ];
    run(
        &job,
        &control_flow(&variables, &tasks, &[constraint("off", "loop", "")]),
    )
    .exits(0);
    assert_eq!(job.sql("select entry from log"), ["Package1", "Package2"]);
}

#[test]
fn a_loop_takes_the_columns_of_a_result_by_position() {
    let job = with_log();
    let query = sql(
        "query",
        "select 'x' as a, 1 as b union all select 'y', 2",
        r#"<ResultBinding ResultName="0" DtsVariableName="User::rows"/>"#,
    );
    let inside = [
        r#"<DTS:ForEachEnumerator><DTS:ObjectData><FEEADO VarName="User::rows"/></DTS:ObjectData></DTS:ForEachEnumerator>"#.into(),
        list("DTS:ForEachVariableMappings", &[r#"<Mapping ValueIndex="1" VariableName="User::text"/>"#.into()]),
        list("DTS:Executables", &[sql("note", "insert log values (?)", &parameter("User::text"))]),
    ];
    let tasks = [
        query.replace("SingleRow", "Rowset"),
        executable("loop", "STOCK:FOREACHLOOP", "", &inside.concat()),
    ];
    let variables = [variable("rows", 13, "", ""), variable("text", 8, "", "")];
    run(
        &job,
        &control_flow(&variables, &tasks, &[constraint("query", "loop", "")]),
    )
    .exits(0);
    assert_eq!(
        job.sql("select entry || typeof(entry) from log"),
        ["1text", "2text"]
    );
}

#[test]
fn a_handler_of_errors_sees_the_message() {
    let job = with_log();
    let note = list(
        "DTS:Executables",
        &[sql(
            "note",
            "insert log values (?)",
            &parameter("System::ErrorDescription"),
        )],
    );
    let text = package(&[
        list("DTS:ConnectionManagers", &[database(TRUSTED)]),
        list("DTS:Executables", &[sql("fail", "DELETE FROM missing", "")]),
        format!(
            r#"<DTS:EventHandlers><DTS:EventHandler DTS:EventName="OnError">{note}</DTS:EventHandler></DTS:EventHandlers>"#
        ),
    ]);
    run(&job, &text).exits(1);
    assert_eq!(
        job.sql("select count(*) from log where entry like '%missing%'"),
        ["1"]
    );
}

#[test]
fn an_archive_brings_its_children_connections_and_parameters() {
    let job = with_log();
    let child = package(&[list(
        "DTS:Executables",
        &[sql(
            "note",
            "insert log values (?)",
            &parameter("$Project::region"),
        )],
    )]);
    let call = "<ExecutePackageTask><UseProjectReference>True</UseProjectReference><PackageName>the child.dtsx</PackageName></ExecutePackageTask>";
    let parent = package(&[list(
        "DTS:Executables",
        &[task("call", "ExecutePackageTask", call)],
    )]);
    let params = r#"<Parameters><Parameter Name="region"><Properties><Property Name="Value">north</Property></Properties></Parameter></Parameters>"#;
    let mut archive = zip::ZipWriter::new(std::fs::File::create(job.path("p.ispac")).unwrap());
    for (name, text) in [
        ("parent.dtsx", parent),
        ("the%20child.dtsx", child),
        ("db.conmgr", database(TRUSTED)),
        ("Project.params", params.into()),
    ] {
        archive
            .start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap();
    let report = job
        .call(&["import", "p.ispac", "--out", ".", "--to", "sqlite:w.db"])
        .exits(0);
    assert!(
        report.stdout.contains("2 of 2 packages are whole"),
        "{}",
        report.stdout
    );
    job.call(&["run", "parent.toml", "--set", "region=south"])
        .exits(0);
    assert_eq!(job.sql("select entry from log"), ["south"]);
}

fn scripted() -> String {
    let project = r#"<ScriptProject ReadWriteVariables="User::n"><ProjectItem Name="ScriptMain.cs"><![CDATA[Open("Server=x;Password=hunter2;");]]></ProjectItem></ScriptProject>"#;
    control_flow(
        &[variable("n", 3, "0", "")],
        &[task("Count Files", "ScriptTask", project)],
        &[],
    )
}

#[test]
fn the_schema_lets_a_todo_stand_for_a_task_or_a_stage() {
    let schema = Job::new().call(&["schema"]).exits(0).stdout;
    let schema: serde_json::Value = serde_json::from_str(&schema).unwrap();
    assert!(schema["properties"]["todo"].is_object());
    for part in ["task", "stage"].map(|it| &schema["definitions"][it]) {
        assert!(part["properties"]["todo"].is_object());
        assert_eq!(part["anyOf"][1]["required"][0], "todo");
    }
}

#[test]
fn a_script_is_left_to_do_with_its_original_and_an_outline() {
    let job = Job::new();
    assert!(
        import(&job, &scripted(), &[])
            .exits(1)
            .stdout
            .contains("Count Files: write this script")
    );
    assert_eq!(
        job.read("p.count-files.cs"),
        r#"Open("Server=x;Password=********;");"#
    );
    assert!(job.read("p.count-files.js").contains("User::n is vars.n"));
    job.call(&["check", "p.toml"])
        .exits(2)
        .says(&["left to do", "p.toml:"]);
    job.call(&["run", "p.toml"]).exits(2);
    let text = job.read("p.toml");
    let finished: Vec<_> = text
        .lines()
        .filter(|line| !line.starts_with("todo"))
        .collect();
    job.write("p.count-files.js", "export function main() { vars.n = 4; }");
    assert_eq!(job.variables(&finished.join("\n"))["n"], 4);
    job.call(&["import", "p.dtsx", "--out", "."])
        .exits(2)
        .says(&["--force"]);
    assert!(job.read("p.count-files.js").contains("= 4"));
}

#[test]
fn a_folder_gets_a_table_of_what_blocks_its_packages() {
    let job = Job::new();
    job.write("all/a/p.dtsx", scripted())
        .write("all/b/p.dtsx", control_flow(&[], &[log("x")], &[]))
        .write("all/b/bad.dtsx", "<a>");
    let report = job
        .call(&["import", "all", "--out", "out", "--json"])
        .exits(1)
        .stdout;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let states: Vec<_> = report["packages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["status"])
        .collect();
    assert_eq!(states, ["unfinished", "refused", "whole"]);
    assert_eq!(
        report["blockers"][0]["what"],
        "write this script in JavaScript"
    );
    job.call(&["check", "out/p_2.toml"]).exits(0);
}

#[test]
fn passwords_are_never_copied() {
    let job = Job::new();
    let variables = [
        variable("FtpPassword", 8, "hunter2", ""),
        variable("source", 8, "Server=x;Pwd=hunter2", ""),
    ];
    let tasks = ["FtpPassword", "source"].map(|name| sql(name, "select ?", &parameter(name)));
    import(
        &job,
        &control_flow(&variables, &tasks, &[]).replace(TRUSTED, "User ID=loader;Password=hunter2;"),
        &[],
    )
    .exits(0);
    let text = job.read("p.toml");
    assert!(
        !text.contains("hunter2")
            && text.contains(r#"User ID=loader;Password="${env.DB_PASSWORD}""#),
        "{text}"
    );
}

#[test]
fn a_saved_original_has_no_password_of_a_variable() {
    let job = Job::new();
    let own = list(
        "DTS:Variables",
        &[variable("SitePassword", 8, "hunter2", r#""hunter2""#)],
    );
    import(
        &job,
        &control_flow(&[], &[executable("a", "XMLTask", "", &own)], &[]),
        &[],
    )
    .exits(1);
    let original = job.read("p.a.xml");
    assert!(
        original.contains("SitePassword") && !original.contains("hunter2"),
        "{original}"
    );
}

#[test]
fn what_is_not_carried_over_is_a_todo() {
    let computed = r#"<DTS:PropertyExpression DTS:Name="Connection">"x"</DTS:PropertyExpression><DTS:ObjectData>"#;
    for (task, words) in [
        (
            log("a").replace("<DTS:ObjectData>", computed),
            "property `Connection`",
        ),
        (sql("a", "exec dbo.load", ""), "translate this T-SQL"),
        (task("a", "XMLTask", ""), "XMLTask"),
        (
            sql(
                "a",
                "select 1 select 2",
                r#"<ResultBinding ResultName="0" DtsVariableName="User::n"/>"#,
            ),
            "one result",
        ),
        (
            task(
                "a",
                "ExpressionTask",
                r#"<ExpressionTask Expression="@n = 1 + TRUE"/>"#,
            ),
            "what `check` found",
        ),
    ] {
        let job = Job::new();
        let report = import(
            &job,
            &control_flow(&[variable("n", 3, "0", "")], &[task], &[]),
            &["--to", "sqlite:w.db"],
        )
        .exits(1)
        .stdout;
        assert!(
            report.contains("  a: ") && report.contains(words),
            "{report}"
        );
        job.call(&["check", "p.toml"]).exits(2).says(&[words]);
    }
}

#[test]
fn a_file_that_is_no_usable_package_gets_one_sentence() {
    let empty = package(&[]);
    for (text, words) in [
        (empty.replace(">8<", ">3<"), "2005 or 2008"),
        ("<EncryptedData Salt='x'/>".into(), "encrypted"),
        (empty[..empty.len() - 5].into(), "broken"),
        (
            format!("<!DOCTYPE a [<!ENTITY e SYSTEM 'p.dtsx'>]>{empty}"),
            "DTD",
        ),
        ("<a>".repeat(1000), "nested"),
        (String::new(), "no XML"),
    ] {
        let job = Job::new();
        let refused = import(&job, &text, &[]).exits(2).says(&["p.dtsx", words]);
        assert_eq!(refused.stderr.trim().lines().count(), 1);
        assert!(!job.path("p.toml").exists());
    }
}
