//! An error on its way up through the tasks, with where in the pipeline it happened.

use std::ops::{Deref, DerefMut};

use feedmill_plugin_api::prelude::*;

use super::blame::Blame;
use crate::pipeline::Span;
use crate::pipeline::mistake::{self, Source};
use crate::pipeline::passwords::without_passwords;

#[derive(Clone)]
pub struct Failure(Box<Details>);

#[derive(Clone)]
pub struct Details {
    pub error: Error,
    pub place: Option<(Arc<Source>, Span)>,
    pub task: Option<String>,
    pub stage: Option<String>,
    /// The item of the innermost loop.
    pub item: Option<String>,
    pub(super) blame: Blame,
    /// The failed work has been rolled back, and what is pending now is to be kept.
    pub undone: bool,
    /// More was rolled back than the failed item: the whole transaction is gone.
    pub lost: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let blame = match error.setup {
            true => Blame::NO_ITEM,
            false => Blame::ANY_ITEM,
        };
        Self(Box::new(Details {
            error,
            blame,
            place: None,
            task: None,
            stage: None,
            item: None,
            undone: false,
            lost: false,
        }))
    }
}

impl Deref for Failure {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Failure {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Failure {
    pub fn placed(mut self, source: Arc<Source>, span: Span) -> Self {
        self.place = Some((source, span));
        self
    }

    /// For a pipeline that turns out to be wrong once another runs it.
    pub fn first_of(mistakes: mistake::Mistakes) -> Self {
        let Some((source, mistake)) = mistakes.0.into_iter().next() else {
            return Error::new("the pipeline is wrong").into();
        };
        let mut failure = Self::from(mistake.error);
        failure.place = source.map(|source| (source, mistake.span));
        failure
    }

    /// Whether something went wrong, as against the run or a loop being cut short.
    pub fn is_fault(&self) -> bool {
        matches!(self.error.kind, ErrorKind::Failed | ErrorKind::NeedsData) || self.is_unavailable()
    }

    /// Whether it would have met any item, which is therefore not to be set aside.
    pub fn is_unavailable(&self) -> bool {
        self.error.kind == ErrorKind::Unavailable
    }

    /// The fields of `error` in a task that runs on failure. With no failure they are NULL.
    pub fn record(failure: Option<&Failure>) -> Result<Arc<Table>> {
        let text = |name| Column::new(name, Type::TEXT);
        let columns = vec![
            text("message"),
            text("file"),
            Column::new("line", Type::BigInt),
            text("task"),
        ];
        let error = failure.map(|failure| &failure.error);
        let values = [
            failure.map(Failure::message).into(),
            error.and_then(|error| error.file.as_deref()).into(),
            error
                .and_then(|error| error.line)
                .map(|line| line as i64)
                .into(),
            failure.and_then(|failure| failure.task.as_deref()).into(),
        ];
        super::record(columns, Some(&values))
    }

    /// Its place and its cause, on one line.
    pub fn message(&self) -> String {
        without_passwords(&self.error.to_string())
    }

    pub fn json(&self) -> serde_json::Value {
        let error = &self.error;
        serde_json::json!({
            "message": self.message(),
            "help": error.help.as_deref().map(without_passwords),
            "task": self.task,
            "stage": self.stage,
            "file": error.file,
            "line": error.line,
            "column": error.column,
        })
    }

    pub fn render(&self, colour: bool) -> String {
        let place = self
            .place
            .as_ref()
            .map(|(source, span)| (&**source, span.clone()));
        // Where the data is at fault, the pipeline's text would only distract.
        let (shown, named) = if self.error.file.is_some() {
            (None, place)
        } else {
            (place, None)
        };
        let parts = [
            self.task.as_ref().map(|task| format!("in {task}")),
            self.stage.as_ref().map(|stage| format!("stage `{stage}`")),
            self.item
                .as_ref()
                .filter(|item| self.error.file.as_ref() != Some(item))
                .map(|item| format!("for {item}")),
            named.map(|(source, span)| format!("at {}:{}", source.name, source.line_of(&span))),
        ];
        let note = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        mistake::render(
            &self.error,
            shown,
            Some(&*note).filter(|note| !note.is_empty()),
            colour,
        )
    }
}
