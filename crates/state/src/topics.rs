//! A stateful bolt's three topics, and seeing to them before a run starts.

use std::sync::Arc;
use std::time::Duration;

use landfall_api::kafka::{Kafka, Subscription};
use landfall_core::error::{Error, Result};
use landfall_core::record::Partition;

use crate::definition::State;
use crate::wire::MAX_RECORD;

/// A stateful bolt, and its topics. They all have the same partitions.
pub struct StateTopics {
    pub name: String,
    pub state: Arc<State>,
    pub input: Arc<str>,
    pub changelog: Arc<str>,
    pub results: Arc<str>,
}

impl StateTopics {
    pub fn new(pipeline: &str, bolt: &str, state: Arc<State>) -> Self {
        // No `topic_pattern` matches a name that starts like this.
        let topic = |purpose: &str| format!("__landfall-{pipeline}.{bolt}.{purpose}").into();
        Self {
            name: bolt.to_owned(),
            state,
            input: topic("input"),
            changelog: topic("changelog"),
            results: topic("results"),
        }
    }

    pub fn partitions(&self, topic: &Arc<str>) -> Vec<Partition> {
        (0..self.state.partitions.get()).map(|number| Partition::new(topic.clone(), number.into())).collect()
    }

    /// Makes the topics that are missing. It fails if those that are there do not fit the bolt.
    pub async fn prepare(&self, kafka: &dyn Kafka) -> Result<()> {
        let Self { state, input, changelog, results, .. } = self;
        let (largest, retention) = (MAX_RECORD.to_string(), state.settings.retention.0.as_millis().to_string());
        let passing = [("cleanup.policy", "delete"), ("retention.ms", &retention), ("retention.bytes", "-1")];
        // Kafka compacts only closed segments, and a restore reads all that it has not.
        let lasting = [("cleanup.policy", "compact"), ("segment.bytes", "134217728"), ("segment.ms", "600000")];
        for (topic, settings) in [(input, passing), (changelog, lasting), (results, passing)] {
            if !kafka.has_topic(topic).await? {
                let settings = [&settings[..], &[("max.message.bytes", &largest)]].concat();
                kafka.create_topic(topic, Some(state.partitions), &settings).await?;
            } else if topic == changelog {
                check_compacted(kafka, topic).await?;
            }
        }
        for topic in [input, changelog, results] {
            let found = loop {
                match kafka.topics(&Subscription::one(topic)).await?.0.get(topic) {
                    Some(found) => break found.partitions,
                    // Brokers learn of it a moment after the controller has answered.
                    None => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            };
            if found != i32::from(state.partitions.get()) {
                return Err(Error::setup(format_args!(
                    "the topic {topic} has {found} partitions, and the bolt needs {}. Change it back, or give it a new `name` to start afresh",
                    state.partitions
                )));
            }
        }
        Ok(())
    }
}

async fn check_compacted(kafka: &dyn Kafka, changelog: &str) -> Result<()> {
    match kafka.cleanup_policy(changelog).await? {
        Some(policy) if policy.trim() == "compact" => {}
        Some(policy) => {
            return Err(Error::setup(format_args!(
                "the topic {changelog} has cleanup.policy={policy}, so Kafka deletes the state of keys that have not \
                 changed for a while. Set it to `compact`, or give the bolt a new `name` to start afresh"
            )));
        }
        None => tracing::warn!("cannot read the cleanup.policy of {changelog}; see to it that it is `compact`"),
    }
    Ok(())
}
