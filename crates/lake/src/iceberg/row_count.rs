//! Counts a table's rows for an audit, from the footers of its files, so that a missing file shows.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use arrow::array::StringArray;
use landfall_api::sink::{Placer, RowCount};
use landfall_core::error::Result;
use landfall_core::record::{Account, Rows};
use landfall_formats::file::FileFormat;

use super::data::{Mapping, Router};
use super::spec::{Content, Metadata, Partitioning};
use super::table::{Contents, LiveFile};
use crate::concurrent::each;

/// Its partitions are the audit's places, unless it has had several specs: nothing then tells by which a row was written.
fn places(table: &Metadata) -> Result<Option<Partitioning>> {
    let [spec] = &table.partition_specs[..] else { return Ok(None) };
    (!spec.fields.is_empty()).then(|| table.partitioning(spec.spec_id)).transpose()
}

/// A row that the table cannot hold has the empty name.
pub fn placer(table: &Metadata, mapping: Mapping) -> Result<Option<Placer>> {
    let (Some(partitioning), router) = (places(table)?, Router::new(table)?) else { return Ok(None) };
    Ok(Some(Box::new(move |rows: &Rows| {
        let faults = mapping.faults(rows, false)?;
        let passed = rows.screen(&mut Account::default(), |row| faults.get(&row).cloned())?;
        let columns = mapping.arrange(&passed.columns)?;
        let values = router.values(&columns);
        let mut names =
            (0..passed.len()).map(|row| partitioning.describe(&Vec::from_iter(values.iter().map(|value| value(row)))));
        let name = |row| if faults.contains_key(&row) { String::new() } else { names.next().unwrap_or_default() };
        Ok(StringArray::from_iter_values(Vec::from_iter((0..rows.len()).map(name))))
    })))
}

/// By place. `None` if it has equality deletes or files that are not Parquet.
pub async fn count_rows(
    contents: &Contents,
    table: &Metadata,
    wanted: Option<&BTreeSet<String>>,
) -> Result<Option<BTreeMap<String, RowCount>>> {
    let live = contents.live(table).await?;
    if live
        .iter()
        .any(|live| live.file.content == Content::EqualityDeletes || !live.file.format.eq_ignore_ascii_case("parquet"))
    {
        return Ok(None);
    }
    let of = |content| live.iter().map(|live| &**live).filter(move |live| live.file.content == content);
    let mut deleted = HashMap::<String, HashSet<u32>>::new();
    for deletes in of(Content::PositionDeletes) {
        for (path, rows) in contents.deletes(&deletes.file).await?.iter() {
            deleted.entry(path.clone()).or_default().extend(rows);
        }
    }
    let partitioning = places(table)?;
    let place =
        |data: &LiveFile| partitioning.as_ref().map(|places| places.describe(&data.file.partition)).unwrap_or_default();
    let count = async |data: &LiveFile| {
        let (store, path) = contents.files.0.at(&data.file.path)?;
        let read = async |range| Ok(store.read(&path, range).await?.unwrap_or_default());
        let (rows, _) = FileFormat::Parquet(Default::default()).count_rows(data.file.bytes as u64, read).await?;
        Ok((place(data), rows.saturating_sub(deleted.get(&data.file.path).map_or(0, HashSet::len) as u64)))
    };
    let mut counted = BTreeMap::<_, RowCount>::new();
    for (place, rows) in
        each(of(Content::Data).filter(|data| wanted.is_none_or(|wanted| wanted.contains(&place(data)))), count).await?
    {
        counted.entry(place).or_default().counted += rows;
    }
    Ok(Some(counted))
}
