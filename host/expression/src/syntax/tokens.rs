//! Cuts an expression into names, literals and symbols.

use feedmill_plugin_api::{Error, Result, quotes};

use super::{Span, Spelling, literals};
use crate::blame;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// Read by the parser, which knows its sign.
    Number,
    Text(String),
    Name(String, Spelling),
    Symbol(&'static str),
    End,
}

/// Longer symbols come before those that start them.
const SYMBOLS: [&str; 25] = [
    "||", "&&", "==", "!=", "<=", ">=", "<>", "|", "^", "&", "<", ">", "+", "-", "*", "/", "%",
    "!", "~", "?", ":", "(", ")", ",", "=",
];

pub fn tokens(text: &str) -> Result<Vec<(Token, Span)>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let token = token(&mut rest);
        let span = start..text.ceil_char_boundary((text.len() - rest.len()).max(start + 1));
        tokens.push((token.map_err(|error| blame(error, &span))?, span));
        rest = rest.trim_start();
    }
    let end = text.trim_end().len();
    tokens.push((Token::End, end..end));
    Ok(tokens)
}

/// Takes one token off `rest`. On an error, what was taken is what is blamed.
fn token(rest: &mut &str) -> Result<Token> {
    if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        *rest = &rest[symbol.len()..];
        return Ok(Token::Symbol(symbol));
    }
    match rest.as_bytes() {
        [b'"', ..] => literals::escaped_text(rest).map(Token::Text),
        [b'\'', ..] => doubled(rest, '\'').map(Token::Text),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            *rest = &rest[literals::number_length(rest)..];
            Ok(Token::Number)
        }
        [b'@', ..] => {
            *rest = &rest[1..];
            let name = parts(rest)?.join(".");
            let name = match name.split_once("::") {
                Some((namespace, bare)) if namespace != "System" => bare.to_owned(),
                _ => name,
            };
            Ok(Token::Name(name, Spelling::Variable))
        }
        // In `[Source].[column]`, the first part only tells SSIS where the column came from.
        [b'[', ..] => Ok(Token::Name(
            parts(rest)?.pop().unwrap_or_default(),
            Spelling::Column,
        )),
        [b'#', ..] => Err(Error::new("a column cannot be named by its lineage number")
            .help("write the column's name")),
        _ if rest.starts_with(starts_name) => {
            Ok(Token::Name(parts(rest)?.join("."), Spelling::Bare))
        }
        _ => {
            let error = Error::new(format!(
                "unexpected `{}`",
                &rest[..rest.ceil_char_boundary(1)]
            ));
            Err(match rest.chars().next() {
                Some('$') => error.help("an expression names a variable directly, with no `${…}`"),
                Some('“' | '”' | '‘' | '’') => error.help("text takes straight quotes"),
                _ => error,
            })
        }
    }
}

fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

/// The parts of a dotted name, each plain or in brackets.
fn parts(rest: &mut &str) -> Result<Vec<String>> {
    let continues = |c: char| c.is_alphanumeric() || "_@$#".contains(c);
    let mut parts = Vec::new();
    loop {
        if rest.starts_with('[') {
            parts.push(doubled(rest, ']')?);
        } else if rest.starts_with(starts_name) {
            let after = rest.trim_start_matches(continues);
            parts.push(rest[..rest.len() - after.len()].to_owned());
            *rest = after;
        } else {
            return Err(Error::new("expected a name after this"));
        }
        match rest.strip_prefix('.') {
            Some(after) => *rest = after,
            None => return Ok(parts),
        }
    }
}

/// What stands between the first byte and `close`, where two of `close` are one.
fn doubled(rest: &mut &str, close: char) -> Result<String> {
    let found = quotes::undouble(&rest[1..], close);
    *rest = found.as_ref().map_or("", |(_, after)| after);
    let unclosed = || Error::new(format!("this lacks its closing `{close}`"));
    found.map(|(inside, _)| inside).ok_or_else(unclosed)
}
