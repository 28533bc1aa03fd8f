//! Opens each file, and cuts it into parts of whole rows.

use feedmill_fields::{Decoded, Encoding, MAX_ROW_BYTES, SecondLook, refuse_other_formats};
use feedmill_plugin_api::host::Input;
use feedmill_plugin_api::prelude::*;

use super::Request;
use super::framing::{Framing, Rows, Stop};
use super::text::Charset;
use super::values;
use crate::format::{Content, Extent};

const PART_BYTES: usize = 256 << 10;
/// A part grows to about this many bytes for each field, so that wide rows come in fair batches.
const BYTES_PER_FIELD: usize = 4 << 10;

/// The parts of all the files of a run.
pub struct Files {
    request: Arc<Request>,
    wanted: Arc<[bool]>,
    open: Option<(Cutter, Arc<SecondLook>)>,
}

impl Files {
    pub fn new(request: Arc<Request>, wanted: Wanted) -> Self {
        let all = || vec![true; request.columns.len()];
        Self {
            wanted: wanted.columns.into_iter().next().unwrap_or_else(all).into(),
            request,
            open: None,
        }
    }

    fn next_part(&mut self) -> Result<Option<Box<dyn Work>>> {
        loop {
            if let Some((cutter, look)) = &mut self.open {
                if let Some(part) = cutter.next()? {
                    let (request, wanted) = (self.request.clone(), self.wanted.clone());
                    let look = look.clone();
                    let read = move |out: &mut dyn Outputs| {
                        values::send(part, &request, &wanted, &look, out)
                    };
                    return Ok(Some(stage::work(read)));
                }
                for (what, count) in [
                    ("leading rows skipped", cutter.skipped),
                    ("blank rows skipped", cutter.blank),
                ] {
                    if count > 0 {
                        self.request.host.tally(what, count);
                    }
                }
            }
            self.open = None;
            let Some(input) = self.request.host.next_input()? else {
                return Ok(None);
            };
            let look = second_look(input.clone(), self.request.clone());
            self.open = Some((Cutter::open(input, &self.request)?, Arc::new(look)));
        }
    }
}

impl Iterator for Files {
    type Item = Result<Box<dyn Work>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_part().transpose()
    }
}

fn second_look(input: Arc<dyn Input>, request: Arc<Request>) -> SecondLook {
    let (mut cutter, columns) = (None, request.columns.len());
    let look = move |evidence: &mut [_]| {
        let cutter = match &mut cutter {
            Some(cutter) => cutter,
            None => cutter.insert(Cutter::open(input.reopen()?, &request)?),
        };
        let part = cutter.next()?;
        Ok(part
            .map(|part| values::add_evidence(part, &request, evidence))
            .is_some())
    };
    SecondLook::new(columns, Box::new(look))
}

pub struct Part {
    pub framing: Arc<Framing>,
    pub bytes: Vec<u8>,
    /// Its first line, or the number of its first row.
    pub origin: Origin,
    /// How many lines or rows end in it.
    pub count: usize,
    /// Unless they are yet to be found.
    pub rows: Option<Rows>,
    pub is_whole_file: bool,
}

enum Source {
    Raw(Arc<dyn Input>),
    Transcoded(Decoded),
}

struct Cutter {
    source: Source,
    framing: Arc<Framing>,
    /// What has been read and is in no part yet.
    buffer: Vec<u8>,
    part_bytes: usize,
    ended: bool,
    is_first: bool,
    origin: Origin,
    to_skip: u64,
    skipped: u64,
    blank: u64,
}

impl Source {
    /// Adds `count` bytes to `buffer`, and tells whether the file ended first.
    fn fill(&mut self, buffer: &mut Vec<u8>, count: usize) -> Result<bool> {
        let start = buffer.len();
        buffer.resize(start + count, 0);
        let read = match self {
            Self::Raw(input) => input.read(&mut buffer[start..])?,
            Self::Transcoded(decoded) => decoded.read(&mut buffer[start..])?,
        };
        buffer.truncate(start + read);
        Ok(read < count)
    }
}

impl Cutter {
    fn open(input: Arc<dyn Input>, request: &Request) -> Result<Self> {
        let fields = &request.format.fields;
        let part_bytes = PART_BYTES
            .max(fields.len() * BYTES_PER_FIELD)
            .min(MAX_ROW_BYTES / 4);
        let first_read = input
            .size()
            .map_or(part_bytes, |size| part_bytes.min(size as usize + 4));
        let (mut source, mut buffer) = (Source::Raw(input.clone()), Vec::new());
        let mut ended = source.fill(&mut buffer, first_read)?;

        // The first bytes of a length or a number may look like a byte order mark.
        let first = &fields[0];
        let starts_as_text = !matches!(first.content, Content::Native(_))
            && !matches!(first.extent, Extent::Prefixed(_));
        let marked = Encoding::marked(&buffer).filter(|_| starts_as_text);
        let stated = marked
            .map(|(encoding, _)| encoding)
            .or(request.keys.encoding);

        // Where only terminators frame the fields, a file in one encoding can be read as UTF-8,
        // in which no part of a character can be taken for a terminator.
        let terminated = request.is_text()
            && fields
                .iter()
                .all(|field| matches!(field.extent, Extent::Terminated | Extent::Fixed(0)));
        let is_wide = |wide: bool| {
            fields
                .iter()
                .all(|field| (field.content == Content::Wide) == wide)
        };
        let mut charsets = (fields.iter())
            .filter(|field| field.collation.is_some() || field.content == Content::Wide)
            .map(|field| Charset::of(field, None).encoding());
        let shared = charsets
            .next()
            .filter(|first| charsets.all(|other| other == *first));
        let whole = stated
            .or(shared)
            .filter(|_| terminated && (is_wide(true) || is_wide(false)));
        let whole =
            whole.filter(|e| is_wide(true) || !(e.is_single_byte() || *e == Encoding::UTF_8));
        if let Some(encoding) = whole {
            source = Source::Transcoded(Decoded::new(input.reopen()?, encoding));
            buffer.clear();
            ended = source.fill(&mut buffer, first_read)?;
        } else if stated.is_some_and(Encoding::is_utf16) && is_wide(false) {
            let error = Error::new("this file is UTF-16, but its format file counts single bytes");
            return Err(error
                .at(input.origin())
                .help("describe its fields as NChar or SQLNCHAR"));
        } else if let Some((_, length)) = marked {
            buffer.drain(..length);
        }
        if request.is_text() && (whole.is_some() || is_wide(false)) {
            refuse_other_formats(&buffer).map_err(|error| error.at(input.origin()))?;
        }
        Ok(Self {
            framing: Arc::new(Framing::new(request, stated, whole.is_some(), &buffer)),
            source,
            buffer,
            part_bytes,
            ended,
            is_first: true,
            origin: input.origin().at_line(1),
            to_skip: request.keys.skip,
            skipped: 0,
            blank: 0,
        })
    }

