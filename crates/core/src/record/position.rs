//! How far a sink has come in a partition. These types are part of every stored format.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The next offset of each partition.
pub type Offsets = BTreeMap<Partition, i64>;

pub type Positions = BTreeMap<Partition, Position>;

/// A Kafka partition, spelled `topic/number`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

impl Partition {
    pub fn new(topic: impl Into<Arc<str>>, number: i32) -> Self {
        let topic = topic.into();
        Self { topic, number }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.topic, self.number)
    }
}

impl FromStr for Partition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.rsplit_once('/')
            .and_then(|(topic, number)| Some(Self::new(topic, number.parse().ok()?)))
            .ok_or_else(|| format!("`{text}` is not a partition such as `events/0`"))
    }
}

impl TryFrom<String> for Partition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Partition> for String {
    fn from(partition: Partition) -> Self {
        partition.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The next offset that the sink needs.
    pub next: i64,
    /// Kafka's id of the topic, which tells a topic from a later one of the same name.
    pub topic_id: Arc<str>,
    /// The offset at which the sink started.
    pub start: i64,
    /// When the start was recorded, in Unix milliseconds. Two positions share a history only if
    /// they agree on this.
    pub started_at: i64,
    pub committed_at: i64,
    pub totals: Totals,
    /// How often the first release sent dead letters back because the checks had changed. Nothing raises it now, but a
    /// store that has seen fewer than its group still follows.
    pub rewinds: u32,
}

impl Position {
    pub fn starting(offset: i64, topic_id: Arc<str>, now: i64) -> Self {
        let totals = Totals::default();
        Self { next: offset, topic_id, start: offset, started_at: now, committed_at: now, totals, rewinds: 0 }
    }

    /// Whether the group, which has only `copy` or nothing, was founded after this position began, and so has lost it.
    pub fn outlived_group(&self, copy: Option<&Self>, group_founded_at: i64) -> bool {
        self.started_at < group_founded_at && copy.is_none_or(|copy| copy.started_at != self.started_at)
    }
}

/// What became of the records before a position. Each is counted where it happens, never derived
/// from the others, so that their balance means something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "[u64; 8]", from = "[u64; 8]")]
pub struct Totals {
    /// Records that Kafka delivered.
    pub read: u64,
    /// Further rows that bolts made of them.
    pub added: u64,
    pub filtered: u64,
    pub rejected: u64,
    pub written: u64,
    /// Offsets that Kafka had deleted before they were read.
    pub missed: u64,
    /// Offsets that the position was moved ahead by, and back by.
    pub skipped: u64,
    pub repeated: u64,
}

impl Totals {
    pub fn balanced(&self) -> bool {
        self.read + self.added == self.filtered + self.rejected + self.written
    }

    /// What was counted since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        let (left, right): ([u64; 8], [u64; 8]) = (self.into(), other.into());
        std::array::from_fn(|index| operation(left[index], right[index])).into()
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

// A bare array, because Kafka allows a partition's metadata only 4 KiB for all sinks.
impl From<Totals> for [u64; 8] {
    fn from(totals: Totals) -> Self {
        let Totals { read, added, filtered, rejected, written, missed, skipped, repeated } = totals;
        [read, added, filtered, rejected, written, missed, skipped, repeated]
    }
}

impl From<[u64; 8]> for Totals {
    fn from([read, added, filtered, rejected, written, missed, skipped, repeated]: [u64; 8]) -> Self {
        Self { read, added, filtered, rejected, written, missed, skipped, repeated }
    }
}
