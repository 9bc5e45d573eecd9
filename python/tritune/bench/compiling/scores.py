"""The section's table and targets."""

from collections.abc import Iterator
from statistics import geometric_mean

from ..judging import Target
from ..results import Data, find

CASES = ("fixed", "reduce-overhead", "dynamic")


def _pairs(data: Data, case: str) -> Iterator[tuple[str, float, float]]:
    """Each size, with tritune's time and Triton's."""
    theirs = find(data, "compile", "triton", case) or {}
    for size, ours in (find(data, "compile", "tritune", case) or {}).items():
        if size in theirs:
            yield size, ours["us"], theirs[size]["us"]


def compile_table(data: Data) -> list[list[str]]:
    rows = [["Compiled step", "batch size", "tritune.autotune, µs", "triton.autotune, µs"]]
    for case in CASES:
        rows += (
            [case, m, f"{ours:.1f}", f"{theirs:.1f}"] for m, ours, theirs in _pairs(data, case)
        )
    return rows


def compile_targets(data: Data) -> Iterator[Target]:
    for case in CASES:
        ratios = [ours / theirs for _, ours, theirs in _pairs(data, case)]
        which, combine = ("mean", geometric_mean) if case == "dynamic" else ("worst", max)
        what = f"Compiled step, {case}: over triton.autotune's, the {which} size"
        yield Target("compile", what, combine(ratios) if ratios else None, 1, False)
    rows = [
        row for case in (find(data, "compile", "tritune") or {}).values() for row in case.values()
    ]
    wrong = sum(not row["is right"] for row in rows) if rows else None
    yield Target("compile", "Compiled step: wrong results", wrong, 0, False, "")
