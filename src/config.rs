//! The root of the TOML.

use std::num::NonZeroU16;

use indexmap::IndexMap;
use landfall_api::Limits;
use landfall_core::config::{Layers, Size};
use landfall_core::error::Result;
use landfall_engine::plan::{
    BoltKeys, Components, DeadLetterKeys, Definition, Plan, SinkKeys, UnplannedBolt, UnplannedSink,
};
use landfall_engine::spout::SpoutConfig;
use landfall_formats::registry::RegistryConfig;
use landfall_hbase::client::HBaseConfig;
use landfall_kafka::KafkaConfig;
use landfall_lake::hive::metastore::{self, HiveConfig};
use landfall_lake::iceberg::{self, Lakehouse, RestConfig};
use landfall_lake::store::Stores;
use landfall_lake::store::hdfs::{self, HdfsConfig};
use landfall_lake::store::s3::{self, S3Config};
use landfall_net::kerberos::KerberosConfig;
use landfall_push::email::{self, SmtpConfig};
use landfall_push::solr::{self, SolrConfig};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::cases::{Case, StandIns};
use crate::clients::Clients;
use crate::types::{BoltType, DeadLetterType, SinkType};
use crate::web::HttpConfig;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "A landfall pipeline")]
pub struct PipelineConfig {
    /// Names the consumer group and the sinks' stores. Changing it makes a new pipeline, which starts over.
    pub name: String,
    /// Threads for each stage, in each process. Those beyond the number of partitions stand by.
    #[serde(default = "one")]
    pub workers: NonZeroU16,
    /// What each process may take in all, from 64 MiB up. By default, nine tenths of its container's limit, or else of the
    /// machine's memory.
    memory: Option<Size>,
    /// Where records come from, and how they become rows.
    pub spout: SpoutConfig,
    /// What is done to the rows, each as `[[bolts]]`.
    #[serde(default)]
    pub bolts: Vec<(BoltKeys, BoltType)>,
    /// Where rows land, each as `[sinks.NAME]`. A sink's position is kept under its name, of up to 32 letters, digits,
    /// `_` and `-`.
    #[serde(default)]
    pub sinks: IndexMap<String, (SinkKeys, SinkType)>,
    /// Where bad records go. Without it, the run stops at the first.
    pub dead_letters: Option<(DeadLetterKeys, DeadLetterType)>,
    /// Serves the dashboard, metrics and probes.
    pub http: Option<HttpConfig>,
    /// Cases for `landfall test`, each as `[[tests]]`. A run passes over them.
    #[serde(default, rename = "tests")]
    #[schemars(with = "Vec<Case>")]
    _tests: Vec<IgnoredAny>,
    /// In a test, no `lookup` asks a server.
    #[serde(skip)]
    pub stand_ins: Option<StandIns>,
    /// Changes with anything that may change which records are rejected.
    #[serde(skip)]
    pub checks: u32,

    #[serde(skip)]
    layers: Layers,
    /// For `check --offline`.
    #[serde(skip)]
    pub is_offline: bool,
    /// Who landfall is to servers that ask for Kerberos.
    pub kerberos: Option<KerberosConfig>,
    /// The cluster of the spout and of Kafka sinks.
    kafka: Option<KafkaConfig>,
    /// For HDFS and Hive sinks.
    hdfs: Option<HdfsConfig>,
    /// For files and tables in S3. Without it, the usual `AWS_` variables count.
    s3: Option<S3Config>,
    /// For HBase sinks, `lookup` and `start_from`.
    hbase: Option<HBaseConfig>,
    /// The metastore.
    hive: Option<HiveConfig>,
    /// A REST catalog, for Iceberg sinks.
    iceberg: Option<RestConfig>,
    /// A Schema Registry, for Avro, Protobuf and JSON Schema.
    pub registry: Option<RegistryConfig>,
    /// For Solr sinks.
    solr: Option<SolrConfig>,
    /// For email sinks.
    smtp: Option<SmtpConfig>,
}

fn one() -> NonZeroU16 {
    NonZeroU16::MIN
}

impl PipelineConfig {
    pub fn read(layers: &Layers) -> Result<Self> {
        let mut config: Self = layers.read()?;
        config.checks = layers.checksum(&["spout", "bolts", "sinks"], &[("spout", "fetcher")])?;
        config.spout.note_named_fields(&layers.read::<serde_json::Value>()?);
        config.layers = layers.clone();
        Ok(config)
    }

    /// Checks the sections that are there. One that is missing is an error only for those who need it.
    pub fn clients(&self) -> Result<Clients> {
        let hdfs = hdfs::connect(self.hdfs.as_ref())?;
        let (stores, metastore) =
            (Stores::new(hdfs.clone(), s3::connect(self.s3.as_ref())?), metastore::connect(self.hive.as_ref())?);
        Ok(Clients {
            kafka: landfall_kafka::connect(self.kafka.as_ref(), self.spout.group(&self.name), self.spout.fetcher)?,
            lakehouse: Lakehouse::new(metastore.clone(), iceberg::connect(self.iceberg.as_ref())?, stores.clone())
                .into(),
            stores,
            hdfs,
            hbase: landfall_hbase::client::connect(self.hbase.as_ref())?,
            metastore,
            solr: solr::connect(self.solr.as_ref())?,
            smtp: email::connect(self.smtp.as_ref())?,
        })
    }

    pub async fn plan(self) -> Result<Plan> {
        let clients = self.clients()?;
        Plan::new(self.definition(&clients, Limits::default())).await
    }

    pub fn definition(self, clients: &Clients, limits: Limits) -> Definition {
        let Self {
            name, workers, memory, spout, registry, dead_letters, checks, layers, is_offline, stand_ins, ..
        } = self;
        let own_clients = clients.clone();
        Definition {
            name,
            workers,
            memory,
            spout,
            registry,
            components: Box::new(move || components(&layers, &own_clients, stand_ins.as_ref())),
            is_offline,
            dead_letters: dead_letters.map(|(keys, letters)| (keys, letters.plan(clients))),
            checks,
            kafka: clients.kafka.clone(),
            limits,
        }
    }
}

fn components(layers: &Layers, clients: &Clients, stand_ins: Option<&StandIns>) -> Result<Components> {
    let (PipelineConfig { bolts, sinks, .. }, toml) = (layers.read()?, layers.read::<serde_json::Value>()?);
    let bolts = bolts.into_iter().map(|(keys, mut bolt)| {
        if let (BoltType::lookup(lookup), Some(stand_ins)) = (&mut bolt, stand_ins) {
            lookup.stand_in(stand_ins);
        }
        let (clients, kind, outline) = (clients.clone(), bolt.name(), bolt.outline());
        UnplannedBolt { kind, keys, outline, plan: Box::new(move |input| bolt.plan(input, &clients)) }
    });
    let sinks = sinks.into_iter().map(|(name, (keys, sink))| {
        let (clients, outline) = (clients.clone(), sink.outline(&toml["sinks"][&name]));
        UnplannedSink { name, keys, outline, plan: Box::new(move |input| sink.plan(input, &clients)) }
    });
    Ok(Components { bolts: bolts.collect(), sinks: sinks.collect() })
}
