//! Package configurations give variables and connections their values.

use super::package::*;
use super::{TRUSTED, import, with_log};
use crate::job::Job;

const REGION: &str = r"\Package.Variables[User::region].Properties[Value]";

/// Logs its variable `region`.
fn configured(kind: u32, source: &str, target: &str) -> String {
    let source = escaped(source);
    let configuration = format!(
        r#"<DTS:Configuration DTS:ConfigurationType="{kind}" DTS:ConfigurationString="{source}" DTS:ConfigurationVariable="{target}"/>"#
    );
    let text = package(&[
        list("DTS:ConnectionManagers", &[database(TRUSTED)]),
        list("DTS:Configurations", &[configuration]),
        list("DTS:Variables", &[variable("region", 8, "saved", "")]),
        list(
            "DTS:Executables",
            &[sql(
                "note",
                "insert log values (?)",
                &parameter("User::region"),
            )],
        ),
    ]);
    text.replacen("DTS:refId", r#"DTS:EnableConfig="True" DTS:refId"#, 1)
}

fn file(values: &[(&str, &str)]) -> String {
    let value = |(path, value): &(&str, &str)| {
        format!(
            r#"<Configuration Path="{path}"><ConfiguredValue>{value}</ConfiguredValue></Configuration>"#
        )
    };
    list(
        "DTSConfiguration",
        &values.iter().map(value).collect::<Vec<_>>(),
    )
}

#[test]
fn a_file_or_a_table_is_a_todo_until_its_values_are_beside_the_package() {
    for (kind, source) in [
        (1, r"C:\Etl\Live.dtsConfig"),
        (7, r#""db";"[dbo].[Settings]";"Live";"#),
    ] {
        let (job, text) = (Job::new(), configured(kind, source, ""));
        let report = import(&job, &text, &[]).exits(1).stdout;
        assert!(report.contains("`Live.dtsConfig` beside"), "{report}");
        let url = "Data Source=live.invalid;Provider=SQLOLEDB;User ID=etl;Password=hunter2";
        let values = [
            (REGION, "north"),
            (
                r"\Package.Connections[db].Properties[ConnectionString]",
                url,
            ),
        ];
        job.write("live.dtsconfig", file(&values));
        import(&job, &text, &["--force"]).exits(0);
        let pipeline = job.read("p.toml");
        assert!(
            pipeline.contains(r#"region = "north""#) && pipeline.contains("live.invalid"),
            "{pipeline}"
        );
        assert!(!pipeline.contains("hunter2"), "{pipeline}");
        job.write(
            "live.dtsconfig",
            file(&[(r"\Package\note.Properties[Connection]", "other")]),
        );
        assert!(
            import(&job, &text, &["--force"])
                .exits(1)
                .stdout
                .contains("`Connection`")
        );
    }
}

#[test]
fn an_environment_variable_overrides_the_saved_value() {
    let job = with_log();
    import(
        &job,
        &configured(2, "REGION", REGION),
        &["--to", "sqlite:w.db"],
    )
    .exits(0);
    job.call(&["run", "p.toml"]).exits(0);
    job.finish(job.command(&["run", "p.toml"]).env("REGION", "west"))
        .exits(0);
    assert_eq!(job.sql("select entry from log"), ["saved", "west"]);
}

#[test]
fn a_child_gets_the_variable_of_its_parent() {
    let job = with_log();
    job.write("child.dtsx", configured(0, "User::area", REGION));
    let call = "<ExecutePackageTask><UseProjectReference>True</UseProjectReference><PackageName>child.dtsx</PackageName></ExecutePackageTask>";
    let parent = package(&[
        list("DTS:Variables", &[variable("area", 8, "east", "")]),
        list(
            "DTS:Executables",
            &[task("call", "ExecutePackageTask", call)],
        ),
    ]);
    import(&job, &parent, &["--to", "sqlite:w.db"]).exits(0);
    job.call(&["run", "p.toml"]).exits(0);
    job.call(&["run", "child.toml"]).exits(0);
    assert_eq!(job.sql("select entry from log"), ["east", "saved"]);
}

#[test]
fn a_custom_locale_is_a_todo_until_one_is_given() {
    let columns = [column("day", "day", r#"dataType="dbDate""#, &[])];
    let source = component(
        "read",
        "FlatFileSource",
        "file",
        &[],
        &[],
        &[port("output", "rows", "", &columns)],
    );
    let text = package(&[
        list(
            "DTS:ConnectionManagers",
            &[flat_file("\"a.csv\"", 8192, &["day"])],
        ),
        list("DTS:Executables", &[flow(&[source], &[])]),
    ]);
    assert!(
        import(&Job::new(), &text, &[])
            .exits(1)
            .stdout
            .contains("--locale")
    );
    let job = Job::new();
    import(&job, &text, &["--locale", "2057"]).exits(0);
    assert!(job.read("p.toml").contains("%d/%m/%Y"));
}
