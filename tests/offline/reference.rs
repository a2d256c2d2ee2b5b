//! The schema file and the reference are what the config structs say. With `REGENERATE=1` this writes both.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::landfall;

const INTRODUCTION: &str = "# Reference

Every key of the TOML. A pipeline needs `name`, `spout`, a sink and `kafka`; [Configuration](configuration.md) says how files and
variables combine. A table that needs only its `type` may be written as that word, as in `format = \"json\"`.

This page and [landfall.schema.json](../landfall.schema.json) are made from the config structs' comments, by
`REGENERATE=1 scripts/test the_generated_files`.
";

/// Tables that many sections share, by where each is first met, and a heading that suits them all.
const SHARED: [(&str, &str); 2] = [("dead_letters: hdfs.rotate", "hdfs.rotate"), ("hbase.tls", "SERVER.tls")];

#[derive(Default)]
struct Reference {
    text: String,
    /// The tables written so far, and their headings. One that recurs is only linked to.
    sections: Vec<(Value, String)>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('|', "\\|")
}

fn typed(schema: &Value) -> impl Iterator<Item = &Value> {
    list(&schema["oneOf"]).iter().filter(|variant| variant["type"] == "object")
}

/// Without `type`, and without those that only allow a key which is described beside them.
fn keys(table: &Value) -> Vec<(&String, &Value)> {
    let keys = table["properties"].as_object().into_iter().flatten();
    let mut keys = Vec::from_iter(keys.filter(|(_, schema)| schema.is_object() && schema["const"].is_null()));
    keys.sort_by_key(|(key, _)| !list(&table["required"]).contains(&key.as_str().into()));
    keys
}

fn link(text: &str, heading: &str) -> String {
    let anchor = heading.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "");
    format!("[{text}](#{})", anchor.to_lowercase())
}

impl Reference {
    /// What a value may be. Tables that need a section of their own are added to `pending`.
    fn kind<'a>(&mut self, path: String, schema: &'a Value, pending: &mut Vec<(String, &'a Value)>) -> String {
        let choices = list(&schema["oneOf"]).iter().chain([schema]);
        let choices =
            Vec::from_iter(choices.flat_map(|choice| list(&choice["enum"]).iter().chain(choice.get("const"))));
        if schema["properties"].is_object() || typed(schema).next().is_some() {
            let shape = Value::from_iter([schema["properties"].clone(), schema["oneOf"].clone()]);
            if !self.sections.iter().any(|(known, _)| *known == shape) {
                let path = SHARED.iter().find(|(first, _)| *first == path).map_or(path, |(_, name)| (*name).to_owned());
                self.sections.push((shape.clone(), path.clone()));
                pending.push((path, schema));
            }
            link("table", &self.sections.iter().find(|(known, _)| *known == shape).unwrap().1)
        } else if !choices.is_empty() {
            Vec::from_iter(choices.iter().map(|choice| format!("`{choice}`"))).join(", ")
        } else if schema["items"].is_object() {
            format!("list: {}", self.kind(path, &schema["items"], pending))
        } else if schema["additionalProperties"].is_object() {
            format!("by name: {}", self.kind(format!("{path}.NAME"), &schema["additionalProperties"], pending))
        } else {
            schema["title"].as_str().or(schema["type"].as_str()).unwrap_or("any").replace("object", "table")
        }
    }

    /// With a `model`, it lists only the keys that this lacks.
    fn section(&mut self, heading: &str, table: &Value, depth: usize, model: Option<&(String, &Value)>) {
        self.text +=
            &format!("\n{} {}\n\n", "#".repeat(depth), if heading.is_empty() { "The pipeline" } else { heading });
        let mut own_keys = keys(table);
        if let Some((name, model)) = model {
            own_keys.retain(|key| !keys(model).contains(key));
            self.text += &format!("It takes the keys of {}.\n", link(name, name));
            if own_keys.is_empty() {
                return;
            }
            self.text += "\n";
        }
        self.text += "| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |\n";
        let (mut pending, mut types) = (Vec::new(), Vec::new());
        for variant in typed(table) {
            let name = variant["properties"]["type"]["const"].as_str().unwrap();
            let (value, own) = (format!("`\"{name}\"`"), format!("{heading}: {name}"));
            let value = if keys(variant).is_empty() { value } else { link(&value, &own) };
            self.text += &format!("| `type` | {value} | | {} |\n", description(variant));
            types.extend((!keys(variant).is_empty()).then_some((own, variant)));
        }
        for (key, schema) in own_keys {
            let path = if heading.is_empty() { key.clone() } else { format!("{heading}.{key}") };
            assert!(schema["description"].is_string(), "`{path}` needs a doc comment");
            let default = match &schema["default"] {
                _ if list(&table["required"]).contains(&key.as_str().into()) => "required".to_owned(),
                Value::Null | Value::Object(_) => String::new(),
                value => format!("`{value}`").replace('|', "\\|"),
            };
            let choices = list(&schema["oneOf"]).iter().filter(|choice| choice["description"].is_string());
            let choices =
                choices.filter_map(|choice| Some(format!(" `{}`: {}", choice.get("const")?, description(choice))));
            let meaning = description(schema) + &choices.collect::<String>();
            let kind = self.kind(path, schema, &mut pending);
            self.text += &format!("| `{key}` | {kind} | {default} | {meaning} |\n");
        }
        for (place, (heading, table)) in types.iter().chain(&pending).enumerate() {
            // An earlier type whose many keys it all has, as each store has those of HDFS.
            let is_model = |(_, other): &&(String, &Value)| {
                keys(other).len() > 3 && keys(other).iter().all(|key| keys(table).contains(key))
            };
            let depth = if heading.contains([':', '.']) && !heading.ends_with("NAME") { 3 } else { 2 };
            self.section(heading, table, depth, types.get(..place).and_then(|earlier| earlier.iter().find(is_model)));
        }
    }
}

#[test]
fn the_generated_files_are_current() {
    let schema = landfall("schema", "", "").out;
    let mut reference = Reference { text: INTRODUCTION.to_owned(), ..Reference::default() };
    reference.section("", &serde_json::from_str(&schema).unwrap(), 2, None);
    for (name, text) in [("docs/landfall.schema.json", schema), ("docs/reference/keys.md", reference.text)] {
        let path = Path::new(name);
        if std::env::var_os("REGENERATE").is_some() {
            fs::write(path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(path).unwrap() == text,
            "{name} is out of date; the top of docs/reference/keys.md has the command"
        );
    }
}
