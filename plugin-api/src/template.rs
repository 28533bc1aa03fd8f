//! Finds the `${…}` in a string. `$${` is a literal `${`.

use crate::{Error, Result, quotes};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    Expression(&'a str),
}

/// Cuts `text` into its literal parts and its expressions. No part is empty.
pub fn pieces(text: &str) -> Result<Vec<Piece<'_>>> {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            rest = after;
            continue;
        }
        let Some(end) = closing_brace(after) else {
            let start = text.len() - after.len() - 2;
            let error = Error::new("this `${` is never closed").pointing(text, start..start + 2);
            return Err(error.help("end it with `}`, or write `$${` for a literal `${`"));
        };
        pieces.extend([Piece::Text(before), Piece::Expression(&after[..end])]);
        rest = &after[end + 1..];
    }
    pieces.push(Piece::Text(rest));
    pieces.retain(|piece| *piece != Piece::Text(""));
    Ok(pieces)
}

/// The first `}` outside the quotes and brackets of an expression.
pub(crate) fn closing_brace(expression: &str) -> Option<usize> {
    quotes::outside(expression).find_map(|(at, byte)| (byte == b'}').then_some(at))
}

#[cfg(test)]
mod tests {
    use super::Piece::*;
    use super::*;

    #[test]
    fn braces_in_quotes_and_doubled_dollars_stay_text() {
        let found = pieces(r#"a${x + "\"}"}$${b}"#).unwrap();
        assert_eq!(
            found,
            [
                Text("a"),
                Expression(r#"x + "\"}""#),
                Text("${"),
                Text("b}")
            ]
        );
        assert!(pieces("${x").is_err());
    }
}
