//! Expressions stay as they were, but for the names of columns and variables.

use crate::convert::Converter;
use crate::document::plain;
use crate::types::{bracketed, spelled};
use crate::xml::Element;
use crate::{Done, secrets};

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    /// With its quotes.
    Text(&'a str),
    /// As written, and its name.
    Variable(&'a str, &'a str),
    /// Its lineage.
    Column(&'a str),
    Other(&'a str),
}

pub fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let through = |closer: &str| rest.find(closer).map(|at| at + closer.len());
        let word = 1 + rest[first.len_utf8()..]
            .find(|it: char| !it.is_alphanumeric() && it != '_')
            .unwrap_or(rest.len() - first.len_utf8());
        let (length, token) = match (first, rest.as_bytes().get(1)) {
            ('"', _) => {
                let mut escaped = false;
                let closes = |it: char| {
                    let closes = !escaped && it == '"';
                    escaped = !escaped && it == '\\';
                    closes
                };
                let end = rest[1..].find(closes).map_or(rest.len(), |at| at + 2);
                (end, Token::Text(&rest[..end]))
            }
            ('@', Some(b'[')) if let Some(end) = through("]") => {
                (end, Token::Variable(&rest[..end], &rest[2..end - 1]))
            }
            ('@', _) => (word, Token::Variable(&rest[..word], &rest[1..word])),
            ('#', Some(b'{')) if let Some(end) = through("]}").or(through("}")) => {
                (end, Token::Column(&rest[2..end - 1]))
            }
            ('#', _) => (word, Token::Column(&rest[1..word])),
            // A package keeps the names of functions in brackets.
            ('[', _) if let Some(end) = through("]") => match rest[end..].starts_with('(') {
                true => (end, Token::Other(&rest[1..end - 1])),
                false => (end, Token::Other(&rest[..end])),
            },
            _ => (first.len_utf8(), Token::Other(&rest[..first.len_utf8()])),
        };
        tokens.push(token);
        rest = &rest[length..];
    }
    tokens
}

/// `text` as a literal of an expression.
pub fn literal(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('\n', r"\n").replace('\r', r"\r"))
}

pub fn reference(variable: &str) -> String {
    match spelled(variable) == variable {
        true => format!("@{variable}"),
        false => format!("@{}", bracketed(variable)),
    }
}

/// `${…}` around an expression.
pub fn template(expression: &str) -> String {
    // With no namespace a variable reads better, and means the same.
    let bare = lone_variable(expression)
        .and_then(|name| name.rsplit("::").next())
        .map(reference);
    format!("${{{}}}", bare.as_deref().unwrap_or(expression))
}

/// The variable that is all of an expression, if one is.
pub fn lone_variable(expression: &str) -> Option<&str> {
    match tokens(expression.trim())[..] {
        [Token::Variable(_, name)] => Some(name),
        _ => None,
    }
}

/// The operands of a chain of `+`, or `None` if another operator is outside all brackets.
pub fn addends(expression: &str) -> Option<Vec<String>> {
    let (mut parts, mut part, mut depth) = (Vec::new(), String::new(), 0);
    for token in tokens(expression) {
        match token {
            Token::Other("+") if depth == 0 => {
                parts.push(std::mem::take(&mut part).trim().to_owned())
            }
            Token::Other("?" | "-" | "*" | "/" | "%" | "=" | "<" | ">" | "&" | "|" | "^")
                if depth == 0 =>
            {
                return None;
            }
            Token::Column(_) => return None,
            Token::Text(text) | Token::Variable(text, _) | Token::Other(text) => {
                depth += i32::from(text == "(") - i32::from(text == ")");
                part += text;
            }
        }
    }
    parts.push(part.trim().to_owned());
    Some(parts)
}

/// In brackets, unless it is one operand.
pub fn operand(expression: &str) -> String {
    match addends(expression) {
        Some(parts) if parts.len() == 1 => expression.to_owned(),
        _ => format!("({expression})"),
    }
}

/// The text of an expression that is one literal with plain escapes.
pub fn text_of(expression: &str) -> Option<String> {
    let [Token::Text(quoted)] = tokens(expression)[..] else {
        return None;
    };
    let (mut text, mut letters) = (String::new(), quoted[1..].strip_suffix('"')?.chars());
    while let Some(letter) = letters.next() {
        text.push(match letter {
            '\\' => match letters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                same @ ('\\' | '"') => same,
                _ => return None,
            },
            _ => letter,
        });
    }
    Some(text)
}

