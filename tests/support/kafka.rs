//! Kafka, as another application would use it.

use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Headers, Message, OwnedMessage};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::sandbox::{address, is_secure};
use super::wait_until;

pub const TIMEOUT: Duration = Duration::from_secs(120);

pub type Record<'a> = BaseRecord<'a, [u8], [u8]>;

pub type Sender = ThreadedProducer<DefaultProducerContext>;

fn config() -> ClientConfig {
    let port = if is_secure() { 9096 } else { 9092 };
    ClientConfig::new().set("bootstrap.servers", address(port)).clone()
}

pub fn admin() -> AdminClient<DefaultClientContext> {
    config().create().unwrap()
}

fn consumer(group: &str) -> BaseConsumer {
    config()
        .set("group.id", group)
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .create()
        .unwrap()
}

fn partition_count(topic: &str) -> i32 {
    let metadata = consumer("tests").fetch_metadata(Some(topic), TIMEOUT).unwrap();
    metadata.topics()[0].partitions().len() as i32
}

/// Where each partition ends, at an isolation level. A broker lists a new partition before it serves it.
fn ends_at(isolation: &str, topic: &str, partitions: i32) -> Vec<i64> {
    let (consumer, mut ends): (BaseConsumer, _) = (config().set("isolation.level", isolation).create().unwrap(), None);
    wait_until("each partition has a leader", || {
        ends = (0..partitions).map(|number| Some(consumer.fetch_watermarks(topic, number, TIMEOUT).ok()?.1)).collect();
        ends.is_some()
    });
    ends.unwrap()
}

/// The high watermarks, which take in open transactions.
pub fn ends(topic: &str) -> Vec<i64> {
    ends_at("read_uncommitted", topic, partition_count(topic))
}

/// Waits for the markers of the transactions so far, which the broker writes only after it has answered a commit.
/// Returns where each partition ended.
pub fn await_transactions(topic: &str) -> Vec<i64> {
    let written = ends(topic);
    wait_until("the transactions are over", || {
        let stable = ends_at("read_committed", topic, written.len() as i32);
        stable.iter().zip(&written).all(|(stable, written)| stable >= written)
    });
    written
}

/// Whether the topic has records whose transaction has no marker yet.
pub fn has_open_transaction(topic: &str) -> bool {
    // In this order, so that a transaction that comes and goes between the two looks does not count.
    let written = ends(topic);
    let stable = ends_at("read_committed", topic, written.len() as i32);
    stable.iter().zip(&written).any(|(stable, written)| stable < written)
}

/// It fences any earlier producer with this id.
pub fn transactional_producer(id: &str) -> Sender {
    let producer = producer(&[("transactional.id", id)]);
    producer.init_transactions(TIMEOUT).unwrap();
    producer
}

/// Takes a transaction of its own through the broker, behind those that a dead process had asked it to commit.
pub fn await_pending_commits() {
    let name = format!("barrier{:012x}", fastrand::u64(..1 << 48));
    create_topic(&name, 1, &[]);
    let producer = transactional_producer(&name);
    producer.begin_transaction().unwrap();
    send(&producer, Record::to(&name).payload(b""));
    producer.commit_transaction(TIMEOUT).unwrap();
    await_transactions(&name);
}

fn await_partitions(topic: &str, partitions: i32) {
    wait_until(&format!("{topic} has {partitions} partitions"), || partition_count(topic) == partitions);
    ends_at("read_uncommitted", topic, partitions);
}

pub fn create_topic(topic: &str, partitions: i32, settings: &[(&str, &str)]) {
    let new = settings
        .iter()
        .fold(NewTopic::new(topic, partitions, TopicReplication::Fixed(1)), |new, (key, value)| new.set(key, value));
    wait_until("the name is free", || {
        match block_on(admin().create_topics([&new], &AdminOptions::new())).unwrap().remove(0) {
            // With ZooKeeper, a deleted topic keeps its name for a moment after it has left the metadata.
            Err((_, RDKafkaErrorCode::TopicAlreadyExists)) if partition_count(topic) == 0 => false,
            outcome => outcome.map(|_| true).unwrap(),
        }
    });
    await_partitions(topic, partitions);
}

pub fn delete_topic(topic: &str) {
    start_deleting_topic(topic);
    await_partitions(topic, 0);
}

/// For a topic that may be made again before it is seen to be gone.
pub fn start_deleting_topic(topic: &str) {
    block_on(admin().delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
}

pub fn grow_topic(topic: &str, partitions: i32) {
    block_on(admin().create_partitions([&NewPartitions::new(topic, partitions as usize)], &AdminOptions::new()))
        .unwrap()
        .remove(0)
        .unwrap();
    await_partitions(topic, partitions);
}

pub fn delete_records(topic: &str, before: i64) {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(before)).unwrap();
    block_on(admin().delete_records(&list, &AdminOptions::new())).unwrap();
}

/// As when its offsets expire.
pub fn delete_group(group: &str) {
    wait_until("its members have left", || {
        match block_on(admin().delete_groups(&[group], &AdminOptions::new())).unwrap().remove(0) {
            Err((_, RDKafkaErrorCode::NonEmptyGroup)) => false,
            outcome => outcome.map(|_| true).unwrap(),
        }
    });
}

