//! A key with a format of its own. Its decoder reads a batch whose values are the keys, and what it finds becomes the
//! first column: a STRUCT of the key's fields, or the field itself if there is only `value`.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, StructArray, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, RawBatch, RawBatchBuilder, RawRecord, Rows};
use landfall_core::sync::lock;

use super::framing::{CLOUDERA_HEADERS, CONFLUENT_HEADERS};
use super::{Decoder, Group, Guesses, Schemas, in_place_of};

pub struct Key {
    decoder: Box<dyn Decoder>,
    field: FieldRef,
    /// The decoder's column that is the whole key.
    only: Option<usize>,
}

impl Key {
    /// `has_key` says that the decoder's first column is the key of its own record, as in text.
    pub fn new(decoder: Box<dyn Decoder>, has_key: bool, name: &str) -> Arc<Self> {
        let first = usize::from(has_key);
        let (only, field) = match &decoder.schema().fields()[first..] {
            [only] if only.name() == "value" => (Some(first), (**only).clone().with_name(name)),
            fields => (None, Field::new(name, DataType::Struct(fields.into()), true)),
        };
        Arc::new(Self { decoder, field: field.into(), only })
    }

    /// The keys, and for each record the row of its own. Rejects the records whose keys are bad.
    pub async fn read(
        &self,
        source: &RawBatch,
        records: &mut UInt32Array,
        account: &mut Account,
    ) -> Result<(ArrayRef, Vec<Option<u32>>)> {
        let keyed = records.values().iter().copied().filter(|&record| source.key(record).is_some());
        let mut own = Account::default();
        let rows = self.decoder.decode(&keys_as_values(source), UInt32Array::from_iter_values(keyed), &mut own).await?;
        let (mut places, mut reasons) = (vec![None; source.len()], vec![None; source.len()]);
        for (row, &record) in (0..).zip(rows.origins.values()) {
            if places[record as usize].replace(row).is_some() {
                reasons[record as usize] = Some("it holds several rows".to_owned());
            }
        }
        for reject in own.rejected {
            reasons[reject.record as usize] = Some(reject.reason);
        }
        let sound = records.values().iter().copied().filter(|&record| {
            let reason = reasons[record as usize].take();
            reason
                .map(|reason| account.reject(record, format!("the key does not fit `key_format`: {reason}")))
                .is_none()
        });
        *records = Vec::from_iter(sound).into();
        let keys = match self.only {
            Some(only) => rows.columns.column(only).clone(),
            None => Arc::new(StructArray::from(rows.columns)),
        };
        Ok((keys, places))
    }
}

/// The headers that frame the keys come along, under the names of those for values.
fn keys_as_values(source: &RawBatch) -> Arc<RawBatch> {
    let mut batch = RawBatchBuilder::with_capacity(source.len(), 0, source.keys.value_data().len());
    for (record, &offset) in (0..).zip(&source.offsets) {
        batch.push(RawRecord { offset, value: source.key(record), ..RawRecord::default() });
        for header in source.headers(record) {
            if let Some([_, name]) = [CONFLUENT_HEADERS, CLOUDERA_HEADERS].iter().find(|[name, _]| *name == header.name)
            {
                batch.push_header(name, header.value);
            }
        }
    }
    in_place_of(source, batch)
}

pub struct Keyed {
    key: Arc<Key>,
    value: Arc<dyn Decoder>,
    /// How many of the value's columns the key replaces.
    replaced: usize,
    schema: SchemaRef,
    reads_key: bool,
}

impl Keyed {
    /// `has_key` is as in [`Key::new`].
    pub fn new(key: Arc<Key>, mut value: Box<dyn Decoder>, has_key: bool) -> Result<Self> {
        if has_key {
            value.ignore_first_column();
        }
        Self::around(key, value.into(), usize::from(has_key))
    }

    fn around(key: Arc<Key>, value: Arc<dyn Decoder>, replaced: usize) -> Result<Self> {
        let name = key.field.name();
        let fields = &value.schema().fields()[replaced..];
        if fields.iter().any(|field| field.name().to_lowercase() == name.to_lowercase()) {
            return Err(Error::setup(format_args!(
                "key_field: the value has a field `{name}` too; choose another name"
            )));
        }
        let schema = Arc::new(Schema::new([&key.field].into_iter().chain(fields).cloned().collect::<Fields>()));
        Ok(Self { key, value, replaced, schema, reads_key: true })
    }
}

#[async_trait(?Send)]
impl Decoder for Keyed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn outside_rules(&self) -> Vec<u8> {
        [self.key.decoder.outside_rules(), self.value.outside_rules()].concat()
    }

    fn ignore_first_column(&mut self) {
        self.reads_key = false;
    }

    async fn decode(&self, source: &Arc<RawBatch>, mut records: UInt32Array, account: &mut Account) -> Result<Rows> {
        let keys = if self.reads_key { Some(self.key.read(source, &mut records, account).await?) } else { None };
        let rows = self.value.decode(source, records, account).await?;
        let keys = match keys {
            Some((keys, places)) => {
                let places =
                    UInt32Array::from_iter(rows.origins.values().iter().map(|&record| places[record as usize]));
                take(&keys, &places, None)?
            }
            None => new_null_array(self.key.field.data_type(), rows.len()),
        };
        rows.with_columns(self.schema.clone(), [&[keys], &rows.columns.columns()[self.replaced..]].concat())
    }
}

/// Adds the key to each decoder of the values.
pub struct KeyedSchemas {
    key: Arc<Key>,
    values: Box<dyn Schemas>,
    decoders: Mutex<Vec<Arc<Keyed>>>,
}

impl KeyedSchemas {
    pub fn new(key: Arc<Key>, values: Box<dyn Schemas>) -> Self {
        Self { key, values, decoders: Mutex::default() }
    }
}

#[async_trait(?Send)]
impl Schemas for KeyedSchemas {
    fn guesses(&self) -> Option<&dyn Guesses> {
        self.values.guesses()
    }

    fn names_types(&self) -> bool {
        self.values.names_types()
    }

    fn has_one_subject(&self) -> bool {
        self.values.has_one_subject()
    }

    async fn sort(&self, source: &Arc<RawBatch>, records: UInt32Array, account: &mut Account) -> Result<Vec<Group>> {
        let mut groups = self.values.sort(source, records, account).await?;
        let mut decoders = lock(&self.decoders);
        for group in &mut groups {
            group.decoder = match decoders.iter().find(|keyed| Arc::ptr_eq(&keyed.value, &group.decoder)) {
                Some(keyed) => keyed.clone(),
                None => {
                    // One that only this list holds has been replaced.
                    decoders.retain(|keyed| Arc::strong_count(&keyed.value) > 1);
                    let keyed = Arc::new(Keyed::around(self.key.clone(), group.decoder.clone(), 0)?);
                    decoders.push(keyed.clone());
                    keyed
                }
            };
        }
        Ok(groups)
    }
}
