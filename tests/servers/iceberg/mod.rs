//! The Iceberg sink, judged by Iceberg's own Java library, which is also the second engine that changes the tables.

mod catalogs;
mod columns;
mod commits;
mod engines;
mod mirror;
mod partitions;
mod rollbacks;
mod upkeep;
