//! T-SQL as tokens that keep their layout, grouped by brackets and cut into statements.

use sqlparser::dialect::MsSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::text;
use crate::Done;

const MAX_TOKENS: usize = 200_000;
const MAX_DEPTH: usize = 40;

pub struct Node {
    /// The space and comments before it.
    pub space: String,
    /// Parameters are numbered from 0: `?0`.
    pub token: Token,
    /// In capitals, or `""` for a token that is no bare word.
    pub word: String,
    /// What is in its brackets, or between its `CASE` and `END`.
    pub inner: Vec<Node>,
}

pub fn among(word: &str, words: &str) -> bool {
    words.split(' ').any(|it| it == word)
}

impl Node {
    pub fn is_group(&self) -> bool {
        self.token == Token::LParen
    }

    pub fn text(&self) -> Option<&str> {
        match &self.token {
            Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => Some(text),
            _ => None,
        }
    }
}

pub fn word(nodes: &[Node], at: usize) -> &str {
    nodes.get(at).map_or("", |it| &it.word)
}

/// The place of the first of `words`, outside all brackets.
pub fn position(nodes: &[Node], words: &str) -> Option<usize> {
    nodes.iter().position(|it| among(&it.word, words))
}

pub fn at_commas(nodes: &[Node]) -> impl Iterator<Item = &[Node]> {
    let parts = nodes.split(|it| it.token == Token::Comma);
    parts.filter(|part| !part.is_empty())
}

/// The nodes, and all inside them.
pub fn descendants(nodes: &[Node]) -> Vec<&Node> {
    nodes
        .iter()
        .flat_map(|node| std::iter::once(node).chain(descendants(&node.inner)))
        .collect()
}

/// The parts of the name at the start, and how many nodes it takes. `t.*` ends before its dot.
pub fn name(nodes: &[Node]) -> (Vec<String>, usize) {
    let (mut parts, mut at) = (Vec::new(), 0);
    let token = |at: usize| nodes.get(at).map(|it| &it.token);
    loop {
        parts.push(String::new());
        if let (Some(Token::Word(word)), Some(part)) = (token(at), parts.last_mut()) {
            part.clone_from(&word.value);
            at += 1;
        }
        if token(at) != Some(&Token::Period) || token(at + 1) == Some(&Token::Mul) {
            return (parts, at);
        }
        at += 1;
    }
}

/// The last part of the name at the start, in lower case.
pub fn last_name(nodes: &[Node]) -> String {
    name(nodes).0.pop().unwrap_or_default().to_lowercase()
}

pub fn parse(sql: &str) -> Done<Vec<Node>> {
    let without_go = |line| if text::has_batches(line) { ";" } else { line };
    let sql = sql.lines().map(without_go).collect::<Vec<_>>().join("\n");
    let tokens = Tokenizer::new(&MsSqlDialect {}, &sql).tokenize();
    let tokens = tokens.map_err(|error| error.to_string())?;
    if tokens.len() > MAX_TOKENS {
        return Err("it is too long".into());
    }
    let (mut nodes, mut outer) = (Vec::new(), Vec::<(Vec<Node>, Node)>::new());
    let (mut space, mut parameters) = (String::new(), 0..);
    for token in tokens {
        let (token, word) = match token {
            Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => {
                space += &format!("--{}", comment.trim_end());
                space.extend(comment.ends_with('\n').then_some('\n'));
                continue;
            }
            Token::Whitespace(text) => {
                space += &text.to_string();
                continue;
            }
            Token::Placeholder(mark) if mark == "?" => {
                let number = parameters.next().unwrap_or(0);
                (Token::Placeholder(format!("?{number}")), String::new())
            }
            Token::Word(ref it) if it.quote_style.is_none() => {
                let word = it.value.to_uppercase();
                (token, word)
            }
            token => (token, String::new()),
        };
        let node = Node {
            space: std::mem::take(&mut space),
            token,
            word,
            inner: Vec::new(),
        };
        let closes = |(_, opener): &mut (_, Node)| match opener.is_group() {
            true => node.token == Token::RParen,
            false => node.word == "END",
        };
        if let Some((before, mut opener)) = outer.pop_if(closes) {
            opener.inner = std::mem::replace(&mut nodes, before);
            nodes.push(opener);
        } else if node.is_group() || node.word == "CASE" {
            outer.push((std::mem::take(&mut nodes), node));
        } else {
            nodes.push(node);
        }
        if outer.len() > MAX_DEPTH {
            return Err("it is nested too deep".into());
        }
    }
    match outer.is_empty() {
        true => Ok(nodes),
        false => Err("it leaves a bracket open".into()),
    }
}

/// T-SQL needs no `;`. An `IF` with its condition, `BEGIN`, `END` and `ELSE` each count as one.
pub fn statements(nodes: &[Node]) -> Vec<&[Node]> {
    let mut statements = Vec::new();
    for mut rest in nodes.split(|it| it.token == Token::SemiColon) {
        while !rest.is_empty() {
            let end = (1..rest.len()).find(|at| starts_another(&rest[..*at], &rest[*at].word));
            let (statement, after) = rest.split_at(end.unwrap_or(rest.len()));
            statements.push(statement);
            rest = after;
        }
    }
    statements
}

fn starts_another(so_far: &[Node], next: &str) -> bool {
    let (first, last) = (word(so_far, 0), word(so_far, so_far.len() - 1));
    let has = |words| position(so_far, words).is_some();
    let awaits_its_verb = || first == "WITH" && !has("SELECT INSERT UPDATE DELETE MERGE");
    match next {
        _ if first == "MERGE" => false,
        "SELECT" if among(last, "UNION ALL EXCEPT INTERSECT AS FOR") => false,
        "SELECT" if has("INSERT") => has("SELECT VALUES EXEC EXECUTE"),
        "EXEC" | "EXECUTE" if has("INSERT") => has("SELECT VALUES EXEC EXECUTE"),
        "SELECT" | "INSERT" | "UPDATE" | "DELETE" | "MERGE" => !awaits_its_verb(),
        "SET" => !has("UPDATE") || has("SET"),
        "IF" => first != "DROP" || so_far.len() != 2,
        _ => among(
            next,
            "ALTER BEGIN COMMIT CREATE DBCC DECLARE DROP ELSE END EXEC EXECUTE GRANT PRINT \
             RAISERROR RETURN ROLLBACK THROW TRUNCATE USE WAITFOR WHILE",
        ),
    }
}

/// Whether it surely gives more than one result.
pub fn has_several_results(sql: &str) -> bool {
    let nodes = parse(sql).unwrap_or_default();
    let statements = statements(&nodes);
    let gives_rows = |it: &&&[Node]| {
        let listed = &it[..position(it, "FROM WHERE").unwrap_or(it.len())];
        let assigns = |pair: &[Node]| pair[0].word.starts_with('@') && pair[1].token == Token::Eq;
        let assigns = listed.windows(2).any(assigns);
        word(it, 0) == "SELECT" && !assigns && position(it, "INTO").is_none()
    };
    let branches = statements.iter().any(|it| among(word(it, 0), "IF BEGIN"));
    !branches && statements.iter().filter(gives_rows).count() > 1
}
