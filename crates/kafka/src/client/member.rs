//! Membership of a consumer group. This client is dealt partitions but never fetches from them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use landfall_api::kafka::{Commits, Event, Generation, Member, Subscription};
use landfall_core::error::{Error, Result};
use landfall_core::record::Partition;
use landfall_core::sync::lock;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use tokio::sync::Notify;

use super::describe::topic_names;
use crate::partition_lists::commit_lists;
use crate::refusals::Refusals;
use crate::settings::{ClientSettings, discard, unbuildable};

/// Well below any `max.poll.interval.ms`.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A poll that takes a line of librdkafka's log looks like one that finds nothing, and no news comes of what is queued
/// behind it. A new client starts with several such lines.
const POLLS: usize = 16;
const LONGEST_RESIGNATION: Duration = Duration::from_secs(60);
const MATCH_INTERVAL: Duration = Duration::from_secs(10);

pub struct GroupMember {
    settings: ClientSettings,
    subscription: Subscription,
    /// `None` after leaving.
    consumer: RefCell<Option<Arc<BaseConsumer<Rebalances>>>>,
    news: Arc<Notify>,
    topics: RefCell<Vec<String>>,
    matched_at: Cell<Option<Instant>>,
    resigns: Cell<bool>,
}

#[derive(Default)]
struct Rebalances {
    events: Mutex<VecDeque<Event>>,
    /// Asked for later, it could be that of a member that was thrown out, which the broker does not check.
    generation: Mutex<Option<Generation>>,
    leaving: AtomicBool,
    refusals: Refusals,
}

impl ClientContext for Rebalances {
    fn error(&self, error: KafkaError, reason: &str) {
        self.refusals.error(error, reason);
    }
}

impl ConsumerContext for Rebalances {
    /// librdkafka waits for an answer to each event. That to a revocation is left to `release`.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, change: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let (event, answer) = if change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let dealt =
                partitions.elements().iter().map(|entry| Partition::new(entry.topic(), entry.partition())).collect();
            let generation = consumer.group_metadata().filter(|_| !consumer.assignment_lost());
            *lock(&self.generation) = generation.map(|metadata| Arc::new(metadata) as Generation);
            (Event::Assigned(dealt), consumer.assign(&TopicPartitionList::new()))
        } else {
            let event = if consumer.assignment_lost() { Event::Lost } else { Event::Revoked };
            (event, if self.leaving.load(Ordering::Relaxed) { consumer.unassign() } else { Ok(()) })
        };
        if let Err(error) = answer {
            tracing::debug!("Kafka: {error}");
        }
        lock(&self.events).push_back(event);
    }
}

impl GroupMember {
    pub fn join(
        settings: &ClientSettings,
        group: &str,
        subscription: &Subscription,
        member_name: &str,
    ) -> Result<Self> {
        let context = Rebalances { refusals: settings.refusals.clone(), ..Rebalances::default() };
        let mut consumer: BaseConsumer<Rebalances> =
            settings.member(group, member_name).create_with_context(context).map_err(unbuildable)?;
        let news = Arc::new(Notify::new());
        let notifier = news.clone();
        consumer.set_nonempty_callback(move || notifier.notify_one());
        let member = Self {
            settings: settings.clone(),
            subscription: subscription.clone(),
            consumer: RefCell::new(Some(Arc::new(consumer))),
            news,
            topics: RefCell::default(),
            matched_at: Cell::new(None),
            resigns: Cell::new(false),
        };
        if let Subscription::Topics(names) = subscription {
            member.subscribe(names.clone())?;
        }
        Ok(member)
    }

    fn subscribe(&self, topics: Vec<String>) -> Result<()> {
        if !topics.is_empty() && topics != *self.topics.borrow() {
            let names: Vec<&str> = topics.iter().map(String::as_str).collect();
            self.consumer()?.subscribe(&names).map_err(|error| Error::setup(error).at("spout"))?;
            self.topics.replace(topics);
        }
        Ok(())
    }

    /// librdkafka could match a pattern itself, but in another dialect, which would miss topics in silence.
    async fn follow_pattern(&self) -> Result<()> {
        if matches!(self.subscription, Subscription::Topics(_))
            || self.matched_at.get().is_some_and(|at| at.elapsed() < MATCH_INTERVAL)
        {
            return Ok(());
        }
        let (consumer, subscription) = (self.consumer()?, self.subscription.clone());
        // A broker that is down is reported elsewhere, and asked again next time.
        let topics = self.settings.call(move || topic_names(consumer.as_ref(), &subscription)).await;
        self.matched_at.set(Some(Instant::now()));
        self.subscribe(topics.unwrap_or_default())
    }

