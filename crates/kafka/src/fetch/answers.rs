//! What the fetcher needs of brokers' answers, in each version that it speaks.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::batches::Aborted;
use super::wire::Wire;

pub trait Answer: Sized {
    /// They reach back to Kafka 2.0, or to the first that has use for the request.
    const VERSIONS: RangeInclusive<i16>;

    fn read(wire: &mut Wire) -> Option<Self>;
}

/// Kafka's number for "no leader's epoch is known".
pub const NO_EPOCH: i32 = -1;

/// A broker's versions of each kind of request.
#[derive(Default)]
pub struct Versions(pub Vec<(i16, RangeInclusive<i16>)>);

impl Answer for Versions {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn read(wire: &mut Wire) -> Option<Self> {
        wire.i16().filter(|&error| error == 0)?;
        wire.structs(|wire| Some((wire.i16()?, wire.i16()?..=wire.i16()?))).map(Self)
    }
}

pub struct Handshake {
    pub error: i16,
    pub mechanisms: Vec<String>,
}

impl Answer for Handshake {
    const VERSIONS: RangeInclusive<i16> = 1..=1;

    fn read(wire: &mut Wire) -> Option<Self> {
        Some(Self { error: wire.i16()?, mechanisms: wire.structs(Wire::string)? })
    }
}

pub struct Challenge {
    pub error: i16,
    pub message: String,
    pub bytes: Bytes,
    /// 0 if the login lasts for ever.
    pub lifetime_ms: i64,
}

impl Answer for Challenge {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn read(wire: &mut Wire) -> Option<Self> {
        let (error, message, bytes) = (wire.i16()?, wire.string()?, wire.bytes()?);
        Some(Self { error, message, bytes, lifetime_ms: if wire.version >= 1 { wire.i64()? } else { 0 } })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

pub struct Metadata {
    pub brokers: BTreeMap<i32, Address>,
    pub topics: Vec<TopicMetadata>,
}

pub struct TopicMetadata {
    pub error: i16,
    pub name: String,
    /// 0 before Kafka 2.8.
    pub id: u128,
    pub partitions: Vec<Leadership>,
}

pub struct Leadership {
    pub number: i32,
    pub broker: i32,
    pub epoch: i32,
}

impl Answer for Metadata {
    const VERSIONS: RangeInclusive<i16> = 5..=12;

    fn read(wire: &mut Wire) -> Option<Self> {
        let _throttle = wire.i32()?;
        let brokers = wire.structs(|wire| {
            let (id, host, port, _rack) = (wire.i32()?, wire.string()?, wire.i32()?, wire.string()?);
            Some((id, Address { host, port: port.try_into().ok()? }))
        })?;
        let (_cluster, _controller) = (wire.string()?, wire.i32()?);
        let topics = wire.structs(|wire| {
            let (error, name) = (wire.i16()?, wire.string()?);
            let (id, _is_internal) = (if wire.version >= 10 { wire.uuid()? } else { 0 }, wire.take(1)?);
            let partitions = wire.structs(Leadership::read)?;
            let _rights = wire.take(if wire.version >= 8 { 4 } else { 0 })?;
            Some(TopicMetadata { error, name, id, partitions })
        })?;
        Some(Self { brokers: brokers.into_iter().collect(), topics })
    }
}

impl Leadership {
    fn read(wire: &mut Wire) -> Option<Self> {
        // An error comes with no leader, or is about a follower.
        let (_error, number, broker) = (wire.i16()?, wire.i32()?, wire.i32()?);
        let epoch = if wire.version >= 7 { wire.i32()? } else { NO_EPOCH };
        // The replicas: all, those in sync, and those offline.
        (0..3).try_for_each(|_| wire.skip_numbers())?;
        // Before Kafka 2.4, the epoch is stale while a partition is moved.
        Some(Self { number, broker, epoch: if wire.version >= 9 { epoch } else { NO_EPOCH } })
    }
}

/// An answer names a topic in one of these ways, by its version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum TopicKey {
    Name(Arc<str>),
    Id(u128),
}

pub struct PerPartition<T>(BTreeMap<(TopicKey, i32), T>);

impl<T> PerPartition<T> {
    fn read(wire: &mut Wire, by_id: bool, entry: fn(&mut Wire) -> Option<(i32, T)>) -> Option<Self> {
        let mut entries = BTreeMap::new();
        wire.structs(|wire| {
            let topic = if by_id { TopicKey::Id(wire.uuid()?) } else { TopicKey::Name(wire.string()?.into()) };
            entries.extend(wire.structs(entry)?.into_iter().map(|(number, entry)| ((topic.clone(), number), entry)));
            Some(())
        })?;
        Some(Self(entries))
    }

    pub fn remove(&mut self, topic: &Arc<str>, id: u128, number: i32) -> Option<T> {
        self.0.remove(&(TopicKey::Id(id), number)).or_else(|| self.0.remove(&(TopicKey::Name(topic.clone()), number)))
    }
}

pub struct Logs {
    pub throttle: Duration,
    pub error: i16,
    pub logs: PerPartition<Log>,
}

#[derive(Default)]
pub struct Log {
    pub error: i16,
    pub high_watermark: i64,
    pub stable_end: i64,
    pub aborted: Vec<Aborted>,
    /// The broker from which the leader wants it read.
    pub replica: Option<i32>,
    pub batches: Bytes,
}

impl Logs {
    pub const FIRST_WITH_IDS: i16 = 13;
}

impl Answer for Logs {
    const VERSIONS: RangeInclusive<i16> = 8..=13;

    fn read(wire: &mut Wire) -> Option<Self> {
        let (throttle_ms, error, _session) = (wire.i32()?, wire.i16()?, wire.i32()?);
        let by_id = wire.version >= Self::FIRST_WITH_IDS;
        let logs = PerPartition::read(wire, by_id, |wire| Some((wire.i32()?, Log::read(wire)?)))?;
        Some(Self { throttle: Duration::from_millis(throttle_ms.max(0) as u64), error, logs })
    }
}

impl Log {
    fn read(wire: &mut Wire) -> Option<Self> {
        let (error, high_watermark, stable_end, _start) = (wire.i16()?, wire.i64()?, wire.i64()?, wire.i64()?);
        let aborted = wire.structs(|wire| Some(Aborted { producer: wire.i64()?, first_offset: wire.i64()? }))?;
        let replica = Some(if wire.version >= 11 { wire.i32()? } else { -1 }).filter(|&id| id >= 0);
        Some(Self { error, high_watermark, stable_end, aborted, replica, batches: wire.bytes()? })
    }
}

/// Where earlier leaders' records end in the present leader's log.
pub struct EpochEnds(pub PerPartition<EpochEnd>);

pub struct EpochEnd {
    pub error: i16,
    /// -1 if the leader does not know the epoch.
    pub offset: i64,
}

impl Answer for EpochEnds {
    const VERSIONS: RangeInclusive<i16> = 2..=4;

    fn read(wire: &mut Wire) -> Option<Self> {
        let entry = |wire: &mut Wire| {
            let (error, number, _epoch, offset) = (wire.i16()?, wire.i32()?, wire.i32()?, wire.i64()?);
            Some((number, EpochEnd { error, offset }))
        };
        let _throttle = wire.i32()?;
        PerPartition::read(wire, false, entry).map(Self)
    }
}
