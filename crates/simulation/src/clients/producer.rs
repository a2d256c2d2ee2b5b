//! A transactional Kafka producer.

use std::cell::{Cell, RefCell};

use async_trait::async_trait;
use landfall_api::kafka::{Commits, Generation, Outgoing, Producer};
use landfall_core::error::Result;
use landfall_core::record::Partition;

use crate::network::Link;
use crate::request::{Request, Server};
use crate::servers::kafka::broker::Record;
use crate::servers::kafka::coordinator::MemberGeneration;
use crate::world::World;

pub async fn init(link: &Link, id: &str) -> Result<Box<dyn Producer>> {
    let own = id.to_owned();
    let init = move |world: &mut World| Ok(world.kafka.init_producer(&own));
    let epoch = link.send(Request::new(Server::Kafka, "init_producer", id), init).await?;
    Ok(Box::new(TransactionalProducer {
        link: link.clone(),
        id: id.to_owned(),
        epoch,
        number: Cell::new(0),
        queue: RefCell::default(),
    }))
}

struct TransactionalProducer {
    link: Link,
    id: String,
    epoch: u32,
    /// Of its latest transaction.
    number: Cell<usize>,
    queue: RefCell<Vec<(Partition, Record)>>,
}

impl TransactionalProducer {
    /// The brokers drop a request that the client has sent twice.
    fn request(&self, kind: &'static str) -> Request {
        Request::new(Server::Kafka, kind, &self.id).once()
    }
}

#[async_trait(?Send)]
impl Producer for TransactionalProducer {
    fn begin(&self) -> Result<()> {
        self.number.set(self.link.world.lock().kafka.begin_transaction(&self.id, self.epoch));
        Ok(())
    }

    fn offer(&self, Outgoing { topic, partition, key, value, .. }: &Outgoing<'_>) -> Result<()> {
        let record = [key, value].map(|bytes| bytes.map(<[u8]>::to_vec));
        self.queue.borrow_mut().push((Partition::new(*topic, partition.unwrap_or(0)), record));
        Ok(())
    }

    async fn flush(&self) -> Result<()> {
        let (number, mut queue) = (self.number.get(), self.queue.take());
        let produce = move |world: &mut World| {
            queue.drain(..).try_for_each(|(partition, record)| world.kafka.broker.append(number, &partition, record))
        };
        self.link.send(self.request("produce"), produce).await
    }

    async fn commit(&self, commits: &Commits, generation: Generation) -> Result<()> {
        let (number, commits) = (self.number.get(), commits.clone());
        let member = generation.downcast::<MemberGeneration>().unwrap();
        let add = move |world: &mut World| world.kafka.add_offsets(number, &member, &commits);
        self.link.send(self.request("txn_offsets"), add).await?;
        self.commit_records().await
    }

    async fn commit_records(&self) -> Result<()> {
        let (number, id) = (self.number.get(), self.id.clone());
        self.link.send(self.request("end_txn"), move |world| world.kafka.commit_transaction(number, &id)).await
    }
}

/// Aborts the open transaction, if there is one and the broker can be told.
impl Drop for TransactionalProducer {
    fn drop(&mut self) {
        let (world, process) = (&mut *self.link.world.lock(), self.link.process);
        if world.processes[process].alive && world.faults.outage(Server::Kafka, process).is_none() {
            let _ = world.kafka.broker.decide(self.number.get(), false);
        }
    }
}
