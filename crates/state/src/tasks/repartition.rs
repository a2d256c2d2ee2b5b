//! Sends rows to a stateful bolt's input topic.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::Client;
use landfall_api::claims::Claim;
use landfall_api::kafka::Kafka;
use landfall_api::rights::Rights;
use landfall_api::sink::{ConsumerGroup, Guarantee, Identity, Sink, SinkPlan};
use landfall_api::writer::{CommitKind, Due, Writer};
use landfall_core::clock;
use landfall_core::error::Result;
use landfall_core::record::{Account, Partition, Positions, Reads, Rows};
use landfall_expr::Selection;
use tokio::time::Instant;

use super::transaction::{TransactionalProducer, producer};
use crate::definition::Kind;
use crate::order::{Order, whole_topic};
use crate::sender::Sender;
use crate::topics::StateTopics;

/// The bolt's `commit_interval` comes on top of this.
const LINGER: Duration = Duration::from_millis(200);
const LONGEST_LINGER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct RepartitionPlan {
    pub topics: Arc<StateTopics>,
    /// The time of the rows that the writer observes.
    pub time: Option<Arc<Selection>>,
    pub order: Order,
    pub kafka: Client<dyn Kafka>,
}

impl SinkPlan for RepartitionPlan {
    fn describe(&self) -> String {
        format!("by key to Kafka {}", self.topics.input)
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::GroupTransaction
    }

    fn reads(&self) -> Reads {
        self.topics.state.reads()
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        self.topics.state.prepare(rows, account)
    }

    fn list_rights(&self, identity: &Identity, rights: &mut Rights) {
        identity.list_producer_rights(&self.topics.input, true, rights);
    }

    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>> {
        Ok(Box::new(RepartitionSink { plan: self.clone(), kafka: self.kafka.clone()?, identity }))
    }
}

struct RepartitionSink {
    plan: RepartitionPlan,
    kafka: Arc<dyn Kafka>,
    identity: Identity,
}

#[async_trait(?Send)]
impl Sink for RepartitionSink {
    async fn probe(&self) -> Result<String> {
        let exists = self.kafka.has_topic(&self.plan.topics.input).await?;
        Ok(if exists { "its topics exist" } else { "its topics will be made" }.to_owned())
    }

    async fn open(&self, claim: &Claim, group: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        let state = &self.plan.topics.state;
        let writer = RepartitionWriter {
            plan: self.plan.clone(),
            sender: Sender::new(state.clone(), state.partitions),
            producer: TransactionalProducer::open(self.kafka.as_ref(), &self.identity, claim, group).await?,
            since: None,
        };
        Ok((Box::new(writer), claim.copy.clone()))
    }

    async fn abort_transaction(&self, lead: &Partition) -> Result<()> {
        producer(self.kafka.as_ref(), &self.identity, lead).await.map(drop)
    }
}

struct RepartitionWriter {
    plan: RepartitionPlan,
    sender: Sender,
    producer: TransactionalProducer,
    since: Option<Instant>,
}

#[async_trait(?Send)]
impl Writer for RepartitionWriter {
    fn observe_time(&mut self, rows: &Rows) -> Result<()> {
        self.since.get_or_insert_with(Instant::now);
        let (Some(time), source, now) = (&self.plan.time, &rows.source.partition, clock::now()) else { return Ok(()) };
        match self.plan.order {
            Order::Kept => self.sender.observe(time, rows, source, now),
            Order::Traced => self.sender.observe_traced(time, rows, now),
            Order::Mixed => self.sender.observe(time, rows, &whole_topic(source), now),
        }
    }

    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        self.since.get_or_insert_with(Instant::now);
        self.sender.write(rows);
        Ok(rows.len())
    }

    fn is_full(&self) -> bool {
        self.sender.is_full()
    }

    fn interval(&self) -> Duration {
        let state = &self.plan.topics.state;
        let interval = state.settings.commit_interval.0;
        let linger = match state.kind {
            // The longer they wait, the more rows each partial total stands for.
            Kind::Totals { .. } => (interval / 5).clamp(LINGER, LONGEST_LINGER),
            _ => LINGER,
        };
        linger.min(interval)
    }

    fn due(&self) -> Option<Due> {
        Some(Due::commit(self.since? + self.interval()))
    }

    async fn commit(&mut self, positions: &Positions, _: CommitKind) -> Result<()> {
        self.since = None;
        let partitions = self.plan.topics.partitions(&self.plan.topics.input);
        self.producer.commit(&Vec::from_iter(partitions.into_iter().zip(self.sender.take()?)), positions).await
    }
}
