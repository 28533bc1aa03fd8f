//! The fields of the listed files, as batches.

use std::path::Path;

use feedmill_plugin_api::arrow::Int64Array;
use feedmill_plugin_api::arrow::builder::StringBuilder;
use feedmill_plugin_api::names::{path_from_text, stem_and_extension};
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::file_time;

use crate::folder::Place;
use crate::order::{Item, Names};
use crate::pending::Change;
use crate::system::{Facts, unless_gone};

#[derive(Clone, Copy)]
enum Field {
    Path,
    Name,
    Stem,
    Extension,
    Folder,
    Size,
    Modified,
    Created,
    Number,
}

const FIELDS: [(Field, &str, Type); 9] = [
    (Field::Path, "path", Type::TEXT),
    (Field::Name, "name", Type::TEXT),
    (Field::Stem, "stem", Type::TEXT),
    (Field::Extension, "extension", Type::TEXT),
    (Field::Folder, "folder", Type::TEXT),
    (Field::Size, "size", Type::BigInt),
    (Field::Modified, "modified", Type::TimestampTz),
    (Field::Created, "created", Type::TimestampTz),
    (Field::Number, "number", Type::BigInt),
];

pub fn columns(with_number: bool) -> Vec<Column> {
    let fields = &FIELDS[..FIELDS.len() - usize::from(!with_number)];
    let column = |&(_, name, ty)| Column::new(name, ty).not_null();
    fields.iter().map(column).collect()
}

/// A whole listing, in order.
pub struct Items {
    pub places: Vec<Arc<Place>>,
    pub names: Vec<Names>,
    pub files: Vec<Item>,
    /// For each column, whether anything reads it.
    pub wanted: Vec<bool>,
}

impl Items {
    pub fn send(self, out: &mut dyn Outputs) -> Result<()> {
        let rows = if self.needs_facts() { 1024 } else { 8192 };
        let items = Arc::new(self);
        for start in (0..items.files.len()).step_by(rows) {
            let items = items.clone();
            out.in_parallel(stage::work(move |out| {
                let files = &items.files[start..items.files.len().min(start + rows)];
                out.send(0, items.batch(files)?)
            }))?;
        }
        Ok(())
    }

    fn needs_facts(&self) -> bool {
        self.wanted[Field::Size as usize..=Field::Created as usize].contains(&true)
    }

    fn place(&self, file: &Item) -> &Place {
        &self.places[file.folder as usize]
    }

    fn name(&self, file: &Item) -> &str {
        self.names[file.folder as usize].name(file.entry)
    }

    fn batch(&self, files: &[Item]) -> Result<Batch> {
        // Looked up in a loop of their own, the names' cache misses overlap.
        let mut files: Vec<_> = files.iter().map(|file| (file, self.name(file))).collect();
        let facts = match self.needs_facts() {
            true => self.facts(&mut files)?,
            false => Vec::new(),
        };
        let files = || files.iter().copied();
        let numbers = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        let fact = |pick: fn(&Facts) -> i64| numbers(facts.iter().map(pick).collect());
        let number = |(file, _): (&Item, _)| self.names[file.folder as usize].number(file.entry);
        let column = |(&(field, ..), &wanted): (&(Field, &str, Type), &bool)| match field {
            _ if !wanted => Batch::left_out(files().len()),
            Field::Path => {
                let bytes = files().map(|(file, name)| self.place(file).prefix.len() + name.len());
                let mut paths = StringBuilder::with_capacity(files().len(), bytes.sum());
                let mut path = String::new();
                for (file, name) in files() {
                    path.clone_from(&self.place(file).prefix);
                    path.push_str(name);
                    paths.append_value(&path);
                }
                Arc::new(paths.finish())
            }
            Field::Name => texts(files().map(|(_, name)| name)),
            Field::Stem => texts(files().map(|(_, name)| stem_and_extension(name).0)),
            Field::Extension => texts(files().map(|(_, name)| stem_and_extension(name).1)),
            Field::Folder => texts(files().map(|(file, _)| self.place(file).spelling())),
            Field::Size => fact(|facts| facts.size),
            Field::Modified => fact(|facts| file_time(facts.modified)),
            Field::Created => fact(|facts| file_time(facts.created.unwrap_or_default())),
            Field::Number => numbers(files().map(number).collect()),
        };
        let columns = FIELDS.iter().zip(&self.wanted).map(column).collect();
        Ok(Batch::new(files().len(), columns))
    }

    /// Drops the files that have gone since they were named.
    ///
    /// Name order is mostly the order in which files were made, and so that of their inodes on
    /// disk and in memory. The order of the folder itself would jump about.
    fn facts(&self, files: &mut Vec<(&Item, &str)>) -> Result<Vec<Facts>> {
        let (mut present, mut all) = (Vec::new(), Vec::with_capacity(files.len()));
        for neighbours in files.chunk_by(|a, b| a.0.folder == b.0.folder) {
            let place = self.place(neighbours[0].0);
            let folder = place.open()?;
            for &(file, name) in neighbours {
                let facts = match (place.change(name), &folder) {
                    (Some(Change::File(content)), _) => Facts::of(content),
                    (_, Some(folder)) if name.is_ascii() => folder.facts(Path::new(name)),
                    (_, Some(folder)) => folder.facts(&path_from_text(name)),
                    (_, None) => continue,
                };
                let blame = |error: Error| error.file(format_args!("{}{name}", place.prefix));
                let Some(facts) = unless_gone(facts).map_err(|error| blame(error.into()))? else {
                    continue;
                };
                if facts.created.is_none() && self.wanted[Field::Created as usize] {
                    let error = Error::new("its file system keeps no creation time");
                    return Err(blame(error.help("use `modified`, or a time in the name")));
                }
                present.push((file, name));
                all.push(facts);
            }
        }
        *files = present;
        Ok(all)
    }
}

fn texts<'a>(values: impl ExactSizeIterator<Item = &'a str> + Clone) -> ArrayRef {
    let bytes = values.clone().map(str::len).sum();
    let mut texts = StringBuilder::with_capacity(values.len(), bytes);
    values.for_each(|value| texts.append_value(value));
    Arc::new(texts.finish())
}
