//! The variables that SSIS itself gives.

use crate::Done;
use crate::convert::Converter;
use crate::expression::literal;

impl Converter<'_> {
    /// The expression that stands for `System::name`.
    pub(super) fn system(&mut self, name: &str) -> Done<String> {
        let (package, task) = (
            self.package,
            self.ancestry.last().copied().unwrap_or(self.package),
        );
        Ok(match name {
            "StartTime" => "(DT_DBTIMESTAMP)run.started".into(),
            "ContainerStartTime" | "EventHandlerStartTime" => {
                self.note(format!("`System::{name}` is the time at which it is read."));
                "GETDATE()".into()
            }
            "PackageName" => literal(package.get("ObjectName")),
            "PackageID" => literal(package.get("DTSID")),
            "TaskName" => literal(task.get("ObjectName")),
            "TaskID" => literal(task.get("DTSID")),
            "VersionGUID" | "VersionComments" | "CreatorName" | "CreatorComputerName" => {
                literal(package.get(name))
            }
            "VersionBuild" | "VersionMinor" | "LocaleID" => package.number(name).to_string(),
            "VersionMajor" => package.get(name).parse().unwrap_or(1u32).to_string(),
            "CreationDate" => format!("(DT_DBTIMESTAMP){}", literal(package.get(name))),
            "ExecutionInstanceGUID" => "(DT_WSTR,38)(DT_GUID)run.id".into(),
            "InteractiveMode" | "OfflineMode" => "FALSE".into(),
            "MachineName" => r#"COALESCE(env.COMPUTERNAME, env.HOSTNAME, "")"#.into(),
            "UserName" => r#"COALESCE(env.USERNAME, env.USER, "")"#.into(),
            "ErrorDescription" if self.handling => "error.message".into(),
            "SourceName" if self.handling => "error.task".into(),
            "SourceName" if let Some(source) = self.source => literal(source.get("ObjectName")),
            "SourceID" if let Some(source) = self.source => literal(source.get("DTSID")),
            "ErrorCode" if self.handling => {
                self.note("feedmill has no error numbers, so `System::ErrorCode` is -1.");
                "(-1)".into()
            }
            _ => {
                return Err(format!(
                    "replace the system variable `{name}`, which feedmill lacks"
                ));
            }
        })
    }
}
