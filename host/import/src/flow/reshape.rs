//! Sort and Aggregate.

use super::Flow;
use super::component::{Component, columns, lineage, pointer};
use super::stream::Stream;
use crate::Done;
use crate::document::{Table, Value};
use crate::types::{Family, Type};
use crate::xml::Element;

pub const COMPARISON: &str = "compare text as this component's options say";

impl<'a> Flow<'a, '_> {
    /// The `by` of a sort, from columns with their signed places in the key and their options.
    pub fn sort_keys(
        &mut self,
        stream: &Stream,
        all: impl Iterator<Item = (&'a Element, &'a str, &'a str)>,
    ) -> Done<Vec<String>> {
        let mut keys = Vec::new();
        for (column, place, flags) in all {
            let Some(place) = place.parse::<i32>().ok().filter(|it| *it != 0) else {
                continue;
            };
            let term = self.term(&stream.name(lineage(column))?);
            let is_text = self.ty(lineage(column)).family == Family::Text;
            if is_text {
                self.package
                    .note("Text sorts as in an English dictionary, whatever the package's locale.");
            }
            let term = match flags {
                "1" if is_text => format!("SORTKEY(LOWER({term}))"),
                "" | "0" if is_text => format!("SORTKEY({term})"),
                "" | "0" | "1" => term,
                _ => return Err(COMPARISON.into()),
            };
            keys.push((
                place.unsigned_abs(),
                if place < 0 { term + " desc" } else { term },
            ));
        }
        keys.sort();
        Ok(keys.into_iter().map(|it| it.1).collect())
    }

    pub fn sort(&mut self, it: Component<'a>) -> Done<()> {
        let input = self.input(it.input())?;
        let keys = columns(it.input()).iter().map(|it| {
            (
                it,
                it.property("NewSortKeyPosition"),
                it.property("NewComparisonFlags"),
            )
        });
        let by = self.sort_keys(&input, keys)?;
        let mut stream = input.clone();
        if it.is("EliminateDuplicates") {
            let distinct = Table::using("distinct").with(
                "by",
                Value::list(by.iter().map(|it| it.trim_end_matches(" desc"))),
            );
            stream = self.pass(&format!("{} distinct", it.name()), distinct, &stream);
        }
        if !by.is_empty() {
            stream = self.pass(
                it.name(),
                Table::using("sort").with("by", Value::list(by)),
                &stream,
            );
        }
        for column in columns(it.output()) {
            stream.by_lineage.insert(
                lineage(column).into(),
                input.name(pointer(column, "SortColumnId"))?,
            );
        }
        self.give(it.output(), stream);
        Ok(())
    }

    pub fn aggregate(&mut self, it: Component<'a>) -> Done<()> {
        let input = self.input(it.input())?;
        for output in it.outputs().filter(|it| !columns(it).is_empty()) {
            let (mut stream, mut by, mut calls) = (Stream::default(), Vec::new(), Vec::new());
            let (keys, others): (Vec<_>, Vec<_>) = columns(output)
                .iter()
                .partition(|it| it.property("AggregationType") == "0");
            for column in keys.into_iter().chain(others) {
                if !matches!(column.property("AggregationComparisonFlags"), "" | "0") {
                    return Err(COMPARISON.into());
                }
                let name = stream.add(lineage(column), column.get("name"));
                let source = input.name(pointer(column, "AggregationColumnId"));
                let call = |start: &str| {
                    source
                        .clone()
                        .map(|it| format!("{start}{})", self.term(&it)))
                };
                let call = match column.property("AggregationType") {
                    "0" => {
                        let (source, alias) = (source?, crate::types::spelled(&name));
                        by.push(if source == name {
                            self.term(&name)
                        } else {
                            format!("{} as {alias}", self.term(&source))
                        });
                        continue;
                    }
                    "1" => call("COUNT(")?,
                    "2" => "COUNT(*)".into(),
                    "3" => call("COUNT(DISTINCT ")?,
                    "4" => call("SUM(")?,
                    "5" => call("AVG(")?,
                    "6" => call("MIN(")?,
                    "7" => call("MAX(")?,
                    other => return Err(format!("replace the aggregation `{other}`")),
                };
                calls.push((name, call, Type::of(column)));
            }
            let aggregate = Table::using("aggregate")
                .with_some("by", (!by.is_empty()).then(|| Value::list(by)));
            let aggregate = aggregate.with_some(
                "columns",
                (!calls.is_empty()).then(|| Value::pairs(calls.iter().map(|it| (&it.0, &it.1)))),
            );
            stream = stream.at(self.stage(it.name(), aggregate, &input));
            // An average keeps only the digits of its column.
            let cut = calls
                .iter()
                .filter(|(_, call, ty)| call.starts_with("AVG") && ty.column != "float");
            let cut = cut
                .map(|(name, _, ty)| (name.clone(), format!("({}){}", ty.cast, self.term(name))))
                .collect();
            stream = self.derive(&format!("{} types", it.name()), &stream, cut);
            self.give(output, stream);
        }
        Ok(())
    }
}
