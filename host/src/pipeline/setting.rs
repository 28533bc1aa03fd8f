//! The values of a pipeline's keys, with their `${…}` parsed and waiting for variables.

use feedmill_expression::Expression;
use feedmill_plugin_api::config::Config;
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::template::{Piece, pieces};
use serde_json::Value as Json;

use super::document::{Data, Node};
use super::schema::Expected;
use crate::variables::{Scope, needs_data};

#[derive(Clone)]
pub enum Setting {
    Fixed(Value<'static>),
    Template(Template),
    List(Vec<Setting>),
    Table(Vec<(String, Setting)>),
    /// Reaches the plugin as a typed table, not as JSON.
    Rows(Box<Setting>),
}

#[derive(Clone)]
pub struct Template {
    parts: Vec<Part>,
    wants_text: bool,
    stand_in: Json,
}

#[derive(Clone)]
enum Part {
    Text(String),
    Expression(String, Expression),
}

/// A config, and what had to be made up for it under `check`.
#[derive(Default)]
pub struct Resolved {
    pub config: Config,
    /// The keys that hold a stand-in.
    pub guessed: Vec<String>,
    /// A stand-in took the place of a list or a table, so the plan may have other columns.
    pub shapeless: bool,
}

/// Puts `level` in front of the key that an error names.
fn under(level: impl std::fmt::Display, mut error: Error) -> Error {
    error.key = Some(match error.key.take() {
        Some(inner) => format!("{level}.{inner}"),
        None => level.to_string(),
    });
    error
}

impl Setting {
    /// Lifts `node`, adding what is wrong with it to `errors`. `beside` are keys that the host
    /// has taken out of it, for suggestions.
    pub fn lift(
        node: &Node,
        expected: &Expected,
        beside: &[&str],
        errors: &mut Vec<Error>,
    ) -> Self {
        if expected.has_format("rows") {
            return Setting::Rows(Box::new(Setting::lift(
                node,
                &Expected::default(),
                &[],
                errors,
            )));
        }
        let mut inner = |level: &dyn std::fmt::Display, node, expected: Result<Expected>| {
            let mut found = Vec::from_iter(expected.as_ref().err().cloned());
            let setting = Setting::lift(node, &expected.unwrap_or_default(), &[], &mut found);
            errors.extend(found.into_iter().map(|error| under(level, error)));
            setting
        };
        match &node.data {
            Data::List(nodes) => {
                let nodes = nodes.iter().enumerate();
                Setting::List(
                    nodes
                        .map(|(at, node)| inner(&at, node, Ok(expected.items())))
                        .collect(),
                )
            }
            Data::Table(entries) => {
                let entries = entries.iter().map(|entry| {
                    let known = expected.keys().chain(beside.iter().copied());
                    let expected = expected
                        .key(&entry.key)
                        .ok_or_else(|| Error::unknown("key", &entry.key, known));
                    (entry.key.clone(), inner(&entry.key, &entry.node, expected))
                });
                Setting::Table(entries.collect())
            }
            Data::Value(Value::Text(text)) => {
                Setting::text(text, expected).unwrap_or_else(|error| {
                    errors.push(error);
                    Setting::Fixed(Value::Null)
                })
            }
            Data::Value(value) => Setting::Fixed(value.clone()),
        }
    }

    /// A TOML value from the command line.
    pub fn parse(text: &str) -> Option<Self> {
        let mut errors = Vec::new();
        let setting = Setting::lift(
            &Node::parse_value(text)?,
            &Expected::default(),
            &[],
            &mut errors,
        );
        errors.is_empty().then_some(setting)
    }

    fn text(text: &str, expected: &Expected) -> Result<Self> {
        let fixed = Setting::Fixed(text.to_owned().into());
        if ["expression", "sql", "code"]
            .iter()
            .any(|format| expected.has_format(format))
        {
            return Ok(fixed);
        }
        if !text.contains("${") {
            let words = expected.words();
            let unknown = !words.is_empty() && !words.contains(&text);
            return if unknown {
                Err(Error::unknown("value", text, words))
            } else {
                Ok(fixed)
            };
        }
        let part = |piece| match piece {
            Piece::Text(text) => Ok(Part::Text(text.to_owned())),
            Piece::Expression(text) => {
                Ok(Part::Expression(text.to_owned(), Expression::parse(text)?))
            }
        };
        let parts = pieces(text)?
            .into_iter()
            .map(part)
            .collect::<Result<Vec<_>>>()?;
        let stand_in = if parts.len() == 1 {
            expected.stand_in(text)
        } else {
            text.into()
        };
        let wants_text = expected.wants_text();
        Ok(Setting::Template(Template {
            parts,
            wants_text,
            stand_in,
        }))
    }

