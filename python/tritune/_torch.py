"""What a launch needs from PyTorch. The extension imports this module at the first launch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from . import _triton
from ._library.arrays import Buffer, Moved
from ._library.errors import Error, InvalidError, Status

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
set_tracer = torch._C._dynamo.eval_frame.set_eval_frame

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
    return int(value.data_ptr())


def buffer_of(value: Any) -> Buffer:
    """A pointer argument's memory. Only a tensor's has a known size."""
    tensor = _tensor_behind(value)
    if tensor is None:
        address = value.data_ptr() if hasattr(value, "data_ptr") else value
        return Buffer(address) if address else Buffer(0, shape=(0,))
    same_width = _triton.element_bytes(value.dtype) == tensor.element_size()
    kind = _triton.element_type(value.dtype if same_width else tensor.dtype)
    return Buffer(value.data_ptr(), 0, kind, tuple(tensor.shape) or (1,), tensor.stride() or None)


def storage_of(value: Any) -> Buffer | None:
    """The whole storage of a tensor that views only part of it."""
    tensor = _tensor_behind(value)
    if tensor is None or tensor.numel() == 0:
        return None
    storage = tensor.untyped_storage()
    if storage.nbytes() == tensor.nbytes and tensor.storage_offset() == 0:
        return None
    length = storage.nbytes() // tensor.element_size()
    return Buffer(storage.data_ptr(), 0, buffer_of(value).type, (length,))


def moved(value: Any, address: int) -> Any:
    """A tensor like this one at another address."""
    tensor = _tensor_behind(value)
    if tensor is None or address == tensor.data_ptr() or tensor.numel() == 0:
        return value if tensor is None else tensor
    capsule = torch.utils.dlpack.to_dlpack(tensor.detach())
    return torch.from_dlpack(Moved(capsule, tensor.__dlpack_device__(), address).__dlpack__())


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


class _TouchesMemory(BaseException):
    pass


_QUERIES = {"size", "stride", "dim", "numel", "element_size", "is_contiguous", "storage_offset"}
_PROPERTIES = {"shape", "dtype", "device", "ndim", "is_cuda", "itemsize", "nbytes"}


class _DryRun(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.zeroed: list[Any] = []

    def __torch_function__(
        self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name == "zero_" and args[0].is_contiguous():
            self.zeroed.append(args[0])
            return args[0]
        if name in _QUERIES or (name == "__get__" and func.__self__.__name__ in _PROPERTIES):
            return func(*args, **(kwargs or {}))
        raise _TouchesMemory


def dry_run(hook: Callable[[], object]) -> dict[int, int] | None:
    """Runs a hook without letting it touch a tensor's memory.

    Returns the bytes that it would have zeroed, by address, or None if it does more than that.
    """
    try:
        with _DryRun() as mode:
            hook()
    except _TouchesMemory:
        return None
    return {tensor.data_ptr(): tensor.nbytes for tensor in sorted(mode.zeroed, key=Tensor.numel)}
