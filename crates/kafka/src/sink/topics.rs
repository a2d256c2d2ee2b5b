//! The topics that a sink writes, and the producers that write them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use landfall_api::kafka::{Kafka, Producer};
use landfall_api::sink::Identity;
use landfall_core::error::{Error, Result};
use landfall_core::record::Partition;
use landfall_core::sync::lock;

use super::config::Config;
use super::records::Content;

pub struct SinkSettings {
    pub config: Config,
    pub content: Content,
}

impl SinkSettings {
    pub fn fixed_topic(&self) -> Option<&str> {
        match &self.content {
            Content::Rows(layout) => layout.fixed_topic(),
            Content::DeadLetters => Some(&self.config.topic),
        }
    }
}

pub struct OutputTopics {
    pub kafka: Arc<dyn Kafka>,
    pub settings: Arc<SinkSettings>,
    pub identity: Identity,
    /// Those that exist, and whether each is compacted, if that has been asked.
    pub known_topics: Mutex<BTreeMap<String, Option<bool>>>,
}

impl OutputTopics {
    /// Making one aborts what the last of its id left open. It is the group's generation that stops zombies, though.
    pub async fn producer(&self, lead: &Partition) -> Result<Box<dyn Producer>> {
        self.kafka
            .producer(Some(&self.identity.transactional_id(lead)), self.settings.config.max_record_size.0 as usize)
            .await
    }

    /// Whether the topic is there. A producer would only say that it timed out.
    pub async fn find_topic(&self, topic: &str) -> Result<bool> {
        match self.kafka.has_topic(topic).await? {
            false if !self.settings.config.create => {
                Err(Error::setup(format_args!("Kafka has no topic `{topic}`; make it, or set `create = true`")))
            }
            found => Ok(found),
        }
    }

    /// Not if the broker does not tell, as without the right to DescribeConfigs.
    pub async fn is_compacted(&self, topic: &str) -> bool {
        if let Some(&Some(known)) = lock(&self.known_topics).get(topic) {
            return known;
        }
        let policy = self.kafka.cleanup_policy(topic).await.ok().flatten();
        if policy.is_none() {
            tracing::warn!("cannot read the cleanup.policy of {topic}, and takes it for a topic that is not compacted");
        }
        let is_compacted = policy.is_some_and(|policy| policy.contains("compact"));
        lock(&self.known_topics).insert(topic.to_owned(), Some(is_compacted));
        is_compacted
    }

    /// Kafka would refuse a letter that has no key, and keep only the last of those that share one.
    pub async fn check_holds_letters(&self, topic: &str) -> Result<()> {
        if self.is_compacted(topic).await {
            return Err(Error::halt(format_args!(
                "the topic `{topic}` is compacted, so it would lose letters; set its cleanup.policy to `delete`"
            )));
        }
        Ok(())
    }

    pub async fn ensure_topic(&self, topic: &str) -> Result<()> {
        let known = || lock(&self.known_topics);
        if !known().contains_key(topic) {
            if !self.find_topic(topic).await? {
                self.kafka.create_topic(topic, self.settings.config.partitions, &[]).await?;
            }
            known().insert(topic.to_owned(), None);
        }
        Ok(())
    }
}
