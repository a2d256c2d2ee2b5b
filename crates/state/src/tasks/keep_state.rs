//! Keeps the shards of a worker's input partitions.
//!
//! Their results and their changelog go into one transaction with the offsets. After any failure the
//! writer is dropped with its shards, and the next one restores them from the changelog.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use landfall_api::access::Access;
use landfall_api::claims::Claim;
use landfall_api::kafka::Kafka;
use landfall_api::rights::{InKafka, Rights};
use landfall_api::sink::{ConsumerGroup, Guarantee, Identity, Sink, SinkPlan};
use landfall_api::writer::{CommitKind, Due, Writer};
use landfall_api::{Client, Limits, topic_id};
use landfall_core::clock;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::memory::{BUDGET, KeyMemory};
use landfall_core::record::{Account, Offsets, Partition, Positions, Rows};
use tokio::time::Instant;

use super::idleness::IdleChecks;
use super::start_from::seed;
use super::transaction::{TransactionalProducer, producer};
use super::upstream::Upstream;
use crate::changelog::ChangelogReader;
use crate::event_time::Quiet;
use crate::order::Order;
use crate::shard::{Quota, Shard};
use crate::topics::StateTopics;

#[derive(Clone)]
pub struct KeepStatePlan {
    pub topics: Arc<StateTopics>,
    pub senders: Arc<Upstream>,
    pub order: Order,
    pub kafka: Client<dyn Kafka>,
    pub limits: Limits,
}

impl KeepStatePlan {
    /// Whether the watermark follows the rows' origins, rather than the partitions that the senders read.
    fn awaits_stragglers(&self) -> bool {
        self.order != Order::Kept && self.topics.state.kind.timing().is_some_and(|timing| timing.quiet == Quiet::Holds)
    }
}

impl SinkPlan for KeepStatePlan {
    fn describe(&self) -> String {
        format!("state in Kafka {}", self.topics.changelog)
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::GroupTransaction
    }

    fn prepare(&self, messages: &Rows, _: &mut Account) -> Result<Rows> {
        Ok(messages.clone())
    }

    fn list_rights(&self, identity: &Identity, rights: &mut Rights) {
        let StateTopics { changelog, results, state, .. } = &*self.topics;
        identity.list_producer_rights(changelog, true, rights);
        identity.list_producer_rights(results, true, rights);
        rights.need_in_kafka(InKafka::Topic(changelog.to_string()), [Access::Consume, Access::DescribeConfigs]);
        state.start_from.iter().for_each(|start| start.counters.list_rights(&start.table, rights));
    }

    fn bind(&self, identity: Identity) -> Result<Box<dyn Sink>> {
        self.topics.state.start_from.iter().try_for_each(|start| start.counters.bind())?;
        Ok(Box::new(KeepStateSink {
            plan: self.clone(),
            kafka: self.kafka.clone()?,

            identity,
            memory: Arc::new(BUDGET.key_memory()),
        }))
    }
}

#[derive(Clone)]
struct KeepStateSink {
    plan: KeepStatePlan,
    kafka: Arc<dyn Kafka>,

    identity: Identity,
    /// Each of the process's writers has a sibling of it.
    memory: Arc<KeyMemory>,
}

#[async_trait(?Send)]
impl Sink for KeepStateSink {
    async fn probe(&self) -> Result<String> {
        let Some(start) = &self.plan.topics.state.start_from else {
            return Ok(format!("its state may take {}", self.plan.topics.state.settings.max_memory));
        };
        Ok(format!("new keys start from {}", start.counters.probe(&start.table).await.at("start_from")?))
    }

