//! Rows as HBase cells.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use landfall_api::changes::Op;
use landfall_api::sink::Input;
use landfall_core::config::Size;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::{TIMESTAMP, hive_type};
use landfall_core::record::timestamp::{MILLI, Timestamp};
use landfall_core::record::{Account, Reads, Rows};
use landfall_expr::{Expression, Selection};

use super::config::Config;
use crate::cell::{max_row_key, to_bytes};
use crate::client::Puts;

/// What HBase counts for a cell besides its row key, column and value.
const CELL_OVERHEAD: usize = 24;

/// Prepared rows have the row key and a value for each column, all as bytes. If they have timestamps of their own, those
/// follow, and then the row key and the timestamp in one, since only a row that agrees in both replaces another.
pub struct Layout {
    selection: Selection,
    schema: SchemaRef,
    /// `family:qualifier`.
    columns: Vec<Arc<[u8]>>,
    skip_nulls: bool,
    has_timestamp: bool,
    pub ttl: Option<Duration>,
    /// If it mirrors changes: the family, or else the columns, that a delete removes.
    pub deleted: Option<Vec<Arc<[u8]>>>,
    max_cell_size: Size,
    max_row_key: usize,
}

impl Layout {
    pub fn plan(config: &Config, input: &Input<'_>) -> Result<Self> {
        let row_key = input.row_name(&config.row_key).at("row_key")?;
        let (key, cells): (&str, Vec<(String, Expression)>) = match (&config.family, &config.columns, input.fields) {
            (Some(family), None, _) => {
                let fields = input.values()?.into_columns().into_iter();
                ("family", fields.map(|(name, value)| (format!("{family}:{name}"), value)).collect())
            }
            (None, Some(columns), None) if !columns.is_empty() => ("columns", input.expressions("columns", columns)?),
            _ => return Err(Error::setup("family: set either `family`, with or without `fields`, or else `columns`")),
        };
        for (column, _) in &cells {
            let legal = |family: &str| {
                !family.is_empty()
                    && !family.starts_with('.')
                    && !family.contains(|c: char| c.is_control() || "/\\".contains(c))
            };
            if !column.split_once(':').is_some_and(|(family, _)| legal(family)) {
                return Err(Error::setup(format_args!("{key}: `{column}` is not a column such as `cf:count`")));
            } else if column.find(':') > Some(i8::MAX as usize) {
                return Err(Error::setup(format_args!("{key}: HBase allows {} bytes for a family's name", i8::MAX)));
            }
        }
        let columns: Vec<Arc<[u8]>> = cells.iter().map(|(column, _)| column.as_bytes().into()).collect();
        let deleted = input.is_mirrored().then(|| match &config.family {
            Some(family) => vec![family.as_bytes().into()],
            None => columns.clone(),
        });
        if deleted.is_some() && config.skip_nulls {
            return Err(Error::setup(
                "skip_nulls: with `spout.changes` it would keep a value that the source has lost; remove it",
            ));
        } else if deleted.is_some() && config.timestamp.is_some() {
            return Err(Error::setup("timestamp: with `spout.changes` a delete could hide a later row; remove it"));
        }
        let mut selected = Vec::from_iter([("row_key".to_owned(), row_key)].into_iter().chain(cells));
        let mut fields = Vec::from_iter(selected.iter().map(|(name, _)| Field::new(name, DataType::Binary, true)));
        if let Some(sql) = &config.timestamp {
            selected.push(("timestamp".to_owned(), plan_timestamp(sql, input.schema).at("timestamp")?));
            fields.extend([
                Field::new("timestamp", DataType::Int64, true),
                Field::new("version", DataType::Binary, true),
            ]);
        }
        if config.ttl.is_some_and(|ttl| ttl.0.as_millis() == 0) {
            return Err(Error::setup("ttl: it must be at least 1ms; leave it out for cells that do not expire"));
        }
        Ok(Self {
            selection: Selection::of(selected)?,
            schema: Arc::new(Schema::new(fields)),
            columns,
            skip_nulls: config.skip_nulls,
            has_timestamp: config.timestamp.is_some(),
            deleted,
            ttl: config.ttl.map(|ttl| ttl.0),
            max_cell_size: config.max_cell_size,
            max_row_key: max_row_key(&config.table),
        })
    }

    pub fn columns(&self) -> &[Arc<[u8]>] {
        &self.columns
    }

