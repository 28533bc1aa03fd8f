//! Mistakes in a pipeline, shown in place in its file.

use std::path::PathBuf;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use feedmill_plugin_api::Error;

use super::document::{Node, Span};
use super::passwords::without_passwords;

/// The text of a pipeline.
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// Where its relative paths start. Absolute.
    pub folder: PathBuf,
    pub text: String,
}

#[derive(Debug)]
pub struct Mistake {
    pub span: Span,
    pub error: Error,
}

/// Why a pipeline cannot run: mistakes, each with the file that it is in, if it is in one.
pub struct Mistakes(pub Vec<(Option<Arc<Source>>, Mistake)>);

impl Mistake {
    pub fn new(span: Span, error: Error) -> Self {
        Self { span, error }
    }
}

impl From<Error> for Mistakes {
    fn from(error: Error) -> Self {
        Self(vec![(None, Mistake::new(0..0, error))])
    }
}

impl Mistakes {
    pub fn render(&self, colour: bool) -> String {
        let render = |(source, mistake): &(Option<Arc<Source>>, Mistake)| {
            let place = source
                .as_deref()
                .map(|source| (source, mistake.span.clone()));
            render(&mistake.error, place, None, colour)
        };
        self.0.iter().map(render).collect::<Vec<_>>().join("\n\n")
    }
}

impl Source {
    pub fn line_of(&self, span: &Span) -> usize {
        let before = self.text.as_bytes().iter().take(span.start);
        before.filter(|&&byte| byte == b'\n').count() + 1
    }

    /// The part of `node` that `error` is about: a place in an expression, a key, or else `use`.
    pub fn place(&self, node: &Node, error: &Error) -> Span {
        let mut blamed = None;
        for key in error.key.iter().flat_map(|key| key.split('.')) {
            match blamed.unwrap_or(node).get(key) {
                Some(inner) => blamed = Some(inner),
                None => break,
            }
        }
        let within = blamed.unwrap_or(node);
        if let Some(pointer) = &error.pointer {
            let expression = pointer.expression.as_str();
            let in_braces = format!("${{{expression}}}");
            let holder = (within
                .find_text(&|text| text == expression || text.contains(&in_braces)))
            .or_else(|| within.find_text(&|text| text.contains(expression)));
            if let Some(holder) = holder {
                let written = &self.text[holder.span.clone()];
                let start = written
                    .find(&in_braces)
                    .map(|at| at + 2)
                    .or(written.find(expression));
                // With escapes in it, the string differs from its spelling in the file.
                return start.map_or(holder.span.clone(), |at| {
                    let start = holder.span.start + at;
                    start + pointer.bytes.start..start + pointer.bytes.end
                });
            }
        }
        blamed.or(node.get("use")).unwrap_or(node).span.clone()
    }
}

/// An error as the user reads it: with its place in the pipeline, a note and its help.
pub fn render(
    error: &Error,
    place: Option<(&Source, Span)>,
    note: Option<&str>,
    colour: bool,
) -> String {
    let mut error = error.clone();
    let text = place
        .as_ref()
        .map(|(source, _)| without_passwords(&source.text));
    let place = place
        .zip(text.as_deref())
        .filter(|((_, span), text)| text.get(span.clone()).is_some());
    if let (Some(((_, span), text)), Some(pointer)) = (&place, &error.pointer)
        && pointer.expression.get(pointer.bytes.clone()) == text.get(span.clone())
    {
        error.pointer = None;
    }
    let title = without_passwords(&error.to_string());
    let mut group = annotate_snippets::Group::with_title(Level::ERROR.primary_title(&title));
    if let Some(((source, span), text)) = place {
        let snippet = Snippet::source(text).path(&source.name);
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(span)));
    }
    let [note, help] = [note, error.help.as_deref()].map(|text| text.map(without_passwords));
    let notes = note.map(|note| Level::NOTE.message(note));
    let help = help.map(|help| Level::HELP.message(help));
    let group = group.elements(notes).elements(help);
    let renderer = if colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    renderer.render(&[group])
}
