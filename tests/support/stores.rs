//! A pipeline's folders on the local disk and in S3. `folder` is a name such as that of the sink.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Pipeline, s3};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    /// `path = 'FOLDER'`, which is in the folder where the pipeline's processes run.
    Local,
    /// `bucket = 'lake'` and `path = '/$NAME/FOLDER'`.
    S3,
}

impl Store {
    /// The keys of a sink or of dead letters, each on a line.
    pub fn keys(self, path: &str) -> String {
        match self {
            Self::Local => format!("type = 'local'\npath = '{path}'\n"),
            Self::S3 => format!("type = 's3'\nbucket = '{}'\npath = '/$NAME/{path}'\n", s3::BUCKET),
        }
    }

    /// In S3, with the bucket in front.
    pub fn path(self, pipeline: &Pipeline, folder: &str) -> String {
        match self {
            Self::Local => format!("{}/{folder}", pipeline.folder().display()),
            Self::S3 => format!("/{}/{}/{folder}", s3::BUCKET, pipeline.name),
        }
    }

    /// Of all files at any depth, below the folder.
    pub fn all_names(self, pipeline: &Pipeline, folder: &str) -> Vec<String> {
        let path = self.path(pipeline, folder);
        if self == Self::Local { names_on_disk(Path::new(&path)) } else { s3::names(&path) }
    }

    /// Those that a reader would take.
    pub fn names(self, pipeline: &Pipeline, folder: &str) -> Vec<String> {
        self.all_names(pipeline, folder).into_iter().filter(|name| !name.starts_with("_landfall/")).collect()
    }

    pub fn files(self, pipeline: &Pipeline, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let read = |name: String| {
            let path = format!("{}/{name}", self.path(pipeline, folder));
            Some((name, if self == Self::Local { fs::read(path).ok() } else { s3::read(&path) }?))
        };
        self.names(pipeline, folder).into_iter().filter_map(read).collect()
    }

    pub fn lines(self, pipeline: &Pipeline, folder: &str) -> Vec<String> {
        let texts = self.files(pipeline, folder).into_values().map(|bytes| String::from_utf8(bytes).unwrap());
        texts.flat_map(|text| Vec::from_iter(text.lines().map(str::to_owned))).collect()
    }

    /// In S3, a file shows here only once it has 5 MiB or has ended.
    pub fn staged(self, pipeline: &Pipeline, folder: &str) -> Vec<String> {
        self.all_names(pipeline, folder).into_iter().filter(|name| name.contains("/staging/")).collect()
    }

    /// No staged file, open upload or spare ledger record, and nothing hidden that Impala would read.
    #[track_caller]
    pub fn assert_tidy(self, pipeline: &Pipeline, folder: &str) {
        let mut ledgers = Vec::new();
        for name in self.all_names(pipeline, folder).iter().filter(|name| name.starts_with("_landfall/")) {
            let ledger = name.split_once("/ledger/.").unwrap_or_else(|| panic!("{name} is left")).0.to_owned();
            assert!(!ledgers.contains(&ledger), "{name} is a spare record");
            ledgers.push(ledger);
        }
        assert!(!ledgers.is_empty(), "{folder} has no ledger");
        if self == Self::S3 {
            assert_eq!(s3::uploads(&self.path(pipeline, folder)), []);
        }
    }
}

fn names_on_disk(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        match entry.file_type() {
            Ok(kind) if kind.is_file() => names.push(name),
            _ => names.extend(names_on_disk(&entry.path()).iter().map(|below| format!("{name}/{below}"))),
        }
    }
    names.sort();
    names
}
