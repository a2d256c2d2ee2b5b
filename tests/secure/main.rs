//! Tests against the sandbox in its secure mode. They stop and restart its servers, and so run one at a time.

mod endurance;
mod failover;
mod guides;
mod hbase;
mod iceberg;
mod kafka;
mod kerberos;
mod realm;
mod rights;
mod secrets;
mod storage;
#[path = "../support/mod.rs"]
mod support;
mod tls;
