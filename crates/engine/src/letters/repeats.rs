//! Where several letters are about one row, a replay takes the last.
//!
//! The last is the right one to take, since a letter may be what a replay made of an earlier one before it was killed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use landfall_api::offset_metadata::GroupMetadata;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Offsets, Parts};
use tokio::time::{Instant, sleep};

use super::stored::{reading, usable, written_at};
use super::successors;
use super::withdrawn::is_withdrawn;
use crate::excerpt::timestamp;
use crate::flow::Omissions;
use crate::lettered::{Lettered, RecordId};
use crate::plan::{Source, Work, cut};
use crate::topics::batches::each_record;
use crate::topology::Topology;

#[derive(Default)]
pub struct Repeats {
    /// A sink's node, and the partition and offset of a letter that it is not given.
    superseded: BTreeSet<(usize, i32, i64)>,
    /// Its letters are those about parts of records, which the letters about whole records leave out.
    pub omissions: Omissions,
}

/// How long a replay waits for a sink to come to its last letter.
const CATCHING_UP: Duration = Duration::from_secs(30);

/// One letter for one sink. They sort by their row, and then by their age.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    row: (usize, RecordId, Parts),
    /// The latest timestamp so far in its partition.
    time: i64,
    partition: i32,
    offset: i64,
    /// Whether the sink's replay has still to pass it.
    waits: bool,
}

impl Repeats {
    /// Among the letters before `ends`. There are none unless `topology` is a replay's.
    pub async fn find(topology: &Topology, ends: &Offsets) -> Result<Self> {
        let (plan, partitions) = (&topology.plan, Vec::from_iter(ends.keys().cloned()));
        let (mut sinks, mut live) = (BTreeMap::new(), BTreeMap::new());
        for stage in plan.stages.iter().filter(|stage| matches!(stage.source, Source::DeadLetters)) {
            let name = &stage.tasks[0].name;
            if let Some(sink) = plan.find(name) {
                live.insert(sink, live_records(topology, sink).await?);
            }
            sinks.insert(name, (plan.find(name), topology.group_metadata(&stage.group.id, &partitions).await?));
        }
        if sinks.is_empty() {
            return Ok(Self::default());
        }
        let mut withdrawn = BTreeSet::new();
        let (mut entries, mut parts, mut times) = (Vec::new(), Lettered::default(), BTreeMap::new());
        each_record(&*topology.kafka, ends, |batch, record| {
            let Some(letter) = reading(plan, batch, record).and_then(|reading| usable(plan, reading)) else { return };
            let (index, partition, id) = (record as usize, batch.partition.number, RecordId::in_letter(&letter));
            let (offset, time) = (batch.offsets[index], times.entry(partition).or_insert(0));
            *time = timestamp(batch, record).unwrap_or(0).max(*time);
            for name in &letter.sinks {
                let Some((Some(sink), group)) = sinks.get(name) else { continue };
                if is_withdrawn(&live[sink], name, &letter, written_at(plan, batch, record)) {
                    withdrawn.insert((*sink, partition, offset));
                    continue;
                }
                if !letter.parts.is_empty() {
                    parts.insert(*sink, id.clone(), letter.parts.clone());
                }
                let stored = group.get(&batch.partition);
                if stored.is_none_or(|stored| offset >= stored.lowest()) {
                    let waits = stored.and_then(|stored| stored.sinks.get(name)).is_none_or(|own| offset >= own.next);
                    let row = (*sink, id.clone(), letter.parts.clone());
                    entries.push(Entry { row, time: *time, partition, offset, waits });
                }
            }
        })
        .await?;
        let mut replaced = BTreeMap::new();
        for sink in sinks.values().filter_map(|(sink, _)| *sink) {
            let Work::Sink { sink: kind, .. } = &plan.nodes[sink].work else { continue };

            let own = entries.iter().filter(|entry| entry.row.0 == sink && entry.waits);
            let records = BTreeSet::from_iter(own.map(|entry| entry.row.1.clone()));
            // Where the records tell the columns, only they tell whether the sink is a mirror.
            let may_mirror = plan.spout.reads_changes() && plan.spout.follows_records();
            if !records.is_empty() && (may_mirror || successors::replace_rows(&**kind, &*topology.kafka).await?) {
                await_sink(topology, sink, &records).await?;
                replaced.insert(sink, successors::find(topology, sink, &records).await?);
            }
        }
        let omissions = Omissions { lettered: Arc::new(parts), replaced: Arc::new(replaced) };
        let repeats = Self { superseded: &superseded(entries) | &withdrawn, omissions };
        for &sink in repeats.omissions.replaced.keys() {
            repeats.check_alone(topology, sink).await?;
        }
        Ok(repeats)
    }

