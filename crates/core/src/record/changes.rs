//! What rows carry beside their columns when they are changes to a database's table, and what their schema says of that.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt8Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::schema::{children, column_type, parse_column};
use crate::error::{Error, Result};

/// In a schema's metadata: the source's names of the primary key's columns, a line for each.
const PRIMARY_KEY: &str = "landfall.primary_key";
/// In a schema's metadata: the type of `_before`.
const BEFORE: &str = "landfall.before";
/// In a schema's metadata: that the sink is to keep the log of the changes.
const LOG: &str = "landfall.log";
/// In a field's metadata: which column of the primary key it holds, unchanged.
const KEY_COLUMN: &str = "landfall.key_column";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Insert,
    Update,
    Delete,
    /// A row as it was when the table was read whole.
    Snapshot,
    /// An insert or an update, from a source that does not say which.
    Upsert,
    /// All rows are deleted. Every column is null.
    Truncate,
    /// A delete that repeats the one before it, unless compaction has removed that. No sink sees this.
    Tombstone,
    /// The delete of a row's old key, where the next part of the record inserts it under its new one and lacks some values.
    Rekey,
}

impl Op {
    const ALL: [Self; 8] = [
        Self::Insert,
        Self::Update,
        Self::Delete,
        Self::Snapshot,
        Self::Upsert,
        Self::Truncate,
        Self::Tombstone,
        Self::Rekey,
    ];

    /// The value of `_op`.
    pub fn name(self) -> &'static str {
        ["insert", "update", "delete", "snapshot", "upsert", "truncate", "delete", "delete"][self as usize]
    }

    /// Whether it leaves no row, so that only its key matters.
    pub fn removes(self) -> bool {
        matches!(self, Self::Delete | Self::Truncate | Self::Tombstone | Self::Rekey)
    }
}

/// Each array has a value for each row.
#[derive(Clone, Debug)]
pub struct Changes {
    ops: UInt8Array,
    /// By column, and perhaps only for the first few: the rows that say nothing of it, so that it keeps its stored value.
    /// The column is null there. A delete lacks no column.
    pub absent: Vec<Option<BooleanArray>>,
    /// The values of `_before`, if the pipeline names it.
    pub before: Option<ArrayRef>,
    /// The same for `_primary_key`.
    pub key: Option<ArrayRef>,
    /// The `_type` of all the rows, if their topic holds several tables. One record may be about more than one.
    pub table: Option<Arc<str>>,
}

impl Changes {
    pub fn new(ops: impl IntoIterator<Item = Op>) -> Self {
        Self {
            ops: ops.into_iter().map(|op| op as u8).collect(),
            absent: Vec::new(),
            before: None,
            key: None,
            table: None,
        }
    }

    pub fn with_ops(&self, ops: impl IntoIterator<Item = Op>) -> Self {
        Self { ops: Self::new(ops).ops, ..self.clone() }
    }

    #[inline]
    pub fn op(&self, row: usize) -> Op {
        Op::ALL[usize::from(self.ops.value(row))]
    }

    pub fn ops(&self) -> impl ExactSizeIterator<Item = Op> + '_ {
        (0..self.ops.len()).map(|row| self.op(row))
    }

    #[inline]
    pub fn is_delete(&self, row: usize) -> bool {
        matches!(self.op(row), Op::Delete | Op::Rekey)
    }

    /// The deletes and the truncates.
    pub fn removals(&self) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.ops.len(), |row| self.op(row).removes())
    }

    pub fn absent_in(&self, column: usize) -> Option<&BooleanArray> {
        self.absent.get(column)?.as_ref()
    }

    #[inline]
    pub fn is_absent(&self, column: usize, row: usize) -> bool {
        self.absent_in(column).is_some_and(|absent| absent.value(row))
    }

    /// Whether the row lacks any column.
    #[inline]
    pub fn is_partial(&self, row: usize) -> bool {
        self.absent.iter().flatten().any(|absent| absent.value(row))
    }

    /// The rows that lack any of `columns`.
    pub fn lacking(&self, columns: impl IntoIterator<Item = usize>) -> BooleanBuffer {
        let masks = columns.into_iter().filter_map(|column| self.absent_in(column));
        masks.fold(BooleanBuffer::new_unset(self.ops.len()), |any, absent| &any | absent.values())
    }

    /// Has `columns` lack their values in the same rows.
    pub fn with_absent(&self, columns: Range<usize>, absent: &BooleanArray) -> Self {
        let mut changes = self.clone();
        changes.absent.resize(changes.absent.len().max(columns.end), None);
        changes.absent[columns].fill(Some(absent.clone()));
        changes
    }

    /// For the rows that `pick` takes of each array.
    pub(super) fn pick<E>(&self, pick: impl Fn(&dyn Array) -> Result<ArrayRef, E>) -> Result<Arc<Self>, E> {
        let mask = |absent: &BooleanArray| Ok(pick(absent)?.as_boolean().clone());
        Ok(Arc::new(Self {
            ops: pick(&self.ops)?.as_primitive().clone(),
            absent: self.absent.iter().map(|absent| absent.as_ref().map(mask).transpose()).collect::<Result<_, E>>()?,
            before: self.before.as_deref().map(&pick).transpose()?,
            key: self.key.as_deref().map(&pick).transpose()?,
            table: self.table.clone(),
        }))
    }
}

