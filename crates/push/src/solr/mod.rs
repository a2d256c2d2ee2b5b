//! Documents in a Solr collection.

mod client;
mod commands;
mod sink;

pub use self::client::{Solr, SolrConfig, connect};
pub use self::sink::Config;
