//! `feedmill schema`: the JSON Schema of a whole pipeline, for editors.

use feedmill_plugin_api::{Kind, Result};
use serde_json::{Value as Json, json};

use super::{Stop, print, wrong};
use crate::pipeline::keys::{self, Keys};
use crate::registry::{Registry, Role};

pub fn execute(registry: &Registry) -> Result<(), Stop> {
    print(format!("{:#}\n", schema(registry).map_err(wrong)?))
}

fn refer(name: &str) -> Json {
    json!({ "$ref": format!("#/definitions/{name}") })
}

fn schema(registry: &Registry) -> Result<Json> {
    let (mut top, mut task) = (keys::top(), keys::task());
    top.values_mut().chain(task.values_mut()).for_each(tidy);
    top["task"]["items"] = refer("task");
    task["task"]["items"] = refer("task");
    task["flow"]["items"] = refer("stage");
    task["foreach"]["allOf"] = json!([refer("foreach")]);
    let mut stage = keys::stage();
    stage.values_mut().for_each(widen);
    let mut foreach = stage.clone();
    foreach.shift_remove("from");
    foreach.insert("as".into(), task["as"].clone());

    for keys in [&mut top, &mut task, &mut stage] {
        keys.extend(keys::todo());
    }

    let mut tasks = vec![("pipeline", keys::pipeline_task())];
    let (mut stages, mut enumerators) = (Vec::new(), Vec::new());
    for plugin in registry.all() {
        let (name, kind) = (plugin.manifest.name.as_str(), plugin.manifest.kind);
        let own = plugin.sound_schema()?.clone();
        match plugin.role() {
            Role::Task => tasks.push((name, own)),
            Role::Stage => {
                let own = with_keys(own, keys::of_kind(kind), kind == Kind::Reader);
                // A transform's keys may make a source of it, as those of `script` do.
                if kind != Kind::Destination {
                    let choosing = keys::of_kind(Kind::Enumerator);
                    enumerators.push((name, with_keys(own.clone(), choosing, false)));
                }
                stages.push((name, own));
            }
            Role::Database | Role::Unknown => {}
        }
    }
    let bare = json!({ "propertyNames": { "enum": Vec::from_iter(task.keys()) } });
    let bodies = ["use", "flow", "task"].map(|body| json!({ "required": [body] }));
    let mut task = by_use(task, tasks);
    task["if"] = json!({ "required": ["use"] });
    task["else"] = bare;
    // What is left to do may have no body yet.
    let unfinished = json!({ "required": ["todo"] });
    task["anyOf"] = json!([{ "oneOf": bodies }, unfinished]);
    let [mut stage, mut foreach] = [by_use(stage, stages), by_use(foreach, enumerators)];
    stage["anyOf"] = json!([{ "required": ["use"] }, unfinished]);
    foreach["required"] = json!(["use"]);
    Ok(json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A feedmill pipeline",
        "type": "object",
        "properties": top,
        "required": ["task"],
        "additionalProperties": false,
        "definitions": {
            "task": task,
            "stage": stage,
            "foreach": foreach,
            "template": { "type": "string", "pattern": r"\$\{" },
        },
    }))
}

fn with_keys(mut schema: Json, keys: Keys, required: bool) -> Json {
    let mut needed = schema["required"].as_array().cloned().unwrap_or_default();
    needed.extend(keys.keys().filter(|_| required).map(|key| json!(key)));
    let mut all = schema["properties"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    all.extend(keys);
    (schema["properties"], schema["required"]) = (all.into(), needed.into());
    schema
}

/// A table with the `host` keys, and those of the plugin that its `use` names.
fn by_use(mut host: Keys, plugins: Vec<(&str, Json)>) -> Json {
    let name = |(name, own): &(&str, Json)| json!({ "const": name, "description": own["description"].as_str().unwrap_or_default() });
    host["use"]["anyOf"] = plugins.iter().map(name).collect();
    let case = |(name, own): (&str, Json)| {
        let mut own = with_keys(own, Keys::new(), false);
        widen_inside(&mut own);
        // As for the host, a plugin that names no keys takes any.
        let closed = own["properties"] != json!({}) && own["additionalProperties"].is_null();
        if closed {
            own["additionalProperties"] = false.into();
        }
        let beside = host.keys().map(|key| (key.clone(), Json::Bool(true)));
        json!({
            "if": { "properties": { "use": { "const": name } }, "required": ["use"] },
            "then": with_keys(own, beside.collect(), false),
        })
    };
    let cases: Json = plugins.into_iter().map(case).collect();
    json!({ "type": "object", "properties": host, "allOf": cases })
}

/// Drops what means nothing in TOML, or to an editor.
fn tidy(schema: &mut Json) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    schema.retain(|key, value| match key.as_str() {
        "$schema" | "title" | "format" => false,
        "default" => !value.is_null(),
        _ => true,
    });
}

/// Lets a value, and each inside it, be a `${…}` instead.
fn widen(schema: &mut Json) {
    widen_inside(schema);
    let takes_text = match &schema["type"] {
        Json::Array(types) => types.contains(&json!("string")),
        ty => ty == "string",
    };
    let is_limited =
        ["enum", "const", "pattern", "minLength", "maxLength"].map(|key| schema.get(key));
    let is_free = takes_text && is_limited.iter().all(Option::is_none);
    if let Some(own) = schema.as_object_mut().filter(|_| !is_free) {
        let shown = ["description", "default"].map(|key| own.shift_remove_entry(key));
        let mut either: Keys = shown.into_iter().flatten().collect();
        either.insert("anyOf".into(), json!([own, refer("template")]));
        *own = either;
    }
}

fn widen_inside(schema: &mut Json) {
    tidy(schema);
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("properties", Json::Object(keys)) => keys.values_mut().for_each(widen),
            ("items", Json::Array(each)) => each.iter_mut().for_each(widen),
            ("items" | "additionalProperties", inner) => widen(inner),
            ("anyOf" | "oneOf" | "allOf", Json::Array(forms)) => {
                forms.iter_mut().for_each(widen_inside);
            }
            _ => {}
        }
    }
}
