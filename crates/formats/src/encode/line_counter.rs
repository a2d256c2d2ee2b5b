//! Counts the rows of a text file that arrives in chunks.

/// By default every line break ends a row.
#[derive(Default)]
pub struct LineCounter {
    /// `None` if nothing is quoted.
    delimiter: Option<Vec<u8>>,
    /// The unquoted end of the current field, no longer than the delimiter.
    tail: Vec<u8>,
    quoted: bool,
    pub rows: u64,
}

impl LineCounter {
    /// For lines whose fields may be quoted. A line break between quotes ends no row.
    pub fn with_quotes(delimiter: &str) -> Self {
        Self { delimiter: Some(delimiter.as_bytes().to_vec()), ..Self::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let Some(delimiter) = &self.delimiter else {
            self.rows += memchr::memchr_iter(b'\n', bytes).count() as u64;
            return;
        };
        for &byte in bytes {
            if byte == b'"' && self.tail.is_empty() {
                // A doubled quote closes and reopens.
                self.quoted = !self.quoted;
            } else if !self.quoted {
                if self.tail.len() == delimiter.len() {
                    self.tail.remove(0);
                }
                self.tail.push(byte);
                self.rows += u64::from(byte == b'\n');
                if byte == b'\n' || self.tail == *delimiter {
                    self.tail.clear();
                }
            }
        }
    }
}
