//! All the stores that a pipeline can reach, by the schemes of their locations.

use std::sync::Arc;

use async_trait::async_trait;
use landfall_api::Client;
use landfall_api::access::{Access, Accesses};
use landfall_api::rights::{Resource, Rights};
use landfall_core::error::{Error, Result};

use super::contract::{FileSystem, Store};
use super::local::Local;
use super::rights::{FolderResource, need_folder};
use super::s3::{self, S3};

#[derive(Clone)]
pub struct Stores {
    hdfs: Client<dyn FileSystem>,
    local: Client<Local>,
    s3: Client<S3>,
}

impl Stores {
    pub fn new(hdfs: Client<dyn FileSystem>, s3: Client<S3>) -> Self {
        Self { hdfs, local: Ok(Arc::default()), s3 }
    }

    /// It touches neither this machine's disk nor S3.
    pub fn of_hdfs(hdfs: Client<dyn FileSystem>) -> Self {
        let missing = Error::setup("HDFS is the only store here");
        Self { hdfs, local: Err(missing.clone()), s3: Err(missing) }
    }

    pub fn hdfs(&self) -> Client<dyn Store> {
        Ok(self.hdfs.clone()?)
    }

    /// The store and the path of a location as tables have them, such as `s3a://bucket/events`. It asks no server.
    pub fn at(&self, location: &str) -> Result<(Arc<dyn Store>, String)> {
        let store: Arc<dyn Store> = match scheme_of(location).as_str() {
            "hdfs" | "viewfs" => self.hdfs.clone()?,
            "file" => self.local.clone()?,
            scheme if s3::SCHEMES.contains(&scheme) => self.s3.clone()?.store_of(location)?,
            // An HDFS may have locations of its own kind.
            _ => self.hdfs.clone().ok().filter(|hdfs| hdfs.path_of(location).is_ok()).ok_or_else(|| {
                Error::setup(format_args!(
                    "`{location}` is in no store that landfall can write; a location starts with hdfs://, viewfs://, \
                     s3://, s3a:// or file:///"
                ))
            })?,
        };
        let path = store.path_of(location)?;
        Ok((store, path))
    }

    /// Lists the rights to the folder at `location`, and to all that is below it.
    pub fn need_folder(&self, rights: &mut Rights, location: &str) {
        let (found, scheme) = (self.at(location), scheme_of(location));
        let path = found.as_ref().map_or(location, |(_, path)| path).to_owned();
        let (kind, name) = match scheme.as_str() {
            "file" => ("local folder", path),
            scheme if s3::SCHEMES.contains(&scheme) => {
                ("S3 prefix", format!("s3{}", location[scheme.len()..].trim_end_matches('/')))
            }
            _ => return need_folder(rights, FolderResource { store: found.map(|(store, _)| store), path }),
        };
        rights.need(WritableFolder { kind, name, found }, [Access::Read, Access::Write]);
    }
}

/// In lower case, and empty if there is none.
fn scheme_of(location: &str) -> String {
    location.split_once(":/").unwrap_or_default().0.to_ascii_lowercase()
}

struct WritableFolder {
    kind: &'static str,
    name: String,
    found: Result<(Arc<dyn Store>, String)>,
}

#[async_trait(?Send)]
impl Resource for WritableFolder {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    async fn try_out(&self, _: &Accesses) -> Result<Vec<Access>> {
        let (store, path) = self.found.clone()?;
        store.check_writable(&path, false).await?;
        // In S3 that has listed uploads and read an object, and a whole listing may take minutes.
        if store.file_system().is_some() {
            store.list(&path).await?;
        }
        Ok(vec![Access::Read, Access::Write])
    }
}

#[cfg(test)]
mod tests {
    use landfall_api::missing_section;
    use landfall_core::config::parse;

    use super::*;

    #[test]
    fn a_location_is_read_as_tables_spell_it() {
        let section = "endpoint = 'http://127.0.0.1:1'\nregion = 'r'\naccess_key = 'a'\nsecret_key = 's'";
        let stores =
            Stores::new(Err(missing_section("hdfs.url")), s3::connect(Some(&parse(section).unwrap())).unwrap());
        let at = |location: &str| match stores.at(location) {
            Ok((store, path)) => format!("{path} {}", store.location_of(&path)),
            Err(error) => error.to_string(),
        };
        for (location, expected) in [
            ("file:/a/b", "/a/b file:///a/b"),
            ("FILE:///a/k=%2F b/", "/a/k=%2F b file:///a/k=%2F b"),
            ("file://localhost/a", "/a file:///a"),
            ("s3://lake/a/b/", "/a/b s3://lake/a/b"),
            ("S3A://lake/a", "/a s3a://lake/a"),
            ("s3n://lake", " s3n://lake"),
        ] {
            assert_eq!(at(location), expected);
        }
        for (location, refusal) in [
            ("HDFS://nn:1/a", "hdfs.url is not set"),
            ("gs://lake/a", "is in no store"),
            ("/a", "is in no store"),
            ("file://other/a", "is not on this machine's disk"),
            ("s3:///a", "is not a bucket's name"),
            ("s3://a@b?c/d", "is not a bucket's name"),
        ] {
            assert!(at(location).contains(refusal), "{}", at(location));
        }
        let lake = stores.at("s3://lake").unwrap().0;
        assert_eq!(lake.path_of("s3a://lake/a").unwrap(), "/a");
        assert!(lake.path_of("s3://lakes/a").is_err() && lake.path_of("hdfs://lake/a").is_err());
    }
}
