//! A snapshot's list of manifests.

use apache_avro::types::Value;
use landfall_core::error::Result;

use super::avro::{self, Record, list, maybe, optional, record, required, values};

/// By the status of entries: existing, added and deleted.
const FILE_COUNTS: [(i32, &str); 3] =
    [(505, "existing_files_count"), (504, "added_files_count"), (506, "deleted_files_count")];
const ROW_COUNTS: [(i32, &str); 3] =
    [(513, "existing_rows_count"), (512, "added_rows_count"), (514, "deleted_rows_count")];
/// The order in which other writers have them.
const ORDER: [usize; 3] = [1, 0, 2];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManifestFile {
    pub path: String,
    pub bytes: i64,
    pub spec_id: i32,
    /// Whether it lists delete files, and not data files.
    pub has_deletes: bool,
    pub sequence: i64,
    pub min_sequence: i64,
    pub snapshot_id: i64,
    /// By the status of entries.
    pub files: [i64; 3],
    pub rows: [i64; 3],
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Vec<u8>>,
}

/// The values of one partition field in a manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldSummary {
    pub has_null: bool,
    pub has_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

impl ManifestFile {
    pub fn live_files(&self) -> i64 {
        self.files[0] + self.files[1]
    }
}

pub fn read_manifest_list(file: &[u8]) -> Result<Vec<ManifestFile>> {
    let summary = |mut field: Record| FieldSummary {
        has_null: field.number("contains_null") != Some(0),
        has_nan: field.number("contains_nan").map(|flag| flag != 0),
        lower: field.bytes("lower_bound"),
        upper: field.bytes("upper_bound"),
    };
    avro::read(file, |mut manifest| {
        // Java once had other names for these.
        let mut count = |(_, name): (i32, &str)| {
            manifest.number(name).or_else(|| manifest.number(&name.replace("_files", "_data_files")))
        };
        let (files, rows) = (FILE_COUNTS.map(&mut count), ROW_COUNTS.map(&mut count));
        Some(ManifestFile {
            path: manifest.text("manifest_path")?,
            bytes: manifest.number("manifest_length")?,
            spec_id: manifest.number("partition_spec_id")? as i32,
            has_deletes: manifest.number("content") == Some(1),
            sequence: manifest.number("sequence_number").unwrap_or(0),
            min_sequence: manifest.number("min_sequence_number").unwrap_or(0),
            snapshot_id: manifest.number("added_snapshot_id")?,
            files: [files[0]?, files[1]?, files[2]?],
            rows: [rows[0]?, rows[1]?, rows[2]?],
            partitions: manifest.records("partitions").map(|fields| fields.map(summary).collect()),
            key_metadata: manifest.bytes("key_metadata"),
        })
    })
}

pub fn write_manifest_list(
    snapshot_id: i64,
    parent: Option<i64>,
    sequence: i64,
    manifests: &[ManifestFile],
) -> Result<Vec<u8>> {
    let summary = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let mut fields = vec![
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
    ];
    fields.extend(ORDER.map(|status| required(FILE_COUNTS[status].0, FILE_COUNTS[status].1, "int")));
    fields.extend(ORDER.map(|status| required(ROW_COUNTS[status].0, ROW_COUNTS[status].1, "long")));
    fields.extend([
        optional(507, "partitions", list(508, record("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ]);
    let keys = [
        ("snapshot-id", snapshot_id.to_string()),
        ("parent-snapshot-id", parent.map_or("null".to_owned(), |id| id.to_string())),
        ("sequence-number", sequence.to_string()),
        ("format-version", "2".to_owned()),
    ];
    avro::write(&record("manifest_file", fields), &keys, manifests.iter().map(to_avro))
}

fn to_avro(manifest: &ManifestFile) -> Value {
    let summary = |field: &FieldSummary| {
        values([
            ("contains_null", field.has_null.into()),
            ("contains_nan", maybe(field.has_nan.map(Value::Boolean))),
            ("lower_bound", maybe(field.lower.clone().map(Value::Bytes))),
            ("upper_bound", maybe(field.upper.clone().map(Value::Bytes))),
        ])
    };
    let partitions = manifest.partitions.as_ref().map(|fields| Value::Array(fields.iter().map(summary).collect()));
    let plain = [
        ("manifest_path", manifest.path.as_str().into()),
        ("manifest_length", manifest.bytes.into()),
        ("partition_spec_id", manifest.spec_id.into()),
        ("content", Value::Int(manifest.has_deletes.into())),
        ("sequence_number", manifest.sequence.into()),
        ("min_sequence_number", manifest.min_sequence.into()),
        ("added_snapshot_id", manifest.snapshot_id.into()),
        ("partitions", maybe(partitions)),
        ("key_metadata", maybe(manifest.key_metadata.clone().map(Value::Bytes))),
    ];
    let files = ORDER.map(|status| (FILE_COUNTS[status].1, Value::Int(manifest.files[status] as i32)));
    let rows = ORDER.map(|status| (ROW_COUNTS[status].1, Value::Long(manifest.rows[status])));
    values(plain.into_iter().chain(files).chain(rows))
}
