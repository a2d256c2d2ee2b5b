//! One worker's open transaction.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::kafka::{Outgoing, Producer};
use landfall_api::sink::ConsumerGroup;
use landfall_api::writer::{CommitKind, Due, Refusals, Sent, Writer};
use landfall_core::error::Result;
use landfall_core::record::{Partition, Positions, Rows};
use tokio::time::Instant;

use super::records::{Content, TopicRules, outgoing, topics_of, with_letter};
use super::topics::OutputTopics;

pub struct TransactionWriter {
    topics: Arc<OutputTopics>,
    group: Rc<dyn ConsumerGroup>,
    /// The worker's first partition, which its transactions are named after.
    lead: Partition,
    /// Made for the first row, which most dead-letter writers never see.
    producer: Option<Box<dyn Producer>>,
    begun_at: Option<Instant>,
    refusals: Refusals,
    queued: Queued,
}

/// The producer fills its batches up to `max_record_size`, and a topic that takes less refuses them whole. These are
/// the bytes for such topics since the last flush, and the least of their limits.
#[derive(Default)]
struct Queued(usize, Option<usize>);

impl Queued {
    async fn send(&mut self, producer: &dyn Producer, record: &Outgoing<'_>, rules: &TopicRules) -> Result<()> {
        if let Some(own) = rules.max_batch {
            let (size, limit) = (record.size(), self.1.map_or(own, |least| least.min(own)));
            *self = if self.0 + size > limit {
                producer.flush().await?;
                Self(size, Some(own))
            } else {
                Self(self.0 + size, Some(limit))
            };
        }
        producer.send(record).await
    }
}

impl TransactionWriter {
    pub fn new(topics: Arc<OutputTopics>, group: Rc<dyn ConsumerGroup>, lead: Partition) -> Self {
        Self {
            topics,
            group,
            lead,
            producer: None,
            begun_at: None,
            refusals: Refusals::default(),
            queued: Queued::default(),
        }
    }

    /// Sees to the rows' topics, and holds back the rows that those would refuse. Returns also the rules that bear on any.
    async fn admit<'a>(&mut self, rows: &'a Rows) -> Result<(Rows, HashMap<&'a str, Arc<TopicRules>>)> {
        let (topics, mut rules, mut headers) = (topics_of(rows), HashMap::new(), Vec::new());
        for row in (0..rows.len()).filter(|&row| row == 0 || topics.value(row - 1) != topics.value(row)) {
            if !rules.contains_key(topics.value(row)) {
                rules.insert(topics.value(row), self.topics.ensure_topic(topics.value(row)).await?);
            }
        }
        rules.retain(|_, rules| rules.is_compacted || rules.max_batch.is_some() || rules.collides_with.is_some());
        let admitted = self
            .refusals
            .screen(rows, |row| fault(rules.get(topics.value(row))?, &outgoing(rows, row, &mut headers)))?;
        Ok((admitted, rules))
    }

    async fn begin(&mut self) -> Result<(&dyn Producer, &mut Queued)> {
        let producer = match &mut self.producer {
            Some(producer) => producer,
            empty => empty.insert(self.topics.producer(&self.lead).await?),
        };
        if self.begun_at.is_none() {
            producer.begin()?;
            (self.begun_at, self.queued) = (Some(Instant::now()), Queued::default());
        }
        Ok((&**producer, &mut self.queued))
    }
}

/// Why a topic would never take a record.
fn fault(rules: &TopicRules, record: &Outgoing<'_>) -> Option<String> {
    let (topic, size) = (record.topic, record.size());
    if let Some(other) = &rules.collides_with {
        Some(format!("Kafka cannot have the topic `{topic}` beside `{other}`"))
    } else if rules.is_compacted && record.key.is_none() {
        Some(format!("its key is null, and the topic `{topic}` is compacted"))
    } else {
        let limit = rules.max_batch.filter(|&limit| size > limit)?;
        Some(format!("the record has {size} bytes, and the topic `{topic}` takes {limit} (`max.message.bytes`)"))
    }
}

#[async_trait(?Send)]
impl Writer for TransactionWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        let settings = self.topics.settings.clone();
        if let Content::DeadLetters = settings.content {
            let rules = self.topics.ensure_topic(&settings.config.topic).await?;
            let (producer, queued) = self.begin().await?;
            for row in 0..rows.len() {
                let send = async |letter: &Outgoing<'_>| queued.send(producer, letter, &rules).await;
                with_letter(rows, row, &settings.config, &rules, send).await?;
            }
            return Ok(rows.len());
        }
        let (admitted, rules) = self.admit(rows).await?;
        let ((producer, queued), mut headers) = (self.begin().await?, Vec::new());
        for row in 0..admitted.len() {
            let record = outgoing(&admitted, row, &mut headers);
            match rules.get(record.topic) {
                Some(rules) => queued.send(producer, &record, rules).await?,
                None => producer.send(&record).await?,
            }
        }
        Ok(rows.len())
    }

    fn is_full(&self) -> bool {
        self.refusals.is_full()
    }

    async fn send(&mut self) -> Result<Vec<Sent>> {
        Ok(self.refusals.take())
    }

    fn interval(&self) -> Duration {
        self.topics.settings.config.commit_interval.0
    }

    fn due(&self) -> Option<Due> {
        Some(Due::commit(self.begun_at? + self.interval()))
    }

    async fn commit(&mut self, positions: &Positions, _: CommitKind) -> Result<()> {
        match (self.begun_at.take(), &self.producer) {
            (Some(_), Some(producer)) => {
                self.group.commit_transaction(producer.as_ref(), &self.topics.identity.sink, positions).await
            }
            _ => Ok(()),
        }
    }
}
