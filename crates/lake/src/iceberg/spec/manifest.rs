//! Manifests: lists of data files or of delete files, each with its partition and its metrics.

use apache_avro::types::Value;
use landfall_api::versioned::to_json;
use landfall_core::error::Result;
use serde_json::{Value as Json, json};

use super::avro::{self, Record, list, maybe, optional, record, required, values};
use super::literal::Literal;
use super::manifest_list::{FieldSummary, ManifestFile};
use super::partition::{Partitioning, Tuple};
use super::types::Primitive;

/// Each with the id of its field, and that of its key. The value's id is the next one.
const COUNTS: [(&str, i32, i32); 4] = [
    ("column_sizes", 108, 117),
    ("value_counts", 109, 119),
    ("null_value_counts", 110, 121),
    ("nan_value_counts", 137, 138),
];
const BOUNDS: [(&str, i32, i32); 2] = [("lower_bounds", 125, 126), ("upper_bounds", 128, 129)];
/// What landfall only carries from one manifest to the next.
const CARRIED: [&str; 4] = ["key_metadata", "equality_ids", "sort_order_id", "referenced_data_file"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Existing,
    Added,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Data,
    PositionDeletes,
    EqualityDeletes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub status: Status,
    /// The snapshot that added the file, or deleted it.
    pub snapshot_id: i64,
    /// Tells which deletes apply to the file.
    pub sequence: i64,
    pub file_sequence: Option<i64>,
    pub file: DataFile,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataFile {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub spec_id: i32,
    pub partition: Tuple,
    pub rows: i64,
    pub bytes: i64,
    pub metrics: Box<Metrics>,
}

/// By field id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics {
    /// Of bytes, values, nulls and NaNs.
    pub counts: [Vec<(i32, i64)>; 4],
    /// The lower ones and the upper ones.
    pub bounds: [Vec<(i32, Vec<u8>)>; 2],
    /// Where the row groups start.
    pub split_offsets: Vec<i64>,
    pub carried: Vec<(&'static str, Value)>,
}

pub fn read_manifest(file: &[u8], manifest: &ManifestFile) -> Result<Vec<Entry>> {
    avro::read(file, |mut entry| {
        let status = *[Status::Existing, Status::Added, Status::Deleted].get(entry.number("status")? as usize)?;
        // A manifest of version 1 has no sequence numbers, and counts as 0.
        let inherited = (status == Status::Added || manifest.sequence == 0).then_some(manifest.sequence);
        Some(Entry {
            status,
            snapshot_id: entry.number("snapshot_id").unwrap_or(manifest.snapshot_id),
            sequence: entry.number("sequence_number").or(inherited).or((status == Status::Deleted).then_some(0))?,
            file_sequence: entry.number("file_sequence_number").or(inherited),
            file: read_file(Record::of(entry.take("data_file")?)?, manifest.spec_id)?,
        })
    })
}

fn read_file(mut file: Record, spec_id: i32) -> Option<DataFile> {
    fn pairs<T>(file: &mut Record, name: &str, value: fn(&mut Record, &str) -> Option<T>) -> Vec<(i32, T)> {
        let pairs = file.records(name).into_iter().flatten();
        pairs.filter_map(|mut pair| Some((pair.number("key")? as i32, value(&mut pair, "value")?))).collect()
    }
    let split_offsets = match file.take("split_offsets") {
        Some(Value::Array(offsets)) => offsets.into_iter().filter_map(|offset| avro::number(&offset)).collect(),
        _ => Vec::new(),
    };
    let metrics = Metrics {
        counts: COUNTS.map(|(name, ..)| pairs(&mut file, name, Record::number)),
        bounds: BOUNDS.map(|(name, ..)| pairs(&mut file, name, Record::bytes)),
        split_offsets,
        carried: CARRIED.into_iter().filter_map(|name| Some((name, file.take(name)?))).collect(),
    };
    let partition = Record::of(file.take("partition")?)?.into_values();
    let contents = [Content::Data, Content::PositionDeletes, Content::EqualityDeletes];
    Some(DataFile {
        content: *contents.get(file.number("content").unwrap_or(0) as usize)?,
        path: file.text("file_path")?,
        format: file.text("file_format")?,
        spec_id,
        partition: partition
            .map(|value| value.map_or(Some(None), |value| literal(value).map(Some)))
            .collect::<Option<_>>()?,
        rows: file.number("record_count")?,
        bytes: file.number("file_size_in_bytes")?,
        metrics: metrics.into(),
    })
}

fn literal(value: Value) -> Option<Literal<'static>> {
    Some(match value {
        Value::Boolean(flag) => Literal::Number(flag.into()),
        Value::Int(number) | Value::Date(number) => Literal::Number(number.into()),
        Value::Long(number)
        | Value::TimeMicros(number)
        | Value::TimestampMicros(number)
        | Value::LocalTimestampMicros(number) => Literal::Number(number.into()),
        Value::Float(number) => Literal::float(number.into()),
        Value::Double(number) => Literal::float(number),
        Value::Decimal(number) => Literal::decimal(&Vec::try_from(number).ok()?),
        Value::String(text) => Literal::Bytes(text.into_bytes().into()),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => Literal::Bytes(bytes.into()),
        Value::Uuid(uuid) => Literal::Bytes(uuid.as_bytes().to_vec().into()),
        _ => return None,
    })
}

