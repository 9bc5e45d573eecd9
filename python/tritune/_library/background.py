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
from .turns import await_calm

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
        """Those that are running an errand."""
        self.is_handed_out = False
        """Whether the thread that empties the queue has been started."""
        self.waiters = 0
        self.has_ended = False
        self.with_news: weakref.WeakValueDictionary[int, HasNews] = weakref.WeakValueDictionary()


_errands = _Errands()


def _most_threads() -> int:
    return max(1, _native.compile_limit() // _CORES_FOR_A_THREAD)


def _work(errands: _Errands, errand: Callable[[], object]) -> None:
    try:
        errand()
    except Exception:
        log.exception("work in the background failed")
    finally:
        with errands.changed:
            errands.threads -= 1
            errands.changed.notify_all()


def _start_thread(target: Callable[..., None], *args: object) -> None:
    threading.Thread(
        target=target, args=(_errands, *args), name="tritune-errand", daemon=True
    ).start()


def run_now(errand: Callable[[], object]) -> None:
    """For what a launch is about to wait for. It gets a thread, however many there are."""
    with _errands.changed:
        if not _errands.has_ended:
            _start_thread(_work, errand)
            _errands.threads += 1


def _hand_out_one(errands: _Errands) -> None:
    with errands.changed:
        errands.changed.wait_for(lambda: errands.queue and errands.threads < _most_threads())
    await_calm()
    with errands.changed:
        if errands.has_ended or not errands.queue:
            return
        errand = errands.queue.popleft()
        errands.threads += 1
    try:
        _start_thread(_work, errand)
    except RuntimeError:  # the process may have no more threads
        _work(errands, errand)


def _hand_out(errands: _Errands) -> None:
    """Gives the queued errands their threads. Starting one takes longer than a launch may."""
    while not errands.has_ended:
        _hand_out_one(errands)


def run_soon(errand: Callable[[], object], is_urgent: bool = False) -> None:
    with _errands.changed:
        if _errands.has_ended:
            return
        if not _errands.is_handed_out:
            _start_thread(_hand_out)
            _errands.is_handed_out = True
        (_errands.queue.appendleft if is_urgent else _errands.queue.append)(errand)
        _errands.changed.notify_all()


def announce_news(kernel: HasNews) -> None:
    with _errands.changed:
        _errands.with_news[id(kernel)] = kernel


def has_ended() -> bool:
    """The interpreter is shutting down, so nothing more may be begun."""
    return _errands.has_ended


def is_awaited() -> bool:
    """A thread is in `wait`, so the work need not give way to the program."""
    return bool(_errands.waiters)


def _is_idle_within(seconds: float) -> bool:
    """A tuning ends by starting an errand, so the tunings come first."""
    if not _native.await_tunings(seconds):
        return False
    with _errands.changed:
        return _errands.changed.wait_for(lambda: not (_errands.threads or _errands.queue), seconds)


def wait(timeout: float | None = None) -> bool:
    """Waits until no tuning is under way in the background, and swaps the winners in. Tuning takes
    all of the GPU meanwhile. Returns False if `timeout` seconds have passed first."""
    if timeout is not None and not timeout >= 0:
        raise InvalidError(f"cannot wait for {timeout!r} seconds")
    end = time.monotonic() + (math.inf if timeout is None else timeout)
    with _errands.changed:
        _errands.waiters += timeout != 0
    try:
        while not (is_idle := _is_idle_within(min(max(end - time.monotonic(), 0), _LOOK_SECONDS))):
            if time.monotonic() >= end:
                break
    finally:
        with _errands.changed:
            _errands.waiters -= timeout != 0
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
        _errands.queue.clear()
        _errands.changed.wait_for(lambda: not _errands.threads, _SECONDS_AT_EXIT)


def _forget_parent() -> None:
    global _errands
    _inherited.append(_errands)
    _errands = _Errands()


_inherited: list[_Errands] = []  # freeing an errand's objects in a fork could free device memory
atexit.register(_end)
os.register_at_fork(after_in_child=_forget_parent)
