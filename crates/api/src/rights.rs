//! The rights that a pipeline needs, as Apache Ranger lists them, and trying them without writing data.

use std::collections::BTreeMap;

use async_trait::async_trait;
use landfall_core::error::{Error, Result};

use crate::access::{Access, Accesses, list};
use crate::client::Client;
use crate::kafka::{Kafka, is_topic_name};

/// Something on a server to which rights are granted.
#[async_trait(?Send)]
pub trait Resource {
    /// Ranger's service and its kind of resource.
    fn kind(&self) -> &'static str;

    /// `*` stands for any text.
    fn name(&self) -> String;

    /// Its real name, if only a server knows that.
    async fn locate(&self) -> Option<String> {
        None
    }

    /// Returns the accesses that were shown to be granted. One that is denied is an error.
    async fn try_out(&self, _needed: &Accesses) -> Result<Vec<Access>> {
        Ok(Vec::new())
    }
}

pub struct Right {
    resource: Box<dyn Resource>,
    pub needed: Accesses,
}

impl Right {
    /// Those of the needed accesses that were shown to be granted.
    pub async fn try_out(&self) -> Result<Accesses> {
        let granted = self.resource.try_out(&self.needed).await?;
        Ok(granted.into_iter().filter(|access| self.needed.contains(access)).collect())
    }
}

pub struct Rights {
    kafka: Client<dyn Kafka>,
    /// By kind and name.
    pub needed: BTreeMap<(&'static str, String), Right>,
}

impl Rights {
    pub fn new(kafka: Client<dyn Kafka>) -> Self {
        Self { kafka, needed: BTreeMap::new() }
    }

    pub fn need(&mut self, resource: impl Resource + 'static, accesses: impl IntoIterator<Item = Access>) {
        self.add(resource.name(), Right { resource: Box::new(resource), needed: accesses.into_iter().collect() });
    }

    pub fn need_in_kafka(&mut self, resource: InKafka, accesses: impl IntoIterator<Item = Access>) {
        self.need(KafkaResource(self.kafka.clone(), resource), accesses);
    }

    /// Puts in the names that only servers know.
    pub async fn locate(&mut self) {
        for ((_, name), right) in std::mem::take(&mut self.needed) {
            self.add(right.resource.locate().await.unwrap_or(name), right);
        }
    }

    fn add(&mut self, name: String, right: Right) {
        let entry = self.needed.entry((right.resource.kind(), name));
        entry.and_modify(|known| known.needed.extend(&right.needed)).or_insert(right);
    }
}

pub enum InKafka {
    Topic(String),
    Group(String),
    /// All that start like this.
    TransactionalIds(String),
}

struct KafkaResource(Client<dyn Kafka>, InKafka);

#[async_trait(?Send)]
impl Resource for KafkaResource {
    fn kind(&self) -> &'static str {
        match self.1 {
            InKafka::Topic(_) => "Kafka topic",
            InKafka::Group(_) => "Kafka consumergroup",
            InKafka::TransactionalIds(_) => "Kafka transactionalid",
        }
    }

    fn name(&self) -> String {
        match &self.1 {
            InKafka::Topic(name) | InKafka::Group(name) => name.clone(),
            InKafka::TransactionalIds(start) => format!("{start}*"),
        }
    }

    async fn try_out(&self, needed: &Accesses) -> Result<Vec<Access>> {
        let kafka = self.0.clone()?;
        match &self.1 {
            InKafka::Topic(name) if is_topic_name(name) => try_topic(&*kafka, name, needed).await,
            InKafka::Topic(_) => Ok(Vec::new()),
            InKafka::Group(name) => compare(needed, kafka.admin()?.group_access(name).await?),
            InKafka::TransactionalIds(start) => {
                // No worker has this id, so none is fenced.
                kafka.producer(Some(&format!("{start}check")), 1 << 20).await?;
                Ok(vec![Access::Publish, Access::Describe])
            }
        }
    }
}

async fn try_topic(kafka: &dyn Kafka, name: &str, needed: &Accesses) -> Result<Vec<Access>> {
    if kafka.has_topic(name).await? {
        compare(needed, kafka.admin()?.topic_access(name).await?)
    } else if needed.contains(&Access::Create) {
        kafka.admin()?.rehearse_creation(name).await.map(|()| vec![Access::Describe, Access::Create])
    } else {
        Ok(vec![Access::Describe])
    }
}

/// Holds what is needed against what Kafka says that it allows. What exists need not be created.
fn compare(needed: &Accesses, allowed: Option<Vec<Access>>) -> Result<Vec<Access>> {
    let Some(allowed) = allowed else { return Ok(vec![Access::Describe]) };
    let denied = needed.iter().copied().filter(|access| *access != Access::Create && !allowed.contains(access));
    match list(denied).as_str() {
        "" => Ok(allowed),
        denied => Err(Error::setup(format_args!("Kafka denies the right to {denied}"))),
    }
}
