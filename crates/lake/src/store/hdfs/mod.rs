//! HDFS, through hdfs-native.

mod config;
mod file;
mod namenodes;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use hdfs_native::client::FileStatus;
use hdfs_native::{HdfsError, WriteOptions};
use landfall_api::{Client, missing_section};
use landfall_core::error::{Error, Locate, Result};
use landfall_net::site::Site;

pub use self::config::HdfsConfig;
use self::file::HdfsFile;
use self::namenodes::NameNodes;
use super::contract::{Cell, FileSystem, Renamed, Store, Upload};
use super::rename_cell::RenameCell;
use super::rights::trial_near;

const ERASURE_CODED: &str = "it is erasure-coded, so it cannot be synced; leave `sync` out, or run `hdfs ec -setPolicy -replicate` on the folder";

/// Connects on demand. Without the section, Hadoop's own files may stand in for it, and what is wrong with those
/// matters only to a pipeline that needs HDFS.
///
/// The client's background tasks run on the calling runtime, which must outlive it.
pub fn connect(section: Option<&HdfsConfig>) -> Result<Client<dyn FileSystem>> {
    section.map_or_else(|| Ok(client(HdfsConfig::default())), |config| client(config.clone()).map(Ok))
}

fn client(config: HdfsConfig) -> Client<dyn FileSystem> {
    let config = &config.completed(Site::load("HADOOP_CONF_DIR", &[])?);
    let url = config.url.as_deref().ok_or_else(|| missing_section("hdfs.url"))?.trim().trim_end_matches('/');
    let mistake = |problem| Err(Error::setup(format_args!("hdfs.url: `{url}` {problem}")));
    match url.split_once("://") {
        Some((scheme, host)) if scheme.eq_ignore_ascii_case("hdfs") && !host.contains('/') => {}
        _ => return mistake("is not a NameNode's address; write hdfs://host:port or hdfs://nameservice"),
    }
    if config.namenodes.is_empty() {
        return mistake("has no port; add it or, for a name service, set hdfs.namenodes or HADOOP_CONF_DIR");
    }
    Ok(Arc::new(Hdfs { namenodes: Arc::new(NameNodes::new(config).at("hdfs")?), url: url.into() }))
}

#[derive(Clone)]
struct Hdfs {
    namenodes: Arc<NameNodes>,
    url: Arc<str>,
}

impl Hdfs {
    async fn names(&self, folder: &str, wanted: fn(&&FileStatus) -> bool) -> Result<Vec<String>> {
        let entries = self.call_if_found(folder, async |client| client.list_status(folder, false).await).await?;
        let entries = entries.iter().flatten().filter(wanted);
        Ok(entries.filter_map(|entry| entry.path.rsplit('/').next()).map(str::to_owned).collect())
    }

    async fn call<T>(
        &self,
        path: &str,
        call: impl AsyncFnOnce(hdfs_native::Client) -> Result<T, HdfsError>,
    ) -> Result<T> {
        let client = self.namenodes.active().await.at(self.location_of(path))?;
        self.watch(path, call(client)).await
    }

    async fn watch<T>(&self, path: &str, call: impl Future<Output = Result<T, HdfsError>>) -> Result<T> {
        self.namenodes.watch(call).await.at(format_args!("{}{path}", self.url))
    }

    async fn call_if_found<T>(
        &self,
        path: &str,
        call: impl AsyncFnOnce(hdfs_native::Client) -> Result<T, HdfsError>,
    ) -> Result<Option<T>> {
        self.call(path, async |client| match call(client).await {
            Err(HdfsError::FileNotFound(_)) => Ok(None),
            outcome => outcome.map(Some),
        })
        .await
    }
}

/// Of a failure to sync.
fn is_erasure_coded(error: &HdfsError) -> bool {
    matches!(error, HdfsError::OperationFailed(why) if why.contains("erasure-coded"))
}

#[async_trait(?Send)]
impl Store for Hdfs {
    fn path_of(&self, location: &str) -> Result<String> {
        let without_port = |url: &str| url.trim_end_matches(":8020").to_lowercase();
        match location.match_indices('/').nth(2).map(|(slash, _)| location.split_at(slash)) {
            Some((url, path)) if without_port(url) == without_port(&self.url) => {
                Ok(path.trim_end_matches('/').to_owned())
            }
            // The same path in another cluster would take the files, and Hive would never see them.
            _ => Err(Error::setup(format_args!(
                "`{location}` is not under hdfs.url ({}); spell the NameNode there as Hive does",
                self.url
            ))),
        }
    }

