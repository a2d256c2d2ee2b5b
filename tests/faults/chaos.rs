//! Kills, freezes and restarts at random under a steady stream, and then compares sets of ids.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use rdkafka::producer::Producer;

use crate::links::Link;
use crate::support::sandbox::{self, Outage};
use crate::support::{
    DEAD_LETTERS, Pipeline, Process, Sink, assert_each_once, hdfs, kafka, totals, wait_for, wait_until,
};
use crate::{partitions, rival};

const SERVERS: [&str; 6] =
    ["kafka/broker", "hdfs/namenode", "hdfs/datanode", "hbase/master", "hive/metastore", "s3/server"];
/// One sink for each server, so that a small machine can run many processes.
const LIGHT: [Sink; 4] = [Sink::Synced, Sink::HBase, Sink::Hive, Sink::Kafka];
/// Longer than the tests' session time-out.
const FREEZE: Duration = Duration::from_secs(9);
/// Connections that died without a word time out one after another. The kernel would take three times as long.
const RECOVERY: Duration = Duration::from_secs(300);

struct Storm {
    length: Duration,
    processes: usize,
    partitions: i32,
    servers: &'static [&'static str],
    sinks: Vec<Sink>,
    has_aggregate: bool,
}

#[test]
fn short() {
    Storm {
        length: Duration::from_secs(45),
        processes: 3,
        partitions: 6,
        servers: &[],
        sinks: Sink::ALL.into(),
        has_aggregate: true,
    }
    .weather(&[]);
}

/// Another engine appends to the Iceberg tables and compacts them meanwhile.
#[test]
fn lake() {
    Storm {
        length: Duration::from_secs(25),
        processes: 3,
        partitions: 6,
        servers: &[],
        sinks: Sink::LAKE.into(),
        has_aggregate: false,
    }
    .weather(&[]);
}

#[test]
#[ignore = "long: scripts/chaos --minutes N"]
fn long() {
    let storm = as_asked(&SERVERS);
    if is_light() {
        return storm.weather(&[]);
    }
    // One group cannot keep the positions of all these sinks and their letters.
    let first = Storm { length: storm.length / 2, ..storm };
    first.weather(&[]);
    Storm { sinks: Sink::LAKE.into(), has_aggregate: false, ..first }.weather(&[]);
}

#[test]
#[ignore = "long, and needs root: scripts/chaos --minutes N --network"]
fn network() {
    let storm = as_asked(&[]);
    storm.weather(&Vec::from_iter((0..storm.processes).map(|_| Link::new())));
}

/// By the options of `scripts/chaos`.
fn as_asked(servers: &'static [&'static str]) -> Storm {
    let (processes, partitions) = (setting("CHAOS_PROCESSES", 3) as usize, setting("CHAOS_PARTITIONS", 6) as i32);
    let length = Duration::from_secs(60 * setting("CHAOS_MINUTES", 4));
    let sinks = if is_light() { LIGHT.into() } else { Sink::ALL.into() };
    Storm { length, processes, partitions, servers, sinks, has_aggregate: !is_light() }
}

