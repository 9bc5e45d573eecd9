"""A tensor descriptor as an argument."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import jax

from .._library.errors import InvalidError


@dataclass(frozen=True)
class TensorDescriptor:
    """An array or Ref as the TMA unit sees it, in elements. `layout` is for Gluon kernels."""

    base: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block_shape: tuple[int, ...]
    layout: Any = None
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        if self.padding not in ("zero", "nan"):
            raise InvalidError(f"a descriptor's padding is 'zero' or 'nan', not {self.padding!r}")
        lengths = len(self.shape), len(self.strides), len(self.block_shape)
        if len(set(lengths)) > 1:
            raise InvalidError(f"a descriptor's shape, strides and block have lengths {lengths}")

    @classmethod
    def from_array(
        cls,
        array: Any,
        block_shape: Sequence[int],
        layout: Any = None,
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> Self:
        """Describes a whole array, with its own shape and row-major strides."""
        shape = array.shape
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(array, shape, strides, tuple(block_shape), layout, padding, round_f32_to_tf32)


jax.tree_util.register_dataclass(
    TensorDescriptor, ["base"], [each.name for each in fields(TensorDescriptor)[1:]]
)
