"""The figures as an SVG chart. Its colours are middle tones on no background, to suit light and dark pages alike."""

from html import escape

from .figures import Comparison
from .table import rate, times

WIDTH, BAR_LEFT, LONGEST_BAR = 760, 180, 420
LINE, BAR_HEIGHT, GAP = 20, 14, 12
INK, OURS, THEIRS = "#737d89", "#2f7fe8", "#99a2ad"
TITLE = "Records per CPU-second"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def group(comparison: Comparison, top: int) -> list[str]:
    """One line for the title, and one for each bar."""
    engines = [comparison.ours, *comparison.peers]
    best = max(engine.per_cpu_second for engine in engines)
    shapes = [text(0, top, comparison.workload.title, ' font-weight="bold"')]
    for line, engine in enumerate(engines, 1):
        y, length = top + line * LINE, LONGEST_BAR * engine.per_cpu_second / best
        colour = OURS if engine is comparison.ours else THEIRS
        shapes += [
            text(BAR_LEFT - 8, y, engine.label, ' text-anchor="end"'),
            f'<rect x="{BAR_LEFT}" y="{y - 12}" width="{length:.1f}" height="{BAR_HEIGHT}" rx="2" fill="{colour}"/>',
            text(BAR_LEFT + length + 8, y, rate(engine.per_cpu_second)),
        ]
    if comparison.ratio is not None:
        style = f' text-anchor="end" font-weight="bold" font-size="16" fill="{OURS}"'
        shapes.append(text(WIDTH - 4, top + LINE, f"{times(comparison.ratio)}×", style))
    return shapes


def svg(comparisons: list[Comparison]) -> str:
    shapes = [
        text(0, LINE, TITLE, ' font-weight="bold" font-size="17"'),
        text(0, 2 * LINE, "Longer is better. Each workload has its own scale."),
        text(WIDTH - 4, 2 * LINE, "Times the best peer", ' text-anchor="end"'),
    ]
    top = 3 * LINE + GAP
    for comparison in comparisons:
        shapes += group(comparison, top)
        top += (2 + len(comparison.peers)) * LINE + GAP
    height = top - LINE
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style} role="img">'
    return "\n".join([opening, f"<title>{TITLE}</title>", *shapes, "</svg>\n"])
