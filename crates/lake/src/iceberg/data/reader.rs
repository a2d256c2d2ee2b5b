//! Reads a table's Parquet file, a row group at a time. Columns go by their ids.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use bytes::Bytes;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::children;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::arrow::{PARQUET_FIELD_ID_META_KEY, ProjectionMask};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};

use super::convert::{Source, arrange};
use super::mapping::nesting_of;
use crate::iceberg::files::{Files, missing};
use crate::iceberg::spec::{DataFile, Field, Nesting, Type};
use crate::store::Store;

/// So much of a file's end is read at once, which is all of a small one.
const TAIL_BYTES: u64 = 1 << 20;
const BATCH_ROWS: usize = 4096;

pub struct FileReader<'a> {
    file: Ranges<'a>,
    decoder: ParquetPushDecoder,
    columns: &'a [Field],
}

struct Ranges<'a> {
    location: &'a str,
    store: Arc<dyn Store>,
    path: String,
    tail: (u64, Bytes),
}

impl Ranges<'_> {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (start, tail) = &self.tail;
        if *start <= range.start && range.end <= start + tail.len() as u64 {
            return Ok(tail.slice((range.start - start) as usize..(range.end - start) as usize));
        }
        let bytes = self.store.read(&self.path, range.clone()).await?.ok_or_else(|| missing(self.location))?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(self.damaged("it is shorter than its manifest says"));
        }
        Ok(bytes)
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::setup(format_args!("landfall cannot read {}: {cause}", self.location))
    }
}

impl<'a> FileReader<'a> {
    /// With `rows`, which ascend, it reads only those.
    pub async fn open(files: &Files, data: &'a DataFile, columns: &'a [Field], rows: Option<&[u32]>) -> Result<Self> {
        let ((store, path), length) = (files.0.at(&data.path)?, data.bytes.max(0) as u64);
        let mut file = Ranges { location: &data.path, store, path, tail: (0, Bytes::new()) };
        if !data.format.eq_ignore_ascii_case("parquet") {
            return Err(file.damaged(format_args!("it is {}; rewrite it as Parquet", data.format)));
        }
        let start = length.saturating_sub(TAIL_BYTES);
        file.tail = (start, file.read(start..length).await?);
        let footer = file.tail.1.last_chunk().and_then(|end| FooterTail::try_new(end).ok());
        let footer = footer.and_then(|footer| length.checked_sub((footer.metadata_length() + FOOTER_SIZE) as u64));
        let footer =
            file.read(footer.ok_or_else(|| file.damaged("it has no footer"))?..length - FOOTER_SIZE as u64).await?;
        let footer = ParquetMetaDataReader::decode_metadata(&footer).map_err(|error| file.damaged(error))?;

        let stored = footer.file_metadata().schema_descr_ptr();
        let ids = Vec::from_iter(
            stored
                .root_schema()
                .get_fields()
                .iter()
                .map(|field| field.get_basic_info())
                .map(|info| info.has_id().then(|| info.id())),
        );
        if ids.contains(&None) {
            return Err(file.damaged("its columns have no ids, as in a table that was converted in place; rewrite it"));
        }
        let wanted = (0..ids.len()).filter(|&index| columns.iter().any(|column| Some(column.id) == ids[index]));
        let (total, options) =
            (footer.file_metadata().num_rows() as usize, ArrowReaderOptions::new().with_skip_arrow_metadata(true));
        let decoder =
            ParquetPushDecoderBuilder::try_new_decoder_with_options(footer.into(), options).and_then(|decoder| {
                let mut decoder =
                    decoder.with_projection(ProjectionMask::roots(&stored, wanted)).with_batch_size(BATCH_ROWS);
                if let Some(rows) = rows {
                    let ranges = rows.iter().map(|&row| row as usize..row as usize + 1);
                    decoder = decoder.with_row_selection(RowSelection::from_consecutive_ranges(ranges, total));
                }
                decoder.build()
            });
        Ok(Self { decoder: decoder.map_err(|error| file.damaged(error))?, file, columns })
    }

    /// The next rows, with the columns' types as they are now. One that is newer than the file is null.
    pub async fn next(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        // Others on this thread must not wait for a whole file.
        tokio::task::yield_now().await;
        loop {
            match self.decoder.try_decode().map_err(|error| self.file.damaged(error))? {
                DecodeResult::NeedsData(ranges) => {
                    for range in ranges {
                        let bytes = self.file.read(range.clone()).await?;
                        self.decoder.push_range(range, bytes).map_err(|error| self.file.damaged(error))?;
                    }
                }
                DecodeResult::Data(rows) => {
                    let sources = sources(Nesting::Struct, self.columns, rows.schema_ref().fields());
                    return arrange(rows.columns(), rows.num_rows(), self.columns, &sources)
                        .map(Some)
                        .at(self.file.location);
                }
                DecodeResult::Finished => return Ok(None),
            }
        }
    }
}

fn sources(nesting: Nesting, columns: &[Field], stored: &[FieldRef]) -> Vec<Option<Source>> {
    let source = |(place, column): (usize, &Field)| {
        let has_id = |field: &FieldRef| field.metadata().get(PARQUET_FIELD_ID_META_KEY) == Some(&column.id.to_string());
        let index = if nesting == Nesting::Struct { stored.iter().position(has_id)? } else { place };
        let data_type = stored.get(index)?.data_type();
        let children = match &column.kind {
            Type::Nested(nesting, inner) if nesting_of(data_type) == Some(*nesting) => {
                sources(*nesting, inner, children(data_type))
            }
            _ => Vec::new(),
        };
        Some(Source { index, children })
    };
    columns.iter().enumerate().map(source).collect()
}
