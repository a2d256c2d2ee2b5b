//! The rows that wait to be put, in rounds. The calls of a round run side by side, so no key is in a round twice. A row
//! is left out if later ones would leave the table none of its cells.

use std::iter::successors;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{concat, interleave};
use arrow::datatypes::Int64Type;
use landfall_core::error::Result;
use landfall_core::record::{Interner, Rows};

use super::cells::Layout;
use crate::client::{Deletes, Puts, Timestamps};

/// A call this large keeps the region server efficient, and fits the smallest frame that a gateway can be set to.
const CALL_ROWS: usize = 5000;
const CALL_BYTES: usize = (1 << 20) - Puts::CALL_OVERHEAD;
const CALLS_AT_ONCE: usize = 4;
/// Neighbouring rows are copied together if there are about so many.
const LONG_RUN: usize = 16;
const MOST_KEYS: usize = CALLS_AT_ONCE * CALL_ROWS;
const MOST_BYTES: usize = CALLS_AT_ONCE * CALL_BYTES;

#[derive(Default)]
pub struct Pending {
    batches: Vec<Rows>,
    /// One for each row, in order. A round or a call is a list of their places.
    picks: Vec<Pick>,
    keys: Interner,
    /// By the key's id.
    latest: Vec<usize>,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Pick {
    batch: u32,
    row: u32,
    /// At most `MOST_BYTES`. A row that is so large gets a call of its own anyway.
    bytes: u32,
    /// The row of its key before it.
    follows: Option<u32>,
    state: State,
}

impl Pick {
    fn address(self) -> (usize, usize) {
        (self.batch as usize, self.row as usize)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Put,
    Refused,
}

impl Pending {
    /// Takes rows until it is full, and returns how many.
    pub fn add(&mut self, layout: &Layout, rows: &Rows) -> usize {
        let (keys, row_bytes) = (rows.columns.column(layout.key_column()).as_binary::<i32>(), layout.cell_bytes(rows));
        let (mut row, mut ids) = (0, Vec::new());
        while row < rows.len() && !self.is_full() {
            // As many as fit if all their keys are new.
            let (first, end) = (row, rows.len().min(row + MOST_KEYS - self.latest.len()));
            while row < end && self.bytes < MOST_BYTES {
                let bytes = row_bytes(row).min(MOST_BYTES);
                let (batch, state) = (self.batches.len() as u32, State::Waiting);
                self.picks.push(Pick { batch, row: row as u32, bytes: bytes as u32, follows: None, state });
                (self.bytes, row) = (self.bytes + bytes, row + 1);
            }
            ids.clear();
            self.keys.number(&keys.slice(first, row - first), &mut ids);
            for (place, &id) in (self.picks.len() - ids.len()..).zip(&ids) {
                match self.latest.get_mut(id as usize) {
                    Some(latest) => self.picks[place].follows = Some(std::mem::replace(latest, place) as u32),
                    None => self.latest.push(place),
                }
            }
        }
        self.batches.push(rows.clone());
        row
    }

    /// Keeps the memory only while rows come in bulk, when growing the table of keys again would cost more than filling it.
    pub fn clear(&mut self) {
        if self.picks.len() < CALL_ROWS {
            return *self = Self::default();
        }
        self.keys.clear();
        self.batches.clear();
        self.picks.clear();
        self.latest.clear();
        self.bytes = 0;
    }

    pub fn is_empty(&self) -> bool {
        self.picks.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.latest.len() >= MOST_KEYS || self.bytes >= MOST_BYTES
    }

