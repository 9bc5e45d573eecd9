"""Tuning in the background, on a GPU."""

import logging

import pytest
import torch
import triton
import triton.language as tl

import tritune
from simple_kernels import add, blocks, double_tiles, set_tile_rows

pytestmark = pytest.mark.gpu
CONFIGS = [triton.Config({"BLOCK": block}) for block in (128, 256, 512, 1024, 4096)]
SERVING = {"buckets": {"n": "pow2"}, "background": True}


def choices(kernel):
    return {row.choice for row in tritune.table(kernel).rows}


@pytest.fixture(autouse=True)
def nothing_is_left_over():
    yield
    assert tritune.wait(120)


def test_tensors_may_be_freed_and_overwritten_on_a_busy_stream(caplog):
    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(add)
    with torch.cuda.stream(torch.cuda.Stream()):
        for n in (1 << 20, 77, 1, 3_000_001, 5000):
            torch.cuda._sleep(20_000_000)
            x, out = torch.rand(n, device="cuda"), torch.empty(n, device="cuda")
            kernel[blocks](x, x, out, n)
            right = 2 * x
            x.fill_(float("nan"))
            assert torch.equal(out, right)
            del x, out
            torch.cuda.empty_cache()
    assert tritune.wait(120) and choices(kernel) == {"tuned"}
    assert not any(record["evidence"].get("made_up") for record in tritune.store.records())
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_graph_that_is_captured_in_mid_tuning_keeps_its_config():
    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(add)
    x, out = torch.rand(2, 1 << 20, device="cuda")
    for n in (1 << 20, 1 << 19, 1 << 18):
        kernel[blocks](x, x, out, n)
    graphs = []
    while not graphs or not tritune.wait(0):
        graphs = [*graphs[:3], torch.cuda.CUDAGraph()]
        with torch.cuda.graph(graphs[-1]):
            kernel[blocks](x, x, out, 1 << 20)
            kernel[blocks](x, x, out, 1000)  # a new key
    assert [row.choice for row in tritune.table(kernel).rows] == ["borrowed", *["tuned"] * 3]
    for graph in graphs:
        out.zero_()
        graph.replay()
        assert torch.equal(out, 2 * x)
    kernel[blocks](x, x, out, 1000)
    assert tritune.wait(120) and choices(kernel) == {"tuned"}


@triton.jit
def copy_or_fault(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n), at < n)
    if BLOCK == 4096:
        tl.store(out + (1 << 44), 0.0)


def test_a_config_that_faults_in_the_background_costs_only_itself():
    kernel = tritune.autotune(CONFIGS, ["n"], **SERVING)(copy_or_fault)
    x, out = torch.rand(2, 1 << 16, device="cuda")
    while not kernel.cache or not tritune.wait(0):
        kernel[blocks](x, out.zero_(), 1 << 16)
        assert torch.equal(out, x)
    assert kernel.report.outcomes[4].verdict == "execution failed" and choices(kernel) == {"tuned"}


def test_descriptors_lead_into_the_snapshot():
    from triton.tools.tensor_descriptor import TensorDescriptor

    configs = [triton.Config({"ROWS": rows}, pre_hook=set_tile_rows) for rows in (8, 16, 32, 64)]
    kernel = tritune.autotune(configs, [], background=True)(double_tiles)
    x, y = torch.rand(2, 1024, 64, device="cuda")
    pair = [TensorDescriptor.from_tensor(each, [8, 64]) for each in (x, y)]
    kernel[lambda meta: (1024 // meta["ROWS"],)](*pair)
    assert torch.equal(y, 2 * x) and kernel.report.choice == "interim"
    assert tritune.wait(120) and kernel.report.choice == "tuned"
    assert {outcome.verdict for outcome in kernel.report.outcomes} == {"passed"}
