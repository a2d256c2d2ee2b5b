//! What stands for a sink whose writers are planned or named by the records, where the whole of it is asked. It has no store.

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use landfall_api::claims::Claim;
use landfall_api::kafka::Kafka;
use landfall_api::sink::{ConsumerGroup, Identity, Sink};
use landfall_api::writer::Writer;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Partition, Positions};

pub struct Routed {
    /// If its writers have Kafka transactions.
    pub kafka: Option<Arc<dyn Kafka>>,
    pub identity: Identity,
}

#[async_trait(?Send)]
impl Sink for Routed {
    async fn probe(&self) -> Result<String> {
        Ok("what it writes depends on the records".to_owned())
    }

    async fn open(&self, _: &Claim, _: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        Err(Error::halt("internal error: this sink has no writer before it has rows"))
    }

    async fn abort_transaction(&self, lead: &Partition) -> Result<()> {
        let Some(kafka) = &self.kafka else { return Ok(()) };
        kafka.producer(Some(&self.identity.transactional_id(lead)), 1 << 20).await.map(drop)
    }
}
