"""A function's arguments, parted into the arrays and the rest."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy


def _is_array(leaf: object) -> bool:
    kinds = jax.Array, jax.Ref, jax.core.Tracer, jax.ShapeDtypeStruct, numpy.ndarray
    return isinstance(leaf, kinds)


class Leaves:
    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        leaves, self._tree = jax.tree.flatten((args, kwargs))
        self.arrays = list(filter(_is_array, leaves))
        self._fixed = {at: leaf for at, leaf in enumerate(leaves) if not _is_array(leaf)}
        self.rest = self._tree, *((at, type(leaf), leaf) for at, leaf in self._fixed.items())
        """Equal for arguments that differ only in their arrays."""

    def on_arrays(self, function: Callable[..., Any], /, **more: Any) -> Callable[..., Any]:
        """The function with all but the arrays fixed."""
        tree, fixed = self._tree, self._fixed

        def call(*arrays: Any) -> Any:
            given = iter(arrays)
            leaves = [fixed[at] if at in fixed else next(given) for at in range(tree.num_leaves)]
            args, kwargs = tree.unflatten(leaves)
            return function(*args, **kwargs, **more)

        return call
