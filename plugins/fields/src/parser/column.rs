//! One tight loop for each type, which leaves unusual values to [`Values`].

use std::sync::Arc;

use feedmill_plugin_api::arrow::buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};
use feedmill_plugin_api::arrow::types::*;
use feedmill_plugin_api::arrow::{
    ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, BooleanArray, FixedSizeBinaryArray,
    PrimitiveArray,
};
use feedmill_plugin_api::text::{self, POWERS_OF_TEN, TICKS_PER_DAY};
use feedmill_plugin_api::{Batch, Error, Result, Type, Value, convert};

use super::Parser;
use super::value::{Known, Values, not_text};
use crate::digits::{self, TENS};
use crate::short::{self, UNREAD};
use crate::{Fault, Fields, Section, Span, strings};

struct Reader<'a> {
    parser: &'a Parser,
    fields: Fields<'a>,
    sections: &'a [Section<'a>],
    keep: bool,
    faults: &'a mut Vec<Fault>,
    /// Rows that are NULL though their fields are not empty.
    blanks: Vec<usize>,
    /// The units of those values that are short numbers, if most are.
    short: Vec<i32>,
}

pub fn read(
    parser: &Parser,
    fields: Fields,
    sections: &[Section],
    keep: bool,
    faults: &mut Vec<Fault>,
) -> Result<ArrayRef> {
    let rows: usize = sections.iter().map(|section| section.rows).sum();
    assert_eq!(rows, fields.spans.len(), "each row is in one section");
    let reader = Reader {
        parser,
        fields,
        sections,
        keep,
        faults,
        blanks: Vec::new(),
        short: Vec::new(),
    };
    Ok(reader.read()?.unwrap_or_else(|| Batch::left_out(rows)))
}

/// Lets a parser of whole fields pass over NULLs.
#[inline(always)]
fn filled<T: Default>(bytes: &[u8], span: Span, read: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    match span.is_empty() {
        true => Some(T::default()),
        false => read(span.of(bytes)),
    }
}

#[inline(always)]
fn plain(bytes: &[u8], span: Span, known: Known) -> Option<digits::Plain> {
    digits::decimal(bytes, span, known.mark).filter(|n| known.settled | !n.may_be_grouped())
}

/// Any float with a decimal point, except one whose point may separate thousands.
#[inline(always)]
fn float<T: fast_float2::FastFloat>(field: &[u8], known: Known) -> Option<T> {
    let may_be_grouped = field.len() <= 8 && matches!(field, [.., b'.', _, _, _]);
    (known.mark == b'.' && (known.settled || !may_be_grouped))
        .then(|| fast_float2::parse(field).ok())?
}

