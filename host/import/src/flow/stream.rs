//! The rows on one path of a data flow. SSIS knows a column by its lineage, and feedmill by name.

use std::collections::HashMap;

use crate::Done;
use crate::document::{plain, unique};
use crate::types::spelled;

#[derive(Clone, Default)]
pub struct Stream {
    /// The outputs that it is the union of.
    pub from: Vec<String>,
    /// All its columns, in order.
    pub names: Vec<String>,
    pub by_lineage: HashMap<String, String>,
}

impl Stream {
    pub fn name(&self, lineage: &str) -> Done<String> {
        let column = lineage
            .rsplit("Columns[")
            .next()
            .unwrap_or(lineage)
            .trim_end_matches([']', ':']);
        let name = self.by_lineage.get(lineage).cloned();
        name.ok_or_else(|| format!("supply the column `{column}`, which the package has lost"))
    }

    /// Adds a column, under the name that is `wanted` if that is free.
    pub fn add(&mut self, lineage: &str, wanted: &str) -> String {
        let wanted = if wanted.trim().is_empty() {
            "column"
        } else {
            wanted
        };
        let taken = |name: &str| {
            self.names
                .iter()
                .any(|it| it.to_lowercase() == name.to_lowercase())
        };
        let name = unique(wanted, taken);
        self.names.push(name.clone());
        self.by_lineage.insert(lineage.to_owned(), name.clone());
        name
    }

    /// The columns that some component can name.
    pub fn known(&self) -> impl Iterator<Item = &String> {
        let has_lineage = |name: &&String| {
            self.by_lineage
                .iter()
                .any(|it| !it.0.is_empty() && it.1 == *name)
        };
        self.names.iter().filter(has_lineage)
    }

    /// The same columns, from another output.
    pub fn at(&self, output: String) -> Stream {
        Stream {
            from: vec![output],
            ..self.clone()
        }
    }
}

/// `"name"` or `"name as other"`.
pub fn picked(name: &str, other: &str) -> String {
    plain(&match name == other {
        true => spelled(name),
        false => format!("{} as {}", spelled(name), spelled(other)),
    })
}
