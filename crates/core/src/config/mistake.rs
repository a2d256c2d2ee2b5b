//! What is wrong with a key, in the words of the TOML instead of serde's, and what to do about it.

use std::fmt::{self, Display};

use serde::de;

use crate::error::suggest;

pub type Keys = &'static [&'static str];

/// Other programs' words, and ours. One is offered only in a table that takes it.
const SYNONYMS: [(Keys, &str); 16] = [
    (&["source", "sources", "input"], "spout"),
    (&["transforms", "processors"], "bolts"),
    (&["dlq", "errors"], "dead_letters"),
    (&["auto_offset_reset", "auto.offset.reset", "auto", "offset"], "start"),
    (&["filter", "condition"], "where"),
    (&["columns", "select"], "fields"),
    (&["dir", "directory", "folder"], "path"),
    (&["separator", "sep"], "delimiter"),
    (&["interval", "time"], "age"),
    (&["column_family"], "family"),
    (&["headers"], "http_headers"),
    (&["fields"], "send"),
    (&["principal"], "server_principal"),
    (&["ca"], "ca_file"),
    (&["cert", "certificate"], "certificate_file"),
    (&["key"], "key_file"),
];

/// Keys that are often put in the wrong table, or that have no one counterpart here.
const ADVICE: [(Keys, &str); 7] = [
    (&["name"], "the pipeline's `name` goes above the first header, and a sink's into its header"),
    (&["database", "namespace"], "write it in `table`, as `database.table` for Hive or `namespace:table` for HBase"),
    (&["security", "security.protocol", "security_protocol", "ssl"], "set `tls`, and for Kafka's login `sasl`"),
    (&["truststore", "keystore"], "convert it to PEM, for `ca_file`, `certificate_file` and `key_file` in `tls`"),
    (&["workers", "parallelism"], "set the number of threads with `workers`, above the first header"),
    (&["brokers", "bootstrap", "bootstrap.servers"], "list the brokers in `brokers`, under `[kafka]`"),
    (&["compression"], r#"set a file's codec in `format`, as in `{ type = "text", compression = "gzip" }`"#),
];

#[derive(Debug)]
pub struct Mistake {
    path: String,
    problem: Problem,
}

#[derive(Debug)]
enum Problem {
    UnknownKey { key: String, valid: Vec<&'static str> },
    Other(String),
}

impl Mistake {
    /// Puts a key or an index in front of the path.
    pub fn under(mut self, step: impl Display) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{step}{dot}{}", self.path);
        self
    }

    /// Notes keys that the same table may hold for another struct.
    pub fn beside(mut self, keys: Keys) -> Self {
        if let Problem::UnknownKey { key, valid } = &mut self.problem
            && *key == self.path
        {
            valid.extend(keys);
        }
        self
    }
}

impl Display for Mistake {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.problem {
            Problem::UnknownKey { key, valid } => write!(formatter, "{path}: unknown key; {}", advise(key, valid)),
            Problem::Other(problem) => write!(formatter, "{path}: {problem}"),
        }
    }
}

fn advise(key: &str, valid: &[&'static str]) -> String {
    if let Some((_, ours)) = SYNONYMS.iter().find(|(theirs, ours)| theirs.contains(&key) && valid.contains(ours)) {
        return format!("did you mean `{ours}`?");
    }
    match ADVICE.iter().find(|(keys, _)| keys.contains(&key)) {
        Some((_, advice)) => (*advice).to_owned(),
        None => suggest(key, valid.iter().copied()),
    }
}

impl std::error::Error for Mistake {}

impl de::Error for Mistake {
    fn custom<T: Display>(message: T) -> Self {
        Self { path: String::new(), problem: Problem::Other(message.to_string()) }
    }

    fn unknown_field(key: &str, valid: Keys) -> Self {
        Self { path: key.to_owned(), problem: Problem::UnknownKey { key: key.to_owned(), valid: valid.to_vec() } }
    }

    fn unknown_variant(name: &str, valid: Keys) -> Self {
        if name == "csv" && valid.contains(&"text") {
            return Self::custom("unknown value `csv`; a sink writes CSV as `text`, with commas by default");
        }
        Self::custom(format_args!("unknown value `{name}`; {}", suggest(name, valid.iter().copied())))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom("this key is required").under(key)
    }

    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number from 0 up",
            "i32" | "i64" => "a whole number",
            "f64" => "a number",
            "a boolean" => "a boolean, `true` or `false`",
            "a sequence" => "a list",
            "a map" => "a table",
            name if name.starts_with("struct ") => "a table",
            name if name.starts_with("a nonzero") => "a whole number from 1 up",
            other => other,
        };
        match found {
            // What belongs in a table may be a password.
            de::Unexpected::Str(_) if expected == "a table" => Self::custom("expected a table, found a string"),
            de::Unexpected::Seq if expected == "a table" => {
                Self::custom("expected a table, found a list; give each entry a name, as in `[sinks.NAME]`")
            }
            de::Unexpected::Map if expected == "a list" => {
                Self::custom("expected a list, found a table; a header takes double brackets, as in `[[bolts]]`")
            }
            de::Unexpected::Map if expected == "a string" => {
                Self::custom("expected a string, found a table; write a key without dots, and a template in quotes")
            }
            de::Unexpected::Map => Self::custom(format_args!("expected {expected}, found a table")),
            _ if expected == "a string" => Self::custom("expected a string; write all of it in one pair of quotes"),
            de::Unexpected::Seq => Self::custom(format_args!("expected {expected}, found a list")),
            _ => Self::custom(format_args!("expected {expected}, found {found}")),
        }
    }

    fn invalid_value(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }
}
