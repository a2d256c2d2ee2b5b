"""What is measured, on which engines, and at what size."""

from dataclasses import dataclass

from . import digests, records
from .engines import Landfall, Peer
from .java import Program
from .reader import Output

MILLION = 1_000_000


@dataclass(frozen=True)
class Entry:
    """An engine in a workload. `records` is the size of its long run."""

    name: str
    label: str
    engine: Landfall | Peer
    generator: records.Generator
    records: int
    by_default: bool = True


@dataclass(frozen=True)
class Workload:
    """Its first entry is compared with the best of the others."""

    name: str
    title: str
    outputs: tuple[Output, ...]
    entries: tuple[Entry, ...]
    expectation: digests.Expectation = digests.every_row
    is_stream: bool = False

    @property
    def services(self) -> tuple[str, ...]:
        return ("kafka", "hdfs", *(output for output in self.outputs if output in ("hbase", "hive", "iceberg")))


def pipeline(name: str) -> str:
    return f"benches/peers/pipelines/{name}.toml"


def landfall(file: str, generator: records.Generator, count: int, label: str = "landfall") -> Entry:
    return Entry("landfall", label, Landfall(file), generator, count)


def released(file: str, generator: records.Generator, count: int, by_default: bool = True) -> Entry:
    return Entry("released", "landfall, last release", Landfall(file, released=True), generator, count, by_default)


@dataclass(frozen=True)
class Product:
    """A peer, whose version is that of `artifact` in its POM."""

    name: str
    title: str
    artifact: str
    program: Program

    def on(self, generator: records.Generator, count: int, by_default: bool = True) -> Entry:
        label = f"{self.title} {self.program.version_of(self.artifact)}"
        return Entry(self.name, label, Peer(self.program), generator, count, by_default)


SPARK = Product("spark", "Spark", "spark-sql_2.13", Program("spark/pom.xml", "SparkJob"))
STORM = Product("storm", "Storm", "storm-server", Program("storm/pom.xml", "StormJob"))
FLINK = Product("flink", "Flink", "flink-clients", Program("flink/pom.xml", "IntoFiles"))
FLINK_ICEBERG = Product("flink", "Flink", "flink-clients", Program("flink/iceberg.pom.xml", "IntoIceberg"))
CONNECT = Product("connect", "Kafka Connect", "connect-runtime", Program("connect/pom.xml", "ConnectJob"))

WORKLOADS = (
    Workload(
        "wordcount",
        "Word count into HDFS text",
        ("text",),
        (
            landfall(pipeline("wordcount"), records.sentences, 16 * MILLION),
            SPARK.on(records.sentences, 16 * MILLION),
            FLINK.on(records.sentences, 16 * MILLION),
            released(pipeline("wordcount"), records.sentences, 16 * MILLION, by_default=False),
        ),
    ),
    Workload(
        "wordcount-sync",
        "Word count, synced every 1,000 records",
        ("text",),
        (
            landfall(pipeline("wordcount-sync"), records.sentences, 16 * MILLION),
            STORM.on(records.sentences, 4 * MILLION),
            released(pipeline("wordcount-sync"), records.sentences, 16 * MILLION, by_default=False),
        ),
    ),
    Workload(
        "json",
        "Nested JSON, filtered, into ORC",
        ("orc",),
        (
            landfall(pipeline("json"), records.edits, 4 * MILLION),
            FLINK.on(records.edits, 4 * MILLION),
            SPARK.on(records.edits, 4 * MILLION, by_default=False),
            released(pipeline("json"), records.edits, 4 * MILLION, by_default=False),
        ),
    ),
    Workload(
        "running-count",
        "A running count of each word",
        ("counts",),
        (
            landfall(pipeline("running-count"), records.sentences, 16 * MILLION),
            FLINK.on(records.sentences, 16 * MILLION),
            released(pipeline("running-count"), records.sentences, 16 * MILLION, by_default=False),
        ),
        digests.count_of_each_word,
    ),
    Workload(
        "hbase",
        "Word count into HBase",
        ("hbase",),
        (
            landfall(pipeline("hbase"), records.sentences, 2 * MILLION),
            STORM.on(records.sentences, 2 * MILLION),
            released(pipeline("hbase"), records.sentences, 2 * MILLION, by_default=False),
        ),
    ),
    Workload(
        "avro-iceberg",
        "Avro into Iceberg",
        ("iceberg",),
        (
            landfall(pipeline("avro-iceberg"), records.avro_orders, 16 * MILLION),
            # With fewer, the noise of its warm-up is as large as its work.
            FLINK_ICEBERG.on(records.avro_orders, 16 * MILLION),
            CONNECT.on(records.avro_orders, 4 * MILLION),
        ),
    ),
    Workload(
        "upsert-iceberg",
        "Upserts into Iceberg",
        ("iceberg",),
        (
            landfall(pipeline("upsert-iceberg"), records.avro_upserts, 2 * MILLION),
            FLINK_ICEBERG.on(records.avro_upserts, 2 * MILLION),
        ),
        digests.last_row_of_each_key,
    ),
    Workload(
        "parquet",
        "Ten flat fields into Parquet",
        ("parquet",),
        (
            landfall(pipeline("avro-parquet"), records.avro_orders, 4 * MILLION, "landfall, from Avro"),
            Entry("json", "landfall, from JSON", Landfall(pipeline("json-parquet")), records.json_orders, 4 * MILLION),
        ),
    ),
    Workload(
        "hive",
        "Word count into Hive ACID",
        ("hive",),
        (
            landfall(pipeline("hive"), records.sentences, 4 * MILLION),
            released(pipeline("hive"), records.sentences, 4 * MILLION),
        ),
    ),
    Workload(
        "steady",
        "A steady stream into HDFS, HBase and Hive",
        ("text", "hbase", "hive"),
        # These last 30 s, which are two of the example's commit intervals.
        (
            landfall("config/stormwc.toml", records.sentences, 300_000),
            released("config/stormwc.toml", records.sentences, 300_000),
        ),
        is_stream=True,
    ),
    Workload(
        "steady-files",
        "A steady stream into HDFS and Hive",
        ("text", "hive"),
        (
            landfall(pipeline("steady-files"), records.sentences, 300_000),
            released(pipeline("steady-files"), records.sentences, 300_000),
        ),
        is_stream=True,
    ),
)
