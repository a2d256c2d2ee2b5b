//! A sink's owners and positions: the table's property `landfall.<pipeline>.<sink>`.
//!
//! A snapshot's summary would expire with the snapshot. A property stays, but also through a rollback, so it names the
//! last snapshot that had the sink's rows.

use std::collections::BTreeMap;

use landfall_api::claims::{Claim, Claims, Owner, Trust};
use landfall_api::sink::{Identity, Part};
use landfall_api::task_name::remedy;
use landfall_api::versioned::{parse_versioned, to_json};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Offsets, Partition, Position, Positions};
use serde::{Deserialize, Serialize};

use super::draft::Draft;
use crate::iceberg::spec::Metadata;

const FORMAT: u32 = 1;
/// More offsets would swell the metadata, which has them once for each snapshot.
const MOST_SUMMARY_OFFSETS: usize = 64;

/// Whose positions.
#[derive(Clone)]
pub struct LedgerKey {
    pub property: String,
    sink: String,
    part: Option<Part>,
    /// Whether no other topic may write the table.
    is_exclusive: bool,
    /// Whether to move the sink back would double the rows of its other tables.
    has_siblings: bool,
}

impl LedgerKey {
    pub fn new(Identity { pipeline, sink, part }: Identity, is_exclusive: bool, has_siblings: bool) -> Self {
        Self { property: format!("landfall.{pipeline}.{sink}"), sink, part, is_exclusive, has_siblings }
    }

    fn entry(&self) -> String {
        self.part
            .as_ref()
            .map(|Part { topic, record_type, route }| format!("{topic} {route} {record_type}"))
            .unwrap_or_default()
    }

    fn summary_key(&self) -> String {
        format!(
            "{}.offsets{}",
            self.property,
            self.part.as_ref().map(|part| format!(".{}", part.source())).unwrap_or_default()
        )
    }
}

/// A snapshot that the main branch has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub id: i64,
    pub sequence: i64,
}

