//! Counts the rows in one sink, and holds them against its totals or against Kafka's records.
//!
//! The totals cannot tell where rows are missing. So for a range of time, and to tell a partition that was deleted from a
//! loss, the records are run through the pipeline again.

use std::collections::BTreeSet;

use landfall_api::claims::standing;
use landfall_api::sink::{Counted, Guarantee, Identity, Placer, RowCount, Sink};
use landfall_api::task_name::TaskName;
use landfall_core::config::Start;
use landfall_core::error::{Kind, Result};
use landfall_core::record::{Offsets, Partition, Position, Positions};

use super::verdict::{Doubts, Places, Verdict};
use crate::excerpt::TimeRange;
use crate::operate::journal::Backfill;
use crate::operate::offsets::StoredOffsets;
use crate::operate::recount::{Recount, Times};
use crate::operate::{filed, replay};
use crate::plan::{Routing, TaskPlan};
use crate::topology::Topology;

/// A place also gets rows from outside a range. They are looked for this far from it, and then ever further.
const FIRST_MARGIN_MILLIS: i64 = 60_000;

pub struct Examiner<'a> {
    pub topology: &'a Topology,
    pub stored: &'a StoredOffsets<'a>,
    pub task: &'a TaskPlan,
    /// All of the pipeline's.
    pub backfills: &'a [Backfill],
}

fn written(positions: &Positions) -> u64 {
    positions.values().map(|position| position.totals.written).sum()
}

fn skipped(positions: &Positions) -> u64 {
    positions.values().map(|position| position.totals.skipped).sum()
}

