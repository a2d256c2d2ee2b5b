//! What every typed format does with a batch: the rows of each record, and no trace of a bad one.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use landfall_core::error::{Error, Result, suggest};
use landfall_core::record::schema::{TIMESTAMP, children};
use landfall_core::record::{Account, RawBatch, Rows, as_utf8};

use super::charset::Charset;
use super::column::Column;
use super::fault::Fault;
use super::framing::Framing;
use super::names::Names;
pub use super::several::Content;
use super::several::Several;
use super::time::ValueFormats;
use super::{MAX_RECORD_BYTES, Shape};

#[derive(Clone)]
pub struct Table {
    pub schema: SchemaRef,
    /// A struct of the value's fields. It stays empty, and each batch fills a copy, as with `keys`.
    pub values: Column,
    keys: Option<Column>,
    charset: Charset,
    skips_tombstones: bool,
}

impl Table {
    pub fn new(fields: &Fields, times: &ValueFormats, charset: Charset, shape: &Shape<'_>) -> Result<Self> {
        if shape.value_field.is_some() {
            return Err(Error::setup(
                "value_field: only the text and bytes formats have one; remove it, and use `_value` for the raw value",
            ));
        }
        if let Some(name) = times.named_columns().find(|name| shape.schema.is_none() || !has_time(fields, name)) {
            return Err(Error::setup(format_args!(
                "format.column_formats: `schema` has no DATE or TIMESTAMP `{name}`"
            )));
        }
        let times = Arc::new(times.clone());
        let values = Column::new(&Field::new_struct("", fields.clone(), true), &times);
        if let Some(name) = shape.key_field.filter(|name| values.find(name).is_some()) {
            return Err(Error::setup(format_args!(
                "key_field: the value has a field `{name}` too; choose another name"
            )));
        }
        let key = shape.key_field.map(|name| Arc::new(Field::new(name, DataType::Utf8, true)));
        let schema = Arc::new(Schema::new(key.iter().chain(fields).cloned().collect::<Fields>()));
        let keys = key.map(|key| Column::new(&key, &Arc::default()));
        Ok(Self { schema, values, keys, charset, skips_tombstones: shape.skips_tombstones })
    }

    /// For a table without a value's fields: the same with these, of which none is named as the key is.
    pub fn with_fields(&self, fields: &Fields) -> Self {
        let values = Column::new(&Field::new_struct("", fields.clone(), true), &self.values.times);
        let schema = Arc::new(Schema::new(self.schema.fields().iter().chain(fields).cloned().collect::<Fields>()));
        Self { schema, values, ..self.clone() }
    }

    /// For a record that may hold more than one row.
    pub fn several(&self) -> Box<Several> {
        Several::new(&self.values, self.skips_tombstones)
    }

    /// `read` adds one struct to the column for each row that it finds. If it fails, it may leave anything.
    pub fn rows(
        &self,
        source: &Arc<RawBatch>,
        records: &UInt32Array,
        account: &mut Account,
        mut read: impl FnMut(&[u8], &mut Column) -> Result<Content, Fault>,
    ) -> Result<Rows> {
        self.numbered_rows(source, records, account, |_, value, row| read(value, row))
    }

    /// As [`Self::rows`], but `read` is also told the record's index.
    pub fn numbered_rows(
        &self,
        source: &Arc<RawBatch>,
        records: &UInt32Array,
        account: &mut Account,
        mut read: impl FnMut(u32, &[u8], &mut Column) -> Result<Content, Fault>,
    ) -> Result<Rows> {
        let (mut keys, mut values) = (self.keys.clone(), self.values.clone());
        values.reserve(records.len());
        values.expect_parts_of(source.values.values());
        let mut origins = Vec::with_capacity(records.len());
        let (mut scratch, mut parts) = (String::new(), Vec::new());
        for &record in records.values() {
            let mut decode = || {
                let content = match source.value(record) {
                    Some(value) if value.len() > MAX_RECORD_BYTES => return Err(too_large(value.len())),
                    Some(value) => match read(record, value, &mut values)? {
                        Content::Tombstone if !self.skips_tombstones => {
                            values.push_null();
                            Content::Row
                        }
                        Content::Several(several) => several.settle(value.len())?,
                        content => content,
                    },
                    None => {
                        values.push_null();
                        Content::Row
                    }
                };
                match (&content, &mut keys, source.key(record)) {
                    (Content::Row, Some(keys), Some(key)) => {
                        keys.push_text(self.key_text(key, &mut scratch)?)?;
                    }
                    (Content::Row, Some(keys), None) => keys.push_null(),
                    (Content::Several(several), Some(keys), key) => {
                        let key = key.map(|key| self.key_text(key, &mut scratch)).transpose()?;
                        push_copies(key, several.rows(), keys)?;
                    }
                    _ => {}
                }
                Ok(content)
            };
            match decode() {
                Ok(Content::Row) => origins.push(record),
                Ok(Content::Several(several)) => {
                    parts.resize(origins.len(), Rows::WHOLE);
                    parts.extend(several.enter(record, account));
                    origins.resize(parts.len(), record);
                }
                Ok(Content::Nothing) => account.filter([record], "it is blank or a header"),
                Ok(Content::Tombstone) => account.filter([record], "it is a tombstone"),
                Err(fault) => {
                    values.truncate(origins.len());
                    account.barriers.extend(fault.is_barrier().then_some(record));
                    account.reject(record, fault.to_string());
                }
            }
        }
        let mut columns = Vec::from_iter(keys.map(Column::finish).transpose()?);
        columns.extend(values.finish_members()?);
        let mut rows = Rows::new(source.clone(), origins.into(), self.schema.clone(), columns)?;
        if !parts.is_empty() {
            parts.resize(rows.len(), Rows::WHOLE);
            rows.parts.push(parts.into());
        }
        Ok(rows)
    }

