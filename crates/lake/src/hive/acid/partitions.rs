//! The partition of each row, and where a new one is put.

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::parse_column;
use landfall_core::record::text::excerpt;
use landfall_core::record::{FieldSource, Rows};
use landfall_expr::Template;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use crate::hive::catalog::{Naming, NewPartition, check_fit};
use crate::hive::metastore::Column;
use crate::hive::partition_name::{escape, refusal, unescape};

/// What HDFS allows a folder's name by default.
const MAX_FOLDER_BYTES: usize = 255;

pub struct Partitioning {
    name: Template,
    /// The indices of the fields that fill it.
    fields: Vec<usize>,
}

impl Partitioning {
    /// Each key takes its value from the field of its name.
    pub fn new(keys: &[Column], fields: &SchemaRef) -> Result<Self> {
        let step = |key: &Column| {
            let name =
                Naming::General.field_of(&key.name, fields).map_or(&key.name, |index| fields.field(index).name());
            let (FieldSource::Column(index), field) = FieldSource::find(name, fields)? else {
                return Err(Error::setup("it is written only if `fields` lists it"));
            };
            let column = parse_column(&key.name, &key.hive_type)?;
            if column.data_type() != &DataType::Utf8 {
                check_fit(&field, &column)?;
            }
            let mut step = String::new();
            escape(Some(&key.name), &mut step);
            Ok((format!("{step}={{{name}}}"), index))
        };
        let steps = keys.iter().map(|key| step(key).at(format_args!("the partition key `{}`", key.name)));
        let (steps, indices): (Vec<_>, Vec<_>) = steps.collect::<Result<_>>()?;
        Ok(Self { name: Template::plan(&steps.join("/"), fields)?, fields: indices })
    }

    /// For each key, the index of the field that fills it.
    pub fn fields(&self) -> &[usize] {
        &self.fields
    }

    /// True only if all values are, and much quicker than looking at their names.
    pub fn is_ascii(&self, rows: &Rows) -> bool {
        self.fields.iter().map(|&index| rows.columns.column(index)).all(|values| match values.as_string_opt::<i32>() {
            Some(texts) => texts.is_ascii(),
            None => values.data_type().is_primitive() || values.data_type() == &DataType::Boolean,
        })
    }

    /// As Hive spells them.
    pub fn names(&self, rows: &Rows) -> Result<StringArray> {
        self.name.render(rows, escape)
    }
}

/// Why there can be no partition of this name.
pub fn fault(name: &str) -> Option<String> {
    let folder_bytes = |step: &str| step.bytes().map(|byte| if byte.is_ascii() { 1 } else { 3 }).sum::<usize>();
    let is_long = |step| folder_bytes(step) > MAX_FOLDER_BYTES;
    let why = if name.len() * 3 > MAX_FOLDER_BYTES && name.split('/').any(is_long) {
        "is too long: escaped, a key and its value may take 255 bytes"
    } else {
        refusal(name)?
    };
    Some(format!("the partition `{}` {why}", excerpt(name)))
}

/// Its folder is in ASCII whatever its values are, since Hive's compactor would empty any other.
pub fn new_partition(name: &str, table_location: &str) -> NewPartition {
    let values = name.split('/').filter_map(|step| Some(unescape(step.split_once('=')?.1).into_owned()));
    let location = format!("{}/{}", table_location.trim_end_matches('/'), utf8_percent_encode(name, CONTROLS));
    NewPartition { name: name.to_owned(), values: values.collect(), location }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_text_and_its_folder_is_ascii() {
        let partition = new_partition("a=ö x/b=%25C3%2F..", "hdfs://nn/t/");
        assert_eq!(partition.values, ["ö x", "%C3/.."]);
        assert_eq!(partition.location, "hdfs://nn/t/a=%C3%B6 x/b=%25C3%2F..");
    }

    #[test]
    fn names_are_refused_only_past_the_limits() {
        let step = |text: &str, count| format!("k={}", text.repeat(count));
        let steps = |count| vec![step("x", 253); count].join("/");
        for name in [step("x", 253), step("ö", 42), steps(3), "a=x /b=%2500".into()] {
            assert_eq!(fault(&name), None);
        }
        for name in [step("x", 254), step("ö", 43), steps(3) + "/k=x", "a=x ".into(), "a=%00".into()] {
            assert!(fault(&name).is_some(), "{name}");
        }
    }
}
