//! The server's errors in feedmill's words.

use std::error::Error as _;

use feedmill_plugin_api::{Error, ErrorKind};
use tokio_postgres::error::{DbError, Severity, SqlState};

pub fn explain(error: tokio_postgres::Error) -> Error {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refused(refusal),
        (None, _) if error.is_closed() => disconnected(),
        (None, Some(cause)) if is_of_the_network(cause) => {
            Error::of_kind(ErrorKind::Unavailable, format!("{error}: {cause}"))
        }
        (None, Some(cause)) => Error::new(format!("{error}: {cause}")),
        (None, None) => Error::new(error),
    }
}

pub fn disconnected() -> Error {
    Error::of_kind(
        ErrorKind::Unavailable,
        "the connection to PostgreSQL was lost",
    )
}

fn is_of_the_network(cause: &(dyn std::error::Error + 'static)) -> bool {
    let cause = cause.downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| cause.raw_os_error().is_some())
}

/// For SQL that a procedure made up, a name in a parameter, a `RAISE`, or a policy on rows.
fn may_come_from_values(refusal: &DbError) -> bool {
    let context = refusal.where_().unwrap_or_default();
    let is_made_up = context.contains(" EXECUTE") || context.contains("parameter $");
    is_made_up
        || matches!(
            refusal.routine(),
            Some("exec_stmt_raise" | "ExecWithCheckOptions")
        )
}

fn refused(refusal: &DbError) -> Error {
    let mut error = Error::new(match refusal.detail() {
        Some(detail) => format!("{} ({})", refusal.message(), detail.trim_end_matches('.')),
        None => refusal.message().to_owned(),
    });
    // No row is to blame for these, so none may be set aside for them.
    let passing = [
        SqlState::DISK_FULL,
        SqlState::OUT_OF_MEMORY,
        SqlState::IO_ERROR,
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::T_R_SERIALIZATION_FAILURE,
    ];
    if passing.contains(refusal.code())
        || matches!(
            refusal.parsed_severity(),
            Some(Severity::Fatal | Severity::Panic)
        )
    {
        error.kind = ErrorKind::Unavailable;
    }
    // Class 42 has the wrong names, the wrong syntax and the rights that are lacking.
    let shut = [
        SqlState::INVALID_SCHEMA_NAME,
        SqlState::READ_ONLY_SQL_TRANSACTION,
    ];
    error.setup = (refusal.code().code().starts_with("42") || shut.contains(refusal.code()))
        && !may_come_from_values(refusal);
    error.help = refusal.hint().map(str::to_owned);
    error.column = refusal.column().map(str::to_owned);
    error
}

/// The row, from 1, at which a `COPY` into `table` failed, and what the server says after it. The
/// context reads `COPY table, line 3, column n: "x"`, with the words in the server's language.
pub fn copy_place<'a>(context: &'a str, table: &str) -> Option<(u64, &'a str)> {
    let (_, rest) = context.split_once(&format!("COPY {table}"))?;
    let rest = &rest[rest.find(|c: char| c.is_ascii_digit())?..];
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    Some((rest[..rest.len() - after.len()].parse().ok()?, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_row_is_found_in_any_language_and_under_a_trigger() {
        let context = "PL/pgSQL function f() line 9 at RAISE\nCOPY t2, Zeile 31, Spalte n";
        assert_eq!(copy_place(context, "t2"), Some((31, ", Spalte n")));
        assert_eq!(copy_place("SQL statement \"SELECT 1\"", "t2"), None);
    }
}
