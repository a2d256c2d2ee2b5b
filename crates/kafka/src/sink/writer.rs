//! One worker's open transaction.

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use landfall_api::kafka::Producer;
use landfall_api::sink::ConsumerGroup;
use landfall_api::writer::{CommitKind, Due, Writer};
use landfall_core::error::Result;
use landfall_core::record::{Partition, Positions, Rows};
use tokio::time::Instant;

use super::records::{Content, outgoing, with_letter};
use super::topics::OutputTopics;

pub struct TransactionWriter {
    topics: Arc<OutputTopics>,
    group: Rc<dyn ConsumerGroup>,
    /// The worker's first partition, which its transactions are named after.
    lead: Partition,
    /// Made for the first row, which most dead-letter writers never see.
    producer: Option<Box<dyn Producer>>,
    begun_at: Option<Instant>,
}

impl TransactionWriter {
    pub fn new(topics: Arc<OutputTopics>, group: Rc<dyn ConsumerGroup>, lead: Partition) -> Self {
        Self { topics, group, lead, producer: None, begun_at: None }
    }
}

#[async_trait(?Send)]
impl Writer for TransactionWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        let settings = &self.topics.settings;
        let producer = match &mut self.producer {
            Some(producer) => producer,
            empty => empty.insert(self.topics.producer(&self.lead).await?),
        };
        if self.begun_at.is_none() {
            producer.begin()?;
            self.begun_at = Some(Instant::now());
        }
        let (mut headers, mut ensured) = (Vec::new(), std::collections::HashSet::new());
        for row in 0..rows.len() {
            if let Content::DeadLetters = settings.content {
                with_letter(rows, row, &settings.config, async |letter| producer.send(letter).await).await?;
                continue;
            }
            let record = outgoing(rows, row, &mut headers);
            if settings.fixed_topic().is_none() && !ensured.contains(record.topic) {
                self.topics.ensure_topic(record.topic).await?;
                ensured.insert(record.topic.to_owned());
            }
            producer.send(&record).await?;
        }
        Ok(rows.len())
    }

    fn due(&self) -> Option<Due> {
        Some(Due::commit(self.begun_at? + self.topics.settings.config.commit_interval.0))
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
