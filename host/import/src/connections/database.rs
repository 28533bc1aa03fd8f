//! Which database a task works on, and which tables its names stand for.

use std::collections::BTreeSet;

use super::setting;
use crate::Done;
use crate::convert::Converter;
use crate::document::plain;
use crate::secrets;
use crate::sql::{Target, names, text};
use crate::xml::Element;

/// Where a connection of the package leads, in lower case. What it does not say is empty.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub server: String,
    pub database: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    SqlServer,
    Postgres,
    Sqlite,
    /// Workbooks, text files and cubes, which `--to` cannot stand for.
    NoDatabase,
    Other,
}

/// How a package uses its databases.
#[derive(Clone, Default)]
pub struct Reach {
    /// Each connection's place and URL.
    sessions: BTreeSet<(Place, String)>,
    /// The names in the SQL of each place, in lower case.
    names: BTreeSet<(Place, String)>,
}

impl Reach {
    /// A package that another runs shares its transactions.
    pub fn include(&mut self, child: &Reach) {
        self.sessions.extend(child.sessions.iter().cloned());
        self.names.extend(child.names.iter().cloned());
    }

    /// Whether one connection may wait for ever on what another has not yet committed.
    pub fn may_block_itself(&self) -> bool {
        let reaches = |from: &Place, to: &Place| {
            let names = |name: &str| self.names.contains(&(from.clone(), name.to_owned()));
            from.database == to.database || ["exec", "execute", &to.database].into_iter().any(names)
        };
        self.sessions.iter().any(|one| {
            let mut others = self.sessions.iter();
            others.any(|other| {
                one.1 != other.1 && one.0.server == other.0.server && reaches(&one.0, &other.0)
            })
        })
    }
}

impl Place {
    fn of(manager: &Element) -> Place {
        let get = |names: &[&str]| {
            setting(manager.data().get("ConnectionString"), names)
                .unwrap_or("")
                .to_lowercase()
        };
        let server = get(&["data source", "server", "host", "dsn"]);
        let (host, instance) = server.split_at(server.find(['\\', ',']).unwrap_or(server.len()));
        let is_local = ["", "(local)", "localhost", "127.0.0.1"].contains(&host);
        Place {
            server: format!("{}{instance}", if is_local { "." } else { host }),
            database: get(&["initial catalog", "database"]),
        }
    }
}

impl Product {
    fn of(manager: &Element) -> Product {
        let (kind, text) = (
            manager.get("CreationName"),
            manager.data().get("ConnectionString"),
        );
        let get = |names: &[&str]| setting(text, names).unwrap_or("");
        let driver = format!(
            "{kind} {} {}",
            get(&["provider", "driver"]),
            get(&["extended properties"])
        );
        let driver = driver.to_uppercase();
        let is = |marks: &[&str]| marks.iter().any(|it| driver.contains(it));
        // A data source name hides its driver, but not the settings that only that driver has.
        let has = |names: &[&str]| setting(text, names).is_some();
        if is(&["EXCEL", "TEXT", "MSOLAP", "ADOMD"]) {
            Product::NoDatabase
        } else if is(&["SQLITE"]) {
            Product::Sqlite
        } else if is(&["POSTGRES", "NPGSQL", "PGNP"]) || has(&["fakeoidindex"]) {
            Product::Postgres
        } else if is(&[
            "SQLNCLI",
            "SQLOLEDB",
            "MSOLEDBSQL",
            "SQL SERVER",
            ".SQLCLIENT",
            "ADO.NET:SQL ",
        ]) || has(&["wsid"])
        {
            Product::SqlServer
        } else {
            Product::Other
        }
    }
}

