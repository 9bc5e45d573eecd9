"""The buffers of a trial, which the XLA handler lends to a reference."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy

from .. import _native
from .._library.arrays import Moved

_DLPACK_DEVICES = {"cuda": 2, "hip": 10}
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DLPACK_NAMED_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}


def _bits(dtype: Any) -> int:
    """Those of an element in XLA's memory. NumPy gives a narrower type a whole byte."""
    if dtype.itemsize > 1 or dtype.kind == "b":
        return int(8 * dtype.itemsize)
    is_float = jax.numpy.issubdtype(dtype, jax.numpy.floating)
    return int((jax.numpy.finfo if is_float else jax.numpy.iinfo)(dtype).bits)


def byte_count(kind: Any) -> int:
    return -(-int(math.prod(kind.shape)) * _bits(kind.dtype) // 8)


def _unpack(data: Any, kind: Any) -> Any:
    """XLA packs narrow elements with no gaps between rows, from each byte's low bits up."""
    bits = _bits(kind.dtype)
    if bits < 8:
        shifts: Any = numpy.arange(0, 8, bits, dtype="uint8")
        elements = (data[:, None] >> shifts) & (2**bits - 1)
        data = elements.reshape(-1)[: math.prod(kind.shape)]
    return data.view(kind.dtype).reshape(kind.shape)


def _pack(array: Any) -> Any:
    bits = _bits(array.dtype)
    data = numpy.ascontiguousarray(array).reshape(-1).view("uint8")
    if bits >= 8:
        return data
    shifts: Any = numpy.arange(0, 8, bits, dtype="uint8")
    padded = numpy.pad(data & (2**bits - 1), (0, -data.size % shifts.size))
    return numpy.bitwise_or.reduce(padded.reshape(-1, shifts.size) << shifts, axis=1)


class _HostBytes:
    """Offers memory to numpy.asarray."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1"}


class Trial:
    """It is valid while the reference runs. Each of `types` has a buffer's shape and dtype."""

    def __init__(self, device: object, addresses: Sequence[int], types: Sequence[Any]) -> None:
        self._device = device
        self._addresses = addresses
        self.types = types
        self._driver, self._index, self.stream = _native.xla_describe_device(device)

    def part(self, offsets: Sequence[int], types: Sequence[Any]) -> "Trial":
        """The arrays that start so many bytes into each buffer."""
        return Trial(self._device, list(map(operator.add, self._addresses, offsets)), types)

    def read(self, number: int) -> Any:
        """A NumPy array with a copy of the buffer."""
        data: Any = numpy.empty(byte_count(self.types[number]), "uint8")
        _native.xla_copy(self._device, data.ctypes.data, self._addresses[number], data.size)
        return _unpack(data, self.types[number])

    def write(self, number: int, array: Any) -> None:
        """Takes a NumPy array of the buffer's shape."""
        data = _pack(array.astype(self.types[number].dtype, copy=False))
        _native.xla_copy(self._device, self._addresses[number], data.ctypes.data, data.size)

    def lend(self, number: int) -> Any:
        """The buffer itself: a NumPy array on the host, and an object with `__dlpack__` on a GPU.
        A packed type appears as its bytes."""
        kind, address = self.types[number], self._addresses[number]
        size = byte_count(kind)
        if _bits(kind.dtype) < 8:
            kind = jax.ShapeDtypeStruct((size,), "uint8")
        if self._driver == "host":
            data = numpy.asarray(_HostBytes(address, size)) if size else numpy.empty(0, "uint8")
            return _unpack(data, kind)
        code = _DLPACK_NAMED_CODES.get(kind.dtype.name, _DLPACK_CODES["u"])
        if kind.dtype.isbuiltin == 1:
            code = _DLPACK_CODES[kind.dtype.kind]
        place = _DLPACK_DEVICES[self._driver], self._index
        model = _native.dlpack_model(place, (code, _bits(kind.dtype)), tuple(kind.shape))
        return Moved(model, place, address)
