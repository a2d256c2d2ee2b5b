//! What an assignment inherits from a run whose checks were different, after an edit or an upgrade. They may always
//! have been, since a bolt, a registry or a sink's server can answer otherwise the next time.
//!
//! Each task of letters has judged the records before its position by the old checks, and so has each sink. The letters
//! that are ahead of a sink stand, and the sink's own task adds those that the new checks call for there. Where a sink is
//! ahead of its letters, it had theirs written first, so they add none.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use landfall_api::claims::standing;
use landfall_api::task_name::{DEAD_LETTERS, TaskName};
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Offsets, Partition, Parts, Positions};
use tokio::time::sleep;

use super::stored::each_letter;
use super::withdrawn::is_withdrawn;
use crate::group::Committer;
use crate::lettered::{Lettered, RecordId};
use crate::plan::{Source, Stage};
use crate::topology::Topology;

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// The default is that of an assignment whose checks are the same.
#[derive(Default)]
pub struct Change {
    /// Where each task stood, by its name.
    positions: BTreeMap<String, Positions>,
    /// Where an earlier release may have committed a sink ahead of its letters.
    unordered: BTreeSet<Partition>,
    lettered: RefCell<Arc<Lettered>>,
}

impl Change {
    /// Whether, by the positions known so far, any letter may be ahead of its sink.
    pub fn may_have_letters_ahead(stage: &Stage, committer: &Committer) -> bool {
        let positions = stage.tasks.iter().map(|task| (task.name.clone(), committer.positions(&task.name))).collect();
        let change = Self { positions, ..Self::default() };
        let mut sinks = stage.tasks.iter().filter(|task| !TaskName::of(&task.name).is_letters());
        sinks.any(|sink| !change.behind(&sink.name, committer).is_empty())
    }

    /// The tasks of letters must have opened, so that their positions are exact and their files readable.
    pub async fn examine(topology: &Topology, stage: &Stage, committer: &Committer) -> Result<Self> {
        let positions = stage.tasks.iter().map(async |task| {
            let mut positions = committer.positions(&task.name);
            // If the sink is down, the group's copy lacks at most its last commits.
            if !TaskName::of(&task.name).is_letters()
                && let Some(stored) = topology.consult(&task.name).await
            {
                let stored = standing(positions.clone(), stored);
                for (partition, copy) in &mut positions {
                    let stored = stored.get(partition).filter(|stored| stored.started_at == copy.started_at);
                    copy.next = stored.map_or(copy.next, |stored| stored.next);
                }
            }
            (task.name.clone(), positions)
        });
        let positions = futures::future::join_all(positions).await.into_iter().collect();
        let mut change = Self { positions, unordered: committer.unordered(), lettered: RefCell::default() };
        let (standing, is_whole) = change.standing_letters(topology, stage, committer).await.at(DEAD_LETTERS)?;
        change.lettered.replace(Arc::new(standing));
        let is_async = stage.nodes.iter().any(|&node| topology.plan.is_async(node));
        if !is_whole && !is_async && !committer.has_other_checks(&stage.group) {
            // A reject's letter is far more likely among those that could not be read than missing.
            change.positions.retain(|name, _| !TaskName::of(name).is_letters());
        }
        Ok(change)
    }

    /// With whether all letters could be read.
    async fn standing_letters(
        &self,
        topology: &Topology,
        stage: &Stage,
        committer: &Committer,
    ) -> Result<(Lettered, bool)> {
        let (plan, mut lettered) = (&topology.plan, Lettered::default());
        let sinks = self.positions.keys().filter_map(|name| Some((name, plan.find(name)?)));
        let mut behind = BTreeMap::from_iter(sinks.map(|(name, sink)| (name, (sink, self.behind(name, committer)))));
        behind.retain(|_, (_, from)| !from.is_empty());
        // A replay finds those among the letters that it reads.
        if behind.is_empty() || matches!(stage.source, Source::DeadLetters) {
            return Ok((lettered, true));
        }
        let live = committer.records();
        let is_whole = each_letter(plan, &*topology.kafka, |letter, written_at| {
            let record = RecordId::in_letter(letter);
            let named = letter.sinks.iter().filter(|name| !is_withdrawn(&live, name, letter, written_at));
            for (sink, from) in named.filter_map(|name| behind.get(name)) {
                // Behind a stateful bolt, positions are not in the topic that the record came from.
                let is_ahead = from.get(&record.partition).is_some_and(|&next| record.offset >= next);
                if is_ahead || !matches!(stage.source, Source::Spout) {
                    lettered.insert(*sink, record.clone(), letter.parts.clone());
                }
            }
        })
        .await?;
        Ok((lettered, is_whole))
    }

    /// For each partition in which letters may lie ahead of a sink: from where on they may.
    fn behind(&self, sink: &str, committer: &Committer) -> Offsets {
        let (own, shared_start) = (TaskName::LettersOf(sink).to_string(), committer.shared_letters_start(sink));
        let from = |partition: &Partition, next: i64| {
            let [own, shared] = [&*own, DEAD_LETTERS].map(|task| self.positions.get(task)?.get(partition));
            let starts = [own.zip(Some(next)), shared.zip(shared_start.get(partition).map(|&start| start.max(next)))];
            let ahead = starts.into_iter().flatten().filter(|(letters, start)| letters.next > *start);
            let has_letters = [own, shared].into_iter().flatten().any(|letters| letters.totals.written > 0);
            ahead.map(|(_, start)| start).min().filter(|_| has_letters)
        };
        let positions = self.positions[sink].iter();
        positions.filter_map(|(partition, own)| Some((partition.clone(), from(partition, own.next)?))).collect()
    }

    pub fn lettered(&self) -> Arc<Lettered> {
        self.lettered.borrow().clone()
    }

    /// For a letter whose sink has failed to commit after it.
    pub fn let_stand(&self, sink: usize, record: RecordId, parts: Parts) {
        Arc::make_mut(&mut self.lettered.borrow_mut()).insert(sink, record, parts);
    }

    /// Whether a task had passed the offset under the old checks.
    pub fn had_passed(&self, task: &str, partition: &Partition, offset: i64) -> bool {
        self.positions.get(task).and_then(|positions| positions.get(partition)).is_some_and(|own| offset < own.next)
    }

    /// Whether the sink surely has the record's rows, or letters for them.
    pub fn is_done(&self, sink: &str, partition: &Partition, offset: i64) -> bool {
        self.had_passed(sink, partition, offset) && !self.unordered.contains(partition)
    }

    /// Returns once every task is beyond all that the old checks have judged.
    pub async fn passed(&self, committer: &Committer) {
        let mut furthest = Offsets::new();
        for (partition, position) in self.positions.values().flatten() {
            let offset = furthest.entry(partition.clone()).or_default();
            *offset = position.next.max(*offset);
        }
        let lags =
            |task: &String| committer.positions(task).iter().any(|(partition, own)| own.next < furthest[partition]);
        while self.positions.keys().any(lags) {
            sleep(WATCH_INTERVAL).await;
        }
    }
}
