"""Decides when each job runs, and in which child. There is one scheduler in a process.

A job is a function that returns bytes, with a key: jobs with equal keys give equal results. A group
is the jobs of one user, such as a tuning. A ticket is one group's wish for one job's answer.

1. A job lasts as long as it has a ticket, and runs once for all of them. Its child is killed when
   the last one goes. A failure is not kept, so a later ticket runs the job again.
2. Jobs start in order, each when fewer than its group's limit are running in the whole process.
3. A job that no idle child knows gets a new child, which replaces an idle one. So there are never
   more children than the greatest limit.
4. No child outlasts the groups whose jobs it knows.
5. A job that lacks descriptors or processes beside other jobs waits for one of them to end, and
   no more run at once until the queue is empty. It fails only if it lacks them alone.

Any thread may use a group. Each running job has a thread of its own, which talks to the child.
"""

import math
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from .._library.errors import Status
from . import failures
from .children import Allowance, Child, DeadlockError, Work
from .failures import Answer

_FIRST_PATIENCE_SECONDS = 0.5
_CANCELLED = Answer(Status.CANCELLED, message="the compile was interrupted")


@dataclass(eq=False)
class _Job:
    key: str
    work: Work
    limit: int
    seconds: float
    tickets: set["Ticket"] = field(default_factory=set)
    started: bool = False
    """It is queued, running or done."""
    had_company: bool = False
    """Another job or an idle child was there during its last run."""
    child: Child | None = None
    answer: Answer | None = None

    @property
    def name(self) -> tuple[str, float]:
        """One that may run for longer is another job, since its answer may differ."""
        return self.key, self.seconds


class Ticket(Future[Answer]):
    def __init__(self, group: "Group", job: _Job) -> None:
        super().__init__()
        self.group, self.job = group, job


class _State:
    def __init__(self) -> None:
        self.fork_lock = threading.Lock()
        """Is taken before `lock`, never after."""
        self.lock = threading.Condition()
        """Guards the members below and the jobs, and tells when one stops running."""
        self.jobs: dict[tuple[str, float], _Job] = {}
        self.queue: list[_Job] = []
        self.running: set[_Job] = set()
        self.room = math.inf
        """How many jobs the machine has room for, as far as is known."""
        self.idle: list[Child] = []
        self.expected: dict[Group, dict[str, Work]] = {}

    def known_work(self) -> dict[str, Work]:
        expected = {key: work for each in self.expected.values() for key, work in each.items()}
        return expected | {job.key: job.work for job in self.jobs.values()}


_state = _State()


def _forget_parent() -> None:
    global _state
    _state = _State()


os.register_at_fork(after_in_child=_forget_parent)


def _cannot_run(error: Exception) -> Answer:
    message = f"cannot run a compiler process: {error}"
    return Answer(Status.SYSTEM, message=message, crowded=failures.of_exception(error).crowded)


# These are called with the lock held.


def _forget(job: _Job) -> None:
    if _state.jobs.get(job.name) is job:
        del _state.jobs[job.name]


def _finish(job: _Job, answer: Answer) -> None:
    job.answer = answer
    if answer.status:
        _forget(job)
    for ticket in job.tickets:
        ticket.set_result(answer)


def _withdraw(ticket: Ticket) -> None:
    job = ticket.job
    job.tickets.discard(ticket)
    if not ticket.done():
        ticket.set_result(_CANCELLED)
    if not job.tickets:
        _forget(job)
        if job in _state.queue:
            _state.queue.remove(job)
        if job.child and job in _state.running:
            job.child.kill()


def _conclude(job: _Job, answer: Answer) -> None:
    _state.running.remove(job)
    if answer.crowded and job.had_company and job.tickets:
        _state.room = max(1, len(_state.running))
        _state.queue.insert(0, job)
    else:
        _finish(job, answer)


def _start_jobs() -> None:
    while _state.queue and len(_state.running) < min(_state.queue[0].limit, _state.room):
        job = _state.queue.pop(0)
        job.had_company = bool(_state.running or _state.idle)
        for other in _state.running:
            other.had_company = True
        _state.running.add(job)
        try:
            threading.Thread(target=_run, args=(job,), name="tritune-compile", daemon=True).start()
        except RuntimeError as error:
            job.had_company = len(_state.running) > 1
            _conclude(job, _cannot_run(error))
    if not _state.queue and not _state.running:
        _state.room = math.inf


