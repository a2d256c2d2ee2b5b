//! How a stream's fields become a table's columns: by name, and without loss.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::{column_type, hive_type, max_chars, parse_column};

use super::Evolve;
use super::names::Naming;
use crate::hive::metastore::{Column, Table, TablePartition};

pub struct Mapping {
    /// The columns in the table's files, which leave out the partition keys.
    pub schema: SchemaRef,
    /// For each of them, the index of its field.
    sources: Vec<Option<usize>>,
    /// The fields that are neither a column nor a partition key.
    pub(super) unplaced: Vec<FieldRef>,
}

impl Mapping {
    /// Fails, with the reason, if a column cannot hold the field of its name.
    pub fn new(fields: &Schema, table: &Table) -> Result<Self> {
        let naming = Naming::of(&table.storage);
        let (mut columns, mut sources) = (Vec::new(), Vec::new());
        for column in &table.columns {
            let parsed = parse_column(&column.name, &column.hive_type).at(format_args!("column `{}`", column.name))?;
            let source = naming.field_of(&column.name, fields);
            if let Some(field) = source.map(|source| fields.field(source)) {
                check_fit(&naming.with_members_named(field), &parsed).or_else(|_| check_fit(field, &parsed))?;
                check_items(column, &parsed)?;
            }
            columns.push(parsed);
            sources.push(source);
        }
        let keys = table.partition_keys.iter().filter_map(|key| Naming::General.field_of(&key.name, fields));
        let placed: HashSet<usize> = keys.chain(sources.iter().flatten().copied()).collect();
        let unplaced = (0..).zip(fields.fields()).filter(|(index, _)| !placed.contains(index)).map(|(_, field)| field);
        let mapping = Self { schema: Arc::new(Schema::new(columns)), sources, unplaced: unplaced.cloned().collect() };
        if mapping.sources.iter().all(Option::is_none) {
            let leftovers = mapping.warning(Evolve::None).unwrap_or_default();
            return Err(Error::setup(format_args!("no field has the name of a column ({leftovers})")));
        }
        Ok(mapping)
    }

