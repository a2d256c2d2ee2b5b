//! Keeps a fetch in flight at each leader, or at the nearer replica that it names, and hands out what arrives.
//!
//! All decisions are taken here, on the worker's thread. A reader that is not asked for records sends
//! nothing more, so it holds at most two answers of each broker.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use landfall_api::kafka::Fetched;
use landfall_core::error::{Error, Kind, Result};
use landfall_core::memory::LARGE;
use landfall_core::record::{Offsets, Partition};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Shared;
use super::answers::{Address, EpochEnds, Logs, Metadata, PerPartition};
use super::backlog::Backlog;
use super::broker_thread::{BrokerRequest, BrokerResponse, BrokerThread};
use super::cursor::{Cursor, EpochOffset, FetchPosition, Stop};
use super::pace::{Pace, Progress};

/// A leader that is cut off from its cluster does not know that it has been replaced, so others are asked.
const RELOCATE: Duration = Duration::from_secs(30);
const LONGEST_THROTTLE: Duration = Duration::from_secs(300);

pub struct Reading {
    shared: Arc<Shared>,
    cursors: BTreeMap<Partition, Cursor>,
    brokers: BTreeMap<Address, Broker>,
    reporter: UnboundedSender<(Address, BrokerResponse)>,
    responses: UnboundedReceiver<(Address, BrokerResponse)>,
    backlog: Backlog,
    /// By the brokers' ids.
    addresses: BTreeMap<i32, Address>,
    /// When a replica last failed. Leaders would send the reader straight back to it.
    replica_failed_at: Option<Instant>,
    /// When the leaders were last learnt.
    located_at: Option<Instant>,
    is_locating: bool,
    turns: u64,
    gather: Duration,
    /// What follows the backlog: a partition that is out of range, or an error. Nothing is fetched any more.
    ending: Option<Result<Partition>>,
}

struct Broker {
    broker_thread: BrokerThread,
    is_busy: bool,
    pace: Pace,
    /// Of the last two answers, the older first. The backlog borrows from them.
    buffers: [Bytes; 2],
}

impl Broker {
    fn is_ready(&self) -> bool {
        !self.is_busy && (self.buffers[0].is_empty() || self.buffers[0].is_unique())
    }

    /// Lets go of the buffers that a huge batch has grown, and says whether the backlog still borrows from one.
    fn holds_huge(&mut self, usual: usize) -> bool {
        let is_huge = |buffer: &Bytes| buffer.len() > LARGE.max(2 * usual);
        self.buffers
            .iter_mut()
            .filter(|buffer| is_huge(buffer) && buffer.is_unique())
            .for_each(|it| *it = Bytes::new());
        self.buffers.iter().any(is_huge)
    }
}

impl Reading {
    pub fn new(shared: Arc<Shared>, offsets: &Offsets) -> Self {
        let cursor = |(partition, &offset): (&Partition, &i64)| {
            (partition.clone(), Cursor::new(partition.clone(), shared.recall(partition, offset)))
        };
        let (reporter, responses) = unbounded_channel();
        Self {
            cursors: offsets.iter().map(cursor).collect(),
            brokers: BTreeMap::new(),
            reporter,
            responses,
            backlog: Backlog::new(shared.options.limit),
            addresses: BTreeMap::new(),
            replica_failed_at: None,
            located_at: None,
            is_locating: false,
            turns: 0,
            gather: shared.options.least_gather(),
            ending: None,
            shared,
        }
    }

    /// Where the batches that were handed out end.
    pub fn offsets(&self) -> Offsets {
        let offset = |cursor: &Cursor| self.backlog.start_of(&cursor.partition).unwrap_or(cursor.place.offset);
        self.cursors.values().map(|cursor| (cursor.partition.clone(), offset(cursor))).collect()
    }

    pub fn gather_for(&mut self, time: Duration) {
        self.gather = time.max(self.shared.options.least_gather());
    }

    /// As `Reader::next`. An error of the kind `Setup` names what the fetcher cannot do.
    pub async fn next(&mut self) -> Result<Fetched> {
        loop {
            while let Ok((address, response)) = self.responses.try_recv() {
                self.take(&address, response);
            }
            let batch = self.backlog.cut()?;
            // After the cut, which may have freed a buffer.
            let (now, usual) = (Instant::now(), self.shared.options.max_bytes as usize);
            let huge = self.brokers.values_mut().map(|broker| usize::from(broker.holds_huge(usual))).sum::<usize>();
            // A second large batch is not fetched before it is asked for.
            if self.ending.is_none() && batch.as_ref().is_none_or(|batch| huge == 0 && batch.memory_size() < LARGE) {
                self.ending = self.locate(now).and_then(|()| self.fetch(now)).err().map(Err);
            }
            if let Some(batch) = batch {
                return Ok(Fetched::Batch(Arc::new(batch)));
            } else if let Some(ending) = &self.ending {
                return ending.clone().map(Fetched::OutOfRange);
            }
            let rests = self.cursors.values().filter_map(Cursor::rests_until).filter(|&until| until > now);
            let response = tokio::time::timeout_at(rests.min().unwrap_or(now + RELOCATE).into(), self.responses.recv());
            if let Ok(Some((address, response))) = response.await {
                self.take(&address, response);
            }
        }
    }

