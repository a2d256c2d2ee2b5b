//! Avro schemas, and the Hive types that match them.

use std::collections::HashMap;

use apache_avro::schema::{Name, RecordField, RecordSchema, ResolvedSchema};
use apache_avro::{Error as AvroError, Schema};
use arrow::datatypes::{DataType, Field, Fields};
use landfall_core::record::schema::{MAX_NESTING, TIMESTAMP, map_of};

use super::connect::annotate;
use crate::decode::fault::Fault;
use crate::decode::table::distinct;

/// The schema of a record, with every type that it names.
pub struct AvroSchema {
    pub root: Schema,
    pub names: HashMap<Name, Schema>,
}

impl AvroSchema {
    /// `references` define the types that `text` only names.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, Fault> {
        let parse = || -> Result<_, AvroError> {
            let references = references.iter().map(|text| annotate(text));
            let text = annotate(text.trim_start_matches('\u{feff}'));
            let (mut root, others) = Schema::parse_str_with_list(&text, references)?;
            root.denormalize(&others)?;
            let resolved = ResolvedSchema::new(&root)?;
            let names = resolved.get_names().iter().map(|(name, &schema)| (name.clone(), schema.clone())).collect();
            Ok(Self { root, names })
        };
        let schema = parse().map_err(|error| Fault::new(format_args!("it is not an Avro schema: {error}")))?;
        if schema.fields().is_empty() { Err(Fault::new("it is not a record with fields")) } else { Ok(schema) }
    }

    pub fn record(&self) -> Option<&RecordSchema> {
        as_record(&self.root)
    }

    fn fields(&self) -> &[RecordField] {
        self.record().map_or(&[], |record| &record.fields)
    }

    pub fn field_names(&self) -> Vec<&str> {
        self.fields().iter().map(|field| field.name.as_str()).collect()
    }

    /// What a part of this schema may be, apart from null, with names looked up.
    pub fn branches<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = &'a Schema> {
        let all = if let Schema::Union(union) = schema { union.variants() } else { std::slice::from_ref(schema) };
        all.iter().filter(|branch| !matches!(branch, Schema::Null)).map(|branch| self.definition(branch))
    }

    /// The branches that are records.
    pub fn records<'a>(&'a self, schema: &'a Schema) -> Vec<&'a RecordSchema> {
        self.branches(schema).filter_map(as_record).collect()
    }

    pub fn definition<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        match schema {
            Schema::Ref { name } => self.names.get(name).unwrap_or(schema),
            _ => schema,
        }
    }

    pub fn columns(&self) -> Result<Fields, Fault> {
        self.members(self.fields(), 0)
    }

    fn members(&self, fields: &[RecordField], depth: usize) -> Result<Fields, Fault> {
        let members = fields.iter().map(|field| {
            let data_type = self.data_type(&field.schema, depth).map_err(|fault| fault.under(&field.name))?;
            Ok(Field::new(&field.name, data_type, true))
        });
        distinct(members.collect::<Result<_, Fault>>()?)
    }

    /// A union of several scalars is a STRING, which takes them all. One of several records is a STRUCT with a member
    /// for each.
    fn data_type(&self, schema: &Schema, depth: usize) -> Result<DataType, Fault> {
        if depth > MAX_NESTING {
            return Err(Fault::new(format_args!("it holds itself, or nests more than {MAX_NESTING} deep")));
        }
        let records = self.records(schema);
        if records.len() > 1 && records.len() == self.branches(schema).count() {
            let members = records.iter().map(|record| {
                let name = record.name.name();
                let fields = self.members(&record.fields, depth + 2).map_err(|fault| fault.under(name))?;
                Ok(Field::new_struct(name, fields, true))
            });
            return distinct(members.collect::<Result<_, Fault>>()?).map(DataType::Struct);
        }
        let types = self.branches(schema).map(|branch| self.branch_type(branch, depth));
        match &types.collect::<Result<Vec<_>, _>>()?[..] {
            [only] => Ok(only.clone()),
            [DataType::Int32, DataType::Int64] | [DataType::Int64, DataType::Int32] => Ok(DataType::Int64),
            [DataType::Float32, DataType::Float64] | [DataType::Float64, DataType::Float32] => Ok(DataType::Float64),
            several if several.iter().any(DataType::is_nested) => Err(Fault::new("no one type fits its union")),
            _ => Ok(DataType::Utf8),
        }
    }

    fn branch_type(&self, schema: &Schema, depth: usize) -> Result<DataType, Fault> {
        Ok(match schema {
            Schema::Boolean => DataType::Boolean,
            Schema::Int | Schema::TimeMillis => DataType::Int32,
            Schema::Long | Schema::TimeMicros => DataType::Int64,
            Schema::Float => DataType::Float32,
            Schema::Double => DataType::Float64,
            Schema::Bytes | Schema::Fixed(_) | Schema::Duration(_) => DataType::Binary,
            Schema::Decimal(decimal) if decimal.precision.get() <= 38 => {
                DataType::Decimal128(decimal.precision.get() as u8, decimal.scale as i8)
            }
            Schema::Date => DataType::Date32,
            Schema::TimestampMillis
            | Schema::TimestampMicros
            | Schema::TimestampNanos
            | Schema::LocalTimestampMillis
            | Schema::LocalTimestampMicros
            | Schema::LocalTimestampNanos => TIMESTAMP,
            Schema::Array(array) => DataType::new_list(self.data_type(&array.items, depth + 1)?, true),
            Schema::Map(map) => map_of(DataType::Utf8, self.data_type(&map.types, depth + 1)?),
            Schema::Record(record) => DataType::Struct(self.members(&record.fields, depth + 1)?),
            // Strings, enums, UUIDs, and decimals that are too wide for Hive.
            _ => DataType::Utf8,
        })
    }
}

fn as_record(schema: &Schema) -> Option<&RecordSchema> {
    if let Schema::Record(record) = schema { Some(record) } else { None }
}
