//! What has been fetched and not handed out yet. It is decoded a batch at a time, so that each is still in the
//! processor's cache when the bolts get it.

use std::collections::VecDeque;

use landfall_core::error::{Error, Result};
use landfall_core::record::{Partition, RawBatch, RawBatchBuilder, RawRecord};

use super::batches::{Columns, LogSlice};
use super::codecs::{Fault, Inflater};

pub struct Backlog {
    slices: VecDeque<Entry>,
    inflater: Inflater,
    /// The bytes of a key and of a value in the last batch, from which the next one's columns are sized.
    usual: [usize; 2],
}

struct Entry {
    partition: Partition,
    end: i64,
    /// Or what was wrong with it, and at which offset.
    slice: Result<LogSlice, (i64, Fault)>,
}

impl Backlog {
    pub fn new(limit: usize) -> Self {
        Self { slices: VecDeque::new(), inflater: Inflater::new(limit), usual: [0; 2] }
    }

    pub fn push(&mut self, partition: Partition, end: i64, slice: LogSlice) {
        self.slices.push_back(Entry { partition, end, slice: Ok(slice) });
    }

    /// The first offset that has not been handed out, if the partition has any here.
    pub fn start_of(&self, partition: &Partition) -> Option<i64> {
        let entry = self.slices.iter().find(|entry| entry.partition == *partition)?;
        Some(entry.slice.as_ref().map_or_else(|(offset, _)| *offset, LogSlice::next_offset))
    }

    pub fn clear(&mut self) {
        self.slices.clear();
    }

    /// The records before a fault are handed out first.
    pub fn cut(&mut self) -> Result<Option<RawBatch>> {
        while let Some(Entry { partition, end, slice: outcome }) = self.slices.front_mut() {
            let slice = outcome.as_mut().map_err(|&mut (offset, fault)| unreadable(partition, offset, fault))?;
            let from = slice.next_offset();
            let records = (*end - from).clamp(0, RawBatch::MAX_RECORDS as i64) as usize;
            let [keys, values] = self.usual.map(|usual| (records * usual).min(RawBatch::FULL_BYTES) * 9 / 8);
            let mut columns = RawBatchBuilder::with_capacity(records, keys, values);

            let is_used_up = slice.read(&mut self.inflater, &mut columns);
            let batch = columns.finish(partition.clone(), from..slice.next_offset());
            match is_used_up {
                Ok(false) => {}
                Ok(true) => drop(self.slices.pop_front()),
                Err(fault) => *outcome = Err((batch.span.end, fault)),
            }
            if let count @ 1.. = batch.len() {
                self.usual = [&batch.keys, &batch.values].map(|column| column.value_data().len().div_ceil(count));
            }
            if !batch.span.is_empty() {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}

fn unreadable(partition: &Partition, offset: i64, fault: Fault) -> Error {
    let cause = match fault {
        Fault::OldFormat => return Error::setup(format_args!("the old message format in {partition}")),
        Fault::TooLarge => "a batch unpacks to more than kafka.properties.'receive.message.max.bytes' allows",
        Fault::Damaged(cause) => cause,
    };
    Error::outage(format_args!("{partition} at offset {offset}: {cause}"))
}

impl Columns for RawBatchBuilder {
    #[inline]
    fn is_full(&self) -> bool {
        self.is_full()
    }

    #[inline(always)]
    fn push(&mut self, offset: i64, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push(RawRecord { offset, timestamp: (timestamp >= 0).then_some(timestamp), key, value });
    }

    fn push_header(&mut self, name: &[u8], value: Option<&[u8]>) {
        self.push_header(&String::from_utf8_lossy(name), value);
    }
}
