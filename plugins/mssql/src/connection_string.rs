//! Reads `mssql://` URLs, and the connection strings of OLE DB, ADO.NET and ODBC.

use std::collections::BTreeMap;

use feedmill_plugin_api::database::Url;
use feedmill_plugin_api::quotes::undouble;
use feedmill_plugin_api::{Error, Result, suggestion};

const SCHEMES: [&str; 2] = ["mssql", "sqlserver"];

/// The spellings of each setting, of which the first is its name. Case and spaces do not count.
const KEYS: [&str; 16] = [
    "Server, Data Source, Address, Addr, Network Address",
    "Database, Initial Catalog",
    "User ID, UID, User",
    "Password, PWD",
    "Integrated Security, Trusted_Connection",
    "Authentication",
    "Encrypt, Use Encryption for Data",
    "TrustServerCertificate",
    "ServerCertificate, TrustServerCertificateCA",
    "HostNameInCertificate",
    "Connect Timeout, Connection Timeout, Login Timeout, Timeout",
    "Application Name, APP",
    "Workstation ID, WSID",
    "ApplicationIntent",
    "MultiSubnetFailover",
    "Provider, Driver",
];

/// Settings of other clients that change nothing here.
const IGNORED: &str = "Auto Translate, Persist Security Info, Pooling, Min Pool Size, Max Pool Size, \
    MultipleActiveResultSets, MARS Connection, MARS_Connection, Packet Size, Command Timeout, \
    General Timeout, Connect Retry Count, Connect Retry Interval, Connection Lifetime, \
    Load Balance Timeout, Enlist, OLE DB Services, DataTypeCompatibility, Description, \
    Use Procedure for Prepare, Tag with column collation when possible, Network Library, \
    Asynchronous Processing, TransparentNetworkIPResolution, Type System Version, Use FMTONLY";

/// It holds a password, so it is not `Debug`.
pub struct Settings(BTreeMap<&'static str, String>);

fn has_spelling(spellings: &str, key: &str) -> bool {
    let plain = |key: &str| key.replace([' ', '_'], "").to_ascii_lowercase();
    let key = plain(key.trim());
    spellings.split(',').any(|known| plain(known) == key)
}

fn name_of(spellings: &'static str) -> &'static str {
    spellings.split(',').next().unwrap_or(spellings)
}

impl Settings {
    pub fn accepts(text: &str) -> bool {
        let mut keys = text.split(';').filter_map(|pair| pair.split_once('='));
        Url::has_scheme(text, &SCHEMES) || keys.any(|(key, _)| has_spelling(KEYS[0], key))
    }

    pub fn read(text: &str) -> Result<Self> {
        let pairs = match Url::has_scheme(text, &SCHEMES) {
            true => url_pairs(Url::parse(text)?)?,
            false => string_pairs(text)?,
        };
        let mut settings = BTreeMap::new();
        for (key, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
            match KEYS.into_iter().find(|known| has_spelling(known, &key)) {
                Some(known) => _ = settings.insert(name_of(known), value),
                None if has_spelling(IGNORED, &key) => {}
                None => return Err(unknown(&key)),
            }
        }
        Ok(Self(settings))
    }

    /// By the first of its spellings.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is_on(&self, name: &str) -> Result<bool> {
        match self.get(name).map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes" | "1" | "sspi") => Ok(true),
            Some("false" | "no" | "0") | None => Ok(false),
            _ => Err(Error::new(format!("`{name}` is true or false"))),
        }
    }
}

/// It does not show the key, which may be the tail of a password that lacks its quotes.
fn unknown(key: &str) -> Error {
    let spellings = KEYS.iter().flat_map(|known| known.split(", "));
    let help = match suggestion(key, spellings) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("known here: {}", KEYS.map(name_of).join(", ")),
    };
    Error::new("the connection has an unknown setting").help(help)
}

fn url_pairs(url: Url) -> Result<Vec<(String, String)>> {
    let server = match Url::host_and_port(&url.hosts)? {
        (host, Some(port)) => format!("{host},{port}"),
        (host, None) => host,
    };
    let keys = ["Server", "Database", "User ID", "Password"].map(String::from);
    let parts = keys
        .into_iter()
        .zip([server, url.path, url.user, url.password]);
    Ok(parts.chain(url.query).collect())
}

/// `Server=db;Password="a;""b"`. Only ODBC quotes with braces, and it alone has no other quotes.
fn string_pairs(text: &str) -> Result<Vec<(String, String)>> {
    let wrong = || {
        Error::new("the connection is not a list of `key=value;` settings")
            .help("put \"quotes\" around a value with a semicolon, or {braces} for an ODBC driver")
    };
    let mut keys = text.split(';').filter_map(|pair| pair.split_once('='));
    let is_odbc = keys.any(|(key, _)| has_spelling("Driver", key));
    let (mut pairs, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
        if rest.is_empty() {
            return Ok(pairs);
        }
        let (key, after) = rest.split_once('=').ok_or_else(wrong)?;
        let after = after.trim_start();
        let value;
        (value, rest) = match after.chars().next() {
            Some('{') if is_odbc => undouble(&after[1..], '}').ok_or_else(wrong)?,
            Some(quote @ ('"' | '\'')) if !is_odbc => {
                undouble(&after[1..], quote).ok_or_else(wrong)?
            }
            _ => {
                let (value, rest) = after.split_once(';').unwrap_or((after, ""));
                (value.trim_end().to_owned(), rest)
            }
        };
        pairs.push((key.to_owned(), value));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_client_spells_the_same_connection() {
        for text in [
            r"mssql://me:p%3Bw@db\PROD/Sales?encrypt=true",
            "Data Source=db\\PROD;User ID=me;Password=\"p;w\";Initial Catalog=Sales;\
             Provider=SQLNCLI11.1;Persist Security Info=True;Auto Translate=False;\
             Application Name=SSIS-Load-{1F}db.Sales;",
            r"server = db\PROD ; database=Sales; user id=me; password='p;w'; Pooling=false",
            r"Driver={ODBC Driver 18 for SQL Server};Server=db\PROD;Database=Sales;UID=me;PWD={p;w}",
        ] {
            assert!(Settings::accepts(text), "{text}");
            let settings = Settings::read(text).unwrap();
            assert_eq!(
                ["Server", "Database", "User ID", "Password"].map(|k| settings.get(k).unwrap()),
                [r"db\PROD", "Sales", "me", "p;w"]
            );
        }
        assert!(!Settings::accepts("host=db dbname=sales"));
    }

    #[test]
    fn a_mistake_shows_no_part_of_a_password() {
        for text in ["Server=db;PWD=open;sesame=1", "Server=db;PWD='sesame"] {
            let error = Settings::read(text).err().unwrap();
            assert!(!format!("{error:?}").contains("sesame"), "{error:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_quoted_value_reads_back(password in "[ '\"{}=;aé]{1,8}") {
            let ado = format!("PWD=\"{}\";Server=db", password.replace('"', "\"\""));
            let odbc = format!("Driver=x;PWD={{{}}};Server=db", password.replace('}', "}}"));
            for text in [ado, odbc] {
                let settings = Settings::read(&text).unwrap();
                prop_assert_eq!(settings.get("Password"), Some(password.as_str()));
                prop_assert_eq!(settings.get("Server"), Some("db"));
            }
        }
    }
}
