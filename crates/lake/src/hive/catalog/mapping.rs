//! How a stream's fields become a table's columns: by name, and without loss.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::{column_type, max_chars, parse_column};
use landfall_formats::encode::hive_serde::OPEN_CSV;
use landfall_formats::file::FileFormat;

use super::Evolve;
use super::evolve::{is_grown, limits_items, longer_varchar};
use super::fit::{Leftovers, Source, arrange, unplaced};
use super::names::Naming;
use crate::hive::metastore::{Column, Table, TablePartition};

pub struct Mapping {
    /// The columns in the table's files, which leave out the partition keys.
    pub schema: SchemaRef,
    /// The same, as the metastore spells them.
    pub(super) columns: Vec<Column>,
    /// For each of them.
    sources: Vec<Option<Source>>,
    leftovers: Leftovers,
}

impl Mapping {
    /// Fails, with the reason, if a column cannot hold the field of its name.
    pub fn new(fields: &Schema, table: &Table) -> Result<Self> {
        let naming = Naming::of(&table.storage);
        let indices = naming.fields_of(&table.columns, fields);
        let (mut columns, mut sources, mut leftovers) = (Vec::new(), Vec::new(), Leftovers::default());
        for (column, index) in table.columns.iter().zip(&indices) {
            let mut parsed =
                parse_column(&column.name, &column.hive_type).at(format_args!("column `{}`", column.name))?;
            // That SerDe reads every column as a STRING, which holds any number or time as it is spelled.
            if let Some(own) = index.map(|index| fields.field(index).data_type())
                && table.storage.serde == OPEN_CSV
                && !own.is_nested()
                && *own != DataType::Binary
            {
                parsed = Field::new(&column.name, own.clone(), true);
            }
            sources.push(index.map(|index| leftovers.fit(naming, index, fields.field(index), &parsed)).transpose()?);
            match index {
                Some(_) => check_items(column, &parsed)?,
                None => leftovers.unfilled.push(column.name.clone()),
            }
            columns.push(parsed);
        }
        let placed = indices.into_iter().chain(Naming::General.fields_of(&table.partition_keys, fields)).flatten();
        leftovers.dropped.extend(unplaced(fields.fields(), placed).map(|field| field.name().clone()));
        let mapping =
            Self { schema: Arc::new(Schema::new(columns)), columns: table.columns.clone(), sources, leftovers };
        if mapping.sources.iter().all(Option::is_none) {
            let leftovers = mapping.warning().unwrap_or_default();
            return Err(Error::setup(format_args!("no field has the name of a column ({leftovers})")));
        }
        Ok(mapping)
    }

