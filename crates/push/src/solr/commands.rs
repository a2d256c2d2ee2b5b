//! Changes as Solr's update commands, which it runs in their order.
//!
//! A request with an atomic update is in XML. In JSON, Solr takes `{"set": …}` for a child document if its schema has a
//! field `*`. Any other request is in JSON, since XML cannot hold every character.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder};
use landfall_core::error::{Error, Result};
use landfall_core::record::Rows;
use landfall_formats::encode::OutputFormat;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

type Document<'a> = BTreeMap<String, &'a RawValue>;

/// A row, until its request is put together.
#[derive(Serialize, Deserialize)]
enum Command<'a> {
    Add(#[serde(borrow)] &'a RawValue),
    /// Sets these fields of a document that is there.
    Update(#[serde(borrow)] Document<'a>),
    Delete(String),
}

fn internal(error: serde_json::Error) -> Error {
    Error::halt(format_args!("internal error: {error}"))
}

/// Each row as an item for [`request`]. The first column is the id.
pub fn commands(rows: &Rows) -> Result<ArrayRef> {
    let (documents, mut commands) = (OutputFormat::Json.column(rows)?, BinaryBuilder::new());
    for (row, document) in documents.as_binary::<i32>().iter().flatten().enumerate() {
        let command = match &rows.changes {
            Some(changes) if changes.is_delete(row) => {
                Command::Delete(rows.columns.column(0).as_string::<i32>().value(row).to_owned())
            }
            Some(changes) if changes.is_partial(row) => {
                let mut fields: Document<'_> = serde_json::from_slice(document).map_err(internal)?;
                let names = rows.columns.schema_ref().fields().iter().map(|field| field.name()).enumerate();
                for (_, name) in names.filter(|&(column, _)| changes.is_absent(column, row)) {
                    fields.remove(name);
                }
                Command::Update(fields)
            }
            _ => Command::Add(serde_json::from_slice(document).map_err(internal)?),
        };
        commands.append_value(serde_json::to_vec(&command).map_err(internal)?);
    }
    Ok(Arc::new(commands.finish()))
}

/// The body for a JSON array of `commands`, and its content type.
pub fn request(array: &[u8], id_field: &str) -> Result<(String, &'static str)> {
    let commands: Vec<Command<'_>> = serde_json::from_slice(array).map_err(internal)?;
    let as_json = |command: &Command<'_>| match command {
        Command::Add(document) => Some(format!(r#""add":{{"doc":{document}}}"#)),
        Command::Delete(id) => Some(format!(r#""delete":{{"id":{}}}"#, Value::from(&**id))),
        Command::Update(_) => None,
    };
    if let Some(members) = commands.iter().map(as_json).collect::<Option<Vec<_>>>() {
        return Ok((format!("{{{}}}", members.join(",")), "application/json"));
    }
    let elements = commands.iter().map(|command| as_xml(command, id_field));
    let elements = elements.collect::<serde_json::Result<String>>().map_err(internal)?;
    Ok((format!("<update>{elements}</update>"), "application/xml"))
}

fn as_xml(command: &Command<'_>, id_field: &str) -> serde_json::Result<String> {
    let (fields, is_update) = match command {
        Command::Delete(id) => return Ok(format!("<delete><id>{}</id></delete>", escaped(id))),
        Command::Add(document) => (serde_json::from_str(document.get())?, false),
        Command::Update(fields) => (fields.clone(), true),
    };
    // With this version, Solr refuses an update unless it has the document.
    let mut xml = String::from(if is_update { r#"<field name="_version_">1</field>"# } else { "" });
    for (name, value) in fields {
        let mut values: Vec<&RawValue> =
            if value.get().starts_with('[') { serde_json::from_str(value.get())? } else { vec![value] };
        values.retain(|value| value.get() != "null");
        let sets = is_update && name != id_field;
        let start = format!(r#"<field name="{}"{}"#, escaped(&name), if sets { r#" update="set""# } else { "" });
        if sets && values.is_empty() {
            xml += &format!(r#"{start} null="true"/>"#);
        }
        for value in values {
            let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
            xml += &format!("{start}>{}</field>", escaped(&text));
        }
    }
    Ok(format!("<add><doc>{xml}</doc></add>"))
}

/// A parser would drop a plain carriage return.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\r', "&#13;")
}
