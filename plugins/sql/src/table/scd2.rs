//! `mode = "scd2"`, in SQL that every database takes.
//!
//! The staged rows that differ from the version before them are the changes. The first change of
//! a key ends its current version, and each change begins one. Keys that a load has several times
//! need window functions, so they are set apart and the rest stay cheap.

use feedmill_plugin_api::database::{ROW_NUMBER, Statement, insert};
use feedmill_plugin_api::prelude::*;

use super::dimension::{CURRENT, Dimension, ENDED, NO_END, NOW};
use super::target::{NEW, OLD, Target, alias, field, numbered};

impl Dimension {
    pub fn merge(&self, target: &Target, staging: &str, may_repeat: bool) -> Result<()> {
        let has_rows = |table: &str| {
            let count = target.number(Statement::new("SELECT COUNT(*) FROM ").table(table));
            count.map(|count| count > 0)
        };
        if may_repeat {
            target.with_staging(&target.columns, |repeated| {
                target.execute(target.copy(repeated).then(target.repeated(staging)))?;
                if !has_rows(repeated)? {
                    return Ok(());
                }
                let remove = (Statement::new("DELETE FROM ").table(staging))
                    .text(format!(" WHERE {ROW_NUMBER} IN (SELECT {ROW_NUMBER} FROM "))
                    .table(repeated)
                    .text(")");
                target.execute(remove)?;
                self.merge_repeated(target, repeated)
            })?;
        }
        let versions = self.versions(target, staging, false, None);
        self.write(target, &versions, self.now(1))
    }

    fn merge_repeated(&self, target: &Target, staging: &str) -> Result<()> {
        target.with_staging(&target.columns, |changes| {
            let find = target.copy(changes).then(self.changes(target, staging));
            target.session.execute(find, self.parameters(target, 0)?)?;
            let write = |times: Option<(&str, &Column)>, now| {
                self.write(target, &self.versions(target, changes, true, times), now)
            };
            let timed = self.from.as_ref().or(self.to.as_ref());
            match timed.filter(|_| self.given.is_none()) {
                None => write(None, self.now(1)),
                Some(column) => target.with_staging(std::slice::from_ref(column), |times| {
                    let now = self.fill_times(target, changes, times, column)?;
                    write(Some((times, column)), now)
                }),
            }
        })
    }