/// The file, and its entry in the list. `list_entry` has its path, and the id and sequence number of its snapshot.
pub fn write_manifest(
    partitioning: &Partitioning,
    entries: &[Entry],
    list_entry: ManifestFile,
) -> Result<(Vec<u8>, ManifestFile)> {
    let has_deletes = entries.iter().any(|entry| entry.file.content != Content::Data);
    let keys = [
        ("schema", to_json(&partitioning.schema)?),
        ("schema-id", partitioning.schema.schema_id.to_string()),
        ("partition-spec", to_json(&partitioning.spec.fields)?),
        ("partition-spec-id", partitioning.spec.spec_id.to_string()),
        ("format-version", "2".to_owned()),
        ("content", if has_deletes { "deletes" } else { "data" }.to_owned()),
    ];
    // Readers go by id, and Avro takes few characters in a name.
    let is_plain = |name: &str| {
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let names = Vec::from_iter(partitioning.spec.fields.iter().map(|field| match is_plain(&field.name) {
        true => field.name.clone(),
        false => format!("_{}", field.field_id),
    }));
    let file = avro::write(
        &schema(partitioning, &names),
        &keys,
        entries.iter().map(|entry| to_avro(entry, partitioning, &names)),
    )?;

    let mut manifest =
        ManifestFile { bytes: file.len() as i64, spec_id: partitioning.spec.spec_id, has_deletes, ..list_entry };
    for entry in entries {
        manifest.files[entry.status as usize] += 1;
        manifest.rows[entry.status as usize] += entry.file.rows;
    }
    let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
    manifest.min_sequence = live.map(|entry| entry.sequence).min().unwrap_or(manifest.sequence);
    let summary = |(index, &(_, kind)): (usize, &(_, Primitive))| {
        let all = || entries.iter().map(|entry| entry.file.partition.get(index).and_then(Option::as_ref));
        let ordered = || all().flatten().filter(|value| !value.is_nan());
        FieldSummary {
            has_null: all().any(|value| value.is_none()),
            has_nan: Some(all().flatten().any(Literal::is_nan)),
            lower: ordered().min().map(|value| value.to_bytes(kind)),
            upper: ordered().max().map(|value| value.to_bytes(kind)),
        }
    };
    manifest.partitions = Some(partitioning.fields.iter().enumerate().map(summary).collect());
    Ok((file, manifest))
}

fn schema(partitioning: &Partitioning, names: &[String]) -> Json {
    let partition = partitioning.spec.fields.iter().zip(&partitioning.fields).zip(names);
    let partition =
        partition.map(|((field, &(_, kind)), name)| optional(field.field_id, name, avro_type(field.field_id, kind)));
    let map = |(name, id, key): (&str, i32, i32), value: &str| {
        let pair = record(
            &format!("k{key}_v{}", key + 1),
            vec![required(key, "key", "int"), required(key + 1, "value", value)],
        );
        optional(id, name, json!({"type": "array", "logicalType": "map", "items": pair}))
    };
    let mut file = vec![
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record("r102", partition.collect())),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
    ];
    file.extend(COUNTS.map(|counts| map(counts, "long")));
    file.extend(BOUNDS.map(|bounds| map(bounds, "bytes")));
    file.extend([
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list(133, "long")),
        optional(135, "equality_ids", list(136, "int")),
        optional(140, "sort_order_id", "int"),
        optional(143, "referenced_data_file", "string"),
    ]);
    let entry = vec![
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record("r2", file)),
    ];
    record("manifest_entry", entry)
}

