"""Compiles a call's configs, and cuts those that take far longer than the others.

Nothing has run when JAX lowers a function, so there are no leaders to go by. The limit rests on all
the compiles that have ended, and is much looser than the library's.
"""

import math
import statistics
from collections.abc import Generator, Iterator, Sequence

import jax

from .. import _native
from .._compile_service import CompileClient, find_stored
from .._library.errors import Error, Status
from .._library.settings import Settings
from .._triton import Binary, Module, Source
from . import _private
from ._ahead import ahead

_LEAST_SECONDS = 5.0
_LIMIT_OVER_MEDIAN = 8
_LIMIT_OVER_STANDING_CUT = 1.5
_LEAST_BINARIES, _ENOUGH_BINARIES = 2, 8


class CutError(Error):
    def __init__(self, seconds: float) -> None:
        message = f"it compiled for {seconds:.1f} s, far longer than the others"
        super().__init__(f"{message}; effort=exhaustive waits for it", Status.TIMED_OUT)


def is_on(settings: Settings) -> bool:
    """A cut depends on the machine. The processes of one job must all lower the same program, and
    so must those that share JAX's compilation cache."""
    has_cache = jax.config.jax_enable_compilation_cache and jax.config.jax_compilation_cache_dir
    is_alone = (_private.distributed_state()[2] or 1) == 1
    return settings["effort"] != "exhaustive" and is_alone and not has_cache


def _key(source: Source | Module) -> str:
    """For the seconds at which it was cut."""
    return f"triton-cut-1:{source.code_key}"


class _Limit:
    def __init__(self, count: int) -> None:
        self._binaries = 0
        self._needed = min(max(_LEAST_BINARIES, count / 2), _ENOUGH_BINARIES)
        self._seconds: list[float] = []

    def count(self, seconds: float) -> None:
        """A binary from the store took none."""
        self._binaries += 1
        self._seconds += [seconds] * (seconds > 0)

    def for_new(self) -> float:
        return self.for_cut() if len(self._seconds) >= self._needed else math.inf

    def for_cut(self) -> float:
        """For code that has been cut before, which needs no new evidence."""
        median = statistics.median(self._seconds or [0])
        limit = max(_LEAST_SECONDS, _LIMIT_OVER_MEDIAN * median)
        return limit if self._binaries >= self._needed else math.inf


def binaries(
    sources: Sequence[Source | Module], settings: Settings
) -> Generator[tuple[int, Binary | Error], None, None]:
    """Each source's index and result, as it comes."""
    cuts, limit = is_on(settings), _Limit(len(sources))

    def stored_cut(source: Source | Module) -> float:
        return float(find_stored(settings, _key(source)) or 0) if cuts else 0

    def compile_all(indices: list[int]) -> Iterator[tuple[int, Binary | Error]]:
        chosen = [sources[index] for index in indices]
        for at, made, seconds in client.binaries(chosen, limit.for_new if cuts else None):
            if isinstance(made, Binary):
                limit.count(seconds)
            elif made.status == Status.CANCELLED:
                _native.store_put(settings.handle, _key(chosen[at]), str(seconds).encode())
                made = CutError(seconds)
            ahead.let_go(chosen[at])
            yield indices[at], made

    cut_at = list(map(stored_cut, sources))
    with CompileClient(settings, sources) as client, ahead.running(settings, stored_cut):
        yield from compile_all([index for index, seconds in enumerate(cut_at) if not seconds])
        doubted = []
        for index, seconds in enumerate(cut_at):
            if seconds and _LIMIT_OVER_STANDING_CUT * seconds < limit.for_cut():
                doubted.append(index)
            elif seconds:
                yield index, client.find(sources[index]) or CutError(seconds)
        yield from compile_all(doubted)
