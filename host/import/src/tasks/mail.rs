//! The Send Mail task.

use crate::Done;
use crate::connections::setting;
use crate::convert::Converter;
use crate::document::{Table, Value, plain};
use crate::expression::{allow_expressions, template};
use crate::xml::{Element, is_true};

impl Converter<'_> {
    pub fn mail(&mut self, task: &Element) -> Done<Table> {
        let fields = [
            ("from", "FromLine", "From"),
            ("to", "ToLine", "To"),
            ("cc", "CCLine", "CC"),
            ("bcc", "BCCLine", "BCC"),
            ("subject", "Subject", "Subject"),
        ];
        allow_expressions(
            task,
            &[
                &fields.map(|it| it.1)[..],
                &["MessageSource", "FileAttachments"],
            ]
            .concat(),
        )?;
        let data = task.data();
        let manager = self.manager(data.get("SMTPServer"))?;
        allow_expressions(manager, &["SmtpServer"])?;
        let get = |name| setting(manager.data().get("ConnectionString"), &[name]).unwrap_or("");
        let mut mail = Table::using("mail").with(
            "server",
            self.text(manager, "SmtpServer", get("smtpserver"))?,
        );
        if is_true(get("usewindowsauthentication")) {
            let name = manager.get("ObjectName");
            self.note("Mail logs in by a password, over TLS and by default at port 587, in place of the Windows account.");
            let user = self.environment(&format!("{name} user"), "an account that may send mail");
            let password = self.secret(&format!("{name} password"));
            mail = mail
                .with("user", format!("${{env.{user}}}"))
                .with("password", format!("${{env.{password}}}"));
        } else {
            mail = mail.with("tls", is_true(get("enablessl")));
        }
        for (key, property, attribute) in fields {
            let text = self.text(task, property, data.get(attribute))?;
            mail = mail.with_some(key, Some(text).filter(|it| !it.is_empty()));
        }
        let source = data.get("MessageSource");
        let body = match (
            data.get("MessageSourceType"),
            task.expression("MessageSource"),
        ) {
            ("" | "DirectInput", _) => self.text(task, "MessageSource", source)?,
            ("Variable", None) => template(&self.read(source)?),
            _ => return Err("put the text of this mail in `body`".into()),
        };
        let attached = data
            .all("Attachments")
            .flat_map(|it| it.get("FileName").split('|'));
        let attach = match task.expression("FileAttachments") {
            Some(expression)
                if expression.contains('|') || self.sketch(expression).contains('|') =>
            {
                return Err("list the attachments of this mail".into());
            }
            Some(_) => vec![self.path(task, "FileAttachments", "")?],
            None => attached.filter(|it| !it.is_empty()).map(plain).collect(),
        };
        let priority =
            Some(data.get("Priority").to_lowercase()).filter(|it| it == "high" || it == "low");
        self.note("The run commits before it sends a mail.");
        Ok(mail
            .with_some("priority", priority)
            .with("body", body)
            .with_some("attach", (!attach.is_empty()).then(|| Value::list(attach))))
    }
}
