//! A bucket as a store.
//!
//! A staged file is a multipart upload to its final key that has not been completed. Nobody can read that, anyone can
//! complete it, and that happens at most once. So publishing it is as atomic as a rename, and copies nothing.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::{Error, Result};
use landfall_core::token;

use super::bucket::{Bucket, Listing};
use super::cell::ObjectCell;
use super::marker::{Marker, SUFFIX, marker_path};
use super::upload::{PART_BYTES, S3Upload};
use crate::concurrent::each;
use crate::store::contract::{Cell, Renamed, Store, Upload};

pub const SCHEMES: [&str; 3] = ["s3", "s3a", "s3n"];
/// How long another process may take to complete an upload that is already gone for this one, in seconds.
const COMPLETION_PATIENCE: usize = 5;

#[derive(Clone)]
pub struct S3Store {
    pub bucket: Arc<Bucket>,
    /// For its locations, since each engine knows only some of the schemes.
    pub scheme: &'static str,
    pub has_passed_trial: Arc<AtomicBool>,
}

/// The scheme in lower case, the bucket and the path.
pub fn split_location(location: &str) -> Option<(&'static str, &str, &str)> {
    let (scheme, rest) = location.split_once("://")?;
    let (bucket, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Some((SCHEMES.into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?, bucket, path.trim_end_matches('/')))
}

#[async_trait(?Send)]
impl Store for S3Store {
    fn path_of(&self, location: &str) -> Result<String> {
        match split_location(location) {
            Some((_, bucket, path)) if bucket == self.bucket.name => Ok(path.to_owned()),
            _ => Err(Error::setup(format_args!("`{location}` is not in the bucket `{}`", self.bucket.name))),
        }
    }

    fn location_of(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.bucket.name)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let Listing { files, folders } = self.bucket.list(folder).await?;
        let files = files.iter().map(|name| name.strip_suffix(SUFFIX).unwrap_or(name).to_owned());
        Ok(BTreeSet::from_iter(files.chain(folders)).into_iter().collect())
    }

    async fn list_folders(&self, folder: &str) -> Result<Vec<String>> {
        Ok(BTreeSet::from_iter(self.bucket.list(folder).await?.folders).into_iter().collect())
    }

    async fn read(&self, path: &str, bytes: Range<u64>) -> Result<Option<Bytes>> {
        self.bucket.get_range(path, bytes).await
    }

    async fn length(&self, path: &str) -> Result<Option<u64>> {
        let of_object = if path.is_empty() { None } else { self.bucket.length(path).await? };
        match of_object {
            None => Ok(self.bucket.has_folder(path).await?.then_some(0)),
            found => Ok(found),
        }
    }

    async fn check_writable(&self, path: &str, _: bool) -> Result<()> {
        let trial = format!("{path}/.landfall-check-{}", token::fresh());
        // Before an upload begins, so that none is left if they may not be listed.
        self.bucket.abort_uploads(&trial).await?;
        self.bucket.put(&marker_path(&trial), Marker::json(&trial, None)?.into()).await?;
        let begun = self.bucket.begin_upload(&trial).await;
        begun.and(Marker::discard(&self.bucket, &marker_path(&trial)).await)
    }

    async fn describe(&self, _: &str) -> Result<String> {
        let Bucket { url, region, keys, .. } = &*self.bucket;
        Ok(format!("S3 at {url} (region: {region}; keys: from {}; sync: no)", keys.source))
    }

    /// A folder is there once it holds an object.
    async fn make_folder(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(S3Upload::new(self.bucket.clone(), path, None)))
    }

    async fn stage(&self, staged: &str, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(S3Upload::new(self.bucket.clone(), path, Some(staged))))
    }

    fn upload_buffer(&self) -> usize {
        PART_BYTES
    }

    async fn publish(&self, staged: &str, path: &str) -> Result<Renamed> {
        let marker_path = marker_path(staged);
        for _ in 0..COMPLETION_PATIENCE {
            let Some(marker) = Marker::read(&self.bucket, &marker_path).await? else { return Ok(Renamed::NoSource) };
            let Some(parts) = marker.whole.filter(|_| marker.path == path) else { break };
            if self.bucket.complete_upload(path, &parts.upload_id, &parts.etags).await? {
                return self.bucket.delete(&marker_path).await.map(|()| Renamed::Done);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Err(Error::halt(format_args!(
            "{} was committed, but neither it nor its upload is there. Either it was published and then moved away, or the \
             upload was aborted, as by a lifecycle rule. Delete {} to go on, and if the file was never published, use \
             `landfall offsets set` to write its records again",
            self.bucket.place(path),
            self.bucket.place(&marker_path),
        )))
    }

    async fn replace(&self, staged: &str, path: &str) -> Result<()> {
        self.bucket.copy(staged, path).await?;
        self.bucket.delete(staged).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        if path.trim_matches('/').is_empty() {
            return Err(Error::halt("internal error: a whole bucket was to be deleted"));
        }
        let mut paths = self.bucket.list_below(path).await?;
        paths.extend([marker_path(path), path.to_owned()]);
        let delete = async |path: String| match path.ends_with(SUFFIX) {
            true => Marker::discard(&self.bucket, &path).await,
            false => self.bucket.delete(&path).await,
        };
        each(paths, delete).await.map(drop)
    }

    async fn delete_closed(&self, path: &str) -> Result<()> {
        self.bucket.delete(path).await
    }

    fn cell(self: Arc<Self>, folder: String) -> Box<dyn Cell> {
        Box::new(ObjectCell { bucket: self.bucket.clone(), folder, has_passed_trial: self.has_passed_trial.clone() })
    }
}
