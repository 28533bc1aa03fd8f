//! What `lookup` and `join` share: the key `on`, and taking columns from the rows that matched.

use std::borrow::Cow;

use feedmill_plugin_api::arrow::buffer::NullBuffer;
use feedmill_plugin_api::arrow::select::take::take;
use feedmill_plugin_api::arrow::{UInt32Array, new_null_array};
use feedmill_plugin_api::config::OneOrMany;
use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;

use crate::keys::{KeyColumn, NONE};
use crate::{mask, names};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(
    untagged,
    expecting = "expected { column = \"other column\" }, or names that both sides have"
)]
pub enum On {
    Pairs(IndexMap<String, String>),
    Shared(OneOrMany<String>),
}

/// The key's columns on each side.
pub struct Sides {
    pub left: Vec<KeyColumn>,
    pub right: Vec<KeyColumn>,
}

impl On {
    /// The config key of each pair, and its two names.
    fn pairs(&self) -> Vec<(Cow<'static, str>, &str, &str)> {
        match self {
            On::Pairs(pairs) => (pairs.iter())
                .map(|(left, right)| (format!("on.{left}").into(), &**left, &**right))
                .collect(),
            On::Shared(names) => (names.iter())
                .map(|name| ("on".into(), &**name, &**name))
                .collect(),
        }
    }

    /// Finds the mistakes that show without the other side.
    pub fn check(&self, left: &[Column]) -> Result<()> {
        let pairs = self.pairs();
        if pairs.is_empty() {
            return Err(Error::new("there is no column to match by").key("on"));
        }
        let known = |(key, name, _)| names::position(left, name).map(drop).key(key);
        pairs.into_iter().try_for_each(known)
    }

    /// An empty list, or a query's column with nothing but NULLs, may have no type of its own and
    /// so be text. As a key, it takes the type of its left column.
    pub fn type_empty_keys(&self, left: &[Column], right: &mut Table) {
        for (_, left_name, right_name) in self.pairs() {
            if let Ok(a) = names::position(left, left_name)
                && let Ok(b) = names::position(&right.columns, right_name)
                && right.columns[b].ty == Type::TEXT
                && right.rows.column(b).null_count() == right.rows.rows()
            {
                let nulls = new_null_array(&left[a].ty.arrow(), right.rows.rows());
                right.columns[b].ty = left[a].ty;
                right.rows = right.rows.clone().with_column(b, nulls);
            }
        }
    }

    /// What stands in for a left side with no columns.
    pub fn left_keys(&self, right: &[Column]) -> Vec<Column> {
        let pairs = self.pairs();
        stand_in(
            pairs.iter().map(|(_, own, other)| (*own, Some(*other))),
            right,
        )
    }

    /// What stands in for a right side with no columns: its keys, and what `add` picks.
    pub fn right_columns(&self, left: &[Column], add: &[String]) -> Vec<Column> {
        let pairs = self.pairs();
        let keys = pairs.iter().map(|(_, other, own)| (*own, Some(*other)));
        let added = (add.iter()).map(|it| (names::split_alias(it).map_or(&**it, |it| it.0), None));
        stand_in(keys.chain(added), left)
    }

    /// `other` says what `right` is the columns of.
    pub fn plan(&self, left: &[Column], right: &[Column], other: &str) -> Result<Sides> {
        self.check(left)?;
        let pair = |(key, left_name, right_name)| {
            let a = names::position(left, left_name).key(&key)?;
            let b = names::position(right, right_name).during(|| format!("in {other}"));
            let b = b.key(&key)?;
            let (ty, other_ty) = (left[a].ty, right[b].ty);
            let Some(common) = ty.common(other_ty) else {
                let message = format!(
                    "`{left_name}` is {ty} and `{right_name}` in {other} is {other_ty}, \
                     which are never equal"
                );
                let help = "give them one type where they are read, or cast one in a `derive`";
                return Err(Error::new(message).help(help).key(key));
            };
            let side = |at, ty| KeyColumn { at, ty, common };
            Ok((side(a, ty), side(b, other_ty)))
        };
        let (left, right) = self.pairs().into_iter().map(pair).collect::<Result<_>>()?;
        Ok(Sides { left, right })
    }
}

/// A column for each name, with the type of its partner among `others`, or else text.
fn stand_in<'a>(
    named: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    others: &[Column],
) -> Vec<Column> {
    let mut columns = Vec::new();
    for (name, partner) in named {
        let partner = partner.and_then(|name| names::position(others, name).ok());
        let ty = partner.map_or(Type::TEXT, |at| others[at].ty);
        if names::position(&columns, name).is_err() {
            columns.push(Column::new(names::unbracket(name), ty));
        }
    }
    columns
}

/// Adds the columns of `other` that `add` picks to `columns`, and gives their positions in it.
pub fn add_columns(
    columns: &mut Vec<Column>,
    other: &[Column],
    add: &[String],
) -> Result<Vec<usize>> {
    let pick = |(number, spelling): (usize, &String)| {
        names::add_picked(columns, other, spelling).key(format!("add.{number}"))
    };
    add.iter().enumerate().map(pick).collect()
}

/// Row numbers, with NULL for [`NONE`].
pub fn row_numbers(found: Vec<u32>) -> UInt32Array {
    let nulls = NullBuffer::new(mask::of(&found, |row| row != NONE));
    let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
    UInt32Array::new(found.into(), nulls)
}

/// The rows of `batch` that found a row, and those rows.
pub fn matched_only(batch: Batch, found: UInt32Array) -> Result<(Batch, UInt32Array)> {
    let Some(matched) = found.nulls().map(|nulls| nulls.inner().clone()) else {
        return Ok((batch, found));
    };
    let numbers = mask::compact(found.values(), &matched);
    Ok((batch.filter(&matched.into())?, numbers.into()))
}

/// The values of `column` in `rows`, if they are `wanted`. A NULL row has a NULL value.
pub fn values_in(column: &ArrayRef, rows: &UInt32Array, wanted: bool) -> Result<ArrayRef> {
    Ok(match (wanted, rows.null_count() == rows.len()) {
        (false, _) => Batch::left_out(rows.len()),
        (true, true) => new_null_array(column.data_type(), rows.len()),
        (true, false) => take(column, rows, None)?,
    })
}
