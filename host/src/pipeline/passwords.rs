//! Finds secrets anywhere in a text: the passwords of URLs and connection strings, and fields that
//! are named as secrets.
//!
//! The ledger's keys are made with this, so what it hides must never change.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Where they are. A `${…}` in the place of one is none.
pub fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"://[^/:@\s]*:([^\s"]+)@|(?i:password|pwd)\s*=\s*(\{[^}\n]*\}|'[^'\n]*'|"[^"\n]*"|[^;&"\n]+)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let found = PASSWORD.captures_iter(text);
    found
        .filter_map(|found| found.get(1).or(found.get(2)))
        .filter(|it| {
            !it.as_str()
                .trim_start_matches(['"', '\''])
                .starts_with("${")
        })
        .map(|it| it.range())
}

/// The same number of bytes, with stars for the passwords, so that spans still hold.
pub fn without_passwords(text: &str) -> String {
    let mut hidden = text.to_owned();
    for at in passwords(text) {
        hidden.replace_range(at.clone(), &"*".repeat(at.len()));
    }
    hidden
}

/// Whether a field or variable of this name is taken to hold a secret.
pub fn names_a_secret(name: &str) -> bool {
    let words = "password passwd passphrase pwd secret token apikey credential";
    let name = name.to_lowercase().replace(['_', '-', ' '], "");
    words.split(' ').any(|word| name.contains(word))
}

/// With three stars for the text of each such field, in any compact JSON that `text` has.
pub fn without_secret_fields(text: &str) -> Cow<'_, str> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([{,]"(?:[^"\\]|\\.)*"):"(?:[^"\\]|\\.)*""#).expect("the pattern is valid")
    });
    if !text.contains("\":\"") {
        return text.into();
    }
    FIELD.replace_all(text, |field: &Captures| match names_a_secret(&field[1]) {
        true => format!("{}:\"***\"", &field[1]),
        false => field[0].to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_stored_ledgers_hide_stays_hidden_alike() {
        for (text, shown) in [
            (r#"{"a":"x://u:p@s/s@h/d"}"#, r#"{"a":"x://u:*****@h/d"}"#),
            ("Server=s;PWD = ab;User=me", "Server=s;PWD = **;User=me"),
            (
                "Password={a;b};x password='é'",
                "Password=*****;x password=****",
            ),
            ("x://u:${env.P}@h", "x://u:${env.P}@h"),
            (r#"{"password":"a"}"#, r#"{"password":"a"}"#),
        ] {
            assert_eq!(without_passwords(text), shown);
        }
        assert_eq!(
            without_secret_fields(
                r#"{"n":1,"API key":"a\"b","x":",\"pwd\":\"c\"","tokens":2} {"pwd":""}"#
            ),
            r#"{"n":1,"API key":"***","x":",\"pwd\":\"c\"","tokens":2} {"pwd":"***"}"#
        );
    }
}
