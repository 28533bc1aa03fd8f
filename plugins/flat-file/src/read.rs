//! The stage behind every reader: cuts files into parts, and turns each part into batches.

use std::sync::{Arc, Mutex};

use feedmill_fields::{Fault, Parser, SecondLook, Section};
use feedmill_plugin_api::arrow::types::UInt32Type;
use feedmill_plugin_api::arrow::{DictionaryArray, Int64Array, StringArray, UInt64Array};
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::stage::lock;

use crate::buffer::Buffer;
use crate::cut::{Cutter, Framing, Piece};
use crate::layout::Format;
use crate::sheet::Sheet;

/// A part this long stays in cache with all that is made of it.
const PART_BYTES: usize = 192 << 10;
/// Each array of a batch has a fixed cost, so a part of many columns is longer.
const PART_BYTES_PER_COLUMN: usize = 4 << 10;
const MAX_PART_BYTES: usize = 3 << 20;
/// Each file of a part may hold an open handle.
const MAX_PART_FILES: usize = 128;

/// A column that tells where a row is from.
#[derive(Clone, Copy)]
pub enum Provenance {
    File,
    Line,
}

/// A planned reader.
pub struct Reader {
    pub framing: Framing,
    pub format: Box<dyn Format>,
    /// For each output, its columns' parsers. Their places run on from output to output.
    pub parsers: Vec<Vec<Parser>>,
    /// The columns that follow those.
    pub provenance: Vec<Provenance>,
    pub keep_blank: bool,
}

/// A piece, and what is needed of its file.
pub struct Share {
    pub piece: Piece,
    /// Unless the piece is the whole file.
    look: Option<Arc<SecondLook>>,
    path: String,
}

pub struct Part {
    pub buffer: Buffer,
    pub shares: Vec<Share>,
}

/// Cuts the files of a run into parts.
pub struct Parts<I> {
    reader: Arc<Reader>,
    inputs: I,
    open: Option<(Cutter, Arc<SecondLook>, String)>,
    /// It waits until the files before it have had their turn.
    failure: Option<Error>,
}

impl Reader {
    pub fn stage(self, mut shape: Shape, host: &Host) -> Arc<dyn Stage> {
        (shape.rejects, shape.merges_items) = (true, true);
        let (reader, host) = (Arc::new(self), host.clone());
        let start = move |wanted: Wanted| -> Result<Arc<dyn Run>> {
            let files = host.clone();
            let inputs: Inputs =
                Box::new(std::iter::from_fn(move || files.next_input().transpose()));
            let (reader, host) = (reader.clone(), host.clone());
            let parts = Mutex::new(reader.parts(inputs));
            let job = Arc::new(Job {
                reader,
                host,
                wanted,
            });
            Ok(Arc::new(Reading { parts, job }))
        };
        stage::Plan::new(shape, start).stage()
    }

    pub fn parts<I>(self: &Arc<Self>, inputs: I) -> Parts<I> {
        Parts {
            reader: self.clone(),
            inputs,
            open: None,
            failure: None,
        }
    }

    fn part_bytes(&self) -> usize {
        let columns = self.parsers.iter().map(Vec::len).max().unwrap_or(0);
        (columns * PART_BYTES_PER_COLUMN).clamp(PART_BYTES, MAX_PART_BYTES)
    }

    fn second_look(self: &Arc<Self>, input: Arc<dyn Input>) -> SecondLook {
        let (reader, mut cutter) = (self.clone(), None::<Cutter>);
        let look = move |evidence: &mut [feedmill_fields::Evidence]| {
            let (mut buffer, framing) = (Buffer::new(), &reader.framing);
            let cutter = match &mut cutter {
                Some(cutter) => cutter,
                None => {
                    let again = input.reopen().map_err(|error| {
                        (error.during("a second look at the file must settle how its dates or numbers are read"))
                            .help("with `date_format` and `decimal` set, one look is enough")
                    })?;
                    cutter.insert(Cutter::open(again, &mut buffer, framing, &*reader.format)?)
                }
            };
            let piece = cutter.cut(&mut buffer, reader.part_bytes(), framing)?;
            let mut sheet = Sheet::new(buffer, [&piece].into_iter(), reader.keep_blank);
            for (output, parsers) in reader.parsers.iter().enumerate() {
                for (column, parser) in parsers.iter().enumerate() {
                    if parser.takes_evidence() {
                        evidence[parser.place()] += parser.evidence(sheet.column(output, column));
                    }
                }
            }
            Ok(!cutter.done)
        };
        SecondLook::new(self.parsers.iter().map(Vec::len).sum(), Box::new(look))
    }
}

impl<I: Iterator<Item = Result<Arc<dyn Input>>>> Parts<I> {
    /// Adds a piece to `part`, and tells whether another may follow it there.
    fn add(&mut self, part: &mut Part) -> Result<bool> {
        let (reader, bytes) = (&self.reader, self.reader.part_bytes());
        let (mut cutter, look, path, input) = match self.open.take() {
            Some((cutter, look, path)) => (cutter, Some(look), path, None),
            None => {
                let Some(input) = self.inputs.next().transpose()? else {
                    return Ok(false);
                };
                let named =
                    (reader.provenance.iter()).any(|column| matches!(column, Provenance::File));
                let path = if named { input.path() } else { String::new() };
                let cutter = Cutter::open(
                    input.clone(),
                    &mut part.buffer,
                    &reader.framing,
                    &*reader.format,
                )?;
                (cutter, None, path, Some(input))
            }
        };
        let piece = cutter.cut(&mut part.buffer, bytes, &reader.framing)?;
        let long_file = input.filter(|_| !cutter.done);
        let look = look.or_else(|| long_file.map(|input| Arc::new(reader.second_look(input))));
        if let Some(look) = look.clone().filter(|_| !cutter.done) {
            self.open = Some((cutter, look, path.clone()));
        }
        part.shares.push(Share { piece, look, path });
        Ok(self.open.is_none() && part.buffer.len() < bytes && part.shares.len() < MAX_PART_FILES)
    }
}

