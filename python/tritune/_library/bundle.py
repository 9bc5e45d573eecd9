"""Bundles: tuned kernels for ranges of sizes, which take only their arguments."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from .. import _native
from .arrays import Arrays, Buffer, is_dense
from .errors import Error, InvalidError, Status
from .kernel import ACCESSES, File, Kernel, Param, read_file


class BundleParam(NamedTuple):
    """A tritune_bundle_param."""

    name: str
    type: str
    element: str = "bytes"
    access: str = "unknown"


class Row(NamedTuple):
    """A tritune_row."""

    name: str
    params: Sequence[BundleParam]
    guards: str
    grid: str
    kernel: Kernel
    args: str
    max_programs: int = 0
    device: str = ""
    description: str = ""


def save_rows(rows: Sequence[Row]) -> bytes:
    handle = _native.bundle_create()
    for row in rows:
        params = [(*param[:3], ACCESSES.index(param.access)) for param in row.params]
        _native.bundle_add(handle, (row.name, params, *row[2:4], row.kernel._handle, *row[5:]))
    return _native.bundle_save(handle)


def _memory_of(array: Any, buffer: Buffer) -> tuple[int, int]:
    if not is_dense(buffer):
        raise InvalidError("the workspace must be a contiguous array")
    return buffer.address, array.nbytes


class Bundle:
    """A bundle that has been loaded. Keep it while a graph that captured it may run."""

    driver: str
    kernels: dict[str, tuple[Param, ...]]
    """Each kernel's parameters, by its name."""
    workspace_bytes: int
    """The size of a workspace that serves every launch; 0 if none needs one."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._bound: dict[int, object] = {}
        described = _native.bundle_describe(_native.bundle_load(data))
        self.driver, self.workspace_bytes, kernels = described
        self._elements = {name: [param[2] for param in params] for name, params in kernels}
        self.kernels = {
            name: tuple(Param(kind, own, ACCESSES[access]) for own, kind, _, access in params)
            for name, params in kernels
        }

    @classmethod
    def load(cls, file: File | bytes) -> Self:
        """Reads a bundle's file, or its bytes."""
        return cls(read_file(file))

    def _bind(self, arrays: Arrays) -> object:
        device = arrays.device
        if device.index not in self._bound:
            handle = _native.bundle_load(self._data)
            _native.bundle_bind(handle, device.stream)
            self._bound.setdefault(device.index, handle)
        return self._bound[device.index]

    def launch(
        self, name: str, /, *args: Any, stream: int | None = None, workspace: Any = None
    ) -> None:
        """Launches a kernel, with an array for each pointer. `workspace` is an array too."""
        if name not in self.kernels:
            message = f"the bundle has no kernel {name!r}; it has {', '.join(self.kernels)}"
            raise Error(message, Status.NOT_FOUND)
        params = self.kernels[name]
        if len(args) != len(params):
            wanted = ", ".join(str(param.name) for param in params)
            raise TypeError(f"{name} takes {len(params)} arguments ({wanted}), not {len(args)}")
        values = [(param.type, arg) for param, arg in zip(params, args, strict=True)]
        places = [i for i, param in enumerate(params) if param.type == "pointer"]
        has_workspace = workspace is not None
        arrays = Arrays(
            self.driver, [args[i] for i in places] + [workspace] * has_workspace, stream
        )
        for i, buffer in zip(places, arrays.buffers, strict=False):
            element = self._elements[name][i]
            if element not in (buffer.type, "bytes"):
                raise InvalidError(
                    f"{name}: {params[i].name} is an array of {buffer.type}, not of {element}"
                )
            values[i] = "pointer", buffer.address
        memory = _memory_of(workspace, arrays.buffers[-1]) if has_workspace else (0, 0)
        with arrays.on_their_device():
            handle = self._bind(arrays)
            _native.bundle_launch(handle, name, arrays.stream, has_workspace, memory, values)

    def __repr__(self) -> str:
        return f"<{self.driver} bundle of {', '.join(self.kernels)}>"
