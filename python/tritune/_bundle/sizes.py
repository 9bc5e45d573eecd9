"""All combinations of the sizes that a kernel is exported for, and sets of them as masks.

The points are numbered with the last size changing fastest. Bit i of a mask stands for point i.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

from .._library.errors import InvalidError
from .expressions import Expression, Point, combine, evaluate_all, product_of

Box: TypeAlias = tuple[range, ...]
"""For each size, the indices of some neighbouring values."""

MAX_SIZES, MAX_POINTS = 4, 1 << 22
_CHUNK = 1 << 16
_DIGITS = bytes.maketrans(b"\0\1", b"01")


def _read_axis(name: str, given: Iterable[int]) -> Sequence[int]:
    if isinstance(given, range):
        values: Sequence[int] = given if given.step > 0 else given[::-1]
    elif isinstance(given, Iterable):
        values = sorted(set(map(operator.index, itertools.islice(given, MAX_POINTS + 1))))
    else:
        raise TypeError(f"size {name!r} is a range or a list of integers, not {given!r}")
    if not values or values[0] < 1 or values[-1] >= 2**62:
        raise InvalidError(f"size {name!r} needs at least one value, and all from 1 to 2^62 - 1")
    return values


def _repeat(mask: int, step: int, count: int) -> int:
    """So many copies of the mask, each `step` bits after the one before."""
    if count == 1:
        return mask
    half = _repeat(mask, step, count // 2)
    return half | half << step * (count // 2) | (mask << step * (count - 1) if count % 2 else 0)


def _lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


class Sizes:
    def __init__(self, given: Mapping[str, Iterable[int]]) -> None:
        if not 1 <= len(given) <= MAX_SIZES:
            raise InvalidError(f"a kernel has 1 to {MAX_SIZES} sizes, not {len(given)}")
        self.axes = {name: _read_axis(name, values) for name, values in given.items()}
        self._lengths = list(map(len, self.axes.values()))
        self._count = math.prod(self._lengths)
        if self._count > MAX_POINTS:
            raise InvalidError(
                f"the sizes have {self._count} combinations, and the limit is {MAX_POINTS}: give "
                "a range a step, or export parts of it and merge them"
            )
        self._strides = [math.prod(self._lengths[i + 1 :]) for i in range(len(given))]
        self.everywhere = (1 << self._count) - 1
        self._masks: dict[Expression, int] = {}

    def _point(self, number: int) -> Point:
        axes = zip(self.axes.items(), self._strides, strict=True)
        return {name: values[number // stride % len(values)] for (name, values), stride in axes}

    def first(self, mask: int) -> Point:
        return self._point(_lowest(mask))

    def last(self, mask: int) -> Point:
        return self._point(mask.bit_length() - 1)

    def mask_at(self, point: Point) -> int:
        axes = zip(self.axes.items(), self._strides, strict=True)
        return 1 << sum(values.index(point[name]) * stride for (name, values), stride in axes)

    def _values(self, expression: Expression) -> Iterator[int]:
        """At every point, in order."""
        points = itertools.product(*self.axes.values())
        while chunk := list(itertools.islice(points, _CHUNK)):
            columns = dict(zip(self.axes, zip(*chunk, strict=True), strict=True))
            yield from itertools.islice(evaluate_all(expression, columns), len(chunk))

    def where(self, condition: Expression) -> int:
        if condition not in self._masks:
            digits = bytes(self._values(condition)).translate(_DIGITS)
            self._masks[condition] = int(digits[::-1], 2)
        return self._masks[condition]

    def where_all(self, answers: Iterable[tuple[Expression, bool]]) -> int:
        """The points at which each condition has that answer."""
        mask = self.everywhere
        for condition, holds in answers:
            mask &= self.where(condition) if holds else ~self.where(condition)
        return mask

    def greatest(self, expression: Expression, mask: int) -> int:
        members = map("1".__eq__, reversed(f"{mask:b}"))
        return max(itertools.compress(self._values(expression), members))

    def mask_of(self, box: Box) -> int:
        mask = 1
        for indices, stride in reversed(list(zip(box, self._strides, strict=True))):
            mask = _repeat(mask, stride, len(indices)) << stride * indices[0]
        return mask

    def box_around(self, mask: int) -> Box:
        box = []
        for count, stride in zip(self._lengths, self._strides, strict=True):
            box.append(range(_lowest(mask) // stride, (mask.bit_length() - 1) // stride + 1))
            while count > 1:  # lays this size's values over each other
                count = (count + 1) // 2
                mask = mask & ((1 << count * stride) - 1) | mask >> count * stride
        return tuple(box)

    def octaves(self) -> Iterator[Box]:
        """Boxes that cover all points. A range is cut after each power of two, and each value of a
        list is alone."""

        def parts(values: Sequence[int]) -> Iterator[range]:
            start = 0
            while start < len(values):
                count = 1
                if isinstance(values, range):
                    count += (
                        (1 << (values[start] - 1).bit_length()) - values[start]
                    ) // values.step
                yield range(start, min(start + count, len(values)))
                start += count

        return itertools.product(*map(parts, self.axes.values()))

    def guards(self, box: Box) -> list[str] | None:
        """What admits just the box's values. None if it has several values of a list."""
        guards = []
        for (name, values), indices in zip(self.axes.items(), box, strict=True):
            least, most = values[indices[0]], values[indices[-1]]
            if least == most:
                guards.append(f"{name} == {least}")
            elif not isinstance(values, range):
                return None
            else:
                guards.append(f"{least} <= {name} <= {most}")
                guards += [f"{name} % {values.step} == {least % values.step}"] * (values.step > 1)
        return guards

    def corners(self) -> list[Point]:
        """The points that `fit` asks for."""
        pairs = (values[-2:] for values in self.axes.values())
        return [dict(zip(self.axes, each, strict=True)) for each in itertools.product(*pairs)]

    def fit(self, value_at: Callable[[Point], int]) -> Expression:
        """The sum of products of distinct sizes that has these values at the corners."""

        def terms(chosen: Point) -> dict[tuple[str, ...], Fraction]:
            if len(chosen) == len(self.axes):
                return {(): Fraction(value_at(chosen))}
            name, values = list(self.axes.items())[len(chosen)]
            high = terms({**chosen, name: values[-1]})
            if len(values) == 1:
                return high
            low = terms({**chosen, name: values[-2]})
            slopes = {each: (high[each] - low[each]) / (values[-1] - values[-2]) for each in high}
            rest = {each: high[each] - slopes[each] * values[-1] for each in high}
            return {(name, *each): slope for each, slope in slopes.items()} | rest

        factors = {names: factor for names, factor in terms({}).items() if factor}
        divisor = math.lcm(*(factor.denominator for factor in factors.values()))
        total: Expression = 0
        for names, factor in factors.items():
            total = combine("+", total, product_of([*names, int(factor * divisor)]))
        return combine("//", total, divisor)