    fn locate(&mut self, now: Instant) -> Result<()> {
        let is_due = self.located_at.is_none_or(|at| now - at > RELOCATE)
            || self.cursors.values().any(|cursor| cursor.leader.is_none() && cursor.is_ready(now));
        if is_due && !self.is_locating {
            let topics = BTreeSet::from_iter(self.cursors.keys().map(|partition| partition.topic.clone()));
            self.broker(self.shared.first_to_ask())?.broker_thread.send(BrokerRequest::Locate(topics))?;
            self.is_locating = true;
        }
        Ok(())
    }

    fn broker(&mut self, address: Address) -> Result<&mut Broker> {
        Ok(match self.brokers.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let broker_thread =
                    BrokerThread::open(new.key().clone(), self.shared.options.clone(), self.reporter.clone())?;
                new.insert(Broker {
                    broker_thread,
                    is_busy: false,
                    pace: Pace::at(Instant::now()),
                    buffers: Default::default(),
                })
            }
        })
    }

    fn fetch(&mut self, now: Instant) -> Result<()> {
        let max_bytes = self.shared.options.share_of(self.brokers.len());
        let names_rack = self.replica_failed_at.is_none_or(|at| now - at > RELOCATE);
        for (address, broker) in self.brokers.iter_mut().filter(|(_, broker)| broker.is_ready()) {
            let is_led = |cursor: &&mut Cursor| cursor.is_ready(now) && cursor.source(now) == Some(address);
            let (doubtful, mut sound): (Vec<_>, Vec<_>) =
                self.cursors.values_mut().filter(is_led).partition(|cursor| cursor.needs_validation());
            let wants = |cursors: Vec<&mut Cursor>| cursors.into_iter().map(|cursor| cursor.want(now)).collect();
            broker.broker_thread.send(if !doubtful.is_empty() {
                BrokerRequest::Validate(wants(doubtful))
            } else if !sound.is_empty() {
                sound.sort_by_key(|cursor| cursor.turn);
                let buffer = std::mem::take(&mut broker.buffers[0]);
                BrokerRequest::Fetch { wants: wants(sound), max_bytes, names_rack, pace: broker.pace, buffer }
            } else {
                continue;
            })?;
            broker.is_busy = true;
        }
        Ok(())
    }

    fn take(&mut self, address: &Address, response: BrokerResponse) {
        if self.ending.is_some() {
            return;
        }
        let now = Instant::now();
        self.ending = match response {
            BrokerResponse::Located(answer) => self.located(address, answer, now),
            BrokerResponse::Validated(wants, answer) => self.validated(address, &wants, answer, now),
            BrokerResponse::Fetched { wants, buffer, answer, asked_at } => {
                self.fetched(address, &wants, buffer, answer, asked_at, now)
            }
            BrokerResponse::Panicked => {
                Err(Ending::Error(Error::halt("internal error: a fetcher's thread has panicked")))
            }
        }
        .err()
        .map(|ending| self.end(ending));
    }

    fn located(&mut self, address: &Address, answer: Result<Metadata>, now: Instant) -> Result<(), Ending> {
        let answer = self.heed(address, answer)?;
        if let Ok(metadata) = &answer {
            self.shared.learn(metadata);
            self.addresses.clone_from(&metadata.brokers);
        }
        // Any question but the first is asked in doubt, which another broker may resolve.
        if self.located_at.replace(now).is_some() {
            self.shared.ask_last(address);
        }
        self.is_locating = false;
        for cursor in self.cursors.values_mut() {
            let outcome = match &answer {
                Ok(metadata) => cursor.located(metadata, now),
                Err(cause) if cursor.leader.is_none() => cursor.fail(cause, now),
                Err(_) => Ok(()),
            };
            outcome.map_err(Ending::of(&cursor.partition))?;
        }
        let sources = self.cursors.values().flat_map(|cursor| [cursor.leader.as_ref(), cursor.source(now)]);
        let sources = BTreeSet::from_iter(sources.flatten().cloned());
        self.brokers.retain(|address, broker| sources.contains(address) || !broker.is_ready());
        sources.into_iter().try_for_each(|source| self.broker(source).map(drop)).map_err(Ending::Error)
    }

    fn validated(
        &mut self,
        address: &Address,
        wants: &[FetchPosition],
        answer: Result<EpochEnds>,
        now: Instant,
    ) -> Result<(), Ending> {
        let mut answer = self.heed(address, answer)?;
        self.brokers.entry(address.clone()).and_modify(|broker| broker.is_busy = false);
        for want in wants {
            let Some(cursor) = self.cursors.get_mut(&want.partition) else { continue };
            let end = answer.as_mut().map_err(|error| error.clone()).and_then(|ends| entry(&mut ends.0, want));
            cursor.validated(want, end, now).map_err(Ending::of(&want.partition))?;
        }
        Ok(())
    }

    fn fetched(
        &mut self,
        address: &Address,
        wants: &[FetchPosition],
        buffer: Bytes,
        answer: Result<Logs>,
        asked_at: Instant,
        now: Instant,
    ) -> Result<(), Ending> {
        let mut answer = self.heed(address, answer)?;
        let throttle = answer.as_ref().map_or(Duration::ZERO, |logs| logs.throttle.min(LONGEST_THROTTLE));
        let (mut has_moved, mut is_behind, mut replicas) = (false, false, BTreeSet::new());
        for want in wants {
            let Some(cursor) = self.cursors.get_mut(&want.partition) else { continue };
            let log = match &mut answer {
                // A throttled answer leaves its partitions out.
                Ok(logs) if !throttle.is_zero() => Ok(entry(&mut logs.logs, want).unwrap_or_default()),
                Ok(logs) => entry(&mut logs.logs, want),
                Err(error) => Err(error.clone()),
            };
            let named = log.as_ref().ok().and_then(|log| log.replica).map(|id| self.addresses.get(&id));
            // A replica's word that an offset is out of range does not count either.
            if named == Some(None) || (want.is_at_replica && !log.as_ref().is_ok_and(|log| log.error == 0)) {
                self.replica_failed_at = Some(now);
                cursor.read_from(None, now);
                continue;
            } else if let Some(replica) = named.flatten().filter(|replica| *replica != address) {
                replicas.insert(replica.clone());
                cursor.read_from(Some(replica.clone()), now);
            }
            let stable_end = log.as_ref().map_or(0, |log| log.stable_end);
            let slice = cursor.fetched(want, log, now).map_err(Ending::of(&want.partition))?;
            // Also one that a full answer had no room for.
            is_behind |= cursor.place.offset < stable_end;
            let Some(slice) = slice else { continue };
            self.backlog.push(want.partition.clone(), cursor.place.offset, slice);
            self.turns += 1;
            cursor.turn = self.turns;
            has_moved |= cursor.place.offset > want.offset;
        }
        let progress = match (has_moved, is_behind) {
            (true, true) => Progress::Behind,
            (true, false) => Progress::Gathering(self.gather),
            (false, _) => Progress::Idle,
        };
        if !throttle.is_zero() {
            self.shared.throttled(address);
        }
        if let Some(broker) = self.brokers.get_mut(address) {
            (broker.is_busy, broker.pace) = (false, Pace::after(progress, throttle, asked_at, now));
            broker.buffers[0] = std::mem::replace(&mut broker.buffers[1], buffer);
        }
        replicas.into_iter().try_for_each(|replica| self.broker(replica).map(drop)).map_err(Ending::Error)
    }

    /// A broker's failure is its partitions' to deal with, unless the broker is beyond the fetcher.
    fn heed<T>(&self, address: &Address, answer: Result<T>) -> Result<Result<T>, Ending> {
        match answer {
            Err(error) if error.kind() == Kind::Setup => Err(Ending::Error(error)),
            Err(error) => {
                self.shared.ask_last(address);
                Ok(Err(error.at(format_args!("the broker {address}"))))
            }
            answer => Ok(answer),
        }
    }

    fn end(&mut self, ending: Ending) -> Result<Partition> {
        let partition = match ending {
            Ending::Error(error) => return Err(error),
            Ending::Stop(partition, Stop::Failed(error)) => return Err(error.at(partition)),
            Ending::Stop(partition, Stop::OutOfRange) => partition,
            Ending::Stop(partition, Stop::Truncated(from)) => {
                let read = self.offsets()[&partition];
                if from.is_none_or(|from| from < read) {
                    let from = from.map_or("an unknown offset".to_owned(), |from| format!("offset {from}"));
                    tracing::warn!(
                        "{partition}: a new leader has lost the records from {from} on, which were read up to {read}. \
                         Any that take their offsets are not read"
                    );
                }
                self.backlog.clear();
                partition
            }
        };
        // The caller now judges where to go on, and the next reader takes its word.
        self.cursors.entry(partition.clone()).and_modify(|cursor| cursor.place = EpochOffset::at(cursor.place.offset));
        Ok(partition)
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.shared.remember(self.cursors.values());
    }
}

enum Ending {
    Stop(Partition, Stop),
    Error(Error),
}

impl Ending {
    fn of(partition: &Partition) -> impl FnOnce(Stop) -> Self {
        |stop| Self::Stop(partition.clone(), stop)
    }
}

fn entry<T>(entries: &mut PerPartition<T>, want: &FetchPosition) -> Result<T> {
    let entry = entries.remove(&want.partition.topic, want.topic_id, want.partition.number);
    entry.ok_or_else(|| Error::outage("the leader's answer leaves it out"))
}
