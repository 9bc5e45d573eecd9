"""Runs compile jobs in forked children, so that they use every core and a crash costs one job.

A fork needs no pickling and no importable main module, so it serves closures, scripts with no main
guard and notebooks alike. A child knows the jobs that existed when it was forked, runs several of
them in turn, and never returns to its parent's code, which may hold CUDA or JAX state.

A lock that another thread held at the fork stays held in the child for good. It may be Triton's, an
import's, or the interpreter's own, which Python 3.11 takes before any of the child's code runs. So
a child that is seen waiting for a lock is replaced.
"""

import faulthandler
import fcntl
import gc
import io
import logging
import math
import os
import pickle
import resource
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ._errors import Error, Status

Job = Callable[[], bytes]

_CHANNEL = 3
_FAULTS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)
_MESSAGE_LIMIT = 2000
_FIRST_PATIENCE_SECONDS = 0.5

_lock = threading.Lock()
_idle: list["_Child"] = []
# A child holds on to its parent's streams, which would write their buffers again if freed.
_inherited: list[object] = []


def _forget_parent() -> None:
    global _lock
    _lock = threading.Lock()
    _idle.clear()


os.register_at_fork(after_in_child=_forget_parent)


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
    for number in (*_FAULTS, signal.SIGIO, signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.set_inheritable(os.dup2(channel, _CHANNEL), False)
    for target, path in enumerate((Path(os.devnull), directory / "stdout", directory / "stderr")):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), target)
    os.closerange(_CHANNEL + 1, os.sysconf("SC_OPEN_MAX"))
    _inherited.extend((sys.stdout, sys.stderr))
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(target, "w"), "utf-8", "replace", write_through=True)
        for target in (1, 2)
    )
    tempfile.tempdir = os.environ["TMPDIR"] = str(directory)


def _attempt(job: Job) -> tuple[Status | None, bytes, str]:
    """The result, or else a status, the pickled exception if it has such a form, and a message."""
    try:
        return None, job(), ""
    except Error as error:
        return error.status, b"", str(error)
    except BaseException as error:
        chain: list[BaseException] = [error]
        while (cause := chain[-1].__cause__) and cause not in chain:
            chain.append(cause)
        message = f"{type(error).__name__}: {error}"
        if chain[-1] is not error and str(chain[-1]) not in message:
            message += f"\n{type(chain[-1]).__name__}: {chain[-1]}"
        passing = isinstance(chain[-1], OSError | MemoryError)
        pickled = b""
        with suppress(Exception):
            pickle.loads(dumped := pickle.dumps(error))
            pickled = dumped
        return Status.SYSTEM if passing else Status.COMPILE_FAILED, pickled, message


def _serve(jobs: Sequence[Job], channel: int, directory: Path) -> NoReturn:
    try:
        _detach(channel, directory)
        with socket.socket(fileno=_CHANNEL) as link, link.makefile("rwb") as parent:
            link.settimeout(None)
            fcntl.fcntl(_CHANNEL, fcntl.F_SETOWN, -os.getpid())
            while True:
                job = jobs[pickle.load(parent)]
                # The parent is silent during a job, so only its death raises SIGIO, which ends
                # this process and the compiler's own children.
                fcntl.fcntl(_CHANNEL, fcntl.F_SETFL, os.O_ASYNC)
                answer = _attempt(job)
                fcntl.fcntl(_CHANNEL, fcntl.F_SETFL, 0)
                parent.write(pickle.dumps(answer))
                parent.flush()
    except EOFError:
        shutil.rmtree(directory, ignore_errors=True)
    finally:
        os._exit(1)


class _DeadlockError(Exception):
    pass


