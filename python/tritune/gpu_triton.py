"""jaxlib's `gpu_triton` module: the same names, argument order and bytes, with no need of JAX.

As in jaxlib, the parts of a call are only written down here. They are checked when it is loaded.
"""

import ctypes
import operator
import struct
from collections.abc import Iterable, Sequence

from . import _native
from ._library.call import Call
from ._library.devices import gpu_driver, open_device
from ._library.errors import InvalidError

__all__ = [
    "TritonAutotunedKernelCall",
    "TritonKernel",
    "TritonKernelCall",
    "TritonParameter",
    "create_array_parameter",
    "create_scalar_parameter",
    "create_tma_descriptor_parameter",
    "get_arch_details",
    "get_compute_capability",
    "get_custom_call",
    "get_serialized_metadata",
    "registrations",
]

_TARGET = "tritune_call"
_BOOLS = ("i1", "B", "int1")
_INTEGER_FIELDS = {"i32": 3, "u32": 4, "i64": 5, "u64": 6}


def _varint(value: int, kind: str = "u64", what: str = "a length") -> bytes:
    value, bits = operator.index(value), int(kind[1:])
    least = -(2 ** (bits - 1)) if kind[0] == "i" else 0
    if not least <= value < least + 2**bits:
        raise InvalidError(f"{what} is {value}, which does not fit in {kind}")
    value %= 2**64
    groups = [value >> shift & 127 for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def _present(field: int, value: int | None, what: str, kind: str = "u32") -> bytes:
    return b"" if value is None else bytes([field << 3]) + _varint(value, kind, what)


def _number(field: int, value: int, what: str, kind: str = "u32") -> bytes:
    return _present(field, operator.index(value) or None, what, kind)


def _message(field: int, *parts: bytes) -> bytes:
    return b"".join([bytes([field << 3 | 2]), _varint(sum(map(len, parts))), *parts])


def _text(field: int, value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return b"" if data == b"" else _message(field, data)


def _packed(field: int, values: Iterable[int], what: str, kind: str) -> bytes:
    return _text(field, b"".join(_varint(value, kind, what) for value in values))


class TritonKernel:
    """A kernel's PTX and its launch options."""

    def __init__(
        self,
        kernel_name: str,
        num_warps: int,
        num_ctas: int,
        shared_mem_bytes: int,
        ptx: str,
        ttir: str,
        compute_capability: int,
        global_scratch_size: int | None = None,
        global_scratch_align: int | None = None,
    ) -> None:
        self._kernel = _message(
            1,
            _text(1, kernel_name),
            _number(2, num_warps, "num_warps"),
            _number(3, shared_mem_bytes, "shared_mem_bytes"),
            _text(4, ptx),
            _text(5, ttir),
            _number(6, compute_capability, "compute_capability"),
            _present(10, num_ctas, "num_ctas"),
            _present(12, global_scratch_size, "global_scratch_size"),
            _present(13, global_scratch_align, "global_scratch_align"),
        )


class TritonParameter:
    """What the `create_*_parameter` functions return."""

    def __init__(self, fields: bytes) -> None:
        self._parameter = _message(5, fields)


def create_array_parameter(bytes_to_zero: int, ptr_divisibility: int) -> TritonParameter:
    """A pointer to the call's next buffer, of which `bytes_to_zero` are cleared before a launch."""
    zeroed = _number(1, bytes_to_zero, "bytes_to_zero", "u64")
    divisibility = _number(2, ptr_divisibility, "ptr_divisibility", "u64")
    return TritonParameter(_message(1, zeroed, divisibility))


def create_scalar_parameter(value: bool | int | float, dtype: str) -> TritonParameter:
    """A scalar with a fixed value. `dtype` is Triton's name, such as "i32" or "fp32"."""
    if isinstance(value, bool):
        if dtype in _BOOLS:
            return TritonParameter(_present(2, value, "the scalar"))
    elif isinstance(value, int):
        if dtype in _INTEGER_FIELDS:
            return TritonParameter(_present(_INTEGER_FIELDS[dtype], value, "the scalar", dtype))
    elif isinstance(value, float) and dtype == "fp32":
        return TritonParameter(struct.pack("<Bf", 7 << 3 | 5, ctypes.c_float(value).value))
    elif isinstance(value, float) and dtype == "fp64":
        return TritonParameter(struct.pack("<Bd", 8 << 3 | 1, value))
    raise InvalidError(
        f"{value!r} cannot be a scalar of dtype {dtype!r}: a bool is {', '.join(_BOOLS)}; "
        f"an int is {', '.join(_INTEGER_FIELDS)}; a float is fp32, fp64"
    )


def create_tma_descriptor_parameter(
    elem_type: int,
    swizzle: int,
    shape: Sequence[int],
    strides: Sequence[int],
    block_shape: Sequence[int],
    oob_fill: int,
) -> TritonParameter:
    """A descriptor of the call's next buffer for the TMA unit, with CUDA's numbers for formats."""
    nvidia = _message(
        1,
        _number(1, elem_type, "elem_type"),
        _number(2, swizzle, "swizzle"),
        _packed(3, shape, "a member of shape", "u64"),
        _packed(4, strides, "a member of strides", "u64"),
        _packed(5, block_shape, "a member of block_shape", "u32"),
        _number(6, oob_fill, "oob_fill"),
    )
    return TritonParameter(_message(9, nvidia))


class _AnyCall:
    _call: bytes

    def to_proto(self, name: str, metadata: bytes) -> bytes:
        """The call, not compressed."""
        return self._call + _text(3, metadata) + _text(4, name)


class TritonKernelCall(_AnyCall):
    """A kernel with its grid and its arguments."""

    def __init__(
        self,
        kernel: TritonKernel,
        grid_0: int,
        grid_1: int,
        grid_2: int,
        parameters: Sequence[TritonParameter],
    ) -> None:
        grid = [_number(2 + i, n, f"grid_{i}") for i, n in enumerate((grid_0, grid_1, grid_2))]
        self._call = _message(1, kernel._kernel, *grid, *(p._parameter for p in parameters))


class TritonAutotunedKernelCall(_AnyCall):
    """Several calls to choose among. An alias is an input's index, an output's, and a size."""

    def __init__(
        self,
        name: str,
        calls_and_descriptions: Sequence[tuple[TritonKernelCall, str]],
        input_output_aliases: Sequence[tuple[int, int, int]],
    ) -> None:
        configs = [_message(2, call._call, _text(2, text)) for call, text in calls_and_descriptions]
        aliases = [
            _message(
                3,
                _number(1, source, "an alias's input"),
                _number(2, result, "an alias's output"),
                _number(3, size, "an alias's size", "u64"),
            )
            for source, result, size in input_output_aliases
        ]
        self._call = _message(2, _text(1, name), *configs, *aliases)


def get_custom_call() -> object:
    """The legacy entry point, in a capsule."""
    return _native.xla_entry_points()[1]


def registrations() -> dict[str, dict[str, object]]:
    """The FFI handler's stages, in capsules, under tritune's target name. They serve CUDA, ROCM
    and the CPU alike."""
    return {_TARGET: dict.fromkeys(("instantiate", "execute"), _native.xla_entry_points()[0])}


def get_arch_details(device: int) -> str:
    """For example "sm_90" or "gfx942:sramecc+:xnack-"."""
    found = open_device(gpu_driver(), device)
    return f"{found.arch}:{found.features}" if found.features else found.arch


def get_compute_capability(device: int) -> int:
    """90 for 9.0. As in jaxlib, AMD's is the major and minor version: 94 for gfx942."""
    arch = open_device(gpu_driver(), device).arch
    if arch.startswith("gfx"):
        return 10 * int(arch[3:-2]) + int(arch[-2], 16)
    return int(arch.removeprefix("sm_"))


def get_serialized_metadata(opaque: bytes) -> bytes:
    """The metadata that a serialized call carries."""
    return Call.load(opaque).metadata
