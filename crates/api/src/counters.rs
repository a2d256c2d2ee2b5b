//! Counters that an earlier program has left in a table, from which an aggregate's `start_from` goes on.

use arrow::array::ArrayRef;
use async_trait::async_trait;
use landfall_core::error::Result;

use crate::rights::Rights;

pub struct CounterTable {
    pub table: String,
    pub family: String,
    /// Of the counters in each row.
    pub names: Vec<String>,
}

pub struct Counter {
    /// Indexes into the row keys that were asked for, and into the table's `names`.
    pub row: usize,
    pub name: usize,
    pub value: i64,
}

#[async_trait(?Send)]
pub trait Counters: Send + Sync {
    /// Needs no server. An error starts with the key at fault.
    fn validate(&self, table: &CounterTable) -> Result<()>;

    fn list_rights(&self, table: &CounterTable, rights: &mut Rights);

    /// Does no I/O. It fails if the section for its server is missing.
    fn bind(&self) -> Result<()>;

    /// Finds out whether `read` could work, and says what it found.
    async fn probe(&self, table: &CounterTable) -> Result<String>;

    /// The counters that exist in those rows.
    async fn read(&self, table: &CounterTable, row_keys: &ArrayRef) -> Result<Vec<Counter>>;
}