    async fn open(&self, claim: &Claim, group: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        self.probe().await?;
        let state = &self.plan.topics.state;
        let mut writer = KeepStateWriter {
            sink: self.clone(),
            producer: TransactionalProducer::open(self.kafka.as_ref(), &self.identity, claim, group).await?,
            shards: claim.copy.keys().map(|input| (input.number, Shard::new(state.clone()))).collect(),
            input_id: claim.copy.values().next().ok_or_else(Error::fenced)?.topic_id.clone(),
            idle_checks: state.kind.timing().map(|timing| IdleChecks::new(timing.idle, &self.plan.senders)),
            since: None,
            is_at_end: false,
            memory: self.memory.sibling(),
        };
        let ends = writer.restore().await?;
        let positions = writer.reconcile(claim.copy.clone());
        // Compaction takes records from before these ends once a later owner has replaced them, so nothing is lost then.
        if positions.is_err() && self.kafka.written(&Vec::from_iter(ends.keys().cloned())).await? != ends {
            return Err(Error::fenced());
        }
        let positions = positions?;
        if writer.idle_checks.is_some() {
            let mut sources = self.plan.senders.sources(self.kafka.as_ref()).await?;
            let silent = self.plan.senders.silent(self.kafka.as_ref(), &sources).await?;
            if self.plan.awaits_stragglers() {
                sources = self.plan.senders.origins(self.kafka.as_ref(), self.plan.order).await?;
                writer.shards.values_mut().for_each(Shard::await_stragglers);
            }
            for shard in writer.shards.values_mut() {
                shard.forget_times(&silent);
                shard.watch(sources.iter());
            }
        }
        Ok((Box::new(writer), positions))
    }

    async fn abort_transaction(&self, lead: &Partition) -> Result<()> {
        producer(self.kafka.as_ref(), &self.identity, lead).await.map(drop)
    }
}

struct KeepStateWriter {
    sink: KeepStateSink,
    producer: TransactionalProducer,
    /// By partition.
    shards: BTreeMap<i32, Shard>,
    input_id: Arc<str>,
    idle_checks: Option<IdleChecks>,
    /// When the first message since the last commit came.
    since: Option<Instant>,
    is_at_end: bool,
    memory: KeyMemory,
}

impl KeepStateWriter {
    /// Up to all that has been written, since the last commit may not be readable yet. Returns those ends.
    async fn restore(&mut self) -> Result<Offsets> {
        let (KeepStateSink { kafka, plan, .. }, began) = (self.sink.clone(), Instant::now());
        let partitions =
            Vec::from_iter(self.shards.keys().map(|&number| Partition::new(plan.topics.changelog.clone(), number)));
        let ends = kafka.written(&partitions).await?;
        if ends.values().all(|&end| end == 0) {
            return Ok(ends);
        }
        let mut reader = ChangelogReader::open(kafka.as_ref(), &partitions).await?;
        while let Some(batch) = reader.next(&ends).await? {
            let shard = self.shards.get_mut(&batch.partition.number).ok_or_else(Error::fenced)?;
            for (key, value) in batch.keys.iter().zip(&batch.values) {
                shard.restore(key.unwrap_or_default(), value)?;
            }
            self.check_memory()?;
        }
        let keys: usize = self.shards.values().map(|shard| shard.table.len()).sum();
        tracing::info!("{} restored {keys} keys in {:.1} s", plan.topics.name, began.elapsed().as_secs_f64());
        Ok(ends)
    }

    /// The changelog knows what it holds, so no message is merged twice, whatever became of the group's offsets.
    fn reconcile(&self, mut positions: Positions) -> Result<Positions> {
        for (input, position) in &mut positions {
            match self.shards[&input.number].merged() {
                Some((id, next)) if topic_id::is_same(id, &position.topic_id) => {
                    position.next = position.next.max(*next)
                }
                None if position.totals.written > 0 => {
                    return Err(Error::halt(format_args!(
                        "the topic {} has lost its state. To start afresh, give the bolt a new `name`",
                        self.sink.plan.topics.changelog
                    )));
                }
                _ => {}
            }
        }
        Ok(positions)
    }

    fn check_memory(&mut self) -> Result<()> {
        let limit = self.sink.plan.topics.state.settings.max_memory;
        let own = self.shards.values().map(|shard| shard.table.memory_size()).sum();
        let all = self.memory.set(own)? as u64;
        (all <= limit.0).then_some(()).ok_or_else(|| {
            Error::halt(format_args!(
                "its keys take more than `max_memory`, which is {limit}. Raise that, run more processes, or keep keys \
                 for less long, as with `ttl`; nothing is lost"
            ))
        })
    }

