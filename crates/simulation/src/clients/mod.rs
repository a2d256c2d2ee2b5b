//! The product's client traits, implemented on `Link`. Each turns a call into requests to one of the `servers`.

mod group_member;
mod hbase;
mod hdfs;
mod kafka;
mod metastore;
mod producer;
