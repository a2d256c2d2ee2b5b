//! Holds the totals that every commit carries against each other, and against the rows really stored.

use landfall_api::sink::RowCount;
use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Partition, Position, Positions, Totals};

use super::offsets::StoredOffsets;
use crate::topology::Topology;

pub struct Audited {
    pub sink: String,
    pub positions: Positions,
    pub row_count: Option<RowCount>,
}

pub async fn examine(topology: &Topology) -> Result<Vec<Audited>> {
    let stored_offsets = StoredOffsets::take(topology).await?;
    let mut audited = Vec::new();
    for task in topology.tasks() {
        let (stored, row_count) = topology.sinks[&task.name].row_count().await.at(&task.key)?;
        // If a store has lost its positions, the group's copy still says what should be there.
        let positions = stored_offsets.copies(&task.name).into_iter().chain(stored).collect();
        audited.push(Audited { sink: task.name.clone(), positions, row_count });
    }
    Ok(audited)
}

/// Each difference, in words.
pub fn differences(audited: &[Audited]) -> Vec<String> {
    let mut found = Vec::new();
    for Audited { sink, positions, row_count } in audited {
        for (partition, position) in positions {
            let problems =
                [unbalanced(position.totals), missed(position.totals), unlettered(audited, sink, partition, position)];
            found.extend(problems.into_iter().flatten().map(|problem| format!("{sink}, {partition}: {problem}")));
        }
        let written: u64 = positions.values().map(|position| position.totals.written).sum();
        if let Some(rows) =
            row_count.map(|row_count| row_count.counted + row_count.open).filter(|&rows| rows != written)
        {
            let (difference, word) = (rows.abs_diff(written), if rows < written { "missing" } else { "too many" });
            found
                .push(format!("{sink}: {written} rows were committed, but its files hold {rows}: {difference} {word}"));
        }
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

fn missed(totals: Totals) -> Option<String> {
    (totals.missed > 0).then(|| format!("Kafka deleted {} offsets before they were read", totals.missed))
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

    fn task(sink: &str, totals: [u64; 6], counted: Option<u64>) -> Audited {
        let position = Position {
            next: 10,
            totals: std::array::from_fn(|index| totals.get(index).copied().unwrap_or(0)).into(),
            ..Position::starting(0, "id".into(), 1)
        };
        Audited {
            sink: sink.into(),
            positions: [(Partition::new("t", 0), position)].into(),
            row_count: counted.map(|counted| RowCount { counted, open: 0 }),
        }
    }

    fn verdict(totals: [u64; 6], counted: u64, letters: u64) -> Vec<String> {
        differences(&[
            task("files", totals, Some(counted)),
            task("dead_letters.files", [0; 6], None),
            task("dead_letters", [letters, 0, 0, 0, letters, 0], None),
        ])
    }

    #[test]
    fn names_each_kind_of_difference() {
        assert_eq!(verdict([10, 2, 1, 3, 8, 0], 8, 3), [""; 0]);
        assert_eq!(
            verdict([10, 2, 1, 3, 7, 0], 7, 3),
            ["files, t/0: 10 read and 2 added are not 1 filtered, 3 dead-lettered and 7 written"]
        );
        assert_eq!(
            verdict([10, 2, 1, 3, 8, 0], 9, 3),
            ["files: 8 rows were committed, but its files hold 9: 1 too many"]
        );
        assert_eq!(
            verdict([10, 2, 1, 3, 8, 0], 8, 2),
            ["files, t/0: 3 rows were rejected, but only 2 dead letters were written"]
        );
        assert_eq!(verdict([10, 2, 1, 3, 8, 4], 8, 3), ["files, t/0: Kafka deleted 4 offsets before they were read"]);
    }
}
