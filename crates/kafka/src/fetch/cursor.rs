//! Where the fetching of one partition stands, and what each answer of a broker means for it. No I/O.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use landfall_core::error::{Error, Result};
use landfall_core::record::Partition;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::answers::{Address, EpochEnd, Log, Metadata, NO_EPOCH};
use super::batches::LogSlice;
use crate::settings::TIMEOUT;

/// The pause after a failure. Where brokers know no topic ids, it gives the caller time to notice a topic that
/// was deleted and made again, so it must outlast the caller's `TOPICS_TRUSTED_FOR`.
const BACKOFF: Duration = Duration::from_millis(500);
/// Then the leader is asked again, since a replica that has fallen behind does not say so.
const REPLICA_LEASE: Duration = Duration::from_secs(30);

pub struct Cursor {
    pub partition: Partition,
    pub place: EpochOffset,
    pub leader: Option<Address>,
    /// A nearer broker that the leader has named, and since when.
    replica: Option<(Address, Instant)>,
    /// Whether a broker is being asked about it.
    is_busy: bool,
    /// Those with the lowest come first in a fetch.
    pub turn: u64,
    /// The highest that any broker has told of.
    leader_epoch: i32,
    /// The epoch of the last leader known to have all that was fetched.
    validated_epoch: i32,
    /// When the present run of failures began, and when the last of them was.
    failures: Option<(Instant, Instant)>,
}

/// An offset, and which history of the partition it belongs to.
#[derive(Clone, Copy)]
pub struct EpochOffset {
    pub offset: i64,
    /// Of the leader that wrote the batch before it.
    pub epoch: i32,
    /// 0 if unknown.
    pub topic_id: u128,
}

impl EpochOffset {
    pub fn at(offset: i64) -> Self {
        Self { offset, epoch: NO_EPOCH, topic_id: 0 }
    }
}

/// A cursor as it was when a broker was asked.
pub struct FetchPosition {
    pub partition: Partition,
    pub topic_id: u128,
    pub offset: i64,
    pub last_epoch: i32,
    pub leader_epoch: i32,
    pub is_at_replica: bool,
}

/// Why a partition cannot be read on.
#[derive(Debug)]
pub enum Stop {
    /// Also for a topic that was made again.
    OutOfRange,
    /// The leader has lost the records from this offset on, if it knows which.
    Truncated(Option<i64>),
    Failed(Error),
}

impl Cursor {
    pub fn new(partition: Partition, place: EpochOffset) -> Self {
        let (leader_epoch, validated_epoch) = (NO_EPOCH, NO_EPOCH);
        Self {
            partition,
            place,
            leader: None,
            replica: None,
            is_busy: false,
            turn: 0,
            leader_epoch,
            validated_epoch,
            failures: None,
        }
    }

    /// When it may be asked about again, if it has failed.
    pub fn rests_until(&self) -> Option<Instant> {
        self.failures.map(|(_, last)| last + BACKOFF)
    }

    pub fn is_ready(&self, now: Instant) -> bool {
        !self.is_busy && self.rests_until().is_none_or(|until| until <= now)
    }

    /// A fetch names the leader's epoch, and is refused after an election. So none gets past this.
    pub fn needs_validation(&self) -> bool {
        self.place.epoch != NO_EPOCH && self.leader_epoch != self.validated_epoch
    }

    /// Whom to ask. Only the leader can validate.
    pub fn source(&self, now: Instant) -> Option<&Address> {
        let replica =
            self.replica.as_ref().filter(|(_, since)| now - *since < REPLICA_LEASE && !self.needs_validation());
        replica.map(|(address, _)| address).or(self.leader.as_ref())
    }

    /// With `None`, from the leader again.
    pub fn read_from(&mut self, replica: Option<Address>, now: Instant) {
        (self.is_busy, self.replica) = (false, replica.map(|address| (address, now)));
    }

