//! From settings to a client that has logged in.

use std::path::Path;
use std::time::Duration;

use feedmill_plugin_api::names::is_loopback;
use feedmill_plugin_api::prelude::*;
use socket2::{SockRef, TcpKeepalive};
use tiberius::error::Error as Fault;
use tiberius::{AuthMethod, Config, EncryptionLevel, SqlBrowser};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use crate::connection_string::Settings;
use crate::link::explain;

pub type Client = tiberius::Client<Compat<TcpStream>>;

const DEFAULT_TIMEOUT_SECONDS: u64 = 30;
/// Just under the most that an encrypted connection takes.
const PACKET_BYTES: u32 = 15_872;

pub struct Server {
    /// As the connection spells it.
    place: String,
    pub is_nearby: bool,
    config: Config,
    /// Its port is asked of the SQL Server Browser.
    instance: Option<String>,
    timeout: Duration,
}

/// The host, instance and port in `tcp:host\instance,port`. A port makes the instance needless.
fn address(place: &str) -> Result<(&str, Option<&str>, Option<u16>)> {
    let lower = place.to_ascii_lowercase();
    if ["np:", "lpc:", "(localdb)", "\\\\"]
        .iter()
        .any(|start| lower.starts_with(start))
    {
        let error = Error::new("named pipes, shared memory and LocalDB are not supported");
        return Err(
            error.help("reach the server over TCP: `host`, `host,port` or `host\\instance`")
        );
    }
    let place = &place[if lower.starts_with("tcp:") { 4 } else { 0 }..];
    let (place, port) = place
        .split_once(',')
        .map_or((place, None), |(a, b)| (a, Some(b)));
    let port = port.map(|port| port.trim().parse()).transpose();
    let port = port.map_err(|_| Error::new("the server's port is not a number"))?;
    let (host, instance) = place.split_once('\\').unwrap_or((place, ""));
    let is_local = ["", ".", "(local)"].contains(&host.to_ascii_lowercase().as_str());
    let is_named = !instance.is_empty() && !instance.eq_ignore_ascii_case("MSSQLSERVER");
    let host = if is_local { "localhost" } else { host.trim() };
    Ok((host, (is_named && port.is_none()).then_some(instance), port))
}

fn login(settings: &Settings) -> Result<AuthMethod> {
    let method = settings.get("Authentication").unwrap_or("SqlPassword");
    if !method.replace(' ', "").eq_ignore_ascii_case("SqlPassword") {
        return Err(Error::new("only `Authentication=SqlPassword` is supported"));
    }
    let help = "give `User ID` and `Password`, or `mssql://user:password@host/database`";
    match (
        settings.is_on("Integrated Security")?,
        settings.get("User ID"),
    ) {
        #[cfg(windows)]
        (true, _) => Ok(AuthMethod::Integrated),
        #[cfg(not(windows))]
        (true, _) => Err(Error::new("`Integrated Security` works only on Windows").help(help)),
        (false, Some(user)) => {
            let password = settings.get("Password").unwrap_or_default();
            Ok(AuthMethod::sql_server(user, password))
        }
        (false, None) => Err(Error::new("the connection names no user").help(help)),
    }
}

fn secure(config: &mut Config, settings: &Settings, folder: &Path) -> Result<()> {
    let encrypt = settings.get("Encrypt").unwrap_or("true");
    let level = match encrypt.to_ascii_lowercase().as_str() {
        "true" | "yes" | "mandatory" => EncryptionLevel::Required,
        "false" | "no" | "optional" => EncryptionLevel::Off,
        "never" => EncryptionLevel::NotSupported,
        _ => {
            return Err(Error::new(
                "`Encrypt` is true, false or never; strict is not supported",
            ));
        }
    };
    config.encryption(level);
    // Microsoft's clients check no certificate where only the login is encrypted.
    let trusts = settings.is_on("TrustServerCertificate")? || level == EncryptionLevel::Off;
    match settings.get("ServerCertificate") {
        Some(file) => {
            let bundle = std::fs::read(folder.join(file)).during(|| format!("reading {file}"))?;
            config.trust_cert_ca_bundle(bundle);
        }
        None if trusts => config.trust_cert(),
        None => {}
    }
    if let Some(name) = settings.get("HostNameInCertificate") {
        config.hostname_in_certificate(name);
    }
    Ok(())
}

