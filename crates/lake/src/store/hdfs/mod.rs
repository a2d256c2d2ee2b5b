//! HDFS, through hdfs-native.

mod config;
mod datanodes;
mod describe;
mod file;
mod inherit;
mod mounts;
mod namenodes;
mod place;
mod properties;
mod rpc;
mod runtime;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Once};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use hdfs_native::HdfsError;
use hdfs_native::client::FileStatus;
use landfall_api::{Client, missing_section};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::sync::lock;
use landfall_net::site::{Site, is_true};

pub use self::config::HdfsConfig;
use self::datanodes::DeadDataNodes;
use self::describe::Trial;
use self::file::HdfsFile;
use self::mounts::{Mounts, is_same, split_url};
use self::namenodes::{ERASURE_CODED, NameNodes, unless_refused};
use self::place::{NameService, Place};
use super::contract::{Cell, FileSystem, Renamed, Store, Upload};
use super::rename_cell::RenameCell;
use super::rights::trial_near;

/// Connects on demand. Without the section, Hadoop's own files may stand in for it, and what is wrong with those
/// matters only to a pipeline that needs HDFS.
pub fn connect(section: Option<&HdfsConfig>) -> Result<Client<dyn FileSystem>> {
    section.map_or_else(|| Ok(client(HdfsConfig::default())), |config| client(config.clone()).map(Ok))
}

fn client(config: HdfsConfig) -> Client<dyn FileSystem> {
    let ignored = properties::ignored_in_section(&config.properties);
    if !ignored.is_empty() {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| tracing::warn!("hdfs.properties: landfall ignores {}", ignored.join(", ")));
    }
    let config = &config.completed(Site::load("HADOOP_CONF_DIR", &[])?);
    let ignored = ignored.into_iter().chain(properties::ignored_in_files(&config.properties)).collect();

    let url = config.url.as_deref().ok_or_else(|| missing_section("hdfs.url"))?.trim();
    let mistake = |problem: &str| Error::setup(format_args!("hdfs.url: `{}` {problem}", url.trim_end_matches('/')));
    let (scheme, authority) = match split_url(url) {
        Some((scheme, authority, "")) if scheme.eq_ignore_ascii_case("viewfs") => (scheme, authority),
        Some((scheme, authority, "")) if scheme.eq_ignore_ascii_case("hdfs") && !authority.is_empty() => {
            (scheme, authority)
        }
        _ => {
            let forms = "hdfs://host:port or hdfs://nameservice, or viewfs://table";
            return Err(mistake(&format!("is not a NameNode's address; write {forms}")));
        }
    };
    let is_viewfs = scheme.eq_ignore_ascii_case("viewfs");
    // Hadoop can put a mount table behind hdfs:// too.
    let is_overloaded = config.properties.get("fs.hdfs.impl").is_some_and(|class| class.contains(".View"));
    let view = if is_viewfs || is_overloaded { Mounts::view(authority, &config.properties)? } else { None };
    let is_view = view.is_some();
    if is_viewfs && !is_view {
        return Err(mistake("has no mount table; set HADOOP_CONF_DIR, or its links in hdfs.properties"));
    } else if is_view && !config.namenodes.is_empty() {
        return Err(mistake("is a mount table, whose links name the NameNodes; remove hdfs.namenodes"));
    }
    let (mounts, mut services) = (view.unwrap_or_else(|| Mounts::single(authority)), BTreeMap::new());
    for authority in BTreeSet::from_iter(mounts.authorities()) {
        let addresses = config.namenodes_of(authority, is_view);
        if addresses.is_empty() {
            return Err(mistake("has no port; add it or, for a name service, set hdfs.namenodes or HADOOP_CONF_DIR"));
        }
        let uses_host_names = is_true(config.properties.get("dfs.client.use.datanode.hostname").cloned());
        let service = NameService {
            url: format!("hdfs://{authority}"),
            namenodes: NameNodes::new(&addresses, config).at("hdfs")?,
            dead_datanodes: DeadDataNodes::new(uses_host_names, runtime::handle()?.clone()),
            open_paths: Default::default(),
        };
        services.insert(authority.to_owned(), Arc::new(service));
    }
    Ok(Arc::new(Hdfs { scheme: scheme.to_owned(), authority: authority.to_owned(), mounts, services, ignored }))
}

