//! What `landfall check` says of the partitions that exist. Each has a format, columns and a location of its own.

use landfall_core::error::{Error, Result};

use crate::hive::metastore::{Table, TablePartition};
use crate::hive::partition_name::name_of;

/// The others are only counted.
const MOST_NAMED: usize = 3;

#[derive(Default)]
pub struct Review {
    count: usize,
    latest: Vec<u64>,
    /// Each with its period.
    misfits: Vec<(Vec<u64>, String)>,
}

impl Review {
    /// `verdict` says whether the sink could write there.
    pub fn add(&mut self, table: &Table, partition: &TablePartition, verdict: Result<()>) {
        let period = period(&partition.values);
        if let Err(error) = verdict {
            let name = name_of(&table.partition_keys, &partition.values);
            self.misfits.push((period.clone(), format!("partition {name}: {error}")));
        }
        self.count += 1;
        self.latest = period.max(std::mem::take(&mut self.latest));
    }

    /// A misfit is an error, unless it is of an earlier time than another partition. Many tables keep their history in
    /// another format or place, where no new row goes. `all` is how many partitions there are.
    pub fn conclude(self, place: &str, all: usize) -> Result<String> {
        let is_past = |(period, _): &(Vec<u64>, String)| !period.is_empty() && *period < self.latest;
        let (past, current): (Vec<_>, Vec<_>) = self.misfits.into_iter().partition(is_past);
        let listed = |misfits: &[(Vec<u64>, String)]| {
            let named = misfits.iter().rev().take(MOST_NAMED).map(|(_, misfit)| format!("\n  {misfit}"));
            let more = misfits.len().checked_sub(MOST_NAMED).filter(|&more| more > 0);
            String::from_iter(named.chain(more.map(|more| format!("\n  and {more} more"))))
        };
        if !past.is_empty() {
            tracing::warn!(
                "{place}: a late row for one of these older partitions would block the sink:{}",
                listed(&past)
            );
        }
        if !current.is_empty() {
            return Err(Error::setup(format_args!(
                "{place}: a row for one of these partitions would block the sink:{}",
                listed(&current)
            )));
        }
        let fitting = self.count - past.len();
        Ok(match all {
            0 => "; it has no partitions yet".to_owned(),
            _ if self.count < all => format!("; partitions that fit: {fitting} of the last {}", self.count),
            _ => format!("; partitions that fit: {fitting} of {all}"),
        })
    }
}

/// The numbers in the first value that starts with a year, and in those after it that start with a digit.
fn period(values: &[String]) -> Vec<u64> {
    let has_year = |value: &&String| {
        value.get(..4).and_then(|year| year.parse().ok()).is_some_and(|year: u16| (1970..2100).contains(&year))
    };
    let parts = values.iter().skip_while(|value| !has_year(value));
    let parts = parts.take_while(|value| value.starts_with(|c: char| c.is_ascii_digit()));
    parts
        .flat_map(|value| value.split(|c: char| !c.is_ascii_digit()))
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Those that start with `!` do not fit.
    fn conclude(partitions: &[&str]) -> Option<String> {
        let mut review = Review::default();
        for name in partitions {
            let values = name.trim_start_matches('!').split('/').map(str::to_owned).collect();
            let verdict = if name.starts_with('!') { Err(Error::setup("no")) } else { Ok(()) };
            review.add(&Table::default(), &TablePartition { values, ..TablePartition::default() }, verdict);
        }
        review.conclude("t", partitions.len()).ok()
    }

    #[test]
    fn only_a_misfit_of_the_past_is_let_through() {
        assert_eq!(conclude(&["!us/2026-03-01/9", "eu/2026-03-01/10"]).unwrap(), "; partitions that fit: 1 of 2");
        assert_eq!(conclude(&["2026-03-01/9", "!2026-03-01/10"]), None);
        assert_eq!(conclude(&["!2026/eu", "2026/us"]), None);
        assert_eq!(conclude(&["!1", "2", "2026"]), None);
    }
}
