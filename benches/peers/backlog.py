"""The topics that engines drain. A topic and its digests are made once, and kept."""

import itertools
import json
from dataclasses import asdict, dataclass

from . import kafka
from .common import CACHE, say, write_whole
from .digests import Digest, Expectation
from .records import VERSION, Generator


@dataclass(frozen=True)
class Backlog:
    topic: str
    records: int
    expected: Digest


def prepare(generator: Generator, count: int, expectation: Expectation) -> Backlog:
    topic = f"peers-{generator.__name__}-v{VERSION}-{count}"
    saved = CACHE / "digests" / f"{topic}-{expectation.__name__}.json"
    records = itertools.islice(generator(), count)
    exists = topic in kafka.topics()
    if not exists or kafka.length(topic) != count:
        say(f"filling {topic}")
        if exists:
            kafka.delete(topic)
        kafka.create(topic)
        write_whole(saved, json.dumps(asdict(expectation(kafka.producing(topic, records, kafka.BACKLOG)))))
    elif not saved.exists():
        say(f"computing {saved.stem}")
        write_whole(saved, json.dumps(asdict(expectation(records))))
    return Backlog(topic, count, Digest(**json.loads(saved.read_text())))
