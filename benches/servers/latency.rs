//! How long it takes until another program can read a record's row. Every setting is the default.

use std::net::TcpStream;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use hbase_thrift::hbase::{HbaseSyncClient, THbaseSyncClient};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};
use thrift::transport::{TBufferedReadTransport, TBufferedWriteTransport};

use crate::input::{Stream, key};
use crate::quantile;
use crate::support::sandbox::address;
use crate::support::{Pipeline, hdfs, kafka, wait_until};

const LENGTH: Duration = Duration::from_secs(30);
/// The first third is left out, since the servers' JVMs are still compiling.
const WARM_UP: f64 = 1.0 / 3.0;
/// A prime, so that the samples fall at every point of a producer's and a reader's cycle.
const SAMPLE_STEP: usize = 211;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

/// Whether the row of the nth record can be read.
type Reader = Box<dyn FnMut(u64) -> bool>;

struct Case {
    name: &'static str,
    sink: &'static str,
    reader: fn(&Pipeline) -> Reader,
}

const CASES: [Case; 3] = [
    Case { name: "Kafka", sink: "type = 'kafka'\ntopic = '$NAME-out'", reader: kafka_reader },
    Case {
        name: "HBase",
        sink: "type = 'hbase'\ntable = '$NAME'\nrow_key = 'key'\nfamily = 'f'\ncreate = true",
        reader: hbase_reader,
    },
    Case { name: "HDFS, synced each 1 s", sink: "type = 'hdfs'\npath = '/$NAME'\nsync = {}", reader: hdfs_reader },
];

pub fn at_a_steady_rate() {
    for case in CASES {
        let (pipeline, mut is_readable) = case.set_up();
        let process = pipeline.start();
        wait_until("it has joined", || !kafka::members(&pipeline.name).is_empty());
        let stream = Stream::lasting(LENGTH);
        let mut millis = scope(|threads| {
            threads.spawn(|| stream.produce(&pipeline));
            Vec::from_iter((0..stream.records).step_by(SAMPLE_STEP).map(|number| {
                sleep(stream.time_of(number).saturating_duration_since(Instant::now()));
                await_row(&mut is_readable, number);
                stream.time_of(number).elapsed().as_secs_f64() * 1e3
            }))
        });
        process.stop();
        millis.drain(..(millis.len() as f64 * WARM_UP) as usize);
        let [median, tail] = [0.5, 0.99].map(|share| quantile(millis.clone(), share));
        println!("{:<25} median {median:>5.0} ms, 99th percentile {tail:>5.0} ms", case.name);
    }
}

pub fn to_first_output() {
    for case in CASES {
        let seconds = [(); 3].map(|()| {
            let (pipeline, mut is_readable) = case.set_up();
            kafka::produce(&pipeline.name, &[[Some(key(0).as_bytes()), Some(&[b'x'; Stream::VALUE_BYTES])]]);
            let (began, _process) = (Instant::now(), pipeline.start());
            await_row(&mut is_readable, 0);
            began.elapsed().as_secs_f64()
        });
        println!("{:<25} {:.2} s", case.name, quantile(seconds.into(), 0.5));
    }
}

impl Case {
    /// With one partition, so that rows arrive in order, and with the sink's table or topic made.
    fn set_up(&self) -> (Pipeline, Reader) {
        let mut pipeline = Pipeline::new(1);
        if let Some(program) = std::env::var_os("BENCH_RELEASED") {
            pipeline.program = program.into();
            pipeline.use_gateway();
        }
        kafka::create_topic(&pipeline.fill("$NAME-out"), 1, &[]);
        pipeline.define(&format!("name = '$NAME'\nspout.topics = ['$NAME']\n[sinks.out]\n{}", self.sink));
        pipeline.run_to_end();
        let reader = (self.reader)(&pipeline);
        (pipeline, reader)
    }
}

fn await_row(is_readable: &mut Reader, number: u64) {
    let began = Instant::now();
    while !is_readable(number) {
        assert!(began.elapsed() < LENGTH, "record {number} did not arrive");
        sleep(SHORTEST_PAUSE.max(began.elapsed() / 50));
    }
}

fn kafka_reader(pipeline: &Pipeline) -> Reader {
    let mut config = ClientConfig::new();
    let consumer: BaseConsumer =
        config.set("bootstrap.servers", address(9092)).set("group.id", "bench").create().unwrap();
    let (mut start, mut read) = (TopicPartitionList::new(), 0);
    start.add_partition_offset(&pipeline.fill("$NAME-out"), 0, Offset::Beginning).unwrap();
    consumer.assign(&start).unwrap();
    Box::new(move |number| {
        while read <= number && consumer.poll(Duration::ZERO).transpose().unwrap().is_some() {
            read += 1;
        }
        read > number
    })
}

fn hbase_reader(pipeline: &Pipeline) -> Reader {
    let (socket, table) = (TcpStream::connect(address(9090)).unwrap(), pipeline.name.clone());
    let input = TBinaryInputProtocol::new(TBufferedReadTransport::new(socket.try_clone().unwrap()), true);
    let mut client =
        HbaseSyncClient::new(input, TBinaryOutputProtocol::new(TBufferedWriteTransport::new(socket), true));
    // A table that is being made is not there yet.
    Box::new(move |number| {
        client.get_row(table.clone().into(), key(number).into(), Default::default()).is_ok_and(|rows| !rows.is_empty())
    })
}

/// The lines are all of one length.
fn hdfs_reader(pipeline: &Pipeline) -> Reader {
    let (folder, line) = (pipeline.fill("/$NAME"), (key(0).len() + Stream::VALUE_BYTES + 2) as u64);
    let mut lines = 0;
    Box::new(move |number| {
        if lines <= number {
            lines = hdfs::tree(&folder).values().sum::<u64>() / line;
        }
        lines > number
    })
}
