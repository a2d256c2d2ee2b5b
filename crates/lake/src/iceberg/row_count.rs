//! Counts a table's rows for an audit, from the footers of its files, so that a missing file shows.

use std::collections::{BTreeMap, HashMap, HashSet};

use landfall_core::error::Result;
use landfall_formats::file::FileFormat;

use super::spec::{Content, Metadata, Tuple};
use super::table::{Contents, LiveFile};
use crate::concurrent::each;

/// By spec and partition. `None` if it has equality deletes or files that are not Parquet.
pub async fn count_rows(contents: &Contents, table: &Metadata) -> Result<Option<BTreeMap<(i32, Tuple), u64>>> {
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
    let count = async |data: &LiveFile| {
        let (store, path) = contents.files.0.at(&data.file.path)?;
        let read = async |range| Ok(store.read(&path, range).await?.unwrap_or_default());
        let (rows, _) = FileFormat::Parquet(Default::default()).count_rows(data.file.bytes as u64, read).await?;
        Ok((data.partition(), rows.saturating_sub(deleted.get(&data.file.path).map_or(0, HashSet::len) as u64)))
    };
    let mut partitions = BTreeMap::new();
    for (partition, rows) in each(of(Content::Data), count).await? {
        *partitions.entry(partition).or_default() += rows;
    }
    Ok(Some(partitions))
}
