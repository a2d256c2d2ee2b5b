//! The pipeline file of one run.

use crate::random::{chance, pick};
use crate::servers::kafka::source::TOPIC;
use crate::stateful_bolt::Bolt;

const GROUP: &str = "sim";
/// Each HDFS sink writes to the folder of its name in here.
pub const OUTPUT: &str = "/data";
pub const LETTERS: &str = "letters";
/// Each row has a time, which follows from its id.
pub const IDS_PER_DAY: i64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// HDFS with `sync`.
    Tailed,
    /// HDFS without.
    Whole,
    /// The same two, with a partition of an external table for each day, and several files in each.
    TailedDays,
    Days,
    Hive,
    /// A table for each half of the ids.
    HiveTables,
    HBase,
    Iceberg,
    /// A table for each half of the ids.
    IcebergTables,
}

impl Sink {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tailed => "tailed",
            Self::Whole => "whole",
            Self::TailedDays => "tailed_days",
            Self::Days => "days",
            Self::Hive | Self::HiveTables => "hive",
            Self::HBase => "hbase",
            Self::Iceberg | Self::IcebergTables => "iceberg",
        }
    }

    fn settings(self) -> String {
        let interval = format!("commit_interval = '{}'", pick(&["500ms", "3s", "12s"]));
        let name = self.name();
        let files = |below: &str| {
            format!("type = 'hdfs'\npath = '{OUTPUT}/{name}{below}'\nfields = ['id']\nrotate = {}", rotation())
        };
        let sync = || format!("sync = {{ records = {} }}\n{interval}", pick(&[2, 100]));
        let days = || {
            format!(
                "{}\nprefix = '{}'\nmemory = '{}'\nformat = {{ type = 'text', escape = 'backslash', null = '\\N' }}\n\
                 hive_table = '{name}'\ncreate = true\nsuccess_file = {{ time = 'at', idle = '8s' }}",
                files(&format!("/{name}={{at:%F}}")),
                pick(&["all", "{half}"]),
                pick(&["1 KiB", "256 MiB"]),
            )
        };
        match self {
            Self::Tailed => format!("{}\n{}", files(""), sync()),
            Self::Whole => files(""),
            Self::TailedDays => format!("{}\n{}", days(), sync()),
            Self::Days => days(),
            Self::Hive => format!(
                "type = 'hive'\ntable = 'ids'\ncreate = true\ncompression = 'none'\n{interval}\n{}\n{}\nworker_memory = '{}'",
                pick(&["fields = ['id']", "fields = ['id', 'id % 3 AS third']\npartitioned_by = ['third']"]),
                pick(&["", "clustered_by = { fields = ['id'], buckets = 2 }"]),
                pick(&["1 KiB", "1 MiB", "256 MiB"]),
            ),
            Self::HiveTables => format!(
                "type = 'hive'\ntable = 'ids{{half}}'\ncreate = true\nevolve = 'add_columns'\ncompression = 'none'\n{interval}\nworker_memory = '{}'",
                pick(&["1 KiB", "256 MiB"]),
            ),
            Self::Iceberg | Self::IcebergTables => format!(
                "type = 'iceberg'\ntable = 'lake{}'\ncreate = true\nfields = ['id', 'id % 3 AS third']\n{interval}\n{}\nworker_memory = '{}'\n\
                 properties = {{ 'history.expire.max-snapshot-age-ms' = {}, 'write.metadata.previous-versions-max' = {}, \
                 'commit.manifest.min-count-to-merge' = 3, 'write.parquet.compression-codec' = 'uncompressed' }}",
                if self == Self::Iceberg { "" } else { "{half}" },
                pick(&["", "partitioned_by = ['third']"]),
                pick(&["1 KiB", "256 MiB"]),
                pick(&[1, 20_000]),
                pick(&[1, 100]),
            ),
            Self::HBase => format!(
                "type = 'hbase'\ntable = 'ids'\nrow_key = 'name'\nfamily = 'f'\nfields = ['id']\ncreate = true\n{interval}"
            ),
        }
    }
}

fn rotation() -> &'static str {
    pick(&["{ records = 9, age = '10s' }", "{ size = '100B', age = '25s', idle = '4s' }", "{ age = '15s' }"])
}

pub struct Pipeline {
    pub toml: String,
    /// Each with its consumer group. The first is never isolated.
    pub sinks: Vec<(Sink, String)>,
    pub stateful: Option<Bolt>,
    /// Whether a table is opened only when it gets a row.
    pub is_routed: bool,
}