    /// The variables that its `${…}` name.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Setting::Fixed(_) => Vec::new(),
            Setting::Template(template) => {
                template.expressions().flat_map(Expression::names).collect()
            }
            Setting::List(values) => values.iter().flat_map(Setting::names).collect(),
            Setting::Table(keys) => keys.iter().flat_map(|(_, value)| value.names()).collect(),
            Setting::Rows(rows) => rows.names(),
        }
    }

    /// Whether it always resolves to the same.
    pub fn is_fixed(&self) -> bool {
        match self {
            Setting::Fixed(_) => true,
            Setting::Template(_) | Setting::Rows(_) => false,
            Setting::List(values) => values.iter().all(Setting::is_fixed),
            Setting::Table(keys) => keys.iter().all(|(_, value)| value.is_fixed()),
        }
    }

    /// The config for a plugin. What is not known yet, or when `lenient` is wrong, gets a stand-in.
    pub fn resolve(&self, scope: &Scope, lenient: bool) -> Result<Resolved> {
        let mut resolved = Resolved::default();
        let json = self.json(scope, lenient, &mut resolved)?;
        resolved.config.json = json.to_string();
        Ok(resolved)
    }

    fn json(&self, scope: &Scope, lenient: bool, resolved: &mut Resolved) -> Result<Json> {
        let unknown = |error: &Error| lenient || error.kind == ErrorKind::NeedsData;
        Ok(match self {
            Setting::Fixed(Value::Int(n)) => (*n).into(),
            Setting::Fixed(Value::Float(n)) => (*n).into(),
            Setting::Fixed(Value::Bool(value)) => (*value).into(),
            Setting::Fixed(value) => value.to_string().into(),
            Setting::Template(template) => match template.json(scope) {
                Err(error) if unknown(&error) => {
                    resolved.guessed.push(String::new());
                    resolved.shapeless |=
                        template.stand_in.is_array() || template.stand_in.is_object();
                    template.stand_in.clone()
                }
                json => json?,
            },
            Setting::List(values) => {
                let value = |(at, value): (usize, &Setting)| {
                    value
                        .json(scope, lenient, resolved)
                        .map_err(|error| under(at, error))
                };
                values
                    .iter()
                    .enumerate()
                    .map(value)
                    .collect::<Result<_>>()?
            }
            Setting::Table(keys) => {
                let mut object = serde_json::Map::with_capacity(keys.len());
                for (key, value) in keys {
                    let guesses = resolved.guessed.len();
                    let json = value
                        .json(scope, lenient, resolved)
                        .map_err(|error| under(key, error))?;
                    resolved.guessed[guesses..].fill(key.clone());
                    object.insert(key.clone(), json);
                }
                object.into()
            }
            Setting::Rows(rows) => {
                let table = match rows.variable(scope).and_then(Variable::into_table) {
                    Err(error) if unknown(&error) => {
                        resolved.guessed.push(String::new());
                        resolved.shapeless = true;
                        Table::unit()
                    }
                    table => table?,
                };
                resolved.config.tables.push(table);
                (resolved.config.tables.len() - 1).into()
            }
        })
    }

    /// Whether it would be `text` for some values of its `${…}`.
    pub fn may_give(&self, text: &str) -> bool {
        let Setting::Template(template) = self else {
            return matches!(self, Setting::Fixed(value) if value.to_string() == text);
        };
        let part = |part: &Part| match part {
            Part::Text(text) => regex::escape(text),
            Part::Expression(..) => ".*".into(),
        };
        let pattern: String = template.parts.iter().map(part).collect();
        regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(text))
    }

    /// Its value as text, where it is one value.
    pub fn to_text(&self, scope: &Scope) -> Result<String> {
        match self {
            Setting::Fixed(value) => Ok(value.to_string()),
            Setting::Template(template) => template.text(scope),
            _ => Err(Error::new("expected text here")),
        }
    }

    /// Its value as one text, or a list of them.
    pub fn to_texts(&self, scope: &Scope) -> Result<Vec<String>> {
        match self {
            Setting::List(values) => values.iter().map(|value| value.to_text(scope)).collect(),
            Setting::Template(template) if template.parts.len() == 1 => {
                match template.variable(scope)?.as_list() {
                    Some((ty, list)) => Ok((0..list.len())
                        .map(|row| Value::at(list, ty, row).to_string())
                        .collect()),
                    None => Ok(vec![template.text(scope)?]),
                }
            }
            _ => Ok(vec![self.to_text(scope)?]),
        }
    }

    /// Its value as a variable: single, a list, or a table from a list of tables.
    pub fn variable(&self, scope: &Scope) -> Result<Variable> {
        match self {
            Setting::Fixed(value) => Variable::single(value.clone()),
            Setting::Template(template) => template.variable(scope),
            Setting::Rows(rows) => rows.variable(scope),
            Setting::List(rows) if matches!(rows.first(), Some(Setting::Table(_))) => {
                table(rows, scope)
            }
            Setting::List(values) => {
                let (ty, array) = column(values.iter().map(Some), scope)?;
                Ok(Variable::List(ty, array))
            }
            Setting::Table(_) => Err(Error::new("expected a value, a list, or a list of tables")),
        }
    }
}

