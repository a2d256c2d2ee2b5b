//! Avro's binary encoding, read in place.

use apache_avro::{BigDecimal, Decimal};
use arrow::datatypes::DataType;
use landfall_core::record::text::excerpt;

use super::schema::{AvroSchema, Meaning, Record, Type};
use crate::decode::MAX_RECORD_BYTES;
use crate::decode::column::Column;
use crate::decode::fault::Fault;
use crate::decode::framing::zigzag;
use crate::decode::logical::{Logical, VARIABLE_DECIMAL};
use crate::decode::time::Epoch;

/// How many records, arrays and maps may enclose a value. Reading recurses.
const MAX_DEPTH: usize = 100;

/// What is left of a datum.
pub struct Datum<'a> {
    pub bytes: &'a [u8],
    depth: usize,
    /// How many more items and records it may hold. They can be empty, so the bytes do not bound them.
    allowance: usize,
}

pub enum Scalar<'a> {
    Null,
    Boolean(bool),
    Integer(i64, Option<Logical>),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8], Meaning),
}

#[cold]
pub fn mismatch(problem: impl std::fmt::Display) -> Fault {
    Fault::new(format_args!("the value does not match its Avro schema: {problem}"))
}

pub fn as_text(bytes: &[u8]) -> Result<&str, Fault> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| mismatch("a string is not valid UTF-8"))
}

impl<'a> Datum<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, depth: 0, allowance: (bytes.len() * 16 + (1 << 16)).min(MAX_RECORD_BYTES) }
    }

    pub fn finish(&self) -> Result<(), Fault> {
        if self.bytes.is_empty() {
            Ok(())
        } else {
            Err(mismatch(format_args!("{} bytes are left over", self.bytes.len())))
        }
    }

    #[inline(always)]
    pub fn long(&mut self) -> Result<i64, Fault> {
        zigzag(&mut self.bytes).ok_or_else(|| mismatch("it ends early, or a number is too long"))
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        self.bytes.split_off(..length).ok_or_else(|| mismatch("it ends early"))
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        self.take(N)?.try_into().map_err(mismatch)
    }

    /// Bytes behind their length.
    #[inline(always)]
    pub fn sized(&mut self) -> Result<&'a [u8], Fault> {
        let length = usize::try_from(self.long()?).map_err(|_| mismatch("a length is negative"))?;
        self.take(length)
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a str, Fault> {
        self.sized().and_then(as_text)
    }

    /// The branch of a union, or the symbol of an enum.
    #[inline(always)]
    pub fn choose<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, Fault> {
        let index = self.long()?;
        let choice = usize::try_from(index).ok().and_then(|index| choices.get(index));
        choice.ok_or_else(|| mismatch(format_args!("a union or an enum has no choice number {index}")))
    }

    /// Counts an item or a record.
    #[inline]
    pub fn spend(&mut self) -> Result<(), Fault> {
        self.allowance = self.allowance.checked_sub(1).ok_or_else(|| mismatch("it has too many empty items"))?;
        Ok(())
    }

    /// Lets `read` read what a record, an array or a map holds.
    #[inline]
    pub fn within<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.depth == MAX_DEPTH {
            return Err(Fault::new(format_args!("it nests more than {MAX_DEPTH} deep")));
        }
        self.spend()?;
        self.depth += 1;
        let outcome = read(self);
        self.depth -= 1;
        outcome
    }

    /// Calls `read` for each item of an array, or entry of a map.
    pub fn each(&mut self, mut read: impl FnMut(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        self.within(|datum| {
            loop {
                let count = datum.long()?;
                if count == 0 {
                    return Ok(());
                } else if count < 0 {
                    // The size of the block.
                    datum.long()?;
                }
                for _ in 0..count.unsigned_abs() {
                    datum.spend()?;
                    read(datum)?;
                }
            }
        })
    }

    /// Calls `read` for each entry of a map in the order of the keys. Of a key that repeats, the last counts, as in Java.
    pub fn entries(
        &mut self,
        schema: &AvroSchema,
        values: &Type,
        mut read: impl FnMut(&'a str, &mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (mut entries, allowance) = (Vec::new(), self.allowance);
        self.each(|datum| {
            entries.push((datum.text()?, datum.bytes));
            datum.skip(schema, values)
        })?;
        entries.reverse();
        entries.sort_by_key(|&(key, _)| key);
        entries.dedup_by_key(|&mut (key, _)| key);
        // Skipping has paid for the values.
        entries
            .into_iter()
            .try_for_each(|(key, bytes)| read(key, &mut Self { bytes, depth: self.depth + 1, allowance }))
    }

    pub fn skip(&mut self, schema: &AvroSchema, kind: &Type) -> Result<(), Fault> {
        match schema.definition(kind) {
            Type::Union(branches) => self.choose(branches).and_then(|branch| self.skip(schema, branch)),
            Type::Array(items) => self.each(|datum| datum.skip(schema, items)),
            Type::Map(values) => self.each(|datum| datum.sized().and_then(|_| datum.skip(schema, values))),
            Type::Record(record) => {
                self.within(|datum| record.fields.iter().try_for_each(|field| datum.skip(schema, &field.kind)))
            }
            scalar => self.scalar(scalar).map(drop),
        }
    }

    #[inline(always)]
    pub fn scalar<'s>(&mut self, kind: &'s Type) -> Result<Scalar<'s>, Fault>
    where
        'a: 's,
    {
        Ok(match *kind {
            Type::Null => Scalar::Null,
            Type::Boolean => match self.array()? {
                [byte @ (0 | 1)] => Scalar::Boolean(byte == 1),
                [byte] => return Err(mismatch(format_args!("{byte} is not a boolean"))),
            },
            Type::Int(logical) => {
                let number = i32::try_from(self.long()?).map_err(|_| mismatch("an int has more than 32 bits"))?;
                Scalar::Integer(number.into(), logical)
            }
            Type::Long(logical) => Scalar::Integer(self.long()?, logical),
            Type::Float => Scalar::Float(f32::from_le_bytes(self.array()?)),
            Type::Double => Scalar::Double(f64::from_le_bytes(self.array()?)),
            Type::String => Scalar::Text(self.text()?),
            Type::Bytes(meaning) => Scalar::Bytes(self.sized()?, meaning),
            Type::Fixed(_, size, meaning) => Scalar::Bytes(self.take(size)?, meaning),
            Type::Enum(_, ref symbols) => Scalar::Text(self.choose(symbols)?),
            _ => return Err(Fault::new(format_args!("it is a `{}`, and not one value", excerpt(kind.name())))),
        })
    }

    /// The record that [`is_variable_decimal`] knows.
    pub fn variable_decimal(&mut self) -> Result<Scalar<'a>, Fault> {
        let scale = self.long()?;
        Ok(Scalar::Bytes(self.sized()?, Meaning::Decimal { precision: u64::MAX, scale }))
    }
}

