"""run and tune, on the host driver."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from .support import (
    BAD,
    BUFFERS,
    GOOD,
    HOSTILE,
    PROGRAM,
    as_json,
    doubling,
    host_call,
    kernel,
    on_terminal,
    refusal,
    text,
    tritune,
    verdicts,
    winner,
)

X = np.arange(1, 65, dtype=np.float32)
FROM_FILE = ["--in", "x.npy", "--out", "f32:64"]


@pytest.fixture(autouse=True)
def x_file(sandbox):
    np.save("x.npy", X)


def test_run_is_silent_and_gives_the_right_result_among_bad_candidates():
    assert text("run", host_call(BAD | GOOD), *FROM_FILE, "--save", "y.npy") == ""
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X, strict=True)


@pytest.mark.parametrize("flag", [["--uncompared", "1"], ["--outputs", "k:0"]])
def test_a_flag_leaves_a_buffer_out_of_the_comparison(flag):
    call = host_call(GOOD | {"half": BAD["half"]})
    assert verdicts(as_json("tune", call, *BUFFERS))["half"] == "wrong result"
    assert verdicts(as_json("tune", call, *BUFFERS, *flag))["half"] == "passed"


def test_zeros_hide_no_wrong_candidate_and_the_record_says_what_it_rests_on():
    np.save("x.npy", 0 * X)
    thrice = kernel("for (int i = 0; i < 64; i++) y[i] = 3 * x[i];")
    report = as_json("tune", host_call(GOOD | {"thrice": thrice}), *FROM_FILE)
    assert verdicts(report)["thrice"] == "wrong result"
    assert report["evidence"]["made_up"]
    assert report["evidence"]["buffers"][0]["constant"]


def test_tune_ranks_and_gives_each_rejection_its_reason():
    call = host_call(BAD | GOOD)
    table = text("tune", call, *BUFFERS, "--log-file", "log")
    report = json.loads(Path("log").read_text())
    assert winner(report) == "fast"
    assert verdicts(report) == {
        "half": "wrong result",
        "overrun": "wrote out of bounds",
        "crash": "execution failed",
        "typo": "compile failed",
        "slow": "passed",
        "fast": "passed",
    }
    assert re.search(r"1  fast .* ±.*█.* 1\.00\xd7 +winner\n +2  slow .* ±.*█.* passed\n", table)
    for each in report["candidates"][:4]:
        assert re.search(f"✗  {each['description']} +{each['verdict']}\n", table)
        assert each["message"].splitlines()[0] in table
    assert "2 of 6 candidates passed" in table and "\x1b" not in table

    again = as_json("tune", call, *BUFFERS)
    assert (again["choice"], winner(again), again["timed_launches"]) == ("stored", "fast", 0)


@pytest.mark.parametrize("command", ["run", "tune"])
def test_an_update_in_place_is_applied_once(command):
    add = "for (int i = 0; i < 64; i++) x[i] += y[i];"
    call = host_call({"one": kernel(add), "two": kernel(add + ";")})
    report = as_json(command, call, "--inout", "x.npy", "--save", "x.npy", "--in", "x.npy")
    assert report["timed_launches"] > 2
    np.testing.assert_array_equal(np.load("x.npy"), 2 * X)


def test_in_is_a_promise_that_the_buffer_does_not_change():
    scribble = GOOD["fast"].replace("2 * x[i]", "2 * x[i], x[i] = 0")
    call = host_call({"a": scribble, "b": scribble + " ", "clean": GOOD["slow"]})
    assert winner(as_json("tune", call, *BUFFERS)) == "clean"


def test_the_winner_is_a_call_of_its_own():
    tritune("tune", host_call(GOOD, metadata="note"), *BUFFERS, "-o", "best.call")
    best = as_json("inspect", "best.call")
    assert len(best["candidates"]) == 1 and best["metadata"] == "note"
    assert text("inspect", "best.call", "--source", "-") == GOOD["fast"]
    tritune("run", "best.call", *FROM_FILE, "--save", "y.npy", "--no-cache", "--cc", "/missing")
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


def test_an_expected_output_outvotes_the_majority_and_the_store():
    triple = GOOD["fast"].replace("2 *", "3 *")
    call = host_call({"a": triple, "b": triple + " ", "right": GOOD["slow"]})
    np.save("want.npy", 2 * X)
    assert verdicts(as_json("tune", call, *FROM_FILE))["right"] == "wrong result"
    report = as_json("tune", call, *FROM_FILE, "--expect", "want.npy")
    assert verdicts(report) == {"a": "wrong result", "b": "wrong result", "right": "passed"}


def test_run_checks_a_single_candidate_against_an_expected_output():
    call = host_call({"only": GOOD["fast"]})
    np.save("want.npy", 2 * X)
    tritune("run", call, *FROM_FILE, "--expect", "want.npy")
    assert "wrong result" in refusal("run", call, *FROM_FILE, "--expect", "x.npy", "--save", "y")
    assert "--expect is f32:8x8" in refusal("run", call, *FROM_FILE, "--expect", "f32:8x8")


def test_with_no_good_candidate_every_reason_is_given_and_nothing_is_written():
    call = host_call({name: BAD[name] for name in ("crash", "typo")})
    result = tritune("tune", call, *BUFFERS, "-o", "best.call", "--json", status=1)
    assert json.loads(result.stdout)["winner"] is None
    assert "crash" in result.err and "nonsense" in result.err and not Path("best.call").exists()


def test_a_time_budget_gives_a_partial_result():
    call = host_call({str(n): doubling(delay=100_000_000 + n) for n in range(8)})
    table = text("tune", call, *BUFFERS, "--time-budget", "1ms")
    assert "partial" in table and "not reached" in table and "winner" in table


def test_the_librarys_warnings_go_to_stderr():
    result = tritune("tune", host_call(GOOD), *BUFFERS, "--cache-dir", "/dev/null/store", "--json")
    assert winner(json.loads(result.stdout)) == "fast"
    assert result.err.count("tritune: warning:") == 1 and "/dev/null/store" in result.err


def test_a_terminal_gets_progress_and_names_cannot_drive_it(monkeypatch):
    call = host_call({HOSTILE: GOOD["fast"], HOSTILE + "!": BAD["crash"]} | GOOD, name=HOSTILE)
    shown = on_terminal("tune", call, *BUFFERS)
    assert "compiling" in shown and "timing" in shown and "\x1b[32m" in shown
    assert r"a\x1b[31m" in shown and not set(shown) & set("\x07\x9b\u202e")
    monkeypatch.setenv("TERM", "dumb")
    assert "\x1b" not in on_terminal("tune", call, *BUFFERS, "--no-cache")
    assert as_json("tune", call, *BUFFERS)["name"] == HOSTILE


def start_slow_tuning(*words):
    """Returns once a candidate is running; each would end by itself after a while."""
    body = f'close(creat("{Path("../started").resolve()}", 0600)); sleep(20);'
    prelude = "int creat(const char *, unsigned), close(int); unsigned sleep(unsigned);"
    call = host_call({"a": prelude + kernel(body), "b": prelude + kernel(body + ";")})
    process = subprocess.Popen(
        [PROGRAM, "tune", call, *BUFFERS, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path("../started").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


def test_ctrl_c_cancels_with_130_and_blames_no_candidate():
    process = start_slow_tuning("-o", "best.call", "--save", "y.npy")
    os.killpg(process.pid, signal.SIGINT)  # as a terminal sends it
    assert process.communicate(timeout=9) == (b"", b"tritune: interrupted\n")
    assert process.returncode == 130 and sorted(os.listdir()) == ["k.call", "x.npy"]
    for record in as_json("cache", "list")["problems"]:
        assert set(verdicts(record).values()) == {"not reached"}


def test_a_killed_tuning_leaves_no_file():
    process = start_slow_tuning("-o", "best.call")
    process.kill()
    process.communicate(timeout=9)
    assert sorted(os.listdir()) == ["k.call", "x.npy"]
