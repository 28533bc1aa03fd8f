//! Reaches the first of a connection's servers that will have it.

use std::error::Error as _;
use std::path::Path;
use std::time::Duration;

use feedmill_plugin_api::names::is_loopback;
use feedmill_plugin_api::prelude::*;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config};

use crate::error::explain;
use crate::options::Options;
use crate::password_file;
use crate::tls::Tls;

const DEFAULT_TIMEOUT_SECONDS: i64 = 30;

/// The options that the client library reads as libpq does.
const PASSED_ON: &str = "user password dbname options application_name target_session_attrs \
                         channel_binding sslnegotiation keepalives keepalives_idle \
                         keepalives_interval keepalives_count tcp_user_timeout";

pub struct Servers {
    servers: Vec<Server>,
    tls: Tls,
    timeout: Duration,
}

struct Server {
    place: String,
    config: Config,
    is_socket: bool,
    is_loopback: bool,
    /// Why its password file was not used.
    passed_over: Option<Error>,
}

impl Servers {
    pub fn new(options: &Options) -> Result<Self> {
        let list = |key| {
            options
                .get(key)
                .unwrap_or("")
                .split(',')
                .collect::<Vec<_>>()
        };
        let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = hosts.len().max(addresses.len());
        if ports.len() != 1 && ports.len() != count {
            return Err(Error::new("give one port, or one for each host"));
        }
        let server = |at: usize| {
            let [host, address] = [&hosts, &addresses].map(|all| *all.get(at).unwrap_or(&""));
            Server::new(options, host, address, ports[at % ports.len()])
        };
        let seconds = options.get("connect_timeout").map(str::parse);
        let timeout = match seconds.unwrap_or(Ok(DEFAULT_TIMEOUT_SECONDS)) {
            Ok(..=0) => Duration::MAX,
            Ok(seconds) => Duration::from_secs(seconds.unsigned_abs()),
            Err(_) => return Err(Error::new("`connect_timeout` is a number of seconds")),
        };
        Ok(Self {
            servers: (0..count).map(server).collect::<Result<_>>()?,
            tls: Tls::new(options)?,
            timeout,
        })
    }

    pub fn are_on_this_machine(&self) -> bool {
        self.servers.iter().all(|it| it.is_socket || it.is_loopback)
    }

    /// Its traffic is a task of the runtime that this runs on.
    pub async fn connect(&self) -> Result<Client> {
        let (mut causes, mut help) = (Vec::new(), None);
        for server in &self.servers {
            let cause = match tokio::time::timeout(self.timeout, self.reach(server)).await {
                Ok(Ok(client)) => return Ok(client),
                Ok(Err(error)) => explain(error).message.clone(),
                Err(_) => format!("no answer in {:?} (`connect_timeout`)", self.timeout),
            };
            causes.push(format!("at {}: {cause}", server.place));
            help = help.or(server.passed_over.as_ref().map(Error::to_string));
        }
        let mut error = Error::new(format!(
            "cannot connect to PostgreSQL {}",
            causes.join("; ")
        ));
        error.help = help;
        Err(error)
    }

    async fn reach(&self, server: &Server) -> Result<Client, tokio_postgres::Error> {
        let attempt = async |mode| {
            let mut config = server.config.clone();
            let connector = self.tls.connector.clone();
            let (client, traffic) = config.ssl_mode(mode).connect(connector).await?;
            tokio::spawn(traffic);
            Ok(client)
        };
        let (first, second) = match server.is_socket {
            true => (SslMode::Disable, None),
            false => self.tls.modes,
        };
        match (attempt(first).await, second) {
            (Err(error), Some(mode)) if turns_on_tls(&error) => attempt(mode).await.or(Err(error)),
            (outcome, _) => outcome,
        }
    }

    /// Asks the server to stop what `client` has it doing, as far as it can be reached.
    pub async fn cancel(&self, client: &Client) {
        let token = client.cancel_token();
        let request = token.cancel_query(self.tls.connector.clone());
        let _ = tokio::time::timeout(Duration::from_secs(2), request).await;
    }
}

/// Whether the handshake failed or `pg_hba.conf` refused, so that the other way might do.
fn turns_on_tls(error: &tokio_postgres::Error) -> bool {
    let io = error.source().and_then(|source| source.downcast_ref());
    let inner = io.and_then(std::io::Error::get_ref);
    inner.is_some_and(|inner| inner.is::<rustls::Error>())
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

impl Server {
    fn new(options: &Options, host: &str, address: &str, port: &str) -> Result<Self> {
        let port = if port.is_empty() { "5432" } else { port };
        let local = local_host(port);
        let named = [host, address].into_iter().find(|name| !name.is_empty());
        let host = named.unwrap_or(local);
        let place = [("host", host), ("hostaddr", address), ("port", port)];
        let rest = PASSED_ON.split(' ');
        let rest = rest.filter_map(|key| Some((key, options.get(key)?)));
        let word = |(key, value): (&str, &str)| {
            let key = key.replace("keepalives_count", "keepalives_retries");
            let value = value.replace('\\', "\\\\").replace('\'', "\\'");
            format!("{key}='{value}' ")
        };
        let given = place.into_iter().filter(|(_, value)| !value.is_empty());
        let words: String = given.chain(rest).map(word).collect();
        let mut config: Config = words.parse().map_err(explain)?;
        let mut passed_over = None;
        if let (None, Some(file)) = (options.get("password"), options.get("passfile")) {
            let user = options.get("user").unwrap_or_default();
            let host = if host == local { "localhost" } else { host };
            let wanted = [host, port, options.get("dbname").unwrap_or(user), user];
            match password_file::look_up(Path::new(file), wanted) {
                Ok(Some(password)) => _ = config.password(password),
                other => passed_over = other.err(),
            }
        }
        Ok(Self {
            place: format!("{host}:{port}"),
            config,
            is_socket: host.starts_with('/') && address.is_empty(),
            is_loopback: is_loopback(host),
            passed_over,
        })
    }
}

/// Where a server on this machine listens: builds of libpq differ in their socket's folder.
fn local_host(port: &str) -> &'static str {
    let has_socket = |folder: &&str| Path::new(&format!("{folder}/.s.PGSQL.{port}")).exists();
    let folder = ["/var/run/postgresql", "/tmp"].into_iter().find(has_socket);
    folder.filter(|_| cfg!(unix)).unwrap_or("localhost")
}
