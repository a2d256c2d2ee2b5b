//! Reads some columns of a full-ACID table's bucket file, whoever wrote it. The decoding is orc-rust's.

use std::io::{self, Read};
use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, FieldRef, Int32Type, Int64Type};
use bytes::{Buf, Bytes};
use landfall_core::error::{Error, Result};
use orc_rust::array_decoder::{ArrayBatchDecoder, array_decoder_factory};
use orc_rust::compression::Decompressor;
use orc_rust::proto::{self, stream};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::DataType as OrcType;
use orc_rust::stripe::Stripe;
use prost::Message;

use super::acid::{EVENT_COLUMNS, KEY_INDEX, OPERATION_DELETE, OPERATION_INSERT, RowId};
use super::convert::{Calendar, convert, decoded_type, find_member};
use super::tail::postscript;

const BATCH_ROWS: usize = 8192;
/// Streams that are closer than this are read in one request.
const GAP_BYTES: u64 = 256 << 10;
/// The postscript and its length.
const END_BYTES: u64 = 256;

pub struct AcidReader {
    metadata: FileMetadata,
    calendar: Calendar,
}

type StoredColumn = (OrcType, Box<dyn ArrayBatchDecoder>);

/// Decodes one stripe.
pub struct StripeReader {
    /// Of the five columns before `row`.
    identity: Vec<Box<dyn ArrayBatchDecoder>>,
    /// For each wanted column. The file may be older than the column.
    columns: Vec<(FieldRef, Option<StoredColumn>)>,
    calendar: Calendar,
    rows_left: usize,
}

/// Inserts or deletes.
pub struct Events {
    pub ids: Vec<RowId>,
    /// The write id of each.
    pub written_by: Vec<i64>,
    /// Null for each delete, if there is one.
    pub inserts: Option<NullBuffer>,
    pub columns: Vec<ArrayRef>,
}

impl AcidReader {
    /// `read` gives a range of the file's `length` bytes.
    pub async fn open(length: u64, read: impl AsyncFn(Range<u64>) -> Result<Bytes>) -> Result<Self> {
        let end = read(length.saturating_sub(END_BYTES)..length).await?;
        let (postscript, postscript_length) = postscript(&end).ok_or_else(|| damaged("it has no postscript"))?;
        let lengths = [postscript_length, postscript.footer_length(), postscript.metadata_length()];
        let start = lengths.into_iter().try_fold(length, u64::checked_sub).ok_or_else(|| damaged("it is cut short"))?;
        let mut tail = read(start..length).await?;
        let metadata = guarded(|| read_metadata(&mut tail))?;
        let footer = tail.slice(postscript.metadata_length() as usize..tail.len() - postscript_length as usize);
        let footer: proto::Footer = decode(footer, &metadata)?;
        // A compaction that runs as a query writes them in lower case.
        let names = metadata.root_data_type().children().iter().map(|column| column.name().to_lowercase());
        if !names.eq(EVENT_COLUMNS.map(str::to_lowercase)) {
            return Err(Error::setup("its rows have no ids yet; run a major compaction, which gives them some"));
        }
        Ok(Self { metadata, calendar: Calendar::of(&footer) })
    }

    pub fn stripes(&self) -> usize {
        self.metadata.stripe_metadatas().len()
    }

    /// The id of each stripe's last row, if the file tells them. Ids ascend.
    pub fn last_ids(&self) -> Option<Vec<RowId>> {
        let index = str::from_utf8(self.metadata.user_custom_metadata().get(KEY_INDEX)?).ok()?;
        let id = |entry: &str| {
            let mut numbers = entry.split(',');
            let (write_id, bucket) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
            Some(RowId { write_id, bucket, row: numbers.next()?.parse().ok()? })
        };
        index.split_terminator(';').map(id).collect::<Option<Vec<_>>>().filter(|ids| ids.len() == self.stripes())
    }

    /// Reads only what the `wanted` columns of the table need, and gives the values their types.
    pub async fn stripe(
        &self,
        number: usize,
        wanted: &[FieldRef],
        read: impl AsyncFn(Range<u64>) -> Result<Bytes>,
    ) -> Result<StripeReader> {
        let (info, root) = (&self.metadata.stripe_metadatas()[number], self.metadata.root_data_type());
        let (identity, row) = root.children().split_at(EVENT_COLUMNS.len() - 1);
        let OrcType::Struct { children: stored, .. } = row[0].data_type() else {
            return Err(damaged("its rows are no structs"));
        };
        let places = Vec::from_iter(wanted.iter().map(|field| find_member(stored, field)));
        let columns = identity.iter().chain(places.iter().flatten().map(|&place| &stored[place]));
        let needed = Vec::from_iter(columns.flat_map(|column| column.data_type().all_indices()));

        let footer = read(info.footer_offset()..info.footer_offset().saturating_add(info.footer_length())).await?;
        let mut pieces = Pieces(vec![(info.footer_offset(), footer.clone())]);
        for range in ranges(&decode(footer, &self.metadata)?, info.offset(), &needed) {
            pieces.0.push((range.start, read(range).await?));
        }
        guarded(|| {
            let stripe = Stripe::new(&mut pieces, &self.metadata, root, info)?;
            let types = [DataType::Int32, DataType::Int64, DataType::Int32, DataType::Int64, DataType::Int64];
            let identity =
                stripe.columns().iter().zip(&types).map(|(column, to)| array_decoder_factory(column, to, &stripe));
            let (members, mut columns) = (stripe.columns()[types.len()].children(), Vec::new());
            for (field, place) in wanted.iter().zip(places) {
                let decoder = place.map(|place| {
                    let orc_type = stored[place].data_type();
                    array_decoder_factory(&members[place], &decoded_type(orc_type), &stripe)
                        .map(|decoder| (orc_type.clone(), decoder))
                });
                columns.push((field.clone(), decoder.transpose()?));
            }
            let identity = identity.collect::<orc_rust::error::Result<_>>()?;
            Ok(StripeReader { identity, columns, calendar: self.calendar, rows_left: stripe.number_of_rows() })
        })
    }
}