class _Child:
    def __init__(self, pool: "Pool") -> None:
        self.pool = pool
        self._directory = Path(tempfile.mkdtemp(prefix="tritune-"))
        for name in ("stdout", "stderr"):
            (self._directory / name).touch()
        self._socket, theirs = socket.socketpair()
        collects = gc.isenabled()
        gc.disable()
        try:
            # Python and JAX warn of forks beside threads, for the deadlock that `ask` finds.
            with theirs, warnings.catch_warnings(action="ignore"):
                self._pid = os.fork()
                if self._pid == 0:
                    _serve(pool.jobs, theirs.fileno(), self._directory)
        except OSError:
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

    def _await_answer(self, deadline: float, patience: float) -> None:
        sightings = 0
        while (left := deadline - time.monotonic()) > 0:
            self._socket.settimeout(min(patience, left))
            with suppress(TimeoutError):
                self._socket.recv(1, socket.MSG_PEEK)
                return
            sightings = sightings + 1 if self._waits_for_lock() else 0
            if sightings == 2:
                raise _DeadlockError
        raise TimeoutError

    def ask(self, index: int, deadline: float, patience: float) -> tuple[Status | None, bytes, str]:
        self._socket.sendall(pickle.dumps(index), socket.MSG_NOSIGNAL)
        self._await_answer(deadline, patience)
        self._socket.settimeout(self.pool.seconds or None)
        with self._socket.makefile("rb") as stream:
            answer: tuple[Status | None, bytes, str] = pickle.load(stream)
        return answer

    def take_output(self, name: str) -> str:
        path = self._directory / name
        text = path.read_text("utf-8", "replace")
        os.truncate(path, 0)
        return text

    def kill(self) -> None:
        for send in (os.kill, os.killpg):
            with suppress(ProcessLookupError):
                send(self._pid, signal.SIGKILL)

    def end(self) -> int:
        """Kills the child if it lives, and returns its exit code, or a signal's number negated."""
        self.kill()
        code = 0
        with suppress(ChildProcessError):  # the program reaps all children, or ignores SIGCHLD
            code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        self._release()
        return code

    def _release(self) -> None:
        self._socket.close()
        shutil.rmtree(self._directory, ignore_errors=True)


def _crash(code: int, output: str) -> Error:
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
    # A signal from outside, such as the out-of-memory killer's, says nothing about the job.
    status = Status.SYSTEM if code < 0 and -code not in _FAULTS else Status.COMPILE_FAILED
    return Error(f"the compiler {how}\n{output[:_MESSAGE_LIMIT]}".strip(), status)


class Pool:
    """Each thread that calls `run` has a child to itself. `prepare` runs before the first fork."""

    def __init__(self, jobs: Sequence[Job], seconds: float, prepare: Callable[[], None]) -> None:
        self.jobs = jobs
        self.seconds = seconds
        self._prepare: Callable[[], None] | None = prepare
        self._busy: set[_Child] = set()
        self._interrupts = 0

    def _take_child(self, interrupts: int) -> _Child:
        with _lock:
            if self._interrupts != interrupts:
                raise Error("the compile was interrupted", Status.CANCELLED)
            child = next((each for each in _idle if each.pool is self), None)
            if child:
                _idle.remove(child)
            else:
                if _idle:  # in a batch, this keeps the children as few as the threads
                    _idle.pop(0).end()
                if self._prepare:
                    self._prepare()
                    self._prepare = None
                child = _Child(self)
            self._busy.add(child)
            return child

    def _lose(self, child: _Child) -> int:
        with _lock:
            self._busy.remove(child)
        return child.end()

    def run(self, index: int) -> bytes:
        """The job's result. An exception in it becomes an Error's `__cause__`, if it pickles."""
        interrupts, patience = self._interrupts, _FIRST_PATIENCE_SECONDS
        deadline = time.monotonic() + (self.seconds or math.inf)
        while True:
            with suppress(_DeadlockError):
                return self._run_once(index, interrupts, deadline, patience)
            patience *= 2  # a wait that would have ended by itself gets its time in the end

    def _run_once(self, index: int, interrupts: int, deadline: float, patience: float) -> bytes:
        try:
            child = self._take_child(interrupts)
        except OSError as error:
            raise Error(f"cannot start a compiler process: {error}", Status.SYSTEM) from None
        try:
            status, payload, message = child.ask(index, deadline, patience)
        except TimeoutError:
            self._lose(child)
            message = f"the compiler ran for over {self.seconds:g} s, the compile_timeout"
            raise Error(message, Status.TIMED_OUT) from None
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            output = child.take_output("stderr")
            crash = _crash(self._lose(child), output)
            cancelled = Error("the compile was interrupted", Status.CANCELLED)
            raise cancelled if self._interrupts != interrupts else crash from None
        except BaseException:
            self._lose(child)
            raise
        printed, diagnostics = child.take_output("stdout"), child.take_output("stderr")
        with _lock:
            self._busy.remove(child)
            if self._interrupts == interrupts:
                _idle.append(child)
            else:
                child.end()
        if status:
            message = f"{message[-_MESSAGE_LIMIT:]}\n{diagnostics[:_MESSAGE_LIMIT]}".strip()
            raise Error(message, status) from (pickle.loads(payload) if payload else None)
        for text, stream in ((printed, sys.stdout), (diagnostics, sys.stderr)):
            if text:
                print(text, end="", file=stream)
        return payload

    def interrupt(self) -> None:
        """Makes the runs under way fail soon."""
        with _lock:
            self._interrupts += 1
            for child in self._busy:
                child.kill()

    def close(self) -> None:
        """Ends the children."""
        with _lock:
            mine = [child for child in _idle if child.pool is self]
            _idle[:] = [child for child in _idle if child.pool is not self]
        for child in mine:
            child.kill()
        for child in mine:
            child.end()
