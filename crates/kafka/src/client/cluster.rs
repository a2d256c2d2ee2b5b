//! Questions to the cluster that need no membership.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::num::NonZeroU16;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use landfall_api::access::Access;
use landfall_api::brokers::Abilities;
use landfall_api::kafka::{
    Admin, Commits, Fetcher, GroupMemberInfo, Kafka, Member, Producer, Reader, Subscription, Topics,
};
use landfall_api::{Client, missing_section};
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::{Offsets, Partition};
use landfall_core::sync::lock;
use rdkafka::Offset;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaResult;

use super::creation::Creation;
use super::groups::member_info;
use super::member::GroupMember;
use super::producer::KafkaProducer;
use super::{abilities, describe};
use crate::config::KafkaConfig;
use crate::fetch::Fetchers;
use crate::partition_lists::{commit_lists, entries, list};
use crate::refusals::{Refusals, report_time};
use crate::settings::{ClientSettings, TIMEOUT, discard, unbuildable};

type Asker = BaseConsumer<Refusals>;

struct Cluster {
    settings: ClientSettings,
    fetchers: Arc<Fetchers>,
    /// The pipeline's own group, which it is sure to have the right to name.
    group: String,
    /// librdkafka reads a group's offsets only through a client made for that group and isolation level.
    clients: Mutex<BTreeMap<(String, Isolation), Arc<Asker>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Isolation {
    Committed,
    Uncommitted,
}

/// Checks the section, and connects on demand. `group` is the pipeline's own.
pub fn connect(config: Option<&KafkaConfig>, group: &str, fetcher: Fetcher) -> Result<Client<dyn Kafka>> {
    let Some(config) = config else { return Ok(Err(missing_section("kafka.brokers"))) };
    Ok(Ok(Arc::new(Cluster::new(config, group, fetcher)?)))
}

impl Cluster {
    fn new(config: &KafkaConfig, group: &str, fetcher: Fetcher) -> Result<Self> {
        let settings = ClientSettings::new(config)?;
        let fetchers = Fetchers::new(fetcher, &settings, group)?;
        Ok(Self { settings, fetchers, group: group.to_owned(), clients: Mutex::default() })
    }

    async fn client(&self, group: &str, isolation: Isolation) -> Result<Arc<Asker>> {
        self.settings.log_in().await?;
        Ok(match lock(&self.clients).entry((group.to_owned(), isolation)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let mut config = self.settings.consumer(group);
                if isolation == Isolation::Uncommitted {
                    config.set("isolation.level", "read_uncommitted");
                }
                new.insert(Arc::new(config.create_with_context(self.settings.refusals.clone()).map_err(unbuildable)?))
                    .clone()
            }
        })
    }

    async fn ask<T: Send + 'static>(
        &self,
        group: &str,
        call: impl FnOnce(&Asker) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        self.ask_through(self.client(group, Isolation::Committed).await?, call).await
    }

    async fn group_offsets(&self, group: &str, partitions: &[Partition], isolation: Isolation) -> Result<Commits> {
        if partitions.is_empty() {
            return Ok(Commits::new());
        }
        let request = list(partitions.iter().map(|partition| (partition, Offset::Invalid)));
        self.ask_through(self.client(group, isolation).await?, move |client| {
            entries(&client.committed_offsets(request?, TIMEOUT)?)
        })
        .await
    }

    async fn ask_through<T: Send + 'static>(
        &self,
        client: Arc<Asker>,
        call: impl FnOnce(&Asker) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T> {
        let began = Instant::now();
        let asking = move || {
            let outcome = call(&client);
            // Reports of failed connections would pile up otherwise.
            while client.poll(report_time(&outcome)).is_some() {}
            outcome
        };
        let outcome = self.settings.call(asking).await;
        // The connections may have died without a word. Each client in turn would take a minute to give its own up.
        if outcome.is_err() && began.elapsed() > TIMEOUT / 2 {
            discard(std::mem::take(&mut *lock(&self.clients)));
        }
        outcome
    }

    async fn list_offsets(&self, partitions: &[Partition], at: Offset, isolation: Isolation) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let request = list(partitions.iter().map(|partition| (partition, at)));
        let found = self
            .ask_through(self.client(&self.group, isolation).await?, move |client| {
                entries(&client.offsets_for_times(request?, TIMEOUT)?)
            })
            .await?;
        Ok(found.into_iter().map(|(partition, found)| (partition, found.offset)).collect())
    }

    async fn admin_client(&self) -> Result<AdminClient<DefaultClientContext>> {
        self.settings.log_in().await?;
        self.settings.client().create().map_err(unbuildable)
    }

    async fn broker_ids(&self) -> Result<Vec<i32>> {
        self.ask(&self.group, |client| {
            Ok(describe::brokers(client)?.brokers().iter().map(|broker| broker.id()).collect())
        })
        .await
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        discard(std::mem::take(&mut self.clients));
    }
}

