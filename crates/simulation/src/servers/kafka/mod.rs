//! Kafka: the spout's topic, the topics that landfall writes, and the consumer groups.

pub mod broker;
pub mod cluster;
pub mod coordinator;
pub mod database;
pub mod source;
