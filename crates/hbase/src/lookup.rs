//! Adds the cells of an HBase row to each row, with one call for all the keys of a batch that are not in the cache.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once};

use arrow::array::{Array, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use indexmap::IndexSet;
use landfall_api::Client;
use landfall_api::access::Access;
use landfall_api::bolt::AsyncBolt;
use landfall_api::changes::inherit_absence;
use landfall_api::fields::NewField;
use landfall_api::rights::Rights;
use landfall_core::config::{Interval, Size};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::hive_type;
use landfall_core::record::text::{Number, boolean, excerpt};
use landfall_core::record::{Account, Rows};
use landfall_core::sync::lock;
use landfall_expr::{Expression, Selection};
use landfall_formats::decode::Objects;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::cell::{max_row_key, spell, to_bytes};
use crate::client::{HBase, check_families, check_table_name};
use crate::rights::need_table;

/// A call this large stays below a framed gateway's limit with the usual keys.
const KEYS_PER_CALL: usize = 1000;
/// What the cache spends on an entry besides its text.
const ENTRY_OVERHEAD: usize = 96;

/// The keys of `lookup` that apply to HBase.
#[derive(Clone)]
pub struct Config {
    pub table: String,
    pub row_key: String,
    pub family: String,
    pub schema: String,
    pub cells: Option<Cells>,
    pub cache: Interval,
    pub cache_size: Size,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cells {
    /// As Storm and the HBase sink write them.
    Binary,
    /// As HBase's shell does.
    Text,
}

impl Config {
    pub fn plan(&self, input: &SchemaRef, hbase: Client<dyn HBase>) -> Result<Box<dyn AsyncBolt>> {
        check_table_name(&self.table)?;
        let row_key = Selection::of([("row_key".to_owned(), Expression::plan(&self.row_key, input).at("row_key")?)])?;
        let objects = Objects::plan(&self.schema)?;
        let added = objects.schema().fields();
        for field in added {
            NewField::plan(field.name(), field.data_type().clone(), input).at("schema")?;
            if field.data_type().is_nested() {
                let name = field.name();
                return Err(Error::setup(format_args!("schema: a cell holds one value; read `{name}` as a STRING")));
            }
        }
        Ok(Box::new(Lookup {
            hbase,
            columns: added.iter().map(|field| format!("{}:{}", self.family, field.name())).collect(),
            schema: Arc::new(Schema::new(Vec::from_iter(input.fields().iter().chain(added).cloned()))),
            config: self.clone(),
            row_key,
            objects,
            cache: Mutex::default(),
            warning: Once::new(),
        }))
    }
}

struct Lookup {
    hbase: Client<dyn HBase>,
    config: Config,
    row_key: Selection,
    objects: Objects,
    /// `family:qualifier`.
    columns: Vec<String>,
    schema: SchemaRef,
    cache: Mutex<Cache>,
    warning: Once,
}

/// A row's cells as a JSON object, or else why they cannot be read.
type Found = Result<Arc<str>, Arc<str>>;

/// Shared by a process's workers. It is emptied whole, so no entry outlives `cache`.
#[derive(Default)]
struct Cache {
    rows: HashMap<Vec<u8>, Found>,
    bytes: usize,
    began: Option<Instant>,
}

#[async_trait(?Send)]
impl AsyncBolt for Lookup {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn list_rights(&self, rights: &mut Rights) {
        need_table(rights, &self.hbase, &self.config.table, Access::Read);
    }

    async fn probe(&self) -> Result<String> {
        let Config { table, family, .. } = &self.config;
        let hbase = self.hbase.clone()?;
        let missing = || Error::setup(format_args!("HBase has no table `{table}`; make it, even if it stays empty"));
        check_families(table, &hbase.families(table).await?.ok_or_else(missing)?, std::slice::from_ref(family))?;
        Ok(format!("the table and its family exist\n{}", hbase.probe(table, true).await?))
    }

    async fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let (asked, rows) = self.row_key.apply_beside(rows, account)?;
        let (keys, mut distinct) = (to_bytes(asked.columns.column(0))?, IndexSet::new());
        let slots = Vec::from_iter(keys.iter().map(|key| distinct.insert_full(key.unwrap_or_default()).0));

        let found = self.find(&distinct).await?;
        let (cells, fits) = self.objects.decode(found.iter().map(|found| found.as_deref().unwrap_or("{}"))).await?;
        let outcome = |row: usize| {
            found[slots[row]].as_deref().map_err(AsRef::as_ref).and(fits[slots[row]].as_ref().map_err(String::as_str))
        };
        let picks = UInt32Array::from_iter_values((0..keys.len()).filter_map(|row| outcome(row).ok().copied()));
        let rows = rows.screen(account, |row| {
            let (why, key) = (outcome(row).err()?, distinct[slots[row]].escape_ascii().to_string());
            Some(format!("row `{}` of `{}`: {why}", excerpt(&key), self.config.table))
        })?;
        let columns = [rows.columns.columns(), take_record_batch(&cells, &picks)?.columns()].concat();
        Ok(inherit_absence(rows.with_columns(self.schema.clone(), columns)?, rows.columns.num_columns(), &asked, 0))
    }
}

impl Lookup {
    async fn find(&self, keys: &IndexSet<&[u8]>) -> Result<Vec<Found>> {
        let nothing = Found::Ok("{}".into());
        // A run has probed. Only a trial comes here without the section.
        let Ok(hbase) = &self.hbase else {
            self.warning.call_once(|| tracing::warn!("hbase.zookeeper is not set, so `lookup` finds no rows"));
            return Ok(vec![nothing; keys.len()]);
        };
        let (mut found, mut unknown) = (vec![nothing; keys.len()], Vec::new());
        self.with_cache(|cache| {
            // HBase would refuse the whole call for a key that no row can have.
            for (slot, &key) in
                keys.iter().enumerate().filter(|(_, key)| (1..=max_row_key(&self.config.table)).contains(&key.len()))
            {
                match cache.rows.get(key) {
                    Some(known) => found[slot] = known.clone(),
                    None => unknown.push(slot),
                }
            }
        });
        for slots in unknown.chunks(KEYS_PER_CALL) {
            let asked = slots.iter().map(|&slot| keys[slot].to_vec()).collect();
            for row in hbase.get(&self.config.table, asked, &self.columns).await? {
                if let Some(slot) = keys.get_index_of(&row.key[..]) {
                    found[slot] = self.read(&row.values).map(Arc::from).map_err(Arc::from);
                }
            }
            self.with_cache(|cache| {
                for &slot in slots {
                    let (Ok(text) | Err(text)) = &found[slot];
                    cache.bytes += ENTRY_OVERHEAD + keys[slot].len() + text.len();
                    cache.rows.insert(keys[slot].to_vec(), found[slot].clone());
                }
            });
        }
        Ok(found)
    }

    fn with_cache(&self, work: impl FnOnce(&mut Cache)) {
        let mut cache = lock(&self.cache);
        if cache.began.is_none_or(|began| began.elapsed() >= self.config.cache.0)
            || cache.bytes as u64 >= self.config.cache_size.0
        {
            *cache = Cache { began: Some(Instant::now()), ..Cache::default() };
        }
        work(&mut cache);
    }

    fn read(&self, cells: &[Option<Vec<u8>>]) -> Result<String, String> {
        let value = |(field, cell): (&Arc<Field>, &Option<Vec<u8>>)| {
            // Storm and the HBase sink write null as an empty cell.
            let cell = cell.as_deref().filter(|cell| !cell.is_empty());
            let text = cell.map(|cell| text_of(cell, field.data_type(), self.config.cells)).transpose();
            let text = text.map_err(|why| format!("field `{}`: {why}", field.name()))?;
            Ok(serde_json::json!(text).to_string())
        };
        let values: Result<Vec<String>, String> = self.objects.schema().fields().iter().zip(cells).map(value).collect();
        Ok(self.objects.object(values?))
    }
}

fn text_of(cell: &[u8], data_type: &DataType, cells: Option<Cells>) -> Result<String, String> {
    let is_typed = |text: &&str| match data_type {
        DataType::Boolean => boolean(text.trim()).is_ok(),
        _ => data_type.is_numeric() && Number::parse(text.trim()).is_some(),
    };
    let typed = str::from_utf8(cell).ok().filter(is_typed).filter(|_| cells != Some(Cells::Binary));
    let has_layout = data_type.is_numeric() || *data_type == DataType::Boolean;
    let laid_out = spell(cell, data_type).filter(|_| cells != Some(Cells::Text) || !has_layout);
    match (typed, laid_out) {
        (Some(text), None) => Ok(text.to_owned()),
        (None, Some(text)) => Ok(text),
        (Some(text), Some(other)) => {
            Err(format!("the cell is `{text}` as text, and {other} as binary; set `cells` to \"text\" or \"binary\""))
        }
        (None, None) => {
            let (shown, length) = (excerpt(&cell.escape_ascii().to_string()), cell.len());
            Err(format!("`{shown}`, of {length} bytes, is no {}", hive_type(data_type)))
        }
    }
}

#[cfg(test)]
mod tests {
    use landfall_api::missing_section;
    use landfall_expr::testing::texts;

    use super::*;

    #[test]
    fn a_number_may_be_binary_or_text_unless_it_could_be_both() {
        let int = |cell: &[u8], cells| text_of(cell, &DataType::Int32, cells);
        assert_eq!([int(b"\0\0\0\x05", None), int(b"5", None)], [Ok("5".to_owned()), Ok("5".to_owned())]);
        assert!(int(b"1000", None).unwrap_err().contains("`1000` as text, and 825241648 as binary; set `cells`"));
        assert_eq!(int(b"1000", Some(Cells::Text)).unwrap(), "1000");
        assert_eq!(int(b"1000", Some(Cells::Binary)).unwrap(), "825241648");
        assert_eq!(int(b"5", Some(Cells::Binary)).unwrap_err(), "`5`, of 1 bytes, is no int");
        assert_eq!(
            int(&5_i64.to_be_bytes(), None).unwrap_err(),
            r"`\x00\x00\x00\x00\x00\x00\x00\x05`, of 8 bytes, is no int"
        );
        assert_eq!(text_of(b"1000", &DataType::Utf8, Some(Cells::Text)).unwrap(), "1000");
    }

    #[test]
    fn the_new_fields_are_checked() {
        let refusal = |schema: &str| {
            let [table, row_key, family, schema] = ["t", "value", "f", schema].map(str::to_owned);
            let (cache, cache_size) = (Interval::secs(1), Size::mib(1));
            let config = Config { table, row_key, family, schema, cells: None, cache, cache_size };
            config.plan(&texts(&[]).columns.schema(), Err(missing_section("hbase"))).err().unwrap().to_string()
        };
        assert_eq!(refusal("Value INT"), "schema: there is a field `Value` already; choose another name");
        assert_eq!(refusal("a ARRAY<INT>"), "schema: a cell holds one value; read `a` as a STRING");
    }
}
