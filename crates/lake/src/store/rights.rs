//! The rights to a folder, and trying them without writing there.

use async_trait::async_trait;
use landfall_api::Client;
use landfall_api::access::{Access, Accesses};
use landfall_api::rights::{Resource, Rights};
use landfall_core::error::Result;
use landfall_core::token;

use super::contract::Store;

pub fn need_folder(rights: &mut Rights, folder: impl Resource + 'static) {
    rights.need(folder, [Access::Read, Access::Write, Access::Execute]);
}

/// With all that is below it.
pub struct FolderResource {
    pub store: Client<dyn Store>,
    pub path: String,
}

impl FolderResource {
    pub const KIND: &str = "HDFS path, recursive";
}

#[async_trait(?Send)]
impl Resource for FolderResource {
    fn kind(&self) -> &'static str {
        Self::KIND
    }

    fn name(&self) -> String {
        self.path.clone()
    }

    /// The NameNode checks the right to delete before it looks whether there is anything to delete.
    async fn try_out(&self, _: &Accesses) -> Result<Vec<Access>> {
        let store = self.store.clone()?;
        let (_, trial) = trial_near(&*store, &self.path).await?;
        store.delete(&trial).await?;
        Ok(vec![Access::Write, Access::Execute])
    }
}

/// The nearest folder that exists, from `path` up, and an unused path in it with which to try it out.
pub async fn trial_near<'a>(store: &dyn Store, path: &'a str) -> Result<(&'a str, String)> {
    let mut folder = path;
    while !folder.is_empty() && store.length(folder).await?.is_none() {
        folder = folder.rsplit_once('/').map_or("", |(parent, _)| parent);
    }
    Ok((folder, format!("{folder}/_landfall-check-{}", token::fresh())))
}
