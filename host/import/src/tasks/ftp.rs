//! The FTP task.

use crate::Done;
use crate::convert::Converter;
use crate::document::Table;
use crate::expression::{allow_expressions, template};
use crate::xml::Element;

impl Converter<'_> {
    pub fn ftp(&mut self, task: &Element) -> Done<Table> {
        let data = task.data();
        let is_variable = data.is("TaskIsRemotePathVar");
        allow_expressions(task, if is_variable { &[] } else { &["RemotePath"] })?;
        let action = match data.get("TaskOperationType") {
            "" | "Send" => "put",
            "Receive" => "get",
            "DeleteRemote" => "delete",
            "MakeDirRemote" => "mkdir",
            other => {
                return Err(format!(
                    "replace the FTP operation {other}, which feedmill lacks"
                ));
            }
        };
        let manager = self.manager(data.get("ConnectionName"))?;
        allow_expressions(
            manager,
            &["ConnectionString", "ServerUserName", "ServerPassword"],
        )?;
        let (name, settings) = (manager.get("ObjectName"), manager.data());
        let server = self.text(
            manager,
            "ConnectionString",
            settings.get("ConnectionString"),
        )?;
        let mut ftp = Table::using("ftp")
            .with("action", action)
            .with("server", server)
            .with("tls", false);
        let user = self.text(
            manager,
            "ServerUserName",
            settings.child("FtpConnection").get("ServerUserName"),
        )?;
        if !user.is_empty() && !user.eq_ignore_ascii_case("anonymous") {
            let password = match manager.expression("ServerPassword") {
                Some(_) => self.text(manager, "ServerPassword", "")?,
                None => format!("${{env.{}}}", self.secret(&format!("{name} password"))),
            };
            ftp = ftp.with("user", user).with("password", password);
        }
        let remote = match is_variable {
            true => template(&self.read(data.get("TaskRemotePath"))?),
            false => self.text(task, "RemotePath", data.get("TaskRemotePath"))?,
        };
        let mut local = || match data.is("TaskIsLocalPathVar") {
            true => self.path_in(data.get("TaskLocalPath")),
            false => self.file(self.manager(data.get("TaskLocalPath"))?),
        };
        // A file always goes into a folder, and keeps its name.
        let folder = |path: String| format!("{}/", path.trim_end_matches(['/', '\\']));
        ftp = match action {
            "put" => ftp.with("path", local()?).with("to", folder(remote)),
            "get" => ftp.with("path", remote).with("to", folder(local()?)),
            _ => ftp.with("path", remote),
        };
        self.note("The run commits before it uses FTP, which is unencrypted as in SSIS. Delete `tls = false` if the server has TLS.");
        let moves = matches!(action, "put" | "get");
        Ok(ftp
            .with_some(
                "overwrite",
                (moves && data.is("TaskOverwriteDest")).then_some(true),
            )
            .with_some(
                "ascii",
                (moves && data.is("TaskTransferAscii")).then_some(true),
            ))
    }
}
