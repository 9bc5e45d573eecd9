"""Buckets and tuning in the background, with twins on the host driver."""

import contextlib
import functools
import gc
import json
import logging
import re
import signal
import threading
import time
import weakref

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tritune
from simple_kernels import add, blocks, double_tiles, set_tile_rows, total
from tritune import _keys, _native
from tritune._compile_service import scheduler
from tritune._library.background import run_soon
from tritune._library.settings import Settings

FLOATS = ("torch.float32",) * 3
CONFIGS = [triton.Config({"BLOCK": block}) for block in (64, 128, 256, 512)]
SERVING = {"buckets": {"n": "pow2"}, "background": True}
# The twin of BLOCK=512 takes no time. The others count to a number first.
SLOW = "if (BLOCK != 512 && !p->id[0]) for (volatile int i = 0; i < 400000; i++);"


@pytest.fixture(scope="module")
def shared_images(tmp_path_factory):
    return tmp_path_factory.mktemp("images")


@pytest.fixture(autouse=True)
def quick_twins(twins, monkeypatch, store, shared_images):
    """The tests share their compiled code, and nothing else."""
    import twins as module

    (store / "v1").mkdir(parents=True)
    (store / "v1/images").symlink_to(shared_images)
    monkeypatch.setitem(module.BODIES, "add", SLOW + module.BODIES["add"])
    yield module
    _native.stop_tunings()
    assert tritune.wait(120)


@contextlib.contextmanager
def queue_held():
    """No tuning begins within the block."""
    released = threading.Event()

    class Job:
        def make(self, stream, addresses):
            released.wait()

        def done(self, *_):
            pass

    _native.tune_later(Job(), "host", Settings({}).handle, 0, [])
    try:
        yield
    finally:
        released.set()
    assert tritune.wait(120)


def launch(kernel, n, grid=blocks):
    x, out = torch.arange(float(n)), torch.zeros(n + 1)
    compiled = kernel[grid](x, x, out, n)
    assert torch.equal(out[:n], 2 * x) and out[n] == 0
    return compiled


def rows(kernel):
    return {row.sizes["n"]: row for row in tritune.table(kernel).rows}


def test_a_bucket_is_tuned_once_and_stored(tmp_path):
    kernel = tritune.autotune(CONFIGS, ["n"], buckets={"n": [100, 3000]})(add)
    for n in (2000, 101, 3000, 7, 3001):
        launch(kernel, n)
    assert set(kernel.cache) == {(n, *FLOATS) for n in (100, 3000, 4096)}
    assert list(rows(kernel)) == [(1, 100), (101, 3000), (3001, 4096)]
    again = tritune.autotune(CONFIGS, ["n"], buckets="n=100/3000", require_stored=True)(add)
    launch(again, 1234)
    assert again.best_config is kernel.cache[3000, *FLOATS]

    table = tritune.table(kernel)
    assert "n=101..3000, torch.float32" in str(table).splitlines()[3]
    table.save(tmp_path / "table.json")
    saved = json.loads((tmp_path / "table.json").read_text())["rows"][1]
    assert saved["sizes"] == {"n": [101, 3000]} and saved["config"].startswith("BLOCK=512,")
    assert saved["time_us"] > 0 and saved["choice"] == "tuned"


@pytest.mark.parametrize(
    ("buckets", "cause"),
    [
        ({"m": "pow2"}, "'m', which is not in add's key"),
        ({"n": "pow3"}, "'pow2' or a list"),
        ({"n": "16"}, "'pow2' or a list"),
        ({"n": 16}, "'pow2' or a list"),
        ({"n": []}, "'pow2' or a list"),
        ({"n": [1.5]}, "'pow2' or a list"),
        ({"n=1,m": [4]}, "'pow2' or a list"),
        ({"n": [8, 4]}, "bounds that rise"),
    ],
)
def test_bad_buckets_are_refused_when_decorating(buckets, cause):
    with pytest.raises(tritune.InvalidError, match=cause):
        tritune.autotune(CONFIGS, ["n"], buckets=buckets)(add)


