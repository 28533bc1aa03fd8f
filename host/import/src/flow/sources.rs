//! Sources that read a database, and the types of any source's columns.

use super::Flow;
use super::component::{Component, columns, external, lineage};
use super::computed::{redirects, tolerant};
use super::stream::Stream;
use crate::Done;
use crate::document::{Table, Value, plain};
use crate::expression::template;
use crate::sql::{Source, Target, names};
use crate::types::{Type, declared};
use crate::xml::Element;

impl<'a> Flow<'a, '_> {
    pub fn query(&mut self, it: Component<'a>) -> Done<()> {
        let query = Table::using("query").with("connection", self.database(it)?);
        let (output, target) = (it.output(), self.package.target);
        let mode = (it.property("AccessMode"), it.kind().contains("odbc"));
        let table = match mode {
            ("0" | "", _) => Some(self.table_property(it)),
            ("1", false) => Some(Source::variable(it.property("OpenRowsetVariable"))),
            _ => None,
        };
        let (key, sql) = match table {
            Some(Source::Text(table)) => {
                let read = columns(output)
                    .iter()
                    .map(|column| names::quoted(external(output, column).get("name"), target));
                let table = names::for_sql(&self.table_name(it, &table)?, target);
                (
                    "sql",
                    plain(&format!(
                        "SELECT {}\nFROM {table}",
                        read.collect::<Vec<_>>().join(", ")
                    )),
                )
            }
            Some(Source::Expression(table)) => self.package.statement(
                Source::Expression(format!("\"SELECT * FROM \" + ({table})")),
                &[],
            )?,
            None => {
                let source = match mode.0 {
                    "3" => Source::variable(it.property("SqlCommandVariable")),
                    _ => self.source(it, "SqlCommand"),
                };
                let parameters = self.parameters(it.property("ParameterMapping"))?;
                self.package.statement(source, &parameters)?
            }
        };
        // SQLite does not always know that a result is a date or a decimal.
        let typed = columns(output)
            .iter()
            .filter(|it| Type::of(it).is_dated() && target == Target::Sqlite);
        let typed: Vec<_> = typed
            .map(|it| declared(external(output, it).get("name"), &Type::of(it).column))
            .collect();
        let query = query
            .with(key, sql)
            .with_some("columns", (!typed.is_empty()).then(|| Value::list(typed)));
        let whole = matches!(mode.0, "0" | "") && key == "sql";
        self.source_stage(it, query, whole, &Type::of)
    }

    /// The table that a source or a destination names.
    pub fn table_property(&mut self, it: Component) -> Source {
        let properties = [
            "OpenRowset",
            "TableOrViewName",
            "TableName",
            "BulkInsertTableName",
        ];
        let has = |name: &&str| !it.0.setting(name).name.is_empty();
        self.source(it, properties.into_iter().find(has).unwrap_or(""))
    }

    /// Those of `"Parameter0:Input",{GUID};…`, in order.
    fn parameters(&mut self, mapping: &str) -> Done<Vec<(String, String)>> {
        let mut parameters = Vec::new();
        for (name, variable) in mapping.split(';').filter_map(|it| it.rsplit_once(',')) {
            if name.contains("Output") {
                return Err("take the output parameters of this query in another way".into());
            }
            parameters.push((String::new(), template(&self.package.read(variable)?)));
        }
        Ok(parameters)
    }

    /// `exact` says that the stage gives just the component's columns, and `read_as` the type that
    /// it gives to an outer one.
    pub fn source_stage(
        &mut self,
        it: Component<'a>,
        stage: Table,
        exact: bool,
        read_as: &dyn Fn(&Element) -> Type,
    ) -> Done<()> {
        let (output, mut stream) = (it.output(), Stream::default());
        let mut converted = Vec::new();
        for column in columns(output) {
            let outer = external(output, column);
            let name = stream.add(lineage(column), outer.get("name"));
            let (from, to) = (read_as(outer), Type::of(column));
            if from.column != to.column
                && !(from.family == to.family && to.length >= from.length && from.length > 0)
            {
                converted.push((column, name, from));
            }
        }
        if !exact {
            // The query may give more, whose names must stay free.
            let read = stream.names.clone();
            let unread = output
                .list("externalMetadataColumns")
                .iter()
                .filter(|it| !read.iter().any(|name| name == it.get("name")));
            stream
                .names
                .extend(unread.map(|it| it.get("name").to_owned()));
            stream.names.push(String::new());
        }
        stream = stream.at(self.stage(it.name(), stage, &Stream::default()));
        let (mut values, mut failures) = (Vec::new(), Vec::new());
        for (column, name, from) in converted {
            let cast = self.conversion(it, &self.term(&name), &from, column)?;
            failures.extend(redirects(column).then(|| format!("ISERROR({cast})")));
            values.push((name, tolerant(cast, column)));
        }
        let stream = self.set_errors_aside(it, stream, failures);
        let stream = self.derive(&format!("{} types", it.name()), &stream, values);
        self.give(output, stream);
        Ok(())
    }
}
