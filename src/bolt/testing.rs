//! Runs a bolt from its TOML, for the tests of each.

use super::{AnyBolt, BoltConfig};
pub use crate::expr::testing::{select, show, texts};
use crate::record::{Account, Rows};

/// The rows that come out, as [`show`] gives them. Checks that the account adds up.
pub fn run(toml: &str, rows: &Rows) -> (Vec<String>, Account) {
    let bolt = crate::config::parse::<BoltConfig>(toml).unwrap().plan(&rows.columns.schema()).unwrap();
    let AnyBolt::Pure(bolt) = bolt else { panic!("it waits") };
    let mut account = Account::default();
    let out = bolt.apply(rows, &mut account).unwrap();
    assert_eq!(&out.columns.schema(), bolt.schema());
    let added: usize = account.added.iter().map(|(_, rows)| rows).sum();
    assert_eq!(rows.len() + added, out.len() + account.filtered.len() + account.rejected.len());
    assert!(bolt.apply(&rows.slice(0..0), &mut Account::default()).unwrap().is_empty());
    (show(&out), account)
}

pub fn refusal(toml: &str, rows: &Rows) -> String {
    crate::config::parse::<BoltConfig>(toml).unwrap().plan(&rows.columns.schema()).err().unwrap().to_string()
}
