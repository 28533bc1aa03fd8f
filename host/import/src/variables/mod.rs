//! Variables and parameters. SSIS has scopes and namespaces, and a pipeline one list of names.

mod declarations;
mod system;
mod uses;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use indexmap::IndexMap;

use crate::configurations::{FROM_ENVIRONMENT, FROM_PARENT};
use crate::document::unique;
use crate::project::Project;
use crate::types::Type;
use crate::xml::{Element, is_true};
use crate::{Done, secrets};

pub const INTEGER: u32 = 3;
const STRING: u32 = 8;
pub const BOOLEAN: u32 = 11;
pub const OBJECT: u32 = 13;

pub type Id = usize;

pub struct Variable {
    /// In the pipeline.
    pub name: String,
    namespace: String,
    original: String,
    guid: String,
    /// Its OLE DB number.
    kind: u32,
    /// As it was when the package was saved.
    pub value: String,
    pub expression: Option<String>,
    pub secret: bool,
    /// The environment variable and the parent's variable that override that value, or `""`.
    from_environment: String,
    from_parent: String,
    /// What its expression can see.
    scope: Vec<Id>,
}

#[derive(Default)]
pub struct Usage {
    pub read: BTreeSet<Id>,
    /// One entry for each place that sets a variable.
    pub written: Vec<Id>,
}

/// A loop's variable, whose uses can name the item's field instead.
pub struct Alias {
    pub variable: Id,
    pub as_path: String,
    pub as_value: String,
}

#[derive(Default)]
pub struct Variables {
    pub all: Vec<Variable>,
    /// The innermost last.
    pub visible: Vec<Id>,
    pub aliases: Vec<Alias>,
    pub usage: Usage,
    /// Every read so far, in order, with those behind a computed variable.
    pub reads: Vec<Id>,
    /// Each after those that it reads, with those.
    computed: IndexMap<Id, (String, Vec<Id>)>,
    computing: Vec<Id>,
    /// Those of each container and task, and the one that stands for each cache connection.
    owned: HashMap<*const Element, Range<Id>>,
}

impl Variable {
    pub fn ty(&self) -> Type {
        Type::numbered(self.kind, 0)
    }

    pub fn qualified(&self) -> String {
        format!("{}::{}", self.namespace, self.original)
    }

    pub fn is_table(&self) -> bool {
        self.kind == OBJECT
    }

    pub fn may_hold_quotes(&self) -> bool {
        self.value.contains('\'') || self.expression.as_ref().is_some_and(|it| it.contains('\''))
    }

    /// Whether whoever runs the package is meant to give it a value.
    fn is_given(&self) -> bool {
        self.namespace.starts_with('$')
            || !self.from_environment.is_empty()
            || !self.from_parent.is_empty()
    }

    /// `value`, which is an expression, as this variable's type.
    pub fn cast(&self, value: &str) -> String {
        match self.is_table() {
            true => value.to_owned(),
            false => format!("({}){value}", self.ty().cast),
        }
    }
}

impl Variables {
    pub fn new(project: &Project, package: &Element) -> Self {
        let mut variables = Self::default();
        for param in package.list("PackageParameters") {
            let value = param.setting("ParameterValue");
            let id = variables.add(
                "$Package",
                param.get("ObjectName"),
                param.get("DTSID"),
                param.number("DataType"),
                &value.text,
            );
            variables.all[id].secret |= param.is("Sensitive") || value.is("Sensitive");
        }
        for param in project.params.all("Parameter") {
            // These are numbered as .NET's TypeCode.
            let kinds = [
                (3, 11),
                (5, 16),
                (6, 17),
                (7, 2),
                (8, 18),
                (9, 3),
                (10, 19),
                (11, 20),
                (12, 21),
                (13, 4),
                (14, 5),
                (15, 14),
                (16, 7),
            ];
            let code = param.property("DataType").parse().unwrap_or(0);
            let kind = kinds
                .iter()
                .find(|it| it.0 == code)
                .map_or(STRING, |it| it.1);
            let id = variables.add(
                "$Project",
                param.get("Name"),
                param.property("ID"),
                kind,
                param.property("Value"),
            );
            variables.all[id].secret |= is_true(param.property("Sensitive"));
        }
        variables.declare(package);
        let managers = package
            .list("ConnectionManagers")
            .iter()
            .chain(&project.connections);
        for cache in managers.filter(|it| it.get("CreationName") == "CACHE") {
            let id = variables.add("", cache.get("ObjectName"), "", OBJECT, "");
            variables.visible.pop();
            variables.owned.insert(cache, id..id + 1);
        }
        variables
    }

