//! What a plugin's JSON Schema says of one place in its config.

use serde_json::{Value as Json, json};

/// The forms that a value may take. With none, anything goes.
#[derive(Clone, Default)]
pub struct Expected<'a>(Vec<&'a Json>);

impl<'a> Expected<'a> {
    pub fn new(schemas: impl IntoIterator<Item = &'a Json>) -> Self {
        let mut forms: Vec<&Json> = schemas.into_iter().filter(|it| it.is_object()).collect();
        let mut next = 0;
        while let Some(&form) = forms.get(next) {
            let lists = ["anyOf", "oneOf", "allOf"].map(|key| form[key].as_array());
            forms.extend(lists.into_iter().flatten().flatten());
            next += 1;
        }
        Self(forms)
    }

    /// Each schema, and each of its alternatives at any depth.
    pub fn forms(self) -> Vec<&'a Json> {
        self.0
    }

    pub fn has_format(&self, format: &str) -> bool {
        self.0.iter().any(|form| form["format"] == format)
    }

    fn types(&self) -> impl Iterator<Item = &'a str> {
        let types = self.0.iter().flat_map(|form| match &form["type"] {
            Json::Array(types) => types.as_slice(),
            ty => std::slice::from_ref(ty),
        });
        types.filter_map(Json::as_str).filter(|ty| *ty != "null")
    }

    /// Whether a single value here must be text.
    pub fn wants_text(&self) -> bool {
        self.types().any(|ty| ty == "string")
            && !self
                .types()
                .any(|ty| ["integer", "number", "boolean"].contains(&ty))
    }

    /// The words that it is limited to, if it is.
    pub fn words(&self) -> Vec<&'a str> {
        let free = |form: &&Json| {
            form["type"] == "string" && form["enum"].is_null() && form["const"].is_null()
        };
        if self.0.iter().any(free) {
            return Vec::new();
        }
        let words = self.0.iter().flat_map(|form| match &form["enum"] {
            Json::Array(words) => words.as_slice(),
            _ => std::slice::from_ref(&form["const"]),
        });
        words.filter_map(Json::as_str).collect()
    }

    pub fn items(&self) -> Self {
        Self::new(self.0.iter().map(|form| &form["items"]))
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        let properties = self
            .0
            .iter()
            .filter_map(|form| form["properties"].as_object());
        properties.flat_map(|keys| keys.keys().map(String::as_str))
    }

    /// `None` if a table here cannot have that key.
    pub fn key(&self, key: &str) -> Option<Self> {
        if self.keys().any(|known| known == key) {
            return Some(Self::new(
                self.0.iter().map(|form| &form["properties"][key]),
            ));
        }
        let others = || self.0.iter().map(|form| &form["additionalProperties"]);
        let open = others().any(|other| other.is_object() || *other == true);
        let closed = self.keys().next().is_some() || others().any(|other| *other == false);
        (open || !closed).then(|| Self::new(others()))
    }

    /// A value of the right sort, to stand in for one that is `written` but not yet known.
    pub fn stand_in(&self, written: &str) -> Json {
        match (self.words().first(), self.types().next()) {
            (Some(word), _) => json!(word),
            (_, None | Some("integer" | "number")) => json!(1),
            (_, Some("boolean")) => json!(false),
            (_, Some("array")) => json!([]),
            (_, Some("object")) => json!({}),
            _ => json!(written),
        }
    }
}
