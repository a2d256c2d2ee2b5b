//! Kafka topics of the spout's own cluster, in transactions that carry the group's offsets.

mod config;
mod records;
mod topics;
mod writer;

use std::rc::Rc;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use indexmap::IndexMap;
use landfall_api::Client;
use landfall_api::access::Access;
use landfall_api::claims::Claim;
use landfall_api::dead_letters::{DeadLetters, LetterStorage};
use landfall_api::kafka::{Kafka, is_topic_name};
use landfall_api::rights::{InKafka, Rights};
use landfall_api::sink::{ConsumerGroup, Guarantee, Identity, Input, Sink, SinkPlan};
use landfall_api::writer::Writer;
use landfall_core::config::Zone;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Partition, Positions, Reads, Rows};
use landfall_core::sync::lock;

use self::config::default_commit_interval;
pub use self::config::{Config, DeadLetterConfig};
use self::records::{Content, KEY_COLUMN, RecordLayout};
use self::topics::{OutputTopics, SinkSettings};
use self::writer::TransactionWriter;

impl Config {
    pub fn plan(self, input: &Input<'_>, kafka: Client<dyn Kafka>) -> Result<Box<dyn SinkPlan>> {
        let content = Content::Rows(Box::new(RecordLayout::plan(&self, input)?));
        self.with(content, kafka)
    }

    fn with(self, content: Content, kafka: Client<dyn Kafka>) -> Result<Box<dyn SinkPlan>> {
        if !(10_000..=1_000_000_000).contains(&self.max_record_size.0) {
            return Err(Error::setup("max_record_size: it must be from 10 kB to 1 GB"));
        }
        if self.commit_interval.0 > std::time::Duration::from_secs(5) {
            return Err(Error::setup("commit_interval: it must be at most 5s, so that transactions do not time out"));
        }
        let settings = SinkSettings { config: self, content };
        match settings.fixed_topic() {
            Some(topic) if !is_topic_name(topic) => Err(Error::setup(records::bad_topic(topic)).at("topic")),
            _ => Ok(Box::new(KafkaPlan { settings: Arc::new(settings), kafka })),
        }
    }
}

impl DeadLetterConfig {
    pub fn plan(self, kafka: Client<dyn Kafka>) -> Result<DeadLetters> {
        let Self { topic, create, partitions, max_record_size } = self;
        let (key, value, format, headers, commit_interval) =
            (None, None, None, IndexMap::new(), default_commit_interval());
        let storage = LetterStorage::Topic(topic.clone());
        let config = Config {
            topic,
            timezone: Zone::default(),
            key,
            value,
            format,
            headers,
            create,
            partitions,
            max_record_size,
            commit_interval,
        };
        Ok(DeadLetters { sink: config.with(Content::DeadLetters, kafka)?.into(), storage })
    }
}

struct KafkaPlan {
    settings: Arc<SinkSettings>,
    kafka: Client<dyn Kafka>,
}

impl SinkPlan for KafkaPlan {
    fn describe(&self) -> String {
        format!("Kafka {}", self.settings.config.topic)
    }

    fn output(&self) -> Option<String> {
        Some(format!("kafka {}", self.settings.config.topic))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::GroupTransaction
    }

    fn topic(&self) -> Option<&str> {
        self.settings.fixed_topic()
    }

    fn key_column(&self) -> Option<usize> {
        self.topic().map(|_| KEY_COLUMN)
    }

    fn primary_key(&self) -> Option<&[usize]> {
        let Content::Rows(layout) = &self.settings.content else { return None };
        layout.is_mirror.then_some(&[0, KEY_COLUMN][..])
    }

    fn reads(&self) -> Reads {
        match &self.settings.content {
            Content::Rows(layout) => layout.reads(),
            Content::DeadLetters => Reads::All,
        }
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        match &self.settings.content {
            Content::Rows(layout) => layout.records(rows, self.settings.config.max_record_size, account),
            Content::DeadLetters => Ok(rows.clone()),
        }
    }

    fn list_rights(&self, identity: &Identity, rights: &mut Rights) {
        let topics = match &self.settings.content {
            Content::Rows(layout) => layout.topics(),
            Content::DeadLetters => self.settings.config.topic.clone(),
        };
        identity.list_producer_rights(&topics, self.settings.config.create, rights);
        rights.need_in_kafka(InKafka::Topic(topics), [Access::DescribeConfigs]);
    }

    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>> {
        let topics = OutputTopics {
            kafka: self.kafka.clone()?,
            settings: self.settings.clone(),
            identity,
            known_topics: Mutex::default(),
        };
        Ok(Box::new(KafkaSink(Arc::new(topics))))
    }
}

struct KafkaSink(Arc<OutputTopics>);

#[async_trait(?Send)]
impl Sink for KafkaSink {
    async fn probe(&self) -> Result<String> {
        let Some(topic) = self.0.settings.fixed_topic() else {
            return Ok("its topics depend on the records".to_owned());
        };
        if !self.0.find_topic(topic).await? {
            return Ok("the topic will be made".to_owned());
        } else if let Content::DeadLetters = self.0.settings.content {
            self.0.check_holds_letters(topic).await?;
        }
        Ok("the topic exists".to_owned())
    }

    async fn open(&self, claim: &Claim, group: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        // The last writer may have failed because one was deleted.
        lock(&self.0.known_topics).clear();
        if let Some(topic) = self.0.settings.fixed_topic() {
            self.0.ensure_topic(topic).await?;
            if let Content::DeadLetters = self.0.settings.content {
                self.0.check_holds_letters(topic).await?;
            }
        }
        let lead = claim.lead()?.clone();
        Ok((Box::new(TransactionWriter::new(self.0.clone(), group.clone(), lead)), claim.copy.clone()))
    }

    async fn abort_transaction(&self, lead: &Partition) -> Result<()> {
        self.0.producer(lead).await.map(drop)
    }
}
