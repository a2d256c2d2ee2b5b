//! Both tasks gather in memory, and send all in one short transaction that carries the group's offsets.

use std::rc::Rc;

use landfall_api::claims::Claim;
use landfall_api::kafka::{Kafka, Outgoing, Producer};
use landfall_api::sink::{ConsumerGroup, Identity};
use landfall_core::error::Result;
use landfall_core::record::{Partition, Positions};

use crate::wire::{MAX_RECORD, Outbox};

/// Making one aborts what the last of its id left open.
pub async fn producer(kafka: &dyn Kafka, identity: &Identity, lead: &Partition) -> Result<Box<dyn Producer>> {
    kafka.producer(Some(&identity.transactional_id(lead)), MAX_RECORD).await
}

/// Sends one worker's transactions.
pub struct TransactionalProducer {
    producer: Box<dyn Producer>,
    group: Rc<dyn ConsumerGroup>,
    task: String,
}

impl TransactionalProducer {
    pub async fn open(
        kafka: &dyn Kafka,
        identity: &Identity,
        claim: &Claim,
        group: &Rc<dyn ConsumerGroup>,
    ) -> Result<Self> {
        let lead = claim.lead()?;
        Ok(Self { producer: producer(kafka, identity, lead).await?, group: group.clone(), task: identity.sink.clone() })
    }

    /// With no records, the task's own commit of the positions is enough.
    pub async fn commit(&self, outboxes: &[(Partition, Outbox)], positions: &Positions) -> Result<()> {
        if outboxes.iter().all(|(_, outbox)| outbox.size() == 0) {
            return Ok(());
        }
        self.producer.begin()?;
        for (Partition { topic, number }, outbox) in outboxes {
            for [key, value] in outbox.records() {
                self.producer.send(&Outgoing { topic, partition: Some(*number), key, value, headers: &[] }).await?;
            }
        }
        self.group.commit_transaction(self.producer.as_ref(), &self.task, positions).await
    }
}
