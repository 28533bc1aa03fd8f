//! Quoted text in names, expressions and connection strings.

/// Takes what follows an opening quote. Gives the text up to `closer`, which stands for itself
/// where it is doubled, and what comes after that. `None` if nothing closes it.
///
/// ```
/// use feedmill_plugin_api::quotes::undouble;
///
/// assert_eq!(undouble("a]]b] int", ']'), Some(("a]b".to_owned(), " int")));
/// assert_eq!(undouble("a]]", ']'), None);
/// ```
pub fn undouble(mut rest: &str, closer: char) -> Option<(String, &str)> {
    let mut inside = String::new();
    loop {
        let (part, after) = rest.split_once(closer)?;
        inside.push_str(part);
        let Some(more) = after.strip_prefix(closer) else {
            return Some((inside, after));
        };
        inside.push(closer);
        rest = more;
    }
}

/// The bytes of an expression that are outside its texts and bracketed names, with their places.
pub fn outside(expression: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut closer, mut escaped) = (None, false);
    expression.bytes().enumerate().filter(move |&(_, byte)| {
        match (closer, byte) {
            _ if escaped => escaped = false,
            (None, b'"' | b'\'') => closer = Some(byte),
            (None, b'[') => closer = Some(b']'),
            (None, _) => return true,
            (Some(b'"'), b'\\') => escaped = true,
            (Some(wanted), _) if wanted == byte => closer = None,
            _ => {}
        }
        false
    })
}
