//! The steps between the spout and the sinks: a file per TOML `type`.

mod aggregate;
mod cleanse;
mod dedupe;
mod exec;
mod explode;
mod fan_out;
mod fields;
mod filter;
mod lookup;
mod objects;
mod select;
mod split;
#[cfg(test)]
mod testing;
mod word_count;
mod words;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use self::fields::{NewField, TextField};
use crate::client::Servers;
use crate::client::rights::Rights;
use crate::error::Result;
use crate::record::{Account, Reads, Rows};
use crate::state::{Settings, State};

pub trait Bolt: Send + Sync {
    /// The fields of the rows that `apply` returns.
    fn schema(&self) -> &SchemaRef;

    /// Whether it makes several rows of one, and so adds to `Rows::parts`.
    fn splits(&self) -> bool {
        false
    }

    /// What it remembers between rows. Then `apply` is given what comes out of that state.
    fn state(&self) -> Option<&Arc<State>> {
        None
    }

    /// Learns which of its fields are read after it, and says which of its input's it then needs. The others may come
    /// and go as columns of the type `Null`.
    fn spare(&mut self, _read_after: &Reads) -> Reads {
        Reads::All
    }

    /// Keeps the rows' order, and enters each row that it adds or removes in `account`. A row's
    /// fate depends on that row alone, so that a replay in other batches has the same outcome.
    fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows>;
}

/// A bolt that asks something outside landfall, which may be down, or answer otherwise the next time.
#[async_trait(?Send)]
pub trait WaitingBolt: Send + Sync {
    fn schema(&self) -> &SchemaRef;

    fn splits(&self) -> bool {
        false
    }

    fn list_rights(&self, _rights: &mut Rights) {}

    /// Finds out whether `apply` could work, and says what it found.
    async fn probe(&self, servers: &Servers) -> Result<String>;

    /// Keeps the rows' order, and accounts for them. It may be cancelled at any point. After an
    /// outage the rows are offered again, with a new account.
    async fn apply(&self, servers: &Servers, rows: &Rows, account: &mut Account) -> Result<Rows>;
}

pub enum AnyBolt {
    Pure(Box<dyn Bolt>),
    Waiting(Box<dyn WaitingBolt>),
}

impl AnyBolt {
    pub fn state(&self) -> Option<&Arc<State>> {
        if let Self::Pure(bolt) = self { bolt.state() } else { None }
    }

    pub fn schema(&self) -> &SchemaRef {
        match self {
            Self::Pure(bolt) => bolt.schema(),
            Self::Waiting(bolt) => bolt.schema(),
        }
    }

    pub fn splits(&self) -> bool {
        match self {
            Self::Pure(bolt) => bolt.splits(),
            Self::Waiting(bolt) => bolt.splits(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BoltConfig {
    /// Keeps totals by key, for all time or in windows.
    Aggregate((Settings, aggregate::Config)),
    /// Drops rows by their text, and tidies it.
    Cleanse(cleanse::Config),
    /// Drops repeats of a key.
    Dedupe((Settings, dedupe::Config)),
    /// Runs a bolt in another language, by Storm's multilang protocol.
    Exec(exec::Config),
    /// Makes a row of each element of an array or a map.
    Explode(explode::Config),
    /// Keeps the rows that meet a condition.
    Filter(filter::Config),
    /// Adds fields from a row in HBase.
    Lookup(lookup::Config),
    /// Picks, renames and computes fields.
    Select(select::Config),
    /// Makes a row of each part of a text.
    Split(split::Config),
    /// Counts the words of a text.
    WordCount(word_count::Config),
}

impl BoltConfig {
    /// The TOML `type`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Aggregate(_) => "aggregate",
            Self::Cleanse(_) => "cleanse",
            Self::Dedupe(_) => "dedupe",
            Self::Exec(_) => "exec",
            Self::Explode(_) => "explode",
            Self::Filter(_) => "filter",
            Self::Lookup(_) => "lookup",
            Self::Select(_) => "select",
            Self::Split(_) => "split",
            Self::WordCount(_) => "word_count",
        }
    }

    /// Checks the bolt against its input. An error starts with the key at fault.
    pub fn plan(&self, input: &SchemaRef) -> Result<AnyBolt> {
        Ok(AnyBolt::Pure(match self {
            Self::Exec(config) => return Ok(AnyBolt::Waiting(Box::new(config.plan(input)?))),
            Self::Lookup(config) => return Ok(AnyBolt::Waiting(Box::new(config.plan(input)?))),
            Self::Aggregate((settings, config)) => Box::new(config.plan(settings, input)?),
            Self::Cleanse(config) => Box::new(config.plan(input)?),
            Self::Dedupe((settings, config)) => Box::new(config.plan(settings, input)?),
            Self::Explode(config) => Box::new(config.plan(input)?),
            Self::Filter(config) => Box::new(config.plan(input)?),
            Self::Select(config) => Box::new(config.plan(input)?),
            Self::Split(config) => Box::new(config.plan(input)?),
            Self::WordCount(config) => Box::new(config.plan(input)?),
        }))
    }
}
