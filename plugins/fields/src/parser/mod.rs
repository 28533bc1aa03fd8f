//! Reads the fields of one column into an Arrow array.

mod column;
#[cfg(test)]
mod tests;
mod value;

use std::borrow::Cow;

use feedmill_plugin_api::arrow::select::zip::zip;
use feedmill_plugin_api::arrow::{ArrayRef, BooleanArray, Scalar};
use feedmill_plugin_api::{Column, Error, Explain, Result, Type, Value};

use crate::format::Format;
use crate::number::Style;
use crate::{ColumnSpec, Evidence, Fault, Fields, Section, Span, Spelling, calendar, digits};

pub use value::not_text;

/// How one column is read. It is planned once, and serves every part and file.
#[derive(Clone, Debug)]
pub struct Parser {
    column: Column,
    place: usize,
    null: Vec<String>,
    /// One value, which takes the place of each NULL.
    filler: Option<ArrayRef>,
    numbers: Style,
    format: Option<Format>,
    /// The format is the stage's, so this column may still hold ISO dates.
    shares_format: bool,
    zone: Option<jiff::tz::TimeZone>,
}

impl Parser {
    /// An error names a key only if it is one of the `spelling`.
    pub fn new(spec: &ColumnSpec, spelling: &Spelling) -> Result<Self> {
        let ty = spec.column.ty;
        let dated = matches!(ty, Type::Date | Type::Timestamp | Type::TimestampTz);
        let format = match (&spec.format, &spelling.date_format) {
            (Some(format), _) if dated || ty == Type::Time => Some(Format::new(format, dated)?),
            (Some(_), _) => return Err(Error::new("only dates and times take a `format`")),
            (None, Some(format)) if dated => Some(Format::new(format, true).key("date_format")?),
            (None, _) => None,
        };
        let zone = spelling
            .timezone
            .as_ref()
            .filter(|_| ty == Type::TimestampTz);
        let zone = zone.map(|name| jiff::tz::TimeZone::get(name).map_err(Error::new));
        let numbers = Style::new(spec, spelling).map_err(|mut error| {
            if spec.decimal.is_some() || spec.thousands.is_some() {
                error.key = None;
            }
            error
        });
        let filler = match ty {
            _ if !spelling.fill_null => None,
            _ if ty.is_text() => Some(Value::from("")),
            _ if ty.is_number() || ty == Type::Bool => Some(Value::from("0").convert(ty)?),
            _ => None,
        };
        Ok(Self {
            filler: filler.map(|value| Value::array(ty, [value])).transpose()?,
            column: spec.column.clone(),
            place: 0,
            null: spec.null.as_ref().unwrap_or(&spelling.null).clone(),
            numbers: numbers?,
            shares_format: spec.format.is_none()
                && format.as_ref().is_some_and(|f| !f.text.starts_with("%Y")),
            format,
            zone: zone.transpose()?,
        })
    }

    /// A parser for each of a stage's `columns`, each [at](Self::at) its place in that list.
    pub fn all(columns: &[ColumnSpec], spelling: &Spelling) -> Result<Vec<Self>> {
        let mut names = std::collections::HashSet::new();
        for (at, ColumnSpec { column, .. }) in columns.iter().enumerate() {
            if !names.insert(column.name.to_lowercase()) {
                let error = Error::new(format!("there are two columns called `{}`", column.name));
                return Err(error.key(format!("columns.{at}")));
            }
        }
        let parser = |(at, spec)| match Self::new(spec, spelling) {
            Ok(parser) => Ok(parser.at(at)),
            Err(error) if error.key.is_some() => Err(error),
            Err(error) => Err(error.key(format!("columns.{at}"))),
        };
        columns.iter().enumerate().map(parser).collect()
    }

    /// Gives it its place among the columns of a [`SecondLook`](crate::SecondLook).
    pub fn at(mut self, place: usize) -> Self {
        self.place = place;
        self
    }

    pub fn place(&self) -> usize {
        self.place
    }

    pub fn column(&self) -> &Column {
        &self.column
    }

    /// Whether values of this column can have two readings.
    pub fn takes_evidence(&self) -> bool {
        match self.column.ty {
            Type::Date | Type::Timestamp | Type::TimestampTz => self.format.is_none(),
            ty => ty.is_number() && self.numbers.mark.is_none(),
        }
    }

    /// What `fields` tell of how their column is read.
    pub fn evidence(&self, fields: Fields) -> Evidence {
        self.evidence_until(fields, |_| false)
    }

    fn evidence_until(&self, fields: Fields, enough: fn(Evidence) -> bool) -> Evidence {
        let mut evidence = Evidence::default();
        if !self.takes_evidence() {
            return evidence;
        }
        let is_number = self.column.ty.is_number();
        for &span in fields.spans {
            let field = span.of(fields.bytes);
            if field.is_empty() || self.marks_null(field) {
                continue;
            }
            let text = || str::from_utf8(field).unwrap_or_default().trim();
            let plain = |mark| digits::decimal(fields.bytes, span, mark);
            if !is_number {
                if digits::timestamp(field).is_none()
                    && let Some((ways, _)) = calendar::moment(text().as_bytes())
                {
                    evidence.count(&ways);
                }
            } else if let Some(n) = plain(b'.').filter(|n| !n.may_be_grouped()) {
                evidence.first += u64::from(n.whole + usize::from(n.negative) < field.len());
            } else if plain(b',').is_some_and(|n| !n.may_be_grouped()) {
                evidence.second += 1;
            } else if let Some(ways) = self.numbers.read(text()) {
                evidence.count_number(&ways, text());
            }
            if enough(evidence) {
                break;
            }
        }
        evidence
    }

    #[inline]
    fn marks_null(&self, field: &[u8]) -> bool {
        let is = |marker: &String| marker.as_bytes() == field.trim_ascii();
        self.null.iter().any(is)
    }

    /// Reads a value for each span. `sections` say which rows are of which file. Unless `keep`,
    /// values are only checked and the array is [left out](feedmill_plugin_api::Batch::left_out).
    ///
    /// A value that cannot be read adds to `faults`, and its row must then be dropped. An error is
    /// a failure of the second look.
    pub fn read(
        &self,
        fields: Fields,
        sections: &[Section],
        keep: bool,
        faults: &mut Vec<Fault>,
    ) -> Result<ArrayRef> {
        let mut spans = Cow::Borrowed(fields.spans);
        if !self.null.is_empty() {
            for span in spans.to_mut() {
                let literal = span.is_literal() && self.column.ty.is_text();
                if !literal && self.marks_null(span.of(fields.bytes)) {
                    *span = Span::NULL;
                }
            }
        }
        let spans = &spans;
        let values = column::read(self, Fields { spans, ..fields }, sections, keep, faults)?;
        match (&self.filler, values.nulls()) {
            (Some(filler), Some(nulls)) if nulls.null_count() > 0 => {
                let present = BooleanArray::new(nulls.inner().clone(), None);
                Ok(zip(&present, &values, &Scalar::new(filler.clone()))?)
            }
            _ => Ok(values),
        }
    }
}
