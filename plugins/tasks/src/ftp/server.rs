//! Reaches an FTP server, and logs in.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use feedmill_plugin_api::names::is_loopback;
use feedmill_plugin_api::{Error, Result};
use rustls::{ClientConfig, RootCertStore};
use suppaftp::{FtpError, Mode, RustlsConnector, RustlsFtpStream};
use url::Url;

use crate::address::host_of;

pub struct Server {
    host: String,
    port: u16,
    tls: bool,
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        crate::address::show(&self.host, self.port, f)
    }
}

pub fn explain(error: FtpError) -> Error {
    match error {
        FtpError::UnexpectedResponse(answer) => Error::new(format!(
            "it said `{}`",
            String::from_utf8_lossy(&answer.body).trim()
        )),
        FtpError::ConnectionError(cause)
            if matches!(
                cause.kind(),
                io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut
            ) =>
        {
            Error::new("it did not answer within `timeout`")
        }
        FtpError::ConnectionError(cause) => cause.into(),
        other => Error::new(other),
    }
}

fn dial(address: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}

fn connector() -> Result<RustlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.map_err(Error::new)?.with_root_certificates(roots);
    Ok(Arc::new(config.with_no_client_auth()).into())
}

impl Server {
    pub fn new(text: &str, tls: Option<bool>) -> Result<Self> {
        let url = Url::parse(&format!(
            "ftp://{}",
            text.trim().trim_start_matches("ftp://")
        ));
        let url = url
            .ok()
            .filter(|it| !text.contains('@') && it.path() == "/" && it.has_host());
        let url = url.ok_or_else(|| {
            let error = Error::new("`server` is not an FTP server's address")
                .help(r#"write "host" or "host:port"; a login goes in `user` and `password`"#);
            // Its line would be shown, password and all.
            error.key(if text.contains('@') { "use" } else { "server" })
        })?;
        let host = host_of(&url);
        Ok(Self {
            host: host.to_owned(),
            port: url.port().unwrap_or(21),
            tls: tls.unwrap_or(!is_loopback(host)),
        })
    }

    pub fn connect(
        &self,
        login: Option<(&str, &str)>,
        timeout: Duration,
    ) -> Result<RustlsFtpStream> {
        self.try_to_connect(login, timeout).map_err(|mut error| {
            error.setup = true;
            error.during(format!("cannot log in to the FTP server {self}"))
        })
    }

    fn try_to_connect(
        &self,
        login: Option<(&str, &str)>,
        timeout: Duration,
    ) -> Result<RustlsFtpStream> {
        let mut stream = Err(io::Error::other("it has no address"));
        for address in (&*self.host, self.port).to_socket_addrs()? {
            stream = stream.or_else(|_| dial(address, timeout));
        }
        let stream = stream?;
        let peer = stream.peer_addr()?.ip();
        // Data goes to the same machine, whatever address the server names for it.
        let dial_data = move |named: SocketAddr| {
            dial((peer, named.port()).into(), timeout).map_err(FtpError::ConnectionError)
        };
        let mut session = RustlsFtpStream::connect_with_stream(stream)
            .map_err(explain)?
            .passive_stream_builder(dial_data);
        session.set_mode(if peer.is_ipv6() {
            Mode::ExtendedPassive
        } else {
            Mode::Passive
        });
        if self.tls {
            session = session
                .into_secure(connector()?, &self.host)
                .map_err(|error| {
                    let lacks_tls = matches!(error, FtpError::UnexpectedResponse(_));
                    let error = explain(error).during("starting TLS");
                    match lacks_tls {
                        true => error.help("`tls = false` sends all unencrypted, the password too"),
                        false => error,
                    }
                })?;
        }
        let (user, password) = login.unwrap_or(("anonymous", "anonymous@"));
        session.login(user, password).map_err(explain)?;
        Ok(session)
    }
}
