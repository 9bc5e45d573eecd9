"""Kernels: code that takes its grid and arguments at each launch."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from .. import _native
from .arrays import Arrays
from .devices import Device
from .errors import InvalidError
from .settings import Settings, Value

File = str | os.PathLike[str]

ACCESSES = ("unknown", "read", "write", "read_write")
_COOPERATIVE, _DEPENDENT = 1, 2


class Descriptor(NamedTuple):
    """A tensor for the TMA unit, row-major and in elements, with CUDA's numbers for its format."""

    element: int
    swizzle: int
    oob_fill: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block: tuple[int, ...]
    base: Any = 0
    """The array, in a kernel's launch. A call takes it from its next array."""


class Param(NamedTuple):
    """A kernel's parameter. Its type is "pointer", "descriptor", or a scalar's, such as "i32"."""

    type: str
    name: str | None = None
    access: str = "unknown"
    divisibility: int = 0
    layout: Descriptor | None = None


def read_descriptor(native: Any) -> Descriptor:
    element, swizzle, oob_fill, axes = native
    shape, strides, block = (tuple(axis[i] for axis in axes) for i in range(3))
    return Descriptor(element, swizzle, oob_fill, shape, strides, block)


def native_descriptor(value: Descriptor, address: int = 0) -> Descriptor:
    if not isinstance(value, Descriptor):
        raise TypeError(f"a descriptor parameter takes a tritune.Descriptor, not {value!r}")
    return Descriptor(*value[:3], *map(tuple, value[3:6]), address)  # type: ignore[call-arg]


def read_file(file: File | bytes) -> bytes:
    return file if isinstance(file, bytes) else Path(file).read_bytes()


def _native_param(param: Param | str) -> tuple[object, ...]:
    kind, name, access, divisibility, layout = Param(param) if isinstance(param, str) else param
    if access not in ACCESSES:
        raise InvalidError(f"a parameter's access is one of {ACCESSES}, not {access!r}")
    return kind, name, ACCESSES.index(access), divisibility, layout and native_descriptor(layout)


class Kernel:
    """PTX or a cubin for the "cuda" driver, an hsaco for "hip", or a C function for "host"."""

    name: str
    driver: str
    params: tuple[Param, ...]
    source: str | None
    image: bytes | None
    image_arch: str
    num_warps: int
    num_ctas: int
    shared_bytes: int
    scratch_bytes: int
    scratch_align: int
    cooperative: bool
    dependent: bool
    compute_capability: int
    registers: int
    spill_bytes: int
    metadata: str | None

    def __init__(
        self,
        name: str,
        params: Sequence[Param | str],
        *,
        driver: str,
        source: str | None = None,
        image: bytes | None = None,
        num_warps: int = 0,
        num_ctas: int = 1,
        shared_bytes: int = 0,
        scratch_bytes: int = 0,
        scratch_align: int = 0,
        cooperative: bool = False,
        dependent: bool = False,
        compute_capability: int = 0,
        metadata: str | None = None,
    ) -> None:
        handle = _native.kernel_create(
            driver=driver,
            name=name,
            source=source,
            image=image,
            params=[_native_param(param) for param in params],
            num_warps=num_warps,
            num_ctas=num_ctas,
            shared_bytes=shared_bytes,
            scratch_bytes=scratch_bytes,
            scratch_align=scratch_align,
            options=_COOPERATIVE * cooperative | _DEPENDENT * dependent,
            compute_capability=compute_capability,
            metadata=metadata,
        )
        self._adopt(handle)

    def _adopt(self, handle: object) -> Self:
        self._handle = handle
        self._launchers: dict[int, object] = {}
        spec = _native.kernel_describe(handle)
        options = spec.pop("options")
        spec["params"] = tuple(
            Param(kind, name, ACCESSES[access], divisibility, layout and read_descriptor(layout))
            for kind, name, access, divisibility, layout in spec["params"]
        )
        self.cooperative, self.dependent = bool(options & _COOPERATIVE), bool(options & _DEPENDENT)
        vars(self).update(spec)
        return self

    @classmethod
    def _wrap(cls, handle: object) -> Self:
        return cls.__new__(cls)._adopt(handle)

    @classmethod
    def load(cls, file: File | bytes) -> Self:
        """Reads a kernel file, or its bytes."""
        return cls._wrap(_native.kernel_load(read_file(file)))

    def to_bytes(self) -> bytes:
        """The bytes of a kernel file, which `Kernel.load` reads."""
        return _native.kernel_save(self._handle)

    def _bind(self, device: Device, settings: dict[str, Value]) -> object:
        if device.index not in self._launchers:
            launcher = _native.kernel_bind(self._handle, Settings(settings).handle, device.stream)
            self._launchers[device.index] = launcher
        return self._launchers[device.index]

    def _check_count(self, args: Sequence[object]) -> None:
        if len(args) != len(self.params):
            raise TypeError(f"{self.name} takes {len(self.params)} arguments, not {len(args)}")

    def launch(
        self, grid: Sequence[int], *args: Any, stream: int | None = None, **settings: Value
    ) -> None:
        """Launches with an array for each pointer. The settings apply if it has to be compiled."""
        self._check_count(args)
        values = [(param.type, arg) for param, arg in zip(self.params, args, strict=True)]
        places = [i for i, (kind, _) in enumerate(values) if kind in ("pointer", "descriptor")]
        memory = [args[i].base if isinstance(args[i], Descriptor) else args[i] for i in places]
        arrays = Arrays(self.driver, memory, stream)
        for i, buffer in zip(places, arrays.buffers, strict=True):
            kind, address = values[i][0], buffer.address
            values[i] = kind, address if kind == "pointer" else native_descriptor(args[i], address)
        launcher = self._bind(arrays.device, settings)
        with arrays.on_their_device():
            _native.launcher_launch(launcher, arrays.stream, grid, values)

    def __repr__(self) -> str:
        return f"<{self.driver} kernel {self.name}({', '.join(p.type for p in self.params)})>"
