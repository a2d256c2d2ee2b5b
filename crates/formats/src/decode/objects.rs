//! What `lookup` and `exec` share: values from outside become columns by the rules of the JSON format.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use landfall_core::error::Result;
use landfall_core::record::text::check_batch_text;
use landfall_core::record::{Account, Partition, RawBatchBuilder, RawRecord};

use super::{Decoder, json_objects};

pub struct Objects {
    decoder: Box<dyn Decoder>,
    /// Each column's name, as JSON.
    keys: Vec<String>,
}

impl Objects {
    /// An error starts with the key `schema`.
    pub fn plan(schema: &str) -> Result<Self> {
        let decoder = json_objects(schema)?;
        let keys = decoder.schema().fields().iter().map(|field| serde_json::json!(field.name()).to_string()).collect();
        Ok(Self { decoder, keys })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.decoder.schema()
    }

    /// Joins a JSON value for each column.
    pub fn object(&self, values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let mut object = String::from("{");
        for (index, (key, value)) in self.keys.iter().zip(values).enumerate() {
            object.extend([if index > 0 { "," } else { "" }, key, ":", value.as_ref()]);
        }
        object + "}"
    }

    /// The columns, and for each object its row in them, or else why it does not fit.
    pub async fn decode(
        &self,
        objects: impl IntoIterator<Item = &str>,
    ) -> Result<(RecordBatch, Vec<Result<u32, String>>)> {
        let (mut batch, mut count, mut bytes) = (RawBatchBuilder::default(), 0, 0);
        for object in objects {
            bytes += object.len();
            check_batch_text(bytes)?;
            batch.push(RawRecord { offset: count, value: Some(object.as_bytes()), ..RawRecord::default() });
            count += 1;
        }
        let (batch, mut account) = (Arc::new(batch.finish(Partition::new("", 0), 0..count)), Account::default());
        let rows = self.decoder.decode(&batch, (0..count as u32).collect(), &mut account).await?;
        let mut outcomes = vec![Ok(0); count as usize];
        for (row, &object) in (0..).zip(rows.origins.values()) {
            outcomes[object as usize] = Ok(row);
        }
        for reject in account.rejected {
            outcomes[reject.record as usize] = Err(reject.reason);
        }
        Ok((rows.columns, outcomes))
    }
}