# These run on a job's own thread.


def _find_child(job: _Job) -> Child:
    with _state.lock:
        child = next((each for each in _state.idle if job.key in each.keys), None)
        if child:
            _state.idle.remove(child)
            return child
        replaced = _state.idle.pop(0) if _state.idle else None
    if replaced:
        replaced.end()
    with _state.fork_lock:
        with _state.lock:
            known = _state.known_work() | {job.key: job.work}
        return Child(known)


def _run_once(job: _Job, allowance: Allowance, patience: float) -> Answer:
    child, keep = _find_child(job), False
    try:
        with _state.lock:
            if not job.tickets:
                return _CANCELLED
            job.child = child
        answer = child.ask(job.key, allowance, patience)
        keep = answer.status != Status.SYSTEM  # Triton remembers a tool that did not answer
    except TimeoutError:
        message = f"the compiler ran for over {job.seconds:g} s, the compile_timeout"
        answer = Answer(Status.TIMED_OUT, message=message)
    except EOFError:
        with _state.lock:
            job.child = None  # once it is reaped, its id may be another process's
        answer = child.explain_crash()
    finally:
        with _state.lock:
            job.child = None
            keep = keep and bool(job.tickets)
            if keep:
                _state.idle.append(child)
        if not keep:
            child.end()
    return answer


def _run(job: _Job) -> None:
    answer, patience = None, _FIRST_PATIENCE_SECONDS
    allowance = Allowance(job.seconds or math.inf)
    while answer is None:
        try:
            answer = _run_once(job, allowance, patience)
        except DeadlockError:
            patience *= 2  # a wait that would have ended by itself gets its time in the end
        except Exception as error:
            answer = _cannot_run(error)
    if answer.crowded:
        with _state.lock:
            idle, _state.idle = _state.idle, []
        for child in idle:
            child.end()
    with _state.lock:
        _conclude(job, answer)
        _start_jobs()
        _state.lock.notify_all()


class Group:
    """`limit` is the most jobs that may run at once, and `seconds` the time for each, or 0."""

    def __init__(self, limit: int, seconds: float) -> None:
        self._limit, self._seconds = limit, seconds

    def prepare(self, action: Callable[[], None]) -> None:
        """Does, while no child is being forked, something that later children are to inherit."""
        with _state.fork_lock:
            action()

    def expect(self, jobs: Mapping[str, Work]) -> None:
        """Makes jobs known to the children that are forked from now on, which saves forks."""
        with _state.lock:
            _state.expected.setdefault(self, {}).update(jobs)

    def reserve(self, key: str, work: Work) -> Ticket:
        """A ticket that starts nothing, but gets the answer if another group runs the job."""
        with _state.lock:
            job = _Job(key, work, self._limit, self._seconds)
            job = _state.jobs.setdefault(job.name, job)
            ticket = Ticket(self, job)
            job.tickets.add(ticket)
            if job.answer:
                ticket.set_result(job.answer)
        return ticket

    def start(self, ticket: Ticket) -> None:
        with _state.lock:
            if not ticket.done() and not ticket.job.started:
                ticket.job.started = True
                _state.queue.append(ticket.job)
                _start_jobs()

    def release(self, ticket: Ticket) -> None:
        with _state.lock:
            _withdraw(ticket)
            _start_jobs()

    def cancel(self) -> None:
        """Answers the group's open tickets as cancelled. It may take new ones afterwards."""
        with _state.lock:
            for ticket in [t for job in _state.jobs.values() for t in job.tickets]:
                if ticket.group is self:
                    _withdraw(ticket)
            _start_jobs()

    def close(self) -> None:
        """Cancels, and ends the children that no other group can use."""
        self.cancel()
        with _state.lock:
            _state.expected.pop(self, None)
            _state.lock.wait_for(lambda: all(job.tickets for job in _state.running))
            known = _state.known_work()
            unused = [child for child in _state.idle if child.keys.isdisjoint(known)]
            _state.idle[:] = [child for child in _state.idle if child not in unused]
        for child in unused:
            child.kill()
        for child in unused:
            child.end()
