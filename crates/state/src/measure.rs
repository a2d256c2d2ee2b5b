//! The functions of `compute`. A row's term, a partial result and a total are all a [`Value`], and merge alike.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, new_null_array,
};
use arrow::compute::{cast, is_not_null, is_null, nullif};
use arrow::datatypes::DataType::{self, Decimal128, Float64, Int64};
use arrow::datatypes::Field;
use landfall_core::error::{Error, Result, suggest};
use landfall_core::record::schema::hive_type;

use crate::keys::Keys;
use crate::sketch;
use crate::wire::{Reader, Write, damaged, hash};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    /// Nothing but nulls so far.
    #[default]
    Null,
    Whole(i128),
    /// A sum, and of how many.
    Real(f64, u64),
    /// The least or the greatest as a key, or a sketch.
    Bytes(Cow<'a, [u8]>),
    /// A sum that has left its range, and stays out of it.
    Overflow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Function {
    Count,
    Sum,
    Min,
    Max,
    Avg,
    Distinct,
}

const FUNCTIONS: [(&str, Function); 6] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("min", Function::Min),
    ("max", Function::Max),
    ("avg", Function::Avg),
    ("approx_count_distinct", Function::Distinct),
];

pub struct Measure {
    function: Function,
    pub output: DataType,
    /// For the functions that compare their argument.
    keys: Option<Keys>,
}

impl Measure {
    pub fn plan(name: &str, argument: &DataType) -> Result<Self> {
        let Some(&(_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name) else {
            let advice = suggest(name, FUNCTIONS.map(|(known, _)| known));
            return Err(Error::setup(format_args!("there is no aggregate function `{name}`; {advice}")));
        };
        let output = match (function, argument) {
            (Function::Count | Function::Distinct, _) => Int64,
            (Function::Min | Function::Max, _) => argument.clone(),
            (_, other) if !other.is_numeric() => {
                let found = hive_type(other).to_uppercase();
                return Err(Error::setup(format_args!(
                    "`{name}` takes a number, but this is of type {found}; CAST it"
                )));
            }
            (Function::Sum, Decimal128(_, scale)) => Decimal128(38, *scale),
            (Function::Sum, other) if other.is_integer() => Int64,
            _ => Float64,
        };
        let compares = matches!(function, Function::Min | Function::Max | Function::Distinct);
        let keys = || Keys::check(argument).and_then(|()| Keys::new(vec![Field::new("", argument.clone(), true)]));
        Ok(Self { function, output, keys: compares.then(keys).transpose()? })
    }

    pub fn is_count(&self) -> bool {
        self.function == Function::Count
    }

    pub fn is_counter(&self) -> bool {
        matches!(self.function, Function::Count | Function::Sum) && self.output == Int64
    }

    /// What each row adds, as a column for [`Terms`].
    pub fn terms(&self, argument: &ArrayRef) -> Result<ArrayRef> {
        let Some(keys) = &self.keys else {
            return Ok(match self.function {
                Function::Count => Arc::new(is_not_null(argument)?),
                _ => cast(argument, &self.output)?,
            });
        };
        let mut bytes = keys.encode(std::slice::from_ref(argument), argument.len())?;
        if self.function == Function::Distinct {
            bytes = BinaryArray::from_iter_values(bytes.iter().flatten().map(|key| hash(key).to_be_bytes()));
        }
        Ok(nullif(&bytes, &is_null(argument)?)?)
    }

    pub fn merge(&self, total: &mut Value<'static>, term: &Value<'_>) {
        match (&mut *total, term) {
            (_, Value::Null) => {}
            (Value::Null, term) => *total = term.to_owned(),
            (Value::Whole(sum), Value::Whole(more)) => {
                *total = sum.checked_add(*more).map_or(Value::Overflow, Value::Whole)
            }
            (Value::Real(sum, count), Value::Real(more, others)) => (*sum, *count) = (*sum + more, *count + others),
            (Value::Bytes(known), Value::Bytes(other)) => match self.function {
                Function::Distinct => sketch::merge(known.to_mut(), other),
                Function::Min if **known <= **other => {}
                Function::Max if **known >= **other => {}
                _ => (**other).clone_into(known.to_mut()),
            },
            _ => *total = Value::Overflow,
        }
    }

    /// No more of a total than its result needs.
    pub fn write_result(&self, total: &Value<'_>, out: &mut Vec<u8>) {
        match self.function {
            Function::Distinct => Value::Whole(count(total).into()).write(out),
            _ => total.write(out),
        }
    }

    /// The results of these totals. A sum that does not fit its type is null.
    pub fn column<'a>(&self, totals: impl Iterator<Item = &'a Value<'a>>) -> Result<ArrayRef> {
        let whole = |total: &Value<'_>| if let Value::Whole(sum) = total { Some(*sum) } else { None };
        Ok(match (self.function, &self.output, &self.keys) {
            (Function::Count | Function::Distinct, ..) => Arc::new(Int64Array::from_iter_values(totals.map(count))),
            (_, output, Some(keys)) => {
                let null = keys.encode(&[new_null_array(output, 1)], 1)?;
                keys.decode(totals.map(|total| if let Value::Bytes(key) = total { key } else { null.value(0) }))?
                    .remove(0)
            }
            (_, Int64, _) => Arc::new(Int64Array::from_iter(totals.map(|total| i64::try_from(whole(total)?).ok()))),
            (_, output @ Decimal128(..), _) => Arc::new(
                Decimal128Array::from_iter(totals.map(whole))
                    .null_if_overflow_precision(38)
                    .with_data_type(output.clone()),
            ),
            (function, ..) => Arc::new(Float64Array::from_iter(totals.map(|total| match *total {
                Value::Real(sum, count) => Some(if function == Function::Avg { sum / count as f64 } else { sum }),
                _ => None,
            }))),
        })
    }
}

