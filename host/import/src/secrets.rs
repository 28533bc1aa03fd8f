//! Keeps passwords out of all that is written.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::convert::Converter;
use crate::document::{plain, unique};

/// A password in a connection string or a command, as the second group.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i)((?:password|pwd|accountkey|secret)\s*=\s*)(\{[^}\n]*\}|N?'[^'\n]+'|"[^"\n;+]+"|[^;"'\s?@][^;"\n]*)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    [
        "password",
        "passwd",
        "pwd",
        "passphrase",
        "secret",
        "apikey",
        "accountkey",
    ]
    .iter()
    .any(|word| name.contains(word))
}

pub fn holds_password(text: &str) -> bool {
    PASSWORD.is_match(text)
}

pub fn hide(text: &str) -> String {
    PASSWORD.replace_all(text, "${1}********").into_owned()
}

/// The name of the environment variable for something called `name`.
pub fn env_name(name: &str) -> String {
    let words = name
        .split(|it: char| !it.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_uppercase();
    match name.starts_with(|it: char| it.is_ascii_alphabetic()) {
        true => name,
        false => format!("SSIS_{name}"),
    }
}

/// `text` as a template that takes its password from the environment variable `env`.
pub fn from_env(text: &str, env: &str) -> String {
    let read = |found: &Captures| format!("{}${{env.{env}}}", &found[1]);
    PASSWORD.replace_all(&plain(text), read).into_owned()
}

impl Converter<'_> {
    /// The environment variable that is to hold `what`, for the thing called `name`.
    pub fn environment(&mut self, name: &str, what: &str) -> String {
        let env = self.env_for(name, name);
        self.note(format!("Set the environment variable {env} to {what}."));
        env
    }

    /// The one that is to hold a secret.
    pub fn secret(&mut self, name: &str) -> String {
        let env = self.env_for(name, name);
        self.note(format!(
            "Passwords are not copied: set the environment variable {env} for `{name}`."
        ));
        env
    }

    /// The one for the password that `text` has in it.
    pub fn secret_in(&mut self, text: &str) -> String {
        let password = PASSWORD.captures(text).map(|it| it[2].to_owned());
        let env = self.env_for("password", &password.unwrap_or_default());
        self.note(format!(
            "Passwords are not copied: set the environment variable {env}."
        ));
        env
    }

    /// Names that differ may have the same ASCII letters, or none.
    fn env_for(&mut self, name: &str, thing: &str) -> String {
        let free = unique(&env_name(name), |it| {
            self.environment.values().any(|taken| taken == it)
        });
        self.environment
            .entry(thing.to_owned())
            .or_insert(free)
            .clone()
    }
}
