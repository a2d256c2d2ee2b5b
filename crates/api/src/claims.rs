//! The compare-and-set rules, as pure decisions over what a store holds.
//!
//! Opening a sink stores a fresh owner for its partitions, and a commit succeeds only if the store
//! still names that owner for all of them. That alone stops a zombie.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Partition, Position, Positions, Totals};
use landfall_core::token;
use serde::{Deserialize, Serialize};

use crate::task_name::{TaskName, remedy};
use crate::topic_id;

/// One opening of one sink by one worker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner(Arc<str>);

impl Owner {
    pub fn fresh() -> Self {
        Self(token::fresh().into())
    }

    /// The owner of a file or a transaction whose name was made by `name`.
    pub fn of(name: &str) -> Self {
        Self(name.split('-').next().unwrap_or_default().into())
    }

    pub fn name(&self, suffix: impl fmt::Display) -> String {
        format!("{}-{suffix}", self.0)
    }
}

#[derive(Clone, Debug)]
pub struct Claim {
    /// For messages.
    pub sink: String,
    pub owner: Owner,
    /// The partitions claimed, with the positions that the consumer group has for this sink.
    pub copy: Positions,
    pub trust: Trust,
}

impl Claim {
    /// The first partition, which the owner's Kafka transactions are named after.
    pub fn lead(&self) -> Result<&Partition> {
        self.copy.keys().next().ok_or_else(Error::fenced)
    }
}

/// Whom to believe when a store and the group's copy do not share a history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The store, if it is older than the group's records, which have then expired. But not if there
    /// are `storeless` sinks, whose positions were lost with them.
    Store { group_founded_at: i64, storeless: Vec<String> },
    /// The group, whose positions are those of a sink with many parts. A part's store moves only with the part's own
    /// rows, and matters where it is ahead.
    Group { founded_at: i64 },
    /// A person has chosen these positions.
    Claim,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims(BTreeMap<Partition, Held>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Held {
    owner: Option<Owner>,
    position: Position,
}

impl Claims {
    /// Takes the partitions, and returns where to go on. An owner that loses one loses all.
    pub fn claim(&mut self, claim: &Claim) -> Result<Positions> {
        let mut positions = Positions::new();
        for (partition, copy) in &claim.copy {
            let stored = self.0.get(partition).map(|held| &held.position);
            let position = reconcile(partition, stored, copy, claim).at(partition)?;
            positions.insert(partition.clone(), position);
        }
        let deposed: BTreeSet<Owner> =
            positions.keys().filter_map(|partition| self.0.get(partition)?.owner.clone()).collect();
        self.depose(&deposed);
        self.hold(&claim.owner, &positions);
        Ok(positions)
    }

    /// The topics in which some partition has an owner.
    pub fn owned_topics(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, held)| held.owner.is_some()).map(|(partition, _)| &*partition.topic)
    }

    /// Deposes the owners of a topic that is no longer read, which no claim would do. Its positions stay.
    pub fn release(&mut self, topic: &str) {
        let of_topic = self.0.iter().filter(|(partition, _)| *partition.topic == *topic);
        self.depose(&BTreeSet::from_iter(of_topic.filter_map(|(_, held)| held.owner.clone())));
    }

    fn depose(&mut self, owners: &BTreeSet<Owner>) {
        for held in self.0.values_mut() {
            held.owner.take_if(|owner| owners.contains(owner));
        }
    }

    pub fn advance(&mut self, owner: &Owner, positions: &Positions) -> Result<()> {
        if !self.is_live(owner) {
            return Err(Error::fenced());
        }
        self.hold(owner, positions);
        Ok(())
    }

    fn hold(&mut self, owner: &Owner, positions: &Positions) {
        for (partition, position) in positions {
            self.0.insert(partition.clone(), Held { owner: Some(owner.clone()), position: position.clone() });
        }
    }

    /// Whether a person has moved the sink in one of the claim's partitions since it was last claimed.
    pub fn were_moved(&self, claim: &Claim) -> bool {
        let was_moved = |(partition, copy): (&Partition, &Position)| {
            self.0.get(partition).is_some_and(|held| held.position.started_at < copy.started_at)
        };
        claim.copy.iter().any(was_moved)
    }

    /// An owner that has claimed and is no longer live can never commit again.
    pub fn is_live(&self, owner: &Owner) -> bool {
        self.0.values().any(|held| held.owner.as_ref() == Some(owner))
    }

    pub fn positions(&self) -> Positions {
        self.0.iter().map(|(partition, held)| (partition.clone(), held.position.clone())).collect()
    }
}

