//! Which store a sink's files go to, and what follows from that for its keys.

use std::path::PathBuf;

use landfall_api::Client;
use landfall_core::error::{Error, Locate, Result};

use crate::store::local::Local;
use crate::store::s3::{check_bucket, split_location};
use crate::store::{Store, Stores};

#[derive(Clone, Default)]
pub enum Destination {
    #[default]
    Hdfs,
    Local,
    S3 {
        bucket: String,
    },
}

impl Destination {
    /// Also makes `path` absolute. An error starts with the key at fault.
    pub fn local(path: &mut String) -> Result<Self> {
        let scheme = path.split_once(":/").map(|(scheme, _)| scheme).filter(|scheme| !scheme.contains(['/', '{']));
        *path = match scheme {
            Some(_) => Local::default().path_of(path),
            None if path.trim().is_empty() => Err(Error::setup("write a folder such as \"/data/events\"")),
            None if path.starts_with('/') => return Ok(Self::Local),
            None => absolute(path),
        }
        .at("path")?;
        Ok(Self::Local)
    }

    /// Also gives `path` its slash in front, and takes the bucket out of it. An error starts with the key at fault.
    pub fn s3(bucket: Option<String>, path: &mut String) -> Result<Self> {
        let bucket = bucket
            .as_deref()
            .map(|name| split_location(name).filter(|split| split.2.is_empty()).map_or(name, |split| split.1));
        let (bucket, key) = match (bucket, split_location(path)) {
            (Some(bucket), Some((_, other, _))) if bucket != other => {
                return Err(Error::setup(format_args!("path: it is in `{other}`, and `bucket` is `{bucket}`")));
            }
            (_, Some((_, bucket, key))) => (bucket, key),
            (Some(bucket), None) => (bucket, path.as_str()),
            (None, None) => return Err(Error::setup("bucket: this key is required, unless `path` starts with s3://")),
        };
        check_bucket(bucket).at("bucket")?;
        let (bucket, key) = (bucket.to_owned(), key.trim_start_matches('/'));
        if key.is_empty() {
            return Err(Error::setup("path: write a folder in the bucket, such as \"/events\""));
        }
        *path = format!("/{key}");
        Ok(Self::S3 { bucket })
    }

    /// As tables have it. Hadoop and Hive reach S3 only by `s3a`.
    pub fn location(&self, path: &str) -> String {
        match self {
            Self::Hdfs => path.to_owned(),
            Self::Local => format!("file://{path}"),
            Self::S3 { bucket } => format!("s3a://{bucket}{path}"),
        }
    }

    pub fn store(&self, stores: &Stores) -> Client<dyn Store> {
        match self {
            Self::Hdfs => stores.hdfs(),
            _ => stores.at(&self.location("/")).map(|(store, _)| store),
        }
    }

    /// For people.
    pub fn describe(&self, path: &str) -> String {
        match self {
            Self::Hdfs => format!("HDFS {path}"),
            Self::Local => format!("local {path}"),
            Self::S3 { bucket } => format!("S3 {bucket}{path}"),
        }
    }

    /// The most bytes in the path of a file.
    pub fn longest_path(&self) -> usize {
        match self {
            // No path of so few folders reaches the limit.
            Self::Hdfs => usize::MAX,
            Self::Local => 4095,
            Self::S3 { .. } => 1024,
        }
    }
}

/// From the working folder, or with `~` from the user's home.
fn absolute(path: &str) -> Result<String> {
    let (start, rest): (Option<PathBuf>, _) = match path.strip_prefix("~/") {
        Some(rest) => (std::env::home_dir(), rest),
        None => (std::env::current_dir().ok(), path),
    };
    let unusable =
        || Error::setup("the folder that it starts from is gone, or has a brace in its name; write an absolute path");
    let mut start = start.ok_or_else(unusable)?;
    let mut names = rest.split('/').filter(|name| !matches!(*name, "" | ".")).peekable();
    while names.next_if_eq(&"..").is_some() {
        start.pop();
    }
    let start = start.to_str().filter(|start| !start.contains(['{', '}'])).ok_or_else(unusable)?;
    Ok(names.fold(start.trim_end_matches('/').to_owned(), |path, name| format!("{path}/{name}")))
}