    fn next(&mut self) -> Result<Option<Part>> {
        let mut wanted = self.part_bytes;
        loop {
            if !self.ended && self.buffer.len() < wanted {
                let missing = wanted - self.buffer.len();
                self.ended = self.source.fill(&mut self.buffer, missing)?;
            }
            if self.ended {
                self.drop_blank_ending();
                if self.buffer.is_empty() {
                    return Ok(None);
                }
            }
            let skipping = self.to_skip > 0;
            let (end, rows) = match self.framing.row_byte {
                _ if skipping && self.framing.has_lines => {
                    let end = memchr::memchr(b'\n', &self.buffer).map(|at| at + 1);
                    (
                        end.unwrap_or(if self.ended { self.buffer.len() } else { 0 }),
                        None,
                    )
                }
                Some(_) if self.ended && !skipping => (self.buffer.len(), None),
                Some(byte) if !skipping => {
                    // Blank lines wait, since they are no rows if the file ends with them.
                    let filled = self.buffer.trim_ascii_end().len();
                    let end = |bytes| self.framing.last_row_end(bytes, byte);
                    (
                        end(&self.buffer[..filled])
                            .or_else(|| end(&self.buffer))
                            .unwrap_or(0),
                        None,
                    )
                }
                _ => self.walk(if skipping { 1 } else { usize::MAX })?,
            };
            if end == 0 {
                if self.buffer.len() > MAX_ROW_BYTES {
                    return Err(Error::new("no row ends within 16 MiB")
                        .at(self.origin)
                        .help("the file may not match its format file or `encoding`"));
                }
                wanted = (self.buffer.len() * 2).min(MAX_ROW_BYTES + 1);
                continue;
            }
            let part = self.cut(end, rows);
            if !skipping {
                self.is_first = false;
                return Ok(Some(part));
            }
            (self.to_skip, self.skipped) = (self.to_skip - 1, self.skipped + 1);
        }
    }

    fn cut(&mut self, end: usize, rows: Option<Rows>) -> Part {
        let mut rest = Vec::with_capacity(if self.ended { 0 } else { self.part_bytes });
        rest.extend_from_slice(&self.buffer[end..]);
        let mut bytes = std::mem::replace(&mut self.buffer, rest);
        bytes.truncate(end);
        let counted = self
            .framing
            .row_byte
            .or(self.framing.has_lines.then_some(b'\n'));
        let count = match counted {
            Some(byte) => memchr::memchr_iter(byte, &bytes).count(),
            None => rows.as_ref().map_or(0, |rows| rows.extents.len()),
        };
        let origin = self.origin;
        self.origin.0 += count as u64;
        Part {
            framing: self.framing.clone(),
            bytes,
            origin,
            count,
            rows,
            is_whole_file: self.is_first && self.ended && self.buffer.is_empty(),
        }
    }

    /// Frames up to `most` rows of the buffer field by field, and gives where they end.
    fn walk(&self, most: usize) -> Result<(usize, Option<Rows>)> {
        let (framing, bytes) = (&self.framing, &self.buffer);
        let (mut rows, mut at) = (
            framing.no_rows(most.min(bytes.len() / 8 / framing.slots.len())),
            0,
        );
        while at < bytes.len() && rows.extents.len() < most {
            match framing.walk(bytes, at, self.ended, &mut rows) {
                Ok(next) => at = next,
                // No later row can be found, so this is more than a reject.
                Err(Stop::Broken(error)) if at == 0 => return Err(error.at(self.origin)),
                Err(Stop::Short(field)) if at == 0 && self.ended => {
                    return Err(framing.cut_off(field).at(self.origin));
                }
                Err(_) => break,
            }
        }
        rows.abandon();
        Ok((at, Some(rows)))
    }

    /// Editors leave blank lines and a Ctrl-Z at the end. With one field, a blank line is a NULL.
    fn drop_blank_ending(&mut self) {
        if !self.framing.has_lines {
            return;
        }
        if self.buffer.ends_with(b"\n\x1a") {
            self.buffer.pop();
        }
        while self.framing.slots.len() > 1 && self.framing.row_byte.is_some() {
            match &self.buffer[..] {
                [.., b'\n', b'\n'] | [b'\n'] => self.buffer.truncate(self.buffer.len() - 1),
                [.., b'\n', b'\r', b'\n'] | [b'\r', b'\n'] => {
                    self.buffer.truncate(self.buffer.len() - 2)
                }
                _ => break,
            }
            self.blank += 1;
        }
    }
}