impl Converter<'_> {
    /// The name of a database's connection, which is added to the pipeline. Names and SQL are from
    /// now on written for it.
    pub fn database(&mut self, manager: &Element) -> Done<String> {
        self.connection(manager, None)
    }

    /// The same for SQL that may start with a `USE`. A session outlives its task, so another
    /// database gets a connection of its own.
    pub fn database_for(&mut self, manager: &Element, sql: &str) -> Done<String> {
        let starts_so = text::words(sql).first().is_some_and(|it| it == "USE");
        let other = text::uses(sql).into_iter().next().filter(|it| {
            starts_so
                && self.options.to.is_none()
                && it.to_lowercase() != Place::of(manager).database
        });
        self.connection(manager, other.as_deref())
    }

    fn connection(&mut self, manager: &Element, other_database: Option<&str>) -> Done<String> {
        let (own_name, kind) = (manager.get("ObjectName"), manager.get("CreationName"));
        let product = Product::of(manager);
        if !["OLEDB", "ADO", "ODBC"]
            .iter()
            .any(|it| kind.starts_with(it))
        {
            return Err(format!("replace SQL on a connection of the kind {kind}"));
        }
        if product == Product::NoDatabase {
            return Err(format!(
                "replace SQL on the connection `{own_name}`, which is to files or a cube"
            ));
        }
        self.place = Place::of(manager);
        self.place.database = other_database.map_or(self.place.database.clone(), str::to_lowercase);
        self.target = match (self.options.to.map(|url| Target::of(Some(url))), product) {
            (None | Some(Target::Postgres), Product::Postgres)
            | (None | Some(Target::Sqlite), Product::Sqlite) => Target::Native,
            (target, _) => target.unwrap_or(Target::SqlServer),
        };
        let name = other_database.map_or(own_name.to_owned(), |it| format!("{own_name} {it}"));
        if !self.connections.contains_key(&name) {
            // A connection outlives the loop that first uses it.
            let aliases = std::mem::take(&mut self.variables.aliases);
            let url = match self.options.to {
                Some(url) => self.replacement(manager, url),
                None => self.url(manager, product, other_database),
            };
            self.variables.aliases = aliases;
            let url = url.unwrap_or_else(|what| {
                self.todos.insert(what);
                format!("${{env.{}}}", secrets::env_name(&format!("{name} url")))
            });
            self.reach
                .sessions
                .insert((self.place.clone(), url.clone()));
            self.connections.insert(name.clone(), url);
        }
        Ok(plain(&name))
    }

    /// Notes what some SQL on the present connection may touch.
    pub fn note_reach(&mut self, sql: &str) -> Done<()> {
        let elsewhere = |it: &String| it.to_lowercase() != self.place.database;
        if self.target == Target::SqlServer && text::uses(sql).iter().any(elsewhere) {
            return Err(
                "split this SQL at its USE, and give each part a connection to its database".into(),
            );
        }
        let names = text::words(sql)
            .into_iter()
            .map(|it| names::parts(&it).concat().to_lowercase());
        self.reach
            .names
            .extend(names.map(|it| (self.place.clone(), it)));
        Ok(())
    }

    /// The parts of a table's name, as the target database has it.
    pub fn table_name(&mut self, manager: &Element, name: &str) -> Done<Vec<String>> {
        if name.trim().is_empty() {
            return Err("name a table, since the package names none".into());
        }
        self.database(manager)?;
        self.note_reach(name)?;
        let old = names::parts(name);
        let new = self.place_table(&old);
        self.targets.insert(names::for_key(&new), self.target);
        Ok(new)
    }

    /// The same for a table of the present connection. Under `--to`, tables of one name in two
    /// databases would become one, so the later one gets its database's name before its own.
    pub fn place_table(&mut self, old: &[String]) -> Vec<String> {
        let mut new = names::table(old, self.target);
        if self.options.to.is_none() {
            return new;
        }
        let named = old.iter().nth_back(2).map(|it| it.to_lowercase());
        let database = named.unwrap_or_else(|| self.place.database.clone());
        let origin = [database, names::table(old, Target::Postgres).join(".")];
        let translates = self.target.translates();
        let key = |new: &[String]| match translates {
            true => names::key(new),
            false => origin[1].clone(),
        };
        let holder = |key: &str| {
            let own = self.origins.get(key).map(|it| &it.0);
            self.siblings.origins.get(key).or(own).cloned()
        };
        // A connection that names no database may lead to any of them.
        let is_elsewhere =
            |it: &[String; 2]| it[0] != origin[0] && !it[0].is_empty() && !origin[0].is_empty();
        if translates
            && holder(&key(&new)).is_some_and(|it| is_elsewhere(&it))
            && let Some(last) = new.last_mut()
        {
            let database = origin[0].replace(|it: char| !it.is_alphanumeric(), "_");
            *last = format!("{database}_{last}");
            let note = format!(
                "The table `{}` of the database `{}` is `{last}` here, since another has its name.",
                origin[1], origin[0]
            );
            self.notes.insert(note);
        }
        let (key, server) = (key(&new), self.place.server.clone());
        // Packages of one project often call one server by different names.
        let is_on_another_server = self.origins.get(&key).is_some_and(|it| it.1 != server);
        if is_on_another_server || holder(&key).is_some_and(|it| it != origin) {
            self.todos.insert(format!("rename one of the two tables that `{key}` now stands for, or give their connections different URLs"));
        }
        self.origins.entry(key).or_insert((origin, server));
        new
    }
}
