//! Lifts the tree of a file into a pipeline. This file reads single keys; the others, their parts.

pub mod flow;
mod repeat;
pub mod step;
pub mod task;
pub mod top;

use feedmill_expression::Expression;
use feedmill_plugin_api::prelude::*;

use super::document::{Data, Entry, Node, Span};
use super::mistake::{Mistake, Mistakes};
use super::schema::Expected;
use super::setting::Setting;
use super::{Condition, Keyed, Pipeline};

/// A pipeline in the making. It goes on after a mistake, so that the user sees them all at once.
pub struct Lifter {
    pub pipeline: Pipeline,
    pub mistakes: Mistakes,
    pub tasks: usize,
    pub flows: usize,
}

impl Lifter {
    pub fn wrong_at(&mut self, span: &Span, error: Error) {
        let source = Some(self.pipeline.source.clone());
        self.mistakes
            .0
            .push((source, Mistake::new(span.clone(), error)));
    }

    /// Notes a mistake somewhere in `node`.
    pub fn wrong(&mut self, node: &Node, error: Error) {
        let span = self.pipeline.source.place(node, &error);
        self.wrong_at(&span, error);
    }

    pub fn or_wrong<T>(&mut self, node: &Node, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.wrong(node, error)).ok()
    }

    pub fn text<'a>(&mut self, node: &'a Node) -> Option<&'a str> {
        self.or_wrong(
            node,
            node.as_text()
                .ok_or_else(|| Error::new("expected text here, in quotes")),
        )
    }

    pub fn flag(&mut self, node: &Node) -> bool {
        if let Data::Value(Value::Bool(flag)) = node.data {
            return flag;
        }
        self.wrong(
            node,
            Error::new("expected true or false here, with no quotes"),
        );
        false
    }

    /// The meaning of the word under `key`. The first is the default.
    pub fn word<T: Copy>(&mut self, table: &Node, key: &str, words: &[(&str, T)]) -> T {
        let found = table.get(key).and_then(|node| {
            let text = self.text(node)?;
            let found = words.iter().find(|(word, _)| *word == text);
            self.or_wrong(
                node,
                found.ok_or_else(|| Error::unknown("value", text, words.iter().map(|it| it.0))),
            )
        });
        found.unwrap_or(&words[0]).1
    }

    pub fn condition(&mut self, node: &Node) -> Option<Condition> {
        let parsed = Expression::parse(self.text(node)?);
        let expression = self.or_wrong(node, parsed)?;
        Some(Condition {
            expression,
            node: node.clone(),
        })
    }

    pub fn setting(&mut self, node: &Node, expected: &Expected, beside: &[&str]) -> Setting {
        let mut errors = Vec::new();
        let setting = Setting::lift(node, expected, beside, &mut errors);
        for error in errors {
            match error
                .message
                .starts_with("unknown key")
                .then(|| key_span(node, &error))
                .flatten()
            {
                Some(span) => self.wrong_at(&span, error),
                None => self.wrong(node, error),
            }
        }
        setting
    }

    pub fn keyed(&mut self, node: &Node) -> Keyed {
        let setting = self.setting(node, &Expected::default(), &[]);
        Keyed {
            setting,
            node: node.clone(),
        }
    }

    /// The entries of the table under `key`, if there is one.
    pub fn table<'a>(&mut self, parent: &'a Node, key: &str) -> &'a [Entry] {
        let Some(node) = parent.get(key) else {
            return &[];
        };
        if !matches!(node.data, Data::Table(_)) {
            self.wrong_at(
                &node.span,
                Error::new(format!("`{key}` is a table of names and values")),
            );
        }
        node.entries()
    }

    pub fn allow_keys(&mut self, table: &Node, known: &[&str]) {
        for entry in table
            .entries()
            .iter()
            .filter(|entry| !known.contains(&&*entry.key))
        {
            self.wrong_at(
                &entry.key_span,
                Error::unknown("key", &entry.key, known.iter().copied()),
            );
        }
    }
}

/// Where the key that `error` names stands, as against its value.
fn key_span(node: &Node, error: &Error) -> Option<Span> {
    let mut levels: Vec<&str> = error.key.as_ref()?.split('.').collect();
    let last = levels.pop()?;
    let table = levels.into_iter().try_fold(node, Node::get)?;
    Some(
        table
            .entries()
            .iter()
            .find(|entry| entry.key == last)?
            .key_span
            .clone(),
    )
}
