//! The real workers, sinks and commit rules, over servers in memory and under faults that a seed decides.
//!
//! Each run has one thread, under Tokio's paused clock, so minutes pass in milliseconds and a
//! seed always gives the same run. `SIMULATION_RUNS` says how many seeds to try. `SIMULATION_SEED`
//! is the first of them; alone, it runs that one seed and prints every request and every fault.
//!
//! It stands in for the clients too, so it tests none of them. It has no retention,
//! no lost DataNode, and Hive's compactor only where the records are a database's `changes`. Its metastore compares an
//! Iceberg table's pointer itself.
//!
//! Each module uses only those before it: `servers`, `faults` and `pipeline` make up the `world`, which the `checks`
//! judge. The `network` carries the requests of the `clients` to it. A `process` runs the product on those clients,
//! the `schedule` starts processes, injects faults and lets a `rival` engine write, and `simulation` holds the tests.
//! `late_requests` plays out what is too rare for chance to find.

#![cfg(test)]

mod changes;
mod checks;
mod clients;
mod faults;
mod late_requests;
mod network;
mod pipeline;
mod process;
mod random;
mod request;
mod rival;
mod schedule;
mod servers;
mod simulation;
mod stateful_bolt;
mod time;
mod world;
