//! The small object that stands for a multipart upload, which no listing of objects shows.
//!
//! It is written before the upload begins and deleted after that has ended, so whoever cleans up after a dead process
//! finds every upload. Once a staged file is whole, its marker has all that another process needs to complete it.

use landfall_api::versioned::{parse_versioned, to_json};
use landfall_core::error::{Locate, Result};
use serde::{Deserialize, Serialize};

use super::bucket::Bucket;

const FORMAT: u32 = 1;
/// After the path that it stands for.
pub const SUFFIX: &str = ".landfall-upload";

#[derive(Serialize, Deserialize)]
pub struct Marker {
    landfall: u32,
    /// Where the upload goes.
    pub path: String,
    pub whole: Option<Parts>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Parts {
    pub upload_id: String,
    pub etags: Vec<String>,
}

pub fn marker_path(path: &str) -> String {
    format!("{path}{SUFFIX}")
}

impl Marker {
    pub fn json(path: &str, whole: Option<Parts>) -> Result<String> {
        to_json(&Self { landfall: FORMAT, path: path.to_owned(), whole })
    }

    pub async fn read(bucket: &Bucket, marker_path: &str) -> Result<Option<Self>> {
        let found = bucket.get(marker_path).await?;
        found.map(|(json, _)| parse_versioned(&json, FORMAT)).transpose().at(bucket.place(marker_path))
    }

    /// Aborts its upload, and deletes it.
    pub async fn discard(bucket: &Bucket, marker_path: &str) -> Result<()> {
        let Some(Self { path, whole, .. }) = Self::read(bucket, marker_path).await? else { return Ok(()) };
        if let Some(parts) = whole {
            bucket.abort_upload(&path, &parts.upload_id).await?;
            return bucket.delete(marker_path).await;
        }
        bucket.abort_uploads(&path).await?;
        bucket.delete(marker_path).await?;
        // A zombie may have begun it meanwhile. If it does so later still, it puts the marker back.
        bucket.abort_uploads(&path).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_is_written_alike() {
        let json = r#"{"landfall":1,"path":"/a/b","whole":{"upload_id":"u","etags":["\"e\""]}}"#;
        let Marker { path, whole, .. } = parse_versioned(json.as_bytes(), FORMAT).unwrap();
        assert_eq!((path.as_str(), whole.as_ref().unwrap().etags[0].as_str()), ("/a/b", "\"e\""));
        assert_eq!(Marker::json(&path, whole).unwrap(), json);
    }
}
