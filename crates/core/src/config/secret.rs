//! A password, a token or a URL that may hold one.

use std::borrow::Cow;
use std::fmt;
use std::process::Command;
use std::sync::Mutex;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::sync::lock;

/// The variables that secrets have been read from.
static VARIABLES: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// Those that count without being named. They may be read only after a child has started, or by other commands.
const USUAL_VARIABLES: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "LANDFALL_AUTH",
];

/// Typed as itself, `{ file = "PATH" }` or `{ env = "NAME" }`. It has neither `Debug` nor `Display`.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Keeps the variables that may hold one from a child, whose output goes to the log.
    pub fn withhold_from(child: &mut Command) {
        let named = lock(&VARIABLES).clone();
        let is_override = |name: &str| name.starts_with("LANDFALL_") && name.contains("__");
        let overrides =
            std::env::vars_os().filter_map(|(name, _)| name.into_string().ok().filter(|name| is_override(name)));
        for name in overrides.chain(named).chain(USUAL_VARIABLES.map(str::to_owned)) {
            child.env_remove(name);
        }
    }
}

/// Editors and `echo` add what nobody meant to be part of it.
impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Source)
    }
}

struct Source;

const SPELLING: &str = r#"write it in quotes, or as { file = "PATH" } or { env = "NAME" }"#;

impl<'de> Visitor<'de> for Source {
    type Value = Secret;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a secret")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Secret, E> {
        Ok(text.into())
    }

    // Serde's own refusal of a number would show it.
    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Secret, E> {
        Err(E::custom(SPELLING))
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Secret, E> {
        Err(E::custom(SPELLING))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut table: A) -> Result<Secret, A::Error> {
        let (entry, more) = (table.next_entry::<String, String>()?, table.next_key::<String>()?);
        let text = match entry.as_ref().filter(|_| more.is_none()).map(|(key, place)| (key.as_str(), place)) {
            Some(("file", path)) => {
                std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))
            }
            Some(("env", name)) => {
                lock(&VARIABLES).push(name.clone());
                std::env::var(name).map_err(|_| format!("the variable {name} is not set"))
            }
            _ => Err(SPELLING.to_owned()),
        };
        text.map(|text| text.as_str().into()).map_err(de::Error::custom)
    }
}

impl JsonSchema for Secret {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "title": "secret", "type": ["string", "object"], "propertyNames": { "enum": ["file", "env"] } })
    }
}

#[cfg(test)]
mod tests {
    use crate::config::load::parse;

    #[derive(serde::Deserialize)]
    struct Section {
        url: super::Secret,
    }

    fn url(value: &str) -> Result<String, String> {
        let config = parse::<Section>(&format!("url = {value}"));
        config.map(|config| config.url.expose().to_owned()).map_err(|error| error.to_string())
    }

    #[test]
    fn it_comes_from_the_text_a_file_or_a_variable() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff} pass word\r\n").unwrap();
        assert_eq!(url(&format!("{{ file = {:?} }}", file.path())).unwrap(), " pass word");
        assert_eq!(url("{ env = 'CARGO_PKG_NAME' }").unwrap(), env!("CARGO_PKG_NAME"));
        let mut child = std::process::Command::new("printenv");
        super::Secret::withhold_from(&mut child);
        assert_eq!(child.arg("CARGO_PKG_NAME").output().unwrap().stdout, b"");
        assert_eq!(url("'plain'").unwrap(), "plain");
    }

    #[test]
    fn the_keys_of_s3_are_withheld_before_they_are_read() {
        let mut child = std::process::Command::new("printenv");
        super::Secret::withhold_from(child.env("AWS_SECRET_ACCESS_KEY", "sesame").env("AWS_REGION", "north"));
        assert_eq!(child.args(["AWS_SECRET_ACCESS_KEY", "AWS_REGION"]).output().unwrap().stdout, b"north\n");
    }

    #[test]
    fn a_mistake_names_the_key_and_not_the_value() {
        assert!(url("{ file = '/missing' }").unwrap_err().starts_with("url: cannot read /missing: "));
        assert_eq!(url("{ env = 'NOT_SET_AT_ALL' }").unwrap_err(), "url: the variable NOT_SET_AT_ALL is not set");
        for value in ["4711", "47.11", "['4711']", "{ text = '4711' }", "{ env = 'PATH', file = '4711' }", "{}"] {
            let error = url(value).unwrap_err();
            assert!(error.starts_with("url: ") && !error.contains("11"), "{error}");
        }
    }
}
