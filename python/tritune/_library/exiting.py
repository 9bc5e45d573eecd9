"""Stops daemon threads that tune at a safe place when the interpreter ends.

Python stops a daemon thread where it next asks for the interpreter. Up to Python 3.13 it does so by
unwinding the thread's stack, which aborts the process if the thread is inside PyTorch. So a thread
that has tuned gets a moment to reach the start or the end of a tuning, and waits there for ever.
That comes after every exit handler, since a handler may still join the thread.
"""

import atexit
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_SECONDS, _LOOK_SECONDS = 0.1, 0.001
_tuning_threads: set[int] = set()
_last_thread: int | None = None


def _stop_if_exiting() -> None:
    me = threading.get_ident()
    if _last_thread in (None, me):
        _tuning_threads.add(me)
        return
    _tuning_threads.discard(me)
    threading.Event().wait()


@contextmanager
def stops_at_exit() -> Iterator[None]:
    """For a library call that may tune. Its two ends are the safe places."""
    _stop_if_exiting()
    try:
        yield
    finally:
        _stop_if_exiting()


class _AfterExitHandlers:
    """`atexit` frees its handlers' arguments when the last handler has run."""

    def __del__(self) -> None:
        global _last_thread
        if threading.main_thread().is_alive():  # multiprocessing drops a new child's handlers
            return
        _last_thread = threading.get_ident()
        end = time.monotonic() + _MOST_SECONDS
        while time.monotonic() < end and any(
            each in _tuning_threads and each != _last_thread for each in sys._current_frames()
        ):
            time.sleep(_LOOK_SECONDS)


atexit.register(lambda _: None, _AfterExitHandlers())
