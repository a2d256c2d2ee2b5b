//! One worker's open transaction.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::Array;
use async_trait::async_trait;
use landfall_api::kafka::Producer;
use landfall_api::sink::ConsumerGroup;
use landfall_api::writer::{CommitKind, Due, Refusals, Sent, Writer};
use landfall_core::error::Result;
use landfall_core::record::{Partition, Positions, Rows};
use tokio::time::Instant;

use super::records::{Content, outgoing, topics_and_keys, with_letter};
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
}

impl TransactionWriter {
    pub fn new(topics: Arc<OutputTopics>, group: Rc<dyn ConsumerGroup>, lead: Partition) -> Self {
        Self { topics, group, lead, producer: None, begun_at: None, refusals: Refusals::default() }
    }

    /// Sees to the rows' topics, and holds back the rows that those would refuse.
    async fn admit(&mut self, rows: &Rows) -> Result<Rows> {
        let (topics, keys) = topics_and_keys(rows);
        let (mut seen, mut compacted) = (HashSet::new(), HashSet::new());
        for row in 0..rows.len() {
            let (topic, is_keyless) = (topics.value(row), keys.is_null(row));
            let is_new = row == 0 || (topics.value(row - 1), keys.is_null(row - 1)) != (topic, is_keyless);
            if is_new && seen.insert((topic, is_keyless)) {
                self.topics.ensure_topic(topic).await?;
                if is_keyless && self.topics.is_compacted(topic).await {
                    compacted.insert(topic);
                }
            }
        }
        self.refusals.screen(rows, |row| {
            let is_refused = keys.is_null(row) && compacted.contains(topics.value(row));
            is_refused.then(|| format!("its key is null, and the topic `{}` is compacted", topics.value(row)))
        })
    }
}

#[async_trait(?Send)]
impl Writer for TransactionWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        let settings = self.topics.settings.clone();
        let admitted = match settings.content {
            Content::Rows(_) => self.admit(rows).await?,
            Content::DeadLetters => rows.clone(),
        };
        let producer = match &mut self.producer {
            Some(producer) => producer,
            empty => empty.insert(self.topics.producer(&self.lead).await?),
        };
        if self.begun_at.is_none() {
            producer.begin()?;
            self.begun_at = Some(Instant::now());
        }
        let mut headers = Vec::new();
        for row in 0..admitted.len() {
            match settings.content {
                Content::Rows(_) => producer.send(&outgoing(&admitted, row, &mut headers)).await?,
                Content::DeadLetters => {
                    with_letter(&admitted, row, &settings.config, async |letter| producer.send(letter).await).await?
                }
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
