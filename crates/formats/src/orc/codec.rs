//! ORC's compression: chunks that are each compressed alone, behind a header of three bytes.

use std::cell::RefCell;

use flate2::{FlushCompress, Status};
use orc_rust::proto::CompressionKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::deflate::Deflater;

/// The most that a chunk holds uncompressed, as in Hive's files.
pub const CHUNK_BYTES: usize = 256 << 10;
/// The fastest level whose files are no larger than Hive's.
const ZLIB_LEVEL: u32 = 2;
/// Shorter chunks are left to the library, which starts sooner and can write a block without codes of its own.
const LEAST_FOR_OWN_DEFLATE: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    #[default]
    Zlib,
    Snappy,
    /// Hive reads it from version 4 on.
    Zstd,
}

/// Their tables take a megabyte, so a thread's open files share them.
struct Codecs {
    zlib: flate2::Compress,
    snappy: snap::raw::Encoder,
    zstd: zstd::bulk::Compressor<'static>,
    deflater: Option<Deflater>,
    scratch: Vec<u8>,
    deflated: Vec<u8>,
}

thread_local! {
    static CODECS: RefCell<Codecs> = RefCell::new(Codecs {
        // ORC's "zlib" is bare deflate.
        zlib: flate2::Compress::new(flate2::Compression::new(ZLIB_LEVEL), false),
        snappy: snap::raw::Encoder::new(),
        zstd: zstd::bulk::Compressor::default(),
        deflater: None,
        scratch: vec![0; snap::raw::max_compress_len(CHUNK_BYTES)],
        deflated: Vec::new(),
    });
}

impl Compression {
    pub(super) fn kind(self) -> CompressionKind {
        match self {
            Self::None => CompressionKind::None,
            Self::Zlib => CompressionKind::Zlib,
            Self::Snappy => CompressionKind::Snappy,
            Self::Zstd => CompressionKind::Zstd,
        }
    }

    pub(super) fn compress(self, bytes: &[u8], output: &mut Vec<u8>) {
        if self == Self::None {
            return output.extend_from_slice(bytes);
        }
        CODECS.with_borrow_mut(|codecs| {
            for chunk in bytes.chunks(CHUNK_BYTES) {
                let (body, is_original) = match codecs.compress(self, chunk) {
                    Some(shorter) if shorter.len() < chunk.len() => (shorter, 0),
                    _ => (chunk, 1),
                };
                output.extend_from_slice(&(body.len() << 1 | is_original).to_le_bytes()[..3]);
                output.extend_from_slice(body);
            }
        });
    }
}

impl Codecs {
    /// `None` if it does not fit in `scratch`.
    fn compress(&mut self, compression: Compression, chunk: &[u8]) -> Option<&[u8]> {
        let length = match compression {
            Compression::None => None,
            Compression::Zlib if chunk.len() >= LEAST_FOR_OWN_DEFLATE => {
                self.deflated.clear();
                self.deflater.get_or_insert_default().compress(chunk, &mut self.deflated);
                return Some(&self.deflated);
            }
            Compression::Zlib => {
                self.zlib.reset();
                let status = self.zlib.compress(chunk, &mut self.scratch, FlushCompress::Finish).ok()?;
                (status == Status::StreamEnd).then(|| self.zlib.total_out() as usize)
            }
            Compression::Snappy => self.snappy.compress(chunk, &mut self.scratch).ok(),
            Compression::Zstd => self.zstd.compress_to_buffer(chunk, &mut self.scratch[..]).ok(),
        };
        Some(&self.scratch[..length?])
    }
}
