"""The forked processes that run jobs, so that these use every core and a crash costs one job.

A fork needs no pickling and no importable main module, so it serves closures, scripts with no main
guard and notebooks alike. A child knows the jobs that existed when it was forked, runs several of
them in turn, and never returns to its parent's code, which may hold CUDA or JAX state.

A lock that another thread held at the fork stays held in the child for good. It may be Triton's, an
import's, or the interpreter's own, which Python 3.11 takes before any of the child's code runs. So
a child that is seen waiting for a lock is replaced. Its patience is the time between two looks.
"""

import faulthandler
import fcntl
import gc
import io
import logging
import os
import pickle
import resource
import shutil
import signal
import socket
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from . import failures
from .failures import FAULTS, Answer

Work = Callable[[], bytes]

_CHANNEL = 3
_MESSAGE_LIMIT = 2000
_WAIT_SECONDS = 0.1

# A child holds on to its parent's streams, which would write their buffers again if freed.
_inherited: list[object] = []


def _detach(channel: int, directory: Path) -> None:
    """Drops what the child inherited: descriptors, signal handlers, hooks and garbage."""
    gc.freeze()  # collecting the parent's garbage could free device memory
    gc.enable()
    os.setpgid(0, 0)
    sys.settrace(None)
    sys.setprofile(None)
    logging.disable()
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.set_wakeup_fd(-1)
    for number in (*FAULTS, signal.SIGIO, signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.set_inheritable(os.dup2(channel, _CHANNEL), False)
    os.closerange(_CHANNEL + 1, os.sysconf("SC_OPEN_MAX"))
    for target, path in enumerate((Path(os.devnull), directory / "stdout", directory / "stderr")):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), target)
    os.closerange(_CHANNEL + 1, os.sysconf("SC_OPEN_MAX"))
    _inherited.extend((sys.stdout, sys.stderr))
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(target, "w"), "utf-8", "replace", write_through=True)
        for target in (1, 2)
    )
    tempfile.tempdir = os.environ["TMPDIR"] = str(directory)


def _attempt(work: Work) -> Answer:
    try:
        return Answer(None, work())
    except BaseException as error:
        return failures.of_exception(error)


def _serve(jobs: Mapping[str, Work], channel: int, directory: Path) -> NoReturn:
    try:
        _detach(channel, directory)
        with socket.socket(fileno=_CHANNEL) as link, link.makefile("rwb") as parent:
            link.settimeout(None)
            fcntl.fcntl(_CHANNEL, fcntl.F_SETOWN, -os.getpid())
            while True:
                work = jobs[pickle.load(parent)]
                # The parent is silent during a job, so only its death raises SIGIO, which ends
                # this process and the compiler's own children.
                fcntl.fcntl(_CHANNEL, fcntl.F_SETFL, os.O_ASYNC)
                answer = _attempt(work)
                fcntl.fcntl(_CHANNEL, fcntl.F_SETFL, 0)
                parent.write(pickle.dumps(answer))
                parent.flush()
    except EOFError:
        shutil.rmtree(directory, ignore_errors=True)
    finally:
        os._exit(os.EX_OSERR)


class DeadlockError(Exception):
    """The child waits for a lock."""


class Allowance:
    """A job's time. Only what is spent in waiting for a child counts, and each wait for no longer
    than it was meant to last, so a process that is suspended loses at most one wait."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds


class Child:
    """One thread at a time may make one, and one may use it. Any thread may kill it."""

    def __init__(self, jobs: Mapping[str, Work]) -> None:
        self.keys = frozenset(jobs)
        self._ended = False
        self._exit_code: int | None = None
        self._directory = Path(tempfile.mkdtemp(prefix="tritune-"))
        try:
            for name in ("stdout", "stderr"):
                (self._directory / name).touch()
            self._socket, theirs = socket.socketpair()
        except OSError:
            self._remove_files()
            raise
        collects = gc.isenabled()
        gc.disable()
        try:
            # Python and JAX warn of forks beside threads, for the deadlock that `ask` finds.
            with theirs, warnings.catch_warnings(action="ignore"):
                self._pid = os.fork()
                if self._pid == 0:
                    _serve(jobs, theirs.fileno(), self._directory)
        except BaseException:
            self._release()
            raise
        finally:
            if collects:
                gc.enable()

    def _waits_for_lock(self) -> bool:
        """Whether all its threads do. A system that does not tell leaves it to the time limit."""
        try:
            threads = Path(f"/proc/{self._pid}/task").iterdir()
            return all(b"futex" in (thread / "wchan").read_bytes() for thread in threads)
        except OSError:
            return False

    def _is_stopped(self) -> bool:
        try:
            return Path(f"/proc/{self._pid}/stat").read_bytes().rpartition(b") ")[2][:1] == b"T"
        except OSError:
            return False

    def _await_answer(self, allowance: Allowance, patience: float) -> None:
        times_waiting, unwatched = 0, 0.0
        while allowance.left > 0:
            wait = min(_WAIT_SECONDS, allowance.left)
            self._socket.settimeout(wait)
            with suppress(TimeoutError):
                self._socket.recv(1, socket.MSG_PEEK)
                return
            allowance.left -= wait
            unwatched += wait
            if unwatched >= patience:
                times_waiting, unwatched = times_waiting + 1 if self._waits_for_lock() else 0, 0
            if times_waiting == 2:
                raise DeadlockError
        if self._is_stopped():
            raise OSError("it was stopped from outside")
        raise TimeoutError

    def ask(self, key: str, allowance: Allowance, patience: float) -> Answer:
        """Runs a job, and prints what it printed. EOFError means that the child died; after that or
        any other exception, it can only be ended."""
        try:
            self._socket.sendall(pickle.dumps(key), socket.MSG_NOSIGNAL)
            self._await_answer(allowance, patience)
            self._socket.settimeout(None)
            with self._socket.makefile("rb") as stream:
                answer: Answer = pickle.load(stream)
        except (ConnectionError, pickle.UnpicklingError):
            raise EOFError from None
        printed, diagnostics = self._take_output("stdout"), self._take_output("stderr")
        if answer.status:
            message = f"{answer.message[-_MESSAGE_LIMIT:]}\n{diagnostics[:_MESSAGE_LIMIT]}"
            return answer._replace(message=message.strip())
        for text, output in ((printed, sys.stdout), (diagnostics, sys.stderr)):
            if text:
                print(text, end="", file=output)
        return answer

    def explain_crash(self) -> Answer:
        """Ends a child that died in a job."""
        output, code = self._take_output("stderr"), self.end()
        return failures.of_exit(code, output[:_MESSAGE_LIMIT])

    def _take_output(self, name: str) -> str:
        path = self._directory / name
        text = path.read_text("utf-8", "replace")
        os.truncate(path, 0)
        return text

    def kill(self) -> None:
        for send in (os.kill, os.killpg):
            with suppress(ProcessLookupError):
                send(self._pid, signal.SIGKILL)

    def end(self) -> int | None:
        """Kills the child if it lives, and returns its exit code, or a signal's number negated,
        where the system tells it."""
        if not self._ended:
            self.kill()
            self._ended = True
            with suppress(ChildProcessError):  # the program reaps all children, or ignores SIGCHLD
                self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            self._release()
        return self._exit_code

    def _release(self) -> None:
        self._socket.close()
        self._remove_files()

    def _remove_files(self) -> None:
        with suppress(OSError):  # an empty one goes even when no descriptor is left
            self._directory.rmdir()
        shutil.rmtree(self._directory, ignore_errors=True)
