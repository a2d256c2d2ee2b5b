//! Tests that stop, freeze and restart the sandbox's servers, and so run one at a time.

mod changes;
mod chaos;
mod dashboard;
mod links;
mod outages;
mod partitions;
mod rival;
#[path = "../support/mod.rs"]
mod support;
