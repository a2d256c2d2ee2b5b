//! When a topic gains partitions, keys move to others. That does harm only if a key's change in its old partition is still to
//! be applied, which another process may be about to do. So a mirror reads those changes before it takes any from a new partition.

use std::ops::Range;

use chrono::DateTime;
use landfall_api::offset_metadata::Stop;
use landfall_core::clock;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::Offsets;

use super::{Open, SinkTask};
use crate::excerpt::timestamp;
use crate::flow::Flow;
use crate::topics::batches::Batches;

impl SinkTask<'_> {
    /// Shows the process the keys that the sink has yet to commit in the other partitions, if this one is new and brings
    /// its first rows. Returns the reason to stop if one of those has come from two already.
    pub(super) async fn note_older_keys(
        &self,
        open: &mut Open<'_>,
        flow: &Flow,
        path: &[usize],
        span: &Range<i64>,
    ) -> Result<Option<String>> {
        let (topology, own, name) = (&self.assignment.run.topology, &flow.source.partition, &self.plan.name);
        let added = self.committer.stops(name, own).iter().find_map(|stop| match *stop {
            Stop::Added(since) => Some(since),
            _ => None,
        });
        let Some(since) = added.filter(|_| !open.compared.contains(own)) else { return Ok(None) };
        let Some(first) = self.mirrored(flow, path[0], span).map(|(_, rows)| rows.origin(0)).min() else {
            return Ok(None);
        };
        let since = since.or(timestamp(&flow.source, first)).unwrap_or_else(clock::now);

        let mut others = topology.kafka.partitions_of(&own.topic).await?;
        others.retain(|other| other != own);
        let records = topology.group_metadata(&self.assignment.stage.group.id, &others).await?;
        let time = DateTime::from_timestamp_millis(since.saturating_add(1)).map_or(Start::Latest, Start::Time);
        // Later records went to the partitions that their keys have now.
        let moved_at = topology.kafka.offsets_at(&others, time).await?;
        let from = Offsets::from_iter(moved_at.iter().map(|(other, &offset)| {
            let position = records.get(other).and_then(|record| record.sinks.get(name));
            (other.clone(), position.map_or(0, |position| position.next).min(offset))
        }));
        let is_pending = from != moved_at;
        self.committer.edit_stops(name, own, |stops| {
            stops.retain(|stop| !matches!(stop, Stop::Added(_)));
            stops.extend(is_pending.then_some(Stop::Added(Some(since))));
        });
        if is_pending {
            tracing::info!("{own} is new, so `{name}` looks for its keys among the changes in the other partitions");
            let ends = topology.kafka.offsets_at(&others, Start::Latest).await?;
            let (nodes, mut batches) =
                (topology.plan.paths([path[0]].into_iter()), Batches::open(&*topology.kafka, &from, &ends).await?);
            while let Some((batch, _)) = batches.next().await? {
                let other = Flow::trial(&topology.plan, &nodes, batch).await?;
                if let Some((_, reason)) = self.note_keys(&other, path[0], &other.source.span)? {
                    return Ok(Some(reason));
                }
            }
        }
        open.compared.insert(own.clone());
        Ok(None)
    }
}
