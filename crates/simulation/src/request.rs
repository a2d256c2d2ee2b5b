//! What the faults, the trace and the checks know of a request.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Kafka,
    Hdfs,
    HBase,
    Metastore,
}

impl Server {
    pub const ALL: [Self; 4] = [Self::Kafka, Self::Hdfs, Self::HBase, Self::Metastore];

    pub fn timeout(self) -> Duration {
        Duration::from_secs(if self == Self::Kafka { 10 } else { 30 })
    }
}

pub struct Request {
    pub server: Server,
    pub kind: &'static str,
    /// The path, group or transaction that it changes or reads.
    pub subject: String,
    pub resendable: bool,
}

impl Request {
    pub fn new(server: Server, kind: &'static str, subject: impl ToString) -> Self {
        Self { server, kind, subject: subject.to_string(), resendable: true }
    }

    /// For a request that the real client never sends twice.
    pub fn once(self) -> Self {
        Self { resendable: false, ..self }
    }
}
