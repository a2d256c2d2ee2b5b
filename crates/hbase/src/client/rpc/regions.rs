//! Which region holds a row, and which server has it. What `hbase:meta` says is kept until it proves wrong.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use landfall_core::sync::lock;

use super::failure::Failure;
use super::messages::{Cell, Column, RegionInfo, RegionSpecifier, RowResult, Scan, ScanRequest, ScanResponse, stored};
use super::registry::{Role, Roles};

/// With a row's region come those before it, so that a table of thousands takes few calls.
const REGIONS_PER_SCAN: u32 = 100;

#[derive(Debug, PartialEq, Eq)]
pub struct Region {
    pub name: Vec<u8>,
    pub server: String,
    pub start: Vec<u8>,
    /// Empty for the table's last.
    end: Vec<u8>,
}

/// Regions that do not overlap, in the order of their first keys.
#[derive(Clone, Default)]
pub struct RegionMap(Vec<Arc<Region>>);

/// By table. Each is a snapshot, so that rows are routed without a lock.
#[derive(Default)]
pub struct Regions(Mutex<HashMap<String, Arc<RegionMap>>>);

impl Region {
    fn ends_after(&self, key: &[u8]) -> bool {
        self.end.is_empty() || key < &self.end[..]
    }

    /// `None` for one that no server has, or that has been split.
    fn from_meta(row: &RowResult) -> Option<Self> {
        let RegionInfo { start_key: start, end_key: end, offline, split, .. } = info(row)?;
        let server = cell(row, b"server").filter(|server| !server.value.is_empty() && !offline && !split)?;
        Some(Self { name: server.row.clone(), server: String::from_utf8_lossy(&server.value).into(), start, end })
    }
}

impl RegionMap {
    pub fn find(&self, key: &[u8]) -> Option<&Arc<Region>> {
        self.0[..self.count_up_to(key)].last().filter(|region| region.ends_after(key))
    }

    /// Cuts keys that ascend into runs, each of one region. A key whose region is unknown is a run of its own.
    pub fn runs<'a, T>(
        &'a self,
        mut sorted: &'a [T],
        key: impl Fn(&T) -> &[u8],
    ) -> impl Iterator<Item = (Option<&'a Arc<Region>>, &'a [T])> {
        std::iter::from_fn(move || {
            let region = self.find(key(sorted.first()?));
            let count = region.map_or(1, |region| sorted.partition_point(|other| region.ends_after(key(other))));
            Some((region, sorted.split_off(..count)?))
        })
    }

    /// Those that start at the key or before it.
    fn count_up_to(&self, key: &[u8]) -> usize {
        // An empty vector points to no memory, which makes `memcmp` many times slower on some processors.
        self.0.partition_point(|region| region.start.is_empty() || region.start[..] <= *key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Region>> {
        self.0.iter()
    }

    /// It replaces those that it overlaps.
    fn insert(&mut self, region: Region) {
        self.0.retain(|known| !(known.ends_after(&region.start) && region.ends_after(&known.start)));
        self.0.insert(self.count_up_to(&region.start), Arc::new(region));
    }
}

impl Regions {
    pub fn of(&self, table: &str) -> Arc<RegionMap> {
        lock(&self.0).get(table).cloned().unwrap_or_default()
    }

    pub fn forget(&self, table: &str, region: &Arc<Region>) {
        self.change(table, |map| map.0.retain(|known| known != region));
    }

    pub fn forget_all(&self, table: &str) {
        lock(&self.0).remove(table);
    }

    fn change(&self, table: &str, change: impl FnOnce(&mut RegionMap)) {
        change(Arc::make_mut(lock(&self.0).entry(table.to_owned()).or_default()));
    }

    /// Asks for the key's region and those before it, and returns the first key of those. Any of them may stay unknown,
    /// while it moves or splits. `None` if there is no such table.
    pub async fn learn(&self, roles: &Roles, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>, Failure> {
        // A region's name is the table's, its first key, and a number. Meta orders them part by part.
        let name = table.strip_prefix("default:").unwrap_or(table).as_bytes();
        let qualifiers = vec![b"regioninfo".to_vec(), b"server".to_vec()];
        let scan = Scan {
            columns: vec![Column { family: b"info".to_vec(), qualifiers }],
            start_row: [name, b",", key, b",99999999999999"].concat(),
            stop_row: [name, b",,"].concat(),
            reversed: true,
        };
        let region = RegionSpecifier::named(b"hbase:meta,,1");
        let request = ScanRequest { region, scan, number_of_rows: REGIONS_PER_SCAN, close_scanner: true };
        let ScanResponse { results } = roles.call(Role::Meta, "Scan", &request).await?;
        // Of two with the same first key, the newer comes first, and must be entered last.
        self.change(table, |map| {
            results.iter().rev().filter_map(Region::from_meta).for_each(|found| map.insert(found))
        });
        Ok(results.iter().rev().find_map(info).map(|first| first.start_key))
    }
}

fn cell<'a>(row: &'a RowResult, qualifier: &[u8]) -> Option<&'a Cell> {
    row.cells.iter().find(|cell| cell.qualifier == qualifier)
}

fn info(row: &RowResult) -> Option<RegionInfo> {
    stored(&cell(row, b"regioninfo")?.value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_on_a_boundary_is_the_later_regions_and_one_in_a_gap_is_nobodys() {
        let mut map = RegionMap::default();
        for (start, end) in [("", "c"), ("c", "g"), ("m", "")] {
            map.insert(Region { name: Vec::new(), server: format!("{start}-"), start: start.into(), end: end.into() });
        }
        let runs = map.runs(&["a", "bz", "c", "c", "f", "g", "h", "m", "z"], |key| key.as_bytes());
        let runs = runs.map(|(region, keys)| format!("{} {}", region.map_or("?", |it| &it.server), keys.join(",")));
        assert_eq!(Vec::from_iter(runs), ["- a,bz", "c- c,c,f", "? g", "? h", "m- m,z"]);
    }

    #[test]
    fn a_region_replaces_those_that_it_overlaps() {
        let mut map = RegionMap::default();
        let mut after = |start: &str, end: &str| {
            map.insert(Region {
                name: Vec::new(),
                server: format!("{start}-{end}"),
                start: start.into(),
                end: end.into(),
            });
            ["a", "g", "m", "z"].map(|key| map.find(key.as_bytes()).map_or("?", |region| &region.server)).join(" ")
        };
        assert_eq!(after("", ""), "- - - -");
        assert_eq!(after("m", ""), "? ? m- m-");
        assert_eq!(after("", "g"), "-g ? m- m-");
        assert_eq!(after("g", "m"), "-g g-m m- m-");
        assert_eq!(after("", "m"), "-m -m m- m-");
    }
}
