//! The variables that the keys of a pipeline name, whichever way each key is written.

use feedmill_expression::Expression;
use feedmill_plugin_api::template::{Piece, pieces};

use super::{Node, Pipeline};

pub fn in_expression(text: &str) -> Vec<String> {
    let parsed = Expression::parse(text);
    let names = parsed.iter().flat_map(Expression::names);
    names.map(str::to_owned).collect()
}

/// What stands inside each `${…}`.
fn expressions(text: &str) -> impl Iterator<Item = &str> {
    let pieces = pieces(text).unwrap_or_default().into_iter();
    pieces.filter_map(|piece| match piece {
        Piece::Expression(expression) => Some(expression),
        Piece::Text(_) => None,
    })
}

pub fn in_template(text: &str) -> Vec<String> {
    expressions(text).flat_map(in_expression).collect()
}

/// Those that decide which tables and columns some SQL names, as against its bound values.
pub fn in_identifiers(sql: &str) -> Vec<String> {
    let argument = |expression: &'_ str| {
        let (function, rest) = expression.split_at(expression.find('(')?);
        let is_name = function.trim().eq_ignore_ascii_case("identifier");
        is_name.then(|| in_expression(rest))
    };
    expressions(sql).filter_map(argument).flatten().collect()
}

/// Those of the text under `key`, read in the way of `names`.
pub fn under(table: &Node, key: &str, names: fn(&str) -> Vec<String>) -> Vec<String> {
    let values = table.get(key).map_or(&[][..], Node::one_or_many);
    let texts = values.iter().filter_map(Node::as_text);
    texts.flat_map(names).collect()
}

impl Pipeline {
    /// `names`, and all that they are computed or declared from.
    pub fn with_sources(&self, mut names: Vec<String>) -> Vec<String> {
        for (name, computed) in self.computed.iter().rev() {
            if names.contains(name) {
                names.extend(computed.expression.names().into_iter().map(str::to_owned));
            }
        }
        for declaration in self.declarations.iter().rev() {
            if names.contains(&declaration.name) {
                let sources = declaration.value.setting.names();
                names.extend(sources.into_iter().map(str::to_owned));
            }
        }
        names
    }

    /// The variables that go into a connection's URL, and so may hold its password.
    pub fn secret_variables(&self) -> Vec<String> {
        let names = (self.connections.values()).flat_map(|url| url.setting.names());
        self.with_sources(names.map(str::to_owned).collect())
    }
}
