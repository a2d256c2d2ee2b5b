//! The contracts between the engine and what it runs: bolts, sinks, and the Kafka cluster that feeds them.
//!
//! Every sink's positions are in its consumer group's [`offset_metadata`]. A sink with a store of its own also keeps
//! them there, atomically with its data and by the rules of [`claims`]. The group's are then only a copy, which may lag
//! but never leads.

pub mod access;
pub mod bolt;
pub mod brokers;
pub mod changes;
pub mod claims;
mod client;
pub mod counters;
pub mod dead_letters;
pub mod fields;
pub mod kafka;
mod limits;
pub mod offset_metadata;
pub mod rights;
pub mod sink;
pub mod task_name;
pub mod topic_id;
pub mod versioned;
pub mod writer;

pub use self::client::{Client, missing_section};
pub use self::limits::Limits;
