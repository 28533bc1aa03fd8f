//! For and Foreach loops.

use super::{keeps_errors, kind, tolerates_errors};
use crate::Done;
use crate::convert::Converter;
use crate::document::{Table, Value, unique};
use crate::expression::{allow_expressions, template};
use crate::types::{Family, spelled};
use crate::variables::{Alias, Id};
use crate::xml::{Element, is_true};

/// The keys of a `foreach`, and the variables to set for each item.
type Enumerated = (Table, Vec<(String, String)>);

impl<'a> Converter<'a> {
    pub fn for_loop(&mut self, task: &'a Element) -> Vec<Table> {
        let mut repeated = Table::default().led_by("name", task.get("ObjectName"));
        repeated.todos.extend(allow_expressions(task, &[]).err());
        let [start, step] = ["InitExpression", "AssignExpression"].map(|key| {
            let text = Some(task.get(key)).filter(|text| !text.trim().is_empty())?;
            Some(
                self.assignment(text)
                    .map_or_else(Table::todo, |pair| Table::setting(vec![pair])),
            )
        });
        match self.expression(task.get("EvalExpression")) {
            Ok(condition) => repeated = repeated.with("while", condition),
            Err(what) => repeated.todos.push(what),
        }
        repeated.tasks = self.sequence(task);
        if goes_on(task) {
            self.note(format!(
                "An error in `{}` ends that loop, and fails the run.",
                task.get("ObjectName")
            ));
        }
        repeated.tasks.extend(step);
        if repeated.tasks.is_empty() {
            repeated.todos.push("give this loop something to do".into());
        }
        start.into_iter().chain([repeated]).collect()
    }

    pub fn foreach(&mut self, task: &'a Element) -> Vec<Table> {
        let name = task.get("ObjectName");
        let depth = self
            .ancestry
            .iter()
            .filter(|it| kind(it) == "FOREACHLOOP")
            .count();
        let item = if depth > 1 {
            format!("item{depth}")
        } else {
            "item".into()
        };
        let aliases = self.variables.aliases.len();
        let enumerated = self.enumerator(task, &item);
        let mut tasks = self.sequence(task);
        self.variables.aliases.truncate(aliases);
        let mut repeated = match enumerated {
            Ok((keys, values)) => {
                if !values.is_empty() {
                    tasks.insert(0, Table::setting(values));
                }
                if tasks.is_empty() {
                    return tasks;
                }
                let keys = keys.with_some("as", (depth > 1).then_some(item)).keys;
                Table::default().with("foreach", Value::pairs(keys))
            }
            Err(what) => self.left(name, task.child("ForEachEnumerator"), &what),
        };
        if goes_on(task) {
            self.note(format!("`{name}` undoes a failed item and goes on, however many fail. The run then exits with 1."));
            repeated = repeated.with("on_error", "continue");
        }
        repeated.tasks = tasks;
        vec![repeated.led_by("name", name)]
    }

