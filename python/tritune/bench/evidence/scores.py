"""The section's errors of both kinds, counted from its results, and its targets."""

from collections.abc import Iterator
from typing import NamedTuple

from ..judging import Target, excess
from ..results import Data, find
from .bugs import ASSUMPTION

INPUTS = ("random", "zeros")
MEMORY_CONDITIONS = {"much free": False, "2 GiB free": True}
REJECTIONS = ("wrong result", "wrote out of bounds", "execution failed")
UNUSABLE = ("compile failed", "does not fit the device")


class FalseAlarm(NamedTuple):
    kernel: str
    inputs: str
    beside: str
    """The bug that was planted in the same list, if any."""
    config: str
    message: str


class Planted(NamedTuple):
    """One tuning of a list in which one config is known to be wrong."""

    kernel: str
    bug: str
    tile: str
    inputs: str
    rejected: bool
    won: bool


def kernels(data: Data) -> Data:
    return find(data, "evidence", "kernels") or {}


def plants(data: Data) -> Iterator[tuple[str, Data]]:
    for name, found in (find(data, "evidence", "plants") or {}).items():
        yield from ((name, plant) for plant in found.values())


def false_alarms(data: Data) -> Iterator[FalseAlarm]:
    def among(name: str, tunings: Data, right: list[int], bug: str) -> Iterator[FalseAlarm]:
        for inputs, tuning in tunings.items():
            for i in right:
                if tuning["verdicts"][i] in REJECTIONS:
                    message = f"{tuning['verdicts'][i]}: {tuning['messages'][i]}"
                    yield FalseAlarm(name, inputs, bug, tuning["configs"][i], message)

    for name, kernel in kernels(data).items():
        yield from among(name, kernel["tunings"], kernel["right"], "")
    for name, plant in plants(data):
        right = find(kernels(data), name, "right") or ()
        shifted = [i + (i >= plant["position"]) for i in right]
        yield from among(name, plant["tunings"], shifted, plant["bug"])


def planted(data: Data) -> Iterator[Planted]:
    for name, plant in plants(data):
        for inputs, tuning in plant["tunings"].items():
            rejected = tuning["verdicts"][plant["position"]] in REJECTIONS
            won = tuning["pick"] == plant["position"]
            yield Planted(name, plant["bug"], plant["tile"], inputs, rejected, won)


def judge_pick(kernel: Data) -> tuple[float | None, bool]:
    """As `excess`. There is no figure where no right config was picked."""
    pick = kernel["tunings"]["random"]["pick"]
    return excess(kernel["timing"]["time_us"], pick) if pick in kernel["right"] else (None, False)


def _figures(data: Data) -> Iterator[tuple[str, float | None, float, bool, str]]:
    measured, alarms, tunings = kernels(data), list(false_alarms(data)), list(planted(data))
    kinds = {kernel["kind"] for kernel in measured.values()} - {"library"}
    yield "Evidence: kernels", len(measured) or None, 30, True, ""
    yield "Evidence: kinds of kernel, without the libraries'", len(kinds) or None, 10, True, ""
    for inputs in INPUTS:
        count = sum(alarm.inputs == inputs and not alarm.beside for alarm in alarms)
        yield f"False alarms, on {inputs}", count if measured else None, 0, False, ""
    count = sum(bool(alarm.beside) for alarm in alarms)
    yield (
        "False alarms, beside a planted bug",
        count if measured and tunings else None,
        0,
        False,
        "",
    )
    count = sum(not judge_pick(kernel)[1] for kernel in measured.values())
    yield (
        "Picks not within 2% of the fastest right config",
        count if measured else None,
        0,
        False,
        "",
    )
    for inputs in INPUTS:
        found = [t.rejected for t in tunings if t.inputs == inputs and t.bug != ASSUMPTION]
        share = 100 * sum(found) / len(found) if found else None
        yield f"Planted bugs rejected, on {inputs}", share, 95, True, "%"
    found = [t.rejected for t in tunings if t.bug == ASSUMPTION]
    what = "Causal attention, query block below key block: rejected, of both inputs"
    yield what, sum(found) if found else None, len(INPUTS), True, ""


def evidence_targets(data: Data) -> Iterator[Target]:
    """A count can be trusted only if no kernel is missing from it."""
    failed = [e["where"] for e in data.get("errors", ()) if e["where"].startswith("evidence")]
    complete = bool(find(data, "evidence", "finished")) and all("big cache" in w for w in failed)
    for figure in _figures(data):
        yield Target("evidence", *figure, complete=complete)
    for condition in MEMORY_CONDITIONS:
        found, what = find(data, "evidence", "big cache", condition), "8 rows of a 4 GiB cache"
        seconds, gib = (found["seconds"], found["device bytes"] / 2**30) if found else (None, None)
        yield Target("evidence", f"{what}, {condition}: tuning", seconds, 1, False, " s")
        yield Target("evidence", f"{what}, {condition}: more memory", gib, 1, False, " GiB")
