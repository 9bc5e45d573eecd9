"""Triton sources to binaries: from the store, or else as jobs whose results go to the store.

The library keeps in memory what a store does not take, so that too comes back from `store_get`. The
store is used on the thread that asks, since the library watches that thread's use of it to count
compiles and to put the code in a capture.
"""

import functools
import json
import os
import pickle
import threading
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from typing import Self

from .. import _native, _triton
from .._library.errors import Error, Status
from .._library.settings import Settings
from .._triton import Binary, Module, Source
from .scheduler import Group, Ticket


def _encode(binary: Binary) -> bytes:
    header = json.dumps([binary.metadata, binary.texts, binary.accesses])
    return zlib.compress(header.encode() + b"\0" + binary.image, 1)


def _decode(stored: bytes) -> Binary:
    header, _, image = zlib.decompress(stored).partition(b"\0")
    return Binary(image, *json.loads(header))


def _compile(source: Source | Module) -> bytes:
    return _encode(_triton.compile_here(source))


def _store_key(code_key: str) -> str:
    return f"triton-1:{code_key}"


def find_stored(settings: Settings, key: str) -> bytes | None:
    """None also where one of Triton's debugging knobs asks for the compiler to run."""
    try:
        return None if _triton.must_compile() else _native.store_get(settings.handle, key)
    except Error as error:
        if error.status != Status.NOT_FOUND:
            raise
    return None


class CompileClient:
    """One tuning's or one kernel's use of the service, for any number of threads at once.

    It takes any source at any time. Naming the `expected` ones lets a child compile several.
    """

    def __init__(self, settings: Settings, expected: Sequence[Source | Module] = ()) -> None:
        limit = int(settings["compile_threads"]) or len(os.sched_getaffinity(0))
        self._group = Group(limit, float(settings["compile_timeout"]))
        self._settings, self._expected = settings, expected
        self._lock, self._prepared = threading.Lock(), False

    def _prepare(self, target: _triton.Target) -> None:
        """Is left to the first miss, so that a start from the store does none of it."""
        with self._lock:
            if not self._prepared:
                with suppress(Exception):  # a child meets the same, and there it gets a status
                    self._group.prepare(functools.partial(_triton.prepare_compiler, target))
                jobs = {each.code_key: functools.partial(_compile, each) for each in self._expected}
                self._group.expect(jobs)
                self._prepared = True

    def _find_or_start(self, source: Source | Module) -> Binary | Ticket:
        # The ticket comes first, and goes only after the store has the code. So a compile that
        # ends meanwhile is found in one of the two.
        ticket = self._group.reserve(source.code_key, functools.partial(_compile, source))
        if stored := find_stored(self._settings, _store_key(source.code_key)):
            self._group.release(ticket)
            return _decode(stored)
        self._prepare(source.target)
        self._group.start(ticket)
        return ticket

    def _collect(self, ticket: Ticket) -> Binary:
        try:
            status, payload, message, _ = ticket.result()
            if status:
                raise Error(message, status) from (pickle.loads(payload) if payload else None)
            _native.store_put(self._settings.handle, _store_key(ticket.job.key), payload)
        finally:
            self._group.release(ticket)
        return _decode(payload)

    def binary(self, source: Source | Module) -> Binary:
        """An exception in the compiler becomes an Error's `__cause__`, if it pickles."""
        found = self._find_or_start(source)
        return found if isinstance(found, Binary) else self._collect(found)

    def binaries(self, sources: Sequence[Source | Module]) -> Iterator[tuple[int, Binary | Error]]:
        """Compiles all at once, and gives each one's index and result as it comes."""
        tickets: dict[Ticket, int] = {}
        # People list configs from small to large, and the large ones take longest.
        for index in reversed(range(len(sources))):
            found = self._find_or_start(sources[index])
            if isinstance(found, Binary):
                yield index, found
            else:
                tickets[found] = index
        for ticket in as_completed(tickets):
            assert isinstance(ticket, Ticket)
            try:
                yield tickets[ticket], self._collect(ticket)
            except Error as error:
                yield tickets[ticket], error

    def cancel(self) -> None:
        """Makes this client's compiles under way fail at once, and no other's."""
        self._group.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._group.close()
