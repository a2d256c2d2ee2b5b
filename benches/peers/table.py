"""The figures as a Markdown table."""

from collections.abc import Iterable

from .figures import Comparison, Figures

HEADER = (
    *("Workload", "Engine", "Records per CPU-second", "Range", "Times the best peer", "Records per second"),
    *("Peak memory", "Servers' µs per record", "Bytes per record"),
)


def rate(value: float) -> str:
    """To three digits, which is more than any machine repeats."""
    return f"{float(f'{value:.3g}'):,.0f}"


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 3 else 1 if ratio < 20 else 0}f}"


def spread(rates: Iterable[float]) -> str:
    rates = sorted(rates)
    unit, suffix = (1e6, "M") if rates[-1] >= 1e6 else (1e3, "k")
    return f"{rates[0] / unit:.3g} to {rates[-1] / unit:.3g} {suffix}" if len(rates) > 1 else ""


def lead(comparison: Comparison) -> str:
    if comparison.ratio is None:
        return ""
    rounds = comparison.ratio_by_round
    extremes = f" ({times(min(rounds))} to {times(max(rounds))})" if len(rounds) > 1 else ""
    return f"**{times(comparison.ratio)}**{extremes}"


def row(workload: str, figures: Figures, ratio: str) -> tuple[str, ...]:
    return (
        workload,
        figures.label,
        rate(figures.per_cpu_second),
        spread(figures.per_cpu_second_by_round.values()),
        ratio,
        rate(1 / figures.seconds_per_record),
        f"{figures.peak_mib:,.0f} MiB",
        f"{figures.server_cpu_s_per_record * 1e6:.2f}",
        f"{figures.bytes_per_record:.1f}" if figures.bytes_per_record else "",
    )


def markdown(comparisons: list[Comparison]) -> str:
    rows: list[tuple[str, ...]] = [HEADER, ("---",) * 2 + ("---:",) * (len(HEADER) - 2)]
    for comparison in comparisons:
        rows.append(row(f"`{comparison.workload.name}`", comparison.ours, lead(comparison)))
        rows += (row("", peer, "") for peer in comparison.peers)
    return "\n".join("|" + "|".join(f" {cell} " if cell else " " for cell in cells) + "|" for cells in rows)
