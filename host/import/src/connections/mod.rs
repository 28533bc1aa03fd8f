//! Connection managers: databases become `[connections]`, and files become paths.

mod database;
pub mod missing;
mod url;

pub use self::database::{Place, Reach};
use crate::Done;
use crate::convert::Converter;
use crate::expression::allow_expressions;
use crate::project::Project;
use crate::xml::Element;

/// The manager for a GUID, a `refId` or a name.
pub fn find<'a>(package: &'a Element, project: &'a Project, id: &str) -> Done<&'a Element> {
    let id = id
        .trim_end_matches(":external")
        .trim_end_matches(":invalid");
    let name = id
        .split_once(".ConnectionManagers[")
        .and_then(|it| it.1.strip_suffix(']'))
        .unwrap_or(id);
    let mut all = package
        .list("ConnectionManagers")
        .iter()
        .chain(&project.connections);
    let found =
        all.find(|it| it.get("DTSID").eq_ignore_ascii_case(id) || it.get("ObjectName") == name);
    found.filter(|_| !id.is_empty()).ok_or_else(|| match name {
        "" => "choose a connection, since the package names none".into(),
        _ => {
            format!("supply the connection `{name}`, which neither the package nor its project has")
        }
    })
}

/// The settings of a connection string, each with its name in lower case.
pub fn settings(mut rest: &str) -> Vec<(String, &str)> {
    let mut settings = Vec::new();
    while let Some((name, after)) = rest.split_once('=') {
        let after = after.trim_start();
        let closer = match after.chars().next() {
            Some('{') => after.find('}'),
            Some(quote @ ('"' | '\'')) => after[1..].find(quote).map(|at| at + 1),
            _ => None,
        };
        let start = closer.unwrap_or(0);
        let end = after[start..]
            .find(';')
            .map_or(after.len(), |at| start + at);
        let name = name.rsplit(';').next().unwrap_or(name);
        settings.push((name.trim().to_lowercase(), after[..end].trim()));
        rest = &after[end..];
    }
    settings
}

/// The value of the first setting that has one of `names`.
pub fn setting<'a>(text: &'a str, names: &[&str]) -> Option<&'a str> {
    let mut all = settings(text).into_iter();
    all.find(|(name, _)| names.contains(&name.as_str()))
        .map(|(_, value)| value)
}

impl<'a> Converter<'a> {
    pub fn manager(&self, id: &str) -> Done<&'a Element> {
        find(self.package, self.project, id)
    }

    /// The path of a file or a folder.
    pub fn file(&mut self, manager: &Element) -> Done<String> {
        allow_expressions(manager, &["ConnectionString"])?;
        let path = self.path(
            manager,
            "ConnectionString",
            manager.data().get("ConnectionString"),
        )?;
        match path.is_empty() {
            true => Err(format!(
                "give the connection `{}` a path",
                manager.get("ObjectName")
            )),
            false => Ok(path),
        }
    }
}
