//! The cells of a header as the names of columns.

use std::collections::{HashMap, HashSet};

use feedmill_plugin_api::{Column, Error, Result, suggestion};
use unicode_normalization::UnicodeNormalization;

/// The header must be among this many lines.
pub const MAX_TITLE_LINES: u64 = 200;

/// The columns that a reader gives.
pub struct Names {
    pub columns: Vec<Column>,
    keys: Vec<String>,
    /// The pipeline names them. Otherwise they are the first file's, and each file must have
    /// just those.
    pub declared: bool,
}

impl Names {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Column>, declared: bool) -> Self {
        let columns: Vec<Column> = columns.into_iter().cloned().collect();
        let keys = columns.iter().map(|column| key(&column.name)).collect();
        Self {
            columns,
            keys,
            declared,
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.keys.contains(&key(name))
    }

    /// For each column, its place among a header's `names`.
    pub fn places(&self, names: &[String]) -> Vec<Option<usize>> {
        let places: HashMap<String, usize> = names.iter().map(|name| key(name)).zip(0..).collect();
        self.keys
            .iter()
            .map(|key| places.get(key).copied())
            .collect()
    }

    /// How many columns the `cells` of a line name at these `places`. An empty cell names none.
    pub fn named(cells: &[String], places: &[Option<usize>]) -> usize {
        let places = places.iter().flatten();
        places.filter(|at| !cells[**at].trim().is_empty()).count()
    }

    /// The error where no line has all columns. The nearest has `names`, which are `named` of
    /// them, and `help` is for when that is none.
    pub fn not_found(&self, names: &[String], named: usize, help: String) -> Error {
        let missing = self.columns.iter().zip(self.places(names));
        let missing = missing.filter(|(_, place)| place.is_none());
        let missing: Vec<&str> = missing.map(|(column, _)| column.name.as_str()).collect();
        let listed = |names: &[&str]| {
            let shown: Vec<_> = names
                .iter()
                .take(12)
                .map(|name| format!("`{name:.40}`"))
                .collect();
            shown.join(", ") + if names.len() > 12 { ", …" } else { "" }
        };
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let unused = names.iter().copied().filter(|name| !self.has(name));
        let near = missing.first().and_then(|name| suggestion(name, unused));
        let missing = listed(&missing);
        match named {
            _ if !self.declared => differs(),
            0 => Error::new(format!("no line is a header with the columns {missing}")).help(help),
            _ => Error::new(format!("the header has no column {missing}")).help(match near {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("it has {}", listed(&names)),
            }),
        }
    }

    /// The `names` at the `unasked` places of a header, if they may be left out.
    pub fn unread(
        &self,
        cells: &[String],
        names: &[String],
        unasked: impl Iterator<Item = usize>,
    ) -> Result<Vec<String>> {
        let keys: HashSet<&String> = self.keys.iter().collect();
        let unread = unasked.map(|at| match (cells[at].trim(), &names[at]) {
            (cell, name) if keys.contains(&key(cell)) => {
                let error = Error::new(format!("the header has `{cell}` more than once"));
                Err(error.help(format!("add `{name}` to `columns` to read each of them")))
            }
            _ if !self.declared => Err(differs()),
            (_, name) => Ok(name.clone()),
        });
        unread.collect()
    }
}

pub fn differs() -> Error {
    Error::new("its columns are not those of the first file")
        .help("name the ones to read in `columns`")
}

/// Names match whatever their case and spacing, and whatever else cannot be seen: the marks that
/// come along with pasted text, and accents stored apart from their letters.
pub fn key(name: &str) -> String {
    let words: Vec<&str> = name.split_whitespace().collect();
    let key = words.join(" ").to_lowercase();
    if key.is_ascii() {
        return key;
    }
    let unseen = ['\u{200b}', '\u{200e}', '\u{200f}', '\u{2060}', '\u{feff}'];
    key.replace(unseen, "").trim().nfc().collect()
}

/// A distinct name for each cell of a header: `column3` for an empty one, `total_2` for a repeat.
pub fn names(cells: &[String]) -> Vec<String> {
    let (mut taken, mut repeats) = (HashSet::new(), HashMap::<String, usize>::new());
    let name = |(at, cell): (usize, &String)| {
        let stem = match cell.trim_start_matches('\u{feff}').trim() {
            "" => format!("column{}", at + 1),
            name => name.to_owned(),
        };
        let mut name = stem.clone();
        while !taken.insert(key(&name)) {
            let count = repeats.entry(key(&stem)).or_insert(1);
            *count += 1;
            name = format!("{stem}_{count}");
        }
        name
    };
    cells.iter().enumerate().map(name).collect()
}

/// Whether a cell is more like a number or a date than a name.
pub fn is_value(cell: &str) -> bool {
    let digits = cell.chars().filter(char::is_ascii_digit).count();
    let letters = cell
        .chars()
        .filter(|character| character.is_alphabetic())
        .count();
    digits > 0
        && (letters == 0
            || (digits > letters && cell.trim_start().starts_with(|c: char| c.is_ascii_digit())))
}

/// Whether a cell is the label of a row that adds up the others, such as `Grand total:`.
pub fn is_total(cell: &str) -> bool {
    const LABELS: [&str; 7] = [
        "total", "totals", "totale", "totaal", "sum", "summe", "gesamt",
    ];
    let cell = cell.trim().trim_end_matches(':').to_lowercase();
    LABELS.contains(&cell.strip_prefix("grand ").unwrap_or(&cell))
}
