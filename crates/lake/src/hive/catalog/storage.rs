//! Whether a table would read the files of a `format` rightly.

use arrow::datatypes::Schema;
use landfall_core::error::{Error, Result};
use landfall_formats::file::{FileFormat, HiveStorage};

use crate::hive::metastore::Storage;

/// What a table must say for files of `columns` whose names end in `extension`, or why none can read them.
pub fn storage_for(format: &FileFormat, columns: &Schema, extension: &str) -> Result<Storage> {
    let HiveStorage { input_format, output_format, serde, serde_parameters } =
        format.hive_storage(columns, extension)?;
    Ok(Storage {
        input_format: input_format.into(),
        output_format: output_format.into(),
        serde: serde.into(),
        serde_parameters: serde_parameters.into_iter().map(|(key, value)| (key.into(), value)).collect(),
    })
}

pub fn check_storage(found: &Storage, wanted: &Storage) -> Result<()> {
    // Hive has the same SerDe for JSON in two packages, and sequence files have that of text.
    let class = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    for (found, wanted) in [(&found.serde, &wanted.serde), (&found.input_format, &wanted.input_format)] {
        let (found, wanted) = (class(found), class(wanted));
        if found != wanted {
            return Err(Error::setup(format_args!("it is read by {found}, and `format` needs {wanted}")));
        }
    }
    let default = |key: &str| match key {
        "field.delim" => Some("\x01"),
        "serialization.null.format" => Some("\\N"),
        _ => None,
    };
    let differs = |(key, value): &(&String, &String)| {
        found.serde_parameters.get(*key).map(String::as_str).or_else(|| default(key)) != Some(value)
    };
    wanted.serde_parameters.iter().find(differs).map_or(Ok(()), |(key, value)| {
        Err(Error::setup(format_args!("`format` needs its SerDe property `{key}` to be {value:?}")))
    })
}
