//! A message behind its length, as Thrift's framed transport, SASL, HBase and ZooKeeper send it.

use std::io::{self, Read};

pub const FRAME_HEADER: usize = 4;

/// Reads a length and then that many bytes. Memory grows only as they arrive.
pub fn read_frame(stream: &mut impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let (mut length, mut frame) = ([0; FRAME_HEADER], Vec::new());
    stream.read_exact(&mut length)?;
    let length = u64::from(u32::from_be_bytes(length));
    if length > limit {
        return Err(too_long(limit));
    }
    let is_whole = stream.take(length).read_to_end(&mut frame)? as u64 == length;
    is_whole.then_some(frame).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// As [`read_frame`], from the front of what has `arrived`. `None` until all of it is there.
pub fn take_frame(arrived: &mut Vec<u8>, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let Some((&length, rest)) = arrived.split_first_chunk() else { return Ok(None) };
    let length = u32::from_be_bytes(length);
    if u64::from(length) > limit {
        return Err(too_long(limit));
    }
    if rest.len() < length as usize {
        return Ok(None);
    }
    // The frame keeps the buffer, since it may be large and little follows it.
    let rest = arrived.split_off(FRAME_HEADER + length as usize);
    arrived.drain(..FRAME_HEADER);
    Ok(Some(std::mem::replace(arrived, rest)))
}

/// The parts behind their total length.
pub fn frame(parts: &[&[u8]]) -> Vec<u8> {
    let length = parts.iter().map(|part| part.len() as u32).sum::<u32>().to_be_bytes();
    [&[&length[..]], parts].concat().concat()
}

pub fn too_long(limit: u64) -> io::Error {
    io::Error::other(format!("the answer is longer than {} MiB", limit >> 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_taken_however_their_bytes_arrive() {
        let bytes = [frame(&[b"one"]), frame(&[]), frame(&[b"t", b"wo"])].concat();
        for step in 1..=bytes.len() {
            let (mut arrived, mut frames) = (Vec::new(), Vec::new());
            for piece in bytes.chunks(step) {
                arrived.extend(piece);
                frames.extend(std::iter::from_fn(|| take_frame(&mut arrived, 3).unwrap()));
            }
            assert_eq!((frames, arrived), (vec![b"one".to_vec(), vec![], b"two".to_vec()], vec![]));
        }
        assert!(take_frame(&mut vec![0, 0, 0, 4], 3).is_err());
    }
}
