//! A client for each kind of server. A bolt or a sink is handed only those that its line in `types` names.

use std::sync::Arc;

use landfall_api::Client;
use landfall_api::counters::Counters;
use landfall_api::kafka::Kafka;
use landfall_hbase::HBaseCounters;
use landfall_hbase::client::HBase;
use landfall_lake::folder::FolderClients;
use landfall_lake::hive::metastore::Metastore;
use landfall_lake::iceberg::Lakehouse;
use landfall_lake::store::{FileSystem, Store, Stores};
use landfall_push::email::Smtp;
use landfall_push::solr::Solr;

#[derive(Clone)]
pub struct Clients {
    pub kafka: Client<dyn Kafka>,
    pub hdfs: Client<dyn FileSystem>,
    pub stores: Stores,
    pub hbase: Client<dyn HBase>,
    pub metastore: Client<dyn Metastore>,
    pub lakehouse: Arc<Lakehouse>,
    pub solr: Client<Solr>,
    pub smtp: Client<Smtp>,
}

impl Clients {
    pub fn hdfs_store(&self) -> Client<dyn Store> {
        Ok(self.hdfs.clone()?)
    }

    pub fn for_folders(&self) -> FolderClients {
        FolderClients { stores: self.stores.clone(), metastore: self.metastore.clone(), kafka: self.kafka.clone() }
    }

    pub fn hbase_counters(&self) -> Arc<dyn Counters> {
        Arc::new(HBaseCounters(self.hbase.clone()))
    }
}
