//! Catalogs, which know each table's current version.

mod contract;
mod hive;
mod rest;
mod rest_client;

pub use self::contract::{Catalog, NewTable, Table};
pub use self::hive::HiveCatalog;
pub use self::rest::RestCatalog;
pub use self::rest_client::{Rest, RestConfig, connect};
