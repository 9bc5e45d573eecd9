"""Arrays of any library, through DLPack."""

import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from .. import _native
from .contexts import on_gpu
from .devices import open_device
from .errors import InvalidError

_CPU, _CUDA, _PINNED, _ROCM, _ROCM_PINNED, _MANAGED = 1, 2, 3, 10, 11, 13
_PLACES = {
    "host": (_CPU, _PINNED, _ROCM_PINNED),
    "cuda": (_CUDA, _PINNED, _MANAGED),
    "hip": (_ROCM, _ROCM_PINNED, _PINNED),  # PyTorch calls its pinned memory CUDA's on ROCm too
}
# DLPack's number for the null stream, for each kind of memory that has streams.
_NULL_STREAMS = {_CUDA: 1, _MANAGED: 1, _ROCM: 0}
_TYPES = {
    **{(0, bits, 1): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits, 1): f"u{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits, 1): f"f{bits}" for bits in (16, 32, 64)},
    (4, 16, 1): "bf16",
    (6, 8, 1): "bool",
    (10, 8, 1): "f8e4m3",
    (12, 8, 1): "f8e5m2",
}
_COMPLEX = 5
STORAGE = 4
"""The access of a buffer that is no argument, but the memory that arguments are views of."""


class Buffer(NamedTuple):
    """A tritune_buffer."""

    address: int
    size: int = 0
    type: str = "bytes"
    shape: tuple[int, ...] | None = None
    strides: tuple[int, ...] | None = None
    access: int = 0


def is_dense(buffer: Buffer) -> bool:
    """Whether it is row-major, with no gaps."""
    shape = buffer.shape or ()
    pairs = enumerate(zip(shape, buffer.strides or (), strict=False))
    return all(size == 1 or stride == math.prod(shape[i + 1 :]) for i, (size, stride) in pairs)


class Moved:
    """Offers memory at another address, laid out like a capsule's, to `from_dlpack`."""

    def __init__(self, capsule: object, device: tuple[int, int], address: int) -> None:
        self._capsule, self._device, self._address = capsule, device, address

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: object) -> object:
        versioned = (max_version or (0, 0))[0] > 0
        return _native.dlpack_move(self._capsule, self._device, self._address, versioned)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device


def is_torch(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def _like(array: object, offer: Moved) -> Any:
    for kind in type(array).__mro__:
        library = sys.modules.get(kind.__module__.partition(".")[0])
        if library and hasattr(library, "from_dlpack"):
            return library.from_dlpack(offer)
    return offer


def in_parts(buffer: Buffer, parts: int) -> Buffer:
    """The buffer with each element taken for so many of its type."""
    if parts == 1:
        return buffer
    strides = buffer.strides and (*(stride * parts for stride in buffer.strides), 1)
    return buffer._replace(shape=(*(buffer.shape or ()), parts), strides=strides)


def _packed(buffer: Buffer, bits: int) -> Buffer:
    """The bytes of an array whose elements share them: its rows if those are whole bytes, and else
    all from its first element to its last."""
    shape, strides = buffer.shape or (), buffer.strides
    if strides and strides[-1] == 1 and not any(n * bits % 8 for n in (shape[-1], *strides[:-1])):
        return buffer._replace(
            shape=(*shape[:-1], shape[-1] * bits // 8),
            strides=(*(stride * bits // 8 for stride in strides[:-1]), 1),
        )
    end = math.prod(shape)
    if strides and end:
        if min(strides) < 0:
            raise InvalidError(f"an array of packed {bits}-bit elements has a negative stride")
        end = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    return buffer._replace(shape=((end * bits + 7) // 8,), strides=None)


def _read(capsule: object) -> Buffer:
    address, dtype, shape, strides, read_only = _native.dlpack_read(capsule)
    code, bits, lanes = dtype
    name = _TYPES.get(dtype, "bytes")
    buffer = Buffer(address, 0, name, tuple(shape) or (1,), tuple(strides) or None, int(read_only))
    if dtype in _TYPES:
        return buffer
    if code == _COMPLEX and (2, bits // 2, lanes) in _TYPES:
        return in_parts(buffer._replace(type=f"f{bits // 2}"), 2)
    width = bits * lanes
    return _packed(buffer, width) if width % 8 else in_parts(buffer, width // 8)


class Arrays:
    """Arrays that are ready for work on one stream. Their memory lasts as long as this does."""

    def __init__(self, driver: str, arrays: Sequence[Any], stream: int | None) -> None:
        self._arrays = [array.detach() if is_torch(array) else array for array in arrays]
        self._places = [self._place(driver, i, array) for i, array in enumerate(self._arrays)]
        ordinals = {ordinal for kind, ordinal in self._places if kind in (_CUDA, _ROCM)}
        if len(ordinals) > 1:
            raise InvalidError(f"the arrays are on several devices: {sorted(ordinals)}")
        self.device = open_device(driver, min(ordinals, default=0))
        if stream is None and ordinals and any(map(is_torch, arrays)):
            stream = sys.modules["torch"].cuda.current_stream(self.device.index).cuda_stream
        self.stream = stream or 0
        self._has_other_gpus = bool(ordinals) and _native.device_count(driver) > 1
        with self.on_their_device():
            self._capsules = [self._export(i) for i in range(len(arrays))]
        self.buffers = [_read(capsule) for capsule in self._capsules]

    def on_their_device(self) -> AbstractContextManager[object]:
        """The null stream belongs to the thread's current GPU, which may not be the arrays'."""
        if self._has_other_gpus and self.device.driver == "cuda":
            return on_gpu(self.device.index)
        if self._has_other_gpus and any(map(is_torch, self._arrays)):
            return sys.modules["torch"].cuda.device(self.device.index)  # type: ignore[no-any-return]
        return nullcontext()

    @staticmethod
    def _place(driver: str, index: int, array: Any) -> tuple[int, int]:
        if not hasattr(array, "__dlpack__"):
            raise TypeError(f"array {index} is a {type(array).__name__}, which has no __dlpack__")
        kind, ordinal = array.__dlpack_device__()
        if kind not in _PLACES[driver]:
            where = "host memory" if kind == _CPU else f"memory of DLPack device type {int(kind)}"
            raise InvalidError(f"array {index} is in {where}, which a {driver} kernel cannot use")
        return kind, ordinal

    def _export(self, index: int) -> object:
        kind = self._places[index][0]
        stream = (self.stream or _NULL_STREAMS[kind]) if kind in _NULL_STREAMS else None
        try:
            return self._arrays[index].__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # DLPack's way to tell that a producer predates versions
            return self._arrays[index].__dlpack__(stream=stream)

    def moved(self, addresses: Sequence[int]) -> list[Any]:
        """Like arrays at these addresses, each of its own library where that has `from_dlpack`."""
        # A copy is in the device's own memory, also where the array is pinned or managed.
        own = _PLACES[self.device.driver][0], self.device.index
        copies = zip(self._capsules, self._places, self.buffers, addresses, strict=False)
        offers = (
            Moved(capsule, place if at == buffer.address else own, at)
            for capsule, place, buffer, at in copies
        )
        return list(map(_like, self._arrays, offers))