impl Pipeline {
    pub fn draw() -> Self {
        let (stateful, hive) = (Bolt::draw(), pick(&[Sink::Hive, Sink::Hive, Sink::HiveTables]));
        let has_schema = stateful.is_some() || chance(0.75);
        let mut kinds = vec![Sink::Tailed, Sink::Whole, hive, Sink::HBase];
        kinds.extend([Sink::TailedDays, Sink::Days].into_iter().filter(|_| has_schema));
        kinds.extend(chance(0.7).then(|| pick(&[Sink::Iceberg, Sink::Iceberg, Sink::IcebergTables])));
        fastrand::shuffle(&mut kinds);
        Self::of(&kinds[..pick(&[1, 1, 2, 2, 4])], stateful, has_schema)
    }

    /// Mirrors the source's [database](crate::servers::kafka::database).
    pub fn of_changes() -> Self {
        let kinds =
            pick(&[&[Sink::Hive][..], &[Sink::HBase], &[Sink::Iceberg], &[Sink::Hive, Sink::HBase, Sink::Iceberg]]);
        let mut toml = format!(
            "name = '{GROUP}'\nworkers = {}\n\
             [spout]\ntopics = ['{TOPIC}']\nformat = 'json'\nchanges = {{ type = 'debezium', primary_key = ['id'] }}\n\
             schema = 'id bigint, version bigint, note string'\n",
            pick(&[1, 2, 3]),
        );
        for sink in kinds {
            toml += &format!(
                "[sinks.{0}]\ntype = '{0}'\ntable = '{1}'\ncreate = true\ncommit_interval = '{2}'\n",
                sink.name(),
                if *sink == Sink::Iceberg { "lake" } else { "ids" },
                pick(&["500ms", "3s", "12s"]),
            );
            toml += &match sink {
                Sink::HBase => "row_key = 'CAST(id AS STRING)'\nfamily = 'f'\nfields = ['version']\n".to_owned(),
                Sink::Iceberg => format!(
                    "worker_memory = '{}'\n{}\nproperties = {{ 'history.expire.max-snapshot-age-ms' = {}, \
                     'write.parquet.compression-codec' = 'uncompressed' }}\n",
                    pick(&["16 KiB", "256 MiB"]),
                    pick(&["", "partitioned_by = ['bucket(2, version)']"]),
                    pick(&[1, 20_000]),
                ),
                _ => format!(
                    "compression = 'none'\nworker_memory = '{}'\n{}\n{}\n",
                    pick(&["16 KiB", "256 MiB"]),
                    pick(&["", "fields = ['*', 'version % 3 AS third']\npartitioned_by = ['third']"]),
                    pick(&["", "clustered_by = { fields = ['version'], buckets = 2 }"]),
                ),
            };
        }
        let sinks = kinds.iter().map(|&sink| (sink, GROUP.to_owned())).collect();
        Self { toml, sinks, stateful: None, is_routed: false }
    }

    pub fn of(kinds: &[Sink], stateful: Option<Bolt>, has_schema: bool) -> Self {
        let schema = if has_schema { "schema = 'name string, ids array<bigint>'" } else { "" };
        let is_routed = !has_schema || kinds.contains(&Sink::HiveTables) || kinds.contains(&Sink::IcebergTables);
        let mut toml = format!(
            "name = '{GROUP}'\nworkers = {}\n\
             [spout]\ntopics = ['{TOPIC}']\nformat = {{ type = 'json' }}\n{schema}\n\
             [[bolts]]\ntype = 'explode'\nfield = 'ids'\ninto = 'id'\n\
             [[bolts]]\ntype = 'select'\nfields = ['*', 'id % 2 AS half', 'to_timestamp_seconds(id * {}) AS at']\n\
             [dead_letters]\ntype = 'hdfs'\npath = '{OUTPUT}/{LETTERS}'\nrotate = {}\n",
            pick(&[1, 1, 2]),
            86_400 / IDS_PER_DAY,
            rotation(),
        );
        let mut sinks = Vec::new();
        for &sink in kinds {
            let isolate = !sinks.is_empty() && chance(0.2);
            toml += &format!("[sinks.{}]\ninput = 'select'\nisolate = {isolate}\n{}\n", sink.name(), sink.settings());
            sinks.push((sink, if isolate { format!("{GROUP}.{}", sink.name()) } else { GROUP.to_owned() }));
        }
        toml.extend(stateful.map(Bolt::toml));
        Self { toml, stateful, sinks, is_routed }
    }
}
