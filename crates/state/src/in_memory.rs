//! A stateful bolt with no topics, for a trial: one sender that hands its messages straight to one shard.

use std::num::NonZeroU16;
use std::sync::Arc;

use landfall_api::Limits;
use landfall_core::clock;
use landfall_core::error::Result;
use landfall_core::record::{Partition, RawBatch, RawBatchBuilder, RawRecord, Rows};
use landfall_expr::Selection;

use crate::definition::Kind;
use crate::results::unwrap_records;
use crate::sender::Sender;
use crate::shard::{Quota, Shard};
use crate::topics::StateTopics;

pub struct InMemory {
    topics: Arc<StateTopics>,
    sender: Sender,
    shard: Shard,
    next_result: i64,
}

impl InMemory {
    pub fn new(topics: Arc<StateTopics>) -> Self {
        let (sender, shard) = (Sender::new(topics.state.clone(), NonZeroU16::MIN), Shard::new(topics.state.clone()));
        Self { topics, sender, shard, next_result: 0 }
    }

    /// Sees the rows that tell the time, before those of the same records are written.
    pub fn observe_time(&mut self, time: &Selection, rows: &Rows) -> Result<()> {
        self.sender.observe(time, rows, &rows.source.partition, clock::now())
    }

    /// Takes prepared rows, and returns the results that follow. After the last, totals are passed on and all windows close.
    pub fn write(&mut self, rows: &Rows, is_last: bool) -> Result<Arc<RawBatch>> {
        let (StateTopics { state, input, results: topic, .. }, now, from) =
            (&*self.topics, clock::now(), self.next_result);
        self.sender.write(rows);
        for [_, message] in self.sender.take()?.iter().flat_map(|outbox| outbox.records()) {
            self.shard.merge(message.unwrap_or_default(), (input.clone(), 0), now)?;
        }
        if is_last {
            self.shard.end_input(now)?;
        }
        let mut results = RawBatchBuilder::default();
        // Totals wait for the end, so that each key comes once.
        let mut goes_on = is_last || !matches!(state.kind, Kind::Totals { .. });
        while goes_on {
            let mut quota = Quota(Limits::default().changed_keys);
            for [key, value] in self.shard.flush(now, &mut quota)?[0].records() {
                results.push(RawRecord { offset: self.next_result, timestamp: Some(now), key, value });
                self.next_result += 1;
            }
            goes_on = quota.is_used_up();
        }
        unwrap_records(state, Arc::new(results.finish(Partition::new(topic.clone(), 0), from..self.next_result)))
    }
}
