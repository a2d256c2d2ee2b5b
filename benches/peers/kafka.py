"""Makes, fills and deletes topics."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache

import confluent_kafka  # type: ignore[import-not-found, unused-ignore]
from confluent_kafka import admin  # type: ignore[import-not-found, unused-ignore]

from . import sandbox
from .common import Failure
from .records import Record

PARTITIONS = 4
TIMEOUT_S = 60

Settings = dict[str, str | int | float | bool]
# Batches end by size, so that the topic does not depend on this machine's speed.
BACKLOG: Settings = {"linger.ms": 60_000, "batch.size": 256 << 10}
STREAM: Settings = {"linger.ms": 5}


def connection() -> Settings:
    return {"bootstrap.servers": sandbox.addresses()["BOOTSTRAP"], "log_level": 3}


@cache
def administrator() -> admin.AdminClient:
    return admin.AdminClient(connection())


def topics() -> list[str]:
    return list(administrator().list_topics(timeout=TIMEOUT_S).topics)


def create(topic: str) -> None:
    new = confluent_kafka.cimpl.NewTopic(topic, PARTITIONS, config={"retention.ms": "-1"})
    administrator().create_topics([new])[topic].result()


def delete(topic: str) -> None:
    administrator().delete_topics([topic])[topic].result()


def length(topic: str) -> int:
    partitions = [confluent_kafka.TopicPartition(topic, number) for number in range(PARTITIONS)]
    with closing(confluent_kafka.Consumer(connection() | {"group.id": "peers"})) as consumer:
        ends = [consumer.get_watermark_offsets(partition, timeout=TIMEOUT_S) for partition in partitions]
    return sum(high - low for low, high in ends)


def producing(topic: str, records: Iterable[Record], settings: Settings) -> Iterator[Record]:
    """Sends each record as it is taken, and waits for the broker after the last."""
    own: Settings = {"compression.type": "lz4", "enable.idempotence": True, "delivery.report.only.error": True}
    producer = confluent_kafka.Producer(connection() | own | settings)
    count = 0
    for record in records:
        number, key, value, _ = record
        while True:
            try:
                producer.produce(topic, value, key, number % PARTITIONS)
                break
            except BufferError:
                producer.poll(0.05)
        count += 1
        yield record
    producer.flush(TIMEOUT_S)
    if (stored := length(topic)) != count:
        raise Failure(f"{topic} holds {stored} records, not {count}")
