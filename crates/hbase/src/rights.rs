//! The rights to a table.

use async_trait::async_trait;
use landfall_api::Client;
use landfall_api::access::{Access, Accesses};
use landfall_api::rights::{Resource, Rights};
use landfall_core::error::Result;

use crate::client::HBase;

/// HBase shows a table's families only to those who may create it.
pub fn need_table(rights: &mut Rights, hbase: &Client<dyn HBase>, table: &str, access: Access) {
    rights.need(TableResource { hbase: hbase.clone(), table: table.to_owned() }, [access, Access::Create]);
}

struct TableResource {
    hbase: Client<dyn HBase>,
    table: String,
}

#[async_trait(?Send)]
impl Resource for TableResource {
    fn kind(&self) -> &'static str {
        "HBase table"
    }

    fn name(&self) -> String {
        self.table.clone()
    }

    async fn try_out(&self, _: &Accesses) -> Result<Vec<Access>> {
        Ok(Vec::from_iter(self.hbase.clone()?.families(&self.table).await?.map(|_| Access::Create)))
    }
}
