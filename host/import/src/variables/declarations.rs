//! `[params]`, `[variables]` and `[computed]`.

use indexmap::IndexMap;

use super::{Variable, Variables};
use crate::convert::Converter;
use crate::document::{Table, Value, plain, unique};
use crate::expression::{literal, reference};
use crate::secrets;
use crate::types::{Family, spelled};
use crate::xml::is_true;

impl Converter<'_> {
    /// The sections that declare what the pipeline uses, and the names that its params had.
    pub fn declarations(&mut self) -> (Table, IndexMap<String, String>) {
        let (mut params, mut variables, mut names) = (Vec::new(), Vec::new(), IndexMap::new());
        let Variables {
            all,
            usage,
            computed,
            ..
        } = std::mem::take(&mut self.variables);
        for (id, it) in all
            .iter()
            .enumerate()
            .filter(|(_, it)| it.expression.is_none())
        {
            let (is_written, inherits) = (usage.written.contains(&id), !it.from_parent.is_empty());
            if !is_written && !usage.read.contains(&id) && it.namespace != "$Package" {
                continue;
            }
            let (mut name, initial) = (it.name.clone(), self.initial(it));
            if is_written && !inherits {
                variables.push((name, initial));
                continue;
            }
            // No task may change a param.
            if is_written {
                name = unique(&format!("{name} given"), |name| {
                    all.iter().any(|it| it.name == name)
                });
                variables.push((it.name.clone(), format!("${{{}}}", reference(&name)).into()));
            }
            let spelling = if inherits {
                format!("$Parent::{} {id}", it.from_parent)
            } else {
                it.qualified()
            };
            names.insert(spelling, name.clone());
            params.push((name, initial));
        }
        let computed = computed
            .into_iter()
            .map(|(id, (text, _))| (&all[id].name, text));
        let top = Table::default()
            .with("params", Value::pairs(params))
            .with("variables", Value::pairs(variables));
        (top.with("computed", Value::pairs(computed)), names)
    }

    fn initial(&mut self, variable: &Variable) -> Value {
        let (ty, value) = (variable.ty(), variable.value.trim());
        let number = value.replace(',', ".");
        match ty.family {
            _ if variable.is_table() => Value::List(Vec::new()),
            _ if !variable.from_environment.is_empty() => {
                let (name, env) = (
                    &variable.name,
                    format!("env.{}", spelled(&variable.from_environment)),
                );
                self.note(format!(
                    "`{name}` is taken from the environment variable {}.",
                    variable.from_environment
                ));
                let value = match variable.secret || secrets::holds_password(value) {
                    true => env,
                    false => format!("COALESCE({env}, {})", literal(&variable.value)),
                };
                format!("${{{}}}", variable.cast(&value)).into()
            }
            _ if variable.secret => format!("${{env.{}}}", self.secret(&variable.name)).into(),
            _ if ty.column == "bool" => is_true(value).into(),
            Family::Integer => Value::Bare(value.parse::<i64>().unwrap_or(0).to_string()),
            Family::Fraction => {
                let number = literal(if number.is_empty() { "0" } else { &number });
                format!("${{{}}}", variable.cast(&number)).into()
            }
            Family::Timestamp => format!("${{{}}}", variable.cast(&literal(value))).into(),
            _ if secrets::holds_password(value) => {
                secrets::from_env(value, &self.secret(&format!("{} password", variable.name)))
                    .into()
            }
            _ => plain(&variable.value).into(),
        }
    }
}
