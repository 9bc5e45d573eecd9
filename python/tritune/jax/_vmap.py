"""A call under vmap. It gains a leading axis, and lowering decides how to launch its members."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy
from jax.sharding import NamedSharding, PartitionSpec

from ._reference import Reference
from ._trial import Trial

_ALIGNMENT = 16


class OneByOne(Exception):
    """The members need a launch each."""


class Level(NamedTuple):
    """One vmap. An operand has a leading axis for each level that maps it, outermost first, and a
    result has one for every level."""

    size: int
    mapped: tuple[bool, ...]


def add_level(
    bind: Callable[[Level, Sequence[Any]], list[Any]],
    operands: Sequence[Any],
    axes: Sequence[int | None],
    aliased: Sequence[int],
) -> list[Any]:
    """Where the new axis is sharded explicitly, each device takes its own members."""
    given = [axis is not None for axis in axes]
    moved = [x if a is None else jnp.moveaxis(x, a, 0) for x, a in zip(operands, axes, strict=True)]

    def on_one_device(*operands: Any) -> list[Any]:
        size, own = len(operands[given.index(True)]), list(operands)
        for at in aliased:
            own[at] = own[at] if given[at] else jax.lax.broadcast(own[at], (size,))
        return bind(Level(size, tuple(m or at in aliased for at, m in enumerate(given))), own)

    shardings = [jax.typeof(x).sharding for x in moved]
    mesh = next((each.mesh for each in shardings if any(each.spec)), None)
    if mesh is None:
        return on_one_device(*moved)
    across = PartitionSpec(shardings[given.index(True)].spec[0])
    specs = tuple(across if mapped else PartitionSpec() for mapped in given)
    placed = jax.sharding.reshard(moved, [NamedSharding(mesh, spec) for spec in specs])
    names = set(mesh.axis_names) - set(mesh.manual_axes)
    options = {"in_specs": specs, "out_specs": across, "axis_names": names, "check_vma": False}
    results: list[Any] = jax.shard_map(on_one_device, mesh=mesh, **options)(*placed)
    return results


def one_by_one(launch: Callable[..., Any], levels: Sequence[Level], *operands: Any) -> Any:
    if not levels:
        return launch(*operands)

    def member(own: dict[int, Any]) -> Any:
        return one_by_one(launch, levels[1:], *(own.get(at, x) for at, x in enumerate(operands)))

    return jax.lax.map(member, {at: x for at, x in enumerate(operands) if levels[0].mapped[at]})


class _Array:
    """An operand or a result. Each member's part is padded to start at a multiple of 16 bytes, as
    the kernel's code may assume."""

    def __init__(self, whole: Any, sizes: Sequence[int], mapped: Sequence[bool]) -> None:
        self.leading = tuple(whole.shape[: sum(mapped)])
        self.member = jax.ShapeDtypeStruct(whole.shape[sum(mapped) :], whole.dtype)
        self.padding = -self.member.size % (_ALIGNMENT // whole.dtype.itemsize) * any(mapped)
        step = self.member.size + self.padding
        shape = (*self.leading, step) if self.padding else whole.shape
        self.type = jax.ShapeDtypeStruct(shape, whole.dtype)
        self.strides = tuple(
            step * math.prod(self.leading[sum(mapped[: at + 1]) :]) * mapped[at]
            for at in range(len(sizes))
        )
        """In elements, for each level."""
        self.is_mapped, self.is_shared = any(mapped), not all(mapped)

    def pad(self, array: Any) -> Any:
        if not self.padding:
            return array
        widths = [(0, 0)] * len(self.leading) + [(0, self.padding)]
        return jnp.pad(array.reshape(*self.leading, self.member.size), widths)

    def unpad(self, array: Any) -> Any:
        if not self.padding:
            return array
        return array[..., : self.member.size].reshape(self.leading + self.member.shape)


class Batch:
    """The buffers of one launch for all members: the operands, and then the results."""

    def __init__(self, levels: Sequence[Level], operands: Sequence[Any], results: Sequence[Any]):
        self.sizes = tuple(level.size for level in levels)
        self.operands = [
            _Array(each, self.sizes, [level.mapped[at] for level in levels])
            for at, each in enumerate(operands)
        ]
        self.results = [_Array(each, self.sizes, [True] * len(levels)) for each in results]
        self.arrays = self.operands + self.results

    def suits_matmul(self, numbers: Sequence[str]) -> bool:
        """Whether these buffers are still the matrices of one batched product."""
        arrays = [self.arrays[int(number)] for number in numbers]
        return all(
            each.member.ndim == 2 and not (each.padding or (each.is_mapped and each.is_shared))
            for each in arrays
        )

    def launch(self, launch: Callable[..., Any], *operands: Any) -> list[Any]:
        results = launch(*(own.pad(x) for own, x in zip(self.operands, operands, strict=True)))
        return [own.unpad(x) for own, x in zip(self.results, results, strict=True)]

    def reference(self, of_member: Reference) -> Reference:
        steps = [[n * each.member.dtype.itemsize for n in each.strides] for each in self.arrays]
        types = tuple(each.member for each in self.arrays)
        return _ForEachMember(of_member, self.sizes, tuple(map(tuple, steps)), types)


@dataclass(frozen=True)
class _ForEachMember:
    inner: Reference
    sizes: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]
    """In bytes, for each buffer and each level."""
    types: tuple[Any, ...]

    @property
    def function(self) -> Callable[..., Any]:
        return self.inner.function

    def run(self, trial: Trial) -> None:
        for index in numpy.ndindex(self.sizes):
            offsets = [int(numpy.dot(index, steps)) for steps in self.steps]
            self.inner.run(trial.part(offsets, self.types))
