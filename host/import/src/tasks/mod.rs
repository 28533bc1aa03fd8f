//! The control flow: containers, tasks and their event handlers.

mod bulk_insert;
pub mod child;
mod files;
mod ftp;
mod loops;
mod mail;
mod process;
mod sql;

use crate::convert::Converter;
use crate::document::Table;
use crate::expression::{allow_expressions, operand};
use crate::xml::Element;
use crate::{Done, secrets};

/// What sort of task it is, by a name that is the same in all versions.
fn kind(executable: &Element) -> &str {
    // Some versions name this class by a GUID.
    if executable.data().name == "pipeline" {
        return "Pipeline";
    }
    let class = [
        executable.get("CreationName"),
        executable.get("ExecutableType"),
    ]
    .into_iter()
    .find(|it| !it.is_empty());
    let class = class.unwrap_or("").split(',').next().unwrap_or("");
    let mut words = class.rsplit(['.', ':']);
    words
        .find(|word| word.parse::<u32>().is_err())
        .unwrap_or(class)
}

fn is_container(executable: &Element) -> bool {
    matches!(
        kind(executable),
        "Package" | "SEQUENCE" | "FORLOOP" | "FOREACHLOOP"
    )
}

impl<'a> Converter<'a> {
    /// The tasks that stand for a package, a container or a task.
    pub fn executable(&mut self, executable: &'a Element) -> Vec<Table> {
        let name = executable.get("ObjectName");
        if executable.is_disabled() {
            self.note(format!("`{name}` is disabled, and is left out."));
            return Vec::new();
        }
        let visible = self.variables.visible.len();
        self.variables.enter(executable);
        self.ancestry.push(executable);
        let tasks = self
            .body(executable)
            .unwrap_or_else(|what| vec![self.left(name, executable, &what).led_by("name", name)]);
        let tasks = self.handled(executable, tasks);
        let tasks = self.governed(executable, tasks);
        self.ancestry.pop();
        self.variables.visible.truncate(visible);
        tasks
    }

    fn body(&mut self, task: &'a Element) -> Done<Vec<Table>> {
        let name = task.get("ObjectName");
        let mut table = match kind(task) {
            _ if self.ancestry.len() == 1 => {
                self.todos.extend(allow_expressions(task, &[]).err());
                return Ok(self.sequence(task));
            }
            "FORLOOP" => return Ok(self.for_loop(task)),
            "FOREACHLOOP" => return Ok(self.foreach(task)),
            "SEQUENCE" => {
                let mut sequence = Table::holding(self.sequence(task));
                if sequence.tasks.is_empty() {
                    return Ok(Vec::new());
                }
                sequence.todos.extend(allow_expressions(task, &[]).err());
                sequence
            }
            "Pipeline" if task.data().list("components").is_empty() => return Ok(Vec::new()),
            "Pipeline" => self.flow(task)?,
            "ExecuteSQLTask" if sql::is_comment(task) => return Ok(Vec::new()),
            "ExecuteSQLTask" => self.execute_sql(task)?,
            "BulkInsertTask" => self.bulk_insert(task)?,
            "FileSystemTask" => self.file_system(task)?,
            "FtpTask" => self.ftp(task)?,
            "ExecuteProcess" => self.process(task)?,
            "SendMailTask" => self.mail(task)?,
            "ExecutePackageTask" => self.child(task)?,
            "ScriptTask" => self.script_task(task),
            "ExpressionTask" => {
                allow_expressions(task, &[])?;
                Table::setting(vec![self.assignment(task.data().get("Expression"))?])
            }
            other => {
                return Err(format!(
                    "replace this {other}, which feedmill has no task for"
                ));
            }
        };
        // The designer fills the description with the kind of task, which says nothing.
        let description = task.get("Description");
        if description.split(' ').count() > 5 && description != name {
            table.comment = secrets::hide(description);
        }
        Ok(vec![table.led_by("name", name)])
    }

    /// `tasks`, with the event handlers of `executable` around them.
    fn handled(&mut self, executable: &'a Element, mut tasks: Vec<Table>) -> Vec<Table> {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for handler in executable.list("EventHandlers").iter().filter(|it| {
            !it.is_disabled() && !tasks.is_empty() && !executable.is("DisableEventHandlers")
        }) {
            let event = handler.get("EventName");
            let answers = matches!(event, "OnError" | "OnTaskFailed");
            let (visible, handling) = (self.variables.visible.len(), self.handling);
            self.handling |= answers;
            let source = std::mem::replace(&mut self.source, (!answers).then_some(executable));
            self.variables.enter(handler);
            let inner = self.sequence(handler);
            self.variables.visible.truncate(visible);
            (self.handling, self.source) = (handling, source);
            if inner.is_empty() {
                continue;
            }
            let mut task = Table::holding(inner).led_by("name", event);
            match event {
                _ if answers => {
                    self.note("A handler of errors runs once for a failure, after the rollback, and not once for each message.");
                    after.push(task.with("on", "failure"));
                }
                "OnPreExecute" if !is_container(executable) => before.push(task),
                "OnPostExecute" if !is_container(executable) => {
                    after.push(task.with("on", "always"))
                }
                _ => {
                    task.todos.push(format!("decide when to run this handler, since feedmill has no event {event} for each task"));
                    after.push(task);
                }
            }
        }
        let wraps = !after.is_empty() && self.ancestry.len() > 1;
        tasks = [before, tasks, after].concat();
        if wraps {
            vec![Table::holding(tasks)]
        } else {
            tasks
        }
    }

    /// Applies the properties that all executables have.
    fn governed(&mut self, executable: &Element, tasks: Vec<Table>) -> Vec<Table> {
        if !tasks.is_empty() && tolerates_errors(executable) && !kind(executable).ends_with("LOOP")
        {
            self.note(format!(
                "An error in `{}` fails the run, whatever its MaximumErrorCount or Propagate says.",
                executable.get("ObjectName")
            ));
        }
        let forced = !matches!(executable.get("ForceExecutionResult"), "" | "-1");
        let disable = executable.expression("Disable");
        if tasks.is_empty() || (!forced && disable.is_none()) {
            return tasks;
        }
        let mut task = Table::joining(tasks, &["when"]);
        task.todos.extend(forced.then(|| {
            "do without ForceExecutionResult, since a task's result cannot be forced".into()
        }));
        match disable.map(|it| self.expression(it)) {
            Some(Ok(disable)) => {
                task = task.led_by("when", format!("!(DT_BOOL){}", operand(&disable)))
            }
            Some(Err(what)) => task.todos.push(what),
            None => {}
        }
        vec![task]
    }
}

/// Whether SSIS goes on after an error in it.
fn tolerates_errors(executable: &Element) -> bool {
    !matches!(executable.get("MaxErrorCount"), "" | "1") || keeps_errors(executable)
}

/// Whether a handler of its errors keeps them from its container.
fn keeps_errors(executable: &Element) -> bool {
    let mut variables = executable
        .list("EventHandlers")
        .iter()
        .filter(|it| it.get("EventName") == "OnError")
        .flat_map(|it| it.list("Variables"));
    variables.any(|it| it.get("ObjectName") == "Propagate" && it.child("VariableValue").text == "0")
}
