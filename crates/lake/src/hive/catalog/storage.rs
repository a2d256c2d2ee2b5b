//! Whether a table would read the files of a `format` rightly.

use arrow::datatypes::Schema;
use landfall_core::error::{Error, Result};
use landfall_formats::file::{FileFormat, HiveStorage};

use crate::hive::metastore::{Storage, Table};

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

/// `format` as it is written into `table`.
pub fn format_in(table: &Table, format: &FileFormat) -> FileFormat {
    format.in_table(says(&table.storage, table, "serialization.null.format", ""))
}

/// Whether Hive reads files that need `wanted` rightly, in `table` or in a partition of it, which is stored as `found`.
pub fn check_storage(found: &Storage, table: &Table, wanted: &Storage) -> Result<()> {
    // Hive has the same SerDe for JSON in two packages, and sequence files have that of text.
    let class = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    for (found, wanted) in [(&found.serde, &wanted.serde), (&found.input_format, &wanted.input_format)] {
        let (found, wanted) = (class(found), class(wanted));
        if found != wanted {
            return Err(Error::setup(format_args!("it is read by {found}, and `format` needs {wanted}")));
        }
    }
    for (key, value) in &wanted.serde_parameters {
        if !says(found, table, key, value) {
            return Err(Error::setup(format_args!("`format` needs its SerDe property `{key}` to be {value:?}")));
        }
    }
    for (key, value) in found.serde_parameters.iter().chain(&table.parameters) {
        if let Some(harm) = harm(key, value, table, wanted) {
            return Err(Error::setup(format_args!(
                "its property `{key}` {harm}; remove it with ALTER TABLE, or write to another table"
            )));
        }
    }
    Ok(())
}

/// What the SerDe's properties and the table's say of `key`. Hive hands both to the SerDe, and which of them wins
/// differs between a table and a partition.
fn values<'a>(found: &'a Storage, table: &'a Table, key: &str) -> Vec<&'a str> {
    [&found.serde_parameters, &table.parameters].into_iter().filter_map(|map| Some(map.get(key)?.as_str())).collect()
}

fn says(found: &Storage, table: &Table, key: &str, wanted: &str) -> bool {
    let mut said = values(found, table, key);
    if said.is_empty() && key == "field.delim" {
        said = values(found, table, "serialization.format");
    }
    if said.is_empty() {
        return matches!((key, wanted), ("field.delim", "\x01") | ("serialization.null.format", "\\N"));
    }
    // A delimiter may be given by its number.
    let is_number =
        |value: &str| key.ends_with(".delim") && value.parse::<u8>().is_ok_and(|byte| wanted.as_bytes() == [byte]);
    said.into_iter().all(|value| value == wanted || is_number(value))
}

/// How a property would make Hive misread the files.
fn harm(key: &str, value: &str, table: &Table, wanted: &Storage) -> Option<&'static str> {
    let is_lines = wanted.input_format.ends_with(".TextInputFormat");
    let is_any = |harmless: &[&str]| harmless.iter().any(|harmless| value.trim().eq_ignore_ascii_case(harmless));
    let has = |hive_type: &str| table.columns.iter().any(|column| column.hive_type.contains(hive_type));
    // Hive tries these first and its own spelling last, which is ours. Neither kind can match that.
    let spares_times = || value.split(',').all(|pattern| pattern.trim() == "millis" || pattern.contains("'T'"));
    Some(match key {
        // Whatever the format: only some of Hive's readers ask for it before they skip.
        "skip.header.line.count" | "skip.footer.line.count" if !is_any(&["0"]) => "makes Hive skip rows of each file",
        "avro.schema.literal" | "avro.schema.url" if wanted.serde.ends_with("AvroSerDe") && !is_any(&["none"]) => {
            "makes Hive read the files by another schema than that of its columns"
        }
        _ if !is_lines => return None,
        "serialization.encoding" if !is_any(&["UTF-8", "UTF8"]) => "names another encoding than the files' UTF-8",
        "textinputformat.record.delimiter" if value != "\n" => "ends a row elsewhere than at a line feed",
        "escape.delim" if wanted.serde.ends_with("LazySimpleSerDe") && !wanted.serde_parameters.contains_key(key) => {
            "makes Hive take a character for an escape, and `format` escapes nothing"
        }
        "timestamp.formats" if has("timestamp") && !spares_times() => {
            "may make Hive read other times than were written"
        }
        "json.binary.format" if has("binary") && !is_any(&["base64"]) => "keeps Hive from decoding Base64",
        "hive.serialization.decode.binary.as.base64" if has("binary") && !is_any(&["true"]) => {
            "keeps Hive from decoding Base64"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use landfall_core::record::schema::parse_columns;

    use super::*;
    use crate::hive::catalog::names::Naming;

    /// Whether a table that was made for `format` still passes with the property, on itself and on its SerDe.
    fn passes(format: &str, key: &str, value: &str) -> [bool; 2] {
        let (format, fields) =
            (landfall_core::config::parse(format).unwrap(), parse_columns("t TIMESTAMP, b BINARY").unwrap());
        let wanted = storage_for(&format, &fields, "").unwrap();
        let columns = fields.fields().iter().map(|field| Naming::General.column_for(field)).collect();
        let mut tables =
            [(); 2].map(|()| Table { storage: wanted.clone(), columns: Vec::clone(&columns), ..Table::default() });
        tables[0].parameters.insert(key.into(), value.into());
        tables[1].storage.serde_parameters.insert(key.into(), value.into());
        tables.map(|table| check_storage(&table.storage, &table, &wanted).is_ok())
    }

    #[test]
    fn a_property_is_refused_only_with_a_value_that_changes_what_is_read() {
        let text = "type = 'text'\nescape = 'none'\nnull = 'x'";
        for (format, key, harmless, harmful) in [
            ("type = 'orc'", "skip.header.line.count", "0", "1"),
            ("type = 'json'", "skip.footer.line.count", "0", "2"),
            ("type = 'json'", "json.binary.format", "BASE64", "rawstring"),
            ("type = 'avro'", "avro.schema.url", "none", "/a.avsc"),
            (text, "serialization.encoding", "utf-8", "ISO-8859-1"),
            (text, "field.delim", "44", ";"),
            (text, "serialization.null.format", "x", ""),
            (text, "textinputformat.record.delimiter", "\n", "|"),
            (text, "timestamp.formats", "yyyy-MM-dd'T'HH:mm:ss,millis", "yyyy-dd-MM HH:mm:ss"),
        ] {
            assert_eq!([passes(format, key, harmless), passes(format, key, harmful)], [[true; 2], [false; 2]], "{key}");
        }
        assert_eq!(passes(text, "escape.delim", "\\"), [false; 2]);
        assert_eq!(passes("type = 'orc'", "serialization.encoding", "GBK"), [true; 2]);
    }
}
