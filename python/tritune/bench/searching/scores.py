"""The section's table and targets."""

import statistics
from collections.abc import Iterator

from ..judging import Target, excess
from ..results import Data, find

PROBLEMS = ("decode", "large", "attention", "huge")
RUNS, SECONDS = 10, 10


def _runs(data: Data, name: str) -> list[tuple[Data, float, bool]]:
    """Each run, how far its pick is behind the best, and whether it was near enough in time."""
    judged, found = find(data, "search", name, "judged"), []
    for run in (find(data, "search", name, "runs") or {}).values() if judged else ():
        behind, is_near = excess(judged["time_us"], judged["configs"].index(run["pick"]))
        found.append((run, behind, is_near and run["seconds"] <= SECONDS))
    return found


def _later_seconds(data: Data, kind: str) -> float | None:
    """None unless the store answered every one of the later processes."""
    calls = [
        call
        for name in PROBLEMS
        for call in (find(data, "search", name, "later", kind) or {}).values()
    ]
    is_stored = {call["choice"] for call in calls} == {"stored"}
    return statistics.median(call["seconds"] for call in calls) if is_stored else None


def search_table(data: Data) -> list[list[str]]:
    rows = [["Search", "good runs", "worst pick", "s", "configs tried", "thinking", "best, µs"]]
    for name in PROBLEMS:
        if not (runs := _runs(data, name)):
            continue
        cells = [f"{sum(good for *_, good in runs)} of {len(runs)}"]
        cells.append(f"+{max(behind for _, behind, _ in runs):.1%}")
        cells.append(f"{statistics.median(run['seconds'] for run, *_ in runs):.1f}")
        cells.append(f"{statistics.median(len(run['trail']) for run, *_ in runs):.0f}")
        cells.append(f"{max(run['thinking'] / run['seconds'] for run, *_ in runs):.1%}")
        rows.append([name, *cells, f"{min(data['search'][name]['judged']['time_us']):.1f}"])
    return rows


def search_targets(data: Data) -> Iterator[Target]:
    """Without the exhaustive tunings, the best is only the best of the picks."""
    for name in PROBLEMS:
        runs = _runs(data, name)
        has_best = find(data, "search", "large" if name == "huge" else name, "exhaustive")
        good = sum(good for *_, good in runs) if runs else None
        what = f"Search, {name}: runs of {RUNS} within 2% in {SECONDS} s"
        yield Target("search", what, good, RUNS - 1, True, "", bool(has_best) and len(runs) == RUNS)
    shares = [
        run["thinking"] / run["seconds"] for name in PROBLEMS for run, *_ in _runs(data, name)
    ]
    most = 100 * max(shares) if shares else None
    yield Target("search", "Search: thinking, in the worst run", most, 5, False, "%")
    space, listed = (_later_seconds(data, kind) for kind in ("space", "list"))
    ratio = space / listed if space and listed else None
    yield Target("search", "Search: a later process, over a list's", ratio, 1, False)
