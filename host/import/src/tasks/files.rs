//! The File System task.

use crate::Done;
use crate::convert::Converter;
use crate::document::{Table, Value};
use crate::expression::{allow_expressions, literal, template};
use crate::xml::Element;

/// `task` for the files at any depth. It may be inside a loop, whose item is `item`.
fn for_each_file(task: Table, folder: &str) -> Table {
    let files = Table::using("files")
        .with("folder", folder)
        .with("recursive", true)
        .with("hidden", true)
        .with("as", "entry");
    task.led_by("foreach", Value::pairs(files.keys))
        .with("path", "${entry.path}")
}

impl Converter<'_> {
    pub fn file_system(&mut self, task: &Element) -> Done<Table> {
        allow_expressions(task, &[])?;
        let data = task.data();
        let (path, _) = self.file_end(task, "Source")?;
        let overwrite = data.is("TaskOverwriteDestFile").then_some(true);
        let file = |action| Table::using("file").with("action", action);
        self.note("Files are moved, copied and deleted when the run commits.");
        let (action, into_folder) = match data.get("TaskOperationType") {
            "DeleteFile" => return Ok(file("delete").with("path", path)),
            "CreateDirectory" => return Ok(file("mkdir").with("path", path)),
            "DeleteDirectoryContent" => {
                self.note(
                    "Emptying a folder deletes the files at any depth, and leaves its sub-folders.",
                );
                return Ok(for_each_file(file("delete"), &path));
            }
            "CopyDirectory" => {
                self.note("Copying a folder leaves out the sub-folders that hold no file.");
                let (to, _) = self.file_end(task, "Destination")?;
                let folder = match path.strip_prefix("${").and_then(|it| it.strip_suffix('}')) {
                    Some(expression) => expression.to_owned(),
                    None => literal(&path.replace("$${", "${")),
                };
                let inside = template(&format!(
                    "RIGHT(entry.path, LEN(entry.path) - LEN({folder}))"
                ));
                return Ok(for_each_file(file("copy"), &path)
                    .with("to", format!("{to}/{inside}"))
                    .with_some("overwrite", overwrite));
            }
            "MoveFile" => ("move", true),
            "RenameFile" => ("move", false),
            "" | "CopyFile" => ("copy", false),
            other => {
                return Err(format!(
                    "replace the file operation {other}, which feedmill lacks"
                ));
            }
        };
        let (to, is_folder) = self.file_end(task, "Destination")?;
        // Without the `/`, a file still goes into a folder that exists, as in SSIS.
        let to = match is_folder.unwrap_or(into_folder) {
            true => format!("{}/", to.trim_end_matches(['/', '\\'])),
            false => to,
        };
        Ok(file(action)
            .with("path", path)
            .with("to", to)
            .with_some("overwrite", overwrite))
    }

    /// The path of the `Source` or the `Destination`, and whether it is a folder, if that shows.
    fn file_end(&mut self, task: &Element, end: &str) -> Done<(String, Option<bool>)> {
        let name = task.data().get(&format!("Task{end}Path"));
        if !task.data().is(&format!("TaskIs{end}Variable")) {
            let manager = self.manager(name)?;
            return Ok((
                self.file(manager)?,
                Some(manager.data().number("FileUsageType") >= 2),
            ));
        }
        let saved = &self.variables.all[self.variables.find(name)?].value;
        let is_file = saved.rsplit(['/', '\\']).take(1).any(|it| it.contains('.'));
        Ok((self.path_in(name)?, is_file.then_some(false)))
    }
}