def test_no_launch_after_the_first_waits_for_the_compiler(monkeypatch, caplog):
    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(add)
    with queue_held():
        launch(kernel, 1024)
        assert kernel.report.choice == "interim"
        interim, compile_here = kernel.best_config, tritune._compiled.compile_one

        def compile_elsewhere(*args):
            assert threading.current_thread() is not threading.main_thread()
            return compile_here(*args)

        monkeypatch.setattr("tritune._compiled.compile_one", compile_elsewhere)
        monkeypatch.setattr("tritune._deferring.FirstLaunch", None)
        for n in (1000, 1, 4096, 77):
            assert launch(kernel, n).kernel.params[-1].name == "n"  # also where it is 1
            assert kernel.best_config is interim
        assert [row.choice for row in rows(kernel).values()].count("borrowed") == 3
        assert not tritune.wait(0.01)
    assert {(row.choice, row.config[:9]) for row in rows(kernel).values()} == {
        ("tuned", "BLOCK=512")
    }
    launch(kernel, 1)
    assert tritune.wait() and kernel.best_config is CONFIGS[3]
    assert launch(kernel, 1).kernel.params[-1].name == "out"  # the exact variant has come
    assert launch(kernel, 30_000) and kernel.best_config is CONFIGS[3]
    assert not [r for r in caplog.records if r.levelno >= logging.WARNING]


def test_a_key_with_no_family_checks_the_binaries_that_are_known():
    kernel = tritune.autotune(CONFIGS, ["n"], background=True)(add)
    launch(kernel, 1024)
    assert tritune.wait()
    with queue_held():
        launch(kernel, 77)
        assert (kernel.report.choice, kernel.report.compiled) == ("interim", 0)
    assert kernel.report.choice == "tuned" and kernel.cache[77, *FLOATS] is CONFIGS[3]


class Layer:
    def grid(self, meta):
        return (triton.cdiv(self.sizes["n"], meta["BLOCK"]),)


