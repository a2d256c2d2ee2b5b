//! The `Table` and `Partition` structs of `hive_metastore.thrift`, read and written by field id.

use std::collections::BTreeMap;

use landfall_net::fields;
use landfall_net::thrift::value::Value;
use thrift::protocol::TType;

use super::name::TableName;

const STORAGE: i16 = 7;
const PARTITION_STORAGE: i16 = 6;
pub const TABLE_PARAMETERS: i16 = 9;
pub const PARTITION_PARAMETERS: i16 = 7;
const ROW_COUNT: &str = "numRows";
const ACCURACY: &str = "COLUMN_STATS_ACCURATE";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub hive_type: String,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Hive 3.1 has none. A table that is dropped and made again gets another.
    pub id: Option<i64>,
    /// The metastore's catalog that it was found in.
    pub catalog: Option<String>,
    /// In seconds since 1970.
    pub created_at: i64,
    /// With the file system's address. The metastore chooses one for a new table that has none.
    pub location: Option<String>,
    pub storage: Storage,
    pub columns: Vec<Column>,
    pub partition_keys: Vec<Column>,
    pub buckets: Option<Buckets>,
    pub parameters: BTreeMap<String, String>,
}

impl Table {
    /// Hive ignores letter case in the parameters that tell a table's kind.
    pub fn has_parameter(&self, name: &str, value: &str) -> bool {
        self.parameters.iter().any(|(key, found)| key.eq_ignore_ascii_case(name) && found.eq_ignore_ascii_case(value))
    }
}

/// The Java classes that read and write a table's files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Storage {
    pub input_format: String,
    pub output_format: String,
    pub serde: String,
    pub serde_parameters: BTreeMap<String, String>,
}

impl Storage {
    pub fn orc() -> Self {
        let class = |name: &str| format!("org.apache.hadoop.hive.ql.io.orc.Orc{name}");
        Self {
            input_format: class("InputFormat"),
            output_format: class("OutputFormat"),
            serde: class("Serde"),
            ..Self::default()
        }
    }

