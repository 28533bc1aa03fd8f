use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::arrow::types::Int64Type;
use feedmill_plugin_api::config::{self, Rows};
use feedmill_plugin_api::convert;
use feedmill_plugin_api::names::stem_and_extension;
use feedmill_plugin_api::prelude::*;
use foldhash::HashSet;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use crate::choice::{self, PassedOver};
use crate::files::{Files, with_folder_keys};

with_folder_keys! {
    /// Files whose names hold an integer, in the order of those numbers.
    ///
    /// Each item has `number`, and the fields of `files`.
    pub struct IntegerFiles {
        /// Only numbers that compare so with `value`.
        compare: Option<Compare>,
        /// The integer to compare with.
        #[serde(default, deserialize_with = "even_if_null")]
        #[schemars(extend("type" = ["integer", "string"]))]
        value: Option<Json>,
        /// Numbers to leave out: a list, or a table of one column.
        exclude: Option<Rows>,
        /// A regular expression whose group is the number: `'batch_(\d+)'`. Without it, the whole
        /// name before its extension must be the number.
        pattern: Option<String>,
    }
}

impl IntegerFiles {
    fn files(&self) -> Files {
        Files {
            folder: self.folder.clone(),
            mask: self.mask.clone(),
            regex: self.regex.clone(),
            recursive: self.recursive,
            hidden: self.hidden,
            settle: self.settle,
            max_wait: self.max_wait,
            if_empty: self.if_empty,
        }
    }
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum Compare {
    #[serde(rename = ">")]
    Above,
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "==")]
    Equal,
    #[serde(rename = "!=")]
    Unequal,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = "<")]
    Below,
}

/// Finds the number in a name, and says whether it is wanted.
pub struct Numbers {
    /// With the group that is the number.
    pattern: Option<(Regex, usize)>,
    threshold: Option<(Compare, i64)>,
    excluded: HashSet<i64>,
}

impl Numbers {
    pub fn find(&self, name: &str) -> Result<i64, PassedOver> {
        let digits = match &self.pattern {
            Some((pattern, group)) => {
                let found = pattern.captures(name).and_then(|all| all.get(*group));
                found.map_or("", |digits| digits.as_str())
            }
            None => unpacked_stem(name),
        };
        digits.parse().map_err(|_| {
            let unsigned = digits.strip_prefix('-').unwrap_or(digits);
            match !unsigned.is_empty() && unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
                true => PassedOver::TooLong,
                false => PassedOver::NoInteger,
            }
        })
    }

    pub fn wants(&self, number: i64) -> bool {
        let holds = |(compare, value)| match compare {
            Compare::Above => number > value,
            Compare::AtLeast => number >= value,
            Compare::Equal => number == value,
            Compare::Unequal => number != value,
            Compare::AtMost => number <= value,
            Compare::Below => number < value,
        };
        self.threshold.is_none_or(holds) && !self.excluded.contains(&number)
    }
}

/// `7.csv.gz` is file 7, as `7.csv` is.
fn unpacked_stem(name: &str) -> &str {
    let (stem, extension) = stem_and_extension(name);
    let is_packed = |ending: &&str| extension.eq_ignore_ascii_case(ending);
    match ["gz", "zst", "zip"].iter().any(is_packed) {
        true => stem_and_extension(stem).0,
        false => stem,
    }
}

fn pattern(pattern: &str) -> Result<(Regex, usize)> {
    let pattern = choice::regex(pattern)?;
    let named = pattern.capture_names().position(|n| n == Some("number"));
    let group = match (named, pattern.captures_len() - 1) {
        (Some(group), _) | (None, group @ 0..=1) => group,
        (None, groups) => {
            let error = Error::new(format!("any of these {groups} groups could be the number"));
            return Err(error.help(r"name the right one: (?<number>\d+)"));
        }
    };
    Ok((pattern, group))
}

fn threshold(compare: Option<Compare>, value: Option<Json>) -> Result<Option<(Compare, i64)>> {
    let (compare, value) = match (compare, value) {
        (None, None) => return Ok(None),
        (Some(_), None) => return Err(Error::new("`compare` needs a `value`").key("compare")),
        (None, Some(_)) => {
            let error = Error::new("`value` needs a `compare`").key("value");
            return Err(error.help(r#"add compare = ">" for the numbers above it, for example"#));
        }
        (Some(compare), Some(value)) => (compare, value),
    };
    let text = match value {
        // To take no file would stall a feed for good, and to take all could load it twice.
        Json::Null => {
            let error = Error::new("`value` is NULL, which no number compares with").key("value");
            return Err(error.help(
                "MAX of an empty table is NULL; say where to start: select COALESCE(MAX(n), 0)",
            ));
        }
        Json::String(text) => text,
        other => other.to_string(),
    };
    let number = Value::from(text.as_str()).convert(Type::BigInt);
    match number.ok().and_then(|number| number.as_i64()) {
        Some(number) => Ok(Some((compare, number))),
        None => Err(Error::new("`value` is no integer").value(text).key("value")),
    }
}

/// A NULL among them excludes nothing.
fn excluded(Rows(table): Rows) -> Result<HashSet<i64>> {
    let column = match table.columns.as_slice() {
        _ if table.rows.rows() == 0 => return Ok(HashSet::default()),
        [column] => column,
        all => {
            let message = format!("expected one column of numbers, and found {}", all.len());
            return Err(Error::new(message));
        }
    };
    let as_numbers = Column::new(&column.name, Type::BigInt);
    let numbers = convert::column(&table.rows.flat()?, 0, column.ty, &as_numbers)?;
    let numbers = numbers.as_primitive_opt::<Int64Type>();
    Ok(numbers.into_iter().flatten().flatten().collect())
}

impl StagePlugin for IntegerFiles {
    const NAME: &str = "integer-files";
    const KIND: Kind = Kind::Enumerator;

    fn effects(&self) -> Effects {
        self.files().effects()
    }

    fn plan(self, _: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let files = self.files();
        let excluded = self.exclude.map(excluded).transpose().key("exclude")?;
        let pattern = self.pattern.as_deref().map(pattern);
        let numbers = Numbers {
            pattern: pattern.transpose().key("pattern")?,
            threshold: threshold(self.compare, self.value)?,
            excluded: excluded.unwrap_or_default(),
        };
        files.listing(Some(numbers), host)
    }
}
