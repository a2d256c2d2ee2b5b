"""Turns runs into the figures that the table and the chart show."""

from dataclasses import dataclass, replace
from statistics import median

from .meter import Cost
from .results import Results, Run, Slot
from .workloads import WORKLOADS, Entry, Workload


@dataclass(frozen=True)
class Figures:
    """One engine at one workload. `costs` has each whole round, by its number."""

    label: str
    costs: dict[int, Cost]
    long_runs: list[Run]

    @property
    def per_cpu_second_by_round(self) -> dict[int, float]:
        return {number: cost.records / cost.cpu_s for number, cost in self.costs.items()}

    @property
    def per_cpu_second(self) -> float:
        return median(self.per_cpu_second_by_round.values())

    @property
    def seconds_per_record(self) -> float:
        return median(cost.seconds / cost.records for cost in self.costs.values())

    @property
    def server_cpu_s_per_record(self) -> float:
        return median(cost.server_cpu_s / cost.records for cost in self.costs.values())

    @property
    def peak_mib(self) -> float:
        return max(run.peak_mib for run in self.long_runs)

    @property
    def bytes_per_record(self) -> float:
        return median(run.file_bytes / run.cost.records for run in self.long_runs)


@dataclass(frozen=True)
class Comparison:
    workload: Workload
    ours: Figures
    peers: list[Figures]

    @property
    def ratio(self) -> float | None:
        return self.ours.per_cpu_second / max(peer.per_cpu_second for peer in self.peers) if self.peers else None

    @property
    def ratio_by_round(self) -> list[float]:
        """Each is against the best peer of that round."""
        theirs = [peer.per_cpu_second_by_round for peer in self.peers]
        return [
            ours / max(rivals)
            for number, ours in self.ours.per_cpu_second_by_round.items()
            if (rivals := [rates[number] for rates in theirs if number in rates])
        ]


def marginal(long: Cost, short: Cost, cores: int) -> Cost:
    """Start-up and warm-up cancel out. But waits at the start vary, and can leave less time than the work needs."""
    cost = long - short
    if cost.server_cpu_s > 0 and cost.seconds * cores >= cost.cpu_s:
        return cost
    share = cost.records / long.records
    return replace(cost, seconds=long.seconds * share, server_cpu_s=long.server_cpu_s * share)


def figures(results: Results, workload: Workload, entry: Entry, notes: list[str]) -> Figures | None:
    costs, long_runs = {}, []
    for slot, run in results.runs.items():
        if slot != Slot(workload.name, entry.name, slot.round, "long"):
            continue
        cost = run.cost
        if not workload.is_stream:
            short = results.runs[Slot(workload.name, entry.name, slot.round, "short")]
            cost = marginal(run.cost, short.cost, cores=int(results.conditions["machine"].split()[0]))
        if cost.cpu_s < run.cost.cpu_s / 5:
            notes.append(f"{workload.name}, {entry.label}: round {slot.round} was mostly start-up, so it is noisy.")
        if cost.cpu_s > 0:
            costs[slot.round] = cost
            long_runs.append(run)
    return Figures(entry.label, costs, long_runs) if costs else None


def comparisons(results: Results) -> tuple[list[Comparison], list[str]]:
    """With notes on what should be doubted or is missing."""
    notes = [
        f"{slot.workload}, {slot.engine}: failed in round {slot.round}: {why}" for slot, why in results.failures.items()
    ]
    found = []
    for workload in WORKLOADS:
        ours, *peers = (figures(results, workload, entry, notes) for entry in workload.entries)
        if ours:
            found.append(Comparison(workload, ours, [peer for peer in peers if peer]))
    return found, notes
