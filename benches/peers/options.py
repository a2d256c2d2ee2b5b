"""The command line."""

import argparse
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from .common import CACHE
from .workloads import WORKLOADS, Entry, Workload


@dataclass(frozen=True)
class Options:
    """`workloads` have only the chosen entries, at the chosen size."""

    workloads: list[Workload]
    rounds: int
    shrink: int
    timeout_s: int
    landfall: Path | None
    out: Path
    prepare: bool
    report: bool
    needs: bool


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def program(text: str) -> Path:
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        raise ValueError(text)
    return Path(text).resolve()


def parser() -> argparse.ArgumentParser:
    listing = (
        f"  {workload.name:<16}{workload.title} ({', '.join(entry.name for entry in workload.entries[1:])})"
        for workload in WORKLOADS
    )
    made = argparse.ArgumentParser(
        prog="scripts/bench peers",
        description="Measures landfall beside its peers. See docs/internals/performance.md.",
        epilog="\n".join(["workloads, and their peers:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = made.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="by default, all")
    add("--peers", metavar="A,B", help="run these peers instead of the usual ones, or none with ''")
    add("--rounds", type=positive, default=3, metavar="N", help="report the median of so many rounds (3)")
    add("--shrink", type=positive, default=1, metavar="N", help="divide the records by N, to try the harness out")
    add("--timeout", type=positive, default=600, metavar="SECONDS", help="for one run (600)")
    add("--landfall", type=program, metavar="BINARY", help="measure this binary, and build none")
    add("--out", type=Path, metavar="FOLDER", help="for the results; runs that are already there are not repeated")
    add("--prepare", action="store_true", help="only build the programs and fill the topics")
    add("--report", action="store_true", help="only make the table and the chart from the results in --out")
    add("--needs", action="store_true", help=argparse.SUPPRESS)  # For scripts/bench.
    return made


def parse() -> Options:
    command_line = parser()
    given = command_line.parse_intermixed_args()
    by_name = {workload.name: workload for workload in WORKLOADS}
    if unknown := [name for name in given.workloads if name not in by_name]:
        command_line.error(f"no workload {unknown[0]}; there are: {' '.join(by_name)}")
    workloads = [by_name[name] for name in dict.fromkeys(given.workloads or by_name)]
    peers = None if given.peers is None else set(filter(None, given.peers.split(",")))
    if absent := (peers or set()) - {entry.name for workload in workloads for entry in workload.entries[1:]}:
        command_line.error(f"none of these workloads has the peer {min(absent)}")
    if given.report and not given.out:
        command_line.error("--report needs --out")

    def chosen(workload: Workload) -> tuple[Entry, ...]:
        ours, *others = workload.entries
        entries = [ours, *(entry for entry in others if (entry.by_default if peers is None else entry.name in peers))]
        return tuple(replace(entry, records=max(4, entry.records // given.shrink)) for entry in entries)

    return Options(
        workloads=[replace(workload, entries=chosen(workload)) for workload in workloads],
        rounds=given.rounds,
        shrink=given.shrink,
        timeout_s=given.timeout,
        landfall=given.landfall,
        out=given.out or CACHE / "results" / time.strftime("%Y-%m-%d-%H%M%S"),
        prepare=given.prepare,
        report=given.report,
        needs=given.needs,
    )