/// The position to go on from, or why a person must choose it.
fn reconcile(partition: &Partition, stored: Option<&Position>, copy: &Position, claim: &Claim) -> Result<Position> {
    let set = |options: &str| remedy(TaskName::of(&claim.sink).sink(), options);
    let (group_founded_at, storeless) = match &claim.trust {
        Trust::Store { group_founded_at, storeless } => (group_founded_at, storeless),
        Trust::Group { founded_at } => return follow(stored, copy, *founded_at),
        Trust::Claim => return Ok(copy.clone()),
    };
    match stored {
        None if copy.next == copy.start => Ok(copy.clone()),
        None => Err(Error::halt(format_args!(
            "the sink's own record of its position is gone, though the consumer group saw it reach offset {}. \
             If its output is gone too, write it again after {}; else go on after {}, which may repeat its last commits",
            copy.next,
            set("--to earliest"),
            set("--to group"),
        ))),
        Some(stored) if !topic_id::is_same(&stored.topic_id, &copy.topic_id) => Err(topic_recreated(&partition.topic)),
        Some(stored) if stored.outlived_group(Some(copy), *group_founded_at) => {
            if storeless.is_empty() {
                Ok(stored.clone())
            } else {
                Err(expired(&claim.sink, stored, storeless))
            }
        }
        Some(stored) if stored.started_at != copy.started_at => Err(Error::halt(format_args!(
            "the sink is new to the consumer group, which starts it at offset {}, but has a record of its own from \
             an earlier life, at offset {}. Choose between them with {} or {}",
            copy.next,
            stored.next,
            set("--to group"),
            set("--to store"),
        ))),
        Some(stored) if stored.rewinds > copy.rewinds => Ok(stored.clone()),
        Some(stored) if stored.rewinds < copy.rewinds => {
            Ok(Position { next: stored.next.min(copy.next), rewinds: copy.rewinds, ..stored.clone() })
        }
        Some(stored) if has_only_passed(stored, copy) => Ok(copy.clone()),
        Some(stored) if stored.next < copy.next => Err(Error::halt(format_args!(
            "the sink's own record says offset {}, but the consumer group saw it reach {}, as after a restore from a \
             backup. If its output went back too, go on after {}; else after {}",
            stored.next,
            copy.next,
            set("--to store"),
            set("--to group"),
        ))),
        Some(stored) => Ok(stored.clone()),
    }
}

/// Whether the group is ahead of the store only by records that gave no rows. A store need not hear of those.
fn has_only_passed(stored: &Position, copy: &Position) -> bool {
    (stored.started_at, stored.rewinds, stored.totals.written) == (copy.started_at, copy.rewinds, copy.totals.written)
        && stored.next < copy.next
}

/// Where a sink stands: as its store says, or else as the group's `copies` do.
pub fn standing(mut copies: Positions, mut stored: Positions) -> Positions {
    stored.retain(|partition, stored| !copies.get(partition).is_some_and(|copy| has_only_passed(stored, copy)));
    copies.extend(stored);
    copies
}

/// The position of one part of a sink that stands at `copy`. Its totals are of its own rows, apart from `repeated`.
fn follow(stored: Option<&Position>, copy: &Position, group_founded_at: i64) -> Result<Position> {
    let (totals, mut next) = (stored.map(|stored| stored.totals).unwrap_or_default(), copy.next);
    if let Some(stored) = stored.filter(|stored| topic_id::is_same(&stored.topic_id, &copy.topic_id)) {
        // A part may be ahead of its sink, and only a move back asks for repeats.
        let was_not_sent_back = stored.started_at < copy.started_at && stored.totals.repeated == copy.totals.repeated;
        if stored.started_at == copy.started_at || stored.started_at < group_founded_at || was_not_sent_back {
            next = next.max(stored.next);
        } else if stored.started_at > copy.started_at {
            // A person has moved the sink since this worker got its partitions.
            return Err(Error::fenced());
        }
    }
    Ok(Position { next, totals: Totals { repeated: copy.totals.repeated, ..totals }, ..copy.clone() })
}

/// `sink` has `stored` a position that its consumer group knows nothing of.
pub fn expired(sink: &str, stored: &Position, storeless: &[String]) -> Error {
    Error::halt(format_args!(
        "the consumer group's offsets have expired or were reset, while `{sink}` stands at offset {}. The sinks that \
         keep their positions only in the group have lost them. If they had come as far, run {}. If unsure, give an \
         earlier time to `--to` instead: HBase takes repeats without harm",
        stored.next,
        remedy(&storeless.join(" --sink "), &format!("--like {sink}")),
    ))
}

