//! One file: which of its columns are read, and its rows.

use std::collections::BTreeMap;
use std::ops::Range;

use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::arrow::{BooleanArray, DataType, UInt64Array};
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;

use super::source::{Footer, Source, damaged};
use super::types::Stored;
use super::{Request, dictionaries};

/// About how much memory the rows of a batch take, and those of a part.
const BATCH_BYTES: usize = 1 << 20;
const PART_BYTES: usize = 5 << 20;
/// Each slice of a row group finds its first page anew, which must not outweigh its own rows.
const MOST_SLICES: usize = 64;

pub struct OpenFile {
    source: Source,
    footer: Footer,
    origin: Origin,
    request: Arc<Request>,
    /// For each planned column, the field that it comes from, and whether that is decoded.
    places: Vec<Place>,
}

struct Place {
    field: usize,
    stored: Stored,
    decoded: bool,
    /// It needs no check and no conversion, and the next stages take it as a dictionary.
    keeps_keys: bool,
}

fn stored(footer: &Footer, at: usize) -> Result<Stored> {
    let field = footer.metadata.schema().field(at);
    Stored::of(field, &footer.fields[at]).map_err(|what| {
        Error::new(format!("this column is {what}, which cannot be read"))
            .column(field.name())
            .help("name the other columns in `columns`")
    })
}

pub fn all_columns(footer: &Footer) -> Result<Vec<Column>> {
    let fields = footer.metadata.schema().fields().iter().enumerate();
    let columns = fields.map(|(at, field)| {
        Ok(Column {
            name: field.name().clone(),
            ty: stored(footer, at)?.ty,
            nullable: field.is_nullable(),
        })
    });
    columns.collect()
}

/// The one field called `name`: exactly so or, failing that, but for case and padding.
fn find_field(names: &[&str], name: &str) -> Result<usize> {
    let among = |same: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&at| same(names[at])).collect()
    };
    let mut found = among(&|known| known == name);
    if found.is_empty() {
        let name = name.trim().to_lowercase();
        found = among(&|known| known.trim().to_lowercase() == name);
    }
    match found[..] {
        [at] => Ok(at),
        [] => Err(Error::unknown("column", name, names.iter().copied())),
        _ => Err(Error::new(format!("several columns are called `{name}`"))),
    }
}

impl OpenFile {
    pub fn new(input: Arc<dyn Input>, request: Arc<Request>, wanted: &Wanted) -> Result<Self> {
        let origin = input.origin();
        let source = Source::new(input)?;
        let mut footer = source.footer()?;
        let fields = footer.metadata.schema().fields();
        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        let (mut places, mut asked) = (Vec::new(), vec![false; names.len()]);
        for (at, column) in request.columns.iter().enumerate() {
            let field = find_field(&names, &column.name)?;
            let stored = stored(&footer, field)?;
            asked[field] = true;
            // What the pipeline declares of a column is checked, even if no stage reads it.
            let checked =
                stored.ty != column.ty || (!column.nullable && fields[field].is_nullable());
            let read = wanted.columns.first().is_none_or(|columns| columns[at]);
            places.push(Place {
                field,
                stored,
                decoded: read || checked || wanted.rejects,
                keeps_keys: wanted.dictionaries && !checked && !wanted.rejects,
            });
        }
        let others = names.iter().zip(asked).filter(|(_, asked)| !asked);
        let others: Vec<&str> = others.map(|(name, _)| *name).collect();
        if !others.is_empty() {
            let others = others.join(", ");
            if !request.declared {
                let error = Error::new(format!(
                    "it has columns that the first file lacks: {others}"
                ));
                return Err(error.help("name those to read in `columns`"));
            }
            request.host.note(&format!("columns not read: {others}"));
        }
        let groups = footer.metadata.metadata().row_groups();
        for chunk in groups.iter().flat_map(|group| group.columns()) {
            if let Compression::BROTLI(_) | Compression::LZO = chunk.compression() {
                let error = Error::new("Parquet compressed with Brotli or LZO cannot be read");
                return Err(error.help("ask for snappy, zstd, gzip or lz4"));
            }
        }
        footer.metadata = dictionaries::with_keys(&footer.metadata);
        Ok(Self {
            source,
            footer,
            origin,
            request,
            places,
        })
    }

    pub fn parts(self) -> Vec<Box<dyn Work>> {
        let (file, mut parts, mut before) = (Arc::new(self), Vec::new(), 0u64);
        let schema = file.footer.metadata.parquet_schema();
        let decoded = file.places.iter().filter(|place| place.decoded);
        let mask = ProjectionMask::roots(schema, decoded.map(|place| place.field));
        let groups = file.footer.metadata.metadata().row_groups();
        for (group, metadata) in groups.iter().enumerate() {
            let rows = metadata.num_rows().max(0) as usize;
            let chunks = metadata.columns().iter().enumerate();
            let chunks = chunks.filter(|(leaf, _)| mask.leaf_included(*leaf));
            let row_bytes = chunks.map(|(leaf, chunk)| {
                if file.gives_keys(schema.get_column_root_idx(leaf)) {
                    return size_of::<u32>();
                }
                let spelled_out = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
                8 + chunk.uncompressed_size().max(spelled_out).max(0) as usize / rows.max(1)
            });
            let row_bytes = row_bytes.fold(8, usize::saturating_add);
            // To the nearest, since each slice unpacks its first pages and its dictionaries anew.
            let slices = (rows.saturating_mul(row_bytes) / (PART_BYTES / 2)).div_ceil(2);
            let step = rows.div_ceil(slices.clamp(1, MOST_SLICES)).max(1);
            for start in (0..rows).step_by(step) {
                let part = Part {
                    group,
                    rows: start..rows.min(start + step),
                    before,
                    mask: mask.clone(),
                    batch_rows: (BATCH_BYTES / row_bytes).clamp(1024, 16 * 1024),
                };
                let file = file.clone();
                parts.push(stage::work(move |out| file.read(part, out)));
            }
            before = before.saturating_add(rows as u64);
        }
        parts
    }

