//! Where a transaction's staged deltas go, once the table has their partitions.

use landfall_core::error::{Locate, Result};

use super::deltas::{Staged, VERSION_FILE};
use super::partitions::new_partition;
use super::table::AcidTable;
use super::txn::Deltas;
use super::warehouse::Warehouse;
use crate::concurrent::each;
use crate::hive::catalog::{NewPartition, PARTITIONS_PER_CALL};
use crate::hive::metastore::{Operation, WrittenFiles};

pub async fn place(warehouse: &Warehouse, table: &AcidTable, staged: Staged, operation: Operation) -> Result<Deltas> {
    let Staged { txn, partitions, deltas, files } = staged;
    let folders = ready_folders(warehouse, table, &partitions).await?;
    let (mut targets, mut written) = (Vec::new(), Vec::new());
    for (partition, name) in &deltas {
        let (path, known) = &folders[*partition];
        targets.push(format!("{path}/{name}"));
        let folder = format!("{}/{name}", known.folder.trim_end_matches('/'));
        written.push(WrittenFiles { folder, ..known.clone() });
    }
    for (delta, name) in &files {
        written[*delta].names.push(name.clone());
    }
    for delta in &mut written {
        delta.names.extend(table.format.is_full_acid().then(|| VERSION_FILE.to_owned()));
    }
    written.sort_by(|one, other| one.values.cmp(&other.values));
    Ok(Deltas { txn, operation, targets, partitions, files, written })
}

/// Each folder's path, and the folder as the metastore knows it. Their statistics are removed, or Hive would go on
/// answering `count(*)` from them.
async fn ready_folders(
    warehouse: &Warehouse,
    table: &AcidTable,
    names: &[String],
) -> Result<Vec<(String, WrittenFiles)>> {
    let Warehouse { metastore, files, catalog, name: table_name, .. } = warehouse;
    let location = table.table.location.as_deref().unwrap_or_default();
    if table.partitioning.is_none() {
        metastore.forget_statistics(table_name).await?;
        let known = WrittenFiles { folder: location.to_owned(), ..WrittenFiles::default() };
        return Ok(vec![(table.location.clone(), known)]);
    }
    let wanted: Vec<_> = names.iter().map(|name| new_partition(name, location)).collect();
    let (mut folders, mut elsewhere, mut counted) = (Vec::new(), Vec::new(), Vec::new());
    for (NewPartition { name, location, .. }, partition) in wanted.iter().zip(catalog.add_partitions(&wanted).await?) {
        let folder = table.folder_of(&partition, files.as_ref());
        let folder = folder.at(format_args!("{}: the partition {name}", catalog.place()))?;
        if partition.location != *location {
            elsewhere.push(folder.clone());
        }
        if partition.has_statistics {
            counted.push(name.clone());
        }
        let known = WrittenFiles { values: partition.values, folder: partition.location, names: Vec::new() };
        folders.push((folder, known));
    }
    // SET LOCATION does not make the folder.
    each(&elsewhere, async |folder| files.make_folder(folder).await).await?;
    for names in counted.chunks(PARTITIONS_PER_CALL) {
        metastore.forget_partition_statistics(table_name, names).await?;
    }
    Ok(folders)
}