pub fn is_variable_decimal(record: &Record) -> bool {
    *record.full_name == *VARIABLE_DECIMAL
        && matches!(&record.fields[..], [scale, value] if matches!((&scale.kind, &value.kind), (Type::Int(_), Type::Bytes(_))))
}

impl Scalar<'_> {
    /// A numeric column gets a time in the unit `wanted`, or else as it was written.
    #[inline(always)]
    pub fn push(self, wanted: Option<Epoch>, column: &mut Column) -> Result<(), Fault> {
        match (self, column.data_type()) {
            (Self::Null, _) => column.push_null(),
            (Self::Boolean(value), _) => column.push_bool(value)?,
            (Self::Integer(count, Some(written)), _) => column.push_count(count, written, wanted)?,
            (Self::Integer(number, None), _) => column.push_integer(number)?,
            (Self::Float(value), _) => column.push_float(value, &DataType::Float32)?,
            (Self::Double(value), _) => column.push_float(value, &DataType::Float64)?,
            (Self::Text(text), DataType::Binary) => column.push_bytes(text.as_bytes())?,
            (Self::Text(text), _) => column.push_text(text)?,
            (Self::Bytes(bytes, Meaning::Opaque), _) => column.push_opaque(bytes)?,
            (Self::Bytes(bytes, Meaning::Decimal { scale, .. }), _) => column.push_unscaled(bytes, scale)?,
            (Self::Bytes(bytes, Meaning::BigDecimal), _) => column.push_decimal(&big_decimal(bytes)?)?,
            (Self::Bytes(bytes, Meaning::Uuid), _) => column.push_bytes(uuid(bytes)?.as_bytes())?,
        }
        Ok(())
    }
}

pub fn unscaled(bytes: &[u8], scale: i64) -> Result<BigDecimal, Fault> {
    Ok(BigDecimal::new(Decimal::new(bytes).map_err(mismatch)?.into(), scale))
}

/// Its bytes hold the unscaled number and the scale, encoded once more.
pub fn big_decimal(bytes: &[u8]) -> Result<BigDecimal, Fault> {
    let mut inner = Datum::new(bytes);
    unscaled(inner.sized()?, inner.long()?)
}

pub fn uuid(bytes: &[u8]) -> Result<String, Fault> {
    Ok(apache_avro::Uuid::from_slice(bytes).map_err(mismatch)?.to_string())
}
