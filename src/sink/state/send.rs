//! Sends rows to a stateful bolt's input topic.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Home, Outlet, producer};
use crate::ambient;
use crate::client::Servers;
use crate::client::kafka::Kafka;
use crate::client::rights::Rights;
use crate::commit::{Book, Claim};
use crate::error::Result;
use crate::expr::Selection;
use crate::record::{Account, Partition, Positions, Reads, Rows};
use crate::sink::{Due, Guarantee, Identity, Sink, SinkPlan, Writer};
use crate::state::{Kind, Sender};

/// The bolt's `commit_interval` comes on top of this.
const LINGER: Duration = Duration::from_millis(200);
const LONGEST_LINGER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Sending {
    pub home: Arc<Home>,
    /// The time of the rows that the writer observes.
    pub time: Option<Arc<Selection>>,
    /// Whether they are another bolt's results, whose times speak for none of their partitions.
    pub is_mixed: bool,
}

impl SinkPlan for Sending {
    fn describe(&self) -> String {
        format!("by key to Kafka {}", self.home.input)
    }

    fn reads(&self) -> Reads {
        self.home.state.reads()
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        self.home.state.prepare(rows, account)
    }

    fn list_rights(&self, identity: &Identity, rights: &mut Rights) {
        identity.list_producer_rights(&self.home.input, true, rights);
    }

    fn bind(&self, servers: &Servers, identity: Identity) -> Result<Box<dyn Sink>> {
        Ok(Box::new(SendSink { plan: self.clone(), kafka: servers.kafka.clone()?, identity }))
    }
}

struct SendSink {
    plan: Sending,
    kafka: Arc<dyn Kafka>,
    identity: Identity,
}

#[async_trait(?Send)]
impl Sink for SendSink {
    fn guarantee(&self) -> Guarantee {
        Guarantee::GroupTransaction
    }

    async fn probe(&self) -> Result<String> {
        let exists = self.kafka.has_topic(&self.plan.home.input).await?;
        Ok(if exists { "its topics exist" } else { "its topics will be made" }.to_owned())
    }

    async fn open(&self, claim: &Claim, book: &Rc<Book>) -> Result<(Box<dyn Writer>, Positions)> {
        let state = &self.plan.home.state;
        let writer = SendWriter {
            plan: self.plan.clone(),
            sender: Sender::new(state.clone(), state.partitions),
            outlet: Outlet::open(self.kafka.as_ref(), &self.identity, claim, book).await?,
            since: None,
        };
        Ok((Box::new(writer), claim.copy.clone()))
    }

    async fn abort_transaction(&self, lead: &Partition) -> Result<()> {
        producer(self.kafka.as_ref(), &self.identity, lead).await.map(drop)
    }
}

struct SendWriter {
    plan: Sending,
    sender: Sender,
    outlet: Outlet,
    since: Option<Instant>,
}

#[async_trait(?Send)]
impl Writer for SendWriter {
    fn observe(&mut self, rows: &Rows) -> Result<()> {
        self.since.get_or_insert_with(Instant::now);
        let Partition { topic, number } = &rows.source.partition;
        let source = Partition::new(topic.clone(), if self.plan.is_mixed { -1 } else { *number });
        self.plan.time.as_ref().map_or(Ok(()), |time| self.sender.observe(time, rows, &source, ambient::now()))
    }

    async fn write(&mut self, rows: &Rows) -> Result<usize> {
        self.since.get_or_insert_with(Instant::now);
        self.sender.write(rows);
        Ok(rows.len())
    }

    fn is_full(&self) -> bool {
        self.sender.is_full()
    }

    fn due(&self) -> Option<Due> {
        let state = &self.plan.home.state;
        let interval = state.settings.commit_interval.0;
        let linger = match state.kind {
            // The longer they wait, the more rows each partial total stands for.
            Kind::Totals { .. } => (interval / 5).clamp(LINGER, LONGEST_LINGER),
            _ => LINGER,
        };
        Some(Due::commit(self.since? + linger.min(interval)))
    }

    async fn commit(&mut self, positions: &Positions, _: bool) -> Result<()> {
        self.since = None;
        let partitions = self.plan.home.partitions(&self.plan.home.input);
        self.outlet.commit(&Vec::from_iter(partitions.into_iter().zip(self.sender.take()?)), positions).await
    }
}
