//! Reading and writing columns of text, with no allocation for a row.

use std::ops::Range;
use std::sync::Arc;

use feedmill_fields::cells::{BLOCK, copy};
use feedmill_plugin_api::arrow::buffer::{NullBuffer, OffsetBuffer};
use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::arrow::{Array, ArrayRef, StringArray};
use feedmill_plugin_api::{Error, Result};

/// An argument that has a text for each row, or one for all.
#[derive(Clone, Copy)]
pub struct Texts<'a> {
    array: &'a StringArray,
    pub offsets: &'a [i32],
    /// All that `offsets` point into.
    pub data: &'a [u8],
    last: usize,
}

impl<'a> Texts<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let array = array.as_string();
        let (offsets, data) = (array.value_offsets(), array.value_data());
        let last = array.len().saturating_sub(1);
        Self {
            array,
            offsets,
            data,
            last,
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> &'a str {
        self.array.value(row.min(self.last))
    }

    /// Where a row's text is in `data`.
    #[inline(always)]
    pub fn range(&self, row: usize) -> Range<usize> {
        let row = row.min(self.last);
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// The text, if it is the same for all rows.
    pub fn single(&self) -> Option<&'a str> {
        (self.last == 0).then(|| self.get(0))
    }

    /// The bytes of all rows, end to end.
    pub fn all(&self) -> &'a [u8] {
        &self.data[self.offsets[0] as usize..self.offsets[self.offsets.len() - 1] as usize]
    }

    /// The bytes that `rows` rows hold.
    pub fn size(&self, rows: usize) -> usize {
        self.all().len() * if self.last == 0 { rows } else { 1 }
    }

    /// Appends a range of `data`.
    #[inline(always)]
    pub fn copy(&self, range: Range<usize>, out: &mut Vec<u8>) {
        copy(self.data, range, out);
    }

    /// A single short text with room after it, so that [`Texts::copy`] can take a whole block.
    pub fn padded(array: &ArrayRef) -> ArrayRef {
        match Texts::new(array).single() {
            Some(text) if text.len() <= BLOCK => {
                let both = StringArray::from(vec![text, &" ".repeat(BLOCK)]);
                Arc::new(both.slice(0, 1))
            }
            _ => array.clone(),
        }
    }
}

/// A column of text that is being written.
pub struct Written {
    offsets: Vec<i32>,
    pub bytes: Vec<u8>,
}

impl Written {
    pub fn new(rows: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        let bytes = Vec::with_capacity(bytes.min(64 << 20) + BLOCK);
        Self { offsets, bytes }
    }

    /// With the same text in each of `rows`.
    pub fn repeating(rows: usize, text: &[u8]) -> Result<Self> {
        i32::try_from(rows.saturating_mul(text.len())).map_err(|_| too_much())?;
        let offsets = (0..rows + 1).map(|row| (row * text.len()) as i32).collect();
        Ok(Self {
            offsets,
            bytes: text.repeat(rows),
        })
    }

    pub fn abandon_row(&mut self) {
        self.bytes
            .truncate(self.offsets[self.offsets.len() - 1] as usize);
    }

    #[inline(always)]
    pub fn end_row(&mut self) -> Result<()> {
        let end = i32::try_from(self.bytes.len());
        self.offsets.push(end.map_err(|_| too_much())?);
        Ok(())
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::new(self.offsets.into());
        Ok(Arc::new(StringArray::try_new(
            offsets,
            self.bytes.into(),
            nulls,
        )?))
    }
}

#[cold]
fn too_much() -> Error {
    Error::new("one batch of rows makes more than 2 GiB of text")
}
