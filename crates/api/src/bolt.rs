//! What a bolt is: a step between the spout and the sinks.

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use landfall_core::error::Result;
use landfall_core::record::{Account, Reads, Rows};

use crate::rights::Rights;

pub trait Bolt: Send + Sync {
    /// The fields of the rows that `apply` returns.
    fn schema(&self) -> &SchemaRef;

    /// Whether it makes several rows of one, and so adds to `Rows::parts`.
    fn splits(&self) -> bool {
        false
    }

    /// Whether every field of its input leaves it with the same meaning, so that a row's time can be read before it.
    fn keeps_fields(&self) -> bool {
        false
    }

    /// Learns which of its fields are read after it, and says which of its input's it then needs. The others may come
    /// and go as columns of the type `Null`.
    fn prune(&mut self, _read_after: &Reads) -> Reads {
        Reads::All
    }

    /// The fields that it looks at, if it passes all others on in their places.
    fn inspects(&self) -> Option<Reads> {
        None
    }

    /// Keeps the rows' order, and enters each row that it adds or removes in `account`. A row's
    /// fate depends on that row alone, so that reading it again in other batches has the same outcome.
    fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows>;
}

/// A bolt that asks something outside landfall, which may be down, or answer otherwise the next time.
#[async_trait(?Send)]
pub trait AsyncBolt: Send + Sync {
    fn schema(&self) -> &SchemaRef;

    fn splits(&self) -> bool {
        false
    }

    fn list_rights(&self, _rights: &mut Rights) {}

    /// Finds out whether `apply` could work, and says what it found.
    async fn probe(&self) -> Result<String>;

    /// Keeps the rows' order, and accounts for them. It may be cancelled at any point. After an
    /// outage the rows are offered again, with a new account.
    async fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows>;
}
