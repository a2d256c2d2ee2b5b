//! Made-up records, the same on every run.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use apache_avro::types::Value as Avro;
use chrono::{DateTime, SecondsFormat};
use fastrand::Rng;
use landfall_core::config::parse;
use landfall_core::record::RawBatch;
use landfall_formats::registry::RegistryConfig;
use prost::Message;
use serde_json::json;

pub const RECORDS: usize = 500_000;
const VOCABULARY: usize = 20_000;
/// Confluent's, with the id 1.
const FRAME: [u8; 5] = [0, 0, 0, 0, 1];

pub struct Input {
    pub format: &'static str,
    pub columns: Option<&'static str>,
    pub registry: Option<RegistryConfig>,
    pub batches: Vec<Arc<RawBatch>>,
}

impl Input {
    fn new(format: &'static str, columns: &'static str, values: impl Iterator<Item: AsRef<[u8]>>) -> Self {
        let values = Vec::from_iter(values);
        let records = Vec::from_iter(values.iter().map(|value| (None, Some(value.as_ref()))));
        let batches = records.chunks(RawBatch::MAX_RECORDS).map(RawBatch::of).collect();
        Self { format, columns: Some(columns), registry: None, batches }
    }

    /// With a registry that gives this schema for any id.
    fn registered(self, schema: &str) -> Self {
        let body = json!({ "schema": schema, "schemaType": self.format.to_uppercase() }).to_string();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Some(parse(&format!("url = 'http://{}'", listener.local_addr().unwrap())).unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                    .unwrap();
            }
        });
        Self { registry, ..self }
    }
}

struct Words(Vec<String>, Rng);

impl Words {
    fn new() -> Self {
        let mut random = Rng::with_seed(1);
        let mut word = |_| (0..random.usize(3..=8)).map(|_| random.lowercase()).collect();
        Self((0..VOCABULARY).map(&mut word).collect(), random)
    }

    /// Their frequencies roughly follow Zipf's law.
    fn take(&mut self, least: usize, most: usize) -> String {
        let count = self.1.usize(least..=most);
        Vec::from_iter((0..count).map(|_| &*self.0[(VOCABULARY as f64).powf(self.1.f64()) as usize - 1])).join(" ")
    }
}

#[derive(Clone, PartialEq, Message)]
struct Order {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(message, required, tag = "2")]
    placed: Time,
    #[prost(string, tag = "3")]
    customer: String,
    #[prost(string, tag = "4")]
    country: String,
    #[prost(string, tag = "5")]
    product: String,
    #[prost(int32, tag = "6")]
    quantity: i32,
    #[prost(double, tag = "7")]
    price: f64,
    #[prost(bool, tag = "8")]
    paid: bool,
    #[prost(int64, tag = "9")]
    shop: i64,
    #[prost(string, optional, tag = "10")]
    note: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

const ORDER_COLUMNS: &str = "id BIGINT, placed TIMESTAMP, customer STRING, country STRING, product STRING, \
                             quantity INT, price DOUBLE, paid BOOLEAN, shop BIGINT, note STRING";
const ORDER_AVRO: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "long"}, {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "customer", "type": "string"}, {"name": "country", "type": "string"}, {"name": "product", "type": "string"},
    {"name": "quantity", "type": "int"}, {"name": "price", "type": "double"}, {"name": "paid", "type": "boolean"},
    {"name": "shop", "type": "long"}, {"name": "note", "type": ["null", "string"]}]}"#;
const ORDER_PROTOBUF: &str = "syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; message Order {
    int64 id = 1; google.protobuf.Timestamp placed = 2; string customer = 3; string country = 4; string product = 5;
    int32 quantity = 6; double price = 7; bool paid = 8; int64 shop = 9; optional string note = 10; }";

