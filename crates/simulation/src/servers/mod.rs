//! The servers' state and rules. They know nothing of the network, the faults or the checks.

pub mod acid_table;
pub mod hbase;
pub mod hdfs;
pub mod iceberg;
pub mod iceberg_mirror;
pub mod kafka;
pub mod metastore;