struct Hdfs {
    scheme: String,
    authority: String,
    mounts: Mounts,
    /// By the authorities of `mounts`.
    services: BTreeMap<String, Arc<NameService>>,
    /// The names of properties.
    ignored: BTreeSet<String>,
}

impl Hdfs {
    fn place(&self, path: &str) -> Result<Place> {
        let location = self.location_of(path);
        let (authority, path) = self.mounts.resolve(path).at(&location)?;
        Ok(Place { service: self.services[authority].clone(), path, location })
    }

    /// Both ends of a rename.
    fn ends(&self, from: &str, to: &str) -> Result<(Place, Place)> {
        let (from, to) = (self.place(from)?, self.place(to)?);
        if Arc::ptr_eq(&from.service, &to.service) {
            return Ok((from, to));
        }
        let (here, there) = (&to.service.url, &from.service.url);
        let problem =
            format_args!("it is on {here}, so a file cannot be moved there from {} on {there}", from.location);
        Err(Error::setup(problem).at(&to.location))
    }

    async fn names(&self, folder: &str, wanted: fn(&&FileStatus) -> bool) -> Result<Vec<String>> {
        let place = self.place(folder)?;
        let entries = place.call_if_found(async |node, path| node.client.list_status(path, false).await).await?;
        let entries = entries.iter().flatten().filter(wanted);
        Ok(entries.filter_map(|entry| entry.path.rsplit('/').next()).map(str::to_owned).collect())
    }

    /// Tries out the nearest folder that exists, from `path` up.
    async fn try_out(&self, path: &str) -> Result<(Place, Option<Trial>)> {
        let (folder, trial) = trial_near(self, path).await?;
        let (folder, trial) = (self.place(folder)?, self.place(&trial)?);
        let trial = folder.call(async |node, _| Trial::make(&node.client, &trial.path).await).await?;
        Ok((folder, trial))
    }

    async fn inherit(&self, staged: &str, path: &str) -> Result<(Place, Place)> {
        let (from, to) = self.ends(staged, path)?;
        to.call(async |node, to| inherit::prepare_move(&node.client, &from.path, to).await).await?;
        Ok((from, to))
    }
}

#[async_trait(?Send)]
impl Store for Hdfs {
    fn path_of(&self, location: &str) -> Result<String> {
        let path = split_url(location).and_then(|(scheme, authority, path)| {
            if scheme.eq_ignore_ascii_case(&self.scheme) && is_same(authority, &self.authority) {
                return Some(path.to_owned());
            }
            // A table may be older than the mount table.
            self.mounts.find(authority, path).filter(|_| scheme.eq_ignore_ascii_case("hdfs"))
        });
        // The same path in another cluster would take the files, and Hive would never see them.
        path.ok_or_else(|| {
            let url = self.location_of("");
            Error::setup(format_args!(
                "`{location}` is not under hdfs.url ({url}); spell the NameNode there as Hive does"
            ))
        })
    }

