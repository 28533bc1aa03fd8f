//! Reads `.gz`, `.zst` and `.zip` files as the bytes inside them.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use feedmill_plugin_api::names::{is_hidden, stem_and_extension};
use feedmill_plugin_api::{Error, Result};
use zip::CompressionMethod;

const BUFFER_BYTES: usize = 128 << 10;

/// The content of `file`, and whether it was packed.
pub fn by_name(
    name: &str,
    file: impl Read + Seek + Send + 'static,
) -> Result<(Box<dyn Read + Send>, bool)> {
    let ends_in = |ending: &str| stem_and_extension(name).1.eq_ignore_ascii_case(ending);
    let buffered = |file| BufReader::with_capacity(BUFFER_BYTES, file);
    Ok(if ends_in("gz") {
        (
            Box::new(flate2::bufread::MultiGzDecoder::new(buffered(file))),
            true,
        )
    } else if ends_in("zst") {
        (Box::new(zstd::Decoder::with_buffer(buffered(file))?), true)
    } else if ends_in("zip") {
        (only_member(buffered(file))?, true)
    } else {
        (Box::new(file), false)
    })
}

/// The names of an archive's files, less what the packing system added. A hidden file counts only
/// if there is no other, so that it is never taken for an empty archive.
fn data_names<'a>(all: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    // Some packers on Windows write backslashes.
    let parts = |name: &'a str| name.split(['/', '\\']).filter(|part| *part != ".");
    let is_file = |name: &&'a str| {
        !name.ends_with(['/', '\\'])
            && !parts(name).any(|part| ["__MACOSX", ".DS_Store"].contains(&part))
    };
    let (hidden, plain): (Vec<_>, Vec<_>) =
        (all.filter(is_file)).partition(|name| parts(name).any(is_hidden));
    if plain.is_empty() { hidden } else { plain }
}

fn only_member(file: impl io::BufRead + Seek + Send + 'static) -> Result<Box<dyn Read + Send>> {
    let damaged = |error| Error::new(format!("the archive is cut off or damaged: {error}"));
    let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
    let names = data_names(archive.file_names());
    let at = match names.as_slice() {
        [] => return Ok(Box::new(io::empty())),
        [name] => archive.index_for_name(name).unwrap_or_default(),
        [first, second, ..] => {
            let error = Error::new(format!(
                "the archive holds {} files ({first}, {second}…), and only one can be read",
                names.len()
            ));
            return Err(error.help("unpack it first, with a `process` task"));
        }
    };
    let member = archive.by_index_raw(at).map_err(damaged)?;
    if member.encrypted() {
        return Err(Error::new("the archive is locked with a password"));
    }
    let (start, packed_bytes, method) = (
        member.data_start(),
        member.compressed_size(),
        member.compression(),
    );
    let expected = member.crc32();
    drop(member);
    // The archive's own reader borrows it, so it could not outlive this call.
    let mut file = archive.into_inner();
    file.seek(SeekFrom::Start(start.unwrap_or_default()))?;
    let packed = file.take(packed_bytes);
    let content: Box<dyn Read + Send> = match method {
        CompressionMethod::STORE => Box::new(packed),
        CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
        other => {
            return Err(Error::new(format!(
                "the archive is packed with {other}, and only Deflate can be read"
            )));
        }
    };
    Ok(Box::new(Checked {
        content: flate2::CrcReader::new(content),
        expected,
    }))
}

struct Checked<R> {
    content: flate2::CrcReader<R>,
    expected: u32,
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.content.read(buffer)? {
            0 if !buffer.is_empty() && self.content.crc().sum() != self.expected => {
                Err(io::Error::other("its checksum is wrong"))
            }
            read => Ok(read),
        }
    }
}