    fn add(&mut self, namespace: &str, original: &str, guid: &str, kind: u32, value: &str) -> Id {
        let name = unique(original, |name| self.all.iter().any(|it| it.name == name));
        self.visible.push(self.all.len());
        self.all.push(Variable {
            name,
            namespace: namespace.into(),
            original: original.into(),
            guid: guid.into(),
            kind,
            value: value.into(),
            expression: None,
            secret: kind == STRING && secrets::is_secret_name(original),
            from_environment: String::new(),
            from_parent: String::new(),
            scope: Vec::new(),
        });
        self.all.len() - 1
    }

    /// Numbers the variables of `element` and of all inside it.
    fn declare(&mut self, element: &Element) {
        let (first, visible) = (self.all.len(), self.visible.len());
        for it in element
            .list("Variables")
            .iter()
            .filter(|it| it.get("Namespace") != "System")
        {
            let value = it.child("VariableValue");
            let id = self.add(
                it.get("Namespace"),
                it.get("ObjectName"),
                it.get("DTSID"),
                value.number("DataType"),
                &value.text,
            );
            let expression = Some(it.get("Expression").trim())
                .filter(|text| it.is("EvaluateAsExpression") && !text.is_empty());
            self.all[id].expression = expression.map(Into::into);
            self.all[id].from_environment = it.get(FROM_ENVIRONMENT).into();
            self.all[id].from_parent = it.get(FROM_PARENT).into();
        }
        self.all[first..]
            .iter_mut()
            .for_each(|it| it.scope.clone_from(&self.visible));
        self.owned.insert(element, first..self.all.len());
        for inner in element
            .list("Executables")
            .iter()
            .chain(element.list("EventHandlers"))
        {
            self.declare(inner);
        }
        self.visible.truncate(visible);
    }

    /// Brings the variables of a container or task into view.
    pub fn enter(&mut self, executable: &Element) {
        let owned = self.owned.get(&std::ptr::from_ref(executable));
        self.visible.extend(owned.cloned().unwrap_or_default());
    }

    /// A variable that the package does not have, set by a task that the conversion adds.
    pub fn invent(&mut self, name: &str, kind: u32) -> Id {
        let id = self.add("", name, "", kind, "");
        self.visible.pop();
        self.usage.written.push(id);
        id
    }

    pub fn cache(&self, manager: &Element) -> Done<Id> {
        let owned = self.owned.get(&std::ptr::from_ref(manager));
        owned
            .map(|ids| ids.start)
            .ok_or_else(|| "choose a cache connection".into())
    }

    /// The variable for `Namespace::name`, `name` or a GUID.
    pub fn find(&self, spelling: &str) -> Done<Id> {
        let fits = |it: &Variable| match spelling.split_once("::") {
            Some((namespace, name)) => it.namespace == namespace && it.original == name,
            None => {
                it.original == spelling
                    || (!spelling.is_empty() && it.guid.eq_ignore_ascii_case(spelling))
            }
        };
        let found = self
            .visible
            .iter()
            .rev()
            .copied()
            .find(|id| fits(&self.all[*id]));
        found.ok_or_else(|| format!("give `{spelling}` a value, since neither the package nor its project has that variable"))
    }
}
