//! Changes in JSON. Each image becomes a record of its own, which the spout's `format` then reads as it would any object.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use landfall_core::error::Result;
use landfall_core::record::changes::Op;
use landfall_core::record::{Account, Partition, RawBatch, RawBatchBuilder, RawRecord};

use super::event::{Omitted, RowChange};
use super::images::{Change, Images};
use super::keys::KeyRow;
use super::object::{Object, text_of};
use super::rules::check_plain_key;
use crate::decode::Decoder;
use crate::decode::fault::Fault;
use crate::decode::names::Names;

/// The changes of one table, with their images still in JSON.
#[derive(Default)]
pub struct Drafts {
    images: RawBatchBuilder,
    count: u32,
    /// The images in which a missing column is unchanged.
    partial: Vec<(u32, String)>,
    changes: Vec<Draft>,
    scratch: String,
}

struct Draft {
    record: u32,
    op: Op,
    /// The first of these that is good is its row. A delete has its key alone as the second, so that a bad value in a row
    /// does not keep that row alive.
    rows: [Option<u32>; 2],
    before: Option<u32>,
}

/// What a record's changes have in common.
pub struct Context<'a> {
    pub record: u32,
    pub key: &'a [String],
    /// Of its rows, if Kafka Connect's envelope states it.
    pub schema: Option<Rc<str>>,
    pub has_before: bool,
}

impl Drafts {
    pub fn ops(&self) -> impl Iterator<Item = (u32, Op)> {
        self.changes.iter().map(|draft| (draft.record, draft.op))
    }

    fn image(&mut self, row: &str, schema: Option<&str>) -> u32 {
        self.scratch.clear();
        self.scratch.extend(schema.into_iter().flat_map(|schema| ["{\"schema\":", schema, ",\"payload\":", row, "}"]));
        let value = if schema.is_some() { &self.scratch } else { row };
        self.images.push(RawRecord {
            offset: self.count.into(),
            value: Some(value.as_bytes()),
            ..RawRecord::default()
        });
        self.count += 1;
        self.count - 1
    }

    /// It has an empty image, so that the table gets its decoder even if the batch holds none of its rows.
    pub fn add_truncate(&mut self, record: u32) {
        self.image("{}", None);
        self.changes.push(Draft { record, op: Op::Truncate, rows: [None, None], before: None });
    }

    /// Adds all of a record's changes or none. `key_row` gives the record's own key.
    pub fn add(
        &mut self,
        changes: Vec<RowChange<'_>>,
        context: &Context<'_>,
        mut key_row: impl FnMut() -> Option<KeyRow>,
    ) -> Result<(), Fault> {
        let earlier = self.changes.len();
        let added = changes.into_iter().try_for_each(|change| self.add_one(change, context, &mut key_row));
        added.inspect_err(|_| self.changes.truncate(earlier))
    }

    fn add_one(
        &mut self,
        RowChange { mut op, row, mut before, omitted }: RowChange<'_>,
        context: &Context<'_>,
        key_row: &mut impl FnMut() -> Option<KeyRow>,
    ) -> Result<(), Fault> {
        let (record, schema) = (context.record, context.schema.as_deref());
        let Some(mut row) = row.filter(|_| !op.removes()) else {
            return self.add_removal(op, before.as_deref(), context, key_row);
        };
        if row.trim_start().as_bytes().first() != Some(&b'{') {
            Object::parse(&row)?;
        }
        let is_partial = omitted != Omitted::Null;
        if let (Omitted::UnlessOld, Some(old)) = (omitted, &before) {
            row = with_old_columns(&row, old, context.key)?.map_or(row, Cow::Owned);
        }
        if (op == Op::Upsert || (op == Op::Update && is_partial && before.is_none()))
            && let Some(KeyRow { json, is_plain, .. }) = key_row()
        {
            let (own, key) = (Object::parse(&row)?, Object::parse(&json)?);
            if let ([(name, value)], true) = (&key.0[..], is_plain) {
                let plain = |value: &str| text_of(value).map_or_else(|| value.to_owned(), |text| text.into_owned());
                own.get(name).map_or(Ok(()), |own| check_plain_key(name, &plain(value), &plain(own)))?;
            }
            row = own.with_key(key).spell().into();
        }
        if let Some(old) = before.as_deref().filter(|_| op == Op::Update) {
            let keys = (Object::parse(old)?.only(context.key), Object::parse(&row)?.only(context.key));
            if matches!(keys, (Some(old), Some(new)) if old.0 != new.0) {
                self.add_removal(Op::Delete, Some(old), context, key_row)?;
                (op, before) = (Op::Insert, None);
            }
        }
        let before = before.filter(|_| context.has_before).map(|before| self.image(&before, schema));
        let image = self.image(&row, schema);
        self.partial.extend(is_partial.then(|| (image, row.into_owned())));
        self.changes.push(Draft { record, op, rows: [Some(image), None], before });
        Ok(())
    }

