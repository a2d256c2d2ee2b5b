//! How far event time has come in all partitions, by what a ledger holds. No I/O.
//!
//! A partition that has gone quiet is left out only on proof: what Kafka held for it has all been committed, and none
//! of that was a row.

use landfall_core::record::{Offsets, Partition};

use super::completion::{EventTime, EventTimes};
use super::ledger::LedgerState;

/// The ledger's event times at one time, and where each of Kafka's partitions ended just after.
pub struct EndOffsets {
    pub at: i64,
    pub event_times: EventTimes,
    pub ends: Offsets,
}

impl EndOffsets {
    /// The event time that every partition had passed or, being idle, will not hold up. `state` may
    /// be later than these offsets: a partition whose records are all filtered is never at its end.
    pub fn watermark(&self, state: &LedgerState, idle: i64) -> Option<i64> {
        let positions = state.claims.positions();
        let is_idle = |partition: &Partition, end: i64| {
            let event_time = self.event_times.get(partition);
            event_time.is_none_or(|event_time| self.at - event_time.heard_at >= idle)
                && event_time == state.completion.event_times.get(partition)
                && positions.get(partition).is_some_and(|position| position.next >= end)
        };
        let busy = self.ends.iter().filter(|(partition, end)| !is_idle(partition, **end));
        // One without an event time has `None`, which is the least.
        busy.map(|(partition, _)| Some(self.event_times.get(partition)?.time)).min().unwrap_or_else(|| {
            let latest = |part: fn(&EventTime) -> i64| self.event_times.values().map(part).max();
            Some(
                self.at
                    .min(latest(|event_time| event_time.time)? + (self.at - latest(|event_time| event_time.heard_at)?)),
            )
        })
    }

    /// Whether all that it saw is committed, so that it has nothing more to tell.
    pub fn is_spent(&self, state: &LedgerState) -> bool {
        let positions = state.claims.positions();
        self.ends.iter().all(|(partition, &end)| positions.get(partition).is_none_or(|position| position.next >= end))
    }
}

#[cfg(test)]
mod tests {
    use landfall_api::claims::{Claim, Owner, Trust};
    use landfall_core::record::{Partition, Position};

    use super::*;
    use crate::folder::completion::Awaited;
    use crate::folder::ledger::{LedgerState, ListedFile};

    const NOW: i64 = 10_000;
    const IDLE: i64 = 100;

    fn partition(number: usize) -> Partition {
        Partition::new("t", number as i32)
    }

    /// For each partition: its committed offset, and the time and age of its latest event.
    fn ledger(partitions: &[(i64, Option<(i64, i64)>)]) -> LedgerState {
        let mut state = LedgerState::default();
        for (number, &(next, event_time)) in partitions.iter().enumerate() {
            let copy = [(partition(number), Position::starting(next, "id".into(), 1))].into();
            state.claims.claim(&Claim { sink: "s".into(), owner: Owner::fresh(), copy, trust: Trust::Claim }).unwrap();
            let event_time = event_time.map(|(time, age)| (partition(number), EventTime { time, heard_at: NOW - age }));
            state.completion.event_times.extend(event_time);
        }
        state
    }

    fn end_offsets(state: &LedgerState, ends: &[i64]) -> EndOffsets {
        let ends = ends.iter().enumerate().map(|(number, &end)| (partition(number), end)).collect();
        EndOffsets { at: NOW, event_times: state.completion.event_times.clone(), ends }
    }

    #[test]
    fn the_slowest_partition_decides_unless_it_is_quiet_and_at_its_end() {
        let busy = (9, Some((700, 0)));
        for (other, end, watermark) in [
            ((5, Some((300, 0))), 5, Some(300)),
            ((5, Some((300, IDLE))), 6, Some(300)),
            ((5, Some((300, IDLE))), 5, Some(700)),
            ((0, None), 1, None),
            ((0, None), 0, Some(700)),
        ] {
            let state = ledger(&[busy, other]);
            assert_eq!(end_offsets(&state, &[9, end]).watermark(&state, IDLE), watermark, "{other:?} of {end}");
        }
        let unclaimed = ledger(&[busy]);
        assert_eq!(end_offsets(&unclaimed, &[9, 0]).watermark(&unclaimed, IDLE), None);
    }

    #[test]
    fn when_all_are_idle_time_moves_on_with_the_clock() {
        let state = ledger(&[(9, Some((700, 500))), (5, Some((300, 200)))]);
        assert_eq!(end_offsets(&state, &[9, 5]).watermark(&state, IDLE), Some(900));
    }

    #[test]
    fn a_partition_that_was_behind_is_idle_once_all_of_that_proves_to_be_filtered() {
        let busy = (9, Some((700, 0)));
        let before = ledger(&[busy, (5, None)]);
        let end_offsets = end_offsets(&before, &[9, 8]);
        assert_eq!((end_offsets.watermark(&before, IDLE), end_offsets.is_spent(&before)), (None, false));
        let filtered = ledger(&[busy, (8, None)]);
        assert_eq!((end_offsets.watermark(&filtered, IDLE), end_offsets.is_spent(&filtered)), (Some(700), true));
        assert_eq!(end_offsets.watermark(&ledger(&[busy, (8, Some((100, 0)))]), IDLE), None);
    }

    #[test]
    fn a_folder_waits_for_its_end_and_for_its_files() {
        let mut state = LedgerState::default();
        state.completion.enter(&EventTimes::new(), [("a/1", 100), ("a/2", 200), ("a/3", 201)].into_iter());
        let (owner, staged, name) = (Owner::fresh(), String::new(), "a/1/f".to_owned());
        state.files.push(ListedFile { owner, staged, name, length: 1, rows: 1, table: None });
        assert_eq!(state.complete_folders(200), [("a/2".to_owned(), Awaited { end: 200, entry: 2 })]);
    }

    #[test]
    fn a_folder_that_gets_a_file_while_it_is_declared_stays_awaited() {
        let mut state = LedgerState::default();
        state.completion.enter(&EventTimes::new(), [("a", 100), ("b", 100)].into_iter());
        let complete = state.complete_folders(100);
        state.completion.enter(&EventTimes::new(), [("b", 100)].into_iter());
        assert_eq!(state.completion.declare(&complete), ["b"]);
        assert_eq!(state.complete_folders(100), [("b".to_owned(), Awaited { end: 100, entry: 3 })]);
    }
}