    fn location_of(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.names(folder, |_| true).await
    }

    async fn list_folders(&self, folder: &str) -> Result<Vec<String>> {
        self.names(folder, |entry| entry.isdir).await
    }

    async fn read(&self, path: &str, bytes: Range<u64>) -> Result<Option<Bytes>> {
        self.call_if_found(path, async |client| {
            let file = client.read(path).await?;
            let [start, end] = [bytes.start, bytes.end].map(|bound| bound.min(file.file_length() as u64) as usize);
            file.read_range(start, end - start).await
        })
        .await
    }

    async fn length(&self, path: &str) -> Result<Option<u64>> {
        let status = self.call_if_found(path, async |client| client.get_file_info(path).await).await?;
        Ok(status.map(|status| status.length as u64))
    }

    async fn check_writable(&self, path: &str, synced: bool) -> Result<()> {
        // The crate tells how a folder stores its files only through one of them.
        let (folder, trial) = trial_near(self, path).await?;
        let outcome = self.call(folder, async |client| {
            client.create(&trial, WriteOptions::default()).await?.close().await?;
            let replicas = client.get_file_info(&trial).await?.replication.unwrap_or(1);
            // The NameNode declines this for an erasure-coded file.
            client.set_replication(&trial, replicas).await
        });
        let (outcome, deleted) = (outcome.await, self.delete(&trial).await);
        match outcome {
            Ok(false) if synced => Err(Error::setup(ERASURE_CODED).at(self.location_of(folder))),
            // That is for the list of rights to report.
            Err(error) if error.to_string().contains("Permission denied") => Ok(()),
            outcome => outcome.and(deleted),
        }
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        // The client takes `fs.permissions.umask-mode` off it.
        self.call(path, async |client| client.mkdirs(path, 0o777, true).await).await
    }

    async fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let writer = self.call(path, async |client| client.create(path, WriteOptions::default()).await).await?;
        Ok(Box::new(HdfsFile::new(self.clone(), path, writer, 0)))
    }

    async fn replace(&self, from: &str, to: &str) -> Result<()> {
        self.call(to, async |client| client.rename(from, to, true).await).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.call(path, async |client| client.delete(path, true).await).await.map(drop)
    }

    async fn publish(&self, staged: &str, path: &str) -> Result<Renamed> {
        self.rename(staged, path).await
    }

    fn cell(self: Arc<Self>, folder: String) -> Box<dyn Cell> {
        Box::new(RenameCell::new(self, folder))
    }

    fn file_system(&self) -> Option<&dyn FileSystem> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl FileSystem for Hdfs {
    async fn rename(&self, from: &str, to: &str) -> Result<Renamed> {
        self.call(to, async |client| {
            match client.rename(from, to, false).await {
                Ok(()) => Ok(Renamed::Done),
                Err(HdfsError::AlreadyExists(_)) => Ok(Renamed::TargetExists),
                // A missing target folder gives the same exception, and must not pass for a finished rename.
                Err(HdfsError::FileNotFound(message))
                    if message.starts_with("rename source") && message.contains("is not found") =>
                {
                    Ok(Renamed::NoSource)
                }
                Err(error) => Err(error),
            }
        })
        .await
    }

    async fn append(&self, path: &str, length: u64) -> Result<Box<dyn Upload>> {
        let writer = self.call(path, async |client| client.append(path).await).await?;
        Ok(Box::new(HdfsFile::new(self.clone(), path, writer, length as usize)))
    }

    async fn recover(&self, path: &str) -> Result<Option<u64>> {
        self.call_if_found(path, async |client| {
            // Each request starts the recovery anew, so ask again only after DataNodes had time to act.
            'recovery: while !client.recover_lease(path).await? {
                for _ in 0..40 {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    let listed = client.get_file_info(path).await?.length;
                    if listed > 0 && client.read(path).await?.file_length() == listed {
                        continue 'recovery;
                    }
                }
            }
            Ok(client.get_file_info(path).await?.length as u64)
        })
        .await
    }
}
