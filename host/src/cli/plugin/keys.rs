//! A config's JSON Schema, as a list of keys in the words of TOML.

use serde_json::Value as Json;

use crate::pipeline::schema::Expected;

pub struct Key {
    /// With the keys that it is inside: `allow.read`, `columns[].format`.
    pub name: String,
    pub ty: String,
    pub required: bool,
    pub default: Option<String>,
    pub about: String,
}

/// The keys of a table, each followed by those inside it.
pub fn keys(schema: &Json) -> Vec<Key> {
    let mut keys = Vec::new();
    add_keys(schema, "", &mut keys);
    keys
}

/// Its description, with each paragraph on one line.
pub fn about(schema: &Json) -> String {
    let paragraphs = schema["description"]
        .as_str()
        .unwrap_or_default()
        .split("\n\n");
    Vec::from_iter(paragraphs.map(|it| it.replace('\n', " "))).join("\n\n")
}

fn forms(schema: &Json) -> Vec<&Json> {
    Expected::new([schema]).forms()
}

fn add_keys(schema: &Json, path: &str, keys: &mut Vec<Key>) {
    let inside = |name: &str| match path {
        "" => name.to_owned(),
        _ => format!("{path}.{name}"),
    };
    for form in forms(schema) {
        for (name, key) in form["properties"].as_object().into_iter().flatten() {
            let required = form["required"].as_array();
            let required = required.is_some_and(|all| all.iter().any(|it| it == name));
            let name = inside(name);
            if keys.iter().all(|known| known.name != name) {
                keys.push(Key {
                    name: name.clone(),
                    ty: types(key).join(" or "),
                    required,
                    default: default(&key["default"]),
                    about: about_key(key),
                });
                add_keys(key, &name, keys);
            }
        }
        add_keys(&form["items"], &format!("{path}[]"), keys);
        add_keys(&form["additionalProperties"], &inside("NAME"), keys);
    }
}

fn default(value: &Json) -> Option<String> {
    let text = value.to_string();
    (!["null", "[]", "{}"].contains(&text.as_str())).then_some(text)
}

/// With the meaning of each word that it takes.
fn about_key(key: &Json) -> String {
    let word = |form: &&Json| {
        let (word, meaning) = (form.get("const")?, about(form));
        (!meaning.is_empty()).then(|| format!("`{word}`: {meaning}"))
    };
    let mut parts = vec![about(key).replace("\n\n", " ")];
    parts.extend(forms(key).iter().skip(1).filter_map(word));
    parts.join(" ").trim().to_owned()
}

fn types(schema: &Json) -> Vec<String> {
    let mut all = Vec::new();
    for name in forms(schema).into_iter().flat_map(own_types) {
        if !all.contains(&name) {
            all.push(name);
        }
    }
    // So that no "or" seems to belong to an "of" before it.
    all.sort_by_key(|name| name.contains(" of "));
    all
}

fn own_types(form: &Json) -> Vec<String> {
    fn each(value: &Json) -> &[Json] {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    if let Some(words) = form.get("enum").or(form.get("const")) {
        let words = each(words).iter().filter(|word| !word.is_null());
        return words.map(|word| format!("`{word}`")).collect();
    }
    let of = |what: &str, inner: &Json| match types(inner).as_slice() {
        [] => what.to_owned(),
        [one] => format!("{what} of {one}"),
        many => format!("{what} of ({})", many.join(" or ")),
    };
    let name = |ty: &Json| {
        Some(match (ty.as_str()?, form["format"].as_str()) {
            ("null", _) => return None,
            (_, Some("rows")) => "list or table variable".to_owned(),
            ("string", Some("sql")) => "SQL".to_owned(),
            ("string", Some(format @ ("expression" | "code" | "connection"))) => format.to_owned(),
            ("string", _) => "text".to_owned(),
            ("array", _) => of("list", &form["items"]),
            ("object", _) => of("table", &form["additionalProperties"]),
            (other, _) => other.to_owned(),
        })
    };
    each(&form["type"]).iter().filter_map(name).collect()
}