fn count(total: &Value<'_>) -> i64 {
    match total {
        Value::Whole(count) => *count as i64,
        Value::Bytes(sketch) => sketch::estimate(sketch) as i64,
        _ => 0,
    }
}

/// A column that [`Measure::terms`] made.
pub enum Terms<'a> {
    /// Whether each row counts.
    Present(&'a BooleanArray),
    Whole(&'a Int64Array),
    Decimal(&'a Decimal128Array),
    Real(&'a Float64Array),
    Bytes(&'a BinaryArray),
}

impl<'a> Terms<'a> {
    pub fn of(column: &'a ArrayRef) -> Self {
        match column.data_type() {
            DataType::Boolean => Self::Present(column.as_boolean()),
            Int64 => Self::Whole(column.as_primitive()),
            Decimal128(..) => Self::Decimal(column.as_primitive()),
            Float64 => Self::Real(column.as_primitive()),
            _ => Self::Bytes(column.as_binary()),
        }
    }

    pub fn get(&self, row: usize) -> Value<'a> {
        match *self {
            Self::Present(terms) => Value::Whole(terms.value(row).into()),
            Self::Whole(terms) if terms.is_valid(row) => Value::Whole(terms.value(row).into()),
            Self::Decimal(terms) if terms.is_valid(row) => Value::Whole(terms.value(row)),
            Self::Real(terms) if terms.is_valid(row) => Value::Real(terms.value(row), 1),
            Self::Bytes(terms) if terms.is_valid(row) => Value::Bytes(terms.value(row).into()),
            _ => Value::Null,
        }
    }
}

impl<'a> Value<'a> {
    pub fn to_owned(&self) -> Value<'static> {
        self.with_bytes(|bytes| bytes.to_vec().into())
    }

    pub fn borrowed(&self) -> Value<'_> {
        self.with_bytes(Cow::Borrowed)
    }

    fn with_bytes<'s, 'b>(&'s self, hold: impl FnOnce(&'s [u8]) -> Cow<'b, [u8]>) -> Value<'b> {
        match self {
            Self::Null => Value::Null,
            Self::Whole(sum) => Value::Whole(*sum),
            Self::Real(sum, count) => Value::Real(*sum, *count),
            Self::Bytes(bytes) => Value::Bytes(hold(bytes)),
            Self::Overflow => Value::Overflow,
        }
    }

    pub fn memory_size(&self) -> usize {
        size_of::<Self>() + if let Self::Bytes(Cow::Owned(bytes)) = self { bytes.capacity() } else { 0 }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(0),
            Self::Whole(sum) => {
                out.push(1);
                out.number(*sum);
            }
            Self::Real(sum, count) => {
                out.push(2);
                out.number(sum.to_bits());
                out.number(*count);
            }
            Self::Bytes(bytes) => {
                out.push(3);
                out.bytes(bytes);
            }
            Self::Overflow => out.push(4),
        }
    }

    pub fn read(reader: &mut Reader<'a>) -> Result<Self> {
        Ok(match reader.byte()? {
            0 => Self::Null,
            1 => Self::Whole(reader.number()?),
            2 => Self::Real(f64::from_bits(reader.number()?), reader.number()?),
            3 => Self::Bytes(reader.bytes()?.into()),
            4 => Self::Overflow,
            _ => return Err(damaged()),
        })
    }
}
