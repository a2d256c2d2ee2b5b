"""Measures an engine, which is one process, and the servers beside it."""

import os
import select
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import sandbox
from .common import Failure

SAMPLE_INTERVAL_S = 0.05


class Incomplete(Failure):
    """The engine has found that it cannot land the last records, and may be run again."""


@dataclass(frozen=True)
class Cost:
    records: int
    seconds: float
    cpu_s: float
    server_cpu_s: float

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(
            self.records - other.records,
            self.seconds - other.seconds,
            self.cpu_s - other.cpu_s,
            self.server_cpu_s - other.server_cpu_s,
        )


def cpu_seconds(task: Path) -> float:
    """The user and system time of a process or a thread in /proc."""
    user, system = (task / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def server_cpu_seconds() -> float:
    total = 0.0
    for pid in sandbox.server_pids():
        with suppress(FileNotFoundError):  # A server that was killed leaves its pid file.
            total += cpu_seconds(Path(f"/proc/{pid}"))
    return total


class Meter:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.proc = Path(f"/proc/{process.pid}")
        self.peak_mib = 0.0
        self.compiler_cpu_s: dict[Path, float] = {}

    def reading(self, records: int) -> Cost:
        """The clocks as they stand, less the time of a JVM's compilers. Only a difference of two means anything."""
        cpu_s = cpu_seconds(self.proc) - sum(self.compiler_cpu_s.values())
        return Cost(records, time.monotonic(), cpu_s, server_cpu_seconds())

    def sample(self) -> None:
        """Notes what /proc forgets when the process ends."""
        with suppress(OSError):
            for line in (self.proc / "status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    self.peak_mib = int(line.split()[1]) / 1024
            for thread in self.compiler_cpu_s:
                self.compiler_cpu_s[thread] = cpu_seconds(thread)

    def find_compilers(self) -> None:
        for thread in (self.proc / "task").iterdir():
            with suppress(OSError):
                if (thread / "comm").read_bytes().startswith((b"C1 Compiler", b"C2 Compiler")):
                    self.compiler_cpu_s.setdefault(thread, 0)

    def await_end(self, records: int, timeout_s: float) -> Cost:
        """The last reading, which is taken before the process is reaped."""
        deadline, next_search = time.monotonic() + timeout_s, 0.0
        with open(os.pidfd_open(self.process.pid)) as ended:
            while not select.select([ended], [], [], SAMPLE_INTERVAL_S)[0]:
                if (now := time.monotonic()) > deadline:
                    raise Failure(f"no end after {timeout_s:g} s")
                if now > next_search:
                    self.find_compilers()
                    next_search = now + 1
                self.sample()
        last = self.reading(records)
        if status := self.process.wait():
            raise (Incomplete if status == os.EX_TEMPFAIL else Failure)(f"exit status {status}")
        return last


@contextmanager
def metered(command: list[str], variables: dict[str, str], folder: Path) -> Iterator[Meter]:
    """Starts the command in the folder, where its log goes too, and leaves nothing running."""
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield Meter(process)
    finally:
        process.kill()
        process.wait()
