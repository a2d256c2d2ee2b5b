//! All that is known of the sink before any server is asked.

use arrow::datatypes::SchemaRef;
use landfall_api::Limits;
use landfall_core::error::Result;

use super::config::Config;
use super::layout::Layout;
use super::table_plan::TablePlan;

pub struct FolderSettings {
    pub config: Config,
    pub layout: Layout,
    /// Of the root. In HDFS it is just the path.
    pub location: String,
    /// Of the selected fields.
    pub schema: SchemaRef,
    pub table: Option<TablePlan>,
    pub limits: Limits,
}

impl FolderSettings {
    /// An error starts with the key at fault.
    pub fn new(config: Config, input: &SchemaRef, schema: SchemaRef, limits: Limits) -> Result<Self> {
        config.validate()?;
        config.format.validate(&schema, config.sync.is_some())?;
        let layout = Layout::plan(&config, input)?;
        let table = config.hive_table.as_ref().map(|_| TablePlan::new(&config, &layout, input, &schema)).transpose()?;
        Ok(Self { location: config.destination.location(&layout.root), config, layout, schema, table, limits })
    }
}
