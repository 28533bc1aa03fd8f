//! The Flat File connection, and the source and the destination that use it.

mod destination;
mod source;

use crate::document::plain;
use crate::xml::Element;
use crate::{Done, locale};

/// What a Flat File connection says of its files.
struct Layout<'a> {
    data: &'a Element,
    fields: &'a [Element],
    /// `None` for columns of fixed widths.
    delimiter: Option<String>,
    row_end: String,
    quote: String,
    encoding: Option<String>,
}

/// Undoes escapes such as `_x002C_`.
fn unescaped(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("_x") {
        let code = after
            .get(..5)
            .and_then(|it| u32::from_str_radix(it.strip_suffix('_')?, 16).ok());
        plain += before;
        rest = match code.and_then(char::from_u32) {
            Some(letter) => {
                plain.push(letter);
                &after[5..]
            }
            None => {
                plain += "_x";
                after
            }
        };
    }
    plain + rest
}

impl<'a> Layout<'a> {
    fn of(manager: &'a Element) -> Done<Self> {
        let data = manager.data();
        if manager.get("CreationName") != "FLATFILE" {
            return Err(
                "read these files by a loop, in place of a Multiple Flat Files connection".into(),
            );
        }
        let fields = data.list("FlatFileColumns");
        let ends: Vec<String> = fields
            .iter()
            .map(|it| unescaped(it.get("ColumnDelimiter")))
            .collect();
        let Some((row_end, between)) = ends.split_last() else {
            return Err("give this file its columns, since the package has none".into());
        };
        if between.iter().any(|it| *it != between[0]) {
            return Err(
                "give the columns of this file one delimiter, since they end in different ways"
                    .into(),
            );
        }
        let delimiter = between.first().cloned().filter(|it| !it.is_empty());
        let quote = Some(unescaped(data.get("TextQualifier")))
            .filter(|it| it != "<none>")
            .unwrap_or_default();
        let encoding = locale::encoding(if data.is("Unicode") {
            1200
        } else {
            data.number("CodePage")
        })?;
        Ok(Self {
            data,
            fields,
            delimiter,
            row_end: row_end.clone(),
            quote,
            encoding,
        })
    }

    fn is_fixed(&self) -> bool {
        self.delimiter.is_none() && (self.fields.len() > 1 || self.row_end.is_empty())
    }

    /// With one column, a delimiter that no text has.
    fn delimiter(&self) -> String {
        plain(self.delimiter.as_deref().unwrap_or("\u{1f}"))
    }
}