    /// Fails if the pipeline may have given a mirror a change that this replay has not seen.
    pub async fn check_alone(&self, topology: &Topology, sink: usize) -> Result<()> {
        let Some(ends) = self.omissions.replaced.get(&sink).and_then(|replaced| replaced.alone_since.as_ref()) else {
            return Ok(());
        };
        let (name, group) = (&topology.plan.nodes[sink].name, cut::live_group(&topology.plan, sink).id);
        let is_running = !topology.kafka.admin()?.members(&group).await?.is_empty();
        let live = live_records(topology, sink).await?;
        let has_passed = |(partition, end): (_, &i64)| {
            live.get(partition).and_then(|record| record.sinks.get(name)).is_some_and(|own| own.next > *end)
        };
        if is_running || ends.iter().any(has_passed) {
            return Err(Error::halt(format_args!(
                "`{name}` mirrors changes, and a replayed one could undo what the pipeline writes meanwhile. Stop the pipeline \
                 until the replay has ended, or replay to the others with `--sink`. A process that was killed counts until \
                 its session times out"
            )));
        }
        Ok(())
    }

    pub fn is_superseded(&self, sink: usize, partition: i32, offset: i64) -> bool {
        self.superseded.contains(&(sink, partition, offset))
    }
}

/// Only clocks say which of two partitions' letters is the later. So one that has been replayed supersedes none in
/// another partition, which may be all that is left of it.
fn superseded(mut entries: Vec<Entry>) -> BTreeSet<(usize, i32, i64)> {
    entries.sort_unstable();
    let mut superseded = BTreeSet::new();
    for of_row in entries.chunk_by(|one, next| one.row == next.row).filter(|of_row| of_row.len() > 1) {
        let (mut later_waits, mut later_in) = (false, BTreeSet::new());
        for Entry { row: (sink, ..), partition, offset, waits, .. } in of_row.iter().rev() {
            if !later_in.insert(partition) || later_waits {
                superseded.insert((*sink, *partition, *offset));
            }
            later_waits |= waits;
        }
    }
    superseded
}

/// What the group in which the pipeline itself runs a sink says, of the spout's topics.
async fn live_records(Topology { plan, kafka, .. }: &Topology, sink: usize) -> Result<GroupMetadata> {
    let partitions = kafka.topics(&plan.live_subscription).await?.partitions();
    cut::live_group(plan, sink).remembered(&**kafka, &partitions).await
}

/// An earlier record that the sink has still to write would replace a replayed row.
async fn await_sink(topology: &Topology, sink: usize, letters: &BTreeSet<RecordId>) -> Result<()> {
    let (name, deadline) = (&topology.plan.nodes[sink].name, Instant::now() + CATCHING_UP);
    loop {
        let live = live_records(topology, sink).await?;
        let is_ahead = |letter: &&RecordId| {
            live.get(&letter.partition)
                .and_then(|record| record.sinks.get(name))
                .is_some_and(|own| own.next < letter.offset)
        };
        match letters.iter().find(is_ahead) {
            None => return Ok(()),
            Some(RecordId { partition, offset, .. }) if Instant::now() > deadline => {
                return Err(Error::halt(format_args!(
                    "`{name}` has not come to offset {offset} of {partition}, which has a letter, and the records before that \
                     would replace replayed rows. Run the pipeline until that sink has caught up, or replay to the others with `--sink`"
                )));
            }
            Some(_) => sleep(Duration::from_millis(500)).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use landfall_core::record::Partition;

    use super::*;

    /// Each letter is its record's offset, its time, its partition and whether it waits. Its offset is its index.
    fn skipped(letters: &[(i64, i64, i32, bool)]) -> Vec<i64> {
        let entries = (0..).zip(letters).map(|(offset, &(record, time, partition, waits))| {
            let id = RecordId { offset: record, timestamp: None, partition: Partition::new("t", 0) };
            Entry { row: (1, id, Parts::new()), time, partition, offset, waits }
        });
        superseded(entries.collect()).into_iter().map(|(.., offset)| offset).collect()
    }

    #[test]
    fn only_the_last_letter_about_a_row_is_taken() {
        assert_eq!(skipped(&[(7, 1, 0, true), (8, 1, 0, true), (7, 1, 0, true), (7, 2, 0, true)]), [0, 2]);
        assert_eq!(skipped(&[(7, 5, 0, true), (7, 4, 1, true)]), [1]);
        assert_eq!(skipped(&[(7, 1, 0, false), (7, 2, 0, false)]), [0]);
    }

    #[test]
    fn a_letter_that_a_slow_clock_made_of_a_replayed_one_is_taken() {
        assert_eq!(skipped(&[(7, 5, 0, false), (7, 4, 1, true)]), [0; 0]);
    }
}
