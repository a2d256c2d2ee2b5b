//! What a backfill's run does otherwise than the pipeline's own: where it ends, and which records and rows it leaves out.

use std::collections::BTreeMap;
use std::sync::Arc;

use landfall_core::record::{Offsets, Partition, Parts, RawBatch};

use crate::excerpt::{TimeRange, pick, timestamp};
use crate::flow::replaced_rows::Replaced;
use crate::lettered::RecordId;

pub struct Backfilling {
    /// The sink's node.
    pub sink: usize,
    pub range: TimeRange,
    pub ends: Offsets,
    /// The rows whose dead letters wait for a replay. They get neither a row nor a further letter.
    pub lettered: Vec<(RecordId, Parts)>,
    /// The offsets from which on the pipeline's letters may be in an open file, which cannot be read. By partition, and
    /// by whether they are the sink's own.
    pub unread_letters: BTreeMap<(Partition, bool), i64>,
    /// By node, if the sink keeps one row for each key.
    pub replaced: Arc<BTreeMap<usize, Replaced>>,
}

impl Backfilling {
    /// Timestamps need not rise with the offsets, so each record is judged by its own.
    pub fn pick(&self, batch: &Arc<RawBatch>) -> Arc<RawBatch> {
        pick(batch, |record| self.range.contains(timestamp(batch, record)))
    }

    /// Whether the letter for what `node` has rejected is far more likely among those that could not be read than missing.
    pub fn presumes_letter(&self, node: usize, record: &RecordId) -> bool {
        let from = self.unread_letters.get(&(record.partition.clone(), node == self.sink));
        from.is_some_and(|&from| record.offset >= from)
    }
}
