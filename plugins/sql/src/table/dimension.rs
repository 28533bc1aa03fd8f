//! The history columns of a type 2 dimension, and the values that go in them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use feedmill_plugin_api::database::{NewTable, Statement, TableColumn};
use feedmill_plugin_api::host::time_zone;
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::text::{self, TICKS_PER_DAY, TICKS_PER_SECOND};

use super::fit::{self, Fit};
use super::marks::Marks;
use super::staging::Merge;
use super::target::{Target, field};
use super::{Mode, TableStage};

const MICROSECOND: i64 = TICKS_PER_SECOND / 1_000_000;
const KEYS: [&str; 3] = ["valid_from", "valid_to", "is_current"];

/// The latest time given to a version, so that those of the next load come after it.
static LATEST: AtomicI64 = AtomicI64::new(0);

/// The columns that keep the history, as the pipeline names them.
pub struct History {
    /// For each of [`KEYS`]: the column, and whether the pipeline named it.
    names: [(String, bool); 3],
    /// The position and type of the rows' own `valid_from`.
    given: Option<(usize, Type)>,
    /// Found at the first merge, for all the items of a loop.
    marks: Arc<OnceLock<Marks>>,
}

impl History {
    pub fn new(config: &TableStage, columns: &[Column], key: &[usize]) -> Result<Option<Self>> {
        let stated = [&config.valid_from, &config.valid_to, &config.is_current];
        if config.mode != Mode::Scd2 {
            return match stated.iter().position(|name| name.is_some()) {
                Some(at) => Err(Error::new("this key is for `mode = \"scd2\"`").key(KEYS[at])),
                None => Ok(None),
            };
        }
        let names = [0, 1, 2].map(|at| {
            (
                stated[at].clone().unwrap_or(KEYS[at].into()),
                stated[at].is_some(),
            )
        });
        let position = |at: usize| find_column(columns, &names[at].0).ok();
        if let Some(at) = [1, 2].into_iter().find(|&at| position(at).is_some()) {
            let error = Error::new(format!(
                "`scd2` keeps `{}` itself, and the rows have it too",
                names[at].0
            ));
            let help = format!(
                "leave it out with `select`, or name another column with `{}`",
                KEYS[at]
            );
            return Err(error.key("mode").help(help));
        }
        if position(0).is_some_and(|at| key.contains(&at)) {
            let error = Error::new(format!(
                "`{}` tells versions apart, so it is no part of the key",
                names[0].0
            ));
            return Err(error.key("key"));
        }
        let given = position(0).map(|at| (at, columns[at].ty));
        Ok(Some(Self {
            names,
            given,
            marks: Arc::default(),
        }))
    }

    pub fn add_to(&self, table: &mut NewTable) {
        let [(from, _), (to, _), (current, _)] = &self.names;
        let (at, ty) = self
            .given
            .unwrap_or((table.columns.len(), Type::TimestampTz));
        if self.given.is_none() {
            table.columns.push(Column::new(from, ty));
        }
        table.key.push(table.columns[at].name.clone());
        table.columns.push(Column::new(to, ty));
        table
            .columns
            .push(Column::new(current, Type::Bool).not_null());
    }

    /// The merge into a table with the columns `known`, which need not have all three.
    pub fn fit(
        &self,
        table: &str,
        known: &[TableColumn],
        fit: &mut Fit,
        host: &Host,
    ) -> Result<Arc<Merge>> {
        let column =
            |at: usize, loose: Type| match (fit::find(known, &self.names[at].0), &self.names[at]) {
                (Some(found), _) => {
                    let mut found = found.clone();
                    found.column.ty = if found.any_type {
                        loose
                    } else {
                        found.column.ty
                    };
                    Ok(Some(found))
                }
                (None, (_, false)) => Ok(None),
                (None, (name, true)) => {
                    let error = Error::unknown(
                        "column",
                        name,
                        known.iter().map(|c| c.column.name.as_str()),
                    );
                    Err(error
                        .during(format!("in the table `{table}`"))
                        .key(KEYS[at]))
                }
            };
        let time = self.given.map_or(Type::TimestampTz, |(_, ty)| ty);
        let (from, to) = (column(0, time)?, column(1, time)?);
        let current = column(2, Type::Bool)?.map(|found| found.column);
        if to.is_none() && current.is_none() {
            let error = Error::new(format!(
                "the table `{table}` has neither `valid_to` nor `is_current`"
            ));
            return Err(error
                .help("name its columns with the keys `valid_from`, `valid_to` and `is_current`"));
        }
        let resolution = |found: &TableColumn| match found.column.ty {
            Type::Date => TICKS_PER_DAY,
            _ => found.resolution,
        };
        let dimension = Dimension {
            host: host.clone(),
            marks: self.marks.clone(),
            given: self.given.and_then(|(at, _)| fit.require(&[at]).pop()),
            resolution: from
                .iter()
                .chain(&to)
                .map(resolution)
                .fold(MICROSECOND, i64::max),
            from: from.map(|found| found.column),
            to: to.map(|found| found.column),
            current,
        };
        Ok(Arc::new(move |target, staging, may_repeat| {
            dimension.merge(target, staging, may_repeat)
        }))
    }
}

