//! Lays files over each other in order, then `LANDFALL_SECTION__KEY` variables over them.

use std::path::{Path, PathBuf};

use config::builder::DefaultState;
use config::{Config, ConfigBuilder, Environment, File, FileFormat, Source, Value};
use serde::de::DeserializeOwned;

use super::tree;
use crate::error::{Error, Locate, Result};

const BACKSLASH: &str = "to keep a backslash, put the text in single quotes, as in '\\d', or in three if it holds any";

const SAMPLE: &str = "if it holds records and no settings, give it on standard input, with `<` before its name";

/// The parser's words for a mistake, and what to do about it.
const SYNTAX_ADVICE: [(&str, &str); 3] = [
    ("missing escaped value", BACKSLASH),
    ("too few unicode value digits", BACKSLASH),
    ("duplicate key", "give each key and header once in a file, and each sink a name of its own"),
];

const TOP_LEVEL_VARIABLES: [&str; 3] = ["LANDFALL_NAME", "LANDFALL_WORKERS", "LANDFALL_MEMORY"];

/// The merged tree.
#[derive(Clone, Default)]
pub struct Layers(Value);

impl Layers {
    /// Of one text, with no variables laid over it.
    pub fn of(toml: &str) -> Result<Self> {
        merge(Config::builder().add_source(File::from_str(toml, FileFormat::Toml)))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        tree::deserialize(self.0.clone())
    }

    /// The same tree after a change to it.
    pub fn edited(&self, change: impl FnOnce(&mut serde_json::Value)) -> Result<Self> {
        let mut all = self.read()?;
        change(&mut all);
        serde_json::from_value(all).map(Self).map_err(Error::setup)
    }

    /// Changes with what these sections say, except in the keys `ignored`, and with landfall's version.
    pub fn checksum(&self, sections: &[&str], ignored: &[(&str, &str)]) -> Result<u32> {
        let (mut all, mut checksum) = (self.read::<serde_json::Value>()?, flate2::Crc::new());
        for (section, key) in ignored {
            all.get_mut(section).and_then(|section| section.as_object_mut()?.remove(*key));
        }
        all.sort_all_objects();
        checksum.update(env!("CARGO_PKG_VERSION").as_bytes());
        sections.iter().for_each(|section| checksum.update(all[section].to_string().as_bytes()));
        Ok(checksum.sum())
    }
}

pub fn load(files: &[PathBuf]) -> Result<Layers> {
    let (mut layers, mut named, mut cases) = (Config::builder(), None, Vec::new());
    for path in files {
        let text = std::fs::read_to_string(path).map_err(Error::setup).at(path.display())?;
        let file = File::from_str(&text, FileFormat::Toml);
        // Parsed once here, since the merge would not say which file is broken.
        let keys = file.collect().map_err(|error| syntax_error(&error, path)).at(path.display())?;
        // Any other list replaces an earlier file's, but a case that vanished would seem to pass.
        if let Some(own) = keys.get("tests").and_then(|own| own.clone().into_array().ok()) {
            cases.extend(own);
            layers = layers.set_override("tests", cases.clone()).map_err(Error::setup)?;
        }
        if let Some(name) = keys.get("name").map(Value::to_string) {
            let (first, known) = named.get_or_insert((path, name.clone()));
            if *known != name {
                return Err(Error::setup(format_args!(
                    "{} is the pipeline {known:?} and {} is {name:?}, but all files of a command are laid over each other \
                     into one pipeline. Run each by itself. To run one under another name, set LANDFALL_NAME",
                    first.display(),
                    path.display(),
                )));
            }
        }
        layers = layers.add_source(file);
    }
    merge(layers.add_source(overrides(
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
    )))
}

/// The parser quotes the line that it stumbled over, which may hold a password.
fn syntax_error(error: &config::ConfigError, path: &Path) -> Error {
    let is_excerpt = |line: &&str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
    let message = Vec::from_iter(error.to_string().lines().filter(|line| !is_excerpt(line))).join(": ");
    let is_sample = path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("toml"));
    let advice = SYNTAX_ADVICE.iter().find(|(symptom, _)| message.contains(*symptom)).map(|(_, advice)| *advice);
    match advice.or(is_sample.then_some(SAMPLE)) {
        Some(advice) => Error::setup(format_args!("{message}; {advice}")),
        None => Error::setup(message),
    }
}

/// Reads one text, with no variables laid over it.
pub fn parse<T: DeserializeOwned>(toml: &str) -> Result<T> {
    Layers::of(toml)?.read()
}

/// Kubernetes sets `LANDFALL_PORT` and the like for a service named landfall, so a variable without
/// a section counts only if it is a top-level key.
fn overrides(variables: impl Iterator<Item = (String, String)>) -> Environment {
    let ours = variables.filter(|(name, _)| name.contains("__") || TOP_LEVEL_VARIABLES.contains(&name.as_str()));
    Environment::with_prefix("LANDFALL").prefix_separator("_").separator("__").source(Some(ours.collect()))
}

fn merge(layers: ConfigBuilder<DefaultState>) -> Result<Layers> {
    Ok(Layers(layers.build().map_err(Error::setup)?.cache))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Root {
        workers: u32,
        memory: Option<String>,
        hbase: Section,
    }

    #[derive(serde::Deserialize)]
    struct Section {
        thrift: Vec<String>,
    }

    #[test]
    fn variables_override_files() {
        let file = File::from_str("workers = 1\nhbase.thrift = ['a:1']", FileFormat::Toml);
        let variables = [
            ("LANDFALL_WORKERS", "4"),
            ("LANDFALL_MEMORY", "1 GiB"),
            ("LANDFALL_HBASE__THRIFT", "b:1, c:2"),
            ("LANDFALL_PORT", "80"),
        ];
        let variables = overrides(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        let root: Root = merge(Config::builder().add_source(file).add_source(variables)).unwrap().read().unwrap();
        assert_eq!((root.workers, root.memory.as_deref()), (4, Some("1 GiB")));
        assert_eq!(root.hbase.thrift, ["b:1", "c:2"]);
    }

    #[test]
    fn two_pipelines_are_not_laid_over_each_other() {
        let folder = tempfile::tempdir().unwrap();
        let file = |(name, text): (&str, &str)| {
            std::fs::write(folder.path().join(name), text).map(|()| folder.path().join(name)).unwrap()
        };
        let files = [("a.toml", "name = 'a'"), ("b.toml", ""), ("c.toml", "name = 'a'"), ("d.toml", "name = 'd'")];
        let files = files.map(file);
        assert!(load(&files[..3]).is_ok());
        let error = load(&files).err().unwrap().to_string();
        assert!(error.contains(r#"a.toml is the pipeline "a" and"#) && error.contains(r#"d.toml is "d""#), "{error}");
    }

    #[test]
    fn later_files_win_however_they_were_saved() {
        let folder = tempfile::tempdir().unwrap();
        let files = [folder.path().join("a.toml"), folder.path().join("b.conf")];
        std::fs::write(&files[0], "workers = 1\n[hbase]\nthrift = ['a:1']").unwrap();
        std::fs::write(&files[1], "\u{feff}workers = 2\r\n\r\n").unwrap();
        let root: Root = load(&files).unwrap().read().unwrap();
        assert_eq!((root.workers, root.hbase.thrift), (2, vec!["a:1".to_owned()]));

        std::fs::write(&files[1], "password = 'sesame").unwrap();
        let error = load(&files).err().unwrap().to_string();
        assert!(error.contains("b.conf") && error.contains("line 1") && !error.contains("sesame"), "{error}");
    }
}