    /// The bytes of a framed key may happen to be valid text.
    #[inline]
    fn key_text<'a>(&self, key: &'a [u8], scratch: &'a mut String) -> Result<&'a str, Fault> {
        if self.charset == Charset::UTF_8 && matches!(Framing::of(key), Some(Framing::Registry(_))) {
            return Err(Fault::new("the key is not text, but in the framing of a schema registry; set `key_format`"));
        }
        self.charset.decode("key", key, scratch)
    }

    /// [`Self::rows`] for a format that is text, without its byte order mark and its blank records.
    pub fn rows_of_text(
        &self,
        source: &Arc<RawBatch>,
        records: &UInt32Array,
        account: &mut Account,
        mut read: impl FnMut(&str, &mut Column) -> Result<Content, Fault>,
    ) -> Result<Rows> {
        let mut scratch = String::new();
        // If the batch as a whole is not sound, each record is judged alone.
        let texts = (self.charset == Charset::UTF_8).then(|| as_utf8(source.values.clone())).flatten();
        self.numbered_rows(source, records, account, |record, value, row| {
            let text = match &texts {
                Some(texts) => texts.value(record as usize),
                None => self.charset.decode("value", value, &mut scratch)?,
            };
            let text = text.trim_start_matches('\u{feff}');
            if text.trim_start().is_empty() { Ok(Content::Nothing) } else { read(text, row) }
        })
    }
}

/// Whether the path, with dots between the names of members, leads to a time or to an array or a map of times.
fn has_time(members: &[FieldRef], path: &str) -> bool {
    members.iter().any(|member| {
        let mut data_type = member.data_type();
        while let (DataType::List(_) | DataType::Map(..), [.., each]) = (data_type, children(data_type)) {
            data_type = each.data_type();
        }
        match path.to_lowercase().strip_prefix(&member.name().to_lowercase()) {
            Some("") => [TIMESTAMP, DataType::Date32].contains(data_type),
            rest => {
                rest.and_then(|rest| rest.strip_prefix('.')).is_some_and(|rest| has_time(children(data_type), rest))
            }
        }
    })
}

fn push_copies(key: Option<&str>, rows: usize, keys: &mut Column) -> Result<(), Fault> {
    if key.map_or(0, str::len).saturating_mul(rows) > MAX_RECORD_BYTES {
        return Err(Fault::new(format_args!("copying the key for each of {rows} rows would take more than 64 MiB")));
    }
    for _ in 0..rows {
        match key {
            Some(key) => keys.push_text(key)?,
            None => keys.push_null(),
        }
    }
    Ok(())
}

fn too_large(bytes: usize) -> Fault {
    Fault::new(format_args!("the value has {bytes} bytes, and the limit is {} MiB", MAX_RECORD_BYTES >> 20))
}

/// For each wanted column, its index among the fields that `owner` offers.
pub fn pick(wanted: &[Column], offered: &[&str], owner: &str) -> Result<Vec<usize>> {
    let names = Names::new(offered.iter().copied());
    let find = |name: &str| {
        names.find(name).ok_or_else(|| {
            let advice = suggest(name, offered.iter().copied());
            Error::setup(format_args!("{owner} has no field `{name}`; {advice}"))
        })
    };
    wanted.iter().map(|column| find(column.name())).collect()
}

/// The fields of a record or message, which Hive must be able to tell apart.
pub fn distinct(fields: Vec<Field>) -> Result<Fields, Fault> {
    let names = Names::new(fields.iter().map(|field| field.name().as_str()));
    match fields.iter().enumerate().find(|(index, field)| names.find(field.name()) != Some(*index)) {
        Some((_, field)) => Err(Fault::new("another field differs from it only in case").under(field.name())),
        None => Ok(fields.into()),
    }
}

/// The error for a format's own schema that no Hive types match.
pub fn needs_schema(fault: Fault) -> Error {
    Error::setup(format_args!("schema: {fault}; give a `schema` that lists the fields you need"))
}