impl Converter<'_> {
    /// An expression that reads no columns.
    pub fn expression(&mut self, text: &str) -> Done<String> {
        self.row_expression(text, &|_| {
            Err("correct an expression that names a column outside a data flow".into())
        })
    }

    /// `column` gives the spelling of a column, from its lineage.
    pub fn row_expression(
        &mut self,
        text: &str,
        column: &dyn Fn(&str) -> Done<String>,
    ) -> Done<String> {
        if text.trim().is_empty() {
            return Err("write an expression that the package left empty".into());
        }
        let mut out = String::new();
        for token in tokens(text.trim()) {
            match token {
                Token::Text(text) if secrets::holds_password(text) => {
                    let env = self.secret_in(text);
                    let parts =
                        secrets::hide(text).replace("********", &format!("\" + env.{env} + \""));
                    out += &format!("({parts})");
                }
                Token::Text(text) => out += &text.replace('\n', r"\n"),
                Token::Other("\n" | "\t" | "\r" | " ") if out.ends_with(' ') => {}
                Token::Other("\n" | "\t" | "\r") => out.push(' '),
                Token::Other(text) => out += text,
                Token::Column(lineage) => out += &column(lineage)?,
                Token::Variable(written, name) => {
                    let read = self.read(name)?;
                    let same = read == reference(name.rsplit("::").next().unwrap_or(name));
                    out += if same { written } else { &read };
                }
            }
        }
        Ok(out)
    }

    /// A property as the text of a key: its expression if it has one, or else its `value`.
    pub fn text(&mut self, owner: &Element, property: &str, value: &str) -> Done<String> {
        match owner.expression(property) {
            Some(expression) => Ok(template(&self.expression(expression)?)),
            None => Ok(self.literal_text(value)),
        }
    }

    /// `text` as the text of a key, with a password in it left to the environment.
    pub fn literal_text(&mut self, text: &str) -> String {
        match secrets::holds_password(text) {
            true => secrets::from_env(text, &self.secret_in(text)),
            false => plain(text),
        }
    }

    /// The same for a path, which a loop's item can give as it is.
    pub fn path(&mut self, owner: &Element, property: &str, value: &str) -> Done<String> {
        match owner.expression(property).and_then(lone_variable) {
            Some(variable) => self.path_in(variable),
            None => self.text(owner, property, value),
        }
    }

    pub fn path_in(&mut self, variable: &str) -> Done<String> {
        let id = self.variables.find(variable).ok();
        match self
            .variables
            .aliases
            .iter()
            .rfind(|it| Some(it.variable) == id)
        {
            Some(alias) => Ok(template(&alias.as_path)),
            None => Ok(template(&self.read(variable)?)),
        }
    }

    /// A `set` task's pair for `@variable = expression`.
    pub fn assignment(&mut self, text: &str) -> Done<(String, String)> {
        let (left, right) = text.split_once('=').unzip();
        let left = left.map(|it| it.trim().trim_end_matches(':'));
        let variable = left
            .and_then(lone_variable)
            .filter(|_| !right.unwrap_or("").starts_with('='));
        let variable = variable.ok_or("write this expression as an assignment to a variable")?;
        let value = self.expression(right.unwrap_or(""))?;
        let id = self.variables.find(variable)?;
        // SSIS converts the value to the variable's type, which most values have already.
        let (target, counts) = (&self.variables.all[id], |it: char| {
            it.is_ascii_digit() || " +-*".contains(it)
        });
        let is_plain = match target.ty().is_number() {
            true => value
                .replace(left.unwrap_or("").trim(), "")
                .chars()
                .all(counts),
            false => {
                target.ty().column == "text"
                    && value.contains('"')
                    && addends(&value).is_some_and(|it| it.iter().any(|it| it.starts_with('"')))
            }
        };
        let value = if is_plain {
            value
        } else {
            target.cast(&operand(&value))
        };
        Ok((self.write(variable)?, value))
    }
}

/// Refuses an expression on any property but those `handled`.
pub fn only_expressions_on(owner: &Element, handled: &dyn Fn(&str) -> bool) -> Done<()> {
    let harmless = [
        "Description",
        "Name",
        "Disable",
        "DelayValidation",
        "LoggingMode",
    ];
    let written = owner
        .all("PropertyExpression")
        .filter(|it| !it.text.trim().is_empty());
    let mut names = written.map(|it| it.get("Name"));
    match names.find(|name| !harmless.contains(name) && !handled(name)) {
        Some(name) => Err(format!(
            "carry over the expression on the property `{name}`"
        )),
        None => Ok(()),
    }
}

pub fn allow_expressions(owner: &Element, handled: &[&str]) -> Done<()> {
    only_expressions_on(owner, &|name| handled.contains(&name))
}
