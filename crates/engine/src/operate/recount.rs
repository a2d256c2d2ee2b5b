//! Works out from Kafka's records how many rows each place of a sink should hold, by the pipeline as it is now.

use std::collections::BTreeMap;

use landfall_api::sink::Placer;
use landfall_core::config::Start;
use landfall_core::error::Result;
use landfall_core::record::{Account, Offsets, Partition};
use landfall_state::unwrap_records;

use super::filed::Filed;
use crate::excerpt::{pick, timestamp};
use crate::flow::Flow;
use crate::lettered::{Lettered, RecordId};
use crate::topics::batches::Batches;
use crate::topology::Topology;

/// How often a record's rows are in the sink.
#[derive(Clone, Copy)]
pub struct Times {
    pub least: u64,
    pub most: u64,
    /// Whether it lies before the place that the sink was moved to, and so was landed unless a move skipped it.
    pub is_before_move: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub least: u64,
    pub most: u64,
    /// The rows of the records before a move, which `least` leaves out.
    pub before_move: u64,
    /// The earliest and the latest timestamp of its records.
    pub first: i64,
    pub last: i64,
}

pub struct Recount<'a> {
    topology: &'a Topology,
    sink: usize,
    placer: Option<&'a Placer>,
    lettered: Lettered,
    pub places: BTreeMap<String, Expected>,
    /// The most rows that one record has made.
    widest: u64,
}

impl<'a> Recount<'a> {
    /// Rows whose letters wait are not expected.
    pub fn new(topology: &'a Topology, sink: usize, placer: Option<&'a Placer>, filed: Filed) -> Self {
        let mut lettered = Lettered::default();
        for letter in filed.letters.into_iter().filter(|letter| letter.waits) {
            lettered.insert(letter.sink, RecordId::in_letter(&letter.envelope), letter.envelope.parts);
        }
        Self { topology, sink, placer, lettered, places: BTreeMap::new(), widest: 1 }
    }

    /// Adds the records from `from` to `ends` for which `times` gives an answer. It is told their offsets and timestamps.
    pub async fn read(
        &mut self,
        from: &Offsets,
        ends: &Offsets,
        times: impl Fn(&Partition, i64, Option<i64>) -> Option<Times>,
    ) -> Result<()> {
        let (plan, sink) = (&self.topology.plan, self.sink);
        let mut from = from.clone();
        from.retain(|partition, from| ends.get(partition).is_some_and(|end| *from < *end));
        if from.is_empty() {
            return Ok(());
        }
        let (nodes, mut batches) =
            (plan.paths([sink].into_iter()), Batches::open(&*self.topology.kafka, &from, ends).await?);
        while let Some((batch, end)) = batches.next().await? {
            let mut taken = Vec::new();
            let mut batch = pick(&batch, |record| {
                let (offset, time) = (batch.offsets[record as usize], timestamp(&batch, record));
                let times = times(&batch.partition, offset, time).filter(|_| offset < end);
                taken.extend(times.map(|times| (times, time.unwrap_or(i64::MIN))));
                times.is_some()
            });
            if batch.is_empty() {
                continue;
            } else if let Some(bolt) = plan.feeder(sink) {
                batch = unwrap_records(&bolt.topics.state, batch)?;
            }
            for rows in &Flow::trial(plan, &nodes, batch).await?.step(sink).rows {
                let rows = self.lettered.screen(plan, sink, rows.clone(), &mut Account::default())?;
                let places = self.placer.filter(|_| !rows.is_empty()).map(|placer| placer(&rows)).transpose()?;
                let widths = rows.origins.values().chunk_by(u32::eq).map(|own| own.len() as u64);
                self.widest = widths.fold(self.widest, u64::max);
                for row in 0..rows.len() {
                    let (times, time) = taken[rows.origin(row) as usize];
                    self.add(places.as_ref().map_or("", |places| places.value(row)), times, time);
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, place: &str, Times { least, most, is_before_move }: Times, time: i64) {
        let before_move = u64::from(is_before_move);
        match self.places.get_mut(place) {
            Some(known) => {
                (known.least, known.most) = (known.least + least, known.most + most);
                (known.first, known.last) = (known.first.min(time), known.last.max(time));
                known.before_move += before_move;
            }
            None => drop(
                self.places.insert(place.to_owned(), Expected { least, most, before_move, first: time, last: time }),
            ),
        }
    }

    /// Expects the rows from before a move too. Nothing tells which offsets were skipped, so each place may lack them all.
    pub fn allow_for(&mut self, skipped: u64) {
        for place in self.places.values_mut() {
            place.least += std::mem::take(&mut place.before_move).saturating_sub(skipped.saturating_mul(self.widest));
        }
    }

    /// A point in each partition that has one of these `ends`, but not beyond that.
    pub async fn offsets_at(&self, start: Start, ends: &Offsets) -> Result<Offsets> {
        if ends.is_empty() {
            return Ok(Offsets::new());
        }
        let mut offsets = self.topology.kafka.offsets_at(&Vec::from_iter(ends.keys().cloned()), start).await?;
        offsets.iter_mut().for_each(|(partition, offset)| *offset = ends[partition].min(*offset));
        Ok(offsets)
    }
}