    /// Rows of the stream as rows of the table's files.
    pub fn arrange(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let column = |(column, source): (&FieldRef, &Option<usize>)| match source {
            Some(index) => cast(rows.column(*index), column.data_type()),
            None => Ok(new_null_array(column.data_type(), rows.num_rows())),
        };
        let columns: Vec<ArrayRef> =
            self.schema.fields().iter().zip(&self.sources).map(column).collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    pub(super) fn is_unfilled(&self, column: &str) -> bool {
        let mut columns = self.schema.fields().iter().zip(&self.sources);
        columns.any(|(own, source)| own.name().eq_ignore_ascii_case(column) && source.is_none())
    }

    /// Hive reads a partition's files by the partition's own columns, unless the table is full-ACID. One without any
    /// has the table's.
    pub fn check_partition(&self, table: &Table, partition: &TablePartition) -> Result<()> {
        let is_lost = |(index, column): &(usize, &Column)| {
            self.sources[*index].is_some() && partition.columns.get(*index) != Some(column)
        };
        match table.columns.iter().enumerate().find(is_lost) {
            Some((_, Column { name, hive_type })) if !partition.columns.is_empty() => Err(Error::setup(format_args!(
                "it lacks the table's column `{name} {hive_type}`, so Hive would not show those values. The table was \
                 altered without CASCADE; alter the partition likewise"
            ))),
            _ => Ok(()),
        }
    }

    /// Names the fields that have no column, and the columns that have no field.
    pub(super) fn warning(&self, evolve: Evolve) -> Option<String> {
        let dropped = self.unplaced.iter().filter(|_| evolve == Evolve::None);
        let unfilled = self.schema.fields().iter().zip(&self.sources).filter(|(_, source)| source.is_none());
        let remarks: [(&str, Vec<&str>); 2] = [
            ("fields without a column are dropped", dropped.map(|field| field.name().as_str()).collect()),
            ("columns without a field are null", unfilled.map(|(column, _)| column.name().as_str()).collect()),
        ];
        let remarks = remarks.iter().filter(|(_, names)| !names.is_empty());
        remarks
            .map(|(remark, names)| format!("{remark}: {}", names.join(", ")))
            .reduce(|first, second| format!("{first}; {second}"))
    }
}

/// A VARCHAR or CHAR column takes only a field that is `limited` to its length, or less, before it is written.
pub fn check_lengths(
    table: &Table,
    fields: &Schema,
    limited: impl Fn(&Field) -> Option<usize>,
    remedy: &str,
) -> Result<()> {
    for Column { name, hive_type } in table.columns.iter().chain(&table.partition_keys) {
        let Some(room) = max_chars(&parse_column(name, hive_type)?) else { continue };
        let field = Naming::of(&table.storage).field_of(name, fields).map(|index| fields.field(index));
        if field.is_some_and(|field| limited(field).is_none_or(|limit| limit > room)) {
            return Err(Error::setup(format_args!(
                "Hive would cut long values of `{name} {hive_type}` short. {remedy}"
            )));
        }
    }
    Ok(())
}

/// A struct's member keeps its length in a field's type, but the items of an array or a map have none to compare.
fn check_items(Column { name, hive_type }: &Column, parsed: &Field) -> Result<()> {
    let lengths = |hive_type: &str| hive_type.to_lowercase().matches("char(").count();
    if lengths(hive_type) > lengths(&column_type(parsed)) {
        return Err(Error::setup(format_args!(
            "Hive would cut long values in `{name} {hive_type}` short; make the column {}",
            column_type(parsed)
        )));
    }
    Ok(())
}

/// A field fits a column that can hold each of its values exactly.
pub fn check_fit(field: &Field, column: &Field) -> Result<()> {
    use DataType::{Binary, Decimal128, Float32, Float64, Int8, Int16, Int32, Int64, Utf8};
    let digits = |data_type: &DataType| match *data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((precision as i8 - scale, scale)),
        _ => None,
    };
    let fits = match (field.data_type(), column.data_type()) {
        (Int8, Int16)
        | (Int8 | Int16, Int32 | Float32)
        | (Int8 | Int16 | Int32, Int64 | Float64)
        | (Float32, Float64)
        | (Utf8, Binary) => true,
        (from, to @ Decimal128(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        (from, to) => hive_type(from).eq_ignore_ascii_case(&hive_type(to)),
    };
    let (name, from, to) = (field.name(), hive_type(field.data_type()), column_type(column));
    fits.then_some(()).ok_or_else(|| {
        Error::setup(format_args!("the field `{name}` is {from}, which its {to} column cannot always hold; write \"CAST({name} AS {to}) AS {name}\" in `fields`"))
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, Int32Array, StringArray};
    use arrow::datatypes::Int64Type;
    use landfall_core::record::schema::parse_columns;

    use super::*;

    fn map(fields: &str, columns: &str) -> Result<Mapping> {
        let list = |list: &str| {
            parse_columns(list).unwrap().fields().iter().map(|field| Naming::General.column_for(field)).collect()
        };
        let table = Table { columns: list(columns), partition_keys: list("day STRING"), ..Table::default() };
        Mapping::new(&parse_columns(fields).unwrap(), &table)
    }

    #[test]
    fn fields_go_by_name_and_the_rest_is_named() {
        let mapping = map("Extra STRING, ID INT, Day STRING", "other INT, id BIGINT").unwrap();
        let text: ArrayRef = Arc::new(StringArray::from(vec!["x"]));
        let rows = [("Extra", text.clone()), ("ID", Arc::new(Int32Array::from(vec![7]))), ("Day", text)];
        let arranged = mapping.arrange(&RecordBatch::try_from_iter(rows).unwrap()).unwrap();
        assert_eq!((arranged.column(0).null_count(), arranged.column(1).as_primitive::<Int64Type>().value(0)), (1, 7));
        let unfilled = "columns without a field are null: other";
        assert_eq!(mapping.warning(Evolve::AddColumns).unwrap(), unfilled);
        assert_eq!(
            mapping.warning(Evolve::None).unwrap(),
            format!("fields without a column are dropped: Extra; {unfilled}")
        );
    }

    #[test]
    fn a_name_that_an_earlier_version_gave_a_column_still_finds_its_field() {
        let columns = vec![Column { name: "a.b".into(), hive_type: "struct<c.d:int>".into() }];
        let fields = parse_columns("`a.b` STRUCT<`c.d`: INT>").unwrap();
        assert_eq!(Mapping::new(&fields, &Table { columns, ..Table::default() }).unwrap().sources, [Some(0)]);
    }

    #[test]
    fn nested_text_is_never_cut() {
        let fits = |field: &str, hive_type: &str| {
            let table =
                Table { columns: vec![Column { name: "x".into(), hive_type: hive_type.into() }], ..Table::default() };
            Mapping::new(&parse_columns(&format!("x {field}")).unwrap(), &table).is_ok()
        };
        let short = "array<struct<a:varchar(3)>>";
        assert!(fits(short, short) && !fits("array<struct<a:string>>", short));
        for cutting in ["array<varchar(3)>", "map<char(1),int>", "struct<a:map<int,varchar(3)>>"] {
            assert!(!fits(cutting, cutting), "{cutting}");
        }
    }

    #[test]
    fn a_short_column_takes_only_a_field_that_is_as_short() {
        let columns = vec![Column { name: "x".into(), hive_type: "varchar(3)".into() }];
        let table = Table { columns, ..Table::default() };
        let fits = |fields: &str| check_lengths(&table, &parse_columns(fields).unwrap(), max_chars, "").is_ok();
        assert_eq!(["X STRING", "x VARCHAR(4)", "x VARCHAR(3)", "y STRING"].map(fits), [false, false, true, true]);
    }

    #[test]
    fn a_column_that_could_lose_a_value_is_refused() {
        for (field, column) in [
            ("BIGINT", "INT"),
            ("INT", "FLOAT"),
            ("DECIMAL(5,2)", "DECIMAL(5,1)"),
            ("STRUCT<a:INT,b:INT>", "STRUCT<a:INT>"),
        ] {
            let error = map(&format!("x {field}"), &format!("x {column}")).err().unwrap().to_string();
            assert!(error.contains("cannot always hold"), "{error}");
        }
    }
}
