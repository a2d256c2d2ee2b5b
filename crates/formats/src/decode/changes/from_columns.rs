//! Changes in a format other than JSON, which are first decoded whole: Debezium's in Avro, and upserts.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, concat, interleave, is_null, nullif};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use landfall_core::error::{Error, Result};
use landfall_core::record::changes::{Op, spell};
use landfall_core::record::{Account, Partition, RawBatchBuilder, RawRecord, Rows};

use super::images::{Change, Images};
use super::keys::{KeyColumn, Keys};
use super::placeholder::Placeholder;
use super::rules::{
    DELETED, check_debezium_notice, check_deleted_key, check_plain_key, debezium_op, missing, upsert_op,
};
use crate::decode::json_objects;
use crate::encode::as_text;

/// The columns of the rows in Debezium's events.
pub fn row_columns(events: &Schema) -> Option<SchemaRef> {
    let (after, op) = (events.field_with_name("after").ok()?, events.field_with_name("op").ok()?);
    match (after.data_type(), op.data_type(), events.field_with_name("before").ok()?.data_type()) {
        (own @ DataType::Struct(fields), DataType::Utf8, before) if own == before => {
            Some(Schema::new(fields.clone()).into())
        }
        _ => None,
    }
}

/// Enters records that have no `row_columns`.
pub fn enter_notices(events: &Schema, records: &[u32], account: &mut Account) {
    match check_debezium_notice(|name| events.field_with_name(name).is_ok(), events.fields().len()) {
        Ok(()) => account.filter(records.iter().copied(), "it changes no row"),
        Err(fault) => records.iter().for_each(|&record| account.reject(record, fault.to_string())),
    }
}

/// `schema` is the `row_columns`, and `key` the primary key among them. A tombstone is a row of nulls.
pub async fn debezium(
    events: &Rows,
    schema: &SchemaRef,
    key: &[usize],
    placeholder: &Placeholder,
    keys: &mut Keys<'_>,
    account: &mut Account,
) -> Result<Images> {
    let column =
        |name: &str| events.columns.column_by_name(name).ok_or_else(|| Error::halt("internal error: no column"));
    let (ops, after, before) = (column("op")?.as_string::<i32>(), column("after")?, column("before")?);
    // Each event's `after`, and then each one's `before`.
    let (images, count) = (concat(&[after, before])?, events.len() as u32);
    let (mut columns, mut absent) = (Vec::new(), Vec::new());
    for values in images.as_struct().columns() {
        let values = nullif(values, &is_null(&images)?)?;
        let found = placeholder.find(&values)?;
        columns.push(found.as_ref().map_or_else(|| Ok(values.clone()), |found| nullif(&values, found))?);
        absent.push(found);
    }
    let compare = |&column: &usize| make_comparator(&columns[column], &columns[column], SortOptions::default());
    let comparators = key.iter().map(compare).collect::<Result<Vec<_>, _>>()?;
    let (mut changes, mut keyless) = (Vec::new(), Vec::new());
    for (new, &record) in (0..count).zip(events.origins.values()) {
        let (old, at) = (new + count, new as usize);
        let has_old_key = before.is_valid(at) && key.iter().all(|&column| columns[column].is_valid(old as usize));
        let mut add = |op, row, before| changes.push(Change { record, op, row, before });
        let op = if ops.is_valid(at) { debezium_op(ops.value(at)) } else { Ok(Some(Op::Tombstone)) };
        match op {
            Err(fault) => account.reject(record, fault.to_string()),
            Ok(None) => account.filter([record], "it changes no row"),
            Ok(Some(Op::Truncate)) => add(Op::Truncate, Ok(None), None),
            Ok(Some(op @ (Op::Delete | Op::Tombstone))) => {
                keyless.extend((!has_old_key).then_some((old, record)));
                let text = |name: &str| {
                    let value = columns[schema.index_of(name).ok()?].slice(old as usize, 1);
                    Some(as_text(&value).ok()?.value(0).to_owned())
                };
                let names = key.iter().map(|&column| schema.field(column).name());
                let checked =
                    keys.names(record).filter(|_| has_old_key).map(|own| check_deleted_key(names, &own, text));
                let row = checked.transpose().map(|_| Some(old)).map_err(|fault| fault.to_string());
                add(op, row, before.is_valid(at).then_some(old));
            }
            Ok(Some(op)) if after.is_null(at) => add(op, Err(missing("after").to_string()), None),
            Ok(Some(Op::Update)) if has_old_key && comparators.iter().any(|by| by(at, old as usize).is_ne()) => {
                add(Op::Delete, Ok(Some(old)), Some(old));
                add(Op::Insert, Ok(Some(new)), None);
            }
            Ok(Some(op)) => add(op, Ok(Some(new)), before.is_valid(at).then_some(old)),
        }
    }
    take_from_keys(schema, &mut columns, key, &keyless, keys).await?;
    Ok(Images { columns: RecordBatch::try_new(schema.clone(), columns)?, absent, changes })
}

