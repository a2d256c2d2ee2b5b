//! The sinks that push rows to a service which keeps no position of ours: Solr, webhooks and email.

pub mod email;
mod posting;
mod refused;
mod row_ids;
pub mod solr;
pub mod webhook;