    /// Of prepared rows, one for each of the columns.
    pub fn values<'a>(&self, rows: &'a Rows) -> &'a [ArrayRef] {
        &rows.columns.columns()[1..=self.columns.len()]
    }

    pub fn timestamp_column(&self) -> Option<usize> {
        self.has_timestamp.then_some(1 + self.columns.len())
    }

    pub fn key_column(&self) -> usize {
        self.timestamp_column().map_or(0, |column| column + 1)
    }

    pub fn partial_columns(&self) -> Range<usize> {
        if self.skip_nulls { 1..1 + self.columns.len() } else { 0..0 }
    }

    /// Whether a row may lack some of the cells.
    pub fn has_partial_rows(&self) -> bool {
        self.skip_nulls || self.deleted.is_some()
    }

    /// At most what each of the prepared rows takes in a call to a region server, which has the key in every cell.
    pub fn cell_bytes<'a>(&self, rows: &'a Rows) -> impl Fn(usize) -> usize + use<'a> {
        let (row_bytes, keys, cells) =
            (self.row_bytes(rows), rows.columns.column(0).as_binary::<i32>(), self.columns.len());
        move |row| row_bytes(row) + cells * keys.value_length(row) as usize
    }

    /// The same in a call to a gateway.
    pub fn row_bytes<'a>(&self, rows: &'a Rows) -> impl Fn(usize) -> usize + use<'a> {
        let names: usize = self.columns.iter().map(|name| Puts::CELL_OVERHEAD + name.len()).sum();
        let parts =
            Vec::from_iter(rows.columns.columns()[..=self.columns.len()].iter().map(|part| part.as_binary::<i32>()));
        move |row| Puts::ROW_OVERHEAD + names + parts.iter().map(|part| part.value_length(row) as usize).sum::<usize>()
    }

    pub fn reads(&self) -> Reads {
        self.selection.reads()
    }

    pub fn families(&self) -> Vec<String> {
        let mut families: Vec<String> =
            self.schema.fields().iter().filter_map(|field| Some(field.name().split_once(':')?.0.to_owned())).collect();
        families.sort();
        families.dedup();
        families
    }

    /// Rejects the rows that HBase would refuse, since it would drop their whole batch without saying why.
    pub fn cells(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let rows = self.selection.apply(rows, account)?;
        let keys = to_bytes(rows.columns.column(0))?;
        let absent = |column: usize| rows.changes.as_ref()?.absent_in(column);
        let values = (1..).zip(self.values(&rows)).map(|(column, values)| self.to_cells(values, absent(column)));
        let values: Vec<BinaryArray> = values.collect::<Result<_>>()?;
        let times = self.timestamp_column().map(|column| millis(rows.columns.column(column)));

        let mut columns =
            Vec::from_iter([&keys].into_iter().chain(&values).map(|part| Arc::new(part.clone()) as ArrayRef));
        if let Some(times) = &times {
            let versions = keys.iter().zip(times).map(|(key, time)| Some([key?, &time?.to_be_bytes()].concat()));
            columns.extend([Arc::new(times.clone()) as ArrayRef, Arc::new(BinaryArray::from_iter(versions))]);
        }
        let rows = rows.with_columns(self.schema.clone(), columns)?.screen(account, |row| {
            self.size_fault(&keys, &values, row).or_else(|| timestamp_fault(times.as_ref()?, row))
        })?;
        self.with_cells(rows, account)
    }

    /// A delete gets an empty value in each, since it too leaves nothing of the rows before it.
    fn to_cells(&self, values: &ArrayRef, absent: Option<&BooleanArray>) -> Result<BinaryArray> {
        let bytes = to_bytes(values)?;
        if let Some(absent) = absent {
            let cells = bytes.iter().zip(absent.values());
            return Ok(cells.map(|(cell, is_absent)| (!is_absent).then(|| cell.unwrap_or_default())).collect());
        }
        let stays = self.skip_nulls || bytes.null_count() == 0;
        Ok(if stays { bytes } else { BinaryArray::from_iter_values(bytes.iter().map(Option::unwrap_or_default)) })
    }

    fn size_fault(&self, keys: &BinaryArray, values: &[BinaryArray], row: usize) -> Option<String> {
        match keys.value_length(row) as usize {
            _ if keys.is_null(row) => Some("the row key is null".to_owned()),
            0 => Some("the row key is empty".to_owned()),
            key if key > self.max_row_key => {
                Some(format!("the row key has {key} bytes, and HBase allows {} in this table", self.max_row_key))
            }
            key => self.columns.iter().zip(values).find_map(|(column, values)| {
                let (size, limit) =
                    (CELL_OVERHEAD + key + column.len() + values.value_length(row) as usize, self.max_cell_size);
                (size as u64 > limit.0 && values.is_valid(row)).then(|| {
                    let column = String::from_utf8_lossy(column);
                    format!("the cell {column} has {size} bytes, and `max_cell_size` is {limit}")
                })
            }),
        }
    }

    /// HBase refuses a put without cells.
    fn with_cells(&self, rows: Rows, account: &mut Account) -> Result<Rows> {
        let values = self.values(&rows);
        if values.iter().any(|values| values.null_count() == 0) {
            return Ok(rows);
        }
        // The engine rejects a row that is new under its key and lacks values, and then spares its old key.
        let is_new = |row: usize| rows.changes.as_ref().is_some_and(|changes| changes.op(row) == Op::Insert);
        let has_cell = |row: usize| values.iter().any(|values| values.is_valid(row));
        let has_cell =
            Vec::from_iter((0..rows.len()).map(|row| has_cell(row) || (self.deleted.is_some() && is_new(row))));
        let empty = (0..rows.len()).filter(|&row| !has_cell[row]);
        let why = if self.skip_nulls {
            "all its values are null, and `skip_nulls` is set"
        } else {
            "it changes none of the cells"
        };
        account.filter(empty.map(|row| rows.origin(row)), why);
        rows.keep(&BooleanArray::from(has_cell))
    }
}

