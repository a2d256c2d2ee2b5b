//! The pages of one flat column in one row group.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::properties::{EnabledStatistics, WriterPropertiesPtr};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::bounds::{Bound, Kind};
use super::codec::compress;
use super::hybrid::{write_hybrid, write_repeats};
use super::values::Values;

/// The limits of a page and of the dictionary are checked after so many rows.
const STEP_ROWS: usize = 2048;
/// As Java labels its pages of version 1. `RLE_DICTIONARY` has the same bytes, but Impala reads it only from version 4 on.
const DICTIONARY: Encoding = Encoding::PLAIN_DICTIONARY;

pub struct Chunk {
    column: ColumnDescPtr,
    kind: Kind,
    properties: WriterPropertiesPtr,
    compression: Compression,
    has_statistics: bool,
    values: Values,
    /// Of the open page.
    rows: usize,
    /// 1 for each of its rows that has a value, as far as its last batch with nulls.
    levels: Vec<u8>,
    nulls: usize,
    dictionary: Option<CompressedPage>,
    pages: Vec<DataPage>,
    /// Of the dictionary and those pages.
    compressed_bytes: usize,
    uncompressed_bytes: usize,
}

struct DataPage {
    page: CompressedPage,
    nulls: usize,
    bounds: Option<[Bound; 2]>,
}

impl Chunk {
    /// `None` unless the column is flat, and Parquet stores its values as Arrow holds them.
    pub fn new(data_type: &DataType, column: ColumnDescPtr, properties: &WriterPropertiesPtr) -> Option<Self> {
        let has_statistics = properties.statistics_enabled(column.path()) != EnabledStatistics::None;
        let kind = Kind::of(data_type, column.physical_type())?;
        if has_statistics && matches!(kind, Kind::Opaque(_)) {
            return None;
        }
        Some(Self {
            compression: properties.compression(column.path()),
            values: Values::new(kind, properties.dictionary_enabled(column.path())),
            column,
            kind,
            properties: properties.clone(),
            has_statistics,
            rows: 0,
            levels: Vec::new(),
            nulls: 0,
            dictionary: None,
            pages: Vec::new(),
            compressed_bytes: 0,
            uncompressed_bytes: 0,
        })
    }

    pub fn held(&self) -> usize {
        self.compressed_bytes + self.levels.capacity() + self.values.held()
    }

    /// All before compression, so that one ratio corrects it however much is still in the open page.
    pub fn estimate(&self) -> usize {
        self.uncompressed_bytes + self.values.dictionary_bytes() + self.values.page_bytes()
    }

    pub fn write(&mut self, values: &ArrayRef) -> Result<()> {
        let (page_rows, mut done) = (self.properties.data_page_row_count_limit(), 0);
        while done < values.len() {
            let count = (values.len() - done).min(page_rows - self.rows).min(STEP_ROWS);
            self.extend(values.slice(done, count))?;
            done += count;
            let is_dictionary_full = self.values.dictionary_bytes() >= self.properties.dictionary_page_size_limit();
            let is_page_full =
                self.rows == page_rows || self.values.page_bytes() >= self.properties.data_page_size_limit();
            if is_page_full || is_dictionary_full {
                self.end_page()?;
            }
            if is_dictionary_full {
                self.end_dictionary()?;
            }
        }
        Ok(())
    }

    fn extend(&mut self, mut values: ArrayRef) -> Result<()> {
        let count = values.len();
        if let Some(nulls) = values.nulls().filter(|nulls| nulls.null_count() > 0 && self.is_optional()) {
            self.levels.resize(self.rows, 1);
            self.levels.extend(nulls.iter().map(u8::from));
            self.nulls += nulls.null_count();
            values = filter(&values, &BooleanArray::from(nulls.inner().clone()))?;
        }
        self.rows += count;
        self.values.extend(&values.to_data());
        Ok(())
    }

    fn is_optional(&self) -> bool {
        self.column.max_def_level() > 0
    }

    /// With their length before them.
    fn write_levels(&mut self, page: &mut Vec<u8>) {
        let mut levels = Vec::new();
        if self.nulls == 0 {
            write_repeats(1, self.rows, 1, &mut levels);
        } else {
            self.levels.resize(self.rows, 1);
            write_hybrid(&self.levels, 1, &mut levels);
            self.levels.clear();
        }
        page.extend_from_slice(&(levels.len() as u32).to_le_bytes());
        page.extend_from_slice(&levels);
    }

