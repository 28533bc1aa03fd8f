//! A folder's files, as the items that the `files` enumerator gives.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::SystemTime;

use cap_std::fs::Metadata;
use feedmill_plugin_api::names::{
    ASIDE_SUFFIX, is_hidden, natural_key, path_to_text, stem_and_extension,
};
use feedmill_plugin_api::text::{file_time, ticks_from_system};
use feedmill_plugin_api::{Batch, Column, Result, Table, Type, Value};

pub struct Facts {
    size: i64,
    modified: Option<SystemTime>,
    created: Option<SystemTime>,
}

impl Facts {
    pub fn made(size: usize, time: SystemTime) -> Self {
        Self {
            size: size as i64,
            modified: Some(time),
            created: Some(time),
        }
    }
}

impl From<&Metadata> for Facts {
    fn from(facts: &Metadata) -> Self {
        Self {
            size: facts.len() as i64,
            modified: facts.modified().ok().map(|time| time.into_std()),
            created: facts.created().ok().map(|time| time.into_std()),
        }
    }
}

fn time(time: Option<SystemTime>) -> Value<'static> {
    time.map_or(Value::Null, |time| {
        Value::TimestampTz(file_time(ticks_from_system(time)))
    })
}

/// In natural order, and without hidden files or those that a run is writing.
pub fn items(folder: &str, files: BTreeMap<OsString, Facts>) -> Result<Table> {
    let mut files: Vec<_> = files.iter().map(|(n, f)| (path_to_text(n), f)).collect();
    files.retain(|(name, _)| !is_hidden(name) && !name.ends_with(ASIDE_SUFFIX));
    files.sort_by_cached_key(|(name, _)| {
        let mut key = Vec::new();
        natural_key(name.as_bytes(), &mut key);
        key
    });
    let prefix = match folder {
        "" | "." => String::new(),
        _ if folder.ends_with(['/', '\\']) => folder.to_owned(),
        _ => format!("{folder}/"),
    };
    type Field<'a> = &'a dyn for<'n> Fn(&'n str, &Facts) -> Value<'n>;
    let fields: [(&str, Type, Field); 8] = [
        ("path", Type::TEXT, &|name, _| {
            format!("{prefix}{name}").into()
        }),
        ("name", Type::TEXT, &|name, _| name.into()),
        ("stem", Type::TEXT, &|name, _| {
            stem_and_extension(name).0.into()
        }),
        ("extension", Type::TEXT, &|name, _| {
            stem_and_extension(name).1.into()
        }),
        ("folder", Type::TEXT, &|_, _| folder.to_owned().into()),
        ("size", Type::BigInt, &|_, facts| facts.size.into()),
        ("modified", Type::TimestampTz, &|_, facts| {
            time(facts.modified)
        }),
        ("created", Type::TimestampTz, &|_, facts| {
            time(facts.created)
        }),
    ];
    let array = |(_, ty, field): &(&str, Type, Field)| {
        Value::array(*ty, files.iter().map(|(name, facts)| field(name, facts)))
    };
    let arrays = fields.iter().map(array).collect::<Result<_>>()?;
    Ok(Table {
        columns: fields.map(|(name, ty, _)| Column::new(name, ty)).into(),
        rows: Batch::new(files.len(), arrays),
    })
}
