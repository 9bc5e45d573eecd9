"""Shares the cores among the jobs of several processes. A slot is a file that one thread locks."""

import fcntl
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from pathlib import Path


def run_in_slots(
    jobs: Iterable[Callable[[], object]], folder: Path, count: int, seconds: float | None = None
) -> None:
    """Starts the jobs in order, each on one of `count` slots, and raises the first one's error.
    A slot is kept until no job waits. After `seconds` it starts no more, and waits for none."""
    queue = deque((job, Future[object]()) for job in jobs)
    futures = [future for _, future in queue]

    def work(slot: int) -> None:
        with slots[slot]:
            fcntl.flock(slots[slot], fcntl.LOCK_EX)
            while True:
                try:
                    job, future = queue.popleft()
                except IndexError:
                    break
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
            fcntl.flock(slots[slot], fcntl.LOCK_UN)  # a forked process may have the file open too

    slots = [(folder / f"slot{slot}").open("w") for slot in range(count)]
    for slot in range(count):
        # It may still be waiting for its slot when the others have done all the jobs.
        threading.Thread(target=work, args=(slot,), daemon=True).start()
    done = wait(futures, seconds).done
    queue.clear()
    for future in futures:
        if future in done:
            future.result()