impl StripeReader {
    pub fn next_events(&mut self) -> Result<Option<Events>> {
        let count = self.rows_left.min(BATCH_ROWS);
        if count == 0 {
            return Ok(None);
        }
        self.rows_left -= count;
        let identity: Vec<ArrayRef> =
            guarded(|| self.identity.iter_mut().map(|decoder| decoder.next_batch(count, None)).collect())?;
        let [operations, buckets] = [0, 2].map(|index| &identity[index].as_primitive::<Int32Type>().values()[..]);
        let [write_ids, rows, written_by] =
            [1, 3, 4].map(|index| &identity[index].as_primitive::<Int64Type>().values()[..]);
        if operations.iter().any(|&operation| operation != OPERATION_INSERT && operation != OPERATION_DELETE) {
            return Err(Error::setup("it has updates in the format of Hive 2; run a major compaction"));
        }
        let inserts = operations
            .contains(&OPERATION_DELETE)
            .then(|| NullBuffer::from_iter(operations.iter().map(|&operation| operation == OPERATION_INSERT)));
        let mut columns = Vec::new();
        for (field, decoder) in &mut self.columns {
            columns.push(match decoder {
                Some((orc_type, decoder)) => {
                    let values = guarded(|| decoder.next_batch(count, inserts.as_ref()))?;
                    convert(&values, orc_type, field.data_type(), self.calendar)
                        .map_err(|error| error.at(format_args!("the column `{}`", field.name())))?
                }
                None => new_null_array(field.data_type(), count),
            });
        }
        let ids = (0..count).map(|at| RowId { write_id: write_ids[at], bucket: buckets[at], row: rows[at] });
        Ok(Some(Events { ids: ids.collect(), written_by: written_by.to_vec(), inserts, columns }))
    }
}

fn decode<M: Message + Default>(bytes: Bytes, metadata: &FileMetadata) -> Result<M> {
    let mut plain = Vec::new();
    let unpacked = guarded(|| Ok(Decompressor::new(bytes, metadata.compression(), Vec::new()).read_to_end(&mut plain)));
    unpacked?.map_err(damaged)?;
    M::decode(&plain[..]).map_err(damaged)
}

/// Where the data of these columns lies, in a stripe that starts at `offset`.
fn ranges(footer: &proto::StripeFooter, mut offset: u64, columns: &[usize]) -> Vec<Range<u64>> {
    use stream::Kind::{BloomFilter, BloomFilterUtf8, RowIndex};
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for stream in &footer.streams {
        let end = offset.saturating_add(stream.length());
        let is_index = matches!(stream.kind(), RowIndex | BloomFilter | BloomFilterUtf8);
        if !is_index && end > offset && columns.contains(&(stream.column() as usize)) {
            match ranges.last_mut().filter(|last| offset - last.end < GAP_BYTES) {
                Some(last) => last.end = end,
                None => ranges.push(offset..end),
            }
        }
        offset = end;
    }
    ranges
}

/// Parts of a file, each with its offset. orc-rust asks for every stream inside `row`, and gets the others empty.
struct Pieces(Vec<(u64, Bytes)>);

impl ChunkReader for Pieces {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.0.iter().map(|(start, bytes)| start + bytes.len() as u64).max().unwrap_or(0)
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        self.get_bytes(offset, self.len().saturating_sub(offset)).map(Buf::reader)
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        let within = |(start, bytes): &(u64, Bytes)| {
            let from = offset.checked_sub(*start)?;
            let to = from.checked_add(length).filter(|&to| to <= bytes.len() as u64)?;
            Some(bytes.slice(from as usize..to as usize))
        };
        Ok(self.0.iter().find_map(within).unwrap_or_default())
    }
}

/// orc-rust panics on some damage, and a panic in a worker's own thread would end the process.
fn guarded<T: Send>(work: impl FnOnce() -> orc_rust::error::Result<T> + Send) -> Result<T> {
    std::thread::scope(|threads| threads.spawn(work).join())
        .map_err(|_| damaged("its reader gave up"))?
        .map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::setup(format_args!("it cannot be read as ORC: {cause}"))
}
