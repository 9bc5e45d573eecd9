"""The library's log lines and progress, as Python logging and a line on the terminal."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .report import printable

log = logging.getLogger("tritune")

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)
_QUIET_SECONDS = 1.5
_ERASE = "\r\x1b[K"


class _Line(threading.local):
    due = float("inf")
    shown = False
    phase = ""

    def erase(self) -> None:
        if self.shown:
            print(_ERASE, end="", file=sys.stderr, flush=True)
            self.shown = False


_line = _Line()


def on_log(level: int, message: str) -> None:
    if log.isEnabledFor(_LEVELS[level]):
        _line.erase()
        log.log(_LEVELS[level], "%s", message)


def on_progress(
    name: str, phase: str, done: int, total: int, solved: int, problems: int, best_us: float = 0
) -> None:
    now, _line.phase = time.monotonic(), phase
    if now < _line.due or not (sys.stderr and sys.stderr.isatty()):
        return
    _line.due = now + 0.1
    batch = f"[{solved}/{problems}] " if problems > 1 else ""
    text = f"tritune: {batch}{printable(name)}: {phase} {done}/{total}"
    text += f", best {best_us:.1f} us" if best_us else ""
    columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    _line.shown = True  # first, since Ctrl-C may come as soon as the line is out
    print(_ERASE + text[: columns - 1], end="", file=sys.stderr, flush=True)


def current_phase() -> str:
    """The last that a tuning on this thread has reported."""
    return _line.phase


@contextmanager
def progress() -> Iterator[None]:
    """Lets a tuning on this thread show its progress, once it has taken a while."""
    outer, _line.due = _line.due, time.monotonic() + _QUIET_SECONDS
    try:
        yield
    finally:
        _line.due = outer
        _line.erase()