/// Those of the columns that a table has.
pub struct Dimension {
    pub host: Host,
    pub from: Option<Column>,
    pub to: Option<Column>,
    pub current: Option<Column>,
    /// The name of `from`, if the rows bring its values.
    pub given: Option<String>,
    pub resolution: i64,
    marks: Arc<OnceLock<Marks>>,
}

/// The columns of [`Dimension::parameters`].
pub const CURRENT: usize = 0;
pub const ENDED: usize = 1;
pub const NO_END: usize = 2;
pub const NOW: usize = 3;
const OPEN_FROM: usize = 4;

impl Dimension {
    pub fn is_current(&self, owner: &Statement) -> Statement {
        match (&self.current, &self.to) {
            (Some(current), _) => field(owner, &current.name).text(" = ").parameter(CURRENT),
            (None, Some(to)) => (Statement::new("(").then(field(owner, &to.name)))
                .text(" IS NULL OR ")
                .then(field(owner, &to.name))
                .text(" >= ")
                .parameter(OPEN_FROM)
                .text(")"),
            (None, None) => Statement::new("1 = 1"),
        }
    }

    /// The ticks between the versions of one key in one load. A column too coarse for that to
    /// stay near the true time gives them all the same.
    pub fn step(&self) -> i64 {
        if self.resolution <= TICKS_PER_SECOND / 100 {
            self.resolution
        } else {
            0
        }
    }

    /// The time of the first of `versions` in a row.
    pub fn now(&self, versions: i64) -> i64 {
        let now = text::ticks_from_system(SystemTime::now());
        let step = self.step();
        if step == 0 {
            return now;
        }
        let first = |latest: i64| (now.max(latest + step) / step) * step;
        let latest = LATEST.fetch_update(Relaxed, Relaxed, |latest| {
            Some(first(latest) + (versions - 1) * step)
        });
        first(latest.unwrap_or(now))
    }

    /// An instant, for a column of type `ty`. One with no zone has the pipeline's wall clock.
    pub fn time(&self, mut ticks: i64, ty: Type) -> Result<Value<'static>> {
        let whole = |ticks: i64| ticks - ticks.rem_euclid(self.resolution);
        if !matches!(ty, Type::Timestamp | Type::Date) {
            return Value::TimestampTz(whole(ticks)).convert(ty);
        }
        let instant = jiff::Timestamp::from_second(ticks / TICKS_PER_SECOND).map_err(Error::new)?;
        let offset = time_zone(&self.host.settings())?.to_offset(instant);
        ticks += i64::from(offset.seconds()) * TICKS_PER_SECOND;
        Value::Timestamp(whole(ticks)).convert(ty)
    }

    pub fn marks(&self, target: &Target) -> Result<&Marks> {
        if let Some(marks) = self.marks.get() {
            return Ok(marks);
        }
        let marks = Marks::of(target, self.to.as_ref(), self.current.as_ref())?;
        Ok(self.marks.get_or_init(|| marks))
    }

    pub fn parameters(&self, target: &Target, now: i64) -> Result<Table> {
        let marks = self.marks(target)?;
        let flag = self.current.as_ref().map_or(Type::Bool, |c| c.ty);
        let timed = self.to.as_ref().or(self.from.as_ref());
        let time = timed.map_or(Type::TimestampTz, |column| column.ty);
        let end = self.to.as_ref().map_or(Type::TimestampTz, |to| to.ty);
        let now = if self.given.is_some() {
            Ok(Value::Null)
        } else {
            self.time(now, time)
        };
        let now = now.map_err(|error| error.column(timed.map_or("", |c| &c.name)))?;
        let values = [
            (flag, marks.flags[0].clone()),
            (flag, marks.flags[1].clone()),
            (end, marks.no_end.clone()),
            (time, now),
            (end, marks.open_from.clone()),
        ];
        let columns = values.iter().map(|(ty, _)| Column::new("", *ty)).collect();
        let arrays = values
            .into_iter()
            .map(|(ty, value)| Value::array(ty, [value]));
        let rows = Batch::new(1, arrays.collect::<Result<_>>()?);
        Ok(Table { columns, rows })
    }
}
