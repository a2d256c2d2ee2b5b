//! An ORC writer with nested types, statistics, row indexes and user metadata, which orc-rust's lacks, and a reader of
//! Hive's full-ACID files. No I/O.

mod acid;
mod acid_reader;
mod codec;
mod column;
mod columns;
mod convert;
mod deflate;
mod dictionary;
mod rle;
mod statistics;
mod stream;
pub(crate) mod tail;
#[cfg(test)]
mod tests;

use arrow::array::{Array, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Schema};
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::hive_type;
use orc_rust::proto;
use prost::Message;

pub use self::acid::{AcidWriter, RowId, delete_file};
pub use self::acid_reader::{AcidReader, Events, StripeReader};
use self::codec::CHUNK_BYTES;
pub use self::codec::Compression;
pub use self::column::reads_late;
use self::columns::{Columns, Stripe, are_alike};
pub use self::convert::POSITION;

const MAGIC: &str = "ORC";
/// Readers take a writer whose id is not in ORC's list to be free of the known bugs, from version 6 on.
const WRITER_ID: u32 = u32::MAX;
const WRITER_VERSION: u32 = 6;
/// How many rows are written between two looks at the size of the stripe.
const ROWS_PER_STEP: usize = 1024;
/// The rows of a group, which is the least that a reader can skip.
const GROUP_ROWS: usize = 10_000;

/// Writes one file. After an error it must be dropped.
pub struct Writer {
    root: DataType,
    columns: Columns,
    compression: Compression,
    stripe_bytes: usize,
    stripe_rows: usize,
    stripes: Vec<proto::StripeInformation>,
    stripe_statistics: Vec<proto::StripeStatistics>,
    /// The bytes not yet taken, and how many were.
    output: Vec<u8>,
    taken: u64,
}

impl Writer {
    /// A stripe ends when it takes `stripe_bytes` of memory, where most of it is compressed.
    pub fn new(schema: &Schema, compression: Compression, stripe_bytes: usize) -> Result<Self> {
        let root = DataType::Struct(schema.fields().clone());
        Ok(Self {
            columns: Columns::new(&Field::new("", root.clone(), false), compression)?,
            root,
            compression,
            stripe_bytes,
            stripe_rows: 0,
            stripes: Vec::new(),
            stripe_statistics: Vec::new(),
            output: MAGIC.into(),
            taken: 0,
        })
    }

    /// Columns match the schema by position and type; their names do not count.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.write_struct(&rows.clone().into())
    }

    fn write_struct(&mut self, rows: &StructArray) -> Result<()> {
        if !are_alike(rows.data_type(), &self.root) {
            let (found, wanted) = (hive_type(rows.data_type()), hive_type(&self.root));
            return Err(Error::halt(format_args!("internal error: {found} written to an ORC file of {wanted}")));
        }
        let mut done = 0;
        while done < rows.len() {
            let in_group = self.stripe_rows % GROUP_ROWS;
            if in_group == 0 {
                self.columns.start_group();
            }
            let count = (rows.len() - done).min(ROWS_PER_STEP).min(GROUP_ROWS - in_group);
            // A slice allocates for each column, which is much of what a small batch costs.
            let part = (count < rows.len()).then(|| rows.slice(done, count));
            self.columns.write(0, part.as_ref().unwrap_or(rows))?;
            done += count;
            self.stripe_rows += count;
            if self.held() >= self.stripe_bytes {
                self.end_stripe();
            }
        }
        Ok(())
    }

    /// The memory that the open stripe takes.
    pub fn held(&self) -> usize {
        self.columns.held()
    }

    /// Roughly what the open stripe will take in the file.
    pub fn estimate(&self) -> usize {
        self.columns.estimate()
    }

    /// The stripes finished since the last call, to be appended to the file.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        if self.stripes.is_empty() {
            return Vec::new();
        }
        self.taken = self.length();
        std::mem::take(&mut self.output)
    }

    /// The rest of the file, with these names and values as its user metadata.
    pub fn finish(mut self, user_metadata: &[(&str, &str)]) -> Vec<u8> {
        self.end_stripe();
        let item = |&(name, value): &(&str, &str)| proto::UserMetadataItem {
            name: Some(name.into()),
            value: Some(value.into()),
        };
        let footer = proto::Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.length()),
            number_of_rows: Some(self.stripes.iter().map(|stripe| stripe.number_of_rows()).sum()),
            stripes: std::mem::take(&mut self.stripes),
            types: self.columns.types.clone(),
            metadata: user_metadata.iter().map(item).collect(),
            statistics: self.columns.file_statistics(),
            row_index_stride: Some(GROUP_ROWS as u32),
            writer: Some(WRITER_ID),
            // Otherwise Hive shifts the dates before 1582.
            calendar: Some(proto::CalendarKind::ProlepticGregorian.into()),
            software_version: Some(concat!("landfall ", env!("CARGO_PKG_VERSION")).to_owned()),
            encryption: None,
        };
        let metadata = proto::Metadata { stripe_stats: std::mem::take(&mut self.stripe_statistics) };
        let metadata_length = self.append(&metadata);
        let footer_length = self.append(&footer);
        let postscript = proto::PostScript {
            footer_length: Some(footer_length),
            metadata_length: Some(metadata_length),
            compression: Some(self.compression.kind().into()),
            compression_block_size: Some(CHUNK_BYTES as u64),
            version: vec![0, 12],
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.to_owned()),
            stripe_statistics_length: None,
        };
        self.output.extend(postscript.encode_to_vec());
        self.output.push(postscript.encoded_len() as u8);
        self.output
    }

    pub fn end_stripe(&mut self) {
        if self.stripe_rows == 0 {
            return;
        }
        let offset = self.length();
        let Stripe { index_length, footer, statistics } = self.columns.end_stripe(&mut self.output);
        let data_length = self.length() - offset - index_length;
        let footer_length = self.append(&footer);
        self.stripes.push(proto::StripeInformation {
            offset: Some(offset),
            index_length: Some(index_length),
            data_length: Some(data_length),
            footer_length: Some(footer_length),
            number_of_rows: Some(std::mem::take(&mut self.stripe_rows) as u64),
            ..Default::default()
        });
        self.stripe_statistics.push(statistics);
    }

    /// Returns how many bytes the message takes in the file.
    fn append(&mut self, message: &impl Message) -> u64 {
        let start = self.length();
        self.compression.compress(&message.encode_to_vec(), &mut self.output);
        self.length() - start
    }

    fn length(&self) -> u64 {
        self.taken + self.output.len() as u64
    }
}
