//! The changes of one table in a batch, once their rows are in columns, and the rows that they become.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, StructArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::SchemaRef;
use landfall_core::error::Result;
use landfall_core::record::changes::{Changes, Op, before_field, key_name, primary_key};
use landfall_core::record::{Account, RawBatch, Reject, Rows};

use crate::encode::as_text;

/// Which of the fields that cost something the pipeline may name.
#[derive(Clone, Copy, Default)]
pub struct Named {
    pub before: bool,
    pub primary_key: bool,
}

/// An *image* is a row as a record has it, before or after a change.
pub struct Images {
    pub columns: RecordBatch,
    /// By column: the images that lack it.
    pub absent: Vec<Option<BooleanArray>>,
    /// In the order of their records.
    pub changes: Vec<Change>,
}

pub struct Change {
    pub record: u32,
    pub op: Op,
    /// The index of its image, or why that is bad. A truncate has none.
    pub row: Result<Option<u32>, String>,
    pub before: Option<u32>,
}

impl Images {
    /// `schema` marks the key. A record with several changes has them as its parts.
    pub fn into_rows(
        self,
        source: &Arc<RawBatch>,
        schema: &SchemaRef,
        named: Named,
        account: &mut Account,
    ) -> Result<Rows> {
        let fields = schema.fields().iter().zip(self.columns.columns());
        let key = Vec::from_iter(fields.filter(|(field, _)| key_name(field).is_some()));
        let null_key = |row: u32| key.iter().find(|(_, values)| values.is_null(row as usize));
        let (mut good, mut parts) = (Vec::with_capacity(self.changes.len()), Vec::with_capacity(self.changes.len()));
        let mut has_parts = false;
        for own in self.changes.chunk_by(|one, next| one.record == next.record) {
            let (record, is_split) = (own[0].record, own.len() > 1);
            account.added.extend(is_split.then_some((record, own.len() - 1)));
            has_parts |= is_split;
            for (part, change) in (0..).zip(own) {
                let fault = change.row.clone().err().or_else(|| {
                    let (field, _) = null_key((*change.row.as_ref().ok()?)?)?;
                    Some(format!("`{}` is in the primary key, and the change has no value for it", field.name()))
                });
                match fault {
                    Some(_) if change.op == Op::Tombstone => account.filter([record], "it is a tombstone"),
                    Some(reason) => {
                        account.rejected.push(Reject {
                            record,
                            parts: Vec::from_iter(is_split.then_some(part)),
                            reason,
                        });
                    }
                    None => {
                        good.push(change);
                        parts.push(if is_split { part } else { Rows::WHOLE });
                    }
                }
            }
        }
        let picks = UInt32Array::from_iter(good.iter().map(|change| *change.row.as_ref().unwrap_or(&None)));
        let takes_all = picks.iter().eq((0..self.columns.num_rows() as u32).map(Some));
        let pick = |values: &ArrayRef| if takes_all { Ok(values.clone()) } else { take(values, &picks, None) };
        let columns = self.columns.columns().iter().map(pick);
        let origins = good.iter().map(|change| change.record).collect();
        let mut rows = Rows::new(source.clone(), origins, schema.clone(), columns.collect::<Result<_, _>>()?)?;

        let is_partial = |row: u32| self.absent.iter().flatten().any(|absent| absent.value(row as usize));
        // Only a changed key makes a delete and an insert of one record.
        let op = |(index, change): (usize, &&Change)| match good.get(index + 1) {
            Some(Change { record, op: Op::Insert, row: Ok(Some(row)), .. })
                if (change.op, change.record) == (Op::Delete, *record)
                    && parts[index] + 1 == parts[index + 1]
                    && is_partial(*row) =>
            {
                Op::Rekey
            }
            _ => change.op,
        };
        let mut changes = Changes::new(good.iter().enumerate().map(op));
        rows.parts.extend(has_parts.then(|| parts.into()));
        changes.absent.extend(self.absent.iter().map(|absent| {
            let lacks = |(change, row): (&&Change, Option<u32>)| {
                Some(!change.op.removes() && absent.as_ref()?.value(row? as usize))
            };
            absent.as_ref().map(|_| Vec::from_iter(good.iter().zip(&picks).map(|it| lacks(it) == Some(true))).into())
        }));
        if let Some(field) = before_field(schema).filter(|_| named.before) {
            let images: ArrayRef = Arc::new(StructArray::from(self.columns.clone()));
            let before = take(&images, &UInt32Array::from_iter(good.iter().map(|change| change.before)), None)?;
            changes.before = Some(Arc::new(cast(&before, field.data_type())?.as_struct().clone()));
        }
        if named.primary_key {
            changes.key = Some(spell_keys(&rows.columns)?);
        }
        Ok(Rows { changes: Some(Arc::new(changes)), ..rows })
    }
}

/// The value of a lone column, or else those of all with `/` between them, and a `\` before any `/` or `\` within.
fn spell_keys(rows: &RecordBatch) -> Result<ArrayRef> {
    let key = primary_key(rows.schema_ref(), rows.schema_ref()).unwrap_or_default();
    let texts = key.iter().map(|&column| as_text(rows.column(column))).collect::<Result<Vec<_>>>()?;
    let spell = |row: usize| {
        let values = texts
            .iter()
            .map(|texts| texts.is_valid(row).then(|| texts.value(row).replace('\\', r"\\").replace('/', r"\/")));
        Some(values.collect::<Option<Vec<_>>>().filter(|values| !values.is_empty())?.join("/"))
    };
    Ok(Arc::new(if let [only] = &texts[..] {
        only.clone()
    } else {
        StringArray::from_iter((0..rows.num_rows()).map(spell))
    }))
}
