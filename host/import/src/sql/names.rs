//! Names of tables and columns, as the target database has them.

use super::Target;
use crate::types::spelled;

/// The parts of `[db].[schema].[table]`, without their quotes.
pub fn parts(name: &str) -> Vec<String> {
    let (mut parts, mut part, mut closer) = (Vec::new(), String::new(), None);
    let mut letters = name.trim().chars().peekable();
    while let Some(letter) = letters.next() {
        match (closer, letter) {
            (None, '.') => parts.push(std::mem::take(&mut part)),
            (None, '[') => closer = Some(']'),
            (None, '"' | '`') => closer = Some(letter),
            (Some(wanted), _) if wanted == letter && letters.next_if_eq(&letter).is_none() => {
                closer = None
            }
            _ => part.push(letter),
        }
    }
    parts.push(part);
    parts
}

/// SQLite has no schemas, and `dbo` is what the others' default schema stands for.
pub fn table(parts: &[String], target: Target) -> Vec<String> {
    let own = &parts[parts.len().saturating_sub(2)..];
    let own = match own {
        [schema, _] if schema.is_empty() || schema.eq_ignore_ascii_case("dbo") => &own[1..],
        _ => own,
    };
    match target {
        Target::SqlServer | Target::Native => parts.to_vec(),
        Target::Sqlite => vec![own.join("_")],
        Target::Postgres => own.iter().map(|part| part.to_lowercase()).collect(),
    }
}

/// What is the same for all spellings of a name.
pub fn key(parts: &[String]) -> String {
    parts.join(".").to_lowercase()
}

/// For the key `table`.
pub fn for_key(parts: &[String]) -> String {
    let part = |part: &String| {
        if part.is_empty() {
            String::new()
        } else {
            spelled(part)
        }
    };
    parts.iter().map(part).collect::<Vec<_>>().join(".")
}

/// PostgreSQL gets names in lower case, so that SQL finds them with or without quotes.
pub fn quoted(name: &str, target: Target) -> String {
    match target {
        _ if name.is_empty() => String::new(),
        Target::SqlServer => crate::types::bracketed(name),
        Target::Sqlite | Target::Native => format!("\"{}\"", name.replace('"', "\"\"")),
        Target::Postgres => format!("\"{}\"", name.to_lowercase().replace('"', "\"\"")),
    }
}

pub fn for_sql(parts: &[String], target: Target) -> String {
    parts
        .iter()
        .map(|part| quoted(part, target))
        .collect::<Vec<_>>()
        .join(".")
}
