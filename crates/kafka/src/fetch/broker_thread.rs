//! A thread for each broker, which runs a reader's requests there while the worker is busy with records.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::{ApiKey, FetchRequest, MetadataRequest, OffsetForLeaderEpochRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use landfall_core::error::{Error, Result};
use tokio::sync::mpsc::UnboundedSender;
use uuid::Uuid;

use super::answers::{Address, Answer, EpochEnds, Logs, Metadata};
use super::connection::{Connection, Request};
use super::cursor::FetchPosition;
use super::options::Options;
use super::pace::Pace;

const READ_COMMITTED: i8 = 1;

pub enum BrokerRequest {
    /// Who leads these topics' partitions?
    Locate(BTreeSet<Arc<str>>),
    /// Does the new leader have all that was read from the old one?
    Validate(Vec<FetchPosition>),
    Fetch {
        wants: Vec<FetchPosition>,
        max_bytes: i32,
        /// Whether the broker may send the reader on to a nearer replica.
        names_rack: bool,
        pace: Pace,
        buffer: Bytes,
    },
}

pub enum BrokerResponse {
    Located(Result<Metadata>),
    Validated(Vec<FetchPosition>, Result<EpochEnds>),
    Fetched {
        wants: Vec<FetchPosition>,
        buffer: Bytes,
        answer: Result<Logs>,
        asked_at: Instant,
    },
    /// In place of any other, for which the reader would wait for ever.
    Panicked,
}

/// Runs requests in order. Once this is dropped, the thread ends after the call at hand.
pub struct BrokerThread {
    requests: mpsc::Sender<BrokerRequest>,
    /// Carries nothing. Its end wakes a thread that waits out a quota, which may take minutes.
    _lifeline: mpsc::Sender<()>,
}

impl BrokerThread {
    pub fn open(
        address: Address,
        options: Arc<Options>,
        responses: UnboundedSender<(Address, BrokerResponse)>,
    ) -> Result<Self> {
        let (requests, queue) = mpsc::channel::<BrokerRequest>();
        let (lifeline, dropped) = mpsc::channel::<()>();
        let serve = move || {
            let mut runner = Runner { address, options, connection: None };
            for request in queue {
                let mut nap = Duration::ZERO;
                if let BrokerRequest::Fetch { pace, .. } = &request {
                    if dropped.recv_timeout(until(pace.not_before)) == Err(RecvTimeoutError::Disconnected) {
                        return;
                    }
                    nap = pace.nap;
                }
                let began = Instant::now();
                let response =
                    catch_unwind(AssertUnwindSafe(|| runner.run(request, began))).unwrap_or(BrokerResponse::Panicked);
                if responses.send((runner.address.clone(), response)).is_err() {
                    return;
                }
                std::thread::sleep(until(began + nap));
            }
        };
        std::thread::Builder::new().name("fetcher".into()).spawn(serve).map_err(Error::outage)?;
        Ok(Self { requests, _lifeline: lifeline })
    }

    pub fn send(&self, request: BrokerRequest) -> Result<()> {
        self.requests.send(request).map_err(|_| Error::halt("internal error: a fetcher's thread has ended"))
    }
}

fn until(time: Instant) -> Duration {
    time.saturating_duration_since(Instant::now())
}

struct Runner {
    address: Address,
    options: Arc<Options>,
    connection: Option<Connection>,
}

impl Runner {
    fn run(&mut self, request: BrokerRequest, asked_at: Instant) -> BrokerResponse {
        match request {
            BrokerRequest::Locate(topics) => {
                BrokerResponse::Located(self.connected(|broker| broker.ask(&locating(&topics))))
            }
            BrokerRequest::Validate(wants) => {
                let ends = self.connected(|broker| broker.ask(&validating(&wants)));
                BrokerResponse::Validated(wants, ends)
            }
            BrokerRequest::Fetch { wants, max_bytes, names_rack, mut buffer, .. } => {
                let rack = if names_rack { self.options.rack.clone() } else { String::new() };
                let request = fetching(&wants, max_bytes, &self.options).with_rack_id(StrBytes::from_string(rack));
                let answer = self.connected(|broker| {
                    // While a cluster is upgraded, a broker may know of ids before the topics have them.
                    let has_ids = wants.iter().all(|want| want.topic_id != 0);
                    let newest = if has_ids { *Logs::VERSIONS.end() } else { Logs::FIRST_WITH_IDS - 1 };
                    let version = broker.version::<FetchRequest>()?.min(newest);
                    let logs = broker.call(&request, version, &mut buffer)?;
                    ResponseError::try_from_code(logs.error).map_or(Ok(logs), |error| Err(Error::outage(error)))
                });
                BrokerResponse::Fetched { wants, buffer, answer, asked_at }
            }
        }
    }

