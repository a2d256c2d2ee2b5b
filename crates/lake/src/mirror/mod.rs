//! What the tables share that keep one row for each primary key of a database's table.

mod key_index;

pub use self::key_index::KeyIndex;
