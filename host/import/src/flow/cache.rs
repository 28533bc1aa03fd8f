//! The Cache transform, which fills a table variable, and the lookups that read one.

use super::Flow;
use super::component::{Component, columns, lineage};
use super::files::{AS_PARQUET, NO_WRITER};
use crate::Done;
use crate::connections::find;
use crate::document::Table;
use crate::expression::template;
use crate::xml::Element;

impl<'a> Flow<'a, '_> {
    pub fn cache(&mut self, it: Component<'a>) -> Done<()> {
        let manager = self.package.manager(it.connection())?;
        let (id, stream) = (
            self.package.variables.cache(manager)?,
            self.input(it.input())?,
        );
        let cached = columns(it.input())
            .iter()
            .filter(|it| !it.property("CacheColumnName").is_empty());
        let pairs = cached.map(|it| {
            Ok((
                stream.name(lineage(it))?,
                it.property("CacheColumnName").to_owned(),
            ))
        });
        let selected = self.select(it.name(), &stream, &pairs.collect::<Done<Vec<_>>>()?);
        let collect = Table::using("collect").with("into", &self.package.variables.all[id].name);
        self.stage(it.name(), collect, &selected);
        if manager.data().is("UseFile") {
            self.package.note(AS_PARQUET);
            let (path, varies) = self.varying(|flow| flow.package.file(manager))?;
            self.begin_anew(&path, varies);
            self.stage(
                &format!("{} file", it.name()),
                Table::using("write-parquet").with("path", path),
                &selected,
            );
        }
        if it.is("TreatDuplicateKeysAsError") {
            let keys = manager
                .data()
                .list("CacheColumns")
                .iter()
                .filter(|it| it.number("IndexPosition") > 0);
            let keys: Vec<String> = keys.map(|it| it.get("ObjectName").into()).collect();
            self.forbid_repeats(it.name(), &selected, &keys, "the cache has a key twice");
        }
        self.package.variables.usage.written.push(id);
        self.give(it.output(), stream);
        Ok(())
    }

    /// The reference of a lookup on a cache, which an earlier task fills or else its file does.
    pub fn cached(&mut self, it: Component<'a>) -> Done<String> {
        let manager = self.package.manager(it.connection())?;
        let id = self.package.variables.cache(manager)?;
        if !self.package.variables.usage.written.contains(&id) {
            if !manager.data().is("UseFile") {
                return Err(
                    "fill this lookup's cache by an earlier task of the same pipeline".into(),
                );
            }
            let (project, file) = (self.package.project, manager.data().get("ConnectionString"));
            let writes = |package: &Element, other: Component| {
                let has_file = |it: &Element| {
                    it.is("UseFile") && it.get("ConnectionString").eq_ignore_ascii_case(file)
                };
                other.kind().starts_with("cache")
                    && find(package, project, other.connection())
                        .is_ok_and(|it| has_file(it.data()))
            };
            if !self.is_written(&writes) {
                self.doubts.push(NO_WRITER.into());
            }
            self.package.note(AS_PARQUET);
            let mut fill = Table::default();
            fill.stages = vec![
                Table::using("parquet").with("path", self.package.file(manager)?),
                Table::using("collect").with("into", &self.package.variables.all[id].name),
            ];
            self.before.push(fill);
            self.package.variables.usage.written.push(id);
        }
        Ok(template(&self.package.read_id(id)?))
    }
}
