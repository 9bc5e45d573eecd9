"""The processor time of a process and the programs that it runs. Unlike the time on the clock, it
hardly grows on a busy machine."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress

_TIME_FIELDS = slice(11, 15)
"""After the program's name: its own times, and those of the children that it has waited for."""


def own_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _members(group: int) -> Iterator[int]:
    """The leader comes first, so that a child that ends meanwhile is not counted twice."""
    yield group
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            if pid != group and os.getpgid(pid) == group:
                yield pid
        except OSError:
            continue


def group_seconds(group: int) -> float:
    """Of a process group. It is less than the truth where the system does not tell."""
    ticks = 0
    with suppress(OSError):
        for pid in _members(group):
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                ticks += sum(map(int, file.read(512).rpartition(b") ")[2].split()[_TIME_FIELDS]))
    return ticks / os.sysconf("SC_CLK_TCK")
