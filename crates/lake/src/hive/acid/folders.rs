//! The base and the deltas that hold a table's or a partition's rows at one moment, chosen as Hive's readers do.

use std::cmp::Reverse;

use landfall_core::error::{Error, Result};

use crate::hive::metastore::Snapshot;
use crate::store::Store;

/// In a base, where it tells a compaction's from that of an `INSERT OVERWRITE`.
const METADATA_FILE: &str = "_metadata_acid";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Base,
    Delta,
    DeleteDelta,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    pub name: String,
    pub kind: Kind,
    /// The write ids that it may hold. One of a delta's may be uncommitted, so its rows must be looked at.
    pub first: i64,
    pub last: i64,
    statement: Option<i64>,
    /// The transaction of the compaction that made it, in Hive 4.
    compaction: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Folders {
    pub base: Option<Folder>,
    /// Those that come after the base.
    pub deltas: Vec<Folder>,
    pub delete_deltas: Vec<Folder>,
    /// The names of the files and folders from before the table was transactional, unless a base has replaced them.
    pub originals: Vec<String>,
}

impl Folder {
    fn parse(name: &str) -> Option<Self> {
        let (plain, compaction) = match name.rsplit_once("_v") {
            Some((plain, txn)) => (plain, Some(txn.parse().ok()?)),
            None => (name, None),
        };
        let kinds = [("base_", Kind::Base), ("delta_", Kind::Delta), ("delete_delta_", Kind::DeleteDelta)];
        let (numbers, kind) = kinds.iter().find_map(|(prefix, kind)| Some((plain.strip_prefix(prefix)?, *kind)))?;
        let numbers: Vec<i64> = numbers.split('_').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let (first, last, statement) = match (kind, &numbers[..]) {
            (Kind::Base, &[last]) => (i64::MIN, last, None),
            (Kind::Delta | Kind::DeleteDelta, &[first, last]) => (first, last, None),
            (Kind::Delta | Kind::DeleteDelta, &[first, last, statement]) => (first, last, Some(statement)),
            _ => return None,
        };
        Some(Self { name: name.to_owned(), kind, first, last, statement, compaction })
    }

    /// The paths of its files that readers do not skip. `location` is the path of its table or partition.
    pub async fn files(&self, store: &dyn Store, location: &str) -> Result<Vec<String>> {
        let path = format!("{location}/{}", self.name);
        let names = store.list(&path).await?;
        if names.is_empty() && store.length(&path).await?.is_none() {
            return Err(cleaned_away(&path));
        }
        Ok(names.iter().filter(|name| !is_hidden(name)).map(|name| format!("{path}/{name}")).collect())
    }

    /// A compaction's base must not hold a write that is still open here. An overwrite's counts once it is committed.
    async fn is_valid_base(&self, store: &dyn Store, location: &str, snapshot: &Snapshot) -> Result<bool> {
        let writes = &snapshot.writes;
        let if_compacted = self.last <= writes.last && writes.open.first().is_none_or(|&open| open > self.last);
        if self.compaction.is_some() || if_compacted == writes.is_committed(self.last) {
            return Ok(if_compacted);
        }
        let metadata = store.read(&format!("{location}/{}/{METADATA_FILE}", self.name), 0..u64::MAX).await?;
        let is_compacted = metadata.is_some_and(|json| String::from_utf8_lossy(&json).contains("compacted"));
        Ok(is_compacted == if_compacted)
    }
}

impl Folders {
    /// Take the snapshot first, in a transaction with a lock on the table, or Hive's cleaner may delete what it needs.
    pub async fn choose(store: &dyn Store, location: &str, snapshot: &Snapshot) -> Result<Self> {
        let (mut found, mut originals) = (Vec::new(), Vec::new());
        for name in store.list(location).await?.into_iter().filter(|name| !is_hidden(name)) {
            match Folder::parse(&name) {
                Some(folder) => found.push(folder),
                None => originals.push(name),
            }
        }
        found.retain(|folder| folder.compaction.is_none_or(|txn| snapshot.txns.is_committed(txn)));
        sort(&mut found);
        let mut base = None;
        for candidate in found.iter().filter(|folder| folder.kind == Kind::Base) {
            if candidate.is_valid_base(store, location, snapshot).await? {
                base = Some(candidate.clone());
                originals.clear();
                break;
            }
        }
        // Each kind by itself, since Hive 3 moves a minor compaction's two folders into place one after the other.
        let after_base = |kind| cover(&found, kind, base.as_ref().map_or(0, |base| base.last.max(0)), snapshot);
        Ok(Self { deltas: after_base(Kind::Delta), delete_deltas: after_base(Kind::DeleteDelta), base, originals })
    }

