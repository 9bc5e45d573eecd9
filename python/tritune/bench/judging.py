"""How a figure is held against its bound, and a pick against the best config."""

from collections.abc import Sequence
from typing import NamedTuple


class Target(NamedTuple):
    section: str
    what: str
    figure: float | None
    bound: float
    at_least: bool
    unit: str = "x"
    complete: bool = True

    @property
    def verdict(self) -> str:
        if self.figure is None:
            return "not measured"
        if not self.complete:
            return "too few runs"
        met = self.figure >= self.bound if self.at_least else self.figure <= self.bound
        return "met" if met else "missed"

    @property
    def cells(self) -> list[str]:
        figure = "" if self.figure is None else f"{self.figure:.4g}{self.unit}"
        bound = f"{'at least' if self.at_least else 'at most'} {self.bound:g}{self.unit}"
        return [self.what, figure, bound, self.verdict]


def excess(times: Sequence[float | None], pick: int) -> tuple[float, bool]:
    """How much slower than the best a pick is, as a fraction, and whether that is close enough."""
    best, own = min(time for time in times if time is not None), times[pick]
    assert own is not None
    return own / best - 1, own <= max(1.02 * best, best + 0.1)
