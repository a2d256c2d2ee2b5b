"""The programs that are measured, and the command that starts each."""

import string
from dataclasses import dataclass
from pathlib import Path

from . import java
from .common import CHECKOUT

# What a pipeline needs, before its own text, to reach each of the sandbox's services.
SERVERS = {
    "kafka": 'kafka.brokers = "$BOOTSTRAP"',
    "hdfs": 'hdfs.url = "$HDFS"',
    "hbase": 'hbase.zookeeper = ["$ZOOKEEPER"]',
    "hive": 'hive.metastore = ["$METASTORE"]',
    "iceberg": 'iceberg = { url = "$CATALOG", token = "$CATALOG_TOKEN" }',
}
# The last release reaches HBase only through a Thrift gateway.
RELEASED_SERVERS = SERVERS | {"hbase": 'hbase.thrift = ["$GATEWAY"]'}


@dataclass(frozen=True)
class Landfall:
    """`pipeline` is a file of the checkout, whose $VARIABLES are filled in for each run."""

    pipeline: str
    released: bool = False

    def command(self, binary: Path, services: tuple[str, ...], variables: dict[str, str], folder: Path) -> list[str]:
        # The example calls its topic, its folder and its tables by its own name.
        own = (CHECKOUT / self.pipeline).read_text().partition("\n[[tests]]")[0].replace("stormwc", "${NAME}")
        servers = RELEASED_SERVERS if self.released else SERVERS
        text = "\n".join([*(servers[service] for service in services), own])
        (folder / "pipeline.toml").write_text(string.Template(text).substitute(variables))
        return [str(binary), "run", "pipeline.toml"]


@dataclass(frozen=True)
class Peer:
    """One JVM, which ends when its output is committed."""

    program: java.Program

    def command(self, folder: Path) -> list[str]:
        return java.command(self.program, "-Xms1g", "-Xmx1g", f"-Djava.io.tmpdir={folder}")