/// The schema of changes to a table with these columns, of which those at `key` are its primary key.
pub fn schema_of(columns: &Schema, key: &[usize]) -> SchemaRef {
    let marked = columns.fields().iter().enumerate().map(|(index, field)| match key.contains(&index) {
        true => as_key(field.as_ref().clone(), field.name()),
        false => field.as_ref().clone(),
    });
    let names = Vec::from_iter(key.iter().map(|&column| columns.field(column).name().as_str()));
    let row = Field::new("", DataType::Struct(columns.fields().clone()), true);
    let metadata = HashMap::from([(PRIMARY_KEY.to_owned(), names.join("\n")), (BEFORE.to_owned(), spell(&row))]);
    Arc::new(Schema::new_with_metadata(Vec::from_iter(marked), metadata))
}

/// The `columns` that a bolt makes of `input`, which are changes if those are.
pub fn schema_after(columns: &SchemaRef, input: &Schema) -> SchemaRef {
    match holds_changes(input) {
        true => Arc::new(Schema::new_with_metadata(columns.fields().clone(), input.metadata().clone())),
        false => columns.clone(),
    }
}

pub fn holds_changes(schema: &Schema) -> bool {
    schema.metadata().contains_key(PRIMARY_KEY)
}

/// The same changes, for a sink that must not mirror them.
pub fn as_log(schema: &Schema) -> SchemaRef {
    let mut metadata = schema.metadata().clone();
    metadata.insert(LOG.to_owned(), String::new());
    Arc::new(schema.clone().with_metadata(metadata))
}

pub fn may_be_mirrored(schema: &Schema) -> bool {
    holds_changes(schema) && !schema.metadata().contains_key(LOG)
}

/// The source's name of the column of the primary key that this field holds.
pub fn key_name(field: &Field) -> Option<&str> {
    field.metadata().get(KEY_COLUMN).map(String::as_str)
}

pub fn as_key(field: Field, name: &str) -> Field {
    let mut metadata = field.metadata().clone();
    metadata.insert(KEY_COLUMN.to_owned(), name.to_owned());
    field.with_metadata(metadata)
}

/// Which of `columns`, made of the changes in `input`, are the primary key, in its order.
pub fn primary_key(input: &Schema, columns: &Schema) -> Result<Vec<usize>> {
    let names = input.metadata().get(PRIMARY_KEY).filter(|names| !names.is_empty()).ok_or_else(|| {
        Error::setup(
            "the records have no key that tells which row they change; name its columns in `spout.changes.primary_key` or \
             `primary_keys`, or leave their table out of the spout's topics or of `spout.changes.tables`",
        )
    })?;
    let find = |name: &str| {
        columns.fields().iter().position(|field| key_name(field) == Some(name)).ok_or_else(|| {
            Error::setup(format_args!("`{name}` is in the primary key, so it must reach the sink with its own value"))
        })
    };
    names.split('\n').map(find).collect()
}

/// The field `_before`, over changes.
pub fn before_field(schema: &Schema) -> Option<Field> {
    parse_column("_before", schema.metadata().get(BEFORE)?).ok()
}

/// Its type as a column list has it, so that every name keeps its case and its marks.
pub fn spell(field: &Field) -> String {
    let parts = children(field.data_type()).iter();
    let list = |parts: Vec<String>| parts.join(",");
    match field.data_type() {
        DataType::Struct(_) => {
            let members = parts.map(|member| format!("`{}`:{}", member.name().replace('`', "``"), spell(member)));
            format!("struct<{}>", list(members.collect()))
        }
        DataType::List(_) => format!("array<{}>", list(parts.map(|item| spell(item)).collect())),
        DataType::Map(..) => format!("map<{}>", list(parts.map(|part| spell(part)).collect())),
        _ => column_type(field),
    }
}
