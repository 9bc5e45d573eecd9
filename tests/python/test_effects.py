"""Hooks and grid functions that touch memory, and what the library is told about the arguments."""

import contextlib
import ctypes
import json

import numpy as np
import pytest
import torch
import triton

import tritune
from simple_kernels import BLOCKS, add, blocks, total
from tritune import _native
from tritune._library.arrays import STORAGE, Arrays, Buffer, _read
from tritune._library.report import parse_report
from tritune._library.settings import Settings

N = 3000
ONES = torch.ones(N)


@pytest.fixture
def requests(twins, monkeypatch):
    """What each tuning gives the library."""
    from tritune._tuning import Tuning

    seen, run = [], Tuning.run
    monkeypatch.setattr(Tuning, "run", lambda self: seen.append(self) or run(self))
    return seen


def all_passed(kernel):
    return all(outcome.verdict == "passed" for outcome in kernel.report.outcomes)


def test_lists_of_names_are_settings_and_a_wrong_name_is_refused_at_decoration():
    assert Settings({"uncompared": ["ws", 3], "outputs": ("out",)})["uncompared"] == "ws,3"
    tritune.autotune(BLOCKS, [], outputs=["out", "x[0]", 2, "other:z"])(add)
    for setting in ("outputs", "uncompared", "overwritable"):
        for names in (["out", "ws"], "out, ws"):
            with pytest.raises(tritune.InvalidError, match=f"{setting} names 'ws'.* of add.*x, y"):
                tritune.autotune(BLOCKS, [], **{setting: names})(add)


def test_restore_value_joins_the_overwritable_arguments(requests, monkeypatch):
    monkeypatch.setenv("TRITUNE_OVERWRITABLE", "y")
    kernel = tritune.autotune(BLOCKS, [], restore_value=["x"])(add)
    kernel[blocks](ONES, ONES, torch.zeros(N), N)
    assert requests[0]._settings["overwritable"] == "y,x"


def test_the_storages_of_views_follow_the_arguments_once_each(requests):
    both = torch.ones(2, N + 8)
    tritune.autotune(BLOCKS, [])(add)[blocks](both[0], both[1], torch.zeros(N), N)
    storage = Buffer(both.data_ptr(), 0, "f32", (both.numel(),), None, STORAGE)
    assert requests[0].buffers[3:] == [storage]


def test_a_grid_function_that_fills_a_table_runs_before_each_launch_of_its_config(requests):
    table, out, filled = torch.zeros(N), torch.zeros(N), []

    def plan(meta):
        filled.append(meta["BLOCK"])
        table[:] = 5
        return blocks(meta)

    def after(args, exception):
        assert filled[-1] == args["BLOCK"]

    for options in ({}, {"post_hook": after, "cache": False}):
        kernel = tritune.autotune(BLOCKS, [], **options)(add)
        kernel[plan](ONES, table.zero_(), out, N)
        assert requests[-1].request.run_trial and all_passed(kernel) and (out == 6).all()
        assert filled[-1] == kernel.best_config.kwargs["BLOCK"] and filled.count(128) > 2


@pytest.mark.parametrize(
    ("work", "has_effects"),
    [
        (lambda t: t.max().item() + t[:4].tolist()[0], False),
        (lambda t: torch.zeros(3).add_(t[:3])[1:].mul_(2), False),
        (lambda t: (t + 1).numpy(), False),
        (lambda t: t[5:].fill_(1), True),
        (lambda t: torch.arange(4, out=t[:4]), True),
        (lambda t: t.data.copy_(ONES), True),
        (lambda t: t.__iadd__(1), True),
        (lambda t: torch.nn.functional.relu(t, inplace=True), True),
        (lambda t: torch.ops.aten.zero_(t), True),
        (lambda t: t.data_ptr(), True),
    ],
)
def test_only_writing_is_an_effect(twins, work, has_effects):
    from tritune import _effects

    for mode in (contextlib.nullcontext, torch.inference_mode):
        with mode():
            table = torch.ones(N)
            with _effects.watch() as effects:
                work(table)
        assert bool(effects) == has_effects


