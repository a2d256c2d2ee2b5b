//! A table's files in their stores, and the names of those that landfall writes.
//!
//! Each such name tells the table, since a renamed table and its successor may share a folder. It also tells when the file
//! can no longer be committed: a data file names its owner, and any other the version that it was written for.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use bytes::Bytes;
use landfall_api::claims::Owner;
use landfall_core::error::{Error, Result};
use landfall_core::token;

use super::spec::Metadata;
use crate::concurrent::each;
use crate::store::Stores;

/// Far below the million entries that a folder in HDFS may have.
const FILES_PER_FOLDER: u64 = 10_000;
/// Other engines want a UUID in the name of a metadata file, so landfall's start with these digits.
const OWN_UUID: &str = "1a4dfa11";
const METADATA_EXTENSION: &str = ".metadata.json";

/// All paths here are whole locations, such as `s3://lake/t/data/f`.
#[derive(Clone)]
pub struct Files(pub Stores);

impl Files {
    pub async fn find(&self, location: &str) -> Result<Option<Bytes>> {
        let (store, path) = self.0.at(location)?;
        store.read(&path, 0..u64::MAX).await
    }

    pub async fn read(&self, location: &str) -> Result<Bytes> {
        self.find(location).await?.ok_or_else(|| missing(location))
    }

    pub async fn write(&self, location: &str, bytes: Vec<u8>) -> Result<()> {
        let (store, path) = self.0.at(location)?;
        let mut file = store.create_in_place(&path).await?;
        file.write(bytes.into()).await?;
        file.close(&path).await
    }

    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let (store, path) = self.0.at(folder)?;
        store.list(&path).await
    }

    /// For files that are whole.
    pub async fn delete(&self, locations: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let found = locations.into_iter().map(|location| self.0.at(location.as_ref())).collect::<Result<Vec<_>>>()?;
        each(found, async |(store, path)| store.delete_closed(&path).await).await.map(drop)
    }

    /// Also for unfinished files, and for folders.
    pub async fn discard(&self, locations: impl IntoIterator<Item = String>) -> Result<()> {
        let found = locations.into_iter().map(|location| self.0.at(&location)).collect::<Result<Vec<_>>>()?;
        each(found, async |(store, path)| store.delete(&path).await).await.map(drop)
    }
}

/// Someone may just have expired it.
pub fn missing(location: &str) -> Error {
    Error::outage(format_args!("{location} is missing"))
}

pub fn file_name(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or_default()
}

/// Whoever writes data files: one writer, and the upkeep that it starts.
pub struct Author {
    pub owner: Owner,
    count: AtomicU64,
    is_closed: AtomicBool,
}

impl Author {
    pub fn new(owner: Owner) -> Self {
        Self { owner, count: AtomicU64::new(0), is_closed: AtomicBool::new(false) }
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }
}

/// Where one table's new files go.
#[derive(Clone)]
pub struct Folders {
    pub data: String,
    pub metadata: String,
    tag: String,
}

impl Folders {
    pub fn of(table: &Metadata) -> Self {
        let folder = |name: &str| match table.properties.get(&format!("write.{name}.path")) {
            Some(path) => path.trim_end_matches('/').to_owned(),
            None => format!("{}/{name}", table.location.trim_end_matches('/')),
        };
        Self { data: folder("data"), metadata: folder("metadata"), tag: table_tag(&table.table_uuid) }
    }

    /// Readers find a file's partition in its manifest, so no value of a user's gets into a path.
    pub fn data_file(&self, author: &Author, suffix: &str) -> String {
        let number = author.count.fetch_add(1, Ordering::Relaxed);
        let (folder, name) = (author.owner.name(number / FILES_PER_FOLDER), author.owner.name(number));
        format!("{}/landfall-{}-{folder}/{name}{suffix}.parquet", self.data, self.tag)
    }

    /// The owner of a folder of `data_file`.
    pub fn owner_of(&self, folder: &str) -> Option<Owner> {
        self.own(folder).map(Owner::of)
    }

    pub fn is_own_data(&self, location: &str) -> bool {
        location.rsplit('/').nth(1).is_some_and(|folder| self.own(folder).is_some())
    }

    /// A manifest or a list for the snapshot of this sequence number.
    pub fn avro_file(&self, sequence: i64, kind: &str) -> String {
        format!("{}/landfall-{}-{sequence}-{}-{kind}.avro", self.metadata, self.tag, token::fresh())
    }

    pub fn sequence_of(&self, name: &str) -> Option<i64> {
        self.own(name.strip_suffix(".avro")?)?.split_once('-')?.0.parse().ok()
    }

    fn own<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix("landfall-")?.strip_prefix(&self.tag)?.strip_prefix('-')
    }

    pub fn metadata_file(&self, version: u64) -> String {
        let uuid = dashed(&format!("{OWN_UUID}{}{:.16}", self.tag, token::fresh()));
        format!("{}/{version:05}-{uuid}{METADATA_EXTENSION}", self.metadata)
    }

    pub fn is_own_metadata(&self, name: &str) -> bool {
        tag_of_metadata(name).is_some_and(|tag| tag == self.tag)
    }
}

pub fn table_tag(table_uuid: &str) -> String {
    format!("{:08x}", token::checksum(&table_uuid.to_lowercase()))
}

/// The table of a metadata file, if landfall wrote that.
pub fn tag_of_metadata(name: &str) -> Option<String> {
    let uuid = name.strip_suffix(METADATA_EXTENSION)?.split_once('-')?.1.replace('-', "");
    Some(uuid.strip_prefix(OWN_UUID)?.get(..8)?.to_owned())
}

/// The number that each commit raises by one.
pub fn version_of_metadata(location: &str) -> Option<u64> {
    Some(file_name(location)).filter(|name| name.contains(METADATA_EXTENSION))?.split_once('-')?.0.parse().ok()
}

/// 32 hex digits as a UUID.
pub fn dashed(digits: &str) -> String {
    uuid::Uuid::try_parse(digits).unwrap_or_default().to_string()
}
