"""The section's figures, from its results, and its targets."""

from collections.abc import Iterator
from typing import NamedTuple

from ..judging import Target
from ..results import Data, find
from .runs import WORKLOADS
from .sketches import farthest

REJECTIONS = ("execution failed", "timed out", "wrote out of bounds", "wrong result")
"""The verdicts that say that a config's code is at fault."""
MOST_DISTANCE = 0.02
"""Between equal results in bfloat16, which has 8 bits, after sums in another order."""


class Score(NamedTuple):
    """Of one workload. A figure is None where its runs are missing."""

    tunings: int
    missed: int
    """Triton's tunings that tritune did not make, or else the configs that Triton timed."""
    false_alarms: list[tuple[str, str, str]]
    """A tuning, a rejected config that was not shown to be wrong, and the reason."""
    distance: tuple[float, str] | None
    """From Triton's results, and the tensor that is farthest."""
    compared: int
    """The tunings that were also made uncut."""
    picks_us: tuple[float, float] | None
    """The summed times of tritune's picks in those, and of the uncut tunings'."""


def seconds(data: Data, workload: str, contender: str) -> float | None:
    return find(data, "libraries", workload, contender, "seconds")  # type: ignore[no-any-return]


def is_finished(data: Data, workload: str, contender: str) -> bool:
    return bool(find(data, "libraries", workload, contender, "results"))


def score(runs: Data) -> Score:
    """Where the stock run did not end, Triton's results and tunings are those of `single`."""
    ours = runs["tritune"]
    tunings, wrong = ours["tunings"], ours.get("wrong", {})
    theirs = next((runs[c] for c in ("stock", "single") if find(runs, c, "results")), None)
    missed = len(theirs["tunings"].keys() - tunings.keys()) if theirs else 0
    compared = find(runs, "uncut", "tunings") or {}
    sums = [sum(each[key] for each in compared.values()) for key in ("tritune_us", "uncut_us")]
    return Score(
        tunings=len(tunings),
        missed=missed or ours["timed by Triton"],
        false_alarms=[
            (name, config, reason)
            for name, tuning in tunings.items()
            for config, reason in tuning["rejected"].items()
            if config not in wrong.get(name, ())
        ],
        distance=farthest(ours["results"], theirs["results"]) if theirs else None,
        compared=len(compared),
        picks_us=(sums[0], sums[1]) if compared else None,
    )


def scores(data: Data) -> dict[str, Score]:
    names = [name for name in WORKLOADS if is_finished(data, name, "tritune")]
    return {name: score(data["libraries"][name]) for name in names}


def _ratio(data: Data, workload: str, above: str, below: str) -> float | None:
    slow, fast = seconds(data, workload, above), seconds(data, workload, below)
    return slow / fast if slow and fast and is_finished(data, workload, below) else None


def library_targets(data: Data) -> Iterator[Target]:
    def target(what: str, figure: float | None, bound: float, unit: str, complete: bool) -> Target:
        return Target("libraries", f"Libraries: {what}", figure, bound, False, unit, complete)

    for workload in ("gated_delta_rule", "mamba2"):
        speedup = _ratio(data, workload, "stock", "tritune")
        # A stock run that was ended early can show only that the bound is met.
        is_known = is_finished(data, workload, "stock") or (speedup or 0) >= 6
        what = f"Libraries: {workload}, first step: faster than stock"
        yield Target("libraries", what, speedup, 6, True, "x", is_known)
    over_single = _ratio(data, "model", "tritune", "single")
    yield target("model, first step: over one config each", over_single, 2.5, "x", True)
    yield target("96 random configs", seconds(data, "random_matmul", "tritune"), 8, " s", True)

    found, every = scores(data).values(), len(WORKLOADS)
    missed = sum(each.missed for each in found) if found else None
    yield target("tunings not reached", missed, 0, "", len(found) == every)
    alarms = sum(len(each.false_alarms) for each in found) if found else None
    yield target("right configs rejected", alarms, 0, "", len(found) == every)
    distances = [100 * each.distance[0] for each in found if each.distance]
    what, worst = "results' distance from Triton's, the worst", max(distances, default=None)
    yield target(what, worst, 100 * MOST_DISTANCE, "%", len(distances) == every)
    excesses = [100 * (each.picks_us[0] / each.picks_us[1] - 1) for each in found if each.picks_us]
    what, worst = "picks' summed time over uncut, the worst", max(excesses, default=None)
    whole = {name for name, each in scores(data).items() if each.compared == each.tunings}
    yield target(what, worst, 2, "%", whole >= set(WORKLOADS) - {"random_matmul"})
