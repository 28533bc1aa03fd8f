//! Where mail goes, and how safely.

use std::time::Duration;
use std::{fmt, io};

use feedmill_plugin_api::names::is_loopback;
use feedmill_plugin_api::{Error, Result};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::transport::smtp::{self, SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};
use lettre::{Message, SmtpTransport, Transport};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::address;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Security {
    None,
    StartTls,
    FromTheStart,
}

/// It displays as `host:port`, which is all of it that a message may show.
pub struct Server {
    host: String,
    port: u16,
    security: Security,
    credentials: Option<Credentials>,
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        address::show(&self.host, self.port, f)
    }
}

/// A URL with more than a login, a host and a port is most likely a password that was cut at a
/// `/`, `?` or `#`, so nothing of it is used or shown.
fn parse(text: &str) -> Option<Url> {
    let url = match text.contains("://") {
        true => Url::parse(text),
        false => Url::parse(&format!("smtp://{text}")),
    };
    url.ok().filter(|url| {
        ["smtp", "smtps"].contains(&url.scheme())
            && url.has_host()
            && ["", "/"].contains(&url.path())
            && url.query().or(url.fragment()).is_none()
    })
}

/// A read that times out fails as `WouldBlock` on Unix, which lettre does not take for a timeout.
fn is_silence(error: &smtp::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    error.is_timeout() || cause.map(io::Error::kind) == Some(io::ErrorKind::WouldBlock)
}

impl Server {
    pub fn new(text: &str, tls: Option<bool>, login: Option<(String, String)>) -> Result<Self> {
        let url = parse(text.trim()).ok_or_else(|| {
            let error = Error::new("`server` is not a mail server's address").help(
                "write \"host:port\", \"smtp://host:port\" or \"smtps://host\"; \
                 a login can go in `user` and `password`",
            );
            // Its line would be shown, password and all.
            error.key(if text.contains('@') { "use" } else { "server" })
        })?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = match (login, url.username(), url.password()) {
            (login, "", None) => login,
            (None, user, Some(password)) => Some((decode(user), decode(password))),
            _ => {
                let message = "give a whole login either in `server` or in `user` and `password`";
                return Err(Error::new(message));
            }
        };
        let host = address::host_of(&url);
        let is_loopback = is_loopback(host);
        let wraps = url.scheme() == "smtps" || url.port() == Some(SUBMISSIONS_PORT);
        let security = match tls.unwrap_or(wraps || !is_loopback) {
            true if wraps => Security::FromTheStart,
            true => Security::StartTls,
            false if url.scheme() == "smtps" => {
                return Err(Error::new("an `smtps://` server needs TLS").key("tls"));
            }
            false if login.is_some() && !is_loopback => {
                let message = "without TLS the password would cross the network readable";
                return Err(Error::new(message).key("tls"));
            }
            false => Security::None,
        };
        let usual_port = match login {
            _ if wraps => SUBMISSIONS_PORT,
            Some(_) => SUBMISSION_PORT,
            None => SMTP_PORT,
        };
        Ok(Self {
            host: host.to_owned(),
            port: url.port().unwrap_or(usual_port),
            security,
            credentials: login.map(|(user, password)| Credentials::new(user, password)),
        })
    }

    pub fn send(&self, message: &Message, timeout: Duration) -> Result<()> {
        self.try_to_send(message, timeout).map_err(|cause| {
            let text = match is_silence(&cause) {
                true => format!("it did not answer within {timeout:?}"),
                false => cause.to_string(),
            };
            let mut error =
                Error::new(&text).during(format_args!("cannot send mail through {self}"));
            // Of the server's answers, only 55x refuse this one mail or its recipients.
            error.setup = cause.status().is_none_or(|code| u16::from(code) / 10 != 55);
            match text {
                _ if text.contains("STARTTLS is not supported") => {
                    error.help("`tls = false` sends it unencrypted, for a relay that you trust")
                }
                _ if text.contains("UnknownIssuer") => error
                    .help("add its authority to the system's certificates, or set SSL_CERT_FILE"),
                _ => error,
            }
        })
    }

    fn try_to_send(&self, message: &Message, timeout: Duration) -> Result<(), smtp::Error> {
        let checks = || TlsParameters::new(self.host.clone());
        let mut transport = SmtpTransport::builder_dangerous(&self.host)
            .port(self.port)
            .timeout(Some(timeout))
            .tls(match self.security {
                Security::None => Tls::None,
                Security::StartTls => Tls::Required(checks()?),
                Security::FromTheStart => Tls::Wrapper(checks()?),
            });
        if let Some(credentials) = &self.credentials {
            transport = transport.credentials(credentials.clone());
        }
        transport.build().send(message).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls_by_default() {
        for (text, shown, security) in [
            ("mail.example", "mail.example:25", Security::StartTls),
            (
                "mail.example:465",
                "mail.example:465",
                Security::FromTheStart,
            ),
            ("smtps://localhost", "localhost:465", Security::FromTheStart),
            (
                "smtp://a:b@mail.example",
                "mail.example:587",
                Security::StartTls,
            ),
            (
                "localhost.example",
                "localhost.example:25",
                Security::StartTls,
            ),
            ("127.0.0.1:2525", "127.0.0.1:2525", Security::None),
            ("smtp://[::1]", "[::1]:25", Security::None),
        ] {
            let server = Server::new(text, None, None).unwrap();
            assert_eq!(
                (server.to_string().as_str(), server.security),
                (shown, security)
            );
        }
    }

    #[test]
    fn a_password_is_neither_shown_nor_sent_in_the_clear() {
        for (text, tls) in [
            ("smtp://ada:123/secret@mail.example", None),
            ("smtp://ada:secret#1@mail.example", None),
            ("https://ada:secret@mail.example", None),
            ("smtp://ada:secret@mail.example", Some(false)),
        ] {
            let error = Server::new(text, tls, None).err().unwrap();
            assert!(!format!("{error:?}").contains("secret"), "{error:?}");
        }
    }
}
