//! Connections of a project whose files did not come with the package.

use super::find;
use crate::project::Project;
use crate::secrets;
use crate::xml::Element;

/// Adds a manager for each that is plainly to SQL Server, since all else that a pipeline needs of it
/// is a URL. Gives a note for each. Under `--to` they are `replaced`, and need none.
pub fn supply(package: &mut Element, project: &Project, replaced: bool) -> Vec<String> {
    let mut missing = Vec::<(String, String)>::new();
    for component in package.enabled() {
        let connection = component.child("connections").child("connection");
        let name = connection.get("connectionManagerRefId");
        let name = name
            .strip_prefix("Project.ConnectionManagers[")
            .and_then(|it| it.strip_suffix(']'));
        let id = connection
            .get("connectionManagerID")
            .trim_end_matches(":external");
        if let Some(name) = name
            && component.property("OpenRowset").starts_with("[dbo].")
            && find(package, project, id).is_err()
            && !missing.iter().any(|it| it.0 == id)
        {
            missing.push((id.into(), name.into()));
        }
    }
    let mut notes = Vec::new();
    for (id, name) in missing {
        let (mut manager, env) = (
            Element::called("ConnectionManager"),
            secrets::env_name(&format!("{name} url")),
        );
        for (key, value) in [
            ("DTSID", &*id),
            ("ObjectName", &name),
            ("CreationName", "OLEDB"),
        ] {
            manager.set(key, value);
        }
        // Each may be another database, whose tables must be told apart.
        let catalog = if replaced { &name } else { "" };
        let data = manager
            .child_mut("ObjectData")
            .child_mut("ConnectionManager");
        data.set(
            "ConnectionString",
            &format!("Provider=SQLOLEDB;Initial Catalog={catalog}"),
        );
        manager.compute("ConnectionString", format!("env.{env}"));
        package
            .child_mut("ConnectionManagers")
            .children
            .push(manager);
        notes.extend((!replaced).then(|| format!("`{name}.conmgr` is not beside the package: set the environment variable {env} to its connection string.")));
    }
    notes
}
