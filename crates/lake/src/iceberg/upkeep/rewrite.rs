//! Rewrites groups of data files without their deleted rows, and commits that as a `replace`.
//!
//! Rows that are deleted meanwhile do not undo the work, or a busy mirror could never be compacted. Their deletes are
//! written again for the new file.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::filter;
use landfall_core::error::{Error, Result};

use super::plan::{Groups, Input, OWN_FILE_ROWS, PartitionFiles, Rules, by_partition};
use crate::concurrent::each;
use crate::iceberg::catalog::Table;
use crate::iceberg::data::{Deletes, FileReader, FileSet, Layout, write_deletes};
use crate::iceberg::files::{Author, Files, Folders};
use crate::iceberg::spec::{DataFile, Metadata, Tuple};
use crate::iceberg::table::{Committer, Contents, Draft, Ledger};

/// A group, and the file that has its rows, if any were left.
struct Rewritten<'a> {
    partition: &'a (i32, Tuple),
    inputs: &'a [Input],
    output: Option<DataFile>,
}

/// Returns the table after it, and the partitions that had to be left out, each with the reason.
pub async fn rewrite<'a>(
    committer: &Committer,
    table: &Metadata,
    author: &Arc<Author>,
    rules: &Rules,
    partitions: &'a BTreeMap<(i32, Tuple), Groups>,
) -> Result<(Arc<Table>, Vec<((i32, Tuple), Error)>)> {
    let (files, layout) = (&committer.contents.files, Arc::new(Layout::of_data(table)?));
    let groups =
        partitions.iter().flat_map(|(partition, groups)| groups.iter().map(move |inputs| (partition, &inputs[..])));
    let merge = async |(partition, inputs): (&'a (i32, Tuple), &'a [Input])| {
        let mut output = FileSet::single(files, &Folders::of(table), author, &layout, partition.0)?;
        Ok(match merge(files, table, author, &mut output, &partition.1, inputs).await {
            Ok(output) => Ok(Rewritten { partition, inputs, output }),
            Err(error) => Err((partition.clone(), output.discard().await.err().unwrap_or(error))),
        })
    };
    let (mut rewritten, mut failures) = (Vec::new(), Vec::new());
    for outcome in each(groups, merge).await? {
        outcome.map_or_else(|failure| failures.push(failure), |group| rewritten.push(group));
    }
    // Whether the last attempt may have taken effect.
    let is_sent = Cell::new(false);
    let build = async |draft: &mut Draft| {
        let base = draft.base.clone();
        is_sent.set(false);
        if author.is_closed() || !Ledger::all(&base.metadata)?.iter().any(|ledger| ledger.is_live(&author.owner)) {
            return Err(Error::fenced());
        }
        (draft.is_rewrite, draft.merges_manifests) = (true, true);
        let (now, mut unused) = (by_partition(committer.contents.live(&base.metadata).await?), Vec::new());
        let mut own = BTreeMap::from_iter(partitions.keys().map(|partition| (partition, Vec::new())));
        for group in &rewritten {
            let is_valid = now.get(group.partition).is_some_and(|files| is_valid(group, files))
                && base.metadata.schema().schema_id == table.schema().schema_id;
            if is_valid {
                own.entry(group.partition).or_default().push(group)
            } else {
                unused.extend(group.output.as_ref())
            }
        }
        for (partition, groups) in own {
            let Some(files) = now.get(partition) else { continue };
            replace(&committer.contents, draft, author, rules, (partition, files), &groups).await?;
        }
        is_sent.set(true);
        Ok(unused)
    };
    let committed = committer.turn().await.commit(build).await;
    let unused = match &committed {
        Ok((unused, _)) => unused.clone(),
        Err(_) if !is_sent.get() => rewritten.iter().filter_map(|group| group.output.as_ref()).collect(),
        Err(_) => Vec::new(),
    };
    files.delete(unused.iter().map(|file| &file.path)).await?;
    committed.map(|(_, table)| (table, failures))
}

