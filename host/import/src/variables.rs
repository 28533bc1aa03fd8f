//! Variables and parameters. SSIS has scopes and namespaces, and a pipeline one list of names.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use indexmap::IndexMap;

use crate::configurations::{FROM_ENVIRONMENT, FROM_PARENT};
use crate::convert::Converter;
use crate::document::{Table, Value, plain, unique};
use crate::expression::{Token, literal, reference, tokens};
use crate::project::Project;
use crate::types::{Family, Type, spelled};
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

impl Converter<'_> {
    /// The expression that reads a variable.
    pub fn read(&mut self, spelling: &str) -> Done<String> {
        let found = self.variables.find(spelling);
        match (spelling.strip_prefix("System::"), found) {
            (Some(name), _) => self.system(name),
            (None, Ok(id)) => self.read_id(id),
            (None, Err(unknown)) => self.system(spelling).map_err(|_| unknown),
        }
    }

    pub fn read_id(&mut self, id: Id) -> Done<String> {
        if let Some(alias) = self.variables.aliases.iter().rfind(|it| it.variable == id) {
            return Ok(alias.as_value.clone());
        }
        if let Some(expression) = self.variables.all[id].expression.clone() {
            if self.variables.computing.contains(&id) || self.variables.computing.len() > 100 {
                return Err(format!(
                    "break the circle in the expression of `{}`",
                    self.variables.all[id].name
                ));
            }
            if self.depends_on_place(&expression) {
                return Ok(format!("({})", self.compute(id, &expression)?));
            }
            if !self.variables.computed.contains_key(&id) {
                let (aliases, first) = (
                    std::mem::take(&mut self.variables.aliases),
                    self.variables.reads.len(),
                );
                let computed = self.compute(id, &expression);
                self.variables.aliases = aliases;
                let behind: BTreeSet<Id> = self.variables.reads.drain(first..).collect();
                self.variables
                    .computed
                    .insert(id, (computed?, behind.into_iter().collect()));
            }
            let Variables {
                reads, computed, ..
            } = &mut self.variables;
            reads.extend(&computed[&id].1);
        }
        self.variables.usage.read.insert(id);
        self.variables.reads.push(id);
        Ok(reference(&self.variables.all[id].name))
    }

    fn compute(&mut self, id: Id, expression: &str) -> Done<String> {
        self.variables.computing.push(id);
        let computed = self.in_scope_of(id, |this| this.expression(expression));
        self.variables.computing.pop();
        computed
    }

    /// Does `work` with the variables in view that the expression of `id` can see.
    pub fn in_scope_of<T>(&mut self, id: Id, work: impl FnOnce(&mut Self) -> T) -> T {
        let scope = self.variables.all[id].scope.clone();
        let visible = std::mem::replace(&mut self.variables.visible, scope);
        let result = work(self);
        self.variables.visible = visible;
        result
    }

    /// The variables that an expression reads, also by way of computed ones, and its system
    /// variables as they are spelled.
    fn behind(&self, expression: &str) -> (BTreeSet<Id>, Vec<String>) {
        let (mut ids, mut others, mut waiting) = (BTreeSet::new(), Vec::new(), vec![expression]);
        while let Some(expression) = waiting.pop() {
            for token in tokens(expression) {
                let Token::Variable(_, name) = token else {
                    continue;
                };
                match self.variables.find(name) {
                    Ok(id) if ids.insert(id) => {
                        waiting.extend(self.variables.all[id].expression.as_deref())
                    }
                    Ok(_) => {}
                    Err(_) => others.push(name.to_owned()),
                }
            }
        }
        (ids, others)
    }

    /// Whether a task sets a variable that an expression depends on.
    pub fn varies(&self, expression: &str) -> bool {
        self.behind(expression)
            .0
            .iter()
            .any(|id| self.usage.written.contains(id))
    }

    /// Whether it reads the error of a handler, which `[computed]` cannot see.
    fn depends_on_place(&self, expression: &str) -> bool {
        let is_of_an_event =
            |it: &String| it.starts_with("System::Error") || it.starts_with("System::Source");
        self.behind(expression).1.iter().any(is_of_an_event)
    }

    /// The name of a variable that a task sets.
    pub fn write(&mut self, spelling: &str) -> Done<String> {
        let id = self.variables.find(spelling)?;
        let variable = &self.variables.all[id];
        if variable.expression.is_some() {
            return Err(format!(
                "decide whether `{spelling}` is set here or computed, since the package does both"
            ));
        }
        self.variables.usage.written.push(id);
        Ok(variable.name.clone())
    }

    /// The value of a variable that is the same in every run.
    pub fn constant(&self, spelling: &str) -> Option<String> {
        let id = self.variables.find(spelling).ok()?;
        let variable = &self.variables.all[id];
        let varies = variable.expression.is_some() || self.usage.written.contains(&id);
        (!varies && !variable.secret && !variable.is_given()).then(|| variable.value.clone())
    }

    fn system(&mut self, name: &str) -> Done<String> {
        let (package, task) = (
            self.package,
            self.ancestry.last().copied().unwrap_or(self.package),
        );
        Ok(match name {
            "StartTime" => "(DT_DBTIMESTAMP)run.started".into(),
            "ContainerStartTime" | "EventHandlerStartTime" => {
                self.note(format!("`System::{name}` is the time at which it is read."));
                "GETDATE()".into()
            }
            "PackageName" => literal(package.get("ObjectName")),
            "PackageID" => literal(package.get("DTSID")),
            "TaskName" => literal(task.get("ObjectName")),
            "TaskID" => literal(task.get("DTSID")),
            "VersionGUID" | "VersionComments" | "CreatorName" | "CreatorComputerName" => {
                literal(package.get(name))
            }
            "VersionBuild" | "VersionMinor" | "LocaleID" => package.number(name).to_string(),
            "VersionMajor" => package.get(name).parse().unwrap_or(1u32).to_string(),
            "CreationDate" => format!("(DT_DBTIMESTAMP){}", literal(package.get(name))),
            "ExecutionInstanceGUID" => "(DT_WSTR,38)(DT_GUID)run.id".into(),
            "InteractiveMode" | "OfflineMode" => "FALSE".into(),
            "MachineName" => r#"COALESCE(env.COMPUTERNAME, env.HOSTNAME, "")"#.into(),
            "UserName" => r#"COALESCE(env.USERNAME, env.USER, "")"#.into(),
            "ErrorDescription" if self.handling => "error.message".into(),
            "SourceName" if self.handling => "error.task".into(),
            "SourceName" if let Some(source) = self.source => literal(source.get("ObjectName")),
            "SourceID" if let Some(source) = self.source => literal(source.get("DTSID")),
            "ErrorCode" if self.handling => {
                self.note("feedmill has no error numbers, so `System::ErrorCode` is -1.");
                "(-1)".into()
            }
            _ => {
                return Err(format!(
                    "replace the system variable `{name}`, which feedmill lacks"
                ));
            }
        })
    }

    /// The sections that declare what the pipeline uses, and the names that its params had.
    pub fn declarations(&mut self) -> (Table, IndexMap<String, String>) {
        let (mut params, mut variables, mut names) = (Vec::new(), Vec::new(), IndexMap::new());
        let Variables {
            all,
            usage,
            computed,
            ..
        } = std::mem::take(&mut self.variables);
        for (id, it) in all
            .iter()
            .enumerate()
            .filter(|(_, it)| it.expression.is_none())
        {
            let (is_written, inherits) = (usage.written.contains(&id), !it.from_parent.is_empty());
            if !is_written && !usage.read.contains(&id) && it.namespace != "$Package" {
                continue;
            }
            let (mut name, initial) = (it.name.clone(), self.initial(it));
            if is_written && !inherits {
                variables.push((name, initial));
                continue;
            }
            // No task may change a param.
            if is_written {
                name = unique(&format!("{name} given"), |name| {
                    all.iter().any(|it| it.name == name)
                });
                variables.push((it.name.clone(), format!("${{{}}}", reference(&name)).into()));
            }
            let spelling = if inherits {
                format!("$Parent::{} {id}", it.from_parent)
            } else {
                it.qualified()
            };
            names.insert(spelling, name.clone());
            params.push((name, initial));
        }
        let computed = computed
            .into_iter()
            .map(|(id, (text, _))| (&all[id].name, text));
        let top = Table::default()
            .with("params", Value::pairs(params))
            .with("variables", Value::pairs(variables));
        (top.with("computed", Value::pairs(computed)), names)
    }

    fn initial(&mut self, variable: &Variable) -> Value {
        let (ty, value) = (variable.ty(), variable.value.trim());
        let number = value.replace(',', ".");
        match ty.family {
            _ if variable.is_table() => Value::List(Vec::new()),
            _ if !variable.from_environment.is_empty() => {
                let (name, env) = (
                    &variable.name,
                    format!("env.{}", spelled(&variable.from_environment)),
                );
                self.note(format!(
                    "`{name}` is taken from the environment variable {}.",
                    variable.from_environment
                ));
                let value = match variable.secret || secrets::holds_password(value) {
                    true => env,
                    false => format!("COALESCE({env}, {})", literal(&variable.value)),
                };
                format!("${{{}}}", variable.cast(&value)).into()
            }
            _ if variable.secret => format!("${{env.{}}}", self.secret(&variable.name)).into(),
            _ if ty.column == "bool" => is_true(value).into(),
            Family::Integer => Value::Bare(value.parse::<i64>().unwrap_or(0).to_string()),
            Family::Fraction => {
                let number = literal(if number.is_empty() { "0" } else { &number });
                format!("${{{}}}", variable.cast(&number)).into()
            }
            Family::Timestamp => format!("${{{}}}", variable.cast(&literal(value))).into(),
            _ if secrets::holds_password(value) => {
                secrets::from_env(value, &self.secret(&format!("{} password", variable.name)))
                    .into()
            }
            _ => plain(&variable.value).into(),
        }
    }

    /// The environment variable that is to hold `what`.
    pub fn environment(&mut self, name: &str, what: &str) -> String {
        let env = secrets::env_name(name);
        self.note(format!("Set the environment variable {env} to {what}."));
        env
    }

    /// The environment variable that is to hold a secret.
    pub fn secret(&mut self, name: &str) -> String {
        let env = secrets::env_name(name);
        self.note(format!(
            "Passwords are not copied: set the environment variable {env}."
        ));
        env
    }
}