    pub fn want(&mut self, now: Instant) -> FetchPosition {
        self.is_busy = true;
        let EpochOffset { offset, epoch, topic_id } = self.place;
        FetchPosition {
            partition: self.partition.clone(),
            topic_id,
            offset,
            last_epoch: epoch,
            leader_epoch: self.leader_epoch,
            is_at_replica: self.source(now) != self.leader.as_ref(),
        }
    }

    /// Has the leader looked for again, unless that has gone on for too long.
    pub fn fail(&mut self, cause: &Error, now: Instant) -> Result<(), Stop> {
        // A reader that nobody has polled has not been trying meanwhile.
        let first = self.failures.filter(|&(_, last)| now - last < 3 * TIMEOUT).map_or(now, |(first, _)| first);
        (self.leader, self.replica, self.failures) = (None, None, Some((first, now)));
        if now - first < TIMEOUT { Ok(()) } else { Err(Stop::Failed(cause.clone())) }
    }

    fn refused(&mut self, error: ResponseError, now: Instant) -> Result<(), Stop> {
        // In librdkafka's words, like the errors of the other clients.
        let code = RDKafkaRespErr::try_from(i32::from(error.code())).map(RDKafkaErrorCode::from);
        let cause = code.map_or_else(|_| Error::outage(error), Error::outage);
        match error {
            ResponseError::OffsetOutOfRange => Err(Stop::OutOfRange),
            _ if error.is_retriable() => self.fail(&cause, now),
            _ => Err(Stop::Failed(cause)),
        }
    }

    pub fn located(&mut self, metadata: &Metadata, now: Instant) -> Result<(), Stop> {
        let topic = metadata.topics.iter().find(|topic| topic.name == *self.partition.topic);
        let error = match topic.map(|topic| (topic, ResponseError::try_from_code(topic.error))) {
            None => ResponseError::UnknownTopicOrPartition,
            Some((_, Some(error))) => error,
            Some((topic, None)) => {
                if self.place.topic_id == 0 {
                    self.place.topic_id = topic.id;
                } else if topic.id != 0 && topic.id != self.place.topic_id {
                    return Err(Stop::OutOfRange);
                }
                // A broker may lag behind the others, and name a leader of the past.
                let is_current = |epoch: i32| epoch == NO_EPOCH || epoch >= self.leader_epoch;
                let entry = topic.partitions.iter().find(|entry| entry.number == self.partition.number);
                if let Some(entry) = entry.filter(|entry| is_current(entry.epoch))
                    && let Some(leader) = metadata.brokers.get(&entry.broker)
                {
                    self.leader = Some(leader.clone());
                    self.leader_epoch = self.leader_epoch.max(entry.epoch);
                    return Ok(());
                }
                ResponseError::LeaderNotAvailable
            }
        };
        // A leader that is known has the last word.
        if self.leader.is_some() { Ok(()) } else { self.refused(error, now) }
    }

    pub fn validated(&mut self, want: &FetchPosition, end: Result<EpochEnd>, now: Instant) -> Result<(), Stop> {
        self.is_busy = false;
        let end = match end {
            Ok(end) => end,
            Err(cause) => return self.fail(&cause, now),
        };
        if let Some(error) = ResponseError::try_from_code(end.error) {
            return self.refused(error, now);
        } else if end.offset < want.offset {
            return Err(Stop::Truncated(Some(end.offset).filter(|&offset| offset >= 0)));
        }
        // The new leader names its own replica. The reader may have closed its connection to the last one meanwhile.
        (self.validated_epoch, self.replica) = (want.leader_epoch, None);
        Ok(())
    }

    /// The cursor moves to the end of the slice at once, so that the next fetch need not wait until that is read.
    pub fn fetched(&mut self, want: &FetchPosition, log: Result<Log>, now: Instant) -> Result<Option<LogSlice>, Stop> {
        self.is_busy = false;
        let log = match log {
            Ok(log) => log,
            Err(cause) => return self.fail(&cause, now).map(|()| None),
        };
        if let Some(error) = ResponseError::try_from_code(log.error) {
            return self.refused(error, now).map(|()| None);
        }
        (self.validated_epoch, self.failures) = (want.leader_epoch, None);
        // However far the log goes on, since an answer is also empty when it has no room left.
        if log.batches.is_empty() {
            return Ok(None);
        }
        let slice = LogSlice::new(log.batches, want.offset, log.high_watermark, log.aborted);
        if let Some((offset, epoch)) = slice.reach() {
            self.place = EpochOffset { offset, epoch, ..self.place };
        }
        Ok(Some(slice))
    }
}

