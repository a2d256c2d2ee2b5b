//! The fetcher among three brokers (`SANDBOX_MODE=brokers`). These kill brokers, and so run one at a time.

#[path = "../support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::Producer;

use crate::support::sandbox::{self, Outage};
use crate::support::{Pipeline, Process, Sink, assert_contains, kafka, wait_until};

const SINK: Sink = Sink::Synced;

/// Each partition's first replica leads it. Broker 1 is the one that everyone asks first, so it is left alone.
fn pipeline(replicas: &[&[i32]], settings: &[(&str, &str)]) -> Pipeline {
    let pipeline = Pipeline::into_sinks(replicas.len() as i32, &[SINK]);
    kafka::delete_topic(&pipeline.name);
    await_brokers(3);
    let topic = NewTopic::new(&pipeline.name, pipeline.partitions, TopicReplication::Variable(replicas));
    let topic = settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
    block_on(kafka::admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    await_leaders(&pipeline, &Vec::from_iter(replicas.iter().map(|replicas| replicas[0])), replicas[0].len());
    // Or librdkafka's clients would wait a minute for a frozen broker.
    pipeline.overlay("spout.fetcher = 'native'\nkafka.properties.'socket.timeout.ms' = 5000");
    pipeline
}

fn metadata(topic: Option<&str>) -> Option<rdkafka::metadata::Metadata> {
    kafka::admin().inner().fetch_metadata(topic, Duration::from_secs(5)).ok()
}

fn await_brokers(count: usize) {
    wait_until(&format!("{count} brokers serve"), || metadata(None).is_some_and(|all| all.brokers().len() == count));
}

#[track_caller]
fn await_leaders(pipeline: &Pipeline, leaders: &[i32], in_sync: usize) {
    wait_until(&format!("the leaders are {leaders:?}, with {in_sync} replicas in sync"), || {
        metadata(Some(&pipeline.name)).is_some_and(|metadata| {
            let partitions = metadata.topics()[0].partitions();
            partitions.len() == leaders.len()
                && partitions.iter().all(|one| one.leader() == leaders[one.id() as usize] && one.isr().len() == in_sync)
        })
    });
}

/// It has landed 0..100.
fn running(pipeline: &Pipeline) -> Process {
    let process = pipeline.start();
    pipeline.produce(0..100);
    pipeline.await_no_lag();
    process
}

#[test]
fn records_land_once_while_a_leader_is_killed_and_elected_again() {
    let pipeline = pipeline(&[&[2, 3, 1], &[3, 1, 2], &[2, 1, 3]], &[]);
    let process = running(&pipeline);
    let (producer, mut count) = (kafka::producer(&[]), 100);
    let mut produce_during = |change: &(dyn Fn() + Sync)| {
        std::thread::scope(|threads| {
            let changing = threads.spawn(change);
            while !changing.is_finished() {
                pipeline.send(&producer, count);
                count += 1;
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        (count..count + 100).for_each(|id| pipeline.send(&producer, id));
        count += 100;
        producer.flush(kafka::TIMEOUT).unwrap();
        pipeline.await_no_lag();
    };
    produce_during(&|| {
        let _outage = Outage::down("kafka/broker2");
        await_leaders(&pipeline, &[3, 3, 1], 2);
    });
    produce_during(&|| {
        await_leaders(&pipeline, &[3, 3, 1], 3);
        sandbox::run(&["elect", "--election-type", "preferred", "--all-topic-partitions"]);
        await_leaders(&pipeline, &[2, 3, 2], 3);
    });
    let log = process.stop();
    assert!(!log.contains("has lost"), "{log}");
    SINK.assert_holds(&pipeline, 0..count);
}

#[test]
fn a_frozen_leader_is_given_up() {
    let pipeline = pipeline(&[&[3, 1, 2], &[1, 2, 3]], &[]);
    let process = running(&pipeline);
    let outage = Outage::frozen("kafka/broker3");
    await_leaders(&pipeline, &[1, 1], 2);
    pipeline.produce(100..1000);
    pipeline.await_no_lag();
    drop(outage);
    process.stop();
    SINK.assert_holds(&pipeline, 0..1000);
}

#[test]
fn a_log_that_an_unclean_election_has_truncated_is_noticed_even_if_it_has_grown_again() {
    let unclean = [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")];
    let [shorter, regrown] = [(); 2].map(|()| pipeline(&[&[2, 3]], &unclean));
    let [mut stopping, warning] = [&shorter, &regrown].map(running);
    let outage = Outage::frozen("kafka/broker3");
    for pipeline in [&shorter, &regrown] {
        await_leaders(pipeline, &[2], 1);
        pipeline.produce(100..200);
        pipeline.await_no_lag();
    }
    warning.signal("STOP");
    sandbox::run(&["down", "kafka/broker2"]);
    await_brokers(1);
    sandbox::run(&["thaw", "kafka/broker3"]);
    [&shorter, &regrown].into_iter().for_each(|pipeline| await_leaders(pipeline, &[3], 1));
    drop(outage);
    regrown.produce(200..500);
    warning.signal("CONT");

    assert_eq!(stopping.exit_code(), Some(1));
    assert_contains(&stopping.log(), &["ends at offset 100, but the pipeline stands at 200"]);
    SINK.assert_holds(&shorter, 0..200);
    warning.await_log("a new leader has lost the records from offset 100 on, which were read up to 200");
    regrown.await_no_lag();
    warning.stop();
    SINK.assert_holds(&regrown, (0..200).chain(300..500));
}

/// What the kernel has counted on a process's open connections to a broker.
fn bytes_from(process: &Process, port: u16) -> u64 {
    let peer = sandbox::address(port);
    let sockets = Command::new("ss").args(["-tinpOH", "dst", &peer]).output().unwrap().stdout;
    let (sockets, owner) = (String::from_utf8(sockets).unwrap(), format!("pid={},", process.id()));
    let words = sockets.lines().filter(|line| line.contains(&owner)).flat_map(str::split_whitespace);
    words.filter_map(|word| word.strip_prefix("bytes_received:")?.parse::<u64>().ok()).sum()
}

#[test]
fn a_reader_with_a_rack_reads_from_the_replica_there_while_that_is_up() {
    let pipeline = pipeline(&[&[2, 3, 1]], &[]);
    pipeline.overlay("kafka.properties.'client.rack' = 'rack3'");
    let process = running(&pipeline);
    pipeline.produce(100..50_000);
    pipeline.await_no_lag();
    let [from_leader, from_replica] = [9192, 9292].map(|port| bytes_from(&process, port));
    assert!(from_replica > 5 * from_leader, "{from_leader} bytes from the leader, {from_replica} from the replica");

    let outage = Outage::down("kafka/broker3");
    await_leaders(&pipeline, &[2], 2);
    pipeline.produce(50_000..51_000);
    pipeline.await_no_lag();
    drop(outage);
    process.stop();
    SINK.assert_holds(&pipeline, 0..51_000);
}

#[test]
fn a_quota_slows_the_reading_and_is_no_outage() {
    let pipeline = pipeline(&[&[1, 2, 3]], &[]);
    let quota = "configs --alter --add-config consumer_byte_rate=20000 --entity-type clients --entity-name $NAME";
    sandbox::run(&Vec::from_iter(pipeline.fill(quota).split(' ')));
    // About 340 kB, of which the first 200 are free.
    let producer = kafka::producer(&[("batch.num.messages", "500")]);
    (0..20_000).for_each(|id| pipeline.send(&producer, id));
    producer.flush(kafka::TIMEOUT).unwrap();
    pipeline.overlay("kafka.properties = { 'client.id' = '$NAME', 'max.partition.fetch.bytes' = 30000 }");
    let process = pipeline.start();
    pipeline.await_no_lag();
    let log = process.stop();
    assert!(log.contains("a quota slows the reading") && !log.contains("is blocked"), "{log}");
    SINK.assert_holds(&pipeline, 0..20_000);
}
