//! What stands for a database in `[connections]`.

use super::database::Product;
use super::setting;
use crate::convert::Converter;
use crate::expression::{allow_expressions, lone_variable};
use crate::xml::Element;
use crate::{Done, secrets};

const SERVER: &[&str] = &["data source", "server", "address", "host", "servername"];
const DATABASE: &[&str] = &["initial catalog", "database"];
const USER: &[&str] = &["user id", "uid", "username"];
const PROPERTIES: [&str; 5] = [
    "ConnectionString",
    "ServerName",
    "InitialCatalog",
    "UserName",
    "Password",
];

impl Converter<'_> {
    /// The URL of `--to`, less its password.
    pub(super) fn replacement(&mut self, manager: &Element, url: &str) -> Done<String> {
        let varies = |it: &&str| manager.expression(it).is_some_and(|it| self.varies(it));
        if PROPERTIES[..3].iter().any(varies) {
            let name = manager.get("ObjectName");
            return Err(format!(
                "give the connection `{name}` a URL with its variables, since the package changes its database as it runs"
            ));
        }
        let login = url.split_once("://").and_then(|(scheme, rest)| {
            let (login, place) = rest.rsplit_once('@')?;
            let (user, password) = login.split_once(':')?;
            Some((scheme, user, place)).filter(|_| !password.starts_with("${"))
        });
        Ok(match login {
            Some((scheme, user, place)) => {
                format!(
                    "{scheme}://{user}:${{env.{}}}@{place}",
                    self.secret("database password")
                )
            }
            None if secrets::holds_password(url) && !url.contains("${") => {
                secrets::from_env(url, &self.secret("database password"))
            }
            None => url.to_owned(),
        })
    }

    /// `database` takes the place of the manager's own.
    pub(super) fn url(
        &mut self,
        manager: &Element,
        product: Product,
        database: Option<&str>,
    ) -> Done<String> {
        let name = manager.get("ObjectName");
        match product {
            Product::SqlServer => self.sql_server(manager, database),
            Product::Postgres => {
                allow_expressions(manager, &["Password"])?;
                let env = self.environment(
                    &format!("{name} url"),
                    &format!("a URL such as {}", postgres_url(manager)),
                );
                Ok(format!("${{env.{env}}}"))
            }
            Product::Sqlite => {
                allow_expressions(manager, &[])?;
                let file = setting(
                    manager.data().get("ConnectionString"),
                    &["database", "data source"],
                );
                let file = file.ok_or_else(|| format!("give the connection `{name}` its file"))?;
                Ok(format!(
                    "sqlite:{}",
                    self.literal_text(file.trim_matches('"'))
                ))
            }
            _ => Err(format!(
                "give the connection `{name}` a URL, if it is to SQL Server, PostgreSQL or SQLite"
            )),
        }
    }

    fn sql_server(&mut self, manager: &Element, database: Option<&str>) -> Done<String> {
        let (name, text) = (
            manager.get("ObjectName"),
            manager.data().get("ConnectionString"),
        );
        let get = |names: &[&str]| setting(text, names).filter(|it| !it.is_empty());
        self.note("The certificate of SQL Server is checked. If it is self-signed, add `TrustServerCertificate=true` to the connection.");
        allow_expressions(manager, &PROPERTIES)?;
        if let Some(expression) = manager.expression("ConnectionString") {
            if let Some(other) = database {
                return Err(format!(
                    "give the SQL that says `USE {other}` a connection to that database"
                ));
            }
            if PROPERTIES[1..4]
                .iter()
                .any(|it| manager.expression(it).is_some())
            {
                return Err(format!(
                    "write the connection `{name}` as one string, since the package computes both it and its parts"
                ));
            }
            let url = self.text(manager, "ConnectionString", "")?;
            // A package keeps the password apart from a connection string that it computes.
            let saved =
                lone_variable(expression).map_or(text.to_owned(), |_| self.sketch(expression));
            return Ok(
                match setting(&saved, USER).is_some() && !secrets::holds_password(&saved) {
                    true => format!("{url};{}", self.password(name)),
                    false => url,
                },
            );
        }
        let is_local_db = get(SERVER).is_some_and(|it| it.to_lowercase().contains("(localdb)"));
        if is_local_db
            || get(&["attachdbfilename"]).is_some()
            || get(&["dsn"]).is_some() && get(SERVER).is_none()
        {
            return Err(format!(
                "give the connection `{name}` a server that is reached by TCP"
            ));
        }
        let mut url = vec![format!(
            "Data Source={}",
            self.text(manager, "ServerName", get(SERVER).unwrap_or("localhost"))?
        )];
        let database = match database {
            Some(other) => self.literal_text(other),
            None => self.text(manager, "InitialCatalog", get(DATABASE).unwrap_or(""))?,
        };
        url.extend((!database.is_empty()).then(|| format!("Initial Catalog={database}")));
        let kept: [(&str, &[&str]); 3] = [
            ("Encrypt", &["encrypt", "use encryption for data"]),
            (
                "TrustServerCertificate",
                &["trustservercertificate", "trust server certificate"],
            ),
            (
                "ApplicationIntent",
                &["applicationintent", "application intent"],
            ),
        ];
        for (key, names) in kept {
            url.extend(get(names).map(|value| format!("{key}={}", self.literal_text(value))));
        }
        let is_on = |it: &str| !["false", "no"].contains(&&*it.to_lowercase());
        if get(&["integrated security", "trusted_connection"]).is_some_and(is_on) {
            self.note("`Integrated Security` works on Windows alone. Elsewhere, give the connection `User ID` and `Password`.");
            url.push("Integrated Security=SSPI".into());
            return Ok(url.join(";"));
        }
        let user = self.text(manager, "UserName", get(USER).unwrap_or(""))?;
        let is_entra =
            get(&["authentication"]).is_some_and(|it| it.to_lowercase().contains("active"));
        if is_entra {
            return Err(format!(
                "give the connection `{name}` a SQL Server login, since feedmill has none for Microsoft Entra ID"
            ));
        }
        url.push(match user.is_empty() {
            true => format!(
                "User ID=${{env.{}}}",
                self.environment(&format!("{name} user"), "a SQL Server login")
            ),
            false => format!("User ID={user}"),
        });
        url.push(match manager.expression("Password") {
            Some(_) => format!("Password=\"{}\"", self.text(manager, "Password", "")?),
            None => self.password(name),
        });
        Ok(url.join(";"))
    }

    fn password(&mut self, connection: &str) -> String {
        format!(
            "Password=\"${{env.{}}}\"",
            self.secret(&format!("{connection} password"))
        )
    }
}

fn postgres_url(manager: &Element) -> String {
    let get =
        |names, default| setting(manager.data().get("ConnectionString"), names).unwrap_or(default);
    format!(
        "postgres://{}:PASSWORD@{}:{}/{}",
        get(USER, "USER"),
        get(SERVER, "HOST"),
        get(&["port"], "5432"),
        get(DATABASE, "DATABASE")
    )
}
