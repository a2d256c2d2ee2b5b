//! Hive: the metastore's client, its tables as both sinks see them, and the sink for transactional tables.

pub mod acid;
pub(crate) mod catalog;
pub mod metastore;
pub(crate) mod partition_name;
pub(crate) mod rights;
pub(crate) mod routes;
