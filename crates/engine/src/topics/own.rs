//! The topics in which a pipeline keeps records of its own. Each has one partition.

use landfall_api::access::Access;
use landfall_api::kafka::{Kafka, Outgoing, Producer};
use landfall_api::rights::{InKafka, Rights};
use landfall_api::sink::Identity;
use landfall_core::error::Result;
use landfall_core::record::Partition;

pub type Settings = &'static [(&'static str, &'static str)];

pub const KEPT_FOR_EVER: Settings = &[("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];

const MAX_RECORD: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct OwnTopic {
    pipeline: String,
    pub partition: Partition,
    settings: Settings,
}

impl OwnTopic {
    pub fn new(pipeline: &str, purpose: &str, settings: Settings) -> Self {
        // No `topic_pattern` matches a name that starts like this.
        let partition = Partition::new(format!("__landfall-{pipeline}-{purpose}"), 0);
        Self { pipeline: pipeline.to_owned(), partition, settings }
    }

    pub fn name(&self) -> &str {
        &self.partition.topic
    }

    pub fn list_rights(&self, rights: &mut Rights) {
        Identity::new(&self.pipeline, "").list_producer_rights(self.name(), true, rights);
        rights.need_in_kafka(InKafka::Topic(self.name().to_owned()), [Access::Consume]);
    }

    /// Makes it if it is missing.
    pub async fn prepare(&self, kafka: &dyn Kafka) -> Result<()> {
        kafka.ensure_topic(self.name(), self.settings).await
    }

    /// Writes one value, outside any transaction.
    pub async fn append(&self, kafka: &dyn Kafka, value: &str) -> Result<()> {
        self.prepare(kafka).await?;
        let producer = kafka.producer(None, MAX_RECORD).await?;
        producer.send(&self.record(None, value)).await?;
        producer.flush().await
    }

    /// Writes keys and values in one transaction of the worker whose first partition is `lead`. Its producer is `kept`
    /// until it fails. `writer` names its transactions, and holds a dot, which no sink's name does.
    pub async fn commit(
        &self,
        kafka: &dyn Kafka,
        kept: &mut Option<Box<dyn Producer>>,
        writer: &str,
        lead: &Partition,
        records: &[(Option<String>, String)],
    ) -> Result<()> {
        let producer = match kept.take() {
            Some(producer) => producer,
            None => {
                self.prepare(kafka).await?;
                kafka.producer(Some(&Identity::new(&self.pipeline, writer).transactional_id(lead)), MAX_RECORD).await?
            }
        };
        producer.begin()?;
        for (key, value) in records {
            producer.send(&self.record(key.as_deref(), value)).await?;
        }
        producer.flush().await?;
        producer.commit_records().await?;
        *kept = Some(producer);
        Ok(())
    }

    fn record<'a>(&'a self, key: Option<&'a str>, value: &'a str) -> Outgoing<'a> {
        let (key, value) = (key.map(str::as_bytes), Some(value.as_bytes()));
        Outgoing { topic: self.name(), partition: Some(self.partition.number), key, value, headers: &[] }
    }
}
