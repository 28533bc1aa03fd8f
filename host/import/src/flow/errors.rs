//! Error outputs, and rows that must fail the run.

use super::Flow;
use super::component::{Component, columns, lineage};
use super::stream::Stream;
use crate::document::{Table, Value};
use crate::expression::reference;
use crate::variables::INTEGER;
use crate::xml::Element;

impl<'a> Flow<'a, '_> {
    /// An output that no row can take still has to give the stages after it their columns.
    pub fn unused_outputs(&mut self, component: Component<'a>) {
        for output in component.0.list("outputs") {
            if self.is_read(output) && !self.streams.contains_key(output.get("refId")) {
                let synchronous = !output.get("synchronousInputId").is_empty();
                let rows = match synchronous {
                    true => self.input(component.input()).ok(),
                    false => self.streams.get(component.output().get("refId")).cloned(),
                };
                let mut none = self.pass(
                    &format!("{} {}", component.name(), output.get("name")),
                    no_rows(),
                    &rows.unwrap_or_default(),
                );
                name_copies(output, &mut none);
                self.give_errors(component, output, none);
            }
        }
    }

    /// Gives an error output its rows, with the two columns that SSIS adds to them.
    pub fn give_errors(
        &mut self,
        component: Component<'a>,
        output: &'a Element,
        mut stream: Stream,
    ) {
        if !self.is_read(output) {
            return;
        }
        let special = columns(output)
            .iter()
            .filter(|it| !it.get("specialFlags").is_empty());
        let code = |it: &Element| {
            if it.get("specialFlags") == "1" {
                "-1"
            } else {
                "0"
            }
        };
        let codes: Vec<_> = special
            .map(|it| (stream.add(lineage(it), it.get("name")), code(it)))
            .collect();
        if !codes.is_empty() {
            self.package.note("feedmill has no error numbers: on an error output, ErrorCode is -1 and ErrorColumn 0.");
            let derive = Table::using("derive").with("columns", Value::pairs(codes));
            stream = self.pass(&format!("{} errors", component.name()), derive, &stream);
        }
        self.give(output, stream);
    }

    /// Fails the run if `rows` has any.
    pub fn forbid(&mut self, name: &str, rows: &Stream, message: &str) {
        let id = self.package.variables.invent(name, INTEGER);
        let count = self.package.variables.all[id].name.clone();
        self.stage(name, Table::using("count").with("into", &count), rows);
        let assert = Table::using("assert").with("that", format!("{} == 0", reference(&count)));
        self.after
            .push(assert.with("message", crate::document::plain(message)));
    }

    /// Fails the run if two of `rows` have the same `keys`.
    pub fn forbid_repeats(&mut self, name: &str, rows: &Stream, keys: &[String], message: &str) {
        let count = rows.clone().add("", "rows");
        let counts = Table::using("aggregate")
            .with("by", Value::list(keys.iter().map(|key| self.term(key))))
            .with("columns", Value::pairs([(&count, "COUNT(*)")]));
        let counts = self.pass(&format!("{name} keys"), counts, rows);
        let repeated = Table::using("filter").with("where", format!("{} > 1", self.term(&count)));
        let repeated = self.pass(&format!("{name} repeated"), repeated, &counts);
        self.forbid(&format!("{name} repeated keys"), &repeated, message);
    }

    /// Sends `rows`, which would fail the run if nothing read them, to an output or else nowhere.
    pub fn redirect(&mut self, component: Component<'a>, output: &'a Element, rows: Stream) {
        match self.is_read(output) {
            true => self.give_errors(component, output, rows),
            false => drop(self.stage(&format!("{} dropped", component.name()), no_rows(), &rows)),
        }
    }

    /// Sends the rows that meet one of `failures` to the error output, and gives the others.
    pub fn set_errors_aside(
        &mut self,
        it: Component<'a>,
        stream: Stream,
        failures: Vec<String>,
    ) -> Stream {
        if failures.is_empty() {
            return stream;
        }
        let split = Table::using("split")
            .with("cases", Value::pairs([("bad", failures.join(" || "))]))
            .with("default", "good");
        let name = self.stage(&format!("{} check", it.name()), split, &stream);
        let mut bad = stream.at(format!("{name}.bad"));
        name_copies(it.error_output(), &mut bad);
        self.give_errors(it, it.error_output(), bad);
        stream.at(format!("{name}.good"))
    }
}

/// A source's error output has copies of its columns, under their names.
fn name_copies(output: &Element, rows: &mut Stream) {
    for column in columns(output)
        .iter()
        .filter(|it| it.get("specialFlags").is_empty())
    {
        rows.by_lineage
            .insert(lineage(column).into(), column.get("name").into());
    }
}

/// A stage that reads an output, and so lets it have rows, but keeps none.
pub fn no_rows() -> Table {
    Table::using("filter").with("where", "FALSE")
}
