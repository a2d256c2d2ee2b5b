//! The name of a Hive table.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

/// Both parts are in lower case, as the metastore keeps them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(with = "String")]
pub struct TableName {
    pub database: String,
    pub name: String,
}

impl TableName {
    /// Of each part.
    pub const MAX_CHARS: usize = 128;
}

impl FromStr for TableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let part = |part: &str| {
            let part = part.trim().trim_matches('`');
            if (1..=Self::MAX_CHARS).contains(&part.len())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                return Ok(part.to_ascii_lowercase());
            }
            Err(format!(
                "`{text}` is not a table name; write `table` or `database.table`, \
                 each of up to {} ASCII letters, digits and underscores",
                Self::MAX_CHARS
            ))
        };
        let (database, name) = text.split_once('.').unwrap_or(("default", text));
        Ok(Self { database: part(database)?, name: part(name)? })
    }
}

impl<'de> Deserialize<'de> for TableName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.database, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_hive_reads_them() {
        for text in ["word_count2", " Default.WORD_count2 ", "`default`.`word_count2`"] {
            assert_eq!(text.parse::<TableName>().unwrap().to_string(), "default.word_count2");
        }
        for text in ["", "db.", ".t", "a.b.c", "word-count", "a b", "../t", "tábla", &"t".repeat(129)] {
            assert!(text.parse::<TableName>().is_err(), "{text}");
        }
    }
}
