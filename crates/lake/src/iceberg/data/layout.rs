//! A schema as Arrow's columns and as Parquet's, and how the table wants its files written.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{self as arrow_types, DataType, FieldRef, SchemaRef, TimeUnit};
use landfall_core::error::{Error, Result};
use landfall_formats::file::STRIPE_BYTES;
use parquet::basic::{self, Compression, GzipLevel, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{self as parquet_types, SchemaDescriptor, TypePtr};

use crate::iceberg::spec::{Content, Field, Metadata, Nesting, Primitive, Schema, Type};

/// Unless the table says otherwise, later columns get no metrics, which would swell its manifests.
const MEASURED_COLUMNS: usize = 100;
const BOUND_LENGTH: usize = 16;

pub struct Layout {
    pub content: Content,
    pub arrow: SchemaRef,
    pub(super) parquet: SchemaDescriptor,
    pub(super) properties: WriterProperties,
    pub(super) row_group_bytes: usize,
    /// For each of Parquet's columns.
    pub(super) leaves: Vec<Leaf>,
}

pub(super) struct Leaf {
    pub id: i32,
    pub kind: Primitive,
    pub measure: Measure,
    /// Its index, if it is a column of the table itself.
    pub column: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    Nothing,
    Counts,
    /// And bounds of at most so many characters or bytes.
    Bounds(usize),
}

impl Layout {
    pub fn of_data(table: &Metadata) -> Result<Self> {
        let (schema, setting) =
            (table.schema(), |name: &str| table.property::<String>(&format!("write.metadata.metrics.{name}")));
        let most =
            setting("max-inferred-column-defaults").and_then(|most| most.parse().ok()).unwrap_or(MEASURED_COLUMNS);
        let measures = schema.scalars().into_iter().map(|(name, path, field)| {
            let measure = match setting(&format!("column.{name}")).or_else(|| setting("default")).as_deref() {
                None if path[0] >= most => Measure::Nothing,
                Some("none") => Measure::Nothing,
                Some("counts") => Measure::Counts,
                Some("full") => Measure::Bounds(usize::MAX),
                mode => {
                    let length = mode.and_then(|mode| mode.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok());
                    Measure::Bounds(length.filter(|&length| length > 0).unwrap_or(BOUND_LENGTH))
                }
            };
            (field.id, measure)
        });
        Self::new(Content::Data, table, schema, &measures.collect())
    }

    /// With whole bounds, from which a reader knows the data files that it concerns.
    pub fn of_deletes(table: &Metadata, schema: &Schema) -> Result<Self> {
        let measures = schema.fields.iter().map(|field| (field.id, Measure::Bounds(usize::MAX)));
        Self::new(Content::PositionDeletes, table, schema, &measures.collect())
    }

    fn new(content: Content, table: &Metadata, schema: &Schema, measures: &HashMap<i32, Measure>) -> Result<Self> {
        let leaf = |field: &Field| {
            let (measure, column) = (measures.get(&field.id), schema.fields.iter().position(|own| own.id == field.id));
            Some(Leaf {
                id: field.id,
                kind: field.primitive()?,
                measure: *measure.unwrap_or(&Measure::Nothing),
                column,
            })
        };
        let mut properties = WriterProperties::builder().set_compression(compression(table));
        if measures.values().any(|measure| matches!(measure, Measure::Bounds(length) if *length > BOUND_LENGTH)) {
            properties = properties.set_statistics_truncate_length(None);
        }
        let columns = schema.fields.iter().map(stored).collect::<Result<_, _>>();
        let root =
            columns.and_then(|columns| parquet_types::Type::group_type_builder("table").with_fields(columns).build());
        Ok(Self {
            content,
            arrow: Arc::new(arrow_types::Schema::new(Vec::from_iter(schema.fields.iter().map(arrow_field)))),
            parquet: SchemaDescriptor::new(Arc::new(root.map_err(Error::setup)?)),
            properties: properties.build(),
            row_group_bytes: table
                .property("write.parquet.row-group-size-bytes")
                .unwrap_or(STRIPE_BYTES)
                .min(STRIPE_BYTES),
            leaves: schema.walk().into_iter().filter_map(leaf).collect(),
        })
    }
}

/// A level that the codec does not have counts as none.
fn compression(table: &Metadata) -> Compression {
    const LEVEL: &str = "write.parquet.compression-level";
    let codec = table.property::<String>("write.parquet.compression-codec").map(|name| name.to_lowercase());
    match codec.as_deref() {
        Some("uncompressed" | "none") => Compression::UNCOMPRESSED,
        Some("snappy") => Compression::SNAPPY,
        Some("gzip") => Compression::GZIP(
            table.property(LEVEL).and_then(|level| GzipLevel::try_new(level).ok()).unwrap_or_default(),
        ),
        _ => Compression::ZSTD(
            table.property(LEVEL).and_then(|level| ZstdLevel::try_new(level).ok()).unwrap_or_default(),
        ),
    }
}

pub fn arrow_field(field: &Field) -> FieldRef {
    let children = || field.children().iter().map(arrow_field);
    let data_type = match &field.kind {
        Type::Primitive(kind) => arrow_type(*kind),
        Type::Nested(Nesting::Struct, _) => DataType::Struct(children().collect()),
        Type::Nested(Nesting::List, element) => DataType::List(arrow_field(&element[0])),
        Type::Nested(Nesting::Map, _) => DataType::Map(
            arrow_types::Field::new("key_value", DataType::Struct(children().collect()), false).into(),
            false,
        ),
    };
    arrow_types::Field::new(&field.name, data_type, !field.required).into()
}

pub fn arrow_type(kind: Primitive) -> DataType {
    match kind {
        Primitive::Boolean => DataType::Boolean,
        Primitive::Int => DataType::Int32,
        Primitive::Long => DataType::Int64,
        Primitive::Float => DataType::Float32,
        Primitive::Double => DataType::Float64,
        Primitive::Decimal(precision, scale) => DataType::Decimal128(precision, scale),
        Primitive::Date => DataType::Date32,
        Primitive::Time => DataType::Time64(TimeUnit::Microsecond),
        // Parquet's own schema tells the two apart.
        Primitive::Timestamp | Primitive::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, None),
        Primitive::String => DataType::Utf8,
        Primitive::Uuid => DataType::FixedSizeBinary(16),
        Primitive::Fixed(length) => DataType::FixedSizeBinary(length),
        Primitive::Binary => DataType::Binary,
    }
}

