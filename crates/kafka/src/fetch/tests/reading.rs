use std::ops::Range;
use std::time::Duration;

use landfall_api::kafka::{Fetched, Fetcher, Reader};
use landfall_core::error::Result;
use landfall_core::record::Partition;
use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr as Code};

use crate::fetch::Fetchers;
use crate::settings::ClientSettings;

const PATIENCE: Duration = Duration::from_secs(120);

/// Two brokers, of which the first leads `t/0`.
struct Mock(MockCluster<'static, DefaultProducerContext>);

impl Mock {
    fn with(records: Range<i64>) -> Self {
        let mock = Self(MockCluster::new(2).unwrap());
        mock.0.create_topic("t", 1, 2).unwrap();
        mock.0.partition_leader("t", 0, Some(1)).unwrap();
        mock.produce(records);
        mock
    }

    fn produce(&self, records: Range<i64>) {
        let producer: BaseProducer =
            ClientConfig::new().set("bootstrap.servers", self.0.bootstrap_servers()).create().unwrap();
        records.for_each(|id| producer.send(BaseRecord::<(), _>::to("t").payload(&id.to_string())).unwrap());
        producer.flush(PATIENCE).unwrap();
    }

    fn open(&self, choice: Fetcher, from: i64) -> Box<dyn Reader> {
        let config = landfall_core::config::parse(&format!("brokers = ['{}']", self.0.bootstrap_servers())).unwrap();
        let fetchers = Fetchers::new(choice, &ClientSettings::new(&config).unwrap(), "group").unwrap();
        fetchers.open(&[(Partition::new("t", 0), from)].into()).unwrap()
    }
}

async fn next(reader: &mut Box<dyn Reader>) -> Result<Fetched> {
    tokio::time::timeout(PATIENCE, reader.next()).await.unwrap()
}

async fn assert_reads(reader: &mut Box<dyn Reader>, mut records: Range<i64>) {
    while !records.is_empty() {
        let Fetched::Batch(batch) = next(reader).await.unwrap() else { panic!("{records:?} is out of range") };
        assert_eq!(batch.span.start, records.start);
        for value in &batch.values {
            assert_eq!(value.unwrap(), records.next().unwrap().to_string().as_bytes());
        }
    }
}

#[tokio::test]
async fn every_version_since_kafka_2_is_spoken() {
    let mock = Mock::with(0..10);
    for (metadata, fetch) in [(5, 8), (6, 8), (7, 9), (7, 10), (8, 11), (9, 12), (10, 12), (11, 13), (12, 13), (9, 13)]
    {
        mock.0.apiversion(Api::Metadata, Some(0), Some(metadata)).unwrap();
        mock.0.apiversion(Api::Fetch, Some(0), Some(fetch)).unwrap();
        assert_reads(&mut mock.open(Fetcher::Native, 3), 3..10).await;
    }
}

#[tokio::test]
async fn librdkafka_reads_from_an_older_broker_unless_the_fetcher_is_forced() {
    let mock = Mock::with(0..10);
    mock.0.apiversion(Api::Fetch, Some(0), Some(7)).unwrap();
    assert_reads(&mut mock.open(Fetcher::Auto, 3), 3..10).await;
    let error = next(&mut mock.open(Fetcher::Native, 3)).await.err().unwrap();
    assert!(error.to_string().starts_with("spout.fetcher: this version of Kafka is beyond"), "{error}");
}

#[tokio::test]
async fn a_reader_follows_the_leader_and_outlasts_lost_connections() {
    let mock = Mock::with(0..10);
    let mut reader = mock.open(Fetcher::Native, 0);
    assert_reads(&mut reader, 0..10).await;
    mock.0.partition_leader("t", 0, Some(2)).unwrap();
    mock.produce(10..20);
    assert_reads(&mut reader, 10..20).await;
    mock.0.request_errors(Api::Fetch, &[Code::RD_KAFKA_RESP_ERR__TRANSPORT; 2]);
    mock.produce(20..30);
    assert_reads(&mut reader, 20..30).await;
}

#[tokio::test]
async fn a_refusal_and_an_offset_out_of_range_reach_the_caller() {
    let mock = Mock::with(0..10);
    assert!(matches!(next(&mut mock.open(Fetcher::Native, 11)).await, Ok(Fetched::OutOfRange(_))));
    mock.0.topic_error("t", Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED).unwrap();
    let error = next(&mut mock.open(Fetcher::Native, 0)).await.err().unwrap().to_string();
    assert!(error.starts_with("Kafka at 127.0.0.1:") && error.contains("t/0: TopicAuthorizationFailed"), "{error}");
}
