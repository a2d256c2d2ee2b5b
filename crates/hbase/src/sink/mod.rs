//! Puts into HBase. They hold absolute values under rising timestamps, so a retry ends in the same state.

mod cells;
mod config;
mod pending;
mod writer;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use landfall_api::Client;
use landfall_api::access::Access;
use landfall_api::changes::with_op;
use landfall_api::claims::Claim;
use landfall_api::rights::Rights;
use landfall_api::sink::{ConsumerGroup, Guarantee, Identity, Input, Sink, SinkPlan};
use landfall_api::writer::Writer;
use landfall_core::error::{Error, Result};
use landfall_core::record::{Account, Positions, Reads, Rows};

use self::cells::Layout;
pub use self::config::Config;
use self::writer::{PutWriter, TableSettings};
use crate::client::{Families, HBase, check_families, check_table_name};
use crate::rights::need_table;

impl Config {
    pub fn plan(self, input: &Input<'_>, hbase: Client<dyn HBase>) -> Result<Box<dyn SinkPlan>> {
        check_table_name(&self.table)?;
        let layout = Layout::plan(&self, input)?;
        Ok(Box::new(HBasePlan { settings: Arc::new(TableSettings { config: self, layout }), hbase }))
    }
}

struct HBasePlan {
    settings: Arc<TableSettings>,
    hbase: Client<dyn HBase>,
}

impl SinkPlan for HBasePlan {
    fn describe(&self) -> String {
        format!("HBase {}", self.settings.config.table)
    }

    fn output(&self) -> Option<String> {
        Some(format!(
            "hbase {} {}",
            self.settings.config.table,
            self.settings.config.family.as_deref().unwrap_or_default()
        ))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::Repeatable
    }

    fn reads(&self) -> Reads {
        self.settings.layout.reads()
    }

    fn prepare(&self, rows: &Rows, account: &mut Account) -> Result<Rows> {
        self.settings.layout.cells(rows, account)
    }

    fn key_column(&self) -> Option<usize> {
        Some(self.settings.layout.key_column())
    }

    fn partial_columns(&self) -> Range<usize> {
        self.settings.layout.partial_columns()
    }

    fn primary_key(&self) -> Option<&[usize]> {
        self.settings.layout.deleted.as_ref().map(|_| &[0][..])
    }

    fn is_fenced_by_time(&self) -> bool {
        true
    }

    fn preview(&self, prepared: &Rows) -> Result<Rows> {
        let layout = &self.settings.layout;
        let shown = Vec::from_iter(0..=layout.timestamp_column().unwrap_or(layout.columns().len()));
        with_op(Rows { columns: prepared.columns.project(&shown)?, ..prepared.clone() })
    }

    fn list_rights(&self, _: &Identity, rights: &mut Rights) {
        need_table(rights, &self.hbase, &self.settings.config.table, Access::Write);
    }

    fn bind(&self, _: Identity) -> Result<Box<dyn Sink>> {
        Ok(Box::new(HBaseSink { hbase: self.hbase.clone()?, settings: self.settings.clone() }))
    }
}

struct HBaseSink {
    hbase: Arc<dyn HBase>,
    settings: Arc<TableSettings>,
}

impl HBaseSink {
    /// `None` if the table is still to be made. A put would never say that it is not there.
    async fn find_table(&self) -> Result<Option<Families>> {
        let Config { table, create, .. } = &self.settings.config;
        match self.hbase.families(table).await? {
            Some(present) => check_families(table, &present, &self.settings.layout.families()).map(|()| Some(present)),
            None if *create => Ok(None),
            None => Err(Error::setup(format_args!("HBase has no table `{table}`; make it, or set `create = true`"))),
        }
    }
}

#[async_trait(?Send)]
impl Sink for HBaseSink {
    async fn probe(&self) -> Result<String> {
        let exists = self.find_table().await?.is_some();
        let table = if exists { "the table and its families exist" } else { "the table will be made" };
        Ok(format!("{table}\n{}", self.hbase.probe(&self.settings.config.table, exists).await?))
    }

    async fn open(&self, claim: &Claim, group: &Rc<dyn ConsumerGroup>) -> Result<(Box<dyn Writer>, Positions)> {
        let TableSettings { config, layout } = &*self.settings;
        let families = layout.families();
        let present = match self.find_table().await? {
            Some(present) => present,
            None => {
                self.hbase.create_table(&config.table, &families).await?;
                self.find_table().await?.unwrap_or_default()
            }
        };
        let kept = families.iter().filter_map(|family| present.get(family).copied()).max();
        // Rows that agree in their own timestamp are the same version.
        let versions = kept.filter(|_| config.timestamp.is_none()).unwrap_or(1);
        let writer = PutWriter::new(self.hbase.clone(), self.settings.clone(), group.clone(), versions);
        Ok((Box::new(writer), claim.copy.clone()))
    }
}