    async fn end_idle_check(&mut self, positions: &Positions) -> Result<()> {
        let Some(idle_checks) = &mut self.idle_checks else { return Ok(()) };
        let KeepStateSink { kafka, plan, .. } = &self.sink;
        let Some(mut sources) = idle_checks.end(kafka.as_ref(), positions).await? else { return Ok(()) };
        if plan.awaits_stragglers() {
            let is_drained = sources.values().all(|&is_drained| is_drained);
            let origins = plan.senders.origins(kafka.as_ref(), plan.order).await?;
            sources = origins.into_iter().map(|origin| (origin, is_drained)).collect();
        }
        let mut holder = None;
        for shard in self.shards.values_mut() {
            if self.is_at_end {
                // No one else is sending, so there is nothing to wait for.
                shard.watch(sources.keys());
            }
            let lasted = if self.is_at_end { Duration::ZERO } else { idle_checks.length };
            holder = shard.end_idle_check(&sources, lasted).or(holder);
        }
        idle_checks.note_holder(&plan.topics, holder, self.is_at_end);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Writer for KeepStateWriter {
    async fn write(&mut self, messages: &Rows) -> Result<usize> {
        self.since.get_or_insert_with(Instant::now);
        let (source, mut taken) = (&messages.source, 0);
        while taken == 0 || (taken < messages.len() && !self.is_full()) {
            let shard = self.shards.get_mut(&source.partition.number).ok_or_else(Error::fenced)?;
            let (message, now) = (source.value(messages.origin(taken)).unwrap_or_default(), clock::now());
            if let Some(start) = &self.sink.plan.topics.state.start_from {
                seed(start, shard, message, now).await?;
            }
            shard.merge(message, (self.input_id.clone(), messages.offset(taken) + 1), now)?;
            self.check_memory()?;
            taken += 1;
        }
        Ok(taken)
    }

    fn is_full(&self) -> bool {
        self.shards.values().map(|shard| shard.load(self.sink.plan.limits.changed_keys)).sum::<f64>() >= 1.0
    }

    fn is_clean(&self) -> bool {
        self.since.is_none()
    }

    fn interval(&self) -> Duration {
        self.sink.plan.topics.state.settings.commit_interval.0
    }

    fn due(&self) -> Option<Due> {
        let interval = self.since.map(|since| since + self.interval());
        let waits = self.shards.values().any(|shard| !shard.table.is_empty());
        let idle_check = self.idle_checks.as_ref().filter(|_| waits).map(|idle_checks| idle_checks.due);
        let timer = self.shards.values().filter_map(Shard::due).min();
        let timer = timer.map(|at| Instant::now() + Duration::from_millis((at - clock::now()).max(0) as u64));
        [interval, idle_check, timer].into_iter().flatten().min().map(Due::commit)
    }

    async fn commit(&mut self, positions: &Positions, kind: CommitKind) -> Result<()> {
        self.since = None;
        if kind == CommitKind::EndOfInput {
            self.is_at_end = true;
            self.idle_checks.iter_mut().for_each(IdleChecks::cut_short);
        }
        self.end_idle_check(positions).await?;
        let (topics, now) = (self.sink.plan.topics.clone(), clock::now());
        loop {
            let (mut outboxes, mut quota) = (Vec::new(), Quota(self.sink.plan.limits.changed_keys));
            for (&number, shard) in &mut self.shards {
                if self.is_at_end {
                    shard.hurry(now)?;
                }
                let partitions =
                    [&topics.results, &topics.changelog].map(|topic| Partition::new(topic.clone(), number));
                outboxes.extend(partitions.into_iter().zip(shard.flush(now, &mut quota)?));
            }
            self.producer.commit(&outboxes, positions).await?;
            if !quota.is_used_up() {
                return self.check_memory();
            }
        }
    }
}
