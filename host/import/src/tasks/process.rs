//! The Execute Process task, whose one line of arguments becomes a list where that is sure.

use crate::convert::Converter;
use crate::document::{Table, Value, plain};
use crate::expression::{addends, allow_expressions, literal, lone_variable, template, text_of};
use crate::xml::Element;
use crate::{Done, secrets};

#[derive(Default)]
struct Arguments {
    done: Vec<String>,
    open: Option<String>,
    quoted: bool,
}

impl Arguments {
    fn text(&mut self, text: &str) {
        for letter in plain(text).chars() {
            match letter {
                ' ' | '\t' if !self.quoted => self.done.extend(self.open.take()),
                '"' => {
                    self.quoted = !self.quoted;
                    self.open.get_or_insert_default();
                }
                _ => self.open.get_or_insert_default().push(letter),
            }
        }
    }
}

impl Converter<'_> {
    pub fn process(&mut self, task: &Element) -> Done<Table> {
        allow_expressions(task, &["Executable", "Arguments", "WorkingDirectory"])?;
        let data = task.data();
        let errors = self.variables.find(data.get("StandardErrorVariable"));
        if errors.is_ok_and(|id| self.usage.read.contains(&id)) {
            return Err("do without this program's standard error in a variable".into());
        }
        let program = self.path(task, "Executable", data.get("Executable"))?;
        if program.is_empty() {
            return Err("name the program, since the package names none".into());
        }
        let line = task
            .expression("Arguments")
            .map_or_else(|| literal(data.get("Arguments")), Into::into);
        if secrets::holds_password(&self.sketch(&line)) {
            return Err("pass this program its password from the environment".into());
        }
        // The shell of Windows reads its line by rules of its own.
        let file = program
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or("")
            .to_lowercase();
        let mut arguments = Arguments {
            done: vec![program.clone()],
            ..Arguments::default()
        };
        let is_list =
            !["cmd", "cmd.exe"].contains(&&*file) && self.split(&line, &mut arguments, 0)?;
        arguments.done.extend(arguments.open.take());
        let mut process = match is_list {
            true => Table::using("process").with("command", Value::list(arguments.done)),
            false => Table::using("process")
                .with("command", Value::list([program]))
                .with(
                    "arguments",
                    self.text(task, "Arguments", data.get("Arguments"))?,
                ),
        };
        let folder = self.path(task, "WorkingDirectory", data.get("WorkingDirectory"))?;
        process = process.with_some("folder", Some(folder).filter(|it| !it.is_empty()));
        if !data.get("StandardInputVariable").is_empty() {
            process = process.with(
                "stdin",
                template(&self.read(data.get("StandardInputVariable"))?),
            );
        }
        if !data.get("StandardOutputVariable").is_empty() {
            process = process.with("into", self.write(data.get("StandardOutputVariable"))?);
        }
        let (timeout, code) = (data.number("TimeOut"), data.number("SuccessValue"));
        let any_code = data.get("FailTaskIfReturnCodeIsNotSuccessValue") == "False";
        self.note("The run commits before it starts a program.");
        Ok(process
            .with_some("timeout", (timeout > 0).then(|| format!("{timeout}s")))
            .with_some("exit_codes", (code > 0).then_some(code))
            .with_some("exit_codes", any_code.then_some("any")))
    }

    /// Adds the arguments in the line that `expression` gives, or finds that only a run can tell them.
    fn split(&mut self, expression: &str, arguments: &mut Arguments, depth: usize) -> Done<bool> {
        let Some(parts) = addends(expression).filter(|_| depth < 8) else {
            return Ok(false);
        };
        for part in parts {
            let id = lone_variable(&part).and_then(|it| self.variables.find(it).ok());
            let computed = id.and_then(|id| Some((id, self.variables.all[id].expression.clone()?)));
            let is_sure = match (text_of(&part), computed) {
                (Some(text), _) => {
                    arguments.text(&text);
                    !text.contains("\\\"") && !text.contains("\"\"")
                }
                (None, Some((id, inner))) => {
                    self.in_scope_of(id, |this| this.split(&inner, arguments, depth + 1))?
                }
                (None, None) => {
                    let value = template(&self.expression(&part)?);
                    arguments.open.get_or_insert_default().push_str(&value);
                    arguments.quoted && !self.sketch(&part).contains('"')
                }
            };
            if !is_sure {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
