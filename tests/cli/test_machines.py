"""What differs between machines and between the ways that people start a program."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from .support import BUFFERS, BUILD, GOOD, PROGRAM, host_call, refusal, text, tritune

STANDIN = {"LD_LIBRARY_PATH": str(BUILD / "standin")}


def test_a_tilde_in_a_path_is_the_home_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TRITUNE_CACHE_DIR", "~/kernels")
    tritune("tune", host_call(GOOD), *BUFFERS, "--log-file=~/log")
    assert sorted(os.listdir(tmp_path / "home")) == ["kernels", "log"]
    assert "only ~ itself" in refusal("cache", "list", "--cache-dir=~other/x", status=2)


def test_values_are_taken_as_people_write_them():
    flags = ["--memory-cap", "2Gi", "--time-budget", "20sec ", "--l2", " warm\r"]
    arrays = ["--in", "Float32:8X8:Zeros ", "--out", "F32:64 "]
    key = json.loads(text("tune", host_call(GOOD), *arrays, *flags, "--json"))["key"]
    assert key["arguments"] == "f32[8,8], f32[64]" and "l2=warm" in key["settings"]


def test_half_a_line_in_a_log_costs_no_other_and_any_line_end_serves():
    for name in ("first", "second", "third"):
        tritune("tune", host_call(GOOD, name=name), *BUFFERS, "--log-file", "log")
        if name == "second":
            os.truncate("log", Path("log").stat().st_size - 200)
    for end in (b"\n", b"\r", b"\r\n"):
        shown = tritune(
            "report", "-", "-o", "-", input=Path("log").read_bytes().replace(b"\n", end)
        )
        assert b"2 problems" in shown.stdout and "on line 2," in shown.err


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def is_tethered(pid):
    """Whether the kernel has been asked to signal through its descriptor 5."""
    fields = Path(f"/proc/{pid}/fdinfo/5").read_text().split()
    return bool(int(fields[fields.index("flags:") + 1], 8) & os.O_ASYNC)


def comes_true(condition):
    end = time.monotonic() + 20
    while not condition() and time.monotonic() < end:
        time.sleep(0.01)
    return condition()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_compiler_and_its_children_end_with_the_program(number):
    script = (
        '[ "$1" = --version ] && exec cc "$@"\nsleep 40 &\necho $! >pid$$\nmv pid$$ pid\nwait\n'
    )
    Path("cc").write_text(f"#!/bin/sh\n{script}")
    Path("cc").chmod(0o755)
    job = subprocess.Popen([PROGRAM, "tune", host_call(GOOD), *BUFFERS, "--cc", "./cc"])
    assert comes_true(Path("pid").exists)
    sleeper = int(Path("pid").read_text())
    assert comes_true(lambda: is_tethered(sleeper))  # on a busy host, the compiler gets ahead
    job.send_signal(number)
    job.wait()
    assert comes_true(lambda: not is_running(sleeper))


def test_the_doctor_names_each_problem_and_its_remedy():
    Path("file").touch()
    hidden = os.environ | STANDIN | {"STANDIN_DEVICES": "0"}
    flags = ["--worker", "./missing", "--cache-dir", "file/store"]
    shown = text("doctor", *flags, status=1, env=hidden)
    assert "set TRITUNE_CACHE_DIR" in shown and "./missing, which is not a program" in shown
    assert "there is no GPU" in shown and "3 problems found" in shown
    shown = text("doctor", status=1, env=hidden)
    assert "a trial ran in the worker" in shown and "1 problem found" in shown


def test_the_doctor_warns_of_mps():
    shared = os.environ | STANDIN | {"STANDIN_DEVICES": "1", "TRITUNE_PTXAS": "none"}
    shown = text("doctor", status=1, env=shared)
    assert "compiler: the driver's JIT" in shown and "MPS" not in shown
    assert "problem: under MPS" in text("doctor", status=1, env=shared | {"STANDIN_MPS": "1"})
