//! What the ledger keeps of an unfinished item, so that a later run can go on with its tasks.
//! Whoever reads the warehouse reads this, so secrets are left out.

use std::ops::Range;

use feedmill_plugin_api::prelude::*;
use serde::{Deserialize, Serialize};

use crate::pipeline::passwords::{names_a_secret, passwords};
use crate::run::Engine;

#[derive(Serialize, Deserialize)]
pub struct Resumption {
    /// How many tasks the loop held, to notice if they have changed.
    pub of: usize,
    /// The first task to run, counted from the loop.
    pub next: usize,
    pub item: Saved,
    pub variables: Vec<(String, Form, Saved)>,
    /// The item's fields that were left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_fields: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_variables: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Single,
    List,
    Table,
}

/// A table, with its values in their plain spelling.
#[derive(Serialize, Deserialize)]
pub struct Saved(Vec<(Column, Vec<Option<String>>)>);

/// The passwords of a pipeline's connections.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(engine: &Engine) -> Self {
        let urls = engine.pipeline.connections.values();
        let mut all = Vec::new();
        for url in urls.filter_map(|url| engine.text(url).ok()) {
            let found = passwords(&url).map(|at| url[at].trim_matches(['"', '\'', '{', '}']));
            all.extend(found.map(str::to_owned));
        }
        Self(all)
    }

    /// Whether some values, which go by `name`, hold one.
    fn are_among(&self, name: &str, ty: Type, values: &[Option<String>]) -> bool {
        let is_password = |it: &String| passwords(it).next().is_some() || self.0.contains(it);
        (ty.is_text() || ty == Type::Bytes)
            && (names_a_secret(name) || values.iter().flatten().any(is_password))
    }
}

impl Saved {
    pub fn new(table: &Table, rows: Range<usize>) -> Self {
        let text = |at, row| {
            Some(table.value(at, row))
                .filter(|value| *value != Value::Null)
                .map(|value| value.to_string())
        };
        let column = |(at, column): (usize, &Column)| {
            let values = rows.clone().map(|row| text(at, row));
            (column.clone(), values.collect())
        };
        Self(table.columns.iter().enumerate().map(column).collect())
    }

    /// Drops the columns that hold a secret, and gives their names.
    pub fn withhold(&mut self, secrets: &Secrets) -> Vec<String> {
        let withheld = self.0.extract_if(.., |(column, values)| {
            secrets.are_among(&column.name, column.ty, values)
        });
        withheld.map(|(column, _)| column.name).collect()
    }

    /// `None` if it holds a secret.
    pub fn of_variable(
        name: &str,
        variable: &Variable,
        secrets: &Secrets,
    ) -> Result<Option<(Form, Self)>> {
        let (form, table) = match variable.clone() {
            Variable::Single(ty, array) => (Form::Single, Variable::List(ty, array).into_table()?),
            list @ Variable::List(..) => (Form::List, list.into_table()?),
            Variable::Table(table) => (Form::Table, table),
        };
        let saved = Self::new(&table, 0..table.rows.rows());
        let is_secret = saved.0.iter().any(|(column, values)| {
            secrets.are_among(&format!("{name}.{}", column.name), column.ty, values)
        });
        Ok((!is_secret).then_some((form, saved)))
    }

    pub fn table(self) -> Result<Table> {
        let rows = self.0.first().map_or(1, |(_, values)| values.len());
        let array = |(column, values): &(Column, Vec<Option<String>>)| {
            Value::array(column.ty, values.iter().map(|it| it.as_deref().into()))
        };
        let rows = Batch::new(rows, self.0.iter().map(array).collect::<Result<_>>()?);
        Ok(Table {
            columns: self.0.into_iter().map(|(column, _)| column).collect(),
            rows,
        })
    }

    pub fn variable(self, form: Form) -> Result<Variable> {
        let table = self.table()?;
        let first = table.columns.first();
        let first = first.map(|column| (column.ty, table.rows.column(0).clone()));
        Ok(match (form, first) {
            (Form::Single, Some((ty, array))) => Variable::Single(ty, array),
            (Form::List, Some((ty, array))) => Variable::List(ty, array),
            _ => Variable::Table(table),
        })
    }
}
