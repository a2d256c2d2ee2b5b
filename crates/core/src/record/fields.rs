//! Fields by name: a column of the rows, or one of Kafka's own, which are built only when named.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, BinaryBuilder, Int32Array, Int64Array, MapBuilder, StringArray, StringBuilder};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};

use super::changes::{Op, before_field, holds_changes};
use super::rows::Rows;
use super::schema::{TIMESTAMP, map_of};
use super::timestamp::{MILLI, Timestamp};
use crate::error::{Error, Result, suggest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldSource {
    Column(usize),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    Value,
    Headers,
    Type,
    /// Only over changes, as are the next two.
    Op,
    Before,
    PrimaryKey,
}

static KAFKA_FIELDS: LazyLock<[(FieldSource, FieldRef); 8]> = LazyLock::new(|| {
    [
        (FieldSource::Topic, "_topic", DataType::Utf8),
        (FieldSource::Partition, "_partition", DataType::Int32),
        (FieldSource::Offset, "_offset", DataType::Int64),
        (FieldSource::Timestamp, "_timestamp", TIMESTAMP),
        (FieldSource::Key, "_key", DataType::Binary),
        (FieldSource::Value, "_value", DataType::Binary),
        (FieldSource::Headers, "_headers", map_of(DataType::Utf8, DataType::Binary)),
        (FieldSource::Type, "_type", DataType::Utf8),
    ]
    .map(|(source, name, data_type)| (source, Arc::new(Field::new(name, data_type, true))))
});

impl FieldSource {
    /// Every field that can be named over rows of `schema`: its columns first.
    pub fn all(schema: &Schema) -> impl Iterator<Item = (Self, FieldRef)> {
        let columns = (0..).map(Self::Column).zip(schema.fields().iter().cloned());
        let texts =
            [(Self::Op, "_op"), (Self::PrimaryKey, "_primary_key")].into_iter().filter(|_| holds_changes(schema));
        let texts = texts.map(|(source, name)| (source, Arc::new(Field::new(name, DataType::Utf8, true))));
        let before = before_field(schema).map(|field| (Self::Before, Arc::new(field)));
        columns.chain(KAFKA_FIELDS.iter().cloned()).chain(texts).chain(before)
    }

    /// Names match whatever their case, as in Hive, and may stand in backticks.
    pub fn find(name: &str, schema: &Schema) -> Result<(Self, FieldRef)> {
        let name = name.trim().trim_matches('`');
        Self::all(schema).find(|(_, field)| field.name().to_lowercase() == name.to_lowercase()).ok_or_else(|| {
            let advice = suggest(name, schema.fields().iter().map(|field| field.name().as_str()));
            Error::setup(format_args!("there is no field `{name}` here; {advice}"))
        })
    }

    pub fn reads(self) -> Reads {
        if let Self::Column(column) = self { Reads::Only([column].into()) } else { Reads::NONE }
    }

    pub fn values(self, rows: &Rows) -> Result<ArrayRef> {
        let source = &rows.source;
        let addresses = rows.origins.values().iter().map(|&record| source.address(record));
        Ok(match self {
            Self::Column(index) => rows.columns.column(index).clone(),
            Self::Topic => Arc::new(StringArray::from_iter_values(addresses.map(|(partition, _)| &partition.topic))),
            Self::Partition => Arc::new(Int32Array::from_iter_values(addresses.map(|(partition, _)| partition.number))),
            Self::Offset => Arc::new(Int64Array::from_iter_values(addresses.map(|(_, offset)| offset))),
            Self::Timestamp => Timestamp::column(rows.origins.values().iter().map(|&record| {
                let millis =
                    source.timestamps.is_valid(record as usize).then(|| source.timestamps.value(record as usize));
                Timestamp::from_count(millis?, MILLI)
            })),
            Self::Key => take(&source.keys, &rows.origins, None)?,
            Self::Value => take(&source.values, &rows.origins, None)?,
            Self::Headers => headers(rows)?,
            Self::Type => match rows.changes.as_ref().and_then(|changes| changes.table.as_ref()) {
                Some(table) => Arc::new(StringArray::from_iter_values(std::iter::repeat_n(table, rows.len()))),
                None => take(source.record_types.get().ok_or_else(no_types)?, &rows.origins, None)?,
            },
            Self::Op => Arc::new(StringArray::from_iter_values(
                rows.changes.as_ref().ok_or_else(no_changes)?.ops().map(Op::name),
            )),
            Self::PrimaryKey => rows.changes.as_ref().and_then(|changes| changes.key.clone()).ok_or_else(no_changes)?,
            Self::Before => rows.changes.as_ref().and_then(|changes| changes.before.clone()).ok_or_else(no_changes)?,
        })
    }
}

/// The columns of some rows that are looked at or passed on.
#[derive(Clone)]
pub enum Reads {
    All,
    Only(BTreeSet<usize>),
}

impl Reads {
    pub const NONE: Self = Self::Only(BTreeSet::new());

    pub fn add(&mut self, more: &Self) {
        match (&mut *self, more) {
            (Self::Only(known), Self::Only(more)) => known.extend(more),
            _ => *self = Self::All,
        }
    }

    pub fn and(mut self, more: &Self) -> Self {
        self.add(more);
        self
    }

    pub fn includes(&self, column: usize) -> bool {
        match self {
            Self::All => true,
            Self::Only(columns) => columns.contains(&column),
        }
    }
}

fn no_types() -> Error {
    Error::setup(
        "`_type` is known only where each type of record has its own columns; leave out `spout.schema`, and give \
         `format.subject` as a template or not at all",
    )
}

fn no_changes() -> Error {
    Error::halt("internal error: the rows lack a field of changes")
}

fn headers(rows: &Rows) -> Result<ArrayRef> {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), BinaryBuilder::new());
    for &record in rows.origins.values() {
        for header in rows.source.headers(record) {
            maps.keys().append_value(header.name);
            maps.values().append_option(header.value);
        }
        maps.append(true)?;
    }
    Ok(Arc::new(maps.finish()))
}