impl Reader<'_> {
    fn read(mut self) -> Result<Option<ArrayRef>> {
        let (parser, bytes) = (self.parser, self.fields.bytes);
        let format = parser.format.as_ref();
        let ticks = |field: &[u8]| match format {
            Some(format) => format.padded(field),
            None => digits::timestamp(field),
        };
        if parser.column.ty == Type::Date && format.is_none() {
            self.short = short::dates(self.fields);
        }
        match parser.column.ty {
            Type::Text(most) => self.text(most),
            Type::TinyInt => self.integers::<UInt8Type>(),
            Type::SmallInt => self.integers::<Int16Type>(),
            Type::Int => self.integers::<Int32Type>(),
            Type::BigInt => self.integers::<Int64Type>(),
            Type::Decimal(precision, scale) => self.decimals(precision, scale),
            Type::Float => self.primitive::<Float64Type>(
                |span, known| match (span.len() <= 16)
                    .then(|| plain(bytes, span, known))
                    .flatten()
                {
                    // Both are exact as floats, so their quotient is rounded once.
                    Some(n) if n.units < 1 << 53 => {
                        let size = n.units as i64 as f64 / TENS[n.scale] as f64;
                        Some(if n.negative { -size } else { size })
                    }
                    _ => float(span.of(bytes), known).filter(|n: &f64| n.is_finite()),
                },
                |value| if let Value::Float(n) = value { n } else { 0.0 },
            ),
            Type::Real => self.primitive::<Float32Type>(
                |span, known| {
                    filled(bytes, span, |f| {
                        float(f, known).filter(|n: &f32| n.is_finite())
                    })
                },
                |value| if let Value::Real(n) = value { n } else { 0.0 },
            ),
            Type::Date => self.primitive::<Date32Type>(
                |span, _| {
                    filled(bytes, span, |field| match field.len() {
                        ..=10 if format.is_none() => digits::date(field),
                        _ => (ticks(field).filter(|ticks| ticks % TICKS_PER_DAY == 0))
                            .map(|ticks| (ticks / TICKS_PER_DAY) as i32),
                    })
                },
                |value| {
                    if let Value::Date(days) = value {
                        days
                    } else {
                        0
                    }
                },
            ),
            Type::Timestamp => self.ticks(ticks),
            Type::Time => self.ticks(|field| format.is_none().then(|| digits::time(field))?),
            Type::TimestampTz => {
                self.ticks(|field| format.is_none().then(|| text::parse_timestamptz(field))?)
            }
            Type::Bool => {
                let values = self.values(
                    |span, _| filled(bytes, span, text::parse_bool),
                    |value| value == Value::Bool(true),
                )?;
                Ok(self.finish(|nulls| Arc::new(BooleanArray::new(values.into(), nulls))))
            }
            Type::Uuid => {
                let values = self.values(
                    |span, _| filled(bytes, span, text::parse_uuid),
                    |value| {
                        if let Value::Uuid(id) = value {
                            id
                        } else {
                            [0; 16]
                        }
                    },
                )?;
                let values = values.into_flattened().into();
                Ok(self.finish(|nulls| Arc::new(FixedSizeBinaryArray::new(16, values, nulls))))
            }
            Type::Bytes => {
                let values = self.values(|span, _| span.is_empty().then_some(None), Some)?;
                let values = values.into_iter().map(|value| value.unwrap_or(Value::Null));
                let array = Value::array(Type::Bytes, values)?;
                Ok(self.finish(|_| array))
            }
        }
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(mut self) -> Result<Option<ArrayRef>> {
        let bytes = self.fields.bytes;
        if let Some(units) = self.parser.column.ty.integer_range() {
            self.short = short::read(
                self.fields,
                short::Shape {
                    scale: 0,
                    mark: b'.',
                    units,
                },
            );
        }
        self.primitive::<T>(
            |span, _| digits::integer(bytes, span)?.try_into().ok(),
            |value| (value.as_i64().and_then(|n| n.try_into().ok())).unwrap_or_default(),
        )
    }

    fn decimals(mut self, precision: u8, scale: u8) -> Result<Option<ArrayRef>> {
        let (bytes, limit) = (self.fields.bytes, POWERS_OF_TEN[usize::from(precision)]);
        let implied = self.parser.numbers.has_implied_point();
        let mark = self.parser.numbers.mark;
        // Three digits after a point may be thousands.
        if scale != 3 || implied || mark.is_some() {
            let most = i64::try_from(limit - 1).unwrap_or(i64::MAX);
            let shape = short::Shape {
                scale: if implied { 0 } else { scale.into() },
                mark: mark.unwrap_or(b'.'),
                units: -most..=most,
            };
            self.short = short::read(self.fields, shape);
        }
        self.primitive::<Decimal128Type>(
            |span, known| {
                let units = if implied {
                    digits::integer(bytes, span)?.into()
                } else {
                    let n = plain(bytes, span, known)?;
                    let factor = TENS[..19].get(usize::from(scale).wrapping_sub(n.scale))?;
                    let size = (u128::from(n.units) * u128::from(*factor)) as i128;
                    if n.negative { -size } else { size }
                };
                (units.abs() < limit).then_some(units)
            },
            |value| {
                if let Value::Decimal(units, _) = value {
                    units
                } else {
                    0
                }
            },
        )
    }

    fn ticks(self, fast: impl Fn(&[u8]) -> Option<i64>) -> Result<Option<ArrayRef>> {
        let bytes = self.fields.bytes;
        self.primitive::<Int64Type>(
            |span, _| filled(bytes, span, &fast),
            |value| value.as_i64().unwrap_or_default(),
        )
    }

    fn primitive<T: ArrowPrimitiveType>(
        mut self,
        fast: impl Fn(Span, Known) -> Option<T::Native>,
        native: fn(Value<'static>) -> T::Native,
    ) -> Result<Option<ArrayRef>> {
        let widen = |units: &i32| {
            let size = T::Native::usize_as(units.unsigned_abs() as usize);
            if *units < 0 {
                size.neg_wrapping()
            } else {
                size
            }
        };
        let read: Vec<T::Native> = self.short.iter().map(widen).collect();
        let whole =
            (self.short.iter()).fold(!read.is_empty(), |whole, units| whole & (*units != UNREAD));
        let values = if whole {
            read
        } else {
            self.fill(read, fast, native)?
        };
        let ty = self.parser.column.ty.arrow();
        Ok(self.finish(|nulls| {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty))
        }))
    }

    fn values<T: Default + Clone>(
        &mut self,
        fast: impl Fn(Span, Known) -> Option<T>,
        native: fn(Value<'static>) -> T,
    ) -> Result<Vec<T>> {
        self.fill(Vec::new(), fast, native)
    }

    /// Adds to `all` the values that were not short numbers.
    #[inline(never)]
    fn fill<T: Default + Clone>(
        &mut self,
        mut all: Vec<T>,
        fast: impl Fn(Span, Known) -> Option<T>,
        native: fn(Value<'static>) -> T,
    ) -> Result<Vec<T>> {
        all.resize(self.fields.spans.len(), T::default());
        let mut row = 0;
        for section in self.sections {
            let end = row + section.rows;
            let mut values = Values::new(self.parser, self.fields.rows(row..end), section.look);
            'rows: while row < end {
                let known = values.known;
                if !self.short.is_empty() {
                    row += short::read_run(&self.short[row..end]);
                }
                for (slot, span) in all[row..end].iter_mut().zip(&self.fields.spans[row..end]) {
                    if self.short.get(row).is_some_and(|units| *units != UNREAD) {
                        continue 'rows;
                    }
                    let Some(value) = fast(*span, known) else {
                        break;
                    };
                    *slot = value;
                    row += 1;
                }
                if row < end {
                    all[row] = native(self.unusual(&mut values, row)?);
                    row += 1;
                }
            }
        }
        Ok(all)
    }

    #[inline(never)]
    fn unusual(&mut self, values: &mut Values, row: usize) -> Result<Value<'static>> {
        let read = values.read(self.fields.get(row));
        if let Some(failure) = values.failure.take() {
            return Err(failure);
        }
        match read {
            Ok(Value::Null) => self.blanks.push(row),
            Ok(value) => return Ok(value),
            Err(error) => self.fault(row, error),
        }
        Ok(Value::Null)
    }

    fn fault(&mut self, row: usize, error: Error) {
        let value = String::from_utf8_lossy(self.fields.get(row));
        let error = match crate::header::is_total(&value) {
            true => error.help("`skip_last` passes over a total at the end"),
            false => error,
        };
        let error = error.column(&self.parser.column.name).value(value);
        self.faults.push(Fault { row, error });
    }

    fn text(mut self, most: Option<u32>) -> Result<Option<ArrayRef>> {
        let fields = self.fields;
        let longest = || fields.spans.iter().map(|span| span.len() as u32).max();
        if let Some(most) = most.filter(|most| longest() > Some(*most)) {
            for (row, span) in fields.spans.iter().enumerate() {
                let text = || str::from_utf8(span.of(fields.bytes)).unwrap_or_default();
                if span.len() > most as usize && !convert::text_fits(text(), most) {
                    let error = Error::new(format!("the text is longer than text({most}) allows"));
                    self.fault(
                        row,
                        error.help("text is never cut: give the column more room"),
                    );
                }
            }
        }
        let nulls = self.nulls(|span| !span.is_empty() | span.is_literal());
        let array = self.keep.then(|| strings::array(fields, nulls.clone()));
        match array {
            Some(Some(array)) => return Ok(Some(Arc::new(array))),
            None if fields.utf8 => return Ok(None),
            _ => {}
        }
        let mut spans = fields.spans.to_vec();
        for (row, span) in spans.iter_mut().enumerate() {
            if str::from_utf8(span.of(fields.bytes)).is_err() {
                self.fault(row, not_text());
                *span = Span::NULL;
            }
        }
        if !self.keep {
            return Ok(None);
        }
        let spans = &spans;
        let array = strings::array(Fields { spans, ..fields }, nulls);
        let array = array.ok_or_else(|| Error::new("a part has more than 2 GiB of text"))?;
        Ok(Some(Arc::new(array)))
    }

    fn finish(&mut self, array: impl FnOnce(Option<NullBuffer>) -> ArrayRef) -> Option<ArrayRef> {
        let nulls = self.nulls(|span| !span.is_empty());
        self.keep.then(|| array(nulls))
    }

    /// Also finds the NULLs of a `not null` column.
    fn nulls(&mut self, has_value: impl Fn(Span) -> bool) -> Option<NullBuffer> {
        let (spans, nullable) = (self.fields.spans, self.parser.column.nullable);
        let full = || (spans.iter()).fold(true, |full, span| full & has_value(*span));
        if (nullable && !self.keep) || (self.blanks.is_empty() && full()) {
            return None;
        }
        let word = |spans: &[Span]| {
            let bits = spans.iter().map(|span| u64::from(has_value(*span)));
            bits.enumerate().fold(0, |word, (at, bit)| word | bit << at)
        };
        let mut words: Vec<u64> = spans.chunks(64).map(word).collect();
        for row in &self.blanks {
            words[row / 64] &= !(1 << (row % 64));
        }
        words.iter_mut().for_each(|word| *word = word.to_le());
        let nulls = NullBuffer::new(BooleanBuffer::new(words.into(), 0, spans.len()));
        if !nullable {
            for row in (0..spans.len()).filter(|row| nulls.is_null(*row)) {
                let error = Error::new("the column is `not null`, but the row has no value for it");
                let error = error.column(&self.parser.column.name);
                self.faults.push(Fault { row, error });
            }
        }
        Some(nulls)
    }
}
