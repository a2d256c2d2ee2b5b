//! The columns that a table needs for a stream's fields. Each new one gets an id that was never used.

use arrow::datatypes::{DataType, FieldRef, Schema};
use landfall_core::error::{Error, Result};
use landfall_core::record::schema::{TIMESTAMP, children, hive_type};

use super::mapping::{FormerNames, nesting_of};
use crate::iceberg::spec::{self, Field, Metadata, Nesting, Primitive, Type};

/// The next schema, unless the table's own has a place for everything. A column that cannot hold its field, and cannot be
/// widened to, stays as it is.
pub fn evolved(table: &Metadata, fields: &Schema) -> Result<Option<spec::Schema>> {
    let (mut schema, mut last_id) = (table.schema().clone(), table.last_column_id);
    grow(&FormerNames::new(&table.older_schemas()), &mut schema.fields, fields.fields(), &mut last_id)?;
    let schema_id = table.schemas.iter().map(|schema| schema.schema_id).max().unwrap_or(0) + 1;
    Ok((schema != *table.schema()).then_some(spec::Schema { schema_id, ..schema }))
}

fn grow(names: &FormerNames, columns: &mut Vec<Field>, fields: &[FieldRef], last_id: &mut i32) -> Result<()> {
    let indices = names.find(columns, fields);
    for (column, index) in columns.iter_mut().zip(&indices) {
        index.map_or(Ok(()), |index| widen(names, &mut column.kind, fields[index].data_type(), last_id))?;
    }
    let unplaced = (0..fields.len()).filter(|&index| !indices.contains(&Some(index)));
    columns.extend(new_fields(&Vec::from_iter(unplaced.map(|index| fields[index].clone())), last_id)?);
    Ok(())
}

fn widen(names: &FormerNames, column: &mut Type, field: &DataType, last_id: &mut i32) -> Result<()> {
    match (column, field) {
        (Type::Primitive(kind @ Primitive::Int), DataType::Int64) => *kind = Primitive::Long,
        (Type::Primitive(kind @ Primitive::Float), DataType::Float64 | DataType::Int32) => *kind = Primitive::Double,
        (Type::Primitive(Primitive::Decimal(precision, scale)), &DataType::Decimal128(digits, own_scale))
            if own_scale <= *scale =>
        {
            *precision = (digits + (*scale - own_scale) as u8).clamp(*precision, 38);
        }
        (Type::Nested(Nesting::Struct, members), DataType::Struct(fields)) => grow(names, members, fields, last_id)?,
        // A map's key may not change.
        (Type::Nested(nesting, inner), _) if nesting_of(field) == Some(*nesting) => {
            if let Some((item, own)) = inner.last_mut().zip(children(field).last()) {
                widen(names, &mut item.kind, own.data_type(), last_id)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// All are optional. As in Java, they are numbered before any that lie within them.
pub fn new_fields(fields: &[FieldRef], last_id: &mut i32) -> Result<Vec<Field>> {
    let first = *last_id + 1;
    *last_id += fields.len() as i32;
    (first..)
        .zip(fields)
        .map(|(id, field)| Ok(Field::new(id, field.name(), false, new_type(field, last_id)?)))
        .collect()
}

fn new_type(field: &FieldRef, last_id: &mut i32) -> Result<Type> {
    let (data_type, unfit) = (field.data_type(), || {
        let (name, kind) = (field.name(), hive_type(field.data_type()));
        Error::setup(format_args!(
            "there can be no column `{name}`: Iceberg has no {kind}. Leave the field out, with `fields`"
        ))
    });
    if let Some(nesting) = nesting_of(data_type) {
        let mut inner = new_fields(children(data_type), last_id)?;
        match (nesting, &mut inner[..]) {
            (_, []) => return Err(unfit()),
            (Nesting::List, [element]) => element.name = "element".to_owned(),
            (Nesting::Map, [key, value]) => {
                (key.name, key.required, value.name) = ("key".to_owned(), true, "value".to_owned())
            }
            _ => {}
        }
        return Ok(Type::Nested(nesting, inner));
    }
    Ok(Type::Primitive(match *data_type {
        DataType::Boolean => Primitive::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::Int32 => Primitive::Int,
        DataType::Int64 => Primitive::Long,
        DataType::Float32 => Primitive::Float,
        DataType::Float64 => Primitive::Double,
        DataType::Decimal128(precision, scale) => Primitive::Decimal(precision, scale),
        DataType::Date32 => Primitive::Date,
        TIMESTAMP => Primitive::Timestamp,
        DataType::Utf8 => Primitive::String,
        DataType::Binary => Primitive::Binary,
        _ => return Err(unfit()),
    }))
}

#[cfg(test)]
mod tests {
    use landfall_core::record::schema::parse_columns;

    use super::*;

    #[test]
    fn a_table_grows_by_new_ids_and_never_shrinks() {
        let old = parse_columns("a INT, d DECIMAL(5,2), m MAP<INT, STRUCT<x: FLOAT>>, big BIGINT").unwrap();
        let schema = spec::Schema::new(new_fields(old.fields(), &mut 0).unwrap());
        let mut table = Metadata::new("u".into(), "l".into(), schema, Default::default(), 0);
        // The ids 8 and 9 were those of dropped columns.
        table.last_column_id = 9;
        assert_eq!(evolved(&table, &old).unwrap(), None);
        let new = "n DATE, A BIGINT, d DECIMAL(5,1), m MAP<INT, STRUCT<y: STRING, x: DOUBLE>>, big INT";
        let new = evolved(&table, &parse_columns(new).unwrap()).unwrap().unwrap();
        let all = Vec::from_iter(new.walk().iter().map(|field| format!("{} {} {}", field.id, field.name, field.kind)));
        let wanted =
            "1 a long|2 d decimal(6, 2)|3 m map|5 key int|6 value struct|7 x double|10 y string|4 big long|11 n date";
        assert_eq!((new.schema_id, all.join("|").as_str()), (1, wanted));
    }
}
