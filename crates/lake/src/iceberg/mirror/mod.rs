//! A table that keeps one row for each primary key. A change deletes the key's row by its position, and adds a new one.
//!
//! Equality deletes would need no index, but they slow every reader, and some cannot read them.

mod pending;
mod row_index;

pub use self::pending::PendingChanges;
pub use self::row_index::{PrimaryKey, RowIndex};