fn avro_type(id: i32, kind: Primitive) -> Json {
    let name = format!("fixed_{id}");
    match kind {
        Primitive::Decimal(precision, scale) => json!({
            "type": "fixed", "name": name, "size": Primitive::decimal_bytes(precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        Primitive::Date => json!({"type": "int", "logicalType": "date"}),
        Primitive::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Primitive::Timestamp | Primitive::Timestamptz => {
            json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": kind == Primitive::Timestamptz})
        }
        Primitive::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        Primitive::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        Primitive::Binary => "bytes".into(),
        plain => plain.to_string().into(),
    }
}

fn avro_value(value: &Literal<'_>, kind: Primitive) -> Value {
    let float = value.as_float().unwrap_or_default();
    match (value, kind) {
        (Literal::Bytes(bytes), Primitive::String) => Value::String(String::from_utf8_lossy(bytes).into_owned()),
        (Literal::Bytes(bytes), Primitive::Binary) => Value::Bytes(bytes.to_vec()),
        (Literal::Bytes(bytes), _) => Value::Fixed(bytes.len(), bytes.to_vec()),
        (Literal::Float(_), Primitive::Float) => Value::Float(float as f32),
        (Literal::Float(_), _) => Value::Double(float),
        (&Literal::Number(number), Primitive::Boolean) => Value::Boolean(number != 0),
        (&Literal::Number(number), Primitive::Int | Primitive::Date) => Value::Int(number as i32),
        (&Literal::Number(number), Primitive::Decimal(precision, _)) => {
            let size = Primitive::decimal_bytes(precision) as usize;
            Value::Fixed(size, number.to_be_bytes()[16 - size..].into())
        }
        (&Literal::Number(number), _) => Value::Long(number as i64),
    }
}

fn to_avro(entry: &Entry, partitioning: &Partitioning, names: &[String]) -> Value {
    fn map<T: Clone>(pairs: &[(i32, T)], convert: fn(T) -> Value) -> Value {
        let pair = |(id, value): &(i32, T)| values([("key", Value::Int(*id)), ("value", convert(value.clone()))]);
        maybe((!pairs.is_empty()).then(|| Value::Array(pairs.iter().map(pair).collect())))
    }
    let DataFile { content, path, format, partition, rows, bytes, metrics, .. } = &entry.file;
    let partition = names.iter().zip(partition).zip(&partitioning.fields);
    let partition = partition
        .map(|((name, value), &(_, kind))| (name.as_str(), maybe(value.as_ref().map(|value| avro_value(value, kind)))));
    let offsets = Vec::from_iter(metrics.split_offsets.iter().copied().map(Value::Long));
    let mut file = vec![
        ("content", Value::Int(*content as i32)),
        ("file_path", path.as_str().into()),
        ("file_format", format.as_str().into()),
        ("partition", values(partition)),
        ("record_count", Value::Long(*rows)),
        ("file_size_in_bytes", Value::Long(*bytes)),
        ("split_offsets", maybe((!offsets.is_empty()).then_some(Value::Array(offsets)))),
    ];
    file.extend(COUNTS.iter().zip(&metrics.counts).map(|((name, ..), pairs)| (*name, map(pairs, Value::Long))));
    file.extend(BOUNDS.iter().zip(&metrics.bounds).map(|((name, ..), pairs)| (*name, map(pairs, Value::Bytes))));
    let carried = |name| metrics.carried.iter().find(|(own, _)| *own == name).map(|(_, value)| value.clone());
    file.extend(CARRIED.map(|name| (name, maybe(carried(name)))));
    // A new file inherits its sequence numbers from the list.
    let unless_new = |sequence: Option<i64>| maybe(sequence.filter(|_| entry.status != Status::Added).map(Value::Long));
    values([
        ("status", Value::Int(entry.status as i32)),
        ("snapshot_id", maybe(Some(entry.snapshot_id.into()))),
        ("sequence_number", unless_new(Some(entry.sequence))),
        ("file_sequence_number", unless_new(entry.file_sequence)),
        ("data_file", values(file)),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::iceberg::spec::{
        Field, PartitionField, PartitionSpec, Schema, Type, read_manifest_list, write_manifest_list,
    };

    #[test]
    fn entries_and_lists_are_read_as_they_were_written() {
        let bytes = |bytes: &[u8]| Some(Literal::Bytes(bytes.to_vec().into()));
        let (kinds, partition): (Vec<_>, Tuple) = [
            ("boolean", Some(Literal::Number(1))),
            ("date", Some(Literal::Number(-3))),
            ("timestamptz", Some(Literal::Number(1 << 50))),
            ("decimal(20,2)", Some(Literal::Number(-129))),
            ("float", Some(Literal::float(f64::NAN))),
            ("string", bytes("é".as_bytes())),
            ("uuid", bytes(&[7; 16])),
            ("binary", None),
        ]
        .into_iter()
        .unzip();
        let schema = Schema::new(Vec::from_iter(
            (1..).zip(&kinds).map(|(id, kind)| Field::new(id, kind, false, Type::Primitive(kind.parse().unwrap()))),
        ));
        let fields = schema.fields.iter().map(|field| PartitionField {
            name: field.name.clone(),
            transform: "identity".into(),
            source_id: field.id,
            field_id: 999 + field.id,
            rest: Default::default(),
        });
        let partitioning =
            Partitioning::new(&PartitionSpec { spec_id: 3, fields: fields.collect() }, &schema, &[]).unwrap();
        let metrics = Metrics {
            counts: [vec![(1, 9)], vec![(1, 4)], vec![(1, 0)], Vec::new()],
            bounds: [vec![(1, vec![0])], vec![(1, vec![1])]],
            split_offsets: vec![4],
            carried: vec![("sort_order_id", Value::Int(2))],
        };
        let file = DataFile {
            content: Content::Data,
            path: "f".into(),
            format: "PARQUET".into(),
            spec_id: 3,
            partition,
            rows: 4,
            bytes: 99,
            metrics: metrics.into(),
        };
        let entries = [(Status::Added, 8), (Status::Existing, 5), (Status::Deleted, 2)].map(|(status, sequence)| {
            Entry { status, snapshot_id: 77, sequence, file_sequence: Some(sequence), file: file.clone() }
        });
        let (written, manifest) = write_manifest(
            &partitioning,
            &entries,
            ManifestFile { sequence: 8, snapshot_id: 77, ..Default::default() },
        )
        .unwrap();
        assert_eq!(read_manifest(&written, &manifest).unwrap(), entries);
        assert_eq!((manifest.min_sequence, manifest.rows), (5, [4; 3]));
        let of_floats = &manifest.partitions.as_ref().unwrap()[4];
        assert_eq!((of_floats.has_nan, &of_floats.lower), (Some(true), &None));
        let manifests = [manifest];
        assert_eq!(read_manifest_list(&write_manifest_list(77, None, 8, &manifests).unwrap()).unwrap(), manifests);
    }
}
