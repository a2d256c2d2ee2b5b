//! Makes a row of each element of an ARRAY, or each entry of a MAP.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Builder};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use landfall_api::bolt::Bolt;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::{Account, FieldSource, Reads, Rows};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::fan_out::FanOut;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The ARRAY or MAP. Its elements take its place; an entry is a STRUCT of `key` and `value`.
    field: String,
    /// The name of the field that holds an element. By default it is that of `field`.
    into: Option<String>,
    /// Makes one row with NULL of a row that has no elements, as `LATERAL VIEW OUTER` does.
    #[serde(default)]
    outer: bool,
}

impl Config {
    pub fn plan(&self, input: &SchemaRef) -> Result<Box<dyn Bolt>> {
        let (source, field) = FieldSource::find(&self.field, input).at("field")?;
        let element = match field.data_type() {
            DataType::List(item) => item.data_type().clone(),
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                DataType::Struct(entry(pair))
            }
            _ => return Err(Error::setup(format_args!("field: `{}` is not an ARRAY or a MAP", self.field))),
        };
        let fan_out = FanOut::plan(&self.field, self.into.as_deref(), element, input).at("into")?;
        Ok(Box::new(Explode { source, outer: self.outer, fan_out }))
    }
}

/// The members of a map's entry, under Hive's names.
fn entry(pair: &Fields) -> Fields {
    ["key", "value"]
        .into_iter()
        .zip(pair)
        .map(|(name, part)| Field::new(name, part.data_type().clone(), true))
        .collect()
}

struct Explode {
    source: FieldSource,
    outer: bool,
    fan_out: FanOut,
}

impl Bolt for Explode {
    fn schema(&self) -> &SchemaRef {
        &self.fan_out.schema
    }

    fn splits(&self) -> bool {
        true
    }

    fn prune(&mut self, read_after: &Reads) -> Reads {
        self.fan_out.read_after = read_after.clone();
        Reads::All
    }

    fn inspects(&self) -> Option<Reads> {
        Some(self.source.reads())
    }

    fn apply(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        let collections = self.source.values(rows)?;
        let (offsets, elements) = elements(&collections)?;
        let mut picks = UInt32Builder::new();
        let mut counts = Vec::with_capacity(rows.len());
        for (row, ends) in offsets.windows(2).enumerate() {
            // A NULL may still span elements.
            let span = if collections.is_valid(row) { ends[0] as u32..ends[1] as u32 } else { 0..0 };
            let fillers = usize::from(self.outer && span.is_empty());
            counts.push(span.len() + fillers);
            picks.extend(span.map(Some).chain(std::iter::repeat_n(None, fillers)));
        }
        self.fan_out.apply(rows, &counts, take(&elements, &picks.finish(), None)?, account)
    }
}

fn elements(collections: &dyn Array) -> Result<(&OffsetBuffer<i32>, ArrayRef)> {
    if let Some(lists) = collections.as_list_opt::<i32>() {
        return Ok((lists.offsets(), lists.values().clone()));
    }
    let maps = collections.as_map();
    let entries = StructArray::try_new(entry(maps.entries().fields()), maps.entries().columns().to_vec(), None)?;
    Ok((maps.offsets(), Arc::new(entries)))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{refusal, run, select, texts};

    const EXPLODE: &str = "type = 'explode'\nfield = 'parts'\n";

    #[test]
    fn makes_a_row_of_each_element() {
        let rows = texts(&[Some("skipped"), Some("a,b"), None, Some("c")]);
        let rows = select(&["split(value, ',') AS parts", "value"], &rows).slice(1..4);
        let (inner, account) = run(EXPLODE, &rows);
        assert_eq!(inner, ["1 a a,b", "1 b a,b", "3 c c"]);
        assert_eq!((account.added, account.filtered), (vec![(1, 1), (3, 0)], vec![2]));
        assert_eq!(run(&format!("{EXPLODE}outer = true"), &rows).0, ["1 a a,b", "1 b a,b", "2 NULL NULL", "3 c c"]);
    }

    #[test]
    fn makes_a_struct_of_each_entry() {
        let rows = select(&["str_to_map(value) AS parts"], &texts(&[Some("a:1,b")]));
        assert_eq!(run(EXPLODE, &rows).0, ["0 {key: a, value: 1}", "0 {key: b, value: NULL}"]);
        let headers = "type = 'explode'\nfield = '_headers'\ninto = 'header'\nouter = true";
        assert_eq!(run(headers, &texts(&[Some("a")])).0, ["0 a NULL"]);
    }

    #[test]
    fn refuses_a_single_value() {
        let rows = select(&["value AS parts"], &texts(&[]));
        assert_eq!(refusal(EXPLODE, &rows), "field: `parts` is not an ARRAY or a MAP");
    }
}
