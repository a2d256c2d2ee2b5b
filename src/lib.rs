//! Lands Kafka records exactly once in HDFS, HBase, Hive, Iceberg and S3.
//!
//! This is a program, driven by a TOML file. `docs/internals/architecture.md` is the map of its crates. Here are its
//! commands, its dashboard, the root of the TOML, and the list of `types`. Only the simulation uses the library.

mod cases;
mod cli;
mod clients;
mod config;
mod lookup;
mod memory;
#[cfg(test)]
mod pruning_tests;
#[cfg(test)]
mod stored_tests;
mod types;
mod web;

pub use self::cli::main;
pub use self::clients::Clients;
pub use self::config::PipelineConfig;
