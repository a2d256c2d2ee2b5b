//! One worker's open transaction.

use std::collections::{HashMap, HashSet};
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
    /// Of the topics for which a row had no key.
    is_compacted: HashMap<String, bool>,
    refusals: Refusals,
}

impl TransactionWriter {
    pub fn new(topics: Arc<OutputTopics>, group: Rc<dyn ConsumerGroup>, lead: Partition) -> Self {
        Self {
            topics,
            group,
            lead,
            producer: None,
            begun_at: None,
            is_compacted: HashMap::new(),
            refusals: Refusals::default(),
        }
    }

    /// Sees to the rows' topics, and holds back the rows that those would refuse.
    async fn admit(&mut self, rows: &Rows) -> Result<Rows> {
        let (topics, keys) = topics_and_keys(rows);
        let mut seen = HashSet::new();
        for row in 0..rows.len() {
            let (topic, is_keyless) = (topics.value(row), keys.is_null(row));
            let is_new = row == 0 || (topics.value(row - 1), keys.is_null(row - 1)) != (topic, is_keyless);
            if is_new && seen.insert((topic, is_keyless)) {
                self.topics.ensure_topic(topic).await?;
                if is_keyless && !self.is_compacted.contains_key(topic) {
                    self.is_compacted.insert(topic.to_owned(), self.topics.is_compacted(topic).await?);
                }
            }
        }
        let any_compacted = self.is_compacted.values().any(|&is_compacted| is_compacted);
        self.refusals.screen(rows, |row| {
            let is_refused = any_compacted && keys.is_null(row) && self.is_compacted[topics.value(row)];
            is_refused.then(|| format!("its key is null, and the topic `{}` is compacted", topics.value(row)))
        })
    }
}

#[async_trait(?Send)]
impl Writer for TransactionWriter {
    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        let settings = self.topics.settings.clone();
        let admitted = match (&settings.content, &self.producer) {
            (Content::Rows(_), _) => self.admit(rows).await?,
            (Content::DeadLetters, None) => {
                self.topics.check_holds_letters(&settings.config.topic).await.map(|()| rows.clone())?
            }
            (Content::DeadLetters, Some(_)) => rows.clone(),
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
