//! Text that a file stores as a dictionary.
//!
//! The library spells such text out with a call for each value. So it is asked for the keys, and
//! the values are copied here in blocks, unless the next stages take the keys.

use std::borrow::Cow;

use arrow_schema::Schema;
use feedmill_fields::{Fields, Span, strings};
use feedmill_plugin_api::arrow::DataType;
use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::arrow::types::UInt32Type;
use feedmill_plugin_api::prelude::*;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

/// The same file, with keys for each text column that has a dictionary in every row group.
pub fn with_keys(file: &ArrowReaderMetadata) -> ArrowReaderMetadata {
    let (leaves, groups) = (file.parquet_schema(), file.metadata().row_groups());
    let mut fields = file.schema().fields().to_vec();
    for leaf in 0..leaves.num_columns() {
        let field = &mut fields[leaves.get_column_root_idx(leaf)];
        let mut chunks = groups.iter().map(|group| group.columns().get(leaf));
        if field.data_type() == &DataType::Utf8 && chunks.all(|chunk| chunk.is_some_and(is_keyed)) {
            let keyed = DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into());
            *field = Arc::new(field.as_ref().clone().with_data_type(keyed));
        }
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    // Either way gives the same values.
    ArrowReaderMetadata::try_new(file.metadata().clone(), options).unwrap_or_else(|_| file.clone())
}

/// Pages of plain values would have to be hashed into a dictionary, which is slow.
fn is_keyed(chunk: &ColumnChunkMetaData) -> bool {
    let keyed = |encoding| {
        matches!(
            encoding,
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY
        )
    };
    let pages = chunk.page_encoding_stats_mask();
    chunk.encodings().any(keyed) && pages.is_none_or(|pages| !pages.is_set(Encoding::PLAIN))
}

/// `array` as plain text, if it is a dictionary.
pub fn spell_out(array: ArrayRef) -> Result<ArrayRef> {
    let Some(dictionary) = array.as_dictionary_opt::<UInt32Type>() else {
        return Ok(array);
    };
    let (keys, entries) = (dictionary.keys(), dictionary.values().as_string::<i32>());
    let offsets = entries.value_offsets();
    let span = |&key: &u32| match offsets.get(key as usize..) {
        Some(&[start, end, ..]) => Span::new(start as usize, end as usize),
        _ => Span::NULL,
    };
    let mut spans: Vec<Span> = keys.values().iter().map(span).collect();
    if let Some(nulls) = keys.nulls() {
        let rows = !nulls.inner();
        rows.set_indices().for_each(|row| spans[row] = Span::NULL);
    }
    // The last entries are slow to copy, and in a small dictionary those are many of the rows.
    let mut bytes = Cow::from(entries.value_data());
    if bytes.len() < keys.len() {
        bytes.to_mut().extend([0; strings::STRIDE]);
    }
    let fields = Fields {
        bytes: &bytes,
        spans: &spans,
        utf8: true,
    };
    match strings::array(fields, keys.nulls().cloned()) {
        Some(texts) => Ok(Arc::new(texts)),
        None => Err(Error::new("the text of one batch of rows exceeds 2 GiB")),
    }
}
