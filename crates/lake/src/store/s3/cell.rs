//! Compare-and-set on one object, by conditional writes.
//!
//! The object is the value and then a line with a fresh token, since equal bodies have equal ETags. It is never deleted.
//! A store that ignores the conditions would let a zombie commit, so they are tried out before the first change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::{Error, Result};
use landfall_core::token;

use super::bucket::{Bucket, Condition};
use crate::store::contract::{Cell, Contents};

/// The dots keep Impala from reading them as rows.
const OBJECT: &str = ".HEAD";
const TRIAL: &str = ".trial-";
/// A trial also fails if a sweep takes its object away, or if a request is sent twice.
const TRIALS: usize = 3;

pub struct ObjectCell {
    pub bucket: Arc<Bucket>,
    pub folder: String,
    /// All cells of the bucket share it.
    pub has_passed_trial: Arc<AtomicBool>,
}

impl ObjectCell {
    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    /// What the store does wrong, if anything.
    async fn try_conditions(&self, path: &str) -> Result<Option<&'static str>> {
        let put = async |condition: Condition<'_>| self.bucket.put_if(path, condition, token::fresh().into()).await;
        let Some(first) = put(Condition::Missing).await? else {
            return Ok(Some("refuses a new object with `If-None-Match: *`"));
        };
        Ok(if put(Condition::Missing).await?.is_some() {
            Some("ignores `If-None-Match: *`")
        } else if put(Condition::ETag(&first)).await?.is_none() {
            Some("refuses a write with the right `If-Match`")
        } else if put(Condition::ETag(&first)).await?.is_some() {
            Some("ignores `If-Match`")
        } else {
            None
        })
    }
}

#[async_trait(?Send)]
impl Cell for ObjectCell {
    async fn check(&self) -> Result<()> {
        let mut faults = Vec::new();
        while !self.has_passed_trial.load(Ordering::Relaxed) {
            if let Some(fault) = faults.get(TRIALS - 1) {
                return Err(Error::setup(format_args!(
                    "the store at {} {fault}, so it could not stop a process that has lost its partitions from writing \
                     their records again. Use a store, or a version of it, that has conditional writes",
                    self.bucket.url
                )));
            }
            let path = self.path(&format!("{TRIAL}{}", token::fresh()));
            let (fault, deleted) = (self.try_conditions(&path).await, self.bucket.delete(&path).await);
            match fault? {
                Some(fault) => faults.push(fault),
                None => self.has_passed_trial.store(true, Ordering::Relaxed),
            }
            deleted?;
        }
        Ok(())
    }

    async fn read(&self) -> Result<Contents> {
        let path = self.path(OBJECT);
        let Some((mut body, etag)) = self.bucket.get(&path).await? else { return Ok(Contents::default()) };
        let version = etag.ok_or_else(|| self.bucket.lacks_etag(&path))?;
        body.truncate(body.iter().rposition(|&byte| byte == b'\n').unwrap_or(body.len()));
        Ok(Contents { version: Some(version), value: Some((self.bucket.place(&path), body)) })
    }

    async fn compare_and_set(&self, version: Option<&str>, value: Bytes) -> Result<Option<String>> {
        self.check().await?;
        let body = [&value[..], b"\n", token::fresh().as_bytes()].concat();
        self.bucket.put_if(&self.path(OBJECT), version.map_or(Condition::Missing, Condition::ETag), body.into()).await
    }

    async fn sweep(&self) -> Result<()> {
        for name in self.bucket.list(&self.folder).await?.files.iter().filter(|name| name.starts_with(TRIAL)) {
            self.bucket.delete(&self.path(name)).await?;
        }
        Ok(())
    }
}
