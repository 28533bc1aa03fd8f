//! The memory that holds the text of a part.

use std::ops::Range;
use std::sync::Mutex;

use feedmill_plugin_api::Result;
use feedmill_plugin_api::stage::lock;

/// Parsers read a little past a field, and are slower where they cannot.
const SLACK: usize = 64;

/// The text of a part. Its memory is used again, since a read needs it initialised.
pub struct Buffer {
    all: Vec<u8>,
    len: usize,
}

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

impl Buffer {
    pub fn new() -> Self {
        let all = lock(&SPARE).pop().unwrap_or_default();
        Self { all, len: 0 }
    }

    fn room(&mut self, bytes: usize) -> &mut [u8] {
        let needed = self.len + bytes + SLACK;
        if self.all.len() < needed {
            // Fresh zeros cost nothing until they are touched.
            let mut larger = vec![0; needed.max(self.all.len() + self.all.len().min(4 << 20))];
            larger[..self.len].copy_from_slice(self);
            self.all = larger;
        }
        &mut self.all[self.len..self.len + bytes]
    }

    pub fn append(&mut self, bytes: &[u8]) -> Range<usize> {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.len += bytes.len();
        self.len - bytes.len()..self.len
    }

    /// Lets `read` add up to `bytes`, and gives how many it says that it added.
    pub fn fill(
        &mut self,
        bytes: usize,
        read: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        let added = read(self.room(bytes))?;
        self.len += added;
        Ok(added)
    }

    pub fn remove(&mut self, part: Range<usize>) {
        self.all.copy_within(part.end..self.len, part.start);
        self.len -= part.len();
    }

    /// The text, and some bytes of no meaning after it.
    pub fn padded(&self) -> &[u8] {
        &self.all
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.all[..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if (1..=4 << 20).contains(&self.all.len()) {
            lock(&SPARE).push(std::mem::take(&mut self.all));
        }
    }
}
