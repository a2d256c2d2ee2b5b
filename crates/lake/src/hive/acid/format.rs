//! The names and the encoders of the files in a delta.

use arrow::datatypes::SchemaRef;
use landfall_core::error::Result;
use landfall_formats::file::{FileEncoder, FileFormat, acid_encoder};
use landfall_formats::orc::Compression;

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
                (format!("bucket_{bucket:05}"), acid_encoder(columns, write_id, bucket, *compression)?)
            }
            Self::InsertOnly(format) => {
                let name = format!("{bucket:06}_0{}", format.codec_extension());
                (name, format.encoder(columns)?)
            }
        })
    }
}
