"""What the forked processes run. The template forks children, and a child runs jobs in turn.

Neither returns to the program's code, which may hold CUDA or JAX state. When the program ends, the
template finds its link closed, and kills the children with their own children.
"""

import faulthandler
import gc
import io
import logging
import os
import pickle
import resource
import shutil
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import failures
from .failures import FAULTS, Answer
from .link import Link
from .usage import own_seconds

Work = Callable[[], bytes]

LINK = 3
_REAPING_SECONDS = 0.05

# A forked process holds on to the program's streams, which would write their buffers if freed.
_inherited: list[object] = []
_program: list[Link] = []
"""A child's link."""


class Result(NamedTuple):
    """A child's last message about a job. It sends None for a job that it cannot run."""

    answer: Answer
    printed: str
    diagnostics: str
    used: float
    """The child's processor seconds so far."""


def fork(run: Callable[[], None]) -> int:
    """The new process leads a group of its own, and ends when `run` does."""
    collects = gc.isenabled()
    gc.disable()  # collecting the program's garbage there could free device memory
    try:
        # Python and JAX warn of forks beside threads, for the deadlock that `children` looks for.
        with warnings.catch_warnings(action="ignore"):
            pid = os.fork()
        if pid == 0:
            try:
                gc.freeze()
                gc.enable()
                os.setpgid(0, 0)
                run()
            finally:
                os._exit(os.EX_OSERR)
    finally:
        if collects:
            gc.enable()
    return pid


def kill(pid: int) -> None:
    """With the process's own children, such as ptxas."""
    for send in (os.kill, os.killpg):
        with suppress(ProcessLookupError):
            send(pid, signal.SIGKILL)


def _keep_only(descriptor: int) -> Link:
    if descriptor != LINK:
        os.dup2(descriptor, LINK)
    os.set_inheritable(LINK, False)
    os.closerange(LINK + 1, os.sysconf("SC_OPEN_MAX"))
    return Link(LINK)


def _redirect(target: int, path: Path | str) -> None:
    opened = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    if opened != target:
        os.dup2(opened, target)
        os.close(opened)
    os.set_inheritable(target, True)


def _take_output(path: Path) -> str:
    try:
        text = path.read_text("utf-8", "replace")
        if text:
            os.truncate(path, 0)
    except OSError:
        return ""
    return text


# The child.


def claim(name: str) -> bool:
    """For a job to call: whether it is the first to come to the work of this name. If it is not,
    it should return what is its own at once, and its answer will hold the first job's result."""
    (link,) = _program
    link.send(name)
    return bool(link.receive())


def _attempt(work: Work) -> Answer:
    try:
        return Answer(None, work())
    except BaseException as error:
        return failures.of_exception(error)


def _run_child(jobs: Mapping[str, Work], descriptor: int, directory: Path) -> None:
    link = _keep_only(descriptor)
    _program.append(link)
    _redirect(1, directory / "stdout")
    _redirect(2, directory / "stderr")
    tempfile.tempdir = os.environ["TMPDIR"] = str(directory)
    while True:
        key, parcel = link.receive()
        try:
            work = pickle.loads(parcel) if parcel else jobs[key]
        except Exception:
            link.send(None)
            continue
        answer = _attempt(work)
        printed, diagnostics = (_take_output(directory / name) for name in ("stdout", "stderr"))
        link.send(Result(answer, printed, diagnostics, own_seconds()))


# The template.


def _detach() -> None:
    """Drops the program's streams, signal handlers and hooks."""
    sys.settrace(None)
    sys.setprofile(None)
    logging.disable()
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.set_wakeup_fd(-1)
    for number in (*FAULTS, signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for target in range(3):
        _redirect(target, os.devnull)
    _inherited.extend((sys.stdout, sys.stderr))
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(target, "w"), "utf-8", "replace", write_through=True)
        for target in (1, 2)
    )


class _Template:
    """A child is reaped only once the program has let it go, so its id stays its own till then."""

    def __init__(self, jobs: Mapping[str, Work], directory: Path) -> None:
        self._jobs, self._directory = jobs, directory
        self._children: dict[int, Path] = {}
        self._released: set[int] = set()

    def _fork(self, descriptor: int) -> int | OSError:
        try:
            directory = Path(tempfile.mkdtemp(dir=self._directory))
            pid = fork(lambda: _run_child(self._jobs, descriptor, directory))
        except OSError as error:
            return error
        finally:
            os.close(descriptor)
        self._children[pid] = directory
        return pid

    def _explain(self, pid: int) -> tuple[int, str]:
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert ended
        code = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
        return code, _take_output(self._children[pid] / "stderr")

    def _reap(self) -> None:
        for pid in [pid for pid in self._released if os.waitpid(pid, os.WNOHANG)[0]]:
            self._released.remove(pid)
            shutil.rmtree(self._children.pop(pid), ignore_errors=True)

    def serve(self, link: Link) -> None:
        while True:
            while self._released and not link.has_message(_REAPING_SECONDS):
                self._reap()
            descriptors: list[int] = []
            request, pid = link.receive(descriptors)
            if request == "fork":
                self._reap()
                link.send(self._fork(*descriptors))
            elif request == "explain":
                link.send(self._explain(pid))
            else:
                self._released.add(pid)

    def end(self) -> None:
        for pid in self._children:
            kill(pid)
        for pid in self._children:
            os.waitpid(pid, 0)
        shutil.rmtree(self._directory, ignore_errors=True)


def run_template(jobs: Mapping[str, Work], descriptor: int, directory: Path) -> None:
    template, link = _Template(jobs, directory), _keep_only(descriptor)
    try:
        _detach()
        template.serve(link)
    finally:
        template.end()
