//! Iceberg tables, as Iceberg's own Java library reads and changes them. `sandbox iceberg` lists the commands.

use std::sync::Once;

use serde_json::Value;
use ureq::Agent;

use super::sandbox::{self, address};

pub const TOKEN: &str = "landfall-token";

/// Of the REST catalog, which this starts if need be.
pub fn url() -> String {
    static START: Once = Once::new();
    START.call_once(|| drop(sandbox::run(&["up", "iceberg"])));
    format!("http://{}", address(8181))
}

/// The line of TOML that leads a pipeline to the REST catalog.
pub fn rest_section() -> String {
    format!("iceberg = {{ url = '{}', token = '{TOKEN}' }}\n", url())
}

/// The lines of JSON that a command prints, or Java's exception.
pub fn attempt(words: &[&str]) -> Result<Vec<Value>, String> {
    let text = if sandbox::is_secure() {
        sandbox::run(&[&["iceberg"], words].concat())
    } else {
        let agent: Agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let request = agent.post(url() + "/tool").header("Authorization", format!("Bearer {TOKEN}"));
        let mut answer = request.send_form(words.iter().map(|word| ("word", *word))).unwrap();
        let text = answer.body_mut().with_config().read_to_string().unwrap();
        if !answer.status().is_success() {
            return Err(text);
        }
        text
    };
    Ok(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[derive(Clone, Debug)]
pub struct Table {
    /// `hive`, `hive3`, `rest` or `prefixed`.
    pub catalog: &'static str,
    /// With its database.
    pub name: String,
}

impl Table {
    /// In the database `default`.
    pub fn new(catalog: &'static str, name: &str) -> Self {
        Self { catalog, name: format!("default.{name}") }
    }

    pub fn attempt(&self, command: &str, arguments: &[&str]) -> Result<Vec<Value>, String> {
        attempt(&[&[command, &format!("{}.{}", self.catalog, self.name)], arguments].concat())
    }

    #[track_caller]
    pub fn run(&self, command: &str, arguments: &[&str]) -> Vec<Value> {
        match self.attempt(command, arguments) {
            Ok(lines) => lines,
            Err(exception) => panic!("iceberg {command} {self:?}: {exception}"),
        }
    }

    pub fn exists(&self) -> bool {
        self.run("exists", &[]) == [true]
    }

    /// As another engine.
    #[track_caller]
    pub fn append(&self, rows: impl IntoIterator<Item = Value>) {
        self.run("append", &[&String::from_iter(rows.into_iter().map(|row| format!("{row}\n")))]);
    }

    /// Those that match the filter, which may be empty. They are sorted by `id`, if they have that.
    #[track_caller]
    pub fn rows(&self, filter: &str) -> Vec<Value> {
        let mut rows = self.run("scan", &[filter]);
        rows.sort_by_key(|row| row["id"].as_i64());
        rows
    }

    #[track_caller]
    pub fn ids(&self, filter: &str) -> Vec<u64> {
        self.rows(filter).iter().map(|row| row["id"].as_u64().unwrap()).collect()
    }

    /// The data files that a reader with this filter opens.
    #[track_caller]
    pub fn files(&self, filter: &str) -> Vec<Value> {
        self.run("files", &[filter])
    }

    /// The table's JSON, and also `metadata-location`, `columns` and the number of `manifests`.
    #[track_caller]
    pub fn metadata(&self) -> Value {
        self.run("metadata", &[]).remove(0)
    }

    #[track_caller]
    pub fn snapshots(&self) -> Vec<Value> {
        self.metadata()["snapshots"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn current_snapshot(&self) -> String {
        self.metadata()["current-snapshot-id"].to_string()
    }

    /// Every file that a snapshot needs is there, and the current one's counts, bounds and partitions are true.
    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.run("verify", &[]), [""; 0], "{self:?}");
    }

    /// The files in its folder that nothing refers to, less those that the other engine or the REST catalog wrote for a failed commit.
    #[track_caller]
    pub fn orphans(&self) -> Vec<String> {
        let paths = self.run("unreferenced", &[]).into_iter().map(|path| path.as_str().unwrap().to_owned());
        let is_javas = |path: &str| {
            let is_metadata = path.ends_with(".metadata.json") && !path.contains("-1a4dfa11-");
            is_metadata || path.ends_with("-java.parquet")
        };
        paths.filter(|path| !is_javas(path)).collect()
    }
}
