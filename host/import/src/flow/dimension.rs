//! Slowly Changing Dimension. It only sorts rows by what has changed, and the components that its
//! wizard puts after it do the writing, so it becomes a `lookup` and a `split`.

use super::Flow;
use super::component::{Component, columns, external, lineage};
use super::errors::no_rows;
use super::lookup::with_added;
use crate::Done;
use crate::document::{Table, Value, plain};
use crate::expression::template;
use crate::sql::{Source, Target};
use crate::types::{Family, Type, bracketed};

const KEY: &str = "1";
const CHANGING: &str = "2";
const HISTORICAL: &str = "3";
const FIXED: &str = "4";

impl<'a> Flow<'a, '_> {
    pub fn dimension(&mut self, it: Component<'a>) -> Done<()> {
        let (port, input) = (it.input(), self.input(it.input())?);
        let [unchanged, new, fixed, changing, historical, ..] =
            it.outputs().collect::<Vec<_>>()[..]
        else {
            return Err("replace a dimension that lacks its outputs".into());
        };
        let infers =
            it.is("EnableInferredMember") && !it.property("InferredMemberIndicator").is_empty();
        if infers
            || it.is("UpdateChangingAttributeHistory")
            || it.property("IncomingRowChangeType") == "0"
        {
            return Err(
                "carry over this dimension's inferred members or its changes to old versions"
                    .into(),
            );
        }
        let (mut matched, mut on, mut add, mut changes) =
            (input.clone(), Vec::new(), Vec::new(), Vec::new());
        let mut has_text_key = false;
        for column in columns(port) {
            let (name, outer) = (
                input.name(lineage(column))?,
                external(port, column).get("name"),
            );
            match column.property("ColumnType") {
                KEY => {
                    has_text_key |= self.ty(lineage(column)).family == Family::Text;
                    on.push((name, outer));
                }
                kind @ (CHANGING | HISTORICAL | FIXED) => {
                    let stored = matched.add("", &format!("stored {outer}"));
                    add.push((outer, Type::of(external(port, column)), stored.clone()));
                    let (a, b) = (self.term(&name), self.term(&stored));
                    changes.push((
                        kind,
                        format!("COALESCE({a} != {b}, ISNULL({a}) != ISNULL({b}))"),
                    ));
                }
                _ => {}
            }
        }
        // SQL Server compares text keys by its collation, which mostly overlooks case.
        let asks_each = has_text_key && self.package.target == Target::SqlServer;
        let current = Some(it.property("CurrentRowWhere")).filter(|it| !it.is_empty());
        let (mut conditions, mut parameters) = (
            Vec::from_iter(current.map(|it| format!("({it})"))),
            Vec::new(),
        );
        for (name, outer) in on.iter().filter(|_| asks_each) {
            conditions.push(format!("{} = ?", bracketed(outer)));
            parameters.push((String::new(), template(&self.term(name))));
        }
        let mut sql = it.property("SqlCommand").to_owned();
        if !conditions.is_empty() {
            sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        let connection = self.database(it)?;
        let (key, sql) = self.package.statement(Source::Text(sql), &parameters)?;
        self.package.note("A dimension does not see the rows that its own flow writes, so a key may come only once in a load. Attributes are compared exactly.");
        let on =
            (!asks_each).then(|| Value::pairs(on.iter().map(|(name, outer)| (name, plain(outer)))));
        let lookup = Table::using(if asks_each { "sql-lookup" } else { "lookup" })
            .with("connection", connection)
            .with(key, sql)
            .with_some("on", on);
        let name = self.stage(it.name(), with_added(lookup, &add), &input);
        let (missed, matched) = (
            input.at(format!("{name}.no_match")),
            matched.at(name.clone()),
        );
        let kinds = [
            (FIXED, "fixed", fixed),
            (HISTORICAL, "historical", historical),
            (CHANGING, "changing", changing),
        ];
        let any = |kind| {
            changes
                .iter()
                .filter(|it| it.0 == kind)
                .map(|it| &*it.1)
                .collect::<Vec<_>>()
                .join(" || ")
        };
        let cases = kinds.map(|(kind, case, _)| {
            (
                case,
                Some(any(kind))
                    .filter(|it| !it.is_empty())
                    .unwrap_or("FALSE".into()),
            )
        });
        let split = Table::using("split")
            .with("cases", Value::pairs(cases))
            .with("default", "unchanged");
        let split = self.stage(&format!("{name} changes"), split, &matched);
        for (_, case, output) in kinds.into_iter().chain([("", "unchanged", unchanged)]) {
            self.give(output, matched.at(format!("{split}.{case}")));
        }
        if it.is("FailOnFixedAttributeChange") {
            self.forbid(
                &format!("{name} fixed changes"),
                &matched.at(format!("{split}.fixed")),
                "a fixed attribute of the dimension has changed",
            );
        }
        match (it.is("FailOnLookupFailure"), self.is_read(new)) {
            (true, _) => self.forbid(
                &format!("{name} new keys"),
                &missed,
                "a key is not in the dimension",
            ),
            (false, false) => drop(self.stage(&format!("{name} dropped"), no_rows(), &missed)),
            (false, true) => {}
        }
        self.give(new, missed);
        Ok(())
    }
}