/// The same ten flat fields in JSON, Avro and Protobuf.
pub fn orders() -> [Input; 3] {
    let (mut words, mut random) = (Words::new(), Rng::with_seed(2));
    let orders = Vec::from_iter((0..RECORDS as i64).map(|number| Order {
        id: 2_200_000_000 + number,
        placed: Time { seconds: 1_772_355_900 + number / 100, nanos: random.i32(0..1000) * 1_000_000 },
        customer: format!("user{}@example.com", random.u32(..1_000_000)),
        country: ["DE", "FR", "JP", "US"][random.usize(..4)].to_owned(),
        product: words.take(1, 1),
        quantity: random.i32(1..20),
        price: f64::from(random.u32(..100_000)) / 100.0,
        paid: random.bool(),
        shop: random.i64(0..5000),
        note: random.bool().then(|| words.take(3, 12)),
    }));
    let time = |order: &Order| DateTime::from_timestamp(order.placed.seconds, order.placed.nanos as u32).unwrap();
    let json = orders.iter().map(|order @ Order { id, customer, country, product, quantity, price, paid, shop, .. }| {
        let (placed, note) = (time(order).to_rfc3339_opts(SecondsFormat::Millis, true), json!(order.note));
        format!(
            r#"{{"id":{id},"placed":"{placed}","customer":"{customer}","country":"{country}","product":"{product}","quantity":{quantity},"price":{price},"paid":{paid},"shop":{shop},"note":{note}}}"#
        )
    });
    let schema = apache_avro::Schema::parse_str(ORDER_AVRO).unwrap();
    let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&schema).build().unwrap();
    let avro = orders.iter().map(|order| {
        let (placed, order) = (Avro::TimestampMillis(time(order).timestamp_millis()), order.clone());
        let values = [
            ("id", order.id.into()),
            ("placed", placed),
            ("customer", order.customer.into()),
            ("country", order.country.into()),
            ("product", order.product.into()),
            ("quantity", order.quantity.into()),
            ("price", order.price.into()),
            ("paid", order.paid.into()),
            ("shop", order.shop.into()),
            ("note", order.note.into()),
        ];
        let record = Avro::Record(values.map(|(name, value)| (name.to_owned(), value)).into());
        [&FRAME[..], &writer.write_value_to_vec(record).unwrap()].concat()
    });
    let protobuf = orders.iter().map(|order| [&FRAME[..], &[0], &order.encode_to_vec()].concat());
    [
        Input::new("json", ORDER_COLUMNS, json),
        Input::new("avro", ORDER_COLUMNS, avro).registered(ORDER_AVRO),
        Input::new("protobuf", ORDER_COLUMNS, protobuf).registered(ORDER_PROTOBUF),
    ]
}

/// Changes to a wiki, of which about half the fields are read. One text in 16 has escapes and more than ASCII.
pub fn events() -> Input {
    let (mut words, mut random) = (Words::new(), Rng::with_seed(2));
    let [titles, users, comments] = [(1, 4), (1, 2), (3, 12)].map(|(least, most)| {
        let tail = |number: u32| if number.is_multiple_of(16) { " \"Zürich\" 東京" } else { "" };
        Vec::from_iter((0..1 << 16).map(|number| json!(words.take(least, most) + tail(number)).to_string()))
    });
    let events = (0..RECORDS).map(|number| {
        let (request, id, time) = (random.u128(..), 2_200_000_000 + number, 1_700_000_000 + number / 30);
        let [title, user, comment] = [&titles, &users, &comments].map(|texts| &texts[random.usize(..texts.len())]);
        let [wiki, kind] = [["en", "en", "de", "ja"], ["edit", "edit", "edit", "log"]].map(|all| all[random.usize(..4)]);
        let (bot, old, new, revision) = (random.u8(..4) == 0, random.u16(..), random.u16(..), random.u32(..1 << 30));
        let length = if kind == "edit" { format!(r#""length":{{"old":{old},"new":{new}}},"#) } else { String::new() };
        format!(
            r#"{{"meta":{{"request_id":"{request:032x}","stream":"mediawiki.recentchange"}},"id":{id},"type":"{kind}","namespace":0,"title":{title},"comment":{comment},"timestamp":{time},"user":{user},"bot":{bot},"minor":false,{length}"revision":{{"old":{revision},"new":{revision}}},"server_url":"https://{wiki}.wikipedia.org","wiki":"{wiki}wiki"}}"#
        )
    });
    let columns = "id BIGINT, type STRING, title STRING, `user` STRING, bot BOOLEAN, server_url STRING, \
                   `timestamp` BIGINT, comment STRING, length STRUCT<old: INT, new: INT>";
    Input::new("json", columns, events)
}

/// The rows of a word count.
pub fn sentences() -> Input {
    let mut words = Words::new();
    let rows = (0..RECORDS).map(|number| {
        let text = words.take(10, 22);
        json!({ "filename": format!("file-{number:09}.txt"), "count": text.split(' ').count(), "words": text })
    });
    Input::new("json", "filename STRING, words STRING, count BIGINT", rows.map(|row| row.to_string()))
}
