//! `TO_DATE` and `TO_TIMESTAMP`, which read text as a reader's column with a `format` does.

use feedmill_fields::calendar::NO_SUCH_DAY;
use feedmill_fields::{ColumnSpec, Fault, Fields, Parser, Section, Span, Spelling};
use feedmill_plugin_api::{Column, Error, Result, Value};

use super::Arguments;
use crate::bind::Site;
use crate::blame;
use crate::cast::convert;
use crate::node::Node;
use crate::operators::concatenate;
use crate::types::Ty;

pub fn date(site: &Site, arguments: Arguments) -> Result<Node> {
    convert(site, timestamp(site, arguments)?, Ty::Date)
}

pub fn timestamp(site: &Site, arguments: Arguments) -> Result<Node> {
    let [text, format] = arguments.take()?;
    let (mut text, span) = (site.text(text)?, format.span.clone());
    let Some(format) = site.setting(format, "format")? else {
        return Ok(site.unknown(Ty::TIMESTAMP));
    };
    // The letter of each directive, after any flags.
    let letter = |directive: &str| directive.chars().find(char::is_ascii_alphabetic);
    let letters: String = format
        .replace("%%", "")
        .split('%')
        .skip(1)
        .filter_map(letter)
        .collect();
    let ty = if letters.contains(['z', 's']) {
        Ty::INSTANT
    } else {
        Ty::TIMESTAMP
    };
    let (missing, added) = defaults(&letters);
    let mut spec = ColumnSpec::from(Column::new("", ty.column()));
    spec.format = Some(format!("{missing}{format}"));
    let parser = Parser::new(&spec, &Spelling::default()).map_err(|mut error| {
        error.message = format!("the format `{format}` does not read a date");
        blame(error, &span)
    })?;
    if !added.is_empty() {
        let start = Node::literal(Ty::TEXT, &site.span, Value::from(added))?;
        text = concatenate::bind(site, start, vec![text])?;
    }
    Ok(read(site, text, parser, ty, added))
}

/// A file's name often holds only a month, a year or a time. These are the directives that such a
/// format lacks, and the text that they read.
fn defaults(letters: &str) -> (&'static str, &'static str) {
    let only = |known: &str| !letters.is_empty() && letters.chars().all(|c| known.contains(c));
    let partial = [
        ("HIklMSfNpPRT", ("%Y-%m-%d ", "1900-01-01 ")),
        ("Yy", ("%m-%d ", "01-01 ")),
        ("YymbBh", ("%d ", "01 ")),
    ];
    let found = partial.into_iter().find(|(known, _)| only(known));
    found.map_or(("", ""), |(_, defaults)| defaults)
}

/// Each text starts with `added`, which the user did not write.
fn read(site: &Site, text: Node, parser: Parser, ty: Ty, added: &'static str) -> Node {
    site.call(text, [], ty, 20, move |call| {
        let texts = call.texts(0);
        let spans = call.collect(|row| match texts.range(row) {
            range if range.len() == added.len() => Ok(Span::NULL),
            range => Ok(Span::new(range.start, range.end)),
        });
        let fields = Fields {
            bytes: texts.data,
            spans: &spans,
            utf8: true,
        };
        let mut faults = Vec::new();
        let values = parser.read(fields, &[Section::whole(call.rows)], true, &mut faults)?;
        for Fault { row, error } in faults {
            // A reader's other messages speak of its keys.
            let error = Error::new(match error.message == NO_SUCH_DAY {
                true => NO_SUCH_DAY,
                false => "the text is not a date in this format",
            });
            call.failures
                .push((row, error.value(&texts.get(row)[added.len()..])));
        }
        call.less_failures(&values)
    })
}
