//! Package configurations, which SSIS applies as it loads a package. So does this, to its XML.

use crate::expression::literal;
use crate::project::Project;
use crate::xml::Element;
use crate::{Done, connections, secrets};

/// The attribute of a variable that names the environment variable to take its value from.
pub const FROM_ENVIRONMENT: &str = "FromEnvironment";
/// The same, for a variable of the package that runs this one.
pub const FROM_PARENT: &str = "FromParent";

/// Properties that change nothing of what a pipeline does. A password is never copied.
const IDLE: [&str; 11] = [
    "DelayValidation",
    "Description",
    "IncludeInDebugDump",
    "LoggingMode",
    "Name",
    "Namespace",
    "Password",
    "ProtectionLevel",
    "RaiseChangedEvent",
    "ReadOnly",
    "RetainSameConnection",
];

#[derive(Default)]
pub struct Configured {
    pub todos: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy)]
enum Given<'a> {
    Value(&'a str),
    /// [`FROM_ENVIRONMENT`] or [`FROM_PARENT`], and the name there.
    Outside(&'static str, &'a str),
}

pub fn apply(package: &mut Element, project: &Project) -> Configured {
    let all = package.list("Configurations").iter();
    let all: Vec<_> = all
        .filter(|_| package.is("EnableConfig"))
        .map(|it| {
            (
                it.number("ConfigurationType"),
                it.get("ConfigurationString").to_owned(),
                it.get("ConfigurationVariable").to_owned(),
            )
        })
        .collect();
    let mut configured = Configured::default();
    for (kind, source, path) in &all {
        let mut from_file = |file: &str, missing: String| {
            let file = project.spelling(file).ok_or(missing)?;
            let values = project
                .xml(file)
                .map_err(|cause| format!("mend `{file}`: {cause}"))?;
            configured.notes.push(format!(
                "The values of `{file}` are written in, and a run does not read it."
            ));
            let set = |it: &Element| {
                set(
                    package,
                    it.get("Path"),
                    Given::Value(&it.child("ConfiguredValue").text),
                )
            };
            values.all("Configuration").try_for_each(set)
        };
        let beside = |file: &str| {
            format!("put the configuration `{file}` beside the package, and import it again")
        };
        let applied = match kind {
            0 => set(package, path, Given::Outside(FROM_PARENT, source)),
            1 => {
                let file = source.rsplit(['/', '\\']).next().unwrap_or(source);
                from_file(file, beside(file))
            }
            2 => set(package, path, Given::Outside(FROM_ENVIRONMENT, source)),
            // The environment variable `source` names the file, on a machine that is not this one.
            5 => {
                let file = format!("{source}.dtsConfig");
                from_file(
                    &file,
                    format!("{}. It is the file that `{source}` names", beside(&file)),
                )
            }
            7 if let [_, table, filter, ..] = source
                .split(';')
                .map(|it| it.trim_matches('"'))
                .collect::<Vec<_>>()[..] =>
            {
                let file = format!(
                    "{}.dtsConfig",
                    filter.replace(|it| r#"\/:*?"<>|"#.contains(it), "_")
                );
                let query = format!(
                    "SELECT PackagePath AS [@Path], ConfiguredValue FROM {table} WHERE ConfigurationFilter = N'{}' \
                     FOR XML PATH('Configuration'), ROOT('DTSConfiguration')",
                    filter.replace('\'', "''")
                );
                from_file(
                    &file,
                    format!("{}. It is the result of `{query}`", beside(&file)),
                )
            }
            _ => Err(format!(
                "take over the package configuration `{}`: give its values by --set or ${{env.…}}",
                secrets::hide(source)
            )),
        };
        configured.todos.extend(applied.err());
    }
    configured
}

fn child_called<'e>(
    owner: &'e mut Element,
    list: &str,
    fits: impl Fn(&Element) -> bool,
) -> Option<&'e mut Element> {
    let list = owner.children.iter_mut().find(|it| it.name == list)?;
    list.children.iter_mut().find(|it| fits(it))
}

