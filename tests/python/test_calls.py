"""Kernels, calls, batches and the store, run for real on the host driver."""

import contextlib
import json
import logging
import os
import pty
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import host_kernels as host
import tritune

CALLS = Path(__file__).parent.parent / "data" / "calls"
N = 1000


@pytest.fixture
def x():
    return np.arange(N, dtype=np.float32)


def test_a_kernel_takes_its_grid_and_arguments_at_each_launch(x):
    kernel = tritune.Kernel.load(host.kernel().to_bytes())
    assert kernel.params[0].name == "x" and kernel.driver == "host"
    for n, by in ((N, 2.0), (70, -1)):
        y = np.zeros_like(x)
        kernel.launch((-(-n // 64),), x, y, by, n)
        assert np.array_equal(y[:n], x[:n] * by) and not y[n:].any()


@pytest.mark.parametrize(
    ("kind", "c_type", "value", "stored"),
    [
        ("bool", "bool", True, 1),
        ("i8", "int8_t", -128, -128),
        ("u8", "uint8_t", 255, 255),
        ("i16", "int16_t", -32768, -32768),
        ("u16", "uint16_t", 65535, 65535),
        ("i32", "int32_t", np.int64(-(2**31)), -(2**31)),
        ("u32", "uint32_t", 2**32 - 1, 2**32 - 1),
        ("i64", "int64_t", -(2**63), -(2**63)),
        ("u64", "uint64_t", 2**63, 2**63),
        ("f32", "float", 0.1, np.float32(0.1)),
        ("f64", "double", 0.1, 0.1),
        ("bf16", "uint16_t", -1.5, 0xBFC0),
    ],
)
def test_scalars_arrive(kind, c_type, value, stored):
    source = f"void put(const tritune_program *p, double *out, {c_type} v) {{ *out = v; }}"
    out = np.zeros(1)
    tritune.Kernel("put", ["pointer", kind], driver="host", source=source).launch((1,), out, value)
    assert out[0] == stored


def test_half_scalars_round_as_numpy_does():
    source = "void put(const tritune_program *p, uint16_t *out, uint16_t v) { *out = v; }"
    kernel = tritune.Kernel("put", ["pointer", "f16"], driver="host", source=source)
    random = np.random.default_rng(0)
    values = [0.0, -0.0, 65504, 65519.9, 65520, np.inf, 2**-24, 2**-25, 2**-14 - 2**-26, 2049, 2051]
    out = np.zeros(1, np.float16)
    for value in [*values, *random.normal(size=300) * 2.0 ** random.integers(-28, 18, 300)]:
        kernel.launch((1,), out, value)
        with np.errstate(over="ignore"):
            assert out.tobytes() == np.float16(value).tobytes(), value


@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        ({"n": 2**31}, OverflowError, "2147483648 does not fit its i32"),
        ({"n": 1.5}, TypeError, "float"),
        ({"grid": (-1,)}, ValueError, r"a grid is .* not \(-1,\)"),
        ({"grid": (1, 1, 1, 1)}, ValueError, "a grid is one to three"),
        ({"grid": 4}, TypeError, "a grid is"),
        ({"y": [1.0]}, TypeError, "array 1 is a list"),
    ],
)
def test_bad_launches_name_the_cause(x, change, kind, cause):
    given = {"grid": (1,), "y": np.zeros_like(x), "n": 8} | change
    with pytest.raises(kind, match=cause):
        host.kernel().launch(given["grid"], x, given["y"], 2.0, given["n"])


def test_tuning_rejects_bad_candidates_and_the_launch_runs_the_winner(x, caplog):
    bodies = {"wrong": host.WRONG, "slow": host.SLOW, "crashes": host.CRASHES, "right": host.RIGHT}
    call = tritune.Call("scale", [host.candidate(N, b, description=d) for d, b in bodies.items()])
    y = np.full_like(x, 7)
    with caplog.at_level(logging.DEBUG, "tritune"):
        report = call.tune(x, y)
    assert (y == 7).all()
    verdicts = [outcome.verdict for outcome in report.outcomes]
    assert verdicts == ["wrong result", "passed", "execution failed", "passed"]
    assert (report.choice, report.winner.description) == ("tuned", "right")
    assert json.loads(report.json)["winner"] == 3
    table = str(report).splitlines()
    assert table[1].split()[:2] == ["config", "verdict"] and table[2].split()[:2] == ["*", "right"]
    assert any("scale" in record.message for record in caplog.records)
    call.launch(x, y)
    assert np.array_equal(y, 2 * x)
    assert [each.description for each in call.winner().candidates] == ["right"]


def test_a_report_prints_descriptions_as_text(x):
    call = tritune.Call("a\x1b[2Jb", [host.candidate(N, description="c\n\x07é")])
    table = str(call.tune(x, x.copy()))
    assert r"a\x1b[2Jb" in table and r"c \x07é" in table


def test_when_every_candidate_fails_the_error_has_the_report(x):
    candidates = [host.candidate(N, host.CRASHES), host.candidate(N, "syntax error")]
    with pytest.raises(tritune.Error, match="execution failed") as caught:
        tritune.Call("scale", candidates).launch(x, x.copy())
    assert caught.value.status == tritune.Status.NO_CANDIDATE
    with pytest.raises(tritune.Error) as caught:
        tritune.Call("scale", candidates).tune(x, x.copy())
    assert caught.value.report.outcomes[1].verdict == "compile failed"


@pytest.mark.parametrize("library", [np, torch])
def test_a_reference_gets_arrays_of_the_callers_library_and_outvotes_the_majority(x, library):
    x = library.asarray(x)
    y = library.zeros_like(x)

    def reference(stream, source, target):
        assert type(source) is type(x)
        target[:] = source * 2

    wrong = [host.candidate(N, host.WRONG, block, "wrong") for block in (32, 64)]
    call = tritune.Call("scale", [*wrong, host.candidate(N, host.SLOW)], reference=reference)
    assert call.tune(x, y).winner.description == "right"
    assert not y.any()


def test_an_exception_in_a_reference_is_raised_as_it_is(x):
    with pytest.raises(ZeroDivisionError):
        host.call(N, reference=lambda *_: 1 / 0).tune(x, x.copy())


def test_a_strided_view_is_updated_once_and_its_gaps_are_kept():
    source = "void bump(const tritune_program *p, double *x) { x[2 * p->id[0]] += 1; } // %d"
    kernels = [
        tritune.Kernel("bump", ["pointer"], driver="host", source=source % i) for i in (0, 1)
    ]
    whole = np.zeros(21)
    tritune.Call("bump", [tritune.Candidate(k, (10,), [None]) for k in kernels]).launch(whole[1::2])
    assert whole.tolist() == [0, 1] * 10 + [0]


def test_a_saved_call_is_the_same_call(x):
    call = tritune.Call.load(host.call(N, metadata=b"\0note").to_bytes())
    assert (call.name, call.driver, call.metadata) == ("scale", "host", b"\0note")
    assert call.candidates[1][1:] == ((16, 1, 1), (None, None, 2.0, N), "right")
    compiled = call.compile()
    assert all(each.kernel.image for each in compiled.candidates)
    y = np.zeros_like(x)
    compiled.launch(x, y)
    assert np.array_equal(y, 2 * x)


def test_jaxlibs_calls_can_be_inspected(x):
    call = tritune.Call.load(CALLS / "host_tma.call")
    (candidate,) = call.candidates
    descriptor = next(arg for arg in candidate.args if isinstance(arg, tritune.Descriptor))
    assert len(descriptor.shape) == len(descriptor.block) == 2 and descriptor.strides[-1] == 1
    assert ".entry" in candidate.kernel.source and candidate.kernel.compute_capability == 90
    assert len(tritune.Call.load(CALLS / "matmul_autotuned.call").candidates) > 1
    with pytest.raises(ValueError, match="host memory, which a cuda kernel cannot use"):
        call.launch(x, x)
    with pytest.raises(tritune.InvalidError):
        tritune.Call.load(b"no call")


def test_the_store_serves_a_second_call_and_can_be_merged_and_cleared(x, tmp_path):
    y, other = x.copy(), tmp_path / "other é"
    assert host.call(N).tune(x, y).choice == "tuned"
    assert [record["name"] for record in tritune.store.records()] == ["scale"]
    with pytest.raises(tritune.Error) as caught:
        host.call(N, cache_dir=other, require_stored=True).tune(x, y)
    assert caught.value.status == tritune.Status.NOT_TUNED
    assert tritune.store.merge(tmp_path / "store", cache_dir=other).records == 1
    again = host.call(N, cache_dir=other, require_stored=True).tune(x, y)
    assert (again.choice, again.compiled, again.timed_launches) == ("stored", 0, 0)
    assert tritune.store.prune(3600).records == 0
    assert tritune.store.clear().records == 1
    assert tritune.store.totals() == (0, 0, 0)


def test_a_batch_tunes_equal_problems_once_and_filters_by_name(x):
    batch = tritune.Batch()
    for name, n in (("a", N), ("a", N), ("ab", 500), ("b", 100)):
        batch.add(host.call(n, name), x[:n], x[:n].copy())
    assert sorted(report.name for report in batch.tune("a*")) == ["a", "ab"]
    assert batch.tune() == []


def test_a_batchs_error_has_the_reports_and_an_unreadable_capture_has_none(x, tmp_path):
    (tmp_path / "broken.capture").write_text("no capture")
    batch = tritune.Batch()
    batch.add_captures(tmp_path)
    batch.add(host.call(N, "sound"), x, x.copy())
    with pytest.raises(tritune.Error, match=r"broken\.capture") as caught:
        batch.tune()
    assert [(each.name, each.choice) for each in caught.value.reports] == [("sound", "tuned")]


def test_captures_are_tuned_elsewhere(x, tmp_path):
    host.call(N, capture=tmp_path / "captured", default_config=True).launch(x, x.copy())
    batch = tritune.Batch()
    batch.add_captures(tmp_path / "captured")
    assert [report.choice for report in batch.tune()] == ["tuned"]
    assert host.call(N).tune(x, x.copy()).choice == "stored"


SLEEPS = """
    import sys, numpy as np, host_kernels as host
    from tritune import Call
    body = "int usleep(unsigned); if (i == 0) usleep(%s); " % sys.argv[1] + host.RIGHT
    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    call = Call("sleepy", [host.candidate(8, body, block) for block in (8, 16)])
    print("ready", flush=True)
    try:
        call.launch(x, y)
    except KeyboardInterrupt:
        print("interrupted", y.any())
"""


def test_ctrl_c_stops_a_tuning_and_leaves_the_arrays(python):
    process = python.start(SLEEPS, 9_000_000)
    assert process.stdout.readline() == "ready\n"
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert python.finish(process) == "interrupted False\n"


INTERRUPTED_WHILE_PRINTING = """
    import sys
    flush = sys.stderr.flush
    def interrupt():
        sys.stderr.flush = flush
        flush()
        raise KeyboardInterrupt
    sys.stderr.flush = interrupt
"""


@pytest.mark.parametrize("prelude", ["", INTERRUPTED_WHILE_PRINTING], ids=["signal", "printing"])
def test_a_long_tuning_shows_progress_on_a_terminal_and_erases_it(python, prelude):
    terminal, device = pty.openpty()
    process = python.start(prelude + SLEEPS, 9_000_000, stderr=device)
    os.close(device)
    shown = b""
    while b"tritune: sleepy: " not in shown:
        shown += os.read(terminal, 4096)
    if not prelude:
        process.send_signal(signal.SIGINT)
    assert python.finish(process) == "ready\ninterrupted False\n"
    with contextlib.suppress(OSError), open(terminal, "rb", buffering=0) as rest:
        while chunk := rest.read(4096):
            shown += chunk
    assert shown.endswith(b"\r\x1b[K")


def test_other_threads_run_during_a_launch():
    source = "void wait(const tritune_program *p, volatile int *f) { f[0] = 1; while (!f[1]); }"
    flags = np.zeros(2, np.int32)
    kernel = tritune.Kernel("wait", ["pointer"], driver="host", source=source)
    thread = threading.Thread(target=kernel.launch, args=((1,), flags))
    thread.start()
    while not flags[0] and thread.is_alive():
        time.sleep(0.01)
    flags[1] = 1
    thread.join()
    assert flags[0] == 1


def test_printing_to_closed_standard_streams_reaches_none_of_the_librarys_files(python):
    python(
        """
import os, numpy, host_kernels
kept = os.dup(2)
for number in (0, 1, 2):
    os.close(number)
host_kernels.call(1000).tune(*numpy.ones((2, 1000), "f"))
taken = []
for number in (1, 2):
    try:
        taken.append(os.write(number, b"heartbeat"))
    except OSError:
        pass
os.dup2(kept, 2)
os.dup2(kept, 1)
assert not taken
"""
    )
