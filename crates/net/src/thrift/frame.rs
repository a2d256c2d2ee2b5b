//! A message behind its length, as the framed and the SASL transport send it.

use std::io::{self, Read};

pub const FRAME_HEADER: usize = 4;

/// The metastore's own limit.
pub const MAX_REPLY_BYTES: u64 = 100 << 20;

/// Reads a length and then that many bytes. Memory grows only as they arrive.
pub fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut frame) = ([0; FRAME_HEADER], Vec::new());
    stream.read_exact(&mut length)?;
    let length = u64::from(u32::from_be_bytes(length));
    if length > MAX_REPLY_BYTES {
        return Err(too_long());
    }
    let is_whole = stream.take(length).read_to_end(&mut frame)? as u64 == length;
    is_whole.then_some(frame).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

pub fn too_long() -> io::Error {
    io::Error::other("the answer is longer than 100 MiB")
}
