"""A template that is a new interpreter, for a program so large that a fork would stop it for long.

A fork copies the page tables, at about 15 ms for each GiB, and so does each fork of that fork. A
new interpreter stops no thread, but takes half a second to import Triton, and has none of the
program's objects.
"""

import os
import sys
from pathlib import Path

from .. import _triton
from . import serving

LARGE_BYTES = 2 << 30

_START = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as fresh; fresh.main()"


def _is_large() -> bool:
    try:
        _, resident, of_files, *_ = map(int, Path("/proc/self/statm").read_bytes().split())
    except OSError:
        return False
    return (resident - of_files) * os.sysconf("SC_PAGE_SIZE") >= LARGE_BYTES


def is_better_than_fork(is_in_background: bool = False) -> bool:
    """Work in the background is not to stop the program at all. Where Python is embedded,
    `sys.executable` may be the program itself."""
    is_python = Path(sys.executable or "").name.startswith("python")
    return is_python and (is_in_background or _is_large())


def spawn(descriptor: int, directory: Path) -> int:
    """The new process leads a group of its own."""
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-c", _START, str(directory), *map(str, sys.path)],
        {name: value for name, value in os.environ.items() if name != "TRITUNE_PATCH"},
        file_actions=[(os.POSIX_SPAWN_DUP2, descriptor, serving.LINK), *quiet],
        setpgroup=0,
    )


def main() -> None:
    try:
        _triton.import_compiler()
        serving.run_template({}, serving.LINK, Path(sys.argv[1]))
    finally:
        os._exit(os.EX_OSERR)
