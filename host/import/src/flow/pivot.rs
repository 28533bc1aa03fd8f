//! Pivot and Unpivot.

use super::Flow;
use super::component::{Component, Disposition, columns, lineage, pointer};
use super::stream::{Stream, picked};
use crate::Done;
use crate::document::{Table, Value, plain};
use crate::expression::literal;
use crate::types::{Family, Type, bracketed};
use crate::xml::{Element, is_true};

/// The values of `PivotUsage` for a column that tells sets apart, and for the one that has labels.
const SET_KEY: &str = "1";
const PIVOT_KEY: &str = "2";

impl<'a> Flow<'a, '_> {
    /// An `aggregate`, in which each new column takes the one value that has its label.
    pub fn pivot(&mut self, it: Component<'a>) -> Done<()> {
        let input = self.input(it.input())?;
        let having = |usage| {
            columns(it.input())
                .iter()
                .filter(move |it| it.property("PivotUsage") == usage)
        };
        let label = having(PIVOT_KEY)
            .next()
            .ok_or("name the column whose values this pivots on")?;
        let (label, ty) = (input.name(lineage(label))?, self.ty(lineage(label)));
        let keys = having(SET_KEY)
            .map(|it| input.name(lineage(it)))
            .collect::<Done<Vec<_>>>()?;
        let mut stream = Stream {
            names: keys.clone(),
            ..Stream::default()
        };
        let (mut calls, mut labels) = (Vec::new(), Vec::new());
        for column in columns(it.output()) {
            let (source, value) = (
                input.name(pointer(column, "SourceColumn"))?,
                column.property("PivotKeyValue"),
            );
            if keys.contains(&source) {
                stream.by_lineage.insert(lineage(column).into(), source);
                continue;
            }
            if value.is_empty() {
                return Err("take the first value of a column that this pivot passes through, by `distinct` and `join`".into());
            }
            let value = match ty.family {
                Family::Text => literal(value),
                _ => format!("({}){}", ty.cast, literal(value)),
            };
            let call = format!(
                "MAX({} == {value} ? {} : NULL)",
                self.term(&label),
                self.term(&source)
            );
            calls.push((stream.add(lineage(column), column.get("name")), call));
            labels.push(value);
        }
        if [it.input(), it.output()]
            .iter()
            .any(|it| Disposition::on_error(it) != Disposition::Fail)
        {
            self.doubts.push(
                "set aside the rows that this pivot has no place for, since one fails the run"
                    .into(),
            );
        }
        self.package.note(
            "A pivot gives one row for each set key, also where its input is not sorted by that.",
        );
        let is_known = format!(
            "COALESCE({} IN ({}), FALSE)",
            self.term(&label),
            labels.join(", ")
        );
        let split = Table::using("split")
            .with("cases", Value::pairs([("known", is_known)]))
            .with("default", "unknown");
        let split = self.stage(&format!("{} labels", it.name()), split, &input);
        if !it.is("PassThroughUnmatchedPivotKeys") {
            let unknown = input.at(format!("{split}.unknown"));
            self.forbid(
                &format!("{} unknown labels", it.name()),
                &unknown,
                "the pivot has no column for a value of its key",
            );
        }
        let (known, both) = (
            input.at(format!("{split}.known")),
            [&keys[..], &[label]].concat(),
        );
        self.forbid_repeats(
            it.name(),
            &known,
            &both,
            "two rows have the same place in the pivot",
        );
        let by = (!keys.is_empty()).then(|| Value::list(keys.iter().map(|key| self.term(key))));
        let aggregate = Table::using("aggregate")
            .with_some("by", by)
            .with("columns", Value::pairs(calls));
        stream = stream.at(self.stage(it.name(), aggregate, &known));
        self.give(it.output(), stream);
        Ok(())
    }

    pub fn unpivot(&mut self, it: Component<'a>) -> Done<()> {
        let (input, mut stream) = (self.input(it.input())?, Stream::default());
        let mut names = input.clone();
        let (mut label, mut values) = (None, Vec::new());
        for column in columns(it.output()) {
            let sources = columns(it.input())
                .iter()
                .filter(|it| pointer(it, "DestinationColumn") == lineage(column));
            let (passed, turned): (Vec<_>, Vec<_>) =
                sources.partition(|it| it.property("PivotKeyValue").is_empty());
            let name = match passed.first() {
                Some(source) => input.name(lineage(source))?,
                None => names.add("", column.get("name")),
            };
            if is_true(column.property("PivotKey")) {
                label = Some((name.clone(), Type::of(column)));
            } else if !turned.is_empty() {
                let labelled = |it: &&Element| {
                    let (name, label) = (input.name(lineage(it))?, it.property("PivotKeyValue"));
                    Ok(if name == label {
                        picked(&name, label)
                    } else {
                        plain(&format!("{} as {}", bracketed(&name), bracketed(label)))
                    })
                };
                values.push((
                    name.clone(),
                    Value::list(turned.iter().map(labelled).collect::<Done<Vec<_>>>()?),
                ));
            }
            stream.by_lineage.insert(lineage(column).into(), name);
        }
        let (label, ty) = label.ok_or("name the column for this unpivot's labels")?;
        let unpivot = Table::using("unpivot")
            .with("label", plain(&label))
            .with("columns", Value::pairs(values));
        stream.names = names.names;
        stream = stream.at(self.stage(it.name(), unpivot, &input));
        let typed = (ty.family != Family::Text)
            .then(|| (label.clone(), format!("({}){}", ty.cast, self.term(&label))));
        stream = self.derive(
            &format!("{} types", it.name()),
            &stream,
            typed.into_iter().collect(),
        );
        self.give(it.output(), stream);
        Ok(())
    }
}
