//! Judges the rows that a sink holds against those that it should. No I/O.

use std::collections::BTreeMap;

use landfall_api::sink::RowCount;
use serde::Serialize;

use crate::operate::recount::Expected;

/// More places than this are summed up.
const MOST_NAMED: usize = 20;

/// What the count of one sink's rows has come to.
#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    /// Why its rows were not counted.
    pub not_counted: Option<String>,
    pub counted: Option<u64>,
    /// Further rows, in files that are open and cannot be read.
    pub open: u64,
    /// Whether the rows are a table's, whoever wrote them.
    #[serde(skip)]
    pub is_shared: bool,
    /// The rows that replays and backfills have committed.
    pub replayed: u64,
    pub backfilled: u64,
    /// The folders or partitions that are gone, with the rows that Kafka's records had for them.
    pub deleted: BTreeMap<String, u64>,
    /// These fail the audit, and the remarks do not.
    pub differences: Vec<String>,
    pub remarks: Vec<String>,
}

/// The rows of each place, as they are and as they should be.
pub struct Places<'a> {
    pub held: &'a BTreeMap<String, RowCount>,
    pub expected: &'a BTreeMap<String, Expected>,
}

/// Why a place may rightly hold more than Kafka's records make.
#[derive(Clone, Copy, Default)]
pub struct Doubts {
    /// Kafka has deleted some that the sink has read.
    pub has_lost_records: bool,
    /// The sink was moved, or a backfill has landed only some of its range.
    pub may_have_more: bool,
}

impl Places<'_> {
    pub fn held(&self, place: &str) -> u64 {
        self.held.get(place).map_or(0, |rows| rows.counted + rows.open)
    }

    /// Whether a place that still has rows got its last record before `own` got its first.
    fn has_older(&self, own: &Expected) -> bool {
        self.expected.iter().any(|(place, other)| other.last < own.first && self.held(place) > 0)
    }

    /// Whether a place that still has rows got its first record after `own` got its last.
    fn has_newer(&self, own: &Expected) -> bool {
        self.expected.iter().any(|(place, other)| other.first > own.last && self.held(place) > 0)
    }

    /// Whether enough of Kafka's records have been read to judge a place: as many as it holds, and on each side those of another
    /// place or all there are.
    pub fn is_settled(&self, place: &str, has_start: bool, has_end: bool) -> bool {
        let own = &self.expected[place];
        self.held(place) <= own.least + own.before_move
            && (has_start || self.is_whole(own))
            && (has_end || self.expected.values().any(|other| other.first > own.last))
    }

    /// Whether Kafka's records go back to well before the first of `own`, and so include all that it has.
    fn is_whole(&self, own: &Expected) -> bool {
        self.expected.values().any(|other| other.last < own.first)
    }
}

fn named(place: &str) -> &str {
    if place.is_empty() { "it" } else { place }
}

impl Verdict {
    pub fn uncounted(reason: impl ToString) -> Self {
        Self { not_counted: Some(reason.to_string()), ..Self::default() }
    }

    pub fn holder(&self) -> &'static str {
        if self.is_shared { "its table holds" } else { "its files hold" }
    }

    /// For a sink that holds fewer rows than were committed. Places that are gone as a whole, oldest first, are taken to
    /// have been deleted on purpose. One that is not by time, such as a country's, is not older than the others.
    pub fn explain_shortfall(&mut self, places: &Places<'_>) {
        let mut missing = Vec::new();
        for (place, own) in places.expected {
            match places.held(place) {
                held if held >= own.least => {}
                0 if places.has_newer(own) && !places.has_older(own) => {
                    self.deleted.insert(place.clone(), own.least);
                }
                held => missing.push(short(place, held, own)),
            }
        }
        self.differences.extend(summed_up(missing));
        let deleted = self.deleted.iter().map(|(place, rows)| format!("{place} has been deleted, with {rows} rows"));
        self.remarks.extend(summed_up(deleted.collect()));
    }

    /// For the places that a range of time has records for.
    pub fn compare<'a>(&mut self, places: &Places<'_>, chosen: impl Iterator<Item = &'a String>, doubts: Doubts) {
        let (mut differences, mut remarks) = (Vec::new(), Vec::new());
        for (place, own) in chosen.filter_map(|place| places.expected.get_key_value(place)) {
            let (held, name) = (places.held(place), named(place));
            let surplus = || format!("{name} holds {held} rows, but Kafka's records make only {}", own.most);
            if held < own.least {
                differences.push(short(place, held, own));
            } else if held > own.most && self.is_shared {
                remarks.push(format!("{}; others may write the table too, or Kafka has deleted the rest", surplus()));
            } else if held > own.most && (!doubts.has_lost_records || places.is_whole(own)) {
                differences.push(format!("{}: {} too many", surplus(), held - own.most));
            } else if held > own.most {
                remarks.push(format!("{}; Kafka may have deleted the rest, so it was not checked exactly", surplus()));
            } else if held > own.least && !doubts.may_have_more && !self.is_shared {
                differences.push(format!(
                    "{name} holds {} rows twice, since they were not deleted before a backfill",
                    held - own.least
                ));
            } else if held > own.least {
                let again = held - own.least;
                remarks
                    .push(format!("{name} holds {again} further rows, from a backfill or from before `offsets set`"));
            }
        }
        self.differences.extend(summed_up(differences));
        self.remarks.extend(summed_up(remarks));
    }
}

fn short(place: &str, held: u64, own: &Expected) -> String {
    format!("{} holds {held} rows, but Kafka's records make {}: {} missing", named(place), own.least, own.least - held)
}

fn summed_up(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_NAMED {
        let more = lines.split_off(MOST_NAMED).len();
        lines.push(format!("and likewise in {more} more places"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hour `n` has records from `10 n` to `10 n + 9`, which make five rows.
    fn judge(held: [u64; 3], verdict: impl Fn(&mut Verdict, &Places<'_>)) -> Verdict {
        let hour =
            |n: i64| (format!("h{n}"), Expected { least: 5, most: 5, before_move: 0, first: 10 * n, last: 10 * n + 9 });
        let expected = BTreeMap::from_iter((0..3).map(hour));
        let held = expected.keys().cloned().zip(held.map(|counted| RowCount { counted, open: 0 })).collect();
        let mut judged = Verdict::default();
        verdict(&mut judged, &Places { held: &held, expected: &expected });
        judged
    }

    #[test]
    fn only_the_oldest_places_may_be_gone() {
        let outcome = |held| {
            let verdict = judge(held, |verdict, places| verdict.explain_shortfall(places));
            (Vec::from_iter(verdict.deleted.into_keys()).join(" "), verdict.differences.len())
        };
        assert_eq!(outcome([0, 0, 5]), ("h0 h1".to_owned(), 0));
        assert_eq!(outcome([0, 4, 5]), ("h0".to_owned(), 1));
        assert_eq!(outcome([5, 0, 5]), (String::new(), 1));
        assert_eq!(outcome([0, 0, 0]), (String::new(), 3));
    }

    #[test]
    fn a_surplus_fails_unless_kafka_may_have_lost_its_records() {
        let outcome = |held, has_all: bool| {
            let doubts = Doubts { has_lost_records: !has_all, ..Doubts::default() };
            let verdict = judge(held, |verdict, places| verdict.compare(places, places.expected.keys(), doubts));
            (verdict.differences.len(), verdict.remarks.len())
        };
        assert_eq!(outcome([6, 5, 5], false), (0, 1));
        assert_eq!(outcome([6, 5, 5], true), (1, 0));
        assert_eq!(outcome([5, 6, 0], false), (2, 0));
    }
}