    /// The columns in which a change makes a version.
    fn tracked<'a>(&self, target: &'a Target) -> Vec<&'a Column> {
        let is_tracked = |column: &&Column| Some(&column.name) != self.given.as_ref();
        target.others().filter(is_tracked).collect()
    }

    /// ` AND` the table's row is the current version, and has the values of the staged row.
    fn unchanged(&self, target: &Target, tracked: &[&Column]) -> Statement {
        (Statement::new(" AND ").then(self.is_current(&alias(OLD))))
            .then(target.same_values(tracked, &|at| field(&alias(OLD), &tracked[at].name)))
    }

    /// ` FROM` the staged rows that differ from the row before them, or else from the table's.
    fn changes(&self, target: &Target, staging: &str) -> Statement {
        let tracked = self.tracked(target);
        let unchanged = self.unchanged(target, &tracked);
        let before = |at: usize| format!("feedmill_before_{at}");
        let lags = tracked.iter().enumerate().map(|(at, column)| {
            (Statement::new(", LAG(").name(&column.name).text(")"))
                .then(in_order(target))
                .text(format!(" AS {}", before(at)))
        });
        let rows = (Statement::new("(SELECT ").names(&numbered(&target.columns)))
            .text(", ROW_NUMBER()")
            .then(in_order(target))
            .text(" AS feedmill_version")
            .list("", lags)
            .text(" FROM ")
            .table(staging)
            .text(")");
        (target.unmatched(
            rows,
            unchanged.text(format!(" AND {NEW}.feedmill_version = 1")),
        ))
        .text(format!(" AND CASE WHEN {NEW}.feedmill_version > 1"))
        .then(target.same_values(&tracked, &|at| {
            Statement::new(format!("{NEW}.{}", before(at)))
        }))
        .text(" THEN 1 ELSE 0 END = 0")
    }

    /// Gives the nth change of a key in this load a time of its own, and gives the first time.
    fn fill_times(
        &self,
        target: &Target,
        changes: &str,
        times: &str,
        column: &Column,
    ) -> Result<i64> {
        let most = (Statement::new("SELECT MAX(n) FROM (SELECT COUNT(*) AS n FROM ")
            .table(changes))
        .text(" GROUP BY ")
        .then(target.key_names())
        .text(") counts");
        let most = target.number(most)?.max(1);
        let now = self.now(most);
        let each = (0..most).map(|n| self.time(now + n * self.step(), column.ty));
        let arrays = vec![
            Value::array(column.ty, each.collect::<Result<Vec<_>>>()?)?,
            Value::array(Type::BigInt, (1..=most).map(Value::Int))?,
        ];
        let (columns, rows) = (
            numbered(std::slice::from_ref(column)),
            Batch::new(most as usize, arrays),
        );
        insert(&*target.session, times, Table { columns, rows }).map(|()| now)
    }

    /// The changes, with how each ranks in its key from either end, and when it begins and ends.
    fn versions(
        &self,
        target: &Target,
        changes: &str,
        repeats: bool,
        times: Option<(&str, &Column)>,
    ) -> Versions {
        let new = alias(NEW);
        let begins = match (&self.given, times) {
            (Some(given), _) => field(&new, given),
            (None, Some((_, column))) => field(&alias(OLD), &column.name),
            (None, None) => Statement::default().parameter(NOW),
        };
        let mut rows = Statement::default().table(changes);
        if !repeats {
            return Versions {
                rows,
                begins,
                repeats,
            };
        }
        let names = numbered(&target.columns);
        rows = (Statement::new("(SELECT ").names(&names))
            .text(", ROW_NUMBER()")
            .then(in_order(target))
            .text(format!(" AS feedmill_version, LEAD({ROW_NUMBER})"))
            .then(in_order(target))
            .text(" AS feedmill_next")
            .list(
                "",
                self.given.iter().map(|given| {
                    (Statement::new(", LEAD(").name(given).text(")"))
                        .then(in_order(target))
                        .text(" AS feedmill_ends")
                }),
            )
            .text(" FROM ")
            .then(rows)
            .text(")");
        let Some((times, column)) = times else {
            return Versions {
                rows,
                begins,
                repeats,
            };
        };
        rows = (Statement::new(format!("(SELECT {NEW}.*, ")).then(begins))
            .text(" AS feedmill_begins, ")
            .then(field(&alias("feedmill_later"), &column.name))
            .text(" AS feedmill_ends FROM ")
            .then(rows)
            .text(format!(" {NEW} JOIN "))
            .table(times)
            .text(format!(
                " {OLD} ON {OLD}.{ROW_NUMBER} = {NEW}.feedmill_version LEFT JOIN "
            ))
            .table(times)
            .text(format!(
                " feedmill_later ON feedmill_later.{ROW_NUMBER} = {NEW}.feedmill_version + 1)"
            ));
        let begins = Statement::new(format!("{NEW}.feedmill_begins"));
        Versions {
            rows,
            begins,
            repeats,
        }
    }

    fn write(&self, target: &Target, versions: &Versions, now: i64) -> Result<()> {
        let Versions {
            rows,
            begins,
            repeats,
        } = versions;
        let parameters = self.parameters(target, now)?;
        let parameter = |at| Statement::default().parameter(at);
        let rows = Statement::new(" FROM ")
            .then(rows.clone())
            .text(format!(" {NEW}"));
        let tracked = self.tracked(target);
        let ended_by_first = |owner: &Statement| {
            target
                .same_key(owner)
                .text(" AND ")
                .then(self.is_current(owner))
                .then(match repeats {
                    true => Statement::new(format!(" AND {NEW}.feedmill_version = 1")),
                    false => target.differs(&tracked, owner),
                })
        };
        if let Some(given) = &self.given {
            let late = (Statement::new("SELECT ")
                .then(field(&alias(NEW), &target.key[0]))
                .text(", "))
            .then(begins.clone())
            .then(rows.clone())
            .text(" LEFT JOIN ")
            .table(&target.table)
            .text(format!(" {OLD} ON "))
            .then(ended_by_first(&alias(OLD)))
            .text(" WHERE ")
            .then(field(&alias(OLD), given))
            .text(" > ")
            .then(begins.clone());
            let late = match repeats {
                true => late
                    .text(format!(" OR {NEW}.feedmill_ends < "))
                    .then(begins.clone()),
                false => late,
            };
            refuse_any(target, late, parameters.clone(), given)?;
        }

        let set = |column: &Column, value: Statement| {
            Statement::default()
                .name(&column.name)
                .text(" = ")
                .then(value)
        };
        let ends = self.to.iter().map(|to| set(to, begins.clone()));
        let close = (Statement::new("UPDATE ").table(&target.table).text(" SET "))
            .list(
                ", ",
                ends.chain(self.current.iter().map(|c| set(c, parameter(ENDED)))),
            )
            .then(rows.clone())
            .text(" WHERE ")
            .then(ended_by_first(&target.itself()));
        target.session.execute(close, parameters.clone())?;

        let if_last = |last: Statement, earlier: Statement| match repeats {
            true => (Statement::new(format!("CASE WHEN {NEW}.feedmill_next IS NULL THEN "))
                .then(last))
            .text(" ELSE ")
            .then(earlier)
            .text(" END"),
            false => last,
        };
        let (mut columns, mut values) = (target.columns.clone(), target.fields());
        let mut add = |column: &Column, value: Statement| {
            columns.push(column.clone());
            values = std::mem::take(&mut values).text(", ").then(value);
        };
        if let Some(from) = self.from.as_ref().filter(|_| self.given.is_none()) {
            add(from, begins.clone());
        }
        if let Some(to) = &self.to {
            let no_end = if self.marks(target)?.no_end == Value::Null {
                Statement::new("NULL")
            } else {
                parameter(NO_END)
            };
            add(
                to,
                if_last(no_end, Statement::new(format!("{NEW}.feedmill_ends"))),
            );
        }
        if let Some(current) = &self.current {
            add(current, if_last(parameter(CURRENT), parameter(ENDED)));
        }
        let new_versions = match (repeats, &self.given) {
            (true, _) => rows,
            // A key that has changed has no current version by now …
            (false, None) => target.unmatched(versions.rows.clone(), self.unchanged(target, &[])),
            // … unless the rows ended it at a time that stands for no end.
            (false, Some(_)) => {
                target.unmatched(versions.rows.clone(), self.unchanged(target, &tracked))
            }
        };
        let select = Statement::new("SELECT ")
            .then(values)
            .then(new_versions)
            .text(format!(" ORDER BY {NEW}.{ROW_NUMBER}"));
        let count = (target.session).insert_from(&target.table, columns, select, parameters)?;
        self.host.tally("new versions", count);
        Ok(())
    }
}

/// The changes as a table to select from, under the alias [`NEW`].
struct Versions {
    rows: Statement,
    begins: Statement,
    /// The rows have `feedmill_version`, `feedmill_next` and, if there are times, `feedmill_ends`.
    /// Otherwise each has a key of its own, and those that change nothing are still among them.
    repeats: bool,
}

fn in_order(target: &Target) -> Statement {
    (Statement::new(" OVER (PARTITION BY ").then(target.key_names()))
        .text(format!(" ORDER BY {ROW_NUMBER})"))
}

/// Fails if `late` finds a key, and the time of a version that is out of order.
fn refuse_any(target: &Target, late: Statement, parameters: Table, given: &str) -> Result<()> {
    let mut cursor = target.session.query(late, parameters)?;
    let columns = cursor.columns();
    let Some(rows) = cursor.next()?.filter(|rows| rows.rows() > 0) else {
        return Ok(());
    };
    let found = Table { columns, rows };
    let message = format!(
        "the versions of `{}` {} go back in time",
        target.key[0],
        found.value(0, 0)
    );
    Err(Error::new(message)
        .column(given)
        .value(found.value(1, 0))
        .help(format!(
            "`sort` the rows by `{given}`, and load files oldest first"
        )))
}
