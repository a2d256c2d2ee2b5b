//! Gives values the types of their columns, and finds those that a column cannot hold.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, ListArray, MapArray, StructArray, Time64MicrosecondArray,
    new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use chrono::NaiveTime;
use landfall_core::error::{Error, Result};
use landfall_core::record::Timestamp;
use landfall_core::record::schema::TIMESTAMP;

use super::layout::{arrow_field, arrow_type};
use crate::iceberg::spec::{Field, Primitive};

/// Where the values of a column or member come from.
pub struct Source {
    /// Among the fields, or among the members of one.
    pub index: usize,
    pub children: Vec<Option<Source>>,
}

/// The values of each of `columns`, which are null without a source.
pub fn arrange(
    values: &[ArrayRef],
    rows: usize,
    columns: &[Field],
    sources: &[Option<Source>],
) -> Result<Vec<ArrayRef>> {
    let column = |(column, source): (&Field, &Option<Source>)| match source {
        Some(source) => convert(&values[source.index], column, &source.children),
        None => Ok(new_null_array(arrow_field(column).data_type(), rows)),
    };
    columns.iter().zip(sources).map(column).collect()
}

pub fn convert(values: &ArrayRef, column: &Field, sources: &[Option<Source>]) -> Result<ArrayRef> {
    if let Some(kind) = column.primitive() {
        return convert_primitive(values, kind);
    }
    let (children, count, offsets) = take_apart(values);
    let (mut children, nulls) = (arrange(&children, count, column.children(), sources)?, values.nulls().cloned());
    Ok(match (arrow_field(column).data_type().clone(), offsets) {
        (DataType::Struct(members), None) => {
            Arc::new(StructArray::try_new_with_length(members, children, nulls, count)?)
        }
        (DataType::List(element), Some(offsets)) => {
            Arc::new(ListArray::try_new(element, offsets, children.remove(0), nulls)?)
        }
        (DataType::Map(ref entry, _), Some(offsets)) if let DataType::Struct(pair) = entry.data_type() => {
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                StructArray::try_new(pair.clone(), children, None)?,
                nulls,
                false,
            )?)
        }
        _ => return Err(Error::setup(format_args!("`{}` is no {}", column.name, column.kind))),
    })
}

/// The arrays within a nested one and their length. Those of a list or map hold only its own items, by new offsets.
fn take_apart(values: &ArrayRef) -> (Vec<ArrayRef>, usize, Option<OffsetBuffer<i32>>) {
    let (children, offsets) = match values.data_type() {
        DataType::Struct(_) => return (values.as_struct().columns().to_vec(), values.len(), None),
        DataType::List(_) => {
            (std::slice::from_ref(values.as_list::<i32>().values()), values.as_list::<i32>().offsets())
        }
        DataType::Map(..) => (values.as_map().entries().columns(), values.as_map().offsets()),
        _ => return (Vec::new(), 0, None),
    };
    let (start, count) = (offsets[0] as usize, (offsets[values.len()] - offsets[0]) as usize);
    let children = children.iter().map(|child| child.slice(start, count));
    (children.collect(), count, Some(OffsetBuffer::from_lengths(offsets.lengths())))
}

/// Whether a column of this type takes only some of the values of a field of that one.
pub fn is_parsed(kind: Primitive, field: &DataType) -> bool {
    matches!(
        (kind, field),
        (Primitive::Uuid | Primitive::Time, DataType::Utf8) | (Primitive::Uuid | Primitive::Fixed(_), DataType::Binary)
    )
}

/// A value that `is_parsed` in vain becomes null.
fn convert_primitive(values: &ArrayRef, kind: Primitive) -> Result<ArrayRef> {
    let texts = || values.as_string::<i32>().iter().map(|text| text.map(str::trim));
    Ok(match (values.data_type().clone(), arrow_type(kind)) {
        (TIMESTAMP, _) => Arc::new(Timestamp::map::<TimestampMicrosecondType>(values, |time| time.count(1000))),
        (DataType::Utf8, DataType::Time64(_)) => {
            let micros = |text: &str| (text.parse::<NaiveTime>().ok()? - NaiveTime::MIN).num_microseconds();
            Arc::new(Time64MicrosecondArray::from_iter(texts().map(|text| text.and_then(micros))))
        }
        (DataType::Utf8, DataType::FixedSizeBinary(length)) => {
            let uuids = texts().map(|text| uuid::Uuid::try_parse(text?).ok());
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, length)?)
        }
        (DataType::Binary, DataType::FixedSizeBinary(length)) => {
            let fitting =
                values.as_binary::<i32>().iter().map(|bytes| bytes.filter(|bytes| bytes.len() == length as usize));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(fitting, length)?)
        }
        (_, wanted) => cast(values, &wanted)?,
    })
}

/// The indices of the values that the column cannot hold, each with the reason. Those in `outer` nulls do not count.
pub fn faults(
    values: &ArrayRef,
    column: &Field,
    sources: &[Option<Source>],
    path: &str,
    outer: Option<&NullBuffer>,
) -> Result<Vec<(usize, String)>> {
    let counted = || (0..values.len()).filter(|&index| outer.is_none_or(|outer| outer.is_valid(index)));
    let mut found = Vec::new();
    if column.required && values.null_count() > 0 {
        let nulls = counted().filter(|&index| values.is_null(index));
        found.extend(nulls.map(|index| (index, format!("`{path}` is null, and the table requires it"))));
    }
    match column.primitive() {
        Some(kind) if is_parsed(kind, values.data_type()) => {
            let parsed = convert_primitive(values, kind)?;
            let unread = counted().filter(|&index| values.is_valid(index) && parsed.is_null(index));
            found.extend(
                unread.map(|index| (index, format!("`{path}` has a value that is no {kind}, as its column is"))),
            );
        }
        Some(_) => {}
        None => {
            let (children, _, offsets) = take_apart(values);
            let outer = values.nulls().filter(|_| offsets.is_none());
            let parent = |index: usize| {
                offsets.as_ref().map_or(index, |offsets| offsets.partition_point(|&start| start as usize <= index) - 1)
            };
            for (child, source) in column.children().iter().zip(sources) {
                let Some(source) = source else { continue };
                let within =
                    faults(&children[source.index], child, &source.children, &format!("{path}.{}", child.name), outer)?;
                found.extend(within.into_iter().map(|(index, reason)| (parent(index), reason)));
            }
        }
    }
    Ok(found)
}