/// A tombstone is a row of nulls. `marks` have the column [`DELETED`], if any of the records do.
pub async fn upserts(
    rows: &Rows,
    marks: &Rows,
    key: &[usize],
    placeholder: &Placeholder,
    keys: &mut Keys<'_>,
) -> Result<Images> {
    let (schema, mut columns, mut absent) = (rows.columns.schema(), rows.columns.columns().to_vec(), Vec::new());
    for values in &mut columns {
        let found = placeholder.find(values)?;
        if let Some(found) = &found {
            *values = nullif(&*values, found)?;
        }
        absent.push(found);
    }
    let texts = marks.columns.column_by_name(DELETED).map(as_text).transpose()?;
    let mark = |record: u32| {
        let (texts, row) = (texts.as_ref()?, marks.origins.values().binary_search(&record).ok()?);
        texts.is_valid(row).then(|| texts.value(row))
    };
    let all = (0..).zip(rows.origins.values().iter().copied());
    let changes = all.clone().map(|(row, record): (u32, u32)| {
        let has_placeholder = absent.iter().flatten().any(|absent| absent.value(row as usize));
        let op = rows.source.value(record).map_or(Op::Delete, |_| upsert_op(mark(record), has_placeholder));
        Change { record, op, row: Ok(Some(row)), before: None }
    });
    let mut changes = Vec::from_iter(changes);
    let spelled: Option<Vec<_>> =
        key.iter().map(|&column| KeyColumn::new(schema.field(column).name(), &columns[column])).collect();
    let wanting = Vec::from_iter(
        all.filter(|&(row, record)| !spelled.as_ref().is_some_and(|own| keys.spells(record, own, row as usize))),
    );
    let own = columns.clone();
    take_from_keys(&schema, &mut columns, key, &wanting, keys).await?;
    if let &[column] = key
        && wanting.iter().any(|&(row, _)| own[column].is_valid(row as usize))
    {
        let (name, own, taken) = (schema.field(column).name(), as_text(&own[column])?, as_text(&columns[column])?);
        for row in wanting.iter().map(|&(row, _)| row as usize).filter(|&row| own.is_valid(row) && taken.is_valid(row))
        {
            if let Err(fault) = check_plain_key(name, taken.value(row), own.value(row)) {
                changes[row].row = Err(fault.to_string());
            }
        }
    }
    Ok(Images { columns: RecordBatch::try_new(schema, columns)?, absent, changes })
}

/// Gives each of the `wanting` images, which come with their records, the primary key that its record's key holds.
async fn take_from_keys(
    schema: &Schema,
    columns: &mut [ArrayRef],
    key: &[usize],
    wanting: &[(u32, u32)],
    keys: &mut Keys<'_>,
) -> Result<()> {
    let names = Vec::from_iter(key.iter().map(|&column| schema.field(column).name().clone()));
    let (mut objects, mut images) = (RawBatchBuilder::default(), Vec::new());
    for &(image, record) in wanting {
        let Some(row) = keys.row(record, &names) else { continue };
        let json = match row.schema {
            Some(schema) => format!("{{\"schema\":{schema},\"payload\":{}}}", row.json),
            None => row.json,
        };
        objects.push(RawRecord { offset: images.len() as i64, value: Some(json.as_bytes()), ..RawRecord::default() });
        images.push(image as usize);
    }
    if images.is_empty() {
        return Ok(());
    }
    let batch = Arc::new(objects.finish(Partition::new("", 0), 0..images.len() as i64));
    let decoder = json_objects(&column_list(&schema.project(key)?))?;
    let all = UInt32Array::from_iter_values(0..images.len() as u32);
    let found = decoder.decode(&batch, all, &mut Account::default()).await?;
    let mut picks = Vec::from_iter((0..columns[0].len()).map(|row| (0, row)));
    (0..found.len()).for_each(|row| picks[images[found.origin(row) as usize]] = (1, row));
    for (&column, values) in key.iter().zip(found.columns.columns()) {
        columns[column] = interleave(&[columns[column].as_ref(), values.as_ref()], &picks)?;
    }
    Ok(())
}

fn column_list(schema: &Schema) -> String {
    let columns = schema.fields().iter().map(|field| format!("`{}` {}", field.name().replace('`', "``"), spell(field)));
    Vec::from_iter(columns).join(",")
}