    fn connected<T>(&mut self, call: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = match self.connection.take().filter(|connection| !connection.has_expired()) {
            Some(connection) => connection,
            None => Connection::open(&self.address, &self.options)?,
        };
        let answer = call(&mut connection)?;
        self.connection = Some(connection);
        Ok(answer)
    }
}

impl Request for MetadataRequest {
    const KEY: ApiKey = ApiKey::Metadata;
    type Answer = Metadata;
}

impl Request for OffsetForLeaderEpochRequest {
    const KEY: ApiKey = ApiKey::OffsetForLeaderEpoch;
    type Answer = EpochEnds;
}

impl Request for FetchRequest {
    const KEY: ApiKey = ApiKey::Fetch;
    type Answer = Logs;
}

fn name(topic: &str) -> TopicName {
    StrBytes::from_string(topic.to_owned()).into()
}

/// In their order, which decides who goes short when an answer is full. So a topic may come more than once.
fn by_topic(wants: &[FetchPosition]) -> impl Iterator<Item = &[FetchPosition]> {
    wants.chunk_by(|a, b| a.partition.topic == b.partition.topic)
}

fn locating(topics: &BTreeSet<Arc<str>>) -> MetadataRequest {
    let topics = topics.iter().map(|topic| MetadataRequestTopic::default().with_name(Some(name(topic))));
    MetadataRequest::default().with_topics(Some(topics.collect())).with_allow_auto_topic_creation(false)
}

fn validating(wants: &[FetchPosition]) -> OffsetForLeaderEpochRequest {
    let partition = |want: &FetchPosition| {
        OffsetForLeaderPartition::default()
            .with_partition(want.partition.number)
            .with_current_leader_epoch(want.leader_epoch)
            .with_leader_epoch(want.last_epoch)
    };
    let topics = by_topic(wants).map(|wants| {
        OffsetForLeaderTopic::default()
            .with_topic(name(&wants[0].partition.topic))
            .with_partitions(wants.iter().map(partition).collect())
    });
    // That is the id of a consumer.
    OffsetForLeaderEpochRequest::default().with_replica_id((-1).into()).with_topics(topics.collect())
}

fn fetching(wants: &[FetchPosition], max_bytes: i32, options: &Options) -> FetchRequest {
    let partition = |want: &FetchPosition| {
        FetchPartition::default()
            .with_partition(want.partition.number)
            .with_current_leader_epoch(want.leader_epoch)
            .with_fetch_offset(want.offset)
            .with_partition_max_bytes(options.partition_bytes)
    };
    let topics = by_topic(wants).map(|wants| {
        FetchTopic::default()
            .with_topic(name(&wants[0].partition.topic))
            .with_topic_id(Uuid::from_u128(wants[0].topic_id))
            .with_partitions(wants.iter().map(partition).collect())
    });
    FetchRequest::default()
        .with_max_wait_ms(options.wait.as_millis() as i32)
        .with_min_bytes(options.min_bytes)
        .with_max_bytes(max_bytes)
        .with_isolation_level(READ_COMMITTED)
        .with_topics(topics.collect())
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use rdkafka::ClientConfig;

    use super::*;

    #[tokio::test]
    async fn a_dropped_link_does_not_wait_out_a_quota() {
        let broker = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", broker.local_addr().unwrap().to_string());
        let options = Arc::new(Options::new(&config).unwrap());
        let (reporter, mut responses) = tokio::sync::mpsc::unbounded_channel();
        let broker_thread = BrokerThread::open(options.bootstrap[0].clone(), options, reporter).unwrap();
        let not_before = Instant::now() + Duration::from_secs(3600);
        broker_thread
            .send(BrokerRequest::Fetch {
                wants: Vec::new(),
                max_bytes: 1,
                names_rack: false,
                pace: Pace::at(not_before),
                buffer: Bytes::new(),
            })
            .unwrap();
        drop(broker_thread);
        // The channel closes when the thread ends.
        assert!(tokio::time::timeout(Duration::from_secs(120), responses.recv()).await.unwrap().is_none());
    }
}
