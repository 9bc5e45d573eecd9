"""What the package does in the background, and waiting for it.

The library has the thread that tunes. Beside it, a few threads here run errands, such as compiling
one binary. Both leave news for a kernel, which applies them before its next launch.
"""

import atexit
import math
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Protocol

from .. import _native
from . import settings  # noqa: F401 (its exit handler is to run after this module's)
from .errors import InvalidError
from .output import log

_LOOK_SECONDS = 0.1  # Ctrl-C is seen between two looks
_CORES_FOR_A_THREAD = 4
_SECONDS_AT_EXIT = 2


class HasNews(Protocol):
    def _take_news(self) -> None: ...


class _Errands:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.queue: deque[Callable[[], object]] = deque()
        self.threads = 0
        self.has_ended = False
        self.with_news: weakref.WeakValueDictionary[int, HasNews] = weakref.WeakValueDictionary()


_errands = _Errands()


def _work(errands: _Errands) -> None:
    while True:
        with errands.changed:
            if not errands.queue or errands.has_ended:
                errands.threads -= 1
                errands.changed.notify_all()
                return
            errand = errands.queue.popleft()
        try:
            errand()
        except Exception:
            log.exception("work in the background failed")


def run_soon(errand: Callable[[], object], is_urgent: bool = False) -> None:
    with _errands.changed:
        (_errands.queue.appendleft if is_urgent else _errands.queue.append)(errand)
        most = max(1, _native.compile_limit() // _CORES_FOR_A_THREAD)
        if _errands.threads < most and not _errands.has_ended:
            threading.Thread(
                target=_work, args=(_errands,), name="tritune-errand", daemon=True
            ).start()
            _errands.threads += 1


def announce_news(kernel: HasNews) -> None:
    with _errands.changed:
        _errands.with_news[id(kernel)] = kernel


def has_ended() -> bool:
    """The interpreter is shutting down, so nothing more may be begun."""
    return _errands.has_ended


def _is_idle_within(seconds: float) -> bool:
    """A tuning ends by starting an errand, so the tunings come first."""
    if not _native.await_tunings(seconds):
        return False
    with _errands.changed:
        return _errands.changed.wait_for(lambda: not _errands.threads, seconds)


def wait(timeout: float | None = None) -> bool:
    """Waits until no tuning is under way in the background, and swaps the winners in. Tuning takes
    all of the GPU meanwhile. Returns False if `timeout` seconds have passed first."""
    if timeout is not None and not timeout >= 0:
        raise InvalidError(f"cannot wait for {timeout!r} seconds")
    end = time.monotonic() + (math.inf if timeout is None else timeout)
    while not (is_idle := _is_idle_within(min(max(end - time.monotonic(), 0), _LOOK_SECONDS))):
        if time.monotonic() >= end:
            break
    with _errands.changed:
        kernels = list(_errands.with_news.values())
        _errands.with_news.clear()
    for kernel in kernels:
        kernel._take_news()
    return is_idle


def _end() -> None:
    _errands.has_ended = True
    _native.stop_tunings()
    with _errands.changed:  # an errand may be in the driver, which is about to shut down
        _errands.changed.wait_for(lambda: not _errands.threads, _SECONDS_AT_EXIT)


def _forget_parent() -> None:
    global _errands
    _inherited.append(_errands)
    _errands = _Errands()


_inherited: list[_Errands] = []  # freeing an errand's objects in a fork could free device memory
atexit.register(_end)
os.register_at_fork(after_in_child=_forget_parent)
