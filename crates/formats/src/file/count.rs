//! Counts the rows of a file by reading it, for an audit.

use std::cell::Cell;
use std::io::{self, Write};
use std::ops::Range;

use bytes::Bytes;
use landfall_core::error::{Error, Result};

use super::lines::{Codec, Framing, Raw};
use super::{FileFormat, avro, parquet, sequence};
use crate::encode::LineCounter;
use crate::orc::tail;

const CHUNK_BYTES: u64 = 4 << 20;
/// Enough of a columnar file's end to tell how long its footer is.
const END_BYTES: u64 = 256;

impl FileFormat {
    /// The rows in a file's first `length` bytes, and how many of those bytes are there to be read. `read` gives fewer
    /// bytes than asked for where the file ends, and none if it is missing.
    pub async fn count_rows(&self, length: u64, read: impl AsyncFn(Range<u64>) -> Result<Bytes>) -> Result<(u64, u64)> {
        match self {
            Self::Orc(_) => return from_footer(length, read, tail::tail_length, tail::rows).await,
            Self::Parquet(_) => return from_footer(length, read, parquet::tail_length, parquet::rows).await,
            _ => {}
        }
        let (rows, mut done) = (Cell::new(0), 0);
        let mut counter = unpacking(self.outer_codec(), self.counter(&rows)).map_err(foreign)?;
        while done < length {
            let chunk = read(done..length.min(done + CHUNK_BYTES)).await?;
            if chunk.is_empty() {
                break;
            }
            counter.write_all(&chunk).map_err(foreign)?;
            done += chunk.len() as u64;
        }
        counter.flush().map_err(foreign)?;
        let skipped = self.serde().map_or(0, |serde| serde.header_lines + serde.footer_lines);
        Ok((rows.get().saturating_sub(skipped as u64), done))
    }

    /// Adds to `rows` as the file is written to it.
    fn counter<'a>(&self, rows: &'a Cell<u64>) -> Box<dyn Write + 'a> {
        let add = |count| rows.set(rows.get() + count);
        let mut lines = match self {
            Self::Avro(_) => {
                let mut is_header = true;
                return frames(move |rest| Ok(avro::pass(rest, is_header).map(add).map(|()| is_header = false)));
            }
            Self::Sequence(_) => {
                let mut counter = sequence::Counter::default();
                return frames(move |rest| Ok(counter.pass(rest)?.map(add)));
            }
            Self::Bytes(Raw { framing: Framing::Length, .. }) => {
                return frames(move |rest| Ok(with_length(rest).map(|_| add(1))));
            }
            Self::Text((_, text)) if text.serde().is_none() => text.counter(),
            _ => LineCounter::default(),
        };
        frames(move |rest| {
            lines.feed(std::mem::take(rest));
            rows.set(lines.rows);
            Ok(Some(()))
        })
    }
}

async fn from_footer(
    length: u64,
    read: impl AsyncFn(Range<u64>) -> Result<Bytes>,
    tail_length: fn(&[u8]) -> Option<u64>,
    rows: fn(Bytes) -> Option<u64>,
) -> Result<(u64, u64)> {
    let last = async |count: u64| {
        let bytes = read(length - count..length).await?;
        Ok::<_, Error>((bytes.len() as u64 == count).then_some(bytes))
    };
    let invalid = || foreign("its footer is missing or damaged");
    let Some(end) = last(END_BYTES.min(length)).await?.filter(|end| !end.is_empty()) else { return Ok((0, 0)) };
    let tail_length = tail_length(&end).filter(|&tail| tail <= length).ok_or_else(invalid)?;
    let Some(tail) = last(tail_length).await? else { return Ok((0, 0)) };
    Ok((rows(tail).ok_or_else(invalid)?, length))
}

fn unpacking<'a>(codec: Codec, mut inner: Box<dyn Write + 'a>) -> io::Result<Box<dyn Write + 'a>> {
    Ok(match codec {
        Codec::None => inner,
        Codec::Gzip => Box::new(flate2::write::MultiGzDecoder::new(inner)),
        Codec::Zstd => Box::new(zstd::stream::write::Decoder::new(inner)?),
        Codec::Snappy => frames(move |rest| {
            let Some(piece) = rest.split_off(..4).and_then(|_| with_length(rest)) else { return Ok(None) };
            inner.write_all(&snap::raw::Decoder::new().decompress_vec(piece)?).map(Some)
        }),
    })
}

/// Takes the bytes that follow their length, if they are all there.
fn with_length<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..length.max(0) as usize)
}

/// Calls `take` until it gives `None`, which says that the next frame is not whole yet.
fn frames<'a>(take: impl FnMut(&mut &[u8]) -> io::Result<Option<()>> + 'a) -> Box<dyn Write + 'a> {
    Box::new(Frames { buffer: Vec::new(), take })
}

struct Frames<F> {
    buffer: Vec<u8>,
    take: F,
}

impl<F: FnMut(&mut &[u8]) -> io::Result<Option<()>>> Write for Frames<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        let (mut rest, mut used) = (&self.buffer[..], 0);
        while !rest.is_empty() && (self.take)(&mut rest)?.is_some() {
            used = self.buffer.len() - rest.len();
        }
        self.buffer.drain(..used);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn foreign(cause: impl std::fmt::Display) -> Error {
    Error::setup(format_args!("it is not in the sink's `format` ({cause}); move it away to count the others"))
}
