"""The results as an SVG chart: a panel of bars for each measurement, each to its own scale."""

import textwrap
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from .results import CHOICE_RUNS, CONDITIONS, RUNTIMES, Data
from .tables import PHASES, caption, figure, latencies
from .targets import judge_picks, targets, total

_OURS, _THEIRS, _INK, _FAINT = "#1f6fb2", "#a9b0b8", "#1c2126", "#5b646e"
_MARGIN, _COLUMN, _LABEL, _BAR, _ROW = 20, 520, 290, 150, 19
_CAPTION_LETTERS = 150


class _Panel(NamedTuple):
    title: str
    bars: dict[str, float]
    all_ours: bool = False
    full: float = 0
    """The value of a full bar, if that is not the largest."""


def _panels(data: Data) -> Iterator[_Panel]:
    names = data["workloads"]
    for title, section, key in PHASES:
        sums = {runtime: total(data, section, runtime, key, names) for runtime in RUNTIMES}
        bars = {runtime: seconds for runtime, seconds in sums.items() if seconds is not None}
        yield _Panel(f"{title}: seconds, summed over the workloads", bars)
    shares = {}
    for condition in CONDITIONS:
        judged = [judge_picks(data, name, condition) for name in names]
        if all(judged):
            shares[condition] = min(sum(close for _, close in picks) for picks in judged)
    title = f"Good picks of {CHOICE_RUNS}, worst workload (longer is better)"
    yield _Panel(title, dict(shares), True, CHOICE_RUNS)
    for title, bars in latencies(data).items():
        yield _Panel(f"{title}: µs", bars)
    ratios = {t.what: t.figure for t in targets(data) if t.section == "scaling" and t.figure}
    yield _Panel("Scaling: times the base case", ratios, True, 10)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def _draw_panel(panel: _Panel, x: int, y: int) -> Iterator[str]:
    yield _text(x, y, panel.title, 'font-weight="bold"')
    full = max(panel.full, *panel.bars.values()) or 1
    for row, (label, value) in enumerate(panel.bars.items(), 1):
        line, width = y + row * _ROW, max(1, value / full * _BAR)
        color = _OURS if panel.all_ours or label.startswith("tritune") else _THEIRS
        yield _text(x + _LABEL - 8, line, label, f'text-anchor="end" fill="{_FAINT}"')
        place = f'x="{x + _LABEL}" y="{line - 11}" width="{width:.1f}" height="14"'
        yield f'<rect {place} fill="{color}"/>'
        yield _text(x + _LABEL + width + 6, line, figure(value))


def draw(data: Data) -> str:
    title = "tritune (blue) beside its peers (grey); shorter is better"
    parts = [_text(_MARGIN, 30, title, 'font-size="16" font-weight="bold"')]
    lines = [part for line in caption(data) for part in textwrap.wrap(line, _CAPTION_LETTERS)]
    for row, line in enumerate(lines):
        parts.append(_text(_MARGIN, 52 + row * 17, line, f'fill="{_FAINT}"'))
    panels = [panel for panel in _panels(data) if panel.bars]
    heights = [(len(panel.bars) + 2) * _ROW for panel in panels]
    ends = [70 + 17 * len(lines)] * 2
    for i, panel in enumerate(panels):
        column = int(sum(heights[:i]) + heights[i] / 2 > sum(heights) / 2)
        parts += _draw_panel(panel, _MARGIN + column * _COLUMN, ends[column])
        ends[column] += heights[i]
    width, height = 2 * (_MARGIN + _COLUMN), max(ends)
    size = f'width="{width}" height="{height}"'
    font = f'font-family="sans-serif" font-size="12" fill="{_INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" {font}>'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