    fn location_of(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.authority)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.names(folder, |_| true).await
    }

    async fn list_folders(&self, folder: &str) -> Result<Vec<String>> {
        self.names(folder, |entry| entry.isdir).await
    }

    async fn read(&self, path: &str, bytes: Range<u64>) -> Result<Option<Bytes>> {
        let place = self.place(path)?;
        let read = place.call_if_found(async |node, path| {
            let file = node.client.read(path).await?;
            let [start, end] = [bytes.start, bytes.end].map(|bound| bound.min(file.file_length() as u64) as usize);
            file.read_range(start, end - start).await
        });
        read.await
    }

    async fn length(&self, path: &str) -> Result<Option<u64>> {
        let status = self.place(path)?.call_if_found(async |node, path| node.client.get_file_info(path).await).await?;
        Ok(status.map(|status| status.length as u64))
    }

    async fn check_writable(&self, path: &str, synced: bool) -> Result<()> {
        match self.try_out(path).await? {
            (folder, Some(trial)) if synced && trial.is_erasure_coded => {
                Err(Error::setup(ERASURE_CODED).at(folder.location))
            }
            _ => Ok(()),
        }
    }

    async fn check_publishable(&self, staged: &str, folder: &str) -> Result<()> {
        let (from, to) = self.ends(staged, folder)?;
        // A Router does not tell.
        let zones = to.call(async |node, to| {
            unless_refused(tokio::try_join!(node.rpc.encryption_zone(&from.path), node.rpc.encryption_zone(to)))
        });
        match zones.await? {
            Some((old, new)) if old != new => Err(Error::setup(format_args!(
                "{}: a file cannot be moved there from {}, since the two are not in the same encryption zone. Give each \
                 zone a sink of its own",
                to.location, from.location
            ))),
            _ => Ok(()),
        }
    }

    async fn describe(&self, path: &str) -> Result<String> {
        let (folder, trial) = self.try_out(path).await?;
        let (version, mut findings) =
            folder.call(async |node, path| describe::describe(node, path, trial).await).await?;
        findings.push(format!("login: {}", if folder.service.namenodes.is_kerberized { "Kerberos" } else { "none" }));
        if !self.ignored.is_empty() {
            findings.push(format!("ignored properties: {}", Vec::from_iter(self.ignored.iter().cloned()).join(", ")));
        }
        Ok(format!("HDFS {version} at {} ({})", folder.service.url, findings.join("; ")))
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        self.place(path)?.call(async |node, path| inherit::make_folder(&node.client, path).await).await
    }

    async fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let place = self.place(path)?;
        let (node, writer) =
            place.call(async |node, path| Ok((node.clone(), inherit::create(&node.client, path).await?))).await?;
        Ok(Box::new(HdfsFile::new(place, node, writer, 0)))
    }

    async fn replace(&self, staged: &str, path: &str) -> Result<()> {
        let (from, to) = self.inherit(staged, path).await?;
        to.call(async |node, to| node.client.rename(&from.path, to, true).await).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.place(path)?.call(async |node, path| node.client.delete(path, true).await).await.map(drop)
    }

    async fn publish(&self, staged: &str, path: &str) -> Result<Renamed> {
        self.inherit(staged, path).await?;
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
        let (from, to) = self.ends(from, to)?;
        let renamed = to.call(async |node, to| match node.client.rename(&from.path, to, false).await {
            Ok(()) => Ok(Renamed::Done),
            Err(HdfsError::AlreadyExists(_)) => Ok(Renamed::TargetExists),
            // A missing target folder gives the same exception, and must not pass for a finished rename.
            Err(HdfsError::FileNotFound(message))
                if message.starts_with("rename source") && message.contains("is not found") =>
            {
                Ok(Renamed::NoSource)
            }
            Err(error) => Err(error),
        });
        let renamed = renamed.await?;
        // With `NoSource`, it may be this very call that has moved it.
        if renamed != Renamed::TargetExists
            && let Some(published) = lock(&to.service.open_paths).get_mut(&from.path)
        {
            *published = Some(to.path.clone());
        }
        Ok(renamed)
    }

    async fn append(&self, path: &str, length: u64) -> Result<Box<dyn Upload>> {
        let place = self.place(path)?;
        let (node, writer) = place.call(async |node, path| Ok((node.clone(), node.client.append(path).await?))).await?;
        Ok(Box::new(HdfsFile::new(place, node, writer, length as usize)))
    }

    async fn recover(&self, path: &str) -> Result<Option<u64>> {
        let place = self.place(path)?;
        let length = place.call_if_found(async |node, path| {
            let client = &node.client;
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
        });
        length.await
    }
}
