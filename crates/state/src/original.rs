//! A source record as it travels through a stateful bolt's topics, whole, so that it can still become a dead letter.

use arrow::array::Array;
use landfall_core::record::RawBatch;

use crate::wire::Write;

/// About what `write_original` makes of a record.
pub fn size(source: &RawBatch, record: u32) -> usize {
    let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    let headers = source.headers(record).map(|header| 10 + header.name.len() + length(header.value));
    length(source.key(record)) + length(source.value(record)) + headers.sum::<usize>()
}

/// Replaces `out` with all that Kafka has of a record.
pub fn write_original(source: &RawBatch, record: u32, out: &mut Vec<u8>) {
    let ((partition, offset), timestamps) = (source.address(record), &source.timestamps);
    out.clear();
    out.bytes(partition.topic.as_bytes());
    out.number(partition.number);
    out.number(offset);
    out.number(if timestamps.is_valid(record as usize) { timestamps.value(record as usize) } else { -1 });
    out.optional(source.key(record));
    out.optional(source.value(record));
    for header in source.headers(record) {
        out.bytes(header.name.as_bytes());
        out.optional(header.value);
    }
}