/// `path` is such as `\Package\Load.Variables[User::folder].Properties[Value]`.
fn set(package: &mut Element, path: &str, given: Given) -> Done<()> {
    let unclear = || format!("carry over what a package configuration gives to `{path}`");
    let (owner, property) = match path.split_once(".Properties[") {
        Some((owner, property)) => (owner, property.strip_suffix(']').ok_or_else(unclear)?),
        None => path.rsplit_once('.').ok_or_else(unclear)?,
    };
    if IDLE.contains(&property) {
        return Ok(());
    }
    let member = |list| owner.strip_suffix(']').and_then(|it| it.split_once(list));
    if let Some((_, name)) = member(".Connections[") {
        return set_connection(package, name, property, given).ok_or_else(unclear);
    }
    let (owner, variable) = member(".Variables[").map_or((owner, None), |it| (it.0, Some(it.1)));
    let mut names = owner.split('\\').skip(2);
    let owner = names.try_fold(package, |owner, name| {
        child_called(owner, "Executables", |it| it.get("ObjectName") == name)
    });
    // Packages share files, and SSIS passes over what one of them lacks.
    let Some(owner) = owner else {
        return if path.contains(".EventHandlers[") || path.contains("Enumerator") {
            Err(unclear())
        } else {
            Ok(())
        };
    };
    let Some(name) = variable else {
        let (Given::Value(value), false) = (
            given,
            path.starts_with(r"\Package.") && !path.starts_with(r"\Package.Properties["),
        ) else {
            return Err(unclear());
        };
        owner.compute(property, literal(value));
        return Ok(());
    };
    let is_it = |it: &Element| {
        [
            it.get("ObjectName"),
            &format!("{}::{}", it.get("Namespace"), it.get("ObjectName")),
        ]
        .contains(&name)
    };
    let Some(variable) = child_called(owner, "Variables", is_it) else {
        return Ok(());
    };
    match (property, given) {
        ("Value", Given::Value(value)) => variable.child_mut("VariableValue").text = value.into(),
        ("Value", Given::Outside(key, name)) => variable.set(key, name),
        ("Expression" | "EvaluateAsExpression", Given::Value(value)) => {
            variable.set(property, value)
        }
        _ => return Err(unclear()),
    }
    Ok(())
}

fn set_connection(package: &mut Element, name: &str, property: &str, given: Given) -> Option<()> {
    let Some(manager) = child_called(package, "ConnectionManagers", |it| {
        it.get("ObjectName") == name
    }) else {
        return Some(());
    };
    let (key, source) = match given {
        Given::Value(value) if property == "ConnectionString" => {
            manager
                .child_mut("ObjectData")
                .children
                .first_mut()?
                .set(property, value);
            return Some(());
        }
        Given::Value(value) => {
            manager.compute(property, literal(value));
            return Some(());
        }
        Given::Outside(key, source) => (key, source),
    };
    // A new variable takes the value, so that the saved one stays its default.
    let text = manager.data().get("ConnectionString");
    let saved = match property {
        "ConnectionString" => text,
        "ServerName" => connections::setting(text, &["data source", "server"])?,
        "InitialCatalog" => connections::setting(text, &["initial catalog", "database"])?,
        _ => return None,
    };
    let (mut variable, name) = (
        Element::called("Variable"),
        format!("{name} {property}").replace(['[', ']', ':'], "_"),
    );
    for (key, value) in [("Namespace", "User"), ("ObjectName", &name), (key, source)] {
        variable.set(key, value);
    }
    let value = variable.child_mut("VariableValue");
    value.set("DataType", "8");
    value.text = saved.into();
    manager.compute(property, format!("@[User::{name}]"));
    package.child_mut("Variables").children.push(variable);
    Some(())
}
