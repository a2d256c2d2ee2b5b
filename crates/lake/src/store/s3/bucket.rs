//! The requests to one bucket, by landfall's paths: a key with a slash in front.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use landfall_core::error::{Error, Locate, Result};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpRequestBody};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    CredentialProvider, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig, UpdateVersion,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::StatusCode;

use super::config::Address;
use super::credentials::Keys;
use super::errors::{cause, is_missing, refusal, root_cause, status};
use super::transport::{Connections, OpenSsl};

const ATTEMPTS: u32 = 3;

pub struct Bucket {
    pub name: String,
    pub url: String,
    pub region: String,
    pub keys: Arc<Keys>,
    client: AmazonS3,
    /// It never sends a request again.
    single_try: AmazonS3,
    pub connections: Connections,
}

pub enum Condition<'a> {
    Missing,
    ETag(&'a str),
}

/// What is right in a folder.
pub struct Listing {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

async fn pause(attempt: u32) {
    tokio::time::sleep(Duration::from_millis(200) * attempt).await;
}

impl Bucket {
    /// `builder` has the connections and the rule for retries.
    pub fn new(
        name: &str,
        address: &Address,
        keys: Arc<Keys>,
        connections: Connections,
        builder: AmazonS3Builder,
    ) -> Result<Self> {
        let (url, region) = (address.bucket_url(name), address.region.clone());
        // In this style it takes the URL as it is.
        let builder = builder.with_endpoint(&url).with_virtual_hosted_style_request(true);
        let builder = builder.with_bucket_name(name).with_region(&region).with_credentials(keys.clone());
        let builder = builder.with_crypto_provider(Arc::new(OpenSsl)).with_disable_bulk_delete(true);
        let build = |builder: AmazonS3Builder| builder.build().map_err(|error| Error::setup(cause(&error)));
        let single_try = build(builder.clone().with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() }))?;
        Ok(Self { name: name.to_owned(), url, region, keys, client: build(builder)?, single_try, connections })
    }

    pub fn place(&self, path: &str) -> String {
        format!("s3://{}{path}", self.name)
    }

    fn key(&self, path: &str) -> Result<Path> {
        Path::parse(path).map_err(Error::setup).at(self.place(path))
    }

    fn answer<T>(&self, path: &str, outcome: object_store::Result<T>) -> Result<T> {
        outcome.map_err(|error| match status(&error) {
            Some(_) => Error::outage(cause(&error)).at(self.place(path)),
            None => self.unanswered(path, cause(&error)),
        })
    }

    fn unanswered(&self, path: &str, cause: String) -> Error {
        Error::outage(cause).at(format_args!("{} at {}", self.place(path), self.url))
    }

    fn if_found<T>(&self, path: &str, outcome: object_store::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if is_missing(&error) => Ok(None),
            outcome => self.answer(path, outcome).map(Some),
        }
    }

    /// The whole object, and its ETag.
    pub async fn get(&self, path: &str) -> Result<Option<(Bytes, Option<String>)>> {
        let Some(object) = self.if_found(path, self.client.get(&self.key(path)?).await)? else { return Ok(None) };
        let etag = object.meta.e_tag.clone();
        Ok(Some((self.answer(path, object.bytes().await)?, etag)))
    }

    /// As much of `bytes` as the object has.
    pub async fn get_range(&self, path: &str, bytes: Range<u64>) -> Result<Option<Bytes>> {
        // Servers take the end for a signed number.
        let bytes = bytes.start..bytes.end.min(i64::MAX as u64);
        if bytes.is_empty() {
            return Ok(self.length(path).await?.map(|_| Bytes::new()));
        } else if bytes == (0..i64::MAX as u64) {
            return Ok(self.get(path).await?.map(|(bytes, _)| bytes));
        }
        let options = GetOptions { range: Some(bytes.into()), ..GetOptions::default() };
        match self.client.get_opts(&self.key(path)?, options).await {
            Ok(object) => self.answer(path, object.bytes().await).map(Some),
            Err(error) if status(&error) == Some(StatusCode::RANGE_NOT_SATISFIABLE) => Ok(Some(Bytes::new())),
            Err(error) => self.if_found(path, Err(error)),
        }
    }

    pub async fn length(&self, path: &str) -> Result<Option<u64>> {
        Ok(self.if_found(path, self.client.head(&self.key(path)?).await)?.map(|found| found.size))
    }

    pub async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.answer(path, self.client.put(&self.key(path)?, PutPayload::from(bytes)).await).map(drop)
    }

    /// Returns the new ETag, or `None` if the condition did not hold.
    pub async fn put_if(&self, path: &str, condition: Condition<'_>, bytes: Bytes) -> Result<Option<String>> {
        let mode = match condition {
            Condition::Missing => PutMode::Create,
            Condition::ETag(etag) => PutMode::Update(UpdateVersion { e_tag: Some(etag.to_owned()), version: None }),
        };
        match self.client.put_opts(&self.key(path)?, PutPayload::from(bytes), mode.into()).await {
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(None),
            outcome => self.answer(path, outcome)?.e_tag.map(Some).ok_or_else(|| self.lacks_etag(path)),
        }
    }

    pub fn lacks_etag(&self, path: &str) -> Error {
        Error::setup("the store tells no ETag, so it cannot compare and set").at(self.place(path))
    }

    pub async fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.answer(to, self.client.copy(&self.key(from)?, &self.key(to)?).await)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.if_found(path, self.client.delete(&self.key(path)?).await).map(drop)
    }

    pub async fn list(&self, folder: &str) -> Result<Listing> {
        let key = self.key(folder)?;
        let found = self.answer(folder, self.client.list_with_delimiter(Some(&key)).await)?;
        // Hadoop marks a folder with an object of the folder's own name.
        let name = |path: &Path| path.filename().filter(|_| *path != key).map(str::to_owned);
        Ok(Listing {
            files: found.objects.iter().filter_map(|object| name(&object.location)).collect(),
            folders: found.common_prefixes.iter().filter_map(name).collect(),
        })
    }

    /// The paths at any depth.
    pub async fn list_below(&self, folder: &str) -> Result<Vec<String>> {
        let paths = self.client.list(Some(&self.key(folder)?)).map_ok(|object| format!("/{}", object.location));
        self.answer(folder, paths.try_collect().await)
    }

    pub async fn has_folder(&self, folder: &str) -> Result<bool> {
        let prefix = format!("{}/", self.key(folder)?);
        let options = PaginatedListOptions { max_keys: Some(1), ..PaginatedListOptions::default() };
        let page = self.client.list_paginated(Some(prefix.trim_start_matches('/')), options).await;
        self.answer(folder, page).map(|page| !page.result.objects.is_empty() || page.page_token.is_some())
    }

    /// Returns the upload's id. No other upload to `path` may be under way.
    pub async fn begin_upload(&self, path: &str) -> Result<String> {
        let mut attempt = 1;
        loop {
            let error = match self.answer(path, self.single_try.create_multipart(&self.key(path)?).await) {
                Ok(id) => return Ok(id),
                Err(error) => error,
            };
            pause(attempt).await;
            // One whose answer was lost would stay for ever.
            if self.abort_uploads(path).await.is_err() || attempt == ATTEMPTS {
                return Err(error);
            }
            attempt += 1;
        }
    }

    /// Returns the part's ETag.
    pub async fn put_part(&self, path: &str, id: &str, index: usize, bytes: Bytes) -> Result<String> {
        let part = self.client.put_part(&self.key(path)?, &id.to_owned(), index, bytes.into()).await;
        self.answer(path, part).map(|part| part.content_id)
    }

    /// Returns whether the object is there now, by this call or by an earlier one.
    pub async fn complete_upload(&self, path: &str, id: &str, parts: &[String]) -> Result<bool> {
        let parts = parts.iter().map(|etag| PartId { content_id: etag.clone() }).collect();
        let completed = self.client.complete_multipart(&self.key(path)?, &id.to_owned(), parts).await;
        Ok(self.if_found(path, completed)?.is_some() || self.length(path).await?.is_some())
    }

    pub async fn abort_upload(&self, path: &str, id: &str) -> Result<()> {
        self.if_found(path, self.client.abort_multipart(&self.key(path)?, &id.to_owned()).await).map(drop)
    }

    pub async fn abort_uploads(&self, path: &str) -> Result<()> {
        for id in self.uploads(path).await? {
            self.abort_upload(path, &id).await?;
        }
        Ok(())
    }

    /// The ids of the uploads to one path; MinIO finds none by a shorter prefix. `object_store` lacks this call.
    async fn uploads(&self, path: &str) -> Result<Vec<String>> {
        let key = self.key(path)?;
        let failed = |cause: &dyn std::fmt::Display| {
            Error::outage(format_args!("{}: cannot list its uploads: {cause}", self.place(path)))
        };
        let url = format!("{}?prefix={}&uploads=", self.url, utf8_percent_encode(key.as_ref(), NON_ALPHANUMERIC));
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.uri_mut() = url.parse().map_err(|error| failed(&error))?;
        let credential = self.answer(path, self.keys.get_credential().await)?;
        let authorizer = AwsAuthorizer::new(&credential, "s3", &self.region).with_crypto(&OpenSsl);
        self.answer(path, authorizer.try_authorize(&mut request, None))?;

        let unanswered = |error: HttpError| self.unanswered(path, root_cause(&error));
        let mut attempt = 1;
        let response = loop {
            match self.connections.client.execute(request.clone()).await {
                Ok(response) if attempt < ATTEMPTS && response.status().is_server_error() => pause(attempt).await,
                Err(error) if attempt < ATTEMPTS && error.kind() == HttpErrorKind::Request => pause(attempt).await,
                outcome => break outcome.map_err(unanswered)?,
            }
            attempt += 1;
        };
        let code = response.status();
        let chunks = response.into_body().bytes_stream().try_collect::<Vec<Bytes>>().await;
        let body = String::from_utf8_lossy(&chunks.map_err(unanswered)?.concat()).into_owned();
        if !code.is_success() {
            return Err(failed(&refusal(code, &body)));
        }
        let xml = roxmltree::Document::parse(&body).map_err(|error| failed(&error))?;
        let id = |upload: roxmltree::Node<'_, '_>| {
            let text = |name: &str| upload.children().find(|node| node.tag_name().name() == name)?.text();
            text("UploadId").filter(|_| text("Key") == Some(key.as_ref())).map(str::to_owned)
        };
        Ok(xml.descendants().filter(|node| node.tag_name().name() == "Upload").filter_map(id).collect())
    }
}
