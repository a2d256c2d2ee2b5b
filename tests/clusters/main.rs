//! Tests that each need a variant of the sandbox, which `scripts/test --versions` starts for them.

mod hbase;
mod hdfs;
mod iceberg;
mod kafka;
mod metastore;
mod s3;
#[path = "../support/mod.rs"]
mod support;