#[async_trait(?Send)]
impl Kafka for Cluster {
    async fn abilities(&self) -> Result<Abilities> {
        abilities::ask(&self.settings).await
    }

    async fn topics(&self, subscription: &Subscription) -> Result<Topics> {
        let subscription = subscription.clone();
        self.ask(&self.group, move |client| {
            describe::topics(client.client(), &describe::topic_names(client, &subscription)?)
        })
        .await
    }

    async fn offsets_at(&self, partitions: &[Partition], start: Start) -> Result<Offsets> {
        let bound = if start == Start::Earliest { Offset::Beginning } else { Offset::End };
        let mut offsets = self.list_offsets(partitions, bound, Isolation::Committed).await?;
        if let Start::Time(time) = start {
            // Asked after the end, so that a record that arrives in between is not passed over.
            offsets.extend(
                self.list_offsets(partitions, Offset::Offset(time.timestamp_millis().max(0)), Isolation::Committed)
                    .await?,
            );
        }
        match partitions.iter().find(|partition| !offsets.contains_key(partition)) {
            Some(partition) => Err(self.settings.outage(format_args!("no offset was given for {partition}"))),
            None => Ok(offsets),
        }
    }

    async fn written(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.list_offsets(partitions, Offset::End, Isolation::Uncommitted).await
    }

    async fn producer(&self, transactional_id: Option<&str>, max_record: usize) -> Result<Box<dyn Producer>> {
        Ok(Box::new(KafkaProducer::open(&self.settings, transactional_id, max_record).await?))
    }

    async fn create_topic(&self, name: &str, partitions: Option<NonZeroU16>, settings: &[(&str, &str)]) -> Result<()> {
        let partitions = partitions.map(|count| count.get().into());
        Creation { topic: name, partitions, settings, is_rehearsal: false }
            .request(&self.settings, self.broker_ids())
            .await
    }

    async fn topic_settings(&self, topic: &str) -> Result<std::collections::BTreeMap<String, String>> {
        let admin = self.admin_client().await?;
        let (topic, options) = (ResourceSpecifier::Topic(topic), AdminOptions::new().request_timeout(Some(TIMEOUT)));
        let answer = admin.describe_configs([&topic], &options).await;
        discard(admin);
        let config = answer.map_err(|error| self.settings.outage(error))?.into_iter().flatten().next();
        let entries = config.into_iter().flat_map(|config| config.entries);
        Ok(entries.filter_map(|entry| Some((entry.name, entry.value?))).collect())
    }

    async fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Commits> {
        self.group_offsets(group, partitions, Isolation::Committed).await
    }

    async fn peek_committed(&self, group: &str, partitions: &[Partition]) -> Result<Commits> {
        self.group_offsets(group, partitions, Isolation::Uncommitted).await
    }

    fn join(&self, group: &str, subscription: &Subscription, member_name: &str) -> Result<Rc<dyn Member>> {
        Ok(Rc::new(GroupMember::join(&self.settings, group, subscription, member_name)?))
    }

    fn read_from(&self, offsets: &Offsets) -> Result<Box<dyn Reader>> {
        self.fetchers.open(offsets)
    }

    fn admin(&self) -> Result<&dyn Admin> {
        Ok(self)
    }
}

#[async_trait]
impl Admin for Cluster {
    async fn rehearse_creation(&self, topic: &str) -> Result<()> {
        Creation { topic, partitions: None, settings: &[], is_rehearsal: true }
            .request(&self.settings, self.broker_ids())
            .await
    }

    async fn topic_access(&self, topic: &str) -> Result<Option<Vec<Access>>> {
        let topic = topic.to_owned();
        self.ask(&self.group, move |client| describe::topic_access(client.client(), &topic)).await
    }

    async fn group_access(&self, group: &str) -> Result<Option<Vec<Access>>> {
        let group = group.to_owned();
        self.ask(&self.group, move |client| describe::group_access(client.client(), &group)).await
    }

    async fn members(&self, group: &str) -> Result<Vec<GroupMemberInfo>> {
        let name = group.to_owned();
        self.ask(group, move |client| {
            let list = client.fetch_group_list(Some(&name), TIMEOUT)?;
            Ok(list.groups().iter().flat_map(|group| group.members()).map(member_info).collect())
        })
        .await
    }

    async fn overwrite(&self, group: &str, commits: &Commits) -> Result<()> {
        for list in commit_lists(commits).map_err(|error| self.settings.outage(error))? {
            self.ask(group, move |client| client.commit(&list, CommitMode::Sync)).await?;
        }
        Ok(())
    }
}