#[cfg(test)]
mod tests {
    use super::super::answers::{Leadership, TopicMetadata};
    use super::*;

    fn metadata(id: u128, broker: i32, epoch: i32) -> Metadata {
        let partitions = vec![Leadership { number: 0, broker, epoch }];
        let brokers = [1, 2].map(|id| (id, Address { host: format!("broker{id}"), port: 1 })).into();
        Metadata { brokers, topics: vec![TopicMetadata { error: 0, name: "t".into(), id, partitions }] }
    }

    fn log(error: i16) -> Result<Log> {
        Ok(Log { error, high_watermark: 900, stable_end: 900, ..Log::default() })
    }

    /// At offset 100 of topic 7, whose leader is broker 1 in epoch 3.
    fn cursor(now: Instant) -> Cursor {
        let mut cursor = Cursor::new(Partition::new("t", 0), EpochOffset { offset: 100, epoch: 3, topic_id: 7 });
        cursor.located(&metadata(7, 1, 3), now).unwrap();
        let want = cursor.want(now);
        cursor.validated(&want, Ok(EpochEnd { error: 0, offset: 100 }), now).unwrap();
        cursor
    }

    #[test]
    fn a_new_leader_must_have_all_that_was_fetched() {
        let now = Instant::now();
        for (offset, verdict) in [(100, "Ok(())"), (99, "Err(Truncated(Some(99)))"), (-1, "Err(Truncated(None))")] {
            let mut cursor = cursor(now);
            assert!(!cursor.needs_validation());
            // The old leader's answer is still on its way when the new one becomes known.
            let old = cursor.want(now);
            cursor.located(&metadata(7, 2, 4), now).unwrap();
            cursor.fetched(&old, log(0), now).unwrap();
            assert!(cursor.needs_validation());
            let want = cursor.want(now);
            assert_eq!(format!("{:?}", cursor.validated(&want, Ok(EpochEnd { error: 0, offset }), now)), verdict);
            assert_eq!(cursor.needs_validation(), offset < 100);
        }
    }

    #[test]
    fn an_election_ends_the_reading_from_a_replica() {
        let now = Instant::now();
        let mut cursor = cursor(now);
        cursor.read_from(metadata(7, 1, 3).brokers.remove(&2), now);
        assert_eq!(cursor.source(now).unwrap().host, "broker2");
        cursor.located(&metadata(7, 1, 4), now).unwrap();
        let want = cursor.want(now);
        cursor.validated(&want, Ok(EpochEnd { error: 0, offset: 100 }), now).unwrap();
        assert_eq!(cursor.source(now).unwrap().host, "broker1");
    }

    #[test]
    fn a_leader_of_the_past_is_ignored_and_another_topic_is_not_read() {
        let now = Instant::now();
        let mut cursor = cursor(now);
        cursor.located(&metadata(7, 2, 2), now).unwrap();
        assert_eq!(cursor.leader.as_ref().unwrap().host, "broker1");
        assert!(matches!(cursor.located(&metadata(8, 1, 0), now), Err(Stop::OutOfRange)));
    }

    #[test]
    fn an_empty_answer_moves_nothing_and_ends_a_run_of_failures() {
        let (now, not_leader) = (Instant::now(), ResponseError::NotLeaderOrFollower.code());
        let mut cursor = cursor(now);
        let want = cursor.want(now);
        let mut fetch = |error: i16, after: u32| cursor.fetched(&want, log(error), now + after * TIMEOUT).is_ok();
        let goes_on = [fetch(not_leader, 0), fetch(0, 1), fetch(not_leader, 2), fetch(not_leader, 3)];
        assert_eq!(goes_on, [true, true, true, false]);
        assert_eq!(cursor.place.offset, 100);
    }
}
