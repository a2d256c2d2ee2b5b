//! The dead letters that a pipeline has filed for some of its sinks, and whether a replay has taken each.

use std::collections::{BTreeMap, BTreeSet};

use landfall_api::dead_letters::LetterStorage;
use landfall_api::kafka::Subscription;
use landfall_api::sink::{Guarantee, Identity};
use landfall_api::task_name::DEAD_LETTERS;
use landfall_core::config::Start;
use landfall_core::error::{Locate, Result};
use landfall_core::record::{Offsets, Partition};
use landfall_formats::encode::letter::Envelope;

use super::journal::Backfill;
use super::replay;
use crate::lettered::RecordId;
use crate::letters::lines::{Lines, readings};
use crate::letters::stored::{copied_from, reading, usable, written_at};
use crate::letters::withdrawn::is_withdrawn;
use crate::plan::{Routing, cut};
use crate::topics::batches::each_record;
use crate::topology::Topology;

pub struct FiledLetter {
    /// The node of the sink that it is for.
    pub sink: usize,
    pub envelope: Envelope,
    /// Whether no replay has taken it.
    pub waits: bool,
}

#[derive(Default)]
pub struct Filed {
    pub letters: Vec<FiledLetter>,
    /// Whether a file of the pipeline's own is still open, so that its last letters could not be read.
    pub has_unread: bool,
    /// The highest offset that any letter was about, by partition and by whether the sink itself had rejected the row.
    pub last_offsets: BTreeMap<(Partition, bool), i64>,
}

/// How far the replay to the sink at `node` has come among the letters. `topology` is the pipeline's own.
pub async fn replayed(topology: &Topology, node: usize) -> Result<Offsets> {
    let (plan, kafka, name) = (&topology.plan, &*topology.kafka, &topology.plan.nodes[node].name);
    let task = topology.tasks().find(|task| task.name == *name);
    let Some(task) = task.filter(|_| plan.dead_letters.is_some()) else { return Ok(Offsets::new()) };
    let letters = Subscription::one(&replay::topic(plan)?);
    let positions = if task.routing == Routing::Direct && task.guarantee() == Guarantee::OwnStore {
        task.sink.bind(Identity::new(&replay::name_for(&plan.name), name))?.stored().await?
    } else {
        let partitions = kafka.topics(&letters).await?.partitions();
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let group = cut::group_plan(plan, format!("{}.{name}", replay::name_for(&plan.group)), letters);
        let records = group.remembered(kafka, &partitions).await?.into_iter();
        records.filter_map(|(partition, mut record)| Some((partition, record.sinks.remove(name)?))).collect()
    };
    Ok(positions.into_iter().map(|(partition, position)| (partition, position.next)).collect())
}

/// Those about the `wanted` records. `sinks` holds what [`replayed`] says of each node.
pub async fn find(
    topology: &Topology,
    sinks: &BTreeMap<usize, Offsets>,
    backfills: &[Backfill],
    wanted: impl Fn(&RecordId) -> bool,
) -> Result<Filed> {
    let (plan, kafka, mut filed) = (&topology.plan, &*topology.kafka, Filed::default());
    let Some(storage) = plan.dead_letters.as_ref().map(|letters| &letters.storage) else { return Ok(filed) };
    let (partitions, mut live) = (kafka.topics(&plan.live_subscription).await?.partitions(), Vec::new());
    for &sink in sinks.keys() {
        let group = cut::live_group(plan, sink);
        live.push((sink, &plan.nodes[sink].name, group.remembered(kafka, &partitions).await?));
    }
    let mut note = |letter: &Envelope, at: Option<i64>, waits: &mut dyn FnMut(usize) -> Option<bool>| {
        let record = RecordId::in_letter(letter);
        for (sink, name, records) in live.iter().filter(|(_, name, _)| letter.sinks.contains(name)) {
            let last = filed.last_offsets.entry((record.partition.clone(), letter.component == **name)).or_default();
            *last = record.offset.max(*last);
            if wanted(&record) && !is_withdrawn(records, name, letter, at) {
                let found = waits(*sink).map(|waits| FiledLetter { sink: *sink, envelope: letter.clone(), waits });
                filed.letters.extend(found);
            }
        }
    };

    // A replay reads a topic, into which it has first copied any files.
    let partitions = kafka.partitions_of(&replay::topic(plan)?).await?;
    let mut copied = BTreeSet::new();
    if !partitions.is_empty() {
        let ends = kafka.offsets_at(&partitions, Start::Latest).await?;
        let reading = each_record(kafka, &ends, |batch, record| {
            let Some(letter) = reading(plan, batch, record).and_then(|reading| usable(plan, reading)) else { return };
            let file = copied_from(batch, record).map(|(file, _)| file);
            note(&letter, written_at(plan, batch, record), &mut |sink| {
                copied.extend(
                    file.map(|file| (file.to_owned(), sink, RecordId::in_letter(&letter), letter.parts.clone())),
                );
                Some(sinks[&sink].get(&batch.partition).is_none_or(|&next| batch.offsets[record as usize] >= next))
            });
        });
        reading.await.at(DEAD_LETTERS)?;
    }
    let mut has_unread = false;
    if let LetterStorage::Files(files) = storage {
        let own = format!("{}-{DEAD_LETTERS}", plan.name);
        for file in files.list(&replay::runs(&plan.name, backfills)).await.at(DEAD_LETTERS)? {
            let mut lines = Lines::new(&**files, &file, 0);
            while let Some(chunk) = lines.next().await.at(DEAD_LETTERS)? {
                for letter in readings(&chunk).filter_map(|reading| usable(plan, reading)) {
                    note(&letter, files.created_at(&file.name), &mut |sink| {
                        let id = (file.name.clone(), sink, RecordId::in_letter(&letter), letter.parts.clone());
                        (!copied.contains(&id)).then_some(true)
                    });
                }
            }
            has_unread |= file.name.starts_with(&own) && lines.has_unread();
        }
    }
    Ok(Filed { has_unread, ..filed })
}