impl<'a> Examiner<'a> {
    fn sink(&self) -> &'a dyn Sink {
        &*self.topology.sinks[&self.task.name]
    }

    /// The node of a sink of the user's, in the audit of the pipeline's own run.
    fn node(&self) -> Option<usize> {
        let plan = &self.topology.plan;
        plan.find(&self.task.name).filter(|&node| plan.identity == plan.name && plan.owner(node).is_none())
    }

    fn own_backfills(&self) -> impl Iterator<Item = &'a Backfill> {
        self.backfills.iter().filter(|backfill| backfill.request.sink == self.task.name)
    }

    /// The names under which the sink has written besides, the replay's first.
    fn other_runs(&self) -> Vec<String> {
        let (name, backfills) = (&self.topology.plan.name, Vec::from_iter(self.own_backfills().cloned()));
        self.node().map(|_| replay::runs(name, &backfills).split_off(1)).unwrap_or_default()
    }

    /// The rows that the replay has committed, and those that the backfills have.
    async fn written_besides(&self) -> Result<(u64, u64)> {
        let mut rows = Vec::new();
        for run in self.other_runs() {
            rows.push(written(&self.task.sink.bind(Identity::new(&run, &self.task.name))?.stored().await?));
        }
        Ok((rows.first().copied().unwrap_or(0), rows.iter().skip(1).sum()))
    }

    /// With the positions as of which it has counted.
    pub async fn examine(&self, range: Option<TimeRange>) -> Result<(Positions, Verdict)> {
        let (task, is_letters) = (self.task, TaskName::of(&self.task.name).is_letters());
        let outcome = if task.routing == Routing::ByTable {
            Ok(Err("its tables follow the records".to_owned()))
        } else if task.sink.topic().is_none() && (task.sink.key_column().is_some() || task.sink.primary_key().is_some())
        {
            Ok(Err("it keeps one row for each key".to_owned()))
        } else if task.guarantee() != Guarantee::OwnStore {
            Ok(Err(CANNOT_COUNT.to_owned()))
        } else {
            match (range, self.node()) {
                (None, _) => self.by_totals().await,
                (Some(range), Some(node)) => self.by_range(node, range).await,
                (Some(_), None) if is_letters => Ok(Err("dead letters are counted only without a range".to_owned())),
                (Some(_), None) => Ok(Err(CANNOT_COUNT.to_owned())),
            }
        };
        let reason = match outcome {
            Ok(Ok(found)) => return Ok(found),
            Ok(Err(reason)) => reason,
            // A table may hold files that only its own readers know. A folder holds only the sink's.
            Err(error) if error.kind() == Kind::Setup && task.sink.folder().is_none() => error.to_string(),
            Err(error) => return Err(error),
        };
        Ok((self.positions(self.sink().stored().await?), Verdict::uncounted(reason)))
    }

    /// If a store has lost its positions, the group's copy still says what should be there.
    fn positions(&self, stored: Positions) -> Positions {
        standing(self.stored.copies(&self.task.name), stored)
    }

    /// The inner error says why the rows cannot be counted.
    async fn by_totals(&self) -> Result<Result<(Positions, Verdict), String>> {
        // Another run may commit while the rows are counted.
        let before = self.written_besides().await?;
        let Some(counted) = self.sink().count_places(&self.other_runs(), None).await? else {
            return Ok(Err(CANNOT_COUNT.to_owned()));
        };
        if counted.is_shared && self.node().is_none() {
            return Ok(Err("the audit without --replay counts its table".to_owned()));
        }
        let (replayed, backfilled) = self.written_besides().await?;
        let (positions, mut verdict) = (self.positions(counted.positions.clone()), verdict_of(&counted));
        (verdict.replayed, verdict.backfilled) = (replayed, backfilled);
        let (held, own) = (verdict.counted.unwrap_or(0) + verdict.open, written(&positions));
        let (least, most) = (own + before.0 + before.1, own + replayed + backfilled);
        let difference = |committed: u64, word: &str| {
            format!(
                "{committed} rows were committed, but {} {held}: {} {word}",
                verdict.holder(),
                held.abs_diff(committed)
            )
        };
        let (too_many, missing) = (difference(most, "too many"), difference(least, "missing"));
        if held > most && counted.is_shared {
            verdict.remarks.push(format!("its table holds {} rows that this sink has not committed", held - most));
        } else if held > most {
            verdict.differences.push(too_many);
        } else if held >= least && backfilled > 0 {
            verdict.remarks.push(format!("backfills have added {backfilled} rows, and no earlier row was deleted"));
        } else if held < least
            && !(backfilled > 0 && held == own + replayed && self.are_backfills_old(&positions).await?)
        {
            let placer = self.sink().placer().await?;
            match self.node().filter(|_| placer.is_some() || backfilled > 0) {
                Some(node) => self.explain(node, placer.as_ref(), &counted, &positions, &mut verdict).await?,
                None => verdict.differences.push(missing.clone()),
            }
            let unexplained = (own + replayed).saturating_sub(held + verdict.deleted.values().sum::<u64>());
            if verdict.differences.first().is_some_and(|first| *first != missing) && backfilled == 0 {
                verdict.differences.insert(0, missing);
            } else if verdict.differences.is_empty() && unexplained > 0 {
                verdict.remarks.push(format!(
                    "{unexplained} committed rows are gone, but none that Kafka still has a record for; they are taken \
                     to have been deleted on purpose"
                ));
            }
        }
        Ok(Ok((positions, verdict)))
    }

    /// Whether Kafka has deleted all their records. Until then it can show that they replaced the rows which are gone.
    async fn are_backfills_old(&self, positions: &Positions) -> Result<bool> {
        let partitions = Vec::from_iter(self.ends(positions).into_keys());
        let oldest = self.topology.kafka.offsets_at(&partitions, Start::Earliest).await?;
        let mut ends = self.own_backfills().flat_map(|backfill| &backfill.ends);
        Ok(ends.all(|(partition, end)| oldest.get(partition).is_none_or(|oldest| oldest >= end)))
    }

    async fn explain(
        &self,
        node: usize,
        placer: Option<&Placer>,
        counted: &Counted,
        positions: &Positions,
        verdict: &mut Verdict,
    ) -> Result<()> {
        tracing::info!(
            "`{}` holds fewer rows than were committed; reading Kafka again to find out which",
            self.task.name
        );
        let (mut recount, ends) = (self.recount(node, placer).await?, self.ends(positions));
        let from = recount.offsets_at(Start::Earliest, &ends).await?;
        recount.read(&from, &ends, |partition, offset, time| self.times(positions, partition, offset, time)).await?;
        recount.allow_for(skipped(positions));
        verdict.explain_shortfall(&Places { held: &counted.places, expected: &recount.places });
        Ok(())
    }

    async fn by_range(&self, node: usize, range: TimeRange) -> Result<Result<(Positions, Verdict), String>> {
        let (sink, runs) = (self.sink(), self.other_runs());
        if sink.count_places(&runs, Some(&BTreeSet::new())).await?.is_none() {
            return Ok(Err(CANNOT_COUNT.to_owned()));
        }
        let (placer, earlier) = (sink.placer().await?, self.positions(sink.stored().await?));
        let mut recount = self.recount(node, placer.as_ref()).await?;
        let times = |positions: &Positions, is_within: bool, partition: &Partition, offset: i64, time: Option<i64>| {
            self.times(positions, partition, offset, time).filter(|_| range.contains(time) == is_within)
        };
        let read = self.ends(&earlier);
        let from = recount.offsets_at(range.start(), &read).await?;
        recount.read(&from, &read, |partition, offset, time| times(&earlier, true, partition, offset, time)).await?;

        let chosen = BTreeSet::from_iter(recount.places.keys().cloned());
        let wanted = placer.is_some().then_some(&chosen);
        let Some(mut counted) = sink.count_places(&runs, wanted).await? else {
            return Ok(Err(CANNOT_COUNT.to_owned()));
        };
        if placer.is_none() {
            // A constant `path` may have had folders before.
            let all = verdict_of(&counted);
            counted.places = [(String::new(), RowCount { counted: all.counted.unwrap_or(0), open: all.open })].into();
        }
        counted.places.retain(|place, _| chosen.contains(place));
        let positions = self.positions(counted.positions.clone());
        let ends = self.ends(&positions);
        // The pipeline may have gone on meanwhile.
        let from =
            ends.keys().map(|partition| (partition.clone(), read.get(partition).copied().unwrap_or(0))).collect();
        recount.read(&from, &ends, |partition, offset, time| times(&positions, true, partition, offset, time)).await?;

        let of_range = recount.places.get("").map_or(0, |own| own.least);
        let oldest = recount.offsets_at(Start::Earliest, &ends).await?;
        let mut low = recount.offsets_at(range.start(), &ends).await?;
        let (mut high, mut margin) = (low.clone(), FIRST_MARGIN_MILLIS);
        let is_settled = |recount: &Recount<'_>, has_start: bool, has_end: bool| {
            let places = Places { held: &counted.places, expected: &recount.places };
            (has_start && has_end) || chosen.iter().all(|place| places.is_settled(place, has_start, has_end))
        };
        while !is_settled(&recount, low == oldest, high == ends) && margin < i64::MAX {
            let wider =
                TimeRange { from: range.from.saturating_sub(margin), until: range.until.saturating_add(margin) };
            let (lower, higher) =
                (recount.offsets_at(wider.start(), &ends).await?, recount.offsets_at(wider.end(), &ends).await?);
            for (from, to) in [(&lower, &low), (&high, &higher)] {
                recount
                    .read(from, to, |partition, offset, time| times(&positions, false, partition, offset, time))
                    .await?;
            }
            (low, high, margin) = (lower, higher, margin.saturating_mul(4));
        }
        let mut has_all = oldest.iter().all(|(partition, oldest)| *oldest <= positions[partition].start);
        for topic in BTreeSet::from_iter(ends.keys().map(|partition| &partition.topic)) {
            let policy = self.topology.kafka.cleanup_policy(topic).await?;
            has_all &= !policy.is_some_and(|policy| policy.contains("compact"));
        }
        let mut verdict = verdict_of(&counted);
        recount.allow_for(skipped(&positions));
        let places = Places { held: &counted.places, expected: &recount.places };
        let was_moved = positions.values().any(|position| position.totals.skipped + position.totals.repeated > 0);
        let is_whole = |backfill: &Backfill| backfill.is_finished && backfill.request.condition.is_none();
        let doubts =
            Doubts { has_lost_records: !has_all, may_have_more: was_moved || !self.own_backfills().all(is_whole) };
        match recount.places.get("").filter(|own| placer.is_none() && (of_range..own.least).contains(&places.held(""))) {
            Some(own) => verdict.remarks.push(format!(
                "it lacks {} of the rows that Kafka's records make, but has enough for the range; its oldest rows are taken to have been deleted",
                own.least - places.held(""),
            )),
            None => verdict.compare(&places, chosen.iter(), doubts),
        }
        if chosen.is_empty() {
            verdict.remarks.push("Kafka has no record of this range that it has written".to_owned());
        }
        Ok(Ok((positions, verdict)))
    }

    async fn recount<'b>(&self, node: usize, placer: Option<&'b Placer>) -> Result<Recount<'b>>
    where
        'a: 'b,
    {
        let sinks = [(node, filed::replayed(self.topology, node).await?)].into();
        Ok(Recount::new(
            self.topology,
            node,
            placer,
            filed::find(self.topology, &sinks, self.backfills, |_| true).await?,
        ))
    }

    /// In the topics that the sink still reads.
    fn ends(&self, positions: &Positions) -> Offsets {
        let current = positions.iter().filter(|(partition, position)| self.stored.is_current(partition, position));
        current.map(|(partition, position)| (partition.clone(), position.next)).collect()
    }

    /// For a record that the sink has passed. A backfill or a move adds its rows again, unless the first were deleted.
    fn times(&self, positions: &Positions, partition: &Partition, offset: i64, time: Option<i64>) -> Option<Times> {
        let Position { start, next, totals, .. } = positions.get(partition)?;
        let mut least = u64::from(offset >= *start);
        let mut most = least + u64::from(totals.repeated > 0 || (totals.skipped > 0 && least == 0));
        for backfill in self.own_backfills().filter(|backfill| backfill.covers(partition, offset, time)) {
            least |= u64::from(backfill.is_finished && backfill.request.condition.is_none());
            most += 1;
        }
        // The offsets that are no records put this later than the first start, and never earlier.
        let first_start = next + totals.repeated as i64 - (totals.read + totals.skipped + totals.missed) as i64;
        let is_before_move = least == 0 && offset >= first_start;
        most = most.max(is_before_move.into());
        (most > 0).then_some(Times { least, most, is_before_move })
    }
}

const CANNOT_COUNT: &str = "landfall cannot count the rows of this kind of sink";

fn verdict_of(Counted { places, is_shared, .. }: &Counted) -> Verdict {
    let (counted, open) = places.values().fold((0, 0), |all, rows| (all.0 + rows.counted, all.1 + rows.open));
    Verdict { counted: Some(counted), open, is_shared: *is_shared, ..Verdict::default() }
}
