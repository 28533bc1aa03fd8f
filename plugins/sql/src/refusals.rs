//! Finds the rows that a database refuses, and writes the others.
//!
//! Rows go in together under a savepoint. If they are refused, that is undone and fewer are
//! tried, until the row at fault is alone.

use feedmill_plugin_api::arrow::{UInt32Array, UInt64Array};
use feedmill_plugin_api::database::{Control, Session};
use feedmill_plugin_api::prelude::*;

/// The host counts its own savepoints from zero.
const SAVEPOINT: u32 = u32::MAX;

/// The error of `body`, if it failed and has been undone.
pub fn attempt(session: &dyn Session, body: impl FnOnce() -> Result<()>) -> Result<Option<Error>> {
    session.control(Control::Savepoint(SAVEPOINT))?;
    match body() {
        Ok(()) => session.control(Control::Release(SAVEPOINT)).map(|()| None),
        Err(error) => match session.control(Control::RollbackTo(SAVEPOINT)) {
            Ok(()) => Ok(Some(error)),
            Err(_) => Err(error),
        },
    }
}

/// `shape` with `rejects`, and with `refused` as its last output: whole rows, and the cause.
pub fn outputs(shape: Shape, input: &[Column]) -> Shape {
    let mut name = String::from("refusal");
    while find_column(input, &name).is_ok() {
        name += "_2";
    }
    // The rows of an empty file have no columns, and the host tells them by that.
    let cause = (!input.is_empty()).then(|| Column::new(name, Type::TEXT));
    let columns = input.iter().cloned().chain(cause).collect();
    shape.with_rejects().output("refused", columns)
}

/// Whether a stage reads one of those two outputs. If none does, a refusal fails the run.
pub fn are_read(wanted: &Wanted) -> bool {
    wanted.rejects || wanted.outputs.last() == Some(&true)
}

pub struct Sieve {
    pub session: Arc<dyn Session>,
    pub host: Host,
    pub input: Vec<Column>,
    pub wanted: Wanted,
}

impl Sieve {
    /// Calls `write` with parts of `batch`, sends on the rows that fail, and gives the others.
    pub fn pass(
        &self,
        batch: &Batch,
        write: &dyn Fn(&Batch) -> Result<()>,
        out: &mut dyn Outputs,
    ) -> Result<Batch> {
        let failures = sift(batch, |rows| {
            self.host.check_cancelled()?;
            attempt(&*self.session, || write(rows)).map_err(|error| match error.kind {
                ErrorKind::Failed if error.help.is_none() => {
                    error.help("the database has ended the transaction, so no row can be set aside")
                }
                _ => error,
            })
        })?;
        let refused = self.wanted.outputs.len() - 1;
        if self.wanted.outputs[refused] {
            let rows = UInt32Array::from_iter_values(failures.iter().map(|it| it.0 as u32));
            let cause = |error: &Error| match &error.column {
                Some(column) => format!("column `{column}`: {}", error.reason()),
                None => error.reason(),
            };
            let causes = Value::array(Type::TEXT, failures.iter().map(|it| cause(&it.1).into()))?;
            out.send(refused, batch.take(&rows)?.with_added(causes))?;
        }
        let mut taken = vec![true; batch.rows()];
        for (row, error) in failures {
            taken[row] = false;
            if self.wanted.rejects {
                out.reject(error.text(batch.row_text(&self.input, row)))?;
            }
        }
        batch.filter(&taken.into())
    }
}

/// The rows for which `attempt` gives an error, in order.
fn sift(
    batch: &Batch,
    mut attempt: impl FnMut(&Batch) -> Result<Option<Error>>,
) -> Result<Vec<(usize, Error)>> {
    // With the rows' numbers as their lines, an error tells where to cut.
    let numbers = (1..=batch.rows() as u64).map(|line| Origin::new(1, line).0);
    let numbered = batch
        .clone()
        .with_origins(UInt64Array::from_iter_values(numbers));
    let row_of = |error: &Error| Some(error.origin?.line().checked_sub(1)? as usize);
    let (mut failures, mut suspect) = (Vec::<(usize, Error)>::new(), None);
    let (mut start, mut size) = (0, batch.rows());
    while start < batch.rows() {
        size = if suspect == Some(start) {
            1
        } else {
            size.clamp(1, batch.rows() - start)
        };
        match attempt(&numbered.slice(start, size)) {
            Ok(None) => (start, size) = (start + size, size * 2),
            Ok(Some(error)) if error.kind == ErrorKind::Failed && !error.setup => {
                if size > 1 {
                    suspect = row_of(&error).filter(|row| (start..start + size).contains(row));
                    size = suspect.map_or(size / 2, |row| row - start);
                    continue;
                }
                // The next is likely to be about as far off as the last was.
                size = start - failures.last().map_or(0, |last| last.0);
                failures.push((start, error.at(batch.origin(start))));
                start += 1;
            }
            Ok(Some(error)) | Err(error) => {
                let origin = row_of(&error).and_then(|row| batch.origin(row));
                return Err(error.at(origin));
            }
        }
    }
    Ok(failures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_written_once_or_refused_whether_or_not_errors_name_their_row() {
        for (pattern, names_row) in (0..1u32 << 10).flat_map(|it| [(it, true), (it, false)]) {
            let is_bad = |row: &usize| pattern >> row & 1 == 1;
            let mut written = Vec::new();
            let failures = sift(&Batch::new(10, Vec::new()), |rows| {
                let first = rows.origin(0).unwrap().line() as usize - 1;
                let bad = (first..first + rows.rows()).find(is_bad);
                written.extend((first..first + rows.rows()).filter(|_| bad.is_none()));
                Ok(bad
                    .map(|row| Error::new("no").at(rows.origin(row - first).filter(|_| names_row))))
            });
            let refused: Vec<usize> = failures.unwrap().iter().map(|it| it.0).collect();
            assert_eq!((refused, written), (0..10).partition(is_bad));
        }
    }
}
