//! A made-up database table that changes at random, and what each program would write of that.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub const FORMATS: [&str; 5] = ["debezium", "maxwell", "canal", "goldengate", "upsert"];
pub const SCHEMA: &str = "id BIGINT, name STRING, note STRING, score INT";

/// A key, a value, and the id whose partition it goes to.
pub type Record = (String, Option<String>, u64);

pub struct Source {
    pub rows: BTreeMap<u64, Value>,
    format: &'static str,
    random: fastrand::Rng,
    keys: u64,
    /// A changed key stays in its partition.
    partitions: u64,
    /// Whether an update may leave out an unchanged `note`.
    pub has_partial_updates: bool,
}

impl Source {
    pub fn new(format: &'static str, seed: u64, keys: u64, partitions: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { rows: BTreeMap::new(), format, random, keys, partitions, has_partial_updates: true }
    }

    /// Changes one row.
    pub fn change(&mut self) -> Vec<Record> {
        let id = self.random.u64(..self.keys);
        let text = |random: &mut fastrand::Rng| json!((random.u8(..5) > 0).then(|| format!("é\"<&{}", random.u16(..))));
        let (name, note, score) = (text(&mut self.random), text(&mut self.random), self.random.u8(..10));
        let (before, mut after) =
            (self.rows.remove(&id), json!({"id": id, "name": name, "note": note, "score": score}));
        let (moved, mut is_partial) = (id + self.partitions, false);
        match (&before, self.random.u8(..8)) {
            (Some(_), 0 | 1) => return self.write(before, None, false),
            (Some(_), 2) if !self.rows.contains_key(&moved) => after["id"] = moved.into(),
            (Some(before), 3..=5) => (after["note"], is_partial) = (before["note"].clone(), self.has_partial_updates),
            _ => {}
        }
        self.rows.insert(after["id"].as_u64().unwrap(), after.clone());
        self.write(before, Some(after), is_partial)
    }

    fn write(&self, before: Option<Value>, mut after: Option<Value>, is_partial: bool) -> Vec<Record> {
        let id_of = |row: &Option<Value>| row.as_ref().map(|row| row["id"].as_u64().unwrap());
        let (id, kind) =
            (id_of(&after).or(id_of(&before)).unwrap(), usize::from(before.is_some()) + usize::from(after.is_none()));
        if kind == 1 && id_of(&before) != Some(id) && matches!(self.format, "debezium" | "upsert") {
            return [self.write(before, None, false), self.write(None, after, false)].concat();
        }
        let row = after.clone().or(before.clone()).unwrap();
        let old = before
            .iter()
            .flat_map(|before| before.as_object().unwrap().clone())
            .filter(|(name, old)| row[name] != *old);
        let (old, key_only) = (Value::from_iter(old), before.as_ref().map(|before| json!({"id": before["id"]})));
        match (after.as_mut().filter(|_| is_partial), self.format) {
            (Some(after), "debezium") => after["note"] = "__debezium_unavailable_value".into(),
            (Some(after), "maxwell" | "goldengate") => drop(after.as_object_mut().unwrap().remove("note")),
            _ => {}
        }
        let as_texts = |row: &Value| {
            let text = |value: &Value| if value.is_number() { value.to_string().into() } else { value.clone() };
            Value::from_iter(row.as_object().unwrap().iter().map(|(name, value)| (name.clone(), text(value))))
        };
        let value = match self.format {
            "debezium" => {
                json!({"before": key_only.filter(|_| kind == 2), "after": after, "op": (["c", "u", "d"][kind])})
            }
            "maxwell" => {
                json!({"database": "d", "table": "t", "type": (["insert", "update", "delete"][kind]), "data": after.unwrap_or(row), "old": old})
            }
            "canal" => json!({"database": "d", "table": "t", "pkNames": ["id"], "isDdl": false,
                "type": (["INSERT", "UPDATE", "DELETE"][kind]), "data": [as_texts(&row)], "old": [as_texts(&old)]}),
            "goldengate" => {
                json!({"table": "D.T", "primary_keys": ["ID"], "op_type": (["I", "U", "D"][kind]), "before": key_only, "after": after})
            }
            _ => json!(after),
        };
        let key = if self.format == "maxwell" {
            json!({"database": "d", "table": "t", "pk.id": id})
        } else {
            json!({"id": id})
        };
        let mut records = vec![(key.to_string(), (!value.is_null()).then(|| value.to_string()), id)];
        records.extend((self.format == "debezium" && kind == 2).then(|| (key.to_string(), None, id)));
        records
    }
}
