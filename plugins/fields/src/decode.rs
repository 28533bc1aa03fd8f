//! A file's bytes as UTF-8.

use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult};
use feedmill_plugin_api::Result;
use feedmill_plugin_api::host::Input;

use crate::encoding::{DosPage, Encoding};

/// Stands where the input was malformed. It is not UTF-8, so the field that holds it is refused.
const MALFORMED: u8 = 0xFF;
const RAW_BYTES: usize = 64 << 10;

/// Reads a file as UTF-8. A byte order mark decides its encoding, and is dropped.
///
/// UTF-8 passes through unchecked, and what is malformed in another encoding becomes a byte that
/// is not UTF-8. So in both cases the parser of that field names the line and the column.
pub struct Decoded {
    input: Arc<dyn Input>,
    /// Until the first read has looked for a byte order mark.
    unmarked: Option<Encoding>,
    decoding: Option<Box<Decoding>>,
    ended: bool,
}

enum Method {
    Web(Decoder),
    Dos(&'static DosPage),
}

struct Decoding {
    method: Method,
    raw: Vec<u8>,
    text: Vec<u8>,
    given: usize,
}

impl Decoding {
    /// Replaces the text with that of `raw`.
    fn decode(&mut self, last: bool) {
        self.given = 0;
        let decoder = match &mut self.method {
            Method::Web(decoder) => decoder,
            Method::Dos(page) => return self.text = page.decode(&self.raw).into_bytes(),
        };
        let (mut read, mut written) = (0, 0);
        loop {
            let raw = &self.raw[read..];
            self.text.resize(written + raw.len() * 3 / 2 + 16, 0);
            let room = &mut self.text[written..];
            let step = decoder.decode_to_utf8_without_replacement(raw, room, last);
            (read, written) = (read + step.1, written + step.2);
            match step.0 {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    self.text.resize(self.text.len().max(written + 1), 0);
                    self.text[written] = MALFORMED;
                    written += 1;
                }
            }
        }
        self.text.truncate(written);
    }
}

impl Decoded {
    pub fn new(input: Arc<dyn Input>, encoding: Encoding) -> Self {
        Self {
            input,
            unmarked: Some(encoding),
            decoding: None,
            ended: false,
        }
    }

    /// Fills `buffer` unless the file ends first. The first one needs room for three bytes.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        if let Some(unmarked) = self.unmarked.take() {
            let read = self.read_plain(buffer)?;
            let marked = Encoding::marked(&buffer[..read]);
            let (encoding, mark) = marked.unwrap_or((unmarked, 0));
            if encoding != Encoding::UTF_8 {
                let mut decoding = Box::new(Decoding {
                    method: match encoding {
                        Encoding::Web(web) => Method::Web(web.new_decoder_without_bom_handling()),
                        Encoding::Dos(page) => Method::Dos(page),
                    },
                    raw: buffer[mark..read].to_vec(),
                    text: Vec::new(),
                    given: 0,
                });
                decoding.decode(self.ended);
                self.decoding = Some(decoding);
            } else if mark > 0 {
                buffer.copy_within(mark..read, 0);
                filled = read - mark;
            } else {
                return Ok(read);
            }
        }
        let Some(decoding) = &mut self.decoding else {
            return Ok(filled + self.read_plain(&mut buffer[filled..])?);
        };
        loop {
            let ready = &decoding.text[decoding.given..];
            let count = ready.len().min(buffer.len() - filled);
            buffer[filled..filled + count].copy_from_slice(&ready[..count]);
            decoding.given += count;
            filled += count;
            if filled == buffer.len() || self.ended {
                return Ok(filled);
            }
            decoding.raw.resize(RAW_BYTES, 0);
            let read = self.input.read(&mut decoding.raw)?;
            self.ended = read < RAW_BYTES;
            decoding.raw.truncate(read);
            decoding.decode(self.ended);
        }
    }

    fn read_plain(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let read = self.input.read(buffer)?;
        self.ended = read < buffer.len();
        Ok(read)
    }
}

impl std::io::Read for Decoded {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        Ok(Decoded::read(self, buffer)?)
    }
}
