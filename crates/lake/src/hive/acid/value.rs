//! A Hive sink's positions, as they are stored.

use std::collections::BTreeMap;

use landfall_api::claims::{Claims, Owner};
use landfall_api::sink::Part;
use landfall_api::versioned::{parse_versioned, to_json};
use landfall_core::error::Result;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Value {
    landfall: u32,
    /// Tells the table that was written from any other, even one of the same name.
    table: Option<String>,
    claims: Claims,
    /// Instead of those two, in a sink that has many tables or types of record. By their topic, and then by their
    /// route, a space and their type.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    parts: BTreeMap<String, BTreeMap<String, (Option<String>, Claims)>>,
}

impl Value {
    pub fn parse(json: &str) -> Result<Self> {
        parse_versioned(json.as_bytes(), FORMAT)
    }

    /// In today's format, whichever it was read in.
    pub fn into_json(self) -> Result<String> {
        to_json(&Self { landfall: FORMAT, ..self })
    }

    pub fn entry(&mut self, part: Option<&Part>) -> (&mut Option<String>, &mut Claims) {
        let Some(Part { topic, record_type, route }) = part else { return (&mut self.table, &mut self.claims) };
        let (table, claims) =
            self.parts.entry(topic.to_string()).or_default().entry(format!("{route} {record_type}")).or_default();
        (table, claims)
    }

    pub fn is_live(&self, owner: &Owner) -> bool {
        self.claims.is_live(owner)
            || self.parts.values().flat_map(BTreeMap::values).any(|(_, claims)| claims.is_live(owner))
    }

    /// Another topic that has the same route.
    pub fn rival(&self, Part { topic, route, .. }: &Part) -> Option<&String> {
        let has_route = |key: &String| key.rsplit_once(' ').is_some_and(|(own, _)| own == route);
        self.parts
            .iter()
            .find(|(other, parts)| ***other != **topic && parts.keys().any(has_route))
            .map(|(other, _)| other)
    }
}

#[cfg(test)]
mod tests {
    use landfall_core::record::Partition;

    use super::*;
    use crate::hive::acid::stored_value::row;

    #[test]
    fn format_2_has_the_positions_of_each_part() {
        let json = include_str!("../../../../../tests/data/formats/2/hive-value.json");
        let mut value = Value::parse(json).unwrap();
        let part = Part { topic: "parted".into(), record_type: "".into(), route: "default.parted_us".into() };
        let (table, claims) = value.entry(Some(&part));
        assert_eq!((table.as_deref(), claims.positions()[&Partition::new("parted", 0)].next), (Some("920"), 2));
        assert_eq!(to_json(&value).unwrap(), json);
    }

    #[test]
    fn format_1_opens_on_hive_4_and_3_and_a_newer_one_is_refused() {
        let (write_id, txn, in_row) = row(include_str!("../../../../../tests/data/formats/1/hive3-row.txt")).unwrap();
        assert_eq!((write_id, txn), (7, 12));
        let in_view = include_str!("../../../../../tests/data/formats/1/hive-value.json");
        for (json, table) in [(in_view, "42"), (in_row, "default.frozen@1798228655")] {
            let value = Value::parse(json).unwrap();
            let position = value.claims.positions()[&Partition::new("frozen", 0)].clone();
            assert_eq!((value.table.as_deref(), position.next, position.totals.written), (Some(table), 6, 5));
            assert!(value.claims.is_live(&Owner::of("6b381883f61345ffb15567a721d3d029")));
            assert_eq!(to_json(&value).unwrap(), json);
            let newer = json.replace(r#""landfall":1"#, r#""landfall":3"#);
            let refusal = Value::parse(&newer).err().unwrap();
            assert!(refusal.to_string().contains("newer landfall"));
        }
    }
}
