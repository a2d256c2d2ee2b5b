//! The names under which a sink keeps its positions and opens its transactions.

use std::sync::Arc;

use landfall_core::record::Partition;

use crate::access::Access;
use crate::rights::{InKafka, Rights};

/// What a sink's stores are named after.
#[derive(Clone)]
pub struct Identity {
    pub pipeline: String,
    pub sink: String,
    pub part: Option<Part>,
}

/// One of the tables or folders of a sink that has many. Each has a writer and claims of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub topic: Arc<str>,
    /// Empty if the records have none.
    pub record_type: Arc<str>,
    /// The rows' value in [`SinkPlan::route_column`], or nothing.
    pub route: String,
}

impl Part {
    /// The topic, and after a dot any type.
    pub fn source(&self) -> String {
        format!("{}{}{}", self.topic, if self.record_type.is_empty() { "" } else { "." }, self.record_type)
    }
}

impl Identity {
    pub fn new(pipeline: &str, sink: &str) -> Self {
        Self { pipeline: pipeline.to_owned(), sink: sink.to_owned(), part: None }
    }

    /// What one backfill calls a pipeline's name or group.
    pub fn backfill_of(live: &str, id: u32) -> String {
        format!("{live}.backfill-{id:08x}")
    }

    /// In a backfill: the name of the pipeline beside which it runs.
    pub fn backfilled(&self) -> Option<&str> {
        let (live, id) = self.pipeline.rsplit_once(".backfill-")?;
        (id.len() == 8 && u32::from_str_radix(id, 16).is_ok()).then_some(live)
    }

    /// That of a worker whose first partition is `lead`.
    pub fn transactional_id(&self, lead: &Partition) -> String {
        format!("{}.{}.{}-{}", self.pipeline, self.sink, lead.topic, lead.number)
    }

    /// The rights of one who writes `topic` in transactions.
    pub fn list_producer_rights(&self, topic: &str, creates: bool, rights: &mut Rights) {
        let writing = [Access::Publish, Access::Describe];
        rights.need_in_kafka(
            InKafka::Topic(topic.to_owned()),
            writing.into_iter().chain(creates.then_some(Access::Create)),
        );
        rights.need_in_kafka(InKafka::TransactionalIds(format!("{}.", self.pipeline)), writing);
    }
}
