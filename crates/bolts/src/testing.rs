//! Runs a bolt from its TOML, for the tests of each.

use landfall_api::bolt::Bolt;
use landfall_core::error::Result;
use landfall_core::record::{Account, Rows};
use serde::Deserialize;

pub use landfall_expr::testing::{select, show, texts};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tested {
    Cleanse(crate::cleanse::Config),
    Explode(crate::explode::Config),
    Filter(crate::filter::Config),
    Select(crate::select::Config),
    Split(crate::split::Config),
    WordCount(crate::word_count::Config),
}

fn plan(toml: &str, rows: &Rows) -> Result<Box<dyn Bolt>> {
    let input = &rows.columns.schema();
    match landfall_core::config::parse(toml).unwrap() {
        Tested::Cleanse(config) => config.plan(input),
        Tested::Explode(config) => config.plan(input),
        Tested::Filter(config) => config.plan(input),
        Tested::Select(config) => config.plan(input),
        Tested::Split(config) => config.plan(input),
        Tested::WordCount(config) => config.plan(input),
    }
}

/// The rows that come out, as [`show`] gives them. Checks that the account adds up.
pub fn run(toml: &str, rows: &Rows) -> (Vec<String>, Account) {
    let bolt = plan(toml, rows).unwrap();
    let mut account = Account::default();
    let out = bolt.apply(rows, &mut account).unwrap();
    assert_eq!(&out.columns.schema(), bolt.schema());
    let added: usize = account.added.iter().map(|(_, rows)| rows).sum();
    assert_eq!(rows.len() + added, out.len() + account.filtered.len() + account.rejected.len());
    assert!(bolt.apply(&rows.slice(0..0), &mut Account::default()).unwrap().is_empty());
    (show(&out), account)
}

pub fn refusal(toml: &str, rows: &Rows) -> String {
    plan(toml, rows).err().unwrap().to_string()
}
