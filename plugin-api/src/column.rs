//! Columns: how pipelines spell them, and finding one by its name.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result, Type, quotes};

/// A name and a type. In config it is `"name type [not null]"` or `{ name, type }`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        let name = name.into();
        let nullable = true;
        Self { name, ty, nullable }
    }

    pub fn not_null(mut self) -> Self {
        self.nullable = false;
        self
    }

    /// A column from its name and the rest of its spelling: `"int not null"`.
    pub fn typed(name: impl Into<String>, spelling: &str) -> Result<Self> {
        let lower = spelling.to_ascii_lowercase();
        let words: Vec<&str> = lower.split_whitespace().collect();
        let (ty, nullable) = match words.as_slice() {
            [ty @ .., "not", "null"] => (ty, false),
            [ty @ .., "null"] => (ty, true),
            ty => (ty, true),
        };
        let name = name.into();
        if ty.is_empty() {
            let example = Column::new(&name, Type::TEXT);
            let error = Error::new(format!("column `{name}` has no type"));
            return Err(error.help(format!("write \"{example}\", for example")));
        }
        let ty = ty.join(" ").parse()?;
        Ok(Self { name, ty, nullable })
    }

    /// Splits off a leading name, bare or in brackets, where `]]` stands for `]`.
    pub fn split_name(spelling: &str) -> Result<(String, &str)> {
        let spelling = spelling.trim();
        let Some(rest) = spelling.strip_prefix('[') else {
            let (name, rest) = spelling.split_once(char::is_whitespace).unzip();
            return Ok((name.unwrap_or(spelling).to_owned(), rest.unwrap_or("")));
        };
        quotes::undouble(rest, ']')
            .ok_or_else(|| Error::new(format!("`{spelling}` lacks its closing `]`")))
    }
}

impl FromStr for Column {
    type Err = Error;

    fn from_str(spelling: &str) -> Result<Column> {
        let (name, rest) = Column::split_name(spelling)?;
        Column::typed(&name, rest).map_err(|error| match spelling.trim().rsplit_once(' ') {
            Some((name, ty)) if ty.parse::<Type>().is_ok() => error.help(format!(
                "a name with spaces takes brackets: \"[{name}] {ty}\""
            )),
            _ => error,
        })
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Column { name, ty, nullable } = self;
        let rule = if *nullable { "" } else { " not null" };
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c == '[') {
            write!(f, "[{}] {ty}{rule}", name.replace(']', "]]"))
        } else {
            write!(f, "{name} {ty}{rule}")
        }
    }
}

/// The position of the column called `name`: exactly so or, failing that, in another case.
pub fn find_column(columns: &[Column], name: &str) -> Result<usize> {
    let names = || columns.iter().map(|column| column.name.as_str());
    let found = names().position(|known| known == name).or_else(|| {
        let name = name.to_lowercase();
        names().position(|known| known.to_lowercase() == name)
    });
    found.ok_or_else(|| Error::unknown("column", name, names()))
}

/// As [`find_column`], for a column that must be a `ty`. Text of any length is [`Type::TEXT`].
pub fn find_column_of(columns: &[Column], name: &str, ty: Type) -> Result<usize> {
    let at = find_column(columns, name)?;
    match columns[at].ty {
        found if found == ty || (found.is_text() && ty == Type::TEXT) => Ok(at),
        found => Err(Error::new(format!(
            "column `{name}` is {found}, and {ty} is needed"
        ))),
    }
}

impl Serialize for Column {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Column {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let column = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(spelling) => spelling.parse(),
            other => match (other["name"].as_str(), other["type"].as_str()) {
                (Some(name), Some(ty)) => Column::typed(name, ty),
                _ => {
                    return Err(de::Error::custom(
                        "expected \"name type\" or { name, type }",
                    ));
                }
            },
        };
        column.map_err(crate::config::invalid)
    }
}

impl JsonSchema for Column {
    fn schema_name() -> Cow<'static, str> {
        "Column".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [
            { "type": "string" },
            {
                "type": "object",
                "properties": {
                    "name": { "type": "string", "description": "The column's name." },
                    "type": { "type": "string", "description": "Its type, and `not null` if it must have a value." },
                },
                "required": ["name", "type"],
                "additionalProperties": false,
            },
        ] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_read_as_their_plain_form() {
        for (spelling, plain) in [
            ("id INT  NOT NULL", "id int not null"),
            ("[Order Date] datetime2(7)", "[Order Date] timestamp"),
            ("[a]] b] nvarchar(max) null", "[a]] b] text"),
            ("cost numeric(8, 2)", "cost decimal(8,2)"),
            ("due money", "due decimal(19,4)"),
        ] {
            assert_eq!(spelling.parse::<Column>().unwrap().to_string(), plain);
        }
    }

    #[test]
    fn a_wrong_spelling_comes_with_help() {
        let help = |spelling: &str| {
            spelling
                .parse::<Column>()
                .unwrap_err()
                .help
                .clone()
                .unwrap()
        };
        assert!(help("id itn").contains("`int`"));
        assert!(help("Order Date date").contains("[Order Date] date"));
        assert!("x decimal(5,6)".parse::<Column>().is_err());
    }
}
