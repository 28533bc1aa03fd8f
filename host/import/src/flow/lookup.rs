//! Lookup.

use super::Flow;
use super::component::{Component, Disposition, columns, lineage};
use super::stream::{Stream, picked};
use crate::Done;
use crate::document::{Table, Value, plain};
use crate::expression::{Token, reference, template, tokens};
use crate::types::{Family, Type, declared, spelled};
use crate::variables::OBJECT;
use crate::xml::Element;

/// A column of the reference, its type, and its name among the rows' columns.
pub type Added<'a> = (&'a str, Type, String);

/// The key `add` of a `lookup`, or of a `sql-lookup`, which is told the types.
pub fn with_added(lookup: Table, added: &[Added]) -> Table {
    let is_typed = lookup.text("use") == Some("sql-lookup");
    let spell = |(source, ty, name): &Added| match is_typed {
        true if source == name => declared(source, &ty.column),
        true => declared(source, &format!("{} as {}", ty.column, spelled(name))),
        false => picked(source, name),
    };
    lookup.with_some(
        "add",
        (!added.is_empty()).then(|| Value::list(added.iter().map(spell))),
    )
}

impl<'a> Flow<'a, '_> {
    /// The keys that give a lookup its reference.
    fn reference(&mut self, it: Component<'a>) -> Done<Table> {
        let lookup = Table::using("lookup");
        if it.property("ConnectionType") == "1" {
            return Ok(lookup.with("in", self.cached(it)?));
        }
        let (connection, source) = (self.database(it)?, self.source(it, "SqlCommand"));
        let (key, sql) = self.package.statement(source, &[])?;
        if key == "sql" {
            return Ok(lookup.with("connection", connection).with(key, sql));
        }
        let id = self
            .package
            .variables
            .invent(&format!("{} reference", it.name()), OBJECT);
        let name = &self.package.variables.all[id].name;
        self.before.push(
            Table::using("sql")
                .with("connection", connection)
                .with(key, sql)
                .with("into", name),
        );
        Ok(lookup.with("in", template(&reference(name))))
    }

    /// Whether only the database can tell what matches: with no full cache it compares text by
    /// its collation, and the query for one row may have been changed.
    fn needs_database(&self, it: Component, keys: &[&Element]) -> bool {
        let words = |sql: &str| sql.split_whitespace().collect::<String>().to_lowercase();
        let equal =
            |key: &&Element| format!("[refTable].[{}] = ?", key.property("JoinToReferenceColumn"));
        let conditions = keys.iter().map(equal).collect::<Vec<_>>().join(" and ");
        let usual = format!(
            "select * from ({}) [refTable] where {conditions}",
            it.property("SqlCommand")
        );
        let has_expression = self
            .task
            .expression(&format!("[{}].[SqlCommandParam]", it.name()))
            .is_some();
        has_expression
            || words(it.property("SqlCommandParam")) != words(&usual)
            || keys
                .iter()
                .any(|it| self.ty(lineage(it)).family == Family::Text)
    }

    fn query_for_each_row(&mut self, it: Component<'a>, input: &Stream) -> Done<Table> {
        let mut parameters = Vec::new();
        for token in tokens(it.property("ParameterMap")) {
            if let Token::Column(lineage) = token {
                parameters.push((String::new(), template(&self.term(&input.name(lineage)?))));
            }
        }
        let (connection, source) = (self.database(it)?, self.source(it, "SqlCommandParam"));
        let (key, sql) = self.package.statement(source, &parameters)?;
        let lookup = Table::using("sql-lookup")
            .with("connection", connection)
            .with(key, sql);
        Ok(lookup.with_some("cache", (it.property("CacheType") == "2").then_some(false)))
    }

    pub fn lookup(&mut self, it: Component<'a>) -> Done<()> {
        let input = self.input(it.input())?;
        let keys: Vec<_> = columns(it.input())
            .iter()
            .filter(|it| !it.property("JoinToReferenceColumn").is_empty())
            .collect();
        if keys.is_empty() {
            return Err("say which columns this lookup matches, since the package does not".into());
        }
        let is_full = matches!(it.property("CacheType"), "" | "0");
        let lookup = if !is_full && self.needs_database(it, &keys) {
            self.query_for_each_row(it, &input)?
        } else {
            if !is_full {
                self.package.note("A lookup reads its reference once, and does not see the rows that its own flow adds.");
            }
            let pair = |it: &&Element| {
                Ok((
                    input.name(lineage(it))?,
                    plain(it.property("JoinToReferenceColumn")),
                ))
            };
            let on = keys.iter().map(pair).collect::<Done<Vec<_>>>()?;
            if (1..on.len()).any(|at| on[..at].iter().any(|it| it.0 == on[at].0)) {
                return Err("copy a column that this lookup matches twice".into());
            }
            self.reference(it)?
                .with("on", Value::pairs(on))
                .with_some(
                    "duplicates",
                    (!it.is("TreatDuplicateKeysAsError")).then_some("first"),
                )
                .with_some("match_null", is_full.then_some(true))
        };
        let (mut matched, mut added) = (input.clone(), Vec::new());
        for column in columns(it.input()).iter().chain(columns(it.output())) {
            let source = column.property("CopyFromReferenceColumn");
            if !source.is_empty() {
                let wanted = input
                    .name(lineage(column))
                    .unwrap_or(column.get("name").into());
                added.push((
                    source,
                    self.ty(lineage(column)),
                    matched.add(lineage(column), &wanted),
                ));
            }
        }
        let misses = match (
            it.property("NoMatchBehavior"),
            Disposition::on_error(it.output()),
        ) {
            ("1", _) => it.outputs().nth(1),
            (_, Disposition::Redirect) => Some(it.error_output()),
            _ => None,
        };
        let ignores = misses.is_none() && Disposition::on_error(it.output()) == Disposition::Ignore;
        let lookup = with_added(lookup, &added).with_some("missing", ignores.then_some("null"));
        let name = self.stage(it.name(), lookup, &input);
        self.give(it.output(), matched.at(name.clone()));
        if let Some(output) = misses {
            self.redirect(it, output, input.at(format!("{name}.no_match")));
        }
        Ok(())
    }
}