pub fn topic_recreated(topic: &str) -> Error {
    Error::halt(format_args!(
        "the topic {topic} was deleted and made again. Read the new one after `landfall offsets set FILE... --topic {topic} --to earliest`"
    ))
}

#[cfg(test)]
mod tests {
    use landfall_core::error::Kind;

    use super::*;

    fn at(next: i64) -> Position {
        Position { next, ..Position::starting(0, "id".into(), 1) }
    }

    fn claim(numbers: &[i32], copy: Position, trust: Trust) -> Claim {
        let copy = numbers.iter().map(|&number| (Partition::new("t", number), copy.clone())).collect();
        Claim { sink: "files".into(), owner: Owner::fresh(), copy, trust }
    }

    fn beside_hbase() -> Trust {
        Trust::Store { group_founded_at: 2, storeless: vec!["rows".into()] }
    }

    fn store_at(next: i64) -> Claims {
        let mut claims = Claims::default();
        claims.claim(&claim(&[0], at(next), Trust::Claim)).unwrap();
        claims
    }

    #[test]
    fn losing_one_partition_fences_an_owner_but_not_its_neighbour() {
        let mut claims = Claims::default();
        let [first, neighbour, second] = [&[0, 1][..], &[2], &[1]].map(|numbers| claim(numbers, at(0), beside_hbase()));
        for claim in [&first, &neighbour, &second] {
            claims.claim(claim).unwrap();
        }
        assert_eq!(claims.advance(&first.owner, &first.copy).unwrap_err().kind(), Kind::Fenced);
        assert!(claims.advance(&neighbour.owner, &neighbour.copy).is_ok());
        assert!(claims.advance(&second.owner, &second.copy).is_ok());
    }

    #[test]
    fn the_store_wins_over_a_lagging_or_expired_copy() {
        let expired = Position::starting(90, "id".into(), 2);
        for (copy, trust) in
            [(at(10), beside_hbase()), (expired, Trust::Store { group_founded_at: 2, storeless: Vec::new() })]
        {
            let positions = store_at(50).claim(&claim(&[0], copy, trust)).unwrap();
            assert_eq!(positions[&Partition::new("t", 0)], at(50));
        }
    }

    #[test]
    fn a_store_from_before_topics_had_ids_goes_on() {
        let mut old = Claims::default();
        old.claim(&claim(&[0], Position { topic_id: topic_id::MISSING.into(), ..at(50) }, Trust::Claim)).unwrap();
        for trust in [beside_hbase(), Trust::Group { founded_at: 1 }] {
            assert_eq!(old.clone().claim(&claim(&[0], at(10), trust)).unwrap()[&Partition::new("t", 0)].next, 50);
        }
    }

    #[test]
    fn a_part_that_is_ahead_repeats_its_rows_only_if_the_sink_was_moved_back() {
        for (repeated, next) in [(0, 50), (5, 10)] {
            let moved =
                Position { totals: Totals { repeated, ..Totals::default() }, ..Position::starting(10, "id".into(), 2) };
            let positions = store_at(50).claim(&claim(&[0], moved, Trust::Group { founded_at: 1 })).unwrap();
            assert_eq!(positions[&Partition::new("t", 0)].next, next);
        }
    }

    #[test]
    fn records_that_gave_no_rows_may_have_moved_the_group_alone() {
        let claim = claim(&[0], at(60), beside_hbase());
        assert_eq!(standing(claim.copy.clone(), store_at(50).positions()), claim.copy);
        assert_eq!(store_at(50).claim(&claim).unwrap(), claim.copy);
    }

    #[test]
    fn doubts_stop_the_claim_and_change_nothing() {
        let cases = [
            (Claims::default(), at(10), "is gone"),
            (
                store_at(50),
                Position { totals: Totals { written: 1, ..Totals::default() }, ..at(60) },
                "restore from a backup",
            ),
            (store_at(50), Position::starting(0, "other".into(), 2), "deleted and made again"),
            (store_at(50), Position::starting(0, "id".into(), 2), "expired"),
        ];
        for (mut claims, copy, cause) in cases {
            let before = claims.clone();
            let error = claims.claim(&claim(&[0], copy, beside_hbase())).unwrap_err();
            assert!(error.kind() == Kind::Halt && error.to_string().contains(cause), "{error}");
            assert_eq!(claims, before);
        }
    }
}