@pytest.mark.parametrize("place", ["pre_hook", "grid"])
def test_a_warm_launch_in_a_hook_or_a_grid_function_is_noticed(requests, place):
    inner, counter = tritune.jit(total.fn), torch.zeros(1)

    def count(meta):
        inner[(1,)](ONES, counter, 2, BLOCK=2)
        return blocks(meta)

    count({"n": N, "BLOCK": 1})
    configs = [triton.Config(config.kwargs, pre_hook=count) for config in BLOCKS]
    kernel = tritune.autotune(configs if place == "pre_hook" else BLOCKS, [])(add)
    kernel[count if place == "grid" else blocks](ONES, ONES, torch.zeros(N), N)
    assert requests[0].request.run_trial and counter > 2 * 3 * len(BLOCKS)
    assert not _native.has_launch_hooks()


def test_a_launch_by_triton_is_noticed_and_a_programs_hook_still_sees_it(stock, monkeypatch):
    from tritune import _effects

    seen, inner = [], triton.jit(total.fn)
    monkeypatch.setitem(vars(triton.knobs.runtime), "launch_enter_hook", seen.append)
    with _effects.watch() as effects:
        inner[(1,)](ONES, ONES, 2, BLOCK=2)
    assert effects.launches and len(seen) == 1
    assert triton.knobs.runtime.launch_enter_hook == seen.append


def test_the_library_knows_the_parameters_of_a_kernel_with_hooks(requests, monkeypatch):
    from tritune._tuning import Tuning

    made, compile = [], Tuning.compile
    monkeypatch.setattr(Tuning, "compile", lambda *args: made.append(compile(*args)) or made[-1])
    out = torch.zeros(N)
    tritune.autotune(BLOCKS, [], post_hook=lambda *_, **__: 0)(add)[blocks](ONES, ONES, out, N)
    assert [config[-1] for (config,) in made] == [True] * 3 and (out == 2).all()


@pytest.mark.parametrize(("free", "capturing", "releases"), [(0, 0, 1), (1 << 40, 0, 0), (0, 1, 0)])
def test_cached_blocks_are_released_only_for_trials_that_lack_room(
    twins, monkeypatch, free, capturing, releases
):
    released = []
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 1 << 30)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 1 << 41))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: released.append(1))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: capturing)
    for choice in ("tuned", "stored"):
        kernel = tritune.autotune(BLOCKS, [])(add)
        kernel[blocks](ONES, ONES, torch.zeros(N), N)
        assert (kernel.report.choice, len(released)) == (choice, releases)


@pytest.mark.parametrize(
    ("shape", "strides", "flags", "expected"),
    [
        ((6, 10), (10, 1), 0, ((6, 5), (5, 1))),
        ((6, 4), (10, 1), 0, ((6, 2), (5, 1))),
        ((3, 5), (5, 1), 0, ((8,), None)),
        ((6, 10), (10, 1), 4, ((6, 10), (10, 1))),
    ],
)
def test_an_array_of_4_bit_elements_has_its_true_size(shape, strides, flags, expected):
    array = np.lib.stride_tricks.as_strided(np.zeros(64, np.uint8), shape, strides)
    capsule = array.__dlpack__(max_version=(1, 0))
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    ctypes.c_uint64.from_address(managed + 24).value = flags  # 4: each is padded to a byte
    ctypes.memmove(managed + 52, bytes([17, 4]), 2)  # a float of 4 bits
    buffer = _read(capsule)
    assert (buffer.type, buffer.shape, buffer.strides) == ("bytes", *expected)


def test_a_tensor_of_a_type_that_triton_lacks_is_so_many_bytes(twins):
    from tritune._torch import buffer_of

    pairs = torch.zeros(4, 8, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    for buffer in (buffer_of(pairs), Arrays("host", [pairs], None).buffers[0]):
        assert (buffer.type, buffer.shape) == ("bytes", (4, 8))
    parts = buffer_of(triton.reinterpret(torch.zeros(4, dtype=torch.complex64), torch.float32))
    assert (parts.type, parts.shape) == ("bytes", (4, 8))


def test_a_report_has_its_records_evidence(twins):
    kernel = tritune.autotune(BLOCKS, [])(add)
    kernel[blocks](ONES, ONES, torch.zeros(N), N)
    record = json.loads(kernel.report.json)
    assert kernel.report.evidence == record.pop("evidence", {})
    assert parse_report(json.dumps(record)).evidence == {}
    assert parse_report(json.dumps(record | {"evidence": {"a": 1}})).evidence == {"a": 1}