fn table(rows: &[Setting], scope: &Scope) -> Result<Variable> {
    let mut records = Vec::new();
    let mut names = indexmap::IndexSet::new();
    for row in rows {
        let Setting::Table(fields) = row else {
            return Err(Error::new("a list holds tables or values, not both"));
        };
        names.extend(fields.iter().map(|(name, _)| name));
        records.push(fields);
    }
    let (mut columns, mut arrays) = (Vec::new(), Vec::new());
    for name in names {
        let values = records
            .iter()
            .map(|fields| fields.iter().find(|(key, _)| key == name));
        let (ty, array) = column(values.map(|field| field.map(|(_, value)| value)), scope)?;
        columns.push(Column::new(name, ty));
        arrays.push(array);
    }
    let rows = Batch::new(rows.len(), arrays);
    Ok(Variable::Table(Table { columns, rows }))
}

fn column<'a>(
    values: impl Iterator<Item = Option<&'a Setting>>,
    scope: &Scope,
) -> Result<(Type, ArrayRef)> {
    enum Cell<'a> {
        Missing,
        Fixed(&'a Value<'static>),
        Computed(Type, ArrayRef),
    }
    let (mut cells, mut common) = (Vec::new(), None::<Type>);
    for setting in values {
        let (ty, cell) = match setting {
            None => (None, Cell::Missing),
            Some(Setting::Fixed(value)) => (Some(value.ty()), Cell::Fixed(value)),
            Some(other) => match other.variable(scope)? {
                Variable::Single(ty, array) => (Some(ty), Cell::Computed(ty, array)),
                _ => return Err(Error::new("a list cannot hold another list")),
            },
        };
        common = match common.zip(ty) {
            Some((a, b)) => Some(a.common(b).ok_or_else(|| {
                Error::new(format!(
                    "the values of a list have one type, and here are {a} and {b}"
                ))
            })?),
            None => common.or(ty),
        };
        cells.push(cell);
    }
    let values = cells.iter().map(|cell| match cell {
        Cell::Missing => Value::Null,
        Cell::Fixed(value) => (*value).clone(),
        Cell::Computed(ty, array) => Value::at(array, *ty, 0),
    });
    let ty = common.unwrap_or(Type::TEXT);
    Ok((ty, Value::array(ty, values)?))
}

impl Template {
    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.parts.iter().filter_map(|part| match part {
            Part::Expression(_, expression) => Some(expression),
            Part::Text(_) => None,
        })
    }

    fn variable(&self, scope: &Scope) -> Result<Variable> {
        if let [Part::Expression(_, expression)] = self.parts.as_slice() {
            return expression.value(scope);
        }
        match self.text(scope) {
            Err(error) if error.kind == ErrorKind::NeedsData => {
                scope.guessed.set(true);
                Variable::typed(Type::TEXT, Value::Null)
            }
            text => Variable::single(text?),
        }
    }

    fn json(&self, scope: &Scope) -> Result<Json> {
        let [Part::Expression(written, expression)] = self.parts.as_slice() else {
            return self.text(scope).map(Json::from);
        };
        let value = known(expression, scope)?;
        Ok(match (&value, value.as_list()) {
            (Variable::Single(..), _) if self.wants_text => as_text(written, &value)?.into(),
            (_, Some((ty, list))) => Variable::List(ty, list.clone()).to_json(),
            _ => value.to_json(),
        })
    }

    fn text(&self, scope: &Scope) -> Result<String> {
        let (mut text, mut unknown) = (String::new(), None);
        for part in &self.parts {
            match part {
                Part::Text(part) => text.push_str(part),
                Part::Expression(written, expression) => match known(expression, scope) {
                    // The later parts may still hold mistakes.
                    Err(error) if error.kind == ErrorKind::NeedsData => unknown = Some(error),
                    value => text.push_str(&as_text(written, &value?)?),
                },
            }
        }
        unknown.map_or(Ok(text), Err)
    }
}

/// The value of an expression, unless it rests on a guess.
fn known(expression: &Expression, scope: &Scope) -> Result<Variable> {
    let before = scope.guessed.replace(false);
    let value = expression.value(scope)?;
    let guessed = scope.guessed.get();
    scope.guessed.set(before || guessed);
    if guessed {
        Err(needs_data())
    } else {
        Ok(value)
    }
}

fn as_text(written: &str, variable: &Variable) -> Result<String> {
    let cause = match variable.value() {
        Some(Value::Null) if written.trim().starts_with("env.") => {
            "this environment variable is not set"
        }
        Some(Value::Null) => "this is NULL, where text is needed",
        Some(value) => return Ok(value.to_string()),
        None => "a list or a table cannot stand inside text",
    };
    Err(Error::new(cause).pointing(written, 0..written.len()))
}