fn stored(field: &Field) -> parquet::errors::Result<TypePtr> {
    let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let stored = match &field.kind {
        Type::Primitive(kind) => {
            let (physical, logical, length) = stored_type(*kind);
            let mut column =
                parquet_types::Type::primitive_type_builder(&field.name, physical).with_logical_type(logical);
            if let Primitive::Decimal(precision, scale) = *kind {
                column = column.with_precision(precision.into()).with_scale(scale.into());
            }
            column.with_length(length).with_repetition(repetition).with_id(Some(field.id)).build()
        }
        Type::Nested(nesting, children) => {
            let mut children = children.iter().map(stored).collect::<Result<_, _>>()?;
            let repeated = match nesting {
                Nesting::Struct => None,
                Nesting::List => Some(("list", LogicalType::List)),
                Nesting::Map => Some(("key_value", LogicalType::Map)),
            };
            if let Some((name, _)) = repeated {
                let inner = parquet_types::Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
                children = vec![Arc::new(inner.with_fields(children).build()?)];
            }
            let group = parquet_types::Type::group_type_builder(&field.name)
                .with_logical_type(repeated.map(|(_, logical)| logical));
            group.with_fields(children).with_repetition(repetition).with_id(Some(field.id)).build()
        }
    };
    stored.map(Arc::new)
}

/// The length counts only for fixed types.
fn stored_type(kind: Primitive) -> (Physical, Option<LogicalType>, i32) {
    let micros = basic::TimeUnit::MICROS;
    match kind {
        Primitive::Boolean => (Physical::BOOLEAN, None, -1),
        Primitive::Int => (Physical::INT32, None, -1),
        Primitive::Long => (Physical::INT64, None, -1),
        Primitive::Float => (Physical::FLOAT, None, -1),
        Primitive::Double => (Physical::DOUBLE, None, -1),
        Primitive::Decimal(precision, scale) => {
            let logical = Some(LogicalType::decimal(scale.into(), precision.into()));
            match precision {
                ..=9 => (Physical::INT32, logical, -1),
                10..=18 => (Physical::INT64, logical, -1),
                _ => (Physical::FIXED_LEN_BYTE_ARRAY, logical, Primitive::decimal_bytes(precision)),
            }
        }
        Primitive::Date => (Physical::INT32, Some(LogicalType::Date), -1),
        Primitive::Time => (Physical::INT64, Some(LogicalType::time(false, micros)), -1),
        Primitive::Timestamp | Primitive::Timestamptz => {
            (Physical::INT64, Some(LogicalType::timestamp(kind == Primitive::Timestamptz, micros)), -1)
        }
        Primitive::String => (Physical::BYTE_ARRAY, Some(LogicalType::String), -1),
        Primitive::Uuid => (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid), 16),
        Primitive::Fixed(length) => (Physical::FIXED_LEN_BYTE_ARRAY, None, length),
        Primitive::Binary => (Physical::BYTE_ARRAY, None, -1),
    }
}
