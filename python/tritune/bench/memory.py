"""The peak growth of the memory in use, on the device and in this process."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import torch

from .results import Data


def _memory_in_use() -> tuple[int, int]:
    free, total = torch.cuda.mem_get_info()
    resident = int(Path("/proc/self/statm").read_text().split()[1])
    return total - free, resident * os.sysconf("SC_PAGE_SIZE")


@contextmanager
def watch_memory() -> Iterator[Data]:
    """Afterwards the dict has the most that was in use, over what was at the start."""
    before, done, growth = _memory_in_use(), threading.Event(), dict[str, int]()

    def watch() -> list[tuple[int, int]]:
        seen = [_memory_in_use()]
        while not done.wait(0.001):
            seen.append(_memory_in_use())
        return seen

    with ThreadPoolExecutor(1) as pool:
        watched = pool.submit(watch)
        try:
            yield growth
        finally:
            done.set()
    for i, name in enumerate(("device bytes", "host bytes")):
        growth[name] = max(each[i] for each in watched.result()) - before[i]
