//! A TOML file as a tree that remembers where each key and value stands.

use std::ops::Range;

use feedmill_plugin_api::{Error, Result, Type, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::mistake::Mistake;

pub type Span = Range<usize>;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub data: Data,
}

#[derive(Clone, Debug)]
pub enum Data {
    Value(Value<'static>),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub node: Node,
}

impl Node {
    pub fn parse(text: &str) -> Result<Node, Mistake> {
        let table = DeTable::parse(text).map_err(|error| {
            let mut cause = Error::new(error.message());
            if error.message().contains("escape") || error.message().contains("unicode") {
                cause = cause.help(r"a Windows path or a regex takes single quotes: 'C:\Feeds'");
            }
            Mistake::new(error.span().unwrap_or(0..0), cause)
        })?;
        Node::from_toml(Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }

    /// A single TOML value, as `--set` gives one.
    pub fn parse_value(text: &str) -> Option<Node> {
        Node::from_toml(DeValue::parse(text).ok()?).ok()
    }

    fn from_toml(value: Spanned<DeValue>) -> Result<Node, Mistake> {
        let span = value.span();
        let wrong = |cause: &str| Mistake::new(span.clone(), Error::new(cause));
        let data = match value.into_inner() {
            DeValue::String(text) => Data::Value(text.into_owned().into()),
            DeValue::Boolean(value) => Data::Value(Value::Bool(value)),
            DeValue::Integer(n) => {
                let n = i64::from_str_radix(n.as_str(), n.radix());
                Data::Value(Value::Int(
                    n.map_err(|_| wrong("this is too large for a bigint"))?,
                ))
            }
            DeValue::Float(n) => Data::Value(Value::Float(
                n.as_str().parse().map_err(|_| wrong("this is no number"))?,
            )),
            DeValue::Datetime(moment) => {
                let ty = match (moment.date, moment.time, moment.offset) {
                    (_, _, Some(_)) => Type::TimestampTz,
                    (Some(_), Some(_), _) => Type::Timestamp,
                    (Some(_), None, _) => Type::Date,
                    (None, ..) => Type::Time,
                };
                let value = Value::from(moment.to_string()).convert(ty);
                Data::Value(value.map_err(|error| Mistake::new(span.clone(), error))?)
            }
            DeValue::Array(values) => Data::List(
                values
                    .into_iter()
                    .map(Node::from_toml)
                    .collect::<Result<_, _>>()?,
            ),
            DeValue::Table(table) => {
                let entry = |(key, value): (Spanned<toml::de::DeString>, _)| {
                    let (key_span, node) = (key.span(), Node::from_toml(value)?);
                    Ok(Entry {
                        key: key.into_inner().into_owned(),
                        key_span,
                        node,
                    })
                };
                Data::Table(table.into_iter().map(entry).collect::<Result<_, _>>()?)
            }
        };
        Ok(Node { span, data })
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.data {
            Data::Value(value) => value.as_text(),
            _ => None,
        }
    }

    pub fn is_false(&self) -> bool {
        matches!(self.data, Data::Value(Value::Bool(false)))
    }

    /// Empty for anything but a table.
    pub fn entries(&self) -> &[Entry] {
        match &self.data {
            Data::Table(entries) => entries,
            _ => &[],
        }
    }

    /// The values of a list, or else just this.
    pub fn one_or_many(&self) -> &[Node] {
        match &self.data {
            Data::List(nodes) => nodes,
            _ => std::slice::from_ref(self),
        }
    }

    /// The value of a table's key, or a list's value of that number.
    pub fn get(&self, key: &str) -> Option<&Node> {
        match &self.data {
            Data::List(nodes) => nodes.get(key.parse::<usize>().ok()?),
            _ => Some(&self.entries().iter().find(|entry| entry.key == key)?.node),
        }
    }

    /// The same table with only the keys that pass.
    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Node {
        let entries = self.entries().iter().filter(|entry| keep(&entry.key));
        let (span, data) = (self.span.clone(), Data::Table(entries.cloned().collect()));
        Node { span, data }
    }

    /// Equal for nodes that differ only in their layout, their quotes and the order of their keys.
    pub fn spelling(&self) -> String {
        match &self.data {
            Data::Value(value) => serde_json::Value::from(value.to_string()).to_string(),
            Data::List(nodes) => {
                let values: Vec<_> = nodes.iter().map(Node::spelling).collect();
                format!("[{}]", values.join(","))
            }
            Data::Table(entries) => {
                let spell = |it: &Entry| format!("{}={}", it.key, it.node.spelling());
                let mut entries: Vec<_> = entries.iter().map(spell).collect();
                entries.sort();
                format!("{{{}}}", entries.join(","))
            }
        }
    }

    /// The first string at any depth that passes.
    pub fn find_text(&self, wanted: &impl Fn(&str) -> bool) -> Option<&Node> {
        match &self.data {
            Data::Value(value) => value.as_text().is_some_and(wanted).then_some(self),
            Data::List(nodes) => nodes.iter().find_map(|node| node.find_text(wanted)),
            Data::Table(entries) => entries
                .iter()
                .find_map(|entry| entry.node.find_text(wanted)),
        }
    }
}
