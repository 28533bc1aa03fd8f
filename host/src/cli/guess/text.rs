//! A guess, as the text of a pipeline.

use std::fmt::Write;

use feedmill_fields::{ColumnSpec, Doubt, Verdict};
use feedmill_flat_file::Guess;
use feedmill_plugin_api::Origin;
use serde_json::Value;

/// Text as a TOML string in which nothing is expanded.
pub fn literal(text: &str) -> String {
    // JSON's escapes are TOML's too, but JSON leaves DEL as it is.
    Value::from(text.replace("${", "$${"))
        .to_string()
        .replace('\x7f', "\\u007f")
}

pub fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) => literal(text),
        Value::Array(values) => format!(
            "[{}]",
            values.iter().map(spelled).collect::<Vec<_>>().join(", ")
        ),
        other => other.to_string(),
    }
}

fn column(spec: &ColumnSpec) -> String {
    let keys = [
        ("format", spec.format.clone().into()),
        ("decimal", spec.decimal.clone().into()),
        ("null", spec.null.clone().into()),
    ];
    let keys = keys
        .iter()
        .filter(|(_, value): &&(_, Value)| !value.is_null());
    let keys: String = keys
        .map(|(key, value)| format!(", {key} = {}", spelled(value)))
        .collect();
    match keys.is_empty() {
        true => literal(&spec.column.to_string()),
        false => format!(
            "{{ name = {}, type = \"{}\"{keys} }}",
            literal(&spec.column.name),
            spec.column.ty
        ),
    }
}

/// Why a column was left as text, and the key and values that would settle it.
pub fn settling(doubt: &Doubt) -> (&'static str, &'static str, [String; 2]) {
    if doubt.ty.is_number() {
        return (
            "the comma may be a decimal mark or a thousands separator",
            "decimal",
            [",".into(), ".".into()],
        );
    }
    let mark = doubt
        .value
        .chars()
        .find(|it| "/.-".contains(*it))
        .unwrap_or('/');
    let formats = [format!("%d{mark}%m{mark}%Y"), format!("%m{mark}%d{mark}%Y")];
    (
        "the day or the month may come first",
        "date_format",
        formats,
    )
}

/// A reader's stage, given its `path` in TOML.
pub fn stage(guess: &Guess, path: &str) -> String {
    let mut text = format!("[[task.flow]]\nuse = \"{}\"\npath = {path}\n", guess.reader);
    for (key, value) in &guess.keys {
        let _ = writeln!(text, "{key} = {}", spelled(value));
    }
    if guess.columns.is_empty() {
        return text;
    }
    if let Some(line) = guess.total().map(Origin::line) {
        let _ = writeln!(
            text,
            "# Line {line} looks like a total. To pass over it, guess with --skip-last 1."
        );
    }
    text.push_str("columns = [\n");
    for Verdict { spec, doubt, .. } in &guess.columns {
        if let Some(doubt) = doubt {
            let (why, key, [one, other]) = settling(doubt);
            let _ = writeln!(text, "    # Left as text: in {:?}, {why}.", doubt.value);
            let _ = writeln!(
                text,
                "    # To read it as {}, set {key} to \"{one}\" or \"{other}\".",
                doubt.ty
            );
        }
        let _ = writeln!(text, "    {},", column(spec));
    }
    text + "]\n"
}