impl Server {
    pub fn new(settings: &Settings, folder: &Path) -> Result<Self> {
        let provider = settings.get("Provider").unwrap_or("SQL Server");
        let provider = provider.to_ascii_lowercase();
        let ours = [
            "sqloledb",
            "sqlncli",
            "msoledbsql",
            "sql server",
            "sql native",
            "freetds",
        ];
        if !ours.iter().any(|name| provider.contains(name)) {
            return Err(Error::new(
                "the connection's provider or driver is not for SQL Server",
            ));
        }
        let place = settings.get("Server").unwrap_or("localhost");
        let (host, instance, port) = address(place)?;
        let mut config = Config::new();
        config.host(host);
        port.into_iter().for_each(|port| config.port(port));
        settings
            .get("Database")
            .into_iter()
            .for_each(|name| config.database(name));
        settings
            .get("Workstation ID")
            .into_iter()
            .for_each(|name| config.client_name(name));
        config.application_name(settings.get("Application Name").unwrap_or("feedmill"));
        let intent = settings.get("ApplicationIntent");
        config.readonly(intent.is_some_and(|intent| intent.eq_ignore_ascii_case("ReadOnly")));
        config.multi_subnet_failover(settings.is_on("MultiSubnetFailover")?);
        config.authentication(login(settings)?);
        secure(&mut config, settings, folder)?;
        config.packet_size(PACKET_BYTES);
        // A procedure or a lock may rightly take hours. Keepalives find a server that is gone.
        config.command_timeout(None);
        config.handshake_timeout(None);
        let seconds = settings.get("Connect Timeout").map(str::parse);
        let timeout = match seconds.unwrap_or(Ok(DEFAULT_TIMEOUT_SECONDS)) {
            Ok(0) => Duration::MAX,
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => return Err(Error::new("`Connect Timeout` is a number of seconds")),
        };
        Ok(Self {
            place: place.to_owned(),
            is_nearby: is_loopback(host),
            instance: instance.map(str::to_owned),
            config,
            timeout,
        })
    }

    pub async fn connect(&self) -> Result<Client> {
        let error = match tokio::time::timeout(self.timeout, self.reach()).await {
            Ok(Ok(client)) => return Ok(client),
            Ok(Err(fault)) if fault.to_string().contains("certificate") => explain(fault).help(
                "give `ServerCertificate` the file of its certificate or of the authority that \
                 signed it, or set `TrustServerCertificate=true` to check nothing",
            ),
            Ok(Err(fault)) => explain(fault),
            Err(_) => Error::new(format!(
                "no answer in {:?} (`Connect Timeout`)",
                self.timeout
            )),
        };
        Err(error.during(format!("cannot connect to SQL Server at {}", self.place)))
    }

    async fn reach(&self) -> Result<Client, Fault> {
        let mut config = self.config.clone();
        self.instance
            .iter()
            .for_each(|name| config.instance_name(name));
        match log_in(config).await {
            // A gateway or an availability group's listener names the server to use.
            Err(Fault::Routing { host, port }) => {
                let mut config = self.config.clone();
                config.host(host.split('\\').next().unwrap_or_default());
                config.port(port);
                log_in(config).await
            }
            outcome => outcome,
        }
    }
}

async fn log_in(config: Config) -> Result<Client, Fault> {
    let socket = TcpStream::connect_named(&config).await?;
    let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(30));
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    Client::connect(config, socket.compat_write()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_has_an_instance_or_a_port() {
        assert_eq!(
            address(r".\PROD").unwrap(),
            ("localhost", Some("PROD"), None)
        );
        assert_eq!(address(r"tcp:db\PROD, 14").unwrap(), ("db", None, Some(14)));
        assert_eq!(
            address(r"(local)\MSSQLSERVER").unwrap(),
            ("localhost", None, None)
        );
        assert!(address(r"(localdb)\MSSQLLocalDB").is_err());
    }

    #[test]
    fn a_named_instance_is_found_through_the_browser() {
        let browser = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let instance = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let settings = Settings::read(r"mssql://me@127.0.0.1\PROD").unwrap();
        let mut server = Server::new(&settings, Path::new("")).unwrap();
        server.config.port(browser.local_addr().unwrap().port());
        let client = std::thread::spawn(move || crate::session::Connection::open(server).is_ok());
        let mut request = [0; 16];
        let (length, from) = browser.recv_from(&mut request).unwrap();
        assert_eq!(&request[..length], b"\x04PROD");
        let port = instance.local_addr().unwrap().port();
        let reply = format!("\x05\0\0InstanceName;PROD;tcp;{port};;");
        browser.send_to(reply.as_bytes(), from).unwrap();
        drop(instance.accept().unwrap());
        assert!(!client.join().unwrap());
    }
}