async fn merge(
    files: &Files,
    table: &Metadata,
    author: &Arc<Author>,
    output: &mut FileSet,
    partition: &Tuple,
    inputs: &[Input],
) -> Result<Option<DataFile>> {
    let mut expected = 0;
    for Input { live, deleted } in inputs {
        let (mut reader, mut start) = (FileReader::open(files, &live.file, &table.schema().fields, None).await?, 0);
        while let Some(mut columns) = reader.next().await? {
            if author.is_closed() {
                return Err(Error::fenced());
            }
            let end = start + columns[0].len() as u32;
            let own = &deleted[deleted.partition_point(|&row| row < start)..deleted.partition_point(|&row| row < end)];
            if !own.is_empty() {
                let mut is_kept = vec![true; columns[0].len()];
                own.iter().for_each(|&row| is_kept[(row - start) as usize] = false);
                let is_kept = BooleanArray::from(is_kept);
                columns = columns.iter().map(|values| filter(values, &is_kept)).collect::<Result<_, _>>()?;
            }
            output.write(partition, columns).await?;
            start = end;
        }
        expected += kept_rows(live.file.rows, deleted);
    }
    let output = output.finish().await?.pop();
    if output.as_ref().map_or(0, |file| file.rows) != expected {
        return Err(Error::setup(format_args!(
            "{} or a file beside it does not have the rows that its manifest says",
            inputs[0].live.file.path
        )));
    }
    Ok(output)
}

fn kept_rows(rows: i64, deleted: &[u32]) -> i64 {
    rows - deleted.partition_point(|&row| i64::from(row) < rows) as i64
}

/// Whether its files are all still there, with no equality deletes.
fn is_valid(group: &Rewritten<'_>, now: &PartitionFiles) -> bool {
    let paths = HashSet::<&str>::from_iter(now.data.iter().map(|live| &*live.file.path));
    group
        .inputs
        .iter()
        .all(|Input { live, .. }| paths.contains(&*live.file.path) && live.sequence >= now.equality_sequence)
}

/// Puts one partition's new files into the draft, and folds its deletes.
async fn replace(
    contents: &Contents,
    draft: &mut Draft,
    author: &Arc<Author>,
    rules: &Rules,
    (partition, now): (&(i32, Tuple), &PartitionFiles),
    groups: &[&Rewritten<'_>],
) -> Result<()> {
    // For each input: the new file, where its rows start there, and the input.
    let mut moved = HashMap::<&str, _>::new();
    for group in groups {
        let mut start = 0;
        for input in group.inputs {
            moved.insert(&input.live.file.path, (group.output.as_ref(), start as u32, input));
            start += kept_rows(input.live.file.rows, &input.deleted);
        }
        draft.added.extend(group.output.clone());
    }
    draft.removed.extend(now.data.iter().filter(|live| moved.contains_key(&*live.file.path)).cloned());

    let (deletes, mut folded) = (now.read_deletes(contents).await?, Deletes::new());
    let (picked, live) =
        (now.worth_folding(&deletes, rules), HashSet::<&str>::from_iter(now.data.iter().map(|live| &*live.file.path)));
    let mut still_deleted = HashMap::<&str, HashSet<u32>>::new();
    for (index, (file, rows)) in deletes.iter().enumerate() {
        if !picked.contains(&index) && !rows.keys().any(|path| moved.contains_key(path.as_str())) {
            continue;
        }
        draft.removed.push(file.clone());
        for (path, rows) in rows.iter().filter(|(path, _)| live.contains(path.as_str())) {
            let Some(&(output, start, input)) = moved.get(path.as_str()) else {
                folded.entry(path.clone()).or_default().extend(rows);
                continue;
            };
            still_deleted.entry(path).or_default().extend(rows);
            let rows = rows.iter().filter(|&&row| i64::from(row) < input.live.file.rows);
            let later = Vec::from_iter(
                rows.filter_map(|&row| Some(start + row - input.deleted.binary_search(&row).err()? as u32)),
            );
            if let Some(output) = output.filter(|_| !later.is_empty()) {
                folded.entry(output.path.clone()).or_default().extend(later);
            }
        }
    }
    let is_undone = |(path, (_, _, input)): (&&str, &(_, _, &Input))| {
        input.deleted.iter().any(|row| !still_deleted.get(path).is_some_and(|rows| rows.contains(row)))
    };
    if moved.iter().any(is_undone) {
        return Err(Error::outage("a delete was rolled back while its rows were being compacted away"));
    }

    let (own, mixed): (Deletes, Deletes) = folded.into_iter().partition(|(_, rows)| rows.len() >= OWN_FILE_ROWS);
    let base = draft.base.clone();
    for deletes in own.into_iter().map(|own| Deletes::from([own])).chain([mixed]) {
        draft.add_once(write_deletes(&contents.files, &base.metadata, author, partition, deletes).await?);
    }
    Ok(())
}