pub fn producer(settings: &[(&str, &str)]) -> ThreadedProducer<DefaultProducerContext> {
    let mut config = config();
    config
        // A producer may outlive its topic, and must not make it again.
        .set("allow.auto.create.topics", "false")
        .set("enable.idempotence", "true")
        .set("message.max.bytes", "20000000")
        .set("queue.buffering.max.messages", "0");
    settings.iter().fold(&mut config, |config, (key, value)| config.set(*key, *value)).create().unwrap()
}

pub fn send(producer: &ThreadedProducer<DefaultProducerContext>, record: Record<'_>) {
    producer.send(record).map_err(|(error, _)| error).unwrap();
}

/// Keys and values, all to partition 0.
pub fn produce(topic: &str, records: &[[Option<&[u8]>; 2]]) {
    let producer = producer(&[]);
    for &[key, payload] in records {
        send(&producer, Record { key, payload, ..Record::to(topic).partition(0) });
    }
    producer.flush(TIMEOUT).unwrap();
}

pub fn produce_values(topic: &str, values: &[impl AsRef<[u8]>]) {
    produce(topic, &values.iter().map(|value| [None, Some(value.as_ref())]).collect::<Vec<_>>());
}

fn all_partitions(topic: &str, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    (0..partition_count(topic)).for_each(|partition| list.add_partition_offset(topic, partition, offset).unwrap());
    list
}

/// The committed records that were written before the call. A missing topic has none.
pub fn consume(topic: &str) -> Vec<OwnedMessage> {
    let ends = await_transactions(topic);
    let (consumer, partitions) = (consumer("tests"), all_partitions(topic, Offset::Beginning));
    consumer.assign(&partitions).unwrap();
    let is_later = |partition: i32, offset: i64| ends.get(partition as usize).is_none_or(|end| offset >= *end);
    let (mut records, mut ended) = (Vec::new(), std::collections::BTreeSet::new());
    while ended.len() < partitions.count() {
        match consumer.poll(TIMEOUT).expect("the broker answers") {
            Err(KafkaError::PartitionEOF(partition)) => drop(ended.insert(partition)),
            // librdkafka may never report the end of a partition that is steadily written.
            Ok(record) if is_later(record.partition(), record.offset()) => drop(ended.insert(record.partition())),
            record => records.push(record.unwrap().detach()),
        }
    }
    records
}

/// The group's offset and metadata in each partition.
pub fn committed(group: &str, topic: &str) -> Vec<(i64, String)> {
    // Without waiting for transactions, of which a busy pipeline always has some.
    let consumer: BaseConsumer =
        config().set("group.id", group).set("isolation.level", "read_uncommitted").create().unwrap();
    let mut list = None;
    // A broker that has just started does not coordinate groups yet.
    super::wait_until("Kafka gives the group's offsets", || {
        list = consumer.committed_offsets(all_partitions(topic, Offset::Invalid), TIMEOUT).ok();
        list.is_some()
    });
    let list = list.unwrap();
    list.elements().iter().map(|entry| (entry.offset().to_raw().unwrap().max(0), entry.metadata().to_owned())).collect()
}

/// As a lag monitor sees it.
pub fn lag(group: &str, topic: &str) -> i64 {
    let offsets = committed(group, topic);
    let ends = ends_at("read_committed", topic, offsets.len() as i32);
    ends.iter().zip(&offsets).map(|(end, (offset, _))| end - offset).sum()
}

pub fn commit(group: &str, topic: &str, offset: i64, metadata: &str) {
    let list = all_partitions(topic, Offset::Offset(offset));
    list.elements().iter_mut().for_each(|entry| entry.set_metadata(metadata));
    consumer(group).commit(&list, CommitMode::Sync).unwrap();
}

/// The ids of the group's members. There are none while its coordinator is loading.
pub fn members(group: &str) -> Vec<String> {
    let groups = consumer("tests").fetch_group_list(Some(group), TIMEOUT);
    let stable = groups.iter().flat_map(|list| list.groups()).filter(|group| group.state() != "PreparingRebalance");
    let mut ids: Vec<String> = stable.flat_map(|group| group.members()).map(|member| member.id().to_owned()).collect();
    ids.sort();
    ids
}

/// The high watermark of partition 0, which takes in open transactions.
pub fn written(topic: &str) -> i64 {
    ends_at("read_uncommitted", topic, 1)[0]
}

pub fn values(records: &[OwnedMessage]) -> Vec<String> {
    records.iter().map(|record| String::from_utf8_lossy(record.payload().unwrap()).into_owned()).collect()
}

/// As `name=value`, or the bare name for a null.
pub fn headers(record: &OwnedMessage) -> Vec<String> {
    let headers = record.headers().into_iter().flat_map(|headers| headers.iter());
    headers
        .map(|header| {
            header
                .value
                .map_or(header.key.to_owned(), |value| format!("{}={}", header.key, String::from_utf8_lossy(value)))
        })
        .collect()
}
