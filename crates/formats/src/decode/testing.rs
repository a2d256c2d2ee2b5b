//! Runs a decoder from its TOML, and spells out what became of each record.

use std::io::Write;
use std::sync::Arc;

use landfall_core::config::parse;
use landfall_core::error::Result;
use landfall_core::record::schema::column_type;
use landfall_core::record::{Account, RawBatch, Rows};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::gzip::Gzip;
use super::{Decoder, Group, InputFormat, Schemas, Shape};
use crate::registry::RegistryConfig;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    format: InputFormat,
    schema: Option<String>,
    key_field: Option<String>,
    value_field: Option<String>,
    registry: Option<RegistryConfig>,
    key_format: Option<InputFormat>,
    key_schema: Option<String>,
    #[serde(default)]
    is_trial: bool,
    #[serde(default)]
    keeps_tombstones: bool,
}

impl Settings {
    fn shape(&self) -> Shape<'_> {
        Shape {
            schema: self.schema.as_deref(),
            key_field: self.key_field.as_deref(),
            value_field: self.value_field.as_deref(),
            registry: self.registry.as_ref(),
            skips_tombstones: !self.keeps_tombstones,
            key_format: self.key_format.as_ref(),
            key_schema: self.key_schema.as_deref(),
            is_key: false,
            is_changes: false,
            is_trial: self.is_trial,
        }
    }
}

/// A spout whose columns follow its records.
pub struct Sorter(Box<dyn Schemas>, Runtime);

impl Sorter {
    pub fn open(toml: &str) -> Result<Self> {
        let settings: Settings = parse(toml)?;
        let schemas = settings.format.open_schemas(&settings.shape())?.expect("the columns are fixed");
        Ok(Self(schemas, Builder::new_current_thread().build().unwrap()))
    }

    pub fn sort(&self, source: &Arc<RawBatch>) -> Result<(Vec<Group>, Account)> {
        let mut account = Account::default();
        let groups = self.1.block_on(self.0.sort(source, (0..source.len() as u32).collect(), &mut account))?;
        Ok((groups, account))
    }

