"""Makes threads that meet the same new key tune it once.

These locks come before all of the library's. A reference or a hook that launches another kernel
would take one out of that order, so a thread that is inside a tuning never waits for one: if the
lock is busy it goes on without it, which costs only duplicate work.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from .. import _native


class _Depth(threading.local):
    tunings = 0


_depth = _Depth()
_locks: weakref.WeakValueDictionary[object, threading.RLock] = weakref.WeakValueDictionary()
_locks_lock = threading.Lock()


@contextmanager
def one_thread(subject: object) -> Iterator[None]:
    """Holds the subject's lock around a tuning. Other subjects go on meanwhile."""
    with _locks_lock:
        lock = _locks.setdefault(subject, threading.RLock())
    # A Call's or a Batch's tuning takes none of these locks, and shows only as a callback.
    held = lock.acquire(blocking=not (_depth.tunings or _native.in_callback()))
    _depth.tunings += 1
    try:
        yield
    finally:
        _depth.tunings -= 1
        if held:
            lock.release()
