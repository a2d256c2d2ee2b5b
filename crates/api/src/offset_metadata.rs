//! What a stage keeps in the metadata of each partition's committed offset.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;

use landfall_core::error::{Locate, Result};
use landfall_core::record::{Partition, Position, Totals};
use serde::{Deserialize, Serialize};

use crate::kafka::{Commit, Commits};
use crate::topic_id;
use crate::versioned::{parse_versioned, to_json};

const FORMAT: u32 = 2;

pub type GroupMetadata = BTreeMap<Partition, OffsetMetadata>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetMetadata {
    /// The group's offset while the record lists no sink.
    pub offset: i64,
    /// When the stage first ran, and how many partitions the topic had then. Topics and partitions
    /// that come later must be read whole, even with `start = "latest"`.
    pub founded_at: i64,
    pub founding_partitions: i32,
    /// No owner of this partition has used a later fencing timestamp.
    pub stamp: i64,
    /// Whether its last owner named its Kafka transactions after this partition, and may have left one open.
    pub leads: bool,
    /// Those under which the dead letters have come as far as they have.
    pub checks: u32,
    pub sinks: BTreeMap<String, Position>,
    /// For each sink: where the stage's own dead letters stood when it joined. Earlier ones do not name it.
    pub joined: BTreeMap<String, i64>,
    /// Sinks in stages of their own, with the group's offset when each was added.
    pub isolated: BTreeMap<String, i64>,
    /// For each sink that has opened: a checksum of its output.
    pub outputs: BTreeMap<String, NonZeroU16>,
    /// For the sinks that have any.
    pub stops: BTreeMap<String, Vec<Stop>>,
}

/// Why a sink that mirrors changes cannot just go on in a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The topic has gained this partition, so its keys may have changes waiting in others. With the time of its first row.
    Added(Option<i64>),
    /// At this offset, a key was found to have come from two partitions.
    Crossed(i64),
    /// One of the topic's tables gets none of the changes after this record.
    Truncated { table: String, offset: i64, time: Option<i64> },
}

impl Stop {
    /// If it stops only that.
    pub fn table(&self) -> Option<&str> {
        if let Self::Truncated { table, .. } = self { Some(table) } else { None }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    landfall: u32,
    founded: (i64, i32),
    stamp: i64,
    leads: bool,
    checks: u32,
    sinks: BTreeMap<String, StoredPosition>,
    isolated: BTreeMap<String, i64>,
    /// In the order of `sinks`, with 0 for none. Format 1 lacks it.
    #[serde(default)]
    outputs: Vec<u16>,
    /// Each with the place of its sink in `sinks`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stops: Vec<(usize, Vec<Stop>)>,
}

/// Without names, because Kafka allows 4 KiB for all of them. An empty topic id repeats the one before.
#[derive(Serialize, Deserialize)]
struct StoredPosition(
    i64,
    Arc<str>,
    i64,
    i64,
    i64,
    Totals,
    u32,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<i64>,
);

impl OffsetMetadata {
    /// What Kafka's default limit on metadata holds with offsets and totals in the trillions.
    pub const MAX_ENTRIES: usize = 19;
    pub const MAX_SINK_NAME: usize = 32;

