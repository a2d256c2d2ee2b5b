//! The names and the encoders of the files in a delta.

use arrow::datatypes::SchemaRef;
use landfall_core::error::{Error, Result};
use landfall_formats::file::{ACID_STRIPE_BYTES, FileEncoder, FileFormat, acid_encoder};
use landfall_formats::orc::{Compression, RowId, delete_file};

pub enum Format {
    /// ORC whose rows have identities, by which Hive can update and delete them.
    FullAcid(Compression),
    /// Ordinary files, which only the name of their delta ties to a transaction.
    InsertOnly(FileFormat),
}

impl Format {
    pub fn is_full_acid(&self) -> bool {
        matches!(self, Self::FullAcid(_))
    }

    /// Hive takes a file's bucket from its name.
    pub fn begin(&self, columns: &SchemaRef, write_id: i64, bucket: u16) -> Result<(String, Box<dyn FileEncoder>)> {
        Ok(match self {
            Self::FullAcid(compression) => {
                (bucket_name(bucket), acid_encoder(columns, write_id, bucket, *compression)?)
            }
            Self::InsertOnly(format) => {
                let name = format!("{bucket:06}_0{}", format.codec_extension());
                (name, format.encoder(columns)?)
            }
        })
    }

    /// The name and the contents of the file that deletes these rows of one bucket.
    pub fn deletes(&self, columns: &SchemaRef, write_id: i64, ids: &[RowId]) -> Result<(String, Vec<u8>)> {
        let (Self::FullAcid(compression), Some(first)) = (self, ids.first()) else {
            return Err(Error::halt("internal error: a delete without rows, or from an insert-only table"));
        };
        Ok((bucket_name(first.bucket_number()), delete_file(columns, write_id, ids, *compression, ACID_STRIPE_BYTES)?))
    }
}

/// Of a file in a full-ACID table. Hive 4 may add the number of a task's attempt.
pub fn bucket_name(bucket: u16) -> String {
    format!("bucket_{bucket:05}")
}
