mod server;

use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{fs, thread, time};

use feedmill_plugin_api::config::{Duration, OneOrMany};
use feedmill_plugin_api::prelude::*;
use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Body, Mailbox, Mailboxes};
use lettre::message::{MessageBuilder, MultiPart, SinglePart};
use schemars::JsonSchema;
use serde::Deserialize;

use server::Server;

const MOST_ATTACHED_BYTES: u64 = 100 << 20;

/// Sends a mail over SMTP, after committing what the run has done so far.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mail {
    /// `"host"`, `"host:port"`, `"smtp://user:password@host:port"` or `"smtps://host"`.
    server: String,
    /// The name to log in with, unless `server` has it.
    user: Option<String>,
    /// The password of `user`: `"${env.SMTP_PASSWORD}"`.
    password: Option<String>,
    /// Whether to insist on TLS and a valid certificate. The default is true, except to this
    /// machine.
    tls: Option<bool>,
    /// How long to wait for each answer of the server. The default is `"60s"`.
    timeout: Option<Duration>,
    /// The sender: `"feeds@example.com"` or `"Feeds <feeds@example.com>"`.
    from: String,
    /// The recipients: a list, or text with `,` or `;` between them.
    to: OneOrMany<String>,
    /// Those who get a copy.
    #[serde(default)]
    cc: OneOrMany<String>,
    /// Those who get a copy that the others do not see.
    #[serde(default)]
    bcc: OneOrMany<String>,
    /// One line. Line breaks in it become spaces.
    #[serde(default)]
    subject: String,
    /// How mail programs are to mark it.
    priority: Option<Priority>,
    /// Plain text.
    #[serde(default)]
    body: String,
    /// A file to attach, or a list of them.
    #[serde(default)]
    attach: OneOrMany<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Priority {
    High = 1,
    Normal = 3,
    Low = 5,
}

fn mailboxes(text: &str) -> Result<Vec<Mailbox>> {
    let wrong = || Error::new("this is no mail address").value(text);
    let text = text.trim();
    if text.contains(char::is_control) {
        return Err(wrong());
    }
    if let Ok(all) = text.parse::<Mailboxes>() {
        return Ok(all.into_iter().collect());
    }
    let each = text.split([';', ',']).map(str::trim);
    let each = each.filter(|address| !address.is_empty());
    each.map(|one| one.parse().map_err(|_| wrong())).collect()
}

impl Mail {
    fn server(&self) -> Result<Server> {
        let login = self.user.clone().zip(self.password.clone());
        if login.is_none() && (self.user.is_some() || self.password.is_some()) {
            return Err(Error::new("`user` and `password` go together"));
        }
        Server::new(&self.server, self.tls, login)
    }

    fn headers(&self) -> Result<MessageBuilder> {
        let Ok([from]) = <[Mailbox; 1]>::try_from(mailboxes(&self.from).key("from")?) else {
            return Err(Error::new("a mail has one sender").key("from"));
        };
        let mut headers = Message::builder().from(from).message_id(None);
        let mut recipients = 0;
        type Add = fn(MessageBuilder, Mailbox) -> MessageBuilder;
        for (key, texts, add) in [
            ("to", &self.to, MessageBuilder::to as Add),
            ("cc", &self.cc, MessageBuilder::cc),
            ("bcc", &self.bcc, MessageBuilder::bcc),
        ] {
            for text in texts.iter() {
                let found = mailboxes(text).key(key)?;
                recipients += found.len();
                headers = found.into_iter().fold(headers, add);
            }
        }
        if recipients == 0 {
            return Err(Error::new("the mail has no recipient").key("to"));
        }
        if let Some(priority) = self.priority {
            let name = HeaderName::new_from_ascii_str("X-Priority");
            headers = headers.raw_header(HeaderValue::new(name, (priority as u8).to_string()));
        }
        Ok(headers.subject(one_line(&self.subject)))
    }

    fn message(&self, host: &Host) -> Result<Message> {
        let (headers, text) = (self.headers()?, SinglePart::plain(self.body.clone()));
        if self.attach.is_empty() {
            return headers.singlepart(text).map_err(Error::new);
        }
        let (mut parts, mut room) = (MultiPart::mixed().singlepart(text), MOST_ATTACHED_BYTES);
        for path in self.attach.iter() {
            let part =
                attachment(path, &mut room, host).during(|| format!("cannot attach `{path}`"));
            parts = parts.singlepart(part.key("attach")?);
        }
        headers.multipart(parts).map_err(Error::new)
    }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The run has committed, so the disk holds what its tasks wrote. `Host::open` would unpack an
/// archive.
fn attachment(path: &str, room: &mut u64, host: &Host) -> Result<SinglePart> {
    let (file, mut bytes) = (fs::File::open(host.resolve(path))?, Vec::new());
    file.take(*room + 1).read_to_end(&mut bytes)?;
    *room = room.checked_sub(bytes.len() as u64).ok_or_else(|| {
        let most = MOST_ATTACHED_BYTES >> 20;
        Error::new(format!("the attachments come to more than {most} MiB"))
    })?;
    let name = one_line(path.rsplit(['/', '\\']).next().unwrap_or(path));
    let extension = name.rsplit('.').next().unwrap_or_default();
    let ty = ContentType::parse(match extension.to_ascii_lowercase().as_str() {
        "csv" => "text/csv",
        "txt" | "log" => "text/plain",
        _ => "application/octet-stream",
    });
    // Any other encoding lets servers change its line ends.
    let body = Body::new_with_encoding(bytes, ContentTransferEncoding::Base64);
    let body = body.map_err(|_| Error::new("it cannot be encoded"))?;
    Ok(Attachment::new(name).body(body, ty.map_err(Error::new)?))
}

impl TaskPlugin for Mail {
    const NAME: &str = "mail";

    fn effects(&self) -> Effects {
        Effects {
            outside_transaction: true,
            ..Effects::default()
        }
    }

    fn check(&self, _: &Host) -> Result<()> {
        self.server()?;
        self.headers().map(drop)
    }

    fn run(self, host: &Host) -> Result<()> {
        let (server, message) = (self.server()?, self.message(host)?);
        let timeout = self.timeout.map_or(time::Duration::from_secs(60), |t| t.0);
        // On a thread of its own, so that Ctrl-C need not wait for a silent server.
        let (sender, outcome) = mpsc::channel();
        thread::spawn(move || sender.send(server.send(&message, timeout)));
        loop {
            match outcome.recv_timeout(time::Duration::from_millis(50)) {
                Ok(sent) => return sent.map(|()| host.tally("mails sent", 1)),
                Err(RecvTimeoutError::Timeout) => host.check_cancelled()?,
                Err(cause) => return Err(Error::new(cause).during("cannot send mail")),
            }
        }
    }
}
