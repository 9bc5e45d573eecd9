"""A case: one of the benchmark's own kernels, with its configs, inputs, check and bugs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import triton

from .bugs import ASSUMPTION

Named = dict[str, Any]
Grid = Callable[[Named], tuple[int, ...]]


class Inputs:
    """Makes the same tensors each time. The small sizes are for Triton's interpreter."""

    def __init__(self, device: str, small: bool) -> None:
        self._device, self._small = device, small
        torch.manual_seed(0)

    def sizes(self, *full: int, small: tuple[int, ...]) -> tuple[int, ...]:
        return small if self._small else full

    def _empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return torch.empty(shape, dtype=dtype, device=self._device)

    def normal(self, *shape: int, dtype: Any = torch.float16) -> Any:
        return self._empty(shape, dtype).normal_()

    def uniform(self, *shape: int, dtype: Any = torch.float16) -> Any:
        return self._empty(shape, dtype).uniform_()

    def integers(self, low: int, high: int, *shape: int, dtype: Any = torch.int32) -> Any:
        return self._empty(shape, dtype).random_(low, high)

    def permutation(self, length: int) -> Any:
        return self.uniform(length, dtype=torch.float32).argsort()

    def zeros(self, *shape: int, dtype: Any = torch.float32) -> Any:
        return self._empty(shape, dtype).zero_()

    def output(self, *shape: int, dtype: Any = torch.float16) -> Any:
        """Holds unrelated values, as reused memory from `torch.empty` does."""
        return self.normal(*shape, dtype=dtype)


@dataclass(frozen=True)
class Setup:
    """The arguments of one launch. Kernels run on copies, so `check` may refer to the originals."""

    arguments: Named
    grid: Grid
    outputs: Sequence[str]
    check: Callable[[Named], bool]
    """Takes the arguments after a launch, and the config's values."""
    options: Named = field(default_factory=dict)
    """More keywords for `autotune`."""


class Space(NamedTuple):
    """Right configs, and one more whose tile value none of them has."""

    configs: list[Any]
    spare: Any


class Plant(NamedTuple):
    bug: str
    tile: str
    """Whether its tile value is its "own", or "shared" with right configs."""
    config: Any


def config(names: str, row: tuple[int, ...]) -> Any:
    """`row` has the values of the names, then the warps and the stages."""
    *values, warps, stages = row
    constants = dict(zip(names.split(), values, strict=True))
    return triton.Config(constants, num_warps=warps, num_stages=stages)


def space(names: str, *rows: tuple[int, ...], spare: tuple[int, ...]) -> Space:
    return Space([config(names, row) for row in rows], config(names, spare))


def _with_bug(base: Any, bug: str) -> Any:
    constants = base.kwargs | {"BUG": bug}
    return triton.Config(constants, num_warps=base.num_warps, num_stages=base.num_stages)


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    function: Any
    space: Space
    plants: list[Plant]
    set_up: Callable[[Inputs], Setup]


def case(
    kind: str, function: Any, space: Space, *bugs: str, unsupported: Sequence[Any] = ()
) -> Callable[[Callable[[Inputs], Setup]], Case]:
    """Makes a case, named after the function that sets it up."""
    bases = {"own": space.spare, "shared": space.configs[2]}
    plants = [Plant(bug, tile, _with_bug(bases[tile], bug)) for bug in bugs for tile in bases]
    plants += [Plant(ASSUMPTION, "own", each) for each in unsupported]
    return lambda set_up: Case(set_up.__name__, kind, function, space, plants, set_up)


def close(got: Any, right: Any, tolerance: float = 0.01) -> bool:
    """Whether each element is within that fraction of its own size plus the output's RMS."""
    got, right = got.float(), right.float()
    slack = tolerance * (right.abs() + right.square().mean().sqrt())
    return bool(((got - right).abs() <= slack).all())