fn plan_timestamp(sql: &str, input: &SchemaRef) -> Result<Expression> {
    let timestamp = Expression::plan(sql, input)?;
    match timestamp.data_type() {
        &TIMESTAMP | DataType::Int64 => Ok(timestamp),
        other => Err(Error::setup(format_args!(
            "it must be a TIMESTAMP, or a BIGINT of Unix milliseconds, and not {}; cast it",
            hive_type(other)
        ))),
    }
}

fn millis(times: &ArrayRef) -> Int64Array {
    times.as_primitive_opt::<Int64Type>().cloned().unwrap_or_else(|| Timestamp::map(times, |time| time.count(MILLI)))
}

/// In too small a unit it would hide every later value for good. In too large a one, any value that is there already
/// would hide it, and the family's `TTL` would end it at once.
fn timestamp_fault(times: &Int64Array, row: usize) -> Option<String> {
    const YEAR_1973: i64 = 100_000_000_000;
    const YEAR_10000: i64 = 253_402_300_800_000;
    match times.value(row) {
        _ if times.is_null(row) => Some("the timestamp is null".to_owned()),
        time @ ..YEAR_1973 => Some(format!("the timestamp is {time}, which as milliseconds is before March 1973")),
        time @ YEAR_10000.. => Some(format!("the timestamp is {time}, which as milliseconds is after the year 9999")),
        _ => None,
    }
}

#[cfg(test)]
pub mod tests {
    use arrow::array::{RecordBatch, StringArray};
    use landfall_api::kafka::Subscription;

    use super::*;

    /// Of `key,a,b`, where an empty part is null.
    fn batch(rows: &[&str]) -> RecordBatch {
        let part = |index: usize| -> ArrayRef {
            Arc::new(StringArray::from_iter(
                rows.iter().map(|row| row.split(',').nth(index).filter(|part| !part.is_empty())),
            ))
        };
        RecordBatch::try_from_iter_with_nullable([("k", part(0), true), ("a", part(1), true), ("b", part(2), true)])
            .unwrap()
    }

    /// `settings` are further members of a JSON object.
    fn plan(settings: &str) -> Result<Layout> {
        let config =
            serde_json::from_str(&format!(r#"{{"table": "t", "row_key": "k", "family": "f", {settings}}}"#)).unwrap();
        let (schema, fields, subscription) =
            (batch(&[]).schema(), ["a", "b"].map(String::from), Subscription::Topics(Vec::new()));
        Layout::plan(
            &config,
            &Input { schema: &schema, fields: Some(&fields), subscription: &subscription, limits: Default::default() },
        )
    }

    pub fn layout(settings: &str) -> Layout {
        plan(settings).unwrap()
    }

    pub fn prepare(layout: &Layout, rows: &[&str]) -> (Rows, Account) {
        let mut account = Account::default();
        (layout.cells(&Rows::loose(batch(rows)), &mut account).unwrap(), account)
    }

    #[test]
    fn a_null_is_an_empty_cell_or_else_none() {
        let cells = |settings: &str| {
            let layout = layout(settings);
            let (rows, account) = prepare(&layout, &["k,1,", "k,,"]);
            (
                Vec::from_iter(layout.values(&rows)[1].as_binary::<i32>().iter().map(|cell| cell.map(<[u8]>::len))),
                account.filtered.len(),
            )
        };
        assert_eq!(cells(r#""skip_nulls": false"#), (vec![Some(0), Some(0)], 0));
        assert_eq!(cells(r#""skip_nulls": true"#), (vec![None], 1));
    }

    #[test]
    fn a_family_is_no_longer_than_a_cell_can_say() {
        let (schema, subscription) = (batch(&[]).schema(), Subscription::Topics(Vec::new()));
        let input = Input { schema: &schema, fields: None, subscription: &subscription, limits: Default::default() };
        let fits = |length: usize| {
            let config = serde_json::json!({"table": "t", "row_key": "k", "family": "f".repeat(length)});
            Layout::plan(&serde_json::from_value(config).unwrap(), &input).is_ok()
        };
        assert_eq!([0, 1, 127, 128].map(fits), [false, true, true, false]);
    }

    #[test]
    fn a_timestamp_is_one_that_hbase_keeps() {
        let layout = layout(r#""timestamp": "CAST(b AS BIGINT)""#);
        let (rows, account) = prepare(&layout, &["k,,", "k,,-1", "k,,1798682000", "k,,1798682000000000"]);
        assert_eq!((rows.len(), account.rejected.len()), (0, 4));
        assert_eq!(prepare(&layout, &["k,,1798682000000"]).0.len(), 1);
        let refusal = plan(r#""timestamp": "b""#).err().unwrap().to_string();
        assert_eq!(
            refusal,
            "timestamp: it must be a TIMESTAMP, or a BIGINT of Unix milliseconds, and not string; cast it"
        );
    }
}
