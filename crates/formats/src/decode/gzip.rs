//! Values that their producer has gzipped one by one. A letter and `_value` keep the bytes that Kafka has.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{Array, UInt32Array};
use flate2::bufread::GzDecoder;
use landfall_core::record::{Account, RawBatch, RawBatchBuilder, RawRecord};

use super::{MAX_RECORD_BYTES, in_place_of};

/// What becomes of a value that starts as gzip does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gzip {
    Never,
    /// It is inflated, or else rejected.
    Always,
    /// It stays as it is if it cannot be inflated, since a plain value of the format may start so too.
    IfSound,
}

impl Gzip {
    pub fn starts(value: &[u8]) -> bool {
        value.starts_with(b"\x1f\x8b\x08")
    }

    /// Appends the inflated value, or says why not. A line end or padding may follow its last member.
    pub fn inflate_value(mut value: &[u8], inflated: &mut Vec<u8>) -> Result<(), String> {
        while !value.iter().all(|&byte| byte == 0 || byte.is_ascii_whitespace()) {
            let room = MAX_RECORD_BYTES + 1 - inflated.len();
            let read = GzDecoder::new(&mut value).take(room as u64).read_to_end(inflated);
            read.map_err(|error| format!("the value starts as gzip does, but cannot be inflated: {error}"))?;
            if inflated.len() > MAX_RECORD_BYTES {
                return Err(format!("the gzipped value inflates to more than {} MiB", MAX_RECORD_BYTES >> 20));
            }
        }
        Ok(())
    }

    /// The batch as a decoder should see it, and those of `records` that are not rejected. The rows that it gives must
    /// get `source` back.
    pub fn inflate(
        self,
        source: &Arc<RawBatch>,
        records: UInt32Array,
        account: &mut Account,
    ) -> (Arc<RawBatch>, UInt32Array) {
        // A tiny value may seem to start so together with the next, which only takes the long way.
        let (starts, bytes) = (source.values.value_offsets(), source.values.value_data());
        if self == Self::Never || !starts.iter().any(|&start| Self::starts(&bytes[start as usize..])) {
            return (source.clone(), records);
        }
        let (mut batch, mut kept, mut inflated) = (RawBatchBuilder::default(), Vec::new(), Vec::new());
        let mut listed = records.values().iter().peekable();
        for (record, &offset) in (0..).zip(&source.offsets) {
            let mut value = source.value(record);
            if listed.next_if_eq(&&record).is_some() {
                inflated.clear();
                let gzipped = value.filter(|value| Self::starts(value));
                match gzipped.map(|value| Self::inflate_value(value, &mut inflated)) {
                    Some(Ok(())) => {
                        value = Some(&inflated);
                        kept.push(record);
                    }
                    Some(Err(reason)) if self == Self::Always || inflated.len() > MAX_RECORD_BYTES => {
                        account.reject(record, reason);
                    }
                    _ => kept.push(record),
                }
            }
            let (times, index) = (&source.timestamps, record as usize);
            let timestamp = times.is_valid(index).then(|| times.value(index));
            batch.push(RawRecord { offset, timestamp, key: source.key(record), value });
            source.headers(record).for_each(|header| batch.push_header(header.name, header.value));
        }
        (in_place_of(source, batch), kept.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::testing::{Spout, gzipped};

    const JSON: &str = "format = 'json'\nschema = 'id INT'";

    #[test]
    fn a_gzipped_value_is_read_as_a_plain_one() {
        let members = [gzipped("{\"id\":3}\n"), gzipped("{\"id\":4}\n"), b"\r\n".to_vec()].concat();
        let values = [gzipped(r#"{"id":1}"#), br#"{"id":2}"#.to_vec(), members, gzipped("")];
        assert_eq!(Spout::new(JSON).outcomes(values), ["1", "2", "3; 4", "filtered"]);
        assert_eq!(Spout::new("").outcome(gzipped("é")), "∅|é");
        assert_eq!(Spout::new("format = 'csv'\nschema = 'a INT, b INT'").outcome(gzipped("1,2")), "1|2");
    }

    #[test]
    fn neighbours_that_start_like_gzip_only_together_stay_as_they_are() {
        let outcomes = Spout::new("format = { type = 'bytes', gunzip = true }").outcomes([b"\x1f", b"\x8b", b"\x08"]);
        assert_eq!(outcomes, ["∅|1f", "∅|8b", "∅|08"]);
    }

    #[test]
    fn bytes_stay_as_they_are_unless_asked() {
        assert!(Spout::new("format = 'bytes'").outcome(gzipped("a")).starts_with("∅|1f8b08"));
        assert_eq!(Spout::new("format = { type = 'bytes', gunzip = true }").outcome(gzipped("a")), "∅|61");
    }

    #[test]
    fn a_value_that_is_cut_altered_or_too_large_is_rejected() {
        let (spout, mut value) = (Spout::new(JSON), gzipped(r#"{"id":1}"#));
        let checksum = value.len() - 8;
        spout.assert_rejects(&value[..checksum], "the value starts as gzip does, but cannot be inflated");
        spout.assert_rejects([&value[..], b"more"].concat(), "the value starts as gzip does, but cannot be inflated");
        value[checksum] ^= 1;
        spout.assert_rejects(value, "the value starts as gzip does, but cannot be inflated");
        spout.assert_rejects(gzipped(" ".repeat(1 << 20)).repeat(65), "the gzipped value inflates to more than 64 MiB");
    }

    #[test]
    fn an_avro_datum_that_only_starts_like_gzip_is_left_alone() {
        let (datum, mut account) = (&b"\x1f\x8b\x08\x02"[..], Account::default());
        let (batch, records) =
            Gzip::IfSound.inflate(&RawBatch::of(&[(None, Some(datum))]), vec![0].into(), &mut account);
        assert_eq!((batch.value(0), records.len(), account.rejected.len()), (Some(datum), 1, 0));
    }
}
