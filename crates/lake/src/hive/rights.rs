//! The rights to a table and to its folder.

use async_trait::async_trait;
use landfall_api::Client;
use landfall_api::access::{Access, Accesses};
use landfall_api::rights::Resource;
use landfall_core::error::Result;

use super::metastore::{Metastore, TableName};
use crate::store::{FolderResource, Store};

pub struct TableResource {
    pub metastore: Client<dyn Metastore>,
    pub name: String,
}

#[async_trait(?Send)]
impl Resource for TableResource {
    fn kind(&self) -> &'static str {
        "Hive table"
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    async fn try_out(&self, _: &Accesses) -> Result<Vec<Access>> {
        let Ok(name) = self.name.parse() else { return Ok(Vec::new()) };
        Ok(Vec::from_iter(self.metastore.clone()?.table(&name).await?.map(|_| Access::Select)))
    }
}

/// A table's folder, whose path only the metastore knows.
pub struct LocationResource {
    pub metastore: Client<dyn Metastore>,
    pub store: Client<dyn Store>,
    pub table: TableName,
}

#[async_trait(?Send)]
impl Resource for LocationResource {
    fn kind(&self) -> &'static str {
        FolderResource::KIND
    }

    fn name(&self) -> String {
        format!("the location of {}", self.table)
    }

    async fn locate(&self) -> Option<String> {
        let location = self.metastore.as_ref().ok()?.table(&self.table).await.ok()??.location?;
        self.store.as_ref().ok()?.path_of(&location).ok()
    }

    async fn try_out(&self, needed: &Accesses) -> Result<Vec<Access>> {
        let Some(path) = self.locate().await else { return Ok(Vec::new()) };
        FolderResource { store: self.store.clone(), path }.try_out(needed).await
    }
}
