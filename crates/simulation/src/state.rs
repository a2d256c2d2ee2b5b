//! A stateful bolt with a Kafka sink behind it, and what that sink's topic must hold in the end.

use std::collections::BTreeMap;

use landfall_formats::encode::letter::Envelope;
use serde::Deserialize;

use crate::checks::{Verdict, lines};
use crate::kafka::Value;
use crate::pipeline::LETTERS;
use crate::world::{World, chance, pick};

const SINK: &str = "results";
const SNAPSHOT_ROWS: i64 = 7;
const WINDOW: i64 = 4000;
const LATENESS: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bolt {
    Totals,
    Snapshots,
    Windows,
    Dedupe,
}

impl Bolt {
    pub fn draw() -> Option<Self> {
        chance(0.25).then(|| pick(&[Self::Totals, Self::Snapshots, Self::Windows, Self::Dedupe]))
    }

    pub fn toml(self) -> String {
        let aggregate = "type = 'aggregate'\ngroup_by = ['name']\ncompute = ['count(*) AS count', 'sum(id) AS sum']";
        let partitions = format!("partitions = {}", pick(&[1, 2, 3]));
        let (settings, label) = match self {
            Self::Totals => (format!("{aggregate}\n{partitions}"), "0"),
            Self::Snapshots => (format!("{aggregate}\nsnapshot.records = {SNAPSHOT_ROWS}"), "snapshot"),
            Self::Windows => (
                format!("{aggregate}\n{partitions}\nwindow = {{ size = '{WINDOW}ms', lateness = '{LATENESS}ms' }}"),
                "unix_timestamp(window_end) * 1000",
            ),
            Self::Dedupe => {
                (format!("type = 'dedupe'\ninput = 'spout'\nkey = 'name'\nwithin = '1day'\n{partitions}"), "0")
            }
        };
        let fields = if self == Self::Dedupe { "'1 AS count', '0 AS sum'" } else { "'count', 'sum'" };
        // No record repeats its address, so this only mixes the partitions.
        let mixing = "[[bolts]]\nname = 'held_once'\ntype = 'dedupe'\ninput = 'spout'\npartitions = 2\nwithin = '5s'\n\
                      key = 'concat(_partition, \"/\", _offset)'\n[[bolts]]\ntype = 'explode'\nfield = 'ids'\ninto = 'id'\n";
        let above = if self == Self::Windows && chance(0.4) { mixing } else { "" };
        format!(
            "{above}[[bolts]]\nname = 'held'\n{settings}\ncommit_interval = '{}'\n\
             [sinks.{SINK}]\ntype = 'kafka'\ntopic = '{SINK}'\ncreate = true\nfields = ['name', '{label} AS label', {fields}]\n",
            pick(&["100ms", "3s"]),
        )
    }
}

/// Whether the task belongs to the bolt or to its sink.
pub fn owns(task: &str) -> bool {
    task == SINK || task.starts_with("held_")
}

#[derive(Debug, Deserialize)]
struct Row {
    name: Option<String>,
    /// The window's end, or the snapshot's number.
    label: i64,
    count: i64,
    sum: i64,
}

/// The count and the sum, by label and name.
type Totals = BTreeMap<(i64, Option<String>), (i64, i64)>;

fn add(totals: &mut Totals, label: i64, name: &Option<String>, count: i64, sum: i64) {
    let total = totals.entry((label, name.clone())).or_default();
    *total = (total.0 + count, total.1 + sum);
}

/// The results are whole and exact.
pub fn settled(world: &World) -> Verdict {
    let Some(bolt) = world.pipeline.stateful else { return Ok(()) };
    let rows = Vec::from_iter(world.broker.values(SINK).map(|json| serde_json::from_slice::<Row>(json).unwrap()));
    let (mut expected, mut found) = (expected(world, bolt)?, Totals::new());
    for row @ Row { name, label, count, sum } in &rows {
        match (bolt, found.get(&(*label, name.clone()))) {
            (_, None) | (Bolt::Dedupe, _) => add(&mut found, *label, name, *count, *sum),
            (Bolt::Totals, Some(before)) if before.0 < *count => drop(found.insert((0, name.clone()), (*count, *sum))),
            (_, Some(before)) => return Err(format!("{row:?} came after {before:?}")),
        }
    }
    if bolt == Bolt::Snapshots {
        // Which rows a snapshot holds depends on how the partitions were read, but how many does not.
        let all: i64 = expected.values().map(|(count, _)| count).sum();
        if let Some((key, _)) = found.iter().find(|((_, name), total)| expected.get(&(0, name.clone())) < Some(total)) {
            return Err(format!("the snapshot has too much of {key:?}"));
        }
        expected = (1..=all / SNAPSHOT_ROWS).map(|number| ((number, None), (number * SNAPSHOT_ROWS, 0))).collect();
        found.clear();
        rows.iter().for_each(|row| add(&mut found, row.label, &None, row.count, 0));
    } else if bolt == Bolt::Windows && world.living().is_empty() {
        // A run to the end leaves its last windows open.
        let latest = world.log.partitions.iter().flat_map(|records| records.times.values()).max();
        expected.retain(|key, _| found.contains_key(key) || Some(&(key.0 + LATENESS)) <= latest);
    }
    match expected.keys().chain(found.keys()).find(|key| expected.get(key) != found.get(key)) {
        Some(key) => Err(format!("{bolt:?} has {:?} for {key:?}, not {:?}", found.get(key), expected.get(key))),
        None => Ok(()),
    }
}

/// It also checks the dead letters: one for each record that is malformed or was left out as late.
fn expected(world: &World, bolt: Bolt) -> Result<Totals, String> {
    let mut letters = BTreeMap::new();
    for Envelope { partition, offset, sinks, .. } in lines(world, LETTERS).flatten() {
        if sinks.iter().any(|sink| owns(sink)) && letters.insert((partition as usize, offset), sinks).is_some() {
            return Err(format!("offset {offset} of partition {partition} has two letters"));
        }
    }
    let mut totals = Totals::new();
    for (partition, records) in world.log.partitions.iter().enumerate() {
        for (offset, value) in &records.values {
            match (value, letters.get(&(partition, *offset))) {
                (Value::Tombstone, None) => {}
                (Value::Malformed, Some(_)) => {}
                // Records come in the order of their times, so only a partition that no one knew of can be late.
                (Value::Rows { .. }, Some(_)) if bolt == Bolt::Windows && partition >= world.log.first_partitions => {}
                (Value::Rows { name, .. }, None) if bolt == Bolt::Dedupe => {
                    let is_new = name.is_none() || !totals.contains_key(&(0, name.clone()));
                    add(&mut totals, 0, name, is_new.into(), 0);
                }
                (Value::Rows { name, ids }, None) => {
                    let label = if bolt == Bolt::Windows { (records.times[offset] / WINDOW + 1) * WINDOW } else { 0 };
                    ids.iter().for_each(|&id| add(&mut totals, label, name, 1, id));
                }
                (_, letter) => {
                    return Err(format!("offset {offset} of partition {partition} has the letter {letter:?}"));
                }
            }
        }
    }
    Ok(totals)
}
