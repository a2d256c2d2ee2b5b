//! The columns that are guessed for JSON without a schema, in a topic that all processes write and read.
//!
//! A new field is proposed there, and the topic is read to its end, before any of its rows is handed on. The first proposal
//! wins. So a column has one type in every process and after every restart, whichever value each of them meets first.

use std::sync::Arc;

use landfall_api::kafka::{Kafka, Producer};
use landfall_api::rights::Rights;
use landfall_api::versioned::{parse_versioned, to_json};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::Partition;
use landfall_formats::decode::Guesses;
use landfall_state::{ChangelogReader, settled_ends};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::own::{KEPT_FOR_EVER, OwnTopic};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Proposal {
    landfall: u32,
    topic: Arc<str>,
    columns: serde_json::Value,
}

pub struct GuessedColumns {
    topic: OwnTopic,
    /// The next offset to read.
    next: Mutex<i64>,
}

impl GuessedColumns {
    pub fn new(pipeline: &str) -> Self {
        Self { topic: OwnTopic::new(pipeline, "columns", KEPT_FOR_EVER), next: Mutex::default() }
    }

    pub fn list_rights(&self, rights: &mut Rights) {
        self.topic.list_rights(rights);
    }

    fn place(&self) -> String {
        format!("the guessed columns in the topic {}", self.topic.name())
    }

    /// Takes in all that has been proposed so far.
    pub async fn read(&self, kafka: &dyn Kafka, guesses: &dyn Guesses) -> Result<()> {
        let (mut next, partitions) = (self.next.lock().await, std::slice::from_ref(&self.topic.partition));
        let reading = async {
            if !kafka.has_topic(self.topic.name()).await? {
                return Ok(());
            }
            let ends = settled_ends(kafka, partitions).await?;
            // One that has been made anew is shorter.
            let from = if *next <= ends[&self.topic.partition] { *next } else { 0 };
            let mut reader = ChangelogReader::at(kafka, [(self.topic.partition.clone(), from)].into())?;
            while let Some(batch) = reader.next(&ends).await? {
                for json in batch.values.iter().flatten() {
                    let Proposal { topic, columns, .. } = parse_versioned(json, FORMAT)?;
                    guesses.agree(&topic, columns)?;
                }
                *next = batch.span.end;
            }
            Ok::<_, Error>(())
        };
        reading.await.at(self.place())
    }

    /// Returns whether the topic had columns that were not agreed. Its records must then be decoded again. `producer` is
    /// kept for the worker whose first partition is `lead`.
    pub async fn settle(
        &self,
        kafka: &dyn Kafka,
        guesses: &dyn Guesses,
        topic: &Arc<str>,
        (producer, lead): (&mut Option<Box<dyn Producer>>, &Partition),
    ) -> Result<bool> {
        let Some(columns) = guesses.proposal(topic) else { return Ok(false) };
        let json = to_json(&Proposal { landfall: FORMAT, topic: topic.clone(), columns })?;
        self.topic.commit(kafka, producer, "spout.columns", lead, &[(None, json)]).await.at(self.place())?;
        self.read(kafka, guesses).await.map(|()| true)
    }
}
