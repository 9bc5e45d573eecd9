"""The section's table and targets."""

from collections.abc import Iterator

from ..judging import Target
from ..libraries.scores import MOST_DISTANCE
from ..results import Data, find

_CONTENDERS = {
    "triton": "triton.autotune",
    "tritune": "tritune.autotune",
    "background": "with buckets, in the background",
}


def serving_table(data: Data) -> list[list[str]]:
    rows = [["Serving", "all calls, s", "first call, s", "slowest later call, ms", "wrong results"]]
    for contender, title in _CONTENDERS.items():
        if calls := find(data, "serving", contender, "calls"):
            first, *later = (call["seconds"] for call in calls)
            wrong = sum(not call["is right"] for call in calls)
            cells = (
                f"{first + sum(later):.2f}",
                f"{first:.2f}",
                f"{1e3 * max(later):.1f}",
                str(wrong),
            )
            rows.append([title, *cells])
    return rows


def serving_targets(data: Data) -> Iterator[Target]:
    def target(
        what: str, figure: float | None, bound: float, unit: str, at_least: bool = False
    ) -> Target:
        return Target("serving", f"Serving: {what}", figure, bound, at_least, unit)

    first, *later = calls = find(data, "serving", "background", "calls") or [{}]
    yield target("the first call", first.get("seconds"), 1.2, " s")
    slowest = max((1e3 * call["seconds"] for call in later), default=None)
    yield target("the slowest later call", slowest, 10, " ms")
    wrong = sum(not call["is right"] for call in calls) if later else None
    yield target("wrong results", wrong, 0, "")
    miss = max((1e3 * call["host"] for call in later if call["is miss"]), default=None)
    yield target("the slowest miss, on the caller's thread", miss, 1, " ms")
    share = find(data, "serving", "throughput", "share")
    yield target("throughput while tuning", share and 100 * share, 95, "%", at_least=True)
    pairs = find(data, "serving", "picks") or ()
    worst = max((100 * (busy / idle - 1) for busy, idle in pairs), default=None)
    yield target("a busy GPU's pick over an idle one's, the worst", worst, 2, "%")
    model = find(data, "serving", "model") or {}
    ratio = model["background"] / model["single"] if model else None
    yield target("model, first step: over one config each", ratio, 1.2, "x")
    distance = 100 * model["distance"] if model else None
    yield target("model, distance from Triton's results", distance, 100 * MOST_DISTANCE, "%")
