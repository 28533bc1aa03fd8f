use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value as Json;

/// Gives variables the values of expressions.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// An expression for each variable. They are set in the order written, so one may use those
    /// before it.
    values: IndexMap<String, Computation>,
}

// An expression, which TOML's own numbers and booleans are too.
#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "number", "boolean"], "format" = "expression"))]
struct Computation(String);

impl<'de> Deserialize<'de> for Computation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Json::deserialize(deserializer)? {
            Json::String(expression) => Ok(Self(expression)),
            plain @ (Json::Number(_) | Json::Bool(_)) => Ok(Self(plain.to_string())),
            _ => Err(de::Error::custom("expected an expression, in quotes")),
        }
    }
}

impl TaskPlugin for Set {
    const NAME: &str = "set";

    // The host types each expression from these, which is all the checking that there is to do.
    fn effects(&self) -> Effects {
        let computed = |(name, value): (&String, &Computation)| {
            Assignment::Computed(name.clone(), value.0.clone())
        };
        Effects {
            sets: self.values.iter().map(computed).collect(),
            ..Effects::default()
        }
    }

    fn run(self, host: &Host) -> Result<()> {
        for (name, Computation(expression)) in &self.values {
            host.assign(name, expression)
                .key(format_args!("values.{name}"))?;
        }
        Ok(())
    }
}
