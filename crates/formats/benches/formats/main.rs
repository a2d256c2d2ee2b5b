//! What a record costs in each decoder and encoder: `cargo bench --workspace --bench formats [-- PART_OF_A_NAME]`.
//!
//! It prints the processor time of the best of a few rounds, and the bytes that were read or written.

mod input;

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use landfall_core::config::parse;
use landfall_core::error::Result;
use landfall_core::record::{Account, RawBatch, Rows};
use landfall_formats::decode::{Decoder, InputFormat, Shape};
use landfall_formats::file::{FileEncoder, FileFormat, Room, acid_encoder};
use landfall_formats::orc::Compression;
use serde::Deserialize;
use tokio::runtime::Builder;

use self::input::{Input, RECORDS};

const ROUNDS: usize = 5;

#[derive(Deserialize)]
struct Section<T> {
    format: T,
}

fn main() {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let decode = |name: &str, input: Input| {
        let Section::<InputFormat> { format } = parse(&format!("format = '{}'", input.format)).unwrap();
        let shape = Shape { schema: input.columns, registry: input.registry.as_ref(), ..Shape::default() };
        let decoder = runtime.block_on(format.plan(&shape)).unwrap();
        let rows = |batch| runtime.block_on(decode_all(&*decoder, batch));
        measure(name, || {
            input.batches.iter().for_each(|batch| drop(black_box(rows(batch))));
            input.batches.iter().map(|batch| batch.values.value_data().len()).sum()
        });
        Vec::from_iter(input.batches.iter().map(rows))
    };
    println!("{:<32} {:>12} {:>16}", "", "ns a record", "bytes a record");
    let [json, avro, protobuf] = input::orders();
    let orders = decode("orders from JSON", json);
    for (name, input) in [("orders from Avro", avro), ("orders from Protobuf", protobuf)] {
        assert!(decode(name, input).iter().map(|rows| &rows.columns).eq(orders.iter().map(|rows| &rows.columns)));
    }
    let events = decode("events from JSON", input::events());
    let sentences = decode("sentences from JSON", input::sentences());

    for (name, rows, format, codec) in [
        ("orders into Parquet, Snappy", &orders, "parquet", "snappy"),
        ("orders into Parquet, zstd", &orders, "parquet", "zstd"),
        ("orders into Avro", &orders, "avro", "none"),
        ("orders into Avro, deflate", &orders, "avro", "deflate"),
        ("orders into ORC, zlib", &orders, "orc", "zlib"),
        ("events into ORC, Snappy", &events, "orc", "snappy"),
    ] {
        let Section::<FileFormat> { format } =
            parse(&format!("format = {{ type = '{format}', compression = '{codec}' }}")).unwrap();
        encode(name, rows, |schema| format.encoder(schema));
    }
    encode("sentences into Hive ACID, zlib", &sentences, |schema| acid_encoder(schema, 1, 0, Compression::Zlib));
}

async fn decode_all(decoder: &dyn Decoder, batch: &Arc<RawBatch>) -> Rows {
    let mut account = Account::default();
    let rows = decoder.decode(batch, (0..batch.len() as u32).collect(), &mut account).await.unwrap();
    assert_eq!(rows.len(), batch.len(), "{}", account.rejected[0].reason);
    rows
}

fn encode(name: &str, batches: &[Rows], open: impl Fn(&SchemaRef) -> Result<Box<dyn FileEncoder>>) {
    measure(name, || {
        let (mut file, mut bytes) = (open(batches[0].columns.schema_ref()).unwrap(), 0);
        for rows in batches {
            assert_eq!(file.write(rows, Room::UNLIMITED).unwrap(), rows.len());
            bytes += file.take_bytes().len();
        }
        bytes + file.finish().unwrap().len()
    });
}

/// `work` handles all records, and returns their bytes.
fn measure(name: &str, work: impl Fn() -> usize) {
    if std::env::args().skip(1).any(|part| !part.starts_with('-') && !name.contains(&part)) {
        return;
    }
    let round = |_| {
        let (start, bytes) = (processor_time(), work());
        (processor_time() - start, bytes)
    };
    let (time, bytes) = (0..ROUNDS).map(round).min().unwrap();
    println!("{name:<32} {:>12} {:>16.1}", time.as_nanos() / RECORDS as u128, bytes as f64 / RECORDS as f64);
}

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