    /// Whether all rows of `earlier` are still here under the same ids, unless a delete delta names them.
    pub fn continues(&self, earlier: &Self) -> bool {
        let is_covered = |old: &Folder| {
            let lists = [&self.deltas, &self.delete_deltas];
            lists.iter().any(|new| from(new, old.last).first().is_some_and(|new| new.first <= old.first))
        };
        self.base == earlier.base && earlier.deltas.iter().chain(&earlier.delete_deltas).all(is_covered)
    }

    /// Those that may hold a row of this write.
    pub fn holding(&self, write_id: i64) -> impl Iterator<Item = &Folder> {
        let in_base = self.base.as_ref().filter(|base| write_id <= base.last);
        let deltas = if in_base.is_some() { &[] } else { from(&self.deltas, write_id) };
        in_base.into_iter().chain(deltas.iter().take_while(move |delta| delta.first <= write_id))
    }
}

/// The chosen deltas that end at this write or later.
fn from(deltas: &[Folder], write_id: i64) -> &[Folder] {
    &deltas[deltas.partition_point(|delta| delta.last < write_id)..]
}

pub fn cleaned_away(path: &str) -> Error {
    Error::outage(format_args!("{path} was deleted while it was being read"))
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// Each folder comes before those that it replaces.
fn sort(folders: &mut [Folder]) {
    folders.sort_by_key(|folder| (folder.first, Reverse(folder.last), folder.statement, Reverse(folder.compaction)));
}

/// The fewest of the sorted folders that hold every committed write after `covered`.
fn cover(sorted: &[Folder], kind: Kind, mut covered: i64, snapshot: &Snapshot) -> Vec<Folder> {
    let mut chosen: Vec<Folder> = Vec::new();
    for folder in sorted.iter().filter(|folder| folder.kind == kind) {
        let is_further_statement =
            chosen.last().is_some_and(|previous| previous.statement.is_some() && previous.last == folder.last);
        if is_further_statement || snapshot.writes.has_commit_in(folder.first.max(covered + 1)..=folder.last) {
            covered = folder.last;
            chosen.push(folder.clone());
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hive::metastore::Ids;

    #[test]
    fn compacted_and_uncommitted_deltas_are_left_out() {
        let names = "delta_1_1_0000 delta_2_2_0000 delta_3_3_0000 delta_2_4_v9 delta_2_4_v12 delta_4_4_0000 delta_5_5_0001 \
                     delta_5_5_0000 delete_delta_5_5_0000 delta_6_6_0000 delta_7_7 delta_8_8 delta_9_9_0000";
        let mut folders = Vec::from_iter(names.split(' ').map(|name| Folder::parse(name).unwrap()));
        sort(&mut folders);
        let snapshot = Snapshot { writes: Ids { last: 8, open: vec![6], aborted: vec![7] }, ..Snapshot::default() };
        let chosen = Vec::from_iter(cover(&folders, Kind::Delta, 1, &snapshot).into_iter().map(|folder| folder.name));
        assert_eq!(chosen, ["delta_2_4_v12", "delta_5_5_0000", "delta_5_5_0001", "delta_8_8"]);
    }

    #[test]
    fn only_hives_own_names_are_folders() {
        assert_eq!(Folder::parse("base_-9223372036854775808").unwrap().last, i64::MIN);
        assert_eq!(Folder::parse("base_0000007_v0000031").unwrap().compaction, Some(31));
        for name in ["000000_0", "base_1_2", "delta_1", "delta_x_y", "delta_1_1_vx"] {
            assert_eq!(Folder::parse(name), None, "{name}");
        }
    }
}
