//! What the servers' sections of the TOML have in common.

use std::collections::BTreeMap;

use landfall_core::config::Interval;
use serde::{Deserialize, Deserializer};

/// Any value is taken as text. In TOML, a dotted name without quotes is a nest of tables.
pub fn properties<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let mut pending = Vec::from_iter(BTreeMap::<String, config::Value>::deserialize(deserializer)?);
    let mut flat = BTreeMap::new();
    while let Some((name, value)) = pending.pop() {
        match value.kind {
            config::ValueKind::Table(nested) => {
                pending.extend(nested.into_iter().map(|(inner, value)| (format!("{name}.{inner}"), value)));
            }
            plain => drop(flat.insert(name, plain.to_string())),
        }
    }
    Ok(flat)
}

pub fn default_timeout() -> Interval {
    Interval::secs(30)
}
