"""The processes that measure. Each holds one object, and runs its methods when asked.

A child imports its modules at once and then sleeps, so it can be started long before its turn.
"""

import faulthandler
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_SPIN = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(100_000))"


class Failure(Exception):
    """A child raised, crashed or ran out of time."""


class Child:
    """`kind` is a class in this package, as "module.Class". The method `__init__` makes it."""

    def __init__(self, kind: str, log: Path, env: Mapping[str, str]) -> None:
        self._log, self._closing = log, threading.Lock()
        ours, theirs = socket.socketpair()
        with theirs, log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, kind, str(theirs.fileno())],
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
            )
        self._link = Connection(ours.detach())

    @property
    def closed(self) -> bool:
        return self._link.closed

    def ask(self, method: str, seconds: float, /, **arguments: object) -> Any:
        try:
            self._link.send_bytes(json.dumps([method, arguments]).encode())
            if self._link.poll(seconds):
                result, trouble = json.loads(self._link.recv_bytes())
            else:
                self._process.send_signal(signal.SIGUSR1)  # it prints its stacks
                time.sleep(0.2)
                self.close()
                trouble = f"{method} ran for over {seconds:.0f} s"
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self.close()
            trouble = f"the process ended with {self._process.returncode} in {method}"
        if trouble:
            with suppress(FileNotFoundError):  # an interrupted benchmark has removed its files
                trouble = f"{self._log.read_text('utf-8', 'replace')[-3000:]}\n{trouble}"
            raise Failure(trouble.strip())
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with self._closing:
            self._link.close()


def environment(caches: Path, temporary: Path) -> dict[str, str]:
    """For a child that keeps all its caches in one folder."""
    return {
        "TRITUNE_CACHE_DIR": str(caches / "store"),
        "TRITON_CACHE_DIR": str(caches / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"),
        "CUDA_CACHE_PATH": str(caches / "cuda"),
        "TMPDIR": str(temporary),
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin
        "TRITUNE_WORKER_IDLE": "0",  # a worker's exit would fall into another's measurement
    }


def together(jobs: Iterable[Callable[[], object]]) -> None:
    pool = ThreadPoolExecutor(64)
    try:
        for future in [pool.submit(job) for job in jobs]:
            future.result()
    finally:
        pool.shutdown(wait=False)  # after Ctrl-C, closing the children ends the threads


@contextmanager
def busy(cores: int) -> Iterator[None]:
    """Keeps so many cores busy, with processes of ordinary priority."""
    command = [sys.executable, "-S", "-c", f"print(flush=True)\n{_SPIN}", str(os.getpid())]
    spinners = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(cores)]
    try:
        for spinner in spinners:
            assert spinner.stdout
            with spinner.stdout as started:
                started.readline()
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
        for spinner in spinners:
            spinner.wait()


def _serve(kind: str, descriptor: int) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    os.set_inheritable(descriptor, False)
    module, _, name = f"{__package__}.{kind}".rpartition(".")
    with suppress(ImportError):  # which comes again below, as an answer
        importlib.import_module(module)
    subject = None
    with Connection(descriptor) as link, suppress(EOFError):
        while True:
            method, arguments = json.loads(link.recv_bytes())
            try:
                if method == "__init__":
                    make = getattr(importlib.import_module(module), name)
                    subject, result = make(**arguments), None
                else:
                    result = getattr(subject, method)(**arguments)
                answer = json.dumps([result, None])
            except Exception:
                answer = json.dumps([None, traceback.format_exc()])
            link.send_bytes(answer.encode())


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