    /// For each record: `Type(column=cell, …)`, or `filtered`, or `rejected: ` and the reason.
    pub fn outcomes(&self, source: &Arc<RawBatch>) -> Vec<String> {
        let (groups, mut account) = self.sort(source).unwrap();
        let mut outcomes = Vec::new();
        for Group { record_type, decoder, records } in groups {
            let rows = self.1.block_on(decoder.decode(source, records, &mut account)).unwrap();
            for row in 0..rows.len() {
                let cells = decoder.schema().fields().iter().zip(rows.columns.columns()).map(|(field, column)| {
                    format!("{}={}", field.name(), landfall_expr::testing::formatter(column, "∅").value(row))
                });
                outcomes.push((rows.origin(row), format!("{record_type}({})", Vec::from_iter(cells).join(", "))));
            }
        }
        outcomes.extend(account.filtered.iter().map(|&record| (record, "filtered".to_owned())));
        outcomes.extend(account.rejected.iter().map(|reject| (reject.record, format!("rejected: {}", reject.reason))));
        outcomes.sort();
        assert!(outcomes.iter().map(|(record, _)| *record).eq(0..source.len() as u32), "each record has one outcome");
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

pub struct Spout {
    pub decoder: Box<dyn Decoder>,
    gzip: Gzip,
    runtime: Runtime,
}

impl Spout {
    pub fn plan(toml: &str) -> Result<Self> {
        let settings: Settings = parse(toml)?;
        let shape = settings.shape();
        let runtime = Builder::new_current_thread().build().unwrap();
        Ok(Self { decoder: runtime.block_on(settings.format.plan(&shape))?, gzip: settings.format.gzip(), runtime })
    }

    pub fn new(toml: &str) -> Self {
        Self::plan(toml).unwrap()
    }

    #[track_caller]
    pub fn refuses(toml: &str, start: &str) {
        let error = Self::plan(toml).err().expect(toml).to_string();
        assert!(error.starts_with(start), "{error}");
    }

    pub fn columns(&self) -> String {
        let fields = self.decoder.schema().fields().iter();
        Vec::from_iter(fields.map(|field| format!("{} {}", field.name(), column_type(field)))).join(", ")
    }

    pub fn decode(&self, source: &Arc<RawBatch>) -> Result<(Rows, Account)> {
        let mut account = Account::default();
        let (inflated, records) = self.gzip.inflate(source, (0..source.len() as u32).collect(), &mut account);
        let rows = self.decoder.decode(&inflated, records, &mut account);
        Ok((self.runtime.block_on(rows)?, account))
    }

    /// For each record: its cells between `|`, or `filtered`, or `rejected: ` and the reason. Those of several
    /// parts are joined by `; `, with the rows first.
    pub fn outcomes_of(&self, source: &Arc<RawBatch>) -> Vec<String> {
        let (rows, account) = self.decode(source).unwrap();
        spell_outcomes(source, Some(&rows), &account)
    }

    pub fn outcomes(&self, values: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<String> {
        let values = Vec::from_iter(values);
        self.outcomes_of(&RawBatch::of(&Vec::from_iter(values.iter().map(|value| (None, Some(value.as_ref()))))))
    }

    pub fn outcome(&self, value: impl AsRef<[u8]>) -> String {
        self.outcomes([value]).remove(0)
    }

    #[track_caller]
    pub fn assert_rejects(&self, value: impl AsRef<[u8]>, start: &str) {
        let outcome = self.outcome(value);
        assert!(outcome.starts_with(&format!("rejected: {start}")), "{outcome}");
    }

    /// Each record fares in the batch as it does alone.
    pub fn assert_independent(&self, values: &[Vec<u8>]) {
        assert_eq!(self.outcomes(values), Vec::from_iter(values.iter().map(|value| self.outcome(value))));
    }
}

pub fn spell_outcomes(source: &RawBatch, rows: Option<&Rows>, account: &Account) -> Vec<String> {
    let mut outcomes = Vec::new();
    if let Some(rows) = rows {
        let columns = rows.columns.columns().iter();
        let columns = Vec::from_iter(columns.map(|column| landfall_expr::testing::formatter(column, "∅")));
        let cells = |row| Vec::from_iter(columns.iter().map(|column| column.value(row).to_string())).join("|");
        outcomes.extend((0..rows.len()).map(|row| (rows.origin(row), cells(row))));
    }
    outcomes.extend(account.filtered.iter().map(|&record| (record, "filtered".to_owned())));
    outcomes.extend(account.rejected.iter().map(|reject| (reject.record, format!("rejected: {}", reject.reason))));
    let of_record = |record: u32| {
        let own = Vec::from_iter(outcomes.iter().filter(|(of, _)| *of == record).map(|(_, text)| text.as_str()));
        let added: usize = account.added.iter().filter(|(of, _)| *of == record).map(|(_, rows)| rows).sum();
        assert_eq!(own.len(), 1 + added, "each part has one outcome");
        own.join("; ")
    };
    (0..source.len() as u32).map(of_record).collect()
}

pub fn gzipped(value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(value.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Batches of such records, in which some have had bytes changed, removed or cut off.
pub fn damaged(records: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<Vec<u8>>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\"\\,:[]{}-.0eu \n"[..])];
    let edits = prop::collection::vec((0..4, any::<Index>(), byte), 0..3);
    let record = (records, edits).prop_map(|(mut record, edits)| {
        for (edit, place, byte) in edits {
            match (edit, place.index(record.len() + 1)) {
                (0, at) if at < record.len() => record[at] = byte,
                (1, at) if at < record.len() => drop(record.remove(at)),
                (2, at) => record.truncate(at),
                (_, at) => record.insert(at, byte),
            }
        }
        record
    });
    prop::collection::vec(record, 0..8)
}

pub fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map_into(),
        any::<i64>().prop_map_into(),
        any::<f64>().prop_map_into(),
        "(?s).{0,20}".prop_map_into(),
    ];
    leaf.prop_recursive(4, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map_into(),
            prop::collection::vec(("[a-c\"é]{0,2}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}
