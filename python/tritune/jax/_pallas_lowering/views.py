"""Which elements of an array a Ref stands for.

An *axis* is one of the whole array's. A *dimension* is one of the Ref's, which has fewer than the
array where a block is squeezed or an integer has indexed it.
"""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jax.experimental import pallas as pl

from .values import (
    INT32,
    INT64,
    RefusalError,
    Shape,
    Value,
    arange,
    broadcast,
    cast,
    check_shape,
    constant,
    place,
)

_INT32_END = 1 << 31


class Axis(NamedTuple):
    size: int
    stride: int
    start: Value
    """The position along it of the Ref's first element."""
    underruns: bool = False
    overruns: bool = False
    """Whether a block may reach before the array's start, and past its end."""


class Dimension(NamedTuple):
    size: int
    axis: int | None
    """None where arrays of indices make the dimension."""
    step: int = 1


class Addresses(NamedTuple):
    """Where the elements are, counted in elements."""

    first: Value
    """A scalar, from the start of the array."""
    rest: Value
    """From `first`, for each element."""
    inside: Value | None
    """Whether each is within the array, unless all are."""


@dataclass(frozen=True)
class View:
    pointer: str
    """The kernel's parameter for the array."""
    dtype: Any
    axes: tuple[Axis, ...]
    dimensions: tuple[Dimension, ...]
    gathers: tuple[tuple[int, Value], ...] = ()
    """An axis, and each element's distance from the start along it, for each array of indices."""

    @property
    def shape(self) -> Shape:
        return tuple(each.size for each in self.dimensions)

    def with_starts(self, starts: Sequence[Value]) -> "View":
        pairs = zip(self.axes, starts, strict=True)
        return replace(self, axes=tuple(axis._replace(start=start) for axis, start in pairs))

    def transformed(self, transforms: Sequence[Any]) -> "View":
        view = self
        for transform in transforms:
            if hasattr(transform, "indices"):
                view = view._indexed(transform.indices, tuple(transform.int_indexer_shape))
            elif hasattr(transform, "permutation") and not view.gathers:
                dimensions = tuple(view.dimensions[at] for at in transform.permutation)
                view = replace(view, dimensions=dimensions)
            else:
                raise RefusalError(f"it cannot apply {type(transform).__name__} to a Ref")
        return view

    def _indexed(self, indices: Sequence[Any], gathered_shape: Shape) -> "View":
        if all(_is_whole(*pair) for pair in zip(indices, self.shape, strict=True)):
            return self
        if self.gathers:
            raise RefusalError("a Ref that arrays have indexed cannot be indexed again")
        axes, dimensions, arrays = list(self.axes), [], []
        for index, (size, axis, step) in zip(indices, self.dimensions, strict=True):
            assert axis is not None
            if isinstance(index, pl.Slice):
                if isinstance(index.size, Value):
                    raise RefusalError("a slice has a fixed size; use a mask")
                dimensions.append(Dimension(int(index.size), axis, step * index.stride))
                index = index.start
            elif isinstance(index, View):
                raise RefusalError("a Ref is no index; read it first")
            start = axes[axis].start
            index = index if isinstance(index, Value) else constant(index, start.dtype)
            if index.known is not None and index.known < 0:
                index = constant(index.known + size, start.dtype, index.shape)
            distance = cast(index, start.dtype) * step
            if distance.shape:
                arrays.append((axis, distance))
            else:
                axes[axis] = axes[axis]._replace(start=start + distance)
        # As in NumPy, the arrays' dimensions replace adjacent indices, or else come first.
        places = [at for at, index in enumerate(indices) if not isinstance(index, pl.Slice)]
        at = places[0] if places and places[-1] - places[0] < len(places) else 0
        dimensions[at:at] = (Dimension(size, None) for size in gathered_shape)
        own = range(at, at + len(gathered_shape))
        gathers = tuple((axis, place(each, own, len(dimensions))) for axis, each in arrays)
        return replace(self, axes=tuple(axes), dimensions=tuple(dimensions), gathers=gathers)

    def addresses(self) -> Addresses:
        check_shape(self.shape)
        # Where the elements are near each other in a large array, only a scalar needs 64 bits.
        # Elsewhere there is no such scalar: LLVM would widen a loop's index for its sake, and with
        # that every comparison that the kernel makes of the index.
        reach = sum(
            abs(size * step) * self.axes[axis].stride
            for size, axis, step in self.dimensions
            if axis is not None
        )
        wide = self.axes[0].start.dtype if self.axes else INT32
        narrow = INT32 if reach < _INT32_END and not self.gathers else wide
        distances = dict(self.gathers)
        for at, (size, number, step) in enumerate(self.dimensions):
            if number is not None:
                distances[number] = place(cast(arange(size), narrow) * step, [at], len(self.shape))
        first, rest, tests = constant(0, wide), constant(0, narrow), []
        for number, axis in enumerate(self.axes):
            distance = distances.get(number, constant(0, narrow))
            position = axis.start + cast(distance, wide)
            if narrow == wide:
                rest += position * axis.stride
            else:
                first, rest = first + axis.start * axis.stride, rest + distance * axis.stride
            tests += [position.compare(">=", 0)] * axis.underruns
            tests += [position.compare("<", axis.size)] * axis.overruns
        inside = functools.reduce(operator.and_, tests) if tests else None
        return Addresses(first, broadcast(rest, self.shape), inside)


def _is_whole(index: Any, size: int) -> bool:
    return isinstance(index, pl.Slice) and (index.start, index.size, index.stride) == (0, size, 1)


def block_view(
    pointer: str, array: Any, block_shape: Sequence[Any], index: Sequence[Value]
) -> View:
    """The block that an index map's result selects."""
    dtype = INT32 if math.prod(array.shape) < _INT32_END else INT64
    axes, dimensions = [], []
    for number, (block, at) in enumerate(zip(block_shape, index, strict=True)):
        size, start = array.shape[number], cast(at, dtype)
        axis = Axis(size, math.prod(array.shape[number + 1 :]), start)
        if isinstance(block, pl.Blocked):
            overruns = size % block.block_size != 0
            axis = axis._replace(start=start * block.block_size, overruns=overruns)
        elif isinstance(block, pl.Element):
            low, high = block.padding
            axis = axis._replace(start=start + -low, underruns=low > 0, overruns=high > 0)
        elif not isinstance(block, pl.Squeezed):
            raise RefusalError(f"a block's size cannot be {type(block).__name__}")
        axes.append(axis)
        if not isinstance(block, pl.Squeezed):
            dimensions.append(Dimension(int(block.block_size), number))
    return View(pointer, array.dtype, tuple(axes), tuple(dimensions))
