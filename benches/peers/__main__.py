"""Prepares, runs the rounds and reports. scripts/bench starts it, with the servers and the binaries that it needs."""

import hashlib
import os
import re
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import backlog, chart, java, table
from .common import Failure, say, write_whole
from .engines import Landfall, Peer
from .figures import comparisons
from .options import Options, parse
from .reader import Reader
from .results import Length, Results, Run, Slot
from .runner import Runner
from .workloads import Entry, Workload

RESULTS = "results.json"
SHORT_RUN_DIVISOR = 4

Step = tuple[Workload, Entry, Length, Callable[[Runner], Run]]


def needs(options: Options) -> list[str]:
    """The sandbox's services, and the binaries that scripts/bench must get."""
    engines = [entry.engine for workload in options.workloads for entry in workload.entries]
    words = sorted({service for workload in options.workloads for service in workload.services})
    if not options.landfall:
        words.append("landfall")
    if any(isinstance(engine, Landfall) and engine.released for engine in engines):
        words.append("released")
    return words


def prepare(options: Options) -> list[Step]:
    """The runs of one round. All else that takes processor time happens here, before anything is measured."""
    steps: list[Step] = []
    for workload in options.workloads:
        for entry in workload.entries:
            if isinstance(entry.engine, Peer):
                java.classpath(entry.engine.program)
            if workload.is_stream:
                steps.append((workload, entry, "long", partial(Runner.stream, workload=workload, entry=entry)))
                continue
            counts: dict[Length, int] = {"short": entry.records // SHORT_RUN_DIVISOR, "long": entry.records}
            for length, count in counts.items():
                topic = backlog.prepare(entry.generator, count, workload.expectation)
                steps.append(
                    (workload, entry, length, partial(Runner.drain, workload=workload, entry=entry, backlog=topic))
                )
    return steps


def conditions(options: Options, landfall: Path) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "machine": f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}",
        "landfall": f"SHA-256 {hashlib.sha256(landfall.read_bytes()).hexdigest()[:12]}",
        "size": "full" if options.shrink == 1 else f"1/{options.shrink}",
    }


def resume(file: Path, now: dict[str, str]) -> Results:
    results = Results.load(file) if file.exists() else Results(now)
    for key, value in results.conditions.items():
        if now[key] != value:
            raise Failure(f"{file} is of another {key} ({value}, not {now[key]}); choose another --out")
    return results


def run_rounds(steps: list[Step], rounds: int, runner: Runner, results: Results, file: Path) -> None:
    """Engines take turns, so that a slow spell does not fall on one alone. One that fails sits out the rest."""
    failed = set()
    for number in range(1, rounds + 1):
        for workload, entry, length, step in steps:
            slot = Slot(workload.name, entry.name, number, length)
            if slot in results.runs or (workload.name, entry.name) in failed:
                continue
            try:
                run = results.runs[slot] = step(runner)
                results.failures.pop(slot, None)
                outcome = f"{run.cost.records:,} records verified, {run.cost.seconds:.1f} s, {run.cost.cpu_s:.2f} CPU-s"
            except Failure as failure:
                failed.add((workload.name, entry.name))
                outcome = results.failures[slot] = str(failure)
            results.save(file)
            say(f"round {number}, {workload.name}, {entry.label}: {outcome}")


def report(folder: Path) -> None:
    if not (folder / RESULTS).exists():
        raise Failure(f"{folder} has no {RESULTS}")
    results = Results.load(folder / RESULTS)
    compared, notes = comparisons(results)
    rounds = sorted({len(engine.costs) for each in compared for engine in (each.ours, *each.peers)})
    facts = results.conditions | {"rounds": " or ".join(map(str, rounds))}
    caption = "; ".join(f"{key}: {value}" for key, value in facts.items())
    page = "\n\n".join([table.markdown(compared), caption, *notes]) + "\n"
    write_whole(folder / "table.md", page)
    write_whole(folder / "chart.svg", chart.svg(compared))
    print(page)
    say(f"{RESULTS}, table.md and chart.svg are in {folder}")
    if results.failures:
        raise Failure("some runs failed")


def measure(options: Options) -> None:
    landfall = options.landfall or Path(os.environ["BUILT_LANDFALL"])
    released = Path(os.environ["RELEASED_LANDFALL"]) if "released" in needs(options) else None
    results = resume(options.out / RESULTS, conditions(options, landfall))
    steps = prepare(options)
    runner = Runner(Reader(), landfall, released, options.timeout_s)
    if not options.prepare:
        say(f"To go on after an interruption, add: --out {options.out}")
        run_rounds(steps, options.rounds, runner, results, options.out / RESULTS)
        report(options.out)


def main() -> None:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a running engine is ended too.
    try:
        if options.needs:
            print(*needs(options), sep="\n")
        elif options.report:
            report(options.out)
        else:
            measure(options)
    except Failure as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


main()
