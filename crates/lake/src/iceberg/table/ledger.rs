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
use landfall_core::record::Positions;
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
}

impl LedgerKey {
    pub fn new(Identity { pipeline, sink, part }: Identity, is_exclusive: bool) -> Self {
        Self { property: format!("landfall.{pipeline}.{sink}"), sink, part, is_exclusive }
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
        if !is_chosen {
            self.check_history(key, &draft.base.metadata, draft.snapshot_id)?;
        }
        let Entry { snapshot, claims } = self.entries.entry(key.entry()).or_default();
        // Records that gave no rows may have moved the group alone.
        let (stored, mut asked, mut passed) = (claims.positions(), claim.clone(), Positions::new());
        for (partition, copy) in asked.copy.iter_mut().filter(|_| matches!(claim.trust, Trust::Store { .. })) {
            let Some(own) = stored.get(partition).filter(|own| own.started_at == copy.started_at) else { continue };
            if own.next < copy.next && own.totals.written == copy.totals.written {
                passed.insert(partition.clone(), copy.clone());
                copy.next = own.next;
            }
        }
        let mut positions = claims.claim(&asked)?;
        positions.extend(passed);
        snapshot.take_if(|_| is_chosen);
        claims.advance(&claim.owner, &positions).map(|()| positions)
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
        let offsets = all
            .iter()
            .map(|(partition, position)| format!("{},{},{}", partition.topic, partition.number, position.next));
        if all.len() <= MOST_SUMMARY_OFFSETS {
            draft.summary.insert(key.summary_key(), Vec::from_iter(offsets).join(" "));
        }
        Ok(())
    }

    /// Fails if rows that the positions count as written were rolled back. The snapshot `coming` is not in the table yet.
    pub fn check_history(&self, key: &LedgerKey, table: &Metadata, coming: i64) -> Result<()> {
        let mark = self.entries.get(&key.entry()).and_then(|entry| entry.snapshot);
        let Some(lost) = mark.filter(|mark| mark.id != coming && mark.is_rolled_back(table)) else { return Ok(()) };
        let (topic, own) =
            key.part.as_ref().map_or((String::new(), "store"), |part| (format!("--topic {} ", part.topic), "group"));
        let again = match table.history().find_map(|snapshot| snapshot.summary.get(&key.summary_key())) {
            Some(offsets) => format!("{}, with a line for each of {offsets}", remedy(&key.sink, "--csv OFFSETS")),
            None => remedy(&key.sink, &format!("{topic}--to TIME")),
        };
        Err(Error::halt(format_args!(
            "the table was rolled back, and no longer has the snapshot {}, which this sink committed. Write the rows that it \
             has lost again after {again}; or go on without them after {}",
            lost.id,
            remedy(&key.sink, &format!("{topic}--to {own}")),
        )))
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
        let (mut table, key) = (table(&[]), LedgerKey::new(Identity::new("p", "lake"), false));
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
