"""The compile service's scheduler, on jobs that need no compiler."""

import errno
import os
import select
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import closing

import pytest

import tritune
from test_compiler import children, compilers, needs_wchan, remaining_children
from tritune import Status
from tritune._compile_service import pool, scheduler
from tritune._compile_service.scheduler import Group
from tritune._compile_service.serving import claim
from tritune._library.background import run_soon


@pytest.fixture(autouse=True)
def no_earlier_children():
    """These tests give different jobs one key."""
    assert not remaining_children()


def group(limit=2, seconds=60):
    return closing(Group(limit, seconds))


def submit(owner, key, work):
    ticket = owner.reserve(key, work)
    owner.start(ticket)
    return ticket


def wait_for(path):
    while not path.exists():
        time.sleep(0.01)


def own_id():
    return str(os.getpid()).encode()


@pytest.fixture
def held(tmp_path):
    """Makes jobs that leave a file when they start, and end once there is a file named go."""

    def make(name):
        def work():
            with open(tmp_path / name, "a") as file:
                file.write("started")
            wait_for(tmp_path / "go")
            return own_id()

        return work

    return make


def test_jobs_run_at_once_and_share_no_descriptor_with_the_parent(tmp_path):
    def meet(mine, other):
        (tmp_path / mine).touch()
        wait_for(tmp_path / other)
        return " ".join(sorted(os.listdir("/proc/self/fd"))).encode()

    with group() as jobs:
        tickets = (
            submit(jobs, "a", lambda: meet("a", "b")),
            submit(jobs, "b", lambda: meet("b", "a")),
        )
        assert [ticket.result().payload for ticket in tickets] == [b"0 1 2 3 4"] * 2


def test_a_child_runs_the_jobs_that_it_knows_and_is_replaced_for_a_later_one():
    with group() as jobs:
        jobs.expect({"a": own_id, "b": own_id})
        a, b, later = (submit(jobs, key, own_id).result().payload for key in ("a", "b", "later"))
        assert a == b != later and later.decode() in compilers()


def test_children_end_by_themselves_when_no_job_comes(monkeypatch, tmp_path):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.05)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with group() as jobs:
        child = submit(jobs, "a", own_id).result().payload.decode()
    while children() or list(tmp_path.iterdir()):
        time.sleep(0.01)
    assert not os.path.exists(f"/proc/{child}")


@pytest.mark.parametrize("victims", [compilers, children, lambda: compilers() + children()])
def test_a_process_that_is_killed_while_idle_costs_no_job(victims, held, tmp_path):
    with group() as jobs:
        jobs.expect({"b": held("b"), "c": held("c")})
        submit(jobs, "a", own_id).result()
        for pid in victims():
            handle = os.pidfd_open(int(pid))
            signal.pidfd_send_signal(handle, signal.SIGKILL)
            select.select([handle], [], [])
            os.close(handle)
        tickets = [submit(jobs, key, held(key)) for key in "bc"]
        wait_for(tmp_path / "b")
        wait_for(tmp_path / "c")
        (tmp_path / "go").touch()
        assert [ticket.result().status for ticket in tickets] == [None] * 2


def test_a_job_that_comes_second_to_a_claim_gets_the_first_ones_result(held, tmp_path):
    def work():
        return held("first")() if claim("rest") else b"own"

    with group() as second:
        with group() as first:
            submit(first, "a", work)
            wait_for(tmp_path / "first")
            ticket = submit(second, "b", work)
            assert submit(second, "c", own_id).result().status is None  # in the place that b left
        (tmp_path / "go").touch()
        answer = ticket.result()
    assert answer.payload.isdigit() and answer.own == b"own"
    assert (tmp_path / "first").read_text() == "started"


def test_cancelling_kills_a_childs_own_children_and_forks_another(tmp_path):
    os.mkfifo(tmp_path / "held")

    def work():
        subprocess.run(["sleep", "300"], stdout=(tmp_path / "held").open("w"))

    with group() as jobs:
        ticket = submit(jobs, "a", work)
        with open(tmp_path / "held") as held:
            (killed,) = compilers()
            while not children(killed):
                time.sleep(0.01)
            jobs.cancel()
            assert ticket.done() and held.read() == ""
    while compilers() in ([], [killed]):
        time.sleep(0.01)
    assert len(children()) == 1


def test_the_limit_holds_across_groups(held, tmp_path):
    with group() as first, group() as second:
        owners = {"a": first, "b": second, "c": first, "d": second}
        first.expect({key: held(key) for key in owners})
        tickets = [submit(owner, key, held(key)) for key, owner in owners.items()]
        wait_for(tmp_path / "a")
        wait_for(tmp_path / "b")
        assert len(compilers()) == 2 and not (tmp_path / "c").exists()
        (tmp_path / "go").touch()
        assert [ticket.result().status for ticket in tickets] == [None] * 4
        assert len(compilers()) == 2


