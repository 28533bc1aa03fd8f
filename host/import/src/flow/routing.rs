//! Components that send rows several ways, or bring them together.

use super::Flow;
use super::component::{Component, Disposition, columns, lineage, pointer};
use super::stream::Stream;
use crate::Done;
use crate::document::{Table, Value};
use crate::expression::{Token, template, tokens};
use crate::sql::Source;
use crate::types::Type;
use crate::xml::is_true;

impl<'a> Flow<'a, '_> {
    pub fn multicast(&mut self, it: Component<'a>) -> Done<()> {
        let stream = self.input(it.input())?;
        it.outputs()
            .for_each(|output| self.give(output, stream.clone()));
        Ok(())
    }

    /// The Balanced Data Distributor, whose rows may take any output, and here all take one.
    pub fn distributor(&mut self, it: Component<'a>) -> Done<()> {
        let stream = self.input(it.input())?;
        self.package
            .note("All rows of a Balanced Data Distributor take its first output.");
        if let Some(first) = it.outputs().find(|it| self.is_read(it)) {
            self.give(first, stream);
        }
        Ok(())
    }

    /// `size` is the key for how many rows are picked.
    pub fn sample(&mut self, it: Component<'a>, size: &str) -> Done<()> {
        let stream = self.input(it.input())?;
        let mut number = |property| match self.source(it, property) {
            Source::Text(text) => Done::Ok(text.parse::<u32>().ok().map(Value::from)),
            Source::Expression(text) => Ok(Some(template(&self.package.expression(&text)?).into())),
        };
        let sample = Table::using("sample").with_some(size, number("SamplingValue")?);
        let seed =
            number("SamplingSeed")?.filter(|it| !matches!(it, Value::Bare(zero) if zero == "0"));
        if seed.is_some() {
            self.package
                .note("A seed always picks the same sample, but not the one that it does in SSIS.");
        }
        let name = self.stage(it.name(), sample.with_some("seed", seed), &stream);
        for output in it.outputs() {
            let mut rows = match is_true(output.property("Selected")) {
                true => stream.at(name.clone()),
                false => stream.at(format!("{name}.rest")),
            };
            for column in columns(output) {
                let source = stream.name(pointer(column, "InputColumnLineageID"))?;
                rows.by_lineage.insert(lineage(column).into(), source);
            }
            self.give(output, rows);
        }
        Ok(())
    }

    pub fn conditional_split(&mut self, it: Component<'a>) -> Done<()> {
        let mut stream = self.input(it.input())?;
        let (default, mut outputs): (Vec<_>, Vec<_>) = it
            .outputs()
            .partition(|it| is_true(it.property("IsDefaultOut")));
        outputs.sort_by_key(|it| it.property("EvaluationOrder").parse::<u32>().ok());
        let (mut cases, mut failures) = (Vec::<(String, String)>::new(), Vec::new());
        let mut is_strict = false;
        for output in &outputs {
            let condition = self.expression(it, output, &stream)?;
            if Disposition::on_error(output) == Disposition::Redirect {
                // Only a row that no earlier case takes can fail this one, as it does by NULL too.
                let earlier = cases.iter().map(|it| format!("({}) ? FALSE : ", it.1));
                failures.push(format!(
                    "({}ISNULL(TRY({condition})))",
                    earlier.collect::<String>()
                ));
            }
            // A file's empty date is NULL only here, and must not fail a row that SSIS takes.
            let is_date = |it: &Token| matches!(it, Token::Column(it) if self.ty(it).is_dated());
            let is_excused =
                self.has_empty_dates && tokens(output.property("Expression")).iter().any(is_date);
            let condition = match Disposition::on_error(output) {
                Disposition::Ignore => format!("COALESCE(TRY({condition}), FALSE)"),
                _ if is_excused => format!("COALESCE({condition}, FALSE)"),
                disposition => {
                    is_strict |= disposition == Disposition::Fail;
                    condition
                }
            };
            cases.push((output.get("name").into(), condition));
        }
        stream = self.set_errors_aside(it, stream, failures);
        if cases.is_empty() {
            return self.multicast(it);
        }
        let split = Table::using("split")
            .with("cases", Value::pairs(cases))
            .with_some("strict", is_strict.then_some(true));
        let last = default
            .first()
            .filter(|it| self.is_read(it))
            .map(|it| crate::document::plain(it.get("name")));
        let name = self.stage(it.name(), split.with_some("default", last), &stream);
        it.outputs().for_each(|output| {
            self.give(output, stream.at(format!("{name}.{}", output.get("name"))))
        });
        Ok(())
    }

    /// Union All, and Merge, which also keeps its inputs' order.
    pub fn union(&mut self, it: Component<'a>) -> Done<()> {
        let (outer, mut union) = (columns(it.output()), Stream::default());
        outer
            .iter()
            .for_each(|it| drop(union.add(lineage(it), it.get("name"))));
        for input in it.inputs() {
            let Ok(mut stream) = self.input(input) else {
                continue;
            };
            let (mut nulls, mut pairs) = (Vec::new(), Vec::new());
            for (column, name) in outer.iter().zip(&union.names) {
                let held = match columns(input)
                    .iter()
                    .find(|it| pointer(it, "OutputColumnLineageID") == lineage(column))
                {
                    Some(mapped) => stream.name(lineage(mapped))?,
                    None => {
                        let held = stream.add("", name);
                        nulls.push((held.clone(), format!("NULL({})", Type::of(column).cast)));
                        held
                    }
                };
                if self.clocks.contains(&held) {
                    self.clocks.insert(name.clone());
                }
                pairs.push((held, name.clone()));
            }
            let stream = self.derive(&format!("{} missing", it.name()), &stream, nulls);
            union
                .from
                .extend(self.select(it.name(), &stream, &pairs).from);
        }
        if union.from.is_empty() {
            return Err("connect or delete this component, which nothing feeds".into());
        }
        if it.kind() == "merge" {
            let keys = outer
                .iter()
                .map(|it| (it, it.get("sortKeyPosition"), it.get("comparisonFlags")));
            let by = self.sort_keys(&union, keys)?;
            if by.is_empty() {
                self.package.note("A Merge whose output lacks its key gives the rows of one input after the other's.");
            } else {
                union = self.pass(
                    it.name(),
                    Table::using("sort").with("by", Value::list(by)),
                    &union,
                );
            }
        }
        self.give(it.output(), union);
        Ok(())
    }
}
