//! Changes to the values at every level of nested columns, for formats that cannot take them as they are.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, StructArray, make_array};
use arrow::datatypes::{
    ArrowTimestampType, DataType, FieldRef, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
};
use landfall_core::error::Result;
use landfall_core::record::schema::TIMESTAMP;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The unit in which timestamps are stored. What is finer is cut off.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    pub fn nanos(self) -> i64 {
        match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1000,
            Self::Nanos => 1,
        }
    }

    pub fn convert(self, rows: &RecordBatch) -> Result<RecordBatch> {
        match self {
            Self::Millis => map_leaves(rows, &|values| Ok(self.cut::<TimestampMillisecondType>(values))),
            Self::Micros => map_leaves(rows, &|values| Ok(self.cut::<TimestampMicrosecondType>(values))),
            Self::Nanos => Ok(rows.clone()),
        }
    }

    /// Arrow's cast would round times before 1970 up.
    fn cut<T: ArrowTimestampType>(self, values: ArrayRef) -> ArrayRef {
        match values.as_primitive_opt::<TimestampNanosecondType>() {
            Some(times) => Arc::new(times.unary::<_, T>(|time| time.div_euclid(self.nanos()))),
            None => values,
        }
    }

    /// Whether any timestamp among the values would be cut.
    pub fn would_cut(self, values: &dyn Array) -> bool {
        let within = |items: &dyn Array, offsets: &[i32]| {
            self.would_cut(&items.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize))
        };
        match values.data_type() {
            _ if values.null_count() == values.len() => false,
            DataType::Struct(_) => values.as_struct().columns().iter().any(|member| self.would_cut(member)),
            DataType::List(_) => within(values.as_list::<i32>().values(), values.as_list::<i32>().offsets()),
            DataType::Map(..) => within(values.as_map().entries(), values.as_map().offsets()),
            other if *other == TIMESTAMP => {
                values.as_primitive::<TimestampNanosecondType>().iter().flatten().any(|time| time % self.nanos() != 0)
            }
            _ => false,
        }
    }
}

/// Passes each array that is not nested through `change`, which may give another type.
pub fn map_leaves(rows: &RecordBatch, change: &impl Fn(ArrayRef) -> Result<ArrayRef>) -> Result<RecordBatch> {
    Ok(StructArray::from(map_data(StructArray::from(rows.clone()).into_data(), change)?).into())
}

fn map_data(data: ArrayData, change: &impl Fn(ArrayRef) -> Result<ArrayRef>) -> Result<ArrayData> {
    let children = data.child_data().iter().map(|child| map_data(child.clone(), change)).collect::<Result<Vec<_>>>()?;
    let retyped = |(field, child): (&FieldRef, &ArrayData)| {
        Arc::new(field.as_ref().clone().with_data_type(child.data_type().clone()))
    };
    let data_type = match data.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().zip(&children).map(retyped).collect()),
        DataType::List(item) => DataType::List(retyped((item, &children[0]))),
        DataType::Map(entries, sorted) => DataType::Map(retyped((entries, &children[0])), *sorted),
        _ => return Ok(change(make_array(data))?.to_data()),
    };
    Ok(data.into_builder().data_type(data_type).child_data(children).build()?)
}

/// Whether the type, or any inside it, passes the test.
pub fn holds(data_type: &DataType, test: &impl Fn(&DataType) -> bool) -> bool {
    test(data_type)
        || match data_type {
            DataType::Struct(members) => members.iter().any(|member| holds(member.data_type(), test)),
            DataType::List(inner) | DataType::Map(inner, _) => holds(inner.data_type(), test),
            _ => false,
        }
}
