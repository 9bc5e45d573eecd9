"""Triton sources to kernels, from the store or else from child processes. Needs no framework."""

import functools
import json
import zlib
from collections.abc import Sequence
from typing import Self

from . import _native, _triton
from ._children import Pool
from ._errors import Error, Status
from ._settings import Settings
from ._triton import Binary, Module, Source


def _encode(binary: Binary) -> bytes:
    header = json.dumps([binary.metadata, binary.texts, binary.accesses])
    return zlib.compress(header.encode() + b"\0" + binary.image, 1)


def _decode(stored: bytes) -> Binary:
    header, _, image = zlib.decompress(stored).partition(b"\0")
    return Binary(image, *json.loads(header))


def _job(source: Source | Module) -> bytes:
    return _encode(_triton.compile_here(source))


class Compiler:
    """Compiles any of its sources on demand, for any number of threads at once."""

    def __init__(self, sources: Sequence[Source | Module], settings: Settings) -> None:
        self._sources, self._settings = sources, settings
        self._pool = Pool(
            [functools.partial(_job, source) for source in sources],
            float(settings["compile_timeout"]),
            functools.partial(_triton.prepare_compiler, sources[0].target),
        )
        self.interrupt = self._pool.interrupt
        self.close = self._pool.close

    def binary(self, index: int) -> Binary:
        key = f"triton-1:{self._sources[index].code_key}"
        if not _triton.must_compile():
            try:
                return _decode(_native.store_get(self._settings.handle, key))
            except Error as error:
                if error.status != Status.NOT_FOUND:
                    raise
        compiled = self._pool.run(index)
        _native.store_put(self._settings.handle, key, compiled)
        return _decode(compiled)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
