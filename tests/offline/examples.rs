//! The manual's TOML examples load, and so does each pipeline as it was shipped.
//!
//! An example that starts with the pipeline's `name` is loaded alone. Any other is laid over a base pipeline. One that
//! names a file, such as a certificate, is followed only as far as that file, by when all its keys have been read.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::{files_below, landfall};

/// Those that the examples take from their input.
const FIELDS: &str = "id BIGINT, value STRING, words STRING, word STRING, sentence STRING, filename STRING, count INT, \
    bot BOOLEAN, length STRUCT<old:INT,new:INT>, email STRING, tags ARRAY<STRING>, event_id STRING, zip STRING, \
    event_time TIMESTAMP, changed_at TIMESTAMP, driver_id INT, violations BIGINT, region STRING, addr_state STRING, \
    city STRING, total DOUBLE";

const AGGREGATE: &str = "[[bolts]]\ntype = 'aggregate'\ngroup_by = ['word']\ncompute = ['count(*) AS count']";

/// In an example without a header, each line is loaded alone, in the table that its key belongs to.
const HOMES: [(&str, &str); 5] = [
    ("password =", "[kafka.sasl]\nmechanism = 'plain'\nuser = 'ada'"),
    ("start_from =", AGGREGATE),
    ("tls =", "[kafka]"),
    ("where =", "[sinks.base]"),
    ("window =", AGGREGATE),
];

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = files_below(Path::new(folder)).into_iter();
    paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn base(example: &str) -> String {
    if example.starts_with("name =") {
        return String::new();
    }
    let mut base = String::from("name = 'base'\nkafka.brokers = '127.0.0.1:9092'\n");
    base += "sinks.base = { type = 'hdfs', path = '/base', fields = ['_offset'] }\n";
    if !example.contains("topic_pattern") {
        base += "spout.topics = ['base']\n";
    }
    if !example.contains("[spout") {
        let is_made = |field: &str| {
            let name = field.split(' ').next().unwrap();
            example.contains(&format!("into = \"{name}\"")) || (name == "id" && example.contains("[solr]"))
        };
        let fields = Vec::from_iter(FIELDS.split(", ").filter(|&field| !is_made(field)));
        base += &format!("spout.format = 'json'\nspout.schema = '{}'\n", fields.join(", "));
    }
    base
}

fn with_headers(example: &str) -> Vec<String> {
    if example.lines().any(|line| line.starts_with('[')) {
        return vec![example.to_owned()];
    }
    let home = |line: &str| HOMES.iter().find(|(key, _)| line.starts_with(*key)).map_or("", |(_, home)| *home);
    example.lines().filter(|line| !line.starts_with('#')).map(|line| format!("{}\n{line}", home(line))).collect()
}

#[test]
fn every_example_in_the_manual_loads() {
    let fence = Regex::new(r"(?s)```toml\n(.*?)```").unwrap();
    let secret = Regex::new(r#"\{ (file|env) = "[^"]*" \}"#).unwrap();
    let (mut loaded, mut failures) = (0, Vec::new());
    for page in [files("docs", "md"), vec![PathBuf::from("README.md")]].concat() {
        let text = fs::read_to_string(&page).unwrap();
        for example in fence.captures_iter(&text).flat_map(|block| with_headers(&block[1])) {
            let example = secret.replace_all(&example, "{ $1 = 'input' }").replace("env = 'input'", "env = 'PATH'");
            let outcome = landfall("check --offline input pipeline.toml", &example, base(&example));
            if outcome.succeeded {
                loaded += 1;
            } else if !outcome.err.contains("No such file") {
                failures.push(format!("{}:\n{example}\n{}", page.display(), outcome.err));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(loaded > 30, "only {loaded} examples were found");
}

/// The copies never change: users' files are like them.
#[test]
fn every_pipeline_that_was_shipped_still_loads() {
    let frozen = Path::new("tests/data/pipelines");
    for shipped in files("config", "toml") {
        assert!(frozen.join(shipped.file_name().unwrap()).exists(), "copy {shipped:?} to {frozen:?}");
    }
    let servers = fs::read_to_string(frozen.join("local.toml")).unwrap() + "[registry]\nurl = 'http://127.0.0.1:8081'";
    for path in [files("tests/data/pipelines", "toml"), files("config", "toml")].concat() {
        if !path.ends_with("local.toml") {
            let outcome =
                landfall("check --offline pipeline.toml input", &fs::read_to_string(&path).unwrap(), &servers);
            assert!(outcome.succeeded, "{path:?}: {}", outcome.err);
        }
    }
}
