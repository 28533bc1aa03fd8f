//! Raw files and the files of caches, which become Parquet, and Import Column.

use super::Flow;
use super::component::{Component, Disposition, columns, external, lineage, pointer};
use crate::document::{Table, Value};
use crate::expression::template;
use crate::sql::Source;
use crate::types::{Type, declared};
use crate::xml::Element;
use crate::{Done, locale};

pub const AS_PARQUET: &str =
    "Raw files and the files of caches are Parquet, which SSIS neither reads nor writes.";
pub const NO_WRITER: &str = "have a pipeline write this file as Parquet, since feedmill reads no raw file or cache file of SSIS";

/// How a Raw File component names its file.
fn raw_name(it: Component<'_>) -> &str {
    it.property(if it.property("AccessMode") == "1" {
        "FileNameVariable"
    } else {
        "FileName"
    })
}

impl<'a> Flow<'a, '_> {
    /// Whether this package, or another that is imported with it, has a component that `writes`.
    pub fn is_written(&self, writes: &dyn Fn(&Element, Component) -> bool) -> bool {
        let has_writer = |package: &Element| {
            let mut components = package
                .enabled()
                .into_iter()
                .filter(|it| it.name == "component");
            components.any(|it| writes(package, Component(it)))
        };
        let project = self.package.project;
        has_writer(self.package.package)
            || (project.wanted.iter())
                .any(|name| project.package(name).is_ok_and(|it| has_writer(&it)))
    }

    /// Each item of a loop begins such a file anew, where a pipeline's items would add to one.
    pub fn begin_anew(&mut self, path: &str, varies: bool) {
        match (self.package.in_loop(), varies) {
            (false, _) => {}
            (true, true) => self.package.note("Items of a loop that compute the same path make one file, where SSIS keeps only the last item's rows."),
            (true, false) => self.before.push(Table::using("file").with("action", "delete").with("path", path)),
        }
    }

    /// A path, and whether it may differ from one item of a loop to the next.
    pub fn varying(
        &mut self,
        path: impl FnOnce(&mut Self) -> Done<String>,
    ) -> Done<(String, bool)> {
        let first = self.package.variables.reads.len();
        let path = path(self)?;
        let (variables, written) = (&self.package.variables, &self.package.usage.written);
        let is_aliased = |id: &usize| variables.aliases.iter().any(|it| it.variable == *id);
        let varies = variables.reads[first..]
            .iter()
            .any(|id| written.contains(id) || is_aliased(id))
            || (variables.aliases.iter())
                .any(|it| path.contains(&it.as_path) || path.contains(&it.as_value));
        Ok((path, varies))
    }

    fn raw_path(&mut self, it: Component) -> Done<String> {
        self.package.note(AS_PARQUET);
        match (it.property("AccessMode"), self.source(it, "FileName")) {
            ("1", _) => self.package.path_in(raw_name(it)),
            (_, Source::Text(path)) => Ok(self.package.literal_text(&path)),
            (_, Source::Expression(path)) => Ok(template(&self.package.expression(&path)?)),
        }
    }

    pub fn raw_source(&mut self, it: Component<'a>) -> Done<()> {
        let (path, output) = (self.raw_path(it)?, it.output());
        let writes = |_: &Element, other: Component| {
            matches!(&*other.kind(), "rawdestination" | "rawfiledestination")
                && raw_name(other).eq_ignore_ascii_case(raw_name(it))
        };
        if !self.is_written(&writes) {
            self.doubts.push(NO_WRITER.into());
        }
        let read = columns(output).iter().map(|it| external(output, it));
        let read = read.map(|it| declared(it.get("name"), &Type::of(it).column));
        let parquet = Table::using("parquet")
            .with("path", path)
            .with("columns", Value::list(read));
        self.source_stage(it, parquet, true, &Type::of)
    }

    pub fn raw_destination(&mut self, it: Component<'a>) -> Done<()> {
        let ((path, varies), stream) = (
            self.varying(|flow| flow.raw_path(it))?,
            self.input(it.input())?,
        );
        match it.property("WriteOption") {
            "0" | "" | "3" => self.begin_anew(&path, varies),
            "1" => self.doubts.push(
                "see that this file may be replaced, since the package makes it only once".into(),
            ),
            _ => self.doubts.push(
                "write a new file for each run, since feedmill does not append to Parquet".into(),
            ),
        }
        let named = |it: &Element| {
            let own = self
                .columns
                .get(lineage(it))
                .map_or("", |it| it.get("name"));
            Ok((stream.name(lineage(it))?, own.to_owned()))
        };
        let pairs = columns(it.input())
            .iter()
            .map(named)
            .collect::<Done<Vec<_>>>()?;
        let stream = self.select(it.name(), &stream, &pairs);
        self.stage(
            it.name(),
            Table::using("write-parquet").with("path", path),
            &stream,
        );
        Ok(())
    }

    pub fn import_column(&mut self, it: Component<'a>) -> Done<()> {
        let mut stream = self.input(it.input())?;
        for column in columns(it.input()) {
            let id = pointer(column, "FileDataColumnID");
            let Some(added) = columns(it.output()).iter().find(|it| lineage(it) == id) else {
                continue;
            };
            if Disposition::on_error(column) != Disposition::Fail {
                self.doubts.push(
                    "read `rejects` for the files that are missing, since one fails the run".into(),
                );
            }
            let encoding = match added.get("dataType") {
                "text" => locale::encoding(added.number("codePage"))?,
                "nText" => locale::encoding(1200)?,
                _ => None,
            };
            let path = self.term(&stream.name(lineage(column))?);
            let name = stream.add(id, added.get("name"));
            let read = Table::using("read-file")
                .with("file", path)
                .with("column", declared(&name, &Type::of(added).column))
                .with_some("encoding", encoding);
            stream = self.pass(it.name(), read, &stream);
        }
        self.give(it.output(), stream);
        Ok(())
    }
}
