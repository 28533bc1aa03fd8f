//! What kernels are made of: their arguments, and loops that fill a column and note failed rows.

pub mod pick;
mod seek;
pub mod simd;
mod stored;
mod texts;

use std::sync::Arc;

use feedmill_plugin_api::arrow::buffer::{BooleanBuffer, NullBuffer};
use feedmill_plugin_api::arrow::{ArrayRef, BooleanArray, select};
use feedmill_plugin_api::{Error, Result, Value};

pub use seek::Seeker;
pub use stored::Stored;
pub(crate) use stored::with_stored;
pub use texts::{Texts, Written};

use crate::program::marked;
use crate::types::Ty;

/// Computes one step for all rows. Its own error fails the whole batch.
pub type Kernel = dyn Fn(&mut Call) -> Result<ArrayRef> + Send + Sync;

/// An argument that has a number for each row, or one for all.
#[derive(Clone, Copy)]
pub struct Numbers<'a, T>(&'a [T]);

impl<T: Copy> Numbers<'_, T> {
    #[inline(always)]
    pub fn get(self, row: usize) -> T {
        self.0[row.min(self.0.len() - 1)]
    }
}

/// One run of a kernel.
pub struct Call<'a> {
    /// Plain arrays, each of `rows` rows or of one.
    pub arguments: &'a [ArrayRef],
    pub rows: usize,
    /// The type of the result.
    pub ty: Ty,
    /// The rows to compute. The others hold anything, cannot fail, and come out as NULL.
    valid: Option<NullBuffer>,
    pub failures: Vec<(usize, Error)>,
}

impl<'a> Call<'a> {
    pub fn new(arguments: &'a [ArrayRef], rows: usize, ty: Ty, valid: Option<NullBuffer>) -> Self {
        let failures = Vec::new();
        Self {
            arguments,
            rows,
            ty,
            valid,
            failures,
        }
    }

    pub fn numbers<T: Stored>(&self, at: usize) -> Numbers<'a, T> {
        Numbers(T::values(&self.arguments[at]))
    }

    pub fn texts(&self, at: usize) -> Texts<'a> {
        Texts::new(&self.arguments[at])
    }

    #[inline(always)]
    fn is_valid(&self, row: usize) -> bool {
        self.valid.as_ref().is_none_or(|valid| valid.is_valid(row))
    }

    /// Makes NULL the result of each row that `rows` does not mark.
    pub fn only(&mut self, rows: BooleanBuffer) {
        self.valid = NullBuffer::union(self.valid.as_ref(), Some(&NullBuffer::new(rows)));
    }

    /// The rows that have a result.
    pub fn nulls(&self) -> Option<NullBuffer> {
        if self.failures.is_empty() {
            return self.valid.clone();
        }
        let sound = NullBuffer::new(!&marked(self.rows, &self.failures));
        NullBuffer::union(self.valid.as_ref(), Some(&sound))
    }

    pub fn finish<O: Stored>(&self, values: Vec<O>) -> Result<ArrayRef> {
        Ok(O::array(values, self.nulls(), self.ty.column().arrow()))
    }

    pub fn finish_bits(&self, bits: BooleanBuffer) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::new(bits, self.nulls())))
    }

    /// `values`, with NULL in the rows that failed.
    pub fn less_failures(&self, values: &ArrayRef) -> Result<ArrayRef> {
        if self.failures.is_empty() {
            return Ok(values.clone());
        }
        let failed = BooleanArray::new(marked(self.rows, &self.failures), None);
        Ok(select::nullif::nullif(values, &failed)?)
    }

    /// Runs `quick` on every row with SIMD, whatever the row holds. Where it says that it does not
    /// vouch for its answer, `careful` gives the value or the failure.
    pub fn map<A: Stored, O: Stored>(
        &mut self,
        quick: impl Fn(A) -> (O, bool) + Copy,
        careful: &dyn Fn(A) -> Result<O>,
    ) -> Result<ArrayRef> {
        let a = A::values(&self.arguments[0]);
        let (mut values, sound) = simd::map(a, quick);
        if !sound {
            self.mend(&mut values, &|row| {
                (!quick(a[row]).1).then(|| careful(a[row]))
            });
        }
        self.finish(values)
    }

    /// As [`Call::map`], for what cannot fail.
    pub fn map_all<A: Stored, O: Stored>(&mut self, f: impl Fn(A) -> O + Copy) -> Result<ArrayRef> {
        self.finish(simd::map(A::values(&self.arguments[0]), move |a| (f(a), true)).0)
    }

    /// As [`Call::map`], for two arguments.
    pub fn zip<A: Stored, O: Stored>(
        &mut self,
        quick: impl Fn(A, A) -> (O, bool) + Copy,
        careful: &dyn Fn(A, A) -> Result<O>,
    ) -> Result<ArrayRef> {
        let (a, b) = (self.numbers::<A>(0), self.numbers::<A>(1));
        let (mut values, sound) = simd::zip(a.0, b.0, quick);
        if !sound {
            self.mend(&mut values, &|row| {
                let (a, b) = (a.get(row), b.get(row));
                (!quick(a, b).1).then(|| careful(a, b))
            });
        }
        self.finish(values)
    }

    fn mend<O>(&mut self, values: &mut [O], redo: &dyn Fn(usize) -> Option<Result<O>>) {
        for (row, value) in values.iter_mut().enumerate() {
            match self.is_valid(row).then(|| redo(row)).flatten() {
                Some(Ok(mended)) => *value = mended,
                Some(Err(error)) => self.failures.push((row, error)),
                None => {}
            }
        }
    }

    /// What `f` gives for each valid row.
    #[inline]
    pub fn collect<O: Copy + Default>(&mut self, mut f: impl FnMut(usize) -> Result<O>) -> Vec<O> {
        let mut values = vec![O::default(); self.rows];
        for (row, value) in values.iter_mut().enumerate() {
            if self.is_valid(row) {
                match f(row) {
                    Ok(computed) => *value = computed,
                    Err(error) => self.failures.push((row, error)),
                }
            }
        }
        values
    }

    #[inline]
    pub fn each<O: Stored>(&mut self, f: impl FnMut(usize) -> Result<O>) -> Result<ArrayRef> {
        let values = self.collect(f);
        self.finish(values)
    }

    #[inline]
    pub fn each_bool(&mut self, f: impl FnMut(usize) -> Result<bool>) -> Result<ArrayRef> {
        let values = self.collect(f);
        self.finish_bits(simd::test(&values, |value| value))
    }

    /// Text that `write` appends for each valid row, of about `bytes` in all.
    #[inline]
    pub fn each_text(
        &mut self,
        bytes: usize,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut written = Written::new(self.rows, bytes);
        for row in 0..self.rows {
            if self.is_valid(row)
                && let Err(error) = write(row, &mut written.bytes)
            {
                written.abandon_row();
                self.failures.push((row, error));
            }
            written.end_row()?;
        }
        written.finish(self.nulls())
    }

    /// The slow way, for rare conversions of a first argument whose type is `from`.
    pub fn each_value(
        &mut self,
        from: Ty,
        f: &dyn Fn(Value<'a>) -> Result<Value<'a>>,
    ) -> Result<ArrayRef> {
        let mut values = vec![Value::Null; self.rows];
        let argument = &self.arguments[0];
        self.mend(&mut values, &|row| {
            Some(f(Value::at(argument, from.column(), row)))
        });
        Value::array(self.ty.column(), values)
    }
}
