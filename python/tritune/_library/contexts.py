"""Asks CUDA about the calling thread's context, where a process has several GPUs."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_uint64, c_void_p

from .errors import Error, Status

_INVALID_VALUE, _DEVICE_POINTER = 1, 3


@functools.cache
def _cuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def _primary_context(device: int) -> c_void_p:
    """It lasts as long as the process, like the library's."""
    context = c_void_p()
    if code := _cuda().cuDevicePrimaryCtxRetain(byref(context), device):
        raise Error(f"GPU {device} cannot be opened: CUDA error {code}", Status.DRIVER)
    return context


@contextmanager
def on_gpu(device: int) -> Iterator[None]:
    """Makes the GPU's primary context current, unless a context of that GPU is."""
    current = c_int()
    if not _cuda().cuCtxGetDevice(byref(current)) and current.value == device:
        yield
        return
    _cuda().cuCtxPushCurrent_v2(_primary_context(device))
    try:
        yield
    finally:
        _cuda().cuCtxPopCurrent_v2(byref(c_void_p()))


def reaches(device: int, address: int) -> bool:
    """Whether a kernel on the GPU can use the address, as it can a peer's once that is enabled."""
    with on_gpu(device):
        code = _cuda().cuPointerGetAttribute(byref(c_uint64()), _DEVICE_POINTER, c_uint64(address))
    return bool(code != _INVALID_VALUE)
