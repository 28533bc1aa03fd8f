//! Finds the passwords of URLs and connection strings anywhere in a text.
//!
//! The ledger's keys are made with this, so what it hides must never change.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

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
    }
}