impl Mark {
    /// Whether the main branch no longer goes back to it. If the snapshots in between have expired, no one can tell.
    pub fn is_rolled_back(self, table: &Metadata) -> bool {
        let mut oldest = None;
        for snapshot in table.history() {
            if snapshot.snapshot_id == self.id || snapshot.parent_snapshot_id == Some(self.id) {
                return false;
            } else if snapshot.sequence_number < self.sequence {
                return true;
            }
            oldest = Some(snapshot);
        }
        oldest.is_none_or(|oldest| match oldest.parent_snapshot_id {
            // Its parent has expired. Only if there is no number in between is that known to be older.
            Some(_) => oldest.sequence_number == self.sequence + 1,
            // REPLACE TABLE begins a history without a parent, but pyiceberg also forgets a parent that has expired.
            None => table.snapshot(self.id).is_some(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    landfall: u32,
    /// A table that has copied another's properties has none of its rows.
    table: String,
    /// By topic, route and type of record. A sink with one table and one type has just the empty key.
    entries: BTreeMap<String, Entry>,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    snapshot: Option<Mark>,
    claims: Claims,
}

impl Ledger {
    pub fn read(table: &Metadata, property: &str) -> Result<Self> {
        let stored =
            table.properties.get(property).map(|json| parse_versioned::<Self>(json.as_bytes(), FORMAT)).transpose();
        let stored =
            stored.at(format_args!("its property `{property}`"))?.filter(|stored| stored.table == table.table_uuid);
        Ok(stored.unwrap_or_else(|| Self {
            landfall: FORMAT,
            table: table.table_uuid.clone(),
            entries: BTreeMap::new(),
        }))
    }

    /// Those of all sinks.
    pub fn all(table: &Metadata) -> Result<Vec<Self>> {
        let is_ledger =
            |(key, value): &(&String, &String)| key.starts_with("landfall.") && value.starts_with("{\"landfall\":");
        table.properties.iter().filter(is_ledger).map(|(property, _)| Self::read(table, property)).collect()
    }

    pub fn to_json(&self) -> Result<String> {
        to_json(self)
    }

    /// An owner that has claimed and is no longer live can never commit again.
    pub fn is_live(&self, owner: &Owner) -> bool {
        self.entries.values().any(|entry| entry.claims.is_live(owner))
    }

    pub fn positions(&self, key: &LedgerKey) -> Positions {
        self.entries.get(&key.entry()).map(|entry| entry.claims.positions()).unwrap_or_default()
    }

    pub fn claim(&mut self, key: &LedgerKey, claim: &Claim, draft: &Draft) -> Result<Positions> {
        self.check_rivals(key)?;
        let was_moved = self.entries.get(&key.entry()).is_some_and(|entry| entry.claims.were_moved(claim));
        let is_chosen = claim.trust == Trust::Claim || (key.part.is_some() && was_moved);
        match self.check_history(key, &draft.base.metadata, draft.snapshot_id) {
            Err(rollback) if !is_chosen => return Err(rollback),
            // Its own positions may be ahead of the sink's, by rows that it has lost.
            Err(_) if key.part.is_some() && !key.has_siblings => drop(self.entries.remove(&key.entry())),
            _ => {}
        }
        let Entry { snapshot, claims } = self.entries.entry(key.entry()).or_default();
        claims.claim(claim).inspect(|_| *snapshot = snapshot.filter(|_| !is_chosen))
    }

    /// `has_rows` says whether the draft's snapshot changes any for these positions.
    pub fn advance(
        &mut self,
        key: &LedgerKey,
        owner: &Owner,
        positions: &Positions,
        has_rows: bool,
        draft: &mut Draft,
    ) -> Result<()> {
        let entry = self.entries.get_mut(&key.entry()).ok_or_else(Error::fenced)?;
        entry.claims.advance(owner, positions)?;
        if has_rows {
            entry.snapshot = Some(Mark { id: draft.snapshot_id, sequence: draft.sequence });
        }
        let all = entry.claims.positions();
        let offsets = all.iter().map(|(partition, position)| (partition.clone(), position.next));
        if all.len() <= MOST_SUMMARY_OFFSETS {
            draft.summary.insert(key.summary_key(), spell(offsets.collect()));
        }
        Ok(())
    }

    /// Fails if rows that the positions count as written were rolled back. The snapshot `coming` is not in the table yet.
    pub fn check_history(&self, key: &LedgerKey, table: &Metadata, coming: i64) -> Result<()> {
        let Some(Entry { snapshot: Some(mark), claims }) = self.entries.get(&key.entry()) else { return Ok(()) };
        if mark.id == coming || !mark.is_rolled_back(table) {
            return Ok(());
        }
        let (topic, own) =
            key.part.as_ref().map_or((String::new(), "store"), |part| (format!("--topic {} ", part.topic), "group"));
        let (go_on, positions) = (remedy(&key.sink, &format!("{topic}--to {own}")), claims.positions());
        let advice = match (kept_offsets(key, table, &positions), key.has_siblings) {
            (kept, true) => {
                let ranges = kept.iter().flatten().map(|(partition, from)| {
                    format!(
                        "(_partition = {} AND _offset >= {from} AND _offset < {})",
                        partition.number, positions[partition].next
                    )
                });
                let ranges = ranges.reduce(|all, range| format!("{all} OR {range}"));
                format!(
                    "Go on without the lost rows after {go_on}. To move the sink back would repeat the rows of its other tables, so \
                     land them again with `landfall backfill`, and a `--where` that picks this table's rows{}",
                    ranges.map(|ranges| format!(" among {ranges}")).unwrap_or_default(),
                )
            }
            (Some(kept), false) => format!(
                "Write the lost rows again after {}, where that file has a line for each of {}; or go on without them after {go_on}",
                remedy(&key.sink, "--csv OFFSETS"),
                spell(kept),
            ),
            (None, false) => format!(
                "Write the lost rows again after {}; or go on without them after {go_on}",
                remedy(&key.sink, &format!("{topic}--to TIME")),
            ),
        };
        Err(Error::halt(format_args!(
            "the table was rolled back, and no longer has the snapshot {}, which this sink committed. {advice}",
            mark.id
        )))
    }

    /// Fails if the table was pointed to a version from before `earlier`, which takes the ledger back with it. The next
    /// claim then compares it with the group. The group has no position for one of many tables, so that gets its lost
    /// snapshot back, and the result says whether the ledger has changed by that.
    pub fn check_against(&mut self, mut earlier: Self, key: &LedgerKey) -> Result<(), (Error, bool)> {
        let now = self.positions(key);
        let is_ahead = |(partition, old): (&Partition, &Position)| {
            now.get(partition)
                .map_or(old.totals.written > 0, |new| new.started_at == old.started_at && new.next < old.next)
        };
        let Some(old) = earlier.entries.remove(&key.entry()).filter(|_| earlier.table == self.table) else {
            return Ok(());
        };
        if !old.claims.positions().iter().any(is_ahead) {
            return Ok(());
        }
        self.entries.extend(key.part.as_ref().map(|_| (key.entry(), old)));
        Err((Error::outage("the table was rolled back to an older metadata file"), key.part.is_some()))
    }

    fn check_rivals(&self, key: &LedgerKey) -> Result<()> {
        let Some(Part { topic, .. }) = key.part.as_ref().filter(|_| key.is_exclusive) else { return Ok(()) };
        let topics = self.entries.keys().filter_map(|entry| entry.split_once(' '));
        topics.map(|(other, _)| other).find(|other| *other != &**topic).map_or(Ok(()), |rival| {
            Err(Error::setup(format_args!(
                "it is the table of the topic {rival}, whose name differs only in letter case or punctuation. Keep one of them \
                 out with `where`, and give it a sink of its own"
            )))
        })
    }
}

/// As `landfall offsets set --csv` reads them, but on one line.
fn spell(offsets: Offsets) -> String {
    Vec::from_iter(offsets.iter().map(|(partition, next)| format!("{},{},{next}", partition.topic, partition.number)))
        .join(" ")
}

/// The offsets before which the table still has the sink's rows, if its snapshots tell.
fn kept_offsets(key: &LedgerKey, table: &Metadata, positions: &Positions) -> Option<Offsets> {
    let is_whole = table.history().last().is_none_or(|oldest| oldest.parent_snapshot_id.is_none());
    let summary = table.history().find_map(|snapshot| snapshot.summary.get(&key.summary_key())).map(String::as_str);
    let summary = summary.or(is_whole.then_some("")).filter(|_| positions.len() <= MOST_SUMMARY_OFFSETS)?;
    let kept = positions.iter().map(|(partition, position)| {
        let start = format!("{},{},", partition.topic, partition.number);
        let own = summary.split(' ').find_map(|item| item.strip_prefix(&start)?.parse().ok());
        (partition.clone(), own.unwrap_or(position.start))
    });
    Some(kept.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::iceberg::spec::{Schema, Snapshot, Update};

    /// Each snapshot's id is its sequence number, and the last is the current one.
    fn table(snapshots: &[(i64, Option<i64>)]) -> Metadata {
        let added = snapshots.iter().map(|&(id, parent_snapshot_id)| {
            Update::AddSnapshot(Snapshot {
                snapshot_id: id,
                sequence_number: id,
                parent_snapshot_id,
                ..Snapshot::default()
            })
        });
        Metadata::new("u".into(), "l".into(), Schema::new(Vec::new()), Default::default(), 0).updated(
            "",
            &Vec::from_iter(added),
            0,
        )
    }

    #[test]
    fn format_1_opens_and_a_newer_one_is_refused() {
        let json = include_str!("../../../../../tests/data/formats/2/iceberg-positions.json");
        let (mut table, key) = (table(&[]), LedgerKey::new(Identity::new("p", "lake"), false, false));
        table.properties.insert(key.property.clone(), json.to_owned());
        assert_eq!(Ledger::read(&table, &key.property).unwrap().positions(&key), Positions::new());
        table.table_uuid = "63088121-18e4-43eb-ad4f-b6db453e7a8c".to_owned();
        let ledger = Ledger::all(&table).unwrap().remove(0);
        assert_eq!(Vec::from_iter(ledger.positions(&key).values().map(|position| position.next)), [3000]);
        assert!(ledger.is_live(&Owner::of("b3643c7abd8e461289c01a7caf422039")));
        assert_eq!(ledger.to_json().unwrap(), json);
        table.properties.insert(key.property.clone(), json.replace(r#""landfall":1"#, r#""landfall":2"#));
        assert!(Ledger::all(&table).err().unwrap().to_string().contains("newer landfall"));
    }

    #[test]
    fn a_rollback_is_told_from_expiry() {
        for (snapshots, is_rolled_back) in [
            (&[(1, None), (2, Some(1)), (3, Some(2))][..], false),
            (&[(3, Some(2))], false),
            (&[(5, Some(4))], false),
            (&[(5, None)], false),
            (&[(2, Some(1)), (1, None)], true),
            (&[(1, None), (3, Some(1))], true),
            (&[(2, None), (3, None)], true),
            (&[(3, Some(1))], true),
            (&[], true),
        ] {
            assert_eq!(Mark { id: 2, sequence: 2 }.is_rolled_back(&table(snapshots)), is_rolled_back, "{snapshots:?}");
        }
    }
}
