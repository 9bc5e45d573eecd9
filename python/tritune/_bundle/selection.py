"""Decides where to tune, and which variant each cell gets, so that the fewest images serve.

Each octave of the sizes is divided into cells by the conditions. A cell is tuned at both ends and
in the middle. If no variant is within the loss at all three, the cell is halved.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from .._library.errors import Error, Status
from .expressions import Operation, Point
from .sizes import Box, Sizes

Measure: TypeAlias = Callable[[Point, list[int]], Mapping[int, float]]
"""Checks and times the variants with these indices, and gives the times of those that pass."""

_MOST_HALVINGS = 3
_MOST_SEARCH_STEPS = 100_000


class Option(NamedTuple):
    """What the selection knows of a variant."""

    image: Hashable
    valid: int
    """The mask of the points for which it was made."""


class Cell(NamedTuple):
    mask: int
    option: int
    loss: float
    """The most by which it was slower than the fastest, as a share."""


def describe(point: Point) -> str:
    return ", ".join(f"{name}={value}" for name, value in point.items())


def fewest(needs: Iterable[frozenset[int]]) -> frozenset[int]:
    """The smallest set that has a member of each need, as far as a bounded search can tell."""
    steps = 0
    distinct = sorted(set(needs), key=lambda need: (len(need), sorted(need)))
    best = frozenset[int]().union(*distinct)

    def search(chosen: frozenset[int], unmet: list[frozenset[int]]) -> None:
        nonlocal best, steps
        if not unmet:
            best = chosen
            return
        uses = Counter(member for need in unmet for member in need)
        for member in sorted(unmet[0], key=lambda each: (-uses[each], each)):
            steps += 1
            if len(chosen) + 1 >= len(best) or steps > _MOST_SEARCH_STEPS:
                return
            search(chosen | {member}, [need for need in unmet if member not in need])

    search(frozenset(), distinct)
    return best


def _divide(mask: int, masks: Iterable[int]) -> list[int]:
    parts = [mask]
    for each in masks:
        parts = [half for part in parts for half in (part & each, part & ~each) if half]
    return parts


def _halves(box: Box) -> list[Box]:
    """Along the size that has the most values in the box."""
    axis = max(range(len(box)), key=lambda i: len(box[i]))
    middle = len(box[axis]) // 2
    parts = box[axis][:middle], box[axis][middle:]
    return [(*box[:axis], part, *box[axis + 1 :]) for part in parts if part]


class _Survey:
    def __init__(self, sizes: Sizes, options: Sequence[Option], measure: Measure, loss: float):
        self._sizes, self._options, self._measure, self._loss = sizes, options, measure, loss
        self._losses: dict[tuple[int, ...], dict[int, float]] = {}

    def _losses_at(self, point: Point, valid: list[int]) -> dict[int, float]:
        key = tuple(point.values())
        if key not in self._losses:
            times = self._measure(point, valid)
            self._losses[key] = {i: time / min(times.values()) - 1 for i, time in times.items()}
        return self._losses[key]

    def cells(self, mask: int, box: Box, halvings: int = 0) -> Iterator[list[Cell]]:
        """For each part of the mask, a cell for each variant that is good enough there."""
        sizes = self._sizes
        valid = [i for i, option in enumerate(self._options) if option.valid & mask]
        if not valid:
            raise Error(f"no config is left for {describe(sizes.first(mask))}", Status.NO_CANDIDATE)
        halves = [(part, half) for half in _halves(box) if (part := mask & sizes.mask_of(half))]
        points = sizes.first(mask), sizes.last(halves[0][0]), sizes.last(mask)
        losses = [self._losses_at(point, valid) for point in points]
        passed = [i for i in valid if all(i in each for each in losses)]
        found = [Cell(mask, i, max(each[i] for each in losses)) for i in passed]
        least = min((cell.loss for cell in found), default=float("inf"))
        if least > self._loss and mask.bit_count() > 1 and halvings < _MOST_HALVINGS:
            for part, half in halves:
                yield from self.cells(part, half, halvings + 1)
        elif found:
            yield [cell for cell in found if cell.loss <= max(least, self._loss)]
        else:
            ends = f"{describe(points[0])} to {describe(points[-1])}"
            raise Error(f"no config passes all the way from {ends}", Status.NO_CANDIDATE)


def select(
    sizes: Sizes,
    options: Sequence[Option],
    conditions: Iterable[Operation],
    measure: Measure,
    loss: float,
) -> list[Cell]:
    """Cells that cover all points. A variant's validity must depend only on the conditions."""
    masks = list(map(sizes.where, conditions))
    survey = _Survey(sizes, options, measure, loss)
    choices = [
        good
        for box in sizes.octaves()
        for part in _divide(sizes.mask_of(box), masks)
        for good in survey.cells(part, box)
    ]
    numbers: dict[Hashable, int] = {}
    image_of = [numbers.setdefault(option.image, len(numbers)) for option in options]
    kept = fewest(frozenset(image_of[cell.option] for cell in good) for good in choices)
    return [
        min((cell for cell in good if image_of[cell.option] in kept), key=lambda cell: cell.loss)
        for good in choices
    ]