    /// What is still to be put, the oldest rows first, if the table keeps so many `versions` of a cell.
    ///
    /// A refusal can bring back a row that was left out. The later rows of its key are then put again, after it.
    pub fn rounds(&self, layout: &Layout, versions: usize) -> Vec<Vec<usize>> {
        let (mut rounds, mut shown, mut room) = (Vec::<Vec<usize>>::new(), Vec::new(), Vec::new());
        for &latest in &self.latest {
            shown.clear();
            room.clear();
            // If each row has every cell, one count does for all.
            room.resize(if layout.has_partial_rows() { layout.columns().len() } else { 1 }, versions);
            let newest_first = successors(Some(latest), |&place| Some(self.picks[place].follows? as usize));
            for place in newest_first.filter(|&place| self.picks[place].state != State::Refused) {
                let ((batch, row), mut shows) = (self.picks[place].address(), false);
                for (room, values) in room.iter_mut().zip(layout.values(&self.batches[batch])) {
                    if *room > 0 && values.is_valid(row) {
                        (*room, shows) = (*room - 1, true);
                    }
                }
                shown.extend(shows.then_some(place));
                if room.iter().all(|&room| room == 0) {
                    break;
                }
            }
            let count =
                shown.iter().rposition(|&place| self.picks[place].state == State::Waiting).map_or(0, |at| at + 1);
            rounds.resize_with(rounds.len().max(count), Vec::new);
            rounds.iter_mut().zip(&shown[..count]).for_each(|(round, &place)| round.push(place));
        }
        rounds.reverse();
        rounds
    }

    pub fn calls<'a>(&self, round: &'a [usize]) -> Vec<&'a [usize]> {
        let (mut calls, mut first, mut bytes) = (Vec::new(), 0, 0);
        let size = |place: usize| self.picks[place].bytes as usize;
        for (taken, &place) in (1..).zip(round) {
            bytes += size(place);
            let next_fits = round.get(taken).is_some_and(|&next| bytes + size(next) <= CALL_BYTES);
            if taken - first == CALL_ROWS || !next_fits {
                calls.push(&round[first..taken]);
                (first, bytes) = (taken, 0);
            }
        }
        calls
    }

    /// `timestamp` is for rows that have none of their own.
    pub fn puts(&self, layout: &Layout, call: &[usize], timestamp: i64) -> Result<Puts> {
        let picks = Vec::from_iter(call.iter().map(|&place| self.picks[place].address()));
        let runs = Vec::from_iter(picks.chunk_by(|&(batch, row), &next| next == (batch, row + 1)));
        let column = |index: usize| -> Result<ArrayRef> {
            let sources = Vec::from_iter(self.batches.iter().map(|rows| rows.columns.column(index) as &dyn Array));
            if runs.len() > picks.len() / LONG_RUN + 1 {
                return Ok(interleave(&sources, &picks)?);
            }
            let slices = Vec::from_iter(runs.iter().map(|run| sources[run[0].0].slice(run[0].1, run.len())));
            Ok(concat(&Vec::from_iter(slices.iter().map(AsRef::as_ref)))?)
        };
        let cells =
            (1..).zip(layout.columns()).map(|(index, name)| Ok((name.clone(), column(index)?.as_binary().clone())));
        let timestamps = match layout.timestamp_column() {
            Some(index) => Timestamps::Each(column(index)?.as_primitive::<Int64Type>().clone()),
            None => Timestamps::All(timestamp),
        };
        let is_delete =
            |&(batch, row): &(usize, usize)| self.batches[batch].changes.as_ref().is_some_and(|it| it.is_delete(row));
        let deletes = |columns| Deletes { rows: Vec::from_iter(picks.iter().map(is_delete)).into(), columns };
        Ok(Puts {
            keys: column(0)?.as_binary().clone(),
            cells: cells.collect::<Result<_>>()?,
            timestamps,
            ttl: layout.ttl,
            deletes: layout.deleted.clone().map(deletes),
        })
    }

    pub fn mark_put(&mut self, round: &[usize]) {
        round.iter().for_each(|&place| self.picks[place].state = State::Put);
    }