fn is_light() -> bool {
    setting("CHAOS_LIGHT", 0) > 0
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Topics and fields appear while it goes on.
#[test]
fn many_tables() {
    let storm = Storm {
        length: Duration::from_secs(30),
        processes: 3,
        partitions: 2,
        servers: &[],
        sinks: Vec::new(),
        has_aggregate: false,
    };
    let pipeline = Pipeline::new(1);
    pipeline.define(
        "name = '$NAME'\nspout = { topic_pattern = '$NAME\\..*', format = 'json' }\n\
         sinks.tables = { type = 'hive', table = '{_topic}', create = true, evolve = 'add_columns', commit_interval = '2s' }\n\
         sinks.files = { type = 'hdfs', path = '/$NAME/files/{_topic}', fields = ['id'], rotate.age = '2s' }",
    );
    let mut processes: Vec<Process> = (0..storm.processes).map(|_| start(&pipeline)).collect();
    let (began, calm) = (Instant::now(), AtomicBool::new(false));
    let topics = scope(|threads| {
        let producing = threads.spawn(|| produce_topics(&pipeline, storm.partitions, &calm));
        let _on_panic = Raise(&calm);
        harass(&pipeline, &mut processes, || began.elapsed() > storm.length);
        calm.store(true, Ordering::Relaxed);
        producing.join().unwrap()
    });
    wait_until("all has landed", || topics.iter().all(|(topic, _)| kafka::lag(&pipeline.name, topic) == 0));

    for (topic, count) in topics {
        let numbers = |lines: Vec<String>| lines.iter().map(|line| line.parse().unwrap()).collect();
        let fields = Vec::from_iter((0..count.div_ceil(IDS_PER_FIELD)).map(|field| format!("f{field}_id")));
        let query = format!("SELECT coalesce({}, NULL) FROM {}", fields.join(", "), topic.replace('.', "_"));
        assert_each_once(&query, numbers(sandbox::sql(&query)), 0..count);
        assert_each_once(&topic, numbers(hdfs::lines(&format!("/{}/files/{topic}", pipeline.name))), 0..count);
    }
    pipeline.ok("audit");
}

const IDS_PER_FIELD: u64 = 400;

/// Until `calm`. Returns each topic with how many records it got.
fn produce_topics(pipeline: &Pipeline, partitions: i32, calm: &AtomicBool) -> Vec<(String, u64)> {
    let (producer, mut topics) = (kafka::producer(&[]), Vec::new());
    for tick in (0..).take_while(|_| !calm.load(Ordering::Relaxed)) {
        if [0, 1, 100].contains(&tick) {
            topics.push((format!("{}.t{tick}", pipeline.name), 0));
            kafka::create_topic(&topics[topics.len() - 1].0, partitions, &[]);
        }
        for (topic, count) in &mut topics {
            for id in *count..*count + 5 {
                let json = format!(r#"{{"id":{id},"f{}_id":{id}}}"#, id / IDS_PER_FIELD);
                kafka::send(
                    &producer,
                    kafka::Record::to(topic).partition(id as i32 % partitions).payload(json.as_bytes()),
                );
            }
            *count += 5;
        }
        sleep(Duration::from_millis(100));
    }
    producer.flush(kafka::TIMEOUT).unwrap();
    topics
}

#[derive(Debug, Default)]
pub struct Tally {
    kills: u32,
    zombies: u32,
    stops: u32,
}

/// Of every so many ids, one is also sent as a record that is not UTF-8.
fn has_bad_twin(id: u64) -> bool {
    id.is_multiple_of(97)
}

impl Storm {
    /// With `links`, each process is behind one, and those fail instead of the processes.
    fn weather(&self, links: &[Link]) {
        let pipeline = Pipeline::new(self.partitions);
        let sinks = Vec::from_iter(self.sinks.iter().map(|sink| sink.set_up(&pipeline) + "input = 'spout'\n")).concat();
        let aggregate = if self.has_aggregate { totals::TOML } else { "" };
        pipeline.define(&format!("name = '$NAME'\nspout.topics = ['$NAME']\n{sinks}{aggregate}"));
        pipeline.overlay(DEAD_LETTERS);
        let mut processes: Vec<Process> = match links {
            [] => (0..self.processes).map(|_| start(&pipeline)).collect(),
            _ => links.iter().map(|link| link.enter(|| start(&pipeline))).collect(),
        };
        let calm = AtomicBool::new(false);
        let tables =
            Vec::from_iter(self.sinks.iter().filter_map(|sink| sink.iceberg_table(&pipeline)).filter(rival::can_share));
        let (count, tally, rivals) = scope(|threads| {
            let rivals = Vec::from_iter(tables.iter().map(|table| threads.spawn(|| rival::work(table, &calm))));
            let producing = threads.spawn(|| produce(&pipeline, &calm));
            let _on_panic = Raise(&calm);
            let tally = if links.is_empty() {
                let restarts = threads.spawn(|| self.restart_servers());
                let tally = harass(&pipeline, &mut processes, || restarts.is_finished());
                measure_recovery(&pipeline, &self.sinks, &mut processes);
                format!("{tally:?} and restarts of {:?}", self.servers)
            } else {
                let rounds = partitions::harass(&pipeline, &self.sinks, &mut processes, links, self.length);
                format!("{rounds} rounds of failing links")
            };
            calm.store(true, Ordering::Relaxed);
            (producing.join().unwrap(), tally, Vec::from_iter(rivals.into_iter().map(|rival| rival.join().unwrap())))
        });
        pipeline.await_no_lag();
        if self.has_aggregate {
            totals::await_counted(&pipeline, count);
        }
        wait_until("no claim is left open", || {
            sandbox::open_transactions(&pipeline.name).iter().all(|row| !row.contains("claim"))
        });
        // All at once, or each would have the rest claim everything anew.
        processes.iter().for_each(|process| process.signal("TERM"));
        let exits = Vec::from_iter(processes.iter_mut().map(Process::exit_code));
        println!("{count} records went through {tally}");

        for sink in &self.sinks {
            sink.assert_holds(&pipeline, 0..count);
        }
        tables.iter().zip(rivals).for_each(|(table, rival)| rival.assert_kept(table));
        if self.has_aggregate {
            totals::assert_exact(&pipeline, count);
        }
        let letters =
            pipeline.letters().iter().map(|letter| letter["key"].as_str().unwrap().parse().unwrap()).collect();
        assert_each_once("dead letters", letters, (0..count).filter(|&id| has_bad_twin(id)));
        pipeline.ok("audit");
        println!("each landed once");
        self.sinks.iter().for_each(|sink| sink.assert_tidy(&pipeline));
        assert_eq!(exits, vec![Some(0); self.processes]);
    }

    /// Spreads the restarts over the storm's length, and returns at its end.
    fn restart_servers(&self) {
        let (began, share) = (Instant::now(), self.length / (self.servers.len() as u32 + 1));
        for (turn, server) in (1..).zip(self.servers) {
            sleep((share * turn).saturating_sub(began.elapsed()));
            let _outage = Outage::down(server);
            sleep(Duration::from_secs(5));
        }
        sleep(self.length.saturating_sub(began.elapsed()));
    }
}

/// In bursts, since a group in which someone is always timing out never gets to work.
pub fn harass(pipeline: &Pipeline, processes: &mut [Process], is_over: impl Fn() -> bool) -> Tally {
    let mut tally = Tally::default();
    while !is_over() {
        fastrand::shuffle(processes);
        let (zombie, others) = processes.split_at_mut(usize::from(tally.zombies == 0 || fastrand::bool()));
        zombie.iter().for_each(|process| process.signal("STOP"));
        let victims = fastrand::usize(others.len().min(2)..=others.len().min(6));
        for process in &mut others[..victims] {
            assert!(process.is_running(), "a process gave up");
            if fastrand::u32(..8) == 0 {
                process.signal("TERM");
                process.exit_code();
                tally.stops += 1;
            } else {
                tally.kills += 1;
            }
            *process = start(pipeline);
            sleep(Duration::from_millis(fastrand::u64(..300)));
        }
        sleep(if zombie.is_empty() { Duration::from_secs(6) } else { FREEZE });
        zombie.iter().for_each(|process| process.signal("CONT"));
        tally.zombies += zombie.len() as u32;
        // From the middle of the claims to well into steady work.
        sleep(Duration::from_millis(fastrand::u64(..6000)));
    }
    assert!(processes.iter_mut().all(Process::is_running), "a process gave up");
    tally
}

/// It may be started while the broker is down.
pub fn start(pipeline: &Pipeline) -> Process {
    pipeline.spawn_alternating("run --patience 10m")
}

/// Waits until every sink has made a new commit in every partition, and returns how many seconds that took.
pub fn await_commits(pipeline: &Pipeline, sinks: &[Sink]) -> f64 {
    let (began, since) = (Instant::now(), chrono::Utc::now().timestamp_millis());
    wait_for(RECOVERY, "every sink has committed everywhere", || {
        kafka::committed(&pipeline.name, &pipeline.name).iter().all(|(_, json)| {
            let record: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
            sinks.iter().all(|sink| record["sinks"][sink.name()][4].as_i64() > Some(since))
        })
    });
    began.elapsed().as_secs_f64()
}

/// Prints how long it takes until every sink has committed in every partition: in the calm, and after one more kill.
fn measure_recovery(pipeline: &Pipeline, sinks: &[Sink], processes: &mut [Process]) {
    await_commits(pipeline, sinks);
    let calm = await_commits(pipeline, sinks);
    processes[0] = start(pipeline);
    let killed = await_commits(pipeline, sinks);
    let memory = processes.iter().map(Process::peak_memory_mib).max().unwrap();
    println!(
        "all have committed within {calm:.1} s in the calm, and {killed:.1} s of a kill (session: 6 s); peak memory {memory} MiB"
    );
}

/// About 500 records a second, until `calm`. Returns how many.
fn produce(pipeline: &Pipeline, calm: &AtomicBool) -> u64 {
    let (producer, mut count) = (kafka::producer(&[]), 0);
    while !calm.load(Ordering::Relaxed) {
        for id in count..count + 25 {
            pipeline.send(&producer, id);
            if has_bad_twin(id) {
                kafka::send(
                    &producer,
                    kafka::Record::to(&pipeline.name).key(id.to_string().as_bytes()).payload(b"\xff"),
                );
            }
        }
        count += 25;
        sleep(Duration::from_millis(50));
    }
    producer.flush(kafka::TIMEOUT).unwrap();
    count
}

pub struct Raise<'a>(pub &'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
