"""The runs so far, which are saved after each."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from .common import write_whole
from .meter import Cost

Length = Literal["short", "long"]


@dataclass(frozen=True)
class Slot:
    """Which run it is."""

    workload: str
    engine: str
    round: int
    length: Length


@dataclass(frozen=True)
class Run:
    """One whose output was right."""

    cost: Cost
    peak_mib: float
    file_bytes: int


@dataclass
class Results:
    """Only runs under the same `conditions` may be compared."""

    conditions: dict[str, str]
    runs: dict[Slot, Run] = field(default_factory=dict)
    failures: dict[Slot, str] = field(default_factory=dict)

    def save(self, file: Path) -> None:
        content = {
            "conditions": self.conditions,
            "runs": [{"slot": asdict(slot)} | asdict(run) for slot, run in self.runs.items()],
            "failures": [{"slot": asdict(slot), "reason": reason} for slot, reason in self.failures.items()],
        }
        write_whole(file, json.dumps(content, indent=1) + "\n")

    @staticmethod
    def load(file: Path) -> "Results":
        content = json.loads(file.read_text(encoding="utf-8"))
        runs = {
            Slot(**run["slot"]): Run(Cost(**run["cost"]), run["peak_mib"], run["file_bytes"]) for run in content["runs"]
        }
        failures = {Slot(**failure["slot"]): failure["reason"] for failure in content["failures"]}
        return Results(content["conditions"], runs, failures)
