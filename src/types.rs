//! Every `type` of bolt, sink and dead letters that the TOML can name.
//!
//! A line gives the name, its description in the reference, the struct of its keys, and the clients that this struct's
//! `plan` takes after its input.

use arrow::datatypes::SchemaRef;
use landfall_api::dead_letters::DeadLetters;
use landfall_api::sink::{Guarantee, Input, SinkPlan};
use landfall_core::error::Result;
use landfall_engine::plan::{BoltOutline, PlannedBolt, SinkOutline};
use landfall_lake::folder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::clients::Clients;

macro_rules! types {
    (
        $(#[$doc:meta])*
        $list:ident($input:ty) -> $planned:ty {
            $($name:ident: $about:literal, $config:ty $([$($client:ident $(($($call:tt)*))?),+])?;)+
        }
    ) => {
        $(#[$doc])*
        #[derive(Deserialize, JsonSchema)]
        #[allow(non_camel_case_types)]
        pub enum $list {
            $(#[doc = $about] $name($config)),+
        }

        impl $list {
            /// An error starts with the key at fault.
            pub fn plan(self, input: $input, clients: &Clients) -> Result<$planned> {
                Ok(match self {
                    $(Self::$name(config) => config.plan(input $($(, clients.$client $(($($call)*))?.clone())+)?)?.into()),+
                })
            }

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($name)),+
                }
            }
        }
    };
}

types! {
    BoltType(&SchemaRef) -> PlannedBolt {
        aggregate: "Keeps totals by key, for all time or in windows.", landfall_state::aggregate::Config [hbase_counters()];
        cleanse: "Drops rows by their text, and tidies it.", landfall_bolts::cleanse::Config;
        dedupe: "Drops repeats of a key.", landfall_state::dedupe::Config;
        exec: "Runs a bolt in another language, by Storm's multilang protocol.", landfall_bolts::exec::Config;
        explode: "Makes a row of each element of an array or a map.", landfall_bolts::explode::Config;
        filter: "Keeps the rows that meet a condition.", landfall_bolts::filter::Config;
        lookup: "Adds fields from a row in HBase or in a file.", crate::lookup::Config [hbase, hdfs_store()];
        select: "Picks, renames and computes fields.", landfall_bolts::select::Config;
        split: "Makes a row of each part of a text.", landfall_bolts::split::Config;
        word_count: "Counts the words of a text.", landfall_bolts::word_count::Config;
    }
}

types! {
    SinkType(&Input<'_>) -> Box<dyn SinkPlan> {
        hdfs: "Files in HDFS.", folder::Config [for_folders()];
        local: "Files on this machine's disk.", folder::OnDisk<folder::Config> [for_folders()];
        s3: "Files in an S3 bucket.", folder::InBucket<folder::Config> [for_folders()];
        hbase: "Rows of an HBase table.", landfall_hbase::sink::Config [hbase];
        hive: "Rows of a transactional Hive table.", landfall_lake::hive::acid::Config [hdfs, metastore];
        iceberg: "Rows of an Iceberg table.", landfall_lake::iceberg::Config [lakehouse];
        kafka: "Records in Kafka topics.", landfall_kafka::sink::Config [kafka];
        solr: "Documents in a Solr collection.", landfall_push::solr::Config [solr];
        email: "Mail, by SMTP.", landfall_push::email::Config [smtp];
        webhook: "JSON, posted to a URL.", landfall_push::webhook::Config;
    }
}

impl BoltType {
    pub fn outline(&self) -> BoltOutline {
        let plain = BoltOutline::default();
        match self {
            Self::cleanse(_) | Self::filter(_) | Self::select(_) | Self::word_count(_) => plain,
            Self::explode(_) | Self::split(_) => BoltOutline { splits: true, ..plain },
            Self::lookup(_) => BoltOutline { is_async: true, ..plain },
            Self::exec(_) => BoltOutline { splits: true, is_async: true, ..plain },
            Self::aggregate(_) | Self::dedupe(_) => BoltOutline { keeps_state: true, ..plain },
        }
    }
}

impl SinkType {
    /// `keys` are its own, as the TOML has them.
    pub fn outline(&self, keys: &serde_json::Value) -> SinkOutline {
        let (server, place, guarantee) = match self {
            Self::hdfs(_) => ("HDFS", "path", Guarantee::OwnStore),
            Self::local(_) => ("local", "path", Guarantee::OwnStore),
            Self::s3(_) => ("S3", "path", Guarantee::OwnStore),
            Self::hive(_) => ("Hive", "table", Guarantee::OwnStore),
            Self::iceberg(_) => ("Iceberg", "table", Guarantee::OwnStore),
            Self::kafka(_) => ("Kafka", "topic", Guarantee::GroupTransaction),
            Self::hbase(_) => ("HBase", "table", Guarantee::Repeatable),
            Self::solr(_) => ("Solr", "collection", Guarantee::Repeatable),
            Self::email(_) => ("mail", "to", Guarantee::AtLeastOnce),
            Self::webhook(_) => ("webhook", "url", Guarantee::AtLeastOnce),
        };
        let format = keys["format"].get("type").unwrap_or(&keys["format"]).as_str().filter(|_| place == "path");
        let within = &keys[if matches!(self, Self::s3(_)) { "bucket" } else { "family" }];
        let output = json!([self.name(), keys[place], keys["prefix"], keys["extension"], format, within]).to_string();
        // A URL may hold a secret.
        let shown = keys[place].as_str().filter(|_| place != "url");
        let topic = shown.filter(|name| place == "topic" && !name.contains('{')).map(str::to_owned);
        SinkOutline {
            description: shown.map_or(server.to_owned(), |shown| format!("{server} {shown}")),
            output,
            guarantee,
            has_keys: topic.is_some() || matches!(self, Self::hbase(_) | Self::solr(_)),
            topic,
        }
    }
}

/// The sinks that can hold dead letters.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeadLetterType {
    /// JSON lines in HDFS.
    Hdfs(folder::DeadLetterConfig),
    /// JSON lines on this machine's disk.
    Local(folder::OnDisk<folder::DeadLetterConfig>),
    /// JSON lines in an S3 bucket.
    S3(folder::InBucket<folder::DeadLetterConfig>),
    /// The records themselves, with headers that say what went wrong.
    Kafka(landfall_kafka::sink::DeadLetterConfig),
}

impl DeadLetterType {
    pub fn plan(self, clients: &Clients) -> Result<DeadLetters> {
        match self {
            Self::Hdfs(config) => config.plan(clients.for_folders()),
            Self::Local(config) => config.plan(clients.for_folders()),
            Self::S3(config) => config.plan(clients.for_folders()),
            Self::Kafka(config) => config.plan(clients.kafka.clone()),
        }
    }
}
