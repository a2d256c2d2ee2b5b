//! The partition of each row.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use landfall_core::error::{Error, Result};

use crate::iceberg::spec::{Literal, Metadata, Primitive, Transform};

type Values<'a> = Box<dyn Fn(usize) -> Option<Literal<'a>> + 'a>;

pub struct Router {
    pub spec_id: i32,
    /// For each partition field that can have a value: the type of its source, and the source's index at each level.
    fields: Vec<Option<(Transform, Primitive, Vec<usize>)>>,
}

impl Router {
    /// By the table's current schema and spec.
    pub fn new(table: &Metadata) -> Result<Self> {
        let (partitioning, scalars) = (table.partitioning(table.default_spec_id)?, table.schema().scalars());
        let fields = partitioning.spec.fields.iter().zip(&partitioning.fields).map(|(field, &(transform, _))| {
            if transform == Transform::Void {
                return Ok(None);
            }
            let source = scalars.iter().find(|(.., source)| source.id == field.source_id);
            let source = source.and_then(|(_, path, source)| Some((transform, source.primitive()?, path.clone())));
            source
                .map(Some)
                .ok_or_else(|| Error::setup(format_args!("the partition field `{}` has no column", field.name)))
        });
        Ok(Self { spec_id: table.default_spec_id, fields: fields.collect::<Result<_>>()? })
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(Option::is_none)
    }

    /// For each partition field, what gives a row's value. `columns` are the table's.
    pub fn values<'a>(&self, columns: &'a [ArrayRef]) -> Vec<Values<'a>> {
        let values = |field: &Option<(Transform, Primitive, Vec<usize>)>| -> Values<'a> {
            let Some((transform, kind, path)) = field.clone() else { return Box::new(|_| None) };
            let mut source = &columns[path[0]];
            let mut nulls = source.nulls().cloned();
            for &member in &path[1..] {
                source = source.as_struct().column(member);
                nulls = NullBuffer::union(nulls.as_ref(), source.nulls());
            }
            let literal = literals(source, kind);
            Box::new(move |row| {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    None
                } else {
                    transform.apply(literal(row)?, kind)
                }
            })
        };
        self.fields.iter().map(values).collect()
    }
}

fn literals(values: &ArrayRef, kind: Primitive) -> Values<'_> {
    fn each<'a, A: 'a>(array: &'a A, literal: impl Fn(&'a A, usize) -> Literal<'a> + 'a) -> Values<'a> {
        Box::new(move |row| Some(literal(array, row)))
    }
    fn numbers<T: ArrowPrimitiveType<Native: Into<i128>>>(values: &ArrayRef) -> Values<'_> {
        each(values.as_primitive::<T>(), |numbers, row| Literal::Number(numbers.value(row).into()))
    }
    match kind {
        Primitive::Boolean => each(values.as_boolean(), |flags, row| Literal::Number(flags.value(row).into())),
        Primitive::Int => numbers::<Int32Type>(values),
        Primitive::Long => numbers::<Int64Type>(values),
        Primitive::Decimal(..) => numbers::<Decimal128Type>(values),
        Primitive::Date => numbers::<Date32Type>(values),
        Primitive::Time => numbers::<Time64MicrosecondType>(values),
        Primitive::Timestamp | Primitive::Timestamptz => numbers::<TimestampMicrosecondType>(values),
        Primitive::Float => {
            each(values.as_primitive::<Float32Type>(), |floats, row| Literal::float(floats.value(row).into()))
        }
        Primitive::Double => {
            each(values.as_primitive::<Float64Type>(), |floats, row| Literal::float(floats.value(row)))
        }
        Primitive::String => {
            each(values.as_string::<i32>(), |texts, row| Literal::Bytes(texts.value(row).as_bytes().into()))
        }
        Primitive::Binary => each(values.as_binary::<i32>(), |bytes, row| Literal::Bytes(bytes.value(row).into())),
        Primitive::Uuid | Primitive::Fixed(_) => {
            each(values.as_fixed_size_binary(), |bytes, row| Literal::Bytes(bytes.value(row).into()))
        }
    }
}
