//! Compare-and-set on a file system.
//!
//! Each record, named `.<number>-<token>`, holds the whole value, and the one marker `HEAD.<record>`
//! says which is current. To set it, write a record and rename the marker. Names never recur, so
//! a missing source means that someone else came first. The dot keeps Impala from reading a record as rows;
//! a cell of the first release has a record without one, until it is next set.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use landfall_core::error::{Error, Result};
use landfall_core::token;

use super::contract::{Cell, Contents, FileSystem, Renamed};

const MARKER: &str = "HEAD.";
/// The record that a new cell's marker names. It has no file.
const EMPTY: &str = "0-empty";

pub struct RenameCell {
    files: Arc<dyn FileSystem>,
    folder: String,
}

impl RenameCell {
    pub fn new(files: Arc<dyn FileSystem>, folder: String) -> Self {
        Self { files, folder }
    }

    /// The folder appears with its marker in it, so that there is never a second one.
    async fn create(&self) -> Result<()> {
        let draft = format!("{}.new/{}", self.folder, token::fresh());
        self.files.make_folder(&format!("{draft}/{MARKER}{EMPTY}")).await?;
        let renamed = self.files.rename(&draft, &self.folder).await?;
        if renamed == Renamed::TargetExists && self.files.list(&self.folder).await?.is_empty() {
            return Err(Error::halt("its HEAD marker is missing").at(&self.folder));
        }
        Ok(())
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }
}

#[async_trait(?Send)]
impl Cell for RenameCell {
    async fn read(&self) -> Result<Contents> {
        let (mut vanished, mut odd_names): (Option<String>, _) = (None, None);
        loop {
            let names = self.files.list(&self.folder).await?;
            let mut markers = names.iter().filter_map(|name| name.strip_prefix(MARKER));
            let record = match (markers.next(), markers.next()) {
                _ if names.is_empty() => return Ok(Contents::default()),
                (Some(record), None) => record.to_owned(),
                _ if odd_names.as_ref() == Some(&names) => {
                    return Err(Error::halt("it has no HEAD marker, or several").at(&self.folder));
                }
                // On a disk, a listing that a rename overtakes may have both of the names, or neither.
                _ => {
                    odd_names = Some(names.clone());
                    continue;
                }
            };
            if record == EMPTY {
                return Ok(Contents { version: Some(record), value: None });
            }
            let path = self.path(&record);
            match self.files.read(&path, 0..u64::MAX).await? {
                Some(value) => return Ok(Contents { version: Some(record), value: Some((path, value)) }),
                None if vanished.as_ref() == Some(&record) => return Err(Error::halt("it is missing").at(path)),
                None => vanished = Some(record),
            }
        }
    }

    async fn compare_and_set(&self, version: Option<&str>, value: Bytes) -> Result<Option<String>> {
        if version.is_none() {
            self.create().await?;
        }
        let old = version.unwrap_or(EMPTY);
        let marker = self.path(&format!("{MARKER}{old}"));
        // Far cheaper than writing a record in vain.
        if self.files.length(&marker).await?.is_none() {
            return Ok(None);
        }
        let new = format!(".{}-{}", number(old).unwrap_or(0) + 1, token::fresh());
        let written = async {
            let mut record = self.files.create(&self.path(&new)).await?;
            record.write(value).await?;
            record.close(&self.path(&new)).await
        };
        if let Err(error) = written.await {
            // The winner of a clash may sweep a record away while it is being written.
            return if self.files.length(&marker).await?.is_none() { Ok(None) } else { Err(error) };
        }
        if self.files.rename(&marker, &self.path(&format!("{MARKER}{new}"))).await? == Renamed::Done {
            self.files.delete(&self.path(old)).await?;
            return Ok(Some(new));
        }
        // The client resends a call after a broken connection, so the winner may be this very rename. Only
        // a sweep, which looks at the head, may then delete the record.
        self.sweep().await.map(|()| None)
    }

    /// Deletes the records that can never become the head.
    async fn sweep(&self) -> Result<()> {
        let names = self.files.list(&self.folder).await?;
        let Some(head) = names.iter().find_map(|name| name.strip_prefix(MARKER)) else { return Ok(()) };
        for name in names.iter().filter(|name| *name != head) {
            if number(name).is_some_and(|own| Some(own) <= number(head)) {
                self.files.delete(&self.path(name)).await?;
            }
        }
        self.files.delete(&format!("{}.new", self.folder)).await
    }
}

fn number(record: &str) -> Option<u64> {
    record.trim_start_matches('.').split_once('-')?.0.parse().ok()
}
