//! Holds the totals that every commit carries against each other, and against the rows really stored.

mod rows;
mod verdict;

use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_core::config::Start;
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Partition, Position, Positions, Totals};

use self::rows::Examiner;
pub use self::verdict::Verdict;
use super::journal;
use super::offsets::StoredOffsets;
use crate::excerpt::TimeRange;
use crate::topology::Topology;

pub struct Audited {
    pub sink: String,
    pub positions: Positions,
    pub verdict: Verdict,
}

pub async fn examine(topology: &Topology) -> Result<Vec<Audited>> {
    examine_range(topology, None).await
}

/// With a range, only the folders and partitions that its records go to are counted.
pub async fn examine_range(topology: &Topology, range: Option<TimeRange>) -> Result<Vec<Audited>> {
    let stored = &StoredOffsets::take(topology).await?;
    let (backfills, mut audited) = (&journal::read(&*topology.kafka, &topology.plan.name).await?, Vec::new());
    for task in topology.tasks() {
        let (positions, mut verdict) =
            Examiner { topology, stored, task, backfills }.examine(range).await.at(&task.key)?;
        for backfill in backfills.iter().filter(|backfill| backfill.request.sink == task.name && !backfill.is_finished)
        {
            if range.is_none_or(|range| range.overlaps(&backfill.request.range)) {
                verdict.remarks.push(format!("the backfill {} is not finished", backfill.request.range));
            }
        }
        for (partition, position) in positions.iter().filter(|(_, position)| position.totals.missed > 0) {
            let loss = format!("Kafka deleted {} offsets of {partition} before they were read", position.totals.missed);
            match range.filter(|_| stored.is_current(partition, position)) {
                Some(range) if has_older(topology, partition, range).await? => verdict.remarks.push(loss),
                _ => verdict.differences.push(loss),
            }
        }
        audited.push(Audited { sink: task.name.clone(), positions, verdict });
    }
    Ok(audited)
}

/// Whether Kafka still has a record from before the range, and so has deleted none of that.
async fn has_older(Topology { kafka, .. }: &Topology, partition: &Partition, range: TimeRange) -> Result<bool> {
    let partitions = std::slice::from_ref(partition);
    Ok(kafka.offsets_at(partitions, Start::Earliest).await? != kafka.offsets_at(partitions, range.start()).await?)
}

/// Each difference, in words.
pub fn differences(audited: &[Audited]) -> Vec<String> {
    let mut found = Vec::new();
    for Audited { sink, positions, verdict } in audited {
        for (partition, position) in positions {
            let problems = [unbalanced(position.totals), unlettered(audited, sink, partition, position)];
            found.extend(problems.into_iter().flatten().map(|problem| format!("{sink}, {partition}: {problem}")));
        }
        found.extend(verdict.differences.iter().map(|difference| format!("{sink}: {difference}")));
    }
    found
}

/// What is no failure, but keeps the account from being a plain one.
pub fn remarks(audited: &[Audited]) -> Vec<String> {
    let mut found = Vec::new();
    for Audited { sink, positions, verdict } in audited {
        for (partition, position) in positions.iter().filter(|_| !TaskName::of(sink).is_letters()) {
            let Totals { skipped, repeated, .. } = position.totals;
            if skipped + repeated > 0 {
                found.push(format!(
                    "{sink}, {partition}: `offsets set` skipped {skipped} offsets and repeated {repeated}"
                ));
            }
        }
        found.extend(verdict.remarks.iter().map(|remark| format!("{sink}: {remark}")));
    }
    found
}

fn unbalanced(totals: Totals) -> Option<String> {
    let Totals { read, added, filtered, rejected, written, .. } = totals;
    (!totals.balanced()).then(|| {
        format!(
            "{read} read and {added} added are not {filtered} filtered, {rejected} dead-lettered and {written} written"
        )
    })
}

/// Only dead letters that started with the sink and have caught up with it can be held against it.
/// The stage's own may hold more, from bolts that lead elsewhere.
fn unlettered(audited: &[Audited], sink: &str, partition: &Partition, position: &Position) -> Option<String> {
    let letters = |name: &str| {
        let found = audited.iter().find(|task| task.sink == name)?.positions.get(partition)?;
        (found.started_at == position.started_at && found.next >= position.next).then_some(found.totals.written)
    };
    let written = letters(&TaskName::LettersOf(sink).to_string())? + letters(DEAD_LETTERS)?;
    let rejected = position.totals.rejected;
    (written < rejected).then(|| format!("{rejected} rows were rejected, but only {written} dead letters were written"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(sink: &str, totals: [u64; 5]) -> Audited {
        let position = Position {
            next: 10,
            totals: std::array::from_fn(|index| totals.get(index).copied().unwrap_or(0)).into(),
            ..Position::starting(0, "id".into(), 1)
        };
        Audited {
            sink: sink.into(),
            positions: [(Partition::new("t", 0), position)].into(),
            verdict: Verdict::default(),
        }
    }

    fn verdict(totals: [u64; 5], letters: u64) -> Vec<String> {
        differences(&[
            task("files", totals),
            task("dead_letters.files", [0; 5]),
            task("dead_letters", [letters, 0, 0, 0, letters]),
        ])
    }

    #[test]
    fn names_each_difference_among_the_totals() {
        assert_eq!(verdict([10, 2, 1, 3, 8], 3), [""; 0]);
        assert_eq!(
            verdict([10, 2, 1, 3, 7], 3),
            ["files, t/0: 10 read and 2 added are not 1 filtered, 3 dead-lettered and 7 written"]
        );
        assert_eq!(
            verdict([10, 2, 1, 3, 8], 2),
            ["files, t/0: 3 rows were rejected, but only 2 dead letters were written"]
        );
    }
}
