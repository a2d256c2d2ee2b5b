//! One sink of each kind, and how to tell that it holds each numbered record exactly once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rdkafka::Message;
use serde_json::Value;

use super::iceberg::{self, Table};
use super::receiver::Receiver;
use super::stores::Store;
use super::{Pipeline, hdfs, kafka, s3, sandbox};

pub const DEAD_LETTERS: &str = "dead_letters = { type = 'hdfs', path = '/$NAME/letters' }\n";

/// Keys recur, so that HBase has a last value to get right.
pub fn key_of(id: u64) -> u64 {
    id % 960
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sink {
    Synced,
    Whole,
    /// ORC in the partitions of an external table.
    Parted,
    HBase,
    Hive,
    /// A Hive table with partitions and buckets.
    Bucketed,
    Kafka,
    Solr,
    Email,
    Webhook,
    Local,
    /// On the local disk, with `sync`.
    Tailed,
    S3,
    /// A table of the metastore, in HDFS.
    Iceberg,
    /// An Iceberg table of the REST catalog, in S3.
    Rest,
}

/// The key of the rows that another engine adds to an Iceberg table.
pub const FOREIGN: &str = "foreign";

/// With these, a table is tidied up many times in a short test.
const BUSY_TABLE: &str =
    "properties = { 'history.expire.max-snapshot-age-ms' = '20000', 'commit.manifest.min-count-to-merge' = '5' }\n";

/// Takes the rows of every `Sink::Webhook`, at the path of its pipeline's name.
static RECEIVER: LazyLock<Receiver> = LazyLock::new(|| Receiver::start(None, |_| "200 OK"));

impl Sink {
    /// Those that never repeat a row.
    pub const ALL: [Self; 8] =
        [Self::Synced, Self::Whole, Self::Parted, Self::HBase, Self::Hive, Self::Bucketed, Self::Kafka, Self::Solr];

    pub const LAKE: [Self; 5] = [Self::Local, Self::Tailed, Self::S3, Self::Iceberg, Self::Rest];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Makes what it needs on its server, and returns its TOML.
    pub fn set_up(self, pipeline: &Pipeline) -> String {
        if self == Self::Solr {
            sandbox::run(&["solr", "create", &pipeline.name]);
        }
        let toml = self.toml();
        match self {
            Self::Webhook => format!("{toml}url = 'http://127.0.0.1:{}/$NAME'\n", RECEIVER.port),
            Self::Iceberg => format!("{toml}{BUSY_TABLE}"),
            Self::Rest => {
                format!("[iceberg]\nurl = '{}'\ntoken = '{}'\n{toml}{BUSY_TABLE}", iceberg::url(), iceberg::TOKEN)
            }
            _ => toml.to_owned(),
        }
    }

    pub fn toml(self) -> &'static str {
        match self {
            Self::Synced => {
                "[sinks.synced]\ntype = 'hdfs'\npath = '/$NAME/synced'\nsync.interval = '200ms'\ncommit_interval = '2s'\nrotate.age = '20s'\n"
            }
            Self::Whole => {
                "[sinks.whole]\ntype = 'hdfs'\npath = '/$NAME/whole'\nrotate = { records = 2000, age = '3s' }\n"
            }
            Self::Parted => {
                "[sinks.parted]\ntype = 'hdfs'\npath = '/$NAME/parted/minute={_timestamp:%Y%m%d%H%M}/source={_partition}'\n\
                 format = 'orc'\nrotate = { records = 1500, age = '3s' }\nhive_table = '$NAME_parted'\ncreate = true\n\
                 success_file = { time = '_timestamp', lateness = '1s' }\n"
            }
            Self::HBase => {
                "[sinks.hbase]\ntype = 'hbase'\ntable = '$NAME'\nrow_key = 'key'\nfamily = 'f'\nfields = ['value']\ncreate = true\n"
            }
            Self::Hive => "[sinks.hive]\ntype = 'hive'\ntable = '$NAME'\ncommit_interval = '3s'\ncreate = true\n",
            Self::Bucketed => {
                "[sinks.bucketed]\ntype = 'hive'\ntable = '$NAME_bucketed'\ncommit_interval = '3s'\ncreate = true\n\
                 fields = ['key', 'value', \"if(length(key) % 2 = 0, 'é:', 'odd') AS part\"]\n\
                 partitioned_by = ['part']\nclustered_by = { fields = ['key'], buckets = 2 }\n"
            }
            Self::Kafka => {
                "[sinks.kafka]\ntype = 'kafka'\ntopic = '$NAME-out'\nkey = 'key'\nvalue = 'value'\ncreate = true\n"
            }
            Self::Solr => "[sinks.solr]\ntype = 'solr'\ncollection = '$NAME'\nid = 'value'\n",
            Self::Email => {
                "[sinks.email]\ntype = 'email'\nfrom = 'landfall@example.org'\nto = ['$NAME@example.org']\nsubject = '{key},{value}'\ndigest = '1s'\nmax_rows = 10000\n"
            }
            Self::Webhook => "[sinks.webhook]\ntype = 'webhook'\n",
            Self::Local => "[sinks.local]\ntype = 'local'\npath = 'local'\nrotate = { records = 2000, age = '3s' }\n",
            Self::Tailed => {
                "[sinks.tailed]\ntype = 'local'\npath = 'tailed'\nsync.interval = '200ms'\ncommit_interval = '2s'\nrotate.age = '20s'\n"
            }
            Self::S3 => {
                "[sinks.s3]\ntype = 's3'\nbucket = 'lake'\npath = '/$NAME/s3'\nrotate = { records = 2000, age = '3s' }\n"
            }
            Self::Iceberg => {
                "[sinks.iceberg]\ntype = 'iceberg'\ncatalog = 'hive'\ntable = '$NAME_iceberg'\ncommit_interval = '1s'\ncreate = true\n\
                 partitioned_by = ['bucket(2, key)']\n"
            }
            Self::Rest => {
                "[sinks.rest]\ntype = 'iceberg'\ntable = '$NAME_rest'\ncommit_interval = '1s'\ncreate = true\nlocation = 's3://lake/$NAME/rest'\n"
            }
        }
    }

    pub fn folder(self, pipeline: &Pipeline) -> String {
        format!("/{}/{}", pipeline.name, self.name())
    }

    /// Of a sink that writes files elsewhere than in HDFS.
    pub fn store(self) -> Store {
        if self == Self::S3 { Store::S3 } else { Store::Local }
    }

    pub fn iceberg_table(self, pipeline: &Pipeline) -> Option<Table> {
        let catalog = match self {
            Self::Iceberg => "hive",
            Self::Rest => "rest",
            _ => return None,
        };
        Some(Table::new(catalog, &format!("{}_{}", pipeline.name, self.name())))
    }

    /// Of a Hive sink.
    pub fn table(self, pipeline: &Pipeline) -> String {
        pipeline.fill(if self == Self::Bucketed { "$NAME_bucketed" } else { "$NAME" })
    }

    /// The ids in it, with any repeats.
    pub fn ids(self, pipeline: &Pipeline) -> Vec<u64> {
        let values: Vec<String> = match self {
            Self::Synced | Self::Whole => hdfs::lines(&self.folder(pipeline)),
            Self::Local | Self::Tailed | Self::S3 => self.store().lines(pipeline, &self.name()),
            Self::Iceberg | Self::Rest => {
                let table = self.iceberg_table(pipeline).unwrap();
                table.assert_sound();
                table.rows("").iter().filter(|row| row["key"] != FOREIGN).map(key_and_value).collect()
            }
            Self::HBase => {
                sandbox::cells(&pipeline.name).into_iter().map(|((key, _), value)| format!("{key},{value}")).collect()
            }
            Self::Hive | Self::Bucketed => {
                sandbox::sql(&format!("SELECT concat(key, ',', value) FROM {}", self.table(pipeline)))
            }
            Self::Parted => sandbox::sql(&pipeline.fill("SELECT concat(key, ',', value) FROM $NAME_parted")),
            Self::Kafka => {
                let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap()).into_owned();
                kafka::consume(&pipeline.fill("$NAME-out"))
                    .iter()
                    .map(|record| format!("{},{}", text(record.key()), text(record.payload())))
                    .collect()
            }
            Self::Solr => sandbox::documents(&pipeline.name).iter().map(key_and_value).collect(),
            Self::Email => {
                let mails = sandbox::mail(&pipeline.name);
                let entries = mails.iter().flat_map(|mail| mail["text"].as_str().unwrap().trim().split("\n\n\n"));
                let row = |entry: &str| Some((entry.lines().last()?.to_owned(), entry.lines().next()?.to_owned()));
                without_repeats(entries.map(|entry| row(entry).unwrap()))
            }
            Self::Webhook => {
                let requests = RECEIVER.requests().into_iter().filter(|request| request.target[1..] == pipeline.name);
                without_repeats(
                    requests.flat_map(|request| request.rows).map(|row| (row["_id"].to_string(), key_and_value(&row))),
                )
            }
        };
        let id =
            |row: &String| row.split_once(',')?.1.parse().ok().filter(|&id| *row == format!("k{},{id}", key_of(id)));
        values.iter().map(|row| id(row).unwrap_or_else(|| panic!("{self:?} holds the broken row `{row}`"))).collect()
    }

    /// HBase must hold the last id of each key, and the others each id once.
    #[track_caller]
    pub fn assert_holds(self, pipeline: &Pipeline, ids: impl IntoIterator<Item = u64>) {
        let unique = |id: u64| (if self == Self::HBase { key_of(id) } else { id }, id);
        let expected: BTreeMap<u64, u64> = ids.into_iter().map(unique).collect();
        assert_each_once(&self.name(), self.ids(pipeline), expected.into_values());
    }

    /// No open file, empty file, staged file, spare ledger record or open transaction.
    #[track_caller]
    pub fn assert_tidy(self, pipeline: &Pipeline) {
        let none = [""; 0];
        match self {
            Self::Synced | Self::Whole | Self::Parted => {
                let folder = self.folder(pipeline);
                let hidden = format!("{folder}/_landfall/{}.{}", pipeline.name, self.name());
                assert_eq!(hdfs::open_files(&folder), none);
                assert!(
                    hdfs::files(&folder).values().all(|text| text.ends_with('\n')),
                    "a file in {folder} is empty or cut short"
                );
                assert_eq!(hdfs::list(&format!("{hidden}/staging")), none);
                assert_eq!(hdfs::list(&format!("{hidden}/ledger")).len(), 2, "a record and its marker");
                assert!(hdfs::tree(&hidden).keys().all(|path| path.contains("/.")), "Impala would read the ledger");
            }
            Self::Hive | Self::Bucketed => {
                assert_eq!(sandbox::open_transactions(&pipeline.name), none);
                let location = format!("/warehouse/managed/{}", self.table(pipeline));
                let staging = hdfs::list(&location).into_iter().find(|name| name.starts_with("_landfall")).unwrap();
                assert_eq!(hdfs::list(&format!("{location}/{staging}")), none);
            }
            Self::Local | Self::Tailed | Self::S3 => {
                let files = self.store().files(pipeline, &self.name());
                assert!(files.values().all(|bytes| bytes.ends_with(b"\n")), "a file is empty or cut short");
                self.store().assert_tidy(pipeline, &self.name());
            }
            Self::Iceberg | Self::Rest => {
                let mut orphans = self.iceberg_table(pipeline).unwrap().orphans();
                // Java leaves manifests of its own behind when it loses a race.
                orphans.retain(|path| !path.ends_with(".avro") || path.contains("/landfall-"));
                // The first version of a table that a killed process never got to create cannot be told from a renamed table's.
                orphans.retain(|path| !path.contains("/metadata/00000-"));
                assert_eq!(orphans, none);
                assert_eq!(s3::uploads(&Store::S3.path(pipeline, &self.name())), []);
            }
            Self::HBase | Self::Kafka | Self::Solr | Self::Email | Self::Webhook => {}
        }
    }
}

fn key_and_value(row: &Value) -> String {
    ["key", "value"].map(|field| row[field].as_str().unwrap()).join(",")
}

/// What a receiver is left with that keeps one row for each id.
fn without_repeats(rows: impl Iterator<Item = (String, String)>) -> Vec<String> {
    BTreeMap::from_iter(rows).into_values().collect()
}

#[track_caller]
pub fn assert_each_once(what: &str, found: Vec<u64>, expected: impl IntoIterator<Item = u64>) {
    let mut missing: BTreeSet<u64> = expected.into_iter().collect();
    let surplus: Vec<u64> = found.into_iter().filter(|id| !missing.remove(id)).collect();
    let (some_missing, some_surplus) = (missing.iter().take(10).collect::<Vec<_>>(), &surplus[..surplus.len().min(10)]);
    assert!(
        missing.is_empty() && surplus.is_empty(),
        "{what}: {} ids are missing {some_missing:?}, and {} are too many {some_surplus:?}",
        missing.len(),
        surplus.len()
    );
}
