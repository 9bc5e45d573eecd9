"""Arrays for a tuning that comes before the real ones exist.

They hold small floats, or zeros for anything that could be an index.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy

from .. import _native
from .._library.arrays import Buffer
from ._primitive import Aliases, first_device
from ._trial import byte_count

_READ, _WRITE = 1, 2
_MAX_RANK = 16
_PATTERN = 65521  # a prime, so that no two rows are alike
_TYPES = {"bfloat16": "bf16", "float8_e4m3fn": "f8e4m3", "float8_e5m2": "f8e5m2", "bool": "bool"}
_TYPES |= {f"float{bits}": f"f{bits}" for bits in (16, 32, 64)}
_TYPES |= {f"{u}int{bits}": f"{u or 'i'}{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
_COMPLEX_PARTS = {"complex64": "f32", "complex128": "f64"}


def is_float(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, numpy.inexact))


def values(shape: Sequence[int], dtype: Any, seed: int) -> Any:
    """A NumPy array."""
    if not is_float(dtype):
        return numpy.zeros(shape, dtype)
    pattern = numpy.random.default_rng(seed).normal(0, 0.125, _PATTERN)
    return numpy.resize(pattern.astype(dtype), shape)


def describe(kind: Any, address: int, is_result: bool) -> Buffer:
    """As the XLA handler describes such a buffer, since that decides the key in the store."""
    name, access = kind.dtype.name, _WRITE if is_result else _READ
    element, size = (_TYPES | _COMPLEX_PARTS).get(name, "bytes"), byte_count(kind)
    is_packed = byte_count(jax.ShapeDtypeStruct((8,), kind.dtype)) < 8
    if 0 < len(kind.shape) <= _MAX_RANK and not is_packed and name not in _COMPLEX_PARTS:
        return Buffer(address, 0, element, tuple(kind.shape), None, access)
    return Buffer(address if size else 0, size, element, None, None, access)


def tuning_device(platform: str) -> Any:
    """JAX's default device if it is of that platform, else the platform's first, else None."""
    first, chosen = first_device(platform), jax.config.jax_default_device
    return chosen if first and getattr(chosen, "platform", "") == first.platform else first


class Layout(NamedTuple):
    """The types of a custom call's arrays."""

    operands: Sequence[Any]
    results: Sequence[Any]
    aliases: Aliases

    def places(self) -> Iterator[tuple[Any, tuple[Any, int]]]:
        """Each buffer's type, with its dtype and its number among the arrays of that dtype."""
        counts: Counter[Any] = Counter()
        sources = {len(self.operands) + result: source for source, result in self.aliases}
        found: list[tuple[Any, int]] = []
        for number, kind in enumerate([*self.operands, *self.results]):
            counts[kind.dtype] += number not in sources
            own = kind.dtype, counts[kind.dtype]
            found.append(found[sources[number]] if number in sources else own)
            yield kind, found[-1]


class Memory:
    """Arrays on one device for any of these layouts. A tuning leaves its buffers as they were, so
    the layouts share them, and many calls need little more than the largest does."""

    def __init__(self, layouts: Sequence[Layout], device: Any, driver: str) -> None:
        sizes: dict[tuple[Any, int], int] = {}
        for kind, place in (each for layout in layouts for each in layout.places()):
            sizes[place] = max(sizes.get(place, 1), kind.size)
        self._arrays = {}
        with jax.core.eval_context(), jax.transfer_guard("allow"):
            for (dtype, number), size in sizes.items():
                data = values((size,), dtype, number).view("uint8")
                self._arrays[dtype, number] = jax.device_put(data, device).block_until_ready()
        index = 0 if driver == "host" else device.local_hardware_id
        self.device = _native.xla_open_device(driver, index)
        self.stream = _native.xla_describe_device(self.device)[2]

    def buffers(self, layout: Layout) -> list[Buffer]:
        return [
            describe(kind, self._arrays[place].unsafe_buffer_pointer(), at >= len(layout.operands))
            for at, (kind, place) in enumerate(layout.places())
        ]
