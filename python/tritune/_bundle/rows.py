"""Joins cells into as few rows as it can, and gives each its guards.

A launch takes the first row whose guards hold, so a row's guards may also admit points that earlier
rows take. Apart from those, they admit exactly the row's cells.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .expressions import InexpressibleError, Operation, condition_text, is_expressible
from .selection import Cell, Option, describe
from .sizes import Sizes


class Region(NamedTuple):
    """The points that one row serves."""

    mask: int
    option: int
    guards: list[str]


class _Joiner:
    def __init__(self, sizes: Sizes, conditions: Mapping[Operation, str]) -> None:
        self._sizes, self._conditions = sizes, conditions
        self._taken = 0

    def _answers(self, mask: int) -> list[tuple[Operation, bool]]:
        """Of the conditions that have one answer at all of these points."""
        parts = ((each, mask & self._sizes.where(each)) for each in self._conditions)
        return [(each, part == mask) for each, part in parts if part in (0, mask)]

    def _admitted(self, mask: int, answers: list[tuple[Operation, bool]]) -> int:
        return self._sizes.mask_of(self._sizes.box_around(mask)) & self._sizes.where_all(answers)

    def _is_exact(self, mask: int, admitted: int, valid: int) -> bool:
        return admitted & ~self._taken == mask and not admitted & ~valid

    def _grown(self, mask: int, cells: Sequence[int], valid: int) -> int | None:
        """The mask with the cells that lie among its points, if guards can describe that."""
        admitted = self._admitted(mask, self._answers(mask))
        if more := sum(cell for cell in cells if cell & admitted & ~mask):
            return self._grown(mask | more, cells, valid)
        has_guards = self._sizes.guards(self._sizes.box_around(mask))
        return mask if has_guards and self._is_exact(mask, admitted, valid) else None

    def _guards(self, mask: int, valid: int) -> list[str]:
        answers = self._answers(mask)
        for answer in sorted(answers, key=lambda answer: is_expressible(answer[0])):
            others = [each for each in answers if each != answer]
            if self._is_exact(mask, self._admitted(mask, others), valid):
                answers = others
        for condition, _ in answers:
            if not is_expressible(condition):
                raise InexpressibleError(
                    f"{self._conditions[condition]} cannot be exported: near "
                    f"{describe(self._sizes.first(mask))} it depends on single bits of a size"
                )
        ranges = self._sizes.guards(self._sizes.box_around(mask))
        assert ranges
        return ranges + [condition_text(*answer) for answer in answers]

    def regions(self, cells: list[int], option: int, valid: int) -> Iterator[Region]:
        """The cells are one variant's, in order."""
        while cells:
            mask = cells[0]
            for cell in cells[1:]:
                if not cell & mask:
                    mask = self._grown(mask | cell, cells, valid) or mask
            yield Region(mask, option, self._guards(mask, valid))
            self._taken |= mask
            cells = [cell for cell in cells if not cell & mask]


def join(
    sizes: Sizes,
    options: Sequence[Option],
    conditions: Mapping[Operation, str],
    cells: Sequence[Cell],
) -> list[Region]:
    """The rows in order. Each condition is given with the function that it is from."""
    by_option: dict[int, list[int]] = {}
    for cell in sorted(cells, key=lambda cell: cell.mask & -cell.mask):
        by_option.setdefault(cell.option, []).append(cell.mask)

    def density(option: int) -> float:
        """Rows for scattered points come first, so that the others need not leave those out."""
        mask = sum(by_option[option])
        return mask.bit_count() / sizes.mask_of(sizes.box_around(mask)).bit_count()

    joiner = _Joiner(sizes, conditions)
    return [
        region
        for option in sorted(by_option, key=density)
        for region in joiner.regions(by_option[option], option, options[option].valid)
    ]
