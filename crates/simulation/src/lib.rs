//! The real workers, sinks and commit rules, over servers in memory and under faults that a seed decides.
//!
//! Each run has one thread, under Tokio's paused clock, so minutes pass in milliseconds and a
//! seed always gives the same run. `SIMULATION_RUNS` says how many seeds to try. `SIMULATION_SEED`
//! is the first of them; alone, it runs that one seed and prints every request and every fault.
//!
//! It stands in for the clients too, so it tests none of them. It has no retention,
//! no lost DataNode, and neither Hive's compactor nor its cleaner.

#![cfg(test)]

mod broker;
mod checks;

mod days;
mod group;
mod hbase;
mod hdfs;
mod hive;
mod kafka;
mod network;
mod pipeline;
mod process;
mod schedule;
mod simulation;
mod state;
mod time;
mod world;
