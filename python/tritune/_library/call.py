"""Calls: candidates with their grids and scalars fixed, which take only arrays."""

import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Self

from .. import _native
from .arrays import Arrays, Buffer
from .errors import Error, InvalidError
from .exiting import stops_at_exit
from .kernel import File, Kernel, native_descriptor, read_descriptor, read_file
from .output import progress
from .report import Report, parse_report
from .settings import Settings, Value

_FORMATS = ("call", "proto", "state")
_STRUCT_CODES = dict(
    zip(
        ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64"],
        "?bBhHiIqQefd",
        strict=True,
    ),
    pointer="Q",
)


class Candidate(NamedTuple):
    """One config of a call, with an argument for each of its kernel's parameters.

    A pointer's argument is None, or the number of bytes to clear before each launch; the memory
    itself is the call's next array.
    """

    kernel: Kernel
    grid: Sequence[int]
    args: Sequence[Any]
    description: str = ""


def _native_config(candidate: Candidate) -> tuple[object, ...]:
    kernel, grid, args, description = candidate
    kernel._check_count(args)
    values = []
    for param, arg in zip(kernel.params, args, strict=True):
        value = native_descriptor(arg) if param.type == "descriptor" else arg
        values.append((param.type, 0 if param.type == "pointer" and arg is None else value))
    return description, kernel._handle, grid, values, None, 0


def _read_arg(kind: str, native: Any) -> Any:
    if kind == "descriptor":
        return read_descriptor(native)
    if kind == "bf16":
        return struct.unpack("<f", b"\0\0" + native[:2])[0]
    value = struct.unpack_from("<" + _STRUCT_CODES[kind], native)[0]
    return None if kind == "pointer" and not value else value


def tune_call(
    handle: object, stream: int, buffers: list[Buffer], may_be_interim: bool = False
) -> Report:
    lines: list[str] = []
    try:
        with stops_at_exit(), progress():
            _native.call_tune(handle, stream, buffers, lines, may_be_interim)
    except Error as error:
        error.report = parse_report(lines[0]) if lines else None
        raise
    return parse_report(lines[0])


class Call:
    """A tuning problem. Its first use on a device chooses the winner, which it then keeps.

    `reference(stream, *arrays)` computes the right answer in the copies that it is given, by work
    on the stream. `key` stands for the scalars, grids and shapes in the store. `matmul` is a
    formula such as "2 = 0 @ 1", which brings in cuBLASLt. The other keywords are settings.
    """

    name: str
    driver: str
    metadata: bytes
    candidates: tuple[Candidate, ...]
    matmul: str | None

    def __init__(
        self,
        name: str,
        candidates: Sequence[Candidate],
        *,
        key: str | None = None,
        metadata: bytes = b"",
        reference: Callable[..., object] | None = None,
        matmul: str | None = None,
        **settings: Value,
    ) -> None:
        if not candidates:
            raise InvalidError(f"the call {name!r} needs a candidate")
        handle = _native.call_create(candidates[0].kernel.driver, name, key, metadata)
        for candidate in candidates:
            _native.call_add(handle, _native_config(candidate))
        if matmul is not None:
            _native.call_add_matmul(handle, matmul)
        self._adopt(handle, reference, Settings(settings))

    @classmethod
    def load(
        cls,
        file: File | bytes,
        *,
        reference: Callable[..., object] | None = None,
        matmul: str | None = None,
        **settings: Value,
    ) -> Self:
        """Reads a file, or its bytes, in any of jaxlib's formats or tritune's container."""
        handle = _native.call_load(read_file(file))
        if matmul is not None:
            _native.call_add_matmul(handle, matmul)
        return cls.__new__(cls)._adopt(handle, reference, Settings(settings))

    def _adopt(
        self, handle: object, reference: Callable[..., object] | None, settings: Settings
    ) -> Self:
        self._handle, self._reference, self._settings = handle, reference, settings
        self._using = using = threading.local()
        _native.call_configure(handle, settings.handle)
        if reference:
            self._on_reference = lambda stream, at: reference(stream, *using.arrays.moved(at))
            _native.call_set_reference(handle, self._on_reference)
        self.driver, self.name, self.metadata, configs = _native.call_describe(handle)
        self.matmul = _native.call_matmul(handle)
        candidates = []
        for description, kernel_handle, grid, args in configs:
            kernel = Kernel._wrap(kernel_handle)
            values = tuple(_read_arg(p.type, a) for p, a in zip(kernel.params, args, strict=True))
            candidates.append(Candidate(kernel, grid, values, description or ""))
        self.candidates = tuple(candidates)
        return self

    def _derive(self, handle: object, reference: Callable[..., object] | None) -> Self:
        return type(self).__new__(type(self))._adopt(handle, reference, self._settings)

    def to_bytes(self, format: Literal["call", "proto", "state"] = "call") -> bytes:
        """The call compressed, not compressed, or as jaxlib's ahead-of-time state."""
        if format not in _FORMATS:
            raise InvalidError(f"the format is one of {_FORMATS}, not {format!r}")
        return _native.call_save(self._handle, _FORMATS.index(format))

    def compile(self, arch: str | None = None) -> Self:
        """A copy with images inside, for `arch` ("sm_90") or each kernel's own target."""
        with progress():
            return self._derive(_native.call_compile(self._handle, arch), self._reference)

    @contextmanager
    def _use(self, arrays: Arrays) -> Iterator[Arrays]:
        self._using.arrays = arrays
        try:
            with arrays.on_their_device():
                yield arrays
        finally:
            self._using.arrays = None

    def tune(self, *arrays: Any, stream: int | None = None) -> Report:
        """Chooses the winner, unless that is done, and leaves the arrays as they were."""
        with self._use(Arrays(self.driver, arrays, stream)) as ready:
            return tune_call(self._handle, ready.stream, ready.buffers)

    def launch(self, *arrays: Any, stream: int | None = None) -> None:
        """Launches the winner. The arrays end as if it had run exactly once."""
        with self._use(Arrays(self.driver, arrays, stream)) as ready, stops_at_exit(), progress():
            _native.call_launch(self._handle, ready.stream, ready.buffers)

    def winner(self, *, stream: int | None = None) -> Self:
        """The chosen candidate as a call of its own, with its image inside."""
        return self._derive(_native.call_winner(self._handle, stream or 0), None)

    def __repr__(self) -> str:
        return f"<{self.driver} call {self.name!r} with {len(self.candidates)} candidates>"
