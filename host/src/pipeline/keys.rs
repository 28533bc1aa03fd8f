//! The keys that the host itself takes, as JSON Schemas, for editors and the reference.

use feedmill_plugin_api::Kind;
use serde_json::{Map, Value as Json, json};

use crate::run::choose;

/// Each key with its schema.
pub type Keys = Map<String, Json>;

fn keys<const N: usize>(keys: [(&str, Json, &str); N]) -> Keys {
    let key = |(name, mut schema, about): (&str, Json, &str)| {
        schema["description"] = about.into();
        (name.to_owned(), schema)
    };
    keys.into_iter().map(key).collect()
}

fn text() -> Json {
    json!({ "type": "string" })
}

fn texts() -> Json {
    json!({ "anyOf": [text(), { "type": "array", "items": text() }] })
}

fn expression() -> Json {
    json!({ "type": "string", "format": "expression" })
}

/// The first is the default.
fn words(words: &[&str]) -> Json {
    json!({ "type": "string", "enum": words, "default": words[0] })
}

fn table() -> Json {
    json!({ "type": "object" })
}

fn table_of_text() -> Json {
    json!({ "type": "object", "additionalProperties": text() })
}

fn tables() -> Json {
    json!({ "type": "array", "items": table(), "minItems": 1 })
}

#[rustfmt::skip]
pub fn top() -> Keys {
    keys([
        ("params", table(), "Values that `--set name=value` may override. The default gives the type."),
        ("variables", table(), "Values that tasks may change."),
        ("computed", table_of_text(), "Expressions that are worked out anew wherever their names are used."),
        ("connections", table_of_text(), "A name for each database URL."),
        ("paths", table_of_text(), "Rewrites the start of any path."),
        ("plugins", texts(), "Shared libraries and `.wasm` files to load plugins from."),
        ("timezone", text(), "Such as `Europe/Berlin`. By default the machine's."),
        ("task", tables(), "The tasks, which run in order."),
    ])
}

#[rustfmt::skip]
pub fn task() -> Keys {
    keys([
        ("name", text(), "Its name, for messages and `--task`."),
        ("use", text(), "The plugin that is its body."),
        ("flow", tables(), "The stages that are its body."),
        ("task", tables(), "The tasks that are its body."),
        ("foreach", table(), "Runs the body for each item of this enumerator or source."),
        ("as", text(), "What to call the item, if not `item`."),
        ("while", expression(), "Repeats the body while this is true."),
        ("when", expression(), "Skips the task unless this is true."),
        ("on", words(&["success", "failure", "always"]), "Runs given how the earlier tasks beside it ended."),
        ("on_error", words(&["stop", "continue"]), "Whether a loop goes on after a failed item."),
        ("once", json!({ "type": ["boolean", "string"] }), "Skips items that an earlier run committed. Text is a label to file them under."),
        ("changed", words(&["fail", "skip", "load"]), "Under `once`: what to do with a known name that has new content."),
        ("ledger", json!({ "type": "string", "format": "connection" }), "Under `once`: the connection that keeps the ledger."),
        ("commit", json!({ "type": "boolean", "default": false }), "Commits after this task."),
    ])
}

/// The top, a task and a stage all take it.
#[rustfmt::skip]
pub fn todo() -> Keys {
    keys([("todo", texts(), "What is not finished here. `check` and `run` refuse the pipeline until it is deleted.")])
}

/// The schema of `use = "pipeline"`, which is the host's own.
#[rustfmt::skip]
pub fn pipeline_task() -> Json {
    json!({
        "description": "Runs another pipeline, inside this run's transactions.",
        "properties": keys([
            ("path", text(), "Its file."),
            ("params", table(), "Values for its params."),
        ]),
        "required": ["path"],
    })
}

#[rustfmt::skip]
pub fn stage() -> Keys {
    keys([
        ("use", text(), "The plugin."),
        ("name", text(), "Its name, for `from`. By default its `use`."),
        ("from", texts(), "What it reads, if not the stage before it: `name`, `name.output`, or a list."),
        ("max_rejects", json!({ "type": "integer", "minimum": 0 }), "The most rows of one file that may go to `rejects`."),
    ])
}

/// What the host adds to the keys of one kind of stage.
pub fn of_kind(kind: Kind) -> Keys {
    match kind {
        Kind::Reader => keys([("path", texts(), "The files to read. `-` is standard input.")]),
        Kind::Enumerator => {
            let keys = |plugin: std::sync::Arc<crate::registry::Registered>| {
                plugin.schema()["properties"].as_object().cloned()
            };
            choose::plugin().and_then(keys).unwrap_or_default()
        }
        _ => Keys::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::lift::{task, top};

    #[test]
    fn they_are_the_keys_that_a_pipeline_may_have() {
        assert!(super::top().keys().eq(top::TOP_KEYS));
        assert!(super::task().keys().eq(task::TASK_KEYS));
    }
}
