//! What can be told of SQL in any dialect from its words alone.

use std::sync::LazyLock;

use regex::Regex;

use crate::Done;
use crate::document::plain;

/// A comment, a string, a quoted name, a word or one other character.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\[[^\]]*\]|[\w@#]+|\$\{|."#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn pieces(sql: &str) -> impl Iterator<Item = &str> {
    PIECE.find_iter(sql).map(|piece| piece.as_str())
}

/// The same, with a string in one piece whatever quotes it holds, and with its `N`.
pub fn joined_pieces(sql: &str) -> Vec<String> {
    let mut joined = Vec::<String>::new();
    for piece in pieces(sql) {
        let goes_on = |it: &&mut String| it.ends_with('\'') || it.eq_ignore_ascii_case("n");
        match joined.last_mut().filter(goes_on) {
            Some(before) if piece.starts_with('\'') => *before += piece,
            _ => joined.push(piece.to_owned()),
        }
    }
    joined
}

/// Without spaces and comments.
fn code(sql: &str) -> impl Iterator<Item = &str> {
    pieces(sql).filter(|it| !it.trim().is_empty() && !it.starts_with("--") && !it.starts_with("/*"))
}

/// In capitals, without spaces and comments.
pub fn words(sql: &str) -> Vec<String> {
    code(sql).map(str::to_uppercase).collect()
}

/// The SQL with `?` for each use of a parameter, and the number of each in `names`. One with
/// no name, or a number for a name, goes by position.
pub fn positional(sql: &str, names: &[&str]) -> Done<(String, Vec<usize>)> {
    let (mut text, mut values) = (String::new(), Vec::new());
    let mut unnamed =
        (0..names.len()).filter(|at| names[*at].is_empty() || names[*at].parse::<u32>().is_ok());
    let is_call = words(sql).first().is_some_and(|it| it.starts_with("EXEC"));
    let all: Vec<&str> = pieces(sql).collect();
    for (at, piece) in all.iter().enumerate() {
        // In `EXEC load @day = @day`, the first is the procedure's own name for it.
        let is_label =
            || is_call && all[at + 1..].iter().find(|it| !it.trim().is_empty()) == Some(&"=");
        let parameter = match piece.strip_prefix('@') {
            Some(name) => names
                .iter()
                .position(|it| !name.is_empty() && it.eq_ignore_ascii_case(name) && !is_label()),
            None if *piece == "?" => {
                Some(unnamed.next().ok_or("give each `?` of this SQL a value")?)
            }
            None => None,
        };
        values.extend(parameter);
        text += if parameter.is_some() { "?" } else { piece };
    }
    Ok((text, values))
}

/// The SQL with `?` for each `?0`, `?1`, …, and those numbers.
pub fn unnumbered(sql: &str) -> (String, Vec<usize>) {
    let (mut text, mut numbers, mut before) = (String::new(), Vec::new(), "");
    for piece in pieces(sql) {
        match piece.parse() {
            Ok(number) if before == "?" => numbers.push(number),
            _ => text += piece,
        }
        before = piece;
    }
    (text, numbers)
}

/// The databases that it changes to, each time.
pub fn uses(sql: &str) -> Vec<String> {
    let all: Vec<&str> = code(sql).collect();
    let named = all
        .windows(2)
        .filter(|it| it[0].eq_ignore_ascii_case("use") && !it[1].eq_ignore_ascii_case("hint"));
    named
        .map(|it| super::names::parts(it[1]).concat())
        .collect()
}

pub fn filled(sql: &str, values: &[String]) -> String {
    let mut values = values.iter();
    let fill = |piece: &str| match piece {
        "?" => values.next().cloned().unwrap_or_default(),
        _ => plain(piece),
    };
    pieces(sql).map(fill).collect()
}

/// OLE DB lets a procedure's name stand alone.
pub fn with_exec(sql: String) -> Done<String> {
    const STATEMENTS: &str = "ALTER BACKUP BEGIN BULK CHECKPOINT COMMIT CREATE DBCC DECLARE DELETE DENY DISABLE DROP ENABLE EXEC \
        EXECUTE GO GRANT IF INSERT MERGE PRINT RAISERROR RESTORE RETURN REVOKE ROLLBACK SELECT SET THROW TRUNCATE UPDATE USE WAITFOR WHILE WITH ( ;";
    match words(&sql).first().map(String::as_str) {
        Some("{") => Err("write this ODBC call with EXEC".into()),
        Some(first) if !STATEMENTS.split(' ').any(|it| it == first) => Ok(format!("EXEC {sql}")),
        _ => Ok(sql),
    }
}

pub fn has_batches(sql: &str) -> bool {
    sql.lines()
        .any(|line| line.trim().eq_ignore_ascii_case("go"))
}

/// Whether a password is given as text, as against a column that is called so.
pub fn holds_password(sql: &str) -> bool {
    let words = words(sql);
    let given = |it: &[String]| {
        it[0] == "PASSWORD" && it[1] == "=" && (it[2].starts_with('\'') || it[2] == "N")
    };
    words.windows(3).any(given)
        || words
            .iter()
            .any(|it| it.starts_with(['\'', '-']) && crate::secrets::holds_password(it))
}

/// Whether it must run outside the run's transaction.
pub fn needs_no_transaction(sql: &str) -> Done<bool> {
    let words = words(sql);
    let has = |word: &str| words.iter().any(|it| it == word);
    let pair = |first: &[&str], second: &str| {
        words
            .windows(2)
            .any(|it| first.contains(&&*it[0]) && it[1].starts_with(second))
    };
    if pair(&["BEGIN"], "TRAN") != (has("COMMIT") || has("ROLLBACK")) {
        return Err("drop this half of a transaction, since the whole run is one".into());
    }
    Ok(has("ROLLBACK")
        || pair(
            &["CREATE", "ALTER", "DROP", "BACKUP", "RESTORE"],
            "DATABASE",
        )
        || pair(&["BACKUP", "RESTORE"], "LOG"))
}