    /// With Hive's own delimiters.
    pub fn text() -> Self {
        Self {
            input_format: "org.apache.hadoop.mapred.TextInputFormat".into(),
            output_format: "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat".into(),
            serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Buckets {
    pub columns: Vec<String>,
    /// Above zero.
    pub count: i32,
    /// Whether the table promises that each bucket's rows are in order.
    pub is_sorted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct TablePartition {
    /// Not escaped.
    pub values: Vec<String>,
    pub location: String,
    /// These three are the table's, as of when the partition was made.
    pub columns: Vec<Column>,
    pub storage: Storage,
    pub buckets: Option<Buckets>,
    /// Whether Hive could answer a query from its statistics.
    pub has_statistics: bool,
}

pub fn read(table: &Value) -> Option<Table> {
    let storage = table.get(STORAGE)?;
    Some(Table {
        // In Cloudera's builds 25 is a list, and in Apache's 26 is a struct.
        id: table.int(25).or(table.int(26)),
        catalog: table.text(17),
        created_at: table.int(4).unwrap_or_default(),
        location: storage.text(2),
        storage: read_storage(storage),
        columns: read_columns(storage.items(1))?,
        partition_keys: read_columns(table.items(8))?,
        buckets: read_buckets(storage),
        parameters: read_map(table.pairs(TABLE_PARAMETERS)),
    })
}

pub fn read_partition(partition: &Value) -> Option<TablePartition> {
    let storage = partition.get(PARTITION_STORAGE)?;
    Some(TablePartition {
        values: partition.items(1).iter().map(Value::as_text).collect::<Option<_>>()?,
        location: storage.text(2)?,
        columns: read_columns(storage.items(1))?,
        storage: read_storage(storage),
        buckets: read_buckets(storage),
        has_statistics: has_statistics(partition.pairs(PARTITION_PARAMETERS)),
    })
}

fn read_columns(columns: &[Value]) -> Option<Vec<Column>> {
    columns.iter().map(|column| Some(Column { name: column.text(1)?, hive_type: column.text(2)? })).collect()
}

fn read_storage(storage: &Value) -> Storage {
    let serde = storage.get(7);
    Storage {
        input_format: storage.text(3).unwrap_or_default(),
        output_format: storage.text(4).unwrap_or_default(),
        serde: serde.and_then(|serde| serde.text(2)).unwrap_or_default(),
        serde_parameters: serde.map(|serde| read_map(serde.pairs(3))).unwrap_or_default(),
    }
}

fn read_buckets(storage: &Value) -> Option<Buckets> {
    Some(Buckets {
        count: storage.int(6).filter(|&count| count > 0)? as i32,
        columns: storage.items(8).iter().filter_map(Value::as_text).collect(),
        is_sorted: !storage.items(9).is_empty(),
    })
}

fn read_map(pairs: &[(Value, Value)]) -> BTreeMap<String, String> {
    pairs.iter().filter_map(|(key, value)| key.as_text().zip(value.as_text())).collect()
}

pub fn map(map: &BTreeMap<String, String>) -> Value {
    Value::Map(TType::String, TType::String, map.iter().map(|(key, value)| (key.into(), value.into())).collect())
}

fn column(column: &Column) -> Value {
    fields! { 1: column.name.to_lowercase(), 2: &column.hive_type }
}

pub fn table(name: &TableName, owner: &str, table: &Table) -> Value {
    let Storage { input_format, output_format, serde, serde_parameters } = &table.storage;
    let buckets = table.buckets.as_ref();
    let mut storage = fields! {
        1: Value::list(TType::Struct, table.columns.iter().map(column)), 3: input_format, 4: output_format,
        6: buckets.map_or(-1, |buckets| buckets.count), 7: fields! { 2: serde, 3: map(serde_parameters) },
        8: Value::list(TType::String, buckets.iter().flat_map(|buckets| &buckets.columns)),
        9: Value::List(TType::Struct, Vec::new()), 10: Value::text_map(&[]),
    };
    storage.set(2, table.location.as_ref().map(Value::from));
    let kind = if table.has_parameter("EXTERNAL", "TRUE") { "EXTERNAL_TABLE" } else { "MANAGED_TABLE" };
    fields! {
        1: &name.name, 2: &name.database, 3: owner, 7: storage,
        8: Value::list(TType::Struct, table.partition_keys.iter().map(column)), 9: map(&table.parameters), 12: kind,
    }
}

/// A new partition that is stored as `table` is.
pub fn partition(name: &TableName, table: &Value, partition: &TablePartition) -> Option<Value> {
    let mut storage = table.get(STORAGE)?.clone();
    storage.set(2, Some((&partition.location).into()));
    let values = Value::list(TType::String, &partition.values);
    Some(fields! { 1: values, 2: &name.database, 3: &name.name, 6: storage, 7: Value::text_map(&[]) })
}

/// The table with those types for its columns, which keep their comments, and with the further ones appended.
pub fn with_columns(mut table: Value, wanted: &[Column]) -> Option<Value> {
    let Value::List(_, columns) = table.get_mut(STORAGE)?.get_mut(1)? else { return None };
    for (old, new) in columns.iter_mut().zip(wanted) {
        *old.get_mut(2)? = (&new.hive_type).into();
    }
    columns.extend(wanted.iter().skip(columns.len()).map(column));
    Some(table)
}

pub fn with_columns_of(table: &Value, mut partition: Value) -> Option<Value> {
    *partition.get_mut(PARTITION_STORAGE)?.get_mut(1)? = table.get(STORAGE)?.get(1)?.clone();
    Some(partition)
}

/// Nothing inserts into a view, analyses it or compacts it, so no alter puts an old parameter back.
pub fn view(name: &TableName, owner: &str, key: &str, value: &str) -> Value {
    let storage = fields! { 1: Value::list(TType::Struct, [fields! { 1: "x", 2: "int" }]), 6: -1, 7: fields! {} };
    let query = "SELECT 1 AS `x`";
    fields! {
        1: &name.name, 2: &name.database, 3: owner, 7: storage, 8: Value::List(TType::Struct, Vec::new()),
        9: Value::text_map(&[(key, value)]), 10: query, 11: query, 12: "VIRTUAL_VIEW",
    }
}

fn has_statistics(parameters: &[(Value, Value)]) -> bool {
    parameters.iter().any(|(key, value)| {
        let vouches_for_columns = || value.as_text().is_some_and(|marks| marks.contains("COLUMN_STATS"));
        *key == ROW_COUNT.into() || (*key == ACCURACY.into() && vouches_for_columns())
    })
}

/// The table or partition without its statistics, if Hive could answer a query from them.
///
/// The row count must go too: the compactor marks it accurate again without recounting.
pub fn without_statistics(mut object: Value, parameters: i16) -> Option<Value> {
    let Value::Map(_, _, parameters) = object.get_mut(parameters)? else { return None };
    let misleading = has_statistics(parameters);
    let statistics = [ROW_COUNT, ACCURACY, "rawDataSize"].map(Value::from);
    parameters.retain(|(key, _)| !statistics.contains(key));
    misleading.then_some(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_go_only_if_they_could_mislead_and_all_else_stays() {
        let table = |parameters: &[(&str, &str)]| fields! { 1: "t", 9: Value::text_map(parameters), 99: true };
        let without_statistics = |table| without_statistics(table, TABLE_PARAMETERS);
        let (kept, basic) = (("owner", "me"), (ACCURACY, r#"{"BASIC_STATS":"true"}"#));
        let counted = table(&[(ROW_COUNT, "0"), kept, basic, ("rawDataSize", "0")]);
        let analysed = table(&[kept, (ACCURACY, r#"{"COLUMN_STATS":{"a":"true"}}"#)]);
        assert_eq!(without_statistics(counted), Some(table(&[kept])));
        assert_eq!(without_statistics(analysed), Some(table(&[kept])));
        assert_eq!(without_statistics(table(&[kept, basic])), None);
    }
}