    fn add_removal(
        &mut self,
        op: Op,
        before: Option<&str>,
        context: &Context<'_>,
        key_row: &mut impl FnMut() -> Option<KeyRow>,
    ) -> Result<(), Fault> {
        let schema = context.schema.as_deref();
        let own_key = before.map(Object::parse).transpose()?.and_then(|row| row.only(context.key));
        let rows = match before.zip(own_key) {
            Some((row, key)) => [Some(self.image(row, schema)), Some(self.image(&key.spell(), schema))],
            None => {
                let key =
                    key_row().ok_or_else(|| Fault::new("it deletes a row, but lacks the values of its primary key"))?;
                [None, Some(self.image(&key.json, key.schema.as_deref()))]
            }
        };
        self.changes.push(Draft { record: context.record, op, rows, before: rows[0] });
        Ok(())
    }

    /// The images as records of the topic `scope`.
    pub fn take_batch(&mut self, scope: &str) -> Arc<RawBatch> {
        std::mem::take(&mut self.images).finish(Partition::new(scope, 0), 0..self.count.into()).into()
    }

    pub async fn decode(self, batch: &Arc<RawBatch>, decoder: &dyn Decoder) -> Result<Images> {
        let mut account = Account::default();
        let rows = decoder.decode(batch, (0..self.count).collect(), &mut account).await?;
        let mut places = vec![Err(String::new()); self.count as usize];
        (0..).zip(rows.origins.values()).for_each(|(place, &image)| places[image as usize] = Ok(place));
        account.rejected.into_iter().for_each(|reject| places[reject.record as usize] = Err(reject.reason));
        let place = |image: Option<u32>| image.map(|image| places[image as usize].clone()).transpose();
        let changes = self.changes.iter().map(|&Draft { record, op, rows: [row, key], before }| {
            let row = match (place(row), key) {
                (Ok(None) | Err(_), Some(_)) => place(key),
                (row, _) => row,
            };
            Change { record, op, row, before: place(before).unwrap_or_default() }
        });
        let partial =
            self.partial.iter().filter_map(|(image, row)| Some((*places[*image as usize].as_ref().ok()?, &**row)));
        Ok(Images { absent: absent(&rows.columns, partial), changes: changes.collect(), columns: rows.columns })
    }
}

/// The row with the columns that only `before` has, as [`Omitted::UnlessOld`] says. `None` if there are none.
fn with_old_columns(row: &str, before: &str, key: &[String]) -> Result<Option<String>, Fault> {
    let (mut row, Object(mut old)) = (Object::parse(row)?, Object::parse(before)?);
    old.retain(|(name, _)| !row.has(name));
    if old.is_empty() {
        return Ok(None);
    }
    let has_key = key.iter().all(|name| row.has(name));
    old.into_iter().for_each(|(name, value)| row.set(name, if has_key { "null" } else { value }));
    Ok(Some(row.spell()))
}

/// For each column, those of the `partial` rows whose objects do not name it.
fn absent<'a>(columns: &RecordBatch, partial: impl Iterator<Item = (u32, &'a str)>) -> Vec<Option<BooleanArray>> {
    let names = Names::new(columns.schema_ref().fields().iter().map(|field| field.name().as_str()));
    let mut absent = vec![None; columns.num_columns()];
    for (row, object) in partial {
        let mut is_named = vec![false; absent.len()];
        let members = Object::parse(object).unwrap_or_default().0;
        members.iter().filter_map(|(name, _)| names.find(name)).for_each(|column| is_named[column] = true);
        // The column for what has no column of its own has a value that no member names.
        let lacks = |column: usize| !is_named[column] && columns.column(column).is_null(row as usize);
        for column in (0..absent.len()).filter(|&column| lacks(column)) {
            absent[column].get_or_insert_with(|| vec![false; columns.num_rows()])[row as usize] = true;
        }
    }
    absent.into_iter().map(|rows: Option<Vec<bool>>| rows.map(BooleanArray::from)).collect()
}
