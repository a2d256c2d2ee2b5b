//! Reads a file of dead letters, which has a line for each.

use landfall_api::dead_letters::{LetterFile, LetterFiles};
use landfall_core::error::Result;
use landfall_formats::decode::letter::Reading;

/// Read from a file at a time.
const CHUNK: u64 = 4 << 20;
/// A longer line is not replayed.
pub const LONGEST_LINE: usize = 15 << 20;

/// The committed lines of a file, as far as they can be read.
pub struct Lines<'a> {
    files: &'a dyn LetterFiles,
    file: &'a LetterFile,
    /// Where the next line begins.
    pub position: u64,
    started: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(files: &'a dyn LetterFiles, file: &'a LetterFile, position: u64) -> Self {
        Self { files, file, position, started: Vec::new() }
    }

    /// Once `next` has no more: whether committed lines are left, as at the end of a file that is still open.
    pub fn has_unread(&self) -> bool {
        self.file.committed.is_some_and(|committed| self.position < committed)
    }

    /// Some whole lines.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let limit = self.file.committed.unwrap_or(u64::MAX);
        loop {
            let from = self.position + self.started.len() as u64;
            let bytes = from..limit.min(from + CHUNK);
            let chunk = if bytes.is_empty() { None } else { self.files.read(self.file, bytes).await? };
            let Some(chunk) = chunk.filter(|chunk| !chunk.is_empty()) else { return Ok(None) };
            self.started.extend_from_slice(&chunk);
            if let Some(last) = memchr::memrchr(b'\n', &self.started) {
                self.position += last as u64 + 1;
                let rest = self.started.split_off(last + 1);
                return Ok(Some(std::mem::replace(&mut self.started, rest)));
            }
        }
    }
}

/// What each of some whole lines says, unless it is too long.
pub fn readings(lines: &[u8]) -> impl Iterator<Item = Reading> {
    lines.split_inclusive(|&byte| byte == b'\n').filter(|line| line.len() <= LONGEST_LINE).map(Reading::of_line)
}