    /// The records among a group's commits. Other programs' metadata, such as Storm's, is passed over.
    pub fn read_all(commits: &Commits) -> Result<GroupMetadata> {
        let ours = commits.iter().filter(|(_, commit)| commit.metadata.starts_with(r#"{"landfall":"#));
        let read = |(partition, commit): (&Partition, &Commit)| {
            let record = Self::read(commit).at(format_args!("the consumer group's metadata for {partition}"))?;
            Ok((partition.clone(), record))
        };
        ours.map(read).collect()
    }

    fn read(commit: &Commit) -> Result<Self> {
        let Stored {
            founded: (founded_at, founding_partitions),
            stamp,
            leads,
            checks,
            sinks,
            isolated,
            outputs,
            stops,
            ..
        } = parse_versioned(commit.metadata.as_bytes(), FORMAT)?;
        let joined = sinks.iter().filter_map(|(name, stored)| Some((name.clone(), stored.7?))).collect();
        let outputs = sinks
            .keys()
            .zip(outputs)
            .filter_map(|(name, output)| Some((name.clone(), NonZeroU16::new(output)?)))
            .collect();
        let stops =
            stops.into_iter().filter_map(|(sink, stops)| Some((sinks.keys().nth(sink)?.clone(), stops))).collect();
        let mut last_id = Arc::default();
        let sinks = sinks.into_iter().map(
            |(name, StoredPosition(next, topic_id, start, started_at, committed_at, totals, rewinds, _))| {
                if !topic_id.is_empty() {
                    last_id = topic_id;
                }
                (name, Position { next, topic_id: last_id.clone(), start, started_at, committed_at, totals, rewinds })
            },
        );
        Ok(Self {
            offset: commit.offset,
            founded_at,
            founding_partitions,
            stamp,
            leads,
            checks,
            sinks: sinks.collect(),
            joined,
            isolated,
            outputs,
            stops,
        })
    }

    pub fn write_all(records: &GroupMetadata) -> Result<Commits> {
        records.iter().map(|(partition, record)| Ok((partition.clone(), record.write()?))).collect()
    }

    fn write(&self) -> Result<Commit> {
        let mut last_id = Arc::default();
        let sinks = self.sinks.clone().into_iter().map(|(name, position)| {
            let Position { next, topic_id, start, started_at, committed_at, totals, rewinds } = position;
            let joined = self.joined.get(&name).copied();
            let is_repeat = std::mem::replace(&mut last_id, topic_id.clone()) == topic_id;
            let topic_id = if is_repeat { Arc::default() } else { topic_id };
            (name, StoredPosition(next, topic_id, start, started_at, committed_at, totals, rewinds, joined))
        });
        let stored = Stored {
            landfall: FORMAT,
            founded: (self.founded_at, self.founding_partitions),
            stamp: self.stamp,
            leads: self.leads,
            checks: self.checks,
            sinks: sinks.collect(),
            isolated: self.isolated.clone(),
            outputs: self.sinks.keys().map(|name| self.outputs.get(name).map_or(0, |output| output.get())).collect(),
            stops: (0..)
                .zip(self.sinks.keys())
                .filter_map(|(sink, name)| Some((sink, self.stops.get(name)?.clone())))
                .collect(),
        };
        Ok(Commit { offset: self.lowest(), metadata: to_json(&stored)? })
    }

    /// Returns false, and changes nothing, if a further table would leave too little of Kafka's default limit for the numbers to grow.
    pub fn edit_stops(&mut self, sink: &str, edit: impl FnOnce(&mut Vec<Stop>)) -> bool {
        let mut edited = self.clone();
        edit(edited.stops.entry(sink.to_owned()).or_default());
        edited.stops.retain(|_, stops| !stops.is_empty());
        let tables = |record: &Self| record.stops.values().flatten().filter_map(Stop::table).count();
        let fits = tables(&edited) <= tables(self)
            || edited.write().is_ok_and(|commit| commit.metadata.len() + 64 * self.sinks.len() <= 4096);
        if fits {
            *self = edited;
        }
        fits
    }

    /// Gives the topic's id to the positions from before it had one.
    pub fn adopt_topic_id(&mut self, id: &Arc<str>) {
        self.sinks.values_mut().for_each(|position| topic_id::adopt(&mut position.topic_id, id));
    }

    /// Whether it says anything else than `other`, apart from when the sinks last committed.
    pub fn differs_from(&self, other: &Self) -> bool {
        let untimed = |record: &Self| {
            let mut record = record.clone();
            record.sinks.values_mut().for_each(|position| position.committed_at = 0);
            record
        };
        self != other && untimed(self) != untimed(other)
    }

    /// The group's offset: that of the slowest sink, so that lag monitors tell the truth.
    pub fn lowest(&self) -> i64 {
        self.sinks.values().map(|position| position.next).min().unwrap_or(self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(metadata: &str) -> Result<GroupMetadata> {
        OffsetMetadata::read_all(&[(Partition::new("t", 0), Commit { offset: 7, metadata: metadata.into() })].into())
    }

    #[test]
    fn format_1_opens() {
        let json = include_str!("../../../tests/data/formats/1/group.json");
        let records = read(json).unwrap();
        let record = &records[&Partition::new("t", 0)];
        assert_eq!((record.founded_at, record.founding_partitions, record.checks), (1798228655589, 1, 1378731346));
        assert_eq!((record.sinks.len(), record.joined["files"], record.isolated["own"]), (11, 0, 0));
        let files = Position {
            next: 6,
            committed_at: 1798228721294,
            totals: Totals { read: 6, added: 1, rejected: 2, written: 5, ..Totals::default() },
            ..Position::starting(0, "b7yL4QC3SSmxy0-BfWEa_g".into(), 1798228655589)
        };
        assert_eq!(record.sinks["files"], files);
        assert!(record.outputs.is_empty());
        assert_eq!(
            OffsetMetadata::read_all(&OffsetMetadata::write_all(&records).unwrap()).unwrap()[&Partition::new("t", 0)]
                .sinks,
            record.sinks
        );
    }

    #[test]
    fn format_2_opens_and_is_written_alike() {
        let json = include_str!("../../../tests/data/formats/2/group.json");
        let records = read(json).unwrap();
        let record = &records[&Partition::new("t", 0)];
        assert_eq!((record.sinks["tables"].next, &*record.sinks["tables"].topic_id), (2, "q-yqFPrJR4K3GByjkF4tUA"));
        assert_eq!(record.outputs["tables"].get(), 15898);
        assert_eq!(OffsetMetadata::write_all(&records).unwrap().pop_first().unwrap().1.metadata, json);
    }

    #[test]
    fn foreign_metadata_is_ignored_and_a_newer_format_refused() {
        for foreign in ["", r#"{"topologyId":"wc-1-17","taskId":4,"threadName":"main"}"#] {
            assert!(read(foreign).unwrap().is_empty());
        }
        assert!(read(r#"{"landfall":3}"#).unwrap_err().to_string().contains("newer landfall"));
    }

    #[test]
    fn the_most_sinks_fit_kafkas_limit() {
        let big = 9_999_999_999_999;
        let totals = [big as u64, big as u64, big as u64, 999_999, big as u64, 0, 0, 0].into();
        let position = Position { totals, ..Position::starting(big, "A".repeat(22).into(), big) };
        let name = |index: usize| format!("{}{index:032}", ["", "dead_letters."][index % 2]);
        let sinks = (0..OffsetMetadata::MAX_ENTRIES).map(|index| (name(index), position.clone())).collect();
        let record = OffsetMetadata {
            offset: 0,
            founded_at: big,
            founding_partitions: 1000,
            stamp: big,
            leads: false,
            checks: u32::MAX,
            sinks,
            joined: (0..OffsetMetadata::MAX_ENTRIES).step_by(2).map(|index| (name(index), big)).collect(),
            isolated: BTreeMap::new(),
            outputs: (0..OffsetMetadata::MAX_ENTRIES).step_by(2).map(|index| (name(index), NonZeroU16::MAX)).collect(),
            stops: (0..OffsetMetadata::MAX_ENTRIES)
                .step_by(2)
                .map(|index| (name(index), vec![Stop::Crossed(big)]))
                .collect(),
        };
        let commit = record.write().unwrap();
        assert!(commit.metadata.len() <= 4096, "{}", commit.metadata.len());
        assert_eq!(OffsetMetadata::read(&commit).unwrap().stops, record.stops);
    }
}
