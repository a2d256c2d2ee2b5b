//! A full-ACID table that keeps one row for each primary key. A commit deletes the stored row of each changed key, and
//! inserts the new ones, in one transaction.
//!
//! A delete names a row's id, so a process has an `index` from keys to ids. That holds nothing but what committed
//! files say, and it reads its own commits as it does anyone's. So it outlasts failures and rebalances, and whoever else
//! writes the table cannot make it wrong. Each commit brings it up to date under a lock that keeps other updates out.

mod bucket_file;
mod index;
mod key;
mod locks;
mod stored;
mod writer;

pub use self::index::Indexes;
pub use self::writer::Mirror;