    /// Whether a field goes on as a dictionary.
    fn gives_keys(&self, field: usize) -> bool {
        let ty = self.footer.metadata.schema().field(field).data_type();
        let keeps_keys = |place: &Place| place.field == field && place.keeps_keys;
        matches!(ty, DataType::Dictionary(..)) && self.places.iter().any(keeps_keys)
    }

    fn read(&self, part: Part, out: &mut dyn Outputs) -> Result<()> {
        let (source, metadata) = (self.source.clone(), self.footer.metadata.clone());
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(source, metadata)
            .with_row_groups(vec![part.group])
            .with_projection(part.mask)
            .with_batch_size(part.batch_rows);
        if part.rows.start > 0 {
            reader = reader.with_offset(part.rows.start);
        }
        let broken = |error| damaged(error).at(self.origin);
        let mut batches = reader.build().map_err(broken)?;

        let decoded = self.places.iter().filter(|place| place.decoded);
        let mut fields: Vec<usize> = decoded.map(|place| place.field).collect();
        fields.sort_unstable();
        fields.dedup();
        let mut row = part.rows.start;
        while row < part.rows.end {
            let short = || Error::new("this Parquet file holds fewer rows than it states");
            let records = batches.next().ok_or_else(|| short().at(self.origin))?;
            let records = records.map_err(|error| broken(error.into()))?;
            let count = records.num_rows().min(part.rows.end - row);
            let array = |place: &Place| match fields.binary_search(&place.field) {
                Ok(at) if place.keeps_keys && place.decoded => {
                    Ok(records.column(at).slice(0, count))
                }
                Ok(at) if place.decoded => {
                    dictionaries::spell_out(records.column(at).slice(0, count))
                }
                _ => Ok(Batch::left_out(count)),
            };
            let first = self.origin.at_line(part.before + row as u64 + 1).0;
            let arrays = self.places.iter().map(array).collect::<Result<_>>();
            let batch = Batch::new(count, arrays.map_err(|error| error.at(self.origin))?)
                .with_origins(UInt64Array::from_iter_values(first..first + count as u64));
            self.send(&batch, out)?;
            row += count;
        }
        Ok(())
    }

    fn column(&self, at: usize, array: &ArrayRef) -> Result<ArrayRef> {
        let (place, column) = (&self.places[at], &self.request.columns[at]);
        match place.decoded && array.as_any_dictionary_opt().is_none() {
            true => place
                .stored
                .read(array, column, self.request.truncate_times),
            false => Ok(array.clone()),
        }
    }

    /// Sends the rows of a batch as the library decoded it, less those that do not convert.
    fn send(&self, raw: &Batch, out: &mut dyn Outputs) -> Result<()> {
        let (mut arrays, mut faults) = (Vec::new(), BTreeMap::new());
        for (at, array) in raw.columns().iter().enumerate() {
            match self.column(at, array) {
                Ok(array) => arrays.push(array),
                Err(error) => {
                    self.find_faults(at, array, 0..raw.rows(), &mut faults);
                    if faults.is_empty() {
                        return Err(error.at(self.origin));
                    }
                }
            }
        }
        if faults.is_empty() {
            return out.send(0, raw.with_columns(arrays));
        }
        let sound = (0..raw.rows()).map(|row| Some(!faults.contains_key(&row)));
        let sound = raw.filter(&sound.collect::<BooleanArray>())?;
        for (row, error) in faults {
            out.reject(
                error
                    .at(raw.origin(row))
                    .text(self.row_text(&raw.slice(row, 1).flat()?)),
            )?;
        }
        match sound.rows() {
            0 => Ok(()),
            _ => self.send(&sound, out),
        }
    }

    /// Halves `rows` until each bad value stands alone.
    fn find_faults(
        &self,
        at: usize,
        array: &ArrayRef,
        rows: Range<usize>,
        faults: &mut BTreeMap<usize, Error>,
    ) {
        let Err(error) = self.column(at, &array.slice(rows.start, rows.len())) else {
            return;
        };
        if rows.len() <= 1 {
            let name = &self.request.columns[at].name;
            faults.entry(rows.start).or_insert(error.column(name));
            return;
        }
        let middle = rows.start + rows.len() / 2;
        self.find_faults(at, array, rows.start..middle, faults);
        self.find_faults(at, array, middle..rows.end, faults);
    }

    /// A row in the file's own types. A value that no type holds is left empty.
    fn row_text(&self, row: &Batch) -> String {
        let own = |place: &Place| Column::new("", place.stored.ty);
        let columns: Vec<Column> = self.places.iter().map(own).collect();
        let arrays = (self.places.iter().zip(&columns).zip(row.columns())).map(
            |((place, column), array)| {
                let read = place.stored.read(array, column, true);
                read.unwrap_or_else(|_| Batch::left_out(1))
            },
        );
        Batch::new(1, arrays.collect()).row_text(&columns, 0)
    }
}

struct Part {
    group: usize,
    /// Counted within the row group.
    rows: Range<usize>,
    /// How many rows the file has before that group.
    before: u64,
    mask: ProjectionMask,
    batch_rows: usize,
}
