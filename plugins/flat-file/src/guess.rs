//! Works out how to read delimited files, from all of their data.

use std::sync::{Arc, Mutex};

use feedmill_fields::header::Names;
use feedmill_fields::{ColumnSpec, Profile, Profiler, Verdict, not_text};
use feedmill_plugin_api::config::Config;
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::stage::lock;
use feedmill_plugin_api::{Column, Error, Origin, Result, Type};
use serde_json::{Map, Value};

use crate::delimited::Ragged;
use crate::header::Headed;
use crate::keys;
use crate::read::Part;
use crate::sheet::Sheet;

/// A stage that reads some files.
pub struct Guess {
    /// What follows `use`.
    pub reader: &'static str,
    /// Its keys, but for `path` and `columns`.
    pub keys: Map<String, Value>,
    pub columns: Vec<Verdict>,
}

impl Guess {
    /// The last row, if it seems to add up the others.
    pub fn total(&self) -> Option<Origin> {
        self.columns.first()?.total.map(Origin)
    }
}

/// What some of the parts have shown.
struct Findings {
    profiles: Vec<Profile>,
    fewest_fields: usize,
}

/// Opens file number `at`, whose origin must be that of input `at + 1`.
pub type Open<'a> = &'a (dyn Fn(usize) -> Result<Arc<dyn Input>> + Sync);

/// `keys` are those of `ragged` that are known already, and `required` among them says that rows
/// are ragged.
pub fn guess(
    files: usize,
    open: Open,
    mut keys: Map<String, Value>,
    threads: usize,
) -> Result<Guess> {
    let json = Value::from(keys.clone()).to_string();
    let given: Ragged = Config {
        json,
        tables: Vec::new(),
    }
    .read()?;
    let spelling = given.spelling(None);
    let mut options = given.options();
    options.required = given.required;
    let sniffed = |options: &crate::delimited::Options| {
        let mut tables = (0..files).map(|at| options.sniff(open(at)?));
        let table = tables.find_map(Result::transpose);
        table.unwrap_or_else(|| {
            Err(Error::new("there are no rows to guess from").at(Origin::new(1, 0)))
        })
    };
    let mut table = sniffed(&options)?;
    let headless = given.header.is_none() && table.starts_with_data;
    if headless || table.has_short_rows {
        options.header &= !headless;
        options.required = options.required.or(table.has_short_rows.then_some(1));
        table = sniffed(&options)?;
    }

    let delimiter = String::from_utf8_lossy(&table.dialect.delimiter).into_owned();
    let mut dialects = options.dialects()?;
    dialects.retain(|dialect| dialect.delimiter == table.dialect.delimiter);
    dialects.resize(1, table.dialect);
    let columns: Vec<ColumnSpec> = (table.names.iter())
        .map(|name| Column::new(name, Type::TEXT).into())
        .collect();
    let names = Names::new(columns.iter().map(|spec| &spec.column), false);
    let format = Headed::new(dialects, names, options.header, options.required);
    let outputs = vec![(String::new(), keys::parsers(&columns, &spelling)?)];
    let reader = Arc::new(options.keys.reader(format, outputs)?.0);

    let profiler = Profiler::new(&spelling)?;
    let parts = Mutex::new(Some(reader.parts((0..files).map(open)).enumerate()));
    let work = || {
        let mut findings = Findings {
            profiles: vec![Profile::default(); columns.len()],
            fewest_fields: columns.len(),
        };
        loop {
            let Some((number, part)) = lock(&parts).as_mut().and_then(Iterator::next) else {
                return Ok(findings);
            };
            if let Err(error) = part.and_then(|part| findings.add(part, &profiler, &table.names)) {
                *lock(&parts) = None;
                return Err((number, error));
            }
        }
    };
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut results = vec![work()];
        let joined = others.into_iter().map(|thread| thread.join());
        results.extend(
            joined.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        );
        results
    });
    results.sort_by_key(|result| {
        result
            .as_ref()
            .err()
            .map_or(usize::MAX, |(number, _)| *number)
    });
    let (mut profiles, mut required) = (vec![Profile::default(); columns.len()], columns.len());
    for result in results {
        let findings = result.map_err(|(_, error)| error)?;
        required = required.min(findings.fewest_fields);
        (profiles.iter_mut().zip(findings.profiles)).for_each(|(all, some)| all.merge(some));
    }

    keys.insert("delimiter".into(), delimiter.into());
    if !options.header {
        keys.insert("header".into(), false.into());
    }
    if options.required.is_some() {
        keys.insert("required".into(), required.into());
    }
    let verdict = |(profile, name): (Profile, &String)| profile.verdict(name).beside(&spelling);
    Ok(Guess {
        reader: if options.required.is_some() {
            "ragged"
        } else {
            "delimited"
        },
        keys,
        columns: profiles
            .into_iter()
            .zip(&table.names)
            .map(verdict)
            .collect(),
    })
}

impl Findings {
    fn add(
        &mut self,
        Part { buffer, shares }: Part,
        profiler: &Profiler,
        names: &[String],
    ) -> Result<()> {
        let mut sheet = Sheet::new(buffer, shares.iter().map(|share| &share.piece), false);
        if let Some(error) = sheet.damaged.drain(..).next() {
            return Err(error);
        }
        self.fewest_fields = self.fewest_fields.min(sheet.outputs[0].fewest_fields());
        let origins = std::mem::take(&mut sheet.outputs[0].origins);
        if !sheet.is_utf8() {
            let first_bad = |column| {
                let fields = sheet.column(0, column);
                let row =
                    (0..origins.len()).find(|row| str::from_utf8(fields.get(*row)).is_err())?;
                Some((
                    row,
                    column,
                    String::from_utf8_lossy(fields.get(row)).into_owned(),
                ))
            };
            if let Some((row, column, value)) = (0..names.len()).filter_map(first_bad).min() {
                return Err(not_text()
                    .at(Origin(origins[row]))
                    .column(&names[column])
                    .value(value));
            }
        }
        for (column, profile) in self.profiles.iter_mut().enumerate() {
            // The first column may end in the label of a total.
            if column == 0 || !profile.is_text() {
                profiler.observe(profile, sheet.column(0, column), &origins);
            }
        }
        Ok(())
    }
}
