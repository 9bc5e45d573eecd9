"""The program's handles of the forked processes, which let jobs use every core and crash alone.

A fork needs no pickling and no importable main module, so it serves closures, scripts with no main
guard and notebooks alike. But it stops the program's threads while it copies the page tables. So
the program forks only a template, and the template forks the children.

A lock that another thread held at the fork stays held in the copies for good. It may be Triton's,
an import's, or the interpreter's own, which Python 3.11 takes before any of our code runs. So a
process that is seen waiting for a lock is replaced.
"""

import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import failures, fresh, serving
from .failures import Answer
from .link import Link, make_links
from .serving import Work
from .usage import group_seconds

_DYING_NICENESS = 10
_FIRST_LOOK_SECONDS = 1.0
_MESSAGE_LIMIT = 2000
_WAIT_SECONDS = 0.1


class DeadlockError(Exception):
    """The process waits for a lock."""


class RefusedError(Exception):
    """The child has not begun the job: it cannot find the job's objects, or it died while idle."""


@dataclass
class Allowance:
    """A job's time. Each wait for a child counts for no longer than it was meant to last, so a
    program that is suspended loses at most one wait."""

    left: float
    patience: float = 0.5
    """The time between two looks at whether a process waits for a lock."""


def _waits_for_lock(pid: int) -> bool:
    """Whether all its threads do. A system that does not tell leaves it to the time limit."""
    try:
        threads = Path(f"/proc/{pid}/task").iterdir()
        return all(b"futex" in (thread / "wchan").read_bytes() for thread in threads)
    except OSError:
        return False


def _is_stopped(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] == b"T"
    except OSError:
        return False


def _await_message(link: Link, pid: int, allowance: Allowance) -> Any:
    times_waiting, unwatched = 0, 0.0
    while allowance.left > 0:
        wait = min(_WAIT_SECONDS, allowance.left)
        if link.has_message(wait):
            return link.receive()
        allowance.left -= wait
        unwatched += wait
        if unwatched >= allowance.patience:
            times_waiting, unwatched = times_waiting + 1 if _waits_for_lock(pid) else 0, 0
        if times_waiting == 2:
            raise DeadlockError
    if _is_stopped(pid):
        raise OSError("it was stopped from outside")
    raise TimeoutError


class Template:
    """A copy of the program that knows the jobs which existed when it was made. Without `jobs` it
    is fresh: a new interpreter. Any thread may use it. EOFError means that it is gone."""

    def __init__(self, jobs: Mapping[str, Work] | None) -> None:
        self.keys, self.is_fresh = frozenset(jobs or ()), jobs is None
        self._asking, self._sending = threading.Lock(), threading.Lock()
        self._link, theirs = make_links()
        with closing(theirs):
            try:
                self._directory = Path(tempfile.mkdtemp(prefix="tritune-"))
                try:
                    place = theirs.fileno(), self._directory
                    if jobs is None:
                        self._pid = fresh.spawn(*place)
                    else:
                        self._pid = serving.fork(lambda: serving.run_template(jobs, *place))
                except BaseException:
                    self._directory.rmdir()
                    raise
            except BaseException:
                self._link.close()
                raise
        self._is_sound = True

    def _send(self, request: str, pid: int = 0, attached: Link | None = None) -> None:
        with self._sending:
            if not self._is_sound:
                raise EOFError
            self._link.send((request, pid), attached)

    def _ask(self, allowance: Allowance, request: str, pid: int, attached: Link | None) -> Any:
        with self._asking:
            self._send(request, pid, attached)
            try:
                # The job is not to blame for this wait, and is not charged for it.
                own = Allowance(max(allowance.left, 60), allowance.patience)
                return _await_message(self._link, self._pid, own)
            except BaseException as error:
                self._is_sound = False  # a late reply would be taken for the next one
                if isinstance(error, TimeoutError):
                    raise OSError("the process that forks compilers does not answer") from None
                raise

    def fork(self, allowance: Allowance) -> "Child":
        ours, theirs = make_links()
        try:
            with closing(theirs):
                reply = self._ask(allowance, "fork", 0, theirs)
            if isinstance(reply, OSError):
                raise reply
        except BaseException:
            ours.close()
            raise
        return Child(self, reply, ours)

    def explain(self, pid: int) -> Answer:
        try:
            code, output = self._ask(Allowance(0), "explain", pid, None)
        except (EOFError, OSError, DeadlockError):
            code, output = None, ""
        return failures.of_exit(code, output[:_MESSAGE_LIMIT])

    def release(self, pid: int) -> None:
        with suppress(EOFError):
            self._send("release", pid)

    def end(self) -> None:
        """Waits until it and its children are gone."""
        self._link.hang_up()
        if not self._is_sound or _is_stopped(self._pid):
            serving.kill(self._pid)
        with self._asking, self._sending:
            self._is_sound = False
            self._link.close()
        with suppress(ChildProcessError):  # the program reaps all children, or ignores SIGCHLD
            os.waitpid(self._pid, 0)
        shutil.rmtree(self._directory, ignore_errors=True)


class Child:
    """One thread at a time may use it. Any thread may kill it, until it is ended."""

    def __init__(self, template: Template, pid: int, link: Link) -> None:
        self.template, self._pid, self._link = template, pid, link
        self._used, self._asked_at = 0.0, time.monotonic()

    def seconds(self) -> float:
        """The processor time of the job under way, for any thread. A look walks all processes, so a
        young job counts as none."""
        used = self._used
        is_young = time.monotonic() - self._asked_at < _FIRST_LOOK_SECONDS
        return 0 if is_young else max(group_seconds(self._pid) - used, 0)

    def ask(
        self, key: str, parcel: bytes | None, allowance: Allowance, claim: Callable[[str], bool]
    ) -> Answer:
        """Runs the pickled job, or else the template's job of that key, and prints what it printed.
        EOFError means that the child died. After any exception, it can only be ended."""
        self._asked_at = time.monotonic()
        try:
            self._link.send((key, parcel))
        except EOFError:
            raise RefusedError from None
        while isinstance(message := _await_message(self._link, self._pid, allowance), str):
            self._link.send(claim(message))
        if message is None:
            raise RefusedError
        result: serving.Result = message
        answer, self._used = result.answer._replace(seconds=result.used - self._used), result.used
        if answer.status:
            text = f"{answer.message[-_MESSAGE_LIMIT:]}\n{result.diagnostics[:_MESSAGE_LIMIT]}"
            return answer._replace(message=text.strip())
        for text, output in ((result.printed, sys.stdout), (result.diagnostics, sys.stderr)):
            if text:
                print(text, end="", file=output)
        return answer

    def explain_crash(self) -> Answer:
        """For a child that died in a job."""
        self.kill()
        return self.template.explain(self._pid)

    def kill(self) -> None:
        """`ask` returns at once, and does not wait for the system to free the child's memory."""
        with suppress(OSError):  # that work is to give way to the next compiles
            os.setpriority(os.PRIO_PGRP, self._pid, _DYING_NICENESS)
        serving.kill(self._pid)
        self._link.hang_up()

    def end(self) -> None:
        self.kill()
        self._link.close()
        self.template.release(self._pid)