    /// Returns that row.
    pub fn mark_refused(&mut self, place: usize) -> Rows {
        self.picks[place].state = State::Refused;
        let (batch, row) = self.picks[place].address();
        self.batches[batch].slice(row..row + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::cells::tests::{layout, prepare};

    fn pending(layout: &Layout, rows: &[&str]) -> Pending {
        let mut pending = Pending::default();
        assert_eq!(pending.add(layout, &prepare(layout, rows).0), rows.len());
        pending
    }

    #[test]
    fn each_key_is_in_one_call_with_its_last_value() {
        let rows = Vec::from_iter((0..30_000).map(|row| format!("{},{row},", row % 12_000)));
        let layout = layout(r#""skip_nulls": false"#);
        let pending = pending(&layout, &Vec::from_iter(rows.iter().map(String::as_str)));
        assert_eq!(Vec::from_iter(pending.rounds(&layout, 5).iter().map(Vec::len)), [6000, 12_000, 12_000]);
        let [round] = &pending.rounds(&layout, 1)[..] else { panic!("one version needs one round") };
        let calls = pending.calls(round);
        assert_eq!(Vec::from_iter(calls.iter().map(|call| call.len())), [5000, 5000, 2000]);
        assert_eq!(calls.concat(), Vec::from_iter((24_000..30_000).chain(18_000..24_000)));
        let puts = pending.puts(&layout, calls[2], 7).unwrap();
        assert_eq!(
            (puts.keys.value(0), puts.cells[0].1.value(0), puts.timestamp(0)),
            (&b"10000"[..], &b"22000"[..], 7)
        );
    }

    #[test]
    fn nothing_is_left_of_the_rows_before_it_was_cleared() {
        let layout = layout(r#""skip_nulls": false"#);
        for count in [1, CALL_ROWS] {
            let rows = Vec::from_iter((0..count).map(|row| format!("{row},old,")));
            let mut pending = pending(&layout, &Vec::from_iter(rows.iter().map(String::as_str)));
            pending.clear();
            assert!(pending.is_empty());
            pending.add(&layout, &prepare(&layout, &["new,a,", "0,b,"]).0);
            assert_eq!(pending.rounds(&layout, 3), [[0, 1]]);
            assert!(pending.puts(&layout, &[0, 1], 7).unwrap().cells[0].1.iter().flatten().eq([b"a", b"b"]));
        }
    }

    #[test]
    fn a_call_has_the_rows_that_it_lists_whether_they_are_neighbours_or_not() {
        let (layout, mut pending) = (layout(r#""skip_nulls": true"#), Pending::default());
        let rows = Vec::from_iter((0..200).map(|row| format!("{row},a,{}", if row % 3 == 0 { "b" } else { "" })));
        for batch in Vec::from_iter(rows.iter().map(String::as_str)).chunks(70) {
            pending.add(&layout, &prepare(&layout, batch).0);
        }
        for call in [Vec::from_iter(5..190), Vec::from_iter((0..200).rev().step_by(2)), vec![71]] {
            let puts = pending.puts(&layout, &call, 7).unwrap();
            let found = (0..puts.keys.len()).map(|row| (puts.keys.value(row).to_vec(), puts.cells_of(row).count()));
            assert!(found.eq(call.iter().map(|row| (row.to_string().into_bytes(), 1 + usize::from(row % 3 == 0)))));
        }
    }

    #[test]
    fn a_key_counts_for_each_of_its_cells() {
        let rows = Vec::from_iter((0..30).map(|row| format!("{row:030000},a,b")));
        let layout = layout(r#""skip_nulls": false"#);
        let pending = pending(&layout, &Vec::from_iter(rows.iter().map(String::as_str)));
        let [round] = &pending.rounds(&layout, 1)[..] else { panic!("one version needs one round") };
        assert_eq!(Vec::from_iter(pending.calls(round).iter().map(|call| call.len())), [11, 11, 8]);
    }

    #[test]
    fn a_row_is_put_while_one_of_its_cells_would_show() {
        let layout = layout(r#""skip_nulls": true"#);
        let mut pending = pending(&layout, &["k,0,0", "k,1,1", "k,2,", "k,3,", "other,,4"]);
        assert_eq!(pending.rounds(&layout, 1), [vec![1], vec![3, 4]]);
        assert_eq!(pending.rounds(&layout, 2), [vec![0], vec![1], vec![2], vec![3, 4]]);

        pending.mark_put(&[1, 3, 4]);
        assert!(pending.rounds(&layout, 1).is_empty());
        pending.mark_refused(1);
        assert_eq!(pending.rounds(&layout, 1), [[0], [3]]);
    }

    #[test]
    fn rows_with_timestamps_of_their_own_replace_only_those_with_the_same() {
        let layout = layout(r#""timestamp": "1798682000000 + CAST(b AS BIGINT)""#);
        assert_eq!(pending(&layout, &["k,x,2", "k,y,1", "k,z,2"]).rounds(&layout, 1), [[2, 1]]);
    }
}
