//! Files and the tables over them.
//!
//! A [`store`] holds files. `open_files` writes many of them at once within a memory budget, for both sinks: [`folder`],
//! whose ledger says which files count, and [`hive::acid`], where the metastore's transactions do.

mod concurrent;
pub mod folder;
pub mod hive;
pub mod iceberg;
pub mod mirror;
mod open_files;
pub mod store;
