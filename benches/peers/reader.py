"""Speaks to jobs/reader, which makes, reads back and drops the outputs."""

import os
import subprocess
from typing import Literal

from . import java, sandbox
from .common import Failure
from .digests import Digest

Output = Literal["text", "counts", "orc", "parquet", "iceberg", "hbase", "hive"]


class Reader:
    """Its JVM ends with this process, when its standard input closes."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            java.command(java.Program("reader/pom.xml", "Reader"), "-Xmx3g"),
            env=os.environ | sandbox.addresses(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def create(self, output: Output, name: str) -> None:
        self.ask("create", output, name)

    def verify(self, output: Output, name: str, expected: Digest) -> int:
        """Gives the size of the output's files."""
        rows, checksum, size = map(int, self.ask("read", output, name).split())
        if (found := Digest(rows, checksum)) != expected:
            raise Failure(f"wrong {output} output: expected {expected}, found {found}")
        return size

    def drop(self, output: Output, name: str) -> None:
        self.ask("drop", output, name)

    def ask(self, verb: str, output: Output, name: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(verb, output, name, file=self.process.stdin, flush=True)
        status, _, answer = self.process.stdout.readline().strip().partition(" ")
        if status != "ok":
            raise Failure(f"could not {verb} the {output} output: {answer or 'the reader has ended'}")
        return answer
