"""Decides which child runs a job, and how long children live.

1. One template is current. Its children run the jobs that it knows, and any that can be pickled.
2. Another job, or a change in the program's conditions, gets a new template. The old one ends with
   its last child. The new one is fresh if the job has a copy, and then runs only such jobs.
3. A child is forked only when none is idle, or in the place of one that was killed.
4. All end when no job has run for a while, since a model's kernels are tuned one after another.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .children import Allowance, Child, DeadlockError, Template
from .serving import Work

IDLE_SECONDS = 5.0


class Need(NamedTuple):
    key: str
    can_travel: bool
    """The job has a pickled form."""
    has_copy: bool
    """It has one that needs none of the program's objects."""
    conditions: object
    """What a child inherits, apart from the job, that may change a result."""


def _in_background(action: Callable[[], None]) -> None:
    try:
        threading.Thread(target=action, name="tritune-compile", daemon=True).start()
    except RuntimeError:
        action()


class Pool:
    """Any thread may use it. A child that is taken must be given back or discarded."""

    def __init__(self, known_work: Callable[[], Mapping[str, Work]]) -> None:
        self._known_work = known_work
        self.template_lock = threading.Lock()
        """Is held while the program forks."""
        self._lock = threading.Condition()
        """Guards the members below, and tells of an idle child or the end of a fork."""
        self._is_forking = False
        self._current: Template | None = None
        self._conditions: object = None
        self._idle: list[Child] = []
        self._users: Counter[Template] = Counter()
        """Each template's children, the fork under way, and one more while it is current."""
        self._timer: threading.Timer | None = None

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def _serves(self, need: Need) -> bool:
        template = self._current
        if not template or self._conditions != need.conditions:
            return False
        if template.is_fresh:
            return need.has_copy
        return need.can_travel or need.key in template.keys

    @contextmanager
    def _turn_to_fork(self) -> Iterator[None]:
        """For a caller that has set `_is_forking`."""
        try:
            yield
        finally:
            with self._lock:
                self._is_forking = False
                self._lock.notify_all()

    def _leave(self, template: Template, wait: bool = False) -> None:
        with self._lock:
            self._users[template] -= 1
            if self._users[template]:
                return
            del self._users[template]
        if wait:
            template.end()
        else:
            _in_background(template.end)

    def _fork_child(self, template: Template, allowance: Allowance) -> Child:
        """The caller has counted the child among the template's users."""
        try:
            return template.fork(allowance)
        except BaseException:
            self.retire(template)
            self._leave(template)
            raise

    def _begin(self, template: Template, need: Need, allowance: Allowance) -> Child:
        with self._lock:
            self._current, self._conditions = template, need.conditions
            self._users[template] = 2
        return self._fork_child(template, allowance)

    def take(self, need: Need, allowance: Allowance, is_wanted: Callable[[], bool]) -> Child | None:
        """None if the job is no longer wanted when its turn to fork comes."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._lock.wait_for(lambda: not self._is_forking or (self._idle and self._serves(need)))
            if not is_wanted():
                return None
            template = self._current if self._serves(need) else None
            if template and self._idle:
                return self._idle.pop()
            if template:
                self._users[template] += 1
            self._is_forking = True
        with self._turn_to_fork():
            if template:
                with suppress(EOFError):  # it was killed while it waited
                    return self._fork_child(template, allowance)
            self.retire(self._current)
            if need.has_copy:
                with suppress(EOFError, OSError):  # the interpreter does not start
                    return self._begin(Template(None), need, allowance)
            with self.template_lock:
                template = Template(self._known_work())
            return self._begin(template, need, allowance)

    def give_back(self, child: Child) -> None:
        with self._lock:
            if child.template is self._current:
                self._idle.append(child)
                self._lock.notify_all()
                return
        self.discard(child)

    def discard(self, child: Child) -> None:
        child.end()
        self._leave(child.template)

    def replace_killed(self, limit: int) -> None:
        """Forks a child for the next job, unless there are `limit` already."""
        with self._lock:
            self._lock.wait_for(lambda: not self._is_forking)
            template = self._current
            if not template or self._users[template] > limit:
                return
            self._users[template] += 1
            self._is_forking = True
        with self._turn_to_fork(), suppress(OSError, EOFError, DeadlockError):
            self.give_back(self._fork_child(template, Allowance(0)))

    def retire(self, template: Template | None, wait: bool = False) -> None:
        """Ends its idle children, and gives it no more jobs."""
        with self._lock:
            if not template or template is not self._current:
                return
            idle, self._idle, self._current = self._idle, [], None
        for child in idle:
            self.discard(child)
        self._leave(template, wait)

    def clear(self) -> None:
        """Ends all that runs no job."""
        self.retire(self._current, wait=True)

    def clear_later(self) -> None:
        """Unless a child is taken first."""
        timer = threading.Timer(IDLE_SECONDS, self.clear)
        timer.name, timer.daemon = "tritune-compile", True
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = timer
        try:
            timer.start()
        except RuntimeError:
            self.clear()