def test_cancelling_ends_a_groups_own_jobs_and_leaves_shared_ones_running(held, tmp_path):
    with group(3) as kept:
        with group(3) as cancelled:
            lost = [submit(cancelled, key, held(key)) for key in ("shared", "own")]
            tickets = [submit(kept, key, held(key)) for key in ("shared", "other")]
            lost.append(submit(cancelled, "queued", held("queued")))
            for name in ("shared", "own", "other"):
                wait_for(tmp_path / name)
            cancelled.cancel()
            assert [ticket.result().status for ticket in lost] == [Status.CANCELLED] * 3
            assert submit(cancelled, "later", own_id).result().status is None
        (tmp_path / "go").touch()
        assert [ticket.result().status for ticket in tickets] == [None] * 2
    assert (tmp_path / "shared").read_text() == "started" and not (tmp_path / "queued").exists()
    assert not remaining_children()


@pytest.mark.parametrize("ending", ["a quiet time", "a wait", "a cancel", "the program's own wish"])
def test_the_background_gives_way_to_the_programs_compiles(ending, held, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "QUIET_SECONDS", 1000)
    with group() as program, closing(Group(2, 60, gives_way=True)) as later:
        first = submit(program, "first", held("first"))
        ticket = later.reserve("later", own_id)
        run_soon(lambda: later.start(ticket))
        wait_for(tmp_path / "first")
        (tmp_path / "go").touch()
        assert first.result().status is None and not tritune.wait(0) and not ticket.job.started
        if ending == "a quiet time":
            monkeypatch.setattr(scheduler, "QUIET_SECONDS", 0)
        elif ending == "a wait":
            assert tritune.wait()
        elif ending == "a cancel":
            later.cancel()
        else:
            submit(program, "later", own_id)
        assert ticket.result().status == (Status.CANCELLED if ending == "a cancel" else None)
        assert tritune.wait()


def test_a_failure_is_not_kept(tmp_path):
    with group() as jobs:
        read = (tmp_path / "file").read_bytes
        assert submit(jobs, "read", read).result().status == Status.SYSTEM
        (tmp_path / "file").write_bytes(b"there")
        assert submit(jobs, "read", read).result().payload == b"there"


def test_a_fork_that_fails_costs_only_its_job(monkeypatch):
    def refuse():
        raise BlockingIOError(errno.EAGAIN, "no more processes")

    with group(1) as jobs:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fork", refuse)
            answer = submit(jobs, "a", own_id).result()
        assert answer.status == Status.SYSTEM and "no more processes" in answer.message
        assert submit(jobs, "a", own_id).result().status is None


def test_jobs_that_find_no_descriptor_wait_for_others_to_end(python):
    script = """
        import os, resource, time
        from tritune._compile_service.scheduler import Group
        resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))
        jobs = Group(60, 0)
        tickets = [jobs.reserve(str(i), lambda: time.sleep(0.05) or b"done") for i in range(60)]
        for ticket in tickets:
            jobs.start(ticket)
        print({(ticket.result().payload, ticket.result().message) for ticket in tickets})
        jobs.close()
    """
    assert python(script) == "{(b'done', '')}\n"


@pytest.mark.parametrize("disposition", [signal.SIG_DFL, signal.SIG_IGN])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_signal_from_outside_is_not_the_jobs_fault(disposition, number):
    before = signal.signal(signal.SIGCHLD, disposition)
    try:
        with group(seconds=0.5) as jobs:
            answer = submit(jobs, "a", lambda: os.kill(os.getpid(), number)).result()
    finally:
        signal.signal(signal.SIGCHLD, before)
    assert answer.status == Status.SYSTEM


def test_time_in_suspension_does_not_count(python, tmp_path):
    script = """
        import os, time
        from tritune._compile_service.scheduler import Group
        def work():
            os.mkdir("started")
            while not os.path.exists("go"):
                time.sleep(0.01)
            return b"done"
        jobs = Group(1, 1.5)
        ticket = jobs.reserve("a", work)
        jobs.start(ticket)
        print(ticket.result().payload)
        jobs.close()
    """
    parent = python.start(script)
    wait_for(tmp_path / "started")
    parent.send_signal(signal.SIGSTOP)
    time.sleep(1.6)
    parent.send_signal(signal.SIGCONT)
    time.sleep(0.1)
    (tmp_path / "go").touch()
    assert python.finish(parent) == "b'done'\n"


@needs_wchan
def test_a_jobs_own_wait_ends_by_itself_or_at_the_time_limit():
    def wait(seconds):
        threading.Event().wait(seconds)
        return b"done"

    with group(seconds=0) as patient:
        assert submit(patient, "short", lambda: wait(1.5)).result().payload == b"done"
    with group(seconds=2) as strict:
        assert submit(strict, "long", lambda: wait(60)).result().status == Status.TIMED_OUT
        assert not remaining_children()


def test_a_child_and_its_own_children_die_with_the_parent(python, tmp_path):
    os.mkfifo(tmp_path / "held")
    script = """
        import subprocess
        from tritune._compile_service.scheduler import Group
        jobs = Group(1, 0)
        sleep = lambda: subprocess.run(["sleep", "300"], stdout=open("held", "w"))
        ticket = jobs.reserve("sleep", sleep)
        jobs.start(ticket)
        ticket.result()
    """
    parent = python.start(script, env={"TMPDIR": str(tmp_path)})
    with open(tmp_path / "held") as held:
        parent.send_signal(signal.SIGKILL)
        assert held.read() == ""  # the end comes once no process has the pipe open