    /// Rows of the stream as rows of the table's files.
    pub fn arrange(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = arrange(rows.columns(), rows.num_rows(), self.schema.fields(), &self.sources)?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    /// The index of the field that fills a column.
    pub fn field_of(&self, column: usize) -> Option<usize> {
        self.sources[column].as_ref().map(|source| source.index)
    }

    /// Whether `format`, as it is written into the table, can hold any row of these columns.
    pub fn check_format(&self, format: &FileFormat) -> Result<()> {
        format.validate(&self.schema, false)?;
        format.serde().map_or(Ok(()), |serde| serde.check(&self.schema, &|column| self.sources[column].is_some()))
    }

    /// Those of the `wanted` rows of the stream that the table's SerDe cannot hold, each with the reason.
    pub fn faults(
        &self,
        format: &FileFormat,
        rows: &RecordBatch,
        wanted: impl Iterator<Item = usize>,
    ) -> Result<BTreeMap<usize, String>> {
        let Some(serde) = format.serde().filter(|serde| !serde.holds_every_row(&self.schema)) else {
            return Ok(BTreeMap::new());
        };
        let (encode, mut line) = (serde.encoder(&self.arrange(rows)?)?, Vec::new());
        let fault = |row| {
            line.clear();
            Some((row, encode(row, &mut line).err()?))
        };
        Ok(wanted.filter_map(fault).collect())
    }

    pub(super) fn is_unfilled(&self, column: &str) -> bool {
        let mut columns = self.schema.fields().iter().zip(&self.sources);
        columns.any(|(own, source)| own.name().eq_ignore_ascii_case(column) && source.is_none())
    }

    /// Hive reads a partition's files by the partition's own columns, unless the table is full-ACID. One without any
    /// has the table's. Another writer may have widened them since `table` was read.
    pub fn check_partition(&self, table: &Table, partition: &TablePartition) -> Result<()> {
        let is_lost = |(index, column): &(usize, &Column)| {
            self.sources[*index].is_some()
                && !partition.columns.get(*index).is_some_and(|own| is_grown(&table.storage, column, own))
        };
        match table.columns.iter().enumerate().find(is_lost) {
            Some((_, Column { name, hive_type })) if !partition.columns.is_empty() => Err(Error::setup(format_args!(
                "it lacks the table's column `{name} {hive_type}`, so Hive would not show those values. The table was \
                 altered without CASCADE; alter the partition likewise"
            ))),
            _ => Ok(()),
        }
    }

    /// Names the fields and members that have no column, and the columns and members that have no field.
    pub(super) fn warning(&self) -> Option<String> {
        let remarks = [
            ("fields without a column are dropped", &self.leftovers.dropped),
            ("columns without a field are null", &self.leftovers.unfilled),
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
    evolve: Evolve,
    remedy: &str,
) -> Result<()> {
    let columns = table.columns.iter().map(|column| (column, evolve == Evolve::AddColumns));
    for (Column { name, hive_type }, can_grow) in columns.chain(table.partition_keys.iter().map(|key| (key, false))) {
        let column = parse_column(name, hive_type)?;
        let Some(room) = max_chars(&column) else { continue };
        let Some(index) = Naming::of(&table.storage).field_of(name, fields) else { continue };
        let room = longer_varchar(&column, fields.field(index)).filter(|_| can_grow).unwrap_or(room);
        if limited(fields.field(index)).is_none_or(|limit| limit > room) {
            return Err(Error::setup(format_args!(
                "Hive would cut long values of `{name} {hive_type}` short. {remedy}"
            )));
        }
    }
    Ok(())
}

/// A struct's member keeps its length in a field's type, but the items of an array or a map have none to compare.
fn check_items(column @ Column { name, hive_type }: &Column, parsed: &Field) -> Result<()> {
    if limits_items(column, parsed) {
        return Err(Error::setup(format_args!(
            "Hive would cut long values in `{name} {hive_type}` short; make the column {}",
            column_type(parsed)
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, Int32Array, StringArray};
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
        assert_eq!(mapping.warning().unwrap(), format!("fields without a column are dropped: Extra; {unfilled}"));
    }

    #[test]
    fn members_go_by_name_at_any_depth() {
        let fields = "s MAP<STRING, ARRAY<STRUCT<extra: INT, `B-b`: INT, a: INT>>>";
        let mapping = map(fields, "s MAP<STRING, ARRAY<STRUCT<a: BIGINT, b_b: INT, c: INT>>>").unwrap();
        let rows = |schema: SchemaRef, json: &str| {
            arrow_json::ReaderBuilder::new(schema).build(json.as_bytes()).unwrap().next().unwrap().unwrap()
        };
        let given = r#"{"s":{"j":[{"a":9}]}} {"s":{"k":[{"extra":1,"B-b":2,"a":3},null],"l":null}} {}"#;
        let wanted = r#"{"s":{"k":[{"a":3,"b_b":2},null],"l":null}} {}"#;
        let arranged = mapping.arrange(&rows(parse_columns(fields).unwrap(), given).slice(1, 2)).unwrap();
        assert_eq!(arranged, rows(mapping.schema.clone(), wanted));
        let warning = "fields without a column are dropped: s.extra; columns without a field are null: s.c";
        assert_eq!(mapping.warning().unwrap(), warning);
    }

    #[test]
    fn a_name_that_an_earlier_version_gave_a_column_still_finds_its_field() {
        let columns = vec![Column { name: "a.b".into(), hive_type: "struct<c.d:int>".into() }];
        let fields = parse_columns("`a.b` STRUCT<`c.d`: INT>").unwrap();
        assert_eq!(Mapping::new(&fields, &Table { columns, ..Table::default() }).unwrap().warning(), None);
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
        let fits =
            |fields: &str| check_lengths(&table, &parse_columns(fields).unwrap(), max_chars, Evolve::None, "").is_ok();
        assert_eq!(["X STRING", "x VARCHAR(4)", "x VARCHAR(3)", "y STRING"].map(fits), [false, false, true, true]);
    }

    #[test]
    fn a_column_that_could_lose_a_value_is_refused() {
        for (field, column) in [
            ("BIGINT", "INT"),
            ("INT", "FLOAT"),
            ("DECIMAL(5,2)", "DECIMAL(5,1)"),
            ("STRUCT<b:INT,a:BIGINT>", "STRUCT<a:INT,b:BIGINT>"),
            ("MAP<INT,ARRAY<BIGINT>>", "MAP<INT,ARRAY<INT>>"),
            ("ARRAY<INT>", "STRUCT<a:INT>"),
            ("ARRAY<INT>", "INT"),
            ("INT", "ARRAY<INT>"),
        ] {
            let error = map(&format!("x {field}"), &format!("x {column}")).err().unwrap().to_string();
            assert!(error.contains("cannot always hold"), "{error}");
        }
    }
}
