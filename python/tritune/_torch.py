"""What a launch needs from PyTorch. The extension imports this module at the first launch."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from . import _native, _triton
from ._library.arrays import Buffer, Moved, in_parts
from ._library.contexts import reaches
from ._library.errors import Error, InvalidError, Status, UnsupportedError

if not hasattr(torch._C, "_cuda_getCurrentRawStream"):
    raise Error("this build of PyTorch has neither CUDA nor ROCm", Status.UNAVAILABLE)

# PyTorch for ROCm keeps the names torch.cuda and is_cuda.
is_rocm = torch.version.hip is not None
driver = "hip" if is_rocm else "cuda"
Tensor = torch.Tensor
Parameter = torch.nn.Parameter
dlpack_exchange = getattr(Tensor, "__dlpack_c_exchange_api__", None)
dlpack_device_type = 10 if is_rocm else 2
only_device = 0 if torch._C._cuda_getDeviceCount() == 1 else None
current_device: Callable[[], int] = torch._C._cuda_getDevice
current_stream: Callable[[int], int] = torch._C._cuda_getCurrentRawStream
Unsupported = UnsupportedError
assigned_knobs = _triton.assigned_knobs
enter_calls, exit_calls = _triton.enter_calls, _triton.exit_calls

_CONSTANT, _TENSOR, _POINTER, _DESCRIPTOR, _CONSTEXPR = range(5)


class _DtypeNames(dict[object, str]):
    def __missing__(self, dtype: object) -> str:
        return self.setdefault(dtype, str(dtype))


class _OtherModels(dict[int, str | None]):
    """Each device's model, or None where it is the first device's."""

    def __missing__(self, device: int) -> str | None:
        name = torch.cuda.get_device_name(device)
        return self.setdefault(device, None if name == torch.cuda.get_device_name(0) else name)


dtype_names = _DtypeNames()
other_models = _OtherModels()


def kind_of(value: object) -> int:
    if isinstance(value, Tensor):
        return _TENSOR
    _triton.refuse_unsupported(value)
    if _triton.is_descriptor(value):
        return _DESCRIPTOR
    if isinstance(value, _triton.constexpr):
        return _CONSTEXPR
    return _POINTER if hasattr(value, "data_ptr") else _CONSTANT


def _tensor_behind(value: Any) -> Any:
    """The tensor itself, or the one that triton.reinterpret wrapped; None for other pointers."""
    tensor = value if isinstance(value, Tensor) else getattr(value, "base", None)
    return tensor if isinstance(tensor, Tensor) else None


def address_of(value: Any, name: str) -> int:
    tensor = _tensor_behind(value)
    if tensor is not None and not (tensor.is_cuda or tensor.numel() == 0 or tensor.is_pinned()):
        raise InvalidError(
            f"argument {name!r} is a {tensor.device.type} tensor, which a GPU kernel cannot reach"
        )
    if tensor is not None and only_device is None and not is_rocm and tensor.numel():
        own, device = tensor.get_device(), current_device()
        if own not in (-1, device) and not reaches(device, tensor.data_ptr()):
            raise InvalidError(
                f"argument {name!r} is on cuda:{own}, which a kernel on cuda:{device} cannot "
                f"reach; launch it under torch.cuda.device({own})"
            )
    return int(value.data_ptr())


@functools.cache
def _element_type(given: Any, stored: torch.dtype) -> str | None:
    """The two differ under triton.reinterpret. None if Triton has no type of that width."""
    for dtype in (given, stored):
        with suppress(KeyError):
            if _triton.element_bytes(dtype) == stored.itemsize:
                return _triton.element_type(dtype)
    return None


def buffer_of(value: Any) -> Buffer:
    """A pointer argument's memory. Only a tensor's has a known size."""
    tensor = _tensor_behind(value)
    if tensor is None:
        address = value.data_ptr() if hasattr(value, "data_ptr") else value
        return Buffer(address) if address else Buffer(0, shape=(0,))
    shape, strides = tuple(tensor.shape) or (1,), tensor.stride() or None
    kind = _element_type(value.dtype, tensor.dtype)
    buffer = Buffer(value.data_ptr(), 0, kind or "bytes", shape, strides)
    return buffer if kind else in_parts(buffer, tensor.element_size())


def storage_span(tensor: Any) -> range:
    """The addresses of a tensor's storage; none for a kind of tensor that has no storage."""
    try:
        storage = tensor.untyped_storage()
        return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    except RuntimeError:
        return range(0)


def storage_of(value: Any) -> Buffer | None:
    """The whole storage of a tensor that views only part of it."""
    tensor = _tensor_behind(value)
    if tensor is None or tensor.numel() == 0:
        return None
    span = storage_span(tensor)
    if tensor.data_ptr() not in span or (len(span) == tensor.nbytes and 0 not in tensor.stride()):
        return None
    kind = buffer_of(value).type
    width = 1 if kind == "bytes" else tensor.element_size()
    return Buffer(span.start, 0, kind, (len(span) // width,))


def layout_of(tensor: Any) -> object:
    """What `tensor_at` needs to know of a tensor. It does not keep the tensor's memory alive."""
    capsule = torch.utils.dlpack.to_dlpack(tensor.detach())
    return _native.dlpack_move(capsule, (dlpack_device_type, 0), 0, False)


def tensor_at(layout: object, address: int) -> Any:
    """The address is the GPU's, even if the layout is a pinned tensor's."""
    place = dlpack_device_type, current_device()
    return torch.from_dlpack(Moved(layout, place, address).__dlpack__())


def moved(value: Any, address: int) -> Any:
    """A tensor like this one at another address."""
    tensor = _tensor_behind(value)
    if tensor is None or address == tensor.data_ptr() or tensor.numel() == 0:
        return value if tensor is None else tensor
    return tensor_at(layout_of(tensor), address)


def is_capturing() -> bool:
    return bool(torch.cuda.is_current_stream_capturing())


@contextmanager
def ordered_with(stream: int) -> Iterator[None]:
    """Runs the block as if on the library's stream.

    It stays on the current stream, since PyTorch keeps memory and workspaces for each stream that
    it has seen, and the library's may not last.
    """
    foreign = stream != current_stream(current_device())
    if foreign:
        (torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()).synchronize()
    with torch.no_grad():
        yield
    if foreign:
        torch.cuda.current_stream().synchronize()


def release_cached_memory(device: int, wanted: int) -> None:
    """Gives the driver the blocks that PyTorch keeps for reuse, if fewer bytes are free."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if cached and torch.cuda.mem_get_info(device)[0] < wanted:
        torch.cuda.empty_cache()
