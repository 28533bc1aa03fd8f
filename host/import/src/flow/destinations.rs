//! What writes rows to a database or a variable.

use super::Flow;
use super::component::{Component, Disposition, columns, external, lineage};
use super::errors::no_rows;
use super::stream::Stream;
use crate::Done;
use crate::document::{Table, Value, plain};
use crate::expression::{lone_variable, template};
use crate::sql::{Source, Target, names};
use crate::types::{Column, Family, Type};

/// From a column of the file, the one that feeds it as an expression names that, and its type.
type Spell<'s> = dyn FnMut(&Flow, &str, &str, &Type) -> Done<Option<String>> + 's;

impl<'a> Flow<'a, '_> {
    /// Sends on the rows that the database refuses in the stage `name`, which reads `input`.
    fn refusals(&mut self, it: Component<'a>, name: &str, input: &Stream) -> Stream {
        let mut refused = input.at(format!("{name}.refused"));
        refused.add("", "refusal");
        if Disposition::on_error(it.input()) == Disposition::Redirect {
            self.redirect(it, it.error_output(), refused.clone());
        }
        refused
    }

    pub fn table(&mut self, it: Component<'a>) -> Done<()> {
        let (connection, target) = (self.database(it)?, self.package.target);
        let (input, rows) = (it.input(), self.input(it.input())?);
        let mut stream = rows.clone();
        let source = match it.property("AccessMode") {
            "1" | "4" => Source::variable(it.property("OpenRowsetVariable")),
            "2" => return Err("name the table that this loads, in place of a query".into()),
            _ => self.table_property(it),
        };
        if ["BulkInsertFirstRow", "BulkInsertLastRow"]
            .iter()
            .any(|key| !matches!(it.property(key), "" | "-1"))
        {
            return Err("choose the rows that this loads by a stage before it".into());
        }
        let (mut values, mut pairs) = (Vec::new(), Vec::new());
        for column in columns(input)
            .iter()
            .filter(|it| !external(input, it).name.is_empty())
        {
            let (mut held, outer) = (stream.name(lineage(column))?, external(input, column));
            let (from, to) = (self.ty(lineage(column)), Type::of(outer));
            // OLE DB converts and cuts these in silence, where feedmill has to be told.
            let cast = match (from.family, to.family) {
                (Family::Timestamp, Family::Date) => {
                    Some(format!("(DT_DBDATE){}", self.term(&held)))
                }
                (Family::Timestamp, _)
                    if target == Target::SqlServer
                        && to.cast == "DT_DBTIMESTAMP"
                        && self.clocks.contains(&held) =>
                {
                    Some(format!("(DT_DBTIMESTAMP2,2){}", self.term(&held)))
                }
                (Family::Text, Family::Date | Family::Timestamp | Family::Fraction) => {
                    Some(self.conversion(it, &self.term(&held), &from, outer)?)
                }
                _ => None,
            };
            if let Some(cast) = cast {
                held = stream.add("", &format!("{held} converted"));
                values.push((held.clone(), cast));
            }
            let name = outer.get("name");
            pairs.push((
                held,
                if target == Target::Postgres {
                    name.to_lowercase()
                } else {
                    name.to_owned()
                },
            ));
        }
        if pairs.is_empty() {
            return Err("map the columns of this destination, since the package maps none".into());
        }
        let table = match source {
            Source::Text(table) => table,
            Source::Expression(table) if target == Target::SqlServer => {
                template(&self.package.expression(&table)?)
            }
            Source::Expression(table) => {
                let constant = lone_variable(&table).and_then(|it| self.package.constant(it));
                constant
                    .ok_or("give this computed table the name that it has in the new database")?
            }
        };
        let table = match table.starts_with("${") {
            true => table,
            false => {
                let table = names::for_key(&self.table_name(it, &table)?);
                let all = input.list("externalMetadataColumns").iter();
                let all = all.map(|it| Column {
                    name: it.get("name").into(),
                    ty: Type::of(it),
                });
                self.package
                    .tables
                    .entry(table.clone())
                    .or_insert_with(|| all.collect());
                plain(&table)
            }
        };
        self.package.note("A load checks constraints and fires triggers, as INSERT would. A value that would be rounded or cut is an error.");
        let mut load = Table::using("table")
            .with("connection", connection)
            .with("table", table);
        let bulk = match it.property("AccessMode") {
            "3" | "4" => Some("FastLoad"),
            _ => (it.kind() == "sqlserverdestination").then_some("BulkInsert"),
        };
        for (key, property) in [
            ("keep_nulls", "KeepNulls"),
            ("keep_identity", "KeepIdentity"),
        ] {
            let drops = bulk.is_some_and(|bulk| !it.is(&format!("{bulk}{property}")));
            let matters = target != Target::Sqlite || key == "keep_nulls";
            load = load.with_some(key, (drops && matters).then_some(false));
        }
        if Disposition::on_error(input) == Disposition::Fail {
            let stream = self.derive(&format!("{} types", it.name()), &stream, values);
            let stream = self.select(it.name(), &stream, &pairs);
            self.stage(it.name(), load, &stream);
            return Ok(());
        }
        if bulk.is_some() {
            self.package.note("A row that a table refuses is set aside alone, where a fast load sets its whole batch aside.");
        }
        // The stage gets whole rows, since those that are refused go on with all their columns.
        let value = |held: &String| match values.iter().find(|it| it.0 == *held) {
            Some((_, cast)) => cast.clone(),
            None => self.term(held),
        };
        let written = Value::pairs(pairs.iter().map(|(held, name)| (name, value(held))));
        let name = self.stage(it.name(), load.with("columns", written), &rows);
        let refused = self.refusals(it, &name, &rows);
        if Disposition::on_error(input) == Disposition::Ignore {
            self.stage(&format!("{name} dropped"), no_rows(), &refused);
        }
        Ok(())
    }

    pub fn command(&mut self, it: Component<'a>) -> Done<()> {
        let (input, stream) = (it.input(), self.input(it.input())?);
        let mut parameters = Vec::new();
        for parameter in input.list("externalMetadataColumns") {
            let column = columns(input)
                .iter()
                .find(|it| it.get("externalMetadataColumnId") == parameter.get("refId"));
            let is_output = parameter
                .property("DBParamInfoFlags")
                .parse::<u32>()
                .is_ok_and(|flags| flags & 2 != 0);
            match column {
                Some(_) if is_output => {
                    return Err("take the output parameters of this command in another way".into());
                }
                Some(column) => parameters.push((
                    String::new(),
                    template(&self.term(&stream.name(lineage(column))?)),
                )),
                None if is_output => {}
                None => {
                    return Err(format!(
                        "give the parameter `{}` a column",
                        parameter.get("name")
                    ));
                }
            }
        }
        let (connection, source) = (self.database(it)?, self.source(it, "SqlCommand"));
        let (key, sql) = self.package.statement(source, &parameters)?;
        let command = Table::using("sql")
            .with("connection", connection)
            .with(key, sql);
        let mut done = self.pass(it.name(), command, &stream);
        let refused = self.refusals(it, &done.from[0], &stream);
        if Disposition::on_error(input) == Disposition::Ignore {
            let same: Vec<_> = stream
                .known()
                .map(|name| (name.clone(), name.clone()))
                .collect();
            let failed = self.select(&format!("{} failed", it.name()), &refused, &same);
            done.from = [self.select(it.name(), &done, &same).from, failed.from].concat();
            done.names
                .retain(|name| same.iter().any(|it| it.0 == *name));
        }
        self.give(it.output(), done);
        Ok(())
    }

    /// The rows of a destination with just the columns `names` of its file, which are NULL where
    /// it maps none. `spell` may give an expression in place of a column's own value.
    pub fn laid_out(
        &mut self,
        it: Component<'a>,
        names: &[&str],
        spell: &mut Spell,
    ) -> Done<Stream> {
        let (input, mut stream) = (it.input(), self.input(it.input())?);
        let (mut values, mut pairs) = (Vec::new(), Vec::new());
        for &name in names {
            let column = columns(input)
                .iter()
                .find(|it| external(input, it).get("name") == name);
            let (held, value) = match column {
                None => (stream.add("", name), Some("NULL(DT_WSTR,1)".to_owned())),
                Some(column) => {
                    let held = stream.name(lineage(column))?;
                    let value = spell(self, name, &self.term(&held), &self.ty(lineage(column)))?;
                    (held, value)
                }
            };
            values.extend(value.map(|value| (held.clone(), value)));
            pairs.push((held, name.to_owned()));
        }
        let stream = self.derive(&format!("{} text", it.name()), &stream, values);
        Ok(self.select(it.name(), &stream, &pairs))
    }

    pub fn recordset(&mut self, it: Component<'a>) -> Done<()> {
        let stream = self.input(it.input())?;
        let names = columns(it.input())
            .iter()
            .map(|it| stream.name(lineage(it)).map(|name| (name.clone(), name)));
        let stream = self.select(it.name(), &stream, &names.collect::<Done<Vec<_>>>()?);
        let into = self.package.write(it.property("VariableName"))?;
        self.stage(
            it.name(),
            Table::using("collect").with("into", into),
            &stream,
        );
        Ok(())
    }

    pub fn row_count(&mut self, it: Component<'a>) -> Done<()> {
        let (stream, into) = (
            self.input(it.input())?,
            self.package.write(it.property("VariableName"))?,
        );
        let stream = self.pass(it.name(), Table::using("count").with("into", into), &stream);
        self.give(it.output(), stream);
        Ok(())
    }
}
