"""One run: it makes the outputs, measures the engine, verifies what that wrote, and cleans up."""

import itertools
import shutil
import signal
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from . import kafka, sandbox
from .backlog import Backlog
from .common import CACHE, Failure, say
from .digests import Digest
from .engines import Landfall
from .meter import Cost, Incomplete, metered, server_cpu_seconds
from .reader import Reader
from .records import ORDER_SCHEMA, Record
from .results import Run
from .workloads import Entry, Workload

MOST_TRIES = 5
STREAM_RATE = 10_000
# Three seconds of the stream come before the measured period, for the process to start and connect.
STREAM_LEAD_IN = 3 * STREAM_RATE

# A cost, the peak memory in MiB, and what the outputs should now hold.
Outcome = tuple[Cost, float, Digest]


@dataclass(frozen=True)
class Runner:
    reader: Reader
    landfall: Path
    released: Path | None
    timeout_s: float

    def drain(self, workload: Workload, entry: Entry, backlog: Backlog) -> Run:
        def measure(name: str, folder: Path) -> Outcome:
            variables = self.variables(workload, name, backlog.topic, backlog.records)
            command = self.command(workload, entry, variables, folder)
            if isinstance(entry.engine, Landfall):
                command.append("--until-end")
            sandbox.warm(backlog.topic)
            first = Cost(0, time.monotonic(), 0, server_cpu_seconds())
            with metered(command, variables, folder) as meter:
                cost = meter.await_end(backlog.records, self.timeout_s) - first
            if (idle := folder / "idle-seconds").exists():  # See ConnectJob.java.
                cost = replace(cost, seconds=cost.seconds - float(idle.read_text()))
            return cost, meter.peak_mib, backlog.expected

        for _ in range(MOST_TRIES - 1):
            try:
                return self.verified(workload, measure)
            except Incomplete as failure:  # See StormJob.java and IntoIceberg.java.
                say(f"{entry.label} did not land the last records, so it runs again: {failure}")
        return self.verified(workload, measure)

    def stream(self, workload: Workload, entry: Entry) -> Run:
        count = entry.records

        def measure(name: str, folder: Path) -> Outcome:
            kafka.create(name)
            variables = self.variables(workload, name, name, count)
            command = self.command(workload, entry, variables, folder)
            readings: list[Cost] = []
            with metered(command, variables, folder) as meter:

                def paced() -> Iterator[Record]:
                    began = time.monotonic()
                    for number, record in enumerate(records):
                        if number % (STREAM_RATE // 1000) == 0:
                            time.sleep(max(0, began + number / STREAM_RATE - time.monotonic()))
                        if number in (STREAM_LEAD_IN, STREAM_LEAD_IN + count):
                            readings.append(meter.reading(number))
                        yield record

                expected = workload.expectation(kafka.producing(name, paced(), kafka.STREAM))
                # A process that lagged would look cheap. It fails here, since it stops without the last records.
                time.sleep(2)
                meter.sample()
                meter.process.send_signal(signal.SIGTERM)
                meter.await_end(count, self.timeout_s)
            return readings[1] - readings[0], meter.peak_mib, expected

        records = list(itertools.islice(entry.generator(), STREAM_LEAD_IN + count + 1))
        run = self.verified(workload, measure)
        return replace(run, file_bytes=run.file_bytes * count // len(records))

    def verified(self, workload: Workload, measure: Callable[[str, Path], Outcome]) -> Run:
        """What a failed run has written is kept, with its log."""
        name = f"peers_{uuid.uuid4().hex[:12]}"
        folder = CACHE / "runs" / name
        folder.mkdir(parents=True)
        try:
            for output in workload.outputs:
                self.reader.create(output, name)
            cost, peak_mib, expected = measure(name, folder)
            file_bytes = sum(self.reader.verify(output, name, expected) for output in workload.outputs)
        except Failure as failure:
            raise type(failure)(f"{failure}; its output is called {name}, and its log is in {folder}") from None
        for output in workload.outputs:
            self.reader.drop(output, name)
        for topic in kafka.topics():
            if name in topic:
                kafka.delete(topic)
        shutil.rmtree(folder)
        return Run(cost, peak_mib, file_bytes)

    def command(self, workload: Workload, entry: Entry, variables: dict[str, str], folder: Path) -> list[str]:
        if not isinstance(entry.engine, Landfall):
            return entry.engine.command(folder)
        binary = self.released if entry.engine.released else self.landfall
        assert binary
        return entry.engine.command(binary, workload.services, variables, folder)

    @staticmethod
    def variables(workload: Workload, name: str, topic: str, count: int) -> dict[str, str]:
        return sandbox.addresses() | {
            "WORKLOAD": workload.name,
            "NAME": name,
            "TOPIC": topic,
            "RECORDS": str(count),
            "ORDER_SCHEMA": str(ORDER_SCHEMA),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