impl<I: Iterator<Item = Result<Arc<dyn Input>>>> Iterator for Parts<I> {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Result<Part>> {
        let mut part = Part {
            buffer: Buffer::new(),
            shares: Vec::new(),
        };
        while self.failure.is_none() {
            match self.add(&mut part) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => self.failure = Some(error),
            }
        }
        match part.shares.is_empty() {
            true => self.failure.take().map(Err),
            false => Some(Ok(part)),
        }
    }
}

type Inputs = Box<dyn Iterator<Item = Result<Arc<dyn Input>>> + Send>;

struct Reading {
    parts: Mutex<Parts<Inputs>>,
    job: Arc<Job>,
}

impl Run for Reading {
    fn next(&self) -> Result<Option<Box<dyn Work>>> {
        let (part, job) = (lock(&self.parts).next().transpose()?, self.job.clone());
        Ok(part.map(|part| stage::work(move |out| job.read(part, out))))
    }
}

struct Job {
    reader: Arc<Reader>,
    host: Host,
    wanted: Wanted,
}

impl Job {
    fn read(&self, Part { buffer, shares }: Part, out: &mut dyn Outputs) -> Result<()> {
        let pieces = shares.iter().map(|share| &share.piece);
        let mut sheet = Sheet::new(buffer, pieces, self.reader.keep_blank);
        self.report(&sheet, &shares);
        let (mut errors, mut batches) = (std::mem::take(&mut sheet.damaged), Vec::new());
        for output in 0..self.reader.parsers.len() {
            let mut faults = Vec::new();
            let batch = self.batch(&mut sheet, output, &shares, &mut faults)?;
            let (batch, rejected) = Fault::sift(faults, batch, &|row| sheet.text(output, row))?;
            errors.extend(rejected);
            batches.push(batch);
        }
        drop(sheet);
        errors.sort_by_key(|error| error.origin);
        errors.into_iter().try_for_each(|error| out.reject(error))?;
        let mut filled = batches
            .into_iter()
            .enumerate()
            .filter(|(_, batch)| batch.rows() > 0);
        filled.try_for_each(|(output, batch)| out.send(output, batch))
    }

    fn report(&self, sheet: &Sheet, shares: &[Share]) {
        let pieces = || shares.iter().map(|share| &share.piece);
        let figures = [
            (
                "leading lines skipped",
                pieces().map(|piece| piece.leading).sum(),
            ),
            ("blank rows skipped", sheet.skipped.blank),
            ("comment lines skipped", sheet.skipped.comments),
            ("repeated headers skipped", sheet.skipped.headers),
            (
                "trailing lines skipped",
                pieces().map(|piece| piece.trailing).sum(),
            ),
        ];
        for (what, count) in figures.into_iter().filter(|(_, count)| *count > 0) {
            self.host.tally(what, count);
        }
        let mut notes: Vec<_> = pieces()
            .filter_map(|piece| piece.layout.note.as_deref())
            .collect();
        notes.dedup();
        notes.into_iter().for_each(|note| self.host.note(note));
    }

    fn batch(
        &self,
        sheet: &mut Sheet,
        output: usize,
        shares: &[Share],
        faults: &mut Vec<Fault>,
    ) -> Result<Batch> {
        let origins = std::mem::take(&mut sheet.outputs[output].origins);
        let stretches = sheet.outputs[output].stretches.iter().zip(shares);
        let sections = stretches.map(|(stretch, share)| Section {
            rows: stretch.rows.len(),
            look: share.look.as_deref(),
        });
        let sections: Vec<Section> = sections.collect();
        let wanted = self.wanted.columns.get(output);
        let wanted = |column: usize| wanted.and_then(|all| all.get(column)) != Some(&false);
        let mut columns = Vec::new();
        for (at, parser) in self.reader.parsers[output].iter().enumerate() {
            let column = parser.column();
            let always_sound = column.ty == Type::TEXT && column.nullable && sheet.is_utf8();
            columns.push(match always_sound && !wanted(at) {
                true => Batch::left_out(origins.len()),
                false => parser.read(sheet.column(output, at), &sections, wanted(at), faults)?,
            });
        }
        for provenance in &self.reader.provenance {
            columns.push(match provenance {
                _ if !wanted(columns.len()) => Batch::left_out(origins.len()),
                Provenance::Line => {
                    let lines = origins.iter().map(|origin| Origin(*origin).line() as i64);
                    Arc::new(Int64Array::from_iter_values(lines))
                }
                Provenance::File => {
                    let paths =
                        StringArray::from_iter_values(shares.iter().map(|share| &share.path));
                    let keys = (sections.iter().zip(0..))
                        .flat_map(|(section, key)| std::iter::repeat_n(key, section.rows));
                    let keys: Vec<u32> = keys.collect();
                    Arc::new(DictionaryArray::<UInt32Type>::try_new(
                        keys.into(),
                        Arc::new(paths),
                    )?)
                }
            });
        }
        Ok(Batch::new(origins.len(), columns).with_origins(UInt64Array::from(origins)))
    }
}
