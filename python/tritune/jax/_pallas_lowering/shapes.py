"""Rules that move elements around. Triton can only join two equal arrays, or split one in half, so
the other ways to assemble and to cut arrays are made of those."""

import itertools
from collections.abc import Sequence
from typing import Any

from .values import RefusalError, Shape, Value, arange, permute, place, reshape
from .writer import Writer, rule


def _with_sizes(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@rule("iota")
def _iota(_: Writer, equation: Any) -> Value:
    shape, axis = equation.params["shape"], equation.params["dimension"]
    return place(arange(shape[axis]), [axis], len(shape))


@rule("broadcast_in_dim")
def _broadcast_in_dim(_: Writer, equation: Any, x: Value) -> Value:
    axes = equation.params["broadcast_dimensions"]
    x = permute(x, sorted(range(len(axes)), key=axes.__getitem__))
    return place(x, sorted(axes), len(equation.params["shape"])) if x.shape else x


@rule("broadcast_to")
def _broadcast_to(_: Writer, _equation: Any, x: Value) -> Value:
    return x


@rule("reshape", "squeeze")
def _reshape(_: Writer, equation: Any, x: Value) -> Value:
    if equation.primitive.name == "reshape":
        x = permute(x, equation.params["dimensions"] or ())
    return reshape(x, equation.outvars[0].aval.shape)


@rule("transpose")
def _transpose(_: Writer, equation: Any, x: Value) -> Value:
    return permute(x, equation.params["permutation"])


def _concatenate(writer: Writer, parts: Sequence[Value], axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    ends = list(itertools.accumulate(part.shape[axis] for part in parts))
    if ends[-1] // 2 not in ends:
        raise RefusalError("a part lies across the middle of what it is joined into")
    middle = ends.index(ends[-1] // 2) + 1
    low, high = (_concatenate(writer, half, axis) for half in (parts[:middle], parts[middle:]))
    rank, pair = len(low.shape), Value(f"tl.join({low}, {high})", low.dtype, (*low.shape, 2))
    pair = permute(pair, [*range(axis), rank, *range(axis, rank)])
    return writer.let(reshape(pair, _with_sizes(low.shape, axis, ends[-1])))


@rule("concatenate")
def _concatenate_rule(writer: Writer, equation: Any, *parts: Value) -> Value:
    return _concatenate(writer, parts, equation.params["dimension"])


@rule("stack")
def _stack(writer: Writer, equation: Any, *parts: Value) -> Value:
    axis = equation.params["axis"]
    shape = _with_sizes(equation.outvars[0].aval.shape, axis, 1)
    return _concatenate(writer, [reshape(part, shape) for part in parts], axis)


def _cut(writer: Writer, x: Value, axis: int, spans: Sequence[range]) -> list[Value]:
    """The parts of the value at these ascending positions along the axis."""
    size, rank = x.shape[axis], len(x.shape)
    if not spans or spans[0] == range(size):
        return [x] * len(spans)
    half = size // 2
    low = [span for span in spans if span.stop <= half]
    high = [range(span.start - half, span.stop - half) for span in spans if span.start >= half]
    if len(low) + len(high) < len(spans):
        raise RefusalError("a part must start at a multiple of its size")
    pair = reshape(x, _with_sizes(x.shape, axis, 2, half))
    pair = permute(pair, [*range(axis), *range(axis + 1, rank + 1), axis])
    halves = [Value(writer.new_name(), x.dtype, pair.shape[:-1]) for _ in range(2)]
    writer.write(f"{halves[0]}, {halves[1]} = tl.split({pair})")
    return _cut(writer, halves[0], axis, low) + _cut(writer, halves[1], axis, high)


@rule("split", "unstack")
def _split(writer: Writer, equation: Any, x: Value) -> list[Value]:
    axis = equation.params["axis"]
    ends = itertools.accumulate(equation.params.get("sizes", [1] * x.shape[axis]), initial=0)
    parts = _cut(writer, x, axis, list(itertools.starmap(range, itertools.pairwise(ends))))
    return [reshape(p, v.aval.shape) for p, v in zip(parts, equation.outvars, strict=True)]


@rule("slice")
def _slice(writer: Writer, equation: Any, x: Value) -> Value:
    params = equation.params
    if any(stride != 1 for stride in params["strides"] or ()):
        raise RefusalError("a slice of a value has no stride; slice the Ref instead")
    for axis, ends in enumerate(zip(params["start_indices"], params["limit_indices"], strict=True)):
        (x,) = _cut(writer, x, axis, [range(*ends)])
    return x