    fn end_page(&mut self) -> Result<()> {
        if self.pages.is_empty() {
            self.values.judge_dictionary();
        }
        let length = self.properties.statistics_truncate_length().unwrap_or(usize::MAX);
        let bounds = self.has_statistics.then(|| self.values.bounds(length)).flatten();
        let mut page = Vec::with_capacity(self.rows / 4 + self.values.page_bytes() + 64);
        if self.is_optional() {
            self.write_levels(&mut page);
        }
        let encoding = if self.values.has_dictionary() { DICTIONARY } else { Encoding::PLAIN };
        self.values.move_to(&mut page);
        let num_values = std::mem::take(&mut self.rows) as u32;
        let page = self.compress(page, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.pages.push(DataPage { page, nulls: std::mem::take(&mut self.nulls), bounds });
        Ok(())
    }

    fn end_dictionary(&mut self) -> Result<()> {
        let Some((page, count)) = self.values.end_dictionary() else { return Ok(()) };
        let (num_values, encoding) = (count as u32, DICTIONARY);
        let page = self.compress(page, |buf| Page::DictionaryPage { buf, num_values, encoding, is_sorted: false })?;
        self.dictionary = Some(page);
        Ok(())
    }

    fn compress(&mut self, page: Vec<u8>, describe: impl FnOnce(Bytes) -> Page) -> Result<CompressedPage> {
        let (size, compressed) = (page.len(), compress(self.compression, page)?);
        self.compressed_bytes += compressed.len();
        self.uncompressed_bytes += size;
        Ok(CompressedPage::new(describe(compressed), size))
    }

    /// Its bytes, and what the footer says of it.
    pub fn finish(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        if self.rows > 0 {
            self.end_page()?;
        }
        self.end_dictionary()?;
        let (mut metadata, mut column_index) = (ColumnChunkMetaData::builder(self.column.clone()), None);
        if self.has_statistics {
            let bounds = self.pages.iter().filter_map(|page| page.bounds.clone());
            let bounds = bounds.reduce(|all, own| self.kind.join(all, own));
            let nulls = self.pages.iter().map(|page| page.nulls as u64).sum();
            metadata = metadata.set_statistics(self.kind.statistics(bounds.as_ref(), nulls));
            column_index = self.column_index().map(ColumnIndexBuilder::build).transpose()?;
        }

        let pages = Vec::from_iter(self.dictionary.into_iter().chain(self.pages.into_iter().map(|page| page.page)));
        let counts = count_encodings(&pages);
        let mut output = TrackedWrite::new(Vec::with_capacity(self.compressed_bytes + 64 * pages.len()));
        let (mut offsets, mut first_data, mut rows, mut size) = (OffsetIndexBuilder::new(), None, 0, 0);
        for page in pages {
            let written = SerializedPageWriter::new(&mut output).write_page(page)?;
            size += written.uncompressed_size as i64;
            if written.page_type == PageType::DATA_PAGE {
                first_data.get_or_insert(written.offset as i64);
                offsets.append_row_count(written.num_values.into());
                offsets.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
                rows += u64::from(written.num_values);
            }
        }
        let (bytes, first_data) = (Bytes::from(output.into_inner()?), first_data.unwrap_or(0));
        let metadata = metadata
            .set_compression(self.compression)
            .set_encodings(counts.iter().map(|count| count.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(counts)
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(size)
            .set_dictionary_page_offset((first_data > 0).then_some(0))
            .set_data_page_offset(first_data)
            .build()?;
        let (bytes_written, offset_index) = (bytes.len() as u64, Some(offsets.build()));
        let about = ColumnCloseResult {
            bytes_written,
            rows_written: rows,
            metadata,
            bloom_filter: None,
            column_index,
            offset_index,
        };
        Ok((bytes, about))
    }

    /// `None` if a page has values and no bounds, as one of NaNs does.
    fn column_index(&self) -> Option<ColumnIndexBuilder> {
        let mut index = ColumnIndexBuilder::new(self.column.physical_type());
        for DataPage { page, nulls, bounds } in &self.pages {
            let is_null = *nulls == page.num_values() as usize;
            let [least, greatest] = if is_null { Default::default() } else { bounds.clone()?.map(|end| end.value) };
            index.append(is_null, least, greatest, *nulls as i64);
        }
        Some(index)
    }
}

/// From these a reader knows whether the dictionary has all the values.
fn count_encodings(pages: &[CompressedPage]) -> Vec<PageEncodingStats> {
    let runs = pages.chunk_by(|one, next| (one.page_type(), one.encoding()) == (next.page_type(), next.encoding()));
    runs.map(|run| PageEncodingStats {
        page_type: run[0].page_type(),
        encoding: run[0].encoding(),
        count: run.len() as i32,
    })
    .collect()
}