    fn enumerator(&mut self, task: &Element, item: &str) -> Done<Enumerated> {
        allow_expressions(task, &[])?;
        let enumerator = task.child("ForEachEnumerator");
        let data = enumerator.data();
        let mut mappings = Vec::new();
        for mapping in task.list("ForEachVariableMappings") {
            let id = self.variables.find(mapping.get("VariableName"))?;
            if self.variables.all[id].expression.is_some() {
                let name = mapping.get("VariableName");
                self.note(format!("`{name}` is computed, so as in SSIS it has the same value whatever a loop puts in it."));
            } else {
                mappings.push((id, mapping.number("ValueIndex") as usize));
            }
        }
        if data.name == "ForEachFileEnumeratorProperties" {
            return self.files(enumerator, &mappings, item);
        }
        allow_expressions(enumerator, &[])?;
        let width = mappings
            .iter()
            .map(|(_, at)| at.saturating_add(1))
            .max()
            .unwrap_or(0)
            .min(1024);
        let mut names: Vec<String> = Vec::new();
        for at in 0..width {
            let mapped = mappings.iter().find(|it| it.1 == at);
            let name = mapped.map_or("unused", |it| &self.variables.all[it.0].name);
            names.push(unique(name, |name| {
                names.iter().any(|it| it.eq_ignore_ascii_case(name))
            }));
        }
        let keys = Table::using("variable");
        let keys = match &*data.name {
            "FEEADO" | "FEEFVE" => {
                let rows = self.read(
                    [data.get("VarName"), data.get("VariableName")]
                        .concat()
                        .as_str(),
                )?;
                if data.get("EnumType") == "EnumerateTables" {
                    return Err("replace a loop over the tables of a data set".into());
                }
                keys.with("in", template(&rows))
                    .with_some("names", (width > 0).then(|| Value::list(&names)))
            }
            "FEIEItems" => {
                let mut rows = Vec::new();
                for row in &data.children {
                    let mut cell = |at: usize| {
                        self.literal_text(row.children.get(at).map_or("", |it| it.get("Value")))
                    };
                    rows.push(match width {
                        0 => cell(0).into(),
                        _ => Value::pairs(
                            names.iter().enumerate().map(|(at, name)| (name, cell(at))),
                        ),
                    });
                }
                keys.with("in", Value::List(rows))
            }
            "" => return Err("say what this loop goes over, since the package does not".into()),
            _ => {
                return Err(format!(
                    "replace the enumerator {}, which feedmill lacks",
                    kind(enumerator)
                ));
            }
        };
        let mut values = Vec::new();
        for (id, at) in mappings {
            let field = names.get(at).ok_or("map fewer than 1024 columns")?;
            let variable = &self.variables.all[id];
            let mut value = variable.cast(&format!("{item}.{}", spelled(field)));
            // A variable of SSIS holds no NULL.
            if data.name == "FEEADO" && !variable.is_table() && variable.ty().family == Family::Text
            {
                value = format!(r#"COALESCE({value}, "")"#);
            }
            values.push((variable.name.clone(), value));
            self.variables.usage.written.push(id);
        }
        Ok((keys, values))
    }

    fn files(
        &mut self,
        enumerator: &Element,
        mappings: &[(Id, usize)],
        item: &str,
    ) -> Done<Enumerated> {
        allow_expressions(enumerator, &["Directory", "FileSpec"])?;
        let properties = &enumerator.data().children;
        let get = |name| {
            properties
                .iter()
                .map(|it| it.get(name))
                .find(|it| !it.is_empty())
                .unwrap_or("")
        };
        let folder = self.path(enumerator, "Directory", get("Folder"))?;
        let mut mask = self.text(enumerator, "FileSpec", get("FileSpec"))?;
        // Windows lets an extension of three letters match longer ones, and packages count on that.
        if mask.contains('*') && mask.to_lowercase().ends_with(".xls") {
            mask.push('*');
        }
        if folder.is_empty() {
            return Err("give this loop a folder".into());
        }
        self.note("Files come in natural order (2.txt before 10.txt), `*.txt` does not match `a.txt2`, and a missing folder is an error.");
        let keys = Table::using("files").with("folder", folder);
        let keys = keys.with_some(
            "mask",
            Some(mask).filter(|it| !matches!(&**it, "" | "*" | "*.*")),
        );
        let keys = keys.with_some("recursive", is_true(get("Recurse")).then_some(true));
        let (as_path, as_value) = match get("FileNameRetrievalType") {
            "1" => (format!("{item}.name"), format!("{item}.name")),
            "2" => (format!("{item}.stem"), format!("{item}.stem")),
            // A package takes a full name apart at its backslashes.
            _ => (
                format!("{item}.path"),
                format!(r#"REPLACE({item}.path, "/", "\\")"#),
            ),
        };
        let mut values = Vec::new();
        for &(variable, _) in mappings {
            let set_elsewhere = self
                .usage
                .written
                .iter()
                .filter(|it| **it == variable)
                .count()
                > 1;
            if !set_elsewhere {
                let (as_path, as_value) = (as_path.clone(), as_value.clone());
                self.variables.aliases.push(Alias {
                    variable,
                    as_path,
                    as_value,
                });
            }
            let needed = set_elsewhere || self.usage.read.contains(&variable);
            values.extend(
                needed.then(|| (self.variables.all[variable].name.clone(), as_value.clone())),
            );
            // The first pass, which knows of no use yet, must count it too.
            if needed || self.usage.written.is_empty() {
                self.variables.usage.written.push(variable);
            }
        }
        Ok((keys, values))
    }
}

/// Whether SSIS takes the next item after one has failed.
fn goes_on(repeated: &Element) -> bool {
    let inner = repeated
        .enabled()
        .into_iter()
        .filter(|it| it.name == "Executable");
    tolerates_errors(repeated) || inner.into_iter().any(keeps_errors)
}
