//! Kafka: the client through which a pipeline reads and belongs to its groups, and the sink that writes topics.
//!
//! The `client` is librdkafka, except that records are read by a fetcher of our own, in `fetch`.

mod client;
mod config;
mod fetch;
mod partition_lists;
mod refusals;
mod security;
mod settings;
pub mod sink;

pub use self::client::connect;
pub use self::config::KafkaConfig;
