//! The servers' state and rules. They know nothing of the network, the faults or the checks.

pub mod hbase;
pub mod hdfs;
pub mod iceberg;
pub mod kafka;
pub mod metastore;
