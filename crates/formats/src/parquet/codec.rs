//! The compression of a page.

use std::cell::RefCell;
use std::io::Write;

use bytes::Bytes;
use flate2::write::GzEncoder;
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};

thread_local! {
    /// Its tables are large, so a thread's open columns share them.
    static ZSTD: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

pub fn compress(compression: Compression, page: Vec<u8>) -> Result<Bytes> {
    let mut compressed = match compression {
        Compression::UNCOMPRESSED => page,
        Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(&page)?,
        Compression::GZIP(level) => {
            let mut member = GzEncoder::new(Vec::new(), flate2::Compression::new(level.compression_level()));
            member.write_all(&page)?;
            member.finish()?
        }
        Compression::ZSTD(level) => ZSTD.with_borrow_mut(|zstd| {
            zstd.set_compression_level(level.compression_level()).and_then(|()| zstd.compress(&page))
        })?,
        other => return Err(ParquetError::NYI(other.to_string())),
    };
    // It stays in memory until its row group ends.
    compressed.shrink_to_fit();
    Ok(compressed.into())
}