def test_the_tuning_sees_the_launch_as_it_was(caplog):
    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(add)
    layer, tensors = Layer(), []
    with queue_held():
        for n in (4000, 2000, 1000, 500, 3):
            x, out, layer.sizes = torch.rand(n), torch.empty(n), {"n": n}
            grids = [
                lambda meta: (triton.cdiv(n, meta["BLOCK"]),),  # noqa: B023
                lambda meta: [-(-x.numel() // meta["BLOCK"])],  # noqa: B023
                layer.grid,
            ]
            kernel[grids[len(tensors) % 3]](x, x, out, n)
            tensors.append(weakref.ref(x.untyped_storage()))
            x.fill_(float("nan"))
        x = out = grids = None
        assert not any(tensor() for tensor in tensors)
    for record in tritune.store.records():
        assert {candidate["verdict"] for candidate in record["candidates"]} == {"passed"}
        assert not record["evidence"].get("made_up")
    assert len(tritune.store.records()) == 5 and not caplog.records


def test_descriptors_and_views_lead_into_the_snapshot(twins, caplog):
    configs = [triton.Config({"ROWS": rows}, pre_hook=set_tile_rows) for rows in (8, 16)]
    settings = {"background": True, "compare": False, "isolate": False}
    kernel = tritune.autotune(configs, [], **settings)(double_tiles)
    x, y = torch.rand(2, 64, 64)
    with queue_held():
        kernel[(2,)](*(TensorDescriptor.from_tensor(each, [8, 64]) for each in (x, y)))
        assert kernel.report.choice == "interim" and x.data_ptr() in twins.record
    assert kernel.report.choice == "tuned" and x.data_ptr() not in twins.record
    assert not caplog.records


def test_a_grid_that_cannot_be_copied_is_tuned_in_the_foreground(caplog):
    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(add)
    sizes = {700}
    launch(kernel, 700, lambda meta: (triton.cdiv(max(sizes), meta["BLOCK"]),))
    assert tritune.wait() and "add cannot be tuned in the background" in caplog.text
    launch(kernel, 700)
    assert kernel.report.choice == "tuned" and kernel.best_config is CONFIGS[3]


def test_a_config_that_has_run_and_is_rejected_is_warned_of(quick_twins, monkeypatch, caplog):
    body = SLOW + quick_twins.EACH + " out[i] = x[i] + y[i] + (BLOCK == 512 && i > 600);"
    monkeypatch.setitem(quick_twins.BODIES, "add", body)
    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(add)
    launch(kernel, 512)
    assert tritune.wait()
    x = torch.rand(1024)
    kernel[blocks](x, x, torch.empty(1024), 1024)
    assert kernel.best_config is CONFIGS[3] and tritune.wait()
    assert caplog.text.count("has already run for the key (1024,") == 1
    launch(kernel, 1024)
    with queue_held():
        launch(kernel, 256)
        assert kernel.best_config is not CONFIGS[3]


def test_reset_to_zero_holds_for_a_borrowed_config():
    kernel = tritune.autotune(CONFIGS, ["n"], reset_to_zero=["out"], **SERVING)(total)
    for n in (1024, 2048):
        out = torch.full((1,), 5.0)
        kernel[blocks](torch.ones(n), out, n)
        assert out.item() == n


def test_hooks_references_and_in_place_stay_in_the_foreground(caplog):
    def right(x, y, out, n):
        torch.add(x, y, out=out[:n])

    for extra in ({"pre_hook": lambda *_, **__: None}, {"reference": right}, {"in_place": True}):
        kernel = tritune.autotune(CONFIGS[2:], ["n"], cache=False, **SERVING, **extra)(add)
        for n in (512, 1024):
            launch(kernel, n)
            assert kernel.report.choice in ("tuned", "stored")
    assert not caplog.records


@triton.jit
def needs_room(x, n, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    tl.static_assert(BLOCK >= WIDTH)
    tl.store(x, n)


def test_a_stored_bucket_answers_for_another_value_of_a_constexpr():
    x, given = torch.zeros(1, dtype=torch.int32), {"buckets": {"WIDTH": "pow2"}, "compare": False}
    tritune.autotune(CONFIGS[:2], ["WIDTH"], **given)(needs_room)[(1,)](x, 32, WIDTH=3)
    later = tritune.autotune(CONFIGS[:2], ["WIDTH"], require_stored=True, **given)(needs_room)
    later[(1,)](x, 32, WIDTH=4)
    assert later.report.choice == "stored"


def test_a_config_that_does_not_fit_a_launch_gives_way():
    kernel = tritune.autotune(CONFIGS[:2], ["n"], buckets={"n": "pow2"}, compare=False)(needs_room)
    x = torch.zeros(1, dtype=torch.int32)
    kernel[(1,)](x, 32, WIDTH=1)
    known = kernel._keys.find((32, "torch.int32"))
    kernel.cache[known.key], known.ranking = CONFIGS[0], CONFIGS[:2]
    kernel[(1,)](x, 32, WIDTH=100)
    assert kernel.best_config is kernel.cache[known.key] is CONFIGS[1]
    with pytest.raises(triton.CompilationError):
        kernel[(1,)](x, 32, WIDTH=1000)
    assert kernel.cache[known.key] is CONFIGS[1]


@triton.jit
def between(x, n, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    tl.static_assert(BLOCK >= WIDTH)
    tl.static_assert(BLOCK <= 2 * WIDTH)
    tl.store(x, n)


@pytest.mark.parametrize("mode", ["search", "background"])
def test_what_failed_for_one_constexpr_may_serve_another(mode, quick_twins, monkeypatch):
    monkeypatch.setitem(quick_twins.BODIES, "between", "")
    space = tritune.ConfigSpace({"BLOCK": [64, 128, 256, 512]})
    serving = {"buckets": {"WIDTH": "pow2"}, "background": True}
    configs, settings = (space, {}) if mode == "search" else (CONFIGS, serving)
    kernel = tritune.autotune(configs, ["WIDTH"], compare=False, **settings)(between)
    for width in (64, 256):
        kernel[(1,)](torch.zeros(1), 3, WIDTH=width)
        assert kernel.best_config.kwargs["BLOCK"] in (width, 2 * width)
        tritune.wait()


def choices(kernel):
    return [row.choice for row in tritune.table(kernel).rows]


def add_up(kernel, n):
    x = torch.rand(n)
    kernel[blocks](x, x, torch.empty(n), n)


def test_a_lack_of_room_sends_only_its_own_key_to_the_foreground():
    kernel = tritune.autotune(CONFIGS[2:], ["n"], **SERVING, memory_cap=2_000_000)(add)
    for n in (64, 55555, 55555):
        add_up(kernel, n)
        tritune.wait()
    with queue_held():
        add_up(kernel, 256)
        assert choices(kernel)[1] == "borrowed" and choices(kernel)[2] in ("tuned", "default")


@pytest.mark.parametrize("budget", [0, 100])
def test_compiles_give_way_to_the_programs_unless_that_would_use_a_budget_up(budget, monkeypatch):
    asked = []
    monkeypatch.setattr(scheduler, "_is_program_compiling", lambda: asked.append(True))
    monkeypatch.setattr("tritune._library.background.is_awaited", lambda: False)
    settings = {"background": True, "cache": False, "time_budget": budget}
    configs = [triton.Config({"BLOCK": 64}, maxnreg=100 + budget + i) for i in range(4)]
    add_up(tritune.autotune(configs, [], **settings)(add), 64)
    assert tritune.wait() and bool(asked) == (not budget)


def test_a_key_is_still_tuned_after_ctrl_c_in_its_first_launch(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(add)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tritune._launching.generals.Generals.require", interrupt)
        add_up(kernel, 1024)
    add_up(kernel, 1024)
    tritune.wait()
    assert choices(kernel) == ["tuned"]


def test_under_capture_the_store_comes_before_a_relative(monkeypatch):
    def make():
        return tritune.autotune(CONFIGS[2:], ["n"], **SERVING)(add)

    first, second = make(), make()
    for kernel, n in (first, 64), (first, 128), (second, 64):
        add_up(kernel, n)
        tritune.wait()
    monkeypatch.setattr("tritune._torch.is_capturing", lambda: True)
    add_up(second, 128)
    assert choices(second) == ["stored"] * 2


def test_a_key_that_was_met_under_capture_is_tuned_at_its_next_launch(monkeypatch):
    kernel = tritune.autotune(CONFIGS[2:], ["n"], **SERVING)(add)
    add_up(kernel, 64)
    with monkeypatch.context() as patch:
        patch.setattr("tritune._torch.is_capturing", lambda: True)
        add_up(kernel, 128)
    assert tritune.wait(120) and choices(kernel) == ["tuned", "borrowed"]
    add_up(kernel, 128)
    assert tritune.wait(120) and choices(kernel) == ["tuned"] * 2


def test_the_last_variant_outlives_its_table():
    kernel = tritune.autotune(CONFIGS[3:], ["n"])(add)
    x = torch.rand(64)
    compiled = kernel[blocks](x, x, torch.empty(64), 64)
    for variants in kernel._variants.values():
        variants.clear()  # as another thread may at any time
    reused = [(i, i, i) for i in range(5000)]
    assert kernel[blocks](x, x, torch.empty(64), 64) is compiled and reused


def test_a_swap_under_many_launching_threads():
    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(add)
    stop, failures = threading.Event(), []

    def serve(n):
        try:
            while not stop.wait(0.01):
                launch(kernel, n)
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=serve, args=(1000 + 100 * i,)) for i in range(16)]
    with queue_held():
        for thread in threads:
            thread.start()
        for n in (1000, 2000, 4000):
            launch(kernel, n)
    stop.set()
    for thread in threads:
        thread.join()
    assert not failures and [row.choice for row in rows(kernel).values()] == ["tuned"] * 3


def test_a_space_is_searched_in_the_background_and_revisited():
    space = tritune.ConfigSpace({"BLOCK": [64, 128, 256, 512]}, num_warps=[4], num_stages=[3])
    kernel = tritune.autotune(space, ["n"], **SERVING)(add)
    for n in (1024, 2048, 1024):
        launch(kernel, n)
        assert tritune.wait()
    assert [row.choice for row in rows(kernel).values()] == ["stored", "tuned"]
    assert {config.kwargs["BLOCK"] for config in kernel.cache.values()} == {512}


def test_the_patch_takes_both_settings(stock):
    kernel = triton.autotune(CONFIGS, ["n"])(add)
    tritune.patch_triton(background=True, buckets="other=pow2, add:n=pow2")
    for n in (1000, 2000):
        launch(kernel, n)
    assert tritune.wait() and kernel.cache == {(n, *FLOATS): CONFIGS[3] for n in (1024, 2048)}
    assert list(rows(kernel)) == [(513, 1024), (1025, 2048)]


def test_memory_is_bounded_over_many_keys(monkeypatch):
    monkeypatch.setattr(_keys, "MOST_KEYS", 20)
    kernel = tritune.autotune(CONFIGS, ["n"], buckets={"n": range(1, 257)}, background=True)(add)
    x, stopper = torch.ones(256), threading.Thread(target=_native.stop_tunings)
    with queue_held():
        for n in range(16, 256):
            kernel[blocks](x, x, x, n)
        assert len(kernel.cache) == len(rows(kernel)) == 20
        dropped = [each for each in gc.get_objects() if type(each) is _keys.Known and each.has_job]
        dropped = weakref.WeakSet(known for known in dropped if known.key not in kernel.cache)
        assert len(dropped) == 220
        stopper.start()
        stopper.join(0.5)
    stopper.join()
    gc.collect()
    assert not dropped and len(kernel.cache) <= 20


PROGRAM = """
    import os, sys, threading, warnings, torch, triton, tritune, pytest, twins
    from simple_kernels import add, blocks
    from tritune._library.settings import Settings

    os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"  # or Triton 3.9 prints a warning
    twins.Twins(pytest.MonkeyPatch())
    twins.BODIES["add"] = "for (volatile int i = 0; i < 5000000; i++);" + twins.BODIES["add"]
    configs = [triton.Config({"BLOCK": block}) for block in (64, 128, 256, 512)]
    kernel = tritune.autotune(configs, ["n"], buckets={"n": "pow2"}, background=True)(add)
    x = torch.ones(4096)
    for n in (64, 128, 256, 512, 1024, 2048, 4096):
        kernel[blocks](x, x, torch.empty(n), n)

    class LastJob:  # so that the queue is not empty before Ctrl-C comes, however late that is
        released = threading.Event()
        def make(self, *_): self.released.wait()
        def done(self, *_): pass

    tritune._native.tune_later(LastJob(), "host", Settings({}).handle, 0, [])
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", module="__main__")
    if not os.fork():
        sys.exit(not tritune.wait(5))
    assert os.wait()[1] == 0 and not tritune.wait(0)
    try:
        print("tuning", flush=True)
        tritune.wait()
    except KeyboardInterrupt:
        print("interrupted", tritune.wait(0))
    LastJob.released.set()
"""


def test_fork_ctrl_c_and_exit_are_clean_in_mid_tuning(python):
    process = python.start(PROGRAM)
    assert process.stdout.readline() == "tuning\n", process.stderr.read()
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=120)
    # A child that is forked while another thread collects garbage never collects any. Triton's
    # bindings then list their own objects as leaked at its exit.
    errors = re.sub(r"nanobind: leaked .*?refleaks.html\n?", "", errors, flags=re.DOTALL)
    assert (output, errors, process.returncode) == ("interrupted False\n", "", 0)


def test_an_errand_costs_its_caller_no_thread_and_is_not_kept(monkeypatch):
    run_soon(lambda: None)
    starters, start = [], threading.Thread.start

    def note_starter(thread):
        starters.append(threading.current_thread())
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", note_starter)
    ran = threading.Event()
    errand = functools.partial(ran.set)
    kept = weakref.ref(errand)
    run_soon(errand)
    del errand
    assert tritune.wait(30) and ran.is_set()
    assert starters and threading.current_thread() not in starters
    end = time.monotonic() + 30
    while kept() and time.monotonic() < end:
        time.sleep(0.01)
    assert not kept()