    fn consumer(&self) -> Result<Arc<BaseConsumer<Rebalances>>> {
        self.consumer.borrow().clone().ok_or_else(Error::fenced)
    }
}

#[async_trait(?Send)]
impl Member for GroupMember {
    async fn next_event(&self) -> Result<Event> {
        let consumer = self.consumer()?;
        loop {
            self.follow_pattern().await?;
            let is_quiet = |_: &usize| lock(&consumer.context().events).is_empty();
            let mut polls = (0..POLLS).take_while(is_quiet);
            let polled = polls.find_map(|_| consumer.poll(Duration::ZERO)).map(|outcome| outcome.map(drop));
            if let Some(event) = lock(&consumer.context().events).pop_front() {
                return Ok(event);
            }
            match polled {
                Some(Err(KafkaError::MessageConsumptionFatal(_))) if is_replaced(&consumer) => {
                    return Err(Error::halt("kafka.instance: another process has joined the group under this name"));
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    return Err(Error::halt(self.settings.outage(error)));
                }
                Some(Err(error)) if is_misconfiguration(&error) => {
                    return Err(Error::setup(self.settings.outage(error)));
                }
                Some(_) => tokio::task::yield_now().await,
                None => drop(tokio::time::timeout(POLL_INTERVAL, self.news.notified()).await),
            }
        }
    }

    fn release(&self) -> Result<()> {
        self.consumer()?.unassign().map_err(|error| self.settings.outage(error))
    }

    async fn commit(&self, commits: &Commits) -> Result<()> {
        for list in commit_lists(commits).map_err(|error| self.settings.outage(error))? {
            let consumer = self.consumer()?;
            self.settings.call(move || consumer.commit(&list, CommitMode::Sync)).await?;
        }
        Ok(())
    }

    fn generation(&self) -> Option<Generation> {
        lock(&self.consumer().ok()?.context().generation).clone()
    }

    fn resign(&self) {
        self.resigns.set(true);
    }

    async fn leave(&self) {
        let Some(consumer) = self.consumer.take() else { return };
        consumer.context().leaving.store(true, Ordering::Relaxed);
        let resigns = self.resigns.get();
        let closing = tokio::task::spawn_blocking(move || {
            // A revocation may be waiting for its answer.
            let _ = consumer.unassign();
            if resigns {
                unsubscribe(&consumer);
            }
            if consumer.close_queue().is_ok() {
                while !consumer.closed() {
                    consumer.poll(Duration::from_millis(5));
                }
            }
            discard(consumer);
        });
        // If the broker does not hear of it, the session just times out.
        let _ = tokio::time::timeout(Duration::from_secs(3), closing).await;
    }
}

/// librdkafka tells the broker that a static member leaves only if it unsubscribes before it closes,
/// and it puts that off until any rebalance under way has ended.
fn unsubscribe(consumer: &BaseConsumer<Rebalances>) {
    let began = Instant::now();
    consumer.unsubscribe();
    while has_member_id(consumer) && began.elapsed() < LONGEST_RESIGNATION {
        consumer.poll(POLL_INTERVAL);
    }
}

/// librdkafka forgets it as it tells the broker of leaving. The rdkafka crate has no safe call for it.
fn has_member_id(consumer: &BaseConsumer<Rebalances>) -> bool {
    let client = consumer.client().native_ptr();
    // SAFETY: the client outlives both calls. The id is null or a C string of our own, and is freed once.
    unsafe {
        let id = rdkafka::bindings::rd_kafka_memberid(client);
        let is_set = !id.is_null() && *id != 0;
        rdkafka::bindings::rd_kafka_mem_free(client, id.cast());
        is_set
    }
}

fn is_replaced(consumer: &BaseConsumer<Rebalances>) -> bool {
    consumer.client().fatal_error().is_some_and(|(code, _)| code == RDKafkaErrorCode::FencedInstanceId)
}

/// librdkafka retries these for ever, like all others, but they never pass.
fn is_misconfiguration(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{
        GroupAuthorizationFailed, InconsistentGroupProtocol, InvalidGroupId, InvalidSessionTimeout,
    };
    matches!(
        error.rdkafka_error_code(),
        Some(GroupAuthorizationFailed | InconsistentGroupProtocol | InvalidGroupId | InvalidSessionTimeout)
    )
}
