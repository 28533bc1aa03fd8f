//! The Execute Package task.

use crate::convert::Converter;
use crate::document::{Table, Value, plain};
use crate::expression::{allow_expressions, template};
use crate::project::Project;
use crate::xml::{Element, is_true};
use crate::{Done, connections};

/// The name of the file that a task runs, which is looked for beside its own package.
fn file(task: &Element, package: &Element, project: &Project) -> Done<String> {
    let data = task.data();
    if is_true(&data.child("UseProjectReference").text) {
        return Ok(data.child("PackageName").text.clone());
    }
    let manager = connections::find(package, project, &data.child("Connection").text)?;
    allow_expressions(manager, &[])?;
    match manager.get("CreationName") {
        "FILE" => Ok(manager
            .data()
            .get("ConnectionString")
            .rsplit(['/', '\\'])
            .take(1)
            .collect()),
        _ => Err("export the package that this runs from its server, and import it".into()),
    }
}

/// The files of the packages that `package` runs.
pub fn files(package: &Element, project: &Project) -> Vec<String> {
    let tasks = package
        .enabled()
        .into_iter()
        .filter(|it| it.data().name == "ExecutePackageTask");
    tasks
        .flat_map(|task| file(task, package, project))
        .collect()
}

impl Converter<'_> {
    pub fn child(&mut self, task: &Element) -> Done<Table> {
        allow_expressions(task, &[])?;
        let name = file(task, self.package, self.project)?;
        let child = self.siblings.children.get(&name);
        let child = child.ok_or_else(|| {
            format!("import `{name}`, which is missing, unreadable or runs this package")
        })?;
        self.reach.include(&child.reach);
        let mut params = Vec::new();
        for assignment in task.data().all("ParameterAssignment") {
            let spelling = format!("$Package::{}", assignment.child("ParameterName").text);
            let param = child
                .params
                .get(&spelling)
                .ok_or_else(|| format!("give `{name}` the parameter `{spelling}`"))?;
            params.push((
                param,
                template(&self.read(&assignment.child("BindedVariableOrParameterName").text)?),
            ));
        }
        // Each pipeline has its own copy of the project's parameters, and `--set` must reach all.
        for (spelling, param) in child
            .params
            .iter()
            .filter(|it| it.0.starts_with("$Project::"))
        {
            params.push((param, template(&self.read(spelling)?)));
        }
        // SSIS passes over a configuration whose variable the parent lacks.
        for (spelling, param) in &child.params {
            let variable = spelling
                .strip_prefix("$Parent::")
                .and_then(|it| it.rsplit_once(' '));
            if let Some((name, _)) = variable
                .filter(|it| it.0.starts_with("System::") || self.variables.find(it.0).is_ok())
            {
                params.push((param, template(&self.read(name)?)));
            }
        }
        let mut pipeline = Table::using("pipeline").with("path", plain(&child.file));
        pipeline
            .todos
            .extend((!child.whole).then(|| format!("finish `{}`, which this runs", child.file)));
        Ok(pipeline.with_some("params", (!params.is_empty()).then(|| Value::pairs(params))))
    }
}
