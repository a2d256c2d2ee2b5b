//! Files of position deletes.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::Int64Type;
use landfall_core::error::Result;

use super::file_set::FileSet;
use super::layout::Layout;
use super::reader::FileReader;
use crate::iceberg::files::{Author, Files, Folders};
use crate::iceberg::spec::{DataFile, Field, Metadata, Primitive, Schema, Tuple, Type};

const BATCH_ROWS: usize = 4096;

/// The deleted rows of each data file, by its path.
pub type Deletes = BTreeMap<String, Vec<u32>>;

fn schema() -> Schema {
    Schema::new(vec![
        Field::new(2_147_483_546, "file_path", true, Type::Primitive(Primitive::String)),
        Field::new(2_147_483_545, "pos", true, Type::Primitive(Primitive::Long)),
    ])
}

pub async fn read_deletes(files: &Files, file: &DataFile) -> Result<Deletes> {
    let (schema, mut deletes) = (schema(), Deletes::new());
    let mut reader = FileReader::open(files, file, &schema.fields, None).await?;
    while let Some(columns) = reader.next().await? {
        let (paths, rows) = (columns[0].as_string::<i32>(), columns[1].as_primitive::<Int64Type>().values());
        for run in Vec::from_iter(0..rows.len()).chunk_by(|&one, &next| paths.value(one) == paths.value(next)) {
            let own = deletes.entry(paths.value(run[0]).to_owned()).or_default();
            own.extend(run.iter().filter_map(|&index| u32::try_from(rows[index]).ok()));
        }
    }
    Ok(deletes)
}

/// Writes one file, unless there are no deletes. Their data files are all in this partition of this spec.
pub async fn write_deletes(
    files: &Files,
    table: &Metadata,
    author: &Arc<Author>,
    (spec_id, partition): &(i32, Tuple),
    deletes: Deletes,
) -> Result<Vec<DataFile>> {
    let layout = Arc::new(Layout::of_deletes(table, &schema())?);
    let mut file = FileSet::single(files, &Folders::of(table), author, &layout, *spec_id)?;
    for (path, mut rows) in deletes {
        rows.sort_unstable();
        rows.dedup();
        for rows in rows.chunks(BATCH_ROWS) {
            let paths: ArrayRef = Arc::new(StringArray::new_repeated(&path, rows.len()));
            file.write(
                partition,
                vec![paths, Arc::new(Int64Array::from_iter_values(rows.iter().map(|&row| row.into())))],
            )
            .await?;
        }
    }
    file.finish().await
}
