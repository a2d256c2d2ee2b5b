//! Finds the tables, among those that are read, that a record truncates.

use super::config::Settings;
use super::ddl::Truncated;
use super::first_changes::{FirstChange, Place};

/// Where a topic has many tables, each with its own columns: those that may have had rows by then.
pub fn filled_tables(truncated: &[Truncated], at: Place, mut known: Vec<FirstChange>) -> Vec<FirstChange> {
    known.retain(|first| first.place.may_precede(at) && truncated.iter().any(|own| own.includes(&first.table)));
    known
}

/// Otherwise: whether one of them may be meant. `known` are those that this
/// process has met, which need not be all.
pub fn affects_any(truncated: &[Truncated], settings: &Settings, known: &[FirstChange]) -> bool {
    truncated.iter().any(|own| match (own, &settings.tables) {
        _ if known.iter().any(|first| own.includes(&first.table)) => true,
        (Truncated::Table(name), _) if name.is_empty() => true,
        (_, None) => known.is_empty(),
        (Truncated::Table(name), Some(_)) => settings.wants(name),
        (Truncated::Database(_), Some(names)) => {
            names.iter().any(|name| if name.contains('.') { own.includes(name.trim()) } else { known.is_empty() })
        }
    })
}
