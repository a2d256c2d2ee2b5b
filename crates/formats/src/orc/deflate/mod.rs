//! A compressor for deflate (RFC 1951), which is most of what an ORC file with zlib costs.
//!
//! The libraries spend their time on branches that the processor guesses wrong: whether a match starts here, and where
//! it ends. This one works in passes that have almost none. Its output is about as large as that of zlib's level 2.

mod block;
mod huffman;
mod matches;
#[cfg(test)]
mod tests;

use self::block::{Bits, Token};
use self::matches::{Matcher, WINDOW};

/// The input that shares one set of codes.
const BLOCK_BYTES: usize = 2 * WINDOW;

/// Holds only scratch space, so one stream never depends on another.
#[derive(Default)]
pub struct Deflater {
    matcher: Matcher,
    tokens: Vec<Token>,
}

impl Deflater {
    /// Appends a whole stream without a header, as ORC stores it. Bytes without patterns grow a little.
    pub fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) {
        let (mut rest, mut bits) = (input, Bits::new(output));
        self.matcher.restart();
        loop {
            let block;
            (block, rest) = rest.split_at(rest.len().min(BLOCK_BYTES));
            self.tokens.clear();
            block.chunks(WINDOW).for_each(|bytes| self.matcher.tokenize(bytes, &mut self.tokens));
            block::write(&mut self.tokens, rest.is_empty(), &mut bits);
            if rest.is_empty() {
                return bits.finish();
            }
        }
    }
}
